"""Regions that describe an image most briefly (Zhu and Yuille 1996), by label costs (Delong et al. 2012)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.appearance import Palette
from volseg.energy.blocks import block_shape, enlarged, every
from volseg.energy.boundary import Boundary
from volseg.energy.minimise import Descent, alternate, fixed_inside
from volseg.energy.result import Result
from volseg.methods.inputs import Image, require_amount, require_count, require_seed
from volseg.methods.regions import numbered_regions
from volseg.progress import stage


@dataclass(frozen=True)
class LabelCostTuning:
    """The constants of `describe_regions`.

    Parameters
    ----------
    search_voxels
        The models compete on a sample this large; the survivors' outlines are then refined.
    refinement
        Each finer sample has this many times the voxels along an axis.
    settled_gain
        In nats a voxel. A refit that gains less ends the rounds on a finer sample.
    boxes
        How many random boxes propose a model.
    box_sides
        Their least and greatest sides, as shares of the image's.
    patches
        How many random patches score the proposals.
    patch_side
        In voxels.
    least_spread
        As a share of the image's. A narrower Gaussian would win every patch of one exact colour.
    """

    search_voxels: int = 40_000
    refinement: int = 3
    settled_gain: float = 0.02
    boxes: int = 200
    box_sides: tuple[float, float] = (0.03, 0.25)
    patches: int = 400
    patch_side: int = 4
    least_spread: float = 0.1


def _gaussian_costs(
    colours: np.ndarray, counts: np.ndarray, at: np.ndarray, least_spread: float
) -> np.ndarray:
    """-log density `at` some colours, up to a constant, of the likeliest Gaussian that is not too narrow."""
    used = np.flatnonzero(counts)
    shares = counts[used] / counts.sum()
    mean = shares @ colours[used]
    centred = colours[used] - mean
    variances, axes = np.linalg.eigh(centred.T * shares @ centred)
    variances = np.maximum(variances, least_spread**2)
    return (((at - mean) @ axes) ** 2 @ (1 / variances) + np.log(variances / least_spread**2).sum()) / 2


def _random_box(index: np.ndarray, sides: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sides = np.minimum(sides, index.shape).astype(int)
    corner = random.integers(index.shape - sides + 1)
    return index[tuple(map(slice, corner, corner + sides))].ravel()


def _propose(
    colours: np.ndarray, index: np.ndarray, count: int, random: np.random.Generator, tuning: LabelCostTuning
) -> np.ndarray:
    """The colour counts of `count` boxes. Each is the random box that adds most to those before.

    Boxes are scored on whole patches: voxel by voxel, several narrow models would beat the true wide one.
    """
    least, most = np.log(tuning.box_sides)
    shares = np.exp(random.uniform(least, most, (max(tuning.boxes, count), 1)))
    side, spread = np.full(3, tuning.patch_side), tuning.least_spread
    boxes = [_random_box(index, np.maximum(side, share * index.shape), random) for share in shares]
    patches = colours[np.array([_random_box(index, side, random) for _ in range(tuning.patches)])]
    costs = [_gaussian_costs(colours[box], np.ones(len(box)), patches, spread).sum(axis=1) for box in boxes]
    chosen, best = [], np.full(tuning.patches, np.inf)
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
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
    tuning: LabelCostTuning = LabelCostTuning(),
) -> Result:
    """Find how many regions there are, each with a Gaussian colour model from a random box.

    The energy is each voxel's -log likelihood, plus the outlines, plus a cost for each region. Expansion
    moves and refits take turns.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    regions
        The most regions to find.
    label_cost
        What a region pays, in nats for each voxel of the image.
    smoothness
        The cost of one voxel's side of outline, in nats.
    spacing
        The voxel size of a plain array, in its axis order.
    connectivity
        6, 18 or 26 neighbours; in a picture 4 or 8. The default is 6 (8).
    random_seed
        Chooses the random start.
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.
    tuning
        The constants that shape the result.

    Returns
    -------
    Result
        Labels (z, y, x): 0 for the region that holds most of the rim, and the others from dark to bright.
        `details` has the number of `regions` and their `means`.
    """
    require_count("number of regions", regions)
    require_amount("label cost", label_cost)
    require_seed(random_seed)
    with stage("start"):
        volume = Image.read(image, spacing).extended()
        grid, palette = volume.grid, Palette.of(volume.array)
        colours = (palette.colours - palette.mean) / palette.variance**0.5
        block = block_shape(grid, tuning.search_voxels)
        random = np.random.default_rng(random_seed)
        proposals = _propose(colours, palette.index[every(block)], regions, random, tuning)

    def refit(counts: np.ndarray) -> np.ndarray:
        return np.array([_gaussian_costs(colours, row, colours, tuning.least_spread) for row in counts])

    def descend(block: np.ndarray, costs: np.ndarray, **start: Any) -> Descent:
        boundary = Boundary.of(grid.crop(every(block)), smoothness, connectivity)
        index = np.ascontiguousarray(palette.index[every(block)])
        return alternate(boundary, index, costs, refit, solver, label_cost=label_cost * index.size, **start)

    descent = descend(block, refit(proposals))
    while block.max() > 1:
        coarse, block = block, -(-block // tuning.refinement)
        shape, near = grid.crop(every(block)).shape, fixed_inside(descent.labels, 1)
        labels, fixed = (enlarged(each, coarse / block, shape) for each in (descent.labels, near))
        descent = descend(block, descent.costs, labels=labels, fixed=fixed, settled_gain=tuning.settled_gain)
    numbered, details = numbered_regions(volume, descent.labels)
    return Result(numbered, descent.energy_parts, descent.energies, details)
