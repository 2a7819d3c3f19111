"""Moves voxels to another grid by their physical position."""

import itertools
from collections.abc import Sequence

import numpy as np

from volseg.grid import Grid, bounding_box, transform_points
from volseg.io.stored import require_room
from volseg.parallel import map_threads
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

MAX_SKEW = 0.015  # The cosine between two axes. The least gantry tilt, one degree, is past it.
_SAME_LATTICE_VOXELS = 0.25


def skew(grid: Grid) -> float:
    """The largest cosine between two of the grid's axes."""
    return float(np.abs(grid.direction.T @ grid.direction - np.eye(3)).max())


def is_sheared(grid: Grid) -> bool:
    return skew(grid) > MAX_SKEW


def _corners(lowest: Sequence[float], highest: Sequence[float]) -> np.ndarray:
    return np.array(list(itertools.product(*zip(lowest, highest, strict=True))))


def _copy_between_lattices(
    labels: np.ndarray, new_from_old: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray | None:
    """The exact copy, where the grids differ only by flips, axis order and cropping; otherwise `None`."""
    whole = np.rint(new_from_old).astype(int)
    corners = _corners((0, 0, 0), np.array(labels.shape) - 1)
    drift = np.abs(transform_points(new_from_old - whole, corners)).max()
    if drift > _SAME_LATTICE_VOXELS or not np.array_equal(whole[:3, :3] @ whole[:3, :3].T, np.eye(3)):
        return None
    axes = np.abs(whole[:3, :3]).argmax(axis=1)
    turned = labels.transpose(axes)[tuple(slice(None, None, step) for step in whole[range(3), axes])]
    start = transform_points(whole, corners).min(axis=0).astype(int)
    if turned.shape == shape and not start.any():
        return np.ascontiguousarray(turned)
    first, stop = np.clip([start, start + turned.shape], 0, shape)
    moved = np.zeros(shape, labels.dtype)
    if (first < stop).all():
        moved[tuple(map(slice, first, stop))] = turned[tuple(map(slice, first - start, stop - start))]
    return moved


def _nearest(labels: np.ndarray, new_from_old: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each new voxel takes the label under its centre."""
    from scipy import ndimage

    moved = np.zeros(shape, labels.dtype)
    if (box := bounding_box(labels)) is None:
        return moved
    reach = transform_points(new_from_old, _corners([a.start - 1 for a in box], [a.stop for a in box]))
    first, stop = np.clip([reach.min(axis=0), reach.max(axis=0) + 1], 0, shape).astype(int)
    old_from_new = np.linalg.inv(new_from_old)

    def fill(z: int) -> None:
        plane = moved[z : z + 1, first[1] : stop[1], first[2] : stop[2]]
        offset = transform_points(old_from_new, (z, *first[1:]))
        ndimage.affine_transform(
            labels, old_from_new[:3, :3], offset, output=plane, order=0, mode="grid-constant"
        )

    if (first < stop).all():
        map_threads(fill, range(first[0], stop[0]))
    return moved


def inside(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which fractional indices (..., 3) fall within a voxel of the grid."""
    return ((indices >= -0.5) & (indices < np.array(shape) - 0.5)).all(axis=-1)


def nearest_voxels(indices: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fractional indices (n, 3) as an array subscript."""
    return tuple(np.floor(indices + 0.5).astype(np.intp).T)


def _add_thin_strokes(moved: np.ndarray, seeds: Seeds, new_from_old: np.ndarray) -> None:
    """Mark the unmarked voxels that a seed falls in, each with the seed nearest to its centre."""
    indices, values = seeds.marks
    landed = transform_points(new_from_old, indices)
    kept = inside(landed, moved.shape)
    landed, values = landed[kept], values[kept]
    order = np.argsort(np.square(landed - np.rint(landed)).sum(axis=1), kind="stable")
    voxels, nearest = np.unique(
        np.ravel_multi_index(nearest_voxels(landed[order]), moved.shape), return_index=True
    )
    unmarked = moved.flat[voxels] == 0
    moved.flat[voxels[unmarked]] = values[order[nearest[unmarked]]]


def move_labels(labels: LabelMap, grid: Grid) -> tuple[np.ndarray, bool]:
    """The labels' array on `grid`, and whether it is an exact copy. `Seeds` keep their thin strokes."""
    new_from_old = grid.index_from_world @ labels.grid.world_from_index
    if (moved := _copy_between_lattices(labels.array, new_from_old, grid.shape)) is not None:
        return moved, True
    moved = _nearest(labels.array, new_from_old, grid.shape)
    if isinstance(labels, Seeds):
        _add_thin_strokes(moved, labels, new_from_old)
    return moved, False


def straightened(grid: Grid) -> Grid:
    """The perpendicular grid around a sheared one. It keeps the rows, and the planes of the slices."""
    axes, triangle = np.linalg.qr(grid.world_from_index[:3, 2::-1])
    steps = np.diag(triangle)
    aligned = Grid.regular((1, 1, 1), np.abs(steps)[::-1], grid.origin, axes * np.sign(steps))
    reach = aligned.to_index(grid.to_world(_corners((0, 0, 0), np.array(grid.shape) - 1))).round(3)
    first, last = np.floor(reach.min(axis=0)), np.ceil(reach.max(axis=0))
    return Grid.regular(last - first + 1, aligned.spacing, aligned.to_world(first), aligned.direction)


def move_volume(volume: Volume, grid: Grid) -> Volume:
    """Interpolate `volume` linearly on `grid`. Where it does not reach, its lowest value stands."""
    from scipy import ndimage

    source = volume.channels.astype(np.float32) if volume.array.dtype == np.float16 else volume.channels
    require_room("The resampled image", (*grid.shape, source.shape[3]), source.itemsize)
    moved = np.empty((*grid.shape, source.shape[3]), source.dtype)
    old_from_new = (volume.grid.index_from_world @ grid.world_from_index).round(6)
    lowest = np.fmin.reduce(source, axis=None)
    first_plane = transform_points(old_from_new, np.moveaxis(np.indices((1, *grid.shape[1:]))[:, 0], 0, -1))

    def fill(z: int) -> None:
        indices = first_plane + z * old_from_new[:3, 0]
        for channel in range(source.shape[3]):
            ndimage.map_coordinates(
                source[..., channel],
                np.moveaxis(indices, -1, 0),
                moved[z, ..., channel],
                order=1,
                mode="nearest",
            )
        moved[z][~inside(indices, volume.grid.shape)] = lowest

    map_threads(fill, range(len(moved)))
    return Volume(moved if volume.array.ndim == 4 else moved[..., 0], grid)
