"""Moves the surface of the cut to where the photographs agree best, to a fraction of a voxel.

Each step is one least-squares problem in the vertices' moves along their normals. Texture and silhouettes
say where a vertex belongs, shading says how it tilts, and the surface resists bending.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.reconstruct.alignment import texture_pull
from volseg.reconstruct.fairing import Rings
from volseg.reconstruct.lighting import fit_lights
from volseg.reconstruct.photos import Photos, stack
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.rims import outline_distances, rim_pull
from volseg.reconstruct.visibility import away_from_edges


class _Round(NamedTuple):
    steps: int
    blur: float  # Of the photographs.
    margin: int  # Left out beside occluding edges.
    patch: float  # The widest that shares one exposure. Shading corrects shapes up to about this size.
    shading: float  # The share of its full weight. It ends low, so that texture has the last word on depth.
    iterations: int


# All lengths are in pixels.
_ROUNDS = (_Round(4, 1.2, 3, 100, 1, 80), _Round(3, 0.8, 2, 60, 1, 80), _Round(4, 0.6, 2, 20, 0.25, 40))
_NARROWEST_PATCH = 10.0
_POOR_LIGHTING = 0.04  # The misfit of the lighting at which patches have shrunk to their narrowest.
_RIGIDITY = 500.0
_CREASE = 0.03  # Past this bulge, the cost of bending grows only linearly, so that edges stay sharp.
_ANCHOR, _SLACK = 0.04, 1.5  # A weak tie to the cut, and the distance at which it starts to give.
_DAMPING = 0.01
_LONGEST_MOVE = 3.0


@dataclass
class _Surface:
    """The mesh as it moves. `cut` is where its vertices began, and `moves` is their last step."""

    rings: Rings
    cut: np.ndarray
    points: np.ndarray
    moves: np.ndarray


def polish(mesh: Mesh, photos: Photos, shape: tuple[int, ...]) -> Mesh:
    """`mesh` is closed, and in the array indices of a grid of `shape`, like the cameras of `photos`."""
    with stage("polish", sum(plan.steps for plan in _ROUNDS)) as advance:
        rings = Rings.of(mesh.faces)
        points = rings.relax(rings.relax(rings.relax(mesh.vertices)))
        surface = _Surface(rings, points, points, np.zeros(len(points), np.float32))
        limits = _limits(mesh.vertices, shape)
        outlines, random = outline_distances(photos), np.random.default_rng(0)
        for plan in _ROUNDS:
            blurred = photos.blurred(plan.blur)
            depths = _clear_depths(Mesh(surface.points, mesh.faces), photos, plan.margin)
            lights, misfit = fit_lights(
                blurred, depths, surface.points, rings.shape_of(surface.points)[0][:, 0]
            )
            patch = np.clip(_NARROWEST_PATCH * (_POOR_LIGHTING / misfit) ** 2, _NARROWEST_PATCH, plan.patch)
            for _ in range(plan.steps):
                frames, bulges = rings.shape_of(surface.points)
                # The patches shift at each step, or their borders would leave creases.
                cells = np.floor(surface.points / (patch * photos.pixel) + random.random(3)).astype(np.int64)
                pull = texture_pull(
                    blurred, depths, lights, surface.points, frames, cells @ [2**40, 2**20, 1]
                )
                pull[:, 1:] *= plan.shading
                pull[:, 0, 1:3] *= plan.shading
                pull[:, 0, ::3] += rim_pull(photos, outlines, surface.points, frames[:, 0])
                _step(surface, frames, bulges, pull, photos.pixel, plan.iterations)
                surface.points.clip(*limits, out=surface.points)
                advance()
    return Mesh(surface.points, mesh.faces)


def _limits(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The grid's walls. Where one of them cuts the object off, the vertices of the cap stay on it."""
    last = np.array(shape) - 1
    return np.where(points > last, points, -0.5), np.where(points < 0, points, last + 0.5)


def _step(
    surface: _Surface, frames: np.ndarray, bulges: np.ndarray, pull: np.ndarray, pixel: float, iterations: int
) -> None:
    normals = frames[:, 0]
    back = np.einsum("ij,ij->i", normals, surface.cut - surface.points)
    anchor = _ANCHOR / (pixel**2 + (back / _SLACK) ** 2)
    pull[:, 0, 0] += anchor + _DAMPING / pixel**2
    pull[:, 0, 3] += anchor * back
    rigidity = _RIGIDITY * pixel**2 / np.sqrt(1 + (bulges * pixel / _CREASE) ** 2)
    moves = surface.rings.bend(surface.points, frames, pull, bulges, rigidity, surface.moves, iterations)
    limit = _LONGEST_MOVE * pixel
    surface.moves = moves.clip(-limit, limit)
    surface.points = surface.rings.relax(surface.points + normals * surface.moves[:, None])


def _clear_depths(mesh: Mesh, photos: Photos, margin: int) -> np.ndarray:
    """Each view's depth map, but zero wherever a pixel may show something other than the mesh there."""

    def render(view: int) -> np.ndarray:
        camera = photos.cameras[view]
        depth = render_depth(mesh, camera)
        depth[photos.silhouettes[view, : camera.height, : camera.width] < 128] = np.inf
        return np.where(away_from_edges(depth, camera, margin), depth, 0)

    return stack(map_threads(render, range(len(photos))))
