"""Which pixels a brush stroke or a closed contour marks. Points are (row, column)."""

from itertools import pairwise

import numpy as np

from volseg.grid import Box

_RING_PIXELS = 3


def _box_around(points: np.ndarray, margin: np.ndarray | float, shape: tuple[int, ...]) -> Box:
    first = np.clip(np.floor(points.min(axis=0) - margin), 0, shape).astype(int).tolist()
    stop = np.clip(np.ceil(points.max(axis=0) + margin) + 1, 0, shape).astype(int).tolist()
    return tuple(map(slice, first, stop))


def brush_mask(points: np.ndarray, radius: float, spacing: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie within `radius` mm of the path. A finer brush still draws a line."""
    reach = np.maximum(radius / spacing, 0.5)
    mask = np.zeros(shape, bool)
    for start, end in pairwise([points[0], *points]):
        box = _box_around(np.array([start, end]), reach, shape)
        rows, columns = ((along - start[axis]) / reach[axis] for axis, along in enumerate(np.ogrid[box]))
        down, right = (end - start) / reach
        share = np.clip((rows * down + columns * right) / (down**2 + right**2 or 1), 0, 1)
        mask[box] |= (rows - share * down) ** 2 + (columns - share * right) ** 2 <= 1
    touched = np.rint(points).astype(int)
    mask[tuple(touched[((touched >= 0) & (touched < shape)).all(axis=1)].T)] = True
    return mask


def contour_masks(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """A closed contour with its inside; the inside without the line, for the cut; and a ring outside."""
    import cv2

    polygon = [np.rint(points[:, ::-1]).astype(np.int32)]
    filled = cv2.fillPoly(np.zeros(shape, np.uint8), polygon, 1)
    inside = cv2.polylines(filled.copy(), polygon, True, 0)
    near, far = (
        cv2.dilate(filled, np.ones((3, 3), np.uint8), iterations=steps) for steps in (1, _RING_PIXELS)
    )
    return filled > 0, inside > 0, far > near
