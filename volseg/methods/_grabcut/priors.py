"""GrabCut's first guess at the object, and what each voxel pays for being part of it before colour counts.

In a photograph the object is what stands out from its surroundings. In a scan that would be air or bone, so
there the object is taken to be what fills the middle of the box.
"""

import numpy as np

from volseg.energy.appearance import Mixture, Palette
from volseg.methods._grabcut.barrier import barrier_distance
from volseg.methods._grabcut.framing import BACKGROUND, FREE, OBJECT
from volseg.methods._grabcut.tuning import GrabCutTuning
from volseg.volume import Volume


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values)


def _squared_radii(mask: np.ndarray) -> np.ndarray:
    indices = np.argwhere(mask)
    low, high = indices.min(axis=0), indices.max(axis=0)
    return (((2 * indices - low - high) / (high - low + 1)) ** 2).sum(axis=1)


def first_guess(
    volume: Volume, palette: Palette, fixed: np.ndarray, random_seed: int, tuning: GrabCutTuning
) -> tuple[np.ndarray, np.ndarray]:
    """The mask of the guess, and the prior cost of each voxel."""
    guess, prior, free = fixed == OBJECT, np.zeros(fixed.shape, np.float32), fixed == FREE
    if not free.any():
        return guess, prior

    def misfit_to(mask: np.ndarray) -> np.ndarray:
        model = Mixture(palette, blur=tuning.blur, random_seed=random_seed)
        return model.fit(palette.counts(mask), tuning.fitting_steps[0])[palette.index[free]]

    barriers = barrier_distance(volume.array, fixed == BACKGROUND)[free]
    misfit, is_volume = misfit_to(fixed == BACKGROUND), not volume.grid.is_picture
    prior[free] = tuning.barrier_cost[is_volume] * np.maximum(0, 1 - barriers / (barriers.mean() or 1))
    score = _ranks(barriers)
    if is_volume:
        radii, middle = _squared_radii(free), guess.copy()
        middle[free] = radii <= max(tuning.middle, radii.min())
        prior[free] += tuning.centre_cost * (radii - tuning.middle)
        misfit, score = misfit - misfit_to(middle), score + _ranks(-radii)
    score += _ranks(misfit)
    guess[free] = score >= np.quantile(score, 1 - tuning.first_share[is_volume])
    return guess, prior
