"""Cleans up and measures large labels, by the usual steps on each block."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import Lazy, overlap, relative, uniform
from volseg.blocks.options import block_options
from volseg.blocks.store import Facts, at_hand, map_blocks, slab_sides
from volseg.errors import TooLargeError
from volseg.grid import Box, Grid, box_shape, widened
from volseg.labels.large_pieces import LargePieces, repainted
from volseg.labels.measure import Row, in_known_units, size_row
from volseg.labels.shape import axes_of, shape_columns, shape_sums
from volseg.labels.steps import Workpiece
from volseg.mesh import Mesh
from volseg.surface.large import areas_in_blocks, survey
from volseg.volume import LabelMap

_DROPPED_BITS = 8  # Of a float's 24, so that a histogram stays small.


class _Block(Workpiece):
    """Its labels take turns in the order of `chosen`, which is that of the whole."""

    def boxes(self) -> dict[int, Box]:
        found = super().boxes()
        return {value: found[value] for value in self.chosen or () if value in found}


def _step(
    labels: Any, grid: Grid, order: list[int], step: Callable[..., None], given: tuple, reach: Any, box: Box
) -> tuple[Any, Facts]:
    wide = widened(box, reach, grid.shape)
    is_mask = [isinstance(each, Lazy | np.ndarray) for each in given]
    if not any(is_mask) and (value := uniform(labels, wide)) is not None:
        return value, {}
    work = _Block(labels[wide], grid.crop(wide), order)
    step(work, *(each[wide] if sliced else each for each, sliced in zip(given, is_mask, strict=True)))
    return work.array[relative(box, wide)], {}


class LargeWorkpiece(Workpiece):
    """Each step makes new blocks."""

    pieces: Any = LargePieces

    def apply(self, step: Callable[..., None], *given: Any, reach: float = 0) -> None:
        voxels, side = reach / self.grid.spacing + 2 * bool(reach), block_options.get().side
        if voxels.max() > 2 * side:
            raise TooLargeError(
                f"--{step.__name__} {given[0]:g} reaches {voxels.max():,.0f} voxels, and in a large volume "
                f"the limit is {2 * side}. Check that it is in millimetres, or crop the labels."
            )
        given = tuple(at_hand(each) if isinstance(each, Lazy | np.ndarray) else each for each in given)
        task = partial(_step, self.array, self.grid, list(self.boxes()), step, given, voxels)
        sides = [side * (1 + int(voxels.max() > side / 4))] * 3
        self.array: Any = map_blocks("clean", task, self.grid.shape, self.array.dtype, sides=sides)

    def repaint(self, changes: Iterable[tuple[Any, int, int]]) -> None:
        self.array = repainted(self.array, list(changes))


def measure_in_blocks(labels: LabelMap, mesh: Mesh | None) -> list[Row]:
    """As `measure_labels`, for labels in known units."""
    voxels, unit = at_hand(labels.voxels) if mesh is None else labels.voxels, in_known_units(labels)[1]
    extents, _ = survey(voxels)
    if mesh is None or mesh.labels is None:
        areas = areas_in_blocks(voxels, labels.grid)
    else:
        areas = np.bincount(mesh.labels, mesh.face_areas)
    return [
        size_row(labels, value, extents[value].voxels) | {f"area_{unit}2": float(areas[value])}
        for value in extents
    ]


def _count_values(image: Any, channel: int, labels: Any, value: int, box: Box) -> tuple[None, Facts]:
    if uniform(labels, box) not in (None, value) or not (mask := labels[box] == value).any():
        return None, {}
    values = image[box].reshape(*mask.shape, -1)[..., channel][mask]
    if values.dtype.kind != "f" and values.itemsize <= 2:
        counts = np.bincount(values.astype(np.int32) - (lowest := int(values.min())))
        return None, {"values": np.flatnonzero(counts) + lowest, "counts": counts[counts > 0]}
    bits = values[np.isfinite(values)].astype(np.float32).view(np.uint32) + (1 << _DROPPED_BITS - 1)
    values, counts = np.unique((bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32), return_counts=True)
    return None, {"values": values, "counts": counts}


def histogram(image: Any, channel: int, labels: Any, value: int, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The image's values within a label, in order, and how often each occurs."""
    task, (values, counts) = partial(_count_values, image, channel, labels, value), np.zeros((2, 0))
    for _, facts in map_blocks("measure", task, labels.shape, box=box).all_facts():
        values, places = np.unique(np.r_[values, facts["values"]], return_inverse=True)
        counts = np.bincount(places, np.r_[counts, facts["counts"]]).astype(float)
    return values, counts


def _slab(labels: Any, value: int, box: Box, order: list[int], first: int, stop: int) -> np.ndarray:
    """The mask of some slices of `box`, counted from its first, across the first axis of `order`."""
    start = box[order[0]].start
    part = overlap((*box[: order[0]], slice(start + first, start + stop), *box[order[0] + 1 :]), box)
    return np.ascontiguousarray((labels[part] == value).transpose(order))


def _sum_slab(
    labels: Any, value: int, box: Box, order: list[int], steps: np.ndarray, slab: Box
) -> tuple[None, Facts]:
    import cv2

    own = relative(slab, box)[order[0]]
    if not (mask := _slab(labels, value, box, order, own.start, own.stop + 1)).any():
        return None, {}
    facts = shape_sums(mask, steps, own)
    # Only a corner of a slice's convex outline can end a diameter.
    places = np.rint(2 * facts["points"] @ np.linalg.inv(steps)).astype(np.int32)
    layers = (np.flatnonzero(places[:, 0] == level) for level in np.unique(places[:, 0]))
    corners = [layer[cv2.convexHull(places[layer, 1:], returnPoints=False).ravel()] for layer in layers]
    kept = np.concatenate([np.zeros(0, int), *corners])
    return None, facts | {name: facts[name][kept] for name in ("points", "slices")}


def shape_in_blocks(labels: Any, value: int, box: Box, grid: Grid, unit: str) -> dict[str, float | None]:
    """As `measure_shape`. `grid` is that of `box`."""
    order, steps = axes_of(grid, False)
    sides: Sequence[int] = [
        *labels.shape[: order[0]],
        slab_sides(box_shape(box), order[0])[order[0]],
        *labels.shape[order[0] + 1 :],
    ]
    task = partial(_sum_slab, labels, value, box, order, steps)
    found = [
        facts for _, facts in map_blocks("measure", task, labels.shape, sides=sides, box=box).all_facts()
    ]
    totals: Facts = {name: np.concatenate([facts[name] for facts in found]) for name in ("points", "slices")}
    totals |= {name: sum(facts[name] for facts in found) for name in found[0].keys() - totals.keys()}
    return shape_columns(
        totals, lambda at: _slab(labels, value, box, order, at, at + 1)[0], grid, False, unit
    )
