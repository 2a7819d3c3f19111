"""Whether a pixel looks more like the object near it, or like the background near it.

In a room, no colour belongs to one of them everywhere. So each small cell of a picture draws its own samples.
"""

from typing import NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.reconstruct.projection import helper

_SAMPLES = 64  # Of each side, in a cell.


class PaletteOptions(NamedTuple):
    cells: int = 24  # Along a picture's longer side.
    candidates: int = 1200  # Pixels of each side from which cells draw.
    shared: int = 16  # Of a cell's samples of the object, those that come from anywhere in any view.
    widths: tuple[float, float, float] = (6.0, 3.0, 3.0)  # Tones by which a like pixel differs from a sample.
    tabletop: float = 0.85  # The share of the background that a trusted picture of the support explains.
    strange: float = 1e-4  # Added to both densities, so that a colour unlike either side says nothing.
    strongest: float = 4.0  # Nats.


def colour_odds(
    tones: np.ndarray,
    sides: tuple[np.ndarray, np.ndarray],
    wanted: np.ndarray,
    shared: np.ndarray,
    tabletop: np.ndarray | None,
    options: PaletteOptions,
) -> np.ndarray:
    """The log odds of the object at the `wanted` pixels of `tones` (y, x, 3), and 0 elsewhere.

    `sides` masks known object and known background. `shared` (n, 3) holds tones of the object from all
    views, and `tabletop` is from `Tabletop.behind`.
    """
    odds = np.zeros(wanted.shape, np.float32)
    random = np.random.default_rng(0)
    places = [np.flatnonzero(side) for side in sides]
    if all(map(len, places)) and len(shared):
        front, back = (
            np.array(np.divmod(np.sort(random.choice(each, options.candidates)), wanted.shape[1]), np.float32)
            for each in places
        )
        behind = np.zeros((0, 0, 7), np.float32) if tabletop is None else tabletop
        _fill_odds(tones, (front, back, shared), wanted, behind, options, odds)
    return odds.clip(-options.strongest, options.strongest)


@kernel(fastmath=True)
def _fill_odds(
    tones: np.ndarray,
    known: tuple,
    wanted: np.ndarray,
    behind: np.ndarray,
    options: PaletteOptions,
    odds: np.ndarray,
) -> None:
    (front, back, shared), (height, width), widths = known, wanted.shape, options.widths
    side = max(max(height, width) // options.cells, 4)
    palettes, weights = np.empty((2, 3, _SAMPLES), np.float32), np.empty(front.shape[1], np.float32)
    turn = 0
    for top in range(0, height, side):
        for left in range(0, width, side):
            if not wanted[top : top + side, left : left + side].any():
                continue
            middle = top + side / 2, left + side / 2
            _draw(tones, front, middle, side, weights, palettes[0], _SAMPLES - options.shared)
            _draw(tones, back, middle, side, weights, palettes[1], _SAMPLES)
            for sample in range(_SAMPLES - options.shared, _SAMPLES):
                turn = (turn + 1) % len(shared)
                for tone in range(3):
                    palettes[0, tone, sample] = shared[turn, tone]
            for y in range(top, min(top + side, height)):
                for x in range(left, min(left + side, width)):
                    if not wanted[y, x]:
                        continue
                    colour = tones[y, x, 0], tones[y, x, 1], tones[y, x, 2]
                    on, off = _density(palettes, 0, colour, widths), _density(palettes, 1, colour, widths)
                    if len(behind) and behind[y, x, 6] > 0:
                        gap, peak = 0.0, 1.0
                        for tone in range(3):
                            gap += ((colour[tone] - behind[y, x, tone]) / behind[y, x, 3 + tone]) ** 2
                            peak *= widths[tone] / behind[y, x, 3 + tone]
                        share = options.tabletop * behind[y, x, 6] * min(4 * peak, 1.0)
                        off += share * (peak / (1 + gap / 3) ** 3 - off)
                    odds[y, x] = np.log((on + options.strange) / (off + options.strange))


@helper
def _draw(
    tones: np.ndarray,
    places: np.ndarray,
    middle: tuple,
    side: int,
    weights: np.ndarray,
    palette: np.ndarray,
    count: int,
) -> None:
    """Fill the start of a palette from `places` (2, n), favouring those near the cell's middle."""
    y, x, core, total = (
        np.float32(middle[0]),
        np.float32(middle[1]),
        np.float32(2 * side * side),
        np.float32(0),
    )
    for at in range(len(weights)):
        weights[at] = (core / (core + (places[0, at] - y) ** 2 + (places[1, at] - x) ** 2)) ** 2
        total += weights[at]
    at, reached = 0, weights[0]
    for sample in range(count):
        while reached < (sample + 0.5) * total / count and at < len(weights) - 1:
            at += 1
            reached += weights[at]
        for tone in range(3):
            palette[tone, sample] = tones[int(places[0, at]), int(places[1, at]), tone]


@helper
def _density(palettes: np.ndarray, side: int, colour: tuple, widths: tuple) -> np.float32:
    """The mean of Student's kernels, with three degrees of freedom and a height of 1."""
    a, b, c = (
        np.float32(1 / 3 / widths[0] ** 2),
        np.float32(1 / 3 / widths[1] ** 2),
        np.float32(1 / 3 / widths[2] ** 2),
    )
    total = np.float32(0)
    for sample in range(_SAMPLES):
        gap = np.float32(1) + a * (palettes[side, 0, sample] - colour[0]) ** 2
        gap += (
            b * (palettes[side, 1, sample] - colour[1]) ** 2
            + c * (palettes[side, 2, sample] - colour[2]) ** 2
        )
        total += np.float32(1) / (gap * gap * gap)
    return total / _SAMPLES
