"""The faces around each vertex of a closed mesh."""

from typing import NamedTuple

import numpy as np

from volseg.compiled import kernel


class Rings(NamedTuple):
    """Vertex v has the faces (v, `neighbours[i]`, `following[i]`), for i in `starts[v]:starts[v + 1]`.

    Indices are unsigned, which spares kernels the test for negative ones.
    """

    starts: np.ndarray
    neighbours: np.ndarray
    following: np.ndarray

    def sorted(self) -> "Rings":
        """The same rings by increasing neighbour, so that sums over them ignore the faces' order."""
        rings = Rings(self.starts, self.neighbours.copy(), self.following.copy())
        _sort_rings(*rings)
        return rings

    def preceding(self) -> np.ndarray:
        """For each edge of `sorted` rings, the third corner of its other face: (v, that, `neighbours[i]`)."""
        return Rings(self.starts, self.following, self.neighbours).sorted().following


@kernel
def _sort_rings(starts: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    """By insertion, as a ring has about six faces."""
    for vertex in range(len(starts) - 1):
        first = np.int64(starts[vertex])
        for last in range(first + 1, np.int64(starts[vertex + 1])):
            slot, key, value = last, keys[last], values[last]
            while slot > first and keys[slot - 1] > key:
                keys[slot], values[slot] = keys[slot - 1], values[slot - 1]
                slot -= 1
            keys[slot], values[slot] = key, value


@kernel
def _group_corners(
    faces: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, following: np.ndarray
) -> None:
    for face in range(len(faces)):
        for corner in range(3):
            starts[faces[face, corner]] += 1
    for vertex in range(1, len(starts)):
        starts[vertex] += starts[vertex - 1]
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for _ in range(3):
            starts[a] -= 1
            neighbours[starts[a]], following[starts[a]] = b, c
            a, b, c = b, c, a


def rings_of(faces: np.ndarray, vertex_count: int) -> Rings:
    """The rings of `faces`, which are (m, 3) int32 indices below `vertex_count`."""
    rings = Rings(np.zeros(vertex_count + 1, np.uint32), *np.empty((2, faces.size), np.uint32))
    _group_corners(faces.view(np.uint32), *rings)
    return rings
