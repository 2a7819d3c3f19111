"""What an image file holds, before it is taken as a scan, as labels or as seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Grid, Source
from volseg.memory import require_memory
from volseg.progress import note

LEGEND_FIELD = "volseg_labels"


@dataclass(frozen=True)
class Stored:
    """`array` is (z, y, x) or (z, y, x, channel). `fields` is the header's text, by key."""

    array: np.ndarray
    grid: Grid
    fields: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def bare(
        cls, array: np.ndarray, fields: Mapping[str, str] | None = None, spacing: ArrayLike | None = None
    ) -> "Stored":
        """What a file holds that states no position, and a voxel size only if `spacing` is given."""
        grid = Grid.regular(array.shape[:3], 1.0 if spacing is None else spacing)
        return cls(array, grid.with_source(Source(placed=False, measured=spacing is not None)), fields or {})


class Extent(NamedTuple):
    """A file's number of 3D frames, and of values in each."""

    frames: int
    values: int


def spaced_grid(stored: Stored, path: Path, spacing: ArrayLike | None) -> Grid:
    """The file's grid, with the user's `spacing` if the format cannot place it."""
    grid, source = stored.grid, replace(stored.grid.source, path=path.absolute())
    if spacing is None:
        if not source.measured and not grid.is_picture:
            note(f"{path} holds no voxel size, so 1 mm is assumed. Give the true size with --spacing.")
        return grid.with_source(source)
    if source.placed:
        raise InputError(f"{path} has a voxel size of its own. Leave out --spacing.")
    steps = np.asarray(spacing, float)
    spaced = Grid.regular(grid.shape, np.r_[1.0, steps] if steps.shape == (2,) else steps, 0, grid.direction)
    return spaced.with_source(replace(source, measured=True, elsewhere=grid, nifti_header=None))


def is_flat(grid: Grid) -> bool:
    """Whether a 2D file can hold this grid without moving it."""
    matrix = grid.world_from_index
    return grid.is_picture and np.allclose([matrix[2], matrix[:, 0]], [[1, 0, 0, 0], [0, 0, 1, 0]])


def choose_frame(name: object, count: int, frame: int | None) -> int:
    """Which of a file's `count` 3D frames to read."""
    if frame is None and count > 1:
        raise InputError(
            f"{name} is 4D, with {count} frames. Choose one with --frame, from 0 to {count - 1}; "
            "`volseg convert` saves it as a file of its own."
        )
    if not 0 <= (frame or 0) < count:
        held = "is not 4D. Leave out --frame" if count == 1 else f"has frames 0 to {count - 1}. Choose one"
        raise InputError(f"There is no frame {frame}: {name} {held}.")
    return frame or 0


def require_room(name: object, shape: Sequence[int], bytes_each: int) -> None:
    """Refuse a header whose array would not fit in memory, before any of it is read."""
    sizes = [int(size) for size in shape]
    require_memory(
        math.prod(sizes) * bytes_each,
        f"{name} claims {' x '.join(str(size) for size in sizes[::-1] if size != 1)} values, which",
        "If that size is right, crop the image or use a larger machine; if not, the file is damaged.",
    )


def rescale(array: np.ndarray, slopes: ArrayLike, intercepts: ArrayLike, name: object) -> np.ndarray:
    """Stored values times their slice's slope, plus its intercept. `array` may be overwritten.

    Whole numbers that fit in 16 bits stay so, which keeps a CT at half the size of floats.
    """
    slopes, intercepts = (
        np.broadcast_to(np.asarray(part, float), len(array)) for part in (slopes, intercepts)
    )
    if (slopes == 1).all() and not intercepts.any():
        return array
    dtype = np.result_type(array.dtype, np.float32)
    if array.dtype.kind in "iu" and not (slopes % 1).any() and not (intercepts % 1).any():
        extremes = np.outer([array.min(), array.max()], slopes) + intercepts
        if np.abs([*extremes.ravel(), *slopes, *intercepts]).max() < 2**15:
            dtype = np.dtype(np.int16)  # Steps on the way may wrap around; the results do not.
    if dtype.itemsize == array.itemsize:
        scaled = array.view(dtype)
    else:
        require_room(name, array.shape, dtype.itemsize)
        scaled = np.empty(array.shape, dtype)
    for target, plane, slope, intercept in zip(scaled, array, slopes, intercepts, strict=True):
        np.multiply(plane, slope, out=target, dtype=dtype, casting="unsafe")
        target += dtype.type(intercept)
    return scaled
