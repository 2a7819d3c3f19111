"""An image with its strokes and their live result. The browser page and napari are both shells over it."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.seeds import Seeds
from volseg.viewer.editor.document import Document, Slice
from volseg.viewer.editor.journal import Journal
from volseg.viewer.editor.live import LiveCut
from volseg.volume import LabelMap, Volume

_BYTES_PER_VOXEL = 12  # The strokes and the mask, copies of them for two cuts or tools, and two results.


def require_room(grid: Grid, name: object) -> None:
    require_memory(_BYTES_PER_VOXEL * grid.size, f"Editing {name}", "Crop the image first.")


class Workbench:
    """A shell changes `document`, calls `update_cut`, and shows what `live` holds."""

    def __init__(self, volume: Volume, journal: Journal) -> None:
        self.volume, self._journal = volume, journal
        self.document = Document(volume.grid, journal)
        self.live = LiveCut(volume)
        self._requested = 0

    def update_cut(self) -> None:
        """Bring the result and its surface up with the document, if that has changed."""
        document = self.document
        if self._requested != document.revision:
            self._requested = document.revision
            if document.has_mask:
                labels = LabelMap(document.mask, self.volume.grid, *document.names_and_colours())
                self.live.show(labels, document.revision)
            else:
                self.live.request(document.seeds(), document.revision, document.background)

    def warm_up(self) -> None:
        """Load, or compile, the kernels that the first stroke will need."""
        if self.document.revision == 0 or self.document.has_mask:
            self.live.warm_up(self.document.has_mask)

    def _after_result(self, work: Callable[[LabelMap | None], Any]) -> Future[Any]:
        """Run `work` off this thread, on the labels of the document as it is now; `None` if it gives none."""
        self.update_cut()
        document = self.document
        mask, revision = document.masked() if document.has_mask else None, document.revision

        def run() -> Any:
            cut = self.live.last_cut
            return work(mask or (cut.result.labels if cut.result and cut.revision == revision else None))

        return self.live.after_cut(run)

    def with_labels(self, tool: Callable[[LabelMap], Any]) -> Future[Any]:
        """What a tool makes of the present labels, which are empty while the strokes give none."""
        grid, legend = self.volume.grid, self.document.names_and_colours()
        return self._after_result(
            lambda found: tool(
                LabelMap(np.zeros(grid.shape, np.uint8) if found is None else found.array, grid, *legend)
            )
        )

    def mend(self, stroke: np.ndarray, value: int) -> np.ndarray:
        """The voxels of the mask that a stroke (n, 3) moves to its label. It overrules no earlier stroke."""
        from volseg.segment.mending import mend_stroke

        document, label = self.document, self.document.in_mask(value)
        voxels, values = Seeds(document.array, self.volume.grid).marks
        held = document.mask[tuple(voxels.T)]
        is_kept = (held != label) & (held == np.where(values == document.background, 0, values))
        return mend_stroke(self.volume, document.mask, stroke, label, voxels[is_kept])

    def corrects(self, stroke: np.ndarray, value: int, place: Slice | None) -> bool:
        """Whether a stroke (n, 3) on the slice `place` is to change the cut near it only."""
        from volseg.segment.mending import is_correction

        document, shown = self.document, self.live.outcome.result
        if value == 0 or shown is None or place is None or not document.is_past_first_strokes(place):
            return False
        return is_correction(shown.labels.array, stroke, 0 if value == document.background else value)

    def close(self) -> None:
        self.live.close()
        self._journal.close()
