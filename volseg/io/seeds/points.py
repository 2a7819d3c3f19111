"""Lists of labelled points: CSV tables, and Slicer's older .fcsv files."""

import re
from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.seeds.shapes import Drawing, Mark, Stroke, frames_that_fit
from volseg.io.tables import Row, read_table, split_lines
from volseg.io.text import read_text
from volseg.progress import note

# Columns, and the frame that they state. Plain x, y and z state none.
_HEADERS: dict[tuple[str, ...], str | None] = {
    ("i", "j", "k"): "voxel",
    ("l", "p", "s"): "LPS",
    ("r", "a", "s"): "RAS",
    ("l_mm", "p_mm", "s_mm"): "LPS",
    ("r_mm", "a_mm", "s_mm"): "RAS",
    ("x_mm", "y_mm", "z_mm"): "world",
    ("x", "y", "z"): None,
}
_PICTURE_HEADERS: dict[tuple[str, ...], str | None] = {("x", "y"): "voxel", ("i", "j"): "voxel"}
_LABEL_COLUMNS = ("label", "value", "class", "segment", "structure", "name")
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_FRAMES = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
_FCSV_STATUS_CELL, _FCSV_DEFINED = 14, "2"


def file_label(path: Path) -> str:
    """Slicer saves each list under its own name, as in liver.mrk.json."""
    return path.stem.removesuffix(".mrk")


def without_counters(labels: list[str]) -> list[str]:
    """Slicer numbers its points: liver-1, liver-2; or, in older versions, liver1, liver2."""
    all_counted = len(set(labels)) == len(labels) and all(label[-1:].isdecimal() for label in labels)
    stems = (label.rstrip("0123456789") for label in labels)
    return [
        (stem.removesuffix("-") if stem.endswith("-") or all_counted else label).strip() or label
        for label, stem in zip(labels, stems, strict=True)
    ]


def _unstated_frame(points: np.ndarray, in_millimetres: bool, path: Path, grid: Grid) -> str:
    """The one frame in which the points fit the image. Guessing between two would risk a mirror image."""
    fitting = frames_that_fit(points, grid, ("LPS", "RAS") if in_millimetres else ("voxel", "LPS", "RAS"))
    if len(fitting) != 1:
        raise InputError(
            f"{path} does not say what its x, y and z mean, and the points "
            + (
                f"fit the image as {' and as '.join(fitting)}"
                if fitting
                else f"lie outside the image ({grid})"
            )
            + ". Name the columns i, j, k for voxels from 0, or l, p, s or r, a, s for millimetres."
        )
    note(f"The points of {path} are read as {fitting[0]} coordinates: they fit the image in no other way.")
    return fitting[0]


def _label(row: Row, path: Path) -> str:
    label = next((row[column] for column in _LABEL_COLUMNS if column in row), file_label(path))
    if not label:
        raise InputError(f"{row.place} has no label. Give each point one.")
    return label


def _names(labels: list[str], rows: list[Row]) -> dict[int, str]:
    """A column of names beside one of values names the labels, unless it names each point."""
    pairs = {(label, row.get("name", "")) for label, row in zip(labels, rows, strict=True)}
    if len(pairs) > len(set(labels)):
        return {}
    return {
        int(label): name
        for label, name in pairs
        if re.fullmatch("[1-9][0-9]{0,4}", label) and name not in ("", label)
    }


def _radius(row: Row) -> float:
    column = next((column for column in ("radius", "radius_mm") if row.get(column)), None)
    if (radius := row.number(column) if column else 0.0) < 0:
        raise InputError(f"{row.place}: the radius is negative. Give 0 or more.")
    return radius


def read_csv(path: Path, grid: Grid | None) -> Drawing:
    headers = _HEADERS | _PICTURE_HEADERS if grid is None or grid.is_picture else _HEADERS
    rows = [row for row in read_table(path, *headers) if row.get("defined") != "0"]
    if not rows:
        return Drawing()
    columns = next(header for header in headers if set(header) <= set(rows[0]))
    points = np.array([[*map(row.number, columns), 0.0][:3] for row in rows])
    if (frame := headers[columns]) in (None, "world"):
        frame = _unstated_frame(points, frame == "world", path, grid) if grid else "not stated"
    labels = [_label(row, path) for row in rows]
    if "defined" in rows[0]:  # Slicer's own export.
        labels = without_counters(labels)
    marks = [
        Mark(label, Stroke(point[None], _radius(row)), str(frame), row.place)
        for label, point, row in zip(labels, points, rows, strict=True)
    ]
    return Drawing(marks, _names(labels, rows))


def read_fcsv(path: Path) -> list[Mark]:
    text = read_text(path)
    settings = {
        key.strip(' "#').lower(): value.strip(' ",')
        for key, _, value in (
            line.partition("=") for line in text.split("\n") if line.lstrip(' "').startswith("#")
        )
    }
    columns = [column.strip().lower() for column in settings.get("columns", _FCSV_COLUMNS).split(",")]
    # Slicer 3, whose rows start with the label, knew RAS only.
    frame = _FCSV_FRAMES.get(settings.get("coordinatesystem", "RAS" if columns[0] == "label" else "").upper())
    if frame is None or not {"x", "y", "z"} <= set(columns):
        raise InputError(
            f"{path} lacks the header of a Slicer point list. It needs the columns x, y and z, and a line "
            '"# CoordinateSystem = LPS" or "# CoordinateSystem = RAS".'
        )
    rows = [
        Row(zip(columns, cells + [""] * len(columns), strict=False), f"{path}, line {line}")
        for line, cells in split_lines(text, ",", path)
        if not cells[0].startswith("#") and cells[_FCSV_STATUS_CELL:][:1] in ([], [""], [_FCSV_DEFINED])
    ]
    labels = without_counters([row.get("label") or file_label(path) for row in rows])
    return [
        Mark(label, Stroke(np.array([list(map(row.number, "xyz"))])), frame, row.place)
        for label, row in zip(labels, rows, strict=True)
    ]
