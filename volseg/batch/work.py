"""What a worker does with one case. The scheduler imports this module too, so the jobs load on first use."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from volseg.batch.cases import LABELS_FILE, PREVIEW_FILE, REPORT_FILE, Case
from volseg.batch.fingerprint import companion_digests, fingerprint
from volseg.batch.summary import Outcome
from volseg.errors import VolsegError
from volseg.io.atomic import output_group
from volseg.io.text import read_json, write_text
from volseg.parallel import use_threads
from volseg.progress import Observer, observed_by

REPORT_VERSION = 1

# Rounded up from the peaks of real cases. The jobs still check each large allocation themselves.
_PROCESS_BYTES = 0.3e9
_BYTES_PER_SCAN_VALUE = 20
_BYTES_PER_GRID_VOXEL = 70
_BYTES_PER_VIEW = 20e6
_RECONSTRUCTION_FIGURES = ("views", "volume", "area", "unseen_share", "median_overlap")
# These libraries size their own thread pools when they load.
_THREAD_VARIABLES = ("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "OPENCV_FOR_THREADS_NUM")


@dataclass(frozen=True)
class Plan:
    """A case that has to run, and the bytes that it is expected to take."""

    case: Case
    fingerprint: str
    memory: float


def describe_failure(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "Memory ran out. Use fewer workers, or crop the input."
    return str(error) if isinstance(error, VolsegError | OSError) else f"{type(error).__name__}: {error}"


def _earlier_outcome(case: Case, current: str) -> Outcome | None:
    """The last run's outcome, if it finished and had the same inputs."""
    with suppress(
        VolsegError, OSError, LookupError, TypeError
    ):  # Without a sound report, the case runs again.
        report = read_json(case.folder / REPORT_FILE)
        companions = report["companions"]
        if (
            (report["version"], report["fingerprint"]) == (REPORT_VERSION, current)
            and all(path.stat().st_size for path in case.results)
            and companions == companion_digests(case, (case.folder / name for name in companions))
        ):
            return Outcome(case, "skipped", report["measurements"], report["notes"])
    return None


def _estimate_memory(case: Case) -> float:
    from volseg.io.formats import PICTURE_SUFFIXES
    from volseg.io.inputs import has_suffix
    from volseg.io.volumes import value_count

    if not case.is_reconstruction:
        return _PROCESS_BYTES + _BYTES_PER_SCAN_VALUE * value_count(case.inputs["image"])
    pictures = case.inputs.get("images", case.inputs["views"]).rglob("*")
    views = sum(has_suffix(path, *PICTURE_SUFFIXES) for path in pictures)
    return (
        _PROCESS_BYTES
        + _BYTES_PER_VIEW * views
        + _BYTES_PER_GRID_VOXEL * case.options.get("resolution", 256) ** 3
    )


def survey_case(case: Case, threads: int) -> Plan | Outcome:
    """A plan for the case; or its outcome, if it is unchanged."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    current = fingerprint(case)
    if earlier := _earlier_outcome(case, current):
        return earlier
    with observed_by(Observer()):  # The run itself repeats any notes.
        return Plan(case, current, _estimate_memory(case))


def _segment(case: Case) -> dict[str, Any]:
    from volseg.jobs.segment import segment_files

    image, seeds, labels = case.inputs["image"], case.inputs["seeds"], case.folder / LABELS_FILE
    options = {column: value for column, value in case.options.items() if column != "pair"}
    return segment_files(
        image, seeds, labels, mesh=case.mesh_path, preview=case.folder / PREVIEW_FILE, **options
    )


def _reconstruct(case: Case) -> dict[str, Any]:
    from volseg.jobs.reconstruct import reconstruct_files

    folders: dict[str, Any] = {
        column: case.inputs[column] for column in ("images", "masks") if column in case.inputs
    }
    preview = case.folder / PREVIEW_FILE
    return reconstruct_files(case.inputs["views"], case.mesh_path, preview=preview, **folders, **case.options)


def _read_truth(case: Case) -> Any:
    from volseg.io.labels import read_labels
    from volseg.io.meshes import read_mesh

    if "truth" not in case.inputs:
        return None
    return (read_mesh if case.is_reconstruction else read_labels)(case.inputs["truth"])


def _measurements(case: Case, report: dict[str, Any], truth: Any) -> list[dict[str, Any]]:
    """A row for each label, or one for a reconstruction, with its scores if there is a truth."""
    from volseg.io.labels import read_labels
    from volseg.io.meshes import read_mesh
    from volseg.metrics import compare_labels, compare_meshes

    if case.is_reconstruction:
        scores = compare_meshes(read_mesh(case.mesh_path), truth) if truth else {}
        return [{figure: report[figure] for figure in _RECONSTRUCTION_FIGURES} | scores]
    rows = (
        compare_labels(read_labels(case.folder / LABELS_FILE), truth, pairs=case.options.get("pair"))
        if truth
        else []
    )
    by_label = {row["label"]: row for row in rows}
    return [row | by_label.get(row["label"], {}) for row in report["labels"]]


def run_case(plan: Plan, threads: int) -> Outcome:
    """Run the case. Its report is removed first and written last, so it stands only beside whole results."""
    case = plan.case
    (case.folder / REPORT_FILE).unlink(missing_ok=True)
    for draft in case.folder.glob(".volseg-*"):  # Left by a worker that was killed while writing.
        shutil.rmtree(draft, ignore_errors=True)
    with use_threads(threads), threadpool_limits(threads), observed_by(Observer()) as observer:
        with output_group(case.results, case.inputs.values()) as files_read:
            truth = _read_truth(case)
            job = _reconstruct(case) if case.is_reconstruction else _segment(case)
        measurements = _measurements(case, job, truth)
    notes = [text for text in observer.notes if not text.startswith("Compiling")]
    report = {
        "version": REPORT_VERSION,
        "case": case.name,
        "options": case.options,
        "measurements": measurements,
        "job": job,
        "seconds": observer.seconds,
        "notes": notes,
        "fingerprint": plan.fingerprint,
        "companions": companion_digests(case, files_read),
    }
    write_text(case.folder / REPORT_FILE, json.dumps(report, indent=2))
    return Outcome(case, "done", measurements, notes)
