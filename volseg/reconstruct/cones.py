"""The cones of sight that silhouettes span, and how far points in space lie inside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.parallel import map_ranges, map_threads
from volseg.reconstruct import carving
from volseg.reconstruct.pictures import box_around


class ConeOptions(NamedTuple):
    margin: int = 4  # Pixels round a silhouette in which its distances are kept.
    blur: float = 0.7  # Pixels: the sigma that turns an outline's staircase back into the curve it sampled.
    framed_by_one_in: int = 3  # A point can be part of the object if one view in so many has it in frame.
    fewest_to_outvote: int = 5  # Views, of which one can be outvoted.
    views_per_outlier: int = 24  # For each so many, one more can be.


@dataclass(frozen=True, eq=False)
class Cones:
    """For each view, the signed distance in pixels to its silhouette's outline, positive on the object.

    Each row of `windows` places one view's distances: their start in `distances`, then left, top,
    columns and rows in the picture.
    """

    cameras: Sequence[Camera]
    distances: np.ndarray
    windows: np.ndarray
    options: ConeOptions

    @classmethod
    def of(
        cls, cameras: Sequence[Camera], masks: Sequence[np.ndarray], options: ConeOptions = ConeOptions()
    ) -> "Cones":
        cones = cls._blank(cameras, np.array([_window(mask, options) for mask in masks]), options)
        map_threads(lambda index: cones._measure(index, masks[index]), range(len(masks)))
        return cones

    @classmethod
    def _blank(cls, cameras: Sequence[Camera], boxes: np.ndarray, options: ConeOptions) -> "Cones":
        ends = np.cumsum(boxes[:, 2] * boxes[:, 3])
        require_memory(4 * ends[-1], "Measuring the silhouettes", "Use fewer views, or smaller pictures.")
        return cls(
            cameras, np.empty(ends[-1], np.float32), np.column_stack([[0, *ends[:-1]], boxes]), options
        )

    def with_masks(self, masks: Mapping[int, np.ndarray]) -> "Cones":
        """The cones with some views' masks replaced."""
        if not masks:
            return self
        boxes = self.windows[:, 1:].copy()
        boxes[list(masks)] = [_window(mask, self.options) for mask in masks.values()]
        cones = self._blank(self.cameras, boxes, self.options)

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
        return max(2, min(3, count - 1), -(-count // self.options.framed_by_one_in))

    @property
    def outliers(self) -> int:
        """How many views the others can outvote."""
        count = len(self.cameras)
        return 0 if count < self.options.fewest_to_outvote else 1 + count // self.options.views_per_outlier

    def carve(self, grid: Grid) -> np.ndarray:
        """The signed distance in voxels to the cones' intersection, on a grid of cubes, cut off at 3."""
        field = np.empty(grid.shape, np.float32)
        roots = np.argwhere(np.ones([-(-size // carving.ROOT) for size in grid.shape], bool)) * carving.ROOT
        map_ranges(carving.carve_roots, len(roots), np.ascontiguousarray(roots), self._packed(grid), field)
        return field

    def carve_coarsely(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Two fields like `carve`'s for a small grid: by all views, and by all but `outliers` of them."""
        fields = np.empty((2, *grid.shape), np.float32)
        map_ranges(carving.carve_coarsely, grid.shape[0], self._packed(grid), self.outliers, fields)
        return fields[0], fields[1]

    def depths_inside(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """(points, views): how many voxels each index lies inside each cone; infinite outside the frame."""
        depths = np.empty((len(indices), len(self.cameras)), np.float32)
        points = np.ascontiguousarray(indices, np.float64)
        map_ranges(carving.sample_points, len(points), points, self._packed(grid), depths)
        return depths

    def contains(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """Which grid indices (n, 3) lie in the cones' intersection."""
        inside = np.empty(len(indices), bool)
        carving.flag_points(np.ascontiguousarray(indices, np.float64), self._packed(grid), inside)
        return inside

    def window(self, index: int) -> np.ndarray:
        """One view's distances, as a picture."""
        start, _, _, columns, rows = self.windows[index]
        return self.distances[start : start + rows * columns].reshape(rows, columns)

    def _measure(self, index: int, mask: np.ndarray) -> None:
        _, left, top, columns, rows = self.windows[index]
        inside = mask[top : top + rows, left : left + columns].view(np.uint8)
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        off_outline = cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, cross) ^ np.uint8(1)
        distance = cv2.distanceTransform(off_outline, cv2.DIST_L2, cv2.DIST_MASK_5)
        carving.give_sign(distance.ravel(), inside.ravel(), float(columns + rows))
        cv2.GaussianBlur(
            distance, (3, 3), self.options.blur, dst=self.window(index), borderType=cv2.BORDER_REPLICATE
        )

    def _packed(self, grid: Grid) -> carving.Packed:
        projections, facts = self._optics
        in_voxels = projections.reshape(-1, 4) @ (grid.world_from_index / grid.spacing[0])
        table = np.column_stack([in_voxels.reshape(-1, 12), facts, self.windows])
        return carving.Packed(table, self.distances, self.quorum)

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


def _window(mask: np.ndarray, options: ConeOptions) -> tuple[int, int, int, int]:
    rows, columns = box_around(mask, options.margin)
    return columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
