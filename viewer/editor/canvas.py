"""A workbench for a shell that has brushes and undo of its own, and can only say which voxels changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from volseg.viewer.editor.journal import IN_MEMORY, Journal
from volseg.viewer.editor.workbench import Workbench
from volseg.volume import LabelMap, Volume


@dataclass(frozen=True, eq=False)
class Painting:
    """A change of the strokes, or of the result itself. `voxels` are flat indices, in rising order."""

    on_result: bool
    voxels: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def reverses(self, other: "Painting") -> bool:
        return np.array_equal(self.voxels, other.voxels) and np.array_equal(self.after, other.before)


@dataclass(frozen=True, eq=False)
class _Step:
    """The part of a painting that has one value."""

    painting: Painting
    value: int
    voxels: np.ndarray
    corrects: bool = False

    @property
    def key(self) -> tuple[Painting, int, int]:
        return self.painting, self.value, len(self.voxels)


class Canvas(Workbench):
    """The result is that of the paintings that are left, as if those undone or erased had never been made.

    Painting on the result is the editor's pen, and no stroke changes those voxels again.
    """

    def __init__(self, volume: Volume, start: LabelMap | None) -> None:
        super().__init__(volume, Journal(IN_MEMORY, ""))
        self._steps: list[_Step] = []
        self._applied: list[tuple[_Step, int]] = []  # Each with the journal's position before it.
        if start is not None:
            self.document.load(start, volume)
        self.update_cut()
        self.warm_up()

    def follow(self, painting: Painting) -> None:
        """Take a change into the document, and ask for its result. This waits for a mend, but for no cut."""
        alike = (step.painting for step in self._steps[::-1] if step.painting.on_result == painting.on_result)
        if (last := next(alike, None)) and painting.reverses(last):
            self._steps = [step for step in self._steps if step.painting is not last]
        else:
            self._steps += self._split(painting)
        wanted = self._unerased()
        pairs = enumerate(zip(wanted, self._applied, strict=False))
        differing = (number for number, (step, (applied, _)) in pairs if step.key != applied.key)
        first = next(differing, min(len(wanted), len(self._applied)))
        while len(self._applied) > first:
            position = self._applied.pop()[1]
            while self._journal.position > position:
                self.document.undo()
        for step in wanted[first:]:
            position = self._journal.position
            self._apply(step)
            self._applied.append((step, position))
        self.update_cut()

    def _indices(self, voxels: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(voxels, self.volume.grid.shape))

    def _split(self, painting: Painting) -> Iterator[_Step]:
        for value in np.unique(painting.after).tolist():
            stroke = self._indices(voxels := painting.voxels[painting.after == value])
            place = self.document.planes.slice_holding(tuple(map(slice, stroke.min(0), stroke.max(0) + 1)))
            yield _Step(painting, value, voxels, self.corrects(stroke, value, place))

    def _unerased(self) -> list[_Step]:
        steps, erased = [], np.zeros(0, int)
        for step in reversed(self._steps):
            if not step.painting.on_result and step.value == 0:
                erased = np.union1d(erased, step.voxels)
            elif not step.painting.on_result:
                step = replace(step, voxels=np.setdiff1d(step.voxels, erased, assume_unique=True))
            steps.append(step)
        return steps[::-1]

    def _apply(self, step: _Step) -> None:
        document, value, voxels = self.document, step.value, self._indices(step.voxels)
        if value and value not in document.labels:
            document.add_label(value)
        if step.painting.on_result:
            start = None if document.has_mask else self.with_labels(lambda labels: labels.array).result()
            document.set_voxels(voxels, value, start)
        elif document.has_mask and value:
            mended = self.mend(voxels, value)
            flat = np.ravel_multi_index(tuple(mended.T), document.mask.shape)
            pens = [each.voxels for each, _ in self._applied if each.painting.on_result]
            document.mark(voxels, value, mended[~np.isin(flat, np.concatenate([flat[:0], *pens]))])
        else:
            (document.correct if step.corrects else document.mark)(voxels, value)
