"""Reads NRRD, and reads and writes MetaImage, through SimpleITK."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import atomic_output, protect_inputs
from volseg.io.inputs import decoding, has_suffix
from volseg.io.slicer import is_segmentation
from volseg.io.stored import Extent, Stored, choose_frame, is_flat, require_room

_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile\s*=)\s*(.+?)\s*$", re.MULTILINE)
_HEADER_BYTES = 2**16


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


def _protect_data_file(path: Path) -> None:
    with path.open("rb") as stream:
        if named := _DATA_FILE.search(stream.read(_HEADER_BYTES)):
            protect_inputs(path.parent / named[1].decode(errors="replace"))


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
        _protect_data_file(path)
        reader = _open(path)
        if not 2 <= reader.GetDimension() <= 4:
            raise InputError(f"{path} has {reader.GetDimension()} dimensions. Export a 2D, 3D or 4D image.")
        fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        frames = _frame_count(reader)
        chosen = choose_frame(path, frames, frame)
        value_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        require_room(path, (reader.GetNumberOfComponents(), *reader.GetSize()[::-1]), value_bytes)
        array = np.asarray(_Buffer(reader.Execute()))
        if reader.GetDimension() == 4:
            array = np.moveaxis(array, 0, 3)
        elif reader.GetDimension() == 2:
            array = array[None]
        if array.ndim > 3 and (frames > 1 or array.shape[3] == 1):
            array = np.ascontiguousarray(array[:, :, :, chosen])
        return Stored(array, _grid(reader), fields)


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
