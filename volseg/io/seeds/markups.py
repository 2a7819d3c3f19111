"""3D Slicer's markups, in .mrk.json files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from volseg.errors import InputError
from volseg.io.seeds.points import file_label, without_counters
from volseg.io.seeds.schema import Coordinate, Length, validated
from volseg.io.seeds.shapes import Block, Mark, Stroke
from volseg.io.units import millimetres

_SAMPLES_PER_SPAN = 10  # As in Slicer.

_Triple = tuple[Coordinate, Coordinate, Coordinate]


def _unit_length(unit: Any) -> float:
    """Slicer gives a name, or a list that starts with a code."""
    if (length := millimetres(str(unit[0] if unit and isinstance(unit, list) else unit))) is None:
        raise ValueError("this is no known unit of length")
    return length


class _ControlPoint(BaseModel):
    label: str = ""
    position: Annotated[_Triple | None, BeforeValidator(lambda given: given or None)] = None
    status: str = Field("defined", alias="positionStatus")


class _Markup(BaseModel):
    type: Literal["Fiducial", "Line", "Angle", "Curve", "ClosedCurve", "ROI"]
    name: str = ""
    frame: Annotated[Literal["LPS", "RAS"], BeforeValidator(lambda text: str(text).upper())] = Field(
        "LPS", alias="coordinateSystem"
    )
    scale: Annotated[float, BeforeValidator(_unit_length)] = Field(1.0, alias="coordinateUnits")
    points: list[_ControlPoint] = Field([], alias="controlPoints")
    center: _Triple | None = None
    size: tuple[Length, Length, Length] | None = None
    orientation: Annotated[list[Coordinate], Field(min_length=9, max_length=9)] = np.eye(3).ravel().tolist()
    inside_out: bool = Field(False, alias="insideOut")


class _MarkupsFile(BaseModel):
    markups: list[_Markup]


def _block(markup: _Markup, place: str) -> Block:
    axes = np.reshape(markup.orientation, (3, 3))
    if markup.center is None or markup.size is None or not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        raise InputError(f"{place} is an ROI without a centre, a size and perpendicular axes. Save it again.")
    scale = markup.scale
    return Block(scale * np.array(markup.center), scale * np.array(markup.size), axes, markup.inside_out)


def _line_through(positions: np.ndarray, kind: str) -> np.ndarray:
    """The line that Slicer draws, which for a curve is a spline."""
    is_closed = kind == "ClosedCurve"
    knots = np.vstack([positions, positions[:1]]) if is_closed else positions
    if not kind.endswith("Curve") or len(positions) < 3:
        return knots
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(range(len(knots)), knots, bc_type="periodic" if is_closed else "clamped")
    return spline(np.linspace(0, len(knots) - 1, _SAMPLES_PER_SPAN * (len(knots) - 1) + 1))


def _marks(markup: _Markup, default_name: str, place: str) -> Iterator[Mark]:
    points = [point for point in markup.points if point.status == "defined" and point.position]
    positions = np.array([point.position for point in points]) * markup.scale
    labels = without_counters([point.label or default_name for point in points])
    name = markup.name or (labels[0] if labels else default_name)
    if markup.type == "ROI":
        yield Mark(name, _block(markup, place), markup.frame, place)
    elif markup.type == "Fiducial":
        # A list's name labels its points, unless they have been named one by one.
        counted = len(set(labels)) == len(labels) and all(label.isdecimal() for label in labels)
        if markup.name and (len(set(labels)) == 1 or counted):
            labels = [markup.name] * len(labels)
        for point, label, position in zip(points, labels, positions, strict=True):
            yield Mark(label, Stroke(position[None]), markup.frame, f'{place}, point "{point.label}",')
    elif points:
        yield Mark(name, Stroke(_line_through(positions, markup.type)), markup.frame, place)


def read(content: Any, path: Path) -> list[Mark]:
    file = validated(
        _MarkupsFile, content, path, "Seeds are points, lines, curves and ROIs, as Slicer saves them."
    )
    return [
        mark
        for number, markup in enumerate(file.markups)
        for mark in _marks(markup, file_label(path), f"{path}, markups[{number}]")
    ]
