"""Text and JSON files, within limits of size and nesting."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np

from volseg.errors import InputError, TooLargeError
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.inputs import input_path

MAX_TEXT_BYTES = 32 * 10**6
MAX_NESTING = 32

_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


def read_text(path: PathLike, *, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A UTF-8 file's text, with every kind of line ending as "\\n"."""
    source = input_path(path)
    if (size := source.stat().st_size) > max_bytes:
        raise TooLargeError(
            f"{source} holds {size / 1e6:,.0f} MB, and the limit for such a text file is "
            f"{max_bytes / 1e6:,.0f} MB. Check that it is the right file."
        )
    try:
        return source.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f'{source} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: "CSV UTF-8").'
        ) from error


def write_text(path: PathLike, text: str) -> None:
    with atomic_output(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="")


def _nesting(text: str) -> int:
    brackets = np.frombuffer(_ALL_BUT_BRACKETS.sub("", text).encode(), np.uint8)
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f'"{key}" stands twice in one object')
    return members


def parse_json(text: str, name: object) -> Any:
    """The value of JSON `text`, which messages call `name`."""
    if _nesting(text) > MAX_NESTING:
        raise TooLargeError(
            f"{name} is nested more than {MAX_NESTING} levels deep. Check that it is the right file."
        )
    try:
        return json.loads(text, object_pairs_hook=_object_without_repeats)
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}. Correct it or export it again.") from error


def read_json(path: PathLike, *, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    return parse_json(read_text(path, max_bytes=max_bytes), path)
