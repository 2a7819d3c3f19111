"""Writes DICOM segmentation objects, through highdicom."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import generate_uid
from pydicom.valuerep import DSfloat

from volseg.errors import InputError, import_extra
from volseg.grid import Grid, bounding_box
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.dicom.choice import choose_stack
from volseg.io.dicom.files import File
from volseg.io.dicom.geometry import frame_grid, heights, is_even
from volseg.io.dicom.stacks import Stack
from volseg.io.dicom.survey import surveyed
from volseg.io.formats import IMAGE_SUFFIXES
from volseg.io.inputs import decoding, has_suffix, input_path
from volseg.io.legend import one_line
from volseg.progress import note
from volseg.resample import move_labels
from volseg.volume import LabelMap

# The standard lets these be empty, and anonymisers remove them, but highdicom needs them present.
_MAY_BE_EMPTY = """
    PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime
    ReferringPhysicianName
"""
_NEEDED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")
_SERIES_NUMBER = 1000
_MAX_NAME_LETTERS = 64


def _highdicom() -> Any:
    return import_extra("highdicom", "dicom-seg")


def _source_dataset(file: File) -> Any:
    with decoding(file, "DICOM"), file.open() as stream:
        dataset: Any = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        dataset.decode()
    for keyword in _NEEDED_UIDS:
        if not dataset.get(keyword):
            raise InputError(
                f"{file} has no {keyword}, by which a DICOM SEG refers to it. Write .seg.nrrd instead."
            )
    dataset.update({keyword: "" for keyword in _MAY_BE_EMPTY.split() if keyword not in dataset})
    # highdicom would copy this, and scanners state it with any sign, or wrongly.
    dataset.pop("SpacingBetweenSlices", None)
    dataset.SliceThickness = dataset.get("SliceThickness") or 1
    return dataset


@contextmanager
def _source_stack(
    path: PathLike, grid: Grid | None, source: PathLike | None, series: str | None
) -> Iterator[Stack]:
    if grid and grid.source.series and (source is None or Path(source).absolute() == grid.source.path):
        source, series = grid.source.path, series or grid.source.series
    if source is None or has_suffix(source, *IMAGE_SUFFIXES):
        raise InputError(
            f"{path} would be a DICOM SEG, which needs the DICOM series that was segmented. "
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


def check_segmentation(
    path: PathLike, grid: Grid | None, source: PathLike | None, series: str | None
) -> None:
    """Refuse, before the work, a DICOM SEG that could not be written after it.

    Parameters
    ----------
    path : path
        The output.
    grid : Grid or None
        The grid that the labels will have, if it is known.
    source, series : path or None, str or None
        As for `write_segmentation`.
    """
    _highdicom()
    if grid is not None or source is None or has_suffix(source, *IMAGE_SUFFIXES):
        with _source_stack(path, grid, source, series) as stack:
            _source_dataset(stack.first.file)


def _description(labels: LabelMap, value: int, number: int) -> Any:
    highdicom = _highdicom()
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    family = highdicom.sr.CodedConcept("123105", "DCM", "Histogram Analysis")
    name = one_line(labels.name_of(value)).replace("\\", "/").strip()[:_MAX_NAME_LETTERS]
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=name or f"label {value}",
        segmented_property_category=tissue,
        segmented_property_type=tissue,
        algorithm_type="SEMIAUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "volseg", family, version("volseg")
        ),
    )
    colour = highdicom.color.CIELabColor.from_rgb(*labels.colour_of(value))
    description.RecommendedDisplayCIELabValue = list(colour.value)
    return description


def _planes(labels: LabelMap, values: list[int], stack: Stack) -> np.ndarray:
    """Segment numbers at each source frame's pixels, which after resampling are not the labels' voxels."""
    numbers = np.zeros(max(values) + 1, labels.array.dtype)
    numbers[values] = range(1, len(values) + 1)
    step, box = labels.grid.spacing[0], bounding_box(labels.array) or np.s_[:, :, :]
    labels = LabelMap(labels.array[box], labels.grid.crop(box))
    return np.array([numbers[move_labels(labels, frame_grid(frame, step))[0][0]] for frame in stack.frames])


def _state_step(measures: Any, levels: np.ndarray) -> None:
    measures.pop("SpacingBetweenSlices", None)
    if len(levels) > 1 and is_even(levels):
        step = DSfloat(round(np.ptp(levels) / (len(levels) - 1), 8), auto_format=True)
        measures.SpacingBetweenSlices = measures.SliceThickness = step


def _refer_to_series(segmentation: Any, series_uids: dict[str, str]) -> None:
    """List each source image under its own series, given by image UID."""
    listed: dict[str, Any] = defaultdict(pydicom.Dataset)
    for image in segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence:
        series_uid = series_uids[image.ReferencedSOPInstanceUID]
        listed[series_uid].SeriesInstanceUID = series_uid
        listed[series_uid].setdefault("ReferencedInstanceSequence", []).value.append(image)
    segmentation.ReferencedSeriesSequence = list(listed.values())


def _segmentation(labels: LabelMap, values: list[int], stack: Stack) -> Any:
    datasets = list(map(_source_dataset, dict.fromkeys(frame.file for frame in stack.frames)))
    planes = _planes(labels, values, stack)
    placement: dict[str, Any] = {}
    if not planes.any():
        raise InputError(f"The labels ({labels.grid}) lie outside series {stack.key}. Give their own scan.")
    if "PerFrameFunctionalGroupsSequence" in datasets[0] or len(datasets) < len(stack.frames):
        planes, placement = _for_multiframe(planes, stack, datasets[0])
    series_uids = {each.SOPInstanceUID: each.SeriesInstanceUID for each in datasets}
    for each in datasets:  # highdicom takes one series, and some scans have a UID for each slice.
        each.SeriesInstanceUID = datasets[0].SeriesInstanceUID
    levels = heights(stack.frames)
    segmentation = _highdicom().seg.Segmentation(
        source_images=datasets,
        pixel_array=planes,
        segmentation_type="BINARY",
        segment_descriptions=[
            _description(labels, value, number) for number, value in enumerate(values, start=1)
        ],
        series_instance_uid=generate_uid(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=generate_uid(),
        instance_number=1,
        manufacturer="volseg",
        manufacturer_model_name="volseg",
        software_versions=version("volseg"),
        device_serial_number="0",
        series_description="volseg segmentation",
        omit_empty_frames=is_even(levels),  # With no step to state, only the frames show where slices end.
        **placement,
    )
    _state_step(segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0], levels)
    _refer_to_series(segmentation, series_uids)
    segmentation.SpecificCharacterSet = "ISO_IR 192"
    return segmentation


def write_segmentation(path: PathLike, labels: LabelMap, source: PathLike | None, series: str | None) -> None:
    """Write a binary DICOM SEG on the slices of a series.

    Parameters
    ----------
    path : path
        The output.
    labels : LabelMap
        Labels on any grid. They become segments numbered from 1.
    source : path or None
        The DICOM file, folder or archive that was segmented. `None` takes the one that the grid is from.
    series : str or None
        The series within it.
    """
    values = list(labels.counts)
    if not values:
        raise InputError(f"There are no labels to write to {path}, and a DICOM SEG cannot be empty.")
    with _source_stack(path, labels.grid, source, series) as stack, atomic_output(path) as draft:
        try:
            _segmentation(labels, values, stack).save_as(draft)
        except InputError:
            raise
        except (AttributeError, LookupError, ValueError) as error:
            raise InputError(
                f"A DICOM SEG cannot refer to series {stack.key} ({error}). Write .seg.nrrd instead."
            ) from error
    if max(values) > len(values):
        note(f"A DICOM SEG numbers its segments from 1, so {path} keeps the labels' names, not their values.")


def _for_multiframe(planes: np.ndarray, stack: Stack, dataset: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Planes in the file's frame order; or with their own positions, if it also holds other volumes."""
    highdicom, first = _highdicom(), stack.first
    if "PerFrameFunctionalGroupsSequence" not in dataset:  # A SPECT or a dose grid.
        dataset.SharedFunctionalGroupsSequence = [pydicom.Dataset()]
        dataset.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in range(dataset.NumberOfFrames)]
    # highdicom wants these stated once, where several makers repeat them for each frame.
    shared = dataset.SharedFunctionalGroupsSequence[0]
    shared.PlaneOrientationSequence = highdicom.PlaneOrientationSequence(
        "PATIENT", first.get("ImageOrientationPatient")
    )
    shared.PixelMeasuresSequence = highdicom.PixelMeasuresSequence(
        first.get("PixelSpacing"), first.number("SliceThickness", 1)
    )
    places = [
        highdicom.PlanePositionSequence("PATIENT", frame.get("ImagePositionPatient"))
        for frame in stack.frames
    ]
    place_of = {frame.index: place for frame, place in zip(stack.frames, places, strict=True)}
    for index, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        groups.setdefault("PlanePositionSequence", place_of.get(index, places[0]))
    indices = [frame.index for frame in stack.frames]
    if sorted(indices) == list(range(dataset.NumberOfFrames)):
        return planes[np.argsort(indices)], {}
    return planes, {"plane_positions": places}
