"""Thin-plate fairing: the moves along a mesh's normals that meet given equations with the least bending."""

from typing import Any, NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges, map_threads
from volseg.reconstruct.projection import helper
from volseg.reconstruct.tangents import Surface, axis_of
from volseg.surface.vectors import dot, minus, row

_PART_SIZE, _MOST_PARTS = 40_000, 4  # Vertices, and parts of a mesh that threads share.


class RulingOptions(NamedTuple):
    weight: float = 150.0  # Of a squared radian of tilt along a direction in which the surface is straight.
    straight: float = 0.027  # Radians: the normals' deviation along a direction at which that has halved.
    passes: int = 20  # Of averaging over neighbours. They set the width of the window.


def ruling_equations(surface: Surface, options: RulingOptions) -> np.ndarray:
    """(n, 2, 3): normal equations in the slopes, which straighten what is nearly straight in some direction.

    They lower the log determinant of the normals' second moments in a window. Unlike bending, that costs a
    plane, a bore, an edge or a corner between two walls nothing, and a bulge on any of them much.
    """
    from scipy.sparse import csr_array

    valence, frames = np.diff(surface.rings.starts).astype(int), surface.frames
    shares = np.repeat(1 / valence, valence).astype(np.float32)
    mean = csr_array((shares, surface.rings.neighbours, surface.rings.starts))

    def averaged(matrices: np.ndarray, passes: int) -> np.ndarray:
        for _ in range(passes):
            matrices = mean @ matrices.reshape(-1, 9)
        return matrices.reshape(-1, 3, 3)

    moments = averaged(frames[:, 0, :, None] * frames[:, :1] / options.straight**2, options.passes)
    straightness = averaged(np.linalg.inv(moments + np.eye(3, dtype=np.float32)), options.passes // 2)
    return options.weight * frames[:, 1:] @ straightness @ frames[:, (1, 2, 0)].transpose(0, 2, 1)


def fair(
    surface: Surface, system: np.ndarray, rigidity: np.ndarray, guess: np.ndarray, iterations: int
) -> np.ndarray:
    """The moves along the normals that best meet `system` while keeping `rigidity * heights**2` small.

    `system` (n, 3, 4) is normal equations in each vertex's move and that move's slopes along the tangents.
    The search starts along `guess`.
    """
    rings, count = surface.rings, len(surface.points)
    edges, valence = (
        np.empty((len(rings.neighbours), 3), np.float32),
        np.diff(rings.starts).astype(np.float32),
    )
    map_ranges(_edge_weights, count, surface, rings.preceding(), edges)
    plate = (rigidity / valence**2).astype(np.float32)
    problem = rings.starts, rings.neighbours, edges, system, plate
    # The parts are set by the mesh and not by the threads, so that sums always round alike.
    forces = np.empty((min(_MOST_PARTS, 2 ** (count // _PART_SIZE)), count), np.float32)

    def resist(moves: np.ndarray) -> np.ndarray:
        map_threads(lambda part: _resist(part, len(forces), problem, moves, forces[part]), range(len(forces)))
        return forces.sum(axis=0)

    residual, moves, direction = np.zeros((3, count), np.float32)
    _apply_loads(problem, -plate * valence * surface.heights, residual)
    diagonal = system[:, 0, 0] + 0.5 * (system[:, 1, 1] + system[:, 2, 2]) + plate * valence * (valence + 1)
    _advance(guess, resist(guess), moves, residual)
    scale, previous = 1 / diagonal, 1.0
    for _ in range(iterations):  # Conjugate gradients, scaled by an estimate of the diagonal.
        previous = _turn(residual, scale, previous, direction)
        _advance(direction, resist(direction), moves, residual)
    return moves


@kernel(fastmath=True)
def _edge_weights(first: int, last: int, surface: Surface, preceding: np.ndarray, edges: np.ndarray) -> None:
    """What moving each neighbour adds to the two slopes at a vertex (Green's theorem) and to its height."""
    (starts, neighbours, following), points, frames, _, _ = surface
    for v in range(first, last):
        squares = 0.0
        for edge in range(starts[v], starts[v + 1]):
            chord = minus(row(points, following[edge]), row(points, preceding[edge]))
            edges[edge, 0] = dot(chord, axis_of(frames, v, 2))
            edges[edge, 1] = -dot(chord, axis_of(frames, v, 1))
            squares += edges[edge, 0] ** 2 + edges[edge, 1] ** 2
        twice_area = squares / np.sqrt(12) + 0.1  # Exact for a regular ring, and safe for a folded one.
        for edge in range(starts[v], starts[v + 1]):
            edges[edge, 0] /= twice_area
            edges[edge, 1] /= twice_area
            edges[edge, 2] = dot(axis_of(frames, v, 0), axis_of(frames, neighbours[edge], 0))


@kernel(fastmath=True)
def _apply_loads(problem: Any, moments: np.ndarray, forces: np.ndarray) -> None:
    starts, ends, edges, system, _ = problem
    for v in range(len(forces)):
        loads = system[v, 0, 3], system[v, 1, 3], system[v, 2, 3], moments[v]
        _spread(starts, ends, edges, v, loads, forces)


@kernel(fastmath=True)
def _resist(part: int, parts: int, problem: Any, moves: np.ndarray, forces: np.ndarray) -> None:
    """The forces with which one part of the surface resists `moves`."""
    starts, ends, edges, system, plate = problem
    forces.fill(0)
    for v in range(np.uint64(len(moves) * part // parts), np.uint64(len(moves) * (part + 1) // parts)):
        move = moves[v]
        first = second = bend = np.float32(0)
        for edge in range(starts[v], starts[v + 1]):
            other = moves[ends[edge]]
            first += edges[edge, 0] * other
            second += edges[edge, 1] * other
            bend += edges[edge, 2] * other - move
        loads = (
            system[v, 0, 0] * move + system[v, 0, 1] * first + system[v, 0, 2] * second,
            system[v, 1, 0] * move + system[v, 1, 1] * first + system[v, 1, 2] * second,
            system[v, 2, 0] * move + system[v, 2, 1] * first + system[v, 2, 2] * second,
            plate[v] * bend,
        )
        _spread(starts, ends, edges, v, loads, forces)


@helper
def _spread(
    starts: np.ndarray, ends: np.ndarray, edges: np.ndarray, v: int, loads: Any, forces: np.ndarray
) -> None:
    """Turn the force, two torques and bending moment at a vertex into forces on it and its neighbours."""
    force, first, second, bend = loads
    for edge in range(starts[v], starts[v + 1]):
        forces[ends[edge]] += edges[edge, 0] * first + edges[edge, 1] * second + edges[edge, 2] * bend
        force -= bend
    forces[v] += force


@kernel(fastmath=True)
def _turn(residual: np.ndarray, scale: np.ndarray, previous: float, direction: np.ndarray) -> float:
    size = 1e-30
    for v in range(len(scale)):
        size += residual[v] ** 2 * scale[v]
    for v in range(len(scale)):
        direction[v] = residual[v] * scale[v] + np.float32(size / previous) * direction[v]
    return size


@kernel(fastmath=True)
def _advance(direction: np.ndarray, response: np.ndarray, moves: np.ndarray, residual: np.ndarray) -> None:
    """Step to the least energy along `direction`."""
    fall, curvature = 0.0, 1e-30
    for v in range(len(moves)):
        fall += direction[v] * residual[v]
        curvature += direction[v] * response[v]
    for v in range(len(moves)):
        moves[v] += np.float32(fall / curvature) * direction[v]
        residual[v] -= np.float32(fall / curvature) * response[v]
