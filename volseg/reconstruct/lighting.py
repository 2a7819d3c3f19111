"""Light that moves with the camera: a flash, or the room's lamps when the object is on a turntable.

It shades a point differently in each view, which misleads matching. Once measured it can be divided out,
and what is left of it tells which way the surface faces even where there is no texture.
"""

import numpy as np

from volseg.reconstruct.photos import Photos
from volseg.reconstruct.visibility import HIDDEN_BEHIND

BLACK = 4.0  # Grey levels added before brightness is compared by ratio, to steady the ratio in the dark.
LEAST_COSINE = 0.25  # Between a normal and the way to a camera that is of use there.
_SAMPLES = 2000
# How firmly each coefficient is held at zero. A distant lamp is the likeliest cause, so it is held least.
_RIDGE = np.diag([0.3] * 3 + [2.0] * 5)


def fit_lights(
    photos: Photos, depths: np.ndarray, points: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, float]:
    """For each view, (lamp, fill, a, b) in a row of 8, and the median relative misfit of this model.

    With normal n at cosine c to the camera, the shading's logarithm is `lamp . n + c (fill . n + a + b c)`.
    The lamp turns with the camera. `fill` allows for fixed lamps, which drown it out more on some sides.
    """
    every = max(len(points) // _SAMPLES, 1)
    points, normals = points[::every], normals[::every]
    table = np.zeros((len(photos), len(points), len(_RIDGE) + 1))
    seen = np.zeros(table.shape[:2], bool)
    for view, camera in enumerate(photos.cameras):
        rays = camera.centre - points
        cosines = np.einsum("ij,ij->i", rays, normals) / np.linalg.norm(rays, axis=1)
        chosen = np.flatnonzero(camera.in_frame(points) & (cosines > LEAST_COSINE))
        pixels = view, *np.floor(camera.project(points[chosen]) + 0.5).astype(int).T[::-1]
        nearest = camera.depth(points[chosen]) * (1 - HIDDEN_BEHIND / camera.focal_length)
        seen[view, chosen] = nearest < depths[pixels]
        table[view, :, :3] = normals @ camera.rotation.T
        table[view, :, 3:-1] = cosines[:, None] * np.column_stack([normals, np.ones(len(points)), cosines])
        table[view, chosen, -1] = np.log(photos.grey[pixels] + BLACK)
    light, misfit = _regress(table, seen & (seen.sum(axis=0) > 1))
    return np.array([[*light[:3] @ camera.rotation, *light[3:]] for camera in photos.cameras]), misfit


def _regress(table: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float]:
    """Robustly fit the last column by the others, leaving points their colours and views their exposures."""
    light, misfit, weights = np.zeros(len(_RIDGE)), 0.1, seen.astype(float)
    for _ in range(4 if seen.any() else 0):
        for _ in range(3):
            table -= np.einsum("vp,vpc->pc", weights / (weights.sum(axis=0) + 1e-9), table)
            table -= np.einsum("vp,vpc->vc", weights / (weights.sum(axis=1)[:, None] + 1e-9), table)[:, None]
        rows = table[seen]
        moments = np.einsum("n,ni,nj->ij", weights[seen], rows, rows) / weights.sum()
        light = np.linalg.solve(moments[:-1, :-1] + _RIDGE * misfit**2, moments[:-1, -1])
        errors = np.abs(np.einsum("ni,i->n", rows, np.append(light, -1)))
        misfit = float(np.median(errors)) + 1e-4
        weights[seen] = 1 / (1 + (errors / (3 * misfit)) ** 2)
    return light, misfit
