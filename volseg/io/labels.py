"""Label images, with their names and colours."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io import slicer
from volseg.io.atomic import PathLike
from volseg.io.formats import check_image_path, is_dicom_file, read_stored, write_stored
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
from volseg.io.stored import Stored, spaced_grid
from volseg.progress import note
from volseg.resample import resample_labels
from volseg.seeds import Seeds
from volseg.volume import LabelMap


def _legend(stored: Stored, path: Path) -> Legend:
    if (own := legend_in(stored.fields, path)) is not None:
        return own
    if slicer.is_segmentation(stored.fields) or (beside := label_file_beside(path)) is None:
        return Legend()
    note(f"Label names and colours come from {beside}.")
    return read_label_file(beside)


def labels_in(stored: Stored, path: Path) -> Seeds:
    """The file's labels on its own grid, with the background that it records, if any."""
    legend = _legend(stored, path)
    if slicer.is_segmentation(stored.fields):
        return replace(Seeds.of(slicer.read_segmentation(stored, path)), background=legend.background)
    array = stored.array
    if array.ndim == 4:
        if array.shape[3] not in (3, 4) or not (array[..., :3] == array[..., :1]).all():
            raise InputError(f"{path} has {array.shape[3]} channels. Save the labels as one channel.")
        array = np.ascontiguousarray(array[..., 0])
    try:
        return Seeds(array, stored.grid, legend.names, legend.colours, legend.background)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def spaced_labels(stored: Stored, path: Path, spacing: ArrayLike | None) -> Seeds:
    """The labels of a file that belongs to no image."""
    found = labels_in(stored, path)
    return replace(found, grid=spaced_grid(replace(stored, grid=found.grid), path, spacing))


def read_label_image(path: Path, grid: Grid | None, spacing: ArrayLike | None = None) -> Seeds:
    """The labels on their own grid. `grid` is that of the image which they are for, if there is one."""
    if has_suffix(path, ".dcm") or is_dicom_file(path):
        from volseg.io.dicom.segmentation import read_segmentation

        return Seeds.of(read_segmentation(path, grid))
    stored = read_stored(path, indexed=True)
    if grid is None or spacing is not None:
        return spaced_labels(stored, path, spacing)
    return labels_in(stored, path)


def read_labels(
    path: PathLike,
    grid: Grid | None = None,
    *,
    label_file: PathLike | None = None,
    spacing: ArrayLike | None = None,
) -> LabelMap:
    """Read a label image or a DICOM SEG; with `grid`, move it there by physical position.

    `label_file` is an ITK-SNAP file of names and colours. `spacing` (z, y, x) is for files without one.
    """
    source = input_path(path)
    found = read_label_image(source, grid, spacing)
    legend = found if label_file is None else read_label_file(label_file)
    labels = LabelMap(found.array, found.grid, legend.names, legend.colours)
    return labels if grid is None else resample_labels(labels, grid, name=source)


def check_labels_path(
    path: PathLike, grid: Grid | None = None, *, source: PathLike | None = None, series: str | None = None
) -> None:
    """Refuse, before the work, an output that `write_labels` would refuse after it."""
    check_image_path(path, grid, ".seg.nrrd", ".dcm", *LABEL_FILE_SUFFIXES)
    if has_suffix(path, ".dcm"):
        from volseg.io.dicom.segmentation_writer import check_segmentation

        check_segmentation(path, grid, source, series)


def write_label_image(path: PathLike, labels: LabelMap) -> None:
    fields = legend_fields(labels)
    if has_suffix(path, ".seg.nrrd"):
        fields |= slicer.segmentation_fields(labels)
    write_stored(path, Stored(labels.array, labels.grid, fields))


def write_labels(
    path: PathLike, labels: Any, *, source: PathLike | None = None, series: str | None = None
) -> None:
    """Write labels, with their names and colours, in the format that the name's ending gives.

    A .dcm file is a DICOM SEG. It refers to the series that the labels' grid was read from, or else to
    `series` of the DICOM folder `source`. A .label or .txt file is ITK-SNAP's list of names and colours.
    """
    label_map = LabelMap.of(labels)
    if has_suffix(path, ".dcm"):
        from volseg.io.dicom.segmentation_writer import write_segmentation

        write_segmentation(path, label_map, source, series)
    elif has_suffix(path, *LABEL_FILE_SUFFIXES):
        write_label_file(path, label_map)
    else:
        check_labels_path(path, label_map.grid)
        write_label_image(path, label_map)
