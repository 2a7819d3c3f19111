"""Guesses the backdrop behind the object from the backdrop round it, to tell shadows from gaps.

A shadow on the object may have the colour of a cloth elsewhere in the picture, but seldom that of the
wall right behind it.
"""

from dataclasses import dataclass

import numpy as np

_BAY_RADIUS, _SLOT_RADIUS, _HOLE_RADIUS = 0.07, 0.05, 0.025  # Of the square root of the object's area.
_NOISE = 3.0  # RGB levels.
_GLARE = 0.06  # The share of a bright object's light that may spill into its gaps.
_UNLIKE = 2.8  # Standard deviations.
_SHADOW_EVIDENCE = 1.5  # Nats.
_PLAIN = 2.5  # The standard deviation, in RGB levels, up to which a backdrop is plain.
_NEAR = 15  # Cells.


@dataclass(frozen=True, eq=False)
class Backdrop:
    """On a coarse grid of cells: the object with its holes and bays, and the colour that should show in them.

    `murky` is where the backdrop is dark and uneven, so that no colour tells a shadow from it.
    """

    enclosed: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    murky: np.ndarray

    @classmethod
    def behind(cls, rough_mask: np.ndarray, image: np.ndarray) -> "Backdrop":
        import cv2

        enclosed = _without_holes(_closed(rough_mask, _BAY_RADIUS))
        outside = cv2.dilate(enclosed.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
        samples = cv2.resize(image, outside.shape[::-1], interpolation=cv2.INTER_NEAREST).astype(np.float32)
        mean, mean_square = (_spread_inwards(samples**power, outside) for power in (1, 2))
        unevenness = (mean_square - mean**2).clip(0).sum(axis=2)
        excess = cv2.blur(samples, (_NEAR, _NEAR)) - mean
        variance = unevenness + _GLARE**2 * (excess**2).sum(axis=2) + _NOISE**2
        return cls(enclosed, mean, variance, enclosed & (unevenness > _PLAIN**2) & (excess.sum(axis=2) > 0))

    def vouch_for_shadows(self, evidence: np.ndarray, image: np.ndarray) -> None:
        """In holes and bays, raise the log odds of the pixels that are unlike the backdrop."""
        doubted = _enlarged(self.enclosed, evidence.shape) & (evidence < _SHADOW_EVIDENCE)
        y, x = np.divmod(np.flatnonzero(doubted), evidence.shape[1])
        rows, columns = self.enclosed.shape
        cell = y * rows // evidence.shape[0], x * columns // evidence.shape[1]
        deviations = np.sqrt(((image[y, x] - self.mean[cell]) ** 2).sum(axis=1) / self.variance[cell])
        evidence[y, x] = np.maximum(evidence[y, x], np.minimum(2 * (deviations - _UNLIKE), _SHADOW_EVIDENCE))

    def close_slots(self, mask: np.ndarray) -> np.ndarray:
        """Fill narrow slots and holes where the backdrop is murky: a false one would carve deep."""
        if not self.murky.any():
            return mask
        whole = _without_holes(mask)
        narrow = (_closed(whole, _SLOT_RADIUS) & ~whole) | _closed(mask, _HOLE_RADIUS)
        return mask | (narrow & _enlarged(self.murky, mask.shape))


def _without_holes(mask: np.ndarray) -> np.ndarray:
    import cv2

    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(mask.astype(np.uint8), outlines, -1, 1, cv2.FILLED).view(bool)


def _closed(mask: np.ndarray, relative_radius: float) -> np.ndarray:
    import cv2

    side = 2 * round(relative_radius * np.sqrt(np.count_nonzero(mask))) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    left, top, columns, rows = cv2.boundingRect(mask.view(np.uint8))
    box = np.s_[max(top - side, 0) : top + rows + side, max(left - side, 0) : left + columns + side]
    closed = mask.copy()
    closed[box] = cv2.morphologyEx(mask[box].view(np.uint8), cv2.MORPH_CLOSE, disc)
    return closed


def _enlarged(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    import cv2

    return cv2.resize(mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)


def _spread_inwards(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Everywhere, the mean of the known `values` (y, x, 3) nearby, or farther off if there are none near."""
    import cv2

    weighted = cv2.merge([values * known[..., None], known.astype(np.float32)])
    near, far, anywhere = (cv2.blur(weighted, (side, side)) for side in (_NEAR, 41, 255))
    total = near + 0.03 * far + 1e-4 * anywhere
    return total[..., :3] / np.maximum(total[..., 3:], 1e-12)
