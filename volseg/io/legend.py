"""Label names and colours: in an image's header, or in an ITK-SNAP label file."""

import base64
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.inputs import has_suffix
from volseg.io.stored import LEGEND_FIELD
from volseg.io.text import parse_json, read_text, write_text
from volseg.seeds import Seeds
from volseg.volume import MAX_LABEL, Colour, LabelMap

_SUFFIXES = (".label", ".txt")
_VERSIONS = (
    1,
    2,
)  # The second adds corrections. Files without any keep the first, which older releases read.
_MOST_CORRECTION_BYTES = 2**27
_SNAP_LINE = re.compile(r'(\d{1,9})\s+(\d{1,3})\s+(\d{1,3})\s+(\d{1,3})(?:\s+[\d.,]+){3}\s+"(.*)"')
_SNAP_HEADER = """\
################################################
# ITK-SnAP Label Description File
# IDX   -R-  -G-  -B-  -A--  VIS MSH  LABEL
################################################
    0     0    0    0     0  0  0    "Clear Label"
"""


@dataclass(frozen=True)
class Legend:
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, Colour] = field(default_factory=dict)
    background: int | str | None = None
    corrections: tuple[np.ndarray, ...] = ()


def one_line(name: str) -> str:
    """`name` without the line breaks and control characters that would end a header's field."""
    return "".join(letter if letter.isprintable() else " " for letter in name)


def checked_colour(channels: Iterable[int]) -> Colour:
    """Raises `ValueError` or `TypeError` unless these are three whole numbers from 0 to 255."""
    red, green, blue = bytes(list(channels))
    return red, green, blue


def _packed(corrections: tuple[np.ndarray, ...]) -> str:
    """Rows of (turn, z, y, x), each less the one before it, as 32-bit integers: deflated, then in Base64."""
    rows = np.concatenate([np.insert(each, 0, turn, axis=1) for turn, each in enumerate(corrections)])
    return base64.b64encode(zlib.compress(np.diff(rows, axis=0, prepend=0).astype("<i4").tobytes())).decode()


def _unpacked(text: str) -> tuple[np.ndarray, ...]:
    inflater = zlib.decompressobj()
    steps = inflater.decompress(base64.b64decode(text), _MOST_CORRECTION_BYTES)
    if not inflater.eof:
        raise ValueError("The corrections are cut short, or too long.")
    rows = np.frombuffer(steps, "<i4").reshape(-1, 4).cumsum(axis=0)
    return tuple(np.split(rows[:, 1:], np.flatnonzero(np.diff(rows[:, 0])) + 1))


def legend_fields(labels: LabelMap) -> dict[str, str]:
    """The header field that carries the labels' names, colours, background and corrections, if any."""
    background = labels.background if isinstance(labels, Seeds) else None
    corrections = labels.corrections if isinstance(labels, Seeds) else ()
    if not (labels.names or labels.colours or corrections) and background is None:
        return {}
    return {LEGEND_FIELD: legend_text(Legend(labels.names, labels.colours, background, corrections))}


def legend_text(legend: Legend) -> str:
    background, corrections = legend.background, legend.corrections
    entries = {
        "version": _VERSIONS[bool(corrections)],
        "names": {int(value): name for value, name in legend.names.items()},
        "colours": {int(value): list(map(int, colour)) for value, colour in legend.colours.items()},
        "background": background if background is None or isinstance(background, str) else int(background),
    } | ({"corrections": _packed(corrections)} if corrections else {})
    # Some headers split their lines at "=".
    return json.dumps(entries, separators=(",", ":")).replace("=", "\\u003d")


def legend_in(fields: Mapping[str, str], path: Path) -> Legend | None:
    if LEGEND_FIELD not in fields:
        return None
    legend = parse_json(fields[LEGEND_FIELD], f"The list of label names in {path}")
    try:
        if legend["version"] not in _VERSIONS:
            raise InputError(f"{path} was written by a newer volseg. Upgrade volseg to read it.")
        background = legend["background"]
        return Legend(
            {int(value): str(name) for value, name in legend["names"].items()},
            {int(value): checked_colour(colour) for value, colour in legend["colours"].items()},
            background if isinstance(background, int | str) else None,
            _unpacked(legend["corrections"]) if "corrections" in legend else (),
        )
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"The list of label names in {path} is damaged. Save the file again.") from error


def read_label_file(path: PathLike) -> Legend:
    """An ITK-SNAP label description file."""
    names, colours = {}, {}
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        entry = _SNAP_LINE.fullmatch(line)
        if entry is None or int(entry[1]) > MAX_LABEL or max(map(int, entry.group(2, 3, 4))) > 255:
            raise InputError(
                f"{path}, line {number} is not an ITK-SNAP label. Write the value, red, green, blue, "
                'opacity, two flags and the name, as in: 1 255 0 0 1 1 1 "liver"'
            )
        if value := int(entry[1]):
            names[value], colours[value] = entry[5], checked_colour(map(int, entry.group(2, 3, 4)))
    return Legend(names, colours)


def is_label_file(path: Path) -> bool:
    """A .label file, or a .txt file that ITK-SNAP wrote."""
    if not path.is_file() or not has_suffix(path, *_SUFFIXES):
        return False
    with path.open("rb") as stream:
        return has_suffix(path, ".label") or b"itk-snap label" in stream.read(200).lower()


def label_file_beside(path: Path) -> Path | None:
    """`seeds.label` or `seeds.txt` beside `seeds.nii.gz`."""
    stem = path.with_suffix("") if has_suffix(path, ".gz") else path
    return next(filter(is_label_file, map(stem.with_suffix, _SUFFIXES)), None)


def write_label_file(path: PathLike, labels: LabelMap) -> None:
    lines = []
    for value in sorted({*labels.counts, *labels.names} - {0}):
        red, green, blue = labels.colour_of(value)
        name = one_line(labels.name_of(value)).replace('"', "'")  # The format has no escapes.
        lines.append(f'{value:5} {red:5} {green:4} {blue:4}     1  1  1    "{name}"\n')
    write_text(path, _SNAP_HEADER + "".join(lines))
