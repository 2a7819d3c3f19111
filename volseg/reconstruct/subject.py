"""Which of the things in a scene the photographs are of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from volseg.camera import Camera
from volseg.grid import Grid
from volseg.reconstruct.bounds import grid_over
from volseg.reconstruct.consensus import Solid
from volseg.reconstruct.support import Support
from volseg.reconstruct.survey import Sight, scene_size

TOUCHING = np.ones((3, 3, 3), bool)


class SubjectOptions(NamedTuple):
    reach: float = 0.65  # Of the `scene_size`: how far from what they look at the object may extend.
    resolution: int = 160  # Cells across that region.
    witnesses: float = 0.06  # The share of the views, and two at least, that must find a surface in a cell.
    clearance: float = 1.5  # Cells above the support, up to which a point belongs to it.
    aim: float = 0.2  # Of a picture's sides: the standard deviation of where photographers put the object.
    marked: float = 0.5  # A piece is chosen if this share of what marked photographs show of it is marked.
    fewest_cells: int = 50  # Of an object.
    afloat: float = 0.12  # Of the height of a piece's top. If it starts higher, it goes on beneath,
    beside: int = 6  # and takes in the pieces within so many cells.
    framed: float = 0.4  # Of the most views that have any cell of a whole scene in frame: the least for one.


@dataclass(frozen=True, eq=False)
class Subject:
    """The cells in which the object's `surface` was seen, and on the same grid those of `others`.

    `prominence` is the object's share of the surface that the pictures' middles show.
    """

    surface: Solid
    others: np.ndarray
    prominence: float

    def pieces_of(self, solid: np.ndarray, grid: Grid) -> np.ndarray:
        """The pieces of a solid on another grid that hold more of the object than of other things."""
        from scipy import ndimage

        pieces, count = ndimage.label(solid, TOUCHING)
        own, other = (
            np.bincount(
                pieces.take(_cells_of(self.surface.grid.to_world(np.argwhere(each)), grid)[0]),
                None,
                count + 1,
            )
            for each in (self.surface.voxels, self.others)
        )
        return (own > other)[pieces] & solid


def is_one_sided(cameras: Sequence[Camera], likeness: float = 0.76) -> bool:
    """Whether the cameras all face much the same way, as they do within about 70 degrees of one direction.

    Going round an object, however high above it, leaves only one axis of their mean rotation standing.
    """
    return bool(np.linalg.svd(np.mean([camera.rotation for camera in cameras], axis=0))[1][1] > likeness)


def find_subject(
    sights: Sequence[Sight],
    target: np.ndarray,
    support: Support | None,
    bounds: np.ndarray | None,
    options: SubjectOptions,
    *,
    whole_scene: bool = False,
) -> Subject | None:
    """The piece above the support that is marked, or else that the pictures' middles show most.

    The `whole_scene` is every piece: all within `bounds`, or else all that many views have in frame.
    """
    from scipy import ndimage

    cameras = [sight.view.camera for sight in sights]
    reach = options.reach * scene_size(sights, target)
    if whole_scene:  # A walk along a wall shows more than any one picture spans.
        aims = [each.centre + each.rotation[2] * each.depth(target) for each in cameras]
        reach += np.median(np.linalg.norm(aims - target, axis=1)) * 2
    grid = grid_over(target + np.array([[-reach], [reach]]), options.resolution)
    witnesses, attention, marked, unmarked = _tally(sights, grid, bounds, options)
    seen = witnesses >= max(2, options.witnesses * len(sights))
    all_attention = attention[seen].sum()
    if support is not None:
        seen &= support.heights(grid) > options.clearance
    pieces, count = ndimage.label(ndimage.maximum_filter(seen, 2), TOUCHING)

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(pieces[seen], values[seen], count + 1)

    scores = totals(marked if marked.any() else attention)
    sizeable = seen & (totals(seen) >= options.fewest_cells)[pieces]
    if whole_scene:
        cells = sizeable.copy()
        if bounds is None:
            points = grid.to_world(np.argwhere(cells))
            framed = np.sum([camera.in_frame(points) for camera in cameras], axis=0)
            cells[cells.copy()] = framed >= options.framed * framed.max(initial=0)
    else:
        chosen = (scores == scores.max()) | (totals(marked) > options.marked * totals(marked | unmarked))
        cells = seen & (chosen & (scores > 0))[pieces]
    if np.count_nonzero(cells) < options.fewest_cells:
        return None
    if support is not None:
        cells |= _held_up(cells, pieces * sizeable, grid, support)
    prominence = float(attention[cells].sum() / all_attention)
    if support is not None:
        points = grid.to_world(np.argwhere(cells))
        heights = support.height(points)[:, None]
        if np.percentile(heights, 1) > options.afloat * heights.max():
            # Of a plain body only a rim or a handle is matched. Something beneath must hold that up.
            for share in np.linspace(0, 1, options.resolution):
                cells.flat[_cells_of(points - share * heights * support.up, grid)[0]] = True
            cells |= seen & (totals(ndimage.maximum_filter(cells, 2 * options.beside + 1)) > 0)[pieces]
    return Subject(Solid(grid, cells), seen & ~cells, prominence)


def _held_up(body: np.ndarray, pieces: np.ndarray, grid: Grid, support: Support) -> np.ndarray:
    """The pieces in the air over the body, such as a head whose plain neck was not matched."""

    def placed(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = grid.to_world(np.argwhere(cells))
        heights = support.height(points)
        return heights, points - heights[:, None] * support.up

    heights, footprint = placed(body)
    middle, held = footprint.mean(axis=0), []
    radius = np.linalg.norm(footprint - middle, axis=1).max()
    for piece in np.unique(pieces[(pieces > 0) & ~body]):
        above, shadow = placed(pieces == piece)
        if above.min() > heights.max() / 2 and np.linalg.norm(shadow.mean(axis=0) - middle) < radius:
            held.append(piece)
    return np.isin(pieces, held)


def _tally(
    sights: Sequence[Sight], grid: Grid, bounds: np.ndarray | None, options: SubjectOptions
) -> list[np.ndarray]:
    """For each cell: the views that see a surface there, how centrally, and whether on a mark, or off one."""
    witnesses, attention = np.zeros(grid.size, np.uint8), np.zeros(grid.size, np.float32)
    marked, unmarked = np.zeros((2, grid.size), bool)
    for sight in sights:
        chosen = sight.trusted if bounds is None else sight.trusted & sight.within(bounds)
        cells, on_grid = _cells_of(sight.points[chosen], grid)
        rows, columns = (each[on_grid] for each in np.nonzero(chosen))
        witnesses[cells] += 1
        off_centre = np.hypot(rows / chosen.shape[0] - 0.5, columns / chosen.shape[1] - 0.5)
        attention[cells] += np.exp(-0.5 * (off_centre / options.aim) ** 2)
        if sight.view.mask is not None:
            on_mark = sight.view.mask[rows, columns]
            marked[cells[on_mark]] = unmarked[cells[~on_mark]] = True
    return [each.reshape(grid.shape) for each in (witnesses, attention, marked, unmarked)]


def _cells_of(points: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the points that are on the grid, and which those are."""
    indices = np.rint(grid.to_index(points)).astype(int)
    on_grid = ((indices >= 0) & (indices < grid.shape)).all(axis=1)
    return np.ravel_multi_index(tuple(indices[on_grid].T), grid.shape), on_grid
