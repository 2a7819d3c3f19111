"""Slicer's older point lists, in .fcsv files."""

from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.io.seeds.points import file_label, without_counters
from volseg.io.seeds.shapes import Drawing, Mark, Stroke
from volseg.io.tables import Row, split_lines
from volseg.io.text import read_text

_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FRAMES = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
_STATUS_CELL, _DEFINED = 14, "2"


def read(path: Path) -> Drawing:
    text = read_text(path)
    settings = {
        key.strip(' "#').lower(): value.strip(' ",')
        for key, _, value in (
            line.partition("=") for line in text.split("\n") if line.lstrip(' "').startswith("#")
        )
    }
    columns = [column.strip().lower() for column in settings.get("columns", _COLUMNS).split(",")]
    # Slicer 3, whose rows start with the label, knew RAS only.
    frame = _FRAMES.get(settings.get("coordinatesystem", "RAS" if columns[0] == "label" else "").upper())
    if frame is None or not {"x", "y", "z"} <= set(columns):
        raise InputError(
            f"{path} lacks the header of a Slicer point list. It needs the columns x, y and z, and a line "
            '"# CoordinateSystem = LPS" or "# CoordinateSystem = RAS".'
        )
    rows = [
        Row(zip(columns, cells + [""] * len(columns), strict=False), f"{path}, line {line}")
        for line, cells in split_lines(text, ",", path)
        if not cells[0].startswith("#") and cells[_STATUS_CELL:][:1] in ([], [""], [_DEFINED])
    ]
    labels = without_counters([row.get("label") or file_label(path) for row in rows])
    marks = [
        Mark(label, Stroke(np.array([list(map(row.number, "xyz"))])), frame, row.place)
        for label, row in zip(labels, rows, strict=True)
    ]
    return Drawing(marks)
