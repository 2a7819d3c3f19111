"""What an image file holds, before it is taken as a scan, as labels or as seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Grid, Source
from volseg.io.units import millimetres
from volseg.memory import require_memory
from volseg.progress import note

LEGEND_FIELD = "volseg_labels"


@dataclass(frozen=True)
class Stored:
    """`array` is (z, y, x) or (z, y, x, channel), and `Lazy` if large. `fields` is the header's text."""

    array: Any
    grid: Grid
    fields: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def bare(
        cls, array: np.ndarray, fields: Mapping[str, str] | None = None, spacing: Sequence[Any] | None = None
    ) -> "Stored":
        """What a file holds that states no position. `spacing` is z, y, x, with `None` where it is silent."""
        depth, height, width = spacing or (None, None, None)
        height, width = height or width, width or height
        depth = depth or (1.0 if len(array) == 1 else None)
        grid = Grid.regular(array.shape[:3], [step or width or 1.0 for step in (depth, height, width)])
        return cls(
            array, grid.with_source(Source(placed=False, measured=bool(depth and width))), fields or {}
        )


class Extent(NamedTuple):
    """A file's number of 3D frames, and of values in each."""

    frames: int
    values: int


class Layout(NamedTuple):
    """A stored array's axes, by letter: T for frames, Z, Y and X, and C for channels. Letters may repeat."""

    axes: str
    shape: tuple[int, ...]

    def size(self, letters: str) -> int:
        return math.prod(size for axis, size in zip(self.axes, self.shape, strict=True) if axis in letters)

    @property
    def extent(self) -> Extent:
        return Extent(self.size("T"), self.size("ZYXC"))

    def choose(self, name: object, frame: int | None) -> int:
        return choose_frame(name, self.size("T"), frame)

    def frame(self, array: np.ndarray, index: int) -> np.ndarray:
        """One frame of the stored array, as (z, y, x) or (z, y, x, channel)."""
        order = sorted(range(len(self.axes)), key=lambda axis: "TZYXC".index(self.axes[axis]))
        frames = array.reshape(self.shape).transpose(order).reshape(list(map(self.size, "TZYXC")))
        chosen = frames[index, ..., 0] if self.size("C") == 1 else frames[index]
        return chosen.copy() if len(frames) > 1 else chosen


def stated_grid(
    shape: tuple[int, ...], steps: np.ndarray, origin: np.ndarray | None, units: list[str], source: Source
) -> Grid:
    """The grid whose x, y and perhaps z axes step by the rows of `steps`.

    `units` are those of the world's axes, or one for all. A file that names none means millimetres.
    """
    steps, matrix = steps[:3, :3], np.eye(4)
    matrix[:3, :3] = 0
    matrix[: steps.shape[1], [2, 1, 0][: len(steps)]] = steps.T
    if origin is not None:
        matrix[: len(origin[:3]), 3] = np.nan_to_num(origin[:3])
    lengths = [millimetres(unit) if unit.strip("? ") else 1.0 for unit in [*units, *units[-1:] * 2][:3]]
    matrices = [np.diag([*(length or 1.0 for length in lengths), 1]) @ matrix, matrix]
    for each in matrices if len(steps) == 2 else []:
        normal = np.cross(each[:3, 2], each[:3, 1]) if steps.shape[1] == 3 else np.array([0, 0, 1])
        each[:3, 0] = normal / (np.linalg.norm(normal) or 1)
    # ITK, and so Slicer and ITK-SNAP, take every length in these formats as millimetres.
    grid, as_itk = (Grid(shape, each) for each in matrices)
    elsewhere = None if as_itk.matches(grid) else as_itk
    return grid.with_source(replace(source, measured=source.measured and all(lengths), elsewhere=elsewhere))


def spaced_grid(grid: Grid, path: Path, spacing: ArrayLike | None) -> Grid:
    """The grid of the file at `path`, with the user's `spacing` if the file cannot place itself."""
    source = replace(grid.source, path=path.absolute())
    if spacing is None:
        if not source.measured and not grid.is_picture:
            assumed = " x ".join(f"{step:g}" for step in grid.spacing[::-1])
            note(f"{path} lacks a voxel size, so {assumed} mm is assumed. Give the true one with --spacing.")
        return grid.with_source(source)
    steps = np.asarray(spacing, float)
    spaced = Grid.regular(grid.shape, np.r_[1.0, steps] if steps.shape == (2,) else steps, 0, grid.direction)
    if source.measured and np.allclose(spaced.spacing, grid.spacing, rtol=1e-4, atol=0):
        return grid.with_source(source)
    if source.measured and source.placed:
        raise InputError(f"{path} has a voxel size of its own. Leave out --spacing.")
    return spaced.with_source(replace(source, placed=False, measured=True, elsewhere=grid, nifti_header=None))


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
    array = np.asarray(array)
    dtype = np.result_type(array.dtype, np.float32)
    if array.dtype.kind in "iu" and not (slopes % 1).any() and not (intercepts % 1).any():
        extremes = np.outer([array.min(), array.max()], slopes) + intercepts
        involved = np.r_[extremes.ravel(), slopes, intercepts]
        if involved.min() >= -(2**15) and involved.max() < 2**15:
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
