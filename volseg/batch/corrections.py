"""Tells the results that a batch wrote from those that a person has changed, and replaces only the former."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from volseg.batch.cases import REPORT_FILE, STRUCTURES_FILE, Case
from volseg.batch.fingerprint import digest
from volseg.errors import VolsegError
from volseg.io.atomic import atomic_output, output_group
from volseg.io.labels import read_labels
from volseg.io.meshes import read_mesh
from volseg.io.text import write_text
from volseg.metrics import measure_labels
from volseg.progress import Observer, observed_by
from volseg.surface import extract_surface

# The digests of the batch's own files. They stand apart from the report, which people delete to force a run.
_RECORD_FILE = ".written"
_OUTDATED = ("mesh.*", "automatic*_*", STRUCTURES_FILE)


def _area(row: Mapping[str, Any]) -> float:
    return row["area_mm2" if "area_mm2" in row else "area_px2"]


def _unchanged_by_figures(case: Case, report: Mapping[str, Any]) -> Iterator[Path]:
    """The results that still fit a report without digests, as release 0.1.1 wrote them."""
    job, mesh = report["job"], None
    with suppress(VolsegError, OSError):
        if b"volseg" in case.mesh_path.read_bytes()[:80]:
            mesh = read_mesh(case.mesh_path)  # Other programs write a header of their own.
    area = job["area"] if case.is_reconstruction else sum(map(_area, job["labels"]))
    if (
        mesh
        and np.isclose(mesh.area, area, rtol=1e-5)
        and len(mesh.faces) == job.get("faces", len(mesh.faces))
    ):
        yield case.mesh_path
    else:
        mesh = None
    if case.is_reconstruction:
        return
    labels = read_labels(case.labels_path)
    surface = extract_surface(labels, max_faces=report["options"].get("max_faces"))
    if mesh is None:  # The figures alone would miss a piece that was only moved.
        in_place = case.labels_path.stat().st_mtime <= (case.folder / REPORT_FILE).stat().st_mtime
    else:
        found, expected = (each.vertices[each.faces] for each in (mesh, surface))
        in_place = found.shape == expected.shape and np.allclose(found, expected, atol=1e-3)
    figures, reported = (
        [(row["label"], row["name"], row["voxels"], f"{_area(row):.7g}") for row in rows]
        for rows in (measure_labels(labels, surface), job["labels"])
    )
    if in_place and figures == reported:
        yield case.labels_path


def _same_labels(first: Path, second: Path) -> bool:
    a, b = read_labels(first), read_labels(second)
    same_legend = (a.names, a.colours) == (b.names, b.colours)
    return same_legend and a.grid.matches(b.grid) and np.array_equal(a.array, b.array)


class Ownership:
    """A case's folder. A file there counts as corrected unless it can be shown to be the batch's own."""

    def __init__(self, case: Case, report: Mapping[str, Any]) -> None:
        self._case, self._record = case, case.folder / _RECORD_FILE
        self._own: set[str | None] = set(report.get("written", {}).values())
        with suppress(FileNotFoundError):
            self._own.update(self._record.read_text(errors="replace").split())
        if not self._own:
            with suppress(VolsegError, OSError, LookupError, TypeError), observed_by(Observer()):
                for path in _unchanged_by_figures(case, report):
                    self._own.add(digest(path))

    def adopt_if_same(self, path: Path, draft: Path) -> None:
        """Count `path` as the batch's own if it holds what `draft` does."""
        if (
            draft.exists()
            and self.is_corrected(path)
            and (
                digest(path) == digest(draft)
                or (path == self._case.labels_path and _same_labels(path, draft))
            )
        ):
            self._own.add(digest(path))

    def is_corrected(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size > 0 and digest(path) not in self._own

    def place_for(self, path: Path) -> Path:
        """`path`, or if that was corrected, the first name beside it that was not."""
        spares = (path.with_name(f"automatic{n if n > 1 else ''}_{path.name}") for n in count(1))
        return (
            next(spare for spare in spares if not self.is_corrected(spare))
            if self.is_corrected(path)
            else path
        )

    def store(self, drafts: Mapping[Path, Path], inputs: list[Path]) -> dict[str, str | None]:
        """Copy each draft to its key, delete the batch's outdated files, and give the new digests by name."""
        written = {path.name: digest(draft) for path, draft in drafts.items()}
        self._write_record({*self._own, *written.values()})  # True wherever a crash stops the moves.
        with output_group(drafts, inputs):
            for path, draft in drafts.items():
                with atomic_output(path) as target:
                    shutil.copyfile(draft, target)
        for path in {path for pattern in _OUTDATED for path in self._case.folder.glob(pattern)} - {
            *drafts,
            *inputs,
        }:
            if digest(path) in self._own:
                path.unlink()
        self._write_record(set(written.values()))
        return written

    def _write_record(self, digests: set[str | None]) -> None:
        write_text(self._record, "".join(f"{each}\n" for each in sorted(filter(None, digests))))
