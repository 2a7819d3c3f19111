"""Turns the files and values that the user wants to see into named items."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.inputs import input_path
from volseg.mesh import Mesh
from volseg.progress import note
from volseg.resample import locate
from volseg.seeds import Seeds
from volseg.views import View, Views
from volseg.volume import Colour, LabelMap, Volume, revised

_PHOTOGRAPH_PIXELS = 1600


@dataclass(frozen=True)
class Item:
    """`mesh` is the value itself, or its labels' surfaces."""

    name: str
    value: Volume | LabelMap | Mesh | Views
    mesh: Mesh | None = None

    @property
    def is_anatomical(self) -> bool:
        if isinstance(self.value, Volume | LabelMap):
            return self.value.source.measured and not self.value.grid.is_picture
        return self.mesh is not None and self.mesh.space == "LPS"

    @property
    def may_be_oriented(self) -> bool:
        return not isinstance(self.value, Volume | LabelMap) or self.value.grid.is_oriented


def _read(path: Path, reading: dict[str, Any]) -> Any:
    """A file's value; or its path, for points and strokes that wait for their image.

    Each reader is imported only if it is needed, since some are slow to load.
    """
    from volseg.io.kinds import kind_without_voxels, read_voxels

    kind = kind_without_voxels(source := input_path(path, folder_too=True))
    if kind == "mesh":
        from volseg.io.meshes import read_mesh

        return read_mesh(source)
    if kind == "views":
        from volseg.io.views import read_views

        return read_views(source, longest_side=_PHOTOGRAPH_PIXELS)
    return source if kind == "seeds" else read_voxels(source, **reading)


def _value_of(source: Any) -> Any:
    if isinstance(source, Volume | LabelMap | Mesh | Views):
        return source
    for attribute in ("labels", "mesh"):  # Of a segmentation, a hull or a reconstruction.
        if isinstance(held := getattr(source, attribute, None), LabelMap | Mesh):
            return held
    if isinstance(source, Sequence) and source and isinstance(source[0], View):
        return Views.of(source)
    if isinstance(source, np.ndarray) or hasattr(source, "GetPixelIDValue"):
        return LabelMap.of(source) if getattr(source, "dtype", None) == np.bool_ else Volume.of(source)
    raise InputError(f"Cannot show a {type(source).__name__}. Give files, volumes, labels, meshes or views.")


def _leading_grid(values: Sequence[Any]) -> Grid | None:
    """The grid on which others are placed: the first image's, unless only another file has a voxel size."""
    images = [value for value in values if isinstance(value, Volume | LabelMap)]
    images.sort(key=lambda image: isinstance(image, LabelMap))
    measured = (each for each in images if each.source.measured and each.grid.shape == images[0].grid.shape)
    return next(measured, images[0]).grid if images else None


def _placed(value: Any, name: str, grid: Grid | None) -> Any:
    """Seed shapes, labels, and images that hold no position go where the leading grid is."""
    if isinstance(value, Path):
        from volseg.io.seeds import read_seeds

        if grid is None:
            raise InputError(
                f"{value} holds points or strokes, which are drawn on their image. Give that too."
            )
        return read_seeds(value, grid)
    if grid is None or not isinstance(value, Volume | LabelMap):
        return value
    is_alike = value.grid.shape == grid.shape
    if is_alike and value.grid.matches(Grid.regular(grid.shape)):
        return revised(value, grid=grid)
    if isinstance(value, LabelMap) or (is_alike and not value.source.placed):
        return revised(value, grid=locate(value.grid, grid, name))
    return value


def _in_memory(value: Any, name: str) -> Any:
    if not getattr(value, "is_lazy", False):
        return value
    from volseg.jobs.edit import marks_on
    from volseg.segment.reduced import reduce_volume

    small = reduce_volume(value)
    note(f"{name} is shown as a copy of {small.grid}.")
    return marks_on(value, small.grid) if isinstance(value, Seeds) else small


def _recoloured(labels: LabelMap, taken: set[Colour]) -> LabelMap:
    """Labels of two files that have one colour could not be told apart."""
    colours = {value: labels.colour_of(value) for value in labels.counts}
    spare = (labels.colour_of(value) for value in range(1, 2 * len(taken) + 2 * len(colours) + 2))
    clashing = [value for value, colour in colours.items() if colour in taken]
    taken.update(colours.values())
    for value in clashing:
        colours[value] = next((colour for colour in spare if colour not in taken), colours[value])
        taken.add(colours[value])
    return replace(labels, colours=colours) if clashing else labels


def _item(name: str, value: Any, over_picture: bool, taken: set[Colour]) -> Item:
    if isinstance(value, Mesh | Views) and not len(value.faces if isinstance(value, Mesh) else value):
        raise InputError(f"There is nothing to show: {name} is empty.")
    if not isinstance(value, LabelMap):
        return Item(name, value, value if isinstance(value, Mesh) else None)
    if not value.counts:
        note(f"There is nothing to show of {name}: every voxel is 0.")
        return Item(name, value)
    value = _recoloured(value, taken)
    if value.grid.is_picture:
        return Item(name, value if over_picture else Volume(value.array, value.grid))
    from volseg.surface import extract_surface

    mesh = extract_surface(value, smooth=not isinstance(value, Seeds))
    return Item(name, value, mesh if value.source.measured else replace(mesh, space=None))


def load(sources: Sequence[Any], reading: dict[str, Any]) -> list[Item]:
    """An item for each source, in order. `reading` applies to the first image that is read from a file."""
    names, values = [], []
    for source in sources:
        is_path = isinstance(source, str | os.PathLike)
        names.append(Path(source).resolve().name if is_path else type(source).__name__.lower())
        values.append(_read(Path(source), reading) if is_path else _value_of(source))
        if is_path and isinstance(values[-1], Volume | LabelMap):
            reading = {}
    grid, has_image = _leading_grid(values), any(isinstance(value, Volume) for value in values)
    taken: set[Colour] = set()
    return [
        _item(name, _in_memory(_placed(value, name, grid), name), has_image, taken)
        for name, value in zip(names, values, strict=True)
    ]
