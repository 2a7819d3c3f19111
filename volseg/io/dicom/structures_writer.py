"""Writes RT structure sets."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, uid

from volseg.errors import InputError
from volseg.grid import Grid, bounding_box
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.dicom.contours import trace_contours
from volseg.io.dicom.geometry import frame_grid, heights, is_even
from volseg.io.dicom.sources import (
    PATIENT_AND_STUDY,
    SERIES_NUMBER,
    check_source,
    dicom_name,
    planes_on,
    source_datasets,
    source_stack,
)
from volseg.io.dicom.stacks import Stack
from volseg.io.dicom.structures import CONTOUR_DATA
from volseg.io.layers import values_of
from volseg.volume import LabelMap

_KIND = "an RT structure set"
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_ALSO_COPIED = """
    StudyInstanceUID FrameOfReferenceUID StudyDescription IssuerOfPatientID PatientIdentityRemoved
    DeidentificationMethod
"""


def _item(**attributes: Any) -> Any:
    dataset: Any = Dataset()
    dataset.update(attributes)
    return dataset


def _reference(image: Any, frame: int | None = None) -> Any:
    reference = _item(ReferencedSOPClassUID=image.SOPClassUID, ReferencedSOPInstanceUID=image.SOPInstanceUID)
    if frame is not None and "NumberOfFrames" in image:
        reference.ReferencedFrameNumber = frame + 1
    return reference


def _contours(planes: np.ndarray, value: int, stack: Stack, images: dict[Any, Any]) -> Iterator[Any]:
    if (box := bounding_box(planes == value)) is None:
        return
    levels = heights(stack.frames)
    # The thickness tells an empty slice from a thick one, to a reader that lacks the series.
    step = np.ptp(levels) / (len(levels) - 1) if len(levels) > 1 and is_even(levels) else None
    for frame, plane in zip(stack.frames[box[0]], planes[box], strict=True):
        grid = frame_grid(frame, 1).crop((slice(None), *box[1:]))
        for outline in trace_contours(plane == value):
            contour = _item(
                ContourImageSequence=[_reference(images[frame.file], frame.index)],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(outline),
                **({"ContourSlabThickness": f"{step:.6g}"} if step else {}),
            )
            points = grid.to_world(np.insert(outline, 0, 0, axis=1)).round(5) + 0.0
            text = "\\".join(f"{along:.10g}" for along in points.ravel().tolist()).encode()
            # An implicit file states no types, and bytes spare pydicom an object for each number.
            contour.add(DataElement(CONTOUR_DATA, "OB", text + b" " * (len(text) % 2)))
            yield contour


def _header(images: Sequence[Any]) -> Any:
    first, now = images[0], datetime.now()
    series = [
        _item(
            SeriesInstanceUID=series_uid,
            ContourImageSequence=[
                _reference(each) for each in images if each.SeriesInstanceUID == series_uid
            ],
        )
        for series_uid in dict.fromkeys(each.SeriesInstanceUID for each in images)
    ]
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=series,
    )
    dataset = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=SERIES_NUMBER,
        SeriesDescription="volseg structures",
        InstanceNumber=1,
        OperatorsName="",
        PositionReferenceIndicator="",
        Manufacturer="volseg",
        SoftwareVersions=version("volseg"),
        StructureSetLabel="volseg",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            _item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    for keyword in filter(first.__contains__, (*PATIENT_AND_STUDY, *_ALSO_COPIED.split())):
        dataset.add(first[keyword])
    dataset.file_meta = FileMetaDataset()
    # In an explicit file, a contour is limited to 64 kB.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def _add_structure(dataset: Any, layer: LabelMap, value: int, contours: list[Any]) -> None:
    dataset.StructureSetROISequence.append(
        _item(
            ROINumber=value,
            ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
            ROIName=dicom_name(layer, value),
            ROIGenerationAlgorithm="SEMIAUTOMATIC",
        )
    )
    dataset.ROIContourSequence.append(
        _item(
            ReferencedROINumber=value,
            ROIDisplayColor=list(layer.colour_of(value)),
            **({"ContourSequence": contours} if contours else {}),
        )
    )
    dataset.RTROIObservationsSequence.append(
        _item(ObservationNumber=value, ReferencedROINumber=value, RTROIInterpretedType="", ROIInterpreter="")
    )


def check(path: PathLike, grid: Grid | None, source: PathLike | None, series: str | None) -> None:
    check_source(path, _KIND, grid, source, series)


def write(path: PathLike, layers: Sequence[LabelMap], source: PathLike | None, series: str | None) -> None:
    """Write each label as a structure of its value, name and colour, on the slices of a series."""
    if not any(layer.array.any() for layer in layers):
        raise InputError(f"There are no labels to write to {path}, and {_KIND} cannot be empty.")
    with source_stack(path, _KIND, layers[0].grid, source, series) as stack, atomic_output(path) as draft:
        images = source_datasets(stack, _KIND)
        dataset = _header(list(images.values()))
        planes = planes_on(layers, stack)
        levels = {value: level for level, layer in enumerate(layers) for value in values_of(layer)}
        for value, level in sorted(levels.items()):
            _add_structure(
                dataset, layers[level], value, list(_contours(planes[level], value, stack, images))
            )
        dataset.save_as(draft, enforce_file_format=True)
