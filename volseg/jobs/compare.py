"""Scores one file of labels, or one mesh file, against another."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from volseg.blocks.lazy import require_whole
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.formats import format_of
from volseg.io.inputs import has_suffix, input_path
from volseg.io.labels import read_layers
from volseg.io.layers import flatten, keep_labels
from volseg.io.meshes import MESH_SUFFIXES, read_mesh
from volseg.metrics import compare_labels, compare_meshes
from volseg.progress import Observer, note, observed_by
from volseg.volume import LabelMap

Pairs = Mapping[int, Sequence[int]]

_BYTES_TO_COMPARE = 6


def _has_contours(path: PathLike) -> bool:
    return format_of(input_path(path, folder_too=True)).name == "RTSTRUCT"


def read_to_score(
    path: PathLike, grid: Grid | None, spacing: Sequence[float] | None = None
) -> list[LabelMap]:
    """Read layers on their own voxels, or contours on those of `grid`.

    Labels without a voxel size take the other side's, so nothing is noted of them.
    """
    with observed_by(Observer()) as observer:
        layers = read_layers(path, grid if _has_contours(path) else None, spacing=spacing)
        require_whole(layers[0].voxels, "Comparing labels", _BYTES_TO_COMPARE)
    for text in observer.notes if layers[0].source.measured else ():
        note(text)
    return layers


def _pairs_by_name(result: LabelMap, truth: LabelMap, present: set[int]) -> Pairs:
    """Where a name has different values on the two sides, the values mean nothing."""
    true_values = {name.strip().casefold(): value for value, name in truth.names.items() if value in present}
    pairs = {
        value: [true_values[key]]
        for value, name in result.names.items()
        if (key := name.strip().casefold()) in true_values
    }
    return pairs if any([value] != paired for value, paired in pairs.items()) else {}


def compare_layers(
    result: Sequence[LabelMap], truth: Sequence[LabelMap], pairs: Pairs | None
) -> tuple[list[dict[str, Any]], LabelMap]:
    """The rows of `compare_labels` with each label whole, and the part of the truth that was scored."""
    found, expected = flatten(result), flatten(truth)
    own, present = ({value for layer in side for value in layer.counts} for side in (result, truth))
    pairs = pairs or _pairs_by_name(found, expected, present)
    if len(result) == len(truth) == 1:
        rows = compare_labels(found, expected, pairs=pairs)
    else:
        if lacking := {value for values in pairs.values() for value in values} - present:
            raise InputError(f"The truth lacks a label of {sorted(lacking)}. It has {sorted(present)}.")
        rows = []
        for value, true_values in (pairs or {value: [value] for value in sorted(own | present)}).items():
            sides = _only(result, [value]), _only(truth, true_values)
            rows += compare_labels(*sides, pairs={value: true_values} if pairs else None)
    return rows, _only(truth, [value for values in pairs.values() for value in values]) if pairs else expected


def _only(layers: Sequence[LabelMap], values: Sequence[int]) -> LabelMap:
    return flatten([keep_labels(layer, set(values)) for layer in layers])


def compare_files(
    result: PathLike,
    truth: PathLike,
    *,
    pairs: Pairs | None = None,
    tolerance: float | None = None,
    spacing: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Do what `volseg compare` does.

    Parameters
    ----------
    result, truth : str or path
        Two label images, or two meshes.
    pairs : mapping of int to sequence of int, optional
        As for `compare_labels`. By default, labels whose names match and whose values do not go by name.
    tolerance : float, optional
        As for `compare_meshes`.
    spacing : sequence of float, optional
        The voxel size (z, y, x) in mm, for label images that hold none.

    Returns
    -------
    dict
        The scores of `compare_meshes`; or "labels", the rows of `compare_labels`, and "mean_dice".
    """
    paths = result, truth
    is_mesh, truth_is_mesh = (has_suffix(path, *MESH_SUFFIXES) for path in paths)
    if is_mesh != truth_is_mesh:
        raise InputError(
            "One file is a mesh and the other is not. Turn the labels into a mesh with `volseg mesh`."
        )
    if (pairs or spacing is not None) if is_mesh else tolerance is not None:
        raise InputError("--pair and --spacing are for labels only, and --tolerance for meshes only.")
    if is_mesh:
        meshes = [read_mesh(path) for path in paths]
        if meshes[0].space != meshes[1].space:  # What is compared with anatomy is anatomy.
            untagged = meshes[0].space is not None
            meshes[untagged] = read_mesh(paths[untagged], anatomy=True)
        return compare_meshes(*meshes, tolerance=tolerance)
    first, second = paths[:: -1 if _has_contours(result) else 1]  # Contours take the other side's voxels.
    sides = [layers := read_to_score(first, None, spacing), read_to_score(second, layers[0].grid, spacing)]
    found, expected = sides if first is result else sides[::-1]
    rows = compare_layers(found, expected, pairs)[0]
    if not rows:
        raise InputError("Neither file holds a label: every voxel is 0.")
    return {"labels": rows, "mean_dice": fmean(row["dice"] for row in rows)}
