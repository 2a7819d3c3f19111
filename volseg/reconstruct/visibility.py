"""Which parts of a mesh a camera sees clearly, and how far apart the cameras stand."""

from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera


class VisibilityOptions(NamedTuple):
    # Pixel widths behind the depth map at which a point is hidden. It is also the tangent of the greatest
    # slant that is not taken for an occluding edge.
    tolerance: float = 5.0


def visible_depths(
    depth: np.ndarray, camera: Camera, margin: int, options: VisibilityOptions = VisibilityOptions()
) -> tuple[np.ndarray, np.ndarray]:
    """From a depth map, the greatest depth at which a point is visible in each pixel.

    Also returns which pixels are on the mesh and over `margin` pixels from an occluding edge.
    """
    square, slack = np.ones((2 * margin + 1,) * 2, np.uint8), options.tolerance / camera.focal_length
    clear = cv2.dilate(depth, square) / (1 + 2 * margin * slack) < cv2.erode(depth, square)
    return depth / max(1 - slack, 1e-9), clear


def angles_between(centres: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(n, n): the degrees between each two of `centres` (n, 3), seen from `target`."""
    directions = centres - target
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.degrees(np.arccos(np.clip(directions @ directions.T, -1, 1)))
