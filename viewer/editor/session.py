"""One run of the editor: the image, its seeds, their live cut, and the files that they are saved to."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError, TooLargeError, import_extra
from volseg.io.atomic import output_group
from volseg.io.labels import check_labels_path
from volseg.io.meshes import check_mesh_path
from volseg.io.seeds import read_seeds, write_seeds
from volseg.io.volumes import read_volume
from volseg.jobs.edit import marks_on, read_earlier_result, write_result
from volseg.jobs.resuming import resumable_outputs
from volseg.progress import note, stage
from volseg.seeds import Seeds
from volseg.segment.reduced import reduce_volume
from volseg.viewer.editor.journal import Journal
from volseg.viewer.editor.paths import (
    REDUCED,
    ImageIdentity,
    Outputs,
    choose_outputs,
    file_fingerprint,
    fingerprint,
    parts_of,
    set_aside,
    was_edited_whole,
)
from volseg.viewer.editor.starts import seeds_holding
from volseg.viewer.editor.workbench import Workbench, require_room
from volseg.volume import LabelMap, Volume


@dataclass(frozen=True)
class Saved:
    """The files written, and the folder to which those in the way were moved."""

    written: list[Path]
    moved: list[Path]
    moved_to: Path | None


def _fingerprint_of(given: LabelMap) -> str:
    names = json.dumps([given.name_of(value) for value in given.counts])
    return ("" if isinstance(given, Seeds) else "mask ") + fingerprint(given.array) + names


def _read_to_edit(
    image: Path, reading: dict[str, Any], output: Path | None, mends: bool
) -> tuple[Volume, Volume | None]:
    """What to work on; and if that is a reduced copy, the large volume. A mask would lose detail on one."""
    volume = read_volume(image, **reading)
    if volume.is_lazy and not mends:
        is_whole = False
        with suppress(TooLargeError):
            require_room(volume.grid, image)
            is_whole = was_edited_whole(image, output)
        if not is_whole:
            import_extra("zarr", "large")  # Save will need it.
            copy = reduce_volume(volume)
            note(f"You edit a copy of {copy.grid}. Save cuts its outlines again at full resolution.")
            return copy, volume
    require_room(volume.grid, image)
    if volume.is_lazy:
        volume = Volume(volume.array, replace(volume.grid, source=replace(volume.source, large=None)))
    return volume, None


class Session(Workbench):
    """A workbench that is read from files, and saved to them.

    Of a large volume, `whole` stays in its file, and `volume` is a reduced copy.
    """

    def __init__(
        self,
        image: Path,
        volume: Volume,
        journal: Journal,
        outputs: Outputs,
        spared: Sequence[Path],
        whole: Volume | None,
    ) -> None:
        super().__init__(volume, journal)
        self.image, self.outputs, self._spared, self.whole = image, outputs, spared, whole
        self.identity = hashlib.sha256(
            os.fsencode(journal.path.resolve()) + journal.image.encode()
        ).hexdigest()
        self._saved: Any = self._version() if journal.length == 0 else None

    @classmethod
    def open(
        cls,
        image: Path,
        *,
        seeds: Path | None = None,
        mend: Path | None = None,
        background: str | None = None,
        output: Path | None = None,
        mesh: Path | None = None,
        **reading: Any,
    ) -> "Session":
        """Read the inputs, refuse bad outputs before any stroke is spent, and take up earlier strokes."""
        if seeds is not None and mend is not None:
            raise InputError("Start from --seeds or from --mend, not from both.")
        if seeds is None and background is not None:
            raise InputError("--background applies only with --seeds. Add that, or leave it out.")
        if mesh is not None:
            check_mesh_path(mesh)
        in_place = mend is not None and output is not None and mend.resolve() == output.resolve()
        checked = [None if in_place else output, mesh]
        with output_group(checked, [image, seeds, mend]) as inputs, stage("read"):
            volume, whole = _read_to_edit(image, reading, output, mend is not None)
            start = read_seeds(seeds, whole or volume, background=background) if seeds else None
            start = marks_on(start, volume.grid) if start and whole else start
            mask = read_earlier_result(mend, image, volume.grid) if mend else None
        # The inputs that it saves to are its own earlier seeds, and a mask that is also named as the output.
        own = [
            part.resolve() for path in (seeds, mend if in_place else None) if path for part in parts_of(path)
        ]
        spared = [image, *(path for path in inputs if path.resolve() not in own)]
        identity = ImageIdentity(image, reading, REDUCED * bool(whole) + fingerprint(volume.array))
        grid = (whole or volume).grid
        outputs = choose_outputs(image, grid, identity.owns, output, mesh, seeds, spared)
        with output_group(vars(outputs).values(), spared):
            check_labels_path(outputs.labels, grid, source=image)
        with ExitStack() as on_failure:
            journal = Journal(outputs.journal, identity.fingerprint)
            on_failure.callback(journal.close)
            session = cls(image, volume, journal, outputs, spared, whole)
            session._refuse_to_replace([path for path in checked if path is not None])
            steps = journal.position, journal.length
            if mend is not None and mask is not None:
                session._start_from_mask(mask, mend, in_place)
            elif start is not None and not session._carries_on_from(start, background is not None):
                session._load(start)
            if journal.length and steps == (journal.position, journal.length):
                note(
                    f"Carrying on from the strokes in {journal.path}. To start anew, delete it or change -o."
                )
            on_failure.pop_all()
        return session

    def _is_foreign(self, path: Path) -> bool:
        """Whether there is a file at `path` that is not as this journal's last save left it."""
        return path.exists() and not self._journal.wrote(file_fingerprint(path))

    def _refuse_to_replace(self, named: Sequence[Path]) -> None:
        if self._journal.has_unlisted_saves:  # These may well be its own, so Save sets them aside.
            return
        for path in filter(self._is_foreign, named):
            raise InputError(
                f"{path} exists, and is not what the editor last saved for {self.image}. Choose another "
                "name, or move the file away. To correct such labels, give them to --mend."
            )

    def _carries_on_from(self, start: Seeds, chose_background: bool) -> bool:
        """Whether the strokes in the journal grew from `start`, so that loading it would roll them back."""
        journal, document, identity = self._journal, self.document, _fingerprint_of(start)
        if chose_background and start.stated_background != document.background:
            return False
        if journal.saved(identity):
            journal.remember_resumed(identity)
            return True
        return journal.loaded(identity) and document.step_that_gave(start) is not None

    def _start_from_mask(self, mask: LabelMap, path: Path, in_place: bool) -> None:
        """Load it, unless the work in the journal grew from it, or was saved as it."""
        journal, document = self._journal, self.document
        if journal.loaded(_fingerprint_of(mask)):
            step = document.step_that_loaded_mask
        elif journal.loaded_seeds and journal.loaded(_fingerprint_of(seeds := seeds_holding(mask))):
            step = document.step_that_gave(seeds)
        else:
            step = None
        if step is None and not (in_place and journal.position and journal.wrote(file_fingerprint(path))):
            self._load(mask)
            step = journal.position
        document.floor = step or document.step_that_loaded_mask or 0
        if in_place and document.has_mask and np.array_equal(document.mask, mask.array):
            names = document.names_and_colours()[0]
            if all(names[value] == mask.name_of(value) for value in document.mask_counts):
                self._saved = self._version()

    def _load(self, start: LabelMap) -> None:
        had_strokes = self._journal.position > 0
        self.document.load(start, self.volume)
        self._journal.remember_loaded(_fingerprint_of(start), is_floor=not had_strokes)
        if had_strokes:
            remedy = "Undo brings those back" + (
                "." if isinstance(start, Seeds) else ", in a run without --mend."
            )
            note(f"This replaces the strokes in {self._journal.path}. {remedy}")

    def _version(self) -> tuple[Any, ...]:
        return self.document.revision, self.document.labels

    @property
    def is_saved(self) -> bool:
        return self._saved == self._version()

    def save(self) -> Future[Saved]:
        """Write the present strokes, and the labels and their surface if there are any."""
        seeds, version = self.document.seeds(), self._version()
        return self._after_result(lambda labels: self._write(seeds, labels, version))

    def _write(self, seeds: Seeds, labels: LabelMap | None, version: tuple[Any, ...]) -> Saved:
        outputs = self.outputs
        mesh = outputs.mesh if labels is not None and labels.array.any() else None
        written = [outputs.seeds] if labels is None or seeds.array.any() else []
        written += [] if labels is None else [outputs.labels, *filter(None, [mesh])]
        with resumable_outputs(written[::-1] if self.whole else [], self._spared):
            if outputs.seeds in written:
                write_seeds(outputs.seeds, marks_on(seeds, self.whole.grid) if self.whole else seeds)
            if labels is not None:
                write_result(labels, seeds, self.image, outputs.labels, mesh, self.whole)
            # Somebody else's work must not be lost, nor an old file pass for one of this save.
            stale = [
                path for path in (outputs.seeds, *outputs.results) if path not in written and path.exists()
            ]
            moved = [*filter(self._is_foreign, written), *stale]
            moved_to = set_aside(moved, outputs.journal) if moved else None
        self._journal.remember_saved(
            _fingerprint_of(seeds), {path: file_fingerprint(path) for path in written}
        )
        self._saved = version
        return Saved(written, moved, moved_to)
