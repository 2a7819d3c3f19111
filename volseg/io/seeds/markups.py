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

_MILLIMETRES_PER_UNIT = {"mm": 1.0, "um": 0.001}

_Triple = tuple[Coordinate, Coordinate, Coordinate]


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
    unit: Annotated[
        Literal["mm", "um"],
        BeforeValidator(lambda unit: unit[0] if unit and isinstance(unit, list) else unit),
    ] = Field("mm", alias="coordinateUnits")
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
    scale = _MILLIMETRES_PER_UNIT[markup.unit]
    return Block(scale * np.array(markup.center), scale * np.array(markup.size), axes, markup.inside_out)


def _marks(markup: _Markup, default_name: str, place: str) -> Iterator[Mark]:
    points = [point for point in markup.points if point.status == "defined" and point.position]
    positions = np.array([point.position for point in points]) * _MILLIMETRES_PER_UNIT[markup.unit]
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
        closing = positions[:1] if markup.type == "ClosedCurve" else positions[:0]
        yield Mark(name, Stroke(np.vstack([positions, closing])), markup.frame, place)


def read(content: Any, path: Path) -> list[Mark]:
    file = validated(
        _MarkupsFile, content, path, "Seeds are points, lines, curves and ROIs, as Slicer saves them."
    )
    return [
        mark
        for number, markup in enumerate(file.markups)
        for mark in _marks(markup, file_label(path), f"{path}, markups[{number}]")
    ]
