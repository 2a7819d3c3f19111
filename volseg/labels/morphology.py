"""Nearness to a mask, and its blur, on voxels of any shape. Both give a byte for each voxel."""

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges, map_threads

_SLACK = 1e-4  # Voxel sizes are rounded in headers, and 2 mm must still reach two voxels of 1 mm.
_FAR = np.float32(2)
_COLUMNS_AT_ONCE = 4096


@kernel
def _lower(target: np.ndarray, source: np.ndarray, cost: np.float32) -> None:
    for x in range(len(target)):
        through = source[x] + cost
        target[x] = through if through < target[x] else target[x]


@kernel
def _across_slices(
    mask: np.ndarray, kinds: np.ndarray, z: int, y: int, costs: np.ndarray, line: np.ndarray
) -> bool:
    """Each voxel's cost to the mask along z, in one row. Whether any is in reach."""
    found = False
    for other in range(max(0, z - len(costs) + 1), min(len(mask), z + len(costs))):
        if kinds[other, y]:
            if not found:
                line[:] = _FAR
            found, cost, source = True, costs[abs(other - z)], mask[other, y]
            for x in range(len(line)):
                through = cost if source[x] else _FAR
                line[x] = through if through < line[x] else line[x]
    return found


@kernel
def _spread(
    start: int, stop: int, mask: np.ndarray, kinds: np.ndarray, costs: tuple, out: np.ndarray
) -> None:
    """Squared distances add up over the axes, so each axis takes its own pass, within its reach."""
    height, width = mask.shape[1:]
    plane, reached = np.empty((height, width), np.float32), np.empty(height, np.bool_)
    line, final = np.empty(width, np.float32), np.empty(width, np.float32)
    for z in range(start, stop):
        for y in range(height):
            reached[y] = _across_slices(mask, kinds, z, y, costs[0], plane[y])
        for y in range(height):
            first, end, target = max(0, y - len(costs[1]) + 1), min(height, y + len(costs[1])), out[z, y]
            if kinds[z, y] == 2:
                target[:] = 255
            elif reached[first:end].any():
                line[:], final[:] = _FAR, _FAR
                for other in range(first, end):
                    if reached[other]:
                        _lower(line, plane[other], costs[1][abs(other - y)])
                for step in range(len(costs[2])):
                    _lower(final[step:], line, costs[2][step])
                    _lower(final[: width - step], line[step:], costs[2][step])
                for x in range(width):
                    level = np.int32(np.float32(255) - np.float32(254) * final[x])
                    target[x] = level if final[x] <= 1 else 0


def nearness(mask: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """255 in a boolean mask, falling to 1 on the ellipsoid of `radii` (voxels, z first), and 0 beyond."""
    mask, radii = np.ascontiguousarray(mask), np.maximum(radii, _SLACK) * (1 + _SLACK)
    costs = tuple(
        np.square(np.arange(int(min(radius + 1, size))) / radius).astype(np.float32)
        for radius, size in zip(radii, mask.shape, strict=True)
    )
    kinds = mask.any(axis=2).astype(np.uint8) + mask.all(axis=2)  # A row is empty, mixed or full.
    out = np.zeros(mask.shape, np.uint8)
    map_ranges(_spread, len(mask), mask, kinds, costs, out)
    return out


def blurred(mask: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """A boolean mask as 0 to 255, under a Gaussian of `sigmas` voxels. It goes on past the edge."""
    import cv2

    along_z, along_y, along_x = (
        cv2.getGaussianKernel(2 * int(min(3 * sigma + 0.5, size)) + 1, sigma, cv2.CV_32F)
        for sigma, size in zip(sigmas, mask.shape, strict=True)
    )
    source, out = mask.view(np.uint8).reshape(len(mask), -1), np.zeros(mask.shape, np.uint8)

    def blur(part: np.ndarray, across: np.ndarray, down: np.ndarray, target: np.ndarray) -> None:
        if part.any():
            target[...] = cv2.sepFilter2D(part, -1, across, down, borderType=cv2.BORDER_REPLICATE)

    strips = [
        np.s_[:, first : first + _COLUMNS_AT_ONCE] for first in range(0, source.shape[1], _COLUMNS_AT_ONCE)
    ]
    full = np.full(1, 255, np.float32)
    map_threads(lambda strip: blur(source[strip], full, along_z, out.reshape(source.shape)[strip]), strips)
    map_threads(lambda plane: blur(plane, along_x, along_y, plane), out)
    return out
