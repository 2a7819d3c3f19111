"""Moves the surface of the cut to where the photographs agree best, to a fraction of a voxel."""

from dataclasses import replace

import numpy as np

from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.alignment import texture_pull
from volseg.reconstruct.fairing import Rings
from volseg.reconstruct.lighting import fit_lights
from volseg.reconstruct.photos import Photos, stack
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.rims import outline_distances, rim_pull
from volseg.reconstruct.visibility import away_from_edges

ROUNDS = ((1.5,60, 3,100), (0.9,40, 3,100), (0.6,20, 3,40))  # The pictures' blur in pixels, and the steps taken with it.
_PATCH = 20.0  # Pixels.
_RIGIDITY = 1000.0
_CREASE = 0.05
_DAMPING = 0.02
_LONGEST_STEP = 3  # Pixels.
RIM=1
LIGHT=1
MARGIN=2


def polish(mesh: Mesh, photos: Photos) -> Mesh:
    """`mesh` is closed, and in the same space as the cameras of `photos`."""
    import cv2

    rings = Rings.of(mesh.faces)
    points = mesh.vertices
    for _ in range(3):
        points = rings.even_out(points)
    outlines = outline_distances(photos)
    random = np.random.default_rng(0)
    moves = np.zeros(len(points), np.float32)
    for blur, _PATCH, steps, iterations in ROUNDS:
        depths = _clear_depths(Mesh(points, mesh.faces), photos)
        grey = np.array(map_threads(lambda picture: cv2.GaussianBlur(picture, None, blur), photos.grey))
        blurred = replace(photos, grey=grey)
        lights = fit_lights(blurred, depths, points, rings.shape_of(points)[0][:, 0])*LIGHT
        for _ in range(steps):
            frames, offsets = rings.shape_of(points)
            normals = np.ascontiguousarray(frames[:, 0])
            cells = (points / (_PATCH * photos.pixel) + 1 + random.random(3)).astype(np.int64)
            pull = texture_pull(blurred, depths, lights, points, frames, cells @ [2**40, 2**20, 1])
            stiffness, force = rim_pull(photos, outlines, points, normals)
            pull[:, 0, 0] += RIM*stiffness + _DAMPING
            pull[:, 0, 3] += RIM*force
            bulges = np.einsum("ij,ij->i", normals, offsets)
            moves = rings.bend(points, frames, pull, bulges, _RIGIDITY / np.sqrt(1 + (bulges / _CREASE) ** 2), moves, iterations)
            limit = _LONGEST_STEP * photos.pixel
            points = rings.even_out(points + normals * moves.clip(-limit, limit)[:, None])
    return Mesh(points, mesh.faces)


def _clear_depths(mesh: Mesh, photos: Photos) -> np.ndarray:
    """Each view's depth map, but zero wherever a pixel may show something else than the mesh there."""

    def render(view: int) -> np.ndarray:
        camera = photos.cameras[view]
        depth = render_depth(mesh, camera)
        depth[photos.silhouettes[view, : camera.height, : camera.width] < 128] = np.inf
        return np.where(away_from_edges(depth, camera, MARGIN), depth, 0)

    return stack(map_threads(render, range(len(photos))))
