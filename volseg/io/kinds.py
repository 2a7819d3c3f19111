"""Tells what a file or folder holds, so that a command can take any of them."""

from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from volseg.io.atomic import PathLike
from volseg.io.formats import IMAGE_SUFFIXES, PICTURE_SUFFIXES, is_dicom_file, measure, read_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.labels import read_labels, spaced_labels
from volseg.io.legend import legend_in
from volseg.io.meshes import MESH_SUFFIXES
from volseg.io.seeds import DRAWING_SUFFIXES
from volseg.io.slicer import is_segmentation
from volseg.io.slices import slice_files
from volseg.io.stored import LEGEND_FIELD, Stored
from volseg.io.volumes import read_volume, volume_in
from volseg.volume import MAX_LABEL, LabelMap, Volume

Kind = Literal["volume", "labels", "seeds", "mesh", "views"]

_SEED_WORDS = ("seed", "scribble", "strokes")
_CAMERA_SUFFIXES = (".txt", ".bin", ".npz", ".mat", ".xml", ".yml", ".yaml")
_MAX_SNIFFED = 200
_MAX_SAMPLED_SLICES = 16
_MAX_BORDER_SHARE = 0.25
_MAX_STROKE_SHARE = 0.03


def _has_cameras(path: Path) -> bool:
    from volseg.io.cameras.formats import find_camera_files

    return bool(find_camera_files(path))


def _kind_of_folder(folder: Path) -> Kind:
    files = list(islice(filter(Path.is_file, folder.rglob("*")), _MAX_SNIFFED))
    if any(map(is_dicom_file, files)):
        return "volume"
    if any(has_suffix(path, ".mrk.json", ".fcsv") for path in folder.iterdir()):
        return "seeds"
    # Pictures that are no stack are photographs whose cameras are missing, which reading them will say.
    photographs = any(has_suffix(path, *PICTURE_SUFFIXES) for path in files) and not slice_files(folder)
    return "views" if photographs or _has_cameras(folder) else "volume"


def _kind_by_name(path: Path) -> Kind | None:
    """`None` for an image file, whose voxels must tell."""
    name = path.name.lower()
    if path.is_dir():
        return _kind_of_folder(path)
    if is_dicom_file(path):
        from volseg.io.dicom import segmentation

        return "labels" if segmentation.is_segmentation(path) else "volume"
    if has_suffix(path, *MESH_SUFFIXES):
        return "mesh"
    if has_suffix(path, *_CAMERA_SUFFIXES) or name.startswith(("transforms", "turntable", "poses_bounds")):
        return "views"
    if has_suffix(path, *DRAWING_SUFFIXES):
        return "seeds"
    return None if has_suffix(path, *IMAGE_SUFFIXES) else "volume"


def _looks_labelled(array: np.ndarray) -> bool:
    """Labels are whole numbers in even patches, among zeros. A scan's neighbours mostly differ."""
    sample = array[:: max(1, len(array) // _MAX_SAMPLED_SLICES)]
    left, right = sample[:, :, :-1], sample[:, :, 1:]
    pairs = (left != 0) & (right != 0)
    if array.ndim > 3 or np.count_nonzero(pairs & (left != right)) > _MAX_BORDER_SHARE * np.count_nonzero(
        pairs
    ):
        return False
    return (
        array.min() == 0 and array.max() <= MAX_LABEL and (array.dtype.kind != "f" or not (array % 1).any())
    )


def _are_thin_strokes(array: np.ndarray) -> bool:
    """Several labels, with hardly a voxel that has its own label on every side."""
    if array.ndim > 3 or np.count_nonzero(array) > _MAX_STROKE_SHARE * array.size:
        return False
    marked = np.argwhere(array)
    values = array[tuple(marked.T)]
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    neighbours = [array[tuple((marked + step).clip(0, np.array(array.shape) - 1).T)] for step in steps]
    return len(np.unique(values)) > 1 and np.equal(neighbours, values).all(axis=0).mean() < _MAX_STROKE_SHARE


def _kind_of_voxels(stored: Stored, path: Path) -> Kind:
    if not (LEGEND_FIELD in stored.fields or is_segmentation(stored.fields) or _looks_labelled(stored.array)):
        return "volume"
    legend = legend_in(stored.fields, path)
    names = [text for key, text in stored.fields.items() if key.endswith("_Name")]
    names += legend.names.values() if legend else []
    has_background = (legend and legend.background is not None) or "background" in map(str.lower, names)
    named_so = any(word in path.name.lower() for word in _SEED_WORDS) or path.parent.name.lower() == "seeds"
    return "seeds" if has_background or named_so or _are_thin_strokes(stored.array) else "labels"


def kind_of(path: PathLike) -> Kind:
    """Labels count as seeds if they are thin strokes, name a background, or are in a file named for seeds."""
    source = input_path(path, folder_too=True)
    if kind := _kind_by_name(source):
        return kind
    return (
        "volume" if measure(source).frames > 1 else _kind_of_voxels(read_stored(source, indexed=True), source)
    )


def kind_without_voxels(path: Path) -> Kind | None:
    """The kind of a mesh, an image set or a file of seed shapes; `None` for what `read_voxels` takes."""
    kind = _kind_by_name(path)
    return None if kind in ("volume", "labels") else kind


def read_voxels(
    path: Path, *, series: str | None = None, frame: int | None = None, spacing: ArrayLike | None = None
) -> Volume | LabelMap:
    """A `Volume`, `LabelMap` or `Seeds`, whichever the file holds, reading a scan only once."""
    kind = _kind_by_name(path)
    if kind == "labels":
        return read_labels(path)
    if kind or series is not None:
        return read_volume(path, series=series, frame=frame, spacing=spacing)
    stored = read_stored(path, frame, indexed=True)
    if (kind := _kind_of_voxels(stored, path)) == "volume":
        return volume_in(read_stored(path) if has_suffix(path, *PICTURE_SUFFIXES) else stored, path, spacing)
    found = spaced_labels(stored, path, spacing)
    return found if kind == "seeds" else LabelMap(found.array, found.grid, found.names, found.colours)
