"""Colour scribbles: on a clear layer, on plain paper, or painted over the photograph itself."""

import colorsys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.legend import checked_colour
from volseg.progress import note
from volseg.seeds import Seeds
from volseg.volume import Colour

_MAX_PENS = 12
# Differences are the largest over red, green and blue, out of 255.
_UNCHANGED = 16
_PAINTED = 48
_SAME_PEN = 72
_HALO = np.ones((7, 7), np.uint8)  # Smoothing and JPEG blend a stroke's colour this far around it.
_MIN_PEN_PIXELS = 12
_MIN_CHROMA = 60
_HUES = {15: "red", 45: "orange", 70: "yellow", 165: "green", 195: "cyan", 260: "blue", 290: "purple"}
_HUES |= {340: "magenta", 360: "red"}


def _difference(pixels: np.ndarray, other: np.ndarray) -> np.ndarray:
    gaps = np.maximum(pixels, other) - np.minimum(pixels, other)
    return np.maximum(np.maximum(gaps[..., 0], gaps[..., 1]), gaps[..., 2])


def _by_frequency(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct colours among `pixels` (n, 3), commonest first, and their counts."""
    packed, counts = np.unique(pixels @ np.array([2**16, 2**8, 1], np.int32), return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return (packed[order, None] >> (16, 8, 0)).astype(np.uint8), counts[order]


def _exact_pens(pixels: np.ndarray, marked: np.ndarray, colours: np.ndarray) -> list[np.ndarray]:
    """Each of a few `colours`, commonest first, unless it only fringes an earlier one."""
    pens, left = [], marked.copy()
    for colour in colours:
        drawn = marked & (_difference(pixels, colour) <= _UNCHANGED)
        if (drawn & left).any():
            pens.append(colour)
            left &= cv2.dilate(drawn.view(np.uint8), np.ones((3, 3))) == 0
    return pens


def _pens_among(pixels: np.ndarray, marked: np.ndarray) -> list[np.ndarray] | None:
    """The few colours that explain the marked pixels, bar blends at their edges; `None` if no few do."""
    colours, _ = _by_frequency(pixels[marked])
    if len(colours) <= _MAX_PENS:
        return _exact_pens(pixels, marked, colours)
    pens: list[np.ndarray] = []
    left = marked.copy()
    for _ in range(2 * _MAX_PENS):
        if np.count_nonzero(left) < _MIN_PEN_PIXELS:
            return pens
        rest = pixels[left]
        commonest = _by_frequency(rest // _UNCHANGED)[0][0]
        pen = _by_frequency(rest[(rest // _UNCHANGED == commonest).all(axis=1)])[0][0]
        drawn = np.zeros(marked.shape, np.uint8)
        drawn[left] = _difference(rest, pen) <= _PAINTED
        left &= cv2.dilate(drawn, _HALO) == 0
        if np.count_nonzero(drawn) >= _MIN_PEN_PIXELS and all(
            _difference(pen, old) > _SAME_PEN for old in pens
        ):
            pens.append(pen)
    return None


def _flat_pens(pixels: np.ndarray) -> list[np.ndarray]:
    """Paint is one exact colour with few like it, where a photograph has every shade between its colours."""
    colours, counts = _by_frequency(pixels.reshape(-1, 3))
    likely = (
        (np.ptp(colours, axis=1) >= _MIN_CHROMA)
        & (counts >= 2 * _MIN_PEN_PIXELS)
        & (counts < counts.sum() / 5)
    )
    return [
        colours[at]
        for at in np.flatnonzero(likely)[: 20 * _MAX_PENS]
        if counts[_difference(colours, colours[at]) <= _UNCHANGED].sum() < 1.5 * counts[at]
        and np.count_nonzero(
            cv2.erode((_difference(pixels, colours[at]) == 0).view(np.uint8), np.ones((1, 2)))
        )
    ]


def _is_flat(pixels: np.ndarray, marked: np.ndarray, pens: list[np.ndarray]) -> bool:
    """Whether what is on the paper is paint, not an object photographed against a plain backdrop."""
    inner = pixels[cv2.erode(marked.view(np.uint8), _HALO) > 0]
    matched = np.any([_difference(inner, pen) <= _UNCHANGED for pen in pens], axis=0)
    return bool(matched.sum() >= 0.9 * len(inner))


def _find_strokes(
    picture: np.ndarray, photograph: np.ndarray | None
) -> tuple[np.ndarray, list[np.ndarray] | None]:
    """The pixels that may be paint, and the pens' colours."""
    pixels = picture[..., :3]
    if picture.shape[2] == 4 and (marked := picture[..., 3] >= picture[..., 3].max() / 2).mean() < 0.9:
        return marked, _pens_among(pixels, marked)
    from_paper = _difference(pixels, _by_frequency(pixels[::3, ::3].reshape(-1, 3))[0][0])
    paper_share = float(np.mean(from_paper <= _UNCHANGED))
    if photograph is not None:
        from_photograph = _difference(pixels, photograph)
        if np.mean(from_photograph <= _UNCHANGED) > max(0.5, paper_share):
            marked = from_photograph > _PAINTED
            return marked, _pens_among(pixels, marked)
    if paper_share > 0.5:
        pens = _pens_among(pixels, marked := from_paper > _PAINTED)
        if pens and _is_flat(pixels, marked, pens):
            return marked, pens
    pens = _flat_pens(pixels)
    return np.any(
        [np.zeros(pixels.shape[:2]), *(_difference(pixels, pen) == 0 for pen in pens)], axis=0
    ), pens


def _rank_and_name(colour: Colour) -> tuple[float, str]:
    """White, then the rainbow, then black, which is the order of the labels' values."""
    if max(colour) - min(colour) < _MIN_CHROMA:
        return (-1, "white") if max(colour) > 200 else (400, "grey") if max(colour) > 70 else (500, "black")
    hue = 360 * colorsys.rgb_to_hsv(*colour)[0]
    name = next(name for limit, name in _HUES.items() if hue <= limit)
    return 0 if name == "red" else hue, name


def read_scribbles(picture: np.ndarray, photograph: np.ndarray | None, grid: Grid, path: Path) -> Seeds:
    """Each pen is a label, named for its colour. `picture` is uint8 RGB or RGBA, and `photograph` RGB."""
    marked, pens = _find_strokes(picture, photograph)
    if not pens or len(pens) > _MAX_PENS:
        raise InputError(
            f"{path} shows no strokes in 1 to {_MAX_PENS} solid colours. Draw with opaque pens on a copy "
            "of the photograph, or on a clear layer over it, and save that as PNG."
        )
    pens.sort(key=lambda pen: (_rank_and_name(checked_colour(pen.tolist())), pen.tolist()))
    gaps = np.array([_difference(picture[marked][:, :3], pen) for pen in pens])
    array = np.zeros(grid.shape, np.uint8)
    array[0][marked] = np.where(gaps.min(axis=0) <= _PAINTED, gaps.argmin(axis=0) + 1, 0)
    colours = {value: checked_colour(pen.tolist()) for value, pen in enumerate(pens, start=1)}
    names, uses = {}, Counter[str]()
    for value, colour in colours.items():
        uses[name := _rank_and_name(colour)[1]] += 1
        names[value] = name if uses[name] == 1 else f"{name} {uses[name]}"
    note(f"The strokes of {path} are {', '.join(names.values())}. --background takes one of these names.")
    return Seeds(array, grid, names, colours)
