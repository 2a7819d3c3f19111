"""The user's strokes, and which of their labels is the background."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.volume import LabelMap

# Directions along which one label's strokes may reach past another's: to each face, edge and corner.
_DIRECTIONS = np.array([step for step in np.ndindex(3, 3, 3) if step != (1, 1, 1)]) - 1
_SURROUNDING_SHARE = 0.9


def _ends_of_runs(indices: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The marks that begin or end a run along x. They reach as far as all do, and a filled box has few."""
    starts = (np.diff(indices[:, 2], prepend=-2) != 1) | (values != np.roll(values, 1))
    starts |= (indices[:, :2] != np.roll(indices[:, :2], 1, axis=0)).any(axis=1)
    ends = starts | np.roll(starts, -1)
    return indices[ends], values[ends]


def _surrounding_label(indices: np.ndarray, values: np.ndarray, present: list[int]) -> int | None:
    """The label that reaches farthest in nearly every direction, if there is one."""
    strokes = (indices[values == value] for value in present)
    reach = np.array([[(points @ step).max() for step in _DIRECTIONS] for points in strokes])
    # Where labels reach equally far, as across a single marked slice, a direction says nothing.
    second, first = np.sort(reach, axis=0)[-2:]
    wins = np.bincount(reach.argmax(axis=0)[first > second], minlength=len(present))
    return present[wins.argmax()] if wins.max() > _SURROUNDING_SHARE * wins.sum() else None


@dataclass(frozen=True, eq=False)
class Seeds(LabelMap):
    """Marked voxels, 0 where unmarked. `background` is a label value or name; `None` finds it."""

    background: int | str | None = None

    @property
    def marks(self) -> tuple[np.ndarray, np.ndarray]:
        """The array indices (n, 3) and the values (n,) of the marked voxels."""
        z, y = np.nonzero(self.array.max(axis=2))  # Strokes are sparse, so most rows need no closer look.
        rows = self.array[z, y]
        row, x = np.divmod(np.flatnonzero(rows != 0), rows.shape[1])
        return np.column_stack([z[row], y[row], x]), rows[row, x]

    def choose_background(self) -> tuple[int, str]:
        """The background's value, and the reason for it. Refuses seeds that cannot be segmented."""
        indices, values = _ends_of_runs(*self.marks)
        present = np.unique(values).tolist()
        if not present:
            raise InputError("There are no seeds: every voxel is 0. Mark the object and the background.")
        if len(present) == 1:
            raise InputError(
                f"The seeds hold one label only ({self.name_of(present[0])}). "
                "Mark both the object and the background, with different labels."
            )
        if self.background is not None:
            chosen = self._values_called(str(self.background), present)
            if not chosen:
                listed = ", ".join(f"{value} ({self.name_of(value)})" for value in present)
                raise InputError(
                    f"No seeds have the background label {self.background}. Choose one of: {listed}."
                )
            return chosen[0], "it was chosen"
        if named := self._values_called("background", sorted({*present, *self.names})):
            if named[0] not in present:
                raise InputError('The label named "background" has no strokes. Mark some background.')
            return named[0], 'it is named "background"'
        if (outermost := _surrounding_label(indices, values, present)) is not None:
            return outermost, "its strokes surround the others"
        return present[-1], "it is the highest value"

    def as_labels(self, array: np.ndarray, grid: Grid, objects: Collection[int]) -> LabelMap:
        """`array` as labels that carry the names and colours of these seeds' `objects`."""
        names = {value: name for value, name in self.names.items() if value in objects}
        colours = {value: colour for value, colour in self.colours.items() if value in objects}
        return LabelMap(array, grid, names, colours)

    def _values_called(self, name: str, values: list[int]) -> list[int]:
        wanted = name.strip().casefold()
        return [value for value in values if wanted in (str(value), self.name_of(value).strip().casefold())]
