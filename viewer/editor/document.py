"""The strokes and labels being edited, and undo. Every change reaches the journal before it is made."""

import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box, box_shape
from volseg.seeds import Seeds
from volseg.surface.extents import label_extents
from volseg.viewer.editor.journal import Change, Edit, Journal, Label
from volseg.viewer.editor.starts import BACKGROUND, FIRST_LABELS, PALETTE, labels_of
from volseg.viewer.editor.strokes import brush_mask, contour_masks
from volseg.viewer.planes import Planes, in_plane
from volseg.volume import Colour, LabelMap, Volume

Slice = tuple[int, int]  # An axis of `Planes.grid`, and an index along it.

MAX_NAME_LENGTH = 100

_FIRST_SLICES = 3  # The strokes on these teach the cut what the object looks like.
_NOWHERE: Box = (slice(0, 0),) * 3
_NO_CHANGE = Change(_NOWHERE, np.zeros((0, 0, 0), np.uint16))


class _Step(NamedTuple):
    place: Slice | None  # Where it was drawn.
    has_mask: bool
    note: dict[str, Any]


def _change(before: np.ndarray, after: np.ndarray | int) -> Change:
    flips = before ^ after
    box = bounding_box(flips) or _NOWHERE
    return Change(box, flips[box])


def _change_at(array: np.ndarray, voxels: np.ndarray, value: int) -> Change:
    """The change that gives `value` to `voxels` (n, 3). It looks at no others."""
    voxels = voxels[array[tuple(voxels.T)] != value]
    if not len(voxels):
        return _NO_CHANGE
    low = voxels.min(axis=0)
    box = tuple(map(slice, low.tolist(), (voxels.max(axis=0) + 1).tolist()))
    flips = np.zeros(box_shape(box), np.uint16)
    flips[tuple((voxels - low).T)] = array[tuple(voxels.T)] ^ value
    return Change(box, flips)


def _counts(array: np.ndarray) -> dict[int, int]:
    return {value: extent.voxels for value, extent in label_extents(array).items()} if array.size else {}


class Document:
    """Exactly one of `labels` is the background, known by its name. `revision` rises when voxels change.

    At first, the result is the cut of the strokes in `array`. From the first tool on, `has_mask` is set and
    the result is `mask`, which strokes only mend. Undo leaves the first `floor` steps in force.
    """

    def __init__(self, grid: Grid, journal: Journal) -> None:
        self.planes = Planes(grid)
        self.journal = journal
        self.array, self.mask = np.zeros((2, *grid.shape), np.uint16)
        self.mask_counts = Counter[int]()
        self.labels = FIRST_LABELS
        self.revision = 0
        self.floor = 0
        self._steps: list[_Step] = []  # Those in force.
        for number in range(1, journal.position + 1):
            self._apply(journal.read(number))

    @property
    def background(self) -> int:
        return next(value for value, label in self.labels.items() if label.name == BACKGROUND.name)

    @property
    def has_mask(self) -> bool:
        return bool(self._steps) and self._steps[-1].has_mask

    def _narrowed(self, array: np.ndarray) -> np.ndarray:
        return array.astype(np.uint8 if max(self.labels) < 256 else np.uint16)

    def seeds(self) -> Seeds:
        """A copy that later edits leave alone. So is `masked`."""
        seeds = Seeds(self._narrowed(self.array), self.planes.source, *self.names_and_colours())
        return seeds.with_corrections(self.corrections())

    def corrections(self) -> list[np.ndarray]:
        """The voxels of each stroke that only mends the cut near it, oldest first."""
        strokes: list[Any] = []
        for step in self._steps:
            strokes = [*([] if "replaces" in step.note else strokes), *step.note.get("corrections", [])]
        return [np.array(stroke) for stroke in strokes]

    def is_past_first_strokes(self, place: Slice) -> bool:
        """Whether seeds were loaded, or enough slices were marked before this visit to `place`."""
        places = [step.place for step in self._steps if step.place]
        earlier = set(itertools.dropwhile(place.__eq__, reversed(places)))
        is_loaded = any("replaces" in step.note for step in self._steps)
        return is_loaded or self.planes.source.is_picture or len(earlier) >= _FIRST_SLICES

    def masked(self) -> LabelMap:
        return LabelMap(self._narrowed(self.mask), self.planes.source, *self.names_and_colours())

    def names_and_colours(self) -> tuple[dict[int, str], dict[int, Colour]]:
        labels = self.labels.items()
        return {value: each.name for value, each in labels}, {value: each.colour for value, each in labels}

    def _voxels(self, axis: int, index: int, pixels: np.ndarray) -> np.ndarray:
        return self.planes.source_index(np.insert(np.argwhere(pixels), axis, index, axis=1))

    def _slice_shape(self, axis: int) -> tuple[int, ...]:
        return tuple(self.planes.grid.shape[along] for along in in_plane(axis))

    def brushed(self, axis: int, index: int, points: np.ndarray, radius: float) -> np.ndarray:
        """The voxels (n, 3) under a brush of `radius` mm along `points` (row, column) of one slice."""
        spacing = self.planes.grid.spacing[in_plane(axis)]
        return self._voxels(axis, index, brush_mask(points, radius, spacing, self._slice_shape(axis)))

    def in_mask(self, value: int) -> int:
        """What stands for a label in the mask: the background, like the eraser, is 0."""
        if value != 0:
            self.require(value)
        return 0 if value == self.background else value

    def paint(self, axis: int, index: int, points: np.ndarray, radius: float, value: int) -> None:
        """Draw a stroke. Value 0 erases."""
        self.mark(self.brushed(axis, index, points, radius), value)

    def mark(self, voxels: np.ndarray, value: int, mended: np.ndarray | None = None) -> None:
        """Make a stroke of `voxels`. In a mask, the voxels `mended` take its label."""
        label = self.in_mask(value)
        mask = None if mended is None else _change_at(self.mask, mended, label)
        self._commit(_change_at(self.array, voxels, value), mask)

    def correct(self, voxels: np.ndarray, value: int) -> None:
        """Make a stroke that changes the cut near it only."""
        self.require(value)
        if len(voxels := voxels[self.array[tuple(voxels.T)] != value]):
            self._commit(_change_at(self.array, voxels, value), note={"corrections": [voxels.tolist()]})

    def set_voxels(self, voxels: np.ndarray, value: int, start: np.ndarray | None = None) -> None:
        """Label exactly these voxels, and take the strokes off them. With no mask yet, `start` becomes it."""
        if self.has_mask or start is None:
            mask = _change_at(self.mask, voxels, self.in_mask(value))
        else:
            after = start.astype(np.uint16)
            after[tuple(voxels.T)] = self.in_mask(value)
            mask = _change(self.mask, after)
        self._commit(_change_at(self.array, voxels, 0), mask)

    def fill_contour(self, axis: int, index: int, points: np.ndarray, value: int) -> None:
        """Label a closed contour in the mask; or mark its inside, and a ring of background round it."""
        self.require(value)
        whole, inside, ring = contour_masks(points, self._slice_shape(axis))
        if self.has_mask:
            self.set_voxels(self._voxels(axis, index, whole), value)
            return
        before = self.planes.slice_of(self.array, axis, index)
        after = np.where(inside, value, before)
        if value != self.background:
            after[ring & (before == 0)] = self.background
        if (box := bounding_box((flips := before ^ after)[None])) is not None:
            self._commit(Change(*self.planes.to_source(axis, index, box[1:], flips[box[1:]])))

    def replace_mask(self, after: np.ndarray, note: dict[str, Any] | None = None) -> None:
        self._commit(_NO_CHANGE, _change(self.mask, after), note=note)

    def outlines(self, value: int) -> np.ndarray:
        """Where a label is drawn: as it was before it was first filled, and on the slices drawn on since."""
        if not self.has_mask:
            return self.array == value
        fills = [number for number, step in enumerate(self._steps, 1) if step.note.get("filled") == value]
        if not fills:
            return self.mask == value
        earlier = self._mask_at(fills[0] - 1)
        drawn = (self.array if earlier is None else earlier) == value
        for place in filter(None, (step.place for step in self._steps[fills[0] :])):
            self.planes.slice_of(drawn, *place)[...] = self.planes.slice_of(self.mask, *place) == value
        return drawn

    def _mask_at(self, position: int) -> np.ndarray | None:
        if position == 0 or not self._steps[position - 1].has_mask:
            return None
        mask = self.mask.copy()
        for number in range(position + 1, self.journal.position + 1):
            if change := self.journal.read(number).mask:
                mask[change.box] ^= change.flips
        return mask

    def load(self, given: LabelMap, image: Volume | None = None) -> None:
        """Replace everything with seeds, or with a mask, as one step that can be undone."""
        strokes, mask = (given.array, 0) if isinstance(given, Seeds) else (0, given.array)
        note: dict[str, Any] = {"replaces": "mask"}
        if isinstance(given, Seeds):
            note = {"replaces": "seeds", "corrections": [stroke.tolist() for stroke in given.corrections]}
        self._commit(_change(self.array, strokes), _change(self.mask, mask), labels_of(given, image), note)

    def add_label(self, value: int | None = None) -> int:
        value = value or next(value for value in itertools.count(1) if value not in self.labels)
        used = [label.colour for label in self.labels.values()]
        self._relabel(self.labels | {value: Label(f"object {value}", min(PALETTE, key=used.count))})
        return value

    def change_label(self, value: int, name: str | None = None, colour: Colour | None = None) -> None:
        self.require(value)
        name = self.labels[value].name if name is None else name
        name = " ".join("".join(letter if letter.isprintable() else " " for letter in name).split())
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InputError(f"A label's name needs 1 to {MAX_NAME_LENGTH} characters.")
        if value == self.background and name != BACKGROUND.name:
            raise InputError("The background keeps its name, by which saved seeds are understood.")
        others = [label.name.casefold() for other, label in self.labels.items() if other != value]
        if name.casefold() in others:
            raise InputError(f'Another label is called "{name}". Choose a different name.')
        self._relabel(self.labels | {value: Label(name, colour or self.labels[value].colour)})

    def remove_label(self, value: int) -> None:
        """Remove a label with all its strokes."""
        self.require(value)
        if value == self.background or len(self.labels) == 2:
            raise InputError("The background and one object must remain.")
        remaining = {other: label for other, label in self.labels.items() if other != value}
        strokes, mask = (_change(array, array * (array != value)) for array in (self.array, self.mask))
        self._commit(strokes, mask if self.has_mask else None, remaining)

    @property
    def drawn_slices(self) -> set[Slice]:
        return {step.place for step in self._steps if step.place is not None}

    @property
    def step_that_loaded_mask(self) -> int | None:
        """The last one in force, if the mask is still in use."""
        steps = [number for number, step in enumerate(self._steps, 1) if step.note.get("replaces") == "mask"]
        return steps[-1] if steps and self.has_mask else None

    def step_that_gave(self, seeds: Seeds) -> int | None:
        """The last step in force that left just these strokes, if any did."""
        difference = self.array ^ seeds.array
        differing = np.count_nonzero(difference)
        for number in range(self.journal.position, 0, -1):
            change = self.journal.read(number).strokes
            if differing == 0 and change.flips.size:
                return number
            differing -= np.count_nonzero(difference[change.box])
            difference[change.box] ^= change.flips
            differing += np.count_nonzero(difference[change.box])
        return None if differing else 0

    @property
    def can_undo(self) -> bool:
        return self.journal.position > max(self.floor, self.journal.floor)

    @property
    def can_redo(self) -> bool:
        return self.journal.position < self.journal.length

    def undo(self) -> Slice | None:
        """Gives the slice that changed, if just one did. So does `redo`."""
        if not self.can_undo:
            return None
        position = self.journal.position
        edit = self.journal.read(position)
        labels = self.journal.read(position - 1).labels if position > 1 else FIRST_LABELS
        self.journal.move_to(position - 1)
        self._flip(edit, labels)
        return self._steps.pop().place

    def redo(self) -> Slice | None:
        if not self.can_redo:
            return None
        edit = self.journal.read(self.journal.position + 1)
        self.journal.move_to(self.journal.position + 1)
        self._apply(edit)
        return self._steps[-1].place

    def require(self, value: int) -> None:
        if value not in self.labels:
            raise InputError(f"There is no label {value}. Choose one from the list.")

    def _relabel(self, labels: dict[int, Label]) -> None:
        self._commit(_NO_CHANGE, labels=labels)

    def _commit(
        self,
        strokes: Change,
        mask: Change | None = None,
        labels: dict[int, Label] | None = None,
        note: dict[str, Any] | None = None,
    ) -> None:
        edit = Edit(
            strokes, mask or (_NO_CHANGE if self.has_mask else None), labels or self.labels, note or {}
        )
        if strokes.flips.size or (mask and mask.flips.size) or edit.labels != self.labels or note:
            self.journal.append(edit)
            self._apply(edit)

    def _apply(self, edit: Edit) -> None:
        self._flip(edit, edit.labels)
        drawn = edit.strokes if edit.strokes.flips.size or edit.mask is None else edit.mask
        place = self.planes.slice_holding(drawn.box) if drawn.flips.size else None
        self._steps.append(
            _Step(place, edit.mask is not None and edit.note.get("replaces") != "seeds", edit.note)
        )

    def _flip(self, edit: Edit, labels: dict[int, Label]) -> None:
        self.array[edit.strokes.box] ^= edit.strokes.flips
        if edit.mask is not None:
            part = self.mask[edit.mask.box]
            self.mask_counts -= Counter(_counts(part))
            part ^= edit.mask.flips
            self.mask_counts += Counter(_counts(part))
        self.labels = labels
        self.revision += bool(edit.strokes.flips.size or (edit.mask and edit.mask.flips.size) or edit.note)
