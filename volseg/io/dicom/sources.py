"""The series that a DICOM SEG or an RT structure set is written for. `kind` names which, in messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from volseg.errors import InputError
from volseg.grid import Grid, bounding_box
from volseg.io.atomic import PathLike
from volseg.io.dicom.choice import choose_stack
from volseg.io.dicom.files import File
from volseg.io.dicom.geometry import frame_grid
from volseg.io.dicom.stacks import Stack
from volseg.io.dicom.survey import surveyed
from volseg.io.formats import IMAGE_SUFFIXES
from volseg.io.inputs import decoding, has_suffix, input_path
from volseg.io.legend import one_line
from volseg.resample import move_labels
from volseg.volume import LabelMap

# The standard lets these be empty, and anonymisers remove them, but a new object needs them present.
PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
SERIES_NUMBER = 1000

_NEEDED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")
_MAX_NAME_LETTERS = 64


def dicom_name(labels: LabelMap, value: int) -> str:
    return one_line(labels.name_of(value)).replace("\\", "/").strip()[:_MAX_NAME_LETTERS] or f"label {value}"


def _source_dataset(file: File, kind: str) -> Any:
    with decoding(file, "DICOM"), file.open() as stream:
        dataset: Any = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        dataset.decode()
    for keyword in _NEEDED_UIDS:
        if not dataset.get(keyword):
            raise InputError(
                f"{file} has no {keyword}, by which {kind} refers to it. Write .seg.nrrd instead."
            )
    dataset.update({keyword: "" for keyword in PATIENT_AND_STUDY if keyword not in dataset})
    return dataset


def source_datasets(stack: Stack, kind: str) -> dict[File, Any]:
    """The whole header of each of the stack's files."""
    return {file: _source_dataset(file, kind) for file in dict.fromkeys(each.file for each in stack.frames)}


@contextmanager
def source_stack(
    path: PathLike, kind: str, grid: Grid | None, source: PathLike | None, series: str | None
) -> Iterator[Stack]:
    """That `series` of `source`; by default the one that `grid` was read from."""
    if grid and grid.source.series and (source is None or Path(source).absolute() == grid.source.path):
        source, series = grid.source.path, series or grid.source.series
    if source is None or has_suffix(source, *IMAGE_SUFFIXES):
        raise InputError(
            f"{path} would be {kind}, which needs the DICOM series that was segmented. "
            "Give that series as the source, or write .seg.nrrd or .nii.gz."
        )
    with surveyed(input_path(source, folder_too=True)) as survey:
        stack = choose_stack(survey, Path(source), series)
        if stack.problem:
            raise InputError(stack.problem)
        if grid and grid.source.frame_of_reference not in (None, stack.first.get("FrameOfReferenceUID")):
            raise InputError(
                f"The labels for {path} belong to another frame of reference than series {stack.key} of "
                f"{source}. Give their own scan."
            )
        yield stack


def check_source(
    path: PathLike, kind: str, grid: Grid | None, source: PathLike | None, series: str | None
) -> None:
    """Refuse, before the work, a source that would be refused after it."""
    if grid is not None or source is None or has_suffix(source, *IMAGE_SUFFIXES):
        with source_stack(path, kind, grid, source, series) as stack:
            _source_dataset(stack.first.file, kind)


def planes_on(layers: Sequence[LabelMap], stack: Stack) -> list[np.ndarray]:
    """Each layer at the source frames' pixels, which after resampling are not the labels' voxels."""
    grids = [frame_grid(frame, layers[0].grid.spacing[0]) for frame in stack.frames]
    cropped = [layer.crop(bounding_box(layer.array) or np.s_[:, :, :]) for layer in layers]
    planes = [
        np.array([move_labels(LabelMap(layer.array, layer.grid), grid)[0][0] for grid in grids])
        for layer in cropped
    ]
    if not any(map(np.any, planes)):
        raise InputError(
            f"The labels ({layers[0].grid}) lie outside series {stack.key}. Give their own scan."
        )
    return planes
