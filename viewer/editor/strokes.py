"""Which pixels a brush stroke, a closed contour or an earlier result marks. Points are (row, column)."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from volseg.grid import Box
from volseg.volume import LabelMap

_RING_PIXELS = 3
_SHELL_VOXELS = 4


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


def contour_masks(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The inside of a closed contour, and a ring outside it. The line itself is left to the cut."""
    import cv2

    polygon = [np.rint(points[:, ::-1]).astype(np.int32)]
    filled = cv2.fillPoly(np.zeros(shape, np.uint8), polygon, 1)
    inside = cv2.polylines(filled.copy(), polygon, True, 0)
    near, far = (
        cv2.dilate(filled, np.ones((3, 3), np.uint8), iterations=steps) for steps in (1, _RING_PIXELS)
    )
    return inside > 0, far > near


def seeds_from_result(labels: LabelMap, background: int) -> np.ndarray:
    """Seeds that hold an earlier result exactly in place: all of it, and a shell of background round it."""
    seeds = labels.array.astype(np.uint16)
    is_object = seeds != 0
    seeds[ndimage.maximum_filter(is_object, 2 * _SHELL_VOXELS + 1) & ~is_object] = background
    return seeds
