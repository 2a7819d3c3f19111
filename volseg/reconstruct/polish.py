"""Moves the surface of the cut to where the photographs agree best, to a fraction of a voxel.

Each step is one least-squares problem in the vertices' moves along their normals. Texture and silhouettes
say where a vertex belongs, shading says how it tilts, and the surface resists bending.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.reconstruct.alignment import AlignmentOptions, photometric_equations
from volseg.reconstruct.fairing import RulingOptions, fair, ruling_equations
from volseg.reconstruct.lighting import LightingOptions, fit_lights
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.pictures import stack
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.rims import RimOptions, outline_distances, rim_equations
from volseg.reconstruct.tangents import RelaxOptions, relax, surface_of
from volseg.reconstruct.visibility import visible_depths
from volseg.surface.rings import rings_of


class Level(NamedTuple):
    """One level of the polish, which goes from coarse to fine."""

    steps: int  # Of Gauss-Newton.
    blur: float  # Pixels: the sigma of the photographs' blur.
    margin: int  # Pixels left out beside occluding edges.
    patch: float  # The most pixels that share one exposure. Shading corrects shapes up to about this width.
    shading: float  # The share of its full weight. It ends low, so that texture decides the depth.
    iterations: int  # Of conjugate gradients in a step.


class PolishOptions(NamedTuple):
    """Weights are relative to that of one view's brightness error of one standard deviation."""

    levels: tuple[Level, ...] = (
        Level(4, 1.2, 3, 100, 1, 80),
        Level(3, 0.8, 2, 60, 1, 80),
        Level(4, 0.6, 2, 20, 0.25, 40),
    )
    first_relaxations: int = 3  # Passes that even out the triangles of the cut.
    narrowest_patch: float = 10.0  # Pixels.
    poor_lighting: float = 0.04  # The lighting's relative misfit at which patches are at their narrowest.
    rigidity: float = 300.0  # The weight of bending.
    crease: float = 0.03  # Curvature, as umbrella height times pixel width, past which its cost is linear.
    anchor: float = 0.02  # The weight of a squared pixel of distance from the cut.
    slack: float = 1.5  # Pixels from the cut at which that weight has halved.
    damping: float = 0.01  # The weight of a squared pixel of one step's move.
    confinement: float = 0.0  # The weight of a squared pixel of distance outside the hull.
    pressure: float = 0.0  # The weight of a pixel of height where views see the surface. A hull is too fat.
    ruling: RulingOptions | None = None
    longest_move: float = 3.0  # Pixels in one step.
    alignments: tuple[AlignmentOptions, ...] = (AlignmentOptions(),)  # For each channel.
    lighting: LightingOptions = LightingOptions()
    rims: RimOptions = RimOptions()
    relaxing: RelaxOptions = RelaxOptions()


def polish(
    mesh: Mesh, channels: Sequence[Photos], field: np.ndarray, options: PolishOptions = PolishOptions()
) -> Mesh:
    """`mesh` is closed, and in the array indices of the hull's `field`, like the photographs' cameras.

    `channels` holds their brightness, and then any other measure of the same pixels that is to agree.
    """
    photos = channels[0]
    with stage("polish", sum(level.steps for level in options.levels)) as advance:
        rings, points, pixel = rings_of(mesh.faces, len(mesh.vertices)).sorted(), mesh.vertices, photos.pixel
        for _ in range(options.first_relaxations):
            points = relax(rings, points, options.relaxing)
        cut, moves, limits = points, np.zeros(len(points), np.float32), _limits(mesh.vertices, field.shape)
        outlines, random = outline_distances(photos, options.rims), np.random.default_rng(0)
        narrowest, longest = options.narrowest_patch, options.longest_move * pixel
        for level in options.levels:
            blurred = [channel.blurred(level.blur) for channel in channels]
            depths = clear_depths(Mesh(points, mesh.faces), photos, level.margin)
            lights = [
                fit_lights(each, depths, surface_of(rings, points), options.lighting) for each in blurred
            ]
            patch = narrowest * np.clip(
                (options.poor_lighting / lights[0].misfit) ** 2, 1, level.patch / narrowest
            )
            for _ in range(level.steps):
                surface = surface_of(rings, points)
                normals, curvatures = surface.frames[:, 0], surface.heights * pixel
                # The patches shift at each step, or their borders would leave creases.
                cells = np.floor(points / (patch * pixel) + random.random(3)).astype(np.int64)
                patches = cells @ [2**40, 2**20, 1]
                system, *others = (
                    photometric_equations(channel, light, surface, patches, alignment)
                    for channel, light, alignment in zip(blurred, lights, options.alignments, strict=False)
                )
                system = sum(others, system)
                system[:, 0, 3] -= options.pressure / pixel * (system[:, 0, 0] > 0)
                system[:, 1:] *= level.shading
                system[:, 0, 1:3] *= level.shading
                room = _confine(system, points, field, options.confinement / pixel**2)
                system[:, 0, ::3] += rim_equations(photos, outlines, surface, room, options.rims)
                _add_anchor(system, np.einsum("ij,ij->i", normals, cut - points), pixel, options)
                rigidity = options.rigidity * pixel**2 / np.sqrt(1 + (curvatures / options.crease) ** 2)
                if options.ruling:
                    system[:, 1:, 1:] += ruling_equations(surface, options.ruling)
                moves = fair(surface, system, rigidity, moves, level.iterations).clip(-longest, longest)
                points = relax(rings, points + normals * moves[:, None], options.relaxing).clip(*limits)
                advance()
    return Mesh(points, mesh.faces)


def _limits(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The grid's walls. Where one of them cuts the object off, the vertices of the cap stay on it."""
    last = np.array(shape) - 1
    return np.where(points > last, points, -0.5), np.where(points < 0, points, last + 0.5)


def _add_anchor(system: np.ndarray, to_cut: np.ndarray, pixel: float, options: PolishOptions) -> None:
    """Tie each vertex weakly to the cut, and to where it is."""
    anchor = options.anchor / (pixel**2 + (to_cut / options.slack) ** 2)
    system[:, 0, 0] += anchor + options.damping / pixel**2
    system[:, 0, 3] += anchor * to_cut


def _confine(system: np.ndarray, points: np.ndarray, field: np.ndarray, weight: float) -> np.ndarray:
    """Hold the vertices inside the hull, and return how far inside they are. With no weight, do neither."""
    from scipy.ndimage import map_coordinates

    if not weight:
        return np.zeros(len(points))
    inside = map_coordinates(field, points.T, order=1, mode="nearest")
    system[:, 0, 0] += weight * (inside < 0)
    system[:, 0, 3] += weight * inside.clip(max=0)
    return inside.clip(0)


def clear_depths(mesh: Mesh, photos: Photos, margin: int) -> np.ndarray:
    """Each view's `visible_depths`, but zero wherever a pixel may show something other than the mesh."""

    def render(view: int) -> np.ndarray:
        camera = photos.cameras[view]
        depth = render_depth(mesh, camera, closed=True)
        depth[photos.silhouettes[view, : camera.height, : camera.width] < 128] = np.inf
        depth, clear = visible_depths(depth, camera, margin)
        return np.where(clear, depth, 0)

    return stack(map_threads(render, range(len(photos))))
