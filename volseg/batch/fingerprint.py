"""Tells whether a case's inputs and options are those of its last run."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from volseg.batch.cases import Case
from volseg.io.atomic import output_group


def _files_in(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def digest(file: Path) -> str | None:
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fingerprint(case: Case) -> str:
    """A digest of the inputs' contents, the options and volseg's version. Dates and places do not count."""
    contents = {
        column: [(file.relative_to(path).as_posix(), digest(file)) for file in _files_in(path)]
        for column, path in case.inputs.items()
    }
    described = json.dumps([version("volseg"), case.options, contents], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()


def name_from(folder: Path, path: Path) -> str:
    try:
        return os.path.relpath(path, folder)
    except ValueError:  # On Windows, no relative path leads to another drive.
        return str(path)


def result_digests(case: Case) -> dict[str, str | None]:
    """Digests of the labels and mesh as they stand, whoever wrote them."""
    return {path.name: digest(path) for path in case.correctable.values()}


def companion_digests(case: Case, files: Iterable[Path]) -> dict[str, str | None]:
    """Digests of those `files` that the table does not name, such as the .raw file of a .mhd header."""
    named = {path.resolve() for path in case.inputs.values()}
    others = {path for path in map(Path.resolve, files) if named.isdisjoint([path, *path.parents])}
    return {name_from(case.folder, path): digest(path) for path in sorted(others)}


@contextmanager
def reading_into(read: list[Path]) -> Iterator[None]:
    """Add the files that the block reads to `read`. Those that it writes appear when it ends."""
    with output_group() as files:
        yield
    read += files
