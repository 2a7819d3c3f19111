"""From a label file to cleaned labels, their mesh, and a report for printing."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.io.atomic import PathLike, is_zarr
from volseg.io.labels import check_labels_path, read_labels, read_layers, write_labels
from volseg.io.layers import keep_labels
from volseg.io.meshes import check_mesh_path, write_mesh
from volseg.io.volumes import read_volume
from volseg.jobs.places import parse_box, parse_point
from volseg.jobs.resuming import resumable_outputs
from volseg.labels.choice import chosen_values
from volseg.labels.clean import clean_labels
from volseg.labels.measure import ready
from volseg.labels.printing import MIN_WALL_MM, check_printing
from volseg.mesh import Mesh
from volseg.progress import note, stage
from volseg.surface import extract_surface, simplify
from volseg.surface.extents import label_extents
from volseg.volume import LabelMap


def _values_by_layer(layers: list[LabelMap], wanted: Sequence[str]) -> list[list[int]]:
    """The wanted labels of each layer; all of them if none is named."""
    present = [list(label_extents(layer.voxels)) for layer in layers]
    names = {
        value: layer.name_of(value) for layer, values in zip(layers, present, strict=True) for value in values
    }
    chosen = chosen_values(names, wanted) if wanted else list(names)
    return [[value for value in chosen if value in values] for values in present]


def _operands(texts: Sequence[str], layers: list[LabelMap], own: LabelMap) -> list[Any]:
    """Each text is a file, or else a label. One of another layer becomes a mask."""
    found: list[Any] = []
    for text in map(os.fspath, texts):
        if Path(text).is_file() or is_zarr(Path(text)) or (Path(text).suffix and not _is_named(text, layers)):
            found.append(read_labels(text, own.grid))
            continue
        for layer, values in zip(layers, _values_by_layer(layers, [text]), strict=True):
            found += values if layer is own or not values else [np.isin(layer.array, values)]
    return found


def _is_named(text: str, layers: list[LabelMap]) -> bool:
    return any(text.casefold() == name.casefold() for layer in layers for name in layer.names.values())


def _merged_across(layers: list[LabelMap], chosen: list[list[int]]) -> tuple[list[LabelMap], list[list[int]]]:
    """The chosen labels of several layers as one, in a layer of its own."""
    value = next(values[0] for values in chosen if values)
    masks = [np.isin(layer.array, values) for layer, values in zip(layers, chosen, strict=True)]
    rest = [replace(layer, array=layer.array * ~mask) for layer, mask in zip(layers, masks, strict=True)]
    rest = [layer for layer in rest if layer.array.any()]
    merged = LabelMap(np.any(masks, axis=0) * np.uint16(value), layers[0].grid, {value: "merged labels"})
    return [*rest, merged], [*([] for _ in rest), [value]]


def _check(
    layers: list[LabelMap], chosen: list[list[int]], min_wall: float, needs_mesh: bool
) -> tuple[list[dict[str, Any]], list[Mesh]]:
    """The report's rows and the meshes of the chosen labels that are left."""
    rows, meshes = [], []
    for layer, values in zip(layers, chosen, strict=True):
        if left := set(values) & (present := label_extents(layer.voxels).keys()):
            part = layer if left == present else keep_labels(layer, left)
            mesh = extract_surface(part) if needs_mesh or not (part.grid.is_picture or part.is_lazy) else None
            with stage("check"):
                rows += check_printing(part, mesh, min_wall=min_wall)
            if needs_mesh and mesh is not None:
                meshes.append(mesh)
    return sorted(rows, key=lambda row: row["label"]), meshes


def clean_file(
    labels: PathLike,
    output: PathLike | None = None,
    *,
    mesh: PathLike | None = None,
    only: Sequence[str] = (),
    crop: str | None = None,
    margin: float | None = None,
    merge: bool = False,
    union: Sequence[str] = (),
    intersect: Sequence[str] = (),
    subtract: Sequence[str] = (),
    close: float | None = None,
    shrink: float | None = None,
    smooth: float | None = None,
    largest: bool = False,
    min_island: float | None = None,
    keep_at: Sequence[str] = (),
    remove_at: Sequence[str] = (),
    grow: float | None = None,
    fill_holes: bool = False,
    hollow: float | None = None,
    drain: float | None = None,
    drain_at: str | None = None,
    min_wall: float = MIN_WALL_MM,
    max_faces: int | None = None,
    space: str | None = None,
    image: PathLike | None = None,
    series: str | None = None,
    spacing: Sequence[float] | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Do what `volseg clean` does. Either every output appears, or none does.

    Parameters
    ----------
    labels : str or path
        The labels to read.
    output, mesh : str or path, optional
        Where all the labels go, and the surfaces of the chosen ones. With neither, there is only the report.
    only, merge, close, shrink, smooth, largest, min_island, grow, fill_holes, hollow, drain
        As for `clean_labels`.
    crop, margin
        "X0,Y0,Z0,X1,Y1,Z1" or a label file to crop to, and the mm to leave around that.
    union, intersect, subtract : sequence of str
        Label files, or the values or names of labels in `labels`.
    keep_at, remove_at, drain_at
        Points as "X,Y,Z", in voxels, or in LPS millimetres if they end in "mm".
    min_wall : float
        As for `check_printing`.
    max_faces, space
        The mesh's greatest number of triangles, and its frame (LPS or RAS).
    image, series
        A scan on whose grid the labels are put, and which of its DICOM series. SEG and RTSTRUCT need it.
    spacing : sequence of float, optional
        The voxel size (z, y, x) in mm, for a file that holds none.
    scheduler : str, optional
        The address of a Dask cluster, on which to work on a large volume.

    Returns
    -------
    dict
        The command's report. "labels" has the rows of `check_printing`, with each label's "voxels_before".
    """
    if mesh is not None:
        check_mesh_path(mesh, space)
    elif space is not None or max_faces is not None:
        raise InputError("--space and --max-faces apply only with --mesh. Add that, or leave them out.")
    if output is not None:
        check_labels_path(output, source=image, series=series)
    steps: dict[str, Any] = {
        "close": close,
        "shrink": shrink,
        "smooth": smooth,
        "grow": grow,
        "hollow": hollow,
    }
    steps |= {"drain": drain, "largest": largest, "min_island": min_island, "fill_holes": fill_holes}
    with resumable_outputs([output, mesh], [labels, image], scheduler):
        with stage("read"):
            scan = None if image is None else read_volume(image, series=series, spacing=spacing).grid
            layers = [*map(ready, read_layers(labels, scan, spacing=None if scan else spacing))]
        if output is not None and crop is None:
            check_labels_path(output, layers[0].grid, source=image, series=series)
        grid, chosen = layers[0].grid, _values_by_layer(layers, only)
        before = {
            value: extent.voxels for layer in layers for value, extent in label_extents(layer.voxels).items()
        }
        if not before:
            raise InputError(f"{labels} holds no label: every voxel is 0.")
        if merge and sum(map(bool, chosen)) > 1:
            layers, chosen = _merged_across(layers, chosen)
        if (keep_at or remove_at) and sum(map(bool, chosen)) > 1:
            raise InputError(
                f"Labels overlap in {labels}, so a point may lie in several. Choose one with --label."
            )
        box = parse_box(crop, grid, margin)
        for name, texts in (("keep_at", keep_at), ("remove_at", remove_at)):
            steps[name] = [parse_point(text, grid) for text in texts]
        steps |= {
            "drain_at": None if drain_at is None else parse_point(drain_at, grid),
            "crop": box,
            "merge": merge,
        }
        cleaned = []
        for layer, values in zip(layers, chosen, strict=True):
            for name, texts in (("union", union), ("intersect", intersect), ("subtract", subtract)):
                steps[name] = _operands(texts, layers, layer)
            if not values:
                cleaned.append(clean_labels(layer, crop=box))
            else:
                cleaned.append(clean_labels(layer, only=values if only else None, **steps))
        rows, meshes = _check(cleaned, chosen, min_wall, mesh is not None)
        if not rows:
            raise InputError(
                "Nothing is left of the labels. Use smaller sizes, or check the crop and the masks."
            )
        wanted, left = {value for values in chosen for value in values}, {row["label"] for row in rows}
        if (gone := sorted(wanted - left)) and not (merge or union):
            note(f"Nothing is left of label {', '.join(map(str, gone))}.")
        with stage("write"):
            if output is not None:
                write_labels(output, cleaned, source=image, series=series)
            if mesh is not None:
                joined = meshes[0] if len(meshes) == 1 else Mesh.joined(meshes)
                write_mesh(mesh, simplify(joined, max_faces) if max_faces else joined, space=space)
    rows = [row | {"voxels_before": before.get(row["label"], 0)} for row in rows]
    paths = {name: os.fspath(path) for name, path in (("output", output), ("mesh", mesh)) if path is not None}
    return {"labels": rows, "min_wall_mm": min_wall if grid.source.measured else None, **paths}
