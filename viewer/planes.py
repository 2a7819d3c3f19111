"""A grid's three stacks of slices, turned as radiologists view them, and label outlines on a slice."""

from dataclasses import dataclass
from functools import cached_property

import contourpy
import numpy as np
from numpy.typing import ArrayLike

from volseg.grid import Box, Grid, Orientation

PLANE_COLOURS = ("#f0707a", "#6fcf8f", "#f2c94c")

_ANATOMICAL_NAMES = ("Axial", "Coronal", "Sagittal")
_PLAIN_NAMES = ("XY", "XZ", "YZ")
_LPS_LETTERS = ("RL", "AP", "IS")
_OBLIQUE_COSINE = 0.34  # An edge more than 20 degrees off an anatomical axis gets a second letter.
HEAD_FIRST = (slice(None, None, -1), slice(None), slice(None))


def anatomical_letters(direction: np.ndarray) -> str:
    """The letters of an LPS direction, the strongest first: "L", or "LA" if it is oblique."""
    cosines = direction / np.linalg.norm(direction)
    axes = [axis for axis in np.argsort(-np.abs(cosines)) if abs(cosines[axis]) > _OBLIQUE_COSINE]
    return "".join(_LPS_LETTERS[axis][int(cosines[axis] > 0)] for axis in axes)


def in_plane(axis: int) -> list[int]:
    """The axes of the rows and the columns of a slice across `axis`."""
    return [other for other in range(3) if other != axis]


@dataclass(frozen=True, eq=False)
class Planes:
    """Reorders `source`'s axes to run towards the feet, the back and the patient's left, without resampling.

    A slice across axis 0, 1 or 2 is then an axial, coronal or sagittal picture. A picture is left as it is.
    """

    source: Grid

    @cached_property
    def grid(self) -> Grid:
        if self.source.is_picture:
            return self.source
        return self._orientation.apply_to_grid(self.source).crop(HEAD_FIRST)

    @cached_property
    def _orientation(self) -> Orientation:
        return Orientation.of(self.source)

    @property
    def axes(self) -> range:
        return range(1 if self.source.is_picture else 3)

    def turn(self, array: np.ndarray) -> np.ndarray:
        """A view, on `grid`, of an array on `source`."""
        return array if self.source.is_picture else self._orientation.apply(array)[HEAD_FIRST]

    def slice_of(self, array: np.ndarray, axis: int, index: int) -> np.ndarray:
        return np.moveaxis(self.turn(array), axis, 0)[index]

    def name(self, axis: int) -> str:
        if self.source.is_picture:
            return "Picture"
        return (_ANATOMICAL_NAMES if self.source.is_oriented else _PLAIN_NAMES)[axis]

    def marks(self, axis: int) -> list[str]:
        """The anatomical letters at a slice's top, bottom, left and right, if they are known."""
        if self.source.is_picture or not self.source.is_oriented:
            return []
        down, right = self.grid.world_from_index[:3, in_plane(axis)].T
        return [anatomical_letters(direction) for direction in (-down, down, -right, right)]

    def source_index(self, index: ArrayLike) -> np.ndarray:
        return np.rint(self.source.to_index(self.grid.to_world(index))).astype(int)

    def slice_holding(self, box: Box) -> tuple[int, int] | None:
        """The axis and index of a slice in which all of a box of `source` lies."""
        corners = [[part.start for part in box], [part.stop - 1 for part in box]]
        first, last = np.rint(self.grid.to_index(self.source.to_world(corners))).astype(int).tolist()
        return next(((axis, first[axis]) for axis in self.axes if first[axis] == last[axis]), None)

    def to_source(self, axis: int, index: int, box: Box, patch: np.ndarray) -> tuple[Box, np.ndarray]:
        """A patch that fills `box` of one slice, as a box and a block of `source`."""
        corners = [[part.start for part in box], [part.stop - 1 for part in box]]
        first, last = np.sort(self.source_index(np.insert(corners, axis, index, axis=1)), axis=0).tolist()
        block = np.empty(np.subtract(last, first) + 1, patch.dtype)
        self.slice_of(block, axis, 0)[:] = patch
        return tuple(slice(start, end + 1) for start, end in zip(first, last, strict=True)), block


def outlines(labels: np.ndarray) -> dict[int, list[np.ndarray]]:
    """For each label of a 2D array, the closed loops (row, column) between its pixels and the rest."""
    from scipy.ndimage import find_objects

    loops = {}
    for value, box in enumerate(find_objects(np.ascontiguousarray(labels)), start=1):
        if box is not None:
            corner = [part.start - 1 for part in box]
            contours = contourpy.contour_generator(z=np.pad(labels[box] == value, 1)).lines(0.5)
            loops[value] = [np.asarray(contour)[:, ::-1] + corner for contour in contours]
    return loops
