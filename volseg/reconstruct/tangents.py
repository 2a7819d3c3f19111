"""A closed mesh near each vertex: its normal, tangents and curvature, and smoothing along the tangents."""

from typing import NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges
from volseg.reconstruct.projection import helper
from volseg.surface.rings import Rings
from volseg.surface.vectors import Vector, cross, dot, minus, plus, row, times


class RelaxOptions(NamedTuple):
    slide: float = 0.7  # The share of the way to the middle of its neighbours that a vertex goes.
    folded: float = 0.1  # The cosine between neighbours' normals below which the surface is folded.
    unfolding_passes: int = 5  # Of Laplacian smoothing on folds.


class Surface(NamedTuple):
    """A mesh's sorted `rings`, its vertices, and its shape near each.

    A vertex's umbrella vector leads to the mean of its neighbours. `heights` and `sideways` are its parts.
    """

    rings: Rings
    points: np.ndarray
    frames: np.ndarray  # (n, 3, 3): the unit normal and two tangents.
    heights: np.ndarray  # (n,) along the normal, which measures mean curvature.
    sideways: np.ndarray  # (n, 3)


def surface_of(rings: Rings, points: np.ndarray) -> Surface:
    frames, heights = np.empty((len(points), 3, 3), np.float32), np.empty(len(points), np.float32)
    surface = Surface(rings, points, frames, heights, np.empty(points.shape))
    map_ranges(_measure, len(points), surface)
    return surface


def relax(rings: Rings, points: np.ndarray, options: RelaxOptions) -> np.ndarray:
    """Slide the vertices within the surface towards regular triangles, and smooth away any folds."""
    surface = surface_of(rings, points)
    slid = points + options.slide * surface.sideways
    _unfold(rings, surface.frames, slid, options)
    return slid


@helper
def axis_of(frames: np.ndarray, v: int, which: int) -> Vector:
    return frames[v, which, 0], frames[v, which, 1], frames[v, which, 2]


@kernel(fastmath=True)
def _measure(first: int, last: int, surface: Surface) -> None:
    (starts, neighbours, following), points, frames, heights, sideways = surface
    for v in range(first, last):
        normal = total = (0.0, 0.0, 0.0)
        for edge in range(starts[v], starts[v + 1]):
            spoke = minus(row(points, neighbours[edge]), row(points, v))
            normal = plus(normal, cross(spoke, minus(row(points, following[edge]), row(points, v))))
            total = plus(total, spoke)
        size = np.sqrt(dot(normal, normal))  # A collapsed ring has none, and faces no way in particular.
        normal = (0.0, 0.0, 1.0) if size < 1e-10 else times(normal, 1 / size)
        tangent = cross(normal, (0.0, 0.0, 1.0) if abs(normal[2]) < 0.7 else (1.0, 0.0, 0.0))
        tangent = times(tangent, 1 / np.sqrt(dot(tangent, tangent)))
        for which, direction in enumerate((normal, tangent, cross(normal, tangent))):
            frames[v, which, 0], frames[v, which, 1], frames[v, which, 2] = direction
        umbrella = times(total, 1 / (starts[v + 1] - starts[v]))
        heights[v] = height = dot(umbrella, normal)
        sideways[v, 0], sideways[v, 1], sideways[v, 2] = minus(umbrella, times(normal, height))


@kernel(fastmath=True)
def _unfold(rings: Rings, frames: np.ndarray, points: np.ndarray, options: RelaxOptions) -> None:
    """Where the surface doubles back within one edge, left alone, it would grow into a knot."""
    (starts, ends, _), folded = rings, np.zeros(len(points), np.bool_)
    for v in range(len(points)):
        for edge in range(starts[v], starts[v + 1]):
            folded[v] |= dot(axis_of(frames, v, 0), axis_of(frames, ends[edge], 0)) < options.folded
    for _ in range(options.unfolding_passes):
        for v in range(len(points)):
            for axis in range(3 if folded[v] else 0):
                total = 0.0
                for edge in range(starts[v], starts[v + 1]):
                    total += points[ends[edge], axis]
                points[v, axis] = total / (starts[v + 1] - starts[v])
