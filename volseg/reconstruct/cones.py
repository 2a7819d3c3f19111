"""The cones of sight that silhouettes span, and how far points in space lie inside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from volseg.camera import Camera
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.parallel import map_ranges, map_threads
from volseg.reconstruct import carving

_MARGIN = 4  # Pixels kept round a silhouette.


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
        """The signed distance in voxels to the cones' intersection, on a grid of cubes, cut off at 3."""
        field = np.empty(grid.shape, np.float32)
        roots = np.argwhere(np.ones([-(-size // carving.ROOT) for size in grid.shape], bool)) * carving.ROOT
        table = self._table(grid)
        map_ranges(
            carving.carve_roots,
            len(roots),
            np.ascontiguousarray(roots),
            table,
            self.distances,
            self.quorum,
            field,
        )
        return field

    def survey(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Two fields like `carve`'s for a small grid: by all views, and by all but `tolerance` of them."""
        strict, lenient = np.empty((2, *grid.shape), np.float32)
        arguments = self._table(grid), self.distances, self.quorum, self.tolerance, strict, lenient
        map_ranges(carving.survey_slices, grid.shape[0], *arguments)
        return strict, lenient

    def depths_inside(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """(points, views): how many voxels each index lies inside each cone; infinite outside the frame."""
        depths = np.empty((len(indices), len(self.cameras)), np.float32)
        points = np.ascontiguousarray(indices, np.float64)
        map_ranges(carving.sample_points, len(points), points, self._table(grid), self.distances, depths)
        return depths

    def contains(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """Which grid indices (n, 3) lie in the cones' intersection."""
        inside = np.empty(len(indices), bool)
        carving.flag_points(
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
        carving.give_sign(distance.ravel(), inside.ravel(), float(columns + rows))
        # A slight blur turns the pixels' staircase back into the curve that it sampled.
        cv2.GaussianBlur(distance, (3, 3), 0.7, dst=self.window(index), borderType=cv2.BORDER_REPLICATE)

    def _table(self, grid: Grid) -> np.ndarray:
        projections, facts = self._optics
        in_voxels = projections.reshape(-1, 4) @ (grid.world_from_index / grid.spacing[0])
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
