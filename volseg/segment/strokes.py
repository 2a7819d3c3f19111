"""Strokes on a lattice: how much each marked cell counts, and how far its influence reaches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from volseg.segment.options import SegmentOptions

TOUCHING = np.ones((3, 3, 3), bool)

_BLOCKS_PER_RADIUS = 2  # Enough to sample a Gaussian.


@dataclass(frozen=True, eq=False)
class Strokes:
    """The cells of `mask`, whose sides are `steps` times the object's size."""

    mask: np.ndarray
    steps: np.ndarray
    options: SegmentOptions

    def __or__(self, other: "Strokes") -> "Strokes":
        return Strokes(self.mask | other.mask, self.steps, self.options) if len(other) else self

    def __len__(self) -> int:
        return len(self.cells[0])

    @cached_property
    def cells(self) -> tuple[np.ndarray, ...]:
        return np.unravel_index(np.flatnonzero(self.mask), self.mask.shape)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each cell's share of the region that the strokes cover.

        Cells that crowd together count as one, so a scribble does not outweigh clicks spread over the object.
        """
        if not len(self):
            return np.zeros(0)
        radii = self.options.crowd_radius / self.steps
        scales = np.minimum(1, _BLOCKS_PER_RADIUS / radii)  # Never more blocks than cells.
        blocks = tuple((along * scale).astype(int) for along, scale in zip(self.cells, scales, strict=True))
        crowds = np.zeros([along.max() + 1 for along in blocks])
        np.add.at(crowds, blocks, 1)
        weights = 1 / ndimage.gaussian_filter(crowds, radii * scales, mode="constant")[blocks]
        return weights / weights.sum()

    def quantile(self, values: np.ndarray, share: ArrayLike = 0.5) -> np.ndarray:
        """The weighted median, or other quantiles, of `values`, which has one for each marked cell."""
        return np.quantile(values, np.asarray(share), weights=self.weights, method="inverted_cdf")

    @cached_property
    def _atypicality(self) -> np.ndarray:
        """For each cell, from 0 to 1, how unlike its label's typical stroke its own is in size.

        A dab among lines, or a line among clicks, is most likely a correction near the outline.
        """
        if not len(self):
            return np.zeros(0)
        stroke_of_cell = ndimage.label(self.mask, TOUCHING)[0][self.cells]
        coverage, cells = (np.bincount(stroke_of_cell, by)[stroke_of_cell] for by in (self.weights, None))
        # A median would leap from a click's size to a line's as corrections add up.
        typical_cells = np.exp(self.weights @ np.log(cells))
        small, large, steps = (
            self.options.small_stroke,
            self.options.large_stroke,
            self.options.atypicality_steps,
        )
        likeness = np.minimum(coverage / small / self.quantile(coverage), large * typical_cells / cells)
        return np.rint(np.maximum(0, 1 - likeness) * steps) / steps

    @cached_property
    def histogram_weights(self) -> np.ndarray:
        """Each cell's share in a histogram. A correction marks what is untypical, so it counts little."""
        weights = self.weights * np.maximum((1 - self._atypicality) ** 2, self.options.least_histogram_weight)
        return weights / weights.sum()

    @cached_property
    def start_offsets(self) -> np.ndarray:
        """The share of the way to the other label that each cell's stroke starts behind; inf if unmarked.

        At full reach, a correction would push the outline half way to the other label's strokes.
        """
        shares = np.full(self.mask.shape, np.inf, np.float32)
        shares[self.cells] = self.options.correction_offset * self._atypicality
        return shares
