"""What every benchmark shares: the data folder, clocks and tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

DATA = Path(__file__).parents[2] / "shared" / "data"


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """The result of `work`, and its least wall time in seconds."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return result, min(seconds)


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float
    stdout: str

    @property
    def report(self) -> Any:
        return json.loads(self.stdout)


# A child's peak starts at its parent's size, so a small go-between starts the command and measures it.
_GO_BETWEEN = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as figures:
    print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=figures)
sys.exit(status)
"""


def run_process(*command: str | os.PathLike[str]) -> Run:
    """Wall time and peak resident memory of a command, start-up included."""
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-c", _GO_BETWEEN, figures.name, *command], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        seconds, peak = map(float, figures.read().split())
    return Run(seconds, peak / 1e9 * (1 if sys.platform == "darwin" else 1024), done.stdout)


def run_volseg(*arguments: object) -> Run:
    return run_process(Path(sys.executable).with_name("volseg"), *map(str, arguments))


def print_table(title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows as Markdown, ready for the docs."""

    def line(cells: Iterable[Any]) -> str:
        return (
            "| "
            + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
            + " |"
        )

    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [line(columns), line(["---"] * len(columns))]
    lines += [line(row.get(column, "") for column in columns) for row in rows]
    print(f"\n### {title}\n", *lines, sep="\n", flush=True)


def print_target(
    name: str, reached: float, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    met = (at_least is None or reached >= at_least) and (at_most is None or reached <= at_most)
    goal = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{'met' if met else 'MISSED'}: {name} is {reached:.3g} (target: {goal})", flush=True)


def run_parts(**parts: Callable[[], None]) -> None:
    """Run the parts of a benchmark that the command line names, or all of them."""
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"No part is called {', '.join(unknown)}. Choose from: {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        parts[name]()
