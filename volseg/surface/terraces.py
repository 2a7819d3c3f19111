"""Turns the flat steps of a voxel surface into slopes.

A terrace is a connected patch of vertices whose edges all point the same way. At its rim the surface
either falls to the layer below or rises to the one above, and each vertex is set between those two heights by
its distances to them. This takes one pass however wide the terrace is, where smoothing would take hundreds.
"""

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.surface.cubes import Crossings
from volseg.surface.rings import Rings
from volseg.surface.vectors import dot, minus, row


@kernel
def _number_terraces(
    starts: np.ndarray, neighbours: np.ndarray, axes: np.ndarray, signs: np.ndarray, terraces: np.ndarray
) -> None:
    """Fill `terraces`, which starts as -1."""
    stack, count = np.empty(len(axes), np.uint32), 0
    for first in range(len(axes)):
        if terraces[first] >= 0:
            continue
        terraces[first], stack[0], top = count, first, 1
        while top:
            top -= 1
            vertex = stack[top]
            for slot in range(starts[vertex], starts[vertex + 1]):
                other = neighbours[slot]
                if terraces[other] < 0 and axes[other] == axes[first] and signs[other] == signs[first]:
                    terraces[other], stack[top] = count, other
                    top += 1
        count += 1


@kernel
def _find_rims(
    starts: np.ndarray,
    neighbours: np.ndarray,
    axes: np.ndarray,
    voxels: np.ndarray,
    rising: bool,
    rim: np.ndarray,
) -> None:
    """Give each vertex that is next to a rise, or to a fall, a neighbour on it."""
    for vertex in range(len(axes)):
        axis = axes[vertex]
        for slot in range(starts[vertex], starts[vertex + 1]):
            other = neighbours[slot]
            if axes[other] != axis and (voxels[other, axis] != voxels[vertex, axis]) == rising:
                rim[vertex] = other


@kernel
def _spread_rims(
    starts: np.ndarray,
    neighbours: np.ndarray,
    axes: np.ndarray,
    points: np.ndarray,
    rim: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Pass the nearest rim vertex inward, and lower `squares` to its squared distance in the plane."""
    queue, head, tail = np.empty(len(axes), np.uint32), 0, 0
    for vertex in range(len(axes)):
        if rim[vertex] >= 0:
            queue[tail] = vertex
            tail += 1
    while head < tail:
        vertex = queue[head]
        head += 1
        axis, source = axes[vertex], rim[vertex]
        gap = minus(row(points, source), row(points, vertex))
        for slot in range(starts[vertex], starts[vertex + 1]):
            other = neighbours[slot]
            if axes[other] != axis:
                continue
            if rim[other] < 0:
                rim[other], queue[tail] = source, other
                tail += 1
                continue
            offered = minus(row(points, rim[other]), row(points, vertex))
            if dot(offered, offered) < dot(gap, gap):
                gap, rim[vertex] = offered, rim[other]
        squares[vertex] = min(squares[vertex], dot(gap, gap) - gap[axis] ** 2)


def slope_fractions(crossings: Crossings, rings: Rings, spacing: np.ndarray, reach: float) -> np.ndarray:
    """How far along its edge each vertex belongs. A terrace keeps a mean near a half, and so its volume."""
    graph = rings.starts, rings.neighbours, crossings.axes
    spacing = (spacing / spacing.min()).astype(np.float32)
    points = crossings.positions(np.float32(0.5)) * spacing

    def distances(rising: bool) -> np.ndarray:
        rim, squares = np.full(len(points), -1, np.int32), ((reach * spacing) ** 2).take(crossings.axes)
        _find_rims(*graph, crossings.voxels, rising, rim)
        _spread_rims(*graph, points, rim, squares)
        return np.sqrt(squares.clip(0.25))

    def numbers() -> np.ndarray:
        terraces = np.full(len(points), -1)
        _number_terraces(*graph, crossings.signs, terraces)
        return terraces

    to_fall, to_rise, terraces = map_threads(
        lambda work: work(), [lambda: distances(False), lambda: distances(True), numbers]
    )
    means = np.bincount(terraces, to_fall / (to_fall + to_rise)) / np.bincount(terraces)
    to_fall *= ((1 - means) / means).astype(np.float32).take(terraces)
    return to_fall / (to_fall + to_rise)
