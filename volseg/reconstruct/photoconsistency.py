"""From depth maps to the energy of a cut: what the views see through, and where they agree on a surface."""

from dataclasses import dataclass

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges, map_threads
from volseg.reconstruct.depth import STRIDE, DepthMaps, choose_neighbours
from volseg.reconstruct.photos import helper, project

_WORST_COST = 0.6
_WITNESSES = 6
_AGREEMENT = 0.9  # Pixels between the planes of two views that confirm each other.
_BAND = 2.0  # Pixels on either side of a plane in which it places the surface.
_BLOCK = 8


@dataclass(frozen=True, eq=False)
class Votes:
    """Sums over the views, for each voxel of the hull.

    `inside` is positive just behind the planes and negative anywhere in front of them. `near` counts the
    planes that pass close by, and `depth` sums how far behind those the voxel lies, in voxels.
    """

    inside: np.ndarray
    near: np.ndarray
    depth: np.ndarray


def confidences(maps: DepthMaps, target: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each plane: how well it matches, and whether the neighbours found it too."""
    photos = maps.photos
    centres, focals = photos.centres, photos.focals
    neighbours = choose_neighbours(centres, target, _WITNESSES)
    quality = np.maximum(1 - maps.costs / _WORST_COST, 0)

    def confirm(view: int) -> np.ndarray:
        rays = photos.rays(view)
        others = np.array(neighbours[view], np.int64)
        return _count_agreeing(maps.planes, quality, photos.projections, focals, view, rays, others)

    agreeing = np.array(map_threads(confirm, range(len(photos))))
    return quality * np.array([0, 0.3, 1], np.float32)[np.minimum(agreeing, 2)]


def count_votes(maps: DepthMaps, field: np.ndarray) -> Votes:
    """The votes of the depth maps on the hull whose signed distance is `field`."""
    photos = maps.photos
    weights = confidences(maps, (np.array(field.shape) - 1) / 2) * maps.vote
    sums = tuple(np.zeros(field.shape, np.float32) for _ in range(3))
    arguments = maps.planes, weights, photos.projections, photos.focals
    map_ranges(_vote, -(-len(field) // _BLOCK), *arguments, _BAND * photos.pixel, field, sums)
    return Votes(*sums)


@helper
def _behind(
    planes: np.ndarray, view: int, r: int, c: int, column: float, row: float, depth: float, focal: float
) -> float:
    """How far a point lies behind a plane, along the plane's normal."""
    middle, across, down = planes[view, r, c, 0], planes[view, r, c, 1], planes[view, r, c, 2]
    inverse_depth = middle + across * (column - STRIDE * c) + down * (row - STRIDE * r)
    return (depth * inverse_depth - 1) / np.sqrt(middle**2 + focal**2 * (across**2 + down**2))


@kernel(fastmath=True)
def _count_agreeing(
    planes: np.ndarray,
    quality: np.ndarray,
    projections: np.ndarray,
    focals: np.ndarray,
    view: int,
    rays: np.ndarray,
    others: np.ndarray,
) -> np.ndarray:
    height, width = quality.shape[1:]
    counts = np.zeros((height, width), np.uint8)
    point = np.empty(3)
    for place in range(height * width):
        v, u = divmod(place, width)
        if quality[view, v, u] == 0:
            continue
        for axis in range(3):
            ray = STRIDE * (rays[axis, 0] * u + rays[axis, 1] * v) + rays[axis, 2]
            point[axis] = rays[axis, 3] + ray / planes[view, v, u, 0]
        for other in others:
            column, row, depth = project(projections, other, point[0], point[1], point[2])
            r, c = int(row / STRIDE + 0.5), int(column / STRIDE + 0.5)
            if depth > 0 and 0 <= r < height and 0 <= c < width and quality[other, r, c] > 0:
                gap = _behind(planes, other, r, c, column, row, depth, focals[other])
                counts[v, u] += abs(gap) < _AGREEMENT * depth / focals[other]
    return counts


@kernel(fastmath=True)
def _vote(
    start: int,
    stop: int,
    planes: np.ndarray,
    weights: np.ndarray,
    projections: np.ndarray,
    focals: np.ndarray,
    band: float,
    field: np.ndarray,
    sums: tuple[np.ndarray, ...],
) -> None:
    """Block by block, since most blocks are hidden from most views."""
    height, width = weights.shape[1:]
    voxels = np.empty((_BLOCK**3, 3), np.uint32)
    for z0 in range(start * _BLOCK, stop * _BLOCK, _BLOCK):
        for y0 in range(0, field.shape[1], _BLOCK):
            for x0 in range(0, field.shape[2], _BLOCK):
                count = _list_voxels(field, z0, y0, x0, voxels)
                for view in range(len(planes) if count else 0):
                    middle = project(projections, view, z0 + 3.5, y0 + 3.5, x0 + 3.5)
                    if _hidden(planes, weights, view, middle, focals[view], band):
                        continue
                    for index in range(count):
                        z, y, x = voxels[index, 0], voxels[index, 1], voxels[index, 2]
                        column, row, depth = project(projections, view, float(z), float(y), float(x))
                        r, c = int(row / STRIDE + 0.5), int(column / STRIDE + 0.5)
                        if not (0 <= r < height and 0 <= c < width and weights[view, r, c] > 0):
                            continue
                        weight = weights[view, r, c]
                        behind = _behind(planes, view, r, c, column, row, depth, focals[view]) / band
                        closeness = weight * max(1 - abs(behind), 0.0)
                        sums[0][z, y, x] += weight * max(min(behind, max(1.5 - behind, 0.0)), -1.0)
                        sums[1][z, y, x] += closeness
                        sums[2][z, y, x] += closeness * behind * band


@helper
def _list_voxels(field: np.ndarray, z0: int, y0: int, x0: int, voxels: np.ndarray) -> int:
    count = 0
    for z in range(z0, min(z0 + _BLOCK, field.shape[0])):
        for y in range(y0, min(y0 + _BLOCK, field.shape[1])):
            for x in range(x0, min(x0 + _BLOCK, field.shape[2])):
                if field[z, y, x] > 0:
                    voxels[count, 0], voxels[count, 1], voxels[count, 2] = z, y, x
                    count += 1
    return count


@helper
def _hidden(
    planes: np.ndarray,
    weights: np.ndarray,
    view: int,
    middle: tuple[float, float, float],
    focal: float,
    band: float,
) -> bool:
    """Whether a block is behind the camera, or well behind every plane that it falls on."""
    column, row, depth = middle
    radius = _BLOCK * 0.8
    if depth < 2 * radius:
        return True
    reach = radius * focal / depth / STRIDE
    limit = 1 / max(depth - radius - 2 * band, 1.0)
    for r in range(max(int(row / STRIDE - reach), 0), min(int(row / STRIDE + reach) + 2, weights.shape[1])):
        for c in range(
            max(int(column / STRIDE - reach), 0), min(int(column / STRIDE + reach) + 2, weights.shape[2])
        ):
            if weights[view, r, c] > 0 and planes[view, r, c, 0] < limit:
                return False
    return True
