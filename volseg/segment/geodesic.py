"""Shortest-path distances over 26 neighbours, by raster sweeps."""

import numpy as np

from volseg.compiled import kernel
from volseg.energy.neighbours import neighbour_offsets
from volseg.parallel import map_ranges

_FAR = np.float32(1e18)

_ROUNDS = 2  # Each lets a path turn back once more.
# Nine lead to the next slice, three to the next row, and the last along the row.
_OFFSETS = neighbour_offsets(26)[::-1]
_TO_NEXT_SLICE, _TO_NEXT_ROW = 9, 12


@kernel(fastmath=True)
def _fill_steps(
    start: int,
    stop: int,
    steps: np.ndarray,
    features: np.ndarray,
    outside: np.ndarray,
    strides: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for k in range(start, stop):
        count = outside.size - strides[k]
        step = steps[k, :count]
        for p in range(count):
            step[p] = lengths[k] ** 2
        for feature in features:
            ahead = feature[strides[k] :]
            for p in range(count):
                step[p] += (feature[p] - ahead[p]) ** 2
        beyond = outside[strides[k] :]
        for p in range(count):
            step[p] = np.sqrt(step[p]) + outside[p] + beyond[p]


@kernel(fastmath=True, inline="always")
def _relax(
    distance: np.ndarray, steps: np.ndarray, start: int, count: int, stride: int, forward: bool
) -> None:
    """Shorten `count` voxels from `start` by way of their neighbours one `stride` before or after."""
    other = start - stride if forward else start + stride
    here, there, step = distance[start : start + count], distance[other:], steps[min(start, other) :]
    for p in range(count):
        here[p] = min(here[p], there[p] + step[p])


@kernel(fastmath=True)
def _sweep(
    distance: np.ndarray, steps: np.ndarray, strides: np.ndarray, shape: tuple[int, int, int], forward: bool
) -> None:
    depth, height, width = shape
    for turn in range(1, depth - 1):
        first = (turn if forward else depth - 1 - turn) * height * width
        for k in range(_TO_NEXT_SLICE):
            _relax(distance, steps[k], first + width + 1, (height - 2) * width - 2, strides[k], forward)
        for row_turn in range(1, height - 1):
            start = first + (row_turn if forward else height - 1 - row_turn) * width + 1
            for k in range(_TO_NEXT_SLICE, _TO_NEXT_ROW):
                _relax(distance, steps[k], start, width - 2, strides[k], forward)
            row, along = distance[start : start + width - 2], steps[_TO_NEXT_ROW, start - 1 :]
            reached = _FAR
            for turn_in_row in range(row.size):
                x = np.uint64(turn_in_row if forward else row.size - 1 - turn_in_row)
                reached = min(row[x], reached + along[x + np.uint64(not forward)])
                row[x] = reached


class Metric:
    """Path lengths on a grid, a step costing sqrt(length^2 + |change in features|^2)."""

    def __init__(self, features: np.ndarray, spacing: np.ndarray) -> None:
        """`features` is (channel, z, y, x), and `spacing` the length of a step along each axis."""
        padded = np.pad(features.astype(np.float32, copy=False), [(0, 0), (1, 1), (1, 1), (1, 1)])
        self._shape = padded.shape[1:]
        outside = np.pad(np.zeros(features.shape[1:], np.float32), 1, constant_values=_FAR).ravel()
        self._strides = _OFFSETS @ [self._shape[1] * self._shape[2], self._shape[2], 1]
        self._steps = np.zeros((len(_OFFSETS), outside.size), np.float32)
        lengths = np.linalg.norm(_OFFSETS * spacing, axis=1).astype(np.float32)
        rows = padded.reshape(len(padded), outside.size)
        map_ranges(_fill_steps, len(_OFFSETS), self._steps, rows, outside, self._strides, lengths)

    def distance_from(self, starts: np.ndarray) -> np.ndarray:
        """The least of a voxel's value in `starts` plus the path from it. Paths start where it is finite."""
        distance = np.pad(np.minimum(starts, _FAR, dtype=np.float32), 1, constant_values=_FAR)
        for forward in (True, False) * _ROUNDS if starts.min() < _FAR else ():
            _sweep(distance.ravel(), self._steps, self._strides, self._shape, forward)
        return distance[1:-1, 1:-1, 1:-1].copy()
