"""Fits the rims of a surface, where rays graze it, to the silhouettes. That places it without texture."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.projection import in_picture, interpolate, project
from volseg.reconstruct.tangents import Surface
from volseg.surface import vectors


class RimOptions(NamedTuple):
    reach: float = 6.0  # Pixels. A rim farther than this from the silhouette's outline is left alone.
    blur: float = 0.8  # Pixels: the sigma that smooths the distances to an outline.
    grazing: float = 0.3  # The greatest cosine between a ray and the normal at a rim.
    facing: float = 0.6  # The least cosine between the outline's normal and the rim's, in the picture.
    noise: float = 0.1  # Pixels: the least standard deviation of an outline.
    spread: float = 1.5  # The rest of that deviation, in medians of the view's gaps.
    outlier: float = 2.0  # The gap, in deviations, at which its Cauchy weight is a half.
    weight: float = 1.1


def outline_distances(photos: Photos, options: RimOptions) -> list[np.ndarray]:
    """For each view, the distance in pixels to the silhouette's outline, positive inside."""

    def measure(view: int) -> np.ndarray:
        camera = photos.cameras[view]
        cover = photos.silhouettes[view, : camera.height, : camera.width]
        inward, outward = (
            cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (cover > 127, cover <= 127)
        )
        distance = (inward - outward).clip(-2 * options.reach, 2 * options.reach)
        distance += np.where(np.abs(distance) > 1, -0.5 * np.sign(distance), cover / 255 - 0.5 - distance)
        return cv2.GaussianBlur(distance, None, options.blur)

    return map_threads(measure, range(len(photos)))


def rim_equations(
    photos: Photos, distances: list[np.ndarray], surface: Surface, room: np.ndarray, options: RimOptions
) -> np.ndarray:
    """(n, 2): each vertex's stiffness, and that times the move that takes it to the outlines.

    An outline is doubted as far as it lies beyond the `room` (n,) that a vertex has for moving outwards.
    """
    points, normals = surface.points, np.ascontiguousarray(surface.frames[:, 0])

    def of_view(view: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sight = photos.projections, view, tuple(photos.centres[view])
        vertices, gaps = _outermost(sight, distances[view], points, normals, options)
        # A silhouette weighs less the worse the surface fits it.
        variance = options.noise**2 + (options.spread * np.median(np.abs(gaps)) if len(gaps) else 0) ** 2
        camera = photos.cameras[view]
        pixel = camera.depth(points[vertices]) / camera.focal_length
        excess = gaps - gaps.clip(0, room[vertices] / pixel)
        stiffness = options.weight / (variance + (excess / options.outlier) ** 2) / pixel**2
        return vertices, stiffness, stiffness * gaps * pixel

    vertices, stiffness, force = map(
        np.concatenate, zip(*map_threads(of_view, range(len(photos))), strict=True)
    )
    return np.column_stack([np.bincount(vertices, values, len(points)) for values in (stiffness, force)])


@kernel(fastmath=True)
def _outermost(
    sight: Any, distance: np.ndarray, points: np.ndarray, normals: np.ndarray, options: RimOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that reach farthest towards each piece of the outline, and how far short they fall."""
    (projections, view, centre), (height, width) = sight, distance.shape
    gaps = np.full((height, width), options.reach, np.float32)
    owners = np.empty((height, width), np.int32)
    for vertex in range(len(points)):
        point, normal = vectors.row(points, vertex), vectors.row(normals, vertex)
        ray = vectors.minus(centre, point)
        if vectors.dot(ray, normal) ** 2 > options.grazing**2 * vectors.dot(ray, ray):
            continue
        column, row, depth = project(projections, view, point)
        if not in_picture(distance, column, row, depth):
            continue
        gap, across, down = interpolate(distance, column, row)
        if abs(gap) >= options.reach:
            continue
        ahead = project(projections, view, vectors.plus(point, normal))
        right, below = ahead[0] - column, ahead[1] - row
        if -(across * right + down * below) < options.facing * np.sqrt(right**2 + below**2):
            continue  # The nearest outline is not the one that this vertex faces.
        r, c = int(row - gap * down + 0.5), int(column - gap * across + 0.5)
        if 0 < r < height - 1 and 0 < c < width - 1 and gap < gaps[r, c]:
            gaps[r, c], owners[r, c] = gap, vertex
    return _local_minima(gaps, owners, options.reach)


@kernel
def _local_minima(gaps: np.ndarray, owners: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """A pixel that the outline barely clips may have missed the outermost vertex, which is then next door."""
    vertices, least = [], []
    for r in range(1, gaps.shape[0] - 1):
        for c in range(1, gaps.shape[1] - 1):
            gap = gaps[r, c]
            if gap < reach and gap < min(gaps[r - 1, c], gaps[r + 1, c], gaps[r, c - 1], gaps[r, c + 1]):
                vertices.append(owners[r, c])
                least.append(gap)
    return np.array(vertices), np.array(least)
