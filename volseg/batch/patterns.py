"""Writes a table of cases from the names of their files."""

import glob
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from volseg.batch.fingerprint import name_from
from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.inputs import has_suffix
from volseg.io.tables import write_table
from volseg.progress import note

_CASE = "{case}"
_MAX_LISTED = 10


def _matches(folder: Path, pattern: str, table: Path) -> dict[str, Path]:
    """The one file or folder of each case that fits `pattern`."""
    texts = [[re.escape(piece) for piece in part.split("*")] for part in pattern.split(_CASE)]
    first, *others = ("[^/]*".join(pieces) for pieces in texts)
    shape = re.compile(f"{first}(?P<case>[^/]+?){'(?P=case)'.join(others)}", re.IGNORECASE)
    # Letter case is left to the expression, so that CT.NII.GZ is found among ct.nii.gz.
    parts = [part if part in ("", "..") or part.endswith(":") else "*" for part in pattern.split("/")]
    fixed = next(place for place, part in enumerate(pattern.split("/")) if _CASE in part or "*" in part)
    search = "/".join([*map(glob.escape, pattern.split("/")[:fixed]), *parts[fixed:]])
    found = defaultdict(list)
    # Unlike Path.glob, this takes absolute patterns and leaves out hidden files.
    for name in glob.iglob(search, root_dir=folder):  # noqa: PTH207
        if (match := shape.fullmatch(Path(name).as_posix())) and (folder / name).resolve() != table.resolve():
            found[match["case"]].append(folder / name)
    if not found:
        raise InputError(f"Nothing in {folder} fits {pattern}. Check the pattern against one case's path.")
    for case, paths in found.items():
        if len(paths) > 1:
            raise InputError(
                f"For {case}, {pattern} fits both {paths[0]} and {paths[1]}. Narrow the pattern."
            )
    return {case: paths[0] for case, paths in found.items()}


def _in_natural_order(name: str) -> list[Any]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def write_cases(folder: PathLike, table: PathLike, columns: Mapping[str, str]) -> dict[str, Any]:
    """Do what `volseg batch FOLDER COLUMN=PATTERN...` does: write a table with a row for each case found.

    Parameters
    ----------
    folder, table : str or path
        Where the cases are, and the new CSV file.
    columns : mapping of str to str
        A path within `folder`, in which "{case}" stands for the case's name and "*" for any text. Text
        without "{case}" is put in every row as it is.

    Returns
    -------
    dict
        The "table", its number of "cases", and for each column the cases whose file is "missing".
    """
    folder, table = Path(folder), Path(table)
    patterns = {
        column: Path(text.replace("\\", "/")).as_posix() for column, text in columns.items() if _CASE in text
    }
    if not folder.is_dir() or not patterns:
        raise InputError("To write a table, give a folder and patterns, such as image={case}/ct.nii.gz.")
    if not has_suffix(table, ".csv") or table.exists():
        raise InputError(f"The table of cases cannot go to {table}. Name a new .csv file, and then run that.")
    found = {column: _matches(folder, pattern, table) for column, pattern in patterns.items()}
    cases = sorted({case for paths in found.values() for case in paths}, key=_in_natural_order)

    def cell(case: str, column: str) -> str:
        if column not in patterns:
            return columns[column]
        if case not in found[column] and column == "truth":
            return ""
        # A case that lacks a file must fail, where an empty cell would run another job.
        path = found[column].get(case, folder / patterns[column].replace(_CASE, case))
        return Path(
            name_from(table.absolute().parent.resolve(), path.parent.resolve() / path.name)
        ).as_posix()

    write_table(
        table, [{"case": case, **{column: cell(case, column) for column in columns}} for case in cases]
    )
    missing = {column: [case for case in cases if case not in paths] for column, paths in found.items()}
    missing = {column: lacking for column, lacking in missing.items() if lacking}
    for column, lacking in missing.items():
        note(f"{len(lacking)} case(s) have no {column}: {', '.join(lacking[:_MAX_LISTED])}.")
    return {"table": str(table), "cases": len(cases), "missing": missing}
