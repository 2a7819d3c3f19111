"""The minimum barrier distance (Strand et al. 2013), approximated by raster sweeps (Zhang et al. 2015)."""

import numpy as np

from volseg.compiled import kernel

_SWEEPS = 4


@kernel
def _extend(
    colours: np.ndarray, low: np.ndarray, high: np.ndarray, barriers: np.ndarray, before: int, voxel: int
) -> None:
    """Take the path to `before` one step on to `voxel`, if that gives it a lower barrier."""
    barrier = 0.0
    for channel in range(colours.shape[1]):
        value = colours[voxel, channel]
        barrier += max(high[before, channel], value) - min(low[before, channel], value)
    if barrier < barriers[voxel]:
        barriers[voxel] = barrier
        for channel in range(colours.shape[1]):
            low[voxel, channel] = min(low[before, channel], colours[voxel, channel])
            high[voxel, channel] = max(high[before, channel], colours[voxel, channel])


@kernel
def _sweep(
    colours: np.ndarray, low: np.ndarray, high: np.ndarray, barriers: np.ndarray, shape: np.ndarray, way: int
) -> None:
    for step in range(len(barriers)):
        voxel = step if way > 0 else len(barriers) - 1 - step
        stride = 1
        for axis in range(2, -1, -1):
            before = voxel - way * stride
            if 0 <= voxel // stride % shape[axis] - way < shape[axis] and barriers[before] < barriers[voxel]:
                _extend(colours, low, high, barriers, before, voxel)
            stride *= shape[axis]


def barrier_distance(channels: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """For each voxel, the least range of values on a path from a source, summed over the channels."""
    colours = channels.reshape(sources.size, -1)
    low, high, barriers = colours.copy(), colours.copy(), np.where(sources.ravel(), 0, np.inf)
    for sweep in range(_SWEEPS):
        _sweep(colours, low, high, barriers, np.array(sources.shape), (-1) ** sweep)
    return barriers.reshape(sources.shape)
