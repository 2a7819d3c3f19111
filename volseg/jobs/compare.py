"""Scores one file of labels, or one mesh file, against another."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.inputs import has_suffix
from volseg.io.labels import read_labels
from volseg.io.meshes import MESH_SUFFIXES, read_mesh
from volseg.metrics import compare_labels, compare_meshes
from volseg.progress import Observer, note, observed_by
from volseg.volume import LabelMap


def read_to_score(path: PathLike, spacing: Sequence[float] | None = None) -> LabelMap:
    """Read labels. Those without a voxel size take the other side's, so nothing is noted of them."""
    with observed_by(Observer()) as observer:
        labels = read_labels(path, spacing=spacing)
    for text in observer.notes if labels.source.measured else ():
        note(text)
    return labels


def compare_files(
    result: PathLike,
    truth: PathLike,
    *,
    pairs: Mapping[int, Sequence[int]] | None = None,
    tolerance: float | None = None,
    spacing: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Do what `volseg compare` does.

    Parameters
    ----------
    result, truth : str or path
        Two label images, or two meshes.
    pairs : mapping of int to sequence of int, optional
        As for `compare_labels`.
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
    rows = compare_labels(*(read_to_score(path, spacing) for path in paths), pairs=pairs)
    if not rows:
        raise InputError("Neither file holds a label: every voxel is 0.")
    return {"labels": rows, "mean_dice": fmean(row["dice"] for row in rows)}
