"""The finer voxels of a large volume, where its reduced copy is looked at closely."""

import numpy as np

from volseg.grid import Grid
from volseg.volume import Volume

_MOST_PIXELS = 2**20


def finer_slice(whole: Volume, copy: Grid, ends: np.ndarray) -> Volume | None:
    """The finest level that is quick to read, between two indices in one slice of `copy`."""
    for level, whole_from_level in [(whole.voxels, np.eye(4)), *whole.voxels.levels]:
        grid = Grid(level.shape[:3], whole.grid.world_from_index @ whole_from_level)
        reach = np.sort(grid.to_index(copy.to_world(ends)), axis=0).round(3)
        first, last = np.floor(reach + 0.5).clip(0, np.subtract(grid.shape, 1)).astype(int).tolist()
        box = tuple(slice(start, end + 1) for start, end in zip(first, last, strict=True))
        if grid.size > copy.size and grid.crop(box).size <= _MOST_PIXELS:
            return Volume(level[box], grid.crop(box))
    return None
