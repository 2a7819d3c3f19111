"""The seeds being edited, their labels, and undo. Every change reaches the journal before it is made."""

import itertools

import numpy as np

from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box
from volseg.seeds import Seeds
from volseg.viewer.editor.journal import Edit, Journal, Label
from volseg.viewer.editor.strokes import brush_mask, contour_masks
from volseg.viewer.planes import Planes, in_plane
from volseg.volume import MAX_LABEL, Colour, LabelMap

Slice = tuple[int, int]  # An axis of `Planes.grid`, and an index along it.

BACKGROUND = Label("background", (92, 160, 255))
MAX_NAME_LENGTH = 100

_BACKGROUND_VALUE = 255  # Leaves 1, 2, 3... for the objects.
_NOWHERE: Box = (slice(0, 0),) * 3
# None is close to the background's blue.
_PALETTE = [(245, 112, 93), (250, 204, 70), (96, 214, 140), (205, 130, 245), (255, 150, 200), (90, 220, 215)]
_FIRST_LABELS = {1: Label("object", _PALETTE[0]), _BACKGROUND_VALUE: BACKGROUND}


def free_background_value(labels: LabelMap) -> int:
    candidates = itertools.chain(range(_BACKGROUND_VALUE, 0, -1), range(_BACKGROUND_VALUE, MAX_LABEL))
    taken = {*labels.counts, *labels.names}
    return next(value for value in candidates if value not in taken)


def _is_background(name: str) -> bool:
    return name.strip().casefold() == BACKGROUND.name


def _background_of(seeds: Seeds) -> int:
    if len(seeds.counts) > 1:
        return seeds.choose_background()[0]
    named = [value for value, name in seeds.names.items() if _is_background(name)]
    return named[0] if named else free_background_value(seeds)


class Document:
    """Exactly one of `labels` is the background, known by its name. `revision` rises when `array` changes."""

    def __init__(self, grid: Grid, journal: Journal) -> None:
        self.planes = Planes(grid)
        self.journal = journal
        self.array = np.zeros(grid.shape, np.uint16)
        self.labels = _FIRST_LABELS
        self.revision = 0
        self._slices: list[Slice | None] = []  # Where each edit that is in force was drawn.
        for number in range(1, journal.position + 1):
            self._apply(journal.read(number))

    @property
    def background(self) -> int:
        return next(value for value, label in self.labels.items() if label.name == BACKGROUND.name)

    def seeds(self) -> Seeds:
        """A copy that later edits leave alone."""
        array = self.array.astype(np.uint8 if max(self.labels) < 256 else np.uint16)
        return Seeds(array, self.planes.source, *self.names_and_colours())

    def names_and_colours(self) -> tuple[dict[int, str], dict[int, Colour]]:
        labels = self.labels.items()
        return {value: each.name for value, each in labels}, {value: each.colour for value, each in labels}

    def paint(self, axis: int, index: int, points: np.ndarray, radius: float, value: int) -> None:
        """Draw along `points` (row, column) of one slice with a brush of `radius` mm. Value 0 erases."""
        if value != 0:
            self._require(value)
        before = self.planes.slice_of(self.array, axis, index)
        mask = brush_mask(points, radius, self.planes.grid.spacing[in_plane(axis)], before.shape)
        self._replace_slice(axis, index, np.where(mask, value, before))

    def fill_contour(self, axis: int, index: int, points: np.ndarray, value: int) -> None:
        """Mark the inside of a closed contour, and the unmarked pixels just outside it as background."""
        self._require(value)
        before = self.planes.slice_of(self.array, axis, index)
        inside, ring = contour_masks(points, before.shape)
        after = np.where(inside, value, before)
        if value != self.background:
            after[ring & (before == 0)] = self.background
        self._replace_slice(axis, index, after)

    def load(self, seeds: Seeds) -> None:
        """Replace all strokes and labels, as one step that can be undone."""
        background = _background_of(seeds)
        labels = {}
        for position, value in enumerate(sorted({*seeds.counts, *seeds.names} - {0, background})):
            name = f"label {value}" if _is_background(seeds.name_of(value)) else seeds.name_of(value)
            labels[value] = Label(name, seeds.colours.get(value, _PALETTE[position % len(_PALETTE)]))
        if not labels:
            labels[2 if background == 1 else 1] = _FIRST_LABELS[1]
        self._commit_flips(self.array ^ seeds.array, labels | {background: BACKGROUND})

    def add_label(self) -> int:
        value = next(value for value in itertools.count(1) if value not in self.labels)
        used = [label.colour for label in self.labels.values()]
        self._relabel(self.labels | {value: Label(f"object {value}", min(_PALETTE, key=used.count))})
        return value

    def change_label(self, value: int, name: str, colour: Colour) -> None:
        self._require(value)
        name = " ".join("".join(letter if letter.isprintable() else " " for letter in name).split())
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InputError(f"A label's name needs 1 to {MAX_NAME_LENGTH} characters.")
        if value == self.background and name != BACKGROUND.name:
            raise InputError("The background keeps its name, by which saved seeds are understood.")
        others = [label.name.casefold() for other, label in self.labels.items() if other != value]
        if name.casefold() in others:
            raise InputError(f'Another label is called "{name}". Choose a different name.')
        self._relabel(self.labels | {value: Label(name, colour)})

    def remove_label(self, value: int) -> None:
        """Remove a label with all its strokes."""
        self._require(value)
        if value == self.background or len(self.labels) == 2:
            raise InputError("The background and one object must remain.")
        remaining = {other: label for other, label in self.labels.items() if other != value}
        self._commit_flips((self.array == value) * np.uint16(value), remaining)

    @property
    def drawn_slices(self) -> set[Slice]:
        return {place for place in self._slices if place is not None}

    def undo(self) -> Slice | None:
        """Gives the slice that changed, if just one did. So does `redo`."""
        if (position := self.journal.position) == 0:
            return None
        edit = self.journal.read(position)
        labels = self.journal.read(position - 1).labels if position > 1 else _FIRST_LABELS
        self.journal.move_to(position - 1)
        self._flip(edit, labels)
        return self._slices.pop()

    def redo(self) -> Slice | None:
        if (position := self.journal.position) == self.journal.length:
            return None
        edit = self.journal.read(position + 1)
        self.journal.move_to(position + 1)
        self._apply(edit)
        return self._slices[-1]

    def _require(self, value: int) -> None:
        if value not in self.labels:
            raise InputError(f"There is no label {value}. Choose one from the list.")

    def _replace_slice(self, axis: int, index: int, after: np.ndarray) -> None:
        flips = self.planes.slice_of(self.array, axis, index) ^ after
        if (box := bounding_box(flips[None])) is not None:
            self._commit(Edit(*self.planes.to_source(axis, index, box[1:], flips[box[1:]]), self.labels))

    def _relabel(self, labels: dict[int, Label]) -> None:
        self._commit(Edit(_NOWHERE, self.array[_NOWHERE], labels))

    def _commit_flips(self, flips: np.ndarray, labels: dict[int, Label]) -> None:
        box = bounding_box(flips) or _NOWHERE
        self._commit(Edit(box, flips[box], labels))

    def _commit(self, edit: Edit) -> None:
        if edit.flips.size or edit.labels != self.labels:
            self.journal.append(edit)
            self._apply(edit)

    def _apply(self, edit: Edit) -> None:
        self._flip(edit, edit.labels)
        self._slices.append(self.planes.slice_holding(edit.box))

    def _flip(self, edit: Edit, labels: dict[int, Label]) -> None:
        self.array[edit.box] ^= edit.flips
        self.labels = labels
        self.revision += edit.flips.size > 0
