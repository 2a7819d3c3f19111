"""Separates the object from its backdrop in photographs that have no mask.

What both look like is learnt from the whole set, by GrabCut's alternation on small copies, starting from
the one assumption that a picture's edge is mostly backdrop. Each photograph is then cut once.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from volseg.cut import forward_offsets, min_cut
from volseg.cut.contrast import contrast_weights
from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.reconstruct.backdrop import Backdrop
from volseg.views import View, Views

_THUMBNAIL_SIDE = 128
_WORKING_SIDE = 800
_LEARNING_VIEWS = 12
_LEARNING_SMOOTHNESS = (
    12.0,
    12.0,
    8.0,
    4.0,
)  # In nats an edge. Stiff at first, to shed soft shadows and glows.
_FINAL_SMOOTHNESS = 5.0
_STRONGEST_EVIDENCE = 5.0  # Nats.
_EDGE_PENALTY = 2.0
_CENTRAL_RATIOS = (1.5, 5.0)
_PLAIN_STEP = 3  # Tones across three pixels of a thumbnail.
_CLEAR_STEP = 20.0  # RGB levels between object and backdrop, below which mixtures are too noisy to judge.
_HALF_COVERED = 0.4  # Under a half, as objects darken towards their outline and too little mask carves them.
_CAPACITY_PER_NAT = 64
_BINS = (64, 32, 32)
_OFFSETS = forward_offsets(8)

# Brightness and two opponent colours, of values whose dark end is stretched: shadows keep their hue.
_STRETCH = np.rint(np.interp(np.sqrt(np.arange(256) + 12), np.sqrt([12, 267]), [0, 255])).astype(np.uint8)
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [1, -1, 0, 132], [0.5, 0.5, -1, 132]])


def with_silhouettes(views: Sequence[View]) -> Views:
    """`views`, with a mask found for each photograph that lacks one."""
    views = Views.of(views)
    if not any(view.mask is None and view.image is not None for view in views):
        return views
    with stage("silhouettes"):
        odds = _learn([view.image for view in views if view.image is not None])

        def complete(view: View) -> View:
            if view.mask is not None or view.image is None:
                return view
            return replace(view, mask=_find_mask(view.image, odds))

        return views.replaced(map_threads(complete, views))


def _factor(image: np.ndarray, longest_side: int) -> int:
    return min(-(-max(image.shape[:2]) // longest_side), *image.shape[:2])


def _shrunk(image: np.ndarray, longest_side: int) -> np.ndarray:
    """By a whole factor, for which averaging is fast."""
    import cv2

    scale = 1 / _factor(image, longest_side)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _tones(image: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.transform(cv2.LUT(image, _STRETCH), _OPPONENTS)


def _bins(tones: np.ndarray) -> np.ndarray:
    import cv2

    brightness, first, second = cv2.split(tones)
    return (brightness >> 2).astype(np.uint16) << 10 | (first >> 3).astype(np.uint16) << 5 | second >> 3


def _contrast(tones: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(_OFFSETS, axis=1).astype(np.float32)
    return contrast_weights(tones[None], _OFFSETS) / lengths[:, None, None, None]


def _cut(evidence: np.ndarray, contrast: np.ndarray, smoothness: float) -> np.ndarray:
    """The best mask, given each pixel's log odds of being on the object."""
    terminal = (evidence[None] * _CAPACITY_PER_NAT).astype(np.int16)
    weights = (contrast * (smoothness * _CAPACITY_PER_NAT) + _CAPACITY_PER_NAT / 8).astype(np.int16)
    return min_cut(terminal, weights, _OFFSETS).source_side[0]


def _rim(shape: tuple[int, ...]) -> np.ndarray:
    rim = np.ones(shape, bool)
    rim[2:-2, 2:-2] = False
    return rim


@lru_cache(4)
def _middle(shape: tuple[int, ...]) -> np.ndarray:
    down, across = (np.hanning(size + 2)[1:-1] ** 2 for size in shape)
    return np.outer(down, across)


def _learn(images: list[np.ndarray]) -> np.ndarray:
    """For each colour bin, the log odds of the object against the backdrop."""
    chosen = np.unique(np.linspace(0, len(images) - 1, _LEARNING_VIEWS).astype(int))
    tones = map_threads(lambda index: _tones(_shrunk(images[index], _THUMBNAIL_SIDE)), chosen)
    bins, contrasts = list(map(_bins, tones)), list(map(_contrast, tones))
    middles, rims = ([region(picture.shape) for picture in bins] for region in (_middle, _rim))
    odds = _log_odds(bins, middles, rims)
    ceiling = _ceiling(odds, bins, middles)
    plains = [_plain_surround(*pair) for pair in zip(tones, map(odds.take, bins), strict=True)]
    odds = _log_odds(
        bins,
        [middle * ~plain for middle, plain in zip(middles, plains, strict=True)],
        list(map(np.logical_or, rims, plains)),
    )

    def rough_mask(odds: np.ndarray, smoothness: float, index: int) -> np.ndarray:
        evidence = np.minimum(odds, ceiling).take(bins[index]) - _EDGE_PENALTY * rims[index]
        return _main_pieces(_cut(evidence, contrasts[index], smoothness))

    for smoothness in _LEARNING_SMOOTHNESS:
        masks = map_threads(partial(rough_mask, odds, smoothness), range(len(bins)))
        if any(mask.any() for mask in masks):
            odds = _log_odds(bins, masks, [~mask for mask in masks])
    return odds


def _ceiling(centrality: np.ndarray, bins: list[np.ndarray], middles: list[np.ndarray]) -> np.ndarray:
    """The most that each colour may speak for the object while learning.

    A cloth or a table is more like an object than like a black wall, but it runs out of the picture, so
    its colours are not much commoner in the middle than at the edge. If the object runs out too, ask less.
    """
    values, weights = (
        centrality.take(np.concatenate(bins, axis=None)),
        np.concatenate(middles, axis=None) ** 3,
    )
    typical = np.quantile(values, 0.6, weights=weights, method="inverted_cdf")
    return 2 * (centrality - np.clip(typical / 2, *np.log(_CENTRAL_RATIOS)))


def _plain_surround(tones: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """What joins the backdrop at the picture's edge with no step, as the lit middle of a wall does."""
    import cv2

    steps = cv2.morphologyEx(tones, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    count, pieces = cv2.connectedComponents((steps <= _PLAIN_STEP).view(np.uint8), connectivity=4)
    rim = _rim(steps.shape)
    backdrop = np.bincount(pieces[rim], evidence[rim], count) < 0
    backdrop[0] = False
    return backdrop[pieces]


def _log_odds(
    bins: list[np.ndarray], on_object: list[np.ndarray], on_backdrop: list[np.ndarray]
) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    def density(regions: list[np.ndarray]) -> np.ndarray:
        counts = np.bincount(
            np.concatenate(bins, axis=None), np.concatenate(regions, axis=None), np.prod(_BINS)
        )
        counts = (counts / max(counts.sum(), 1)).reshape(_BINS).astype(np.float32)
        # The wide kernel lets a colour that was never seen take after its nearest kin.
        return gaussian_filter(counts, 0.6) + 0.02 * gaussian_filter(counts, 2.5) + 1e-8

    odds = np.log(density(on_object) / density(on_backdrop)).ravel()
    return odds.clip(-_STRONGEST_EVIDENCE, _STRONGEST_EVIDENCE)


def _main_pieces(mask: np.ndarray) -> np.ndarray:
    """`mask` without specks, or clutter that comes in from the picture's edge."""
    import cv2

    count, pieces = cv2.connectedComponents(mask.view(np.uint8))
    if count <= 2:
        return mask
    weights = np.bincount(pieces[mask], _middle(mask.shape)[mask], count)
    at_edge = np.bincount(pieces[_rim(mask.shape)], minlength=count) > 0
    return (weights >= np.where(at_edge, 0.5, 0.002) * weights.max())[pieces]


def _find_mask(image: np.ndarray, odds: np.ndarray) -> np.ndarray:
    import cv2

    small = _shrunk(image, _WORKING_SIDE)
    tones = _tones(small)
    evidence = odds.take(_bins(tones))
    left, top, columns, rows = cv2.boundingRect((cv2.blur(evidence, (3, 3)) > 0).view(np.uint8))
    box = np.s_[max(top - 4, 0) : top + rows + 4, max(left - 4, 0) : left + columns + 4]
    backdrop = Backdrop.behind(_main_pieces(_shrunk(evidence, _THUMBNAIL_SIDE) > 0), small)
    backdrop.vouch_for_shadows(evidence, small)
    mask = np.zeros(evidence.shape, bool)
    mask[box] = _cut(evidence[box], _contrast(tones[box]), _FINAL_SMOOTHNESS)
    return _sharpened(backdrop.close_slots(_main_pieces(mask)), small, image)


def _sharpened(mask: np.ndarray, small: np.ndarray, image: np.ndarray) -> np.ndarray:
    """`mask` of `small` at the size of `image`, its outline put where pixels are half covered.

    Colour alone gives every mixed pixel to the object, since backdrops vary less.
    """
    import cv2

    factor = _factor(image, _WORKING_SIDE)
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
    with np.errstate(
        invalid="ignore"
    ):  # Thin parts and narrow gaps have no pure pixels, and stay as they are.
        front, back = (
            np.einsum("kn,knc->nc", chosen, colours) / chosen.sum(axis=0)[:, None]
            for chosen in (side.take(around).astype(np.float32) for side in pure)
        )
    gap = ((front - back) ** 2).sum(axis=1)
    clear = gap > _CLEAR_STEP**2
    cover = ((image[y, x] - back) * (front - back)).sum(axis=1)
    mask[y[clear], x[clear]] = (cover > _HALF_COVERED * gap)[clear]
    return mask
