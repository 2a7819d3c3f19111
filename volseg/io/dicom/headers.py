"""What each DICOM file says of its frames: their series, their place and how their pixels are stored."""

import io
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Sequence, uid
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import read_dataset

from volseg.errors import TooLargeError
from volseg.io.dicom.files import File

# Attributes that tell apart the volumes of one series, with the word for each in a listing.
VOLUME_ATTRIBUTES = {
    "EchoTime": "echo time",
    "EffectiveEchoTime": "echo time",
    "EchoNumbers": "echo",
    "TemporalPositionIdentifier": "time point",
    "TemporalPositionIndex": "time point",
    "NominalPercentageOfCardiacPhase": "phase",
    "DiffusionBValue": "b-value",
    "ImageType": "type",
    "FrameType": "type",
    "StackID": "stack",
    "AcquisitionNumber": "acquisition",
    "TriggerTime": "trigger time",
    "PixelSpacing": "pixel size",
    "EnergyWindowVector": "energy window",
    "RRIntervalVector": "heartbeat interval",
    "TimeSlotVector": "time slot",
}
PALETTE_KEYWORDS = tuple(
    name
    for colour in ("Red", "Green", "Blue")
    for name in (
        f"{colour}PaletteColorLookupTableDescriptor",
        f"{colour}PaletteColorLookupTableData",
        f"Segmented{colour}PaletteColorLookupTableData",
    )
)
PREAMBLE_BYTES = 132

_KEYWORDS = """
    MediaStorageSOPClassUID TransferSyntaxUID
    SOPClassUID Modality SeriesDescription SeriesInstanceUID SeriesNumber InstanceNumber FrameOfReferenceUID
    StudyInstanceUID PatientID
    ImagePositionPatient ImageOrientationPatient SliceThickness SpacingBetweenSlices
    GridFrameOffsetVector SliceVector DetectorInformationSequence
    RescaleSlope RescaleIntercept DoseGridScaling ModalityLUTSequence RealWorldValueMappingSequence
    NumberOfFrames Rows Columns SamplesPerPixel PhotometricInterpretation PlanarConfiguration
    BitsAllocated BitsStored HighBit PixelRepresentation PixelPaddingValue
    SegmentationType MaximumFractionalValue SegmentSequence ReferencedSegmentNumber ReferencedSeriesSequence
    Units SUVType DecayCorrection CorrectedImage PatientWeight RadiopharmaceuticalInformationSequence
    SeriesDate SeriesTime AcquisitionDate AcquisitionTime
"""
_GROUPS = """
    PlanePositionSequence PlaneOrientationSequence PixelMeasuresSequence PixelValueTransformationSequence
    FrameContentSequence MREchoSequence MRImageFrameTypeSequence CTImageFrameTypeSequence MRDiffusionSequence
    CardiacSynchronizationSequence SegmentIdentificationSequence
"""
_KEYWORD_OF_TAG = {
    tag_for_keyword(keyword): keyword
    for keyword in (*_KEYWORDS.split(), *VOLUME_ATTRIBUTES, *PALETTE_KEYWORDS)
} | {0x70531000: "PhilipsSUVScaleFactor"}
_GROUP_TAGS = frozenset(map(tag_for_keyword, _GROUPS.split()))
_SHARED_GROUPS, _FRAME_GROUPS = 0x52009229, 0x52009230
_WANTED_TAGS: list[Any] = [*_KEYWORD_OF_TAG, _SHARED_GROUPS, _FRAME_GROUPS]
_FIRST_PIXEL_TAG = 0x7FE00008
_PIXEL_GROUP = (b"\xe0\x7f", b"\x7f\xe0")
_FLOAT_ELEMENTS = (b"\x08\x00", b"\x09\x00", b"\x00\x08", b"\x00\x09")
_FRAME_VECTORS = ("EnergyWindowVector", "RRIntervalVector", "TimeSlotVector")
_MAX_INFLATED_BYTES = 2**29
_MAX_FRAMES = 100_000


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D image: frame `index` of `file`, whose pixel data element starts at `offset`.

    `values` holds its attributes by keyword, and `floating` tells pixels that are not whole numbers.
    """

    file: File
    syntax: uid.UID
    offset: int
    index: int
    values: Mapping[str, Any]
    floating: bool = False

    def get(self, keyword: str) -> Any:
        """An attribute's value; `None` if it is missing or empty."""
        return self.values.get(keyword)

    def numbers(self, keyword: str, count: int) -> np.ndarray | None:
        """`None` unless the attribute holds `count` finite numbers."""
        value = self.values.get(keyword)
        items = value if isinstance(value, tuple) else (value,)
        usable = len(items) == count and all(
            isinstance(item, int | float) and abs(item) < 1e12 for item in items
        )
        return np.array(items, float) if usable else None

    def number(self, keyword: str, default: float = 0.0) -> float:
        """An attribute's one number, or else `default`."""
        value = self.numbers(keyword, 1)
        return default if value is None else float(value[0])

    def is_typed(self, word: str) -> bool:
        """Whether the frame's or the image's type holds `word`."""
        return word in str(self.values.get("FrameType") or self.values.get("ImageType")).upper()

    @property
    def series(self) -> tuple[Any, ...]:
        """Where the UID is blank, all else that the images of one series share stands in."""
        shared = ("FrameOfReferenceUID", "StudyInstanceUID", "PatientID", "Modality", "SeriesDescription")
        return self.get("SeriesNumber"), self.get("SeriesInstanceUID") or tuple(map(self.get, shared))

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns, and then samples if there are several."""
        samples = self.values.get("SamplesPerPixel") or 1
        return self.values["Rows"], self.values["Columns"], *([samples] if samples > 1 else [])


def is_dicom(start: bytes) -> bool:
    """By the first 132 bytes. Some archives leave out the preamble, and start with the attributes."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def open_body(stream: Any) -> tuple[Any, uid.UID, str]:
    """The stream at the first attribute after the file's meta header, its transfer syntax and its class."""
    if stream.read(PREAMBLE_BYTES)[128:] != b"DICM":
        stream.seek(0)
    meta = _plain_values(read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2), {})
    syntax = uid.UID(meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), _MAX_INFLATED_BYTES)
        if len(inflated) == _MAX_INFLATED_BYTES:
            raise TooLargeError(
                f"inflates to more than {_MAX_INFLATED_BYTES >> 20} MB. Export it uncompressed."
            )
        stream = io.BytesIO(inflated)
    return stream, syntax, meta.get("MediaStorageSOPClassUID", "")


def _plain(value: Any) -> Any:
    for kind in (int, float, str):
        if isinstance(value, kind):
            return kind(value)
    return value if value is None or isinstance(value, bytes | Sequence) else tuple(map(_plain, value))


def _plain_values(dataset: Any, known: dict[Any, Any]) -> dict[str, Any]:
    """The wanted attributes by keyword. Converting is slow and most values repeat, so `known` keeps them."""
    values = {}
    for tag, raw in list(dataset.items()):
        if (keyword := _KEYWORD_OF_TAG.get(int(tag))) is None:
            continue
        key = (keyword, raw.value, raw.is_little_endian) if raw.is_raw else object()
        if key not in known:
            known[key] = _plain(dataset[tag].value)
        if known[key] not in (None, "", b"", []):
            values[keyword] = known[key]
    return values


def _group_values(groups: Any, known: dict[Any, Any]) -> dict[str, Any]:
    values = _plain_values(groups, known)
    for tag in _GROUP_TAGS.intersection(map(int, groups.keys())):
        for item in groups[tag].value[:1]:
            values |= _plain_values(item, known)
    return values


def _listed(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _offsets(values: dict[str, Any], count: int) -> np.ndarray | None:
    """How far along the normal each frame of a dose grid or a reconstructed SPECT is from the first."""
    if "GridFrameOffsetVector" in values:
        offsets = np.array(_listed(values["GridFrameOffsetVector"]), float)
        return offsets - offsets[0]  # Some grids state heights, not offsets.
    if "RECON" in str(values.get("ImageType")) and values.get("SpacingBetweenSlices"):
        numbers = (
            np.array(_listed(values["SliceVector"])) - 1 if "SliceVector" in values else np.arange(count)
        )
        return numbers * values["SpacingBetweenSlices"]
    return None


def _stacked_values(values: dict[str, Any], count: int, known: dict[Any, Any]) -> list[dict[str, Any]]:
    """The frames of a file that describes them in lists, not in groups."""
    for detector in values.get("DetectorInformationSequence", [])[:1]:
        values = _plain_values(detector, known) | values
    if count == 1:
        return [values]
    frames = [dict(values, ImagePositionPatient=None) for _ in range(count)]
    for keyword in values.keys() & _FRAME_VECTORS:
        for frame, value in zip(frames, _listed(values[keyword]), strict=False):
            frame[keyword] = value
    first, cosines = values.get("ImagePositionPatient"), values.get("ImageOrientationPatient")
    if first and cosines and (offsets := _offsets(values, count)) is not None:
        positions = first + np.outer(offsets, np.cross(cosines[:3], cosines[3:]))
        for frame, position in zip(frames, positions.round(6).tolist(), strict=False):
            frame["ImagePositionPatient"] = tuple(position)
    return frames


def _frame_values(dataset: Any, values: dict[str, Any], known: dict[Any, Any]) -> list[dict[str, Any]]:
    count = values.get("NumberOfFrames") or 1
    if count > _MAX_FRAMES:
        raise TooLargeError(f"has {count:,} frames, and the limit is {_MAX_FRAMES:,}. Export it in parts.")
    if count < 0 or not all(isinstance(values.get(key), int) for key in ("Rows", "Columns", "BitsAllocated")):
        raise ValueError("its pixels have no size")
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence")
    if per_frame and count > 1:  # One position cannot stand for several frames.
        values.pop("ImagePositionPatient", None)
    for groups in dataset.get("SharedFunctionalGroupsSequence") or []:
        values |= _group_values(groups, known)
    if not per_frame:
        return _stacked_values(values, count, known)
    if len(per_frame) < count:
        raise ValueError("some of its frames have no description")
    return [values | _group_values(groups, known) for groups in per_frame[:count]]


def _at_pixels(tag: int, *_: Any) -> bool:
    return not 0 < int(tag) < _FIRST_PIXEL_TAG  # Tag 0 is a stretch of zeros, as a failed copy leaves.


def read_header(file: File, stream: Any, known: dict[Any, Any]) -> tuple[dict[str, Any], list[Frame]]:
    """Read a file up to its pixels.

    Parameters
    ----------
    file : File
        The file.
    stream : binary stream
        The file, opened and at its start.
    known : dict
        Values converted so far. Pass the same one for all files of a study.

    Returns
    -------
    values : dict
        The file's attributes by keyword.
    frames : list of Frame
        Its frames in stored order; none if it has no pixels.
    """
    body, syntax, stored_class = open_body(stream)
    implicit, little_endian = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
    dataset = read_dataset(body, implicit, little_endian, stop_when=_at_pixels, specific_tags=_WANTED_TAGS)
    offset, tag = body.tell(), body.read(4)
    values = _plain_values(dataset, known) | ({"SOPClassUID": stored_class} if stored_class else {})
    if tag[:2] not in _PIXEL_GROUP:
        return values, []
    floating = tag[2:] in _FLOAT_ELEMENTS
    frames = _frame_values(dataset, values, known)
    return values, [Frame(file, syntax, offset, index, each, floating) for index, each in enumerate(frames)]


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of every value that bends the standard, and may quote patient details in doing so."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
