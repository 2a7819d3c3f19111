"""Separates the object from its surroundings in photographs that have no mask.

Before a plain backdrop each is cut once, by colours learnt from the whole set, and its outline is then placed
at full size. Anywhere else, colour is not enough, and `search` finds the object.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from volseg.parallel import map_threads
from volseg.progress import counted, stage
from volseg.reconstruct.backdrop import Backdrop, BackdropOptions
from volseg.reconstruct.bounds import checked_bounds
from volseg.reconstruct.grabcut import (
    GrabCutOptions,
    bins_of,
    contrast_of,
    cut_mask,
    learn_odds,
    main_pieces,
    sharpened,
    tones_of,
)
from volseg.reconstruct.pictures import box_around, evenly_spaced, grown, overlap, shrink_factor, shrunk
from volseg.reconstruct.search import Found, find_object
from volseg.reconstruct.subject import is_one_sided
from volseg.views import View, Views


class SilhouetteOptions(NamedTuple):
    working_side: int = 800  # Pixels along the longest side of the copy that is cut.
    margin: int = 4  # Pixels cut round all that has the object's colours.
    smoothness: float = 5.0  # Nats for an edge between like pixels.
    fewest_to_search: int = 12  # Photographs. Fewer are too far apart to be matched.
    busy_step: int = 12  # RGB levels across three pixels of a thumbnail, from which a backdrop is not plain.
    shadow: int = 8  # Pixels of a thumbnail round the object, in which a studio may have its shadow.
    dark: int = 50  # The RGB level below which it counts as plain all the same.
    busy_share: float = 0.02  # Of the backdrop. With more, the place is no studio.
    marked_overlap: float = 0.8  # With a given mask, below which colour has found something else.
    grabcut: GrabCutOptions = GrabCutOptions()
    backdrop: BackdropOptions = BackdropOptions()


def with_silhouettes(
    views: Sequence[View], bounds: ArrayLike | None = None, options: SilhouetteOptions = SilhouetteOptions()
) -> Views:
    """`views`, with a mask found for each photograph that lacks one. The object lies within `bounds`.

    The result is a `Found` if that took a search. Masks that all fill their frames ask for the whole scene.
    """
    views, box = Views.of(views), None if bounds is None else checked_bounds(bounds)
    photographs = [view for view in views if view.image is not None]
    if isinstance(views, Found) or not photographs:
        return views
    if all(view.mask is not None for view in photographs):
        region = len(photographs) > 2 and all(np.all(view.mask) for view in photographs)
        return (region and find_object(views, box, region=True)) or views
    with stage("silhouettes"):
        odds = learn_odds([view.image for view in views if view.image is not None], options.grabcut)
        by_colour = len(photographs) < options.fewest_to_search or _colour_suffices(
            photographs, odds, options
        )
    if not by_colour and (found := find_object(views, box)):
        return found

    def complete(view: View) -> View:
        if view.mask is not None or view.image is None:
            return view
        return replace(view, mask=_find_mask(view.image, odds, options))

    with stage("silhouettes", len(views)) as advance:
        return views.replaced(map_threads(counted(complete, advance), views))


def _colour_suffices(views: Sequence[View], odds: np.ndarray, options: SilhouetteOptions) -> bool:
    """Whether the views go round an object before a plain backdrop, and no mask marks another."""

    def busy_share(image: np.ndarray) -> float:
        small = shrunk(image, options.grabcut.thumbnail_side)
        backdrop = ~grown(
            main_pieces(odds.take(bins_of(tones_of(small))) > 0, options.grabcut), options.shadow
        )
        steps = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
        busy = (steps > options.busy_step) & (small.max(axis=2) > options.dark)
        return float(busy[backdrop].mean()) if backdrop.any() else 1.0

    sample = [views[at].image for at in evenly_spaced(len(views), options.grabcut.views)]
    if np.mean([busy_share(image) for image in sample if image is not None]) > options.busy_share:
        return False
    for view in [view for view in views if view.mask is not None][:1]:
        assert view.image is not None and view.mask is not None
        if overlap(_find_mask(view.image, odds, options), view.mask) < options.marked_overlap:
            return False
    return not is_one_sided([view.camera for view in views])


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
    mask = backdrop.close_slots(main_pieces(mask, options.grabcut))
    return sharpened(mask, small, image, shrink_factor(image, options.working_side), options.grabcut)
