"""TIFF pictures and stacks, with ImageJ's channels, frames and voxel size."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ImageSequence

from volseg.errors import InputError
from volseg.io.atomic import atomic_output
from volseg.io.inputs import decoding
from volseg.io.pictures import open_picture
from volseg.io.stored import LEGEND_FIELD, Extent, Stored, choose_frame, require_room

_MILLIMETRES_PER_UNIT = {"nm": 1e-6, "mm": 1.0, "cm": 10.0}
_MILLIMETRES_PER_UNIT |= dict.fromkeys(("um", "micron", "microns", "\\u00B5m", "\N{MICRO SIGN}m"), 1e-3)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """tifffile logs a break in the chain of pages and carries on, which would drop slices unseen."""
    errors = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(collect)
    try:
        with decoding(path, "TIFF"), tifffile.TiffFile(path) as tiff:
            yield tiff
            if errors:
                raise ValueError(errors[0].rpartition("> ")[2])
    finally:
        logger.removeFilter(collect)


def _axes(tiff: Any, path: Path) -> tuple[str, tuple[int, ...]]:
    """The letter and size of each axis. An axis that the file does not name is depth."""
    series = tiff.series
    if len(series) == 1:
        axes, shape = series[0].axes, series[0].shape
    elif len({(part.shape, part.dtype) for part in series}) == 1:  # Saved a page at a time.
        axes, shape = "Z" + series[0].axes, (len(series), *series[0].shape)
    else:
        raise InputError(f"{path} holds pictures of different sizes or types. Save one stack in a file.")
    if "Z" not in axes and "T" in axes:
        axes = axes.replace("T", "Z")
    return "".join(letter if letter in "TYXCS" else "Z" for letter in axes), shape


def _decode(tiff: Any, path: Path) -> np.ndarray:
    if tiff.pages.first.compression in tifffile.TIFF.DECOMPRESSORS:
        parts = [part.asarray() for part in tiff.series]
    else:  # LZW and JPEG, which tifffile leaves to a package of codecs.
        with open_picture(path) as picture:
            parts = [np.array(page) for page in ImageSequence.Iterator(picture)]
    return parts[0] if len(parts) == 1 else np.stack(parts)


def _metadata(tiff: Any) -> dict[str, Any]:
    return tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]


def _spacing(tiff: Any) -> tuple[float, ...] | None:
    """Only a calibration in ImageJ's manner counts: the same tags often hold a printing resolution."""
    metadata = _metadata(tiff)
    if (unit := _MILLIMETRES_PER_UNIT.get(metadata.get("unit", ""))) is None:
        return None
    across, down = tiff.pages.first.get_resolution()
    return unit * abs(metadata.get("spacing", 1.0)), unit / down, unit / across


def _size(axes: str, shape: tuple[int, ...], letters: str) -> int:
    return math.prod(size for letter, size in zip(axes, shape, strict=True) if letter in letters)


def measure(path: Path) -> Extent:
    with _opened(path) as tiff:
        axes, shape = _axes(tiff, path)
    return Extent(_size(axes, shape, "T"), _size(axes, shape, "ZYXCS"))


def read(path: Path, frame: int | None) -> Stored:
    with _opened(path) as tiff:
        axes, shape = _axes(tiff, path)
        sizes = [_size(axes, shape, letters) for letters in ("T", "Z", "Y", "X", "CS")]
        chosen = choose_frame(path, sizes[0], frame)
        require_room(path, shape, tiff.series[0].dtype.itemsize)
        order = sorted(range(len(axes)), key=lambda axis: "TZYXCS".index(axes[axis]))
        array = _decode(tiff, path).reshape(shape).transpose(order).reshape(sizes)[chosen]
        array = array[..., 0] if sizes[4] == 1 else array
        fields = {key: str(value) for key, value in _metadata(tiff).items() if key == LEGEND_FIELD}
        if (spacing := _spacing(tiff)) is None:
            return Stored.bare(array, fields)
        return Stored.bare(array, fields, spacing)


def write(path: Path, stored: Stored) -> None:
    array, (depth, height, width) = stored.array, stored.grid.spacing.tolist()
    colour = array.ndim == 4 and array.shape[3] == 3 and array.dtype == np.uint8
    axes = "ZYXS" if colour else "ZCYX" if array.ndim == 4 else "ZYX"
    for_imagej = array.dtype in (np.uint8, np.uint16, np.int16, np.float32)
    calibration = {} if depth == height == width == 1 else {"unit": "mm", "spacing": depth}
    with atomic_output(path) as draft:
        tifffile.imwrite(
            draft,
            np.moveaxis(array, 3, 1) if "C" in axes else array,
            imagej=for_imagej,
            photometric="rgb" if colour else "minisblack",
            compression="zlib",
            resolution=(1 / width, 1 / height),
            metadata={"axes": axes, **calibration, **stored.fields},
        )
