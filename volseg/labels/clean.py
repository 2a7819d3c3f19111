"""Cleans up labels: pieces, holes, margins, smoothing, hollowing and set operations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.blocks.lazy import mapped, require_whole
from volseg.errors import InputError
from volseg.grid import Box, Grid
from volseg.labels.choice import chosen_values
from volseg.labels.hollow import hollow_out
from volseg.labels.steps import Workpiece
from volseg.parallel import map_ranges
from volseg.progress import note, stage
from volseg.resample import inside, resample_labels
from volseg.surface.extents import label_extents
from volseg.volume import LabelMap

DRAIN_MM = 3.0

_BYTES_TO_HOLLOW = 8


def _several(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _values(labels: LabelMap, wanted: Any) -> list[int]:
    return chosen_values(
        {value: labels.name_of(value) for value in label_extents(labels.voxels)}, _several(wanted)
    )


def _world_points(points: ArrayLike | None, grid: Grid) -> np.ndarray:
    if points is None or not np.size(points):
        return np.empty((0, 3))
    indices = np.atleast_2d(np.asarray(points, float))
    if grid.is_picture and indices.shape[1:] == (2,):
        indices = np.pad(indices, ((0, 0), (1, 0)))
    if indices.shape[1:] != (3,) or not np.isfinite(indices).all():
        raise InputError(f"A point is three voxel indices, not {points}.")
    return grid.to_world(indices)


def _voxels(points: np.ndarray, grid: Grid) -> np.ndarray:
    indices = grid.to_index(points)
    if not inside(indices, grid.shape).all():
        raise InputError(
            f"A point lies outside the labels, which have {grid}. Check the order of its numbers."
        )
    return np.floor(indices + 0.5).astype(int)


def _combine(work: Workpiece, labels: LabelMap, operation: str, other: Any) -> None:
    """`other` is a mask, or a label's value or name."""
    own = _values(labels, other) if isinstance(other, str | int | np.integer) else []
    if own:
        mask = mapped(labels.voxels, partial(np.isin, test_elements=own))
    else:
        mask = resample_labels(other, labels.grid, name=f"the mask to {operation}").voxels
    if operation == "add":
        targets = [value for value in work.chosen or work.boxes() if value not in own]
        if len(targets) > 1:
            raise InputError("A union needs one label to add to. Choose it with --label, or add --merge.")
        changes = [(True, old, targets[0] if targets else (own or [1])[0]) for old in own or [0]]
    else:
        changes = [(operation == "subtract", old, 0) for old in work.chosen or [-1]]
    work.apply(Workpiece.switch, mask, changes)


def _copy(array: np.ndarray) -> np.ndarray:
    copy = np.empty(array.shape, array.dtype)
    map_ranges(lambda start, stop: np.copyto(copy[start:stop], array[start:stop]), len(array))
    return copy


def _workpiece(labels: LabelMap, chosen: list[int] | None, whole: bool) -> Workpiece:
    if labels.is_lazy and not whole:
        from volseg.blocks.store import at_hand
        from volseg.labels.large import LargeWorkpiece

        return LargeWorkpiece(at_hand(labels.voxels), labels.grid, chosen)
    require_whole(labels.voxels, "--hollow", _BYTES_TO_HOLLOW)
    return Workpiece(labels.voxels[:] if labels.is_lazy else _copy(labels.array), labels.grid, chosen)


def clean_labels(
    labels: Any,
    *,
    only: Any = None,
    crop: Box | None = None,
    merge: bool = False,
    union: Any = None,
    intersect: Any = None,
    subtract: Any = None,
    close: float | None = None,
    shrink: float | None = None,
    smooth: float | None = None,
    largest: bool = False,
    min_island: float | None = None,
    keep_at: ArrayLike | None = None,
    remove_at: ArrayLike | None = None,
    grow: float | None = None,
    fill_holes: bool = False,
    hollow: float | None = None,
    drain: float | None = None,
    drain_at: Sequence[float] | None = None,
) -> LabelMap:
    """Clean up labels, by the steps asked for, in the order of these parameters.

    Each chosen label is treated by itself, and gains only voxels that have no label.

    Parameters
    ----------
    labels : LabelMap, SimpleITK.Image or array_like
        An array is (z, y, x) or (y, x), with voxels of 1 mm. It is not changed.
    only : int, str or list of them, optional
        The values or names of the labels to change; by default all. The others stay as they are.
    crop : tuple of three slices, optional
        The part to keep, along z, y and x.
    merge : bool
        Give the chosen labels the value of the first.
    union, intersect, subtract : LabelMap, SimpleITK.Image, ndarray, int, str or list of them, optional
        A mask on any grid, or the value or name of one of `labels`. A union takes such a label over.
    close : float, optional
        Bridge gaps up to this wide, in mm.
    shrink : float, optional
        Remove the voxels within this many mm of one outside the label.
    smooth : float, optional
        Remove bumps and dents of about this size in mm, by a Gaussian whose standard deviation is half of it.
    largest : bool
        Keep the largest piece. Voxels are joined through their faces.
    min_island : float, optional
        Remove the pieces of less than this many cubic mm.
    keep_at, remove_at : array_like of shape (3,) or (n, 3), optional
        Keep only, or remove, the pieces at these indices (z, y, x) of the uncropped array.
    grow : float, optional
        Add the voxels within this many mm of the label.
    fill_holes : bool
        Fill the cavities that are sealed off from the edge of the image.
    hollow : float, optional
        Leave a wall at least this thick, in mm.
    drain : float, optional
        The diameter in mm of the hole from each new cavity: 3 by default, and 0 for none.
    drain_at : sequence of three floats, optional
        An index (z, y, x) near which to drill. By default, each cavity's lowest point.

    Returns
    -------
    LabelMap
        With the same names and colours.
    """
    given = LabelMap.of(labels)
    distances = {"close": close, "shrink": shrink, "smooth": smooth, "grow": grow}
    for name, amount in (distances | {"min-island": min_island, "hollow": hollow, "drain": drain}).items():
        if amount is not None and not (0 <= amount < np.inf and (amount or name != "hollow")):
            raise InputError(f"--{name} must be a positive number, not {amount}.")
    if hollow is None and not (drain is None and drain_at is None):
        raise InputError(
            "A drain hole applies only with --hollow. Add that, with the wall's thickness in mm."
        )
    keep, remove, near = (_world_points(points, given.grid) for points in (keep_at, remove_at, drain_at))
    chosen = _values(given, only) if _several(only) else None
    part = given if crop is None else given.crop(crop)
    work, names = _workpiece(part, chosen, whole=bool(hollow)), dict(given.names)
    finest = part.grid.spacing[int(part.grid.is_picture) :].min()
    for name, amount in distances.items():
        if amount and amount / (2 if name == "close" else 1) < finest * (1 - 1e-4):
            note(f"--{name} {amount:g} is too small to change much: the voxels are {finest:.3g} mm or more.")
    with stage("clean"):
        if merge and len(values := chosen or sorted(work.boxes())) > 1:
            work.apply(Workpiece.merge, values[0])
            work.chosen, names[values[0]] = values[:1], "merged labels"
        for operation, others in (("add", union), ("intersect", intersect), ("subtract", subtract)):
            for other in _several(others):
                is_plain = isinstance(other, np.ndarray)
                _combine(work, part, operation, LabelMap.of(other, given.grid) if is_plain else other)
        for step, amount, reach in (
            (Workpiece.close, close, 1),
            (Workpiece.shrink, shrink, 1),
            (Workpiece.smooth, smooth, 1.5),
        ):
            if amount:
                work.apply(step, amount, reach=reach * amount)
        if largest or min_island or len(keep) or len(remove):
            work.pick_pieces(largest, min_island or 0, _voxels(keep, part.grid), _voxels(remove, part.grid))
        if grow:
            work.apply(
                Workpiece.grow, grow, reach=2 * grow
            )  # A voxel that is gained may be joined by a detour.
        if fill_holes:
            work.fill_holes()
        if hollow:
            hollow_out(work, hollow, DRAIN_MM if drain is None else drain, near[0] if len(near) else None)
    return replace(part, array=work.array, names=names)
