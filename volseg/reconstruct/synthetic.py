"""Calibrated photographs of made-up objects, whose true surface is known exactly."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from volseg.camera import Camera, pinhole
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.raster import render_faces
from volseg.surface import isosurface
from volseg.views import View, Views

_REACH = 64.0  # Every shape fits in a ball of this radius, in millimetres.
_CAMERA_DISTANCE = 330.0
_SHAPE_VOXELS = 112
_CLAY, _OCHRE, _BLUE, _TEAL = (196, 104, 62), (214, 126, 72), (52, 132, 168), (70, 176, 184)
_CREAM, _GOLD = (244, 222, 170), (240, 186, 84)
_GLAZE = np.array([_CLAY, _OCHRE, _BLUE, _TEAL, _CREAM, _CREAM, _TEAL, _BLUE, _GOLD])
_GLAZE_HEIGHTS = (-45, -28, -24, -4, 0, 8, 12, 30, 36)


@dataclass(frozen=True, eq=False)
class Scene:
    """`truth` is the very mesh that was photographed, in millimetres with z up."""

    views: Views
    truth: Mesh


def _blend(first: np.ndarray, second: np.ndarray, width: float) -> np.ndarray:
    """The union of two shapes, with a fillet where they meet."""
    return np.maximum(first, second) + np.maximum(width - np.abs(first - second), 0) ** 2 / (4 * width)


def _ring(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, radius: float = 40, thickness: float = 16
) -> np.ndarray:
    return thickness - np.hypot(np.hypot(x, z) - radius, y)


def _ball(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return 50 - np.sqrt(x * x + y * y + z * z)


def _pot(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A fluted pot with two handles, and a hollow that no silhouette shows."""
    radius = np.hypot(x, y)
    profile = 33 + 6 * np.cos((z + 6) / 13)
    flutes = 1.3 * np.cos(12 * np.arctan2(y, x) + z / 9) * np.exp(-(((z + 8) / 20) ** 2))
    body = -_blend(radius - profile - flutes, np.abs(z) - 38, 5)
    body = _blend(body, 4.5 - np.hypot(radius - 30, z - 35), 4)
    body = _blend(body, _ring(np.abs(x) - 39, y, z - 12, 15, 4.2), 4)
    hollow = 24 - np.hypot(radius, np.minimum(z - 22, 0))
    return -_blend(-body, hollow, 3)


_SHAPES: dict[str, Callable[..., np.ndarray]] = {"pot": _pot, "ball": _ball, "ring": _ring}


def glazed_shape(shape: str) -> tuple[Mesh, np.ndarray]:
    """A shape's mesh, and the RGB of each face under the lamp."""
    if shape not in _SHAPES:
        raise InputError(f"There is no shape {shape!r}. Choose from {', '.join(_SHAPES)}.")
    step = 2 * _REACH / _SHAPE_VOXELS
    along = (np.arange(_SHAPE_VOXELS, dtype=np.float32) + 0.5) * step - _REACH
    field = _SHAPES[shape](*np.meshgrid(along, along, along, indexing="ij", sparse=True)[::-1])
    truth = isosurface(field, Grid.regular(field.shape, step, along[0]))
    glaze = np.column_stack(
        [np.interp(truth.vertices[:, 2], _GLAZE_HEIGHTS, channel) for channel in _GLAZE.T]
    )
    truth = replace(truth, colours=glaze.astype(np.uint8))
    # The lamp stays with the object, so that a point looks the same from every side.
    lit = glaze * (0.78 + 0.22 * truth.vertex_normals @ (0.36, -0.48, 0.8))[:, None]
    return truth, lit[truth.faces].mean(axis=1)


def make_scene(
    shape: str = "pot",
    *,
    views: int = 30,
    size: tuple[int, int] = (400, 300),
    backdrop: tuple[int, int, int] = (24, 26, 32),
    texture: float = 1.0,
    seed: int = 0,
) -> Scene:
    """Photograph a "pot", a "ball" of radius 50 or a "ring" from all round, with exact masks.

    `size` is each picture's width and height. `texture` is the strength of the mottling, 0 for none.
    """
    truth, face_colours = glazed_shape(shape)

    def photograph(number: int, camera: Camera) -> View:
        depth, faces = render_faces(truth, camera)
        mask = faces >= 0
        points = camera.centre + camera.rays(np.argwhere(mask)[:, ::-1]) * depth[mask][:, None]
        mottles = mottling(points, _CAMERA_DISTANCE / camera.focal_length, seed)
        image = np.full((*mask.shape, 3), backdrop, np.float32)
        image[mask] = face_colours[faces[mask]] * (1 + texture * mottles)[:, None]
        noise = np.random.default_rng([seed, number]).standard_normal((*mask.shape, 1), np.float32)
        image = cv2.GaussianBlur(image, (3, 3), 0.5) + noise
        return View(f"view{number:02}.png", camera, np.rint(image).clip(0, 255).astype(np.uint8), mask)

    return Scene(Views(map_threads(lambda pair: photograph(*pair), enumerate(_cameras(views, *size)))), truth)


def _cameras(count: int, width: int, height: int) -> list[Camera]:
    """Evenly spread on a golden spiral, from overhead to well below the horizon."""
    focal = 0.49 * min(width, height) * _CAMERA_DISTANCE / _REACH
    intrinsics = pinhole(focal, focal, (width - 1) / 2, (height - 1) / 2)
    heights, turns = np.linspace(0.97, -0.75, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    level = np.sqrt(1 - heights**2)
    centres = _CAMERA_DISTANCE * np.column_stack([level * np.cos(turns), level * np.sin(turns), heights])
    return [Camera.looking_at((0, 0, 0), centre, intrinsics, width, height) for centre in centres]


def mottling(points: np.ndarray, pixel: float, seed: int) -> np.ndarray:
    """Solid noise at two scales, the finer still coarse enough for the pixels to show it."""
    from scipy.ndimage import map_coordinates

    lattice = np.random.default_rng(seed).uniform(-1, 1, (37, 41, 43))
    fine, coarse = (
        map_coordinates(lattice, points.T / (cell * pixel), order=1, mode="grid-wrap") for cell in (2.6, 7.3)
    )
    return 0.26 * fine + 0.2 * coarse
