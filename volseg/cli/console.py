"""What a command shows: progress and notes on stderr, and its report on stdout."""

import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from volseg.parallel import use_threads
from volseg.progress import Observer, observed_by

_MOST_RICH_ROWS = 200  # Rich takes seconds to lay out a thousand.


def printable(text: str) -> str:
    """`text` without the control characters by which a name could drive the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def time_left(spent: float, done: int, total: int | None) -> str:
    """For a stage that has taken `spent` seconds. Empty until that is long enough to judge by."""
    if not total or not 0 < done < total or spent < 0.5:
        return ""
    seconds = math.ceil(spent * (total - done) / done)
    return f"{seconds} s left" if seconds < 120 else f"{round(seconds / 60)} min left"


class _TerminalObserver(Observer):
    def __init__(self, bar: Progress) -> None:
        super().__init__()
        self._bar = bar
        self._task = bar.add_task("starting", total=None, left="")
        self._started: dict[str, float] = {}

    def on_note(self, text: str) -> None:
        self._bar.console.print(Text(printable(text)), soft_wrap=True)

    def on_progress(self, stage: str, done: int, total: int | None) -> None:
        # Rich reads a total of None as "unchanged", so a stage of unknown length is set directly.
        self._bar.tasks[0].total = total
        if done == 0:
            self._started[stage] = time.monotonic()
        left = time_left(time.monotonic() - self._started.get(stage, time.monotonic()), done, total)
        self._bar.tasks[0].finished_time = None  # Or the clock would stop with the first stage.
        self._bar.update(self._task, description=printable(stage), completed=done, left=left)


@contextmanager
def running(threads: int | None = None) -> Iterator[Observer]:
    """Run a command's work on `threads`, showing its progress. The observer holds its notes and times."""
    if threads is not None:  # OpenCV reads this when it is first imported, which is later than now.
        os.environ["OPENCV_FOR_THREADS_NUM"] = str(threads)
    console = Console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[left]}"),
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bar, use_threads(threads), observed_by(_TerminalObserver(bar)) as observer:
        yield observer


def _heading(key: str) -> Text:
    return Text(printable(key.replace("_", " ") if key.isidentifier() else key))  # Some are file names.


def _cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{_heading(str(key))} {_cell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "-" if value is None else printable(str(value))


def _print_table(console: Console, title: str, rows: list[Mapping[str, Any]]) -> None:
    headings = [_heading(column) for column in rows[0]]
    cells = [[_cell(row.get(column)) for column in rows[0]] for row in rows]
    if len(rows) > _MOST_RICH_ROWS:
        lines = [list(map(str, headings)), *cells]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print(_heading(title), *("  ".join(map(str.ljust, line, widths)) for line in lines), sep="\n")
        return
    table = Table(box=box.SIMPLE_HEAD, title=_heading(title), title_justify="left", title_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for line in cells:
        table.add_row(*map(Text, line))
    console.print(table)


def print_report(report: Mapping[str, Any], as_json: bool, observer: Observer | None = None) -> None:
    """Print a report of plain values. A list of mappings becomes a table; `observer` adds notes and times."""
    if observer is not None:
        seconds = {name: round(spent, 3) for name, spent in observer.seconds.items()}
        report = {**report, "seconds": seconds, "notes": observer.notes}
    if as_json:
        print(json.dumps(report, indent=2))
        return
    console, facts = Console(), []
    for key, value in report.items():
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            _print_table(console, key, value)
        elif key != "notes" and value not in (None, [], {}):  # Notes were shown as they came.
            facts.append((str(_heading(key)), _cell(value)))
    width = max((len(heading) for heading, _ in facts), default=0) + 2
    for heading, text in facts:  # The terminal wraps these, so that paths and commands can be copied whole.
        console.print(Text.assemble((heading.ljust(width), "bold"), text), soft_wrap=True)
