"""Votes of single voxels on which side of a level they lie, and the cut that tidies them."""

import math

import numpy as np

from volseg.compiled import kernel
from volseg.energy.boundary import Boundary
from volseg.energy.minimise import cut_once, energy_parts
from volseg.methods.inputs import (
    sample_rows,
)
from volseg.parallel import map_ranges

_HISTOGRAM_SAMPLES = 1_000_000
_FLAT_NEIGHBOURS = 4  # Noise hardly ever leaves this many face neighbours exactly equal to a voxel.


def otsu_level(values: np.ndarray) -> float:
    """The level that leaves the least variance on its two sides (Otsu 1979)."""
    levels, counts = np.unique(sample_rows(values.reshape(-1, 1), _HISTOGRAM_SAMPLES), return_counts=True)
    if len(levels) == 1:
        return float(np.nextafter(levels[0], np.float32(np.inf)))
    below = np.cumsum(counts)[:-1]
    moments = np.cumsum(counts * (levels - np.average(levels, weights=counts)))[:-1]
    split = (moments**2 / below / (counts.sum() - below)).argmax()
    return float(levels[split : split + 2].mean(dtype=float))


@kernel
def _vote(
    start: int,
    stop: int,
    values: np.ndarray,
    limits: np.ndarray,
    unit: float,
    least: float,
    votes: np.ndarray,
) -> None:
    for voxel in range(start, stop):
        margin = min(values[voxel] - limits[0], limits[1] - values[voxel]) / unit
        votes[voxel] = max(margin, least) if margin >= 0 else min(margin, -least)


@kernel
def _firm_up_plateaus(values: np.ndarray, firm: float, votes: np.ndarray) -> None:
    depth, height, width = values.shape
    for z, y, x in np.ndindex(depth, height, width):
        if abs(votes[z, y, x]) > firm:
            continue
        value = values[z, y, x]
        equal = int(z > 0 and values[z - 1, y, x] == value) + (z + 1 < depth and values[z + 1, y, x] == value)
        equal += int(y > 0 and values[z, y - 1, x] == value) + (
            y + 1 < height and values[z, y + 1, x] == value
        )
        equal += int(x > 0 and values[z, y, x - 1] == value) + (
            x + 1 < width and values[z, y, x + 1] == value
        )
        if equal >= _FLAT_NEIGHBOURS:
            for w in range(max(z - 1, 0), min(z + 2, depth)):
                for v in range(max(y - 1, 0), min(y + 2, height)):
                    for u in range(max(x - 1, 0), min(x + 2, width)):
                        if values[w, v, u] == value:
                            votes[w, v, u] = math.copysign(firm, votes[w, v, u])


def range_votes(
    values: np.ndarray, low: float, high: float, unit: float, firm: float, is_clean: bool
) -> np.ndarray:
    """How many `unit` each of the float32 `values` lies inside a range, ends included; negative outside.

    Noise cannot have carried a plateau over a limit, nor any voxel of an image that `is_clean`. So those vote
    at least `firm`, however near the limit they lie.
    """
    votes, least = np.empty(values.shape, np.float32), firm if is_clean else np.finfo(np.float32).tiny
    terms = np.array([low, high], np.float32), np.float32(unit), np.float32(least)
    map_ranges(_vote, values.size, values.ravel(), *terms, votes.ravel())
    if not is_clean:
        _firm_up_plateaus(values, np.float32(firm), votes)
    return votes


def cut_by_votes(votes: np.ndarray, boundary: Boundary, solver: str) -> tuple[np.ndarray, dict[str, float]]:
    """A voxel that goes against its vote, which is positive for the object, pays its size."""
    costs = np.empty((2, *votes.shape), np.float32)
    np.maximum(votes, 0, out=costs[0])
    np.subtract(0, np.minimum(votes, 0), out=costs[1])
    labels = cut_once(costs, boundary, solver)
    return labels, energy_parts(costs, boundary, labels)
