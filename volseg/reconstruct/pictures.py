"""Small operations on masks, and on sets of pictures."""

from collections.abc import Sequence

import cv2
import numpy as np


def box_around(mask: np.ndarray, margin: int) -> tuple[slice, slice]:
    """The rows and columns of a mask's bounding box, with `margin` pixels more as far as the picture goes."""
    left, top, columns, rows = cv2.boundingRect(mask.view(np.uint8))
    return (
        slice(max(top - margin, 0), min(top + rows + margin, mask.shape[0])),
        slice(max(left - margin, 0), min(left + columns + margin, mask.shape[1])),
    )


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` indices, spread over `range(count)`."""
    return np.unique(np.linspace(0, count - 1, most).astype(int))


def stack(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """(picture, row, column, ...), padded with zeros below and to the right."""
    stacked = np.zeros((len(pictures), *np.max(list(map(np.shape, pictures)), axis=0)), pictures[0].dtype)
    for layer, picture in zip(stacked, pictures, strict=True):
        layer[: picture.shape[0], : picture.shape[1]] = picture
    return stacked


def shrink_factor(image: np.ndarray, longest_side: int) -> int:
    return min(-(-max(image.shape[:2]) // longest_side), *image.shape[:2])


def shrunk(image: np.ndarray, longest_side: int) -> np.ndarray:
    """By a whole factor, for which averaging is fast."""
    scale = 1 / shrink_factor(image, longest_side)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def local_mean(values: np.ndarray, weights: np.ndarray, window: float) -> np.ndarray:
    """The weighted mean of `values` (y, x, 3) within about `window` pixels, or farther off if none weigh."""
    size = [max(round(4 * side / window), 1) for side in weights.shape[::-1]]
    weighted = cv2.merge([values * weights[..., None], weights])
    cells = cv2.resize(weighted, size, interpolation=cv2.INTER_AREA)
    total = cv2.GaussianBlur(cells, None, 1.5) + 0.01 * cv2.GaussianBlur(cells, None, 6)
    return cv2.resize(total[..., :3] / np.maximum(total[..., 3:], 1e-12), weights.shape[::-1])


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """Pixels to a mask's outline, positive inside."""
    inward, outward = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (mask, ~mask))
    return (inward - outward).clip(-1e4, 1e4) + np.where(mask, np.float32(-0.5), np.float32(0.5))


def grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    """A mask dilated by a square."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool)


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Two masks' intersection over their union; 1 if both are empty."""
    either = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / either if either else 1.0
