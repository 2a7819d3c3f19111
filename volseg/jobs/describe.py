"""Describes any input, without its patient's details."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.dicom import SeveralSeriesError
from volseg.io.formats import format_of, frame_count
from volseg.io.inputs import input_path
from volseg.io.kinds import kind_without_voxels, read_contents
from volseg.io.labels import read_layers
from volseg.io.layers import flatten
from volseg.io.legend import read_label_file
from volseg.io.meshes import read_mesh
from volseg.io.seeds import read_seeds
from volseg.io.stored import is_flat
from volseg.io.volumes import read_volume
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

Report = dict[str, Any]

_TOWARDS = ("RL", "AP", "IS")  # Along each world axis: down it, and up it.


def _rounded(values: np.ndarray) -> list[Any]:
    return (values.round(9 if np.abs(values).max() < 0.01 else 6) + 0.0).tolist()


def describe_grid(grid: Grid) -> Report:
    """Sizes are in x, y, z order. `axes` names the side of the patient towards which each runs."""
    if is_flat(grid):
        return {"size": list(grid.shape[:0:-1]), "spacing_mm": _rounded(grid.spacing[:0:-1])}
    sizes = {"size": list(grid.shape[::-1]), "spacing_mm": _rounded(grid.spacing[::-1])}
    if not grid.source.placed:
        return sizes
    nearest = np.abs(grid.direction).argmax(axis=0)
    cosines = grid.direction[nearest, range(3)]
    return {
        **sizes,
        "origin_mm": _rounded(grid.origin),
        "axes": "".join(
            _TOWARDS[axis][int(cosine > 0)] for axis, cosine in zip(nearest, cosines, strict=True)
        )
        if grid.is_oriented
        else None,
        "oblique_degrees": round(math.degrees(math.acos(min(1.0, np.abs(cosines).min()))), 1),
        "direction": _rounded(grid.direction.ravel()),
    }


def _describe_volume(volume: Volume) -> Report:
    # All of a large volume would take minutes to read.
    array = volume.voxels[volume.grid.shape[0] // 2] if volume.is_lazy else volume.array
    finite = np.isfinite(array) if array.dtype.kind == "f" else np.True_
    missing = finite.size - int(np.count_nonzero(finite))
    values = array[finite] if missing else array
    return {
        "kind": "volume",
        **describe_grid(volume.grid),
        "channels": (*volume.voxels.shape, 1)[3],
        "type": array.dtype.name,
        "range": [values.min().item(), values.max().item()] if values.size else None,
        "voxels_not_finite": missing or None,
        **({"range_of": "the middle slice"} if volume.is_lazy else {}),
    }


def _describe_labels(layers: Sequence[LabelMap], image: Volume | None = None) -> Report:
    """Labels that overlap count whole. A structure with no voxels is listed too."""
    labels = flatten(layers)
    counts = {} if isinstance(labels, Seeds) else dict.fromkeys(labels.names.keys() - {0}, 0)
    counts |= {value: count for layer in layers for value, count in layer.counts.items()}
    rows = [
        {
            "label": value,
            "name": labels.name_of(value),
            "colour": f"#{bytes(labels.colour_of(value)).hex()}",
            "voxels": count,
            "volume_ml": None
            if labels.grid.is_picture or not labels.source.measured
            else count * labels.grid.voxel_volume / 1000,
        }
        for value, count in sorted(counts.items())
    ]
    report = {"kind": "labels", **describe_grid(labels.grid), "labels": rows}
    if len(layers) > 1:
        report["overlapping_layers"] = len(layers)
    if isinstance(labels, Seeds):
        try:
            if labels.is_lazy:
                from volseg.segment.large import background_of

                value, reason = background_of(labels, image)
            else:
                value, reason = labels.choose_background(image)
            report |= {
                "kind": "seeds",
                "background": {"label": value, "name": labels.name_of(value), "reason": reason},
            }
        except InputError as error:
            report |= {"kind": "seeds", "problem": str(error)}
    return report


def _describe_drawing(path: Path) -> Report:
    from volseg.io.seeds.shapes import Block

    drawing = format_of(path).call("read", path, grid=None)
    counts: dict[Any, Counter[str]] = defaultdict(lambda: Counter(points=0, strokes=0, boxes=0))
    for mark in drawing.marks:
        shape = (
            "boxes"
            if isinstance(mark.shape, Block)
            else "strokes"
            if len(mark.shape.points) > 1
            else "points"
        )
        counts[drawing.names.get(mark.label, mark.label) if isinstance(mark.label, int) else mark.label][
            shape
        ] += 1
    return {
        "kind": "seeds",
        "coordinates": ", ".join(sorted({mark.frame for mark in drawing.marks})),
        "labels": [{"label": label, **shapes} for label, shapes in counts.items()],
    }


def _describe_mesh(path: Path) -> Report:
    mesh = read_mesh(path)
    return {
        "kind": "mesh",
        "vertices": len(mesh.vertices),
        "faces": len(mesh.faces),
        "closed": mesh.is_closed,
        "area": mesh.area,
        "volume": mesh.volume if mesh.is_closed else None,
        "lowest": _rounded(mesh.vertices.min(axis=0)),
        "highest": _rounded(mesh.vertices.max(axis=0)),
        "coloured": mesh.colours is not None,
        "texture": mesh.texture and list(mesh.texture.image.shape[1::-1]),
        "space": mesh.space,
        "up": mesh.up and list(mesh.up),
        "in_mm": mesh.in_mm or mesh.space is not None,
        "names": list(mesh.names.values()),
    }


def _describe_views(path: Path, **options: Any) -> Report:
    from volseg.io.views import read_views

    views = read_views(path, **options)
    sizes = Counter(f"{view.camera.width} x {view.camera.height}" for view in views)
    focal_lengths = [view.camera.focal_length for view in views]
    return {
        "kind": "views",
        "cameras": views.source,
        "views": len(views),
        "with_photographs": sum(view.image is not None for view in views),
        "with_masks": sum(view.mask is not None for view in views),
        "without_pictures": len(views.skipped) or None,
        "photographs_without_camera": len(views.without_camera) or None,
        "mirrored": views.is_mirrored or None,
        "picture_sizes": [size for size, _ in sizes.most_common()],
        "focal_length_pixels": sorted({round(min(focal_lengths), 1), round(max(focal_lengths), 1)}),
        "lens_distortion": not all(view.camera.is_pinhole for view in views),
    }


def _describe_voxels(
    path: Path, series: str | None, frame: int | None, spacing: Sequence[float] | None
) -> Report:
    frames = frame_count(path)
    try:
        found = read_contents(path, series=series, frame=frame or 0, spacing=spacing)
    except SeveralSeriesError as several:
        return {"kind": "several series", "series": several.rows, "next": "Choose one with --series."}
    report = _describe_volume(found) if isinstance(found, Volume) else _describe_labels(found)
    facts = (found if isinstance(found, Volume) else found[0]).source.facts
    return report | ({"frames": frames} if frames > 1 else {}) | dict(facts)


def describe(
    path: PathLike,
    *,
    image: PathLike | None = None,
    series: str | None = None,
    frame: int | None = None,
    spacing: Sequence[float] | None = None,
    **view_options: Any,
) -> Report:
    """Do what `volseg info` does: describe a file or folder as volseg reads it, with no patient details.

    Parameters
    ----------
    path : str or path
        A scan, labels, seeds, a mesh or an image set.
    image : str or path, optional
        A scan. Then `path` is seeds or DICOM structures, described as they fall on it.
    series, frame, spacing : optional
        As in `read_volume`. They apply to `image`, if that is given.
    **view_options
        As in `read_views`.

    Returns
    -------
    dict
        The command's report. Sizes are in x, y, z order.
    """
    source = input_path(path, folder_too=True)
    if image is not None:
        volume = read_volume(image, series=series, frame=frame, spacing=spacing)
        if format_of(source).holds == "labels":
            return _describe_labels(read_layers(source, volume.grid))
        return _describe_labels([read_seeds(source, volume)], volume)
    kind = "views" if any(view_options.values()) else kind_without_voxels(source)
    if kind == "names":
        names = read_label_file(source).names
        return {"kind": "label names", "labels": [{"label": value, "name": names[value]} for value in names]}
    if kind == "views":
        return _describe_views(source, **view_options)
    if kind is None:
        return _describe_voxels(source, series, frame, spacing)
    return _describe_mesh(source) if kind == "mesh" else _describe_drawing(source)
