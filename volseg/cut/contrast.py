"""Edges that are cheap to cut where the image changes (Boykov and Jolly 2001)."""

import numpy as np
from numpy.typing import ArrayLike

from volseg.compiled import kernel
from volseg.cut.offsets import checked_offsets
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.parallel import map_ranges


@kernel
def _fill_differences(
    start: int, stop: int, channels: np.ndarray, offsets: np.ndarray, squares: np.ndarray, totals: np.ndarray
) -> None:
    depth, height, width, count = channels.shape
    for row in range(start, stop):
        z, y = row // height, row % height
        for k in range(len(offsets)):
            other_z, other_y, dx = z + offsets[k, 0], y + offsets[k, 1], offsets[k, 2]
            out = squares[k, z, y]
            for x in range(width):
                out[x] = np.inf
            if not (0 <= other_z < depth and 0 <= other_y < height):
                continue
            here, there = channels[z, y], channels[other_z, other_y]
            total = 0.0
            for x in range(max(0, -dx), min(width, width - dx)):
                square = np.float32(0)
                for channel in range(count):
                    step = here[np.uintp(x), channel] - there[np.uintp(x + dx), channel]
                    square += step * step
                out[np.uintp(x)] = square
                total += float(square)
            totals[row] += total


def _fade(start: int, stop: int, squares: np.ndarray, rate: float) -> None:
    part = squares[start:stop]
    with np.errstate(over="ignore"):
        np.exp(np.multiply(part, np.float32(-rate), out=part), out=part)


def contrast_weights(channels: np.ndarray, offsets: ArrayLike, *, sigma: float | None = None) -> np.ndarray:
    """exp(-|Ip - Iq|^2 / (2 sigma^2)) for each voxel p and its neighbour q at each offset.

    `channels` is (z, y, x, channel) and finite. The result is float32 (offset, z, y, x), and 0 where q is off
    the grid. By default sigma^2 is the mean of |Ip - Iq|^2 over all those pairs.
    """
    if sigma is not None and not 0 < sigma < np.inf:
        raise InputError(f"Sigma must be a positive number, not {sigma}.")
    steps, shape = checked_offsets(offsets, 3), channels.shape[:3]
    require_memory(
        4 * (len(steps) * channels[..., 0].size + channels.size),
        "Weighing the edges",
        "Crop or shrink the image, or use fewer neighbours.",
    )
    squares = np.empty((len(steps), *shape), np.float32)
    totals = np.zeros(shape[0] * shape[1])  # One a row, so that their sum does not depend on the threads.
    map_ranges(
        _fill_differences, len(totals), np.ascontiguousarray(channels, np.float32), steps, squares, totals
    )
    pairs = np.maximum(shape - np.abs(steps), 0).prod(axis=1).sum()
    variance = sigma**2 if sigma else totals.sum() / max(pairs, 1) or 1.0
    map_ranges(_fade, squares.size, squares.reshape(-1), np.clip(0.5 / variance, 1e-37, 1e37))
    return squares
