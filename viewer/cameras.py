"""Calibrated photographs in a scene: a frustum for each, and the view through any of them."""

from typing import Any

import numpy as np

from volseg.camera import Camera, nearest_to_lines
from volseg.errors import InputError
from volseg.viewer.layer import Layer
from volseg.viewer.shapes import Lines, Picture, picture_corners
from volseg.views import View, Views

_COLOUR = (140, 176, 235)
_THUMBNAIL_PIXELS = 192
_FRUSTUM_EDGES = [0, 1, 2, 3, 0, 4, 1, 2, 4, 3]  # Corners 0 to 3, and the centre, in one stroke.


def _corner_rays(camera: Camera) -> np.ndarray:
    return camera.rays(picture_corners(camera.height, camera.width)[:, ::-1])


def _pixels(view: View) -> np.ndarray:
    view = view.undistorted()
    if view.image is not None:
        return view.image
    return np.full((2, 2), 60, np.uint8) if view.mask is None else view.mask * np.uint8(200)


class Cameras(Layer):
    def __init__(self, plotter: Any, views: Views, name: str) -> None:
        self.views, self._plotter = views, plotter
        centres = np.array([view.camera.centre for view in views])
        target = nearest_to_lines(centres, np.array([view.camera.rotation[2] for view in views]))
        self._distance = float(np.median(np.linalg.norm(centres - target, axis=1))) or 1.0
        pictures, frusta, lines = [Picture(plotter) for _ in views], [], Lines(plotter, width=1)
        for view, centre, picture in zip(views, centres, pictures, strict=True):
            rays = _corner_rays(view.camera)
            corners = centre + rays * 0.22 * self._distance / max(1, np.linalg.norm(rays[2] - rays[0]))
            picture.show(_pixels(view.reduced(_THUMBNAIL_PIXELS)), corners)
            frusta.append((np.vstack([corners, centre])[_FRUSTUM_EDGES], _COLOUR))
        lines.show(frusta)
        super().__init__(name, _COLOUR, [*(picture.actor for picture in pictures), lines.actor])
        self._photograph = Picture(plotter)
        self.hide_photograph()

    @property
    def summary(self) -> str:
        return f"{len(self.views)} cameras"

    def find(self, wanted: int | str) -> int:
        """The position of a view that is given by its name, or by its number from 1."""
        for position, view in enumerate(self.views):
            if str(wanted) in (view.name, view.name.rpartition(".")[0]):
                return position
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(self.views):
            return int(wanted) - 1
        raise InputError(
            f"There is no camera {wanted}. Give a number from 1 to {len(self.views)}, "
            f"or a picture's name such as {self.views[0].name}."
        )

    def look_through(self, position: int, subject: np.ndarray) -> None:
        """Stand at a camera's centre, with its photograph hung behind the points `subject`.

        Each pixel then lies on its own ray, so the overlay is exact whatever the skew and principal point.
        """
        view = self.views[position]
        centre, rays = view.camera.centre, _corner_rays(view.camera)
        depths = view.camera.depth(subject) if len(subject) else np.array([self._distance])
        depth = max(float(depths.max()), 0.1 * self._distance)
        self._photograph.show(_pixels(view), centre + 1.05 * depth * rays)
        self._photograph.actor.visibility = True
        eye, forward = self._plotter.camera, rays.mean(axis=0)
        eye.position, eye.focal_point = centre, centre + np.clip(depths.mean(), 0.1 * depth, depth) * forward
        eye.up = -view.camera.rotation[1]
        height, width = np.linalg.norm(rays[[3, 1]] - rays[0], axis=1) / np.linalg.norm(forward)
        aspect = self._plotter.renderer.GetTiledAspectRatio()
        eye.view_angle = np.degrees(2 * np.arctan(0.52 * max(height, width / aspect)))
        self._plotter.renderer.ResetCameraClippingRange()

    def hide_photograph(self) -> None:
        self._photograph.actor.visibility = False
