"""Marching cubes: which lattice edges a mask's boundary crosses, and the triangles that join them.

A cell is eight neighbouring voxel centres. Its corner c lies at the offset (c >> 2, c >> 1 & 1, c & 1),
and its code has bit c set if that corner is inside. Voxels that meet at an edge count as joined.
Neighbouring cells therefore agree on each face that they share, and the surface is closed and manifold.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from volseg.compiled import kernel
from volseg.grid import Box
from volseg.memory import require_memory
from volseg.parallel import map_ranges, map_threads

_Edge = tuple[int, int]  # Two corners, the lower first.
_Test = Callable[[np.ndarray], np.ndarray]

_AXIS_BITS = (4, 2, 1)
_MAX_TRIANGLES = 5
_SLAB_VOXELS = 2**19
_BYTES_PER_SURFACE_CELL = 330  # The peak from here to a written file.
# Each face's corners, anticlockwise seen from outside when the array's axes are taken as right-handed.
_CELL_FACES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
_FACE_EDGES = [
    [(min(pair), max(pair)) for pair in zip(face, face[1:] + face[:1], strict=True)] for face in _CELL_FACES
]
_ON_ONE_FACE = {(first, second) for edges in _FACE_EDGES for first in edges for second in edges}


@dataclass(frozen=True)
class Crossings:
    """Vertex i lies on the edge from `voxels[i]`, which is inside, one step along `axes[i]` by `signs[i]`.

    `faces` are anticlockwise seen from outside, taking (z, y, x) as right-handed.
    """

    voxels: np.ndarray
    axes: np.ndarray
    signs: np.ndarray
    faces: np.ndarray

    def positions(self, fractions: np.ndarray | np.floating | float) -> np.ndarray:
        """Array indices of the points at `fractions` of the way from inside to outside."""
        points = self.voxels.astype(np.result_type(fractions))
        points.ravel()[np.arange(0, points.size, 3) + self.axes] += self.signs * fractions
        return points

    def ends(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Flat indices of each edge's inside and outside voxel; the latter is -1 past the array's edge."""
        strides = np.array([shape[1] * shape[2], shape[2], 1])
        inner = self.voxels[:, 0] * strides[0] + self.voxels[:, 1] * strides[1] + self.voxels[:, 2]
        along = self.voxels.take(np.arange(0, self.voxels.size, 3) + self.axes) + self.signs
        within = (along >= 0) & (along < np.take(shape, self.axes))
        return inner, np.where(within, inner + strides.take(self.axes) * self.signs, -1)


def cell_loops(code: int) -> Iterator[list[_Edge]]:
    """The closed paths that the surface draws on a cell's faces. Each segment cuts off outside corners."""
    following = {}
    for corners, edges in zip(_CELL_FACES, _FACE_EDGES, strict=True):
        inside = [code >> corner & 1 for corner in corners]
        crossed = [side for side in range(4) if inside[side] != inside[side - 3]]
        for position, side in enumerate(crossed):
            if not inside[side]:
                following[edges[side]] = edges[crossed[position - 1]]
    while following:
        loop = [next(iter(following))]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _fan(loop: list[_Edge]) -> list[_Edge]:
    """Triangles that fill `loop`. No diagonal lies in a cell's face, where the next cell could repeat it."""
    turns = (loop[start:] + loop[:start] for start in range(len(loop)))
    hub, *rim = next(turn for turn in turns if not any((turn[0], far) in _ON_ONE_FACE for far in turn[2:-1]))
    return [edge for pair in pairwise(rim) for edge in (hub, *pair)]


@cache
def _case_table() -> tuple[np.ndarray, np.ndarray]:
    """For each code, its number of triangles and their vertices as 4 * lower corner + axis."""
    counts, table = np.zeros(256, np.uint8), np.zeros((256, 3 * _MAX_TRIANGLES), np.uint8)
    for code in range(256):
        edges = [edge for loop in cell_loops(code) for edge in _fan(loop)]
        counts[code] = len(edges) // 3
        table[code, : len(edges)] = [4 * low + _AXIS_BITS.index(high - low) for low, high in edges]
    return counts, table


@cache
def _vertex_ranks() -> np.ndarray:
    """For each code, how many edges from corner 0 are crossed before each axis, and in all."""
    codes = np.arange(256)[:, None]
    crossed = (codes ^ codes >> np.array(_AXIS_BITS)) & 1
    return np.pad(crossed.cumsum(axis=1), ((0, 0), (1, 0))).astype(np.uint8)


@kernel
def _encode_cells(inside: np.ndarray, plane: int, row: int, codes: np.ndarray) -> None:
    """Codes of the cells of a flat mask with an empty border; 0 for a cell that is wholly inside, too."""
    a, b, c, d = inside, inside[row:], inside[plane:], inside[plane + row :]
    for i in range(len(codes)):
        left = a[i] | b[i] << 2 | c[i] << 4 | d[i] << 6
        right = a[i + 1] | b[i + 1] << 2 | c[i + 1] << 4 | d[i + 1] << 6
        code = np.uint8(left | right << 1)
        codes[i] = code if code != 255 else 0


@kernel
def _place_vertices(
    start: int,
    stop: int,
    cells: np.ndarray,
    codes: np.ndarray,
    first_vertex: np.ndarray,
    plane: int,
    row: int,
    origin: tuple[int, ...],
    voxels: np.ndarray,
    axes: np.ndarray,
    signs: np.ndarray,
) -> None:
    for cell in range(start, stop):
        code, vertex = codes[cell], first_vertex[cell]
        z, rest = divmod(cells[cell], plane)
        y, x = divmod(rest, row)
        for axis in range(3):
            if (code ^ code >> (4 >> axis)) & 1:
                voxels[vertex, 0], voxels[vertex, 1], voxels[vertex, 2] = (
                    z + origin[0],
                    y + origin[1],
                    x + origin[2],
                )
                voxels[vertex, axis] += 1 - (code & 1)
                axes[vertex], signs[vertex] = axis, 1 if code & 1 else -1
                vertex += 1


@kernel
def _join_vertices(
    start: int,
    stop: int,
    cells: np.ndarray,
    codes: np.ndarray,
    first_vertex: np.ndarray,
    first_corner: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    ranks: np.ndarray,
    corners: np.ndarray,
) -> None:
    # The cells are sorted, so the one at each corner is found by a cursor that only moves forward.
    # Unsigned indices spare Numba its test for negative ones.
    cursors = np.empty(8, np.uint64)
    for each in range(8):
        cursors[each] = start
    for cell in range(start, stop):
        here, code, first = cells[cell], codes[cell], first_corner[cell]
        for slot in range(first_corner[cell + 1] - first):
            edge = np.uint64(table[code, slot])
            corner, axis = edge >> np.uint64(2), edge & np.uint64(3)
            owner, wanted = cursors[corner], here + offsets[corner]
            while cells[owner] < wanted:
                owner += np.uint64(1)
            cursors[corner] = owner
            corners[np.uint64(first + slot)] = first_vertex[owner] + ranks[codes[owner], axis]


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def crossed_cells(array: np.ndarray, is_inside: _Test) -> tuple[np.ndarray, np.ndarray]:
    """The cells that the surface crosses, as flat indices into the array with a border, and their codes.

    Slabs that fit the processor's cache are scanned in turn, so no copy of the whole array is made.
    """
    depth, rows, row = len(array), array.shape[1] + 2, array.shape[2] + 2
    plane = rows * row
    thickness = max(2, _SLAB_VOXELS // plane)

    def scan(first: int) -> tuple[np.ndarray, np.ndarray]:
        layers = min(thickness, depth + 1 - first)
        inside = np.zeros((layers + 1, rows, row), np.uint8)
        part, top = array[max(0, first - 1) : first + layers], int(first == 0)
        inside[top : top + len(part), 1:-1, 1:-1] = is_inside(part).view(np.uint8)
        codes = np.empty(layers * plane - row - 1, np.uint8)
        _encode_cells(inside.ravel(), plane, row, codes)
        cells = np.flatnonzero(codes != 0)
        return cells + first * plane, codes.take(cells)

    cells, codes = zip(*map_threads(scan, range(0, depth + 1, thickness)), strict=True)
    needed = _BYTES_PER_SURFACE_CELL * sum(map(len, cells))
    require_memory(needed, "This object's surface", "Crop it, or lower its resolution.")
    return np.concatenate(cells), np.concatenate(codes)


def march(array: np.ndarray, box: Box, is_inside: _Test) -> Crossings:
    """The boundary of the voxels of `array[box]` that pass a test. Everything beyond the box is outside."""
    cells, codes = crossed_cells(array[box], is_inside)
    rows, row = (size + 2 for size in array[box].shape[1:])
    plane, origin = rows * row, tuple(along.start - 1 for along in box)
    offsets = np.array([z * plane + y * row + x for z, y, x in np.ndindex(2, 2, 2)])
    (triangle_counts, table), ranks = _case_table(), _vertex_ranks()
    first_vertex, first_corner = _starts(ranks[:, 3].take(codes)), _starts(3 * triangle_counts.take(codes))
    voxels = np.empty((first_vertex[-1], 3), np.int32)
    axes, signs = np.empty((2, len(voxels)), np.int8)
    corners = np.empty(first_corner[-1], np.int32)
    map_ranges(
        _place_vertices, len(cells), cells, codes, first_vertex, plane, row, origin, voxels, axes, signs
    )
    map_ranges(
        _join_vertices, len(cells), cells, codes, first_vertex, first_corner, offsets, table, ranks, corners
    )
    return Crossings(voxels, axes, signs, corners.reshape(-1, 3))
