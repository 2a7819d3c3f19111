"""The segmenter itself on a large volume, of which it reads only the boxes around the objects."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from volseg.blocks.lazy import Mapped, Part, Sparse, relative, whole_box
from volseg.blocks.options import block_options
from volseg.errors import TooLargeError
from volseg.grid import Box, Orientation, box_shape
from volseg.seeds import Seeds
from volseg.segment.scan import Marks, Scan
from volseg.segment.segmenter import Segmenter
from volseg.volume import Volume


@dataclass(frozen=True)
class _Upright:
    """Voxels in the standard orientation, of which boxes or lists can be read, with channels if `deep`."""

    voxels: Any
    orientation: Orientation
    deep: bool = False

    def stored(self, indices: np.ndarray) -> np.ndarray:
        """Indices (n, 3) in the standard orientation, as those of the stored array."""
        sizes = np.take(self.voxels.shape, self.orientation.axes)
        unflipped = np.where([flip.step < 0 for flip in self.orientation.flips], sizes - 1 - indices, indices)
        return unflipped[:, np.argsort(self.orientation.axes)]

    def stored_box(self, box: Box) -> Box:
        ends = self.stored(np.array([(part.start, part.stop - 1) for part in box]).T)
        return tuple(map(slice, ends.min(axis=0).tolist(), (ends.max(axis=0) + 1).tolist()))

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        if isinstance(key[0], slice):
            found = self.orientation.apply(self.voxels[self.stored_box(key)])
        else:
            indices = self.stored(np.column_stack(key))
            found = np.empty((len(indices), *self.voxels.shape[3:]), self.voxels.dtype)
            side = block_options.get().side
            for corner in np.unique(indices // side, axis=0) * side:
                own = np.flatnonzero((indices // side * side == corner).all(axis=1))
                low, high = indices[own].min(axis=0), indices[own].max(axis=0) + 1
                found[own] = self.voxels[tuple(map(slice, low, high))][*(indices[own] - low).T]
        return found[..., None] if self.deep and self.voxels.ndim == 3 else found


class _LargeScan(Scan):
    """Raises `TooLargeError` as soon as it is asked for more than is segmented at once."""

    def __init__(self, volume: Volume, within: Any) -> None:
        super().__init__(volume, None)
        turn, self._voxels = self._orientation, _Upright(volume.voxels, self._orientation)
        # These stand in for what a scan turns upright and then reads.
        views = {"array": self._voxels, "channels": _Upright(volume.voxels, turn, True)}
        vars(self).update(
            _volume=SimpleNamespace(**views),
            _within=None if within is None else _Upright(Mapped(within, lambda labels: labels != 0), turn),
            _orientation=SimpleNamespace(apply=lambda view: view),
        )

    def marks(self, seeds: Seeds) -> Marks:
        (indices, values), turn = seeds.marks, self._voxels.orientation
        indices, flipped = indices[:, turn.axes], [flip.step < 0 for flip in turn.flips]
        marked = Sparse(
            self.grid.shape, np.where(flipped, np.subtract(self.grid.shape, 1) - indices, indices), values
        )
        return Marks(marked.indices, marked.values)

    def crop_bytes(self, box: Box) -> int:
        if (size := math.prod(box_shape(box))) > block_options.get().whole:
            raise TooLargeError("The objects' surroundings are too large to segment at once.")
        return 4 * size * math.prod(self._voxels.voxels.shape[3:])

    def crop(self, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        self.crop_bytes(box)
        return super().crop(box)

    def stored(self, labels: np.ndarray, box: Box) -> Any:
        place = self._voxels.stored_box(box)
        part = np.empty(box_shape(place), labels.dtype)
        self._voxels.orientation.apply(part)[...] = labels
        return Part(part, relative(whole_box(self._voxels.voxels.shape), place))


class LargeSegmenter(Segmenter):
    """For seeds that state their background and have no corrections. `within` is voxels on its grid."""

    def __init__(self, volume: Volume, within: Any, connectivity: int | None, solver: str) -> None:
        super().__init__(volume, connectivity=connectivity, solver=solver)
        self._scan = _LargeScan(volume, within)
