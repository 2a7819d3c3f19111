"""Separates the object from its backdrop in photographs that have no mask.

Each is cut once, by colours learnt from the whole set, and its outline is then placed at full size.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.reconstruct.backdrop import Backdrop, BackdropOptions
from volseg.reconstruct.grabcut import (
    GrabCutOptions,
    bins_of,
    contrast_of,
    cut_mask,
    learn_odds,
    main_pieces,
    tones_of,
)
from volseg.reconstruct.pictures import box_around, shrink_factor, shrunk
from volseg.views import View, Views


class SilhouetteOptions(NamedTuple):
    working_side: int = 800  # Pixels along the longest side of the copy that is cut.
    margin: int = 4  # Pixels cut round all that has the object's colours.
    smoothness: float = 5.0  # Nats for an edge between like pixels.
    clear_step: float = 20.0  # RGB levels between object and backdrop, below which mixtures are too noisy.
    # The share of a pixel that the object must cover. It is under a half, as objects darken towards their
    # outline and too little mask carves them.
    least_cover: float = 0.4
    grabcut: GrabCutOptions = GrabCutOptions()
    backdrop: BackdropOptions = BackdropOptions()


def with_silhouettes(views: Sequence[View], options: SilhouetteOptions = SilhouetteOptions()) -> Views:
    """`views`, with a mask found for each photograph that lacks one."""
    views = Views.of(views)
    if not any(view.mask is None and view.image is not None for view in views):
        return views
    with stage("silhouettes"):
        odds = learn_odds([view.image for view in views if view.image is not None], options.grabcut)

        def complete(view: View) -> View:
            if view.mask is not None or view.image is None:
                return view
            return replace(view, mask=_find_mask(view.image, odds, options))

        return views.replaced(map_threads(complete, views))


def _find_mask(image: np.ndarray, odds: np.ndarray, options: SilhouetteOptions) -> np.ndarray:
    small = shrunk(image, options.working_side)
    tones = tones_of(small)
    evidence = odds.take(bins_of(tones))
    box = box_around(cv2.blur(evidence, (3, 3)) > 0, options.margin)
    rough = main_pieces(shrunk(evidence, options.grabcut.thumbnail_side) > 0, options.grabcut)
    backdrop = Backdrop.behind(rough, small, options.backdrop)
    backdrop.raise_shadow_odds(evidence, small)
    mask = np.zeros(evidence.shape, bool)
    mask[box] = cut_mask(evidence[box], contrast_of(tones[box]), options.smoothness, options.grabcut)
    return _sharpened(backdrop.close_slots(main_pieces(mask, options.grabcut)), small, image, options)


def _sharpened(
    mask: np.ndarray, small: np.ndarray, image: np.ndarray, options: SilhouetteOptions
) -> np.ndarray:
    """`mask` of `small` at the size of `image`, its outline put where pixels are half covered.

    Colour alone gives every mixed pixel to the object, since backdrops vary less.
    """
    factor = shrink_factor(image, options.working_side)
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
