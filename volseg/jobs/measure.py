"""From a label file and its images to a table."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.formats import format_of
from volseg.io.inputs import has_suffix, input_path
from volseg.io.labels import read_layers
from volseg.io.tables import write_table
from volseg.io.volumes import read_volume
from volseg.jobs.resuming import resumable_outputs
from volseg.labels.measure import PERCENTILES, measure_regions
from volseg.progress import stage
from volseg.volume import Volume


def _named(paths: Sequence[PathLike], images: list[Volume]) -> dict[str, Volume]:
    """By what starts their columns: nothing for one image; else modality, file name or number, if unique."""
    if len(images) == 1:
        return {"": images[0]}
    # A DICOM folder is often named after the patient.
    stems = [
        image.source.facts.get("modality")
        or ("image" if image.source.series else Path(path).name.split(".")[0])
        for path, image in zip(paths, images, strict=True)
    ]
    names = ["_".join(re.findall(r"[^\W_]+", stem.casefold())) for stem in stems]
    if len(set(names)) < len(names) or not all(names):
        names = [f"{name or 'image'}{number}" for number, name in enumerate(names, 1)]
    return dict(zip(names, images, strict=True))


def measure_files(
    labels: PathLike,
    images: PathLike | Sequence[PathLike] = (),
    output: PathLike | None = None,
    *,
    only: Sequence[str] = (),
    suv: bool | None = None,
    percentiles: Sequence[float] = PERCENTILES,
    label_file: PathLike | None = None,
    series: str | None = None,
    frame: int | None = None,
    spacing: Sequence[float] | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Do what `volseg measure` does.

    Parameters
    ----------
    labels : str or path
        Any file of labels. Structures that overlap are each measured whole.
    images : str, path or sequence of them
        The scans whose values to measure, each on any grid.
    output : str or path, optional
        The CSV file to write.
    only : sequence of str
        The values or names of the labels to measure; by default all.
    suv, percentiles
        As for `measure_regions`.
    label_file : str or path, optional
        An ITK-SNAP file of label names.
    series, frame, spacing : optional
        As for `read_volume`. They apply to each image, and `spacing` to the labels if there is no image.
    scheduler : str, optional
        The address of a Dask cluster, on which to work on a large volume.

    Returns
    -------
    dict
        The command's report. "labels" has the rows of `measure_regions`.
    """
    paths = [images] if isinstance(images, str | os.PathLike) else list(images)
    if output is not None and not has_suffix(output, ".csv"):
        raise InputError(f"{output} is not named as a table. End the name in .csv.")
    if not paths and not (series is None and frame is None and suv is None):
        raise InputError("--series, --frame and --suv apply to an image. Add --image, or leave them out.")
    with resumable_outputs([output], [labels, *paths, label_file], scheduler):
        with stage("read"):
            scans = [read_volume(path, series=series, frame=frame, spacing=spacing) for path in paths]
            # Contours are drawn on the scan. Labels that have voxels of their own are measured on those.
            is_drawn = format_of(input_path(labels, folder_too=True)).holds == "labels"
            grid = scans[0].grid if scans and is_drawn else None
            layers = read_layers(
                labels, grid, only=only, label_file=label_file, spacing=None if scans else spacing
            )
        named = _named(paths, scans)
        rows = [
            row for layer in layers for row in measure_regions(layer, named, suv=suv, percentiles=percentiles)
        ]
        if not rows:
            raise InputError(f"{labels} holds no label: every voxel is 0.")
        rows.sort(key=lambda row: row["label"])
        if output is not None:
            write_table(output, rows)
    return {"labels": rows, "output": output and os.fspath(output)}
