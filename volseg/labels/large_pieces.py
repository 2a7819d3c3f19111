"""Connected pieces and cavities of large labels.

Each block reaches one voxel into the next. Both find the same flat pieces in the layer that they share, in
the same order, and say which of their own pieces holds each. That is all that joining them takes.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from volseg.blocks.lazy import corner_of, holds, overlap, relative, tiles, uniform, whole_box
from volseg.blocks.store import Facts, map_blocks
from volseg.grid import Box, box_shape
from volseg.labels.pieces import Pieces


def _numbers_at(pieces: Pieces, voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    starts, wanted = (np.ravel_multi_index(each[:, :3].T, shape) for each in (pieces.runs, voxels))
    return pieces.numbers[np.searchsorted(starts, wanted, "right") - 1]


@dataclass(frozen=True)
class _Search:
    """For the pieces of `value` in `box`; or, if not `same`, of everything else."""

    labels: Any
    value: int
    box: Box
    same: bool

    def reach(self, block: Box) -> Box:
        return overlap(tuple(slice(part.start, part.stop + 1) for part in block), self.box)

    def local(self, block: Box) -> tuple[np.ndarray, Pieces]:
        voxels = self.labels[self.reach(block)]
        return voxels, Pieces.of(voxels, self.value, same=self.same)

    def __call__(self, block: Box) -> tuple[None, Facts]:
        filling, size = uniform(self.labels, self.reach(block)), box_shape(block)
        if filling is None:
            voxels, pieces = self.local(block)
        else:
            voxels = np.full((2, 2, 2), filling)
            pieces = Pieces.of(voxels, self.value, same=self.same)
        if not len(pieces):
            return None, {}
        z, y, first, end = pieces.runs.T
        own = (z < size[0]) * (y < size[1]) * (np.minimum(end, size[2]) - first)
        facts = {"sizes": np.bincount(pieces.numbers, own) if filling is None else [math.prod(size)]}
        for axis, count in enumerate(voxels.shape):
            for side, at in (("low", 0), ("high", count - 1)):
                layer = (
                    *whole_box(voxels.shape)[:axis],
                    slice(at, at + 1),
                    *whole_box(voxels.shape)[axis + 1 :],
                )
                flat = Pieces.of(voxels, self.value, layer, same=self.same)
                examples = flat.runs[np.unique(flat.numbers, return_index=True)[1]]
                facts[f"{side}{axis}"] = _numbers_at(pieces, examples, voxels.shape)
        return None, facts


@dataclass(frozen=True)
class LargePieces:
    """As `Pieces`. `numbers[spans[a block's corner]]` are the pieces that its own are parts of, or -1.

    `is_open` is whether each piece reaches a side of the box.
    """

    search: _Search
    spans: dict[tuple[int, ...], slice]
    numbers: np.ndarray
    sizes: np.ndarray
    is_open: np.ndarray

    @classmethod
    def of(cls, labels: Any, value: int, box: Box | None = None, *, same: bool = True) -> "LargePieces":
        search = _Search(labels, value, box or whole_box(labels.shape), same)
        spans, count, waiting = {}, 0, dict[Any, np.ndarray]()
        sizes, links, open_ends = [np.zeros(0)], [np.zeros((2, 0), int)], [np.zeros(0, int)]
        for block, facts in map_blocks("pieces", search, labels.shape, box=search.box).all_facts():
            corner, first, count = tuple(corner_of(block).tolist()), count, count + len(facts["sizes"])
            spans[corner] = slice(first, count)
            sizes.append(facts["sizes"])
            for axis, (part, outer) in enumerate(zip(block, search.box, strict=True)):
                low, high = facts[f"low{axis}"] + first, facts[f"high{axis}"] + first
                if part.start == outer.start:
                    open_ends.append(low)
                elif len(low):
                    links.append(np.stack([waiting.pop((axis, corner)), low]))
                if part.stop == outer.stop:
                    open_ends.append(high)
                else:
                    waiting[axis, (*corner[:axis], part.stop, *corner[axis + 1 :])] = high
        pairs = np.hstack(links)
        graph = coo_array((np.ones(pairs.shape[1], bool), pairs), (count, count))
        whole, numbers = connected_components(graph, directed=False)
        is_open = np.bincount(numbers[np.concatenate(open_ends)], minlength=whole) > 0
        return cls(search, spans, numbers, np.bincount(numbers, np.concatenate(sizes)), is_open)

    @classmethod
    def cavities(cls, labels: Any, value: int, box: Box) -> "LargePieces":
        rest = cls.of(labels, value, box, same=False)
        return rest.only(~rest.is_open)

    def __len__(self) -> int:
        return len(self.sizes)

    def _numbers_in(self, block: Box) -> np.ndarray:
        return self.numbers[self.spans.get(tuple(corner_of(block).tolist()), slice(0))]

    def under(self, voxels: np.ndarray) -> np.ndarray:
        """The piece that holds each of the voxels (n, 3), or -1."""
        found = np.full(len(voxels), -1)
        for block in tiles(self.search.box):
            if len(self._numbers_in(block)) and len(own := np.flatnonzero(holds(block, voxels))):
                (labels, pieces), local = self.search.local(block), voxels[own] - corner_of(block)
                is_in = labels[*local.T] == self.search.value
                found[own[is_in]] = self._numbers_in(block)[_numbers_at(pieces, local[is_in], labels.shape)]
        return found

    def at(self, voxels: Any) -> np.ndarray:
        return np.isin(np.arange(len(self)), self.under(voxels) if len(voxels) else [])

    def only(self, chosen: np.ndarray) -> "LargePieces":
        numbers = np.r_[np.where(chosen, chosen.cumsum() - 1, -1), -1][self.numbers]
        return replace(self, numbers=numbers, sizes=self.sizes[chosen], is_open=self.is_open[chosen])

    def paint(self, box: Box, target: np.ndarray, old: int, new: int) -> None:
        """As `Pieces.repaint`, in one block."""
        block = overlap(box, self.search.box)
        voxels, pieces = self.search.local(block)
        painted = voxels.copy()
        pieces.only(self._numbers_in(block) >= 0).repaint(painted, old, new)
        own, part = relative(block, block), target[relative(block, box)]
        part[(painted[own] != voxels[own]) & (part == old)] = new

    def lies_in(self, box: Box) -> bool:
        block = overlap(box, self.search.box)
        return min(box_shape(block)) > 0 and bool((self._numbers_in(block) >= 0).any())


def _repaint(labels: Any, changes: list[tuple[LargePieces, int, int]], box: Box) -> tuple[Any, Facts]:
    changes = [change for change in changes if change[0].lies_in(box)]
    if not changes and (value := uniform(labels, box)) is not None:
        return value, {}
    block = labels[box]
    for pieces, old, new in changes:
        pieces.paint(box, block, old, new)
    return block, {}


def repainted(labels: Any, changes: list[tuple[LargePieces, int, int]]) -> Any:
    """`labels`, with one value changed to another within each set of pieces in turn."""
    return map_blocks("clean", partial(_repaint, labels, changes), labels.shape, labels.dtype)
