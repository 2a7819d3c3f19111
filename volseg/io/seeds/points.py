"""Tables of labelled points."""

import re
from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid, transform_points
from volseg.io.seeds.shapes import Drawing, Mark, Stroke, frames_that_fit, index_from_frame
from volseg.io.tables import Row, read_table
from volseg.io.units import MILLIMETRES_PER_UNIT
from volseg.progress import note

# Columns, and the frame that they state. Plain x, y and z state none.
_HEADERS: dict[tuple[str, ...], str | None] = {
    ("i", "j", "k"): "voxel",
    ("l", "p", "s"): "LPS",
    ("r", "a", "s"): "RAS",
    ("axis_2", "axis_1", "axis_0"): "voxel",  # napari
    ("x", "y", "z"): None,
}
_PICTURE_HEADERS: dict[tuple[str, ...], str | None] = {
    ("x", "y"): None,
    ("i", "j"): "voxel",
    ("axis_1", "axis_0"): "voxel",
}
_VOXEL_UNITS = ("px", "pixel", "pixels", "vox", "voxel", "voxels")
_UNITS = (*MILLIMETRES_PER_UNIT, *_VOXEL_UNITS)
_LABEL_COLUMNS = ("label", "value", "class", "segment", "structure", "name")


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


def _heading(row: Row, column: str) -> tuple[str, str] | None:
    """The name under which `column` stands, and the unit that this adds to it."""
    names = ((f"{column}_{unit}".rstrip("_"), unit) for unit in ("", *_UNITS))
    return next((pair for pair in names if pair[0] in row), None)


def _coordinates(
    rows: list[Row], headers: dict[tuple[str, ...], str | None], path: Path, grid: Grid | None
) -> tuple[np.ndarray, str, float]:
    """The points in voxels or millimetres, their frame, and what their first column was multiplied by."""
    found = {header: [_heading(rows[0], column) for column in header] for header in headers}
    header = next(header for header in headers if all(found[header]))
    columns, units = zip(*filter(None, found[header]), strict=True)
    lengths = [MILLIMETRES_PER_UNIT.get(unit) for unit in units]
    in_voxels, frame = any(unit in _VOXEL_UNITS for unit in units), headers[header]
    if (any(lengths) and (not all(lengths) or frame == "voxel")) or (in_voxels and frame in ("LPS", "RAS")):
        raise InputError(
            f"The columns {', '.join(columns)} of {path} mix voxels and lengths. Use one or the other."
        )
    scales = np.array([length or 1.0 for length in lengths])
    points = np.array([[*(scales * list(map(row.number, columns))), 0.0][:3] for row in rows])
    if frame is None and not any(lengths) and (in_voxels or len(columns) == 2):
        frame = "voxel"
    return (
        points,
        frame or (_unstated_frame(points, any(lengths), path, grid) if grid else "not stated"),
        scales[0],
    )


def _radii(rows: list[Row], path: Path) -> tuple[np.ndarray, str]:
    """Each point's radius, and the unit that their heading states."""
    for word, share in (("radius", 1.0), ("diameter", 0.5)):
        if heading := _heading(rows[0], word):
            radii = np.array([share * row.number(heading[0]) if row[heading[0]] else 0.0 for row in rows])
            if radii.min() < 0:
                raise InputError(f"{rows[radii.argmin()].place}: the {word} is negative. Give 0 or more.")
            return radii, heading[1]
        if odd := [column for column in rows[0] if column.startswith(word)]:
            raise InputError(
                f"The column {odd[0]} of {path} is in no known unit. Name it {word}_mm or {word}_px."
            )
    return np.zeros(len(rows)), ""


def read(path: Path, grid: Grid | None) -> Drawing:
    """Without the image's `grid`, the points are good only for listing."""
    headers = _HEADERS | _PICTURE_HEADERS if grid is None or grid.is_picture else _HEADERS
    rows = [row for row in read_table(path, *headers, units=_UNITS) if row.get("defined") != "0"]
    if not rows:
        return Drawing()
    if "axis_3" in rows[0]:
        raise InputError(f"The points of {path} have more than three axes. Save those of one 3D frame.")
    points, frame, scale = _coordinates(rows, headers, path, grid)
    radii, unit = _radii(rows, path)
    radii *= MILLIMETRES_PER_UNIT.get(unit, 1.0) if unit else scale
    if (
        grid and unit and (unit in _VOXEL_UNITS) != (frame == "voxel")
    ):  # A ball is round in its radius's frame.
        other = "LPS" if frame == "voxel" else "voxel"
        points = transform_points(
            np.linalg.solve(*(index_from_frame(each, grid) for each in (other, frame))), points
        )
        frame = other
    labels = [_label(row, path) for row in rows]
    if "defined" in rows[0]:  # Slicer's own export.
        labels = without_counters(labels)
    marks = [
        Mark(label, Stroke(point[None], radius), frame, row.place)
        for label, point, radius, row in zip(labels, points, radii, rows, strict=True)
    ]
    return Drawing(marks, _names(labels, rows))
