"""What each DICOM file says of its frames: their series, their place and how their pixels are stored."""

import io
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import read_dataset

from volseg.io.atomic import protect_inputs
from volseg.io.dicom.files import File
from volseg.io.inputs import has_suffix
from volseg.progress import checkpoint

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
}
_KEYWORDS = """
    MediaStorageSOPClassUID TransferSyntaxUID
    SOPClassUID Modality SeriesDescription SeriesInstanceUID SeriesNumber InstanceNumber FrameOfReferenceUID
    ImagePositionPatient ImageOrientationPatient SliceThickness RescaleSlope RescaleIntercept
    NumberOfFrames Rows Columns SamplesPerPixel PhotometricInterpretation PlanarConfiguration
    BitsAllocated BitsStored PixelRepresentation
"""
_GROUPS = """
    PlanePositionSequence PlaneOrientationSequence PixelMeasuresSequence PixelValueTransformationSequence
    FrameContentSequence MREchoSequence MRImageFrameTypeSequence CTImageFrameTypeSequence MRDiffusionSequence
    CardiacSynchronizationSequence
"""
_KEYWORD_OF_TAG = {tag_for_keyword(keyword): keyword for keyword in (*_KEYWORDS.split(), *VOLUME_ATTRIBUTES)}
_GROUP_TAGS = frozenset(map(tag_for_keyword, _GROUPS.split()))
_SHARED_GROUPS, _FRAME_GROUPS = 0x52009229, 0x52009230
_WANTED_TAGS: list[Any] = [*_KEYWORD_OF_TAG, _SHARED_GROUPS, _FRAME_GROUPS]
_FIRST_PIXEL_TAG = 0x7FE00008
_PREAMBLE_BYTES = 132
_MAX_INFLATED_BYTES = 2**29
_MAX_FRAMES = 100_000


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D image: frame `index` of `file`, whose pixel data element starts at `offset`."""

    file: File
    syntax: uid.UID
    offset: int
    index: int
    values: Mapping[str, Any]

    def get(self, keyword: str) -> Any:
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
        value = self.numbers(keyword, 1)
        return default if value is None else float(value[0])

    def is_typed(self, word: str) -> bool:
        return word in str(self.values.get("FrameType") or self.values.get("ImageType")).upper()

    @property
    def series(self) -> tuple[Any, ...]:
        """Where an anonymiser has blanked the UID, the number and the frame of reference stand in."""
        return self.get("SeriesNumber"), self.get("SeriesInstanceUID") or self.get("FrameOfReferenceUID")

    @property
    def shape(self) -> tuple[int, ...]:
        samples = self.values.get("SamplesPerPixel") or 1
        return self.values["Rows"], self.values["Columns"], *([samples] if samples > 1 else [])


@dataclass
class Survey:
    """Every frame found. `damaged` gives each unreadable file's series UID, where that much could be read."""

    frames: list[Frame] = field(default_factory=list)
    damaged: dict[File, str | None] = field(default_factory=dict)
    others: list[File] = field(default_factory=list)
    blank: list[File] = field(default_factory=list)


def is_dicom(start: bytes) -> bool:
    """By the first 132 bytes. Some archives leave out the preamble, and start with the attributes."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def open_body(stream: Any) -> tuple[Any, uid.UID, str]:
    """The stream at the first attribute after the file's meta header, its transfer syntax and its class."""
    if stream.read(_PREAMBLE_BYTES)[128:] != b"DICM":
        stream.seek(0)
    meta = _plain_values(read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2), {})
    syntax = uid.UID(meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        stream = io.BytesIO(
            zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), _MAX_INFLATED_BYTES)
        )
    return stream, syntax, meta.get("MediaStorageSOPClassUID", "")


def _plain(value: Any) -> Any:
    for kind in (int, float, str):
        if isinstance(value, kind):
            return kind(value)
    return None if value is None else tuple(map(_plain, value))


def _plain_values(dataset: Any, known: dict[Any, Any]) -> dict[str, Any]:
    """The wanted attributes by keyword. Converting is slow and most values repeat, so `known` keeps them."""
    values = {}
    for tag, raw in list(dataset.items()):
        if (keyword := _KEYWORD_OF_TAG.get(int(tag))) is None:
            continue
        key = (keyword, raw.value, raw.is_little_endian) if raw.is_raw else object()
        if key not in known:
            known[key] = _plain(dataset[tag].value)
        if known[key] not in (None, ""):
            values[keyword] = known[key]
    return values


def _group_values(groups: Any, known: dict[Any, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for tag in _GROUP_TAGS.intersection(map(int, groups.keys())):
        for item in groups[tag].value[:1]:
            values |= _plain_values(item, known)
    return values


def _frame_values(dataset: Any, values: dict[str, Any], known: dict[Any, Any]) -> list[dict[str, Any]]:
    count = values.get("NumberOfFrames") or 1
    if not 0 < count <= _MAX_FRAMES or not all(isinstance(values[key], int) for key in ("Rows", "Columns")):
        raise ValueError("absurd size")
    if count > 1:  # One position cannot stand for several frames.
        values.pop("ImagePositionPatient", None)
    for groups in dataset.get("SharedFunctionalGroupsSequence") or []:
        values |= _group_values(groups, known)
    if not (per_frame := dataset.get("PerFrameFunctionalGroupsSequence")):
        return [values] * count
    if len(per_frame) != count:
        raise ValueError("frames without a description")
    return [values | _group_values(groups, known) for groups in per_frame]


def _at_pixels(tag: int, *_: Any) -> bool:
    return not 0 < int(tag) < _FIRST_PIXEL_TAG  # Tag 0 is a stretch of zeros, as a failed copy leaves.


def _add_file(survey: Survey, file: File, known: dict[Any, Any]) -> None:
    survey.damaged[file] = None
    with file.open() as stream:
        if not is_dicom(start := stream.read(_PREAMBLE_BYTES)):
            (survey.others if any(start) else survey.blank).append(file)
            del survey.damaged[file]
            return
        protect_inputs(file.path)
        stream.seek(0)
        body, syntax, stored_class = open_body(stream)
        implicit, little_endian = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
        dataset = read_dataset(
            body, implicit, little_endian, stop_when=_at_pixels, specific_tags=_WANTED_TAGS
        )
        offset, has_pixels = body.tell(), body.read(2) in (b"\xe0\x7f", b"\x7f\xe0")
    values = _plain_values(dataset, known)
    if "Rows" in values:  # The UID comes earlier, so it is whole.
        survey.damaged[file] = values.get("SeriesInstanceUID")
    sop_class = uid.UID(stored_class or values.get("SOPClassUID", ""))
    if has_pixels and values.get("Modality") not in ("SEG", "RTDOSE"):
        frames = _frame_values(dataset, values, known)
        survey.frames += [Frame(file, syntax, offset, index, each) for index, each in enumerate(frames)]
    elif "Image Storage" in sop_class.name or (not values and sop_class != uid.MediaStorageDirectoryStorage):
        return
    else:
        survey.others.append(file)
    del survey.damaged[file]


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of every value that bends the standard, and may quote patient details in doing so."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _name_pattern(file: File) -> str:
    return re.sub(r"[0-9]+", "0", file.path.name)


def survey_files(files: list[File]) -> Survey:
    survey = Survey()
    known: dict[Any, Any] = {}
    for file in files:
        checkpoint()
        # A file that fails stays on the damaged list, and is refused only if its series is the one wanted.
        with suppress(Exception):
            _add_file(survey, file, known)
    if survey.blank:  # A failed copy leaves nothing, or zeros, under a name like those of the slices.
        patterns = {_name_pattern(frame.file) for frame in survey.frames}
        for file in survey.blank:
            if has_suffix(file.path, ".dcm", ".ima") or _name_pattern(file) in patterns:
                survey.damaged[file] = None
    return survey
