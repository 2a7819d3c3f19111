"""Tells what a file or folder holds, so that a command can take any of them."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from volseg.io.atomic import PathLike
from volseg.io.formats import IMAGE_SUFFIXES, PICTURE_SUFFIXES, format_of, frame_count, read_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.labels import read_layers, spaced_layers
from volseg.io.layers import flatten
from volseg.io.legend import legend_in
from volseg.io.slicer import is_segmentation
from volseg.io.slices import slice_files
from volseg.io.stored import LEGEND_FIELD, Stored
from volseg.io.volumes import read_volume, volume_in
from volseg.volume import LabelMap, Volume, whole_labels

Kind = Literal["volume", "labels", "seeds", "names", "mesh", "views"]

_SEED_WORDS = ("seed", "scribble", "strokes")
_CAMERA_SUFFIXES = (".txt", ".bin", ".npz", ".mat", ".xml", ".yml", ".yaml")
_MAX_SNIFFED = 200
_MAX_SAMPLED_SLICES = 16
_MAX_BORDER_SHARE = 0.25
_MAX_STROKE_SHARE = 0.03


def holds_views(path: Path) -> bool:
    """Whether this is a file of cameras, or a folder of photographs."""
    if not path.is_dir():
        named_so = path.name.lower().startswith(("transforms", "turntable")) and not has_suffix(
            path, *IMAGE_SUFFIXES
        )
        return named_so or has_suffix(path, *_CAMERA_SUFFIXES) or path.name.lower().startswith("poses_bounds")
    from volseg.io.cameras.formats import find_camera_files

    # Pictures that are no stack are photographs whose cameras are missing, which reading them will say.
    pictures = (has_suffix(each, *PICTURE_SUFFIXES) for each in islice(path.rglob("*"), _MAX_SNIFFED))
    return (any(pictures) and not slice_files(path)) or bool(find_camera_files(path))


def is_mesh(path: Path) -> bool:
    from volseg.io.meshes import MESH_SUFFIXES

    return has_suffix(path, *MESH_SUFFIXES)


def _kind_by_format(path: Path) -> Kind | None:
    """`None` for an image file, whose voxels must tell."""
    row = format_of(path)
    if row.holds != "voxels":
        return row.holds
    return None if row.reads else "volume"


def _looks_labelled(array: np.ndarray) -> bool:
    """Labels are whole numbers in even patches, among zeros. A scan's neighbours mostly differ."""
    sample = whole_labels(array[:: max(1, len(array) // _MAX_SAMPLED_SLICES)])
    if sample is None or array.ndim > 3:
        return False
    left, right = sample[:, :, :-1], sample[:, :, 1:]
    pairs = (left != 0) & (right != 0)
    if np.count_nonzero(pairs & (left != right)) > _MAX_BORDER_SHARE * np.count_nonzero(pairs):
        return False
    return (labels := whole_labels(array)) is not None and labels.min() == 0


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
    array, is_whole = stored.array, isinstance(stored.array, np.ndarray)
    is_stated = LEGEND_FIELD in stored.fields or is_segmentation(stored.fields)
    if not (is_stated or _looks_labelled(array if is_whole else array[len(array) // 2][None])):
        return "volume"
    legend = legend_in(stored.fields, path)
    names = [text for key, text in stored.fields.items() if key.endswith("_Name")]
    names += legend.names.values() if legend else []
    has_background = (legend and legend.background is not None) or "background" in map(str.lower, names)
    named_so = any(word in path.name.lower() for word in _SEED_WORDS) or path.parent.name.lower() == "seeds"
    return "seeds" if has_background or named_so or (is_whole and _are_thin_strokes(array)) else "labels"


def kind_of(path: PathLike) -> Kind:
    """Labels count as seeds if they are thin strokes, name a background, or are in a file named for seeds."""
    source = input_path(path, folder_too=True)
    if kind := _kind_by_format(source):
        return kind
    return "volume" if frame_count(source) > 1 else _kind_of_voxels(read_stored(source, indexed=True), source)


def kind_without_voxels(path: Path) -> Kind | None:
    """The kind of a mesh, an image set, seed shapes or names; `None` for what `read_voxels` takes."""
    kind = _kind_by_format(path)
    return None if kind in ("volume", "labels") else kind


def read_contents(
    path: Path, *, series: str | None = None, frame: int | None = None, spacing: ArrayLike | None = None
) -> Volume | Sequence[LabelMap]:
    """A `Volume`, or layers of `LabelMap` or `Seeds`, whichever the file holds, reading a scan only once."""
    kind = _kind_by_format(path)
    if kind == "labels":
        return read_layers(path)
    if kind or series is not None:
        return read_volume(path, series=series, frame=frame, spacing=spacing)
    stored = read_stored(path, frame, indexed=True)
    if (kind := _kind_of_voxels(stored, path)) == "volume":
        return volume_in(
            read_stored(path, frame) if format_of(path).takes("indexed") else stored, path, spacing
        )
    layers = spaced_layers(stored, path, spacing)
    if kind == "seeds":
        return layers
    return [LabelMap(layer.voxels, layer.grid, layer.names, layer.colours) for layer in layers]


def read_voxels(path: Path, **reading: Any) -> Volume | LabelMap:
    """As `read_contents`, with one label a voxel."""
    found = read_contents(path, **reading)
    return found if isinstance(found, Volume) else flatten(found, path)
