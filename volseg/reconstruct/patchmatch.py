"""PatchMatch stereo: slanted windows, compared by normalised cross-correlation in neighbouring views.

Every second pixel has a plane: its inverse depth, and that value's change per column and per row.
Planes spread to the next pixels and are perturbed at random.
"""

from typing import Any, NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.reconstruct.projection import helper

# Pixels between planes, and across a window. They lay out the arrays and the vector loops, so are no options.
STRIDE, SIDE = 2, 8
NO_MATCH = 1.0  # The cost of no correlation.
_WINDOW = SIDE * SIDE
_ROWS, _COLUMNS = np.indices((SIDE, SIDE), np.float32).reshape(2, -1) - (SIDE - 1) / 2


class MatchOptions(NamedTuple):
    """Costs are one minus the correlation, and slopes are tangents of a plane's slant."""

    window_sigma: float = 3.0  # Pixels, of the Gaussian that weighs a window.
    least_weight: float = 8.0  # Of a window's pixels on the object, where its middle weighs 1.
    noise: float = 0.1  # Grey levels squared. A window with no more variance than this matches nothing.
    least_area: float = 0.2  # Of a window in a neighbour, as a share of its own.
    runner_up: float = 0.4  # The second best neighbour's share of the cost. The best has the rest.
    good_cost: float = 0.1  # No random planes are tried against one that costs less.
    steepest: float = 5.0  # The greatest slope of any plane.
    random_slope: float = 1.5  # The greatest of a random one, along each axis.
    depth_step: float = 0.5  # Pixels of depth, for each unit of a perturbation's size.
    slope_step: float = 0.3  # Slope, likewise.


def window_weights(options: MatchOptions) -> np.ndarray:
    return np.exp(-(_COLUMNS**2 + _ROWS**2) / (2 * options.window_sigma**2))


def pack_quads(grey: np.ndarray) -> np.ndarray:
    """Each pixel with those to its right and below in one word, so that interpolating takes one load."""
    levels = np.round(grey * (255 / max(float(grey.max()), 1))).astype(np.uint32)
    levels[:, :, :-1] |= levels[:, :, 1:] << 8
    levels[:, :-1] |= levels[:, 1:] << 16
    return levels.reshape(len(levels), -1)


@kernel(fastmath=True)
def sweep(reference: Any, sources: Any, search: Any, number: int, maps: Any, options: MatchOptions) -> None:
    """Visit every plane, from the top left or the bottom right in turn, and keep the best candidate."""
    (spans, focal, trials, noise), (planes, costs) = search, maps
    window, words = np.empty((4, _WINDOW), np.float32), np.empty(_WINDOW, np.uint32)
    (height, width), shape, scratch = costs.shape, reference[0].shape, (window, words)
    back = 1 if number % 2 else -1
    draw = 0
    for place in range(height * width):
        row, column = divmod(height * width - 1 - place if number % 2 else place, width)
        nearest, farthest = spans[row, column, 0], spans[row, column, 1]
        if nearest == 0 or not _load_window(reference, STRIDE * row, STRIDE * column, window, options):
            continue
        pixel = nearest / focal  # The change of inverse depth over a depth of one pixel's width.
        best = (float(planes[row, column, 0]), float(planes[row, column, 1]), float(planes[row, column, 2]))
        least = float(costs[row, column])
        for trial in range(-3 if number == 0 else -2, len(trials)):
            if trial == -3:
                plane = best
            elif trial < 0:
                r, c = (row + back, column) if trial == -2 else (row, column + back)
                if not (0 <= r < height and 0 <= c < width and costs[r, c] < NO_MATCH):
                    continue
                across, down = float(planes[r, c, 1]), float(planes[r, c, 2])
                plane = (planes[r, c, 0] + STRIDE * (across * (column - c) + down * (row - r)), across, down)
            elif trials[trial] == 0 and least < options.good_cost and number > 0:
                continue
            else:
                draw = (draw + 1) % len(noise)
                shake = (noise[draw, 0], noise[draw, 1], noise[draw, 2])
                plane = _perturb(best, trials[trial], shake, pixel, (nearest, farthest), options)
            plane = (min(max(plane[0], farthest), nearest + pixel), plane[1], plane[2])
            if plane[1] ** 2 + plane[2] ** 2 > (options.steepest * pixel) ** 2:
                continue
            cost = _cost(sources, shape, (STRIDE * row, STRIDE * column), plane, least, scratch, options)
            if cost < least:
                best, least = plane, cost
        planes[row, column, 0], planes[row, column, 1], planes[row, column, 2] = best
        costs[row, column] = least


@helper
def _perturb(plane: Any, size: float, shake: Any, pixel: float, span: Any, options: MatchOptions) -> Any:
    if size == 0:  # A random plane, more often close behind the hull.
        slope = options.random_slope * pixel
        return span[0] + (span[1] - span[0]) * shake[0] ** 2, slope * shake[1], slope * shake[2]
    step, slope = options.depth_step * size * pixel, options.slope_step * size * pixel
    return plane[0] + step * shake[0], plane[1] + slope * shake[1], plane[2] + slope * shake[2]


@helper
def _load_window(reference: Any, row: int, column: int, window: np.ndarray, options: MatchOptions) -> bool:
    """Fill `window[0]` with weights that sum to 1, and `window[1]` with the weighted, normalised pixels."""
    grey, silhouette, bell = reference
    top, left = row - SIDE // 2, column - SIDE // 2
    if top < 0 or left < 0 or top + SIDE > grey.shape[0] or left + SIDE > grey.shape[1]:
        return False
    total = mean = variance = np.float32(0)
    for r in range(SIDE):
        for c in range(SIDE):
            weight = bell[r * SIDE + c] * np.float32(silhouette[top + r, left + c] > 240)
            window[0, r * SIDE + c], window[1, r * SIDE + c] = weight, grey[top + r, left + c]
            total += weight
            mean += weight * grey[top + r, left + c]
    if total < options.least_weight:
        return False
    for i in range(_WINDOW):
        window[0, i] /= total
        window[1, i] -= mean / total
        variance += window[0, i] * window[1, i] ** 2
    scale = np.float32(1 / np.sqrt(variance + options.noise))
    for i in range(_WINDOW):
        window[1, i] *= window[0, i] * scale
    return True


@helper
def _cost(
    sources: Any, shape: Any, at: Any, plane: Any, bound: float, scratch: Any, options: MatchOptions
) -> float:
    """The mean cost in the two neighbours that match best, as the others may not see the point."""
    (quads, others, transfers), (window, words) = sources, scratch
    first, second, width = NO_MATCH, NO_MATCH, np.float32(shape[1])
    for index in range(len(others)):
        if index == len(others) - 1 and index > 1 and options.runner_up * first > bound:
            break
        warp = _warp(transfers, index, at[0], at[1], plane)
        if _fits(warp, shape[0], shape[1], options.least_area):
            cost = 1 - _correlate(quads, others[index], width, warp, window, words, options.noise)
            first, second = min(first, cost), min(second, max(first, cost))
    return first if len(others) == 1 else (1 - options.runner_up) * first + options.runner_up * second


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
def _fits(warp: Any, height: int, width: int, least_area: float) -> bool:
    """Whether the window faces the neighbour and lies within its picture."""
    x, y, x_across, y_across, x_down, y_down = warp
    reach_x, reach_y = (abs(x_across) + abs(x_down)) * SIDE / 2, (abs(y_across) + abs(y_down)) * SIDE / 2
    facing = x_across * y_down - y_across * x_down > least_area
    return facing and reach_x < x < width - 1 - reach_x and reach_y < y < height - 1 - reach_y


@helper
def _correlate(
    quads: np.ndarray, view: int, width: Any, warp: Any, window: np.ndarray, words: np.ndarray, noise: float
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
    return product / np.sqrt(max(square - mean * mean, np.float32(0)) + np.float32(noise))
