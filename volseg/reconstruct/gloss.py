"""The highlights and the polish of a glossy or plain object, whose depth maps left much of the hull standing.

The surface has far to go, so a mesh of half the resolution goes first. Both follow brightness and body
colour where the views agree on them, and otherwise keep as straight as the outlines allow.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.reconstruct.alignment import AlignmentOptions
from volseg.reconstruct.fairing import RulingOptions
from volseg.reconstruct.lighting import LightingOptions, fit_lights
from volseg.reconstruct.patchmatch import SIDE, STRIDE
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.polish import Level, PolishOptions, clear_depths, polish
from volseg.reconstruct.rims import RimOptions
from volseg.reconstruct.solid import EnergyOptions, SolidOptions
from volseg.reconstruct.tangents import surface_of
from volseg.surface import isosurface
from volseg.surface.rings import rings_of
from volseg.views import View

_LINEAR = (
    np.linspace(0, 1, 256, dtype=np.float32) ** 2.2
)  # The light that each level of a picture stands for.


class GlossOptions(NamedTuple):
    solid: SolidOptions = SolidOptions(energy=EnergyOptions(area_cost=3, ballooning=0.08))
    coarse: PolishOptions = PolishOptions(
        levels=(Level(6, 1.0, 1, 5, 0, 40),) * 2 + (Level(6, 0.6, 1, 5, 0, 40),) * 2,
        narrowest_patch=5,
        rigidity=5,
        crease=0.1,
        anchor=0.0005,
        damping=0.005,
        confinement=0.1,
        pressure=0.016,
        lighting=LightingOptions(least_cosine=0.12),
        ruling=RulingOptions(),
        alignments=(AlignmentOptions(weight=0.4, sheen=0.1), AlignmentOptions(weight=0.6, sheen=0.4)),
        rims=RimOptions(weight=0.4),
    )
    fine: PolishOptions = PolishOptions(
        levels=(Level(4, 1.2, 3, 10, 0, 60), Level(4, 0.8, 2, 10, 0, 40)),
        rigidity=220,
        pressure=0.02,
        lighting=LightingOptions(least_cosine=0.12),
        anchor=0.01,
        confinement=0.1,
        ruling=RulingOptions(),
        alignments=(AlignmentOptions(sheen=0.08, texture=0.2), AlignmentOptions(weight=0.2, sheen=0.3)),
    )
    least_saturation: float = 0.03  # The body colour's share of the light, below which the object is grey.
    least_colour: float = 0.05  # Of the typical body colour. It is added to steady what has none.
    highlight: float = 0.08  # The log of the factor by which one outshines its surroundings, at least.
    highlight_scales: tuple[float, float] = (1.5, 8)  # Pixels of the depth maps: its sigma, and theirs.
    least_misfit: float = 0.012  # If the light explains brightness better, the usual polish can use shading.
    carriers: int = 4  # Coarse vertices whose moves a fine one follows.
    reach: float = 1.4  # Voxels: the sigma of their weights.
    inertia: float = 0.02  # The weight of staying put, which holds parts too thin for the coarse mesh.


def body_colour(views: Sequence[View], grid: Grid, options: GlossOptions = GlossOptions()) -> list[Photos]:
    """A channel of how much of the object's main hue each pixel has; none if the object is grey.

    A reflection adds the same light to red, green and blue, so this shows the object as if it were matt.
    """
    light = _LINEAR[np.concatenate([np.asarray(view.image)[view.mask][::50] for view in views])]
    hue = light.mean(axis=0) - light.mean()
    if np.linalg.norm(hue) <= options.least_saturation * light.mean():
        return []
    weights = hue[None] / (hue @ hue)

    def shade(image: np.ndarray) -> np.ndarray:
        return 100 * np.sqrt((cv2.transform(_LINEAR[image], weights) + options.least_colour).clip(0))

    return [Photos.of(views, grid, shade)]


def highlights(channels: Sequence[Photos], options: GlossOptions = GlossOptions()) -> np.ndarray:
    """The planes whose windows hold a spot that is brighter than its surroundings, and whiter too.

    On a round part, all views agree on a highlight's depth: that of the lamp's image, well inside.
    The `channels` are the brightness and any body colour, at the size of the depth maps.
    """

    def peaks(channel: Photos) -> np.ndarray:
        spot, around = (channel.blurred(sigma).grey + 1 for sigma in options.highlight_scales)
        return np.log(spot / around)

    photos, *colour = channels
    excess = peaks(photos) - sum(peaks(channel).clip(0) for channel in colour)
    spots = (excess > options.highlight) & (photos.silhouettes > 127)
    window = np.ones((SIDE + 1, SIDE + 1), np.uint8)
    return np.array([cv2.dilate(each, window)[::STRIDE, ::STRIDE] for each in spots.view(np.uint8)], bool)


def polish_glossy(
    mesh: Mesh,
    level: np.ndarray,
    channels: Sequence[Photos],
    small: Sequence[Photos],
    field: np.ndarray,
    options: GlossOptions = GlossOptions(),
) -> Mesh:
    """Like `polish`, for the `mesh` of the cut's `level`. `small` is the `channels`, halved."""
    from scipy.spatial import KDTree

    halved = level[::2, ::2, ::2]
    coarse = isosurface(halved, Grid(halved.shape, np.diag([2.0, 2, 2, 1])))
    if not len(coarse.faces) or _misfit(coarse, small[0]) < options.least_misfit:
        return polish(mesh, channels[:1], field)
    moves = polish(coarse, small, field, options.coarse).vertices - coarse.vertices
    distances, nearest = KDTree(coarse.vertices).query(mesh.vertices, options.carriers)
    weights = np.exp(-0.5 * (distances / options.reach) ** 2)
    weights /= weights.sum(axis=1, keepdims=True) + options.inertia
    weights[((mesh.vertices < 0) | (mesh.vertices + 1 > level.shape)).any(axis=1)] = 0  # The box's caps.
    mesh = Mesh(mesh.vertices + np.einsum("nk,nkc->nc", weights, moves[nearest]), mesh.faces)
    return polish(mesh, channels, field, options.fine)


def _misfit(mesh: Mesh, photos: Photos) -> float:
    surface = surface_of(rings_of(mesh.faces, len(mesh.vertices)).sorted(), mesh.vertices)
    return fit_lights(photos, clear_depths(mesh, photos, 1), surface, LightingOptions()).misfit
