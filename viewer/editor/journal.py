"""The stroke journal: every edit, committed to disk as it is made. It is also the undo history.

It is an SQLite file, so an edit is stored whole or not at all, and only one editor has it open at a time.

`known_files` holds fingerprints by role: the seeds last "loaded" and last "saved", saved seeds that a run has
"resumed" from, and each file that the editor "wrote". Its "floor" is the step that undo leaves in force.

Version 2 adds `mask_edits`, with a row for each edit after which the labels are held as a mask, and `notes`.
A note is JSON: an edit "replaces" everything with "seeds" (which ends a mask) or a "mask", has "filled"
a label between slices, or adds "corrections", each a list of voxels.

The voxels of a large volume's journal are those of its reduced copy, and its "image" starts with "reduced".
"""

import json
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Box, box_shape
from volseg.volume import Colour

VERSION = 2
IN_MEMORY = Path(":memory:")  # SQLite's name for no file.

_CREATE = """
BEGIN;
CREATE TABLE session (image TEXT NOT NULL, position INTEGER NOT NULL);
CREATE TABLE edits (number INTEGER PRIMARY KEY, box TEXT NOT NULL, flips BLOB NOT NULL, labels TEXT NOT NULL);
CREATE TABLE known_files (role TEXT PRIMARY KEY, fingerprint TEXT NOT NULL);
"""
_UPGRADE = (
    "CREATE TABLE mask_edits (number INTEGER PRIMARY KEY, box TEXT NOT NULL, flips BLOB NOT NULL)",
    "CREATE TABLE notes (number INTEGER PRIMARY KEY, note TEXT NOT NULL)",
    f"PRAGMA user_version = {VERSION}",
)


@dataclass(frozen=True)
class Label:
    name: str
    colour: Colour


@dataclass(frozen=True, eq=False)
class Change:
    """`array[box] ^= flips` both makes and undoes it."""

    box: Box
    flips: np.ndarray

    def packed(self) -> tuple[str, bytes]:
        spans = [(part.start, part.stop) for part in self.box]
        return json.dumps(spans), zlib.compress(np.ascontiguousarray(self.flips, "<u2").data, 1)

    @classmethod
    def unpacked(cls, spans: str, packed: bytes) -> "Change":
        box = tuple(slice(*span) for span in json.loads(spans))
        return cls(box, np.frombuffer(zlib.decompress(packed), "<u2").reshape(box_shape(box)))


@dataclass(frozen=True, eq=False)
class Edit:
    """`labels` are those in use after it. While there is a `mask`, each has a change of it, if empty."""

    strokes: Change
    mask: Change | None
    labels: dict[int, Label]
    note: dict[str, Any] = field(default_factory=dict)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, zlib.error) as error:
        if getattr(error, "sqlite_errorname", None) == "SQLITE_BUSY":
            raise InputError(
                f"Another editor has {path} open. Stop it, or choose another output name with -o."
            ) from error
        raise InputError(
            f"Cannot keep strokes in {path}: {error}. "
            "Check the free space and the folder's permissions, or choose another output name with -o."
        ) from error


def _version_of(database: sqlite3.Connection, path: Path) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise InputError(
            f"{path} is a version {version} stroke journal, and this volseg reads version {VERSION}. "
            "Upgrade volseg, or choose another output name with -o."
        )
    return version


def journalled_image(path: Path) -> tuple[int, str | None]:
    """The version of the journal at `path`, and the fingerprint of its image; (0, None) if there is none."""
    if not path.exists():
        return 0, None
    with _explained(path), closing(sqlite3.connect(path, timeout=0)) as database:
        version = _version_of(database, path)
        return version, database.execute("SELECT image FROM session").fetchone()[0] if version else None


class Journal:
    """Edits numbered from 1, of which the first `position` are in force and the rest can be redone."""

    def __init__(self, path: Path, image: str) -> None:
        self.path, self.image = path, image
        self._lock = threading.Lock()  # A save is recorded by the thread that writes it.
        path.parent.mkdir(parents=True, exist_ok=True)
        with _explained(path), ExitStack() as on_failure:
            self._database = sqlite3.connect(path, timeout=0, check_same_thread=False)
            on_failure.callback(self._database.close)
            self._database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            with self._database:
                if (version := _version_of(self._database, path)) == 0:
                    self._database.executescript(_CREATE)
                    self._database.execute("INSERT INTO session VALUES (?, 0)", [image])
                if version < VERSION:
                    self._database.execute("UPDATE session SET image = ?", [image])
                    for statement in _UPGRADE:
                        self._database.execute(statement)
            query = "SELECT position, (SELECT count(*) FROM edits) FROM session"
            self.position, self.length = self._database.execute(query).fetchone()
            self._known = dict(self._database.execute("SELECT role, fingerprint FROM known_files"))
            on_failure.pop_all()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, _explained(self.path), self._database:
            yield

    def _row(self, columns: str, table: str, number: int) -> Any:
        return self._database.execute(f"SELECT {columns} FROM {table} WHERE number = ?", [number]).fetchone()

    def read(self, number: int) -> Edit:
        with self._transaction():
            spans, packed, listed = self._row("box, flips, labels", "edits", number)
            mask, note = self._row("box, flips", "mask_edits", number), self._row("note", "notes", number)
            changes = Change.unpacked(spans, packed), mask and Change.unpacked(*mask)
        labels = {value: Label(name, tuple(colour)) for value, name, colour in json.loads(listed)}
        return Edit(*changes, labels, json.loads(note[0]) if note else {})

    def append(self, edit: Edit) -> None:
        """Record `edit` as the next one, in place of any that were undone."""
        listed = json.dumps([(value, label.name, label.colour) for value, label in edit.labels.items()])
        rows = {
            "edits": (*edit.strokes.packed(), listed),
            "mask_edits": edit.mask.packed() if edit.mask else (),
            "notes": (json.dumps(edit.note),) if edit.note else (),
        }
        with self._transaction():
            for table, row in rows.items():
                self._database.execute(f"DELETE FROM {table} WHERE number > ?", [self.position])
                if row:
                    places = ", ?" * len(row)
                    self._database.execute(
                        f"INSERT INTO {table} VALUES (?{places})", [self.position + 1, *row]
                    )
            self._database.execute("UPDATE session SET position = position + 1")
        self.position = self.length = self.position + 1

    def move_to(self, position: int) -> None:
        with self._transaction():
            self._database.execute("UPDATE session SET position = ?", [position])
        self.position = position

    @property
    def floor(self) -> int:
        return int(self._known.get("floor", 0))

    @property
    def has_unlisted_saves(self) -> bool:
        """Release 0.1 kept no record of the files that it wrote."""
        return "saved" in self._known and not self._of_kind("wrote")

    def loaded(self, seeds: str) -> bool:
        return self._known.get("loaded") == seeds

    @property
    def loaded_seeds(self) -> bool:
        """Whether what was last loaded was not a mask."""
        return not self._known.get("loaded", "mask").startswith("mask")

    def saved(self, seeds: str) -> bool:
        return seeds in self._of_kind("saved", "resumed").values()

    def wrote(self, file: str) -> bool:
        return file in self._of_kind("wrote").values()

    def remember_loaded(self, seeds: str, is_floor: bool) -> None:
        """What was saved before is no longer part of the strokes, though its files are still the editor's."""
        floor = {"floor": str(self.position)} if is_floor else {}
        self._record(self._of_kind("wrote", "floor") | floor | {"loaded": seeds})

    def remember_resumed(self, seeds: str) -> None:
        self._record(self._known | {f"resumed {seeds}": seeds})

    def remember_saved(self, seeds: str, files: Mapping[Path, str]) -> None:
        written = {f"wrote {json.dumps(str(path.resolve()))}": file for path, file in files.items()}
        self._record(self._known | written | {"saved": seeds})

    def _of_kind(self, *kinds: str) -> dict[str, str]:
        return {role: known for role, known in self._known.items() if role.startswith(kinds)}

    def _record(self, known: dict[str, str]) -> None:
        with self._transaction():
            self._database.execute("DELETE FROM known_files")
            self._database.executemany("INSERT INTO known_files VALUES (?, ?)", known.items())
        self._known = known

    def close(self) -> None:
        """Release the file, and remove it if nothing was ever drawn or saved."""
        self._database.close()
        if self.length == 0 and "saved" not in self._known and self.path != IN_MEMORY:
            self.path.unlink(missing_ok=True)
