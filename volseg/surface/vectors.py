"""Three-vectors as tuples, which kernels keep in registers."""

import numpy as np

from volseg.compiled import kernel

Vector = tuple[float, float, float]

# Left unsaid, fastmath would come from whichever caller compiles first, and so would the rounding.
_exact = kernel(fastmath=False)


@_exact
def row(points: np.ndarray, index: int) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2]


@_exact
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@_exact
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@_exact
def times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@_exact
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_exact
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
