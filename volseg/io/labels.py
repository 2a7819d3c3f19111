"""Label images, with their names and colours."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io import slicer
from volseg.io.atomic import PathLike
from volseg.io.formats import IMAGE_SUFFIXES, Format, format_of, output_format, read_stored, write_stored
from volseg.io.inputs import input_path
from volseg.io.layers import compacted, flatten, keep_labels, values_of
from volseg.io.legend import Legend, label_file_beside, legend_fields, legend_in, read_label_file
from volseg.io.stored import Stored, spaced_grid
from volseg.labels.choice import chosen_values
from volseg.progress import note
from volseg.resample import locate, move_labels, resample_labels
from volseg.seeds import Seeds
from volseg.volume import LabelMap, revised


def _legend(stored: Stored, path: Path) -> Legend:
    if (own := legend_in(stored.fields, path)) is not None:
        return own
    if slicer.is_segmentation(stored.fields) or (beside := label_file_beside(path)) is None:
        return Legend()
    note(f"Label names and colours come from {beside}.")
    return read_label_file(beside)


def _layers_in(stored: Stored, path: Path) -> list[Seeds]:
    """The file's layers on its own grid, with the background that it records, if any."""
    legend = _legend(stored, path)
    if slicer.is_segmentation(stored.fields):
        layers = slicer.read_segmentation(replace(stored, array=np.asarray(stored.array)), path)
        return [
            replace(Seeds.of(layer), background=legend.background, corrections=legend.corrections)
            for layer in layers
        ]
    array = stored.array
    if array.ndim == 4:
        array = np.asarray(array)
        if array.shape[3] not in (3, 4) or not (array[..., :3] == array[..., :1]).all():
            raise InputError(f"{path} has {array.shape[3]} channels. Save the labels as one channel.")
        array = np.ascontiguousarray(array[..., 0])
    try:
        return [
            Seeds(array, stored.grid, legend.names, legend.colours, legend.background, legend.corrections)
        ]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def labels_in(stored: Stored, path: Path) -> Seeds:
    return flatten(_layers_in(stored, path), path)


def spaced_layers(stored: Stored, path: Path, spacing: ArrayLike | None) -> list[Seeds]:
    """The layers of a file that belongs to no image."""
    layers = _layers_in(stored, path)
    grid = spaced_grid(layers[0].grid, path, spacing)
    return [revised(layer, grid=grid) for layer in layers]


def _own_layers(
    path: Path, grid: Grid | None, spacing: ArrayLike | None = None, only: Sequence[str | int] = ()
) -> list[Seeds]:
    """The layers on their own grid. `grid` is that of the image which they are for, if there is one."""
    row = format_of(path, "labels", "voxels")
    if row.holds == "labels":
        return list(map(Seeds.of, row.call("read", path, grid=grid, only=only)))
    if row.takes("series"):
        raise InputError(
            f"{path} is not a DICOM SEG or RTSTRUCT, nor in an image format that volseg reads labels from. "
            f"Give a segmentation, or one of: {', '.join(IMAGE_SUFFIXES)}."
        )
    stored = read_stored(path, indexed=True)
    if grid is None or spacing is not None:
        return spaced_layers(stored, path, spacing)
    return _layers_in(stored, path)


def read_label_image(path: Path, grid: Grid | None) -> Seeds:
    return flatten(_own_layers(path, grid), path)


def _with_legend(layers: Sequence[LabelMap], label_file: PathLike | None) -> list[LabelMap]:
    if label_file is None:
        return [LabelMap(layer.voxels, layer.grid, layer.names, layer.colours) for layer in layers]
    legend = read_label_file(label_file)
    named = [LabelMap(layer.voxels, layer.grid, legend.names, legend.colours) for layer in layers]
    return named if len(named) == 1 else [keep_labels(layer, set(layer.counts)) for layer in named]


def resample_layers(layers: Sequence[LabelMap], grid: Grid, name: object) -> list[LabelMap]:
    if len(layers) == 1:
        return [resample_labels(layers[0], grid, name=name)]
    resample_labels(flatten(layers), grid, name=name)  # Its checks and notes are of all layers together.
    own = locate(layers[0].grid, grid, name)
    return [
        replace(layer, array=move_labels(replace(layer, grid=own), grid)[0], grid=grid) for layer in layers
    ]


def read_layers(
    path: PathLike,
    grid: Grid | None = None,
    *,
    only: Sequence[str | int] = (),
    label_file: PathLike | None = None,
    spacing: ArrayLike | None = None,
) -> list[LabelMap]:
    """Read labels that may overlap, such as a tumour and a body outline, and keep each whole.

    Parameters
    ----------
    path, grid, only, label_file, spacing
        As for `read_labels`.

    Returns
    -------
    list of LabelMap
        Layers on one grid, with each label in one of them. There is one layer if no labels overlap.
    """
    source = input_path(path, folder_too=True)
    layers = _with_legend(_own_layers(source, grid, spacing, () if label_file else only), label_file)
    if only:
        names = {value: layer.name_of(value) for layer in layers for value in values_of(layer)}
        chosen = set(chosen_values(names, only, source))
        layers = compacted([keep_labels(layer, chosen) for layer in layers])
    return layers if grid is None else resample_layers(layers, grid, source)


def read_labels(
    path: PathLike,
    grid: Grid | None = None,
    *,
    only: Sequence[str | int] = (),
    label_file: PathLike | None = None,
    spacing: ArrayLike | None = None,
) -> LabelMap:
    """Read a label image, a Slicer segmentation, a DICOM SEG or an RTSTRUCT, with its names and colours.

    Where labels overlap, a voxel takes the inner or else the later one. `read_layers` keeps each whole.

    Parameters
    ----------
    path : str or path
        The file, or a folder with a picture for each slice.
    grid : Grid, optional
        The scan's grid, on which the labels are put by `resample_labels`. By default they keep their own.
    only : sequence of str or int, optional
        The names or values of the labels to read; by default all.
    label_file : str or path, optional
        An ITK-SNAP file of names and colours, to use in place of the file's own.
    spacing : float or sequence of float, optional
        The voxel size (z, y, x) in mm, for a file that states none.

    Returns
    -------
    LabelMap
        Its array is (z, y, x).
    """
    return flatten(read_layers(path, grid, only=only, label_file=label_file, spacing=spacing), path)


def check_labels_path(
    path: PathLike, grid: Grid | None = None, *, source: PathLike | None = None, series: str | None = None
) -> None:
    """Refuse, before the work, an output that `write_labels` would refuse after it."""
    row = output_format(path, grid, "voxels", "labels", "names")
    if "check" in row.functions:
        row.call("check", path, grid=grid, source=source, series=series)


def write_in_format(row: Format, path: PathLike, *layers: LabelMap, **options: Any) -> None:
    if row.holds == "labels":
        row.call("write", path, layers, **options)
    elif row.holds == "voxels":
        labels = flatten(layers, path)
        write_stored(path, Stored(labels.voxels, labels.grid, legend_fields(labels)), are_labels=True)
    else:
        row.call("write", path, flatten(layers, None if row.holds == "names" else path), **options)


def write_labels(
    path: PathLike, labels: Any, *, source: PathLike | None = None, series: str | None = None
) -> None:
    """Write labels, with their names and colours. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        Its ending gives the format: any of `write_volume`, .seg.nrrd for Slicer, .dcm for a DICOM SEG,
        .rtstruct.dcm for an RTSTRUCT, or .label or .txt for ITK-SNAP's list of names and colours.
    labels : LabelMap, SimpleITK.Image or array_like, or list of LabelMap
        An array is (z, y, x) or (y, x). A list holds layers, as from `read_layers`; .seg.nrrd and the DICOM
        formats keep their overlaps.
    source : str or path, optional
        The DICOM folder to which a SEG or RTSTRUCT refers. By default, the one that the grid was read from.
    series : str, optional
        Which series of `source`, where there are several.
    """
    are_layers = isinstance(labels, list | tuple) and labels and isinstance(labels[0], LabelMap)
    layers = [LabelMap.of(each) for each in (labels if are_layers else [labels])]
    if len(layers) > 1:
        values = [value for layer in layers for value in values_of(layer)]
        if len(set(values)) < len(values) or not all(layer.grid.matches(layers[0].grid) for layer in layers):
            raise InputError("Layers need one grid, and each label its own value. Resample or renumber them.")
    row = output_format(path, layers[0].grid, "voxels", "labels", "names")
    write_in_format(row, path, *compacted(layers), source=source, series=series)
