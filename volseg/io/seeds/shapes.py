"""Points, strokes and boxes, and the voxels that they mark."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from volseg.blocks.lazy import Sparse
from volseg.blocks.survey import require_few_marks
from volseg.errors import InputError, TooLargeError
from volseg.grid import Grid, transform_points
from volseg.progress import checkpoint
from volseg.resample import inside, nearest_voxels
from volseg.seeds import Seeds
from volseg.volume import MAX_LABEL, Colour

MAX_POINTS = 200_000

_PIECE_VOXELS = 32
_MAX_PIECES = 64
_MAX_COORDINATE = 1e9
_MAX_VOXELS_VISITED = 2e9
_TOLERANCE = 1e-6
_INDEX_FROM_VOXEL = np.eye(4)[[2, 1, 0, 3]]
_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])
_CUBE = np.array(list(itertools.product((-1, 1), repeat=3)))
_FRAMES = ("LPS", "RAS", "voxel")


@dataclass(frozen=True)
class Stroke:
    """A line through `points` (n, 3), or a single point, and everything within `radius` of it."""

    points: np.ndarray
    radius: float = 0.0


@dataclass(frozen=True)
class Block:
    """A box around `centre`, with edges of length `size` along the columns of `axes`."""

    centre: np.ndarray
    size: np.ndarray
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))
    inside_out: bool = False


@dataclass(frozen=True)
class Mark:
    """A shape with its label's value or name. `frame` is voxel, LPS or RAS; `place` is for messages."""

    label: int | str
    shape: Stroke | Block
    frame: str
    place: str


@dataclass
class Drawing:
    """Marks in the order of painting, and what is known of their labels."""

    marks: list[Mark] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    background: int | str | None = None
    corrections: list[tuple[str, np.ndarray]] = field(default_factory=list)  # The frame and points of each.


def number_labels(labels: Sequence[int | str]) -> tuple[list[int], dict[int, str]]:
    """A value for each label, and the names by value. Names, in any case, take the lowest free values."""
    free = itertools.filterfalse(set(labels).__contains__, range(1, MAX_LABEL + 1))
    by_name: dict[str, int] = {}
    names = {}
    for name in labels:
        if isinstance(name, str) and name.casefold() not in by_name:
            if (value := next(free, None)) is None:
                raise TooLargeError(
                    f"There are more than {MAX_LABEL} labels. Give marks of one object one name."
                )
            by_name[name.casefold()], names[value] = value, name
    return [by_name[label.casefold()] if isinstance(label, str) else label for label in labels], names


def index_from_frame(frame: str, grid: Grid) -> np.ndarray:
    if frame == "voxel":
        return _INDEX_FROM_VOXEL
    return grid.index_from_world @ _HALF_TURN if frame == "RAS" else grid.index_from_world


def _short_pieces(points: np.ndarray, indices: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The ends of each piece of a stroke. The box around a long diagonal would be mostly empty."""
    if len(points) == 1:
        yield points[0], points[0]
    lengths = np.abs(np.diff(indices, axis=0)).max(axis=1)
    for start, end, length in zip(points, points[1:], lengths, strict=False):
        yield from itertools.pairwise(
            np.linspace(start, end, 2 + min(int(length / _PIECE_VOXELS), _MAX_PIECES))
        )


def refuse_too_many(points: int, remedy: str) -> None:
    if points > MAX_POINTS:
        raise TooLargeError(
            f"The seeds' shapes have {points:,} points, and the limit is {MAX_POINTS:,}. {remedy}"
        )


class _Canvas:
    def __init__(self, grid: Grid, highest: int) -> None:
        self._shape, self._dtype = grid.shape, np.uint8 if highest < 256 else np.uint16
        # A large volume's marks are listed.
        self._array = None if grid.is_large else np.zeros(grid.shape, self._dtype)
        self._indices, self._values, self._listed = [np.zeros((0, 3), int)], [np.zeros(0, self._dtype)], 0
        self._matrices = {frame: index_from_frame(frame, grid) for frame in _FRAMES}
        self._inverses = {frame: np.linalg.inv(matrix) for frame, matrix in self._matrices.items()}
        self._visited = 0.0

    @property
    def array(self) -> Any:
        if self._array is not None:
            return self._array
        return Sparse(self._shape, np.concatenate(self._indices), np.concatenate(self._values))

    def _mark(self, indices: tuple[Any, ...], value: int) -> None:
        if self._array is not None:
            self._array[indices] = value
            return
        self._indices.append(np.column_stack(np.broadcast_arrays(*indices)))
        self._values.append(np.full(len(self._indices[-1]), value, self._dtype))
        self._listed += len(self._values[-1])
        require_few_marks(self._listed)

    def _mark_plane(self, corner: tuple[int, ...], mask: np.ndarray, value: int) -> None:
        z, y, x = corner
        if self._array is not None:
            self._array[z, y : y + len(mask), x : x + mask.shape[1]][mask] = value
        else:
            self._mark((z, *(np.argwhere(mask) + corner[1:]).T), value)

    def paint(self, shape: Stroke | Block, frame: str, value: int) -> bool:
        """Whether any of the shape is within the image."""
        points = shape.points if isinstance(shape, Stroke) else shape.centre[None]
        if not np.abs(points).max() < _MAX_COORDINATE:
            return False
        checkpoint()
        indices = transform_points(self._matrices[frame], points)
        # However thin a shape is, it marks the voxels that its middle passes through.
        middle = indices if len(indices) == 1 else np.vstack(list(map(self._line, indices, indices[1:])))
        middle = middle[inside(middle, self._shape)]
        if isinstance(shape, Block):
            return self._paint_block(shape, frame, value, middle)
        self._mark(nearest_voxels(middle), value)
        if shape.radius > 0 and len(middle):
            for start, end in _short_pieces(points, indices):
                self._paint_capsule(start, end, min(shape.radius, _MAX_COORDINATE), frame, value)
        return len(middle) > 0

    def _spend(self, voxels: float) -> None:
        self._visited += voxels
        if self._visited > _MAX_VOXELS_VISITED:
            raise TooLargeError(
                f"The seeds' shapes cover more than {_MAX_VOXELS_VISITED:,.0f} voxels between them. "
                "Use fewer or smaller ones."
            )

    def _line(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Indices at both ends of the line and, within the image, at most a voxel apart along it."""
        axis = np.abs(end - start).argmax()
        low, high = np.clip(sorted((start[axis], end[axis])), 0, self._shape[axis] - 1)
        crossings = np.arange(np.ceil(low), np.floor(high) + 1)
        shares = (crossings - start[axis]) / ((end - start)[axis] or 1.0)
        return start + np.r_[0, 1, shares.clip(0, 1)][:, None] * (end - start)

    def _planes(self, corners: np.ndarray, frame: str) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
        """Each slice of the box around `corners`: its first voxel, and its voxels' positions in `frame`."""
        reach = transform_points(self._matrices[frame], corners)
        bounds = np.ceil(reach.min(axis=0) - _TOLERANCE), np.floor(reach.max(axis=0) + _TOLERANCE) + 1
        first, stop = np.clip(bounds, 0, self._shape).astype(int)
        self._spend(np.prod(stop - first, dtype=float))
        rows = slice(first[1], stop[1]), slice(first[2], stop[2])
        matrix = self._inverses[frame]
        positions = np.moveaxis(np.mgrid[rows], 0, -1) @ matrix[:3, 1:3].T + matrix[:3, 3]
        for z in range(first[0], stop[0]):
            checkpoint()
            yield (z, first[1], first[2]), positions + z * matrix[:3, 0]

    def _paint_capsule(
        self, start: np.ndarray, end: np.ndarray, radius: float, frame: str, value: int
    ) -> None:
        along = end - start
        corners = np.vstack([start + radius * _CUBE, end + radius * _CUBE])
        for corner, positions in self._planes(corners, frame):
            offsets = positions - start
            shares = (offsets @ along / (along @ along or 1.0)).clip(0, 1)
            gaps = offsets - shares[..., None] * along
            self._mark_plane(
                corner, np.einsum("...i,...i", gaps, gaps) <= radius**2 * (1 + _TOLERANCE), value
            )

    def _paint_block(self, block: Block, frame: str, value: int, middle: np.ndarray) -> bool:
        # A side thinner than a voxel is widened to one, so that a flat box marks a slice.
        voxel = np.abs(block.axes.T @ self._inverses[frame][:3, :3]).max(axis=1)
        half = np.maximum(block.size, voxel) / 2 + _TOLERANCE
        corners = block.centre + (_CUBE * half) @ block.axes.T
        if block.inside_out:
            corners = transform_points(self._inverses[frame], (_CUBE > 0) * self._shape)
        else:
            self._mark(nearest_voxels(middle), value)
        painted = len(middle) > 0
        for corner, positions in self._planes(corners, frame):
            within = (np.abs((positions - block.centre) @ block.axes) <= half).all(axis=-1)
            self._mark_plane(corner, within != block.inside_out, value)
            painted |= bool(within.any())
        return painted


def _value_or_name(mark: Mark) -> int | str:
    """A label typed as a number is that value, and 0, which no seed can have, is the background."""
    if not re.fullmatch(r"[0-9]{1,9}([.,]0*)?", str(mark.label)):
        return mark.label
    if (value := int(re.split("[.,]", str(mark.label))[0])) > MAX_LABEL:
        raise InputError(f"{mark.place} has the label {value}. Use a name, or a number up to {MAX_LABEL}.")
    return value or "background"


def paint(drawing: Drawing, grid: Grid) -> Seeds:
    """The seeds that `drawing` marks on `grid`. A later mark covers an earlier one."""
    marks = drawing.marks
    counts = (len(mark.shape.points) if isinstance(mark.shape, Stroke) else 2 for mark in marks)
    refuse_too_many(sum(counts), "Save them as a label image.")
    values, names = number_labels(list(map(_value_or_name, marks)))
    canvas = _Canvas(grid, max(values, default=0))
    outside = [
        mark
        for mark, value in zip(marks, values, strict=True)
        if not canvas.paint(mark.shape, mark.frame, value)
    ]
    if outside:
        raise InputError(
            f"{outside[0].place} lies outside the image ({grid}), as {len(outside)} of the {len(marks)} "
            f"marks do. {_remedy(marks, grid)}"
        )
    seeds = Seeds(canvas.array, grid, names | drawing.names, drawing.colours, drawing.background)
    present = set(seeds.marks[1].tolist())
    for mark, value in zip(marks, values, strict=True):
        if value not in present:
            raise InputError(
                f"{mark.place} and all else of {seeds.name_of(value)} is covered by later marks. "
                "Move the marks apart, or list the larger first."
            )
    places = (
        transform_points(index_from_frame(frame, grid), points) for frame, points in drawing.corrections
    )
    return seeds.with_corrections(
        np.column_stack(nearest_voxels(each[inside(each, grid.shape)])) for each in places
    )


def frames_that_fit(points: np.ndarray, grid: Grid, frames: Sequence[str]) -> list[str]:
    """Of `frames`, those that put all `points` in the image; the first, of any that put them in one place."""
    fitting: dict[bytes, str] = {}
    for frame in frames:
        with np.errstate(all="ignore"):
            indices = transform_points(index_from_frame(frame, grid), points)
        if inside(indices, grid.shape).all():
            fitting.setdefault(np.array(nearest_voxels(indices)).tobytes(), frame)
    return list(fitting.values())


def _remedy(marks: list[Mark], grid: Grid) -> str:
    frame = marks[0].frame
    shapes = [mark.shape for mark in marks]
    points = np.vstack([shape.points if isinstance(shape, Stroke) else shape.centre for shape in shapes])
    if fitting := frames_that_fit(points, grid, [other for other in _FRAMES if other != frame]):
        return f"They are read as {frame} coordinates, but all fit as {fitting[0]}: if so, state that."
    order = "Voxel coordinates are x, y, z, from 0. " if frame == "voxel" else ""
    return f"{order}Move or remove them, and check that they were made on this image."
