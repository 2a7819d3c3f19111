"""The coarse solid on which the views' guessed outlines and depths agree best. No one view can carve it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.cut import min_cut
from volseg.energy.neighbours import neighbour_offsets
from volseg.grid import Grid
from volseg.parallel import map_ranges
from volseg.reconstruct.photos import in_voxels
from volseg.reconstruct.pictures import stack
from volseg.reconstruct.projection import project


class ConsensusOptions(NamedTuple):
    """A vote is that of one view in forty, sure that it sees background through a voxel."""

    outline: float = 0.07  # Votes for each voxel within a view's outline.
    doubt: float = 0.6  # Votes against every voxel, so that what few views have in frame stays empty.
    surface: float = 0.5  # Votes for a voxel just behind a trusted depth.
    thickness: float = 4.0  # Voxels behind it, as far as which that holds.
    seen_through: float = 0.25  # Votes against a voxel in front of a trusted depth within the outline.
    slack: float = 2.0  # Voxels in front of it, from which that holds.
    area: float = 0.5  # Votes for a voxel's face of surface.
    hopeless: float = 10.0  # Votes against a voxel, after which no more views are asked.
    capacity: int = 100  # The solver's integer for one vote.


class Testimony(NamedTuple):
    """What one view says, pixel by pixel.

    `background` is 0 within its outline, and elsewhere the votes against all that the pixel's ray meets.
    `depth` is in the world's units, and `trust` in it is from 0 to 1.
    """

    camera: Camera
    background: np.ndarray
    depth: np.ndarray
    trust: np.ndarray


def agreed_solid(
    testimonies: Sequence[Testimony], grid: Grid, allowed: np.ndarray, options: ConsensusOptions
) -> np.ndarray:
    """Which of the grid's `allowed` voxels are solid."""
    step = np.float32(grid.spacing[0])
    projections = np.array([in_voxels(each.camera, grid).projection for each in testimonies])
    sizes = np.array([each.depth.shape for each in testimonies])
    pictures = np.stack(
        [
            stack(layer)
            for layer in zip(*[(t.background, t.depth / step, t.trust) for t in testimonies], strict=True)
        ],
        axis=-1,
    )
    terminal = np.empty(grid.shape, np.int16)
    views = projections, sizes, pictures, min(40 / len(testimonies), 2.5)
    map_ranges(_count, len(terminal), views, allowed, options, terminal)
    offsets = neighbour_offsets(6)
    return min_cut(terminal, [round(options.area * options.capacity)] * len(offsets), offsets).source_side


@kernel(fastmath=True)
def _count(
    start: int, stop: int, views: tuple, allowed: np.ndarray, options: ConsensusOptions, terminal: np.ndarray
) -> None:
    projections, sizes, pictures, weight = views
    votes = np.empty(allowed.shape[1:], np.float32)
    for z in range(start, stop):
        votes[:] = np.where(allowed[z], -options.doubt, -options.hopeless)
        for view in range(len(projections)):
            for y in range(votes.shape[0]):
                for x in range(votes.shape[1]):
                    if votes[y, x] <= -options.hopeless:
                        continue
                    column, row, depth = project(projections, view, (float(z), float(y), float(x)))
                    if not (
                        depth > 0 and 0 <= row + 0.5 < sizes[view, 0] and 0 <= column + 0.5 < sizes[view, 1]
                    ):
                        continue
                    r, c = np.uint32(row + 0.5), np.uint32(column + 0.5)
                    background, trust = pictures[view, r, c, 0], pictures[view, r, c, 2]
                    behind = depth - pictures[view, r, c, 1]
                    if background > 0:  # What stands in front of a voxel says nothing about it.
                        vote = -background * (1 - trust if behind > options.thickness else 1.0)
                    else:
                        vote = options.outline - options.seen_through * trust * (behind < -options.slack)
                    if 0 < behind < options.thickness:
                        vote += options.surface * trust
                    votes[y, x] += weight * vote
        for y in range(votes.shape[0]):
            for x in range(votes.shape[1]):
                terminal[z, y, x] = (
                    max(min(votes[y, x], options.hopeless), -options.hopeless) * options.capacity
                )
