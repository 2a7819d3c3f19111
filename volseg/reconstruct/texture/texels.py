"""The kernels that paint texels, face by face.

A texel's `sums` are its weighted red, green and blue, and their weight; then the same for the brightness of
the chosen view alone. `layout` is the mesh's faces, their corners in the atlas, `Atlas.texels` and its width.
"""

from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.reconstruct.projection import helper, in_picture
from volseg.surface import vectors
from volseg.surface.atlas import corner_shares

_UNSEEN_WEIGHT = 1e-5


@helper
def _cubic(t: float) -> tuple[float, float, float, float]:
    """The weights of four pixels in a row, for a point `t` past the second (Keys 1981, a = -3/4)."""
    u = 1 - t
    return -0.75 * t * u * u, (1.25 * t - 2.25) * t * t + 1, (1.25 * u - 2.25) * u * u + 1, -0.75 * u * t * t


@helper
def _sample(image: np.ndarray, x: float, y: float) -> vectors.Vector:
    across, down = _cubic(x - int(x)), _cubic(y - int(y))
    red = green = blue = 0.0
    for i in range(4):
        row = np.uint32(min(max(int(y) + i - 1, 0), image.shape[0] - 1))
        for j in range(4):
            column, weight = np.uint32(min(max(int(x) + j - 1, 0), image.shape[1] - 1)), down[i] * across[j]
            red += weight * image[row, column, 0]
            green += weight * image[row, column, 1]
            blue += weight * image[row, column, 2]
    return red, green, blue


@helper
def _between(values: np.ndarray, column: int, ends: Any, shares: vectors.Vector) -> float:
    return vectors.dot(shares, (values[ends[0], column], values[ends[1], column], values[ends[2], column]))


@helper
def _within(shares: vectors.Vector) -> vectors.Vector:
    """Beside a face, weights and offsets are those at its edge."""
    kept = max(shares[0], 0.0), max(shares[1], 0.0), max(shares[2], 0.0)
    return vectors.times(kept, 1 / (kept[0] + kept[1] + kept[2]))


@kernel
def add_photograph(start: int, stop: int, layer: Any, layout: Any, sums: np.ndarray) -> None:
    """A vertex's `marks` are its pixel in the photograph and in `limits`, each times its depth; that depth;
    its two weights; and its offsets. All are linear across a face, which is too small for a lens to bend.
    """
    chosen, marks, image, gains, limits, trust = layer
    faces, corners, texels, starts, width = layout
    for face in chosen[start:stop]:
        ends = faces[face, 0], faces[face, 1], faces[face, 2]
        for slot in range(starts[face], starts[face + 1]):
            shares = corner_shares(corners, face, texels[slot] % width, texels[slot] // width)
            depth = _between(marks, 4, ends, shares)
            x, y = _between(marks, 0, ends, shares) / depth, _between(marks, 1, ends, shares) / depth
            column, row = _between(marks, 2, ends, shares) / depth, _between(marks, 3, ends, shares) / depth
            if not (0 <= x < image.shape[1] and 0 <= y < image.shape[0]):
                continue
            if (
                not in_picture(limits, column, row, depth)
                or depth > limits[int(row + 0.5), int(column + 0.5)]
            ):
                continue
            shares, trusted = _within(shares), trust[int(row + 0.5), int(column + 0.5)]
            weight, lead = (
                trusted * _between(marks, 5, ends, shares),
                trusted * _between(marks, 6, ends, shares),
            )
            colour = _sample(image, x, y)
            for channel in range(3):
                levelled = colour[channel] * gains[channel] + _between(marks, 7 + channel, ends, shares)
                sums[slot, channel] += weight * levelled
                sums[slot, 4] += lead * levelled / 3
            sums[slot, 3] += weight
            sums[slot, 5] += lead


@helper
def _detail(sums: np.ndarray, slot: int) -> float:
    """How much brighter the chosen view is than the mean. It fades where that view is hardly trusted."""
    mean = (sums[slot, 0] + sums[slot, 1] + sums[slot, 2]) / (3 * sums[slot, 3] + 1e-12)
    return (sums[slot, 4] - mean * sums[slot, 5]) / (sums[slot, 5] + 0.05 * sums[slot, 3] + _UNSEEN_WEIGHT)


@kernel
def measure_detail(start: int, stop: int, starts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    """The mean square, on each face, of what the chosen view has and the mean lacks."""
    for face in range(start, stop):
        for slot in range(starts[face], starts[face + 1]):
            squares[face] += _detail(sums, slot) ** 2 / (starts[face + 1] - starts[face])


@kernel
def finish(
    start: int, stop: int, marks: np.ndarray, layout: Any, sums: np.ndarray, colours: np.ndarray
) -> None:
    """A vertex's `marks` are its colour, for texels that no photograph shows, and its share of the detail."""
    faces, corners, texels, starts, width = layout
    for face in range(start, stop):
        ends = faces[face, 0], faces[face, 1], faces[face, 2]
        for slot in range(starts[face], starts[face + 1]):
            shares = _within(corner_shares(corners, face, texels[slot] % width, texels[slot] // width))
            detail = _detail(sums, slot) * _between(marks, 3, ends, shares)
            for channel in range(3):
                total = sums[slot, channel] + _UNSEEN_WEIGHT * _between(marks, channel, ends, shares)
                level = total / (sums[slot, 3] + _UNSEEN_WEIGHT) + detail
                colours[slot, channel] = min(max(level + 0.5, 0.0), 255.0)
