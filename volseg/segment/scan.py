"""The image as the segmenter sees it: in one orientation, however its axes were stored."""

from dataclasses import dataclass, replace

import numpy as np

from volseg.energy.inputs import finite_channels, has_data
from volseg.errors import InputError
from volseg.grid import Box, Orientation
from volseg.memory import require_memory
from volseg.seeds import Seeds
from volseg.volume import Volume

_REMEDY = "Crop the scan around the object, or close other programs."
_MOST_LISTED = 1_000_000  # Marked voxels. With more, only some of those inside filled regions are listed...
_STRIDE = 4  # ...this far apart.


@dataclass(frozen=True, eq=False)
class Marks:
    """The `indices` (n, 3) and `values` of marked voxels, in an order that storage does not affect.

    If the list leaves out the inside of filled regions, `filled` (z, y, x) is all the seeds.
    """

    indices: np.ndarray
    values: np.ndarray
    filled: np.ndarray | None = None

    def of(self, *values: int) -> np.ndarray:
        return self.indices[np.isin(self.values, values)]


def _hollowed(seeds: np.ndarray) -> np.ndarray:
    """The seeds on the rims of their regions, and a sparse sample of the rest."""
    kept = np.zeros(seeds.shape, bool)
    kept[::_STRIDE, ::_STRIDE, ::_STRIDE] = True
    for axis in range(3):
        values, rim = np.moveaxis(seeds, axis, 0), np.moveaxis(kept, axis, 0)
        changes = values[1:] != values[:-1]
        rim[1:] |= changes
        rim[:-1] |= changes
    return seeds * kept


class Scan:
    def __init__(self, volume: Volume, within: np.ndarray | None) -> None:
        self._volume, self._within = volume, within
        self._orientation = Orientation.of(volume.grid)
        self.grid = self._orientation.apply_to_grid(volume.grid)
        # Headers round differently for each order of axes, and a picture's thickness means nothing.
        spacing = np.array([float(f"{step:.4g}") for step in self.grid.spacing])
        long_axes = np.array(self.grid.shape) > 1
        self.spacing = np.where(long_axes, spacing, spacing[long_axes].min(initial=spacing.max()))

    def marks(self, seeds: Seeds) -> Marks:
        upright = self._orientation.apply(seeds.array)
        if np.count_nonzero(seeds.array) <= _MOST_LISTED:
            return Marks(*Seeds(upright, self.grid).marks)
        return Marks(*Seeds(_hollowed(upright), self.grid).marks, upright)

    def clipped(self, marks: Marks, background: int) -> Marks:
        """The marks, less those of objects outside `within`. Refuses an object that would be left no mark."""
        upright, indices, values = self._orientation.apply, marks.indices, marks.values
        if self._within is not None:
            kept = upright(self._within)[*indices.T] | (values == background)
            if (lost := np.setdiff1d(values, values[kept])).size:
                raise InputError(
                    f"All of label {lost[0]}'s seeds lie outside the `within` mask. "
                    "Draw some inside it, or widen the mask."
                )
            indices, values = indices[kept], values[kept]
        if not has_data(upright(self._volume.array)[*indices[values != background].T]).all():
            raise InputError(
                "Some object seeds lie on voxels with no data (NaN, infinity or a float's extreme). "
                "Erase them, or fill in those voxels."
            )
        return replace(marks, indices=indices, values=values)

    def colours(self, indices: np.ndarray) -> np.ndarray:
        """The finite float32 values (n, channel) of the voxels `indices` (n, 3)."""
        return finite_channels(self._orientation.apply(self._volume.channels)[*indices.T][None, None])[0][
            0, 0
        ]

    def crop_bytes(self, box: Box) -> int:
        return 4 * self._orientation.apply(self._volume.channels)[box].size

    def crop(self, box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        """The box as finite float32 (z, y, x, channel), and the voxels that no object may take, if any."""
        stored = self._orientation.apply(self._volume.channels)[box]
        # Looking for NaN briefly takes half as much again.
        require_memory(1.5 * self.crop_bytes(box), "The box around the seeds", _REMEDY)
        image, excluded = finite_channels(stored)
        if self._within is not None:
            outside = ~self._orientation.apply(self._within)[box]
            excluded = outside if excluded is None else excluded | outside
        return image, excluded

    def flat_indices(self, voxels: np.ndarray, box: Box) -> np.ndarray:
        """Flat indices into `box` as flat indices into the whole scan."""
        z, y, x = (np.arange(part.start, part.stop) for part in box)
        row_starts = np.ravel_multi_index((z[:, None], y, x[0]), self.grid.shape).ravel()
        return voxels + (row_starts - len(x) * np.arange(len(row_starts))).take(voxels // len(x))

    def stored(self, labels: np.ndarray, box: Box) -> np.ndarray:
        """The labels of a box, as a whole array in the input's order of axes."""
        whole = np.zeros(self._volume.grid.shape, labels.dtype)
        self._orientation.apply(whole)[box] = labels
        return whole
