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


@kernel
def _sort_corners(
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
    rings = Rings(np.zeros(vertex_count + 1, np.uint32), *np.empty((2, faces.size), np.uint32))
    _sort_corners(faces.view(np.uint32), *rings)
    return rings
