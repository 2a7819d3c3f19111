"""The files of a folder tree or zip archive, whatever their names."""

import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from volseg.errors import InputError, TooLargeError
from volseg.io.inputs import decoding, has_suffix

MAX_FILES = 200_000

# Scans shrink to a third or so. Blank slices shrink far more, so small archives may have any ratio.
_MAX_ZIP_RATIO = 100
_ANY_RATIO_BYTES = 10**9
_ENCRYPTED_FLAG = 1


@dataclass(frozen=True, eq=False)
class File:
    """A file on disk, or the `member` of an `archive`. Archives are read in place, never unpacked."""

    path: Path
    size: int
    archive: zipfile.ZipFile | None = None
    member: zipfile.ZipInfo | None = None

    def open(self) -> Any:
        """A binary stream of its content."""
        if self.archive is None or self.member is None:
            return self.path.open("rb")
        return io.BufferedReader(self.archive.open(self.member))

    def __str__(self) -> str:
        return str(self.path)


def _is_hidden(name: str) -> bool:
    """What macOS and our own drafts leave among the user's files. A bare UID may start with a dot."""
    return name.startswith(("._", ".volseg-", "__MACOSX"))


def _walk(folder: Path) -> Iterator[File]:
    seen = {folder.resolve()}
    for parent, folders, names in os.walk(folder, followlinks=True):
        fresh = {Path(parent, name).resolve(): name for name in sorted(folders) if not _is_hidden(name)}
        folders[:] = [
            name for real, name in fresh.items() if real not in seen and real not in folder.resolve().parents
        ]
        seen |= fresh.keys()
        for path in (Path(parent, name) for name in sorted(names) if not _is_hidden(name)):
            if path.is_file():
                yield File(path, path.stat().st_size)


def _members(archive: zipfile.ZipFile, path: Path) -> Iterator[File]:
    total = sum(member.file_size for member in archive.infolist())
    if total > max(_ANY_RATIO_BYTES, _MAX_ZIP_RATIO * path.stat().st_size):
        raise TooLargeError(
            f"{path} expands to {total / 1e9:,.1f} GB, more than {_MAX_ZIP_RATIO} times its size, which no "
            "scan does. If you trust it, unpack it and give the folder."
        )
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        if member.is_dir() or any(map(_is_hidden, member.filename.split("/"))):
            continue
        # Python bounds the output of these two methods only.
        if member.flag_bits & _ENCRYPTED_FLAG or member.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise InputError(
                f"{path} is encrypted or packed by an unusual method. Unpack it and give the folder."
            )
        yield File(path / member.filename.lstrip("/"), member.file_size, archive, member)


def _limited(files: Iterator[File], path: Path) -> list[File]:
    listed = list(islice(files, MAX_FILES + 1))
    if len(listed) > MAX_FILES:
        raise TooLargeError(f"{path} holds more than {MAX_FILES:,} files. Give the folder of one study.")
    return listed


@contextmanager
def files_in(path: Path) -> Iterator[list[File]]:
    """The files of a folder tree, a DICOMDIR's folder or a zip archive; or the one file given."""
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        yield _limited(_walk(path if path.is_dir() else path.parent), path)
    elif has_suffix(path, ".zip"):
        with decoding(path, "a zip archive"):
            archive = zipfile.ZipFile(path)
        with archive:
            yield _limited(_members(archive, path), path)
    else:
        yield [File(path, path.stat().st_size)]
