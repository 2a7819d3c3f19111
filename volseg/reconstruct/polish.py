"""Moves the surface of the cut to where the photographs agree best, to a fraction of a voxel."""

from dataclasses import replace

import numpy as np

from volseg.camera import Camera
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.alignment import texture_pull
from volseg.reconstruct.fairing import Rings
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.visibility import away_from_edges

ROUNDS = ((1.5, 3), (0.9, 3), (0.6, 3))  # The pictures' blur in pixels, and the steps taken with it.
_PATCH = 14.0  # Pixels.
_RIGIDITY = 1000.0
_CREASE = 0.05
_DAMPING = 0.5
_LONGEST_STEP = 1.0  # Pixels.


def polish(mesh: Mesh, photos: Photos) -> Mesh:
    """`mesh` is closed, and in the same space as the cameras of `photos`."""
    import cv2

    rings = Rings.of(mesh.faces)
    points = rings.even_out(mesh.vertices, 3)
    random = np.random.default_rng(0)
    for blur, steps in ROUNDS:
        current = Mesh(points, mesh.faces)
        depths = np.array(map_threads(lambda camera: _clear_depth(current, camera), photos.cameras))
        grey = np.array(map_threads(lambda picture: cv2.GaussianBlur(picture, None, blur), photos.grey))
        blurred = replace(photos, grey=grey)
        for _ in range(steps):
            normals, offsets = rings.shape_of(points)
            cells = (points / (_PATCH * photos.pixel) + 1 + random.random(3)).astype(np.int64)
            pull = texture_pull(blurred, depths, points, normals, cells @ [2**40, 2**20, 1])
            pull[:, 0] += _DAMPING
            bulges = np.einsum("ij,ij->i", normals, offsets)
            moves = rings.bend(pull, bulges, _RIGIDITY / np.sqrt(1 + (bulges / _CREASE) ** 2))
            limit = _LONGEST_STEP * photos.pixel
            points = rings.even_out(points + normals * moves.clip(-limit, limit)[:, None], 1)
    return Mesh(points, mesh.faces)


def _clear_depth(mesh: Mesh, camera: Camera) -> np.ndarray:
    depth = render_depth(mesh, camera)
    return np.where(away_from_edges(depth, camera, 2), depth, 0)
