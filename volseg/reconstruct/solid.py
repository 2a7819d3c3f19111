"""The cut that decides which voxels of the hull are solid."""

import numpy as np

from volseg.compiled import kernel
from volseg.cut import crofton_weights, forward_offsets, min_cut
from volseg.parallel import map_ranges
from volseg.reconstruct.coverage import missed_rays, thin_rays, vote_along_rays
from volseg.reconstruct.depth import DepthMaps
from volseg.reconstruct.photoconsistency import count_votes

_UNITS = 200  # Integer capacity of one view's vote on one voxel.
_AREA_COST = 1.5  # Votes for a voxel face of surface where the photographs do not agree on one.
_AGREED_SHARE = 0.2  # Of that cost, where they do.
_INFLATION = 0.02  # Votes for keeping a voxel that no view has spoken of.
_MISSED_SHARE = 0.01  # Of the silhouettes' rays. If more pass the solid by, it is cut again.
_MISSED_VOTE = 3.0  # More views face a point, and may see through it, than graze it.
_LARGEST = 2**14 - 1  # Twice this fits in 16 bits.
_NEAREST, _FARTHEST = 0.1, 1.0  # Voxels. Within these, a distance places the surface between two voxels.


def cut_solid(field: np.ndarray, maps: DepthMaps, connectivity: int) -> np.ndarray:
    """A field that is positive in the solid part of the hull, and crosses zero between the voxels."""
    offsets = forward_offsets(connectivity)
    terminal, weights, distance = _energy(field, maps, offsets)
    solid = min_cut(terminal, weights, offsets).source_side
    missed = missed_rays(maps, field, solid)
    if missed.sum() > _MISSED_SHARE * np.count_nonzero(maps.spans[..., 0]):
        # Highlights and the glow of a flash match well at the wrong depth. The silhouettes overrule them.
        _add_ray_votes(maps, missed * _MISSED_VOTE, field, terminal)
        solid = min_cut(terminal, weights, offsets).source_side
    return np.negative(distance, out=distance, where=~solid if solid.any() else field <= 0)


def _energy(field: np.ndarray, maps: DepthMaps, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """The terminal and edge weights, and each voxel's distance from the hull or the depth maps' surface."""
    votes = count_votes(maps, field)
    vote_along_rays(maps, thin_rays(maps), votes.inside)
    areas = crofton_weights(offsets, np.ones(3)) * _AREA_COST * _UNITS
    terminal, weights = np.full(field.shape, -1, np.int16), np.zeros((len(offsets), *field.shape), np.int16)
    results = terminal, weights, np.abs(field).clip(_NEAREST, _FARTHEST)
    map_ranges(_fill, len(field), field, votes.inside, votes.near, votes.depth, offsets, areas, *results)
    return results


def _add_ray_votes(maps: DepthMaps, votes: np.ndarray, field: np.ndarray, terminal: np.ndarray) -> None:
    extra = np.zeros_like(field)
    vote_along_rays(maps, votes * _UNITS, extra)
    np.add(terminal, extra.clip(0, _LARGEST, out=extra), out=terminal, where=field > 0, casting="unsafe")


@kernel(fastmath=True)
def _fill(
    start: int,
    stop: int,
    field: np.ndarray,
    inside: np.ndarray,
    near: np.ndarray,
    behind: np.ndarray,
    offsets: np.ndarray,
    areas: np.ndarray,
    terminal: np.ndarray,
    weights: np.ndarray,
    distance: np.ndarray,
) -> None:
    """No edge leaves the hull: its surface is free, so thin and untextured parts do not shrink away."""
    depth, height, width = field.shape
    for z in range(start, stop):
        for y in range(height):
            for x in range(width):
                if field[z, y, x] <= 0:
                    continue
                terminal[z, y, x] = min(max((inside[z, y, x] + _INFLATION) * _UNITS, -_LARGEST), _LARGEST)
                to_planes = (abs(behind[z, y, x]) + 0.1 * _FARTHEST) / (near[z, y, x] + 0.1)
                distance[z, y, x] = max(min(distance[z, y, x], to_planes), _NEAREST)
                for k in range(len(offsets)):
                    w, v, u = z + offsets[k, 0], y + offsets[k, 1], x + offsets[k, 2]
                    if 0 <= w < depth and 0 <= v < height and 0 <= u < width and field[w, v, u] > 0:
                        doubt = 1 / (1 + (near[z, y, x] + near[w, v, u]) / 2)
                        weights[k, z, y, x] = areas[k] * (_AGREED_SHARE + (1 - _AGREED_SHARE) * doubt)
