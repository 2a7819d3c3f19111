"""A table's columns are the keywords of the job functions, and a cell is read by its keyword's annotation."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from volseg.errors import InputError
from volseg.io.tables import Row

Job = Literal["segment", "clean", "measure", "reconstruct"]

_FUNCTIONS: dict[Job, tuple[str, ...]] = {
    "segment": ("jobs.segment:segment_files",),
    "clean": ("jobs.clean:clean_file",),
    "measure": ("jobs.measure:measure_files",),
    "reconstruct": ("jobs.reconstruct:reconstruct_files", "io.views:read_views"),
}
# The batch names the outputs itself, and a cell can hold no array or record.
_NO_COLUMNS = re.compile(
    "mesh|preview|measurements|save_.*|keep_cameras|image|features|tuning|seeds|scheduler"
)
_COLUMN_OF = {"level": "threshold", "only": "label", "from_": "from"}
_NAMES = ("background", "label", "series")  # Their letter case is kept, and they are never files.
_TRUTH_VALUES = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)


def path_in(cell: str, base: Path) -> Path:
    # Tables made on Windows part their folders with backslashes.
    return base / Path(cell.replace("\\", "/")).expanduser()


def _whole(row: Row, column: str) -> int:
    # "5.000" is five in some countries and five thousand in others.
    if re.search(r"[.,]\d{3}$", row[column]) or (value := row.number(column)) % 1:
        raise InputError(f"{row.place}: {column} must be a whole number, in digits only, not {row[column]}.")
    return int(value)


def _flag(row: Row, column: str) -> bool:
    if (text := row[column].casefold()) not in _TRUTH_VALUES:
        raise InputError(f'{row.place}: {column} is "{row[column]}". Write yes or no.')
    return _TRUTH_VALUES[text]


def _numbers(row: Row, column: str) -> list[float]:
    """Commas part the numbers, unless something else does."""
    parts = re.split(r",?[\sxX;]+", text := row[column])
    if len(parts) == 1 and re.fullmatch(r"-?\d+,\d+", text):
        raise InputError(
            f'{row.place}: in {column}, "{text}" may be one number or two. '
            f"Write {text.replace(',', '.')} or {text.replace(',', ' ')}."
        )
    parts = text.split(",") if len(parts) == 1 else parts
    return [Row([(column, part)], row.place, ";").number(column) for part in parts]


def _spacing(row: Row, column: str) -> list[float]:
    """X, Y, Z in the cell, and z, y, x in the result."""
    steps = [row.number(column)] if re.fullmatch(r"\d+,\d+", row[column]) else _numbers(row, column)
    if len(steps) not in (1, 3):
        raise InputError(f"{row.place}: write {column} as three numbers, as in 0.8 x 0.8 x 2.5.")
    return (steps * 3)[2::-1]


def _level(row: Row, column: str) -> Any:
    if row[column].isalpha():
        return row[column].casefold()
    values = _numbers(row, column)
    return values[0] if len(values) == 1 else tuple(values)


def _points(row: Row, column: str) -> list[tuple[float, float]]:
    """X, Y in the cell, and y, x in the result."""
    values = _numbers(Row([(column, row[column].replace(",", " "))], row.place), column)
    if len(values) % 2:
        raise InputError(f"{row.place}: write {column} as pairs of numbers, as in 10,20 35,20 30,48.")
    return list(zip(values[1::2], values[::2], strict=True))


_Parser = Callable[[Row, str], Any]
_BY_COLUMN: dict[str, _Parser] = {"spacing": _spacing, "threshold": _level, "points": _points}
# The first pattern that an annotation holds counts. A method's untyped inputs are images.
_BY_ANNOTATION: dict[str, _Parser | Literal["file", "texts", "text"]] = {
    r"PathLike|^(typing\.)?Any$": "file",
    r"ArrayLike|_SupportsArray|Sequence\[(float|int|typing\.Any)": _numbers,
    r"Sequence\[str": "texts",
    r"\bstr\b|Literal": "text",
    r"\bbool\b": _flag,
    r"\bfloat\b": Row.number,
    r"\bint\b": _whole,
}


@dataclass(frozen=True)
class Column:
    keyword: str
    form: _Parser | Literal["file", "texts", "text"]

    def parse(self, row: Row, column: str, base: Path) -> Any:
        """A `Path` for an input file, and otherwise a plain value."""

        def text(cell: str) -> str:
            if column in _NAMES:
                return cell
            return (
                str(path) if len(cell) < 200 and (path := path_in(cell, base)).is_file() else cell.casefold()
            )

        if self.form == "file":
            return path_in(row[column], base)
        if self.form == "texts":
            return [text(part.strip()) for part in row[column].split(";") if part.strip()]
        # A leading apostrophe keeps a spreadsheet from taking "-300 200" for a formula.
        cell = row[column].removeprefix("'")
        if self.form == "text":
            return text(cell)
        row[column] = cell
        return self.form(row, column)


def _parameters(job: Job) -> Iterator[inspect.Parameter]:
    for name in _FUNCTIONS[job]:
        parameters = inspect.signature(pkgutil.resolve_name(f"volseg.{name}")).parameters.values()
        yield from (each for each in parameters if each.kind == each.KEYWORD_ONLY)
    if job == "segment":
        from volseg.jobs.segment import method_parameters

        yield from method_parameters()


@cache
def columns_of(job: Job) -> dict[str, Column]:
    """The job's options, by their names on the command line."""
    columns: dict[str, Column] = {}
    for parameter in _parameters(job):
        name, annotation = _COLUMN_OF.get(parameter.name, parameter.name), str(parameter.annotation)
        forms = (form for pattern, form in _BY_ANNOTATION.items() if re.search(pattern, annotation))
        if not _NO_COLUMNS.fullmatch(name) and (form := _BY_COLUMN.get(name) or next(forms, None)):
            columns.setdefault(name, Column(parameter.name, form))
        if "Literal[False]" in annotation:
            columns[f"no_{name}"] = Column(
                parameter.name, lambda row, column: False if _flag(row, column) else None
            )
    return columns
