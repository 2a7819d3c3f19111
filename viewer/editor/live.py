"""Keeps the cut and its surface up with the seeds, off the caller's thread. Newer work cancels older."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.energy.result import Result
from volseg.errors import VolsegError
from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.progress import Cancelled, Observer, checkpoint, observed_by
from volseg.seeds import Seeds
from volseg.segment.segmenter import Segmenter
from volseg.surface import extract_surface
from volseg.volume import LabelMap, Volume

_PREVIEW_FACES = 150_000
_log = logging.getLogger("volseg")


@dataclass(frozen=True)
class Outcome:
    """The cut of one revision of the seeds; or, without a `result`, what stands in its way."""

    revision: int
    result: Result | None = None
    notes: tuple[str, ...] = ()
    failed: bool = False


@dataclass(frozen=True)
class Preview:
    revision: int
    mesh: Mesh | None = None


def _rehearse(volume: Volume, observer: Observer, mends: bool) -> None:
    """Segment a small ball with the volume's voxel type. What goes wrong here shows again in a real cut."""
    grid = Grid.regular((1 if volume.grid.is_picture else 24, 24, 24))
    radius = np.linalg.norm(np.moveaxis(np.indices(grid.shape), 0, -1) - np.array(grid.shape) // 2, axis=-1)
    voxels = np.empty(grid.shape + volume.array.shape[3:], volume.array.dtype)
    voxels.T[:] = 100 * (radius < 7).T
    seeds = Seeds((radius < 3) + 2 * (np.abs(radius - 11) < 1), grid, background=2)
    with observed_by(observer):
        if mends:
            from volseg.segment.mending import mend_stroke

            mend_stroke(Volume(voxels, grid), (radius < 4).astype(np.uint16), np.argwhere(radius < 5), 1)
        else:
            extract_surface(Segmenter(Volume(voxels, grid)).update(seeds).labels, max_faces=200)


def _snapshot(labels: LabelMap) -> LabelMap:
    """A copy, as kernels must not see voxels change."""
    return replace(labels, array=labels.array.astype(np.uint8 if labels.array.max() < 256 else np.uint16))


class LiveCut:
    """`on_change` is called on a worker thread each time that `outcome` or `preview` is replaced."""

    def __init__(self, volume: Volume) -> None:
        self.outcome = self.last_cut = Outcome(0)
        self._deciding = threading.Lock()  # A cut that ends late must not replace a newer mask.
        self.preview = Preview(0)
        self.on_change: Callable[[], Any] = lambda: None
        self._volume, self._segmenter = volume, Segmenter(volume)
        self._observer, self._meshing = Observer(), Observer()
        # Meshing has a thread of its own, so that it never holds up the next cut.
        self._cutter, self._mesher = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def warm_up(self, mends: bool = False) -> None:
        """Load, or compile, the kernels while the user is still finding the object."""
        self._cutter.submit(copy_context().run, _rehearse, self._volume, self._observer, mends)

    def request(self, seeds: Seeds, revision: int, background: int) -> None:
        self._observer.cancelled = self._meshing.cancelled = True
        self._observer = Observer()
        self._cutter.submit(copy_context().run, self._cut, seeds, revision, background, self._observer)

    def show(self, labels: LabelMap, revision: int) -> None:
        """Take a mask as the result. Its array may change at once; a newer surface then follows this one."""
        self._observer.cancelled = True
        self._observer = Observer()
        with self._deciding:
            self.outcome = Outcome(revision, Result(labels, {}))
        self._start_mesh(self.outcome)

    def _start_mesh(self, outcome: Outcome) -> None:
        with self._deciding:
            if outcome is not self.outcome:
                return
            self._meshing.cancelled = True
            self._meshing = Observer()
            self._mesher.submit(copy_context().run, self._mesh, outcome, self._meshing)

    def after_cut(self, work: Callable[[], Any]) -> Future[Any]:
        """Run `work` straight after the last cut requested, which later requests will no longer cancel."""
        self._observer = Observer()
        return self._cutter.submit(copy_context().run, work)

    def close(self) -> None:
        self.on_change = lambda: None
        self._observer.cancelled = True
        self._cutter.shutdown()
        self._meshing.cancelled = True
        self._mesher.shutdown(cancel_futures=True)

    def _cut(self, seeds: Seeds, revision: int, background: int, observer: Observer) -> None:
        try:
            with observed_by(observer):
                checkpoint()
                outcome = self._solve(seeds, revision, background, observer)
        except Cancelled:
            return
        except Exception as error:  # Nobody awaits this thread, so the page must be told.
            if not isinstance(error, VolsegError):
                _log.exception("The cut failed")
            outcome = Outcome(revision, notes=(str(error) or type(error).__name__,), failed=True)
        with self._deciding:
            self.last_cut = outcome
            if self.outcome.revision > revision:
                return
            self.outcome = outcome
        self.on_change()
        self._start_mesh(outcome)

    def _solve(self, seeds: Seeds, revision: int, background: int, observer: Observer) -> Outcome:
        values = seeds.marks[1]
        if not (values != background).any():
            return Outcome(revision, notes=("Paint a stroke inside the object.",))
        if not (values == background).any():
            return Outcome(revision, notes=("Now choose the background, and paint around the object.",))
        result = self._segmenter.update(seeds)
        return Outcome(revision, result, tuple(observer.notes))

    def _mesh(self, outcome: Outcome, observer: Observer) -> None:
        mesh = None
        try:
            with observed_by(observer):
                checkpoint()
                if outcome.result is not None and not self._volume.grid.is_picture:
                    labels = _snapshot(outcome.result.labels)
                    mesh = extract_surface(labels, max_faces=_PREVIEW_FACES) if labels.array.any() else None
        except Cancelled:
            return
        except Exception:
            _log.exception("The surface could not be made")
        self.preview = Preview(outcome.revision, mesh)
        self.on_change()
