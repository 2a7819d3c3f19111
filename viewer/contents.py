"""Turns the files and values that the user wants to see into named items."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.mesh import Mesh
from volseg.progress import note
from volseg.seeds import Seeds
from volseg.views import View, Views
from volseg.volume import LabelMap, Volume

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
            return not self.value.grid.is_picture
        return self.mesh is not None and self.mesh.space == "LPS"


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _kind(source: Any) -> str:
    if _is_path(source):
        from volseg.io.kinds import kind_of

        return kind_of(source)
    is_mask = isinstance(source, np.ndarray) and source.dtype == bool
    return "labels" if is_mask else "value"


def _read(path: Any, kind: str, grid: Grid | None, reading: dict[str, Any]) -> Any:
    """Each reader is imported only if it is needed, since some are slow to load."""
    if kind == "mesh":
        from volseg.io.meshes import read_mesh

        return read_mesh(path)
    if kind == "views":
        from volseg.io.views import read_views

        return read_views(path, longest_side=_PHOTOGRAPH_PIXELS)
    if kind == "volume":
        from volseg.io.volumes import read_volume

        return read_volume(path, **reading)
    from volseg.io.labels import read_labels
    from volseg.io.seeds import read_seeds

    if kind == "seeds" and grid is not None:
        return read_seeds(path, grid)
    if Path(path).suffix.lower() in (".json", ".fcsv", ".csv"):
        raise InputError(
            f"{path} holds points or strokes, which are drawn on their image. Give that image too."
        )
    return read_labels(path, grid)


def _value_of(source: Any) -> Any:
    if isinstance(source, Volume | LabelMap | Mesh | Views):
        return source
    for attribute in ("labels", "mesh"):  # Of a segmentation, a hull or a reconstruction.
        if isinstance(held := getattr(source, attribute, None), LabelMap | Mesh):
            return held
    if isinstance(source, Sequence) and source and isinstance(source[0], View):
        return Views.of(source)
    if isinstance(source, np.ndarray) or hasattr(source, "GetPixelIDValue"):
        return Volume.of(source)
    raise InputError(f"Cannot show a {type(source).__name__}. Give files, volumes, labels, meshes or views.")


def _recoloured(labels: LabelMap, taken: set[Any]) -> LabelMap:
    """Labels of two files that have one colour could not be told apart."""
    spare = (labels.colour_of(value) for value in range(1, 2 * len(taken) + 2 * len(labels.counts) + 2))
    colours = {value: labels.colour_of(value) for value in labels.counts}
    clashing = [value for value, colour in colours.items() if colour in taken]
    taken.update(colours.values())
    for value in clashing:
        colours[value] = next((colour for colour in spare if colour not in taken), colours[value])
        taken.add(colours[value])
    return replace(labels, colours=colours) if clashing else labels


def _item(name: str, value: Any, are_strokes: bool, over_picture: bool, taken: set[Any]) -> Item:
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

    return Item(name, value, extract_surface(value, smooth=not are_strokes))


def load(sources: Sequence[Any], reading: dict[str, Any]) -> list[Item]:
    """An item for each source, in order. Images are read first, since seeds need their grid."""
    kinds = [_kind(source) for source in sources]
    values: dict[int, Any] = {}
    grid = None
    for position in sorted(range(len(sources)), key=lambda position: kinds[position] in ("labels", "seeds")):
        source, kind = sources[position], kinds[position]
        if _is_path(source):
            # Labels keep their own grid, except a picture's mask, whose file holds no position.
            keeps_grid = kind == "labels" and not (grid and grid.is_picture)
            values[position] = _read(source, kind, None if keeps_grid else grid, reading)
        else:
            values[position] = LabelMap.of(source, grid) if kind == "labels" else _value_of(source)
        if grid is None and isinstance(values[position], Volume):
            grid = values[position].grid
    taken: set[Any] = set()
    items = []
    for position, source in enumerate(sources):
        value = values[position]
        name = Path(source).resolve().name if _is_path(source) else type(source).__name__.lower()
        are_strokes = kinds[position] == "seeds" or isinstance(value, Seeds)
        items.append(_item(name, value, are_strokes, grid is not None, taken))
    return items
