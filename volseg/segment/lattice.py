"""A coarse lattice of nearly cubic cells over a box of voxels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from volseg.compiled import kernel
from volseg.grid import Box, box_shape
from volseg.parallel import map_ranges

_SIZES_PER_OCTAVE = 4


@kernel(fastmath=True)
def _average_runs(start: int, stop: int, values: np.ndarray, edges: np.ndarray, averages: np.ndarray) -> None:
    """Average values[outer, edges[cell]:edges[cell + 1], :], counting a voxel by its part in the run."""
    cells = averages.shape[1]
    for task in range(start, stop):
        outer, cell = task // cells, task % cells
        low, high, total = edges[cell], edges[cell + 1], averages[outer, cell]
        for voxel in range(int(low), int(np.ceil(high))):
            share, row = (
                np.float32((min(high, voxel + 1) - max(low, voxel)) / (high - low)),
                values[outer, voxel],
            )
            for inner in range(row.size):
                total[inner] += share * row[inner]


@dataclass(frozen=True)
class Lattice:
    """Cells of `factors` voxels a side over `box`.

    Cells start at the scan's corner and come in few sizes, so a small change of box leaves them in place.
    """

    box: Box
    factors: tuple[float, ...]

    @classmethod
    def within_budget(cls, box: Box, spacing: np.ndarray, cells: int) -> "Lattice":
        extent = np.array(box_shape(box))
        sizes = (spacing.min() * 2 ** (step / _SIZES_PER_OCTAVE) for step in count())
        choices = (np.maximum(1, size / spacing) for size in sizes)
        return cls(box, tuple(next(f for f in choices if np.ceil(extent / f).prod() <= cells).tolist()))

    @cached_property
    def _edges(self) -> list[np.ndarray]:
        """Along each axis, where the cells begin and end, in voxels from the box's corner."""
        edges = []
        for part, factor in zip(self.box, self.factors, strict=True):
            inner = np.arange(np.ceil((part.start + 0.5) / factor), (part.stop - 0.5) / factor) * factor
            edges.append(np.r_[part.start, inner, part.stop] - part.start)
        return edges

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self._edges)

    @property
    def corner(self) -> np.ndarray:
        return np.array([part.start for part in self.box])

    def average(self, voxels: np.ndarray) -> np.ndarray:
        """The mean in each cell of `voxels` (z, y, x, channel), which fill the box, as (channel, z, y, x)."""
        for axis, edges in enumerate(self._edges):
            shape = voxels.shape
            runs = np.ascontiguousarray(voxels, np.float32).reshape(
                int(np.prod(shape[:axis])), shape[axis], -1
            )
            means = np.zeros((len(runs), len(edges) - 1, runs.shape[2]), np.float32)
            map_ranges(_average_runs, len(runs) * means.shape[1], runs, edges, means)
            voxels = means.reshape(*shape[:axis], -1, *shape[axis + 1 :])
        return np.ascontiguousarray(np.moveaxis(voxels, -1, 0))

    def cells_of(self, indices: np.ndarray) -> tuple[np.ndarray, ...]:
        """The cells that hold those of the scan's voxels (n, 3) that are in the box, ready for indexing."""
        local = indices - self.corner + 0.5
        local = local[((local > 0) & (local < [edges[-1] for edges in self._edges])).all(axis=1)]
        return tuple(
            np.searchsorted(edges, along) - 1 for edges, along in zip(self._edges, local.T, strict=True)
        )

    def voxel_at(self, cell: tuple[int, ...]) -> np.ndarray:
        """The scan's voxel at the middle of a cell."""
        return self.corner + [
            int(edges[at : at + 2].mean()) for edges, at in zip(self._edges, cell, strict=True)
        ]

    def positions(self) -> tuple[np.ndarray, ...]:
        """Along each axis, the box's voxels in fractional cell indices, for interpolation."""
        return tuple(
            np.interp(np.arange(edges[-1]) + 0.5, (edges[1:] + edges[:-1]) / 2, np.arange(len(edges) - 1))
            for edges in self._edges
        )
