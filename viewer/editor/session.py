"""One run of the editor: the image, its seeds, their live cut, and the files that they are saved to."""

import json
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import output_group
from volseg.io.labels import check_labels_path, read_labels, write_labels
from volseg.io.meshes import check_mesh_path, write_mesh
from volseg.io.seeds import read_seeds, write_seeds
from volseg.io.volumes import read_volume
from volseg.memory import require_memory
from volseg.progress import note, stage
from volseg.seeds import Seeds
from volseg.surface import extract_surface
from volseg.viewer.editor.document import BACKGROUND, Document, free_background_value
from volseg.viewer.editor.journal import Journal
from volseg.viewer.editor.live import LiveCut
from volseg.viewer.editor.paths import Outputs, choose_outputs, fingerprint
from volseg.viewer.editor.strokes import seeds_from_result
from volseg.views import object_is_false
from volseg.volume import LabelMap, Volume

_DARKEST_WHITE = 128
_BYTES_PER_VOXEL = 8  # The seeds, copies of them for two cuts, and two results.


def _silhouette(picture: LabelMap) -> LabelMap:
    """A mask may be soft at its edges, and may show the object in black. A few small values are labels."""
    if len(picture.counts) > 1 and max(picture.counts) < _DARKEST_WHITE:
        return picture
    mask = picture.array > picture.array.max() / 2
    if object_is_false([mask[0]]):
        note("The silhouette shows the object in black. It is saved with the object white.")
        mask = ~mask
    return LabelMap(mask, picture.grid, {1: "object"})


def _starting_seeds(
    grid: Grid, seeds: Path | None, mend: Path | None, background: str | None
) -> Seeds | None:
    if mend is None:
        return None if seeds is None else read_seeds(seeds, grid, background=background)
    if seeds is not None:
        raise InputError("Start from --seeds or from --mend, not from both.")
    earlier = read_labels(mend, grid)
    if grid.is_picture and not earlier.names:
        earlier = _silhouette(earlier)
    value = free_background_value(earlier)
    names = {**earlier.names, value: BACKGROUND.name}
    return Seeds(seeds_from_result(earlier, value), grid, names, earlier.colours, value)


def _fingerprint_of(seeds: Seeds) -> str:
    return fingerprint(seeds.array) + json.dumps([seeds.name_of(value) for value in seeds.counts])


class Session:
    def __init__(
        self, image: Path, volume: Volume, journal: Journal, outputs: Outputs, inputs: Sequence[Path]
    ) -> None:
        self.image, self.volume, self.outputs = image, volume, outputs
        self.document = Document(volume.grid, journal)
        self.live = LiveCut(volume)
        self._inputs = inputs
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
        if mesh is not None:
            check_mesh_path(mesh)
        with output_group([output, mesh], [image, seeds, mend]) as inputs, stage("read"):
            volume = read_volume(image, **reading)
            require_memory(_BYTES_PER_VOXEL * volume.grid.size, f"Editing {image}", "Crop the image first.")
            start = _starting_seeds(volume.grid, seeds, mend, background)
        image_print = fingerprint(volume.array)
        outputs = choose_outputs(image, volume.grid, image_print, inputs, output, mesh)
        with output_group(outputs.paths, inputs):
            check_labels_path(outputs.labels, volume.grid, source=image)
        with ExitStack() as on_failure:
            journal = Journal(outputs.journal, image_print)
            on_failure.callback(journal.close)
            session = cls(image, volume, journal, outputs, inputs)
            session._begin(start)
            on_failure.pop_all()
        return session

    def _begin(self, start: Seeds | None) -> None:
        journal = self.document.journal
        if start is not None and not journal.knows(_fingerprint_of(start)):
            if journal.position:
                note(f"These seeds replace the strokes in {journal.path}. Undo brings those back.")
            self.document.load(start)
            journal.remember("loaded", _fingerprint_of(start))
        elif journal.length:
            note(f"Carrying on from the strokes in {journal.path}. To start afresh, delete it or change -o.")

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

    def save(self) -> Future[list[Path]]:
        """Write the present seeds, and their labels and surface if they have any. Gives the files written."""
        self.update_cut()
        seeds, version = self.document.seeds(), self._version()
        self.document.journal.remember("saved", _fingerprint_of(seeds))
        return self.live.after_cut(lambda: self._write(seeds, version))

    def _write(self, seeds: Seeds, version: tuple[Any, ...]) -> list[Path]:
        outputs, outcome = self.outputs, self.live.outcome
        written = [outputs.seeds]
        with output_group(inputs=self._inputs):
            write_seeds(outputs.seeds, seeds)
            if outcome.result is not None:
                # A label may have been renamed or recoloured since the cut.
                objects = outcome.result.labels.counts
                labels = replace(
                    outcome.result.labels,
                    names={value: seeds.names[value] for value in objects},
                    colours={value: seeds.colours[value] for value in objects},
                )
                write_labels(outputs.labels, labels, source=self.image)
                written.append(outputs.labels)
                if outputs.mesh is not None:
                    write_mesh(outputs.mesh, extract_surface(labels))
                    written.append(outputs.mesh)
        self._saved = version
        return written

    def close(self) -> None:
        self.live.close()
        self.document.journal.close()
