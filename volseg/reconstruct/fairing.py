"""Moves a mesh's vertices along their normals as they are pulled, while it bends like a thin plate."""

from dataclasses import dataclass

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges

_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Rings:
    """The faces around each vertex of a closed mesh: `corners[starts[v]:starts[v + 1]]` are their other two."""

    starts: np.ndarray
    corners: np.ndarray

    @classmethod
    def of(cls, faces: np.ndarray) -> "Rings":
        order = np.argsort(faces.ravel(), kind="stable")
        corners = np.array([faces[:, turn].ravel()[order] for turn in ([1, 2, 0], [2, 0, 1])], np.uint32)
        return cls(np.append(0, np.cumsum(np.bincount(faces.ravel()))).astype(np.uint32), corners)

    def shape_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unit normals, and each vertex's offset to the mean of its neighbours."""
        normals, offsets = np.empty_like(points), np.empty_like(points)
        map_ranges(_measure, len(points), self.starts, self.corners, points, normals, offsets)
        return normals, offsets

    def even_out(self, points: np.ndarray, rounds: int) -> np.ndarray:
        """Slide the vertices within the surface, so that the triangles become regular."""
        for _ in range(rounds):
            normals, offsets = self.shape_of(points)
            points = points + 0.7 * (offsets - normals * np.einsum("ij,ij->i", normals, offsets)[:, None])
        return points

    def bend(self, pull: np.ndarray, bulges: np.ndarray, rigidity: np.ndarray) -> np.ndarray:
        """The moves d that minimise the sum of `pull[0] d^2 - 2 pull[1] d + rigidity (bulge after d)^2`."""
        valence = np.diff(self.starts)
        arrays = pull[:, 0], pull[:, 1], bulges * valence, rigidity / valence**2
        return _solve(self.starts, self.corners[0], *(array.astype(np.float32) for array in arrays))


@kernel(fastmath=True)
def _measure(
    first: int,
    last: int,
    starts: np.ndarray,
    corners: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for vertex in range(first, last):
        n0 = n1 = n2 = s0 = s1 = s2 = 0.0
        p0, p1, p2 = points[vertex, 0], points[vertex, 1], points[vertex, 2]
        for edge in range(starts[vertex], starts[vertex + 1]):
            a, b = corners[0, edge], corners[1, edge]
            a0, a1, a2 = points[a, 0] - p0, points[a, 1] - p1, points[a, 2] - p2
            b0, b1, b2 = points[b, 0] - p0, points[b, 1] - p1, points[b, 2] - p2
            n0, n1, n2 = n0 + a1 * b2 - a2 * b1, n1 + a2 * b0 - a0 * b2, n2 + a0 * b1 - a1 * b0
            s0, s1, s2 = s0 + a0, s1 + a1, s2 + a2
        length, count = np.sqrt(n0**2 + n1**2 + n2**2) + 1e-12, starts[vertex + 1] - starts[vertex]
        normals[vertex, 0], normals[vertex, 1], normals[vertex, 2] = n0 / length, n1 / length, n2 / length
        offsets[vertex, 0], offsets[vertex, 1], offsets[vertex, 2] = s0 / count, s1 / count, s2 / count


@kernel(fastmath=True)
def _laplacian(starts: np.ndarray, neighbours: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for vertex in range(len(values)):
        total = np.float32(0)
        edge, stop = starts[vertex], starts[vertex + 1]
        while edge < stop:
            total += values[neighbours[edge]] - values[vertex]
            edge += np.uint32(1)
        out[vertex] = total


@kernel(fastmath=True)
def _solve(
    starts: np.ndarray,
    neighbours: np.ndarray,
    stiffness: np.ndarray,
    force: np.ndarray,
    bulges: np.ndarray,
    rigidity: np.ndarray,
) -> np.ndarray:
    """Conjugate gradients, scaled by the diagonal."""
    count = len(force)
    moves, direction, bent = (
        np.zeros(count, np.float32),
        np.zeros(count, np.float32),
        np.empty(count, np.float32),
    )
    residual, response, scale = np.empty_like(moves), np.empty_like(moves), np.empty_like(moves)
    for v in range(count):
        bent[v] = rigidity[v] * bulges[v]
    _laplacian(starts, neighbours, bent, residual)
    for v in range(count):
        valence = starts[v + 1] - starts[v]
        residual[v] = force[v] - residual[v]
        scale[v] = 1 / (stiffness[v] + rigidity[v] * valence * (valence + 1))
    previous = 1.0
    for _ in range(_ITERATIONS):
        size = curvature = 1e-30
        for v in range(count):
            size += residual[v] ** 2 * scale[v]
        for v in range(count):
            direction[v] = residual[v] * scale[v] + np.float32(size / previous) * direction[v]
        _laplacian(starts, neighbours, direction, bent)
        for v in range(count):
            bent[v] *= rigidity[v]
        _laplacian(starts, neighbours, bent, response)
        for v in range(count):
            response[v] += stiffness[v] * direction[v]
            curvature += response[v] * direction[v]
        step, previous = np.float32(size / curvature), size
        for v in range(count):
            moves[v] += step * direction[v]
            residual[v] -= step * response[v]
    return moves
