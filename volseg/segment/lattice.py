"""A coarse lattice of nearly cubic cells over a box of voxels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from scipy import ndimage

from volseg.energy.blocks import block_means
from volseg.grid import Box, box_shape
from volseg.segment.options import SegmentOptions


@dataclass(frozen=True)
class Lattice:
    """Cells of `factors` voxels a side over `box`.

    Cells start at the scan's corner and come in few sizes, so a small change of box leaves them in place.
    """

    box: Box
    factors: tuple[float, ...]

    @classmethod
    def within_budget(cls, box: Box, spacing: np.ndarray, cells: int, sizes_per_octave: int) -> "Lattice":
        extent = np.array(box_shape(box))
        sizes = (spacing.min() * 2 ** (step / sizes_per_octave) for step in count())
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
        return np.ascontiguousarray(np.moveaxis(block_means(voxels, self._edges), -1, 0))

    def mask_of(self, indices: np.ndarray) -> np.ndarray:
        """Which cells hold any of the scan's voxels `indices` (n, 3)."""
        local = indices - self.corner + 0.5
        local = local[((local > 0) & (local < [edges[-1] for edges in self._edges])).all(axis=1)]
        mask = np.zeros(self.shape, bool)
        mask[tuple(cell - 1 for cell in map(np.searchsorted, self._edges, local.T))] = True
        return mask

    @cached_property
    def _middles(self) -> list[np.ndarray]:
        """Along each axis, the scan's voxels at the middles of the cells."""
        sums = (edges[1:] + edges[:-1] for edges in self._edges)
        return [start + (both // 2).astype(int) for start, both in zip(self.corner, sums, strict=True)]

    def voxel_at(self, cell: tuple) -> np.ndarray:
        """The scan's voxel at the middle of a cell, or (n, 3) if each of its indices is an array."""
        return np.stack([along[at] for along, at in zip(self._middles, cell, strict=True)], axis=-1)

    def middles(self, mask: np.ndarray) -> np.ndarray:
        """The scan's voxels (n, 3) at the middles of the cells of `mask`."""
        return self.voxel_at(mask.nonzero())

    def sample(self, scan: np.ndarray) -> np.ndarray:
        """For each cell, the value at its middle in an array as large as the scan."""
        return scan[np.ix_(*self._middles)]

    def at(self, values: np.ndarray, voxels: tuple[np.ndarray, ...], outside: float = 0) -> np.ndarray:
        """The cells' `values` at the scan's `voxels`, which are indices along each axis."""
        axes = zip(self._edges, voxels, self.corner, strict=True)
        cells = tuple(edges.searchsorted(along - start + 0.5) for edges, along, start in axes)
        return np.pad(values, 1, constant_values=outside)[cells]

    def read(self, values: np.ndarray, other: "Lattice") -> np.ndarray:
        """`values` on the `other` lattice, at the middles of these cells."""
        return other.at(values, np.ix_(*self._middles))

    def enlarged(self, values: np.ndarray) -> np.ndarray:
        """Each voxel of the box with its cell's value."""
        for axis, along in reversed(list(enumerate(self.positions()))):
            values = values.take(np.rint(along).astype(int), axis)
        return values

    def positions(self) -> tuple[np.ndarray, ...]:
        """Along each axis, the box's voxels in fractional cell indices, for interpolation."""
        return tuple(
            np.interp(np.arange(edges[-1]) + 0.5, (edges[1:] + edges[:-1]) / 2, np.arange(len(edges) - 1))
            for edges in self._edges
        )


@dataclass(frozen=True, eq=False)
class Cells:
    """The `image` (channel, z, y, x) on a lattice, and the cells that no object may take."""

    lattice: Lattice
    image: np.ndarray
    excluded: np.ndarray
    spacing: np.ndarray
    options: SegmentOptions

    @property
    def round_widths(self) -> np.ndarray:
        """The cells along each axis that span the thinnest side of a cell: the shape of a round blur."""
        return self.spacing.min() / self.spacing

    def nearby(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values` over the few cells around each."""
        widths = self.options.neighbourhood * self.round_widths
        return ndimage.gaussian_filter(values, widths, truncate=2, mode="nearest")
