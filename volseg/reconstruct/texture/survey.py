"""How well, and in what colour, each photograph shows each face."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.raster import render_faces
from volseg.reconstruct.texture.options import TextureOptions
from volseg.reconstruct.visibility import visible_depths
from volseg.surface.adjacency import mixing
from volseg.views import View

_SHARPNESS_RANGE = (0.3, 1.5)
_SHARPNESS_FACES = 4000
_DOUBTFUL = 0.02  # What a face counts for that lies along an occluding edge.


class Survey(NamedTuple):
    """`worth` (faces, views) is 0 where a face is hidden. `colours` is (faces, views, 3).

    `density` is the pixels for each unit of area, in a view of the size that was surveyed.
    """

    views: list[View]
    worth: np.ndarray
    colours: np.ndarray
    density: np.ndarray


def pixels_per_unit(camera: Camera, mesh: Mesh) -> float:
    """At the middle of the mesh."""
    return camera.focal_length / float(np.linalg.norm(camera.centre - mesh.vertices[::16].mean(axis=0)))


def _sight(mesh: Mesh, centres: np.ndarray, view: View, options: TextureOptions) -> tuple[np.ndarray, ...]:
    """For each face: its density, the share of it that is seen clearly, its colour and its fine contrast."""
    rays, depths = view.camera.centre - centres, np.maximum(view.camera.depth(centres), 1e-30)
    facing = np.einsum("ij,ij->i", rays, mesh.face_vectors) / np.maximum(mesh.face_areas, 1e-300)
    density = np.maximum(facing, 0) / depths * (view.camera.focal_length / depths) ** 2
    edge = np.sqrt(2 * mesh.area / len(mesh.faces)) * pixels_per_unit(view.camera, mesh)
    longest = int(options.survey_pixels_per_edge / edge * max(view.camera.width, view.camera.height))
    contrast = cv2.convertScaleAbs(
        cv2.Laplacian(cv2.cvtColor(view.image, cv2.COLOR_RGB2GRAY), cv2.CV_16S, ksize=3)
    )
    small = view.reduced(max(longest, 64)).undistorted()
    assert small.image is not None
    camera = small.camera
    contrast = cv2.resize(contrast, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    depth, seen = render_faces(mesh, camera)
    limits, clear = visible_depths(depth, camera, 1)
    # A face too small to cover a pixel is judged by the one at its centre.
    inside = np.flatnonzero(camera.in_frame(centres))
    x, y = (camera.project(centres[inside]) + 0.5).astype(int).T
    shown = depths[inside] <= limits[y, x]
    pixels = np.concatenate([np.flatnonzero(seen >= 0), (y * camera.width + x)[shown]])
    faces = np.concatenate([seen[seen >= 0], inside[shown]])
    trust = np.where(clear.ravel()[pixels], 1, _DOUBTFUL)
    if small.mask is not None:
        trust *= np.where(small.mask.ravel()[pixels], 1, options.outside_mask)
    values = np.column_stack([small.image.reshape(-1, 3)[pixels], contrast.ravel()[pixels]])
    trusted = np.bincount(faces, trust, len(centres))
    sums = np.column_stack([np.bincount(faces, trust * each, len(centres)) for each in values.T])
    means = sums / np.maximum(trusted, 1e-9)[:, None]
    covered = density * mesh.face_areas * (camera.focal_length / view.camera.focal_length) ** 2
    share = trusted / np.maximum(np.bincount(faces, minlength=len(centres)), np.maximum(covered, 1))
    cosines = np.maximum(facing, 0) / np.linalg.norm(rays, axis=1)
    parts = density * (share > 0), share * cosines, means[:, :3], means[:, 3]
    return tuple(part.astype(np.float32) for part in parts)


def row_medians(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted median of each row."""
    order = np.argsort(values, axis=1)
    totals = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    rows = np.arange(len(values))
    return values[rows, order[rows, (totals >= totals[:, -1:] / 2).argmax(axis=1)]]


def _sharpness(worth: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Each view's fine contrast, beside that of the others on the same faces. Shaken frames have little."""
    weights = (worth / np.maximum(worth.max(axis=1, keepdims=True), 1e-30)) ** 2
    usual = row_medians(contrast, weights)[:, None]
    return row_medians(((contrast + 1) / (usual + 1)).T, (weights * (usual + 1)).T).clip(*_SHARPNESS_RANGE)


def _most_useful(worth: np.ndarray, count: int) -> list[int]:
    """Views taken one by one, each for what it adds to the faces that the earlier ones show least."""
    useful = np.flatnonzero(worth.any(axis=0)).tolist()
    if len(useful) <= count:
        return useful
    merit = (worth / np.maximum(worth.max(axis=1, keepdims=True), 1e-30)) ** 2
    cover = np.full(len(worth), 0.05, np.float32)
    chosen: list[int] = []
    for _ in range(count):
        gains = (1 / cover) @ merit
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        cover += merit[:, chosen[-1]]
    return sorted(chosen)


def survey(mesh: Mesh, views: Sequence[View], options: TextureOptions) -> Survey:
    """Of the most useful views, which must all have photographs."""
    centres = mixing(mesh) @ mesh.vertices
    sights = map_threads(lambda view: _sight(mesh, centres, view, options), views)
    density, clarity, contrast = (np.column_stack([sight[part] for sight in sights]) for part in (0, 1, 3))
    worth = np.sqrt(density) * clarity
    some = np.s_[:: len(worth) // _SHARPNESS_FACES + 1]
    worth *= _sharpness(worth[some], contrast[some]) ** 2
    kept = _most_useful(worth, options.most_views)
    colours = np.empty((len(centres), len(kept), 3), np.float32)
    for position, index in enumerate(kept):
        colours[:, position] = sights[index][2]
    return Survey([views[index] for index in kept], worth[:, kept], colours, density[:, kept])
