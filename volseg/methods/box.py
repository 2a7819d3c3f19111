"""GrabCut (Rother, Kolmogorov and Blake 2004): the object in a box.

The object is found on a reduced copy, where rounds are cheap, and its outline is then settled at full size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.appearance import Mixture, Palette, histogram_costs
from volseg.errors import InputError
from volseg.methods.barrier import barrier_distance
from volseg.methods.energy import Boundary
from volseg.methods.framing import BACKGROUND, FREE, OBJECT, Framing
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
from volseg.methods.result import Result, seeded_labels
from volseg.methods.rounds import Descent, alternate, colour_counts, fixed_inside
from volseg.progress import note, stage
from volseg.volume import Volume

_SEARCH_VOXELS = {2: 50_000, 3: 200_000}
_START_SHARE = 0.5  # Of the box: the part least like the background is the first guess at the object.
_OUTLINE_COST = 0.11  # For each voxel's side of outline, times the box's side in voxels.
_REACH_COST = 3.0  # For labelling a voxel that the background reaches without meeting any change.
_BAND_BLOCKS = 6  # How far the outline may move at full size.
_HISTOGRAM_BINS = 128
_BLUR = 0.04
_FIRST_STEPS, _LATER_STEPS = 10, 3
_SETTLED_GAIN = 0.005
_RETRIES = 5


class _Mixtures:
    """The colour models of the background and the object."""

    def __init__(self, palette: Palette, counts: np.ndarray, random_seed: int) -> None:
        self._models = [Mixture(palette, blur=_BLUR, random_seed=random_seed) for _ in counts]
        self.costs = np.array(
            [model.fit(row, _FIRST_STEPS) for model, row in zip(self._models, counts, strict=True)]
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
        self, volume: Volume, palette: Palette, guess: np.ndarray, fixed: np.ndarray, reach: np.ndarray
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
                surcharge=reach,
                settled_gain=_SETTLED_GAIN,
            )
            if descent.labels.any():
                return descent
            note("The object is faint, so the smoothness was lowered until it appeared.")
            boundary = replace(boundary, unit=boundary.unit / 3)
        raise InputError("Nothing in the box differs from what is around it. Move the box, or add strokes.")


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values)


def _search(volume: Volume, fixed: np.ndarray, settings: _Settings) -> tuple[np.ndarray, np.ndarray]:
    """The object in a small volume, and what each voxel pays for being in easy reach of the background."""
    palette, background, free = Palette.of(volume.array), fixed == BACKGROUND, fixed == FREE
    guess, reach = fixed == OBJECT, np.zeros(fixed.shape, np.float32)
    if not free.any():
        return guess, reach
    barriers = barrier_distance(volume.array, background)[free]
    reach[free] = _REACH_COST * np.maximum(0, 1 - barriers / (barriers.mean() or 1))
    model = Mixture(palette, blur=_BLUR, random_seed=settings.random_seed)
    strangeness = _ranks(model.fit(palette.counts(background), _FIRST_STEPS)[palette.index[free]]) + _ranks(
        barriers
    )
    guess[free] = strangeness >= np.quantile(strangeness, 1 - _START_SHARE)
    return settings.descend(volume, palette, guess, fixed, reach).labels.view(bool), reach


def _find_object(volume: Volume, framing: Framing, settings: _Settings) -> Descent:
    with stage("search"):
        dimensions = 2 if volume.grid.is_picture else 3
        block = block_shape(volume.grid, _SEARCH_VOXELS[dimensions])
        side = framing.strokes[framing.box].size ** (1 / dimensions)
        small = settings.scaled(side / block.prod() ** (1 / dimensions))
        found, reach = _search(block_means(volume, block), framing.fixed_blocks(block), small)
    with stage("outline"):
        guess, reach, settled = (
            enlarged(each, block, volume.grid.shape)
            for each in (found, reach, fixed_inside(found.view(np.uint8), _BAND_BLOCKS))
        )
        palette, fixed = Palette.of(volume.array), framing.fixed_voxels(settled)
        return settings.scaled(side).descend(volume, palette, guess, fixed, reach)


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
    contrast-weighted outline, whose weight grows with the box and with `smoothness`, and "reach", paid by
    voxels of the object that the background reaches with little change of colour on the way.
    """
    require_choice("appearance", appearance, list(_MODELS))
    require_amount("smoothness", smoothness)
    require_seed(random_seed)
    whole = Volume.of(image)
    grid = whole.grid
    marked = seeds_on(grid, np.zeros(grid.shape, np.uint8) if seeds is None else seeds)
    framing = Framing.of(box, marked, None if within is None else labels_on(grid, within, "mask"))
    volume = as_channels(Volume(whole.array[framing.window], grid.crop(framing.window)))
    settings = _Settings(appearance, smoothness * _OUTLINE_COST, connectivity, random_seed, solver)
    descent = _find_object(volume, framing, settings)
    labels = np.zeros(grid.shape, np.uint8)
    labels[framing.window] = descent.labels
    names = {"regions": "entropy" if appearance == "histogram" else "regions", "surcharge": "reach"}
    parts = {names.get(name, name): part for name, part in descent.energy_parts.items()}
    return Result(seeded_labels(labels, [framing.object_value], marked), parts, descent.energies)
