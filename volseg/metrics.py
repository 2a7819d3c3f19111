"""Measurements of labels, and scores of labels and meshes against a truth."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.blocks.options import is_large
from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box
from volseg.labels.measure import in_known_units, size_row
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import note
from volseg.resample import locate, move_labels
from volseg.surface import extract_surface
from volseg.surface.distance import distance_to_mesh
from volseg.surface.extents import label_extents, refuse_scan
from volseg.volume import LabelMap

__all__ = ["compare_labels", "compare_meshes", "dice", "distance_to_mesh", "measure_labels"]

_BYTES_PER_VOXEL = 10
_SAMPLES = 200_000
_ACCURATE_PERCENT = 90
# The Middlebury benchmark's 1.25 mm on an object 160 mm long, in a form that suits any unit.
_TOLERANCE_PER_LENGTH = 1.25 / 160


def dice(first: ArrayLike, second: ArrayLike) -> float:
    """The Dice overlap of two arrays' non-zero voxels.

    Parameters
    ----------
    first, second : array_like
        Of one shape. They are compared index for index; `compare_labels` goes by position.

    Returns
    -------
    float
        From 0 to 1, and 1 if both are empty.
    """
    if np.shape(first) != np.shape(second):
        raise InputError(f"Arrays of shapes {np.shape(first)} and {np.shape(second)} cannot be compared.")
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(np.logical_and(first, second)) / total) if total else 1.0


def measure_labels(labels: Any, mesh: Mesh | None = None) -> list[dict[str, Any]]:
    """Measure each label's volume and surface.

    Parameters
    ----------
    labels : LabelMap, SimpleITK.Image or array_like
        An array is (z, y, x) or (y, x), with voxels of 1 mm.
    mesh : Mesh, optional
        `extract_surface(labels)`, if it is already at hand.

    Returns
    -------
    list of dict
        For each label, "label", "name", "voxels", "volume_ml" and the surface's "area_mm2". In a picture,
        the area is the region's own and the volume is `None`. Where the voxel size is unknown, the volume
        is `None`, and the area is "area_px2", in voxel faces.
    """
    given = LabelMap.of(labels)
    labels, unit = in_known_units(given)
    if labels.is_lazy or is_large(labels.grid.size):
        from volseg.labels.large import measure_in_blocks

        return measure_in_blocks(
            labels, mesh if np.allclose(given.grid.spacing, labels.grid.spacing) else None
        )
    rows = [size_row(labels, value, extent.voxels) for value, extent in label_extents(labels.array).items()]
    if labels.grid.is_picture or not rows:
        return rows
    if mesh is None or not np.allclose(given.grid.spacing, labels.grid.spacing):
        mesh = extract_surface(labels)
    assert mesh.labels is not None
    areas = np.bincount(mesh.labels, mesh.face_areas)
    return [row | {f"area_{unit}2": float(areas[row["label"]])} for row in rows]


def _corners(grid: Grid, box: Box) -> np.ndarray:
    return grid.to_world(list(product(*((along.start - 0.5, along.stop - 0.5) for along in box))))


def _in_one_world(result: LabelMap, truth: LabelMap) -> tuple[LabelMap, LabelMap]:
    """The side whose file states less about its place takes that from the other."""
    if not (result.source.measured or truth.source.measured or truth.grid.is_picture):
        note("Neither side holds a voxel size, so 1 mm is assumed. Give the true size with --spacing.")
    known = [(side.source.placed, side.source.measured) for side in (result, truth)]
    if known[0] > known[1]:
        return result, replace(truth, grid=locate(truth.grid, result.grid, "the truth"))
    return replace(result, grid=locate(result.grid, truth.grid, "the result")), truth


def _on_one_grid(result: LabelMap, truth: LabelMap) -> tuple[np.ndarray, np.ndarray, Grid]:
    """Both arrays on the finer of their lattices, extended so that no labelled voxel is lost."""
    result, truth = _in_one_world(result, truth)
    if result.grid.matches(truth.grid):
        return result.array, truth.array, truth.grid
    reach = truth.grid.to_index(_corners(result.grid, tuple(slice(0, size) for size in result.grid.shape)))
    if (reach.max(axis=0) <= -0.5).any() or (reach.min(axis=0) >= np.array(truth.grid.shape) - 0.5).any():
        raise InputError(
            f"The two images do not overlap: the result has {result.grid}, and the truth {truth.grid}. "
            "Check that they belong to one scan."
        )
    lattice = result.grid if result.grid.voxel_volume < 0.99 * truth.grid.voxel_volume else truth.grid
    boxes = [(side.grid, bounding_box(side.array) or (slice(0, 1),) * 3) for side in (result, truth)]
    corners = lattice.to_index(np.concatenate([_corners(grid, box) for grid, box in boxes]))
    low, high = np.floor(corners.min(axis=0) + 0.51), np.ceil(corners.max(axis=0) + 0.49)
    require_memory(
        _BYTES_PER_VOXEL * np.prod(high - low), "Comparing these labels", "Put them on one grid first."
    )
    grid = Grid.regular(high - low, lattice.spacing, lattice.to_world(low), lattice.direction)
    # As plain labels, since seeds would thicken.
    first, second = (move_labels(LabelMap(side.array, side.grid), grid)[0] for side in (result, truth))
    return first, second, grid


def _border_points(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """World positions of the voxels of `mask` that share a face (in a picture, a side) with the outside."""
    padded, interior = np.pad(mask, 1), mask.copy()
    for axis, start in product(range(1 if grid.is_picture else 0, 3), (0, 2)):
        interior &= padded[
            tuple(
                slice(start, start + size) if i == axis else slice(1, -1) for i, size in enumerate(mask.shape)
            )
        ]
    return grid.to_world(np.transpose(np.unravel_index(np.flatnonzero(mask != interior), mask.shape)))


def _border_distances(first: np.ndarray, second: np.ndarray, grid: Grid) -> dict[str, float | None]:
    from scipy.spatial import KDTree

    if not (first.any() and second.any()):
        return {"hd95_mm": None, "mean_distance_mm": None}
    borders = map_threads(lambda mask: _border_points(mask, grid), [first, second])
    distances = map_threads(
        lambda pair: KDTree(pair[1], leafsize=32, balanced_tree=False).query(pair[0])[0],
        [borders, borders[::-1]],
    )
    return {
        "hd95_mm": max(float(np.percentile(one_way, 95)) for one_way in distances),
        "mean_distance_mm": float(np.concatenate(distances).mean()),
    }


def parse_pairs(text: str) -> dict[int, list[int]]:
    """The `pairs` of `compare_labels`, from text such as "1=5 2=3+4"."""
    pairs: dict[int, list[int]] = {}
    for pair in re.findall(r"[^\s,;]+", re.sub(r" *([=+]) *", r"\1", text)):
        if not re.fullmatch(r"\d{1,5}=\d{1,5}(\+\d{1,5})*", pair):
            raise InputError(
                f"\"{pair}\" is no pair of labels. Write the result's, then the truth's: 1=5, or 1=2+3."
            )
        value, *true_values = map(int, re.split("[=+]", pair))
        pairs.setdefault(value, []).extend(true_values)
    return pairs


def _default_pairs(found: list[int], expected: list[int]) -> dict[int, list[int]]:
    if len(found) == len(expected) == 1 and found != expected:
        note(f"The result's only label, {found[0]}, is compared with the truth's only label, {expected[0]}.")
        return {found[0]: expected}
    return {value: [value] for value in sorted({*found, *expected})}


def compare_labels(
    result: Any, truth: Any, *, pairs: Mapping[int, Sequence[int]] | None = None
) -> list[dict[str, Any]]:
    """Score labels against a truth, by physical position.

    Parameters
    ----------
    result, truth : LabelMap, SimpleITK.Image or array_like
        On any two grids of one scan. An array (z, y, x), or labels from a file that states no position, must
        have the other side's shape, and takes its place and voxel size.
    pairs : mapping of int to sequence of int, optional
        The truth's values for each of the result's. By default equal values are compared, or the only label
        of each side.

    Returns
    -------
    list of dict
        For each label of either side, "label", "name", "dice", "hd95_mm" and "mean_distance_mm". Distances
        run between border voxels' centres, and are `None` if a side lacks the label. HD95 is the greater of
        the two directions' 95th percentiles; the mean is over both borders.
    """
    # A plain array takes the place of the other side.
    result = LabelMap.of(result, LabelMap.of(truth).grid)
    truth = LabelMap.of(truth, result.grid)
    found, expected, grid = _on_one_grid(result, truth)
    in_found, in_expected = label_extents(found), label_extents(expected)
    refuse_scan(found, len(in_found))
    refuse_scan(expected, len(in_expected))
    rows = []
    for value, true_values in (pairs or _default_pairs(list(in_found), list(in_expected))).items():
        extents = [in_found.get(value), *map(in_expected.get, true_values)]
        if pairs and not all(extents[1:]):
            raise InputError(f"The truth lacks a label of {list(true_values)}. It has {list(in_expected)}.")
        spans = zip(*(extent.box for extent in extents if extent), strict=True)
        # The margin keeps an object one slice thick from passing for a picture.
        box = tuple(
            slice(max(0, min(along).start - 1), max(span.stop for span in along) + 1) for along in spans
        )
        first, second = found[box] == value, np.any([expected[box] == other for other in true_values], axis=0)
        names = result.names.get(value), truth.names.get(true_values[0])
        name = next(filter(None, names if extents[0] else names[::-1]), result.name_of(value))
        scores = {"dice": dice(first, second), **_border_distances(first, second, grid.crop(box))}
        rows.append({"label": value, "name": name, **scores})
    return rows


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
    """Score a mesh against a truth, from points sampled by area and their exact distances to triangles.

    Parameters
    ----------
    result, truth : Mesh
        In one frame and unit, which is that of the scores.
    tolerance : float, optional
        The distance that counts as complete; by default 1/128 of the truth's longest side.

    Returns
    -------
    dict
        "accuracy", the distance from the truth within which 90% of the result lies; "completeness", the share
        (0 to 1) of the truth within "tolerance" of the result; and "chamfer", the mean of the two directions'
        mean distances.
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
