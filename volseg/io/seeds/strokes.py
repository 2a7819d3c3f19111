"""volseg's own seed file: JSON of points, strokes and boxes."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.seeds.schema import Coordinate, Length, validated
from volseg.io.seeds.shapes import Block, Drawing, Mark, Stroke, number_labels, refuse_too_many
from volseg.io.text import write_text
from volseg.seeds import Seeds
from volseg.volume import MAX_LABEL

VERSION = 2  # It adds corrections. Files without any are written as version 1, which older releases read.

_EXAMPLE = (
    'A seed file looks like {"version": 1, "coordinates": "voxel", "labels": '
    '[{"name": "liver", "radius": 2, "points": [[x, y, z]], "strokes": [[[x, y, z], [x, y, z]]]}]}'
)
_FRAMES = {"voxel": "voxel", "pixel": "voxel", "world": "LPS", "lps": "LPS", "ras": "RAS"}

_Point = Annotated[list[Coordinate], Field(min_length=2, max_length=3)]
_Channel = Annotated[int, Field(ge=0, le=255)]


def _frame(text: Any) -> Any:
    return _FRAMES.get(str(text).strip().lower(), text)


def _channels(colour: Any) -> Any:
    return list(bytes.fromhex(colour.removeprefix("#"))) if isinstance(colour, str) else colour


class _Label(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    name: str | None = None
    value: Annotated[int, Field(ge=1, le=MAX_LABEL)] | None = None
    colour: Annotated[tuple[_Channel, _Channel, _Channel] | None, BeforeValidator(_channels)] = Field(
        None, validation_alias=AliasChoices("colour", "color")
    )
    radius: Length | None = None
    points: list[_Point] = []
    strokes: list[Annotated[list[_Point], Field(min_length=1)]] = []
    boxes: list[tuple[_Point, _Point]] = []


class _SeedFile(BaseModel, extra="forbid"):
    version: Literal[1, 2]
    coordinates: Annotated[Literal["voxel", "LPS", "RAS"], BeforeValidator(_frame)]
    labels: list[_Label]
    radius: Length = 0.0
    background: int | str | None = None
    corrections: list[Annotated[list[_Point], Field(min_length=1)]] = []
    comment: str = ""


def _positions(points: Any, grid: Grid | None, place: str) -> np.ndarray:
    if grid and not grid.is_picture and any(len(point) == 2 for point in points):
        raise InputError(f"{place} has two coordinates, but the image is 3D. Give x, y and z.")
    return np.array([[*point, 0.0][:3] for point in points])


def _shapes(
    label: _Label, radius: float, grid: Grid | None, place: str
) -> Iterator[tuple[Stroke | Block, str]]:
    for number, box in enumerate(label.boxes):
        first, last = _positions(box, grid, where := f"{place}.boxes[{number}]")
        yield Block((first + last) / 2, np.abs(last - first)), where
    for number, stroke in enumerate(label.strokes):
        yield Stroke(_positions(stroke, grid, where := f"{place}.strokes[{number}]"), radius), where
    for number, point in enumerate(label.points):
        yield Stroke(_positions([point], grid, where := f"{place}.points[{number}]"), radius), where


def _values(labels: list[_Label], path: Path) -> tuple[list[int], dict[int, str]]:
    stated = {label.name.casefold(): label.value for label in labels if label.name and label.value}
    keys = [label.value or stated.get((label.name or "").casefold()) or label.name or "" for label in labels]
    if "" in keys:
        raise InputError(f'{path}, labels[{keys.index("")}] needs a "name" or a "value". Add one.')
    values, names = number_labels(keys)
    for label, value in zip(labels, values, strict=True):
        if label.name and names.setdefault(value, label.name).casefold() != label.name.casefold():
            raise InputError(f"{path} gives {names[value]} and {label.name} the value {value}. Change one.")
    return values, names


def read(content: Any, path: Path, grid: Grid | None) -> Drawing:
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise InputError(f"{path} is a seed file of version {version}. Upgrade volseg to read it.")
    file = validated(_SeedFile, content, path, _EXAMPLE)
    values, names = _values(file.labels, path)
    drawing = Drawing(names=names, background=file.background)
    for number, (label, value) in enumerate(zip(file.labels, values, strict=True)):
        if label.colour:
            drawing.colours[value] = label.colour
        radius = file.radius if label.radius is None else label.radius
        shapes = _shapes(label, radius, grid, f"{path}, labels[{number}]")
        drawing.marks += [Mark(value, shape, file.coordinates, place) for shape, place in shapes]
    for number, points in enumerate(file.corrections):
        drawing.corrections.append(
            (file.coordinates, _positions(points, grid, f"{path}, corrections[{number}]"))
        )
    return drawing


def _world(seeds: Seeds, indices: np.ndarray) -> list[Any]:
    decimals = 3 - math.floor(math.log10(seeds.grid.spacing.min()))
    return seeds.grid.to_world(indices).round(decimals).tolist()


def _runs(seeds: Seeds, value: int) -> list[Any]:
    """The world positions of both ends of each unbroken run of the label along x."""
    indices, values = seeds.marks
    own = indices[values == value]
    if not len(own):
        return []
    breaks = (np.diff(own, axis=0) != (0, 0, 1)).any(axis=1)
    ends = np.stack([own[np.r_[True, breaks]], own[np.r_[breaks, True]]], axis=1)
    return _world(seeds, ends)


def write(path: PathLike, seeds: Seeds) -> None:
    """Write strokes that mark exactly the same voxels."""
    labels: list[dict[str, Any]] = []
    for value in map(int, sorted({*seeds.counts, *seeds.names, *seeds.colours} - {0})):
        colour = seeds.colours.get(value)
        label = {
            "value": value,
            "name": seeds.names.get(value),
            "colour": colour and f"#{bytes(colour).hex()}",
        }
        labels.append({key: item for key, item in label.items() if item} | {"strokes": _runs(seeds, value)})
    refuse_too_many(sum(2 * len(label["strokes"]) for label in labels), "Write .nii.gz or .seg.nrrd.")
    chosen = {} if seeds.background is None else {"background": seeds.background}
    content: dict[str, Any] = {"version": 1, "coordinates": "LPS", **chosen, "labels": labels}
    if seeds.corrections:
        content |= {"version": VERSION, "corrections": [_world(seeds, each) for each in seeds.corrections]}
    write_text(path, json.dumps(content, ensure_ascii=False, default=int) + "\n")
