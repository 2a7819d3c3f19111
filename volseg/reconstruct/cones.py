"""The cones of sight that silhouettes span, and how far points in space lie inside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.parallel import map_ranges, map_threads

BAND = 3.0  # Voxels. The hull's field is exact this near to its surface, and constant beyond.
SURVEY_BAND = 2.0

_MARGIN = 4  # Pixels kept round a silhouette.
_BLOCKS = (32, 16, 8, 4)  # Edge lengths in voxels, from the roots of the octree to its leaves.
_LEAF = _BLOCKS[-1]

# Columns of the table that tells kernels about each view. Its first twelve hold the projection.
_RIGHT, _BOTTOM, _PER_FOCAL, _STRETCH, _START, _LEFT, _TOP, _COLUMNS, _ROWS = range(12, 21)


@dataclass(frozen=True, eq=False)
class Cones:
    """For each view, the signed distance in pixels to its silhouette's outline, positive on the object.

    Each row of `windows` places one view's distances: their start in `distances`, then left, top,
    columns and rows in the picture.
    """

    cameras: Sequence[Camera]
    distances: np.ndarray
    windows: np.ndarray

    @classmethod
    def of(cls, cameras: Sequence[Camera], masks: Sequence[np.ndarray]) -> "Cones":
        cones = cls._blank(cameras, np.array([_window(mask) for mask in masks]))
        map_threads(lambda index: cones._measure(index, masks[index]), range(len(masks)))
        return cones

    @classmethod
    def _blank(cls, cameras: Sequence[Camera], boxes: np.ndarray) -> "Cones":
        ends = np.cumsum(boxes[:, 2] * boxes[:, 3])
        require_memory(4 * ends[-1], "Measuring the silhouettes", "Use fewer views, or smaller pictures.")
        return cls(cameras, np.empty(ends[-1], np.float32), np.column_stack([[0, *ends[:-1]], boxes]))

    def with_masks(self, masks: Mapping[int, np.ndarray]) -> "Cones":
        """The cones with some views' masks replaced."""
        if not masks:
            return self
        boxes = [
            _window(masks[index]) if index in masks else row[1:] for index, row in enumerate(self.windows)
        ]
        cones = self._blank(self.cameras, np.array(boxes))

        def fill(index: int) -> None:
            if index in masks:
                cones._measure(index, masks[index])
            else:
                cones.window(index)[:] = self.window(index)

        map_threads(fill, range(len(boxes)))
        return cones

    @property
    def quorum(self) -> int:
        """How many views must have a point in their frame for it to count as part of the object."""
        count = len(self.cameras)
        return max(2, min(3, count - 1), -(-count // 3))

    @property
    def tolerance(self) -> int:
        """How many views the others can outvote."""
        count = len(self.cameras)
        return 0 if count < 5 else 1 + count // 24

    def carve(self, grid: Grid) -> np.ndarray:
        """The signed distance in voxels to the cones' intersection, on a grid of cubes, cut off at `BAND`."""
        field = np.empty(grid.shape, np.float32)
        roots = np.argwhere(np.ones([-(-size // _BLOCKS[0]) for size in grid.shape], bool)) * _BLOCKS[0]
        table = self._table(grid)
        map_ranges(
            _carve_roots, len(roots), np.ascontiguousarray(roots), table, self.distances, self.quorum, field
        )
        return field

    def survey(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Two fields like `carve`'s for a small grid: by all views, and by all but the `tolerance` harshest."""
        strict, lenient = np.empty((2, *grid.shape), np.float32)
        arguments = self._table(grid), self.distances, self.quorum, self.tolerance, strict, lenient
        map_ranges(_survey_slices, grid.shape[0], *arguments)
        return strict, lenient

    def depths_inside(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """(points, views): how many voxels each grid index lies inside each cone; infinite where a view abstains."""
        depths = np.empty((len(indices), len(self.cameras)), np.float32)
        points = np.ascontiguousarray(indices, np.float64)
        map_ranges(_sample_points, len(points), points, self._table(grid), self.distances, depths)
        return depths

    def contains(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """Which grid indices (n, 3) lie in the cones' intersection."""
        inside = np.empty(len(indices), bool)
        _test_points(
            np.ascontiguousarray(indices, np.float64), self._table(grid), self.distances, self.quorum, inside
        )
        return inside

    def window(self, index: int) -> np.ndarray:
        """One view's distances, as a picture."""
        start, _, _, columns, rows = self.windows[index]
        return self.distances[start : start + rows * columns].reshape(rows, columns)

    def _measure(self, index: int, mask: np.ndarray) -> None:
        import cv2

        _, left, top, columns, rows = self.windows[index]
        inside = mask[top : top + rows, left : left + columns].view(np.uint8)
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        off_outline = cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, cross) ^ np.uint8(1)
        distance = cv2.distanceTransform(off_outline, cv2.DIST_L2, cv2.DIST_MASK_5)
        _give_sign(distance.ravel(), inside.ravel(), float(columns + rows))
        # A slight blur turns the pixels' staircase back into the curve that it sampled.
        cv2.GaussianBlur(distance, (3, 3), 0.7, dst=self.window(index), borderType=cv2.BORDER_REPLICATE)

    def _table(self, grid: Grid) -> np.ndarray:
        projections, facts = self._optics
        in_voxels = projections @ grid.world_from_index / grid.spacing[0]
        return np.column_stack([in_voxels.reshape(-1, 12), facts, self.windows])

    @cached_property
    def _optics(self) -> tuple[np.ndarray, np.ndarray]:
        facts = []
        for camera in self.cameras:
            (fx, skew, cx), (_, fy, cy) = camera.intrinsics[:2]
            # The most that a step in space can move a point's picture, against a step across the axis.
            corner = np.hypot(max(cx, camera.width - cx) / fx, max(cy, camera.height - cy) / fy)
            stretch = 1.03 * np.hypot(1.0, corner) * (max(fx, fy) + abs(skew)) / camera.focal_length
            facts.append((camera.width - 0.5, camera.height - 0.5, 1 / camera.focal_length, stretch))
        return np.array([camera.projection for camera in self.cameras]), np.array(facts)


def _window(mask: np.ndarray) -> tuple[int, int, int, int]:
    import cv2

    left, top, columns, rows = cv2.boundingRect(mask.view(np.uint8))
    right, bottom = min(left + columns + _MARGIN, mask.shape[1]), min(top + rows + _MARGIN, mask.shape[0])
    left, top = max(left - _MARGIN, 0), max(top - _MARGIN, 0)
    return left, top, right - left, bottom - top


@kernel
def _give_sign(distance: np.ndarray, inside: np.ndarray, limit: float) -> None:
    for pixel in range(len(distance)):
        distance[pixel] = (min(distance[pixel], limit) + 0.5) * (1 if inside[pixel] else -1)


@kernel(fastmath={"contract", "nnan", "nsz"}, forceinline=True)
def _look(
    table: np.ndarray, distances: np.ndarray, view: int, z: float, y: float, x: float
) -> tuple[float, float, float]:
    """In voxels: how far a grid index lies inside a view's cone, inside its frame, and in front of its camera."""
    depth = table[view, 8] * z + table[view, 9] * y + table[view, 10] * x + table[view, 11]
    if depth < 1e-6:
        return 0.0, depth - 1e-6, depth
    nearness = 1.0 / depth
    u = (table[view, 0] * z + table[view, 1] * y + table[view, 2] * x + table[view, 3]) * nearness
    v = (table[view, 4] * z + table[view, 5] * y + table[view, 6] * x + table[view, 7]) * nearness
    framed = min(u + 0.5, v + 0.5, table[view, _RIGHT] - u, table[view, _BOTTOM] - v)
    u, v = u - table[view, _LEFT], v - table[view, _TOP]
    near_u, near_v = (
        max(0.0, min(u, table[view, _COLUMNS] - 1.001)),
        max(0.0, min(v, table[view, _ROWS] - 1.001)),
    )
    column, row, stride = int(near_u), int(near_v), int(table[view, _COLUMNS])
    at = int(table[view, _START]) + row * stride + column
    across, down = near_u - column, near_v - row
    upper = distances[np.uint64(at)] * (1 - across) + distances[np.uint64(at + 1)] * across
    lower = distances[np.uint64(at + stride)] * (1 - across) + distances[np.uint64(at + stride + 1)] * across
    pixels = upper + (lower - upper) * down
    beyond_window = (u - near_u) ** 2 + (v - near_v) ** 2
    if beyond_window > 0 and pixels < 0:
        pixels = -np.sqrt(pixels * pixels + beyond_window)
    voxels_per_pixel = depth * table[view, _PER_FOCAL]
    return pixels * voxels_per_pixel, framed * voxels_per_pixel, depth


@kernel
def _sample_points(
    start: int, stop: int, points: np.ndarray, table: np.ndarray, distances: np.ndarray, depths: np.ndarray
) -> None:
    for view in range(len(table)):
        for point in range(start, stop):
            inside, framed, _ = _look(
                table, distances, view, points[point, 0], points[point, 1], points[point, 2]
            )
            depths[point, view] = inside if framed >= 0 else np.inf


@kernel
def _test_points(
    points: np.ndarray, table: np.ndarray, distances: np.ndarray, quorum: int, result: np.ndarray
) -> None:
    for point in range(len(points)):
        seen = 0
        for view in range(len(table)):
            inside, framed, _ = _look(
                table, distances, view, points[point, 0], points[point, 1], points[point, 2]
            )
            if framed >= 0 and inside <= 0:
                seen = 0
                break
            seen += framed >= 0
        result[point] = seen >= quorum


@kernel
def _survey_slices(
    start: int,
    stop: int,
    table: np.ndarray,
    distances: np.ndarray,
    quorum: int,
    tolerance: int,
    strict: np.ndarray,
    lenient: np.ndarray,
) -> None:
    least = np.empty(tolerance + 1)
    order = np.arange(len(table))
    for z in range(start, stop):
        for y in range(strict.shape[1]):
            for x in range(strict.shape[2]):
                least[:] = SURVEY_BAND
                seen = 0
                for turn in range(len(order)):
                    inside, framed, _ = _look(table, distances, order[turn], float(z), float(y), float(x))
                    if framed < 0:
                        continue
                    seen += 1
                    for rank in range(tolerance + 1):
                        least[rank], inside = min(least[rank], inside), max(least[rank], inside)
                    if least[tolerance] <= -SURVEY_BAND:
                        # The view that settled this voxel will probably settle the next.
                        order[turn], order[turn // 2] = order[turn // 2], order[turn]
                        break
                strict[z, y, x] = max(least[0], -SURVEY_BAND) if seen >= quorum else -SURVEY_BAND
                lenient[z, y, x] = max(least[tolerance], -SURVEY_BAND) if seen >= quorum else -SURVEY_BAND


@kernel
def _narrow(
    table: np.ndarray,
    distances: np.ndarray,
    quorum: int,
    block: tuple[int, int, int, int],
    lists: np.ndarray,
    floors: np.ndarray,
) -> float:
    """Of the views that matter in a block's parent, list those that may shape its field.

    Row `level` of `lists` is the parent's list, and the next row receives the block's. A row holds a
    count, how many views left off it surely see the block, then the views. Returns the field's value
    if it is the same all over the block, and 0 otherwise.
    """
    level = block[3]
    half = (_BLOCKS[level] - 1) / 2
    radius = half * np.sqrt(3.0)
    ceiling, count, sure = BAND, 0, lists[level, 1]
    for position in range(lists[level, 0]):
        view = lists[level, 2 + position]
        inside, framed, depth = _look(
            table, distances, view, block[0] + half, block[1] + half, block[2] + half
        )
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


@kernel
def _carve_leaf(
    table: np.ndarray,
    distances: np.ndarray,
    quorum: int,
    block: tuple[int, int, int, int],
    lists: np.ndarray,
    field: np.ndarray,
) -> None:
    for z in range(block[0], min(block[0] + _LEAF, field.shape[0])):
        for y in range(block[1], min(block[1] + _LEAF, field.shape[1])):
            for x in range(block[2], min(block[2] + _LEAF, field.shape[2])):
                least, seen = BAND, lists[-1, 1]
                for position in range(lists[-1, 0]):
                    view = lists[-1, 2 + position]
                    inside, framed, _ = _look(table, distances, view, float(z), float(y), float(x))
                    if framed >= 0:
                        least, seen = min(least, inside), seen + 1
                field[z, y, x] = max(least, -BAND) if seen >= quorum else -BAND


@kernel
def _carve_roots(
    start: int,
    stop: int,
    roots: np.ndarray,
    table: np.ndarray,
    distances: np.ndarray,
    quorum: int,
    field: np.ndarray,
) -> None:
    """Walk each root's octree depth first, so that one list of views for each level is enough."""
    lists = np.zeros((len(_BLOCKS) + 1, len(table) + 2), np.int64)
    for view in range(len(table)):
        lists[0, 0], lists[0, 2 + view] = view + 1, view
    floors = np.empty(len(table))
    pending = [(roots[root, 0], roots[root, 1], roots[root, 2], 0) for root in range(start, stop)]
    while pending:
        block = pending.pop()
        z, y, x, level = block
        size = _BLOCKS[level]
        value = _narrow(table, distances, quorum, block, lists, floors)
        if value:
            field[z : z + size, y : y + size, x : x + size] = value
        elif size == _LEAF:
            _carve_leaf(table, distances, quorum, block, lists, field)
        else:
            half = size // 2
            for child in range(8):
                pending.append(
                    (z + child // 4 * half, y + child // 2 % 2 * half, x + child % 2 * half, level + 1)
                )
