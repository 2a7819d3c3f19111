"""Light that moves with the camera: a flash, or the room's lamps when the object is on a turntable.

It shades a point differently in each view, which misleads matching. Once measured it can be divided out,
and what is left of it tells which way the surface faces even where there is no texture.
"""

import numpy as np

from volseg.reconstruct.photos import Photos
from volseg.reconstruct.visibility import HIDDEN_BEHIND

BLACK = 4.0  # Grey levels added before brightness is compared by ratio, to steady the ratio in the dark.
LEAST_COSINE = 0.25
_SAMPLES = 1500


def fit_lights(photos: Photos, depths: np.ndarray, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """For each view, (lamp, fill, a, b) in a row of 8.

    With normal n at cosine c to the camera, the shading's logarithm is `lamp . n + c (fill . n + a + b c)`.
    `fill` is there because fixed lamps drown out the moving one more on some sides than on others.
    """
    every = max(len(points) // _SAMPLES, 1)
    points, normals = points[::every], normals[::every]
    table = np.zeros((len(photos), len(points), 8))
    seen = np.zeros(table.shape[:2], bool)
    for view, camera in enumerate(photos.cameras):
        rays = camera.centre - points
        cosines = np.einsum("ij,ij->i", rays, normals) / np.linalg.norm(rays, axis=1)
        chosen = np.flatnonzero(camera.in_frame(points) & (cosines > LEAST_COSINE))
        pixels = view, *np.round(camera.project(points[chosen])).astype(int).T[::-1]
        seen[view, chosen] = camera.depth(points[chosen]) * (1 - HIDDEN_BEHIND / camera.focal_length) < depths[pixels]
        table[view, :, :2] = normals @ camera.rotation[:2].T
        table[view, :, 2:7] = cosines[:, None] * np.column_stack([normals, np.ones(len(points)), cosines])
        table[view, chosen, -1] = np.log(photos.grey[pixels] + BLACK)
    light = _regress(table, seen)
    return np.array([[*light[:2] @ camera.rotation[:2], *light[2:]] for camera in photos.cameras])


def _regress(table: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Robustly fit the last column by the others, leaving each point its colour and each view its exposure."""
    weights = seen.astype(float)
    for _ in range(4):
        for axis in (0, 1) * 3:
            sums = np.einsum("vp,vpc->pc" if axis == 0 else "vp,vpc->vc", weights, table)
            table = table - np.expand_dims(sums / (weights.sum(axis)[:, None] + 1e-9), axis)
        rows = table[seen]
        moments = (rows * weights[seen][:, None]).T @ rows
        # The ridge settles directions that the views cannot tell apart, such as a turntable's axis.
        light = np.linalg.solve(moments[:-1, :-1] + np.eye(len(moments) - 1) * (1e-4 * weights.sum() + 1), moments[:-1, -1])
        misfit = np.abs(table[..., -1] - table[..., :-1] @ light)
        weights = seen / (1 + (misfit / (3 * np.median(misfit[seen]) + 1e-6)) ** 2)
    return light
