"""Finds the box that holds the object, from its silhouettes alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from volseg.camera import Camera, nearest_to_lines
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.reconstruct.cones import Cones

SURVEY_VOXELS = 48
_HALF_DIAGONAL = np.sqrt(3) / 2  # A voxel may hold some of the object if its centre is this near to it.
_SETTLED = 0.7  # The search ends once a round keeps this share of the box's length.
_WELL_SEEN = (
    0.75  # A separate piece is real, not a ghost of a few crossing cones, if this share of views frame it.
)


@dataclass(frozen=True, eq=False)
class Survey:
    """The hull on a coarse grid over `bounds`: `strict` by all views, `lenient` by all but a few."""

    bounds: np.ndarray
    grid: Grid
    strict: np.ndarray
    lenient: np.ndarray

    @classmethod
    def of(cls, cones: Cones, bounds: np.ndarray) -> "Survey":
        grid = grid_over(bounds, SURVEY_VOXELS)
        return cls(bounds, grid, *cones.survey(grid))

    def along_rays(self, camera: Camera, pixels: ArrayLike) -> np.ndarray:
        """Grid indices (pixels, samples, 3), about a voxel apart, along each pixel's ray across the grid."""
        reach = np.linalg.norm(self.grid.shape) / 2
        depths = camera.depth(self.bounds.mean(axis=0)) + np.arange(-reach, reach) * self.grid.spacing[0]
        centre = camera.centre
        ends = self.grid.to_index([centre, *(centre + camera.rays(pixels))])
        # Samples are the inner axis in memory, which NumPy fills several times as fast as threes.
        return np.moveaxis(ends[0, :, None, None] + (ends[1:] - ends[0]).T[..., None] * depths, 0, 2)


def checked_bounds(bounds: ArrayLike) -> np.ndarray:
    """Six numbers, or two corners, as (2, 3): least x, y, z, then greatest."""
    box = np.asarray(bounds, float)
    if box.size != 6 or not np.isfinite(box).all() or not np.ptp(box.reshape(2, 3), axis=0).all():
        raise InputError(
            f"The bounds must be opposite corners of a box, X0,Y0,Z0,X1,Y1,Z1, not {box.ravel().tolist()}."
        )
    return np.sort(box.reshape(2, 3), axis=0)


def grid_over(bounds: np.ndarray, resolution: int) -> Grid:
    """Cubic voxels that cover a box, `resolution` of them along its longest side."""
    extent = bounds[1] - bounds[0]
    step = extent.max() / resolution
    counts = np.maximum(np.ceil(extent / step - 1e-6), 2).astype(int)
    return Grid.regular(counts[::-1], step, bounds.mean(axis=0) - (counts - 1) * step / 2)


def find_bounds(cones: Cones) -> np.ndarray | None:
    """A snug box round the object, which a few bad masks cannot shrink. `None` if the cones do not meet."""
    bounds = _search_box(cones)
    for _ in range(6):
        if bounds is None:
            break
        previous, bounds = bounds, _tighten(cones, Survey.of(cones, bounds))
        if bounds is not None and np.ptp(bounds, axis=0).max() > _SETTLED * np.ptp(previous, axis=0).max():
            break
    return bounds


def _search_box(cones: Cones) -> np.ndarray | None:
    """A generous cube round the place where the cones' axes meet. `None` if that is behind the cameras."""
    origins = np.array([camera.centre for camera in cones.cameras])
    middles = cones.windows[:, 1:3] + cones.windows[:, 3:5] / 2
    axes = np.array([camera.rays(middle) for camera, middle in zip(cones.cameras, middles, strict=True)])
    target = nearest_to_lines(origins, axes / np.linalg.norm(axes, axis=1, keepdims=True))
    depths = np.array([camera.depth(target) for camera in cones.cameras])
    if np.median(depths) <= 1e-9 * np.abs(origins).max():
        return None
    spans = np.hypot(*cones.windows[:, 3:5].T) * depths / [camera.focal_length for camera in cones.cameras]
    reach = np.percentile(spans, 75)
    return np.array([target - reach, target + reach])


def _tighten(cones: Cones, survey: Survey) -> np.ndarray | None:
    from scipy import ndimage

    pieces, count = ndimage.label(survey.lenient > -_HALF_DIAGONAL, np.ones((3, 3, 3)))
    if count == 0:
        return None
    corners = survey.grid.to_world(
        [
            [[part.start - 1 for part in box], [part.stop for part in box]]
            for box in ndimage.find_objects(pieces)
        ]
    )
    framed = np.mean([camera.in_frame(corners.mean(axis=1)) for camera in cones.cameras], axis=0)
    sizes = np.bincount(pieces.ravel())[1:]
    main = np.argmax(sizes * framed**4)
    kept = corners[(framed >= _WELL_SEEN * framed[main]) & (sizes >= 0.01 * sizes[main])]
    return np.array([kept[:, 0].min(axis=0), kept[:, 1].max(axis=0)])
