"""Label images, with their names and colours."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io import slicer
from volseg.io.atomic import PathLike
from volseg.io.formats import check_image_path, read_stored, write_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.legend import (
    LABEL_FILE_SUFFIXES,
    Legend,
    label_file_beside,
    legend_fields,
    legend_in,
    read_label_file,
    write_label_file,
)
from volseg.io.nifti_header import NiftiGrid
from volseg.io.resample import move_labels
from volseg.io.stored import Stored
from volseg.progress import note
from volseg.seeds import Seeds
from volseg.volume import LabelMap


def _legend(stored: Stored, path: Path, label_file: PathLike | None) -> Legend:
    own = legend_in(stored.fields, path)
    if label_file is None and own is None and (label_file := label_file_beside(path)):
        note(f"Label names and colours come from {label_file}.")
    if label_file is None:
        return own or Legend()
    return replace(read_label_file(label_file), background=own and own.background)


def labels_in(stored: Stored, path: Path, label_file: PathLike | None = None) -> Seeds:
    """The file's labels on its own grid, with the background that it records, if any."""
    legend = _legend(stored, path, label_file)
    if slicer.is_segmentation(stored.fields):
        labels = slicer.read_segmentation(stored, path)
        described = labels if label_file is None else legend
        return Seeds(labels.array, labels.grid, described.names, described.colours, legend.background)
    array = stored.array
    if array.ndim == 4:
        if not (array[..., :3] == array[..., :1]).all():
            raise InputError(f"{path} has {array.shape[3]} channels. Save the labels as one channel.")
        array = np.ascontiguousarray(array[..., 0])
    try:
        return Seeds(array, stored.grid, legend.names, legend.colours, legend.background)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def locate(own: Grid, placed: bool, grid: Grid, path: Path) -> Grid:
    """Where the voxels of a file that belongs to the image on `grid` are."""
    if not placed:
        if own.shape != grid.shape:
            sizes = (" x ".join(map(str, each.shape[::-1])).removesuffix(" x 1") for each in (own, grid))
            raise InputError(
                "{} is {}, and the image {}. The file holds no position, so save it at the image's size.".format(
                    path, *sizes
                )
            )
        return grid
    if (
        isinstance(grid, NiftiGrid)
        and grid.elsewhere
        and own.matches(grid.elsewhere)
        and not own.matches(grid)
    ):
        note(f"{path} follows the other reading of the image's header, so it is matched voxel for voxel.")
        return grid
    return own


def read_labels(path: PathLike, grid: Grid | None = None, *, label_file: PathLike | None = None) -> LabelMap:
    """Read a label image; with `grid`, move it there by physical position.

    `label_file` is an ITK-SNAP label description file with the names and colours.
    """
    source = input_path(path)
    stored = read_stored(source, indexed=True)
    found = labels_in(stored, source, label_file)
    own = found.grid if grid is None else locate(found.grid, stored.placed, grid, source)
    labels = LabelMap(found.array, own, found.names, found.colours)
    if grid is None:
        return labels
    moved, exact = move_labels(labels, grid)
    if not moved.any() and labels.array.any():
        raise InputError(
            f"The labels of {source} ({own}) lie outside {grid}. Check that both are of one scan."
        )
    if not exact:
        note(f"{source} ({own}) was resampled to {grid}.")
    return replace(labels, array=moved, grid=grid)


def check_labels_path(path: PathLike, grid: Grid | None = None, *, source: PathLike | None = None) -> None:
    """Refuse, before the work, an output that `write_labels` would refuse after it."""
    check_image_path(path, grid, ".seg.nrrd", *LABEL_FILE_SUFFIXES)


def write_label_image(path: PathLike, labels: LabelMap) -> None:
    fields = legend_fields(labels)
    if has_suffix(path, ".seg.nrrd"):
        fields |= slicer.segmentation_fields(labels)
    write_stored(path, Stored(labels.array, labels.grid, fields))


def write_labels(path: PathLike, labels: Any, *, source: PathLike | None = None) -> None:
    """Write labels, with their names and colours, in the format that the name's ending gives."""
    label_map = LabelMap.of(labels)
    check_labels_path(path, label_map.grid, source=source)
    if has_suffix(path, *LABEL_FILE_SUFFIXES):
        write_label_file(path, label_map)
    else:
        write_label_image(path, label_map)
