"""Fuses depth maps into votes on voxels: what the views see through, and where they agree on a surface."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges, map_threads
from volseg.reconstruct.depth import DepthMaps, DepthOptions, choose_neighbours
from volseg.reconstruct.patchmatch import STRIDE
from volseg.reconstruct.projection import helper, project, unproject

_BLOCK = 8  # Voxels along the side of those that are tested for visibility together.


class FusionOptions(NamedTuple):
    worst_cost: float = 0.6  # The matching cost at which a plane's confidence falls to zero.
    checked_against: DepthOptions = DepthOptions(neighbours=6)  # Chooses the views that may confirm a plane.
    agreement: float = 0.9  # Pixels between the planes of two views that confirm each other.
    confirmed: tuple[float, ...] = (0, 0.3, 1)  # The share of confidence kept if 0, 1 or more views confirm.
    confirmed_on_gloss: tuple[float, ...] = (0, 0, 0.5, 1)
    company: float = 1.5  # Planes: the sigma of the neighbourhood whose confidence vouches for a plane.
    vouched: tuple[float, float] = (0.2, 0.6)  # Its means at which a plane counts not at all, and fully.
    most_scattered: float = 0.055  # The share of all confidence that a matt object loses by that,
    scattered_views: float = 3.5  # or as much as this many views hold, since few views confirm less.
    truncation: float = 2.0  # Pixels on either side of a plane in which it places the surface.
    solid_depth: float = 1.5  # Truncations behind a plane, as far as which it votes for the inside.
    total_votes: float = 40.0  # Shared among the views, however many there are.
    most_votes: float = 2.0  # Of one view, in a very small set.

    def votes_each(self, views: int) -> float:
        return min(self.most_votes, self.total_votes / views)


class Votes(NamedTuple):
    """Sums over the views, for each voxel of the hull.

    `inside` is positive just behind the planes and negative anywhere in front of them. `near` counts the
    planes that pass close by, and `depth` sums how far behind those the voxel lies, in voxels.
    """

    inside: np.ndarray
    near: np.ndarray
    depth: np.ndarray


def confidences(maps: DepthMaps, target: np.ndarray, options: FusionOptions) -> np.ndarray:
    """From 0 to 1 for each plane: how well it matches, and whether the neighbours found it too."""
    photos = maps.photos
    neighbours = choose_neighbours(photos.centres, target, options.checked_against)
    quality = np.maximum(1 - maps.costs / options.worst_cost, 0)
    views = maps.planes, quality, photos.projections, photos.focals

    def confirm(view: int) -> np.ndarray:
        others = np.array(neighbours[view], np.int64)
        return _count_agreeing(views, view, photos.rays(view), others, options.agreement)

    agreeing = np.array(map_threads(confirm, range(len(photos))))
    return quality * np.array(options.confirmed, np.float32).take(agreeing, mode="clip")


def trusted_planes(
    maps: DepthMaps, target: np.ndarray, options: FusionOptions = FusionOptions(), *, glossy: bool = False
) -> tuple[np.ndarray, bool]:
    """`confidences`, and whether the object is `glossy`, as it must be if many planes are scattered.

    Reflections match here and there, and each such plane would clear the whole way to its false depth. So
    on gloss a plane needs more views and good company. On a matt object, a hollow's bottom may have neither.
    """
    weights = confidences(maps, target, options)
    allowed = max(options.most_scattered, options.scattered_views / len(weights))
    if not glossy and _in_company(weights, maps, options).sum() >= (1 - allowed) * weights.sum():
        return weights, False
    weights = confidences(maps, target, options._replace(confirmed=options.confirmed_on_gloss))
    return _in_company(weights, maps, options), True


def _in_company(weights: np.ndarray, maps: DepthMaps, options: FusionOptions) -> np.ndarray:
    vouched = np.empty_like(weights)
    for view, layer in enumerate(weights):
        searched = (maps.spans[view, ..., 0] > 0).astype(np.float32)
        total, count = (cv2.GaussianBlur(each, None, options.company) for each in (layer, searched))
        vouched[view] = layer * np.interp(total / (count + 1e-6), options.vouched, (0, 1))
    return vouched


def count_votes(maps: DepthMaps, trust: np.ndarray, field: np.ndarray, options: FusionOptions) -> Votes:
    """The votes of the planes, each by its `trust`, on the hull whose signed distance is `field`."""
    photos = maps.photos
    weights = trust * options.votes_each(len(photos))
    votes = Votes(*(np.zeros(field.shape, np.float32) for _ in Votes._fields))
    views, band = (maps.planes, weights, photos.projections, photos.focals), options.truncation * photos.pixel
    map_ranges(_vote, -(-len(field) // _BLOCK), views, band, options.solid_depth, field, votes)
    return votes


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
    views: Any, view: int, rays: np.ndarray, others: np.ndarray, agreement: float
) -> np.ndarray:
    planes, quality, projections, focals = views
    height, width = quality.shape[1:]
    counts = np.zeros((height, width), np.uint8)
    for place in range(height * width):
        v, u = divmod(place, width)
        if quality[view, v, u] == 0:
            continue
        point = unproject(rays, STRIDE * u, STRIDE * v, 1 / np.float64(planes[view, v, u, 0]))
        for other in others:
            column, row, depth = project(projections, other, point)
            r, c = int(row / STRIDE + 0.5), int(column / STRIDE + 0.5)
            if depth > 0 and 0 <= r < height and 0 <= c < width and quality[other, r, c] > 0:
                gap = _behind(planes, other, r, c, column, row, depth, focals[other])
                counts[v, u] += abs(gap) < agreement * depth / focals[other]
    return counts


@kernel(fastmath=True)
def _vote(
    start: int, stop: int, views: Any, band: float, solid: float, field: np.ndarray, votes: Votes
) -> None:
    """Block by block, since most blocks are hidden from most views."""
    planes, weights, projections, focals = views
    (height, width), half = weights.shape[1:], (_BLOCK - 1) / 2
    voxels = np.empty((_BLOCK**3, 3), np.uint32)
    for z0 in range(start * _BLOCK, stop * _BLOCK, _BLOCK):
        for y0 in range(0, field.shape[1], _BLOCK):
            for x0 in range(0, field.shape[2], _BLOCK):
                count = _list_voxels(field, z0, y0, x0, voxels)
                for view in range(len(planes) if count else 0):
                    middle = project(projections, view, (z0 + half, y0 + half, x0 + half))
                    if _hidden(planes, weights, view, middle, focals[view], band):
                        continue
                    for index in range(count):
                        z, y, x = voxels[index, 0], voxels[index, 1], voxels[index, 2]
                        column, row, depth = project(projections, view, (float(z), float(y), float(x)))
                        r, c = int(row / STRIDE + 0.5), int(column / STRIDE + 0.5)
                        if not (0 <= r < height and 0 <= c < width and weights[view, r, c] > 0):
                            continue
                        weight = weights[view, r, c]
                        behind = _behind(planes, view, r, c, column, row, depth, focals[view]) / band
                        closeness = weight * max(1 - abs(behind), 0.0)
                        votes.inside[z, y, x] += weight * max(min(behind, max(solid - behind, 0.0)), -1.0)
                        votes.near[z, y, x] += closeness
                        votes.depth[z, y, x] += closeness * behind * band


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
    planes: np.ndarray, weights: np.ndarray, view: int, middle: Any, focal: float, band: float
) -> bool:
    """Whether a block is behind the camera, or well behind every plane that it falls on."""
    column, row, depth = middle
    radius = _BLOCK * 0.8
    if depth < 2 * radius:
        return True
    reach = radius * focal / depth / STRIDE
    limit = 1 / max(depth - radius - 2 * band, 1.0)
    row, column = row / STRIDE, column / STRIDE
    for r in range(max(int(row - reach), 0), min(int(row + reach) + 2, weights.shape[1])):
        for c in range(max(int(column - reach), 0), min(int(column + reach) + 2, weights.shape[2])):
            if weights[view, r, c] > 0 and planes[view, r, c, 0] < limit:
                return False
    return True
