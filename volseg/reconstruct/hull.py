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
from volseg.reconstruct.bounds import CoarseHull, checked_bounds, find_bounds, grid_over
from volseg.reconstruct.cones import Cones
from volseg.reconstruct.diagnosis import (
    DiagnosisOptions,
    agreement,
    check_coverage,
    check_polarity,
    explain_misfit,
)
from volseg.reconstruct.mask_repair import repair_masks
from volseg.reconstruct.search import Found
from volseg.reconstruct.silhouettes import with_silhouettes
from volseg.reconstruct.support import Support
from volseg.surface import isosurface
from volseg.views import View, Views

MIN_VIEWS = 3
_MIN_RESOLUTION, _MAX_RESOLUTION = 8, 2048
_BYTES_PER_VOXEL = 8  # The field, and what meshing it needs.
_NOTABLE_GROWTH = 1.005  # A mask that grew less than this in repair is not reported.


@dataclass(frozen=True, eq=False)
class Hull:
    """A visual hull, as `visual_hull` returns it.

    Attributes
    ----------
    grid
        Cubic voxels over the working box, in the cameras' frame and units.
    field
        float32 (z, y, x): the signed distance to the surface in voxels, positive inside, cut off at 3.
    views
        The views, undistorted, each with the mask that was given or found.
    outvoted
        The names of the views whose masks the others overruled somewhere.
    support
        The table, floor or wall that the object was found on, with its normal `up` and a `point` on it.
        `None` if none was found.
    one_sided
        Whether the object was found in photographs from one side only, so that its back is unknown.
    """

    grid: Grid
    field: np.ndarray
    views: Views
    outvoted: tuple[str, ...] = ()
    support: Support | None = None
    one_sided: bool = False

    @cached_property
    def mesh(self) -> Mesh:
        """The closed surface of `field`, in the cameras' frame and units, without colours."""
        return isosurface(self.field, self.grid)


def visual_hull(views: Sequence[View], resolution: int = 256, bounds: ArrayLike | None = None) -> Hull:
    """Carve away what any view's silhouette rules out (Laurentini 1994).

    Parameters
    ----------
    views
        At least three calibrated views, as from `read_views`. A photograph without a mask gets one found.
        If only a few have masks, those mark which object is meant.
    resolution
        Voxels along the longest side of the working box, from 8 to 2048.
    bounds
        The working box in the cameras' frame: x, y, z of one corner and of the opposite one, as six numbers
        or (2, 3). By default it is found from the silhouettes.

    Returns
    -------
    Hull
        The signed distance on a (z, y, x) grid, its mesh, and the views with their silhouettes.

    Raises
    ------
    InputError
        If the hull is empty, or the cameras do not fit the silhouettes. The message names the likely cause.
    """
    check_resolution(resolution)
    given = None if bounds is None else checked_bounds(bounds)
    views = with_silhouettes(views, given)
    found = views if isinstance(views, Found) else None
    with stage("hull"):
        views = views.replaced(
            map_threads(View.undistorted, (view for view in views if view.mask is not None))
        )
        names, cameras, masks = _usable_views(views)
        cones = Cones.of(cameras, masks)
        if found is None:
            coarse = _checked_coarse_hull(cones, masks, given)
            box, (cones, repaired) = coarse.bounds, repair_masks(cones, masks, coarse)
        else:
            box, repaired = found.bounds, masks
        grid = grid_over(box, resolution)
        require_memory(_BYTES_PER_VOXEL * grid.size, f"A resolution of {resolution}", "Lower the resolution.")
        field = cones.carve(grid)
        if found is not None:
            found.correct(field, grid)
        if not any(layer.max() > 0 for layer in field):
            raise InputError(_why_empty(cones, resolution, given))
        outvoted = [
            name
            for name, before, after in zip(names, masks, repaired, strict=True)
            if after is not before and np.count_nonzero(after) > _NOTABLE_GROWTH * np.count_nonzero(before)
        ]
        return Hull(
            grid,
            field,
            views,
            tuple(outvoted),
            *((found.support, found.one_sided) if found else ()),
        )


def check_resolution(resolution: int) -> None:
    if not isinstance(resolution, int | np.integer) or not _MIN_RESOLUTION <= resolution <= _MAX_RESOLUTION:
        raise InputError(
            f"The resolution must be a whole number from {_MIN_RESOLUTION} to {_MAX_RESOLUTION} voxels, "
            f"not {resolution}. The default is 256."
        )


def _usable_views(views: Views) -> tuple[list[str], list[Camera], list[np.ndarray]]:
    """The views whose masks show something. A blank mask is a failure, not proof that nothing is there."""
    shown = [
        (view.name, view.camera, view.mask) for view in views if view.mask is not None and view.mask.any()
    ]
    blank = [view.name for view in views if not np.any(view.mask)]
    if len(shown) < MIN_VIEWS:
        cause = f"The silhouettes of {_some(blank)} are empty" if blank else "There are too few views"
        remedy = (
            "Give masks, or use a backdrop unlike the object" if blank else "Add pictures from other sides"
        )
        raise InputError(
            f"{cause}: a hull needs at least {MIN_VIEWS} that show the object, and has "
            f"{_some([name for name, _, _ in shown]) or 'none'}. {remedy}."
        )
    if blank:
        note(f"The silhouettes of {_some(blank)} are empty, so they were left out of the carving.")
    names, cameras, masks = map(list, zip(*shown, strict=True))
    return names, cameras, masks


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _checked_coarse_hull(
    cones: Cones,
    masks: list[np.ndarray],
    given: np.ndarray | None,
    options: DiagnosisOptions = DiagnosisOptions(),
) -> CoarseHull:
    """The coarse hull in the working box, once it has shown that the cameras fit the silhouettes."""
    check_polarity(cones.cameras, masks, options)
    bounds = find_bounds(cones) if given is None else given
    coarse = None if bounds is None else CoarseHull.of(cones, bounds)
    if coarse is None or agreement(cones, coarse, options) < options.doubtful:
        explain_misfit(cones.cameras, masks, options)
    if coarse is None:
        raise InputError(
            "The hull is empty: the silhouettes' cones do not meet. Check the cameras and masks."
        )
    check_coverage(cones.cameras, coarse.bounds, options)
    return coarse


def _why_empty(cones: Cones, resolution: int, given: np.ndarray | None) -> str:
    if given is not None and (found := find_bounds(cones)) is not None:
        corners = ",".join(f"{value:.4g}" for value in found.ravel())
        return f"The hull is empty within the given bounds: the object is in {corners}. Omit --bounds."
    return (
        f"The hull is empty at a resolution of {resolution}: the object is thinner than a voxel, or a mask "
        "misses it. Raise the resolution, and check the masks."
    )
