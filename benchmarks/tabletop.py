"""A made-up object on a table, photographed as a person would, with exact truth in millimetres."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from volseg.camera import Camera, pinhole, rigid
from volseg.mesh import Mesh
from volseg.reconstruct.markers import MARKER_MM, marker_cells, marker_centres
from volseg.reconstruct.raster import render_faces
from volseg.reconstruct.synthetic import make_scene
from volseg.views import View

TABLE_MM, TEXELS_PER_MM = 1200, 2
TURNED_OVER = rigid([[0, 1, 0], [1, 0, 0], [0, 0, -1]], (0, 0, 0))


@cache
def shape(name: str) -> Mesh:
    return make_scene(name, views=1, size=(16, 12)).truth


def standing(mesh: Mesh, turn: np.ndarray) -> np.ndarray:
    """The matrix that turns the mesh and sets it down on the table."""
    return rigid(np.eye(3), (0, 0, -mesh.transformed(turn).vertices[:, 2].min())) @ turn


def ring(
    count: int, elevation: float, size: tuple[int, int] = (480, 360), seed: int | None = 0
) -> list[Camera]:
    """Once round, with a shaking hand, or a tripod if `seed` is None."""
    shake = (
        np.zeros((count, 2, 3)) if seed is None else np.random.default_rng(seed).normal(0, 1, (count, 2, 3))
    )
    turns, rise = np.linspace(0, 2 * np.pi, count, endpoint=False), np.radians(elevation)
    places = np.column_stack([np.cos(turns), np.sin(turns), np.full(count, np.tan(rise))]) * np.cos(rise)
    lens = pinhole(1.1 * size[0], 1.1 * size[0], (size[0] - 1) / 2, (size[1] - 1) / 2)
    return [
        Camera.looking_at(np.add((0, 0, 35), 4 * aim), 300 * place + (0, 0, 35) + 10 * slip, lens, *size)
        for place, (aim, slip) in zip(places, shake, strict=True)
    ]


def clouds(size: tuple[int, int], seed: int, cells: Sequence[int] = (6, 18)) -> np.ndarray:
    """Grey noise about 0, (height, width) float32."""
    random = np.random.default_rng(seed)
    layers = (random.normal(0, 1, (size[1] // cell, size[0] // cell)).astype(np.float32) for cell in cells)
    return sum(cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC) for layer in layers)


@cache
def _table(sheet: bool, seed: int) -> np.ndarray:
    side = TABLE_MM * TEXELS_PER_MM
    table = (120 + 18 * clouds((side, side), seed, (8, 30)))[..., None] * np.float32([0.9, 1, 0.8])

    def area(x: float, y: float, width: float, height: float) -> np.ndarray:
        left, top = (round(side / 2 + TEXELS_PER_MM * at) for at in (x - width / 2, -y - height / 2))
        return table[top : top + round(TEXELS_PER_MM * height), left : left + round(TEXELS_PER_MM * width)]

    if sheet:
        area(0, 0, 210, 297)[:] = 235
        for number, (x, y, _) in marker_centres().items():
            patch = area(x, y, MARKER_MM, MARKER_MM)
            cells = cv2.resize(marker_cells(number), patch.shape[:2], interpolation=cv2.INTER_NEAREST_EXACT)
            patch[:] = 25 + cells[..., None] * (210 / 255)
    return table


def photograph(
    mesh: Mesh,
    cameras: Sequence[Camera],
    turn: np.ndarray = np.eye(4),
    *,
    sheet: bool = False,
    backdrop: np.ndarray | None = None,
    seed: int = 0,
) -> list[View]:
    """With exact masks. A fixed `backdrop` picture takes the table's place, as behind a turntable."""
    from scipy.ndimage import map_coordinates

    table_from_object = standing(mesh, turn)
    placed, lattice = mesh.transformed(table_from_object), np.random.default_rng(0).normal(0, 1, (37, 41, 43))
    colours, object_from_table = mesh.colours[mesh.faces].mean(axis=1), np.linalg.inv(table_from_object)
    middle = (TABLE_MM * TEXELS_PER_MM - 1) / 2
    table_from_texel = np.array([[1, 0, -middle], [0, -1, middle], [0, 0, TEXELS_PER_MM]])

    def take(number: int, camera: Camera) -> View:
        size = camera.width, camera.height
        if backdrop is None:
            fine = camera.resized(2 * size[0], 2 * size[1])
            warp = fine.projection[:, [0, 1, 3]] @ table_from_texel
            image = cv2.warpPerspective(
                _table(sheet, seed), warp, (fine.width, fine.height), borderValue=(90,) * 3
            )
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        else:
            image = np.dstack([backdrop] * 3).astype(np.float32)
        depth, faces = render_faces(placed, camera)
        mask = faces >= 0
        points = camera.centre + camera.rays(np.argwhere(mask)[:, ::-1]) * depth[mask][:, None]
        own = (points @ object_from_table[:3, :3].T + object_from_table[:3, 3]).T
        mottling = sum(map_coordinates(lattice, own / cell, order=1, mode="grid-wrap") for cell in (2.3, 5.9))
        image[mask] = colours[faces[mask]] * (0.8 + 0.22 * mottling)[:, None]
        noise = np.random.default_rng([seed, number]).standard_normal((*mask.shape, 1), np.float32)
        pixels = np.rint(cv2.GaussianBlur(image, (3, 3), 0.5) + noise).clip(0, 255).astype(np.uint8)
        return View(f"IMG_{number}.jpg", camera, pixels, mask)

    return [take(*entry) for entry in enumerate(cameras)]
