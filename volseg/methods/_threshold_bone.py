"""Whole bones from the voxels above a level: thin cortex closed, and marrow filled."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.energy.enclosure import enclosure
from volseg.energy.paths import nearest_marks


@dataclass(frozen=True)
class BoneTuning:
    """The constants that make bones whole. Each one's unit stands first in its comment."""

    denoising: float = 0.7  # mm.
    cortex_level: float = 100  # HU. Cortex thinner than a voxel is diluted to this...
    cortex_rise: float = 60  # ...HU above what lies on both sides of it...
    cortex_radius: float = 2  # ...mm away.
    cortex_reach: float = 15  # mm from clear bone. Farther, a faint line is more likely a vessel.
    marrow_reach: float = 35  # mm. More than the width of a bone, and less than that of a skull.
    marrow_enclosure: float = 0.88  # Share of directions with bone. The spinal canal and discs have fewer.
    air_level: float = -300  # HU. Sinuses stay open.


def whole_bones(values: np.ndarray, clear: np.ndarray, spacing: np.ndarray, tuning: BoneTuning) -> np.ndarray:
    """The `clear` bone of a CT, the faint cortex that continues it, and the marrow that the two enclose."""
    smooth = ndimage.gaussian_filter(values, tuning.denoising / spacing, truncate=2)
    window = 2 * np.maximum(1, np.rint(tuning.cortex_radius / spacing)).astype(int) + 1
    is_ridge = smooth - ndimage.grey_opening(smooth, tuple(window)) > tuning.cortex_rise
    faint = is_ridge & (np.minimum(smooth, values) > tuning.cortex_level) & ~clear
    # Only the bone beside faint voxels need start a path.
    starts = clear & ndimage.maximum_filter(faint, 3)
    _, away = nearest_marks(starts, np.where(faint, np.float32(1), np.float32(np.inf)), spacing, 26)
    wall = clear | (away <= tuning.cortex_reach)
    enclosed = enclosure(wall, spacing, tuning.marrow_reach) > tuning.marrow_enclosure
    return wall | (enclosed & (values > tuning.air_level))
