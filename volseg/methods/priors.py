"""GrabCut's first guess at the object, and what each voxel pays for being part of it before colour counts.

In a photograph the object is what stands out from its surroundings. In a scan that would be air or bone, so
there the object is taken to be what fills the middle of the box.
"""

import numpy as np

from volseg.appearance import Mixture, Palette
from volseg.methods.barrier import barrier_distance
from volseg.methods.framing import BACKGROUND, FREE, OBJECT
from volseg.volume import Volume

BLUR, FIRST_STEPS = 0.04, 10  # Of the mixtures.

_PICTURE_SHARE, _VOLUME_SHARE = 0.5, 0.3  # Of the box, in the first guess.
_PICTURE_REACH, _VOLUME_REACH = 3.0, 1.0  # Paid where the background arrives without meeting any change.
_CENTRE_PULL = 3.0
_MIDDLE = 0.5  # As a squared distance from the box's centre, which is 1 at the centre of each face.


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values)


def _squared_radii(mask: np.ndarray) -> np.ndarray:
    indices = np.argwhere(mask)
    low, high = indices.min(axis=0), indices.max(axis=0)
    return (((2 * indices - low - high) / (high - low + 1)) ** 2).sum(axis=1)


def first_guess(
    volume: Volume, palette: Palette, fixed: np.ndarray, random_seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mask of the guess, and the prior cost of each voxel."""
    guess, prior, free = fixed == OBJECT, np.zeros(fixed.shape, np.float32), fixed == FREE
    if not free.any():
        return guess, prior

    def misfit_to(mask: np.ndarray) -> np.ndarray:
        model = Mixture(palette, blur=BLUR, random_seed=random_seed)
        return model.fit(palette.counts(mask), FIRST_STEPS)[palette.index[free]]

    barriers, strangeness = (
        barrier_distance(volume.array, fixed == BACKGROUND)[free],
        misfit_to(fixed == BACKGROUND),
    )
    ease = np.maximum(0, 1 - barriers / (barriers.mean() or 1))
    if volume.grid.is_picture:
        prior[free] = _PICTURE_REACH * ease
        score, share = _ranks(strangeness) + _ranks(barriers), _PICTURE_SHARE
    else:
        radii, middle = _squared_radii(free), guess.copy()
        middle[free] = radii <= max(_MIDDLE, radii.min())
        prior[free] = _VOLUME_REACH * ease + _CENTRE_PULL * (radii - _MIDDLE)
        score = _ranks(strangeness - misfit_to(middle)) + _ranks(barriers) + _ranks(-radii)
        share = _VOLUME_SHARE
    guess[free] = score >= np.quantile(score, 1 - share)
    return guess, prior
