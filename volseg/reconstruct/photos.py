"""The photographs as the matching kernels take them: grey, cropped, and at a scale set by the voxels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera
from volseg.grid import Grid
from volseg.parallel import map_threads
from volseg.reconstruct.pictures import box_around, stack
from volseg.views import View

Shade = Callable[[np.ndarray], np.ndarray]  # From RGB (y, x, 3) to float32 grey levels.


def brightness(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)


class PhotoOptions(NamedTuple):
    finest_pixel: float = 0.5  # Voxels. A mesh with a vertex a voxel cannot use finer detail.
    margin: int = 24  # Pixels kept around a silhouette, so that the coarsest windows fit.


@dataclass(frozen=True, eq=False)
class Photos:
    """Pictures stacked into arrays (view, row, column), padded to one size.

    The cameras' world is the grid's array indices, so lengths are in voxels whatever the user's units.
    `silhouettes` is the share of each pixel that shows the object, out of 255. `pixel` is a pixel's
    typical width at the object.
    """

    grey: np.ndarray
    silhouettes: np.ndarray
    cameras: Sequence[Camera]
    pixel: float

    @classmethod
    def of(
        cls,
        views: Sequence[View],
        grid: Grid,
        shade: Shade = brightness,
        options: PhotoOptions = PhotoOptions(),
    ) -> "Photos":
        """`views` are undistorted, and each has an image and a mask. The grid's voxels are cubes."""
        cameras = [in_voxels(view.camera, grid) for view in views]
        middle = (np.array(grid.shape) - 1) / 2
        footprints = np.array([np.linalg.norm(each.centre - middle) / each.focal_length for each in cameras])
        pixel = max(float(np.median(footprints)), options.finest_pixel)
        scales = np.minimum(footprints / pixel, 1)
        cropped = map_threads(
            lambda at: _crop(views[at], scales[at], options.margin, shade), range(len(views))
        )
        greys, silhouettes, crops = zip(*cropped, strict=True)
        cameras = list(map(_resampled, cameras, crops, map(np.shape, greys)))
        return cls(stack(greys), stack(silhouettes), cameras, pixel)

    def __len__(self) -> int:
        return len(self.grey)

    @cached_property
    def projections(self) -> np.ndarray:
        return np.array([camera.projection for camera in self.cameras])

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array([camera.centre for camera in self.cameras])

    @cached_property
    def focals(self) -> np.ndarray:
        return np.array([camera.focal_length for camera in self.cameras])

    def rays(self, view: int) -> np.ndarray:
        """The 3x4 matrix from (column, row, 1) times depth, followed by 1, to a point."""
        return np.column_stack([np.linalg.inv(self.projections[view, :, :3]), self.centres[view]])

    def blurred(self, sigma: float) -> "Photos":
        return replace(self, grey=self._filtered(lambda picture: cv2.GaussianBlur(picture, None, sigma)))

    def halved(self) -> "Photos":
        grey, silhouettes = self._filtered(cv2.pyrDown), np.array(map_threads(cv2.pyrDown, self.silhouettes))
        cameras = [_resampled(camera, np.diag([0.5, 0.5, 1]), grey.shape) for camera in self.cameras]
        return Photos(grey, silhouettes, cameras, 2 * self.pixel)

    def _filtered(self, smooth: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Keeps the backdrop from bleeding in: a dark fringe in every view would match at a false depth."""

        def apply(view: int) -> np.ndarray:
            weights = np.where(self.silhouettes[view] > 127, np.float32(1), np.float32(1e-3))
            return smooth(self.grey[view] * weights) / smooth(weights)

        return np.array(map_threads(apply, range(len(self))))


def in_voxels(camera: Camera, grid: Grid) -> Camera:
    """The same camera in a world whose points are the array indices of a grid of cubes."""
    return replace(
        camera, camera_from_world=camera.camera_from_world @ grid.world_from_index / grid.spacing[0]
    )


def _resampled(camera: Camera, new_from_old: np.ndarray, shape: tuple[int, ...]) -> Camera:
    return replace(camera, intrinsics=new_from_old @ camera.intrinsics, width=shape[-1], height=shape[-2])


def _crop(view: View, scale: float, margin: int, shade: Shade) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The grey picture and silhouette around the object, and the matrix from old pixels to new."""
    assert view.image is not None and view.mask is not None
    rows, columns = box_around(view.mask, round(margin / scale))
    grey = shade(view.image[rows, columns])
    old_size = np.array(grey.shape[::-1])
    new_size = np.maximum(np.round(old_size * scale), 1).astype(int)
    new_from_old = np.diag([*(new_size / old_size), 1])
    new_from_old[:2, 2] = (0.5 - np.array([columns.start, rows.start])) * new_size / old_size - 0.5
    grey, silhouette = (
        cv2.resize(picture, new_size.tolist(), interpolation=cv2.INTER_AREA)
        for picture in (grey, view.mask[rows, columns] * np.uint8(255))
    )
    return grey, silhouette, new_from_old
