"""The coarse solid on which the views' guessed outlines and depths agree best. No one view can carve it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.cut import min_cut
from volseg.energy.neighbours import neighbour_offsets
from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.parallel import map_ranges
from volseg.reconstruct.photos import in_voxels
from volseg.reconstruct.pictures import stack
from volseg.reconstruct.projection import project
from volseg.surface import isosurface

_BLUR, _LEVEL = 0.6, 0.42  # Smooths the voxels' steps, and keeps a sheet one voxel thick.


class ConsensusOptions(NamedTuple):
    """A vote is that of one view in `quorum`, sure that it sees background through a voxel."""

    quorum: int = 40
    most_votes: float = 2.5  # Of one view, in a small set.
    doubt: float = 0.6  # Votes against every voxel, so that what few views have in frame stays empty.
    surface: float = 0.5  # Votes for a voxel just behind a trusted depth within the outline.
    thickness: float = 4.0  # Voxels behind it, as far as which that holds.
    seen_through: float = 0.25  # Votes against a voxel in front of such a depth.
    slack: float = 2.0  # Voxels in front of it, from which that holds.
    area: float = 0.5  # Votes for a voxel's face of surface.
    hopeless: float = 10.0  # Votes against a voxel, after which no more views are asked.
    capacity: int = 100  # The solver's integer for one vote.


class Testimony(NamedTuple):
    """What one view says, pixel by pixel.

    `votes` go to all that a pixel's ray meets; they are negative outside the view's outline.
    `depth` is in the world's units, and `trust` in it is from 0 to 1.
    """

    camera: Camera
    votes: np.ndarray
    depth: np.ndarray
    trust: np.ndarray


@dataclass(frozen=True, eq=False)
class Solid:
    """The `voxels` of a grid of cubes, whose axes are the world's."""

    grid: Grid
    voxels: np.ndarray

    @cached_property
    def level(self) -> np.ndarray:
        """Smooth, and positive inside."""
        from scipy import ndimage

        return ndimage.gaussian_filter(self.voxels.astype(np.float32), _BLUR, radius=1) - _LEVEL

    @cached_property
    def mesh(self) -> Mesh:
        return isosurface(self.level, self.grid)

    def grown(self, length: float) -> "Solid":
        """Dilated by a cube that reaches `length`, in the world's units, as far as the grid goes."""
        from scipy import ndimage

        side = 2 * round(length / self.grid.spacing[0]) + 1
        return Solid(self.grid, ndimage.maximum_filter(self.voxels, side))

    def level_on(self, grid: Grid) -> np.ndarray:
        """`level` interpolated on another such grid, one axis at a time. Its edges continue outwards."""
        values, own_from_new = self.level, np.linalg.solve(self.grid.world_from_index, grid.world_from_index)
        for axis in (2, 1, 0):
            places = np.arange(grid.shape[axis]) * own_from_new[axis, axis] + own_from_new[axis, 3]
            before, share = np.divmod(places.clip(0, values.shape[axis] - 1.001), 1)
            first, second = (values.take(before.astype(int) + step, axis) for step in (0, 1))
            second -= first
            second *= share.astype(np.float32).reshape(-1, *[1] * (2 - axis))
            values = np.add(first, second, out=first)
        return values


def agreed_voxels(
    testimonies: Sequence[Testimony], grid: Grid, allowed: np.ndarray, options: ConsensusOptions
) -> np.ndarray:
    """Which of the grid's `allowed` voxels are solid."""
    step = np.float32(grid.spacing[0])
    projections = np.array([in_voxels(each.camera, grid).projection for each in testimonies])
    sizes = np.array([each.depth.shape for each in testimonies])
    pictures = stack([np.dstack([each.votes, each.depth / step, each.trust]) for each in testimonies])
    terminal = np.full(grid.shape, -options.hopeless * options.capacity, np.int16)
    views = projections, sizes, pictures, min(options.quorum / len(testimonies), options.most_votes)
    map_ranges(_count, len(terminal), views, allowed, options, terminal)
    offsets = neighbour_offsets(6)
    return min_cut(terminal, [round(options.area * options.capacity)] * len(offsets), offsets).source_side


@kernel(fastmath=True)
def _count(
    start: int, stop: int, views: tuple, allowed: np.ndarray, options: ConsensusOptions, terminal: np.ndarray
) -> None:
    """Slice by slice, each view is asked about a list of the voxels that still have hope."""
    projections, sizes, pictures, weight = views
    for z in range(start, stop):
        ys, xs = np.nonzero(allowed[z])
        votes, count = np.full(len(ys), -options.doubt), len(ys)
        for view in range(len(projections)):
            kept, height, width = 0, sizes[view, 0], sizes[view, 1]
            for at in range(count):
                y, x, vote = ys[at], xs[at], 0.0
                column, row, depth = project(projections, view, (float(z), float(y), float(x)))
                if depth > 0 and 0 <= row + 0.5 < height and 0 <= column + 0.5 < width:
                    r, c = np.uint32(row + 0.5), np.uint32(column + 0.5)
                    vote, behind = pictures[view, r, c, 0], depth - pictures[view, r, c, 1]
                    trust = pictures[view, r, c, 2]
                    if vote < 0:  # What stands in front of a voxel says nothing about it.
                        vote *= 1 - trust * (behind > options.thickness)
                    else:
                        vote += options.surface * trust * ((behind > 0) & (behind < options.thickness))
                        vote -= options.seen_through * trust * (behind < -options.slack)
                total = votes[at] + weight * vote
                ys[kept], xs[kept], votes[kept] = y, x, total
                kept += total > -options.hopeless
            count = kept
        for at in range(count):
            terminal[z, ys[at], xs[at]] = min(votes[at], options.hopeless) * options.capacity
