"""The part of a photograph that shows the object, undistorted and at a chosen scale."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from volseg.camera import Camera, pinhole
from volseg.reconstruct.grabcut import contrast_of, tones_of
from volseg.views import View

_LATTICE = 8  # Pixels between the places at which a lens's distortion is undone.


@dataclass(frozen=True, eq=False)
class Closeup:
    """`view` is the crop, and `tones` its brightness and two opponent colours, as float32 (y, x, 3)."""

    view: View
    tones: np.ndarray

    @classmethod
    def of(cls, view: View, points: np.ndarray, pixel: float) -> "Closeup":
        """The crop that shows `points` (n, 3), with pixels no narrower than `pixel` among them."""
        view = view.undistorted()
        camera, frame = view.camera, np.array([view.camera.width, view.camera.height])
        corners = camera.project(points)
        corners = np.array([(0, 0), frame]) if np.isnan(corners).any() else corners
        start = corners.min(axis=0).clip(0, np.maximum(frame - 16, 0)).astype(int)
        stop = corners.max(axis=0).clip(start + 16, frame).astype(int)
        scale = abs(camera.depth(points.mean(axis=0))) / camera.focal_length / pixel
        size = np.maximum(np.rint((stop - start) * min(scale, 1)), 2).astype(int).tolist()
        box = np.s_[start[1] : stop[1], start[0] : stop[0]]
        width, height = (stop - start).tolist()
        camera = replace(
            camera, intrinsics=pinhole(1, 1, *-start) @ camera.intrinsics, width=width, height=height
        )
        assert view.image is not None
        image = cv2.resize(view.image[box], size, interpolation=cv2.INTER_AREA)
        mask = None if view.mask is None else cv2.resize(view.mask[box] * np.uint8(255), size) > 127
        return cls(View(view.name, camera.resized(*size), image, mask), tones_of(image).astype(np.float32))

    @property
    def camera(self) -> Camera:
        return self.view.camera

    @cached_property
    def contrast(self) -> np.ndarray:
        return contrast_of(self.tones)

    def taken_from(self, picture: np.ndarray, camera: Camera) -> np.ndarray:
        """The crop of another picture from the same place, whose camera has no distortion."""
        matrix = self.camera.intrinsics @ np.linalg.inv(camera.intrinsics)
        return cv2.warpAffine(picture, matrix[:2], self.tones.shape[1::-1], flags=cv2.INTER_NEAREST)

    def put_back(self, mask: np.ndarray, camera: Camera) -> np.ndarray:
        """A mask of the crop, as it lies on the photograph that `camera` took."""
        columns, rows = (-(-size // _LATTICE) + 2 for size in (camera.width, camera.height))
        bent = (np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))) - 0.5) * _LATTICE - 0.5
        straight = bent.copy()
        for _ in range(0 if camera.is_pinhole else 12):
            straight += np.nan_to_num(bent - camera.project(camera.centre + camera.rays(straight)))
        sources = np.float32(self.camera.project(camera.centre + camera.rays(straight)))
        lookup = cv2.resize(sources, None, fx=_LATTICE, fy=_LATTICE)[_LATTICE:, _LATTICE:]
        soft = cv2.GaussianBlur(mask * np.uint8(255), (3, 3), 0.5)
        return cv2.remap(soft, lookup[: camera.height, : camera.width], None, cv2.INTER_LINEAR) > 127
