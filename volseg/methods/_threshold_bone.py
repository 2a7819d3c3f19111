"""Whole bones from the voxels above a level: thin cortex closed, and marrow filled."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.compiled import kernel
from volseg.energy.neighbours import neighbour_offsets
from volseg.energy.paths import nearest_marks
from volseg.parallel import map_threads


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


@kernel
def _count_walled(
    wall: np.ndarray, step: np.ndarray, reach: int, steps_since: np.ndarray, counts: np.ndarray
) -> None:
    """Add 1 where `wall` lies within `reach` of a forward `step` behind. The rim is skipped."""
    depth, height, width = wall.shape
    for z in range(1, depth - 1):
        for y in range(1, height - 1):
            here, behind = steps_since[z, y, 1:-1], steps_since[z - step[0], y - step[1], 1 - step[2] :]
            walls, total = wall[z, y, 1:-1], counts[z, y, 1:-1]
            # A slanted step goes by way of faces, or it would slip through a thin wall.
            first, second = wall[z - step[0], y, 1:-1], wall[z - step[0], y - step[1], 1:-1]
            for x in range(width - 2):
                here[x] = 0 if walls[x] | first[x] | second[x] else min(behind[x], 254) + 1
            for x in range(width - 2):
                total[x] += here[x] <= reach


def _enclosure(wall: np.ndarray, spacing: np.ndarray, reach: float) -> np.ndarray:
    """The share of the directions from each voxel in which a `wall` lies within `reach` millimetres."""
    steps = neighbour_offsets(26, wall.shape)

    def count(sign: int) -> np.ndarray:
        walls = np.pad(wall[::sign, ::sign, ::sign], 1)
        counts, steps_since = np.zeros(walls.shape, np.uint8), np.full(walls.shape, 255, np.uint8)
        for step in steps:
            _count_walled(
                walls, step, min(254, int(reach / np.linalg.norm(step * spacing))), steps_since, counts
            )
        return counts[1:-1, 1:-1, 1:-1][::sign, ::sign, ::sign]

    return np.add(*map_threads(count, (1, -1))) / np.float32(2 * len(steps))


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
    enclosed = _enclosure(wall, spacing, tuning.marrow_reach)
    enclosed = ndimage.uniform_filter(np.where(wall, np.float32(1), enclosed), 3) > tuning.marrow_enclosure
    return wall | (enclosed & (values > tuning.air_level))
