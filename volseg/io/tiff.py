"""TIFF pictures and stacks, with the channels and frames of ImageJ and OME."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageSequence

from volseg.errors import InputError
from volseg.io.atomic import atomic_output
from volseg.io.calibration import calibrated, voxel_size
from volseg.io.inputs import decoding
from volseg.io.stored import LEGEND_FIELD, Extent, Layout, Stored, require_room

_PILLOW_COMPRESSIONS = (2, 3, 4, 5, 6, 7, 8, 32946)  # Fax, LZW, JPEG, and deflate with any predictor.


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


def _layout(tiff: Any, path: Path) -> Layout:
    """An axis that the file does not name is depth."""
    series = tiff.series
    if len(series) == 1:
        axes, shape = series[0].axes, series[0].shape
    elif len({(part.shape, part.dtype) for part in series}) == 1:
        # Pages that were saved one at a time are slices, and whole stacks are frames.
        axes, shape = "ZT"["Z" in series[0].axes] + series[0].axes, (len(series), *series[0].shape)
    else:
        raise InputError(f"{path} holds pictures of different sizes or types. Save one stack in a file.")
    if "Z" not in axes and "T" in axes:
        axes = axes.replace("T", "Z")
    return Layout("".join(letter if letter in "TYXC" else "Z" for letter in axes.replace("S", "C")), shape)


def _decode_with_pillow(path: Path, count: int, dtype: np.dtype) -> np.ndarray | None:
    """LZW and JPEG, which tifffile leaves to a package of codecs. `None` if Pillow would lose values."""
    with suppress(Image.UnidentifiedImageError), Image.open(path, formats=["TIFF"]) as picture:
        array = np.stack([np.array(page) for page in ImageSequence.Iterator(picture)])
        if array.size == count and array.itemsize >= dtype.itemsize:
            return array.astype(dtype, copy=False)
    return None


def _decode(tiff: Any, layout: Layout, path: Path) -> np.ndarray:
    page = tiff.pages.first
    if page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in tifffile.TIFF.UNPREDICTORS:
        with suppress(ImportError):
            parts = [part.asarray() for part in tiff.series]
            return parts[0] if len(parts) == 1 else np.stack(parts)
    suits_pillow = page.compression in _PILLOW_COMPRESSIONS and page.planarconfig == 1
    if not suits_pillow or (array := _decode_with_pillow(path, layout.size("TZYXC"), page.dtype)) is None:
        raise InputError(
            f"The compression of {path} ({getattr(page.compression, 'name', page.compression)}) needs "
            "another decoder. Run `pip install imagecodecs`, or save the file uncompressed."
        )
    return array


def measure(path: Path) -> Extent:
    with _opened(path) as tiff:
        return _layout(tiff, path).extent


def read(path: Path, frame: int | None) -> Stored:
    with _opened(path) as tiff:
        layout = _layout(tiff, path)
        chosen = layout.choose(path, frame)
        require_room(path, layout.shape, tiff.series[0].dtype.itemsize)
        metadata = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
        array = calibrated(layout.frame(_decode(tiff, layout, path), chosen), metadata, path)
        fields = {key: str(value) for key, value in metadata.items() if key == LEGEND_FIELD}
        return Stored.bare(array, fields, voxel_size(tiff, metadata))


def write(path: Path, stored: Stored) -> None:
    array, (depth, height, width) = stored.array, stored.grid.spacing.tolist()
    colour = array.ndim == 4 and array.shape[3] == 3 and array.dtype == np.uint8
    axes = "ZYXS" if colour else "ZCYX" if array.ndim == 4 else "ZYX"
    for_imagej = array.dtype in (np.uint8, np.uint16, np.int16, np.float32)
    source = stored.grid.source
    is_known = source.measured and (source.path is not None or (depth, height, width) != (1, 1, 1))
    calibration = {"unit": "mm", "spacing": depth} if is_known else {}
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
