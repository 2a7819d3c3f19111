"""The cut that decides which voxels of the hull are solid."""

import numpy as np

from volseg.compiled import kernel
from volseg.cut import crofton_weights, forward_offsets, min_cut
from volseg.parallel import map_ranges
from volseg.reconstruct.coverage import missed_rays, thin_rays, vote_along_rays
from volseg.reconstruct.depth import DepthMaps
from volseg.reconstruct.photoconsistency import Votes, count_votes

_UNITS = 200  # Integer capacity of one view's vote on one voxel.
_AREA_COST = 1.5  # Votes for a voxel face of surface where the photographs do not agree on one.
_AGREED_SHARE = 0.2  # Of that cost, where they do.
_INFLATION = 0.02  # Votes for keeping a voxel that no view has spoken of.
_MISSED_SHARE = 0.01  # Of the silhouettes' rays. If more pass the solid by, it is cut again.
_LARGEST = 2**14 - 1


def cut_solid(field: np.ndarray, maps: DepthMaps, connectivity: int) -> np.ndarray:
    """A field that is positive in the solid part of the hull, and crosses zero between the voxels."""
    votes = count_votes(maps, field)
    vote_along_rays(maps, thin_rays(maps), votes.inside)
    solid = _cut(field, votes, connectivity)
    missed = missed_rays(maps, field, solid)
    if missed.sum() > _MISSED_SHARE * np.count_nonzero(maps.spans[..., 0]):
        # Highlights and the glow of a flash match well at the wrong depth. The silhouettes overrule them.
        vote_along_rays(maps, missed.astype(float), votes.inside)
        solid = _cut(field, votes, connectivity)
    if not solid.any():
        solid = field > 0
    level = np.empty_like(field)
    map_ranges(_fill_level, len(field), field, votes.near, votes.depth, solid, level)
    return level


def _cut(field: np.ndarray, votes: Votes, connectivity: int) -> np.ndarray:
    offsets = forward_offsets(connectivity)
    areas = crofton_weights(offsets, np.ones(3)) * _AREA_COST * _UNITS
    terminal = np.empty(field.shape, np.int16)
    weights = np.zeros((len(offsets), *field.shape), np.int16)
    map_ranges(_fill_energy, len(field), field, votes.inside, votes.near, offsets, areas, terminal, weights)
    return np.ascontiguousarray(min_cut(terminal, weights, offsets).source_side)


@kernel(fastmath=True)
def _fill_energy(
    start: int,
    stop: int,
    field: np.ndarray,
    inside: np.ndarray,
    near: np.ndarray,
    offsets: np.ndarray,
    areas: np.ndarray,
    terminal: np.ndarray,
    weights: np.ndarray,
) -> None:
    """No edge leaves the hull: its surface is free, so thin and untextured parts do not shrink away."""
    depth, height, width = field.shape
    for z in range(start, stop):
        for y in range(height):
            for x in range(width):
                if field[z, y, x] <= 0:
                    terminal[z, y, x] = -1
                    continue
                terminal[z, y, x] = min(max((inside[z, y, x] + _INFLATION) * _UNITS, -_LARGEST), _LARGEST)
                for k in range(len(offsets)):
                    w, v, u = z + offsets[k, 0], y + offsets[k, 1], x + offsets[k, 2]
                    if 0 <= w < depth and 0 <= v < height and 0 <= u < width and field[w, v, u] > 0:
                        doubt = 1 / (1 + (near[z, y, x] + near[w, v, u]) / 2)
                        weights[k, z, y, x] = areas[k] * (_AGREED_SHARE + (1 - _AGREED_SHARE) * doubt)


@kernel(fastmath=True)
def _fill_level(
    start: int,
    stop: int,
    field: np.ndarray,
    near: np.ndarray,
    depth: np.ndarray,
    solid: np.ndarray,
    level: np.ndarray,
) -> None:
    """The sign is the cut's. The size is the distance to the hull or to the planes, where that agrees."""
    for z in range(start, stop):
        for y in range(field.shape[1]):
            for x in range(field.shape[2]):
                side = 1.0 if solid[z, y, x] else -1.0
                distance = min(field[z, y, x], (depth[z, y, x] + 0.1 * side) / (near[z, y, x] + 0.1))
                level[z, y, x] = side * max(side * distance, 0.1)
