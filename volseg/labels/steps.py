"""The steps of a clean-up. Each changes chosen labels in place, and takes only voxels that have no label."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.grid import Box, Grid, widened
from volseg.labels.morphology import blurred, nearness
from volseg.labels.pieces import Pieces
from volseg.memory import require_memory
from volseg.parallel import map_ranges
from volseg.surface.extents import label_extents, refuse_scan

_HALF = 128


@kernel
def _claim(
    start: int, stop: int, array: np.ndarray, low: tuple, value: int, scores: np.ndarray, best: np.ndarray
) -> None:
    """Give `value` the voxels that are free, or that another label has claimed with a lower score."""
    for z in range(start, stop):
        for y in range(scores.shape[1]):
            line, held = array[low[0] + z, low[1] + y, low[2] :], best[low[0] + z, low[1] + y, low[2] :]
            bids = scores[z, y]
            for x in range(len(bids)):
                if bids[x] > held[x] and (line[x] == 0 or held[x] > 0):
                    line[x], held[x] = value, bids[x]


@kernel
def _switch(
    start: int, stop: int, array: np.ndarray, mask: np.ndarray, where: bool, old: int, new: int
) -> None:
    """Change `old` to `new` where the mask is, or is not, set. An `old` of -1 stands for every label."""
    part, marks, before, after = (
        array[start:stop],
        mask[start:stop],
        array.dtype.type(old),
        array.dtype.type(new),
    )
    for i in range(len(part)):
        part[i] = after if ((marks[i] != 0) == where) & ((part[i] == before) | (old < 0)) else part[i]


class Workpiece:
    """A contiguous label array that is changed in place, its grid, and the values of the labels to change."""

    pieces: Any = Pieces

    def __init__(self, array: np.ndarray, grid: Grid, chosen: Collection[int] | None = None) -> None:
        self.array, self.grid, self.chosen = array, grid, chosen

    def apply(self, step: Callable[..., None], *given: Any, reach: float = 0) -> None:
        """Do a `step` whose result at a voxel depends only on those within `reach` millimetres."""
        step(self, *given)

    def repaint(self, changes: Iterable[tuple[Any, int, int]]) -> None:
        """Within each set of pieces in turn, change one value to another."""
        for pieces, old, new in changes:
            pieces.repaint(self.array, old, new)

    def merge(self, into: int) -> None:
        for value, box in self.boxes().items():
            self.array[box][self.array[box] == value] = into

    def switch(self, mask: np.ndarray, changes: list[tuple[bool, int, int]]) -> None:
        """Each change is whether it applies where the mask is set or where it is not, and two values."""
        marks = np.ravel(mask).view(np.uint8) if mask.dtype == bool else np.ravel(mask)
        for change in changes:
            map_ranges(_switch, mask.size, self.array.ravel(), marks, *change)

    def boxes(self) -> dict[int, Box]:
        """Where each chosen label now is, the smallest first."""
        extents = label_extents(self.array)
        refuse_scan(self.array, len(extents))
        order = sorted(
            extents, key=lambda value: np.prod([part.stop - part.start for part in extents[value].box])
        )
        return {value: extents[value].box for value in order if self.chosen is None or value in self.chosen}

    def _widened_boxes(self, margins: Any) -> Iterator[tuple[int, Box]]:
        return ((value, widened(box, margins, self.grid.shape)) for value, box in self.boxes().items())

    def _claim(self, value: int, box: Box, scores: np.ndarray, best: np.ndarray) -> None:
        map_ranges(_claim, len(scores), self.array, tuple(along.start for along in box), value, scores, best)

    def pick_pieces(
        self, largest: bool = False, least_mm3: float = 0, keep_at: Any = (), remove_at: Any = ()
    ) -> None:
        """Points are voxel indices (n, 3). A label on which none of `keep_at` lies is not limited by them."""
        boxes: dict[int, Box | None] = dict(self.boxes()) if largest or least_mm3 else {}
        for voxel in (*keep_at, *remove_at):
            boxes.setdefault(value := int(self.array[tuple(voxel)]), None)
            if value == 0 or (self.chosen is not None and value not in self.chosen):
                x, y, z = self.grid.to_world(voxel)
                raise InputError(
                    f"No label that is being cleaned lies at the point ({x:.1f}, {y:.1f}, {z:.1f}) mm. "
                    "Give a point well inside a piece."
                )

        def dropped(value: int) -> Any:
            pieces = self.pieces.of(self.array, value, boxes[value])
            sizes = np.where(pieces.at(remove_at), 0, pieces.sizes)
            kept = pieces.at(keep_at)
            if largest:
                kept[sizes.argmax()] = True
            elif not kept.any():
                kept[:] = True
            kept &= (sizes > 0) & (sizes * self.grid.voxel_volume >= least_mm3 * (1 - 1e-6))
            return pieces.only(~kept)

        self.repaint((dropped(value), value, 0) for value in boxes)

    def fill_holes(self) -> None:
        """Small labels go first, so that a hole within two labels joins the inner one."""
        self.repaint(
            (self.pieces.cavities(self.array, value, box), 0, value) for value, box in self.boxes().items()
        )

    def _drop_strays(self, before: np.ndarray) -> None:
        """Take back what a label gained on the far side of a neighbour."""
        if len(label_extents(before)) > 1:
            for value, box in self.boxes().items():
                pieces = Pieces.of(self.array, value, box)
                old = Pieces.of(before, value, box).runs
                # Runs are sorted, so the new run that holds an old one is found by its start.
                new, earlier = [
                    np.ravel_multi_index(runs[:, :3].T, before.shape) for runs in (pieces.runs, old)
                ]
                pieces.only(~pieces.holding(np.searchsorted(new, earlier, "right") - 1)).repaint(
                    self.array, value, 0
                )

    def grow(self, mm: float) -> None:
        """A free voxel within reach of several labels joins the nearest."""
        radii, before, best = mm / self.grid.spacing, self.array.copy(), np.zeros(self.grid.shape, np.uint8)
        for value, box in self._widened_boxes(radii):
            self._claim(value, box, nearness(before[box] == value, radii), best)
        self._drop_strays(before)

    def shrink(self, mm: float) -> None:
        """An object that the edge of the image cuts off does not end there, and is not shrunk from there."""
        for value, box in self._widened_boxes(1):
            outside = self.array[box] != value
            self.array[box] *= outside | (nearness(outside, mm / self.grid.spacing) == 0)

    def close(self, mm: float) -> None:
        """Bridge gaps up to `mm` wide: add what a ball of that diameter cannot reach."""
        radii = mm / 2 / self.grid.spacing
        # Beyond the image there must be room for the ball, or objects would be joined to the edge.
        margins = [
            int(radius) + 1 if size > 1 else 0 for radius, size in zip(radii, self.grid.shape, strict=True)
        ]
        require_room(self.grid.shape, margins)
        for value, box in self.boxes().items():
            part = self.array[box]
            free = nearness(np.pad(part == value, [(margin, margin) for margin in margins]), radii) == 0
            inner = tuple(
                slice(margin, margin + size) for margin, size in zip(margins, part.shape, strict=True)
            )
            part[(nearness(free, radii)[inner] | part) == 0] = value

    def smooth(self, mm: float) -> None:
        """The chosen labels keep what is over half theirs after a blur, and share it out with no gap."""
        sigmas, before = mm / 2 / self.grid.spacing, self.array.copy()
        boxes = dict(self._widened_boxes(3 * sigmas + 1))
        best, total = np.zeros((2, *self.grid.shape), np.uint8)
        for value, box in boxes.items():
            self.array[box] *= before[box] != value
        for value, box in boxes.items():
            scores = blurred(before[box] == value, sigmas)
            total[box] += np.minimum(scores, ~total[box])
            self._claim(value, box, scores, best)
        for box in boxes.values():
            self.array[box] *= (total[box] >= _HALF) | (best[box] == 0)


def require_room(shape: tuple[int, ...], margins: Any) -> None:
    """Refuse a distance so large that the image with such margins would not fit in memory."""
    padded = np.prod(np.add(shape, 2.0 * np.array(margins, float)))
    require_memory(4 * padded, "This distance", "Check that it is in millimetres.")
