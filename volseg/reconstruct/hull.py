"""The visual hull: the largest shape that casts the given silhouettes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from volseg.camera import Camera
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import note, stage
from volseg.reconstruct.bounds import Survey, checked_bounds, find_bounds, grid_over
from volseg.reconstruct.cones import Cones
from volseg.reconstruct.diagnosis import DOUBTFUL, agreement, check_coverage, check_polarity, explain_misfit
from volseg.reconstruct.mending import mend
from volseg.reconstruct.silhouettes import with_silhouettes
from volseg.surface import isosurface
from volseg.views import View, Views

MIN_VIEWS = 3
_MIN_RESOLUTION, _MAX_RESOLUTION = 8, 2048
_BYTES_PER_VOXEL = 8  # The field, and what meshing it needs.
_NOTABLE_GROWTH = 1.005  # Mending less of a mask than this is not worth the user's attention.


@dataclass(frozen=True, eq=False)
class Hull:
    """`field` is the signed distance to the surface in voxels: float32, positive inside, cut off at 3.

    `views` are undistorted, and each has a mask. `outvoted` names those whose masks the others overruled
    somewhere; the masks themselves are as they were given or found.
    """

    grid: Grid
    field: np.ndarray
    views: Views
    outvoted: tuple[str, ...] = ()

    @cached_property
    def mesh(self) -> Mesh:
        return isosurface(self.field, self.grid)


def visual_hull(views: Sequence[View], resolution: int = 256, bounds: ArrayLike | None = None) -> Hull:
    """Carve away what any view's silhouette rules out, with `resolution` voxels along the longest side.

    Photographs without a mask get one found against their backdrop. `bounds` is the least x, y, z and the
    greatest of a box in the cameras' frame; by default it is found from the silhouettes.
    """
    check_resolution(resolution)
    given = None if bounds is None else checked_bounds(bounds)
    views = with_silhouettes(views)
    with stage("hull"):
        views = views.replaced(
            map_threads(View.undistorted, (view for view in views if view.mask is not None))
        )
        names, cameras, masks = _voters(views)
        check_polarity(cameras, masks)
        cones = Cones.of(cameras, masks)
        survey = _survey(cones, masks, given)
        cones, mended = mend(cones, masks, survey)
        grid = grid_over(survey.bounds, resolution)
        require_memory(_BYTES_PER_VOXEL * grid.size, f"A resolution of {resolution}", "Lower the resolution.")
        field = cones.carve(grid)
        if not any(layer.max() > 0 for layer in field):
            raise InputError(_why_empty(cones, resolution, given))
        outvoted = [
            name
            for name, before, after in zip(names, masks, mended, strict=True)
            if after is not before and np.count_nonzero(after) > _NOTABLE_GROWTH * np.count_nonzero(before)
        ]
        return Hull(grid, field, views, tuple(outvoted))


def check_resolution(resolution: int) -> None:
    if not isinstance(resolution, int | np.integer) or not _MIN_RESOLUTION <= resolution <= _MAX_RESOLUTION:
        raise InputError(
            f"The resolution must be a whole number from {_MIN_RESOLUTION} to {_MAX_RESOLUTION} voxels, "
            f"not {resolution}. The default is 256."
        )


def _voters(views: Views) -> tuple[list[str], list[Camera], list[np.ndarray]]:
    """The views whose masks show something. A blank mask is a failure, not proof that nothing is there."""
    shown = [
        (view.name, view.camera, view.mask) for view in views if view.mask is not None and view.mask.any()
    ]
    blank = [view.name for view in views if not np.any(view.mask)]
    if len(shown) < MIN_VIEWS:
        cause = f"The silhouettes of {_some(blank)} are empty" if blank else "There are too few views"
        raise InputError(
            f"{cause}: a hull needs at least {MIN_VIEWS} that show the object, and has "
            f"{_some([name for name, _, _ in shown]) or 'none'}. "
            + (
                "Give masks, or use a backdrop unlike the object."
                if blank
                else "Add pictures from other sides."
            )
        )
    if blank:
        note(f"The silhouettes of {_some(blank)} are empty, so they were left out of the carving.")
    names, cameras, masks = map(list, zip(*shown, strict=True))
    return names, cameras, masks


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _survey(cones: Cones, masks: list[np.ndarray], given: np.ndarray | None) -> Survey:
    """A coarse look at the working box, which also shows whether the cameras fit the silhouettes."""
    bounds = find_bounds(cones) if given is None else given
    survey = None if bounds is None else Survey.of(cones, bounds)
    if survey is None or agreement(cones, survey) < DOUBTFUL:
        explain_misfit(cones.cameras, masks)
    if survey is None:
        raise InputError(
            "The hull is empty: the silhouettes' cones do not meet. Check the cameras and masks."
        )
    check_coverage(cones.cameras, survey.bounds)
    return survey


def _why_empty(cones: Cones, resolution: int, given: np.ndarray | None) -> str:
    if given is not None and (found := find_bounds(cones)) is not None:
        corners = ",".join(f"{value:.4g}" for value in found.ravel())
        return f"The hull is empty within the given bounds: the object is in {corners}. Omit --bounds."
    return (
        f"The hull is empty at a resolution of {resolution}: the object is thinner than a voxel, or a mask "
        "misses it. Raise the resolution, and check the masks."
    )
