"""Arrays (z, y, x), perhaps with channels last, that are read a box at a time."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.blocks.options import block_options, is_large
from volseg.grid import Box, box_shape, widened
from volseg.memory import require_memory

REMEDY = "Crop it with `volseg convert --crop`. docs/large-volumes.md lists what works on any size."


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape[:3])


def corner_of(box: Box) -> np.ndarray:
    return np.array([part.start for part in box])


def shifted(box: Box, by: Any) -> Box:
    return tuple(
        slice(part.start + int(step), part.stop + int(step)) for part, step in zip(box, by, strict=True)
    )


def relative(box: Box, outer: Box) -> Box:
    """`box`, as a subscript of an array that fills `outer`."""
    return shifted(box, [-part.start for part in outer])


def overlap(first: Box, second: Box) -> Box:
    return tuple(
        slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True)
    )


def with_margin(box: Box, shape: tuple[int, ...], least: Any = 0) -> Box:
    """A block with what its work must see of its neighbours: the usual margin, or `least` voxels if more."""
    return widened(box, np.maximum(least, [block_options.get().margin] * 3), shape[:3])


def holds(box: Box, indices: np.ndarray) -> np.ndarray:
    """Which of the voxels `indices` (n, 3) lie in `box`."""
    return np.all((indices >= corner_of(box)) & (indices < [part.stop for part in box]), axis=1)


def tiles(box: Box, sides: Sequence[int] | None = None) -> list[Box]:
    """The parts of `box` in each block. Blocks start at the array's corner, and are cubes by default."""
    along = [
        [
            slice(max(part.start, at), min(part.stop, at + side))
            for at in range(part.start // side * side, part.stop, side)
        ]
        for part, side in zip(box, sides or [block_options.get().side] * 3, strict=True)
    ]
    return list(itertools.product(*along))


class Lazy:
    """Voxels that stay where they are. Slices and whole numbers read a part, as an ordinary array.

    `chunks` is the least that can be read at a time, or `None` if any box costs only its size. `levels` are
    coarser copies in the same file, each with the matrix from its indices to this array's. An instance
    pickles as a description that tells it from any other voxels.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None
    levels: Sequence[tuple["Lazy", np.ndarray]] = ()

    def read(self, box: Box) -> np.ndarray:
        """A new, contiguous array of the voxels in a box that lies within this one."""
        raise NotImplementedError

    def uniform(self, box: Box) -> Any:
        """The one value that fills `box`, if that is known without reading it; otherwise `None`."""
        return None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        parts = list(key) if isinstance(key, tuple) else [key]
        at = next((turn for turn, part in enumerate(parts) if part is ...), len(parts))
        parts[at : at + 1] = [slice(None)] * (self.ndim - len(parts) + (at < len(parts)))
        spans = [range(size)[part] for part, size in zip(parts, self.shape[:3], strict=False)]
        if isinstance(spans[0], range) and abs(spans[0].step) > 1:
            return np.stack([self[z, *parts[1:]].copy() for z in spans[0]])
        ends = [sorted((span[0], span[-1]) if isinstance(span, range) else (span, span)) for span in spans]
        box = tuple(slice(first, last + 1) for first, last in ends)
        needed = math.prod(box_shape(box) + self.shape[3:]) * self.dtype.itemsize
        require_memory(needed, "Holding this much of a large volume at once", REMEDY)
        steps = tuple(slice(None, None, span.step) if isinstance(span, range) else 0 for span in spans)
        return self.read(box)[*steps, *parts[3:]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def crop(self, box: Box) -> Any:
        """A part, which is read unless it is large too."""
        spans = [range(size)[part] for part, size in zip(box, self.shape, strict=False)]
        if any(span.step != 1 for span in spans) or not is_large(math.prod(map(len, spans))):
            return self[box]
        return Part(self, tuple(slice(span.start, span.stop) for span in spans))


@dataclass(eq=False)
class Part(Lazy):
    """A box of another array. Where it reaches past that, it is 0."""

    source: Any
    box: Box

    def __post_init__(self) -> None:
        self.shape, self.dtype = box_shape(self.box) + self.source.shape[3:], self.source.dtype
        self.chunks = getattr(self.source, "chunks", None)

    def _common(self, box: Box) -> tuple[Box, Box]:
        wanted = shifted(box, corner_of(self.box))
        return wanted, overlap(wanted, whole_box(self.source.shape))

    def read(self, box: Box) -> np.ndarray:
        wanted, common = self._common(box)
        voxels = np.zeros(box_shape(box) + self.shape[3:], self.dtype)
        if min(box_shape(common)) > 0:
            voxels[relative(common, wanted)] = self.source[common]
        return voxels

    def uniform(self, box: Box) -> Any:
        wanted, common = self._common(box)
        value = uniform(self.source, common) if min(box_shape(common)) > 0 else 0
        return value if common == wanted or value == 0 else None


@dataclass(eq=False)
class Mapped(Lazy):
    """`function` of each voxel of another array."""

    source: Any
    function: Callable[[np.ndarray], np.ndarray]

    def __post_init__(self) -> None:
        self.shape, self.chunks = self.source.shape, getattr(self.source, "chunks", None)
        self.dtype = self.function(np.zeros((1, 1, 1), self.source.dtype)).dtype
        self.levels = [(Mapped(level, self.function), to) for level, to in getattr(self.source, "levels", ())]

    def read(self, box: Box) -> np.ndarray:
        return self.function(self.source[box])

    def uniform(self, box: Box) -> Any:
        value = uniform(self.source, box)
        return None if value is None else self.function(np.full((1, 1, 1), value, self.source.dtype)).flat[0]


class Sparse(Lazy):
    """0 but for the voxels `indices` (n, 3). Of several `values` (n,) for one voxel, the last counts."""

    def __init__(self, shape: tuple[int, ...], indices: np.ndarray, values: np.ndarray) -> None:
        self.shape, self.dtype = shape, values.dtype
        flat, last = np.unique(np.ravel_multi_index(indices[::-1].T, shape), return_index=True)
        self.indices, self.values = np.column_stack(np.unravel_index(flat, shape)), values[::-1][last]

    def _within(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        slab = slice(*np.searchsorted(self.indices[:, 0], [box[0].start, box[0].stop]))
        kept = holds(box, self.indices[slab])
        return self.indices[slab][kept] - corner_of(box), self.values[slab][kept]

    def read(self, box: Box) -> np.ndarray:
        voxels, (indices, values) = np.zeros(box_shape(box), self.dtype), self._within(box)
        voxels[*indices.T] = values
        return voxels

    def uniform(self, box: Box) -> Any:
        return None if len(self._within(box)[1]) else 0


def uniform(voxels: Any, box: Box) -> Any:
    """`Lazy.uniform`, for any array."""
    return voxels.uniform(box) if isinstance(voxels, Lazy) else None


def mapped(voxels: Any, function: Callable[[np.ndarray], np.ndarray]) -> Any:
    """`function` of each voxel, of any array."""
    return Mapped(voxels, function) if isinstance(voxels, Lazy) else function(voxels)


def require_whole(voxels: Any, job: str, bytes_per_value: float) -> None:
    """Refuse, before anything is read, a `job` that cannot be done in blocks and would not fit."""
    if isinstance(voxels, Lazy):
        require_memory(bytes_per_value * voxels.size, f"{job} does not work in blocks, so here it", REMEDY)
