"""What the sketch's and the band's boundary terms share."""

import numpy as np

from volseg.cut import HEAVIEST_EDGE, crofton_weights, forward_offsets

EDGE_FLOOR = 0.1  # Even the sharpest edge costs this share of a flat one.


def offsets_within(connectivity: int, shape: tuple[int, ...]) -> np.ndarray:
    """The forward offsets that do not step off a picture, whichever its thin axis is."""
    offsets = forward_offsets(connectivity)
    return offsets[(np.abs(offsets) < shape).all(axis=1)]


def edge_areas(offsets: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The surface that an edge at each offset stands for, divided by a voxel's volume."""
    return crofton_weights(offsets, spacing) / spacing[offsets.any(axis=0)].prod()


def whole_unit(areas: np.ndarray) -> float:
    """The largest factor by which edges of these areas may be multiplied before they are rounded."""
    return float((HEAVIEST_EDGE - 1) / (areas.max() * (1 + EDGE_FLOOR)))
