"""Which mark is nearest to each voxel, along paths that stay within a region."""

import heapq

import numpy as np

from volseg.compiled import kernel
from volseg.energy.neighbours import neighbour_offsets


def padded_steps(shape: tuple[int, ...], connectivity: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps (n, 3) to all neighbours in a grid, and their flat strides once it is padded by a voxel."""
    half = neighbour_offsets(connectivity, shape)
    steps = np.r_[half, -half]
    return steps, steps @ [(shape[1] + 2) * (shape[2] + 2), shape[2] + 2, 1]


@kernel
def _spread(
    slowness: np.ndarray, strides: np.ndarray, lengths: np.ndarray, owners: np.ndarray, distances: np.ndarray
) -> None:
    front = [(np.float32(0), voxel) for voxel in np.flatnonzero(owners)]
    while front:
        distance, voxel = heapq.heappop(front)
        if distance > distances[voxel]:
            continue
        for k in range(len(strides)):
            there = voxel + strides[k]
            farther = distance + lengths[k] * slowness[there]
            if farther < distances[there]:
                distances[there], owners[there] = farther, owners[voxel]
                heapq.heappush(front, (farther, there))


def nearest_marks(
    marks: np.ndarray, slowness: np.ndarray, spacing: np.ndarray, connectivity: int
) -> tuple[np.ndarray, np.ndarray]:
    """Spread marks along the quickest paths (Dijkstra).

    Parameters
    ----------
    marks
        (z, y, x) labels up to 255, and 0 where unmarked.
    slowness
        (z, y, x) the time for each unit of length; infinity bars the way.
    spacing
        The voxel's sides, z, y, x.
    connectivity
        As for `neighbour_offsets`.

    Returns
    -------
    owners, times : ndarray
        (z, y, x) the first label to arrive, or 0 if none does, and when.
    """
    steps, strides = padded_steps(marks.shape, connectivity)
    lengths = np.linalg.norm(steps * spacing, axis=1).astype(np.float32)
    owners = np.pad(marks.astype(np.uint8, order="C"), 1)
    times = np.where(owners, np.float32(0), np.float32(np.inf))
    slowness = np.pad(slowness.astype(np.float32, copy=False), 1, constant_values=np.inf)
    _spread(slowness.ravel(), strides, lengths, owners.ravel(), times.ravel())
    return owners[1:-1, 1:-1, 1:-1], times[1:-1, 1:-1, 1:-1]
