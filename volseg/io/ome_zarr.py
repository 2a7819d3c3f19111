"""OME-Zarr: versions 0.4 and 0.5 and plain Zarr arrays are read, and 0.5 is written."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from volseg.blocks.lazy import Lazy, tiles, uniform, whole_box
from volseg.blocks.options import block_options
from volseg.blocks.pyramid import finer_box, shrunk
from volseg.blocks.running import on_threads
from volseg.blocks.store import at_hand
from volseg.errors import InputError, import_extra
from volseg.grid import Box, Grid, Source
from volseg.io.atomic import ZARR_MARK, atomic_output
from volseg.io.hdf5 import only_image, usual_layout
from volseg.io.in_file import InFile, Key
from volseg.io.inputs import decoding
from volseg.io.legend import Legend, checked_colour, legend_in, legend_text
from volseg.io.stored import LEGEND_FIELD, Extent, Layout, Stored
from volseg.io.units import millimetres

_VERSION = 1
_LETTERS = {"time": "t", "channel": "c"}


def _ome(node: Any) -> Mapping[str, Any]:
    return node.attrs.get("ome", node.attrs)


def _image(path: Path) -> Any:
    """The group of a pyramid, or a plain array: `path` itself, or the only one below it."""
    zarr = import_extra("zarr", "large")

    def images(node: Any) -> list[Any]:
        if isinstance(node, zarr.Array) or "multiscales" in _ome(node):
            return [node]
        return [found for _, member in sorted(node.members()) for found in images(member)]

    with warnings.catch_warnings(action="ignore"):  # Of files that are no part of Zarr, such as OME's XML.
        found = {node.path: node for node in images(zarr.open(path, mode="r"))}
    return found[only_image(path, {name: _levels(node)[0][0].shape for name, node in found.items()})]


def _levels(node: Any) -> list[tuple[Any, np.ndarray, np.ndarray]]:
    """Each array, finest first, with the scale and the translation along each of its axes."""
    if "multiscales" not in _ome(node):
        return [(node, np.ones(node.ndim), np.zeros(node.ndim))]
    pyramid, levels = _ome(node)["multiscales"][0], []
    for dataset in pyramid["datasets"]:
        array = node[dataset["path"]]
        scale, shift = np.ones(array.ndim), np.zeros(array.ndim)
        for owner in (dataset, pyramid):
            for step in owner.get("coordinateTransformations") or []:
                factor = np.array(step.get("scale", 1))
                scale, shift = scale * factor, shift * factor + step.get("translation", 0)
        levels.append((array, scale, shift))
    return levels


def _axes(node: Any, path: Path) -> tuple[Layout, list[str]]:
    """The layout, and each axis' unit."""
    array = _levels(node)[0][0]
    stated = _ome(node).get("multiscales", [{}])[0].get("axes") or getattr(
        array.metadata, "dimension_names", 0
    )
    axes = [axis if isinstance(axis, dict) else {"name": axis or ""} for axis in stated or [""] * array.ndim]
    names = "".join(_LETTERS.get(axis.get("type", ""), axis["name"]) for axis in axes)
    return usual_layout(path, array.shape, names), [axis.get("unit") or "" for axis in axes]


def _fetch(folder: Path, key: Key) -> np.ndarray:
    return import_extra("zarr", "large").open_array(folder, mode="r")[key]


def _grid(layout: Layout, scale: np.ndarray, shift: np.ndarray, units: list[str]) -> Grid:
    steps, origin, known = np.ones(3), np.zeros(3), []
    for letter, size, step, start, unit in zip(*layout, scale, shift, units, strict=True):
        if letter in "ZYX":
            length = millimetres(unit)
            steps["ZYX".index(letter)], origin["XYZ".index(letter)] = np.multiply([step, start], length or 1)
            known += [unit if length else None] if size > 1 else []
    facts = {"unit": known[-1]} if known and all(known) else {}
    # Most programs write a translation of 0 where they know of none.
    source = Source(placed=bool(origin.any()), measured=bool(facts), anatomical=False, facts=facts)
    return Grid.regular([*map(layout.size, "ZYX")], steps, origin).with_source(source)


def _fields(node: Any) -> dict[str, str]:
    """volseg's own; or else the names and colours of another program's labels."""
    if ZARR_MARK in node.attrs or (stated := _ome(node).get("image-label")) is None:
        return dict(node.attrs.get(ZARR_MARK, {}).get("fields", {}))
    names = {
        int(each["label-value"]): str(each["name"]) for each in stated.get("properties", []) if "name" in each
    }
    colours = {
        int(each["label-value"]): checked_colour(each["rgba"][:3])
        for each in stated.get("colors", [])
        if "rgba" in each
    }
    return {LEGEND_FIELD: legend_text(Legend(names, colours))}


def measure(path: Path) -> Extent:
    with decoding(path, "Zarr"):
        return _axes(_image(path), path)[0].extent


def read(path: Path, frame: int | None) -> Stored:
    with decoding(path, "Zarr"):
        node = _image(path)
        (layout, units), levels = _axes(node, path), _levels(node)
        chosen, copies = layout.choose(path, frame), []
        for array, scale, shift in levels:
            own, fetch = Layout(layout.axes, array.shape), partial(_fetch, path.absolute() / array.path)
            voxels = InFile(str(path), "Zarr", fetch, own, chosen, array.dtype, array.chunks)
            copies.append((voxels, _grid(own, scale, shift, units)))
        (finest, grid), *coarser = copies
        finest.levels = [(level, grid.index_from_world @ on.world_from_index) for level, on in coarser]
        if own := node.attrs.get(ZARR_MARK):
            if own["version"] != _VERSION:
                raise InputError(f"{path} was written by a newer volseg. Upgrade volseg to read it.")
            source = replace(grid.source, placed=own["placed"], anatomical=own["anatomical"])
            grid = Grid(grid.shape, np.array(own["world_from_index"])).with_source(source)
        files = (file for file in (path / levels[0][0].path).rglob("*") if file.is_file())
        return Stored(finest.or_whole(files), grid, _fields(node))


def _metadata(stored: Stored, factors: list[np.ndarray], are_labels: bool, path: Path) -> dict[str, Any]:
    grid, source, channel = stored.grid, stored.grid.source, [1.0] * (stored.array.ndim - 3)
    # Viewers may ignore units, so labels take their image's.
    unit = source.facts.get("unit", "millimeter") if source.measured else ""
    length = millimetres(unit) or 1.0
    axes = [{"name": name, "type": "space", **({"unit": unit} if unit else {})} for name in "zyx"]
    datasets = []
    for level, factor in enumerate(factors):
        scale, shift = (
            grid.spacing * factor / length,
            (grid.origin[::-1] + grid.spacing * (factor - 1) / 2) / length,
        )
        steps = [
            {"type": "scale", "scale": channel + scale.tolist()},
            {"type": "translation", "translation": [0.0] * len(channel) + shift.tolist()},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    pyramid: dict[str, Any] = {"name": "labels" if are_labels else "image", "datasets": datasets}
    pyramid["axes"] = [{"name": "c", "type": "channel"}] * len(channel) + axes
    ome: dict[str, Any] = {"version": "0.5", "multiscales": [pyramid]}
    if are_labels:
        legend = legend_in(stored.fields, path) or Legend()
        colours = [{"label-value": value, "rgba": [*colour, 255]} for value, colour in legend.colours.items()]
        names = [{"label-value": value, "name": name} for value, name in legend.names.items()]
        ome["image-label"] = {key: rows for key, rows in (("colors", colours), ("properties", names)) if rows}
    own = {
        "version": _VERSION,
        "world_from_index": grid.world_from_index.tolist(),
        "fields": dict(stored.fields),
    }
    return {"ome": ome, ZARR_MARK: own | {"placed": source.placed, "anatomical": source.anatomical}}


def _write_block(source: Any, step: np.ndarray, are_labels: bool, target: Any, box: Box) -> None:
    finer = finer_box(box, step, source.shape)
    if uniform(source, finer) != 0 and (block := shrunk(source[finer], step, are_labels)).any():
        target[(..., *box)] = np.moveaxis(block, 3, 0) if block.ndim == 4 else block


def write(path: Path, stored: Stored, are_labels: bool = False) -> None:
    """Each level halves the axes whose voxels are shortest, until one block holds it."""
    zarr, side = import_extra("zarr", "large"), block_options.get().side
    source = at_hand(stored.array) if isinstance(stored.array, Lazy) else stored.array
    channel, step, factors = source.shape[3:], np.ones(3, int), [np.ones(3, int)]
    with atomic_output(path) as draft:
        root = zarr.create_group(draft)
        while True:
            shape = tuple((-(-np.array(source.shape[:3]) // step)).tolist())
            layout = Layout("CZYX"[1 - len(channel) :], channel + shape)
            level = root.create_array(
                str(len(factors) - 1),
                shape=layout.shape,
                dtype=source.dtype,
                chunks=(1,) * len(channel) + tuple(min(side, size) for size in shape),
                compressors=zarr.codecs.BloscCodec(cname="zstd", clevel=1),
                dimension_names=list(layout.axes.lower()),
            )
            on_threads(
                "write", partial(_write_block, source, step, are_labels, level), tiles(whole_box(shape))
            )
            if max(shape) <= side:
                break
            sizes = np.where(np.array(shape) > 1, stored.grid.spacing * factors[-1], np.inf)
            step = 1 + (sizes < 1.5 * sizes.min())
            source = InFile(str(path), "Zarr", level.__getitem__, layout, 0, source.dtype)
            factors.append(factors[-1] * step)
        root.attrs.update(_metadata(stored, factors, are_labels, path))
