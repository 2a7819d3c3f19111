"""The table of file formats, which reading, writing and `volseg info` all use.

A row names a module, which loads only when a file needs it. By what the format holds, the module has:

- voxels: `read(path) -> Stored`, `measure(path) -> Extent` and `write(path, stored)`.
- labels: `read(path) -> layers`, `write(path, layers)`, and perhaps `check(path)`, to refuse early.
- seeds: `read(path) -> Drawing` and `write(path, seeds)`.

Each function also gets those options that it has parameters for: `frame`, `series`, `indexed` (palette
indices, not colours), `as_stored` (the user gave a voxel size), `grid` (the scan's), `source` (its path),
`only` (the labels that are wanted) and `are_labels`. The array of a large volume may be a `Lazy` one.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from volseg.blocks.options import block_options
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.inputs import HDF5_SUFFIXES, has_suffix
from volseg.io.stored import Extent, Stored, choose_frame
from volseg.memory import require_memory
from volseg.progress import note

Content = Literal["voxels", "labels", "seeds", "names", "mesh", "views"]

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".ppm", ".pgm", ".pbm", ".pnm")
TIFF_SUFFIXES = (".tif", ".tiff")

_MAX_SNIFFED = 200
# Where a format must state a position, this field says that it, and perhaps the size, only stands in.
_UNKNOWN_FIELD = "volseg_unknown"


def _function(name: str) -> Callable[..., Any]:
    return pkgutil.resolve_name(f"volseg.io.{name}")


@dataclass(frozen=True)
class Format:
    """`reads` and `writes` are endings of names. Functions are named "module:function", within `volseg.io`.

    `claims` recognises a file or folder where the ending cannot. `functions` are those that are not in
    `module` under their usual names. `placed` is whether an output keeps its position, and `streams`
    whether it is written without holding its voxels.
    """

    name: str
    holds: Content
    module: str
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    claims: str | None = None
    functions: Mapping[str, str] = field(default_factory=dict)
    placed: bool = True
    streams: bool = False

    def recognises(self, path: Path) -> bool:
        by_name = has_suffix(path, *self.reads) and not path.is_dir()
        return by_name or bool(self.claims and _function(self.claims)(path))

    def takes(self, option: str, action: str = "read") -> bool:
        return option in inspect.signature(self._function(action)).parameters

    def call(self, action: str, *arguments: Any, **options: Any) -> Any:
        wanted = {name: value for name, value in options.items() if self.takes(name, action)}
        return self._function(action)(*arguments, **wanted)

    def _function(self, action: str) -> Callable[..., Any]:
        return _function(self.functions.get(action, f"{self.module}:{action}"))


_SEG = {action: f"dicom.segmentation_writer:{action}" for action in ("check", "write")}
_RT = {action: f"dicom.structures_writer:{action}" for action in ("check", "write")}
_SERIES = {"read": "dicom.series:read_series", "measure": "dicom.series:largest_series"}
_DICOM = Format("DICOM", "voxels", "dicom", claims="formats:_holds_dicom", functions=_SERIES)
_NAMES = {"read": "legend:read_label_file", "write": "legend:write_label_file"}
_JSON = {"write": "seeds.strokes:write"}
_NIFTI_PAIRS = (".hdr", ".img", ".hdr.gz", ".img.gz")

# The first row that fits counts.
FORMATS = (
    Format("OME-Zarr", "voxels", "ome_zarr", (".zarr",), (".zarr",), "atomic:is_zarr", streams=True),
    Format("HDF5", "voxels", "hdf5", HDF5_SUFFIXES, claims="inputs:hdf5_file_of"),
    Format("RTSTRUCT", "labels", "dicom.structures", (), ("rtstruct.dcm",), "formats:_is_structure_set", _RT),
    Format("DICOM SEG", "labels", "dicom.segmentation", (), (".dcm",), "formats:_is_segmentation", _SEG),
    _DICOM,
    Format("Slicer segmentation", "labels", "slicer", writes=(".seg.nrrd",)),  # It is read as NRRD.
    Format("Slicer markups", "seeds", "seeds.folders", claims="seeds.folders:markup_files"),
    Format("ITK-SNAP labels", "names", "legend", (), (".label", ".txt"), "legend:is_label_file", _NAMES),
    Format("cameras", "views", "views", claims="kinds:holds_views"),
    Format("NIfTI", "voxels", "nifti", (".nii", ".nii.gz", *_NIFTI_PAIRS), (".nii.gz", ".nii")),
    Format("NRRD", "voxels", "nrrd", (".nrrd", ".nhdr"), (".nrrd",)),
    Format("MetaImage", "voxels", "metaimage", (".mha", ".mhd"), (".mha", ".mhd")),
    Format("TIFF", "voxels", "tiff", TIFF_SUFFIXES, TIFF_SUFFIXES, placed=False, streams=True),
    Format("raw", "voxels", "raw", (".raw",)),
    Format("NumPy", "voxels", "arrays", (".npy",), (".npy",), placed=False),
    Format("picture", "voxels", "pictures", PICTURE_SUFFIXES, (".png",), placed=False),
    Format("slices", "voxels", "slices", claims="slices:slice_files"),
    Format("JSON", "seeds", "seeds.documents", (".json",), (".json",), functions=_JSON),
    Format("Slicer points", "seeds", "seeds.fcsv", (".fcsv",)),
    Format("CSV points", "seeds", "seeds.points", (".csv", ".tsv")),
    Format("mesh", "mesh", "meshes", claims="kinds:is_mesh"),
)
IMAGE_SUFFIXES = tuple(suffix for row in FORMATS if row.holds == "voxels" for suffix in row.reads)


def is_dicom_file(path: Path) -> bool:
    """Some scanners end their DICOM files' names in .img, so the content decides."""
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _holds_dicom(path: Path) -> bool:
    files = filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])
    return any(map(is_dicom_file, islice(files, _MAX_SNIFFED)))


def _may_be_dicom(path: Path) -> bool:
    """Spares other files the loading of pydicom."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(2) in (b"\x02\x00", b"\x08\x00") or is_dicom_file(path)


def _is_segmentation(path: Path) -> bool:
    return _may_be_dicom(path) and _function("dicom.segmentation:is_segmentation")(path)


def _is_structure_set(path: Path) -> bool:
    return _may_be_dicom(path) and _function("dicom.segmentation:is_structure_set")(path)


def format_of(path: Path, *contents: Content) -> Format:
    """The format of a file or folder, among all or those that hold one of `contents`.

    What no row recognises is tried as DICOM, which may be zipped or lack its preamble.
    """
    rows = (row for row in FORMATS if row.holds in contents or not contents)
    return next((row for row in rows if row.recognises(path)), _DICOM)


def output_format(path: PathLike, grid: Grid | None, *contents: Content) -> Format:
    """The format that a name's ending asks for. Refuses one that cannot hold `contents`, or `grid`."""
    rows = [row for row in FORMATS if row.holds in contents]
    if (found := next((row for row in rows if has_suffix(path, *row.writes)), None)) is None:
        endings = ", ".join("." + suffix.lstrip(".") for row in rows for suffix in row.writes)
        raise InputError(f"Cannot write {path}. End the name in one of: {endings}.")
    if grid is not None and not grid.is_picture and has_suffix(path, *PICTURE_SUFFIXES):
        raise InputError(f"{path} can hold one slice, not {grid.shape[0]}. Use .nii.gz, .nrrd or .tif.")
    if grid is not None and grid.is_large and not found.streams and found.holds in ("voxels", "labels"):
        require_memory(2 * grid.size, f"Writing {path} as {found.name}", "End the name in .zarr or .tif.")
    return found


def check_image_path(path: PathLike, grid: Grid | None = None) -> None:
    """Refuse, before the work, an output that `write_volume` would refuse after it."""
    output_format(path, grid, "voxels")


def measure(path: Path) -> Extent:
    """How much an image holds, by its headers. Of several DICOM series, the largest counts."""
    found = format_of(path, "voxels").call("measure", path)
    return found if isinstance(found, Extent) else Extent(1, found)


def frame_count(path: Path) -> int:
    row = format_of(path, "labels", "voxels")
    return row.call("measure", path).frames if row.takes("frame") else 1


def _is_stand_in(grid: Grid) -> bool:
    return grid.matches(Grid.regular(grid.shape, grid.spacing))


def read_stored(
    path: Path, frame: int | None = None, series: str | int | None = None, **options: bool
) -> Stored:
    """What an image file or folder holds. A `frame` or `series` that it cannot have is refused."""
    row = format_of(path, "voxels")
    if series is not None and not row.takes("series"):
        raise InputError(f"{path} is not DICOM, so it has no series. Leave out --series.")
    if frame and row.takes("series"):
        raise InputError(
            f"{path} is read as DICOM, whose phases and echoes are chosen with --series, not --frame."
        )
    if not row.takes("frame"):
        choose_frame(path, 1, frame)
    stored = row.call("read", path, frame=frame, series=series, **options)
    if not isinstance(stored.array, np.ndarray):
        source = replace(stored.grid.source, large=block_options.get().large)
        stored = replace(stored, grid=stored.grid.with_source(source))
    # Another program may have kept the field, and given the image a position.
    if (unknown := stored.fields.get(_UNKNOWN_FIELD)) and _is_stand_in(stored.grid):
        source = replace(stored.grid.source, placed=False, measured="size" not in unknown)
        return replace(stored, grid=stored.grid.with_source(source))
    return stored


def write_stored(path: PathLike, stored: Stored, are_labels: bool = False) -> None:
    grid, array = stored.grid, stored.array
    row = output_format(path, grid, "voxels")
    if not row.placed and grid.source.placed and not _is_stand_in(grid):
        note(f"{path} cannot hold the scan's position and orientation. NIfTI and NRRD keep them.")
    fields = dict(stored.fields)
    if row.placed and not grid.source.placed and _is_stand_in(grid):
        fields[_UNKNOWN_FIELD] = "position" if grid.source.measured else "position size"
    dtype = {"b1": np.uint8, "f2": np.float32}.get(array.dtype.str[1:], array.dtype.newbyteorder("="))
    if isinstance(array, np.ndarray) or not row.streams or dtype != array.dtype:
        array = np.asarray(array, dtype)
    row.call("write", Path(path), Stored(array, grid, fields), are_labels=are_labels)
