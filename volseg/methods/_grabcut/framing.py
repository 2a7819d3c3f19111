"""What the user's box, strokes and mask tell GrabCut."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box
from volseg.methods._grabcut.tuning import GrabCutTuning
from volseg.seeds import Seeds

FREE, BACKGROUND, OBJECT = 0, 1, 2


def _slices(ends: np.ndarray, shape: tuple[int, ...]) -> Box:
    return tuple(slice(*pair) for pair in np.clip(ends, 0, shape).astype(int).T.tolist())


def _ends(box: Box) -> np.ndarray:
    """Two rows: where a box starts along each axis, and where it stops."""
    return np.array([(part.start, part.stop) for part in box]).T


def _checked_box(box: Sequence[Any], grid: Grid) -> Box:
    """From slices in array order, or the corners X0, Y0[, Z0], X1, Y1[, Z1], both of which are inside."""
    if len(box) <= 3 and all(isinstance(part, slice) for part in box):
        limits = [part.indices(size) for part, size in zip(box[::-1], grid.shape[::-1], strict=False)]
        box = [start for start, _, _ in limits] + [stop - 1 for _, stop, _ in limits]
    corners = np.asarray(box, float).ravel()
    if len(corners) not in ((4, 6) if grid.is_picture else (6,)) or not np.isfinite(corners).all():
        form = "X0,Y0,X1,Y1" if grid.is_picture else "X0,Y0,Z0,X1,Y1,Z1"
        raise InputError(f"The box must be two corners in voxels, {form}.")
    low, high = np.pad(np.rint(corners).reshape(2, -1), ((0, 0), (0, 3 - len(corners) // 2)))[:, ::-1]
    if (low > high).any():
        raise InputError("The box ends before it starts. Give its lowest and highest corners, not its size.")
    if (high < 0).any() or (low >= grid.shape).any():
        raise InputError(f"The box lies outside the image, which has {grid}. Give it in voxels, x first.")
    return _slices(np.array([low, high + 1]), grid.shape)


def _stroke_roles(seeds: Seeds, box: Box) -> tuple[int | None, int]:
    """The seed value of the background, if it is known, and that of the object."""
    (indices, marked), (low, high) = seeds.marks, _ends(box)
    values, is_boxed = np.unique(marked).tolist(), ((indices >= low) & (indices < high)).all(axis=1)
    if len(values) > 2:
        raise InputError(
            "GrabCut finds one object. Give seeds with at most two labels: it and the background."
        )
    background, outside = seeds.stated_background, np.unique(marked[~is_boxed]).tolist()
    if background is None and len(values) == 1 and is_boxed.mean() < 0.5:
        raise InputError(
            f"The only seed label, {values[0]}, lies mostly outside the box. If it is the background, name "
            "it with --background. If it is the object, widen the box."
        )
    if len(values) == 2 and background not in values:
        is_plain = background is None and len(outside) == 1 and is_boxed[marked == outside[0]].mean() < 0.5
        background = outside[0] if is_plain else seeds.choose_background()[0]
    return background, next(value for value in (*values, 1, 2) if value != background)


@dataclass(frozen=True, eq=False)
class Framing:
    """The `window` of the image that matters, and within it the `box` and the voxels that `strokes` fix.

    `open_box` is the box with its sides moved out to the image's edge where they nearly reach it.
    """

    window: Box
    box: Box
    open_box: Box
    strokes: np.ndarray
    object_value: int

    @classmethod
    def of(
        cls, box: Sequence[Any], seeds: Seeds, within: np.ndarray | None, tuning: GrabCutTuning
    ) -> "Framing":
        """The box grows to take in the object's strokes."""
        grid, (indices, values) = seeds.grid, seeds.marks
        box = _checked_box(box, grid)
        background, value = _stroke_roles(seeds, box)
        strokes = np.zeros(grid.shape, np.uint8)
        strokes[*indices.T] = np.where(values == background, BACKGROUND, OBJECT)
        if within is not None:
            strokes[within == 0] = BACKGROUND
        both = np.vstack([_ends(box), _ends(bounding_box(strokes == OBJECT) or box)])
        ends, shape = np.array([both.min(axis=0), both.max(axis=0)]), np.array(grid.shape)
        longest = ((ends[1] - ends[0]) * grid.spacing * (shape > 1)).max()
        margin = np.ceil(tuning.margin * longest / grid.spacing)
        window = _slices(ends + np.array([-margin, margin]), grid.shape)
        edges = np.array([0 * shape, shape])
        opened = np.where(np.abs(ends - edges) <= tuning.open_side * shape, edges, ends)
        corner, strokes = _ends(window)[0], strokes[window]
        boxes = (_slices(each - corner, strokes.shape) for each in (ends, opened))
        return cls(window, next(boxes), next(boxes), strokes, value)

    def fixed_blocks(self, block: np.ndarray) -> np.ndarray:
        """What is known of each block of the window. If no background is, the window's rim stands in."""
        shape, (low, high) = tuple(-(-np.array(self.strokes.shape) // block)), _ends(self.open_box)
        fixed = np.full(shape, BACKGROUND, np.uint8)
        fixed[_slices(np.array([low // block, -(-high // block)]), shape)] = FREE
        for role in (BACKGROUND, OBJECT):
            fixed[*(np.argwhere(self.strokes == role) // block).T] = role
        if BACKGROUND not in fixed:
            rim = fixed == FREE
            rim[tuple(slice(1, -1) if size > 2 else slice(None) for size in shape)] = False
            fixed[rim] = BACKGROUND
        if BACKGROUND not in fixed:
            raise InputError(
                "There is no background to learn from. Leave some outside the box, or mark some."
            )
        return fixed

    def fixed_voxels(self, settled: np.ndarray) -> np.ndarray:
        """What the user has said of each voxel of the window, and otherwise what is `settled`."""
        fixed, strokes = np.full(self.strokes.shape, BACKGROUND, np.uint8), self.strokes[self.box]
        fixed[self.box] = np.where(strokes, strokes, settled[self.box])
        return fixed
