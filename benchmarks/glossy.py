"""Dark, shiny objects photographed from above in a room with lamps, with their exact surfaces and masks."""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

import volseg as vs
from volseg.camera import pinhole
from volseg.grid import Grid
from volseg.reconstruct.raster import render_depth, render_faces
from volseg.surface import isosurface

RINGS = ((18, 13), (14, 35), (6, 60))  # Views, and their degrees above the table.
LAMPS = np.array([[0.5, 0.2, 0.84], [-0.6, 0.4, 0.69], [0.1, -0.7, 0.71]])


def block() -> vs.Mesh:
    """Wide flat faces, a step, a boss and a blind pocket: what a prior on shape could most easily dent."""
    along = np.arange(-90, 90, 1.2, dtype=np.float32)
    z, y, x = np.meshgrid(along, along, along, indexing="ij", sparse=True)

    def box(*reaches: np.ndarray) -> np.ndarray:
        return 3 - np.sqrt(sum((reach + 3).clip(0) ** 2 for reach in reaches))

    solid = np.maximum(
        box(abs(x) - 80, abs(y) - 50, abs(z + 25) - 25), box(abs(x + 50) - 30, abs(y) - 50, abs(z) - 50)
    )
    solid = np.maximum(solid, box(np.hypot(x - 40, y) - 22, abs(z) - 35))
    solid = np.minimum(solid, -box(abs(x + 50) - 15, abs(y) - 30, abs(z - 50) - 8))
    return isosurface(solid, Grid.regular(solid.shape, 1.2, -90))


def _camera(direction: np.ndarray, size: tuple[int, int]) -> vs.Camera:
    lens = pinhole(1.15 * size[0], 1.15 * size[0], (size[0] - 1) / 2, (size[1] - 1) / 2)
    return vs.Camera.looking_at((0, 0, 0), 400 * direction / np.linalg.norm(direction), lens, *size)


def _lit(mesh: vs.Mesh, direction: np.ndarray) -> np.ndarray:
    """The cosine at which light from a direction strikes each vertex; 0 in shadow."""
    camera, points = _camera(direction, (400, 400)), mesh.vertices + 1.5 * mesh.vertex_normals
    x, y = np.rint(camera.project(points)).astype(int).clip(0, 399).T
    clear = camera.depth(points) < render_depth(mesh, camera)[y, x] + 1
    return clear * (mesh.vertex_normals @ direction / np.linalg.norm(direction)).clip(0)


def photograph(
    mesh: vs.Mesh,
    *,
    texture: float,
    shine: float,
    turntable: bool = False,
    size: tuple[int, int] = (800, 600),
) -> list[vs.View]:
    """`mesh` is about 160 long, centred, with z up. On a `turntable` the reflections turn with the camera."""
    random = np.random.default_rng(0)
    sky = random.normal(size=(60, 3))
    light = sum(_lit(mesh, each) * (1 if each[2] > 0 else 0.4) for each in sky) / 20
    light = 0.1 + light + sum(_lit(mesh, lamp) for lamp in LAMPS) / 6
    shading = np.column_stack([light, mesh.vertex_normals])
    lattice, room = random.uniform(-1, 1, (31, 37, 41)), random.uniform(0, 1, (7, 7, 7)) ** 2
    views = []
    for count, rise in RINGS:
        for turn in (np.arange(count) + random.uniform(0, 0.5, count)) * 2 * np.pi / count:
            slope = np.tan(np.radians(rise + random.uniform(-3, 3)))
            camera = _camera(np.array([np.cos(turn), np.sin(turn), slope]), size)
            depth, faces = render_faces(mesh, camera)
            mask = faces >= 0
            rays = camera.rays(np.argwhere(mask)[:, ::-1])
            points, corners = camera.centre + rays * depth[mask][:, None], mesh.faces[faces[mask]]
            nearness = 1 / (np.linalg.norm(mesh.vertices[corners] - points[:, None], axis=2) + 0.1)
            here = np.einsum("nk,nkc->nc", nearness / nearness.sum(axis=1, keepdims=True), shading[corners])
            normals, rays = (each / np.linalg.norm(each, axis=1)[:, None] for each in (here[:, 1:], rays))
            mirrored = rays - 2 * normals * np.sum(rays * normals, axis=1)[:, None]
            if turntable:
                mirrored = mirrored @ cv2.Rodrigues(np.array([0, 0, turn]))[0]
            glare = 4 * np.exp(60 * (mirrored @ LAMPS.T - 1)).sum(axis=1)
            glare += map_coordinates(room, 3 + 3 * mirrored.T, order=1) * (0.6 + 0.4 * mirrored[:, 2])
            mottling = sum(
                map_coordinates(lattice, points.T / cell, order=1, mode="grid-wrap") for cell in (2, 7)
            )
            radiance = np.full(mask.shape, 0.3)
            radiance[mask] = here[:, 0] * (0.04 * (1 + texture * mottling) + shine * glare)
            grey = 255 * (cv2.GaussianBlur(radiance, None, 0.6) * random.uniform(0.85, 1.15)) ** (1 / 2.2)
            image = np.rint(grey + random.normal(0, 2.5, grey.shape)).clip(0, 255).astype(np.uint8)
            views.append(vs.View(f"view{len(views):02}.png", camera, image, mask))
    return views
