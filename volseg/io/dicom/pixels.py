"""Decodes DICOM frames into their stored values."""

import math
import struct
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import convert_color_space, get_decoder

from volseg.errors import InputError
from volseg.io.dicom.headers import Frame, open_body
from volseg.io.inputs import decoding, itk_path, unsupported
from volseg.io.stored import require_room
from volseg.parallel import map_threads
from volseg.progress import stage

_UNDEFINED_LENGTH = 0xFFFFFFFF
_END_OF_JPEG = b"\xff\xd9"
_FRAMES_AT_ONCE = 32
_COLOUR_SPACES = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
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


def _why_unsupported(frame: Frame) -> str | None:
    bits, space = frame.get("BitsAllocated"), frame.get("PhotometricInterpretation")
    if frame.syntax not in (*_NATIVE, *_COMPRESSED):
        return f"pixels in {frame.syntax.name}"
    if bits not in (1, 8, 16, 32, 64):
        return f"packed {bits}-bit pixels"
    if len(frame.shape) > 2 and (frame.shape[2] != 3 or space not in _COLOUR_SPACES):
        return f"{frame.shape[2]} samples of {space}"
    return None


def _seek_pixels(stream: Any, frame: Frame) -> tuple[Any, int, bytes]:
    """The stream at the first byte of pixel data, the length that the data claims, and its stated type."""
    body = open_body(stream)[0] if frame.syntax == uid.DeflatedExplicitVRLittleEndian else stream
    body.seek(frame.offset + 4)
    length = kind = body.read(4)
    if kind in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):
        length = body.read(4)
    return body, struct.unpack(">I" if frame.syntax == uid.ExplicitVRBigEndian else "<I", length)[0], kind[:2]


def _native_frames(body: Any, length: int, kind: bytes, frames: list[Frame]) -> Iterator[tuple[Frame, bytes]]:
    """Single bits come as a byte each."""
    start, first, depth = body.tell(), frames[0], frames[0].get("BitsAllocated")
    bits = math.prod(first.shape) * depth
    if first.get("PhotometricInterpretation") == "YBR_FULL_422":
        bits = bits * 2 // 3
    needed = math.ceil(bits * (first.get("NumberOfFrames") or 1) / 8)
    spare = length - needed
    body.seek(start + needed)
    # Writers pad the pixels. Half an image more, and not blank, shows that the header is wrong.
    if spare < 0 or (spare > max(1, bits // 16 - 1) and body.read(min(spare, bits)).strip(b"\0")):
        raise ValueError(f"its {length:,} bytes of pixels do not fit its size of {first.shape}")
    swapped = kind == b"OW" and depth <= 8 and not first.syntax.is_little_endian
    for frame in frames:
        word, skipped = divmod(frame.index * bits, 16)  # A frame may start within a word, or within a byte.
        body.seek(start + 2 * word)
        pixels = body.read(2 * math.ceil((skipped + bits) / 16))
        if 8 * len(pixels) < skipped + bits:
            raise EOFError("the pixels end early")
        if swapped:
            pixels = np.frombuffer(pixels, np.uint16).byteswap().tobytes()
        if depth == 1:
            yield (
                frame,
                np.unpackbits(np.frombuffer(pixels, np.uint8), bitorder="little")[skipped:][:bits].tobytes(),
            )
        else:
            yield frame, pixels[skipped // 8 : (skipped + bits) // 8]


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
            body, length, kind = _seek_pixels(stream, own[0])
            yield from (
                _compressed_frames(body, own)
                if length == _UNDEFINED_LENGTH
                else _native_frames(body, length, kind, own)
            )


def _stored_type(frame: Frame) -> np.dtype:
    if encoding := _why_unsupported(frame):
        raise unsupported(frame.file, encoding, "Export it as uncompressed grey or RGB.")
    kind = "f" if frame.floating else "i" if frame.get("PixelRepresentation") else "u"
    with decoding(frame.file, "DICOM"):
        return np.dtype(f"{kind}{math.ceil(frame.get('BitsAllocated') / 8)}")


def _bits_stored(frame: Frame) -> int:
    allocated = frame.get("BitsAllocated")
    return min(frame.get("BitsStored") or allocated, allocated)


def _bare_dataset(frame: Frame, pixels: bytes) -> Dataset:
    """One frame with no rescale, inversion or patient: nothing for a decoder to misapply or leave behind."""
    dataset: Any = Dataset()
    dtype = _stored_type(frame)
    dataset.Rows, dataset.Columns = frame.shape[:2]
    dataset.BitsAllocated, dataset.PixelRepresentation = 8 * dtype.itemsize, int(dtype.kind == "i")
    dataset.BitsStored, dataset.HighBit = _bits_stored(frame), _bits_stored(frame) - 1
    dataset.SamplesPerPixel = frame.get("SamplesPerPixel") or 1
    if dataset.SamplesPerPixel > 1:
        dataset.PhotometricInterpretation = frame.get("PhotometricInterpretation")
        dataset.PlanarConfiguration = frame.get("PlanarConfiguration") or 0
    else:
        dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = frame.syntax
    dataset.add_new("PixelData", "OB", pixels if frame.syntax in _NATIVE else encapsulate([pixels]))
    return dataset


def _decode_run_lengths(frame: Frame, pixels: bytes) -> np.ndarray:
    """Each byte of each sample is a PackBits plane, highest first. pydicom's own decoder is slow."""
    from PIL import Image

    dtype, area = _stored_type(frame), math.prod(frame.shape[:2])
    count, *starts = struct.unpack_from("<16I", pixels)
    if count != math.prod(frame.shape[2:]) * dtype.itemsize:
        raise ValueError("its run lengths do not fit its header")
    planes = [
        np.asarray(Image.frombytes("L", (area, 1), pixels[start:stop], "packbits", "L"))[0]
        for start, stop in pairwise([*starts[:count], len(pixels)])
    ]
    values = np.stack(planes, axis=-1).view(dtype.newbyteorder(">")).reshape(frame.shape)
    if frame.get("PhotometricInterpretation") == "YBR_FULL":
        return convert_color_space(values, "YBR_FULL", "RGB")
    return values


def _decode_with_itk(frame: Frame, pixels: bytes) -> np.ndarray:
    import SimpleITK as sitk

    if _END_OF_JPEG not in pixels.rstrip(b"\0")[-256:]:  # SimpleITK would fill in what is missing.
        raise EOFError("its compressed pixels are incomplete")
    with tempfile.TemporaryDirectory() as folder:  # SimpleITK decodes files only.
        draft = Path(folder, "frame.dcm")
        _bare_dataset(frame, pixels).save_as(draft, enforce_file_format=True)
        try:
            with itk_path(draft) as name:
                image = sitk.ReadImage(name, imageIO="GDCMImageIO")
        except RuntimeError as error:
            raise InputError(
                f"{frame.file} holds {frame.syntax.name} pixels that do not decode: a variant that is not "
                "read, or a corrupt stream. Export it uncompressed."
            ) from error
    if image.GetSizeOfPixelComponent() > _stored_type(frame).itemsize:
        raise ValueError("its pixels have more bits than its header says")
    return sitk.GetArrayFromImage(image).reshape(frame.shape)


def _decode(frame: Frame, pixels: bytes) -> np.ndarray:
    with decoding(frame.file, "DICOM"):
        dtype, native = _stored_type(frame), frame.syntax in _NATIVE
        if frame.syntax == uid.RLELossless:
            values = _decode_run_lengths(frame, pixels)
        elif not native:
            values = _decode_with_itk(frame, pixels)
        elif len(frame.shape) > 2:
            return get_decoder(frame.syntax).as_array(_bare_dataset(frame, pixels))[0]
        else:
            ordered = dtype.newbyteorder("<" if frame.syntax.is_little_endian else ">")
            values = np.frombuffer(pixels, ordered).reshape(frame.shape)
        width, stored = 8 * values.itemsize, _bits_stored(frame)
        if stored >= width or frame.floating:
            return values
        # The bits around those stored may hold anything, and a sign must be carried through them.
        top = min(max(stored, (frame.get("HighBit") or 0) + 1), width) if native else stored
        return values << (width - top) >> (width - stored)


def for_each_decoded(frames: list[Frame], use: Callable[[Frame, np.ndarray], Any]) -> None:
    """Decode frames a few at a time, in threads.

    Parameters
    ----------
    frames : list of Frame
        The frames, in any order.
    use : callable
        Called with each frame and its stored values, (row, column) or (row, column, RGB).
    """
    pending = stored_frames(frames)
    with stage("read DICOM", math.ceil(len(frames) / _FRAMES_AT_ONCE)) as advance:
        while batch := list(islice(pending, _FRAMES_AT_ONCE)):
            map_threads(lambda stored: use(stored[0], _decode(*stored)), batch)
            advance()


def read_slices(frames: list[Frame], name: object) -> np.ndarray:
    """Decode frames of one size into one array.

    Parameters
    ----------
    frames : list of Frame
        The frames, in the order wanted.
    name : object
        What a message calls them.

    Returns
    -------
    ndarray
        Stored values, (frame, row, column) or (frame, row, column, RGB).
    """
    dtype = np.result_type(*set(map(_stored_type, frames)))
    require_room(name, (len(frames), *frames[0].shape), dtype.itemsize)
    slices = np.empty((len(frames), *frames[0].shape), dtype)
    targets = dict(zip(frames, slices, strict=True))
    for_each_decoded(frames, lambda frame, values: np.copyto(targets[frame], values, "unsafe"))
    return slices
