"""Exact distances from points to triangles, through a balanced tree of boxes and discs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.mesh import Mesh
from volseg.parallel import map_ranges, map_threads
from volseg.surface.vectors import Vector, cross, dot, minus, plus, row, times

_LEAF_TRIANGLES = 4  # A leaf holds from this many to twice as many.
_MAX_DEPTH = 64
_SERIAL_LEVELS = 2
_FAR_RADII = 4
_RUN = 256  # Threads take whole runs of points, so that ties fall the same way on any number of them.
_AXIS, _CENTRE, _SIZE = 0, 1, 2  # The rows of a node's disc. Its size is half its thickness, and its radius.


def _median_split(centres: np.ndarray, depth: int) -> np.ndarray:
    """An order of the points (3, n) in which each halving, `depth` times, cuts its part's longest side."""
    order = np.arange(centres.shape[1])
    for level in range(depth):
        parts = centres.reshape(3, 2**level, -1)
        count, size = parts.shape[1:]
        longest = np.ptp(parts[:, :, :: max(1, size // 32)], axis=2).argmax(axis=0)
        halved = np.argpartition(parts[longest, np.arange(count)], size // 2, axis=1)
        moves = (halved + size * np.arange(count)[:, None]).ravel()
        order, centres = order.take(moves), centres.take(moves, axis=1)
    return order


def _threaded_split(centres: np.ndarray, depth: int) -> np.ndarray:
    top = min(depth, _SERIAL_LEVELS)
    parts = _median_split(centres, top).reshape(2**top, -1)
    return np.concatenate(
        map_threads(lambda part: part[_median_split(centres.take(part, axis=1), depth - top)], parts)
    )


@kernel
def _fit_boxes(leaves: np.ndarray, boxes: np.ndarray) -> None:
    """Node n has the children 2n and 2n + 1. Its box is a low and a high corner."""
    for node in range(len(boxes) - 1, 0, -1):
        for axis in range(3):
            if node >= len(leaves):
                low, high = np.inf, -np.inf
                for corner in range(leaves.shape[1]):
                    value = leaves[node - len(leaves), corner, axis]
                    low, high = min(low, value), max(high, value)
            else:
                low = min(boxes[2 * node, 0, axis], boxes[2 * node + 1, 0, axis])
                high = max(boxes[2 * node, 1, axis], boxes[2 * node + 1, 1, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high


@kernel
def _of(table: np.ndarray, node: int, part: int) -> Vector:
    return table[node, part, 0], table[node, part, 1], table[node, part, 2]


@kernel
def _fit_discs(leaves: np.ndarray, boxes: np.ndarray, discs: np.ndarray) -> None:
    """A thick disc around each node, along its surface. From afar, a slanted patch's box seems too near."""
    corners = leaves.reshape(-1, 3)
    for node in range(len(boxes) - 1, 0, -1):
        own = range((node - len(leaves)) * leaves.shape[1], (node - len(leaves) + 1) * leaves.shape[1])
        is_leaf, normal = node >= len(leaves), (0.0, 0.0, 0.0)
        if is_leaf:
            for i in range(own.start, own.stop, 3):
                a = row(corners, i)
                normal = plus(normal, cross(minus(row(corners, i + 1), a), minus(row(corners, i + 2), a)))
        else:
            normal = plus(_of(discs, 2 * node, _AXIS), _of(discs, 2 * node + 1, _AXIS))
        length = np.sqrt(dot(normal, normal))
        normal = times(normal, 1 / length) if length > 1e-100 else (0.0, 0.0, 1.0)
        centre = times(plus(_of(boxes, node, 0), _of(boxes, node, 1)), 0.5)
        low, high = np.inf, -np.inf
        for i in own if is_leaf else range(2 * node, 2 * node + 2):
            point, spread = row(corners, i) if is_leaf else _of(discs, i, _CENTRE), 0.0
            if not is_leaf:
                tilt = cross(normal, _of(discs, i, _AXIS))
                spread = discs[i, _SIZE, 0] + discs[i, _SIZE, 1] * np.sqrt(dot(tilt, tilt))
            height = dot(normal, minus(point, centre))
            low, high = min(low, height - spread), max(high, height + spread)
        diagonal = minus(_of(boxes, node, 1), _of(boxes, node, 0))
        centre = plus(centre, times(normal, (low + high) / 2))
        for axis in range(3):
            discs[node, _AXIS, axis], discs[node, _CENTRE, axis] = normal[axis], centre[axis]
        discs[node, _SIZE, 0], discs[node, _SIZE, 1] = (high - low) / 2, np.sqrt(dot(diagonal, diagonal)) / 2


def _build_tree(mesh: Mesh) -> tuple[np.ndarray, ...]:
    """The corners of each leaf's triangles, each node's box and disc, and which face each triangle is."""
    depth = max(0, (len(mesh.faces) // _LEAF_TRIANGLES).bit_length() - 1)
    per_leaf = -(-len(mesh.faces) // 2**depth)
    # Some triangles are repeated, so that all leaves are full.
    slots = per_leaf * 2**depth
    taken = np.arange(slots) * len(mesh.faces) // slots
    faces = mesh.faces.take(taken, axis=0)
    centres = sum(mesh.vertices.take(corner, axis=0) for corner in faces.T)
    order = _threaded_split(np.ascontiguousarray(np.transpose(centres), np.float32), depth)
    leaves = mesh.vertices.take(faces.take(order, axis=0), axis=0).reshape(2**depth, -1, 3)
    boxes = np.empty((2 * len(leaves), 2, 3))
    _fit_boxes(leaves, boxes)
    discs = np.empty((len(boxes), 3, 3))
    _fit_discs(leaves, boxes, discs)
    return leaves, boxes, discs, taken[order]


@kernel
def _to_segment(a: Vector, b: Vector) -> float:
    """The squared distance from the origin to a segment."""
    side = minus(a, b)
    along = min(1.0, max(0.0, dot(a, side) / max(dot(side, side), 1e-300)))
    nearest = minus(a, times(side, along))
    return dot(nearest, nearest)


@kernel
def _to_triangle(a: Vector, b: Vector, c: Vector, best: float) -> float:
    """The squared distance from the origin to a triangle, or `best` if that is less."""
    normal = cross(minus(b, a), minus(c, a))
    if dot(normal, a) ** 2 > best * dot(normal, normal):
        return best
    if dot(normal, cross(a, b)) > 0 and dot(normal, cross(b, c)) > 0 and dot(normal, cross(c, a)) > 0:
        return dot(normal, a) ** 2 / dot(normal, normal)
    return min(min(best, _to_segment(a, b)), min(_to_segment(b, c), _to_segment(c, a)))


@kernel
def _to_box(boxes: np.ndarray, node: int, point: Vector) -> float:
    squared = 0.0
    for axis in range(3):
        gap = max(0.0, max(boxes[node, 0, axis] - point[axis], point[axis] - boxes[node, 1, axis]))
        squared += gap * gap
    return squared


@kernel
def _to_disc(discs: np.ndarray, node: int, point: Vector) -> float:
    offset = minus(point, _of(discs, node, _CENTRE))
    height = abs(dot(offset, _of(discs, node, _AXIS)))
    beside = np.sqrt(max(0.0, dot(offset, offset) - height**2)) - discs[node, _SIZE, 1]
    return max(0.0, height - discs[node, _SIZE, 0]) ** 2 + max(0.0, beside) ** 2


@kernel
def _to_leaf(leaves: np.ndarray, leaf: int, point: Vector, best: float, slot: int) -> tuple[float, int]:
    for i in range(0, leaves.shape[1], 3):
        a = minus((leaves[leaf, i, 0], leaves[leaf, i, 1], leaves[leaf, i, 2]), point)
        b = minus((leaves[leaf, i + 1, 0], leaves[leaf, i + 1, 1], leaves[leaf, i + 1, 2]), point)
        c = minus((leaves[leaf, i + 2, 0], leaves[leaf, i + 2, 1], leaves[leaf, i + 2, 2]), point)
        squared = _to_triangle(a, b, c, best)
        if squared < best:
            best, slot = squared, (leaf * leaves.shape[1] + i) // 3
    return best, slot


@kernel
def _search(
    start: int,
    stop: int,
    points: np.ndarray,
    leaves: np.ndarray,
    boxes: np.ndarray,
    discs: np.ndarray,
    distances: np.ndarray,
    slots: np.ndarray,
) -> None:
    nodes, bounds, slot = np.empty(_MAX_DEPTH, np.int64), np.empty(_MAX_DEPTH), np.int64(0)
    for i in range(_RUN * start, min(_RUN * stop, len(points))):
        point = row(points, i)
        # Points mostly come in order, so the last one tells whether discs will pay, and where to begin.
        best, leaf = np.inf, 3 * slot // leaves.shape[1]
        is_far = i % _RUN > 0 and distances[i - 1] > _FAR_RADII * discs[len(leaves) + leaf, _SIZE, 1]
        if is_far:
            best, slot = _to_leaf(leaves, leaf, point, best, slot)
        nodes[0], bounds[0], top = 1, 0.0, 1
        while top:
            top -= 1
            node = nodes[top]
            if bounds[top] >= best:
                continue
            if node >= len(leaves):
                best, slot = _to_leaf(leaves, node - len(leaves), point, best, slot)
                continue
            left, right = _to_box(boxes, 2 * node, point), _to_box(boxes, 2 * node + 1, point)
            if is_far:
                left = max(left, _to_disc(discs, 2 * node, point)) if left < best else left
                right = max(right, _to_disc(discs, 2 * node + 1, point)) if right < best else right
            nearer = 2 * node + (right < left)
            nodes[top], bounds[top] = nearer ^ 1, max(left, right)
            nodes[top + 1], bounds[top + 1] = nearer, min(left, right)
            top += 2
        distances[i], slots[i] = np.sqrt(best), slot


@kernel
def _share_corners(start: int, stop: int, points: Any, corners: Any, slots: Any, shares: Any) -> None:
    """The barycentric coordinates of each point's foot on its triangle, drawn in to the triangle's edge."""
    for i in range(start, stop):
        point, first = row(points, i), 3 * slots[i]
        a, b = minus(row(corners, first), point), minus(row(corners, first + 1), point)
        c = minus(row(corners, first + 2), point)
        normal = cross(minus(b, a), minus(c, a))
        u, v = max(dot(normal, cross(b, c)), 1e-300), max(dot(normal, cross(c, a)), 1e-300)
        w = max(dot(normal, cross(a, b)), 1e-300)
        shares[i, 0], shares[i, 1], shares[i, 2] = u / (u + v + w), v / (u + v + w), w / (u + v + w)


class Nearest:
    """Finds the points of a mesh that are nearest to others, which are contiguous float64 (n, 3)."""

    def __init__(self, mesh: Mesh) -> None:
        self._leaves, self._boxes, self._discs, self._faces = _build_tree(mesh)

    def _search(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, slots = np.empty(len(points)), np.empty(len(points), np.int64)
        map_ranges(
            _search, -(-len(points) // _RUN), points, self._leaves, self._boxes, self._discs, distances, slots
        )
        return distances, slots

    def distances(self, points: np.ndarray) -> np.ndarray:
        return self._search(points)[0]

    def places(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each one's face, and the shares (n, 3) of that face's corners in it."""
        slots, shares = self._search(points)[1], np.empty(points.shape)
        map_ranges(_share_corners, len(points), points, self._leaves.reshape(-1, 3), slots, shares)
        return self._faces[slots], shares


def distance_to_mesh(points: ArrayLike, mesh: Mesh) -> np.ndarray:
    """Measure exactly how far points are from a surface.

    Parameters
    ----------
    points : array_like, shape (..., 3)
        World x, y and z.
    mesh : Mesh
        It need not be closed.

    Returns
    -------
    ndarray, shape (...)
        The unsigned distance from each point to the nearest point of any face.
    """
    queries = np.ascontiguousarray(points, float)
    if queries.shape[-1] != 3 or not np.isfinite(queries).all():
        raise InputError("Points must be rows of three finite numbers.")
    if not len(mesh.faces):
        raise InputError("The mesh has no faces to measure a distance to.")
    return Nearest(mesh).distances(queries.reshape(-1, 3)).reshape(queries.shape[:-1])
