"""How far each voxel is walled in. Unlike filling holes, this is not undone by a gap in the wall."""

import numpy as np
from scipy import ndimage

from volseg.compiled import kernel
from volseg.energy.neighbours import neighbour_offsets
from volseg.parallel import map_threads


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


def enclosure(wall: np.ndarray, spacing: np.ndarray, reach: float) -> np.ndarray:
    """The share of the directions from each voxel in which a wall lies near.

    Parameters
    ----------
    wall
        (z, y, x) booleans.
    spacing
        The voxel's sides, z, y, x.
    reach
        How near, in the unit of `spacing`.

    Returns
    -------
    ndarray
        (z, y, x) float32, from 0 to 1: the mean over each voxel and its neighbours, a wall counting 1.
    """
    steps = neighbour_offsets(26, wall.shape)

    def count(sign: int) -> np.ndarray:
        walls = np.pad(wall[::sign, ::sign, ::sign], 1)
        counts, steps_since = np.zeros(walls.shape, np.uint8), np.full(walls.shape, 255, np.uint8)
        for step in steps:
            _count_walled(
                walls, step, min(254, int(reach / np.linalg.norm(step * spacing))), steps_since, counts
            )
        return counts[1:-1, 1:-1, 1:-1][::sign, ::sign, ::sign]

    shares = np.add(*map_threads(count, (1, -1))) / np.float32(2 * len(steps))
    return ndimage.uniform_filter(np.where(wall, np.float32(1), shares), 3)
