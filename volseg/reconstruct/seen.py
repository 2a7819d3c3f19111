"""Keeps the part of a closed surface that the photographs show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from volseg.camera import Camera
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.visibility import visible_depths
from volseg.surface.adjacency import edges_of, pieces_of


class SeenOptions(NamedTuple):
    side: int = 640  # Pixels along the longest side of the pictures in which sight is tested.
    grazing: float = 0.3  # The least cosine between a ray and the normal of a surface that it shows.
    edge: float = 0.03  # Of a picture's sides. Nearer its edge than this, nothing could be matched.
    witnesses: int = 2  # Views that must see a vertex.
    small: float = 0.01  # Of the seen vertices. Smaller islands are dropped, and smaller gaps stay closed.


def seen_part(mesh: Mesh, cameras: Sequence[Camera], options: SeenOptions = SeenOptions()) -> Mesh:
    """The open surface that is left of `mesh` without its back and the wedges in which nothing was seen."""
    points, normals = mesh.vertices, mesh.vertex_normals

    def shown_by(camera: Camera) -> np.ndarray:
        scale = options.side / max(camera.width, camera.height)
        camera = camera.resized(round(scale * camera.width), round(scale * camera.height))
        rays = camera.centre - points
        shown = np.einsum("ij,ij->i", rays, normals) > options.grazing * np.linalg.norm(rays, axis=1)
        shown[shown.copy()] = (
            np.abs((camera.project(points[shown]) + 0.5) / (camera.width, camera.height) - 0.5)
            < 0.5 - options.edge
        ).all(axis=1)
        x, y = np.floor(camera.project(points[shown]) + 0.5).astype(int).T
        limits = visible_depths(render_depth(mesh, camera, closed=True), camera, 0)[0]
        shown[shown.copy()] = camera.depth(points[shown]) < limits[y, x]
        return shown

    seen = np.sum(map_threads(shown_by, cameras), axis=0) >= options.witnesses
    least = options.small * np.count_nonzero(seen)
    seen |= _patch_sizes(mesh.faces, ~seen) < least
    seen &= _patch_sizes(mesh.faces[seen[mesh.faces].all(axis=1)], seen) >= least
    return mesh.select(seen[mesh.faces].all(axis=1)) if seen.any() else mesh


def _patch_sizes(faces: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each vertex, how many are joined to it by way of `chosen` ones."""
    edges = edges_of(faces)
    patches = pieces_of(edges[chosen[edges].all(axis=1)], len(chosen))
    return np.bincount(patches)[patches]
