"""Vertex colours from the views that see each vertex."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.mesh import Mesh
from volseg.parallel import map_ranges, map_threads, thread_count
from volseg.progress import stage
from volseg.reconstruct.projection import in_picture, project
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.visibility import visible_depths
from volseg.surface import vectors
from volseg.views import View


class ColourOptions(NamedTuple):
    pixels_per_edge: float = 2.0  # Finer pictures are averaged down, or their detail would turn into speckle.
    edge_margin: int = 1  # Pixels left out beside occluding edges, where they mix in other things.
    unseen_grey: int = 128  # The RGB level of pieces that no photograph shows.


def colour_mesh(
    mesh: Mesh, views: Sequence[View], options: ColourOptions = ColourOptions()
) -> tuple[Mesh, float]:
    """A closed mesh with colours, and the share of its area that no camera sees.

    Views count for more the more squarely they face a vertex. Unseen parts take the nearest seen colour.
    If no view has a photograph, the mesh stays without colours.
    """
    if not len(mesh.faces):
        return mesh, 0.0
    sums, seen = np.zeros((len(mesh.vertices), 4)), np.zeros(len(mesh.vertices), bool)
    middle, edge = mesh.vertices.mean(axis=0), np.sqrt(2 * mesh.area / len(mesh.faces))

    def prepare(view: View) -> tuple:
        camera = view.camera
        scale = options.pixels_per_edge * np.linalg.norm(camera.centre - middle) / camera.focal_length / edge
        view = replace(view, mask=None).reduced(int(scale * max(camera.width, camera.height))).undistorted()
        camera, image = view.camera, np.zeros((0, 0, 3), np.uint8) if view.image is None else view.image
        depth = render_depth(mesh, camera, closed=True)
        depths, clear = visible_depths(depth, camera, options.edge_margin)
        return image, depths, clear, camera.projection[None], tuple(camera.centre)

    with stage("colour"):
        for first in range(0, len(views), thread_count()):
            for sight in map_threads(prepare, views[first : first + thread_count()]):
                map_ranges(_gather, len(sums), mesh.vertices, mesh.vertex_normals, sight, sums, seen)
        unseen_share = float(mesh.face_areas @ (~seen)[mesh.faces].mean(axis=1) / mesh.area)
        colours = fill_in(mesh.faces, sums, options.unseen_grey) if sums.any() else mesh.colours
        return replace(mesh, colours=colours), unseen_share


def fill_in(faces: np.ndarray, sums: np.ndarray, grey: int = ColourOptions().unseen_grey) -> np.ndarray:
    """Weighted means, which spread a ring of faces at a time over the vertices that have none."""
    known = sums[:, 3] > 0
    colours = np.where(known[:, None], sums[:, :3] / np.where(known, sums[:, 3], 1)[:, None], grey)
    while len(faces := faces[~known[faces].all(axis=1)]):
        front = faces[known[faces].any(axis=1)]
        if not len(front):
            break
        given = known[front]
        means = (colours[front] * given[:, :, None]).sum(axis=1) / given.sum(axis=1, keepdims=True)
        colours[front[~given]] = means[np.nonzero(~given)[0]]
        known[front] = True
    return np.round(colours).clip(0, 255).astype(np.uint8)


@kernel
def _gather(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    sight: Any,
    sums: np.ndarray,
    seen: np.ndarray,
) -> None:
    image, depths, clear, projection, centre = sight
    for v in range(start, stop):
        ray = vectors.minus(centre, vectors.row(points, v))
        facing = vectors.dot(ray, vectors.row(normals, v))
        if facing <= 0:
            continue
        x, y, depth = project(projection, np.int64(0), vectors.row(points, v))
        if not in_picture(depths, x, y, depth) or depth > depths[int(y + 0.5), int(x + 0.5)]:
            continue
        seen[v] = True
        if len(image) and clear[int(y + 0.5), int(x + 0.5)]:
            weight = (facing**2 / vectors.dot(ray, ray)) ** 2
            for row in range(int(y), int(y) + 2):
                for column in range(int(x), int(x) + 2):
                    share = weight * (1 - abs(x - column)) * (1 - abs(y - row))
                    for channel in range(3):
                        sums[v, channel] += share * image[row, column, channel]
            sums[v, 3] += weight
