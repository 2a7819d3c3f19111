"""A stack saved as a folder of pictures, one a slice."""

import re
from collections import Counter
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.io import formats
from volseg.io.in_file import InFile, fetch_planes
from volseg.io.inputs import has_suffix, input_path
from volseg.io.stored import Extent, Layout, Stored
from volseg.progress import note

_LOG_BYTES = 2**16
_LOGGED_PIXEL = re.compile(rb"^Pixel Size \(um\)=\s*(\d+(?:[.,]\d+)?)", re.MULTILINE)


def _natural_order(path: Path) -> list[Any]:
    """So that slice 10 follows slice 9."""
    return [
        int(part) if position % 2 else part
        for position, part in enumerate(re.split(r"([0-9]+)", path.stem.lower()))
    ]


def slice_files(folder: Path) -> list[Path]:
    """The folder's pictures in order; none if they are only the previews or icons among other files."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")] if folder.is_dir() else []
    pictures = [
        path for path in entries if has_suffix(path, *formats.PICTURE_SUFFIXES, *formats.TIFF_SUFFIXES)
    ]
    return sorted(pictures, key=_natural_order) if len(pictures) > len(entries) / 2 else []


def _run_of_slices(folder: Path) -> tuple[list[Path], list[Path]]:
    """The slices, and the previews: pictures that differ from most in both their name and their size."""
    files = slice_files(folder)
    patterns = [tuple(_natural_order(path)[::2]) for path in files]
    usual, count = Counter(patterns).most_common(1)[0]
    size = formats.measure(files[patterns.index(usual)])
    previews = [
        path
        for path, pattern in zip(files, patterns, strict=True)
        if pattern != usual and count > len(files) / 2 and formats.measure(path) != size
    ]
    return [path for path in files if path not in previews], previews


def _numbering_step(files: list[Path]) -> int:
    """Only their names place the slices, so a stray or missing picture would shift the rest unseen."""
    names = list(map(_natural_order, files))
    steps: list[Any] = []
    for file, earlier, later in zip(files[1:], names, names[1:], strict=False):
        changed = [(a, b) for a, b in zip_longest(earlier, later) if a != b]
        counts = len(changed) == 1 and all(isinstance(part, int) for part in changed[0])
        steps.append(changed[0][1] - changed[0][0] if counts else None)
        if steps[-1] is None or steps[-1] != steps[0]:
            raise InputError(
                f"The numbering of the slices breaks at {file}. "
                "Add the missing slices, or move other pictures out of the folder."
            )
    return steps[0] if steps else 1


def _logged_pixel(first: Path) -> float | None:
    """The pixel size in mm, from the log that a SkyScan reconstruction leaves beside its slices."""
    log = first.with_name(first.stem.rstrip("0123456789") + ".log")
    if not log.is_file():
        return None
    with log.open("rb") as stream:
        found = _LOGGED_PIXEL.search(stream.read(_LOG_BYTES))
    return float(found[1].replace(b",", b".")) / 1000 if found else None


def measure(folder: Path) -> Extent:
    files, _ = _run_of_slices(folder)
    return Extent(1, len(files) * formats.measure(files[0]).values)


def _read_slice(first: str, shape: tuple[int, ...], dtype: np.dtype, indexed: bool, file: Path) -> np.ndarray:
    plane = formats.read_stored(file, indexed=indexed).array
    if (plane.shape, plane.dtype) != ((1, *shape), dtype):
        raise InputError(
            f"{file} is not one slice of the size and type of {first}. Move it out of the folder."
        )
    return plane[0]


def read(folder: Path, indexed: bool = False) -> Stored:
    files, previews = _run_of_slices(folder)
    if previews:
        note(f"Left out, as no slices of {folder}: {', '.join(path.name for path in previews[:5])}.")
    step = _numbering_step(files)
    first = formats.read_stored(input_path(files[0]), indexed=indexed)
    shape, dtype = first.array.shape[1:], first.array.dtype
    layout, files = Layout("ZYXC"[: 1 + len(shape)], (len(files), *shape)), [*map(input_path, files)]
    read_slice = partial(_read_slice, files[0].name, shape, dtype, indexed)
    fetch = partial(fetch_planes, read_slice, np.array([file.absolute() for file in files]), dtype)
    stack = InFile(str(folder), "pictures", fetch, layout, 0, dtype, (1, *shape)).or_whole(files)
    if pixel := _logged_pixel(files[0]):
        return Stored.bare(stack, spacing=(step * pixel, pixel, pixel))
    return Stored.bare(stack, spacing=(None, *first.grid.spacing[1:]) if first.grid.source.measured else None)
