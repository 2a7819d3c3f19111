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
from volseg.io.formats import IMAGE_SUFFIXES, Format, format_of, output_format, read_stored, write_stored
from volseg.io.inputs import input_path
from volseg.io.legend import Legend, label_file_beside, legend_fields, legend_in, read_label_file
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
    return replace(found, grid=spaced_grid(found.grid, path, spacing))


def read_label_image(path: Path, grid: Grid | None, spacing: ArrayLike | None = None) -> Seeds:
    """The labels on their own grid. `grid` is that of the image which they are for, if there is one."""
    row = format_of(path, "labels", "voxels")
    if row.holds == "labels":
        return Seeds.of(row.call("read", path, grid=grid))
    if row.takes("series"):
        raise InputError(
            f"{path} is not a DICOM SEG, and is in no image format that volseg reads labels from. "
            f"Give a segmentation, or one of: {', '.join(IMAGE_SUFFIXES)}."
        )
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
    """Read a label image, a Slicer segmentation or a DICOM SEG, with its names and colours.

    Parameters
    ----------
    path : str or path
        The file, or a folder with a picture for each slice.
    grid : Grid, optional
        The scan's grid, on which the labels are put by `resample_labels`. By default they keep their own.
    label_file : str or path, optional
        An ITK-SNAP file of names and colours, to use in place of the file's own.
    spacing : float or sequence of float, optional
        The voxel size (z, y, x) in mm, for a file that states none.

    Returns
    -------
    LabelMap
        Its array is (z, y, x).
    """
    source = input_path(path, folder_too=True)
    found = read_label_image(source, grid, spacing)
    legend = found if label_file is None else read_label_file(label_file)
    labels = LabelMap(found.array, found.grid, legend.names, legend.colours)
    return labels if grid is None else resample_labels(labels, grid, name=source)


def check_labels_path(
    path: PathLike, grid: Grid | None = None, *, source: PathLike | None = None, series: str | None = None
) -> None:
    """Refuse, before the work, an output that `write_labels` would refuse after it."""
    row = output_format(path, grid, "voxels", "labels", "names")
    if "check" in row.functions:
        row.call("check", path, grid=grid, source=source, series=series)


def write_in_format(row: Format, path: PathLike, labels: LabelMap, **options: Any) -> None:
    if row.holds == "voxels":
        write_stored(path, Stored(labels.array, labels.grid, legend_fields(labels)))
    else:
        row.call("write", path, labels, **options)


def write_labels(
    path: PathLike, labels: Any, *, source: PathLike | None = None, series: str | None = None
) -> None:
    """Write labels, with their names and colours. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        Its ending gives the format: any of `write_volume`, .seg.nrrd for Slicer, .dcm for a DICOM SEG, or
        .label or .txt for ITK-SNAP's list of names and colours.
    labels : LabelMap, SimpleITK.Image or array_like
        An array is (z, y, x) or (y, x).
    source : str or path, optional
        The DICOM folder to which a DICOM SEG refers. By default, the one that the labels' grid was read from.
    series : str, optional
        Which series of `source`, where there are several.
    """
    label_map = LabelMap.of(labels)
    row = output_format(path, label_map.grid, "voxels", "labels", "names")
    write_in_format(row, path, label_map, source=source, series=series)
