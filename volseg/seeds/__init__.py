"""The user's strokes, and which of their labels is the background."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Box, Grid
from volseg.seeds.evidence import Evidence
from volseg.seeds.names import Role, roles_of
from volseg.volume import MAX_LABEL, LabelMap, Volume, revised

_MOST_LISTED = 8
_TO_MEND = (
    "To correct a finished mask, use `volseg segment --mend MASK` with strokes, or `volseg edit IMAGE --mend "
    "MASK`. To fill between drawn slices, use `volseg segment --outlines`."
)


@dataclass(frozen=True, eq=False, repr=False)
class Seeds(LabelMap):
    """Strokes: a few voxels marked for each object, and for the background.

    Parameters
    ----------
    array : ndarray of int, shape (z, y, x)
        The label of each marked voxel, and 0 where unmarked.
    grid : Grid
        Where the voxels are.
    names : mapping of int to str, optional
        Names by label value.
    colours : mapping of int to (int, int, int), optional
        Red, green and blue from 0 to 255, by label value.
    background : int or str, optional
        The background's value or name. By default `choose_background` finds it.
    corrections : tuple of ndarray, optional
        The indices (n, 3) of each later stroke that only mends the result near it, oldest first. Their labels
        are in `array`, like all others. See `corrected`.
    """

    background: int | str | None = None
    corrections: tuple[np.ndarray, ...] = ()

    def corrected(self, stroke: Any, value: int) -> "Seeds":
        """Add a stroke that mends the result of these seeds near it, and changes nothing else.

        Parameters
        ----------
        stroke : array subscript
            Its voxels, such as ``np.s_[16, 30:34, 26]`` or booleans (z, y, x).
        value : int
            Its label, as in `array`.

        Returns
        -------
        Seeds
            A copy. Seed files keep the order of its corrections.
        """
        if not 0 < value <= MAX_LABEL:
            raise InputError(
                f"A stroke's label is from 1 to {MAX_LABEL}, not {value}. To erase, use the background's."
            )
        array = self.array.astype(np.result_type(self.array, np.min_scalar_type(value)))
        array[stroke] = value
        added = Seeds(array != self.array, self.grid).marks[0]
        return replace(self, array=array).with_corrections([*self.corrections, added])

    def with_corrections(self, strokes: Iterable[np.ndarray]) -> "Seeds":
        """Say which of the marked voxels are corrections.

        Parameters
        ----------
        strokes : iterable of ndarray
            The indices (n, 3) of each, z, y, x, oldest first. Those off the grid are left out.

        Returns
        -------
        Seeds
            It shares this array.
        """
        kept = (each[((each >= 0) & (each < self.grid.shape)).all(axis=1)] for each in strokes)
        return revised(self, corrections=tuple(each for each in kept if len(each)))

    def split_corrections(self) -> tuple["Seeds", list[tuple[int, np.ndarray]]]:
        """Tell the first seeds from the corrections. A voxel drawn twice belongs to the later stroke.

        Returns
        -------
        seeds : Seeds
            Without the corrections. A label's only strokes stay here, as there is nothing yet to correct.
        corrections : list of (int, ndarray)
            The value and the indices (n, 3) of each, oldest first.
        """
        plain, strokes = Seeds(self.array.copy(), self.grid, self.names, self.colours, self.background), []
        for drawn in reversed(self.with_corrections(self.corrections).corrections):
            indices = np.unique(drawn, axis=0)
            values = plain.array[tuple(indices.T)]
            plain.array[tuple(indices.T)] = 0
            strokes += [(value, indices[values == value]) for value in np.unique(values).tolist() if value]
        present, corrections = set(np.unique(plain.marks[1]).tolist()), []
        for value, indices in reversed(strokes):
            if value in present:
                corrections.append((value, indices))
            else:
                plain.array[tuple(indices.T)] = value
                present.add(value)
        return plain, corrections

    def with_corrections_of(self, old: "Seeds") -> "Seeds":
        """Take over the corrections of the same strokes on another grid.

        Parameters
        ----------
        old : Seeds
            Its corrections are moved by position.

        Returns
        -------
        Seeds
        """
        places = (self.grid.to_index(old.grid.to_world(each)) for each in old.corrections)
        return self.with_corrections(np.floor(each + 0.5).astype(int) for each in places)

    def crop(self, box: Box) -> "Seeds":
        """Cut out a part, which keeps its position and its corrections.

        Parameters
        ----------
        box : tuple of three slices
            Along z, y and x.

        Returns
        -------
        Seeds
        """
        return super().crop(box).with_corrections_of(self)

    @property
    def marks(self) -> tuple[np.ndarray, np.ndarray]:
        """The array indices z, y, x (n, 3) and the values (n,) of the marked voxels."""
        if self.is_lazy:
            from volseg.blocks.survey import sparse

            marked = sparse(self.voxels)
            return marked.indices, marked.values
        z, y = np.nonzero(self.array.max(axis=2))  # Strokes are sparse, so most rows need no closer look.
        rows = self.array[z, y]
        row, x = np.divmod(np.flatnonzero(rows != 0), rows.shape[1])
        return np.column_stack([z[row], y[row], x]), rows[row, x]

    @property
    def stated_background(self) -> int | None:
        """The label, with or without strokes, that `background` or a name plainly makes the background."""
        return next(iter(self._stated(list(self.counts))), None)

    def require_strokes(self, image: Volume | None = None) -> None:
        """Refuse a finished mask. Seeds that state their background are never taken for one.

        Parameters
        ----------
        image : Volume, optional
            The image, on the same grid. Without it, only masks whose labels touch are recognised.

        Raises
        ------
        InputError
            If the labels are whole objects and not strokes.
        """
        if self.array.any() and self.stated_background is None:
            self._checked_evidence(*self.marks, image)

    def choose_background(self, image: Volume | None = None) -> tuple[int, str]:
        """Find the background: the label chosen, or so named, or to which the strokes' places point.

        Parameters
        ----------
        image : Volume, optional
            The image, on the same grid. Its border and its edges are further evidence.

        Returns
        -------
        value : int
            The background's label value.
        reason : str
            Why, in words for a report.

        Raises
        ------
        InputError
            If the background is unclear, it or the object has no strokes, or this is a finished mask.
        """
        present = list(self.counts)
        if not present:
            raise InputError("There are no seeds: every voxel is 0. Mark the object and the background.")
        if len(present) == 1:
            raise InputError(
                f"The seeds hold one label only ({self.name_of(present[0])}). "
                f"Mark both the object and the background, with different labels. {_TO_MEND}"
            )
        stated = self._stated(present)
        if self.background is not None:
            if not stated or stated[0] not in present:
                raise InputError(
                    f"No seeds have the background label {self.background}. "
                    f"Choose one of: {self._listed(present)}."
                )
            return stated[0], "it was chosen"
        if not stated:
            return self._infer(present, self._checked_evidence(*self.marks, image))
        name = self.name_of(stated[0]).strip()
        if stated[0] not in present:
            raise InputError(f'The label named "{name}" has no strokes. Mark some background.')
        if len(stated) > 1:
            raise self._unclear("several labels are named as the background", stated)
        return stated[0], f'it is named "{name}"'

    def as_labels(self, array: np.ndarray, grid: Grid, objects: Collection[int]) -> LabelMap:
        """Give a result the names and colours of these seeds.

        Parameters
        ----------
        array : ndarray of int, shape (z, y, x)
            The result's labels.
        grid : Grid
            Where its voxels are.
        objects : collection of int
            The values whose names and colours are kept.

        Returns
        -------
        LabelMap
        """
        names = {value: name for value, name in self.names.items() if value in objects}
        colours = {value: colour for value, colour in self.colours.items() if value in objects}
        return LabelMap(array, grid, names, colours)

    def _stated(self, present: list[int]) -> list[int]:
        """The labels that are chosen or named as the background: those with strokes, if any have them."""
        known = sorted({*present, *self.names} - {0})
        spelt = {value: (str(value), self.name_of(value).strip().casefold()) for value in known}
        wanted = "background" if self.background is None else str(self.background).strip().casefold()
        stated = [value for value in known if wanted in spelt[value]]
        if not stated and self.background is None:
            stated = [v for v, role in roles_of(self.names).items() if v and role is Role.BACKGROUND]
        return [value for value in stated if value in present] or stated

    def _checked_evidence(self, indices: np.ndarray, values: np.ndarray, image: Volume | None) -> Evidence:
        evidence = Evidence(self.array, indices, values, None if image is None else image.channels)
        if evidence.is_finished_mask:
            raise InputError(
                f"The seeds are whole objects, as in a finished mask, and not strokes. {_TO_MEND} "
                "If one of these labels does mark the background, name it with --background."
            )
        return evidence

    def _infer(self, present: list[int], evidence: Evidence) -> tuple[int, str]:
        roles = roles_of({value: self.names.get(value, "") for value in present})
        candidates = [value for value in present if roles[value] not in (Role.FOREGROUND, Role.ANATOMY)]
        if not candidates:
            raise self._unclear("every label is named as an object", present)
        remainders = [value for value in present if roles[value] is Role.REMAINDER]
        if len(remainders) == 1:
            if evidence.surrounding in set(candidates) - set(remainders):
                raise self._unclear("the names and the strokes disagree", present)
            return remainders[0], f'it is named "{self.name_of(remainders[0]).strip()}"'
        if len(candidates) == 1 and evidence.surrounding in (None, candidates[0]):
            # A name that is not known here may be another object's, unless the other is "the foreground".
            others = {roles[value] for value in present if value != candidates[0]}
            if roles[candidates[0]] is Role.UNNAMED or others == {Role.FOREGROUND}:
                return candidates[0], "the other labels are named as objects"
        found = _from_places(evidence, present[-1])
        if found is None or found[0] not in (remainders or candidates):
            raise self._unclear("neither the names nor the strokes show it", present)
        return found

    def _listed(self, values: list[int]) -> str:
        listed = ", ".join(f"{value} ({self.name_of(value)})" for value in values[:_MOST_LISTED])
        return listed + (f" and {len(values) - _MOST_LISTED} more" if len(values) > _MOST_LISTED else "")

    def _unclear(self, cause: str, values: list[int]) -> InputError:
        return InputError(
            f"It is unclear which label is the background: {cause}. Name it with --background "
            f"(background= in Python), or add background strokes. The labels are {self._listed(values)}. "
            f"{_TO_MEND}"
        )


def _from_places(evidence: Evidence, highest: int) -> tuple[int, str] | None:
    """The background by the strokes' places. Being the highest value only ever confirms another sign."""
    if (around := evidence.surrounding) is not None:
        # A ring around a dab of what fills the border may as well be a hollow object.
        is_plain = around == highest or evidence.like_border in (None, around)
        return (around, "its strokes surround the others") if is_plain else None
    outer, like = evidence.outer, evidence.like_border
    if outer is not None and outer == like:
        return outer, "its strokes lie outermost, on what fills the image's border"
    if {outer, like} == {highest, None}:
        sign = "lie outermost" if like is None else "lie on what fills the image's border"
        return highest, f"its strokes {sign}, and it is the highest value"
    return None
