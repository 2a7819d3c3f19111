"""The table of cases: one a row, with the jobs that its cells ask for."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from volseg.batch.columns import Job, columns_of, path_in
from volseg.errors import InputError, TooLargeError
from volseg.io.tables import Row, read_table
from volseg.progress import note

MEASUREMENTS_FILE, PAGE_FILE = "measurements.csv", "index.html"
REPORT_FILE, LABELS_FILE, PREVIEW_FILE = "report.json", "labels.nii.gz", "preview.jpg"
STRUCTURES_FILE = "structures.seg.nrrd"
MAX_CASES = 100_000

_MAX_NAME_BYTES = 200
# What cannot be a plain folder's name on Linux, macOS or Windows.
_UNSAFE_NAME = re.compile(
    r'^\.|\.$|[/\\:*?"<>|\x00-\x1f]|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE
)
_IMAGES = re.compile(r"image(_\d+)?|measure_\w+")
_FILES = ("seeds", "labels", "views", "truth")
_OWN_OPTIONS = re.compile(r"pair|mesh_format|series_\w+")
_JOBS: tuple[Job, ...] = ("segment", "clean", "measure", "reconstruct")
_MESH_OPTIONS = ("max_faces", "space", "mesh_format")
_MESH_FORMATS = ("stl", "ply", "glb", "3mf", "vtp")  # Those that are one file.
_READING = ("series", "frame", "spacing")


@dataclass(frozen=True)
class Case:
    """`inputs` and `options` are keyed by column. `problem` says why a row cannot be run."""

    name: str
    folder: Path
    inputs: Mapping[str, Path] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    jobs: tuple[Job, ...] = ()
    problem: str | None = None

    def keywords(self, job: Job) -> dict[str, Any]:
        """What the row gives to the job's function, beyond its main input."""
        cells = {**self.inputs, **self.options}
        return {
            each.keyword: cells[name] for name, each in columns_of(job).items() if cells.get(name) is not None
        }

    @property
    def reading(self) -> dict[str, Any]:
        return {name: self.options[name] for name in _READING if name in self.options}

    @property
    def image_columns(self) -> list[str]:
        return sorted(filter(_IMAGES.fullmatch, self.inputs), key=lambda column: (len(column), column))

    @property
    def is_reconstruction(self) -> bool:
        return "views" in self.inputs

    @property
    def has_mesh(self) -> bool:
        return self.jobs != ("measure",) or any(name in self.options for name in _MESH_OPTIONS)

    @property
    def mesh_path(self) -> Path:
        return (
            self.folder
            / f"mesh.{self.options.get('mesh_format', 'ply' if self.is_reconstruction else 'stl')}"
        )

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


def _is_file_column(column: str) -> bool:
    return column in _FILES or bool(_IMAGES.fullmatch(column))


def _jobs(row: Row, given: set[str], filled: set[str]) -> tuple[Job, ...]:
    """By the row's `given` files, and the options that are `filled` in."""
    if "views" in given and given <= {"views", "truth"}:
        return ("reconstruct",)

    def asks_for(job: Job) -> bool:
        return any(
            name in columns_of(job) and name not in (*columns_of("measure"), *_MESH_OPTIONS)
            for name in filled
        )

    is_given = "labels" in given
    if "views" in given or (
        "seeds" in given
        if is_given
        else "image" not in given or not ("seeds" in given or asks_for("segment"))
    ):
        raise InputError(
            f"{row.place}: fill in either image and seeds, or views, or labels. "
            "In place of seeds, an image may have a threshold, outlines or another method."
        )
    wanted: dict[Job, bool] = {"segment": not is_given, "clean": asks_for("clean"), "measure": True}
    return tuple(job for job in wanted if wanted[job])


def _own_option(row: Row, column: str) -> Any:
    if column == "pair":
        from volseg.metrics import parse_pairs

        return parse_pairs(row[column])
    if column != "mesh_format":
        return row[column]
    if (ending := row[column].casefold().lstrip(".")) not in _MESH_FORMATS:
        raise InputError(f"{row.place}: {column} is {row[column]}. Write one of: {', '.join(_MESH_FORMATS)}.")
    return ending


def _case(row: Row, base: Path, output: Path, option_columns: set[str]) -> Case:
    inputs = {column: path_in(cell, base) for column, cell in row.items() if cell and _is_file_column(column)}
    filled = sorted(filter(row.get, option_columns))
    options: dict[str, Any] = {}
    try:
        folder, jobs = _case_folder(row, output), _jobs(row, set(inputs), set(filled))
        for name in filled:
            owners = ("clean",) if name in _MESH_OPTIONS and "measure" in jobs else jobs
            column = next((columns_of(job)[name] for job in owners if name in columns_of(job)), None)
            if name == "label" and jobs == ("segment", "measure"):
                column = None
            if column is not None:
                value = column.parse(row, name, base)
                (inputs if isinstance(value, Path) else options)[name] = value
            elif _OWN_OPTIONS.fullmatch(name) and (name == "mesh_format" or "measure" in jobs):
                options[name] = _own_option(row, name)
            else:
                kind = next(filter(inputs.__contains__, ("views", "labels", "image")))
                raise InputError(
                    f"{row.place}: {name} does not apply to a case with {kind}. Empty that cell."
                )
    except InputError as error:
        return Case(row["case"], output, inputs, problem=str(error))
    return Case(row["case"], folder, inputs, options, jobs)


def _option_columns(columns: list[str], table: Path) -> set[str]:
    """A misspelt option must not pass for a column of the user's own. Short words resemble too many."""
    others = [column for column in columns if column != "case" and not _is_file_column(column)]
    if not others:  # The jobs then need not load.
        return set()
    known = {name for job in _JOBS for name in columns_of(job)} | {"mesh_format"}
    if "views" not in columns:  # In a table of scans, these are the patient's or the scanner's.
        known -= {"height", "scale"}
    options = {column for column in others if column in known or _OWN_OPTIONS.fullmatch(column)}
    options -= {
        each for each in options if each.startswith("series_") and f"measure_{each[7:]}" not in columns
    }
    absent = [option for option in sorted(known) if len(option) > 6 and option not in columns]
    for column in (unknown := [column for column in others if column not in options]):
        if meant := get_close_matches(column, absent, 1, cutoff=0.8):
            raise InputError(
                f"{table}: is the column {column} meant as {meant[0]}? Name it so, or less like it."
            )
    if unknown:
        note(f"These columns are not options, and are ignored: {', '.join(unknown)}.")
    return options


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
        others = (case.folder / name for name in (PREVIEW_FILE, REPORT_FILE, STRUCTURES_FILE))
        results = *case.correctable.values(), *others
        for path in (*results, case.folder, *case.folder.parents):
            if path.resolve() in inputs:
                raise InputError(
                    f'The results of "{case.name}" would go to {path}, which is an input. '
                    "Choose another output folder."
                )


def read_cases(table: Path, output: Path) -> list[Case]:
    """The table's cases, with absolute paths. A bad row gives a case with a `problem`."""
    rows = read_table(table, ["case", "image"], ["case", "labels"], ["case", "views"])
    if not rows:
        raise InputError(f"{table} has no cases below its header. Add a row for each.")
    if len(rows) > MAX_CASES:
        raise TooLargeError(f"{table} has {len(rows):,} cases, and the limit is {MAX_CASES:,}. Split it.")
    options = _option_columns(list(rows[0]), table)
    _check_names_differ(rows)
    cases = [_case(row, table.absolute().parent, output.resolve(), options) for row in rows]
    _check_inputs_are_safe(cases)
    return cases
