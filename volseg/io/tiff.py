"""TIFF pictures and stacks, with the channels and frames of ImageJ and OME."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image, ImageSequence

from volseg.blocks.lazy import Lazy
from volseg.blocks.store import at_hand
from volseg.errors import InputError
from volseg.io.atomic import atomic_output
from volseg.io.calibration import calibrated, voxel_size
from volseg.io.in_file import InFile, fetch_planes, plain_voxels, stays_in_file
from volseg.io.inputs import decoding, has_suffix, input_path
from volseg.io.stored import LEGEND_FIELD, Extent, Layout, Stored, require_room
from volseg.progress import checkpoint

_SLAB_BYTES = 2**26
_MOST_CLASSIC_BYTES = 2**32 - 2**25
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


def _read_page(shape: tuple[int, ...], place: tuple[str, int]) -> np.ndarray:
    with tifffile.TiffFile(place[0]) as tiff:
        tiff.filehandle.seek(place[1])
        return tifffile.TiffPage(tiff, 0).asarray(maxworkers=1).reshape(shape)


def _in_file(tiff: Any, layout: Layout, frame: int, path: Path) -> Any:
    """A large stack, unread; `None` if it is small, or only Pillow can unpack it."""
    series, first = tiff.series[0], tiff.pages.first
    if not stays_in_file(layout):
        return None
    if len(tiff.series) == 1 and series.dataoffset is not None and not series.is_multifile:
        return plain_voxels(path, layout, frame, series.dtype.newbyteorder(tiff.byteorder), series.dataoffset)
    try:
        first.asarray()
    except (ValueError, ImportError):
        return None
    pages, leading = [page for part in tiff.series for page in part], len(layout.shape) - first.ndim
    if None in pages:
        raise ValueError("some of its slices are missing")
    places = np.fromiter(((page.parent.filehandle.path, page.offset) for page in pages), object)
    fetch = partial(
        fetch_planes, partial(_read_page, first.shape), places.reshape(layout.shape[:leading]), series.dtype
    )
    voxels = InFile(str(path), "TIFF", fetch, layout, frame, series.dtype, (1,) * leading + first.shape)
    return voxels.or_whole({input_path(name) for name, _ in places})


def _metadata(tiff: Any) -> dict[str, Any]:
    """OME has no field for volseg's legend, so that is the image's description."""
    if tiff.is_ome and (text := ElementTree.fromstring(tiff.ome_metadata).findtext(".//{*}Description")):
        return dict([text.partition("=")[::2]]) if text.startswith(LEGEND_FIELD) else {}
    return tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]


def measure(path: Path) -> Extent:
    with _opened(path) as tiff:
        return _layout(tiff, path).extent


def read(path: Path, frame: int | None) -> Stored:
    with _opened(path) as tiff:
        layout = _layout(tiff, path)
        chosen = layout.choose(path, frame)
        metadata = _metadata(tiff)
        if (array := _in_file(tiff, layout, chosen, path)) is None:
            require_room(path, layout.shape, tiff.series[0].dtype.itemsize)
            array = layout.frame(_decode(tiff, layout, path), chosen)
        array = calibrated(array, metadata, path)
        fields = {key: str(value) for key, value in metadata.items() if key == LEGEND_FIELD}
        return Stored.bare(array, fields, voxel_size(tiff, metadata))


def _pages(voxels: Any, by_channel: bool) -> Iterator[np.ndarray]:
    thickness = max(1, _SLAB_BYTES * len(voxels) // voxels.nbytes)
    for first in range(0, len(voxels), thickness):
        checkpoint()
        for plane in voxels[first : first + thickness]:
            yield from np.moveaxis(plane, 2, 0) if by_channel else [plane]


def write(path: Path, stored: Stored) -> None:
    """A large volume is a BigTIFF, which ImageJ's own fields do not suit, so it has OME's."""
    array, (depth, height, width) = stored.array, stored.grid.spacing.tolist()
    colour = array.ndim == 4 and array.shape[3] == 3 and array.dtype == np.uint8
    axes = "ZYXS" if colour else "ZCYX" if array.ndim == 4 else "ZYX"
    is_big = isinstance(array, Lazy) or array.nbytes > _MOST_CLASSIC_BYTES
    for_ome = (is_big or has_suffix(path, ".ome.tif", ".ome.tiff")) and array.dtype.str[1:] not in (
        "i8",
        "u8",
    )
    for_imagej = not for_ome and array.dtype in (np.uint8, np.uint16, np.int16, np.float32)
    source = stored.grid.source
    is_known = source.measured and (source.path is not None or (depth, height, width) != (1, 1, 1))
    fields = ({"unit": "mm", "spacing": depth} if is_known else {}) | dict(stored.fields)
    if for_ome:
        sizes = zip("ZYX", stored.grid.spacing.tolist(), strict=True) if is_known else ()
        fields = {f"PhysicalSize{axis}": 1000 * size for axis, size in sizes}
        fields |= {"Description": f"{LEGEND_FIELD}={stored.fields[LEGEND_FIELD]}"} if stored.fields else {}
    shape = dict(zip("ZYX" + axes.strip("ZYX"), array.shape, strict=True))
    with atomic_output(path) as draft:
        tifffile.imwrite(
            draft,
            _pages(at_hand(array) if isinstance(array, Lazy) else array, "C" in axes),
            shape=tuple(map(shape.__getitem__, axes)),
            dtype=array.dtype,
            bigtiff=is_big,
            ome=for_ome,
            imagej=for_imagej,
            photometric="rgb" if colour else "minisblack",
            compression="zlib",
            compressionargs={"level": 1} if is_big else None,
            resolution=(1 / width, 1 / height),
            metadata={"axes": axes, **fields},
        )
