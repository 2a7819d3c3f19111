"""Voxels with no header. Their shape and type come from the file's name, or from a header beside it."""

import math
import re
from pathlib import Path
from typing import Literal

import numpy as np

from volseg.errors import InputError
from volseg.io import formats
from volseg.io.in_file import plain_voxels
from volseg.io.inputs import input_path
from volseg.io.stored import Extent, Layout, Stored
from volseg.progress import note

_SIZE = re.compile(r"(\d+)[x\N{MULTIPLICATION SIGN}](\d+)[x\N{MULTIPLICATION SIGN}](\d+)")
_TYPE = re.compile(r"(?<![a-z])(?:(u)(?:int)?|(i)(?:nt)?|(f)(?:loat)?)(8|16|32|64)(?!\d)")
_BIG_ENDIAN = re.compile(r"(?<![a-z])(be|big[-_ ]?endian|msb)(?![a-z])")
_USUAL_TYPES = {1: "uint8", 2: "uint16", 4: "float32"}
_EXAMPLE = "as in scan_2000x2000x1500_uint16.raw for x, y and z, with _be if it is big-endian"


def _header_beside(path: Path) -> Path | None:
    return next(filter(Path.is_file, map(path.with_suffix, (".mhd", ".nhdr"))), None)


def _described(path: Path) -> tuple[Layout, np.dtype]:
    name, size = path.stem.lower(), path.stat().st_size
    if (sizes := _SIZE.search(name)) is None:
        raise InputError(
            f"{path} does not state its shape. Put that in its name, {_EXAMPLE}; "
            "or describe it in a .mhd or .nhdr header."
        )
    shape = tuple(map(int, sizes.groups()[::-1]))
    count, stated = math.prod(shape), _TYPE.search(name)
    if stated and stated[0] not in ("f8", "float8"):
        dtype = np.dtype(f"{stated[0][0]}{int(stated[4]) // 8}")
    else:
        dtype = np.dtype(_USUAL_TYPES.get(size // max(count, 1), "uint8"))
    if count * dtype.itemsize != size:
        raise InputError(
            f"{path} has {size:,} bytes, and {sizes[0]} values of {dtype} would have "
            f"{count * dtype.itemsize:,}. Correct its name, {_EXAMPLE}; or if it has a header, describe it "
            "in a .mhd or .nhdr file."
        )
    order: Literal["big", "little"] = "big" if _BIG_ENDIAN.search(name) else "little"
    if not stated and dtype.itemsize > 1:
        note(f"{path} is read as {order}-endian {dtype}. If it is not, name its type, {_EXAMPLE}.")
    return Layout("ZYX", shape), dtype.newbyteorder(order)


def measure(path: Path) -> Extent:
    return formats.measure(header) if (header := _header_beside(path)) else _described(path)[0].extent


def read(path: Path) -> Stored:
    if header := _header_beside(path):
        note(f"{path} is read as {header.name} describes it.")
        return formats.read_stored(input_path(header))
    layout, dtype = _described(path)
    return Stored.bare(plain_voxels(path, layout, 0, dtype))
