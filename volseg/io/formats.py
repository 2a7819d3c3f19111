"""Which module reads or writes an image file. Each loads only when a file needs it."""

import importlib
from pathlib import Path
from types import ModuleType

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io import nrrd_writer
from volseg.io.atomic import PathLike
from volseg.io.inputs import has_suffix
from volseg.io.stored import Extent, Stored, choose_frame
from volseg.progress import note

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".ppm", ".pgm", ".pbm", ".pnm")
TIFF_SUFFIXES = (".tif", ".tiff")

_PLACED_OUTPUTS = (".nii.gz", ".nii", ".nrrd", ".mha", ".mhd")
_OUTPUTS = (*_PLACED_OUTPUTS, *TIFF_SUFFIXES, ".npy", ".png")
_MODULES = {
    "nifti": (".nii", ".nii.gz", ".hdr", ".img", ".hdr.gz", ".img.gz"),
    "itk": (".nrrd", ".nhdr", ".mha", ".mhd"),
    "tiff": TIFF_SUFFIXES,
    "arrays": (".npy",),
    "pictures": PICTURE_SUFFIXES,
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in _MODULES.values() for suffix in suffixes)


def _module(path: PathLike) -> ModuleType:
    for name, suffixes in _MODULES.items():
        if has_suffix(path, *suffixes):
            return importlib.import_module(f"volseg.io.{name}")
    raise InputError(
        f"{path} is in no image format that volseg reads. "
        "Use DICOM, NIfTI, NRRD, MetaImage, TIFF, .npy, PNG or JPEG."
    )


def is_dicom_file(path: Path) -> bool:
    """Some scanners end their DICOM files' names in .img, so the content decides."""
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def is_image_file(path: Path) -> bool:
    return path.is_file() and has_suffix(path, *IMAGE_SUFFIXES) and not is_dicom_file(path)


def measure(path: Path) -> Extent:
    """How much an image file holds, by its header."""
    return _module(path).measure(path)


def read_stored(path: Path, frame: int | None = None, *, indexed: bool = False) -> Stored:
    if has_suffix(path, *PICTURE_SUFFIXES):
        choose_frame(path, 1, frame)
        return _module(path).read(path, indexed=indexed)
    return _module(path).read(path, frame)


def check_image_path(path: PathLike, grid: Grid | None = None, *others: str) -> None:
    """Refuse a name that is no image format to write, nor one of `others`, or that cannot hold `grid`."""
    if not has_suffix(path, *_OUTPUTS, *others):
        raise InputError(f"Cannot write {path}. End the name in one of: {', '.join((*_OUTPUTS, *others))}.")
    if grid is not None and not grid.is_picture and has_suffix(path, ".png"):
        raise InputError(f"{path} can hold one slice, not {grid.shape[0]}. Use .nii.gz, .nrrd or .tif.")


def write_stored(path: PathLike, stored: Stored) -> None:
    check_image_path(path, stored.grid)
    grid, array = stored.grid, stored.array
    if not has_suffix(path, *_PLACED_OUTPUTS) and not grid.matches(Grid.regular(grid.shape, grid.spacing)):
        note(f"{path} cannot hold the scan's position and orientation. NIfTI and NRRD keep them.")
    dtype = {"b1": np.uint8, "f2": np.float32}.get(array.dtype.str[1:], array.dtype.newbyteorder("="))
    writer = nrrd_writer if has_suffix(path, ".nrrd") else _module(path)
    writer.write(Path(path), Stored(array.astype(dtype, copy=False), grid, stored.fields))
