"""Coarse copies of an image, on which a first answer is cheap, and the way back to full size."""

from collections.abc import Sequence

import numpy as np

from volseg.compiled import kernel
from volseg.grid import Grid
from volseg.parallel import map_ranges


@kernel(fastmath=True)
def _average_runs(start: int, stop: int, values: np.ndarray, edges: np.ndarray, averages: np.ndarray) -> None:
    """Average values[outer, edges[cell]:edges[cell + 1], :], counting a voxel by its part in the run."""
    cells = averages.shape[1]
    for task in range(start, stop):
        outer, cell = task // cells, task % cells
        low, high, total = edges[cell], edges[cell + 1], averages[outer, cell]
        for voxel in range(int(low), int(np.ceil(high))):
            share, row = (
                np.float32((min(high, voxel + 1) - max(low, voxel)) / (high - low)),
                values[outer, voxel],
            )
            for inner in range(row.size):
                total[inner] += share * row[inner]


def block_means(voxels: np.ndarray, edges: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of each block. A voxel that a block's face passes through counts by its part inside.

    Parameters
    ----------
    voxels
        (z, y, x, channel).
    edges
        For z, y and x, where the blocks begin and end: rising floats, in voxels from the array's corner.

    Returns
    -------
    ndarray
        float32 (z, y, x, channel), an element for each block.
    """
    for axis, along in enumerate(edges):
        shape = voxels.shape
        runs = np.ascontiguousarray(voxels, np.float32).reshape(int(np.prod(shape[:axis])), shape[axis], -1)
        means = np.zeros((len(runs), len(along) - 1, runs.shape[2]), np.float32)
        map_ranges(_average_runs, len(runs) * means.shape[1], runs, along, means)
        voxels = means.reshape(*shape[:axis], -1, *shape[axis + 1 :])
    return voxels


def block_shape(grid: Grid, limit: int) -> np.ndarray:
    """The smallest block of voxels, near to a cube in space, of which the grid holds at most `limit`."""
    block, shape = np.ones(3, int), np.array(grid.shape)
    while np.prod(-(-shape // block)) > limit:
        sides = np.where(block < shape, block * grid.spacing, np.inf)
        block += sides <= 1.01 * sides.min()
    return block


def every(block: np.ndarray) -> tuple[slice, ...]:
    """Picks the first voxel of each block."""
    return tuple(slice(None, None, int(step)) for step in block)


def enlarged(array: np.ndarray, block: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Repeats each element of a 3D array over its block, to fill `shape`."""
    for axis in (2, 1, 0):
        array = array.take((np.arange(shape[axis]) // block[axis]).astype(int), axis, mode="clip")
    return array
