"""Guesses the backdrop behind the object from the backdrop round it, to tell shadows from gaps.

A shadow on the object may have the colour of a cloth elsewhere in the picture, but seldom that of the
wall right behind it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from volseg.reconstruct.pictures import box_around


class BackdropOptions(NamedTuple):
    """Radii are shares of the square root of the object's area. Cells are a thumbnail's pixels."""

    bay_radius: float = 0.07  # The greatest of a bay in the outline that may be a shadow.
    slot_radius: float = 0.05  # The greatest of a slot that is closed where the backdrop is ambiguous.
    hole_radius: float = 0.025  # Likewise, of a hole.
    noise: float = 3.0  # RGB levels.
    glare: float = 0.06  # The share of a bright object's light that may spill into its gaps.
    unlike: float = 2.8  # Standard deviations from the backdrop past which a colour is evidence of object.
    nats_per_deviation: float = 2.0  # How fast that evidence grows.
    shadow_evidence: float = 1.5  # Nats: the most of it.
    plain: float = 2.5  # The standard deviation, in RGB levels, up to which a backdrop is plain.
    windows: tuple[int, ...] = (15, 41, 255)  # Cells across the boxes that average the backdrop.
    window_weights: tuple[float, ...] = (1, 0.03, 1e-4)  # Wider ones count where narrower ones are empty.


@dataclass(frozen=True, eq=False)
class Backdrop:
    """On a coarse grid of cells: the object with its holes and bays, and the colour that should show in them.

    `ambiguous` is where the backdrop is dark and uneven, so that no colour tells a shadow from it.
    """

    enclosed: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    ambiguous: np.ndarray
    options: BackdropOptions

    @classmethod
    def behind(cls, rough_mask: np.ndarray, image: np.ndarray, options: BackdropOptions) -> "Backdrop":
        enclosed = without_holes(_closed(rough_mask, options.bay_radius))
        outside = cv2.dilate(enclosed.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
        samples = cv2.resize(image, outside.shape[::-1], interpolation=cv2.INTER_NEAREST).astype(np.float32)
        mean, mean_square = (_spread_inwards(samples**power, outside, options) for power in (1, 2))
        unevenness = (mean_square - mean**2).clip(0).sum(axis=2)
        excess = cv2.blur(samples, (options.windows[0],) * 2) - mean
        variance = unevenness + options.glare**2 * (excess**2).sum(axis=2) + options.noise**2
        ambiguous = enclosed & (unevenness > options.plain**2) & (excess.sum(axis=2) > 0)
        return cls(enclosed, mean, variance, ambiguous, options)

    def raise_shadow_odds(self, evidence: np.ndarray, image: np.ndarray) -> None:
        """In holes and bays, raise the log odds of the pixels that are unlike the backdrop."""
        options = self.options
        doubted = _enlarged(self.enclosed, evidence.shape) & (evidence < options.shadow_evidence)
        y, x = np.divmod(np.flatnonzero(doubted), evidence.shape[1])
        rows, columns = self.enclosed.shape
        cell = y * rows // evidence.shape[0], x * columns // evidence.shape[1]
        deviations = np.sqrt(((image[y, x] - self.mean[cell]) ** 2).sum(axis=1) / self.variance[cell])
        odds = options.nats_per_deviation * (deviations - options.unlike)
        evidence[y, x] = np.maximum(evidence[y, x], np.minimum(odds, options.shadow_evidence))

    def close_slots(self, mask: np.ndarray) -> np.ndarray:
        """Fill narrow slots and holes where the backdrop is ambiguous: a false one would carve deep."""
        if not self.ambiguous.any():
            return mask
        whole = without_holes(mask)
        narrow = (_closed(whole, self.options.slot_radius) & ~whole) | _closed(mask, self.options.hole_radius)
        return mask | (narrow & _enlarged(self.ambiguous, mask.shape))


def without_holes(mask: np.ndarray) -> np.ndarray:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(mask.astype(np.uint8), outlines, -1, 1, cv2.FILLED).view(bool)


def _closed(mask: np.ndarray, relative_radius: float) -> np.ndarray:
    side = 2 * round(relative_radius * np.sqrt(np.count_nonzero(mask))) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    box, closed = box_around(mask, side), mask.copy()
    closed[box] = cv2.morphologyEx(mask[box].view(np.uint8), cv2.MORPH_CLOSE, disc)
    return closed


def _enlarged(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)


def _spread_inwards(values: np.ndarray, known: np.ndarray, options: BackdropOptions) -> np.ndarray:
    """Everywhere, the mean of the known `values` (y, x, 3) nearby, or farther off if there are none near."""
    weighted = cv2.merge([values * known[..., None], known.astype(np.float32)])
    boxes = zip(options.windows, options.window_weights, strict=True)
    total = np.add.reduce([weight * cv2.blur(weighted, (side, side)) for side, weight in boxes])
    return total[..., :3] / np.maximum(total[..., 3:], 1e-12)
