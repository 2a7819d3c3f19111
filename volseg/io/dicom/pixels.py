"""Decodes DICOM frames into real values."""

import math
import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from volseg.errors import InputError
from volseg.io.dicom.headers import Frame, open_body
from volseg.io.inputs import decoding
from volseg.io.stored import require_room, rescale
from volseg.parallel import map_threads
from volseg.progress import stage

_UNDEFINED_LENGTH = 0xFFFFFFFF
_END_OF_JPEG = b"\xff\xd9"
_FRAMES_AT_ONCE = 32
_LAYOUT_KEYWORDS = ("Rows", "Columns", "BitsAllocated", "BitsStored", "PixelRepresentation")
_NATIVE = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
_COMPRESSED = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    uid.RLELossless,
)


def _seek_pixels(stream: Any, frame: Frame) -> tuple[Any, int]:
    """The stream at the first byte of pixel data, and the length that the data claims."""
    body = open_body(stream)[0] if frame.syntax == uid.DeflatedExplicitVRLittleEndian else stream
    body.seek(frame.offset + 4)
    length = body.read(4)
    if length in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):
        length = body.read(4)
    return body, struct.unpack(">I" if frame.syntax == uid.ExplicitVRBigEndian else "<I", length)[0]


def _native_frames(body: Any, length: int, frames: list[Frame]) -> Iterator[tuple[Frame, bytes]]:
    start, size = body.tell(), math.prod(frames[0].shape) * frames[0].get("BitsAllocated") // 8
    if frames[0].get("PhotometricInterpretation") == "YBR_FULL_422":
        size = size * 2 // 3
    if length - size * (frames[0].get("NumberOfFrames") or 1) not in (0, 1):
        raise ValueError(f"its {length:,} bytes of pixels do not fit its size of {frames[0].shape}")
    for frame in frames:
        body.seek(start + frame.index * size)
        if len(pixels := body.read(size)) < size:
            raise EOFError("the pixels end early")
        yield frame, pixels


def _compressed_frames(body: Any, frames: list[Frame]) -> Iterator[tuple[Frame, bytes]]:
    fragments = body.read()
    if b"\xfe\xff\xdd\xe0\0\0\0\0" not in fragments:  # The mark that ends them.
        raise EOFError("the pixels end early")
    streams = list(generate_frames(fragments, number_of_frames=frames[0].get("NumberOfFrames") or 1))
    return ((frame, streams[frame.index]) for frame in frames)


def stored_frames(frames: list[Frame]) -> Iterator[tuple[Frame, bytes]]:
    """Each frame with its bytes as stored, reading each file once."""
    by_file = defaultdict(list)
    for frame in frames:
        by_file[frame.file].append(frame)
    for file, own in by_file.items():
        own.sort(key=lambda frame: frame.index)
        with decoding(file, "DICOM"), file.open() as stream:
            body, length = _seek_pixels(stream, own[0])
            yield from (
                _compressed_frames(body, own)
                if length == _UNDEFINED_LENGTH
                else _native_frames(body, length, own)
            )


def _stored_type(frame: Frame) -> np.dtype:
    with decoding(frame.file, "DICOM"):
        # Only floating-point pixels go without a representation.
        kind = {0: "u", 1: "i", None: "f"}[frame.get("PixelRepresentation")]
        return np.dtype(f"{kind}{frame.get('BitsAllocated') / 8:g}")


def _decode_native(frame: Frame, pixels: bytes) -> np.ndarray:
    dtype = _stored_type(frame)
    if len(frame.shape) == 2:
        return np.frombuffer(
            pixels, dtype.newbyteorder("<" if frame.syntax.is_little_endian else ">")
        ).reshape(frame.shape)
    return get_decoder(frame.syntax).as_array(_bare_dataset(frame, pixels))[0]


def _bare_dataset(frame: Frame, pixels: bytes) -> Dataset:
    """One frame with no rescale, inversion or patient: nothing for a decoder to misapply or leave behind."""
    dataset: Any = Dataset()
    dataset.update({keyword: frame.get(keyword) for keyword in _LAYOUT_KEYWORDS})
    dataset.HighBit = dataset.BitsStored - 1
    dataset.SamplesPerPixel = frame.get("SamplesPerPixel") or 1
    if dataset.SamplesPerPixel > 1:
        dataset.PhotometricInterpretation = frame.get("PhotometricInterpretation")
        dataset.PlanarConfiguration = frame.get("PlanarConfiguration") or 0
    else:
        dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = frame.syntax
    dataset.add_new("PixelData", "OB", pixels)
    return dataset


def _is_whole(frame: Frame, pixels: bytes) -> bool:
    """SimpleITK crashes on a run-length header of zeros, and fills in a JPEG stream that has lost its end."""
    if frame.syntax == uid.RLELossless:
        return (
            int.from_bytes(pixels[:4], "little") == math.prod(frame.shape[2:]) * _stored_type(frame).itemsize
        )
    return _END_OF_JPEG in pixels.rstrip(b"\0")[-256:]


def _decode_compressed(frame: Frame, pixels: bytes) -> np.ndarray:
    import SimpleITK as sitk

    if frame.syntax not in _COMPRESSED:
        raise InputError(
            f"{frame.file} is stored as {frame.syntax.name}, which is not read. Export it uncompressed."
        )
    if not _is_whole(frame, pixels):
        raise EOFError("its compressed pixels are incomplete")
    with tempfile.TemporaryDirectory() as folder:  # SimpleITK decodes files only.
        draft = Path(folder, "frame.dcm")
        _bare_dataset(frame, encapsulate([pixels])).save_as(draft, enforce_file_format=True)
        try:
            image = sitk.ReadImage(draft, imageIO="GDCMImageIO")
        except RuntimeError as error:
            raise ValueError(f"its {frame.syntax.name} pixels do not decode") from error
    if image.GetSizeOfPixelComponent() > _stored_type(frame).itemsize:
        raise ValueError("its pixels have more bits than its header says")
    return sitk.GetArrayFromImage(image).reshape(frame.shape)


def _decode(frame: Frame, pixels: bytes, target: np.ndarray) -> None:
    with decoding(frame.file, "DICOM"):
        values = (_decode_native if frame.syntax in _NATIVE else _decode_compressed)(frame, pixels)
        unused = 8 * values.itemsize - (frame.get("BitsStored") or 8 * values.itemsize)
        # The bits above those stored may hold anything, and a sign must be carried through them.
        target[...] = values << unused >> unused if unused > 0 and values.dtype.kind != "f" else values


def _scale(frame: Frame, keyword: str, default: float) -> float:
    if frame.get(keyword) is not None and frame.numbers(keyword, 1) is None:
        raise InputError(f"{frame.file} has a {keyword} that is not a number. Export the scan again.")
    return frame.number(keyword) or default


def read_slices(frames: list[Frame], name: object) -> np.ndarray:
    """The frames as one array, each with its own slope and intercept applied."""
    if frames[0].get("PhotometricInterpretation") == "PALETTE COLOR":
        raise InputError(f"{frames[0].file} holds palette colours. Export it as grey or RGB.")
    dtype = np.result_type(*set(map(_stored_type, frames)))
    require_room(name, (len(frames), *frames[0].shape), dtype.itemsize)
    slices = np.empty((len(frames), *frames[0].shape), dtype)
    targets = dict(zip(frames, slices, strict=True))
    pending = stored_frames(frames)
    with stage("read DICOM", math.ceil(len(frames) / _FRAMES_AT_ONCE)) as advance:
        while batch := list(islice(pending, _FRAMES_AT_ONCE)):
            map_threads(lambda stored: _decode(*stored, targets[stored[0]]), batch)
            advance()
    slopes = [_scale(frame, "RescaleSlope", 1.0) for frame in frames]
    return rescale(slices, slopes, [_scale(frame, "RescaleIntercept", 0.0) for frame in frames], name)
