"""The visual hull: the largest shape that casts the given silhouettes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.reconstruct.bounds import checked_bounds, find_bounds, grid_over
from volseg.reconstruct.cones import Cones
from volseg.reconstruct.mending import mend_masks
from volseg.surface import isosurface
from volseg.views import View, Views

MIN_VIEWS = 3
MIN_RESOLUTION, MAX_RESOLUTION = 8, 2048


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
    views = Views(map_threads(View.undistorted, views))
    masks = [view.mask for view in views]
    with stage("hull"):
        cones = Cones.of([view.camera for view in views], masks)
        box = find_bounds(cones) if bounds is None else checked_bounds(bounds)
        if mended := mend_masks(cones, masks, box):
            cones = Cones.of(cones.cameras, [mended.get(index, mask) for index, mask in enumerate(masks)])
        grid = grid_over(box, resolution)
        return Hull(grid, cones.carve(grid), views, tuple(views[index].name for index in mended))
