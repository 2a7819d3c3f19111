"""NIfTI files, plain or gzipped, single or as a .hdr and .img pair."""

import math
import re
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import atomic_output
from volseg.io.inputs import decoding, has_suffix, input_path
from volseg.io.nifti_header import NIFTI_1, NIFTI_2, grid_of, place
from volseg.io.packing import fill, gzipped, in_native_order, write_planes
from volseg.io.stored import Extent, Stored, choose_frame, require_room, rescale
from volseg.progress import note

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_TYPES |= {1024: "i8", 1280: "u8"}
_COLOUR_CHANNELS = {128: 3, 2304: 4}
_VECTOR_INTENT = 1007
_COMMENT_EXTENSION = 6
_OWN_FIELD = re.compile(rb"(volseg_\w+)=([^\0]*)")
_MAX_EXTENSION_BYTES = 64 * 2**20
_MAX_SIZE = 2**15 - 1
_MAX_DEFLATE_RATIO = 1032
_GZIP_MAGIC = b"\x1f\x8b"


def _open(path: Path) -> Any:
    """Browsers unpack downloads without renaming them, so the content says whether it is gzipped."""
    with path.open("rb") as stream:
        packed = stream.read(2) == _GZIP_MAGIC
    return igzip.open(path) if packed else path.open("rb")


def _read_header(stream: IO[bytes]) -> np.void:
    start = stream.read(4)
    for layout in (NIFTI_1, NIFTI_2):
        for order in ("little", "big"):
            if int.from_bytes(start, order) == layout.itemsize:
                whole = start + stream.read(layout.itemsize - 4)
                if len(whole) < layout.itemsize:
                    raise EOFError("the header ends early")
                return np.frombuffer(whole, layout.newbyteorder(order))[0]
    raise ValueError("it does not start with a NIfTI header")


def _byte_order(header: np.void) -> str:
    return header.dtype["sizeof_hdr"].str[0]


def _read_fields(stream: IO[bytes], header: np.void) -> dict[str, str]:
    """Our own extension, among those between the header and the voxels."""
    length = int(header["vox_offset"]) - header.dtype.itemsize
    if length > _MAX_EXTENSION_BYTES:
        raise ValueError(f"it claims {length:,} bytes of header extensions")
    return {key.decode(): text.decode() for key, text in _OWN_FIELD.findall(stream.read(max(length, 0)))}


def _sizes(header: np.void) -> list[int]:
    """The sizes along x, y, z, time and channel."""
    count, *sizes = header["dim"].tolist()
    if not 1 <= count <= 7 or min(sizes[:count]) < 1:
        raise ValueError(f"its sizes are {sizes[: max(count, 0)]}")
    if math.prod(sizes[5:count]) != 1:
        raise NotImplementedError(f"{count} dimensions")
    return [*sizes[:count], 1, 1, 1, 1][:5]


def _element(header: np.void, path: Path) -> np.dtype:
    code = int(header["datatype"])
    if code in _COLOUR_CHANNELS:
        return np.dtype(("u1", _COLOUR_CHANNELS[code]))
    if code not in _TYPES:
        raise InputError(f"{path} holds complex or unknown values (type {code}). Export a magnitude image.")
    return np.dtype(_byte_order(header) + _TYPES[code])


def _read_voxels(path: Path, stream: Any, header: np.void, frame: int | None) -> np.ndarray:
    width, height, depth, frames, channels = _sizes(header)
    element = _element(header, path)
    frame_bytes = width * height * depth * element.itemsize
    offset = int(header["vox_offset"])
    if header["magic"].startswith(b"n+"):
        offset = max(offset, header.dtype.itemsize + 4)
    end = offset + frame_bytes * frames * channels
    if end > path.stat().st_size * (_MAX_DEFLATE_RATIO if isinstance(stream, igzip.IGzipFile) else 1):
        raise EOFError(f"it is too short for the {width} x {height} x {depth} voxels that it claims")
    chosen = choose_frame(path, frames, frame)
    require_room(path, (channels, depth, height, width), element.itemsize)
    array = np.empty((channels, depth, height, width), element)
    for channel in range(channels):
        stream.seek(offset + frame_bytes * (channel * frames + chosen))
        fill(array[channel], stream)
    if frames == 1:
        stream.read(1)  # Reaching the end makes gzip verify its checksum.
    array = in_native_order(array)
    return array[0] if channels == 1 else np.moveaxis(array, 0, -1)


def _differ_by_unit(first: Grid, second: Grid) -> bool:
    ratio = first.spacing[0] / second.spacing[0]
    return np.allclose(first.world_from_index[:3], ratio * second.world_from_index[:3])


def _note_placement(grid: Grid, path: Path) -> None:
    elsewhere = grid.source.elsewhere
    if not grid.source.placed:
        note(f"{path} holds no orientation, so left and right are unknown. It is placed as nibabel does.")
    elif elsewhere is not None and not _differ_by_unit(grid, elsewhere):
        mirrored = np.linalg.det(grid.direction) * np.linalg.det(elsewhere.direction) < 0
        note(
            f"The sform and qform of {path} disagree{', even on left and right' if mirrored else ''}. "
            "The sform is used, as in nibabel; programs built on ITK may use the qform."
        )


def _pair(path: Path) -> tuple[Path, Path]:
    """The header's file and the voxels' file."""
    if (parts := re.fullmatch(r"(.*\.)(hdr|img)(\.gz)?", path.name, re.IGNORECASE)) is None:
        return path, path
    stem, ending, packing = parts.groups("")
    header, voxels = ("HDR", "IMG") if ending.isupper() else ("hdr", "img")
    return path.with_name(stem + header + packing), path.with_name(stem + voxels + packing)


def measure(path: Path) -> Extent:
    with decoding(path, "NIfTI"), _open(input_path(_pair(path)[0])) as stream:
        width, height, depth, frames, channels = _sizes(_read_header(stream))
    return Extent(frames, width * height * depth * channels)


def read(path: Path, frame: int | None) -> Stored:
    header_path, voxels_path = map(input_path, _pair(path))
    with decoding(path, "NIfTI"), np.errstate(all="ignore"):
        with _open(header_path) as stream:
            header = _read_header(stream)
            fields = _read_fields(stream, header)
        with _open(voxels_path) as stream:
            array = _read_voxels(voxels_path, stream, header, frame)
        if header["magic"].startswith(b"n"):
            grid = grid_of(header, array.shape[:3], path)
            slope, intercept = float(header["scl_slope"]), float(header["scl_inter"])
            _note_placement(grid, path)
        else:
            from volseg.io import analyze

            grid, slope, intercept = analyze.placement(header_path, array.shape[:3])
        if slope != 0 and math.isfinite(slope) and header["datatype"] not in _COLOUR_CHANNELS:
            array = rescale(array, slope, intercept if math.isfinite(intercept) else 0.0, path)
        return Stored(array, grid, fields)


def _extensions(stored: Stored) -> bytes:
    if not stored.fields:
        return bytes(4)
    text = "\0".join(map("=".join, stored.fields.items())).encode()
    size = 16 * math.ceil((len(text) + 9) / 16)
    return struct.pack(f"<4Bii{size - 8}s", 1, 0, 0, 0, size, _COMMENT_EXTENSION, text)


def write(path: Path, stored: Stored, *, as_frames: bool = False) -> None:
    array = stored.array
    if max(array.shape) > _MAX_SIZE:
        raise InputError(f"NIfTI holds at most {_MAX_SIZE} voxels along an axis. Write .nrrd instead.")
    channels = array.shape[3] if array.ndim == 4 else 1
    extensions = _extensions(stored)
    header = np.zeros(1, NIFTI_1.newbyteorder("<"))[0]
    header["sizeof_hdr"], header["magic"] = NIFTI_1.itemsize, b"n+1"
    header["dim"][1:], header["pixdim"] = (*array.shape[2::-1], 1, channels, 1, 1), 1
    header["datatype"] = next(code for code, name in _TYPES.items() if name == array.dtype.str[1:])
    header["bitpix"], header["scl_slope"] = 8 * array.itemsize, 1
    header["vox_offset"] = NIFTI_1.itemsize + len(extensions)
    place(header, stored.grid)
    if as_frames:  # The last axis is time.
        header["dim"][[0, 4, 5]] = 4, channels, 1
    elif channels > 1:
        header["dim"][0], header["intent_code"] = 5, _VECTOR_INTENT
    with (
        atomic_output(path) as draft,
        draft.open("wb") as file,
        gzipped(file) if has_suffix(path, ".gz") else file as stream,
    ):
        stream.write(header.base.tobytes() + extensions)
        for channel in np.moveaxis(array, -1, 0) if array.ndim == 4 else [array]:
            write_planes(stream.write, channel)
