"""Finds GrabCut's object on a reduced copy, where rounds are cheap, and settles its outline at full size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.appearance import (
    Mixture,
    Palette,
    histogram_costs,
)
from volseg.energy.blocks import block_means, block_shape, enlarged, every
from volseg.energy.boundary import Boundary
from volseg.energy.inputs import image_of, placed
from volseg.energy.minimise import Descent, alternate, colour_counts, fixed_inside
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.methods._grabcut.framing import BACKGROUND, Framing
from volseg.methods._grabcut.priors import first_guess
from volseg.methods._grabcut.tuning import GrabCutTuning
from volseg.methods.inputs import Image, require_amount, require_choice, require_seed
from volseg.progress import note, stage
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

_RETRIES = 5
_USUAL = GrabCutTuning()


Refit = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Search:
    appearance: str
    smoothness: float
    connectivity: int | None
    random_seed: int
    solver: str
    tuning: GrabCutTuning

    def find(self, volume: Volume, framing: Framing) -> Descent:
        grid, tuning, is_volume = volume.grid, self.tuning, not volume.grid.is_picture
        with stage("search"):
            block, root = block_shape(grid, tuning.search_voxels[is_volume]), 1 / (2 + is_volume)
            weight = tuning.outline_cost[is_volume] * framing.strokes[framing.box].size ** root
            edges = [
                np.r_[0:size:step, size].astype(float) for size, step in zip(grid.shape, block, strict=True)
            ]
            small = Volume(block_means(volume.array, edges), grid.crop(every(block)))
            palette, fixed = Palette.of(small.array), framing.fixed_blocks(block)
            guess, prior = first_guess(small, palette, fixed, self.random_seed, tuning)
            found = self._descend(small, palette, weight / block.prod() ** root, guess, fixed, prior).labels
        with stage("outline"):
            settled = fixed_inside(found, tuning.band_blocks)
            guess, prior, settled = (enlarged(each, block, grid.shape) for each in (found, prior, settled))
            return self._descend(
                volume, Palette.of(volume.array), weight, guess, framing.fixed_voxels(settled), prior
            )

    def _descend(
        self,
        volume: Volume,
        palette: Palette,
        weight: float,
        guess: np.ndarray,
        fixed: np.ndarray,
        prior: np.ndarray,
    ) -> Descent:
        counts = colour_counts(guess.view(np.uint8), palette.index, 2, len(palette.colours))
        boundary = Boundary.of(volume.grid, weight * self.smoothness, self.connectivity, volume.array)
        models = self._mixtures if self.appearance == "mixture" else self._histograms
        terms: dict[str, Any] = {"fixed": fixed, "prior": prior, "settled_gain": self.tuning.settled_gain}
        for _ in range(_RETRIES if guess.any() else 0):
            descent = alternate(boundary, palette.index, *models(palette, counts), self.solver, **terms)
            if descent.labels.any():
                return descent
            note("The object is faint, so the smoothness was lowered until it appeared.")
            boundary = replace(boundary, unit=boundary.unit / 3)
        raise InputError("Nothing in the box differs from what is around it. Move the box, or add strokes.")

    def _mixtures(self, palette: Palette, counts: np.ndarray) -> tuple[np.ndarray, Refit]:
        first_steps, later_steps = self.tuning.fitting_steps
        models = [Mixture(palette, blur=self.tuning.blur, random_seed=self.random_seed) for _ in counts]
        best = np.array([model.fit(row, first_steps) for model, row in zip(models, counts, strict=True)])

        def refit(counts: np.ndarray) -> np.ndarray:
            for region, row in enumerate(counts):
                costs = models[region].fit(row, later_steps)
                if row @ costs < row @ best[region]:  # The fit saw only a sample of the region.
                    best[region] = costs
            return best[: len(counts)].copy()

        return best.copy(), refit

    def _histograms(self, palette: Palette, counts: np.ndarray) -> tuple[np.ndarray, Refit]:
        """A region pays its size times its entropy. The first are smoothed, because the guess is rough."""
        bins = palette.clustered(self.tuning.histogram_bins, self.random_seed)

        def refit(counts: np.ndarray, pseudocount: float = 0) -> np.ndarray:
            return np.array([histogram_costs(row, bins, pseudocount) for row in counts])

        return refit(counts, 1), refit


def grabcut(
    image: Any,
    box: Sequence[Any],
    seeds: Any = None,
    *,
    appearance: str = "mixture",
    smoothness: float = 1.0,
    within: Any = None,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
    tuning: GrabCutTuning = _USUAL,
) -> Result:
    """Find the object in a box, by refitting colour models in turn with the cut.

    The energy has the colours' costs, the contrast-weighted outline, and a "prior" against voxels that the
    background joins with little change of colour, and in a volume those far from the centre.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    box
        Slices in array order, or the corners (x0, y0[, z0], x1, y1[, z1]), both inside.
    seeds
        Strokes on the object, the background or both, on any grid.
    appearance
        "mixture", of five Gaussians, or "histogram", whose part of the energy is called "entropy".
    smoothness
        A factor on the outline's weight, which also grows with the box.
    within
        A mask, on any grid, outside which nothing is labelled.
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
        Labels (z, y, x): the object's seed value, or else 1.
    """
    require_choice("appearance", appearance, ["mixture", "histogram"])
    require_amount("smoothness", smoothness)
    require_seed(random_seed)
    whole = image_of(image, spacing, seeds, within)
    grid = whole.grid
    marked = placed(Seeds, np.zeros(grid.shape, np.uint8) if seeds is None else seeds, grid)
    mask = None if within is None else placed(LabelMap, within, grid).array
    framing = Framing.of(box, marked, mask, tuning)
    volume = Image.read(whole.crop(framing.window))
    if volume.missing is not None:
        framing.strokes[volume.missing] = BACKGROUND
    descent = _Search(appearance, smoothness, connectivity, random_seed, solver, tuning).find(volume, framing)
    labels, parts = np.zeros_like(marked.array), descent.energy_parts
    labels[framing.window] = descent.labels * labels.dtype.type(framing.object_value)
    if appearance == "histogram":
        parts = {"entropy": parts.pop("regions"), **parts}
    return Result(marked.as_labels(labels, grid, [framing.object_value]), parts, descent.energies)
