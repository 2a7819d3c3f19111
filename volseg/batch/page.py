"""The review page: one file with its script, figures and thumbnails. The script sets all names as text."""

import base64
import hashlib
import io
import json
import math
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from volseg.batch.cases import PREVIEW_FILE
from volseg.batch.editing import command_for
from volseg.batch.flags import label_key
from volseg.batch.outcome import Outcome
from volseg.errors import InputError
from volseg.io.pictures import open_picture
from volseg.io.text import write_text
from volseg.parallel import map_threads

_THUMBNAIL = (200, 72)
_PICTURE = (2400, 2400)
_HELD_PICTURES = 100  # Later cases' large pictures load from their folders, which keeps the page quick.
_FIRST_COLUMNS = ("dice", "volume_ml", "area_px2", "mean", "suv_max", "pieces", "diameter_mm", "hd95_mm")


def _embedded(path: Path, size: tuple[int, int], quality: int) -> str | None:
    encoded = io.BytesIO()
    try:
        with open_picture(path) as picture:
            picture.thumbnail(size, reducing_gap=1.5)
            picture.convert("RGB").save(encoded, "JPEG", quality=quality, optimize=True)
    except InputError:  # One damaged picture must not cost the cohort its page.
        return None
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def _short(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return float(f"{value:.5g}") if math.isfinite(value) else None


def _entry(outcome: Outcome, columns: Sequence[str], holds_picture: bool) -> dict[str, Any]:
    preview = outcome.case.folder / PREVIEW_FILE
    thumbnail = _embedded(preview, _THUMBNAIL, 70) if outcome.has_result else None
    return {
        "name": outcome.case.name,
        "error": outcome.error,
        "flags": [(flag.reason, flag.label, flag.column) for flag in outcome.flags],
        "corrected": " and ".join(outcome.corrected),
        "notes": outcome.notes,
        "command": command_for(outcome.case),
        "thumbnail": thumbnail,
        "picture": _embedded(preview, _PICTURE, 85) if thumbnail and holds_picture else None,
        "labels": [
            (label_key(row), row.get("name") or label_key(row), [_short(row.get(each)) for each in columns])
            for row in outcome.measurements
        ],
    }


def write_page(path: Path, outcomes: Sequence[Outcome]) -> None:
    """The cases appear in the order given."""
    rows = (row for outcome in outcomes for row in outcome.measurements)
    filled = dict.fromkeys(column for row in rows for column, value in row.items() if value is not None)
    ordered = dict.fromkeys([*filter(filled.__contains__, _FIRST_COLUMNS), *filled])
    columns = [column for column in ordered if column not in ("label", "name")]
    entries = map_threads(
        lambda place: _entry(outcomes[place], columns, place < _HELD_PICTURES), range(len(outcomes))
    )
    data = json.dumps({"columns": columns, "picture": PREVIEW_FILE, "cases": entries}, separators=(",", ":"))
    page, style, script = (
        files("volseg.batch").joinpath(f"static/page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    write_text(
        path,
        page.format(style=style, script=script, script_hash=script_hash, data=data.replace("<", "\\u003c")),
    )
