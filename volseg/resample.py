"""Moves voxels to another grid by their physical position."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid, bounding_box, transform_points
from volseg.memory import require_memory
from volseg.parallel import map_threads
from volseg.progress import note
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume, revised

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
    around = Grid.regular(last - first + 1, aligned.spacing, aligned.to_world(first), aligned.direction)
    return around.with_source(replace(grid.source, elsewhere=None, nifti_header=None))


def _interpolate(volume: Volume, grid: Grid) -> Volume:
    """Interpolate `volume` linearly on `grid`. Where it does not reach, its lowest value stands."""
    from scipy import ndimage

    source = volume.channels.astype(np.float32) if volume.array.dtype == np.float16 else volume.channels
    require_memory(grid.size * source[0, 0, 0].nbytes, f"Resampling to {grid}", "Crop the image first.")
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


def _size(grid: Grid) -> str:
    return " x ".join(map(str, grid.shape[::-1])).removesuffix(" x 1")


def _carried(grid: Grid, old: Grid, new: Grid) -> Grid:
    """`grid`, after the motion that takes the voxels of `old` to those of `new`."""
    return Grid(grid.shape, new.world_from_index @ old.index_from_world @ grid.world_from_index)


def _same_axes(first: Grid, second: Grid) -> bool:
    return np.allclose((second.index_from_world @ first.world_from_index)[:3, :3], np.eye(3), atol=1e-4)


def _lies_within(part: Grid, whole: Grid) -> bool:
    corners = part.to_world(_corners((0, 0, 0), np.array(part.shape) - 1))
    return bool(inside(whole.to_index(corners), whole.shape).all())


def _follows_stand_in(own: Grid, whole: Grid, measured: bool) -> bool:
    """Whether `own` was made on the position that volseg gives to an image without one."""
    if own.shape == whole.shape:  # Then it holds the same voxels, perhaps in another order.
        return _lies_within(own, whole) and _lies_within(whole, own)
    return _lies_within(own, whole) and (measured or np.allclose(own.spacing, 1))


def locate(own: Grid, grid: Grid, name: object) -> Grid:
    """Where the voxels of `own` are in the world of `grid`, given that both are of one scan.

    A file that states no position is matched voxel for voxel, and one that was made on another program's
    reading of the scan's header follows that reading. What cannot be placed is refused, as `name`.
    """
    frames = own.source.frame_of_reference, grid.source.frame_of_reference
    if all(frames) and frames[0] != frames[1]:
        raise InputError(
            f"The DICOM frame of reference of {name} is not the image's, so their positions do not compare. "
            "Give the series that it was made on. If the two are aligned, convert one to .nrrd first."
        )
    if own.matches(grid):
        return grid
    whole, elsewhere = grid.source.whole or grid, grid.source.elsewhere
    sizes = f"The size of {name} is {_size(own)}, and the image {_size(grid)}."
    if not own.source.placed:
        for old, new in itertools.product((own.source.whole or own, own), (whole, grid)):
            if old.shape == new.shape:
                return _carried(own, old, new)
        raise InputError(f"{sizes} The file holds no position, so save it at the image's size.")
    # A cropped file has only its axes to show which reading it follows.
    if elsewhere and (own.matches(elsewhere) or (_same_axes(own, elsewhere) and not _same_axes(own, whole))):
        old, new = elsewhere, whole
    elif grid.source.placed or _follows_stand_in(own, whole, grid.source.measured):
        return own
    elif own.shape in (whole.shape, grid.shape):
        old, new = own, whole if own.shape == whole.shape else grid
    else:
        raise InputError(f"{sizes} The image holds no position, so save both at one size.")
    note(f"Programs differ on where the image lies, so it is matched voxel for voxel with {name}.")
    return _carried(own, old, new)


def _check_seeds_inside(seeds: Seeds, grid: Grid, name: object) -> None:
    """A cropped scan leaves some strokes outside. If most are, or a whole label, the files do not match."""
    indices, values = seeds.marks
    positions = seeds.grid.to_world(indices)
    kept = inside(grid.to_index(positions), grid.shape)
    if kept.all():
        return
    count = f"{np.count_nonzero(~kept):,} of the {len(kept):,} seeds in {name} lie outside the image"
    lost = np.setdiff1d(values, values[kept]).tolist()
    if not lost and kept.mean() >= 0.5:
        note(f"{count}, and are left out.")
        return
    remedy = "Check that they were drawn on this scan, and saved with its position."
    if inside(grid.to_index(positions * (-1, -1, 1)), grid.shape).all():
        remedy = "They would fit with x and y negated, so LPS and RAS were mixed up. Export them again."
    whole = f", among them all of {seeds.name_of(lost[0])}" if lost and kept.any() else ""
    raise InputError(f"{count}{whole}. The seeds are on {seeds.grid}, the image on {grid}. {remedy}")


def resample_labels(labels: Any, grid: Grid, *, name: object = "the label image") -> Any:
    """Put labels, a mask or seeds on another grid, by physical position.

    Each voxel takes the label under its centre. `Seeds` also keep strokes thinner than the new voxels.
    Where either file states no position, the two are matched voxel for voxel.

    Parameters
    ----------
    labels : LabelMap, Seeds, SimpleITK.Image or array_like
        An array (z, y, x) or (y, x) must have the grid's shape.
    grid : Grid
        The grid to put them on, such as ``volume.grid``.
    name : str or path, optional
        What notes and errors call the labels.

    Returns
    -------
    LabelMap or Seeds
        `Seeds` for `Seeds`, with names and colours kept. The array is shared if nothing had to move.

    Raises
    ------
    InputError
        If the labels lie outside the grid or in another DICOM frame of reference, if a file without a
        position has another size, or if a label would lose all its seeds.
    """
    given = LabelMap.of(labels, grid)
    given = revised(given, grid=locate(given.grid, grid, name))
    if given.grid.matches(grid):
        return revised(given, grid=grid)
    if isinstance(given, Seeds):
        _check_seeds_inside(given, grid, name)
    if given.is_lazy or grid.is_large:
        from volseg.resample_large import moved_lazily

        return moved_lazily(given, grid, name)
    array, exact = move_labels(given, grid)
    moved = replace(given, array=array, grid=grid)
    if isinstance(given, Seeds):
        moved = Seeds.of(moved).with_corrections_of(given)
        if not exact and (covered := sorted(set(given.counts) - set(moved.counts))):
            raise InputError(
                f"On the image's coarser grid, other labels cover every seed of {given.name_of(covered[0])} "
                f"in {name}. Draw it farther from them."
            )
    elif given.array.any() and not array.any():
        raise InputError(f"The labels of {name} ({given.grid}) lie outside {grid}. Are both of one scan?")
    elif exact and (lost := np.count_nonzero(given.array) - np.count_nonzero(array)):
        note(f"{lost:,} labelled voxels of {name} lie outside {grid}, and are left out.")
    if not exact:
        note(f"The labels of {name} ({given.grid}) were moved by position, and resampled to {grid}.")
    return moved


def resample_volume(volume: Any, grid: Grid, *, name: object = "the image") -> Volume:
    """Put an image on another grid, by physical position and linear interpolation.

    Where either file states no position, the two are matched voxel for voxel.

    Parameters
    ----------
    volume : Volume, SimpleITK.Image or array_like
        An array (z, y, x) or (y, x), with or without a last axis of channels, must have the grid's shape.
    grid : Grid
        The grid to put it on.
    name : str or path, optional
        What errors call the image.

    Returns
    -------
    Volume
        Of the same type and channels. Where the image does not reach, its lowest value stands. The array
        is shared if nothing had to move.

    Raises
    ------
    InputError
        If neither holds the other's centre, if they are in different DICOM frames of reference, or if a file
        without a position has another size.
    """
    if isinstance(volume, np.ndarray):
        return Volume(Volume.of(volume, like=np.broadcast_to(0, grid.shape)).array, grid)
    given = Volume.of(volume)
    given = revised(given, grid=locate(given.grid, grid, name))
    if given.grid.matches(grid):
        return revised(given, grid=grid)
    own_centre, centre = (each.to_world((np.array(each.shape) - 1) / 2) for each in (given.grid, grid))
    if not (
        inside(given.grid.to_index(centre), given.grid.shape) or inside(grid.to_index(own_centre), grid.shape)
    ):
        raise InputError(f"The extent of {name} ({given.grid}) does not cover {grid}. Register them first.")
    return _interpolate(given, grid)
