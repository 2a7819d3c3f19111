"""Streams voxels in and out in pieces, so that no second copy of them is ever held."""

import bz2
import io
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib

from volseg.io.in_file import plain_voxels, stays_in_file
from volseg.io.inputs import input_path
from volseg.io.stored import Layout, require_room
from volseg.progress import checkpoint

_CHUNK_BYTES = 2**20
_GZIP_OR_ZLIB = 32 + 15
_NUMBERED_FILES = re.compile(r"([^%]*%\d{0,2}d[^%]*?)\s+(-?\d+)\s+(-?\d+)\s+(-?\d+)(?:\s+\d)?")


class _Inflated(io.RawIOBase):
    """A zlib stream as a file, which the standard library has for gzip only."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, isal_zlib.decompressobj(_GZIP_OR_ZLIB)

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            if data := self._inflater.decompress(packed, len(target)):
                target[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise EOFError("the voxels end early")
        return 0


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "raw": lambda file: file,
    "gzip": igzip.open,
    "bzip2": bz2.open,
    "zlib": lambda file: io.BufferedReader(_Inflated(file)),
    "hex": lambda file: io.BytesIO(bytes.fromhex("".join(file.read().decode().split()))),
}


def fill(array: np.ndarray, stream: Any) -> None:
    """Read a contiguous array's bytes from `stream`."""
    target = array.reshape(-1).view(np.uint8)
    for start in range(0, target.size, _CHUNK_BYTES):
        checkpoint()
        piece = target[start : start + _CHUNK_BYTES]
        if stream.readinto(piece) < piece.size:
            raise EOFError("the voxels end early")


def in_native_order(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.isnative else array.byteswap(inplace=True).view(array.dtype.newbyteorder())


def data_files(header: Path, entry: str, rest: IO[bytes]) -> list[Path]:
    """The files that a header's `entry` names: one, a numbered run, or the list that `rest` holds."""
    names: Any = [entry]
    if re.fullmatch(r"LIST(\s+\dD?)?", entry):
        names = (line.strip().decode(errors="surrogateescape") for line in rest if line.strip())
    elif run := _NUMBERED_FILES.fullmatch(entry):
        first, last, step = map(int, run.groups()[1:])
        names = (run[1] % number for number in range(first, last + np.sign(step), step))
    return [input_path(header.parent / name) for name in names]


def read_values(
    files: Sequence[Path],
    layout: Layout,
    frame: int,
    dtype: np.dtype,
    encoding: str,
    *,
    start: int = 0,
    lines: int = 0,
    skip: int = 0,
) -> Any:
    """One `frame` of an array of which each file holds an equal share.

    It begins `start` bytes and then `lines` lines into the file, and `skip` bytes into what is decoded from
    there. A `skip` of -1 puts it at the file's end.
    """
    if encoding == "raw" and len(files) == 1 and not lines and stays_in_file(layout):
        from_end = files[0].stat().st_size - math.prod(layout.shape) * dtype.itemsize
        return plain_voxels(files[0], layout, frame, dtype, from_end if skip < 0 else start + skip)
    require_room(files[0], layout.shape, dtype.itemsize)
    array = np.empty(math.prod(layout.shape), dtype)
    for path, share in zip(files, np.split(array, len(files)), strict=True):
        with path.open("rb") as file:
            file.seek(start)
            if not all(file.readline() for _ in range(lines)):
                raise EOFError("the voxels end early")
            if encoding == "text":
                share[:] = file.read().replace(b",", b" ").split()[: share.size]
                continue
            stream = _DECODERS[encoding](file)
            if skip < 0:
                stream.seek(-share.nbytes, os.SEEK_END)
            elif skip:
                stream.seek(skip, os.SEEK_CUR)
            fill(share, stream)
            stream.read(1)  # Reaching the end makes a decoder verify its checksum.
    return layout.frame(in_native_order(array), frame)


def gzipped(file: IO[bytes]) -> Any:
    """With no name or time in its header, so that the same voxels always give the same bytes."""
    return igzip.IGzipFile("", "wb", 1, file, mtime=0)


def write_planes(write: Callable[[Any], Any], array: np.ndarray) -> None:
    """Hand each slice to `write`, as little-endian bytes."""
    for plane in array:
        checkpoint()
        write(np.ascontiguousarray(plane, array.dtype.newbyteorder("<")).data)
