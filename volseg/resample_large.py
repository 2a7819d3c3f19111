"""Labels of, or for, a large volume, put on another grid a box at a time."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from volseg.blocks.lazy import Lazy, overlap, uniform, whole_box
from volseg.blocks.options import block_options
from volseg.blocks.survey import sparse
from volseg.errors import InputError
from volseg.grid import Box, Grid, box_shape
from volseg.progress import note
from volseg.resample import move_labels
from volseg.seeds import Seeds
from volseg.volume import LabelMap, revised


def covering(grid: Grid, box: Box, other: Grid) -> Box | None:
    """The box of `other` that holds the place of a box of `grid`; `None` if that lies outside."""
    corners = list(itertools.product(*((part.start - 0.5, part.stop - 0.5) for part in box)))
    reach = other.to_index(grid.to_world(corners))
    ends = np.floor([reach.min(axis=0) + 0.51, reach.max(axis=0) + 1.49]).astype(int).tolist()
    common = overlap(tuple(map(slice, *ends)), whole_box(other.shape))
    return common if min(box_shape(common)) > 0 else None


@dataclass(eq=False)
class _Moved(Lazy):
    labels: LabelMap
    grid: Grid

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.grid.shape, self.labels.voxels.dtype
        self.chunks = getattr(self.labels.voxels, "chunks", None)

    def read(self, box: Box) -> np.ndarray:
        if (part := covering(self.grid, box, self.labels.grid)) is None or self.uniform(box) == 0:
            return np.zeros(box_shape(box), self.dtype)
        if math.prod(box_shape(part)) > block_options.get().reduced and (size := max(box_shape(box))) > 1:
            axis = box_shape(box).index(size)
            start, stop = box[axis].start, box[axis].stop
            halves = slice(start, start + size // 2), slice(start + size // 2, stop)
            return np.concatenate([self.read((*box[:axis], half, *box[axis + 1 :])) for half in halves], axis)
        labels = type(self.labels)(self.labels.voxels[part], self.labels.grid.crop(part))
        return np.array(move_labels(labels, self.grid.crop(box))[0])

    def uniform(self, box: Box) -> int | None:
        if (part := covering(self.grid, box, self.labels.grid)) is None:
            return 0
        is_empty = (
            uniform(self.labels.voxels, part) == 0
            if self.labels.is_lazy
            else not self.labels.array[part].any()
        )
        return 0 if is_empty else None


def moved_lazily(labels: LabelMap, grid: Grid, name: object) -> LabelMap:
    """`labels`, which are in the world of `grid`, on it. Seeds come out sparse."""
    if covering(grid, whole_box(grid.shape), labels.grid) is None:
        raise InputError(f"The labels of {name} ({labels.grid}) lie outside {grid}. Are both of one scan?")
    if not np.allclose(np.sort(labels.grid.spacing), np.sort(grid.spacing), rtol=1e-3):
        note(f"The labels of {name} ({labels.grid}) were moved by position, and resampled to {grid}.")
    voxels = _Moved(labels, grid).crop(whole_box(grid.shape))
    if not isinstance(labels, Seeds):
        return revised(labels, array=voxels, grid=grid)
    array = sparse(voxels) if isinstance(voxels, Lazy) else voxels
    return revised(labels, array=array, grid=grid).with_corrections_of(labels)
