"""Moves a mesh's vertices along their normals as they are pulled and tilted, while it bends like a plate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges, map_threads
from volseg.reconstruct.photos import helper

_SLIDE = 0.7  # Of the way to the middle of a vertex's neighbours.
_FOLDED = 0.1  # The cosine between neighbours' normals.
_UNFOLDING_PASSES = 5
_PART_SIZE, _MOST_PARTS = 40_000, 4


@dataclass(frozen=True, eq=False)
class Rings:
    """The edges out of each vertex v of a closed mesh, numbered from `starts[v]` up to `starts[v + 1]`.

    `ends` gives each edge's far vertex, and `wings` the third corners of the faces to its left and right.
    """

    starts: np.ndarray
    ends: np.ndarray
    wings: np.ndarray

    @classmethod
    def of(cls, faces: np.ndarray) -> "Rings":
        here, ahead, behind = (np.roll(faces, -turn, axis=1).ravel().astype(np.int64) for turn in range(3))
        left, right = np.argsort(here << 32 | ahead), np.argsort(here << 32 | behind)
        arrays = np.append(0, np.cumsum(np.bincount(here))), ahead[left], [behind[left], ahead[right]]
        return cls(*(np.array(array, np.uint32) for array in arrays))

    def shape_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each vertex's unit normal and two tangents (n, 3, 3), and bulge (its neighbours' height)."""
        return self._measured(points)[:2]

    def relax(self, points: np.ndarray) -> np.ndarray:
        """Slide the vertices within the surface towards regular triangles, and smooth away any folds."""
        frames, _, slid = self._measured(points)
        _unfold(self.starts, self.ends, frames, slid)
        return slid

    def _measured(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = len(points)
        results = np.empty((count, 3, 3), np.float32), np.empty(count, np.float32), np.empty((count, 3))
        map_ranges(_measure, count, self.starts, self.ends, self.wings, points, *results)
        return results

    def bend(
        self,
        points: np.ndarray,
        frames: np.ndarray,
        pull: np.ndarray,
        bulges: np.ndarray,
        rigidity: np.ndarray,
        guess: np.ndarray,
        iterations: int,
    ) -> np.ndarray:
        """The moves along the normals that best meet `pull` while keeping `rigidity * bulges**2` small.

        `pull` (n, 3, 4) holds normal equations in each vertex's move and that move's slopes along the
        tangents. The search starts along `guess`.
        """
        edges = np.empty((len(self.ends), 3), np.float32)
        map_ranges(_edge_weights, len(points), self.starts, self.ends, self.wings, points, frames, edges)
        valence = np.diff(self.starts).astype(np.float32)
        plate = (rigidity / valence**2).astype(np.float32)
        graph = self.starts, self.ends, edges
        residual, moves, direction = np.zeros((3, len(points)), np.float32)
        _apply_loads(graph, pull, (-plate * valence * bulges).astype(np.float32), residual)
        scale = 1 / (pull[:, 0, 0] + 0.5 * (pull[:, 1, 1] + pull[:, 2, 2]) + plate * valence * (valence + 1))
        resist = _resistance(graph, pull, plate)
        _advance(guess, resist(guess), moves, residual)
        previous = 1.0
        for _ in range(iterations):  # Conjugate gradients, scaled by an estimate of the diagonal.
            previous = _turn(residual, scale, previous, direction)
            _advance(direction, resist(direction), moves, residual)
        return moves


def _resistance(graph: Any, pull: np.ndarray, plate: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From moves to the forces with which the surface resists them."""
    # The parts are set by the mesh and not by the threads, so that sums always round alike.
    count = len(plate)
    parts = min(_MOST_PARTS, 2 ** int(count // _PART_SIZE))
    forces = np.empty((parts, count), np.float32)

    def resist(moves: np.ndarray) -> np.ndarray:
        def fill(part: int) -> None:
            _resist(
                count * part // parts, count * (part + 1) // parts, graph, pull, plate, moves, forces[part]
            )

        map_threads(fill, range(parts))
        return forces.sum(axis=0)

    return resist


@kernel(fastmath=True)
def _measure(
    first: int,
    last: int,
    starts: np.ndarray,
    ends: np.ndarray,
    wings: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    bulges: np.ndarray,
    slid: np.ndarray,
) -> None:
    for v in range(first, last):
        n0 = n1 = n2 = s0 = s1 = s2 = 0.0
        for edge in range(starts[v], starts[v + 1]):
            a0, a1, a2 = _between(points, v, ends[edge])
            b0, b1, b2 = _between(points, v, wings[0, edge])
            n0, n1, n2 = n0 + a1 * b2 - a2 * b1, n1 + a2 * b0 - a0 * b2, n2 + a0 * b1 - a1 * b0
            s0, s1, s2 = s0 + a0, s1 + a1, s2 + a2
        if n0**2 + n1**2 + n2**2 < 1e-20:
            n2 = 1.0  # A collapsed ring faces no way in particular.
        length, count = np.sqrt(n0**2 + n1**2 + n2**2), starts[v + 1] - starts[v]
        n0, n1, n2 = n0 / length, n1 / length, n2 / length
        t0, t1, t2 = (n1, -n0, 0.0) if abs(n2) < 0.7 else (0.0, n2, -n1)
        length = np.sqrt(t0**2 + t1**2 + t2**2)
        t0, t1, t2 = t0 / length, t1 / length, t2 / length
        frames[v, 0, 0], frames[v, 0, 1], frames[v, 0, 2] = n0, n1, n2
        frames[v, 1, 0], frames[v, 1, 1], frames[v, 1, 2] = t0, t1, t2
        frames[v, 2, 0], frames[v, 2, 1], frames[v, 2, 2] = (
            n1 * t2 - n2 * t1,
            n2 * t0 - n0 * t2,
            n0 * t1 - n1 * t0,
        )
        height = s0 * n0 + s1 * n1 + s2 * n2
        bulges[v] = height / count
        for axis, towards in enumerate((s0 - height * n0, s1 - height * n1, s2 - height * n2)):
            slid[v, axis] = points[v, axis] + _SLIDE * towards / count


@helper
def _between(points: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    return points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]


@kernel(fastmath=True)
def _edge_weights(
    first: int,
    last: int,
    starts: np.ndarray,
    ends: np.ndarray,
    wings: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    edges: np.ndarray,
) -> None:
    """What moving each neighbour adds to the two slopes at a vertex (Green's theorem) and to its bulge."""
    for v in range(first, last):
        squares = 0.0
        for edge in range(starts[v], starts[v + 1]):
            b0, b1, b2 = _between(points, wings[1, edge], wings[0, edge])
            edges[edge, 0] = b0 * frames[v, 2, 0] + b1 * frames[v, 2, 1] + b2 * frames[v, 2, 2]
            edges[edge, 1] = -(b0 * frames[v, 1, 0] + b1 * frames[v, 1, 1] + b2 * frames[v, 1, 2])
            squares += edges[edge, 0] ** 2 + edges[edge, 1] ** 2
        twice_area = squares / np.sqrt(12) + 0.1  # Exact for a regular ring, and safe for a folded one.
        for edge in range(starts[v], starts[v + 1]):
            edges[edge, 0] /= twice_area
            edges[edge, 1] /= twice_area
            edges[edge, 2] = _cosine(frames, v, ends[edge])


@helper
def _cosine(frames: np.ndarray, v: int, w: int) -> float:
    return (
        frames[v, 0, 0] * frames[w, 0, 0]
        + frames[v, 0, 1] * frames[w, 0, 1]
        + frames[v, 0, 2] * frames[w, 0, 2]
    )


@kernel(fastmath=True)
def _unfold(starts: np.ndarray, ends: np.ndarray, frames: np.ndarray, points: np.ndarray) -> None:
    """Where the surface doubles back within one edge, left alone, it would grow into a knot."""
    folded = np.zeros(len(points), np.bool_)
    for v in range(len(points)):
        for edge in range(starts[v], starts[v + 1]):
            folded[v] |= _cosine(frames, v, ends[edge]) < _FOLDED
    for _ in range(_UNFOLDING_PASSES):
        for v in range(len(points)):
            for axis in range(3 if folded[v] else 0):
                total = 0.0
                for edge in range(starts[v], starts[v + 1]):
                    total += points[ends[edge], axis]
                points[v, axis] = total / (starts[v + 1] - starts[v])


@kernel(fastmath=True)
def _apply_loads(graph: Any, pull: np.ndarray, moments: np.ndarray, forces: np.ndarray) -> None:
    starts, ends, edges = graph
    for v in range(len(forces)):
        _spread(starts, ends, edges, v, (pull[v, 0, 3], pull[v, 1, 3], pull[v, 2, 3], moments[v]), forces)


@kernel(fastmath=True)
def _resist(
    start: int,
    stop: int,
    graph: Any,
    pull: np.ndarray,
    plate: np.ndarray,
    moves: np.ndarray,
    forces: np.ndarray,
) -> None:
    starts, ends, edges = graph
    forces.fill(0)
    for v in range(np.uint64(start), np.uint64(stop)):
        move = moves[v]
        first = second = bend = np.float32(0)
        for edge in range(starts[v], starts[v + 1]):
            other = moves[ends[edge]]
            first += edges[edge, 0] * other
            second += edges[edge, 1] * other
            bend += edges[edge, 2] * other - move
        loads = (
            pull[v, 0, 0] * move + pull[v, 0, 1] * first + pull[v, 0, 2] * second,
            pull[v, 1, 0] * move + pull[v, 1, 1] * first + pull[v, 1, 2] * second,
            pull[v, 2, 0] * move + pull[v, 2, 1] * first + pull[v, 2, 2] * second,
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
