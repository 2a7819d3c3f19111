"""Photographs, without masks, of a made-up object on a table among other things."""

from dataclasses import dataclass

import cv2
import numpy as np

from volseg.camera import Camera, pinhole
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.raster import render_faces
from volseg.reconstruct.synthetic import glazed_shape, mottling
from volseg.views import View, Views

_DISTANCE, _TABLE_RADIUS, _WALL_DISTANCE = 330.0, 420.0, 1200.0  # Millimetres.
# The place and scale of each smaller copy of the object. The first hides part of it from low views.
_NEIGHBOURS = (((125, 20), 0.8), ((-70, 105), 0.45), ((-40, -150), 0.4))


@dataclass(frozen=True, eq=False)
class Room:
    """In millimetres, with the table at z = 0. `things` holds the object, then its neighbours.

    `shown` has a picture for each view, of the index in `things` at each pixel; -1 elsewhere.
    """

    views: Views
    things: list[Mesh]
    shown: list[np.ndarray]


def make_room(
    shape: str = "pot",
    *,
    views: int = 24,
    size: tuple[int, int] = (320, 240),
    table: tuple[int, int, int] = (196, 112, 66),
    grain: float = 1.0,
    texture: float = 1.0,
    arc: float = 360.0,
    seed: int = 0,
) -> Room:
    """Photograph one of `make_scene`'s shapes by hand, from `arc` degrees round it.

    By default the `table` has the colour of the object's foot, and the neighbours all of its colours.
    `grain` and `texture` are the strengths of the table's and the things' mottling.
    """
    model, colours = glazed_shape(shape)
    standing = model.vertices - (0, 0, model.vertices[:, 2].min())
    places = (((0, 0), 1.0), *_NEIGHBOURS)
    things = [Mesh(standing * scale + (*place, 0), model.faces) for place, scale in places]
    cameras = _hand_held(views, size, arc, standing[:, 2].max() / 2, seed)
    pixel = max(_DISTANCE / cameras[0].focal_length, 0.5)

    def photograph(number: int) -> tuple[View, np.ndarray]:
        camera, random = cameras[number], np.random.default_rng([seed, number])
        rays = camera.rays(np.dstack(np.meshgrid(*map(np.arange, size))))
        depth = camera.centre[2] / np.maximum(-rays[..., 2], 1e-6)
        on_table = np.linalg.norm(camera.centre + rays * depth[..., None], axis=2) < _TABLE_RADIUS
        depth[~on_table] = _WALL_DISTANCE
        points = camera.centre + rays * depth[..., None]
        shadow = 1 - 0.55 * np.exp(-((np.hypot(points[..., 0] + 25, points[..., 1] - 15) / 55) ** 4))
        image = np.where(on_table[..., None], shadow[..., None] * table, 130 + 90 * np.sin(points / 90))
        strength, shown = np.where(on_table, grain, 0.5), np.full(depth.shape, -1, np.int8)
        for index, thing in enumerate(things):
            own, faces = render_faces(thing, camera, closed=True)
            nearer = own < depth
            depth[nearer], image[nearer] = own[nearer], colours[faces[nearer]]
            strength[nearer], shown[nearer] = texture, index
        points = (camera.centre + rays * depth[..., None]).reshape(-1, 3)
        image *= (1 + strength * mottling(points, pixel, seed).reshape(depth.shape))[..., None]
        image = cv2.GaussianBlur(image, (3, 3), 0.5) * random.uniform(0.85, 1)
        image += random.normal(0, 2, image.shape)
        return View(f"view{number:03}.png", camera, np.rint(image).clip(0, 255).astype(np.uint8)), shown

    photographs, shown = zip(*map_threads(photograph, range(views)), strict=True)
    return Room(Views(photographs), things, list(shown))


def _hand_held(count: int, size: tuple[int, int], arc: float, height: float, seed: int) -> list[Camera]:
    """From 12 to 50 degrees above the table, each aimed a little off."""
    random, focal = np.random.default_rng(seed), 1.15 * max(size)
    intrinsics = pinhole(focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2)
    rises = np.radians(np.linspace(12, 50, count))
    turns = np.radians(arc) * (np.arange(count) * (3 - np.sqrt(5)) / 2 % 1 - 0.5) - np.pi / 2
    directions = np.column_stack(
        [np.cos(rises) * np.cos(turns), np.cos(rises) * np.sin(turns), np.sin(rises)]
    )
    centres = (0, 0, height) + directions * _DISTANCE * random.uniform(0.92, 1.08, (count, 1))
    return [Camera.looking_at(random.normal((0, 0, height), 8), each, intrinsics, *size) for each in centres]
