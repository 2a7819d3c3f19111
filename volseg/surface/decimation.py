"""Fewer triangles, by collapsing edges in a way that keeps a mesh closed, manifold and of the same volume.

Edges are ranked by quadric error (Garland and Heckbert 1997). Each pass collapses cheap edges that lie
apart from one another, so that no priority queue is needed and the ranking runs on all threads.
"""

from dataclasses import replace

import numpy as np

from volseg.compiled import kernel
from volseg.mesh import Mesh
from volseg.parallel import map_ranges
from volseg.surface.options import DecimationOptions
from volseg.surface.rings import Rings, rings_of
from volseg.surface.vectors import Vector, cross, dot, minus, plus, row, times


@kernel
def _sum_quadrics(start: int, stop: int, rings: Rings, points: np.ndarray, quadrics: np.ndarray) -> None:
    """For each vertex, the form that gives the squared distances to its faces' planes, weighted by area."""
    for vertex in range(start, stop):
        centre = row(points, vertex)
        for slot in range(rings.starts[vertex], rings.starts[vertex + 1]):
            normal = cross(
                minus(row(points, rings.neighbours[slot]), centre),
                minus(row(points, rings.following[slot]), centre),
            )
            plane = (normal[0], normal[1], normal[2], -dot(normal, centre))
            weight = 1 / max(np.sqrt(dot(normal, normal)), 1e-300)
            for i in range(4):
                for j in range(4):
                    quadrics[vertex, i, j] += weight * plane[i] * plane[j]


@kernel(fastmath=True)
def _error(quadrics: np.ndarray, vertex: int, point: Vector) -> float:
    error = quadrics[vertex, 3, 3]
    for i in range(3):
        linear = (quadrics[vertex, i, 0], quadrics[vertex, i, 1], quadrics[vertex, i, 2])
        error += point[i] * (dot(linear, point) + 2 * quadrics[vertex, i, 3])
    return error


@kernel
def _rank_edges(
    start: int,
    stop: int,
    rings: Rings,
    points: np.ndarray,
    quadrics: np.ndarray,
    length_penalty: float,
    attempt: int,
    held: np.ndarray,
    partners: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Each vertex's cheapest edge. Each `attempt` after 0 takes another, as that one may be barred."""
    for vertex in range(start, stop):
        first, count = rings.starts[vertex], rings.starts[vertex + 1] - rings.starts[vertex]
        costs[vertex] = np.inf
        for turn in range(0 if held[vertex] else 1 if attempt else np.int64(count)):
            other = np.int64(rings.neighbours[first + (turn + attempt) % np.int64(count)])
            side = minus(row(points, other), row(points, vertex))
            middle = plus(row(points, vertex), times(side, 0.5))
            cost = _error(quadrics, vertex, middle) + _error(quadrics, other, middle)
            cost += length_penalty * dot(side, side) ** 2
            if cost < costs[vertex] and not held[other]:
                costs[vertex], partners[vertex] = cost, other


@kernel
def _stays_manifold(rings: Rings, a: int, b: int) -> bool:
    """The ends must share only the two vertices opposite their edge, and not be part of a tetrahedron."""
    shared = 0
    for i in range(rings.starts[a], rings.starts[a + 1]):
        for j in range(rings.starts[b], rings.starts[b + 1]):
            shared += rings.neighbours[i] == rings.neighbours[j]
    return shared == 2 and rings.starts[a + 1] - rings.starts[a] + rings.starts[b + 1] - rings.starts[b] > 6


@kernel
def _merged_point(rings: Rings, points: np.ndarray, a: int, b: int) -> Vector:
    """The point nearest to the edge's middle that leaves the volume as it is."""
    middle = times(plus(row(points, a), row(points, b)), 0.5)
    volume, normal = 0.0, (0.0, 0.0, 0.0)
    for end, other in ((a, b), (b, a)):
        for slot in range(rings.starts[end], rings.starts[end + 1]):
            if rings.neighbours[slot] == other or rings.following[slot] == other:
                continue  # The edge's own faces pass through its middle, so they hold no volume.
            base = cross(
                minus(row(points, rings.neighbours[slot]), middle),
                minus(row(points, rings.following[slot]), middle),
            )
            volume += dot(minus(row(points, end), middle), base)
            normal = plus(normal, base)
    return plus(middle, times(normal, volume / max(dot(normal, normal), 1e-300)))


@kernel
def _none_flips(
    rings: Rings, points: np.ndarray, end: int, other: int, merged: Vector, least_cosine: float
) -> bool:
    """Whether no face that outlives the collapse turns over as `end` moves to `merged`."""
    for slot in range(rings.starts[end], rings.starts[end + 1]):
        if rings.neighbours[slot] != other and rings.following[slot] != other:
            near = row(points, rings.neighbours[slot])
            base = minus(row(points, rings.following[slot]), near)
            old, new = cross(base, minus(row(points, end), near)), cross(base, minus(merged, near))
            if not dot(old, new) > least_cosine * np.sqrt(dot(old, old) * dot(new, new)):
                return False
    return True


@kernel
def _collapse(
    order: np.ndarray,
    partners: np.ndarray,
    limit: int,
    least_cosine: float,
    rings: Rings,
    points: np.ndarray,
    quadrics: np.ndarray,
    survivors: np.ndarray,
) -> int:
    """Merge up to `limit` vertices of `order` with their partners. A ring that has changed is left alone."""
    changed, done = np.zeros(len(points), np.bool_), 0
    for a in order:
        b = partners[a]
        if done == limit or a == b or changed[a] or changed[b] or not _stays_manifold(rings, a, b):
            continue
        merged = _merged_point(rings, points, a, b)
        if not (
            _none_flips(rings, points, a, b, merged, least_cosine)
            and _none_flips(rings, points, b, a, merged, least_cosine)
        ):
            continue
        for end in (a, b):
            for slot in range(rings.starts[end], rings.starts[end + 1]):
                changed[rings.neighbours[slot]] = True
        points[a, 0], points[a, 1], points[a, 2] = merged
        for i in range(4):
            for j in range(4):
                quadrics[a, i, j] += quadrics[b, i, j]
        survivors[b] = a
        done += 1
    return done


def collapse_edges(
    points: np.ndarray,
    faces: np.ndarray,
    max_faces: int,
    held: np.ndarray,
    options: DecimationOptions = DecimationOptions(),
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The points and faces that are left, and the old index of each. `held` points may lie on a rim."""
    centre = points.mean(axis=0)  # Quadrics lose their precision far from the origin.
    points = points - centre
    kept_vertices, kept_faces = np.arange(len(points)), np.arange(len(faces))
    quadrics = np.zeros((len(points), 4, 4))
    map_ranges(_sum_quadrics, len(points), rings_of(faces, len(points)), points, quadrics)
    stalls = 0
    while len(faces) > max_faces and stalls < options.max_stalls:
        rings, survivors = rings_of(faces, len(points)), np.arange(len(points))
        partners, costs = survivors.copy(), np.empty(len(points))
        ranking = options.length_penalty, stalls, held.take(kept_vertices)
        map_ranges(_rank_edges, len(points), rings, points, quadrics, *ranking, partners, costs)
        order = np.argsort(costs)[: None if stalls else int(options.candidate_share * len(costs)) + 1]
        limit = (len(faces) - max_faces + 1) // 2
        done = _collapse(
            order, partners, limit, options.least_turn_cosine, rings, points, quadrics, survivors
        )
        stalls = 0 if done > len(points) / options.stall_ratio else stalls + 1
        alive = np.flatnonzero(survivors == np.arange(len(points)))
        renumbered = np.empty(len(points), np.int32)
        renumbered[alive] = np.arange(len(alive))
        faces = renumbered.take(survivors).take(faces)
        a, b, c = faces.T
        whole = np.flatnonzero((a != b) & (b != c) & (c != a))
        faces, kept_faces = faces.take(whole, axis=0), kept_faces.take(whole)
        points, quadrics = points.take(alive, axis=0), quadrics.take(alive, axis=0)
        kept_vertices = kept_vertices.take(alive)
    return points + centre, faces, kept_vertices, kept_faces


def decimate(mesh: Mesh, max_faces: int, options: DecimationOptions = DecimationOptions()) -> Mesh:
    """A closed mesh with at most `max_faces` faces, or as few as its pieces and tunnels allow."""
    held = np.zeros(len(mesh.vertices), bool)
    points, faces, kept_vertices, kept_faces = collapse_edges(
        mesh.vertices, mesh.faces, max_faces, held, options
    )
    return replace(
        mesh,
        vertices=points,
        faces=faces,
        colours=None if mesh.colours is None else mesh.colours[kept_vertices],
        labels=None if mesh.labels is None else mesh.labels[kept_faces],
    )
