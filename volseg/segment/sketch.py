"""The coarse energy of one object against all other seeds, and its minimum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from volseg.cut import GridLabeller
from volseg.energy.boundary import boundary_weights, whole_unit
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.memory import require_memory
from volseg.segment.intensity import Window
from volseg.segment.lattice import Cells
from volseg.segment.necks import beyond_necks
from volseg.segment.options import SegmentOptions
from volseg.segment.pieces import touching
from volseg.segment.shades import Shading
from volseg.segment.smoothing import smooth_between_edges
from volseg.segment.strokes import Strokes
from volseg.segment.terms import TERMS, Cues, Features, nearness

_BYTES_PER_CELL = 400
_HARD = 2**27


@dataclass(frozen=True, eq=False)
class Outline:
    """For each cell, the shade in `levels` above which its voxels are the object's, or NaN if none is known.

    The evidence is whole `softness` shades to either side.
    """

    shading: Shading
    levels: np.ndarray
    softness: float


@dataclass(frozen=True, eq=False)
class Sketch:
    """An object on a coarse lattice: the cells `inside` it, and each cell's `preference` for it.

    `between_objects` rises to 1 where this object's seeds and another's are both much nearer than the
    background's. A bone has an `outline`, and may have `unmarked` cells, which need not be joined to a seed.
    """

    cells: Cells
    strokes: Strokes
    inside: np.ndarray
    preference: np.ndarray
    between_objects: np.ndarray
    outline: Outline | None = None
    unmarked: np.ndarray | None = None

    @cached_property
    def share_nearby(self) -> np.ndarray:
        return self.cells.nearby(self.inside.astype(np.float32))

    @cached_property
    def shell(self) -> np.ndarray:
        """The cells that show the object's surroundings."""
        share, (least, most) = self.share_nearby, self.cells.options.plain.shell
        return (share > least) & (share < most) & ~self.inside & ~self.cells.excluded

    @cached_property
    def colours(self) -> tuple[np.ndarray, np.ndarray]:
        """The median colours (channel,) inside the sketch and in its shell."""
        image = self.cells.image
        return np.median(image[:, self.inside], axis=1), np.median(image[:, self.shell], axis=1)


class SketchEnergy:
    """The boundary term and the features, which outlast most edits. `size` is the object's, in mm."""

    def __init__(
        self, cells: Cells, window: Window, size: float, options: SegmentOptions, solver: str
    ) -> None:
        require_memory(
            _BYTES_PER_CELL * cells.excluded.size, "Sketching an object", "Segment fewer objects at once."
        )
        self._cells, self._options, self._steps = cells, options, cells.spacing / size
        self._features = Features(cells, window, self._steps, options)
        self._likeness = self._features.intensities.likeness(np.eye(3, dtype=int))
        offsets = neighbour_offsets(options.sketch_connectivity, cells.lattice.shape)
        areas = options.sketch_smoothness * edge_areas(offsets, self._steps)
        self._unit = whole_unit(areas, options.edge_floor)
        likeness = self._features.intensities.likeness(offsets, options.sketch_edge_step)
        weights = boundary_weights(likeness, self._unit * areas, floor=options.edge_floor)
        self._cut = GridLabeller(weights, offsets, solver)

    def minimise(self, own: Strokes, other_objects: Strokes, background: Strokes) -> Sketch:
        """The sketch for the strokes of the object, of other objects and of the background."""
        cues, options = Cues(self._features, own, other_objects, background), self._options
        total = np.asarray(sum(term(cues) for term in TERMS))
        preference = smooth_between_edges(total, self._likeness, options.preference_blur / self._steps)
        to_both = np.maximum(cues.to_own, cues.to_other_objects)
        between_objects = np.clip(options.gap_gain * nearness(to_both, cues.to_background), 0, 1)
        inside = self._cut_out(preference, own.mask, cues.others.mask)
        if (refused := beyond_necks(inside, own.mask, cues.others.mask, self._cells)).any():
            preference[refused] = -1
            inside = self._cut_out(preference, own.mask, cues.others.mask)
        return Sketch(self._cells, own | cues.others, inside, preference, between_objects)

    def _cut_out(self, preference: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The minimum cut, less any piece that holds no seed."""
        costs = np.zeros((2, *own.shape), np.int32)
        costs[0], costs[1] = np.maximum(self._unit * preference, 0), np.maximum(-self._unit * preference, 0)
        costs[1][(others | self._cells.excluded) & ~own] = costs[0][own] = _HARD
        return touching(self._cut.minimise(costs), own)
