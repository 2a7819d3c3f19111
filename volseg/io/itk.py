"""Reads NRRD, and reads and writes MetaImage, through SimpleITK."""

import math
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import atomic_output, protect_inputs
from volseg.io.inputs import decoding, has_suffix
from volseg.io.slicer import is_segmentation
from volseg.io.stored import Extent, Stored, choose_frame, is_flat, require_room
from volseg.parallel import map_threads

_DATA_FILE = re.compile(rb"(?:data ?file:|ElementDataFile\s*=)\s*(.+)", re.IGNORECASE)
_PACKED = re.compile(rb"encoding:\s*gz|CompressedData\s*=\s*[T1]", re.IGNORECASE)
_GZIP_OR_ZLIB = 32 + 15
_PIECE_BYTES = 2**15
_MAX_SKIPPED_BYTES = 2**20


class _Buffer:
    """Lends an image's voxels to NumPy without a copy, and keeps the image alive meanwhile."""

    def __init__(self, image: Any) -> None:
        self._image = image
        interface = sitk.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}


def _open(path: Path) -> Any:
    reader = sitk.ImageFileReader()
    # Named, so that a file of another format under this name cannot bypass that format's own checks.
    reader.SetImageIO("NrrdImageIO" if _format_name(path) == "NRRD" else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _format_name(path: Path) -> str:
    return "NRRD" if has_suffix(path, ".nrrd", ".nhdr") else "MetaImage"


def _data_start(path: Path) -> tuple[Path, int, bool]:
    """The file that holds the voxels, where in it they start, and whether they are deflated."""
    source, packed, start = path, False, 0
    with path.open("rb") as stream:
        for line in map(bytes.strip, stream):
            packed |= bool(_PACKED.match(line))
            named = _DATA_FILE.match(line)
            if named and named[1].upper() != b"LOCAL":
                source = path.parent / os.fsdecode(named[1])
            if (named and _format_name(path) == "MetaImage") or (not line and _format_name(path) == "NRRD"):
                start = stream.tell()
                break
    return source, start if source == path else 0, packed


def _verify_checksum(source: Path, start: int, expected_bytes: int) -> None:
    """ITK returns whatever a damaged compressed stream gives."""
    inflater, total = isal_zlib.decompressobj(_GZIP_OR_ZLIB), 0
    with source.open("rb") as stream:
        stream.seek(start)
        while not inflater.eof and total <= expected_bytes + _MAX_SKIPPED_BYTES:
            if not (piece := stream.read(_PIECE_BYTES)):
                raise EOFError("the voxels end early")
            total += len(inflater.decompress(piece))
    if total < expected_bytes:
        raise EOFError("the voxels end early")


def _read_voxels(reader: Any, path: Path) -> np.ndarray:
    sizes = (reader.GetNumberOfComponents(), *reader.GetSize()[::-1])
    value_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    require_room(path, sizes, value_bytes)
    source, start, packed = _data_start(path)
    protect_inputs(source)
    jobs = [reader.Execute]
    if packed and source.is_file():  # A list or pattern of data files names no single file.
        jobs.append(partial(_verify_checksum, source, start, math.prod(sizes) * value_bytes))
    return np.asarray(_Buffer(map_threads(lambda job: job(), jobs)[0]))


def _grid(reader: Any) -> Grid:
    if reader.GetDimension() < 4:
        return Grid.from_sitk(reader)
    direction = np.reshape(reader.GetDirection(), (4, 4))[:3, :3]
    return Grid.regular(
        reader.GetSize()[2::-1], reader.GetSpacing()[2::-1], reader.GetOrigin()[:3], direction
    )


def _frame_count(reader: Any) -> int:
    if is_segmentation(reader.GetMetaDataKeys()):
        return 1
    if reader.GetDimension() == 4:
        return reader.GetSize()[3]
    kinds = [reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.startswith("NRRD_kinds")]
    return reader.GetNumberOfComponents() if "list" in kinds else 1


def measure(path: Path) -> Extent:
    with decoding(path, _format_name(path)):
        reader = _open(path)
    frames = _frame_count(reader)
    return Extent(frames, math.prod(reader.GetSize()) * reader.GetNumberOfComponents() // frames)


def read(path: Path, frame: int | None) -> Stored:
    """A Slicer segmentation's layers come as channels."""
    with decoding(path, _format_name(path)):
        reader = _open(path)
        if not 2 <= reader.GetDimension() <= 4:
            raise InputError(f"{path} has {reader.GetDimension()} dimensions. Export a 2D, 3D or 4D image.")
        fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        frames = _frame_count(reader)
        chosen = choose_frame(path, frames, frame)
        array = _read_voxels(reader, path)
        if reader.GetDimension() == 4:
            array = np.moveaxis(array, 0, 3)
        elif reader.GetDimension() == 2:
            array = array[None]
        if array.ndim > 3 and (frames > 1 or array.shape[3] == 1):
            array = np.ascontiguousarray(array[:, :, :, chosen])
        grid = _grid(reader)
    if _format_name(path) == "NRRD" and "NRRD_space" not in fields and grid.matches(Grid.regular(grid.shape)):
        return Stored.bare(array, fields)  # A plain array, for which ITK has made up a grid.
    return Stored(array, grid, fields)


def write(path: Path, stored: Stored) -> None:
    """Write MetaImage."""
    image = stored.grid.to_sitk(stored.array)
    if is_flat(stored.grid):
        image = image[:, :, 0]
    for key, value in stored.fields.items():
        image.SetMetaData(key, value)
    with atomic_output(path) as draft:
        lower = draft.with_suffix(draft.suffix.lower())  # ITK knows its formats by lower-case suffixes only.
        try:
            sitk.WriteImage(image, lower, useCompression=True, compressionLevel=1)
            _open(lower)
        except RuntimeError as error:
            raise OSError("the file is incomplete") from error
        lower.rename(draft)
