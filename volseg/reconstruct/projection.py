"""Between points and pixels, inside kernels."""

import numpy as np

from volseg.compiled import kernel
from volseg.surface.vectors import Vector

# For what only kernels call: inlined, and quicker to compile without a way in from Python.
helper = kernel(fastmath=True, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@helper
def project(projections: np.ndarray, view: int, point: Vector) -> Vector:
    """The column, row and depth of a point."""
    p, (z, y, x) = projections, point
    depth = p[view, 2, 0] * z + p[view, 2, 1] * y + p[view, 2, 2] * x + p[view, 2, 3]
    column = p[view, 0, 0] * z + p[view, 0, 1] * y + p[view, 0, 2] * x + p[view, 0, 3]
    row = p[view, 1, 0] * z + p[view, 1, 1] * y + p[view, 1, 2] * x + p[view, 1, 3]
    return column / depth, row / depth, depth


@helper
def interpolate(picture: np.ndarray, column: float, row: float) -> tuple[float, float, float]:
    """The value between pixels, and its change per column and per row. The point must be in the picture."""
    r, c = np.uint32(row), np.uint32(column)
    upper, lower = picture[r, c + 1] - picture[r, c], picture[r + 1, c + 1] - picture[r + 1, c]
    down = picture[r + 1, c] - picture[r, c] + (lower - upper) * (column - c)
    return picture[r, c] + upper * (column - c) + down * (row - r), upper + (lower - upper) * (row - r), down


@helper
def unproject(rays: np.ndarray, column: int, row: int, depth: float) -> Vector:
    """The point at a depth on a pixel's ray. `rays` is the matrix of `Photos.rays`."""
    return (
        rays[0, 3] + depth * (rays[0, 0] * column + rays[0, 1] * row + rays[0, 2]),
        rays[1, 3] + depth * (rays[1, 0] * column + rays[1, 1] * row + rays[1, 2]),
        rays[2, 3] + depth * (rays[2, 0] * column + rays[2, 1] * row + rays[2, 2]),
    )


@helper
def nearest_voxel(point: Vector, shape: tuple[int, ...]) -> tuple[int, int, int]:
    z, y, x = int(point[0] + 0.5), int(point[1] + 0.5), int(point[2] + 0.5)
    return min(max(z, 0), shape[0] - 1), min(max(y, 0), shape[1] - 1), min(max(x, 0), shape[2] - 1)


@helper
def in_picture(picture: np.ndarray, column: float, row: float, depth: float) -> bool:
    """Whether a projected point is in front of the camera and has four pixels round it."""
    return depth > 0 and 0 <= column < picture.shape[-1] - 1 and 0 <= row < picture.shape[-2] - 1
