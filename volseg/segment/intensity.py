"""Intensities as one object's seeds see them, and the likelihood that they belong to it."""

import numpy as np
from scipy import ndimage

from volseg.segment.tuning import Tuning

_BINS = 96
_RANGE = 6.0  # In units of asinh: 200 times the object's own spread.
_UNSEEN_SHARE = 0.02


def _relative(channel: np.ndarray, own: np.ndarray, others: np.ndarray, tuning: Tuning) -> np.ndarray:
    low, middle, high = np.percentile(channel[own], [2, 50, 98])
    # A few clicks say little of the object's spread, so the noise around them and the contrast set a floor.
    cells = np.argwhere(own)
    around = np.concatenate([np.clip(cells + step, 0, np.array(own.shape) - 1) for step in _FACES])
    noise = np.median(np.abs(channel[tuple(around.T)] - np.tile(channel[own], len(_FACES))))
    contrast = np.median(np.abs(channel[others] - middle)) if others.any() else 0.0
    width = (
        max((high - low) / 2, 2 * tuning.noise_floor * noise, 0.02 * contrast)
        or 0.02 * np.ptp(channel)
        or 1.0
    )
    return np.arcsinh((channel - np.float32(middle)) / np.float32(tuning.contrast_scale * width))


_FACES = np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]


class Intensities:
    """`values` (channel, z, y, x) are linear among the object's own intensities, and logarithmic far from them.

    So a faint edge beside the object counts, and air, bone and scanner padding do not drown it.
    """

    def __init__(self, image: np.ndarray, own: np.ndarray, others: np.ndarray, tuning: Tuning) -> None:
        self.values = np.stack([_relative(channel, own, others, tuning) for channel in image])
        self._bins = np.clip((self.values + _RANGE) * (_BINS / (2 * _RANGE)), 0, _BINS - 1).astype(np.intp)

    def ranks(self) -> np.ndarray:
        """Each value's rank from 0 to 1, which tells apart the intensities that are common."""
        ranks = []
        for bins in self._bins:
            shares = np.bincount(bins.ravel(), minlength=_BINS) / bins.size
            ranks.append((np.cumsum(shares) - shares / 2).astype(np.float32).take(bins))
        return np.stack(ranks)

    def likelihood(self, inside: np.ndarray, outside: np.ndarray, blur: float) -> np.ndarray:
        """From -1 to 1, how much likelier each cell is under the histogram weighted by `inside` than by `outside`."""
        log_odds = np.zeros(inside.shape, np.float32)
        for bins in self._bins:
            densities = []
            for weights in (inside, outside):
                counts = np.bincount(bins.ravel(), weights.ravel(), _BINS)
                counts = ndimage.gaussian_filter1d(counts, blur * _BINS / (2 * _RANGE))
                densities.append(counts / (counts.sum() or 1) + _UNSEEN_SHARE / _BINS)
            log_odds += np.log(densities[0] / densities[1]).astype(np.float32).take(bins)
        # Channels are seldom independent, so their evidence is not simply added.
        return np.tanh(log_odds / np.float32(2 * len(self._bins) ** 0.5))
