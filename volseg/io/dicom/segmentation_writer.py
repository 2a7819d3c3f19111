"""Writes DICOM segmentation objects, through highdicom."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import generate_uid
from pydicom.valuerep import DSfloat

from volseg.errors import InputError, import_extra
from volseg.grid import Grid
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.dicom.geometry import heights, is_even
from volseg.io.dicom.sources import (
    SERIES_NUMBER,
    check_source,
    dicom_name,
    planes_on,
    source_datasets,
    source_stack,
)
from volseg.io.dicom.stacks import Stack
from volseg.io.stored import require_room
from volseg.progress import note
from volseg.volume import MAX_LABEL, LabelMap

_KIND = "a DICOM SEG"


def _highdicom() -> Any:
    return import_extra("highdicom", "dicom-seg")


def check(path: PathLike, grid: Grid | None, source: PathLike | None, series: str | None) -> None:
    _highdicom()
    check_source(path, _KIND, grid, source, series)


def _description(labels: LabelMap, value: int, number: int) -> Any:
    highdicom = _highdicom()
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    family = highdicom.sr.CodedConcept("123105", "DCM", "Histogram Analysis")
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=dicom_name(labels, value),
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


def _planes(layers: Sequence[LabelMap], layer_of: dict[int, int], stack: Stack) -> np.ndarray:
    """Segment numbers (frame, row, column); or if labels overlap, a last axis with a mask for each."""
    planes = planes_on(layers, stack)
    if len(layers) == 1:
        numbers = np.zeros(MAX_LABEL + 1, planes[0].dtype)
        numbers[list(layer_of)] = range(1, len(layer_of) + 1)
        return numbers[planes[0]]
    require_room("A DICOM SEG of overlapping labels", (len(layer_of), *planes[0].shape), 1)
    masks = np.zeros((len(layer_of), *planes[0].shape), np.uint8)
    for mask, (value, level) in zip(masks, layer_of.items(), strict=True):
        mask[planes[level] == value] = 1
    return np.moveaxis(masks, 0, -1)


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


def _segmentation(layers: Sequence[LabelMap], layer_of: dict[int, int], stack: Stack) -> Any:
    datasets = list(source_datasets(stack, _KIND).values())
    for (
        each
    ) in datasets:  # highdicom would copy the spacing, and scanners state it with any sign, or wrongly.
        each.pop("SpacingBetweenSlices", None)
        each.SliceThickness = each.get("SliceThickness") or 1
    planes = _planes(layers, layer_of, stack)
    placement: dict[str, Any] = {}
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
            _description(layers[layer_of[value]], value, number)
            for number, value in enumerate(layer_of, start=1)
        ],
        series_instance_uid=generate_uid(),
        series_number=SERIES_NUMBER,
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


def write(path: PathLike, layers: Sequence[LabelMap], source: PathLike | None, series: str | None) -> None:
    """Write a binary DICOM SEG on the slices of a series, with segments numbered from 1."""
    layer_of = dict(sorted((value, level) for level, layer in enumerate(layers) for value in layer.counts))
    if not layer_of:
        raise InputError(f"There are no labels to write to {path}, and a DICOM SEG cannot be empty.")
    with source_stack(path, _KIND, layers[0].grid, source, series) as stack, atomic_output(path) as draft:
        try:
            _segmentation(layers, layer_of, stack).save_as(draft)
        except InputError:
            raise
        except (AttributeError, LookupError, ValueError) as error:
            raise InputError(
                f"A DICOM SEG cannot refer to series {stack.key} ({error}). Write .seg.nrrd instead."
            ) from error
    if max(layer_of) > len(layer_of):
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
