"""Voxels that stay in their file, whatever its format and its order of axes."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from volseg.blocks.lazy import Lazy, whole_box
from volseg.blocks.options import is_large
from volseg.grid import Box, box_shape
from volseg.io.inputs import decoding
from volseg.io.stored import Layout, require_room
from volseg.progress import checkpoint

Key = tuple[slice, ...]


@dataclass
class InFile(Lazy):
    """One frame of an array that is stored as `layout` says. `fetch` reads slices of that, one for each axis.

    `stored_chunks` has a size for each of those axes. `stamp` changes with the files.
    """

    name: str
    format_name: str
    fetch: Callable[[Key], np.ndarray]
    layout: Layout
    frame: int
    dtype: np.dtype
    stored_chunks: Sequence[int] | None = None
    stamp: str = ""

    def __post_init__(self) -> None:
        channels = self.layout.size("C")
        self.shape = (*map(self.layout.size, "ZYX"), *[channels] * (channels > 1))
        self.dtype = np.dtype(self.dtype).newbyteorder("=")
        if self.stored_chunks is not None:
            self.chunks = tuple(map(Layout(self.layout.axes, tuple(self.stored_chunks)).size, "ZYX"))

    def read(self, box: Box) -> np.ndarray:
        wanted = dict(zip("ZYX", box, strict=True), T=slice(self.frame, self.frame + 1))
        key = tuple(
            wanted[axis] if axis in wanted and size > 1 else slice(0, size)
            for axis, size in zip(*self.layout, strict=True)
        )
        with decoding(self.name, self.format_name):
            part = Layout(self.layout.axes, box_shape(key)).frame(self.fetch(key), 0)
            return np.require(part, self.dtype, ["C", "W", "E"])

    def or_whole(self, files: Iterable[Path]) -> Any:
        """This, if it is large, stamped with the sizes and dates of its `files`. Otherwise its voxels."""
        if not stays_in_file(self.layout):
            require_room(self.name, self.shape, self.dtype.itemsize)
            return self.read(whole_box(self.shape))
        found = ((str(file.absolute()), file.stat()) for file in sorted(files))
        facts = [(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in found]
        self.stamp = hashlib.sha256(ascii(facts).encode()).hexdigest()
        return self


def stays_in_file(layout: Layout) -> bool:
    long_axes = [axis for axis, size in zip(*layout, strict=True) if size > 1]
    return "Z" in long_axes and len(set(long_axes)) == len(long_axes) and is_large(layout.size("ZYX"))


def _fetch_plain(path: Path, dtype: np.dtype, offset: int, shape: tuple[int, ...], key: Key) -> np.ndarray:
    # Mapped anew each time, or every page that was ever read would count as this process's memory.
    return np.memmap(path, dtype, "r", offset, shape)[key]


def plain_voxels(path: Path, layout: Layout, frame: int, dtype: np.dtype, offset: int = 0) -> Any:
    """One frame of a file in which the values follow each other, unpacked, from `offset`."""
    if path.stat().st_size < offset + layout.size("TZYXC") * dtype.itemsize or offset < 0:
        sizes = " x ".join(str(size) for size in layout.shape[::-1] if size > 1)
        raise EOFError(f"it claims {sizes} values, and they end early")
    fetch = partial(_fetch_plain, path.absolute(), dtype, offset, layout.shape)
    return InFile(str(path), "plain voxels", fetch, layout, frame, dtype).or_whole([path])


def fetch_planes(
    read: Callable[[Any], np.ndarray], planes: np.ndarray, dtype: np.dtype, key: Key
) -> np.ndarray:
    """For an array that is stored as pictures. `planes` holds what `read` takes, along the leading axes."""
    voxels = np.empty(box_shape(key), dtype)
    for place, plane in np.ndenumerate(planes[key[: planes.ndim]]):
        checkpoint()
        voxels[place] = read(plane)[key[planes.ndim :]]
    return voxels
