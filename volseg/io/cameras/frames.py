"""What every camera format is read into, and the parsing that they share."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from volseg.camera import Camera
from volseg.errors import InputError, TooLargeError, VolsegError
from volseg.io.inputs import input_path
from volseg.io.text import read_text
from volseg.progress import note

MAX_FRAMES = 10_000
MAX_FILE_BYTES = 16 * 2**20
UNSIZED = (2, 2)  # A camera's width and height until its picture is known.

_WORD = re.compile(r"""[^\s,;\[\]"']+""")


@dataclass(frozen=True)
class Frame:
    """One entry of a camera file.

    `key` is its picture's path as the file spells it, or its number. `adapt` completes a camera that has
    just been given its picture's size.
    """

    key: str | int
    camera: Camera
    mask: str | None = None
    adapt: Callable[[Camera], Camera] | None = None


@dataclass(frozen=True)
class Calibration:
    """`by_position` means that the frames' numbers only count them, and need not be the pictures'.

    With `as_text`, they follow the pictures' names sorted as text, so that 10 comes before 2.
    """

    frames: list[Frame]
    by_position: bool = False
    as_text: bool = False


@dataclass(frozen=True)
class Row:
    """A line of text as its leading words, and the numbers that follow them."""

    line: int
    label: str
    numbers: list[float]


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Name `place` in any complaint about the input that does not already."""
    try:
        yield
    except VolsegError as error:
        if str(place) in str(error):
            raise
        raise type(error)(f"{place}: {error}") from error


def admit(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    """Register a camera file as an input, unless it is too large to be one."""
    if (size := input_path(path).stat().st_size) > max_bytes:
        raise TooLargeError(
            f"{path} is {size / 2**20:,.0f} MiB, and the limit for such a file is {max_bytes // 2**20} MiB."
        )


def check_count(count: int) -> None:
    if count > MAX_FRAMES:
        raise TooLargeError(f"It lists {count:,} cameras, and the limit is {MAX_FRAMES:,}. Keep a subset.")


def check_stated_count(path: Path, stated: int, found: int) -> None:
    """People delete a bad view's line and leave the count. A file that was cut off ends within a line."""
    if stated > found and not path.read_bytes().endswith((b"\n", b"\r")):
        raise InputError(
            f"{path} announces {stated} cameras, and breaks off after {found}. "
            "Copy it again or, if you removed the others, correct the count."
        )
    if stated != found:
        note(f"{path} announces {stated} cameras, but holds {found}.")


def digit_runs(name: str) -> list[int]:
    return [int(run) for run in re.findall(r"[0-9]{1,30}", name)]


def name_pattern(file: Path) -> str:
    """What the names of a numbered series share."""
    return re.sub(r"[0-9]+", "0", file.name.lower())


def numbered_like(path: Path) -> list[Path]:
    """`path`, and the files beside it whose names differ only in their numbers."""
    files = sorted(file for file in path.parent.iterdir() if name_pattern(file) == name_pattern(path))
    check_count(len(files))
    return files


def serial_numbers(names: Sequence[str]) -> list[int | None]:
    """The number in each name: the run of digits that best tells the names apart, counted from the end."""
    runs = [digit_runs(name)[::-1] for name in names]
    columns = [[own[place] if place < len(own) else None for own in runs] for place in range(4)]
    return max(columns, key=lambda column: len(set(column) - {None}))


def read_rows(path: Path) -> list[Row]:
    """The lines that hold anything, split at spaces, commas or semicolons. `#` starts a line of comment."""
    admit(path)
    lines = [(number, text.strip()) for number, text in enumerate(read_text(path).splitlines(), 1)]
    filled = [(number, text) for number, text in lines if _WORD.search(text) and not text.startswith("#")]
    check_count(len(filled) - 10)  # A few lines may be headings.
    return [_parse_row(*line) for line in filled]


def table_rows(path: Path, widths: tuple[int, ...], layout: str) -> list[Row]:
    """The rows of a table below any heading, each of which must hold one of `widths` numbers."""
    rows = read_rows(path)
    # A heading may mention a count or a date, but it does not hold most of a row's numbers.
    counts = [len(re.findall(r"(?<!\w)\d", row.label)) + len(row.numbers) for row in rows]
    first = next((at for at, count in enumerate(counts) if count > min(widths) // 2 + 2), None)
    if first is None:
        raise InputError(f"{path} lists no cameras. Each line should hold {layout}.")
    for row in rows[first:]:
        if len(row.numbers) not in widths:
            raise InputError(
                f"{path}, line {row.line}: found {len(row.numbers)} numbers"
                f"{f' after {row.label[-30:]!r}' if row.label else ''}, but it should hold {layout}. "
                "Decimals take a point, not a comma."
            )
    return rows[first:]


def all_numbers(rows: list[Row]) -> np.ndarray:
    """The numbers of a file of matrices, but for any that end a title such as "Camera 7"."""
    kept = [row for row in rows if not row.label or row.label.endswith(("=", ":")) or len(row.numbers) > 3]
    return np.array(
        [number for row in kept if len(row.numbers) > 1 or not row.label for number in row.numbers]
    )


def _parse_row(line: int, text: str) -> Row:
    words = list(_WORD.finditer(text))
    numbers: list[float] = []
    while words:
        try:
            numbers.append(float(words[-1].group().replace("\N{MINUS SIGN}", "-").replace("_", "!")))
        except ValueError:
            break
        words.pop()
    return Row(line, text[words[0].start() : words[-1].end()] if words else "", numbers[::-1])
