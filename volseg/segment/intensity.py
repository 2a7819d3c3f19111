"""Intensities as one object's seeds see them, and the likelihood that they belong to it."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from volseg.energy.boundary import contrast_weights
from volseg.segment.memo import round_log
from volseg.segment.options import SegmentOptions
from volseg.segment.strokes import Strokes

# For each channel, the middle of the object's intensities and the width over which they count as alike.
Window = tuple[tuple[float, float], ...]

_LEAST_VARIANCE = 1e-4  # Below it lies only rounding.


def find_window(image: np.ndarray, own: Strokes, others: Strokes) -> Window:
    """The window of `image` (channel, z, y, x) for the object whose strokes are `own`."""
    window, options = [], own.options
    for channel in image:
        # Quartiles, so that one stroke on another tissue does not widen the window many times over.
        low, middle, high = own.quantile(channel[own.cells], [0.25, 0.5, 0.75]).tolist()
        # A few clicks say little of the object's spread, so its contrast with the other seeds sets a floor.
        contrast = float(others.quantile(np.abs(channel[others.cells] - middle))) if len(others) else 0.0
        # Measured against the image itself, the rounding is the same in any unit of intensity.
        anchor, unit = float(channel.mean(dtype=float)), float(channel.std(dtype=float)) or 1.0
        width = max(options.width_of_spread * (high - low), options.width_of_contrast * contrast)
        width = round_log(width or unit / 10, options, unit)
        window.append((anchor + round(2 * (middle - anchor) / width) * width / 2, width))
    return tuple(window)


class Intensities:
    """`values` (channel, z, y, x) are linear within the window, and logarithmic far from it.

    So a faint edge beside the object counts, and air, bone and scanner padding do not drown it.
    """

    def __init__(self, image: np.ndarray, window: Window, options: SegmentOptions) -> None:
        middles, widths = np.array(window, np.float32).T[..., None, None, None]
        self.values = np.arcsinh((image - middles) / widths)
        self._count, reach = options.bins, options.bin_range
        self._bins = np.clip((self.values + reach) * (self._count / (2 * reach)), 0, self._count - 1).astype(
            np.uint8
        )

    def ranks(self) -> np.ndarray:
        """Each value's rank from 0 to 1, which tells apart the intensities that are common."""
        ranks = []
        for bins in self._bins:
            shares = np.bincount(bins.ravel(), minlength=self._count) / bins.size
            ranks.append((np.cumsum(shares) - shares / 2).astype(np.float32).take(bins))
        return np.stack(ranks)

    def roughness(self, widths: np.ndarray) -> np.ndarray:
        """The standard deviation of the values within about `widths` cells along each axis."""
        mean, mean_square = (
            ndimage.gaussian_filter(power, [0, *widths], mode="nearest", truncate=2)
            for power in (self.values, self.values**2)
        )
        return np.sqrt(np.maximum(mean_square - mean**2, _LEAST_VARIANCE))

    def likelihood(self, own: Strokes, others: Strokes) -> np.ndarray:
        """From -1 to 1, how much likelier each cell is under the histogram of `own` than of `others`."""
        log_odds = np.zeros(own.mask.shape, np.float32)
        for bins in self._bins:
            odds = _density(bins, own) / _density(bins, others)
            log_odds += np.log(odds).astype(np.float32).take(bins)
        # Channels are seldom independent, so their evidence is not simply added.
        return np.tanh(log_odds / np.float32(2 * len(self._bins) ** 0.5))

    @cached_property
    def _sigma(self) -> float:
        """The root mean square of the step between face neighbours."""
        steps = [np.diff(self.values, axis=axis) for axis in (1, 2, 3)]
        pairs = sum(step[0].size for step in steps)
        return float(np.sqrt(sum(np.square(step).sum() for step in steps) / pairs)) or 1.0

    def likeness(self, offsets: np.ndarray, tolerance: float = 1.0) -> np.ndarray:
        """For each offset and cell, 1 where the neighbour looks the same, falling to 0 across an edge."""
        return contrast_weights(np.moveaxis(self.values, 0, -1), offsets, sigma=tolerance * self._sigma)


def _density(bins: np.ndarray, strokes: Strokes) -> np.ndarray:
    """The fewer the marked cells, the wider each one's peak, and the likelier what none of them shows."""
    options, count = strokes.options, max(1, len(strokes))
    shares = np.bincount(bins[strokes.cells], strokes.histogram_weights, options.bins).astype(float)
    blur = np.sqrt(options.histogram_blur**2 + 1 / count) * options.bins / (2 * options.bin_range)
    unseen = options.unseen_share + options.unseen_cells / count
    return ndimage.gaussian_filter1d(shares, blur) + unseen / options.bins
