"""A depth map for each photograph, by matching slanted windows in its neighbours, coarse to fine.

Every second pixel holds a plane: its inverse depth, and that value's change per column and per row.
Planes spread to the next pixels and are perturbed at random, as in PatchMatch stereo.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.reconstruct.photos import Photos, helper

STRIDE = 2  # Pixels between planes.
SIDE = 8
_WINDOW = SIDE * SIDE
_COLUMNS = np.tile(np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2, SIDE)
_ROWS = np.repeat(_COLUMNS[:SIDE], SIDE)
_BELL = np.exp(-(_COLUMNS**2 + _ROWS**2) / (2 * 3.0**2)).astype(np.float32)
_LEAST_ANGLE, _GREATEST_ANGLE = np.radians(10), np.radians(85)
_NOISE = 0.1  # Grey levels squared. A window with no more variance than this matches nothing.
_STEEPEST = 5.0  # The tangent of a plane's slant.
_NO_MATCH = 1.0
_TYPICAL_VIEWS = 40
# For each sweep: planes drawn afresh, and the sizes of the perturbations, in pixels of depth.
_COARSE_SWEEPS = ((3, (4.0, 1.0)), (3, (4.0, 1.0)), (1, (2.0, 1.0, 0.5)), (0, (1.0, 0.5, 0.25)))
_FINE_SWEEPS = ((0, (2.0, 0.7)), (4, (1.0, 0.3)), (2, (2.0, 0.7, 0.3)))
_GOOD_MATCH = 0.1  # No fresh planes are drawn against one that costs less.


@dataclass(frozen=True, eq=False)
class DepthMaps:
    """`planes` (view, row, column, 3) for every `STRIDE`-th pixel of `photos`, and their `costs`.

    A cost is one minus the normalised cross-correlation; 1 where there is no plane. `spans` holds the
    inverse depths at which each ray first enters and last leaves the hull; 0 if it misses.
    """

    photos: Photos
    planes: np.ndarray
    costs: np.ndarray
    spans: np.ndarray

    @property
    def vote(self) -> float:
        """What one view's word is worth. Any but a very small set shares the total of a typical one."""
        return min(2, _TYPICAL_VIEWS / len(self.photos))


def choose_neighbours(centres: np.ndarray, target: np.ndarray, count: int = 4) -> list[list[int]]:
    """For each camera, the closest others whose directions differ usefully from its own and each other's."""
    directions = centres - target
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    angles = np.arccos(np.clip(directions @ directions.T, -1, 1))
    neighbours = []
    for view, row in enumerate(angles):
        chosen = [view]
        for other in np.argsort(row, kind="stable"):
            if row[other] <= _GREATEST_ANGLE and angles[other, chosen].min() >= _LEAST_ANGLE:
                chosen.append(int(other))
                if len(chosen) > count:
                    break
        neighbours.append(chosen[1:])
    return neighbours


def estimate_depths(photos: Photos, field: np.ndarray) -> DepthMaps:
    """Search inside the hull whose signed distance is `field`."""
    neighbours = choose_neighbours(photos.centres, (np.array(field.shape) - 1) / 2)
    fine = photos.halved()
    coarse = _search_level(fine.halved(), field, neighbours, None)
    return _search_level(fine, field, neighbours, coarse)


def _search_level(
    photos: Photos, field: np.ndarray, neighbours: list[list[int]], coarser: DepthMaps | None
) -> DepthMaps:
    count, height, width = photos.grey.shape
    planes = np.zeros((count, -(-height // STRIDE), -(-width // STRIDE), 3), np.float32)
    costs = np.full(planes.shape[:3], _NO_MATCH, np.float32)
    all_spans = np.zeros((*costs.shape, 2), np.float32)
    quads = _pack_quads(photos.grey)

    def search(view: int) -> None:
        rays = photos.rays(view)
        spans = _hull_spans(field, rays, np.ascontiguousarray(photos.silhouettes[view, ::STRIDE, ::STRIDE]))
        all_spans[view] = spans
        others = np.array(neighbours[view], np.int64)
        # Each takes (column, row, 1, inverse depth) to a homogeneous pixel of the neighbour.
        transfers = photos.projections[others] @ np.vstack([rays, [0, 0, 0, 1]])
        if coarser is None:
            planes[view, :, :, 0] = spans[:, :, 0]
        else:
            _inherit(coarser.planes[view], planes[view])
        focal = photos.focals[view]
        random = np.random.default_rng(view)
        for number, (fresh, sizes) in enumerate(_COARSE_SWEEPS if coarser is None else _FINE_SWEEPS):
            trials = np.array([0.0] * fresh + list(sizes))
            noise = random.uniform(-1, 1, (1021, 3))
            _sweep(
                (photos.grey[view], photos.silhouettes[view]),
                (quads, others, transfers),
                (spans, focal, trials, noise),
                number,
                planes[view],
                costs[view],
            )

    map_threads(search, [view for view in range(count) if neighbours[view]])
    return DepthMaps(photos, planes, costs, all_spans)


def _pack_quads(grey: np.ndarray) -> np.ndarray:
    """Each pixel with those to its right and below in one word, so that interpolating takes one load."""
    levels = np.round(grey * (255 / max(float(grey.max()), 1))).astype(np.uint32)
    levels[:, :, :-1] |= levels[:, :, 1:] << 8
    levels[:, :-1] |= levels[:, 1:] << 16
    return levels.reshape(len(levels), -1)


@kernel(fastmath=True)
def _hull_spans(field: np.ndarray, rays: np.ndarray, silhouette: np.ndarray) -> np.ndarray:
    """The inverse depths at which each plane's ray first enters and last leaves the hull; 0 if it misses."""
    spans = np.zeros((*silhouette.shape, 2))
    direction = np.empty(3)
    for row in range(silhouette.shape[0]):
        for column in range(silhouette.shape[1]):
            if silhouette[row, column] < 128:
                continue
            near, far = 1.0, np.inf
            for axis in range(3):
                direction[axis] = STRIDE * (rays[axis, 0] * column + rays[axis, 1] * row) + rays[axis, 2]
                first = -rays[axis, 3] / direction[axis]
                last = (field.shape[axis] - 1 - rays[axis, 3]) / direction[axis]
                near, far = max(near, min(first, last)), min(far, max(first, last))
            entry = _march(field, rays, direction, near, far, 1.0)
            if entry < far:
                spans[row, column, 0] = 1 / entry
                spans[row, column, 1] = 1 / max(_march(field, rays, direction, far, entry, -1.0), entry)
    return spans


@helper
def _march(
    field: np.ndarray, rays: np.ndarray, direction: np.ndarray, depth: float, stop: float, sense: float
) -> float:
    """The first depth on the way to `stop` that is within a voxel of the hull."""
    while (stop - depth) * sense > 0:
        z = int(rays[0, 3] + depth * direction[0] + 0.5)
        y = int(rays[1, 3] + depth * direction[1] + 0.5)
        x = int(rays[2, 3] + depth * direction[2] + 0.5)
        if field[z, y, x] > -0.75:
            break
        depth -= sense * field[z, y, x] * 0.8
    return depth


@kernel
def _inherit(coarse: np.ndarray, planes: np.ndarray) -> None:
    for row in range(planes.shape[0]):
        for column in range(planes.shape[1]):
            r, c = row // 2, column // 2
            across, down = coarse[r, c, 1] / 2, coarse[r, c, 2] / 2
            planes[row, column, 0] = coarse[r, c, 0] + STRIDE * (across * (column % 2) + down * (row % 2))
            planes[row, column, 1], planes[row, column, 2] = across, down


@kernel(fastmath=True)
def _sweep(
    reference: Any, sources: Any, search: Any, number: int, planes: np.ndarray, costs: np.ndarray
) -> None:
    """Visit every plane, from the top left or the bottom right in turn, and keep the best candidate."""
    grey, silhouette = reference
    spans, focal, trials, noise = search
    window, words = np.empty((4, _WINDOW), np.float32), np.empty(_WINDOW, np.uint32)
    height, width = costs.shape
    back = 1 if number % 2 else -1
    draw = 0
    for place in range(height * width):
        row, column = divmod(height * width - 1 - place if number % 2 else place, width)
        nearest, farthest = spans[row, column, 0], spans[row, column, 1]
        if nearest == 0 or not _load_window(grey, silhouette, STRIDE * row, STRIDE * column, window):
            continue
        pixel = nearest / focal  # The change of inverse depth over a depth of one pixel's width.
        best = (float(planes[row, column, 0]), float(planes[row, column, 1]), float(planes[row, column, 2]))
        least = float(costs[row, column])
        for trial in range(-3 if number == 0 else -2, len(trials)):
            if trial == -3:
                plane = best
            elif trial < 0:
                r, c = (row + back, column) if trial == -2 else (row, column + back)
                if not (0 <= r < height and 0 <= c < width and costs[r, c] < _NO_MATCH):
                    continue
                across, down = float(planes[r, c, 1]), float(planes[r, c, 2])
                plane = (planes[r, c, 0] + STRIDE * (across * (column - c) + down * (row - r)), across, down)
            elif trials[trial] == 0 and least < _GOOD_MATCH and number > 0:
                continue
            else:
                draw = (draw + 1) % len(noise)
                shake = (noise[draw, 0], noise[draw, 1], noise[draw, 2])
                plane = _perturb(best, trials[trial], shake, pixel, nearest, farthest)
            plane = (min(max(plane[0], farthest), nearest + pixel), plane[1], plane[2])
            if plane[1] ** 2 + plane[2] ** 2 > (_STEEPEST * pixel) ** 2:
                continue
            cost = _cost(sources, grey.shape, STRIDE * row, STRIDE * column, plane, least, window, words)
            if cost < least:
                best, least = plane, cost
        planes[row, column, 0], planes[row, column, 1], planes[row, column, 2] = best
        costs[row, column] = least


@helper
def _perturb(plane: Any, size: float, shake: Any, pixel: float, nearest: float, farthest: float) -> Any:
    if size == 0:  # Afresh, and more often close behind the hull.
        inverse_depth = nearest + (farthest - nearest) * shake[0] ** 2
        return inverse_depth, 1.5 * pixel * shake[1], 1.5 * pixel * shake[2]
    step = size * pixel
    return (
        plane[0] + 0.5 * step * shake[0],
        plane[1] + 0.3 * step * shake[1],
        plane[2] + 0.3 * step * shake[2],
    )


@helper
def _load_window(grey: np.ndarray, silhouette: np.ndarray, row: int, column: int, window: np.ndarray) -> bool:
    """Fill `window[0]` with weights that sum to 1, and `window[1]` with the weighted, normalised pixels."""
    top, left = row - SIDE // 2, column - SIDE // 2
    if top < 0 or left < 0 or top + SIDE > grey.shape[0] or left + SIDE > grey.shape[1]:
        return False
    total = mean = variance = np.float32(0)
    for r in range(SIDE):
        for c in range(SIDE):
            weight = _BELL[r * SIDE + c] * np.float32(silhouette[top + r, left + c] > 240)
            window[0, r * SIDE + c], window[1, r * SIDE + c] = weight, grey[top + r, left + c]
            total += weight
            mean += weight * grey[top + r, left + c]
    if total < 8:
        return False
    for i in range(_WINDOW):
        window[0, i] /= total
        window[1, i] -= mean / total
        variance += window[0, i] * window[1, i] ** 2
    scale = np.float32(1 / np.sqrt(variance + _NOISE))
    for i in range(_WINDOW):
        window[1, i] *= window[0, i] * scale
    return True


@helper
def _cost(
    sources: Any,
    shape: Any,
    row: int,
    column: int,
    plane: Any,
    bound: float,
    window: np.ndarray,
    words: np.ndarray,
) -> float:
    """The mean cost in the two neighbours that match best, as the others may not see the point."""
    quads, others, transfers = sources
    first = second = _NO_MATCH
    for index in range(len(others)):
        if index == len(others) - 1 and index > 1 and 0.4 * first > bound:
            break
        warp = _warp(transfers, index, row, column, plane)
        if _fits(warp, shape[0], shape[1]):
            cost = 1 - _correlate(quads, others[index], np.float32(shape[1]), warp, window, words)
            first, second = min(first, cost), min(second, max(first, cost))
    return first if len(others) == 1 else 0.6 * first + 0.4 * second


@helper
def _warp(transfers: np.ndarray, index: int, row: int, column: int, plane: Any) -> Any:
    """The window's middle in a neighbour, and its steps there: x, y, x per column, y per column, per row."""
    t, i = transfers, index
    u, v = column - 0.5, row - 0.5  # An even window's middle lies between pixels.
    q = plane[0] - 0.5 * (plane[1] + plane[2])
    scale = 1 / max(t[i, 2, 0] * u + t[i, 2, 1] * v + t[i, 2, 2] + t[i, 2, 3] * q, 1e-9)
    x = (t[i, 0, 0] * u + t[i, 0, 1] * v + t[i, 0, 2] + t[i, 0, 3] * q) * scale
    y = (t[i, 1, 0] * u + t[i, 1, 1] * v + t[i, 1, 2] + t[i, 1, 3] * q) * scale
    x_per_q, y_per_q = t[i, 0, 3] - x * t[i, 2, 3], t[i, 1, 3] - y * t[i, 2, 3]
    return (
        np.float32(x),
        np.float32(y),
        np.float32((t[i, 0, 0] - x * t[i, 2, 0] + x_per_q * plane[1]) * scale),
        np.float32((t[i, 1, 0] - y * t[i, 2, 0] + y_per_q * plane[1]) * scale),
        np.float32((t[i, 0, 1] - x * t[i, 2, 1] + x_per_q * plane[2]) * scale),
        np.float32((t[i, 1, 1] - y * t[i, 2, 1] + y_per_q * plane[2]) * scale),
    )


@helper
def _fits(warp: Any, height: int, width: int) -> bool:
    """Whether the window faces the neighbour and lies within its picture."""
    x, y, x_across, y_across, x_down, y_down = warp
    reach_x, reach_y = (abs(x_across) + abs(x_down)) * SIDE / 2, (abs(y_across) + abs(y_down)) * SIDE / 2
    facing = x_across * y_down - y_across * x_down > 0.2
    return facing and reach_x < x < width - 1 - reach_x and reach_y < y < height - 1 - reach_y


@helper
def _correlate(
    quads: np.ndarray, view: int, width: Any, warp: Any, window: np.ndarray, words: np.ndarray
) -> float:
    # Three loops, so that all but the scattered loads become vector instructions.
    x0, y0, x_across, y_across, x_down, y_down = warp
    for i in range(_WINDOW):
        x = x0 + x_across * _COLUMNS[i] + x_down * _ROWS[i]
        y = y0 + y_across * _COLUMNS[i] + y_down * _ROWS[i]
        left, top = np.floor(x), np.floor(y)
        window[2, i], window[3, i] = x - left, y - top
        words[i] = np.int32(top * width + left)
    for i in range(_WINDOW):
        words[i] = quads[np.uint64(view), words[i]]
    mean = square = product = np.float32(0)
    for i in range(_WINDOW):
        word = words[i]
        a, b = np.float32(np.int32(word & 255)), np.float32(np.int32(word >> 8 & 255))
        c, d = np.float32(np.int32(word >> 16 & 255)), np.float32(np.int32(word >> 24))
        upper, lower = a + (b - a) * window[2, i], c + (d - c) * window[2, i]
        value = upper + (lower - upper) * window[3, i]
        mean += window[0, i] * value
        square += window[0, i] * value * value
        product += window[1, i] * value
    return product / np.sqrt(max(square - mean * mean, np.float32(0)) + np.float32(_NOISE))
