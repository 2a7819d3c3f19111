"""How a case is opened for correcting: its command, and the list from which the editor takes it."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from volseg.batch.cases import LABELS_FILE, Case
from volseg.batch.fingerprint import name_from
from volseg.errors import InputError
from volseg.io.inputs import decoding
from volseg.io.text import read_json, write_text

# Each run writes this anew, in the page's order.
_LIST_FILE = ".review.json"
_MAX_LIST_BYTES = 10**9


@dataclass(frozen=True)
class CaseToEdit:
    """`options` are keywords for the editor's session, which then saves the case's own labels."""

    name: str
    reasons: list[str]
    image: Path
    options: dict[str, Any]


def _quoted(text: str) -> str:
    if os.name != "nt":
        return shlex.quote(text)
    # Both of Windows' shells take double quotes, but expand these within them. PowerShell has others.
    if re.search("[$`%!\u201c-\u201e]", text):
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"
    return f'"{text}"'


def _is_editable(case: Case) -> bool:
    return not case.problem and "image" in case.inputs


def command_for(case: Case) -> str | None:
    """The command that opens the case in the editor; or with no image to edit on, in the viewer."""
    if _is_editable(case):
        return f"volseg edit {_quoted(str(case.folder))}"
    result = case.mesh_path if case.is_reconstruction else case.labels_path
    return f"volseg view {_quoted(str(result))}" if not case.problem and result.exists() else None


def write_review_list(folder: Path, cases: Iterable[tuple[Case, Sequence[str], bool]]) -> None:
    """List each case with its reasons, and whether it still waits for a look."""
    entries = [
        {
            "name": case.name,
            "reasons": reasons,
            "waiting": waiting,
            "image": name_from(folder.resolve(), case.inputs["image"].resolve()),
            "reading": case.reading,
        }
        for case, reasons, waiting in cases
        if _is_editable(case)
    ]
    write_text(folder / _LIST_FILE, json.dumps(entries))


def _to_edit(folder: Path, entry: dict[str, Any]) -> CaseToEdit:
    labels = folder / entry["name"] / LABELS_FILE
    options = {"output": labels, "mend": labels if labels.exists() else None, **entry["reading"]}
    return CaseToEdit(entry["name"], entry["reasons"], (folder / entry["image"]).resolve(), options)


def cases_to_edit(path: Path) -> list[CaseToEdit]:
    """The case whose folder is `path`, and then the other flagged ones. None, if it is no batch's folder.

    The folder of all results stands for its first flagged case.
    """
    place = path.resolve()
    folder = next((each for each in (place, place.parent) if (each / _LIST_FILE).is_file()), None)
    if folder is None or place.is_file():
        return []
    with decoding(folder / _LIST_FILE, "a batch's list of cases"):
        entries = read_json(folder / _LIST_FILE, max_bytes=_MAX_LIST_BYTES)
        names = [entry["name"] for entry in entries]
        if place != folder and place.name not in names:
            return []
        start = 0 if place == folder else names.index(place.name)
        found = [
            _to_edit(folder, entry)
            for entry in entries[start:] + entries[:start]
            if entry["waiting"] or folder / entry["name"] == place
        ]
    if not found:
        raise InputError(f"No case of {path} is flagged. To open one, give its own folder.")
    return found
