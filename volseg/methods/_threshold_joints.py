"""The pieces of a mask that strokes pick. A piece that several labels pick is split at its joints."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.cut import PottsCut
from volseg.energy.boundary import FORBIDDEN, boundary_weights, whole_unit
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.energy.paths import nearest_marks
from volseg.grid import bounding_box


@dataclass(frozen=True)
class JointTuning:
    """The constants that split a piece. Each one's unit stands first in its comment."""

    radius: float = 2  # mm, half the width of the widest joint.
    depth: float = 0.35  # Typical margins inside the range. A valley this deep is half as hard to cut.
    density_range: tuple[float, float] = (-1, 2)  # Typical margins, over which the cost of cutting rises...
    least_density: float = 0.1  # ...from this share to all of it.
    floor: float = 0.02  # Share of a flat edge's cost that even the deepest valley has.
    pull: float = 0.12  # Cost for each mm, of not taking the nearest stroke's label: beside the stroke...
    pull_reach: float = 10  # ...and the mm over which that falls e times...
    least_pull: float = 0.001  # ...to this.


def _evenness(margins: np.ndarray, spacing: np.ndarray, tuning: JointTuning) -> np.ndarray:
    """1 in even tissue, falling to 0 in a narrow valley between two walls."""
    smooth = ndimage.gaussian_filter(margins, tuning.radius / 3 / spacing, truncate=2)
    window = 2 * np.maximum(1, np.rint(tuning.radius / spacing)).astype(int) + 1
    valleys = ndimage.grey_closing(smooth, tuple(window)) - smooth
    return 1 / (1 + np.square(valleys / tuning.depth))


def _split(
    margins: np.ndarray,
    mask: np.ndarray,
    marks: np.ndarray,
    spacing: np.ndarray,
    solver: str,
    tuning: JointTuning,
) -> np.ndarray:
    """The label of each voxel of `mask`, in order."""
    margins = margins / (np.median(np.abs(margins[mask])) or np.float32(1))
    evenness = _evenness(margins, spacing, tuning)
    nearest, away = nearest_marks(marks, np.where(mask, 1 / (evenness + tuning.floor), np.inf), spacing, 26)
    density = np.interp(margins, tuning.density_range, (tuning.least_density, 1)).astype(np.float32)
    firmness = evenness * density + tuning.floor
    offsets, present = neighbour_offsets(18, mask.shape), np.unique(marks[marks > 0])
    areas = edge_areas(offsets, spacing)
    unit = whole_unit(areas, tuning.floor)
    padded, places = np.pad(firmness * mask, 1), np.argwhere(mask) + 1
    ends = np.stack([padded[*(places + offset).T] for offset in offsets])
    weights = boundary_weights(np.minimum(ends, firmness[mask]), unit * areas)
    pull = unit * (tuning.least_pull + tuning.pull * np.exp(-away[mask] / tuning.pull_reach))
    pull = np.where(marks[mask], FORBIDDEN, np.ceil(pull)).astype(np.int32)
    start = np.searchsorted(present, nearest[mask])
    costs = pull[:, None] * (start[:, None] != np.arange(len(present)))
    return present[
        PottsCut(mask.shape, offsets, solver).minimise(np.flatnonzero(mask), costs, weights.T, start)
    ]


def pick_pieces(
    margins: np.ndarray,
    mask: np.ndarray,
    marks: np.ndarray,
    spacing: np.ndarray,
    solver: str,
    tuning: JointTuning,
) -> np.ndarray:
    """Give each piece of `mask` the label of the `marks` in it, or 0. Marks outside the mask do not count.

    `margins` tell how far inside the range each voxel's value lies. All arrays are (z, y, x).
    """
    pieces, count = ndimage.label(mask, np.ones((3, 3, 3)))
    marked = mask & (marks > 0)
    piece, label = np.unique([pieces[marked], marks[marked]], axis=1)
    label_of_piece = np.zeros(count + 1, marks.dtype)
    label_of_piece[piece] = label
    labels = label_of_piece[pieces]
    shared = (np.bincount(piece, minlength=count + 1) > 1)[pieces]
    if box := bounding_box(shared):
        shared = shared[box]
        labels[box][shared] = _split(margins[box], shared, marks[box] * shared, spacing, solver, tuning)
    return labels
