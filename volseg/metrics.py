"""Measurements of labels, and scores of labels and meshes against a truth."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.surface import extract_surface
from volseg.surface.distance import distance_to_mesh
from volseg.volume import LabelMap

__all__ = ["compare_meshes", "dice", "distance_to_mesh", "measure_labels"]

_SAMPLES = 200_000
_ACCURATE_PERCENT = 90
# The Middlebury benchmark's 1.25 mm on an object 160 mm long, in a form that suits any unit.
_TOLERANCE_PER_LENGTH = 1.25 / 160


def dice(first: ArrayLike, second: ArrayLike) -> float:
    """The Dice overlap of two arrays' non-zero voxels; 1 if both are empty."""
    if np.shape(first) != np.shape(second):
        raise InputError(f"Arrays of shapes {np.shape(first)} and {np.shape(second)} cannot be compared.")
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(np.logical_and(first, second)) / total) if total else 1.0


def measure_labels(labels: Any, mesh: Mesh | None = None) -> list[dict[str, Any]]:
    """A row for each label. Give `mesh` if `extract_surface(labels)` is already at hand."""
    labels = LabelMap.of(labels)
    if not labels.counts:
        return []
    mesh = mesh or extract_surface(labels)
    assert mesh.labels is not None
    areas = np.bincount(mesh.labels, mesh.face_areas)
    return [
        {
            "label": value,
            "name": labels.name_of(value),
            "voxels": count,
            "volume_ml": count * labels.grid.voxel_volume / 1000,
            "area_mm2": float(areas[value]),
        }
        for value, count in labels.counts.items()
    ]


def sample_surface(mesh: Mesh, count: int) -> np.ndarray:
    """`count` points spread over the mesh in proportion to area; the same ones each time."""
    if not mesh.area > 0:
        raise InputError("The mesh has no area, so it cannot be compared.")
    random = np.random.default_rng(0)
    shares = (np.arange(count) + random.random(count)) / count
    cumulative = np.cumsum(mesh.face_areas)
    faces = mesh.faces[np.searchsorted(cumulative, shares * cumulative[-1])]
    return np.einsum("ij,ijk->ik", random.dirichlet(np.ones(3), count), mesh.vertices[faces])


def compare_meshes(result: Mesh, truth: Mesh, *, tolerance: float | None = None) -> dict[str, float]:
    """Scores in the meshes' own unit, from points sampled by area and their distances to triangles.

    `accuracy` is the distance from the truth within which 90% of the result lies. `completeness` is the
    share (0 to 1) of the truth within `tolerance` of the result, by default 1/128 of the truth's longest
    side. `chamfer` is the mean of the mean distances in the two directions.
    """
    if tolerance is not None and not 0 < tolerance < np.inf:
        raise InputError(f"The tolerance must be a positive distance, not {tolerance}.")
    to_truth, to_result = map_threads(
        lambda pair: distance_to_mesh(sample_surface(pair[0], _SAMPLES), pair[1]),
        [(result, truth), (truth, result)],
    )
    tolerance = tolerance or float(np.ptp(truth.vertices, axis=0).max()) * _TOLERANCE_PER_LENGTH
    return {
        "accuracy": float(np.percentile(to_truth, _ACCURATE_PERCENT)),
        "completeness": float(np.mean(to_result <= tolerance)),
        "chamfer": float(to_truth.mean() + to_result.mean()) / 2,
        "tolerance": tolerance,
    }
