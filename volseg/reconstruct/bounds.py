"""Finds the box that holds the object, from its silhouettes alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.camera import Camera, nearest_to_lines
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.reconstruct.cones import Cones

_HALF_DIAGONAL = np.sqrt(3) / 2  # A voxel may contain some of the object if its centre is this near to it.


class BoundsOptions(NamedTuple):
    resolution: int = 48  # Voxels along the longest side of a coarse hull.
    first_reach: float = 75.0  # The percentile of the silhouettes' diagonals that is half the first box.
    rounds: int = 6  # The most in which the box is tightened.
    settled: float = 0.7  # The search ends once a round keeps this share of the box's length.
    framing_power: int = (
        4  # The main piece has the greatest size times this power of its share of the frames.
    )
    well_framed: float = (
        0.75  # Of the main piece's frames. A piece in fewer is a ghost of a few crossing cones.
    )
    least_piece: float = 0.01  # Of the main piece's volume.


@dataclass(frozen=True, eq=False)
class CoarseHull:
    """The hull on a coarse grid over `bounds`: `strict` by all views, `lenient` by all but a few."""

    bounds: np.ndarray
    grid: Grid
    strict: np.ndarray
    lenient: np.ndarray

    @classmethod
    def of(cls, cones: Cones, bounds: np.ndarray, options: BoundsOptions = BoundsOptions()) -> "CoarseHull":
        grid = grid_over(bounds, options.resolution)
        return cls(bounds, grid, *cones.carve_coarsely(grid))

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


def find_bounds(cones: Cones, options: BoundsOptions = BoundsOptions()) -> np.ndarray | None:
    """A snug box round the object, which a few bad masks cannot shrink. `None` if the cones do not meet."""
    bounds = _search_box(cones, options)
    for _ in range(options.rounds):
        if bounds is None:
            break
        previous, bounds = bounds, _tighten(cones, CoarseHull.of(cones, bounds, options), options)
        if bounds is not None and np.ptp(bounds, 0).max() > options.settled * np.ptp(previous, 0).max():
            break
    return bounds


def _search_box(cones: Cones, options: BoundsOptions) -> np.ndarray | None:
    """A generous cube round the place where the cones' axes meet. `None` if that is behind the cameras."""
    origins = np.array([camera.centre for camera in cones.cameras])
    middles = cones.windows[:, 1:3] + cones.windows[:, 3:5] / 2
    axes = np.array([camera.rays(middle) for camera, middle in zip(cones.cameras, middles, strict=True)])
    target = nearest_to_lines(origins, axes / np.linalg.norm(axes, axis=1, keepdims=True))
    depths = np.array([camera.depth(target) for camera in cones.cameras])
    if np.median(depths) <= 1e-9 * np.abs(origins).max():
        return None
    spans = np.hypot(*cones.windows[:, 3:5].T) * depths / [camera.focal_length for camera in cones.cameras]
    reach = np.percentile(spans, options.first_reach)
    return np.array([target - reach, target + reach])


def _tighten(cones: Cones, coarse: CoarseHull, options: BoundsOptions) -> np.ndarray | None:
    from scipy import ndimage

    pieces, count = ndimage.label(coarse.lenient > -_HALF_DIAGONAL, np.ones((3, 3, 3)))
    if count == 0:
        return None
    boxes = ndimage.find_objects(pieces)
    corners = coarse.grid.to_world([[[s.start - 1 for s in box], [s.stop for s in box]] for box in boxes])
    framed = np.mean([camera.in_frame(corners.mean(axis=1)) for camera in cones.cameras], axis=0)
    sizes = np.bincount(pieces.ravel())[1:]
    main = np.argmax(sizes * framed**options.framing_power)
    kept = corners[
        (framed >= options.well_framed * framed[main]) & (sizes >= options.least_piece * sizes[main])
    ]
    return np.array([kept[:, 0].min(axis=0), kept[:, 1].max(axis=0)])
