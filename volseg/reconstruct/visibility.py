"""Which parts of a mesh a camera sees clearly."""

import numpy as np

from volseg.camera import Camera

# A point is hidden if it lies this many pixel widths behind the depth map. It is also the tangent of the
# greatest slant that is not taken for an occluding edge.
HIDDEN_BEHIND = 5.0


def away_from_edges(depth: np.ndarray, camera: Camera, margin: int) -> np.ndarray:
    """Which pixels of a depth map are on the mesh, and over `margin` pixels from an occluding edge."""
    import cv2

    square = np.ones((2 * margin + 1,) * 2, np.uint8)
    greatest_ratio = 1 + 2 * margin * HIDDEN_BEHIND / camera.focal_length
    return cv2.dilate(depth, square) / greatest_ratio < cv2.erode(depth, square)
