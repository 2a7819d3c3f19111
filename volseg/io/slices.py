"""A stack saved as a folder of pictures, one a slice."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.io.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES, is_dicom_file, read_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.stored import Stored, require_room
from volseg.progress import checkpoint


def _natural_order(path: Path) -> list[Any]:
    """So that slice 10 follows slice 9."""
    return [
        int(part) if position % 2 else part
        for position, part in enumerate(re.split(r"([0-9]+)", path.stem.lower()))
    ]


def slice_files(folder: Path) -> list[Path]:
    """The folder's pictures in order; none if they are only the previews or icons of a DICOM export."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    pictures = {path for path in entries if has_suffix(path, *PICTURE_SUFFIXES, *TIFF_SUFFIXES)}
    others = set(entries) - pictures
    if len(pictures) <= len(others) or any(not path.is_file() or is_dicom_file(path) for path in others):
        return []
    return sorted(pictures, key=_natural_order)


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
