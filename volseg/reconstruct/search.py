"""Finds an object among other things, and its silhouettes, from the geometry of the scene.

Depth maps show the support and what stands on it. Then outlines and solid improve each other in turn: each
view is cut by the colours on either side of the solid's picture, and the solid is cut by all their votes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.grid import Grid
from volseg.parallel import map_threads
from volseg.progress import counted, note, stage
from volseg.reconstruct.bounds import grid_over
from volseg.reconstruct.carving import BAND
from volseg.reconstruct.consensus import ConsensusOptions, Solid, Testimony, agreed_voxels
from volseg.reconstruct.outlines import Guess, OutlineOptions, Round, final_outline, testify
from volseg.reconstruct.pictures import overlap
from volseg.reconstruct.subject import Subject, SubjectOptions, find_subject, is_one_sided
from volseg.reconstruct.support import Support, SupportOptions, find_support
from volseg.reconstruct.survey import Sight, SurveyOptions, scene_middle, survey, trusted_share, well_spread
from volseg.views import View, Views


class SearchOptions(NamedTuple):
    rounds: tuple[Round, ...] = (
        Round(
            resolution=96,
            pixels=160,
            depth=1.5,
            surface=0.5,
            margin=0.2,
            inner=0.02,
            outer=0.03,
            footing=0.35,
        ),
        Round(resolution=128, pixels=220, depth=0.7, surface=0.35, margin=0.12, inner=0.01, outer=0.02),
        Round(resolution=176, pixels=320, depth=0.3, surface=0.15, margin=0.05, inner=0.006, outer=0.012),
    )
    least_matched: float = 0.01  # Of the pixels. With fewer depths, the cameras or the texture are too poor.
    prominent: float = 0.2  # The least `Subject.prominence` of an object that is seen from one side.
    exact_mark: float = 0.9  # The overlap with the found silhouette from which a given mask is kept.
    leeway: float = 0.02  # Of the object's length: how far it may stand out of the coarse solid.
    survey: SurveyOptions = SurveyOptions()
    support: SupportOptions = SupportOptions()
    subject: SubjectOptions = SubjectOptions()
    outlines: OutlineOptions = OutlineOptions()
    consensus: ConsensusOptions = ConsensusOptions()
    # A whole scene has no outlines, so only a crust behind its depths is solid.
    crust: ConsensusOptions = ConsensusOptions(doubt=0.1, thickness=6, seen_through=0.5, area=0.3)
    crust_resolution: int = 128  # Voxels along its longest side.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Found(Views):
    """Views whose masks came from a search, with what else it found.

    The object lies within `bounds` (2, 3), and holds the `solid`. `envelope` holds it in turn.
    """

    bounds: np.ndarray
    solid: Solid
    envelope: Solid
    support: Support | None
    one_sided: bool

    def correct(self, field: np.ndarray, grid: Grid) -> None:
        """Give a hull's signed distance back what single views carved from it, and end it at the support."""
        np.maximum(field, self.solid.level_on(grid) * (2 * BAND), out=field)
        np.minimum(field, self.envelope.level_on(grid) * (2 * BAND), out=field)
        if self.support is not None:
            np.minimum(field, self.support.heights(grid), out=field)
        field.clip(-BAND, BAND, out=field)


def find_object(
    views: Views, bounds: np.ndarray | None, options: SearchOptions = SearchOptions(), *, region: bool = False
) -> Found | None:
    """`views` with masks, or `None` if the photographs agree on no surface.

    The masks that some views have mark the object. A `region` is all that lies within `bounds`.
    """
    photographs = [replace(view, mask=None) if region else view for view in views if view.image is not None]
    cameras = [view.camera for view in photographs]
    target = scene_middle(photographs, options.survey) if bounds is None else bounds.mean(axis=0)
    marked = [at for at, view in enumerate(photographs) if view.mask is not None and view.mask.any()]
    first = marked[: options.survey.views // 4]
    chosen = [photographs[at] for at in well_spread(cameras, target, options.survey.views, first)]
    sights, one_sided = survey(chosen, target, options.survey), is_one_sided(cameras)
    if trusted_share(sights) < options.least_matched:
        return None
    with stage("object"):
        support = None if region else find_support(sights, target, options.support)
        subject = None if region else find_subject(sights, target, support, bounds, options.subject)
        if one_sided and (subject is None or (subject.prominence < options.prominent and not marked)):
            region, support = True, None
        if region:
            subject = find_subject(sights, target, None, bounds, options.subject, whole_scene=True)
        if subject is None:
            return None
        guess = Guess(subject.surface, support)
        if region:
            solid = _crust(guess, sights, bounds, options)
        else:
            solid = _agreed(guess, chosen, sights, subject, bounds, options)
        if not len(solid.mesh.faces):
            return None
        guess = Guess(solid, support).with_colours(sights)
    masked = views.replaced(_masked(views, guess, region, options))
    return Found(
        **{field.name: getattr(masked, field.name) for field in fields(Views)},
        bounds=guess.box(options.leeway, bounds),
        solid=solid,
        envelope=solid.grown(options.leeway * guess.length),
        support=support,
        one_sided=one_sided,
    )


def _agreed(
    guess: Guess,
    views: Sequence[View],
    sights: Sequence[Sight],
    subject: Subject,
    bounds: np.ndarray | None,
    options: SearchOptions,
) -> Solid:
    said: Sequence[Testimony | None] = [None] * len(views)
    with stage("object", len(options.rounds)) as advance:
        for step in options.rounds:
            ask = partial(testify, guess.with_colours(sights, step.footing), step, options.outlines)
            said = testimonies = map_threads(ask, zip(views, sights, said, strict=True))
            grid = grid_over(guess.box(step.margin, bounds), step.resolution)
            allowed = guess.solid.grown(step.margin * guess.length).level_on(grid) > 0
            if guess.support is not None:
                allowed &= guess.support.heights(grid) > 0
            voxels = agreed_voxels(
                testimonies, grid, allowed, options.consensus._replace(surface=step.surface)
            )
            guess = Guess(Solid(grid, subject.pieces_of(voxels, grid)), guess.support)
            advance()
            if not len(guess.solid.mesh.faces):
                break
    return guess.solid


def _crust(guess: Guess, sights: Sequence[Sight], bounds: np.ndarray | None, options: SearchOptions) -> Solid:
    grid = grid_over(guess.box(options.rounds[-1].margin, bounds), options.crust_resolution)
    said = [Testimony(each.view.camera, np.zeros_like(each.depth), each.depth, each.trust) for each in sights]
    return Solid(grid, agreed_voxels(said, grid, np.ones(grid.shape, bool), options.crust))


def _masked(views: Views, guess: Guess, region: bool, options: SearchOptions) -> list[View]:
    def complete(view: View) -> View:
        if view.image is None:
            return view
        if region:
            closeup = guess.closeup(view, options.leeway, options.outlines.final_pixels)
            return replace(view, mask=closeup.put_back(guess.shown(closeup.camera) >= 0, view.camera))
        mask, given = final_outline(guess, view, options.outlines), view.mask
        if given is not None and overlap(mask, given) >= options.exact_mark:
            return view
        return replace(view, mask=mask)

    with stage("silhouettes", len(views)) as advance:
        masked = map_threads(counted(complete, advance), views)
    for old, new in zip(views, masked, strict=True):
        if old.mask is not None and new is not old and not region:
            note(f"The mask of {old.name} was taken as a rough mark of the object, and outlined afresh.")
    return masked
