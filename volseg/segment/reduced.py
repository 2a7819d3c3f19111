"""A copy of a large volume that fits in memory."""

from typing import Any

import numpy as np

from volseg.blocks.options import block_options
from volseg.blocks.pyramid import reduced
from volseg.energy.blocks import block_shape
from volseg.grid import Grid
from volseg.volume import LabelMap, revised


def coarser(grid: Grid, factors: np.ndarray) -> Grid:
    """The grid whose voxels are blocks of `factors`, from the corner."""
    old_from_new = np.diag([*factors, 1.0])
    old_from_new[:3, 3] = (factors - 1) / 2
    return Grid(tuple(-(-np.array(grid.shape) // factors)), grid.world_from_index @ old_from_new, grid.source)


def reduce_volume(volume: Any, max_voxels: int | None = None) -> Any:
    """Make a copy of a scan or of labels that is small enough to look at and to work on.

    Parameters
    ----------
    volume : Volume or LabelMap
        Of any size.
    max_voxels : int, optional
        The most that the copy may have; by default 33 million.

    Returns
    -------
    Volume or LabelMap
        In memory, and in the same place. It is the finest level that fits of the file's pyramid; or else each
        voxel is the mean of a block, or the label in its middle. A volume that fits is returned as it is.
    """
    limit, grid, voxels = max_voxels or block_options.get().reduced, volume.grid, volume.voxels
    if grid.size <= limit and not volume.is_lazy:
        return volume
    for level, old_from_new in getattr(voxels, "levels", ()):
        own = Grid(level.shape[:3], grid.world_from_index @ old_from_new, grid.source)
        if own.size <= limit < grid.size:
            return revised(volume, array=level[:], grid=own)
    factors = block_shape(grid, limit)
    array = reduced(voxels, factors, isinstance(volume, LabelMap))
    return revised(volume, array=array, grid=coarser(grid, factors))
