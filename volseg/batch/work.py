"""What a worker does with one case. The scheduler imports this module too, so the jobs load on first use."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from threadpoolctl import threadpool_limits

from volseg.batch.cases import PREVIEW_FILE, REPORT_FILE, Case
from volseg.batch.fingerprint import companion_digests, fingerprint, result_digests
from volseg.batch.outcome import Outcome
from volseg.errors import VolsegError
from volseg.io.text import read_json, write_text
from volseg.parallel import use_threads
from volseg.progress import Observer, observed_by

REPORT_VERSION = 1

# Rounded up from the peaks of real cases. The jobs still check each large allocation themselves.
_PROCESS_BYTES = 0.3e9
_BYTES_PER_SCAN_VALUE = 20
_BYTES_PER_GRID_VOXEL = 70
_BYTES_PER_VIEW = 20e6
_VIEWS_OF_VIDEO = 60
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


def _earlier_report(case: Case) -> dict[str, Any]:
    """The last run's report; empty if there is no sound one."""
    with suppress(VolsegError, OSError, LookupError, TypeError):
        if (report := read_json(case.folder / REPORT_FILE))["version"] == REPORT_VERSION:
            return report
    return {}


def _outcome(case: Case, status: Literal["done", "skipped"], report: dict[str, Any]) -> Outcome:
    fields = (report[name] for name in ("measurements", "notes", "corrected", "error"))
    return Outcome(case, "failed" if report["error"] else status, *fields)


def _earlier_outcome(case: Case, current: str) -> Outcome | None:
    """The last run's outcome, if it had the same inputs, and measured the results that are there now."""
    report = _earlier_report(case)
    with suppress(OSError, LookupError, TypeError):
        companions = report["companions"]
        if (
            report["fingerprint"] == current
            and report["measured"] == result_digests(case)
            and (case.folder / PREVIEW_FILE).stat().st_size
            and companions == companion_digests(case, (case.folder / name for name in companions))
        ):
            return _outcome(case, "skipped", report)
    return None


def _estimate_memory(case: Case) -> float:
    from volseg.io.formats import PICTURE_SUFFIXES
    from volseg.io.inputs import has_suffix
    from volseg.io.volumes import value_count

    if not case.is_reconstruction:
        images = [case.inputs[column] for column in case.image_columns] or [case.inputs["labels"]]
        return _PROCESS_BYTES + _BYTES_PER_SCAN_VALUE * sum(map(value_count, images))
    pictures = case.inputs.get("images", case.inputs["views"]).rglob("*")
    views = sum(has_suffix(path, *PICTURE_SUFFIXES) for path in pictures) or _VIEWS_OF_VIDEO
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


def run_case(plan: Plan, threads: int) -> Outcome:
    """Run the case. Its report is written last, and names the results that it describes by their digests."""
    from volseg.batch.results import make_results

    case = plan.case
    case.folder.mkdir(parents=True, exist_ok=True)
    for draft in case.folder.glob(".volseg-*"):  # Left by a worker that was killed while writing.
        shutil.rmtree(draft, ignore_errors=True)
    with (
        use_threads(threads),
        threadpool_limits(threads),
        observed_by(Observer()) as observer,
        TemporaryDirectory(prefix=".volseg-", dir=case.folder) as drafts,
    ):
        results, files_read = make_results(case, _earlier_report(case), Path(drafts))
    notes = [text for text in dict.fromkeys(observer.notes) if not text.startswith("Compiling")]
    report = {
        "version": REPORT_VERSION,
        "case": case.name,
        "options": case.options,
        **results,
        "seconds": observer.seconds,
        "notes": notes,
        "fingerprint": plan.fingerprint,
        "companions": companion_digests(case, files_read),
    }
    write_text(case.folder / REPORT_FILE, json.dumps(report, indent=2))
    return _outcome(case, "done", report)
