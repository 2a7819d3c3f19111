"""The cut that decides which voxels of the hull are solid."""

from typing import Any, NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.cut import min_cut
from volseg.energy.boundary import edge_weight
from volseg.energy.neighbours import crofton_weights
from volseg.parallel import map_ranges
from volseg.reconstruct.coverage import CoverageOptions, missed_rays, thin_rays, vote_along_rays
from volseg.reconstruct.depth import DepthMaps
from volseg.reconstruct.fusion import FusionOptions, Votes, count_votes

_LARGEST = 2**14 - 1  # Twice this capacity fits in 16 bits.


class EnergyOptions(NamedTuple):
    capacity: int = 200  # The solver's integer for one vote.
    area_cost: float = 1.5  # Votes for a voxel face of surface where the photographs do not agree on one.
    agreed_share: float = 0.2  # Of that cost, where they do.
    ballooning: float = 0.02  # Votes for keeping any voxel, which decide where no view votes.
    nearest: float = 0.1  # Voxels. The surface comes no nearer to a voxel's centre.
    distance_prior: float = 0.1  # Votes for the surface being a whole voxel away.


class SolidOptions(NamedTuple):
    fusion: FusionOptions = FusionOptions()
    coverage: CoverageOptions = CoverageOptions(missed_share=0.001)
    energy: EnergyOptions = EnergyOptions()


def cut_solid(
    field: np.ndarray,
    maps: DepthMaps,
    trust: np.ndarray,
    offsets: np.ndarray,
    options: SolidOptions = SolidOptions(),
) -> np.ndarray:
    """A field that is positive in the solid part of the hull, and crosses zero between the voxels."""
    coverage = options.coverage
    terminal, weights, distance = _energy(field, maps, trust, offsets, options)
    solid = min_cut(terminal, weights, offsets).source_side
    missed = missed_rays(maps, field, solid, coverage)
    if missed.sum() > coverage.missed_share * np.count_nonzero(maps.spans[..., 0]):
        # Highlights and the glow of a flash match well at the wrong depth. The silhouettes overrule them.
        vote = coverage.missed_vote * options.fusion.votes_each(len(missed)) * options.energy.capacity
        _add_ray_votes(maps, missed * vote, field, terminal)
        solid = min_cut(terminal, weights, offsets).source_side
    return np.negative(distance, out=distance, where=~solid if solid.any() else field <= 0)


def _energy(
    field: np.ndarray, maps: DepthMaps, trust: np.ndarray, offsets: np.ndarray, options: SolidOptions
) -> tuple:
    """The terminal and edge weights, and each voxel's distance from the hull or the depth maps' surface."""
    votes, energy = count_votes(maps, trust, field, options.fusion), options.energy
    vote = options.fusion.votes_each(len(maps.photos))
    vote_along_rays(maps, thin_rays(maps, options.coverage) * vote, votes.inside)
    areas = crofton_weights(offsets, np.ones(3)) * energy.area_cost * energy.capacity
    terminal, weights = np.full(field.shape, -1, np.int16), np.zeros((len(offsets), *field.shape), np.int16)
    results = terminal, weights, np.abs(field).clip(energy.nearest, 1)
    map_ranges(_fill, len(field), field, votes, (offsets, areas), energy, results)
    return results


def _add_ray_votes(maps: DepthMaps, votes: np.ndarray, field: np.ndarray, terminal: np.ndarray) -> None:
    extra = np.zeros_like(field)
    vote_along_rays(maps, votes, extra)
    np.add(terminal, extra.clip(0, _LARGEST, out=extra), out=terminal, where=field > 0, casting="unsafe")


@kernel(fastmath=True)
def _fill(
    start: int, stop: int, field: np.ndarray, votes: Votes, edges: Any, options: EnergyOptions, results: Any
) -> None:
    """No edge leaves the hull: its surface is free, so thin and untextured parts do not shrink away."""
    (inside, near, behind), (offsets, areas), (terminal, weights, distance) = votes, edges, results
    (depth, height, width), prior, agreed = field.shape, options.distance_prior, options.agreed_share
    for z in range(start, stop):
        for y in range(height):
            for x in range(width):
                if field[z, y, x] <= 0:
                    continue
                capacity = (inside[z, y, x] + options.ballooning) * options.capacity
                terminal[z, y, x] = min(max(capacity, -_LARGEST), _LARGEST)
                to_planes = (abs(behind[z, y, x]) + prior) / (near[z, y, x] + prior)
                distance[z, y, x] = max(min(distance[z, y, x], to_planes), options.nearest)
                for k in range(len(offsets)):
                    w, v, u = z + offsets[k, 0], y + offsets[k, 1], x + offsets[k, 2]
                    if 0 <= w < depth and 0 <= v < height and 0 <= u < width and field[w, v, u] > 0:
                        doubt = 1 / (1 + (near[z, y, x] + near[w, v, u]) / 2)
                        weights[k, z, y, x] = edge_weight(areas[k], (1 - agreed) * doubt, agreed, 0.0)
