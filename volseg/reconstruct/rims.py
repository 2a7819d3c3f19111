"""Holds a surface against its silhouettes, which place it even where there is no texture."""

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.reconstruct.photos import Photos, interpolate, project

_REACH = 6.0  # Pixels. An outline farther than this from the silhouette's is left alone.
_GRAZING = 0.3  # The greatest cosine between a ray and the normal at an outline.
_FINEST = 0.1  # Pixels: no silhouette is trusted beyond this.
_TRUST = 0.6  # Below 1, because neighbouring pixels of an outline err together.


def outline_distances(photos: Photos) -> list[np.ndarray]:
    """For each view, the distance in pixels to the silhouette's outline, positive inside."""
    import cv2

    def measure(view: int) -> np.ndarray:
        camera = photos.cameras[view]
        cover = photos.silhouettes[view, : camera.height, : camera.width]
        inward, outward = (
            cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (cover > 127, cover <= 127)
        )
        distance = (inward - outward).clip(-2 * _REACH, 2 * _REACH)
        distance += np.where(np.abs(distance) > 1, -0.5 * np.sign(distance), cover / 255 - 0.5 - distance)
        return cv2.GaussianBlur(distance, None, 0.8)

    return map_threads(measure, range(len(photos)))


def rim_pull(
    photos: Photos, distances: list[np.ndarray], points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """(n, 2): each vertex's stiffness, and that times the move that takes it to the outlines."""
    normals = np.ascontiguousarray(normals)

    def pull(view: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        vertices, gaps = _outermost(
            photos.projections, view, photos.centres[view], distances[view], points, normals
        )
        # A silhouette is trusted as far as the surface bears it out.
        variance = _FINEST**2 + (1.5 * np.median(np.abs(gaps)) if len(gaps) else 0) ** 2
        camera = photos.cameras[view]
        pixel = camera.depth(points[vertices]) / camera.focal_length
        stiffness = _TRUST / (variance + gaps**2 / 4) / pixel**2
        return vertices, stiffness, stiffness * gaps * pixel

    vertices, stiffness, force = map(np.concatenate, zip(*map_threads(pull, range(len(photos))), strict=True))
    return np.column_stack([np.bincount(vertices, values, len(points)) for values in (stiffness, force)])


@kernel(fastmath=True)
def _outermost(
    projections: np.ndarray,
    view: int,
    centre: np.ndarray,
    distance: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that reach farthest towards each piece of the outline, and how far short they fall."""
    height, width = distance.shape
    gaps = np.full((height, width), _REACH, np.float32)
    owners = np.empty((height, width), np.int32)
    for vertex in range(len(points)):
        facing = length = 0.0
        for axis in range(3):
            facing += (centre[axis] - points[vertex, axis]) * normals[vertex, axis]
            length += (centre[axis] - points[vertex, axis]) ** 2
        if facing**2 > _GRAZING**2 * length:
            continue
        z, y, x = points[vertex, 0], points[vertex, 1], points[vertex, 2]
        column, row, depth = project(projections, view, z, y, x)
        if not (depth > 0 and 0 <= column < width - 1 and 0 <= row < height - 1):
            continue
        gap, across, down = interpolate(distance, column, row)
        if abs(gap) >= _REACH:
            continue
        ahead = project(
            projections, view, z + normals[vertex, 0], y + normals[vertex, 1], x + normals[vertex, 2]
        )
        right, below = ahead[0] - column, ahead[1] - row
        if -(across * right + down * below) < 0.6 * np.sqrt(right**2 + below**2):
            continue  # The nearest outline is not the one that this vertex faces.
        r, c = int(row - gap * down + 0.5), int(column - gap * across + 0.5)
        if 0 < r < height - 1 and 0 < c < width - 1 and gap < gaps[r, c]:
            gaps[r, c], owners[r, c] = gap, vertex
    return _local_minima(gaps, owners)


@kernel
def _local_minima(gaps: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pixel that the outline barely clips may have missed the outermost vertex, which is then next door."""
    vertices, least = [], []
    for r in range(1, gaps.shape[0] - 1):
        for c in range(1, gaps.shape[1] - 1):
            gap = gaps[r, c]
            if gap < _REACH and gap < min(gaps[r - 1, c], gaps[r + 1, c], gaps[r, c - 1], gaps[r, c + 1]):
                vertices.append(owners[r, c])
                least.append(gap)
    return np.array(vertices), np.array(least)
