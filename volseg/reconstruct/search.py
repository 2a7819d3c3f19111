"""Finds an object among other things, and its silhouettes, from the geometry of the scene.

Depth maps show the support and what stands on it. Then outlines and solid improve each other in turn: each
view is cut by the colours on either side of the solid's picture, and the solid is cut by all their votes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import counted, note, stage
from volseg.reconstruct.bounds import grid_over
from volseg.reconstruct.carving import BAND
from volseg.reconstruct.consensus import ConsensusOptions, Testimony, agreed_solid
from volseg.reconstruct.outlines import Guess, OutlineOptions, Round, final_outline, testify
from volseg.reconstruct.subject import Subject, SubjectOptions, find_subject, is_one_sided
from volseg.reconstruct.support import Support, SupportOptions, find_support
from volseg.reconstruct.survey import Sight, SurveyOptions, looked_at, survey, trusted_share, well_spread
from volseg.surface import isosurface
from volseg.views import View, Views


class SearchOptions(NamedTuple):
    rounds: tuple[Round, ...] = (
        Round(80, 0.2, 0.02, 0.03),
        Round(112, 0.12, 0.01, 0.02),
        Round(144, 0.06, 0.008, 0.015),
    )
    least_matched: float = 0.01  # Of the pixels. With fewer depths, the cameras or the texture are too poor.
    prominent: float = 0.2  # The least `Subject.prominence` of an object that is seen from one side.
    exact_mark: float = 0.9  # The overlap with the found silhouette from which a given mask is kept.
    region_resolution: int = 128  # Voxels along the longest side of a whole scene's coarse solid.
    survey: SurveyOptions = SurveyOptions()
    support: SupportOptions = SupportOptions()
    subject: SubjectOptions = SubjectOptions()
    outlines: OutlineOptions = OutlineOptions()
    consensus: ConsensusOptions = ConsensusOptions()
    # A whole scene has no outlines, so only a crust behind its depths is solid.
    crust: ConsensusOptions = ConsensusOptions(outline=0, doubt=0.1, thickness=6, seen_through=0.5, area=0.3)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Found(Views):
    """Views whose masks came from a search, with what else it found.

    The object lies within `bounds` (2, 3), and in or near the voxels of `grid` that are `solid`.
    """

    bounds: np.ndarray
    grid: Grid
    solid: np.ndarray
    support: Support | None
    one_sided: bool
    leeway: float = 3.0  # Voxels of `grid` by which the object may stand out of `solid`.

    def confine(self, field: np.ndarray, grid: Grid) -> None:
        """Lower a hull's signed distance, so that it ends at the support and near the coarse solid."""
        from scipy import ndimage

        room = (
            (self.leeway - ndimage.distance_transform_edt(~self.solid))
            * self.grid.spacing[0]
            / grid.spacing[0]
        )
        old_from_new = np.linalg.solve(self.grid.world_from_index, grid.world_from_index)
        scales, shift = np.diag(old_from_new)[:3], old_from_new[:3, 3]
        limit = np.float32(room)
        for axis, size in enumerate(grid.shape):
            at = (np.arange(size) * scales[axis] + shift[axis]).clip(0, limit.shape[axis] - 1.001)
            share = np.float32(at % 1).reshape(-1, *[1] * (2 - axis))
            limit = (
                limit.take(at.astype(int), axis) * (1 - share) + limit.take(at.astype(int) + 1, axis) * share
            )
        if self.support is not None:
            np.minimum(limit, self.support.heights(grid), out=limit)
        np.minimum(field, np.maximum(limit, -BAND, out=limit), out=field)


def find_object(
    views: Views, bounds: np.ndarray | None, options: SearchOptions = SearchOptions(), *, region: bool = False
) -> Found | None:
    """`views` with masks, or `None` if the photographs agree on no surface.

    The masks that some views have mark the object. A `region` is all that lies within `bounds`.
    """
    photographs = [replace(view, mask=None) if region else view for view in views if view.image is not None]
    cameras = [view.camera for view in photographs]
    target = looked_at(cameras) if bounds is None else bounds.mean(axis=0)
    marked = [at for at, view in enumerate(photographs) if view.mask is not None and view.mask.any()]
    first = marked[: options.survey.views // 4]
    chosen = [photographs[at] for at in well_spread(cameras, target, options.survey.views, first)]
    sights, one_sided = survey(chosen, target, options.survey), is_one_sided(cameras)
    if trusted_share(sights) < options.least_matched:
        return None
    with stage("object", len(options.rounds) + 1) as advance:
        support = None if region else find_support(sights, target, options.support)
        subject = None if region else find_subject(sights, target, support, bounds, options.subject)
        if one_sided and (subject is None or (subject.prominence < options.prominent and not marked)):
            region, support = True, None
        if region:
            subject = find_subject(sights, target, None, bounds, options.subject, whole_scene=True)
        advance()
        if subject is None:
            return None
        guess = Guess(isosurface(np.float32(subject.cells) - 0.5, subject.grid), support)
        if region:
            grid, solid = _crust(guess, sights, bounds, options)
        else:
            grid, solid = _agreed(guess, chosen, sights, subject, bounds, options, advance)
        if not len((mesh := _surface_of(solid, grid)).faces):
            return None
        guess = Guess(mesh, support).with_colours(sights)
    masked, box = _masked(views, guess, region, options), clipped(guess.box(options.outlines.band), bounds)
    facts = {name: getattr(views, name) for name in Views.__dataclass_fields__} | {"views": masked}
    return Found(**facts, bounds=box, grid=grid, solid=solid, support=support, one_sided=one_sided)


def _agreed(
    guess: Guess,
    views: Sequence[View],
    sights: Sequence[Sight],
    subject: Subject,
    bounds: np.ndarray | None,
    options: SearchOptions,
    advance: Callable[[], None],
) -> tuple[Grid, np.ndarray]:
    """The solid after the rounds, on its grid."""
    room = sum(step.margin for step in options.rounds[:2])
    closeups = map_threads(partial(guess.closeup, margin=room, pixels=options.outlines.rough_pixels), views)
    said: Sequence[Testimony | None] = [None] * len(views)
    for step in options.rounds:
        ask = partial(testify, guess.with_colours(sights), step=step, options=options.outlines)
        said = testimonies = map_threads(lambda each: ask(*each), zip(closeups, sights, said, strict=True))  # noqa: B023
        grid = grid_over(clipped(guess.box(step.margin), bounds), step.resolution)
        allowed = np.ones(grid.shape, bool) if guess.support is None else guess.support.heights(grid) > 0
        solid = subject.pieces_of(agreed_solid(testimonies, grid, allowed, options.consensus), grid)
        advance()
        if step is options.rounds[-1] or not len((mesh := _surface_of(solid, grid)).faces):
            break
        guess = Guess(mesh, guess.support)
    return grid, solid


def _crust(
    guess: Guess, sights: Sequence[Sight], bounds: np.ndarray | None, options: SearchOptions
) -> tuple[Grid, np.ndarray]:
    grid = grid_over(clipped(guess.box(options.rounds[-1].margin), bounds), options.region_resolution)
    said = [Testimony(each.view.camera, np.zeros_like(each.depth), each.depth, each.trust) for each in sights]
    return grid, agreed_solid(said, grid, np.ones(grid.shape, bool), options.crust)


def clipped(box: np.ndarray, bounds: np.ndarray | None) -> np.ndarray:
    return box if bounds is None else box.clip(*bounds)


def _surface_of(solid: np.ndarray, grid: Grid) -> Mesh:
    """Smoothed, at a level that keeps a sheet one voxel thick."""
    from scipy import ndimage

    return isosurface(ndimage.gaussian_filter(np.float32(solid), 0.6, radius=1) - 0.42, grid)


def _masked(views: Views, guess: Guess, region: bool, options: SearchOptions) -> list[View]:
    def complete(view: View) -> View:
        if view.image is None:
            return view
        if region:
            closeup = guess.closeup(view, options.outlines.band, options.outlines.final_pixels)
            return replace(view, mask=closeup.put_back(guess.cover(closeup.camera), view.camera))
        mask = final_outline(guess, view, options.outlines)
        if (
            view.mask is not None
            and (mask & view.mask).sum() >= options.exact_mark * (mask | view.mask).sum()
        ):
            return view
        return replace(view, mask=mask)

    with stage("silhouettes", len(views)) as advance:
        masked = map_threads(counted(complete, advance), views)
    redrawn = [
        old.name for old, new in zip(views, masked, strict=True) if old.mask is not None and new is not old
    ]
    if redrawn and not region:
        note(f"The mask of {redrawn[0]} was taken as a rough mark of the object, and outlined afresh.")
    return masked
