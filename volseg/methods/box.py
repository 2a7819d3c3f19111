"""GrabCut (Rother, Kolmogorov and Blake 2004): the object in a box.

The object is found on a reduced copy, where rounds are cheap, and its outline is then settled at full size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.appearance import Mixture, Palette, histogram_costs
from volseg.errors import InputError
from volseg.methods.energy import Boundary
from volseg.methods.framing import Framing
from volseg.methods.inputs import (
    as_channels,
    block_means,
    block_shape,
    enlarged,
    labels_on,
    require_amount,
    require_choice,
    require_seed,
    seeds_on,
)
from volseg.methods.priors import BLUR, FIRST_STEPS, first_guess
from volseg.methods.result import Result, seeded_labels
from volseg.methods.rounds import Descent, alternate, colour_counts, fixed_inside
from volseg.progress import note, stage
from volseg.volume import Volume

_SEARCH_VOXELS = {2: 50_000, 3: 100_000}
_OUTLINE_COST = {2: 0.11, 3: 0.055}  # For each voxel's side of outline, times the box's side in voxels.
_BAND_BLOCKS = 6  # How far the outline may move at full size.
_HISTOGRAM_BINS = 128
_LATER_STEPS = 3
_SETTLED_GAIN = 0.005
_RETRIES = 5


class _Mixtures:
    """The colour models of the background and the object."""

    def __init__(self, palette: Palette, counts: np.ndarray, random_seed: int) -> None:
        self._models = [Mixture(palette, blur=BLUR, random_seed=random_seed) for _ in counts]
        self.costs = np.array(
            [model.fit(row, FIRST_STEPS) for model, row in zip(self._models, counts, strict=True)]
        )

    def refit(self, counts: np.ndarray) -> np.ndarray:
        for region, row in enumerate(counts):
            costs = self._models[region].fit(row, _LATER_STEPS)
            if row @ costs < row @ self.costs[region]:  # The fit saw only a sample of the region.
                self.costs[region] = costs
        return self.costs[: len(counts)].copy()


class _Histograms:
    """A region pays its size times its entropy. The first are smoothed, because the guess is rough."""

    def __init__(self, palette: Palette, counts: np.ndarray, random_seed: int) -> None:
        self._bins = palette.clustered(_HISTOGRAM_BINS, random_seed)
        self.costs = np.array([histogram_costs(row, self._bins) for row in counts])

    def refit(self, counts: np.ndarray) -> np.ndarray:
        return np.array([histogram_costs(row, self._bins, pseudocount=0) for row in counts])


_MODELS: dict[str, type[_Mixtures | _Histograms]] = {"mixture": _Mixtures, "histogram": _Histograms}


@dataclass(frozen=True)
class _Settings:
    appearance: str
    outline_cost: float
    connectivity: int | None
    random_seed: int
    solver: str

    def scaled(self, factor: float) -> "_Settings":
        return replace(self, outline_cost=factor * self.outline_cost)

    def descend(
        self, volume: Volume, palette: Palette, guess: np.ndarray, fixed: np.ndarray, prior: np.ndarray
    ) -> Descent:
        counts = colour_counts(guess.view(np.uint8), palette.index, 2, len(palette.colours))
        boundary = Boundary.of(volume.grid, self.outline_cost, self.connectivity, volume.array)
        for _ in range(_RETRIES if guess.any() else 0):
            models = _MODELS[self.appearance](palette, counts, self.random_seed)
            descent = alternate(
                boundary,
                palette.index,
                models.costs,
                models.refit,
                self.solver,
                fixed=fixed,
                surcharge=prior,
                settled_gain=_SETTLED_GAIN,
            )
            if descent.labels.any():
                return descent
            note("The object is faint, so the smoothness was lowered until it appeared.")
            boundary = replace(boundary, unit=boundary.unit / 3)
        raise InputError("Nothing in the box differs from what is around it. Move the box, or add strokes.")


def _search(volume: Volume, fixed: np.ndarray, settings: _Settings) -> tuple[np.ndarray, np.ndarray]:
    """The object in a small volume, and each voxel's prior cost."""
    palette = Palette.of(volume.array)
    guess, prior = first_guess(volume, palette, fixed, settings.random_seed)
    return settings.descend(volume, palette, guess, fixed, prior).labels.view(bool), prior


def _find_object(volume: Volume, framing: Framing, settings: _Settings) -> Descent:
    with stage("search"):
        dimensions = 2 if volume.grid.is_picture else 3
        block = block_shape(volume.grid, _SEARCH_VOXELS[dimensions])
        weight = _OUTLINE_COST[dimensions] * framing.strokes[framing.box].size ** (1 / dimensions)
        small = settings.scaled(weight / block.prod() ** (1 / dimensions))
        found, prior = _search(block_means(volume, block), framing.fixed_blocks(block), small)
    with stage("outline"):
        guess, prior, settled = (
            enlarged(each, block, volume.grid.shape)
            for each in (found, prior, fixed_inside(found.view(np.uint8), _BAND_BLOCKS))
        )
        palette, fixed = Palette.of(volume.array), framing.fixed_voxels(settled)
        return settings.scaled(weight).descend(volume, palette, guess, fixed, prior)


def grabcut(
    image: Any,
    box: Sequence[Any],
    seeds: Any = None,
    *,
    appearance: str = "mixture",
    smoothness: float = 1.0,
    within: Any = None,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
) -> Result:
    """The object in `box`: slices in array order, or the corners (x0, y0[, z0], x1, y1[, z1]), both inside.

    `seeds` may mark the object, the background or both. The colour models, by `appearance` each a "mixture"
    of five Gaussians or a "histogram", are refitted in turn with the cut. With histograms their part of the
    energy is called "entropy": each region's size times the entropy of its colours. The other parts are the
    contrast-weighted outline, whose weight grows with the box and with `smoothness`, and a "prior" against
    voxels that the background joins with little change of colour, and in a volume those far from the centre.
    """
    require_choice("appearance", appearance, list(_MODELS))
    require_amount("smoothness", smoothness)
    require_seed(random_seed)
    whole = Volume.of(image)
    grid = whole.grid
    marked = seeds_on(grid, np.zeros(grid.shape, np.uint8) if seeds is None else seeds)
    framing = Framing.of(box, marked, None if within is None else labels_on(grid, within, "mask"))
    volume = as_channels(Volume(whole.array[framing.window], grid.crop(framing.window)))
    settings = _Settings(appearance, smoothness, connectivity, random_seed, solver)
    descent = _find_object(volume, framing, settings)
    labels = np.zeros(grid.shape, np.uint8)
    labels[framing.window] = descent.labels
    names = {"regions": "entropy" if appearance == "histogram" else "regions", "surcharge": "prior"}
    parts = {names.get(name, name): part for name, part in descent.energy_parts.items()}
    return Result(seeded_labels(labels, [framing.object_value], marked), parts, descent.energies)
