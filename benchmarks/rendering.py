"""Draws a coloured or textured mesh into a photograph's camera, and scores the likeness."""

import cv2
import numpy as np

from volseg import Camera, Mesh, View
from volseg.reconstruct.raster import render_faces

_SAMPLES = 2  # Along each side of a pixel.
_BROAD = 4  # Pixels: the deviation of the Gaussian that parts broad differences from fine ones.


def render(mesh: Mesh, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The unlit picture, as a pinhole camera takes it, and the pixels that lie wholly on the mesh."""
    fine = camera.resized(_SAMPLES * camera.width, _SAMPLES * camera.height)
    seen = render_faces(mesh, fine)[1]
    rows, columns = np.nonzero(seen >= 0)
    faces, rays = seen[rows, columns], fine.rays(np.column_stack([columns, rows]))
    corners = mesh.vertices[mesh.faces] - camera.centre
    shares = np.einsum("ijk,ik->ij", np.cross(corners[:, [1, 2, 0]], corners[:, [2, 0, 1]])[faces], rays)
    shares /= shares.sum(axis=1, keepdims=True)
    values = mesh.texture.corners[faces] if mesh.texture else mesh.colours[mesh.faces[faces]]
    values = np.einsum("ij,ijk->ik", shares, values)
    picture = np.zeros((*seen.shape, 4), np.float32)
    picture[rows, columns, :3] = mesh.texture.colours_at(values) if mesh.texture else values
    picture[rows, columns, 3] = 1
    picture = cv2.resize(picture, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    return picture[..., :3], picture[..., 3] > 0.99


def likeness(meshes: list[Mesh], view: View) -> np.ndarray:
    """Each mesh's PSNR in dB against a photograph: as it is; with the photograph's exposure; and in fine
    detail alone, without the broad differences that reflections and moving light make.

    The pixels are those that all the meshes and any mask cover, less a rim of two.
    """
    view = view.undistorted()
    pictures, covers = zip(*(render(mesh, view.camera) for mesh in meshes), strict=True)
    shared = np.all([*covers, *([] if view.mask is None else [view.mask])], axis=0)
    shared = cv2.erode(shared.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    truth, errors = view.image[shared].astype(float), []
    for picture in pictures:
        drawn = picture[shared]
        exposed = drawn * (truth.sum(axis=0) / drawn.sum(axis=0, dtype=float))
        apart = np.zeros((*shared.shape, 4), np.float32)
        apart[shared] = np.column_stack([exposed - truth, np.ones(len(truth))])
        broad = cv2.GaussianBlur(apart, (0, 0), _BROAD)[shared]
        errors.append(
            [np.mean((each - truth) ** 2) for each in (drawn, exposed, exposed - broad[:, :3] / broad[:, 3:])]
        )
    return 10 * np.log10(255**2 / np.array(errors))
