"""The cohort's table of measurements, and its page for checking by eye."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from volseg.batch.cases import MEASUREMENTS_FILE, PAGE_FILE, PREVIEW_FILE, Case
from volseg.errors import InputError, import_extra
from volseg.io.atomic import atomic_output
from volseg.io.pictures import open_picture
from volseg.io.tables import write_table
from volseg.parallel import map_threads

_THUMBNAIL = (1000, 700)


@dataclass(frozen=True)
class Outcome:
    """`measurements` has a row for each label, or one for a mesh. `corrected` lists "labels" and "mesh"."""

    case: Case
    status: Literal["done", "skipped", "failed"]
    measurements: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    corrected: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.measurements for column in row))


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _table_rows(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """The same whether a case was run now or before."""
    columns = dict.fromkeys(column for outcome in outcomes for column in outcome.columns)
    return [
        {"case": outcome.case.name, "status": "failed" if outcome.error else "ok"}
        | {column: _rounded(row.get(column)) for column in columns}
        | {"corrected": " and ".join(outcome.corrected) or None, "error": outcome.error}
        for outcome in outcomes
        for row in outcome.measurements or [{}]
    ]


def _thumbnail(outcome: Outcome) -> str | None:
    """The case's picture as base64 JPEG."""
    if outcome.error and not outcome.measurements:
        return None
    encoded = io.BytesIO()
    try:
        with open_picture(outcome.case.folder / PREVIEW_FILE) as picture:
            picture.thumbnail(_THUMBNAIL)
            picture.save(encoded, "JPEG", quality=80)
    except InputError:  # One damaged picture must not cost the cohort its page.
        return None
    return base64.b64encode(encoded.getvalue()).decode()


def _figure(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "-" if value is None else value


def write_summary(folder: Path, outcomes: Sequence[Outcome]) -> None:
    write_table(folder / MEASUREMENTS_FILE, _table_rows(outcomes))
    environment = import_extra("jinja2", "batch").Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["figure"] = _figure
    template = environment.from_string(files("volseg.batch").joinpath("page.html").read_text("utf-8"))
    failed_first = sorted(outcomes, key=lambda outcome: not outcome.error)
    page = template.stream(
        entries=zip(failed_first, map_threads(_thumbnail, failed_first), strict=True),
        total=len(outcomes),
        failed=sum(outcome.status == "failed" for outcome in outcomes),
    )
    with atomic_output(folder / PAGE_FILE) as draft:
        page.dump(str(draft), "utf-8", errors="replace")
