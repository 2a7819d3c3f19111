"""One run of the editor: the image, its seeds, their live cut, and the files that they are saved to."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import output_group
from volseg.io.labels import check_labels_path
from volseg.io.meshes import check_mesh_path
from volseg.io.seeds import read_seeds, write_seeds
from volseg.io.volumes import read_volume
from volseg.jobs.edit import read_earlier_result, write_result
from volseg.memory import require_memory
from volseg.progress import note, stage
from volseg.seeds import Seeds
from volseg.viewer.editor.document import Document, seeds_holding
from volseg.viewer.editor.journal import Journal
from volseg.viewer.editor.live import LiveCut
from volseg.viewer.editor.paths import Outputs, choose_outputs, file_fingerprint, fingerprint, set_aside
from volseg.volume import Volume

_BYTES_PER_VOXEL = 8  # The seeds, copies of them for two cuts, and two results.


@dataclass(frozen=True)
class Saved:
    """The files written, and the folder to which those in the way were moved."""

    written: list[Path]
    moved: list[Path]
    moved_to: Path | None


def _fingerprint_of(seeds: Seeds) -> str:
    return fingerprint(seeds.array) + json.dumps([seeds.name_of(value) for value in seeds.counts])


class Session:
    """What a shell works on. It changes `document`, calls `update_cut`, and shows what `live` holds."""

    def __init__(
        self, image: Path, volume: Volume, journal: Journal, outputs: Outputs, spared: Sequence[Path]
    ) -> None:
        self.image, self.volume, self.outputs = image, volume, outputs
        self.document = Document(volume.grid, journal)
        self.live = LiveCut(volume)
        self._journal, self._spared = journal, spared
        self.identity = hashlib.sha256(
            os.fsencode(journal.path.resolve()) + journal.image.encode()
        ).hexdigest()
        self._requested = 0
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
        with output_group([output, mesh], [image, seeds, mend]) as inputs, stage("read"):
            volume = read_volume(image, **reading)
            require_memory(_BYTES_PER_VOXEL * volume.grid.size, f"Editing {image}", "Crop the image first.")
            start = read_seeds(seeds, volume, background=background) if seeds else None
            start = seeds_holding(read_earlier_result(mend, image, volume.grid)) if mend else start
        # Seeds that an earlier run of this session saved are the one input that it saves to again.
        spared = [path for path in inputs if not (seeds and path.resolve() == seeds.resolve())]
        image_print = fingerprint(volume.array)
        outputs = choose_outputs(image, volume.grid, image_print, output, mesh, seeds, spared)
        with output_group(vars(outputs).values(), spared):
            check_labels_path(outputs.labels, volume.grid, source=image)
        with ExitStack() as on_failure:
            journal = Journal(outputs.journal, image_print)
            on_failure.callback(journal.close)
            session = cls(image, volume, journal, outputs, spared)
            session._refuse_to_replace([path for path in (output, mesh) if path is not None])
            if start is not None and not session._carries_on_from(
                start, mend is None, background is not None
            ):
                session._load(start, is_undoable=mend is None)
            elif journal.length:
                note(
                    f"Carrying on from the strokes in {journal.path}. To start anew, delete it or change -o."
                )
            if start is not None and mend is not None:
                session.document.floor = session.document.step_that_gave(start) or 0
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

    def _carries_on_from(self, start: Seeds, are_seeds: bool, chose_background: bool) -> bool:
        """Whether the strokes in the journal grew from `start`, so that loading it would roll them back."""
        journal, document, identity = self._journal, self.document, _fingerprint_of(start)
        if chose_background and start.stated_background != document.background:
            return False
        if are_seeds and journal.saved(identity):
            journal.remember_resumed(identity)
            return True
        return journal.loaded(identity) and document.step_that_gave(start) is not None

    def _load(self, start: Seeds, is_undoable: bool) -> None:
        had_strokes = self._journal.position > 0
        self.document.load(start, self.volume)
        self._journal.remember_loaded(_fingerprint_of(start), is_floor=not had_strokes)
        if had_strokes:
            remedy = "Undo brings those back" + ("." if is_undoable else ", in a run without --mend.")
            note(f"This replaces the strokes in {self._journal.path}. {remedy}")

    def _version(self) -> tuple[Any, ...]:
        return self.document.revision, self.document.labels

    @property
    def is_saved(self) -> bool:
        return self._saved == self._version()

    def update_cut(self) -> None:
        """Start the cut afresh if the seeds have changed."""
        document = self.document
        if self._requested != document.revision:
            self._requested = document.revision
            self.live.request(document.seeds(), document.revision, document.background)

    def save(self) -> Future[Saved]:
        """Write the present seeds, and their labels and surface if they have any."""
        self.update_cut()
        seeds, version = self.document.seeds(), self._version()
        return self.live.after_cut(lambda: self._write(seeds, version))

    def _write(self, seeds: Seeds, version: tuple[Any, ...]) -> Saved:
        outputs, result = self.outputs, self.live.outcome.result
        written = [outputs.seeds, *(outputs.results if result else [])]
        with output_group(inputs=self._spared):
            write_seeds(outputs.seeds, seeds)
            if result:
                write_result(result.labels, seeds, self.image, outputs.labels, outputs.mesh)
            # Somebody else's work must not be lost, nor an old result pass for that of these seeds.
            stale = [path for path in outputs.results if path not in written and path.exists()]
            moved = [*filter(self._is_foreign, written), *stale]
            moved_to = set_aside(moved, outputs.journal) if moved else None
        self._journal.remember_saved(
            _fingerprint_of(seeds), {path: file_fingerprint(path) for path in written}
        )
        self._saved = version
        return Saved(written, moved, moved_to)

    def close(self) -> None:
        self.live.close()
        self._journal.close()
