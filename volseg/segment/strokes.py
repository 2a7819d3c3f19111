"""Strokes on a lattice: how much each marked cell counts, and how far its influence reaches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

TOUCHING = np.ones((3, 3, 3), bool)

_CROWD_RADIUS = 0.5  # In sizes of the object.
_BLOCKS_PER_RADIUS = 2
_LARGEST_HANDICAP = 0.25
_LEAST_SAY = 0.01  # Every stroke can be odd, as with one blot among many clicks.
_ODDNESS_STEPS = 4  # Few, so that an edit seldom changes another stroke's.


@dataclass(frozen=True, eq=False)
class Strokes:
    """The cells of `mask`, whose sides are `steps` times the object's size."""

    mask: np.ndarray
    steps: np.ndarray

    def __or__(self, other: "Strokes") -> "Strokes":
        return Strokes(self.mask | other.mask, self.steps) if len(other) else self

    def __len__(self) -> int:
        return len(self.cells[0])

    @cached_property
    def cells(self) -> tuple[np.ndarray, ...]:
        return np.unravel_index(np.flatnonzero(self.mask), self.mask.shape)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each cell's share of the ground that the strokes cover.

        Cells that crowd together count as one, so a scribble does not outvote clicks spread over the object.
        """
        if not len(self):
            return np.zeros(0)
        radii = _CROWD_RADIUS / self.steps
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
    def _oddness(self) -> np.ndarray:
        """For each cell, from 0 to 1, how unlike its label's typical stroke its own is in size.

        An odd stroke, be it a dab among lines or a line among clicks, is most likely a correction near the
        outline.
        """
        if not len(self):
            return np.zeros(0)
        stroke_of_cell = ndimage.label(self.mask, TOUCHING)[0][self.cells]
        ground, cells = (np.bincount(stroke_of_cell, by)[stroke_of_cell] for by in (self.weights, None))
        # A median would leap from a click's size to a line's as corrections add up.
        typical_cells = np.exp(self.weights @ np.log(cells))
        likeness = np.minimum(2 * ground / self.quantile(ground), 3 * typical_cells / cells)
        return np.rint(np.maximum(0, 1 - likeness) * _ODDNESS_STEPS) / _ODDNESS_STEPS

    @cached_property
    def votes(self) -> np.ndarray:
        """Each cell's share in a histogram. A correction marks what is untypical, so it has little say."""
        votes = self.weights * np.maximum((1 - self._oddness) ** 2, _LEAST_SAY)
        return votes / votes.sum()

    @cached_property
    def handicaps(self) -> np.ndarray:
        """The share of the way to the other label that each cell's stroke starts behind; inf if unmarked.

        At full reach, a correction would push the outline half way to the other label's strokes.
        """
        shares = np.full(self.mask.shape, np.inf, np.float32)
        shares[self.cells] = _LARGEST_HANDICAP * self._oddness
        return shares
