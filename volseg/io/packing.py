"""Streams voxels out a slice at a time, so that writing needs no second copy of them."""

from typing import IO, Any

import numpy as np
from isal import igzip

from volseg.progress import checkpoint


def gzipped(file: IO[bytes]) -> Any:
    """With no name or time in its header, so that the same voxels always give the same bytes."""
    return igzip.IGzipFile("", "wb", 1, file, mtime=0)


def write_planes(stream: Any, array: np.ndarray) -> None:
    for plane in array:
        checkpoint()
        stream.write(np.ascontiguousarray(plane, array.dtype.newbyteorder("<")).data)
