"""Light that moves with the camera: a flash, or the room's lamps when the object is on a turntable.

It shades a point differently in each view, which misleads matching. Once measured it can be divided out,
and what is left of it tells which way the surface faces even where there is no texture.
"""

from typing import NamedTuple

import numpy as np

from volseg.reconstruct.photos import Photos
from volseg.reconstruct.tangents import Surface


class LightingOptions(NamedTuple):
    black: float = 4.0  # Grey levels added before brightness is compared by ratio, to steady it in the dark.
    least_cosine: float = 0.25  # Between a normal and the way to a camera that is of use there.
    samples: int = 2000  # Vertices to which the light is fitted.
    # Each coefficient's ridge penalty, in squared misfits. A distant lamp is likeliest, so has the least.
    ridge: tuple[float, ...] = (0.3,) * 3 + (2.0,) * 5
    rounds: int = 4  # Of reweighted least squares.
    first_misfit: float = 0.1  # Of relative brightness, assumed in the first round.
    outlier: float = 3.0  # The error, in misfits, at which a sample's Cauchy weight is a half.


class Lights(NamedTuple):
    """With normal n at cosine c to a camera, the shading's logarithm is `lamp . n + c (fill . n + a + b c)`.

    The lamp turns with the camera. `fill` allows for fixed lamps, which drown it out more on some sides.
    """

    coefficients: np.ndarray  # (view, 8): lamp, fill, a and b.
    exposures: np.ndarray  # (view,): logarithms.
    depths: np.ndarray  # (view, row, column): the greatest depth at which a point is visible.
    misfit: float  # The model's median relative error.
    options: LightingOptions


def fit_lights(photos: Photos, depths: np.ndarray, surface: Surface, options: LightingOptions) -> Lights:
    every = max(len(surface.points) // options.samples, 1)
    points, normals = surface.points[::every], surface.frames[::every, 0]
    table = np.zeros((len(photos), len(points), len(options.ridge) + 1))
    seen = np.zeros(table.shape[:2], bool)
    for view, camera in enumerate(photos.cameras):
        rays = camera.centre - points
        cosines = np.einsum("ij,ij->i", rays, normals) / np.linalg.norm(rays, axis=1)
        chosen = np.flatnonzero(camera.in_frame(points) & (cosines > options.least_cosine))
        pixels = view, *np.floor(camera.project(points[chosen]) + 0.5).astype(int).T[::-1]
        seen[view, chosen] = camera.depth(points[chosen]) < depths[pixels]
        table[view, :, :3] = normals @ camera.rotation.T
        table[view, :, 3:-1] = cosines[:, None] * np.column_stack([normals, np.ones(len(points)), cosines])
        table[view, chosen, -1] = np.log(photos.grey[pixels] + options.black)
    light, exposures, misfit = _regress(table, seen & (seen.sum(axis=0) > 1), options)
    coefficients = np.array([[*light[:3] @ camera.rotation, *light[3:]] for camera in photos.cameras])
    return Lights(coefficients, exposures, depths, misfit, options)


def _regress(
    table: np.ndarray, seen: np.ndarray, options: LightingOptions
) -> tuple[np.ndarray, np.ndarray, float]:
    """Robustly fit the last column by the others, leaving points their colours and views their exposures."""
    light, misfit, weights = np.zeros(len(options.ridge)), options.first_misfit, seen.astype(float)
    of_views = np.zeros_like(table[:, 0])
    for _ in range(options.rounds if seen.any() else 0):
        for _ in range(3):
            table -= np.einsum("vp,vpc->pc", weights / (weights.sum(axis=0) + 1e-9), table)
            means = np.einsum("vp,vpc->vc", weights / (weights.sum(axis=1)[:, None] + 1e-9), table)
            table -= means[:, None]
            of_views += means
        rows = table[seen]
        moments = np.einsum("n,ni,nj->ij", weights[seen], rows, rows) / weights.sum()
        light = np.linalg.solve(moments[:-1, :-1] + np.diag(options.ridge) * misfit**2, moments[:-1, -1])
        errors = np.abs(np.einsum("ni,i->n", rows, np.append(light, -1)))
        misfit = float(np.median(errors)) + 1e-4
        weights[seen] = 1 / (1 + (errors / (options.outlier * misfit)) ** 2)
    return light, of_views @ np.append(-light, 1), misfit
