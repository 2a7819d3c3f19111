"""A stack saved as a folder of pictures, one a slice."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.io.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES, read_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.stored import Stored, require_room
from volseg.progress import checkpoint

_BESIDE_SLICES = (".txt", ".log", ".md", ".xml", ".ini", ".db", ".pdf")


def _natural_order(path: Path) -> list[Any]:
    """So that slice 10 follows slice 9."""
    return [
        int(part) if position % 2 else part
        for position, part in enumerate(re.split(r"([0-9]+)", path.stem.lower()))
    ]


def slice_files(folder: Path) -> list[Path]:
    """The folder's pictures in order, if it holds nothing else but notes. DICOM exports may hold previews."""
    entries = [
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and not has_suffix(path, *_BESIDE_SLICES)
    ]
    if all(has_suffix(path, *PICTURE_SUFFIXES, *TIFF_SUFFIXES) for path in entries):
        return sorted(entries, key=_natural_order)
    return []


def _check_numbering(files: list[Path]) -> None:
    """Only their names place the slices, so a stray or missing picture would shift the rest unseen."""
    names = list(map(_natural_order, files))
    steps = []
    for file, earlier, later in zip(files[1:], names, names[1:], strict=False):
        changed = [(a, b) for a, b in zip_longest(earlier, later) if a != b]
        counts = len(changed) == 1 and all(isinstance(part, int) for part in changed[0])
        steps.append(changed[0][1] - changed[0][0] if counts else None)
        if steps[-1] is None or steps[-1] != steps[0]:
            raise InputError(
                f"The numbering of the slices breaks at {file}. "
                "Add the missing slices, or move other pictures out of the folder."
            )


def read_slice_files(files: list[Path]) -> Stored:
    _check_numbering(files)
    first = read_stored(input_path(files[0])).array
    require_room(files[0].parent, (len(files), *first.shape[1:]), first.itemsize)
    stack = np.empty((len(files), *first.shape[1:]), first.dtype)

    for index, file in enumerate(files):
        checkpoint()
        plane = read_stored(input_path(file)).array
        if len(plane) > 1 or (plane.shape, plane.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"{file} is not one slice of the size and type of {files[0].name}. Move it out of the folder."
            )
        stack[index] = plane[0]
    return Stored.bare(stack)
