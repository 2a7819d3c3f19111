"""The seeds being edited, their labels, and undo. Every change reaches the journal before it is made."""

import itertools

import numpy as np
from scipy import ndimage

from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box
from volseg.seeds import Seeds
from volseg.viewer.editor.journal import Edit, Journal, Label
from volseg.viewer.editor.strokes import brush_mask, contour_masks
from volseg.viewer.planes import Planes, in_plane
from volseg.volume import MAX_LABEL, Colour, LabelMap, Volume

Slice = tuple[int, int]  # An axis of `Planes.grid`, and an index along it.

BACKGROUND = Label("background", (92, 160, 255))
MAX_NAME_LENGTH = 100

_BACKGROUND_VALUE = 255  # Leaves 1, 2, 3... for the objects.
_SHELL_VOXELS = 4
_NOWHERE: Box = (slice(0, 0),) * 3
# None is close to the background's blue.
_PALETTE = [(245, 112, 93), (250, 204, 70), (96, 214, 140), (205, 130, 245), (255, 150, 200), (90, 220, 215)]
_FIRST_LABELS = {1: Label("object", _PALETTE[0]), _BACKGROUND_VALUE: BACKGROUND}


def _free_background_value(labels: LabelMap) -> int:
    candidates = itertools.chain(range(_BACKGROUND_VALUE, 0, -1), range(_BACKGROUND_VALUE, MAX_LABEL))
    taken = {*labels.counts, *labels.names}
    return next(value for value in candidates if value not in taken)


def seeds_holding(result: LabelMap) -> Seeds:
    """Seeds that hold an earlier result exactly in place: all of it, and a shell of background round it."""
    array, background = result.array.astype(np.uint16), _free_background_value(result)
    is_object = array != 0
    array[ndimage.maximum_filter(is_object, 2 * _SHELL_VOXELS + 1) & ~is_object] = background
    return Seeds(
        array, result.grid, {**result.names, background: BACKGROUND.name}, result.colours, background
    )


def _is_background(name: str) -> bool:
    return name.strip().casefold() == BACKGROUND.name


def _background_of(seeds: Seeds, image: Volume | None) -> int:
    """Strokes may lack the background so far, but a finished mask is refused."""
    if (stated := seeds.stated_background) is not None and (
        len(seeds.counts) < 2 or stated not in seeds.counts
    ):
        return stated
    if len(seeds.counts) > 1 or seeds.background is not None:
        return seeds.choose_background(image)[0]
    seeds.require_strokes(image)
    return _free_background_value(seeds)


class Document:
    """Exactly one of `labels` is the background, known by its name. `revision` rises when `array` changes.

    A tool works out the seeds that it wants, and hands them to `replace_slice` or `replace_all`. That makes
    one step of the history. Undo leaves the first `floor` steps in force.
    """

    def __init__(self, grid: Grid, journal: Journal) -> None:
        self.planes = Planes(grid)
        self.journal = journal
        self.array = np.zeros(grid.shape, np.uint16)
        self.labels = _FIRST_LABELS
        self.revision = 0
        self.floor = 0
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
        self.replace_slice(axis, index, np.where(mask, value, before))

    def fill_contour(self, axis: int, index: int, points: np.ndarray, value: int) -> None:
        """Mark the inside of a closed contour, and the unmarked pixels just outside it as background."""
        self._require(value)
        before = self.planes.slice_of(self.array, axis, index)
        inside, ring = contour_masks(points, before.shape)
        after = np.where(inside, value, before)
        if value != self.background:
            after[ring & (before == 0)] = self.background
        self.replace_slice(axis, index, after)

    def load(self, seeds: Seeds, image: Volume | None = None) -> None:
        """Replace all strokes and labels, as one step that can be undone."""
        background = _background_of(seeds, image)
        labels = {}
        for position, value in enumerate(sorted({*seeds.counts, *seeds.names} - {0, background})):
            name = f"label {value}" if _is_background(seeds.name_of(value)) else seeds.name_of(value)
            labels[value] = Label(name, seeds.colours.get(value, _PALETTE[position % len(_PALETTE)]))
        if not labels:
            labels[2 if background == 1 else 1] = _FIRST_LABELS[1]
        self.replace_all(seeds.array, labels | {background: BACKGROUND})

    def add_label(self) -> int:
        value = next(value for value in itertools.count(1) if value not in self.labels)
        used = [label.colour for label in self.labels.values()]
        self._relabel(self.labels | {value: Label(f"object {value}", min(_PALETTE, key=used.count))})
        return value

    def change_label(self, value: int, name: str | None = None, colour: Colour | None = None) -> None:
        self._require(value)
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
        self._require(value)
        if value == self.background or len(self.labels) == 2:
            raise InputError("The background and one object must remain.")
        remaining = {other: label for other, label in self.labels.items() if other != value}
        self.replace_all(np.where(self.array == value, 0, self.array), remaining)

    @property
    def drawn_slices(self) -> set[Slice]:
        return {place for place in self._slices if place is not None}

    def step_that_gave(self, seeds: Seeds) -> int | None:
        """The last step in force that left just these strokes, if any did."""
        difference = self.array ^ seeds.array
        differing = np.count_nonzero(difference)
        for number in range(self.journal.position, 0, -1):
            edit = self.journal.read(number)
            if differing == 0 and edit.flips.size:
                return number
            differing -= np.count_nonzero(difference[edit.box])
            difference[edit.box] ^= edit.flips
            differing += np.count_nonzero(difference[edit.box])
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
        labels = self.journal.read(position - 1).labels if position > 1 else _FIRST_LABELS
        self.journal.move_to(position - 1)
        self._flip(edit, labels)
        return self._slices.pop()

    def redo(self) -> Slice | None:
        if not self.can_redo:
            return None
        edit = self.journal.read(self.journal.position + 1)
        self.journal.move_to(self.journal.position + 1)
        self._apply(edit)
        return self._slices[-1]

    def _require(self, value: int) -> None:
        if value not in self.labels:
            raise InputError(f"There is no label {value}. Choose one from the list.")

    def replace_slice(self, axis: int, index: int, after: np.ndarray) -> None:
        flips = self.planes.slice_of(self.array, axis, index) ^ after
        if (box := bounding_box(flips[None])) is not None:
            self._commit(Edit(*self.planes.to_source(axis, index, box[1:], flips[box[1:]]), self.labels))

    def _relabel(self, labels: dict[int, Label]) -> None:
        self._commit(Edit(_NOWHERE, self.array[_NOWHERE], labels))

    def replace_all(self, after: np.ndarray, labels: dict[int, Label]) -> None:
        flips = self.array ^ after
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
