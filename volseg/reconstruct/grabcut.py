"""Learns the colours of object and backdrop from a whole set of photographs, and cuts a picture by them.

This is GrabCut's alternation, on thumbnails, with one histogram for all views. It starts from the one
assumption that a picture's edge is mostly backdrop.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from volseg.cut import min_cut
from volseg.energy.boundary import boundary_weights, contrast_weights
from volseg.energy.neighbours import neighbour_offsets
from volseg.parallel import map_threads
from volseg.reconstruct.pictures import evenly_spaced, shrunk

_BINS = (64, 32, 32)
_OFFSETS = neighbour_offsets(8, (1, 2, 2))

# Brightness and two opponent colours, of values whose dark end is stretched: shadows keep their hue.
_STRETCH = np.rint(np.interp(np.sqrt(np.arange(256) + 12), np.sqrt([12, 267]), [0, 255])).astype(np.uint8)
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [1, -1, 0, 132], [0.5, 0.5, -1, 132]])


class GrabCutOptions(NamedTuple):
    thumbnail_side: int = 128  # Pixels along the longest side.
    views: int = 12  # From which colours are learnt.
    # Nats for an edge between like pixels, in each round. Stiff at first, to shed soft shadows and glows.
    smoothness: tuple[float, ...] = (12, 12, 8, 4)
    least_edge: float = 0.125  # Nats added to every edge.
    capacity: int = 64  # The solver's integer for one nat.
    strongest_evidence: float = 5.0  # Nats, of one pixel.
    border_penalty: float = 2.0  # Nats against a pixel at the picture's edge being object.
    central_ratios: tuple[float, float] = (
        1.5,
        5.0,
    )  # How much commoner in the middle object colours must be.
    central_quantile: float = (
        0.6  # The ratio asked, within those, is the root of this quantile of the middle's.
    )
    plain_step: int = 3  # Tones across three pixels, up to which a backdrop is plain.
    blurs: tuple[float, float] = (0.6, 2.5)  # Bins: the sigmas of a histogram's narrow and wide kernels.
    wide_share: float = 0.02  # The wide kernel's weight. By it, a colour never seen takes after similar ones.
    least_piece: float = 0.002  # Of the largest piece's area, weighted towards the middle.
    least_border_piece: float = 0.5  # Likewise, for a piece that touches the picture's edge.
    clear_step: float = 20.0  # RGB levels between object and backdrop, below which mixtures are too noisy.
    # The share of a pixel that the object must cover. It is under a half, as objects darken towards their
    # outline and too little mask carves them.
    least_cover: float = 0.4


def tones_of(image: np.ndarray) -> np.ndarray:
    return cv2.transform(cv2.LUT(image, _STRETCH), _OPPONENTS)


def bins_of(tones: np.ndarray) -> np.ndarray:
    brightness, first, second = cv2.split(tones)
    return (brightness >> 2).astype(np.uint16) << 10 | (first >> 3).astype(np.uint16) << 5 | second >> 3


def contrast_of(tones: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(_OFFSETS, axis=1).astype(np.float32)
    return contrast_weights(tones[None], _OFFSETS) / lengths[:, None, None, None]


def cut_mask(
    evidence: np.ndarray, contrast: np.ndarray, smoothness: float, options: GrabCutOptions
) -> np.ndarray:
    """The best mask, given each pixel's log odds of being on the object."""
    terminal = (evidence[None] * options.capacity).astype(np.int16)
    weights = boundary_weights(
        contrast, smoothness * options.capacity, extra=options.least_edge * options.capacity
    )
    return min_cut(terminal, weights, _OFFSETS).source_side[0]


def _border(shape: tuple[int, ...]) -> np.ndarray:
    border = np.ones(shape, bool)
    border[2:-2, 2:-2] = False
    return border


@lru_cache(4)
def _middle(shape: tuple[int, ...]) -> np.ndarray:
    down, across = (np.hanning(size + 2)[1:-1] ** 2 for size in shape)
    return np.outer(down, across)


def learn_odds(images: list[np.ndarray], options: GrabCutOptions) -> np.ndarray:
    """For each colour bin, the log odds of the object against the backdrop."""
    chosen = evenly_spaced(len(images), options.views)
    tones = map_threads(lambda index: tones_of(shrunk(images[index], options.thumbnail_side)), chosen)
    bins, contrasts = list(map(bins_of, tones)), list(map(contrast_of, tones))
    middles, borders = ([region(picture.shape) for picture in bins] for region in (_middle, _border))
    odds = _log_odds(bins, middles, borders, options)
    ceiling = _ceiling(odds, bins, middles, options)
    plains = [_plain_surround(*pair, options) for pair in zip(tones, map(odds.take, bins), strict=True)]
    middles = [middle * ~plain for middle, plain in zip(middles, plains, strict=True)]
    odds = _log_odds(bins, middles, list(map(np.logical_or, borders, plains)), options)

    def rough_mask(odds: np.ndarray, smoothness: float, index: int) -> np.ndarray:
        evidence = np.minimum(odds, ceiling).take(bins[index]) - options.border_penalty * borders[index]
        return main_pieces(cut_mask(evidence, contrasts[index], smoothness, options), options)

    for smoothness in options.smoothness:
        masks = map_threads(partial(rough_mask, odds, smoothness), range(len(bins)))
        if any(mask.any() for mask in masks):
            odds = _log_odds(bins, masks, [~mask for mask in masks], options)
    return odds


def _ceiling(
    centrality: np.ndarray, bins: list[np.ndarray], middles: list[np.ndarray], options: GrabCutOptions
) -> np.ndarray:
    """The most that each colour may count for the object while learning, in nats.

    A cloth or a table is more like an object than like a black wall, but it runs out of the picture, so
    its colours are not much commoner in the middle than at the edge. If the object runs out too, ask less.
    """
    values = centrality.take(np.concatenate(bins, axis=None))
    weights = np.concatenate(middles, axis=None) ** 3
    typical = np.quantile(values, options.central_quantile, weights=weights, method="inverted_cdf")
    return 2 * (centrality - np.clip(typical / 2, *np.log(options.central_ratios)))


def _plain_surround(tones: np.ndarray, evidence: np.ndarray, options: GrabCutOptions) -> np.ndarray:
    """What joins the backdrop at the picture's edge with no step, as the lit middle of a wall does."""
    steps = cv2.morphologyEx(tones, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    count, pieces = cv2.connectedComponents((steps <= options.plain_step).view(np.uint8), connectivity=4)
    border = _border(steps.shape)
    backdrop = np.bincount(pieces[border], evidence[border], count) < 0
    backdrop[0] = False
    return backdrop[pieces]


def _log_odds(
    bins: list[np.ndarray],
    on_object: list[np.ndarray],
    on_backdrop: list[np.ndarray],
    options: GrabCutOptions,
) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    def density(regions: list[np.ndarray]) -> np.ndarray:
        counts = np.bincount(
            np.concatenate(bins, axis=None), np.concatenate(regions, axis=None), np.prod(_BINS)
        )
        counts = (counts / max(counts.sum(), 1)).reshape(_BINS).astype(np.float32)
        narrow, wide = (gaussian_filter(counts, sigma) for sigma in options.blurs)
        return narrow + options.wide_share * wide + 1e-8

    odds = np.log(density(on_object) / density(on_backdrop)).ravel()
    return odds.clip(-options.strongest_evidence, options.strongest_evidence)


def main_pieces(mask: np.ndarray, options: GrabCutOptions) -> np.ndarray:
    """`mask` without specks, or clutter that comes in from the picture's edge."""
    count, pieces = cv2.connectedComponents(mask.view(np.uint8))
    if count <= 2:
        return mask
    weights = np.bincount(pieces[mask], _middle(mask.shape)[mask], count)
    at_edge = np.bincount(pieces[_border(mask.shape)], minlength=count) > 0
    least = np.where(at_edge, options.least_border_piece, options.least_piece)
    return (weights >= least * weights.max())[pieces]


def sharpened(
    mask: np.ndarray, small: np.ndarray, image: np.ndarray, factor: int, options: GrabCutOptions
) -> np.ndarray:
    """`mask` of `small` in `image`, `factor` times as large, its outline put where pixels are half covered.

    Colour alone gives every mixed pixel to the object, since backdrops vary less.
    """
    soft = cv2.blur(mask * np.uint8(255), (3, 3))
    pure = [soft == 255, soft == 0]
    if factor > 1:
        soft = cv2.resize(
            cv2.copyMakeBorder(soft, 0, 1, 0, 1, cv2.BORDER_REPLICATE), None, fx=factor, fy=factor
        )
        soft, mask = soft[: image.shape[0], : image.shape[1]], soft[: image.shape[0], : image.shape[1]] > 100
    y, x = np.divmod(np.flatnonzero((soft > 30) & (soft < 225)), soft.shape[1])
    near = np.mgrid[-2:3:2, -2:3:2].reshape(2, -1, 1)
    around = np.ravel_multi_index(
        (y // factor + near[0], x // factor + near[1]), small.shape[:2], mode="clip"
    )
    colours = small.reshape(-1, 3).take(around, axis=0).astype(np.float32)
    with np.errstate(invalid="ignore"):  # Thin parts and gaps have no pure pixels, and stay as they are.
        front, back = (
            np.einsum("kn,knc->nc", chosen, colours) / chosen.sum(axis=0)[:, None]
            for chosen in (side.take(around).astype(np.float32) for side in pure)
        )
    gap = ((front - back) ** 2).sum(axis=1)
    clear = gap > options.clear_step**2
    cover = ((image[y, x] - back) * (front - back)).sum(axis=1)
    mask[y[clear], x[clear]] = (cover > options.least_cover * gap)[clear]
    return mask
