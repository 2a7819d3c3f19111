"""DICOM segmentation objects, through highdicom."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import UID, generate_uid

from volseg.errors import InputError, import_extra
from volseg.grid import Grid, bounding_box
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.dicom.choice import choose_stack
from volseg.io.dicom.files import File
from volseg.io.dicom.geometry import frame_grid
from volseg.io.dicom.headers import open_body, quietly
from volseg.io.dicom.series import surveyed
from volseg.io.dicom.stacks import Stack
from volseg.io.formats import IMAGE_SUFFIXES
from volseg.io.inputs import decoding, has_suffix, input_path
from volseg.io.legend import checked_colour, one_line
from volseg.io.stored import require_room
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
        yield stack


def check_segmentation(
    path: PathLike, grid: Grid | None, source: PathLike | None, series: str | None
) -> None:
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


def _segmentation(labels: LabelMap, values: list[int], stack: Stack) -> Any:
    datasets = list(map(_source_dataset, dict.fromkeys(frame.file for frame in stack.frames)))
    planes = _planes(labels, values, stack)
    placement: dict[str, Any] = {}
    if not planes.any():
        raise InputError(f"The labels ({labels.grid}) lie outside series {stack.key}. Give their own scan.")
    if "PerFrameFunctionalGroupsSequence" in datasets[0]:
        planes, placement = _for_multiframe(planes, stack, datasets[0])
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
        **placement,
    )
    segmentation.SpecificCharacterSet = "ISO_IR 192"
    return segmentation


def write_segmentation(path: PathLike, labels: LabelMap, source: PathLike | None, series: str | None) -> None:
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
    # highdicom wants these stated once, where several makers repeat them for each frame.
    for keyword in ("PlaneOrientationSequence", "PixelMeasuresSequence"):
        if keyword in (own := dataset.PerFrameFunctionalGroupsSequence[first.index]):
            dataset.SharedFunctionalGroupsSequence[0][keyword] = own[keyword]
    indices = [frame.index for frame in stack.frames]
    if sorted(indices) == list(range(dataset.NumberOfFrames)):
        return planes[np.argsort(indices)], {}
    return planes, {
        "plane_positions": [
            highdicom.PlanePositionSequence("PATIENT", frame.get("ImagePositionPatient"))
            for frame in stack.frames
        ],
        "plane_orientation": highdicom.PlaneOrientationSequence(
            "PATIENT", first.get("ImageOrientationPatient")
        ),
        "pixel_measures": highdicom.PixelMeasuresSequence(
            first.get("PixelSpacing"), first.number("SliceThickness", 1)
        ),
    }


def is_segmentation(path: Path) -> bool:
    with quietly(), decoding(path, "DICOM"), path.open("rb") as stream:
        return "Segmentation Storage" in UID(open_body(stream)[2]).name


def read_segmentation(path: Path) -> LabelMap:
    """The slices from the first that is labelled to the last. Overlapping segments are refused."""
    if not is_segmentation(path):
        raise InputError(f"{path} is not a DICOM SEG. Give a segmentation, or a label image.")
    highdicom = _highdicom()
    with quietly(), decoding(path, "a DICOM SEG whose segments do not overlap"):
        segmentation = highdicom.seg.segread(path)
        geometry = segmentation.get_volume_geometry(allow_missing_positions=True)
        if geometry is None:
            raise InputError(f"{path} lies on tilted or uneven slices. Export it as .seg.nrrd or NIfTI.")
        require_room(path, geometry.spatial_shape, 4)
        volume = segmentation.get_volume(combine_segments=True, relabel=False)
        names, colours = {}, {}
        for number in map(int, segmentation.segment_numbers):
            description = segmentation.get_segment_description(number)
            names[number] = str(description.segment_label)
            if lab := description.get("RecommendedDisplayCIELabValue"):
                colours[number] = checked_colour(
                    highdicom.color.CIELabColor.from_dicom_value(lab).to_rgb(clip=True)
                )
        return LabelMap(
            np.ascontiguousarray(volume.array), Grid(volume.spatial_shape, volume.affine), names, colours
        )
