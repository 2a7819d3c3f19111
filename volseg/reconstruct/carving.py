"""The kernels behind `Cones`. They measure how far points lie inside the cones of sight.

Positions are grid indices, and lengths are in voxels.
"""

from typing import NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.surface import vectors

BAND = 3.0  # Voxels. The hull's field is exact this near to its surface, and constant beyond.
_COARSE_BAND = 1.25  # A coarse hull is only asked about depths of a voxel or less.

_BLOCKS = (32, 16, 8, 4)  # Edge lengths in voxels, from the roots of the octree to its leaves.
ROOT, _LEAF = _BLOCKS[0], _BLOCKS[-1]
_LEAF_Z, _LEAF_Y, _LEAF_X = np.indices((_LEAF,) * 3, np.float32).reshape(3, -1)
_FAST = {"contract", "nnan", "nsz"}

Block = tuple[int, int, int, int]  # The first voxel's z, y and x, and the level in the octree.
Row = tuple[np.float32, np.float32, np.float32, np.float32]

# Columns of the table that tells kernels about each view. Its first twelve hold the projection.
_RIGHT, _BOTTOM, _PER_FOCAL, _STRETCH, _START, _LEFT, _TOP, _COLUMNS, _ROWS = range(12, 21)
# Rows of a leaf's scratch array, which has a column for each voxel.
_LEAST, _SEEN, _U, _V, _SCALE = range(5)


class Packed(NamedTuple):
    table: np.ndarray  # A row for each view.
    distances: np.ndarray  # All the views' signed distances, end to end.
    quorum: int


@kernel
def give_sign(distance: np.ndarray, inside: np.ndarray, limit: float) -> None:
    for pixel in range(len(distance)):
        distance[pixel] = (min(distance[pixel], limit) + 0.5) * (1 if inside[pixel] else -1)


@kernel(fastmath=_FAST, forceinline=True)
def _blend(distances: np.ndarray, start: int, stride: int, u: float, v: float) -> float:
    """Bilinear interpolation. Unsigned indices spare the test for negative ones."""
    column, row, one = np.int32(u), np.int32(v), np.uint64(1)
    across, down = u - np.float32(column), v - np.float32(row)
    above = start + np.uint64(row) * stride + np.uint64(column)
    below = above + stride
    upper = distances[above] + (distances[above + one] - distances[above]) * across
    lower = distances[below] + (distances[below + one] - distances[below]) * across
    return upper + (lower - upper) * down


@kernel(fastmath=_FAST, forceinline=True)
def _locate(
    table: np.ndarray, distances: np.ndarray, view: int, z: float, y: float, x: float
) -> tuple[float, float, float]:
    """How far a point lies inside a view's cone, inside its frame, and in front of its camera."""
    depth = table[view, 8] * z + table[view, 9] * y + table[view, 10] * x + table[view, 11]
    if depth < 1e-6:
        return 0.0, depth - 1e-6, depth
    nearness = 1.0 / depth
    u = (table[view, 0] * z + table[view, 1] * y + table[view, 2] * x + table[view, 3]) * nearness
    v = (table[view, 4] * z + table[view, 5] * y + table[view, 6] * x + table[view, 7]) * nearness
    framed = min(u + 0.5, v + 0.5, table[view, _RIGHT] - u, table[view, _BOTTOM] - v)
    u, v = u - table[view, _LEFT], v - table[view, _TOP]
    near_u = max(0.0, min(u, table[view, _COLUMNS] - 1.001))
    near_v = max(0.0, min(v, table[view, _ROWS] - 1.001))
    start, stride = np.uint64(table[view, _START]), np.uint64(table[view, _COLUMNS])
    pixels = _blend(distances, start, stride, near_u, near_v)
    beyond_window = (u - near_u) ** 2 + (v - near_v) ** 2
    if beyond_window > 0 and pixels < 0:
        pixels = -np.sqrt(pixels * pixels + beyond_window)
    voxels_per_pixel = depth * table[view, _PER_FOCAL]
    return pixels * voxels_per_pixel, framed * voxels_per_pixel, depth


@kernel
def sample_points(start: int, stop: int, points: np.ndarray, cones: Packed, depths: np.ndarray) -> None:
    table, distances, _ = cones
    for view in range(len(table)):
        for point in range(start, stop):
            inside, framed, _ = _locate(table, distances, view, *vectors.row(points, point))
            depths[point, view] = inside if framed >= 0 else np.inf


@kernel
def flag_points(points: np.ndarray, cones: Packed, result: np.ndarray) -> None:
    table, distances, quorum = cones
    for point in range(len(points)):
        seen = 0
        for view in range(len(table)):
            inside, framed, _ = _locate(table, distances, view, *vectors.row(points, point))
            if framed >= 0 and inside <= 0:
                seen = 0
                break
            seen += framed >= 0
        result[point] = seen >= quorum


@kernel(fastmath=_FAST)
def carve_coarsely(start: int, stop: int, cones: Packed, outliers: int, fields: np.ndarray) -> None:
    (table, distances, quorum), strict, lenient = cones, fields[0], fields[1]
    least, order = np.empty(outliers + 1), np.arange(len(table))
    for z in range(start, stop):
        for y in range(strict.shape[1]):
            for x in range(strict.shape[2]):
                least[:] = _COARSE_BAND
                seen = 0
                for turn in range(len(order)):
                    inside, framed, _ = _locate(table, distances, order[turn], float(z), float(y), float(x))
                    if framed < 0:
                        continue
                    seen += 1
                    if inside >= least[outliers]:
                        continue
                    for rank in range(outliers + 1):
                        least[rank], inside = min(least[rank], inside), max(least[rank], inside)
                    if least[outliers] < -_COARSE_BAND:
                        # The view that settled this voxel will probably help to settle the next.
                        for place in range(turn, 0, -1):
                            order[place], order[place - 1] = order[place - 1], order[place]
                        break
                strict[z, y, x] = max(least[0], -_COARSE_BAND) if seen >= quorum else -_COARSE_BAND
                lenient[z, y, x] = max(least[outliers], -_COARSE_BAND) if seen >= quorum else -_COARSE_BAND


@kernel
def _narrow(cones: Packed, block: Block, lists: np.ndarray, floors: np.ndarray) -> float:
    """Of the views that matter in a block's parent, list those that may shape its field.

    Row `level` of `lists` is the parent's list, and the next row receives the block's. A row holds a
    count, how many views left off it surely see the block, then the views. Returns the field's value
    if it is the same all over the block, and 0 otherwise.
    """
    (table, distances, quorum), (z, y, x, level) = cones, block
    half = (_BLOCKS[level] - 1) / 2
    radius = half * np.sqrt(3.0)
    ceiling, count, sure = BAND, 0, lists[level, 1]
    for position in range(lists[level, 0]):
        view = lists[level, 2 + position]
        inside, framed, depth = _locate(table, distances, view, z + half, y + half, x + half)
        if depth < -radius:
            continue
        floor = -np.inf
        if depth > 2 * radius:
            step, swell = radius * table[view, _STRETCH], radius / (depth - radius)
            frame_reach = step + (abs(framed) + step) * swell
            if framed < -frame_reach:
                continue
            if framed > frame_reach:
                reach = step + (abs(inside) + step) * swell
                floor, ceiling = inside - reach, min(ceiling, inside + reach)
                if ceiling <= -BAND:
                    return -BAND
        lists[level + 1, 2 + count], floors[count] = view, floor
        count += 1
    if sure + count < quorum:
        return -BAND
    kept = 0
    for position in range(count):
        if floors[position] < ceiling:
            lists[level + 1, 2 + kept] = lists[level + 1, 2 + position]
            kept += 1
    lists[level + 1, 0], lists[level + 1, 1] = kept, sure + count - kept
    return 0.0 if kept else BAND


@kernel(fastmath=_FAST, forceinline=True)
def _lower_leaf(table: np.ndarray, distances: np.ndarray, view: int, block: Block, leaf: np.ndarray) -> bool:
    """Lower a whole leaf to one view's cone, with SIMD. Declines if it is not all in the view's window."""
    depth_row = _row_at(table, view, 8, 0.0, block)
    u_row = _row_at(table, view, 0, table[view, _LEFT], block)
    v_row = _row_at(table, view, 4, table[view, _TOP], block)
    right, bottom = np.float32(table[view, _COLUMNS] - 1.01), np.float32(table[view, _ROWS] - 1.01)
    per_focal, strays = np.float32(table[view, _PER_FOCAL]), 0
    for voxel in range(_LEAF**3):
        z, y, x = _LEAF_Z[voxel], _LEAF_Y[voxel], _LEAF_X[voxel]
        u, v, depth = _dot(u_row, z, y, x), _dot(v_row, z, y, x), _dot(depth_row, z, y, x)
        strays += (u <= 0) | (v <= 0) | (u >= right * depth) | (v >= bottom * depth)
        leaf[_U, voxel], leaf[_V, voxel], leaf[_SCALE, voxel] = u / depth, v / depth, depth * per_focal
    if strays:
        return False
    start, stride = np.uint64(table[view, _START]), np.uint64(table[view, _COLUMNS])
    for voxel in range(_LEAF**3):
        inside = _blend(distances, start, stride, leaf[_U, voxel], leaf[_V, voxel]) * leaf[_SCALE, voxel]
        leaf[_LEAST, voxel] = min(leaf[_LEAST, voxel], inside)
    return True


@kernel(fastmath=_FAST, forceinline=True)
def _row_at(table: np.ndarray, view: int, first: int, shift: float, block: Block) -> Row:
    """A row of a view's projection, for indices counted from a block's corner and pixels from `shift`."""
    z = table[view, first] - shift * table[view, 8]
    y = table[view, first + 1] - shift * table[view, 9]
    x = table[view, first + 2] - shift * table[view, 10]
    rest = table[view, first + 3] - shift * table[view, 11] + z * block[0] + y * block[1] + x * block[2]
    return np.float32(z), np.float32(y), np.float32(x), np.float32(rest)


@kernel(fastmath=_FAST, forceinline=True)
def _dot(row: Row, z: np.float32, y: np.float32, x: np.float32) -> np.float32:
    return row[0] * z + row[1] * y + row[2] * x + row[3]


@kernel(fastmath=_FAST)
def _carve_leaf(cones: Packed, block: Block, lists: np.ndarray, leaf: np.ndarray, field: np.ndarray) -> None:
    (table, distances, quorum), sure = cones, lists[-1, 1]
    for voxel in range(_LEAF**3):
        leaf[_LEAST, voxel], leaf[_SEEN, voxel] = BAND, 0
    for position in range(lists[-1, 0]):
        view = lists[-1, 2 + position]
        if _lower_leaf(table, distances, view, block, leaf):
            sure += 1
            continue
        for voxel in range(_LEAF**3):
            z, y, x = block[0] + _LEAF_Z[voxel], block[1] + _LEAF_Y[voxel], block[2] + _LEAF_X[voxel]
            inside, framed, _ = _locate(table, distances, view, z, y, x)
            if framed >= 0:
                leaf[_LEAST, voxel] = min(leaf[_LEAST, voxel], inside)
                leaf[_SEEN, voxel] += 1
    for z in range(min(_LEAF, field.shape[0] - block[0])):
        for y in range(min(_LEAF, field.shape[1] - block[1])):
            for x in range(min(_LEAF, field.shape[2] - block[2])):
                voxel = (z * _LEAF + y) * _LEAF + x
                seen = sure + leaf[_SEEN, voxel] >= quorum
                value = max(leaf[_LEAST, voxel], -BAND) if seen else -BAND
                field[block[0] + z, block[1] + y, block[2] + x] = value


@kernel
def carve_roots(start: int, stop: int, roots: np.ndarray, cones: Packed, field: np.ndarray) -> None:
    """Walk each root's octree depth first, so that one list of views for each level is enough."""
    lists = np.zeros((len(_BLOCKS) + 1, len(cones.table) + 2), np.int64)
    for view in range(len(cones.table)):
        lists[0, 0], lists[0, 2 + view] = view + 1, view
    floors, leaf = np.empty(len(cones.table)), np.empty((5, _LEAF**3), np.float32)
    pending = [(roots[root, 0], roots[root, 1], roots[root, 2], 0) for root in range(start, stop)]
    while pending:
        block = pending.pop()
        z, y, x, level = block
        size = _BLOCKS[level]
        value = _narrow(cones, block, lists, floors)
        if value:
            field[z : z + size, y : y + size, x : x + size] = value
        elif size == _LEAF:
            _carve_leaf(cones, block, lists, leaf, field)
        else:
            half = size // 2
            for child in range(8):
                corner = z + child // 4 * half, y + child // 2 % 2 * half, x + child % 2 * half
                pending.append((*corner, level + 1))
