"""Regions that describe an image most briefly (Zhu and Yuille 1996), by label costs (Delong et al. 2012)."""

from typing import Any

import numpy as np

from volseg.appearance import Palette
from volseg.methods.energy import Boundary
from volseg.methods.inputs import (
    as_channels,
    block_shape,
    enlarged,
    every,
    require_amount,
    require_count,
    require_seed,
)
from volseg.methods.result import Result, numbered_regions
from volseg.methods.rounds import Descent, alternate, fixed_inside
from volseg.progress import stage

_SEARCH_VOXELS = 40_000  # Models compete on a sample this large; the survivors' outlines are then refined.
_REFINEMENT = 3  # Each finer sample has this many times the voxels along an axis.
_SETTLED_GAIN = 0.02
_BOXES = 200
_BOX_SIDES = (0.03, 0.25)  # As shares of the image's sides.
_PATCHES, _PATCH_SIDE = 400, 4
_LEAST_SPREAD = 0.1  # Of the image's. A narrower Gaussian would win every patch of one exact colour.


def _gaussian_costs(colours: np.ndarray, counts: np.ndarray, at: np.ndarray) -> np.ndarray:
    """-log density `at` some colours, up to a constant, of the likeliest Gaussian that is not too narrow."""
    used = np.flatnonzero(counts)
    shares = counts[used] / counts.sum()
    mean = shares @ colours[used]
    centred = colours[used] - mean
    variances, axes = np.linalg.eigh(centred.T * shares @ centred)
    variances = np.maximum(variances, _LEAST_SPREAD**2)
    return (((at - mean) @ axes) ** 2 @ (1 / variances) + np.log(variances / _LEAST_SPREAD**2).sum()) / 2


def _random_box(index: np.ndarray, sides: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sides = np.minimum(sides, index.shape).astype(int)
    corner = random.integers(index.shape - sides + 1)
    return index[tuple(map(slice, corner, corner + sides))].ravel()


def _propose(colours: np.ndarray, index: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The colour counts of `count` boxes. Each is the random box that adds most to those before.

    Boxes are scored on whole patches: voxel by voxel, several narrow models would beat the true wide one.
    """
    least, most = np.log(_BOX_SIDES)
    shares = np.exp(random.uniform(least, most, (max(_BOXES, count), 1)))
    boxes = [_random_box(index, np.maximum(_PATCH_SIDE, share * index.shape), random) for share in shares]
    patches = colours[
        np.array([_random_box(index, np.full(3, _PATCH_SIDE), random) for _ in range(_PATCHES)])
    ]
    costs = np.array([_gaussian_costs(colours[box], np.ones(len(box)), patches).sum(axis=1) for box in boxes])
    chosen, best = [], np.full(_PATCHES, np.inf)
    for _ in range(count):
        chosen.append(int(np.minimum(costs, best).sum(axis=1).argmin()))
        best = np.minimum(best, costs[chosen[-1]])
    return np.array([np.bincount(boxes[box], minlength=len(colours)) for box in dict.fromkeys(chosen)])


def describe_regions(
    image: Any,
    regions: int = 12,
    *,
    label_cost: float = 0.03,
    smoothness: float = 4.0,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
) -> Result:
    """Find how many regions there are, up to `regions`, each with a Gaussian colour model from a random box.

    The energy is each voxel's -log likelihood, plus `smoothness` times the outlines' length or area, plus for
    each region `label_cost` times the number of voxels in the image. Expansion moves and refits take turns.
    """
    require_count("number of regions", regions)
    require_amount("label cost", label_cost)
    require_seed(random_seed)
    with stage("start"):
        volume = as_channels(image)
        grid, palette = volume.grid, Palette.of(volume.array)
        colours = (palette.colours - palette.mean) / palette.variance**0.5
        block = block_shape(grid, _SEARCH_VOXELS)
        proposals = _propose(
            colours, palette.index[every(block)], regions, np.random.default_rng(random_seed)
        )

    def refit(counts: np.ndarray) -> np.ndarray:
        return np.array([_gaussian_costs(colours, row, colours) for row in counts])

    def descend(block: np.ndarray, costs: np.ndarray, **start: Any) -> Descent:
        boundary = Boundary.of(grid.crop(every(block)), smoothness, connectivity)
        index = np.ascontiguousarray(palette.index[every(block)])
        return alternate(boundary, index, costs, refit, solver, label_cost=label_cost * index.size, **start)

    descent = descend(block, refit(proposals))
    while block.max() > 1:
        coarse, block = block, -(-block // _REFINEMENT)
        shape, near = grid.crop(every(block)).shape, fixed_inside(descent.labels, 1)
        labels, fixed = (enlarged(each, coarse / block, shape) for each in (descent.labels, near))
        descent = descend(block, descent.costs, labels=labels, fixed=fixed, settled_gain=_SETTLED_GAIN)
    numbered, details = numbered_regions(volume, descent.labels)
    return Result(numbered, descent.energy_parts, descent.energies, details)
