"""The polish of a glossy or plain object, whose depth maps left much of the hull standing.

The surface has far to go, so a mesh of half the resolution goes first. Both follow brightness itself where
the views agree on it, and otherwise only bend as little as the outlines allow.
"""

from typing import NamedTuple

import numpy as np

from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.reconstruct.alignment import AlignmentOptions
from volseg.reconstruct.lighting import LightingOptions, fit_lights
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.polish import Level, PolishOptions, clear_depths, polish
from volseg.reconstruct.rims import RimOptions
from volseg.reconstruct.solid import EnergyOptions, SolidOptions
from volseg.reconstruct.tangents import surface_of
from volseg.surface import isosurface
from volseg.surface.rings import rings_of


class GlossOptions(NamedTuple):
    solid: SolidOptions = SolidOptions(energy=EnergyOptions(area_cost=3, ballooning=0.08))
    coarse: PolishOptions = PolishOptions(
        levels=(Level(5, 1.0, 1, 5, 0, 50),) * 2 + (Level(5, 0.6, 1, 5, 0, 50),) * 2,
        narrowest_patch=5,
        rigidity=20,
        crease=0.1,
        anchor=0.0005,
        damping=0.005,
        confinement=0.1,
        hollow_passes=20,
        alignment=AlignmentOptions(sheen=0.1),
        rims=RimOptions(weight=0.4),
    )
    fine: PolishOptions = PolishOptions(
        levels=(Level(4, 1.2, 3, 10, 0, 60), Level(4, 0.8, 2, 10, 0, 40)),
        rigidity=800,
        anchor=0.01,
        confinement=0.1,
        alignment=AlignmentOptions(sheen=0.08, texture=0.2),
    )
    least_misfit: float = 0.012  # If the light explains brightness better, the usual polish can use shading.
    carriers: int = 4  # Coarse vertices whose moves a fine one follows.
    reach: float = 1.4  # Voxels: the sigma of their weights.
    inertia: float = 0.02  # The weight of staying put, which holds parts too thin for the coarse mesh.


def polish_glossy(
    mesh: Mesh, level: np.ndarray, photos: Photos, field: np.ndarray, options: GlossOptions = GlossOptions()
) -> Mesh:
    """Like `polish`, for the `mesh` of the cut's `level`."""
    from scipy.spatial import KDTree

    halved = level[::2, ::2, ::2]
    coarse = isosurface(halved, Grid(halved.shape, np.diag([2.0, 2, 2, 1])))
    small = photos.halved()
    if not len(coarse.faces) or _misfit(coarse, small) < options.least_misfit:
        return polish(mesh, photos, field)
    moves = polish(coarse, small, field, options.coarse).vertices - coarse.vertices
    distances, nearest = KDTree(coarse.vertices).query(mesh.vertices, options.carriers)
    weights = np.exp(-0.5 * (distances / options.reach) ** 2)
    weights /= weights.sum(axis=1, keepdims=True) + options.inertia
    weights[((mesh.vertices < 0) | (mesh.vertices + 1 > level.shape)).any(axis=1)] = 0  # The box's caps.
    mesh = Mesh(mesh.vertices + np.einsum("nk,nkc->nc", weights, moves[nearest]), mesh.faces)
    return polish(mesh, photos, field, options.fine)


def _misfit(mesh: Mesh, photos: Photos) -> float:
    surface = surface_of(rings_of(mesh.faces, len(mesh.vertices)).sorted(), mesh.vertices)
    return fit_lights(photos, clear_depths(mesh, photos, 1), surface, LightingOptions()).misfit
