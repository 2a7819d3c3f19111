"""The table of cases: one segmentation or reconstruction a row."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from volseg.errors import InputError, TooLargeError
from volseg.io.tables import Row, read_table
from volseg.progress import note

MEASUREMENTS_FILE, PAGE_FILE = "measurements.csv", "index.html"
REPORT_FILE, LABELS_FILE, PREVIEW_FILE = "report.json", "labels.nii.gz", "preview.jpg"
MAX_CASES = 100_000

_MAX_NAME_BYTES = 200
# What cannot be a plain folder's name on Linux, macOS or Windows.
_UNSAFE_NAME = re.compile(
    r'^\.|\.$|[/\\:*?"<>|\x00-\x1f]|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE
)
_TRUTH_VALUES = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)


def _whole(row: Row, column: str) -> int:
    # "5.000" is five in some countries and five thousand in others.
    if re.search(r"[.,]\d{3}$", row[column]) or (value := row.number(column)) % 1:
        raise InputError(f"{row.place}: {column} must be a whole number, in digits only, not {row[column]}.")
    return int(value)


def _flag(row: Row, column: str) -> bool:
    if (text := row[column].casefold()) not in _TRUTH_VALUES:
        raise InputError(f'{row.place}: {column} is "{row[column]}". Write yes or no.')
    return _TRUTH_VALUES[text]


def _word(row: Row, column: str) -> str:
    return row[column].casefold()


def _pairs(row: Row, column: str) -> dict[int, list[int]]:
    from volseg.metrics import parse_pairs

    return parse_pairs(row[column])


def _spacing(row: Row, column: str) -> list[float]:
    """X, Y, Z in the cell, and z, y, x in the result."""
    steps = [
        Row([(column, part)], row.place, ";").number(column) for part in re.split(r",?[\sxX;]+", row[column])
    ]
    if len(steps) not in (1, 3):
        raise InputError(f"{row.place}: write {column} as three numbers, as in 0.8 x 0.8 x 2.5.")
    return (steps * 3)[2::-1]


_Parser = Callable[[Row, str], Any]
_SEGMENT_FILES, _RECONSTRUCT_FILES = ("image", "seeds", "truth"), ("views", "images", "masks", "truth")
_SEGMENT_OPTIONS: dict[str, _Parser] = {
    "background": Row.__getitem__,
    "connectivity": _whole,
    "solver": _word,
    "series": Row.__getitem__,
    "frame": _whole,
    "spacing": _spacing,
    "max_faces": _whole,
    "space": _word,
    "pair": _pairs,
}
_RECONSTRUCT_OPTIONS: dict[str, _Parser] = {"resolution": _whole, "hull_only": _flag, "connectivity": _whole}
_KNOWN_COLUMNS = {*_SEGMENT_FILES, *_RECONSTRUCT_FILES, *_SEGMENT_OPTIONS, *_RECONSTRUCT_OPTIONS}


@dataclass(frozen=True)
class Case:
    """`inputs` and `options` are keyed by column. `problem` says why a row cannot be run."""

    name: str
    folder: Path
    inputs: Mapping[str, Path] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None

    @property
    def is_reconstruction(self) -> bool:
        return "views" in self.inputs

    @property
    def mesh_path(self) -> Path:
        return self.folder / ("mesh.ply" if self.is_reconstruction else "mesh.stl")

    @property
    def labels_path(self) -> Path:
        return self.folder / LABELS_FILE

    @property
    def correctable(self) -> dict[str, Path]:
        """The results that a person may correct, by kind."""
        return ({} if self.is_reconstruction else {"labels": self.labels_path}) | {"mesh": self.mesh_path}


def _case_folder(row: Row, output: Path) -> Path:
    name = row["case"]
    if not name:
        raise InputError(f"{row.place}: the case has no name. Give it one, or remove the row.")
    reserved = name.casefold() in (MEASUREMENTS_FILE, PAGE_FILE)
    if reserved or _UNSAFE_NAME.search(name) or len(name.encode()) > _MAX_NAME_BYTES:
        raise InputError(
            f'{row.place}: "{name[:60]}" cannot name a folder. Use letters, digits, spaces, - and _.'
        )
    if (output / name).is_symlink():
        raise InputError(
            f"{row.place}: {output / name} is a link, which could lead outside the folder. Remove it."
        )
    return output / name


def _input_paths(row: Row, base: Path) -> dict[str, Path]:
    # Tables made on Windows part their folders with backslashes.
    cells = {column: row.get(column, "") for column in (*_SEGMENT_FILES, *_RECONSTRUCT_FILES)}
    return {
        column: base / Path(cell.replace("\\", "/")).expanduser() for column, cell in cells.items() if cell
    }


def _options(row: Row, inputs: Mapping[str, Path]) -> dict[str, Any]:
    if ("views" in inputs) == ("image" in inputs) or ("image" in inputs) != ("seeds" in inputs):
        raise InputError(f"{row.place}: fill in either image and seeds, or views.")
    files, parsers = (
        (_RECONSTRUCT_FILES, _RECONSTRUCT_OPTIONS)
        if "views" in inputs
        else (_SEGMENT_FILES, _SEGMENT_OPTIONS)
    )
    for column in sorted(_KNOWN_COLUMNS - {*files, *parsers}):
        if row.get(column):
            raise InputError(
                f"{row.place}: {column} does not apply to a case with {files[0]}. Empty that cell."
            )
    return {column: parse(row, column) for column, parse in parsers.items() if row.get(column)}


def _case(row: Row, base: Path, output: Path) -> Case:
    inputs = _input_paths(row, base)
    try:
        return Case(row["case"], _case_folder(row, output), inputs, _options(row, inputs))
    except InputError as error:
        return Case(row["case"], output, inputs, problem=str(error))


def _check_columns(columns: list[str], table: Path) -> None:
    """A misspelt option must not pass for a column of the user's own. Short words resemble too many."""
    unknown = [column for column in columns if column not in {"case", *_KNOWN_COLUMNS}]
    absent = [option for option in _KNOWN_COLUMNS if len(option) > 6 and option not in columns]
    for column in unknown:
        if meant := get_close_matches(column, absent, 1, cutoff=0.8):
            raise InputError(
                f"{table}: is the column {column} meant as {meant[0]}? Name it so, or less like it."
            )
    if unknown:
        note(f"These columns are not options, and are ignored: {', '.join(unknown)}.")


def _check_names_differ(rows: list[Row]) -> None:
    seen: dict[str, Row] = {}
    for row in rows:
        # Some file systems ignore case and the spelling of accents.
        first = seen.setdefault(unicodedata.normalize("NFC", row["case"]).casefold(), row)
        if row["case"] and first is not row:
            raise InputError(
                f'{row.place}: the case "{row["case"]}" is also in {first.place}. Give each its own name.'
            )


def _check_inputs_are_safe(cases: list[Case]) -> None:
    """No result may replace any case's input, nor land among the slices or photographs of one."""
    inputs = {path.resolve() for case in cases for path in case.inputs.values()}
    for case in (case for case in cases if not case.problem):
        results = *case.correctable.values(), case.folder / PREVIEW_FILE, case.folder / REPORT_FILE
        for path in (*results, case.folder, *case.folder.parents):
            if path.resolve() in inputs:
                raise InputError(
                    f'The results of "{case.name}" would go to {path}, which is an input. '
                    "Choose another output folder."
                )


def read_cases(table: Path, output: Path) -> list[Case]:
    """The table's cases, with absolute paths. A bad row gives a case with a `problem`."""
    rows = read_table(table, ["case", "image", "seeds"], ["case", "views"])
    if not rows:
        raise InputError(f"{table} has no cases below its header. Add a row for each.")
    if len(rows) > MAX_CASES:
        raise TooLargeError(f"{table} has {len(rows):,} cases, and the limit is {MAX_CASES:,}. Split it.")
    _check_columns(list(rows[0]), table)
    _check_names_differ(rows)
    cases = [_case(row, table.absolute().parent, output.resolve()) for row in rows]
    _check_inputs_are_safe(cases)
    return cases
