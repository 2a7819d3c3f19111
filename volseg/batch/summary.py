"""Sums up a cohort: its flags, its table of measurements, its page and the editor's list."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from volseg.batch.cases import MEASUREMENTS_FILE, PAGE_FILE
from volseg.batch.editing import write_review_list
from volseg.batch.flags import find_flags, label_key
from volseg.batch.outcome import Outcome
from volseg.batch.page import write_page
from volseg.io.tables import write_table


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _flags_of(outcome: Outcome, row: dict[str, Any]) -> str | None:
    """The label's own flags, and those that have no row."""
    others = {label_key(each) for each in outcome.measurements} - {label_key(row)}
    return "; ".join(flag.reason for flag in outcome.flags if flag.label not in others) or None


def _table_rows(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """The same whether a case was run now or before."""
    columns = dict.fromkeys(column for outcome in outcomes for row in outcome.measurements for column in row)
    return [
        {"case": outcome.case.name, "status": "failed" if outcome.error else "ok"}
        | {column: _rounded(row.get(column)) for column in columns}
        | {"corrected": " and ".join(outcome.corrected) or None, "error": outcome.error}
        | {"flags": _flags_of(outcome, row) if outcome.flags else None}
        for outcome in outcomes
        for row in outcome.measurements or [{}]
    ]


def _urgency(outcome: Outcome) -> tuple[Any, ...]:
    # Many slight flags, as a case of a hundred labels gathers, must not outweigh a grave one.
    severity = sum(flag.severity / 2**rank for rank, flag in enumerate(outcome.flags[:8]))
    return bool(outcome.error), outcome.is_waiting, severity, bool(outcome.corrected)


def write_summary(folder: Path, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Gives the outcomes with their flags, the most urgent first."""
    flags = find_flags([outcome.measurements if outcome.has_result else None for outcome in outcomes])
    flagged = [replace(outcome, flags=own) for outcome, own in zip(outcomes, flags, strict=True)]
    write_table(folder / MEASUREMENTS_FILE, _table_rows(flagged))
    flagged.sort(key=_urgency, reverse=True)
    write_page(folder / PAGE_FILE, flagged)
    write_review_list(folder, ((each.case, each.reasons, each.is_waiting) for each in flagged))
    return flagged
