"""Keeps what a function makes of each block as soon as it is made, so that a second run resumes."""

import hashlib
import math
import mmap
import os
import pickle
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from volseg.blocks.lazy import Lazy, overlap, relative, tiles, whole_box
from volseg.blocks.options import block_options
from volseg.blocks.running import on_cluster, on_threads
from volseg.errors import TooLargeError
from volseg.grid import Box, box_shape
from volseg.progress import note

Facts = dict[str, Any]  # Arrays and numbers, by name.
# It gives a block's voxels or the one value that fills it, or None if it makes none; and perhaps some facts.
Task = Callable[[Box], tuple[Any, Facts]]

_FOLDER_PREFIX = "blocks-"


@dataclass
class _Place:
    folder: Path
    scheduler: str | None
    used: set[Path] = field(default_factory=set)


_place: ContextVar[_Place | None] = ContextVar("block_place", default=None)


@contextmanager
def use_blocks(folder: str | os.PathLike[str], scheduler: str | None = None) -> Iterator[None]:
    """Keep the blocks of large volumes that are made in a `with` block, so that a second run resumes.

    Without this, they go to a temporary folder, which lasts as long as the result.

    Parameters
    ----------
    folder : str or path
        Made if it is needed. Delete it once the results are written, as they are read from there.
    scheduler : str, optional
        The address of a Dask cluster to work on. Its workers must see the inputs and `folder` as you do.
    """
    token = _place.set(_Place(Path(folder).absolute(), scheduler))
    try:
        yield
    finally:
        _place.reset(token)


class Blocks(Lazy):
    """What a function made of each of `boxes`, a file for each. A block of one value is one value long."""

    def __init__(self, folder: Path, boxes: list[Box], sides: Sequence[int], shape: Any, dtype: Any) -> None:
        self.folder, self.boxes, self.sides = folder, boxes, sides
        self.shape, self.dtype = shape, np.dtype(dtype)

    def _file(self, box: Box, ending: str = "") -> Path:
        return self.folder / (
            ".".join(str(part.start // side) for part, side in zip(box, self.sides, strict=True)) + ending
        )

    def _whole(self, box: Box) -> Box:
        starts = (part.start // side * side for part, side in zip(box, self.sides, strict=True))
        return overlap(
            tuple(slice(at, at + side) for at, side in zip(starts, self.sides, strict=True)),
            whole_box(self.shape),
        )

    def has(self, box: Box) -> bool:
        """A loss of power may leave a file short."""
        sizes = self.dtype.itemsize * np.array([1, math.prod(box_shape(box) + self.shape[3:])])
        file, facts = self._file(box), self._file(box, ".npz")
        return (
            file.exists()
            and file.stat().st_size in sizes
            and (not facts.exists() or facts.stat().st_size > 0)
        )

    def make(self, task: Task, box: Box) -> None:
        voxels, facts = task(box)
        voxels = np.ascontiguousarray(0 if voxels is None else voxels, self.dtype).reshape(-1)
        draft = self._file(box, f".{secrets.token_hex(4)}.part")
        if facts:
            with draft.open("wb") as stream:
                np.savez(stream, **facts)
            draft.replace(self._file(box, ".npz"))
        draft.write_bytes((voxels[:1] if voxels.min() == voxels.max() else voxels).data)
        draft.replace(self._file(box))

    def facts(self, box: Box, *only: str) -> Facts:
        if not (file := self._file(box, ".npz")).exists():
            self._file(box).stat()  # A block that has gone must not pass for one without facts.
            return {}
        with np.load(file) as stored:
            return {name: stored[name] for name in only or stored}

    def all_facts(self) -> Iterator[tuple[Box, Facts]]:
        """Each block that has any."""
        return ((box, facts) for box in self.boxes if (facts := self.facts(box)))

    def _mapped(self, box: Box) -> np.ndarray:
        with self._file(box).open("rb") as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), self.dtype)

    def read(self, box: Box) -> np.ndarray:
        voxels = np.empty(box_shape(box) + self.shape[3:], self.dtype)
        for part in tiles(box, self.sides):
            stored, whole = self._mapped(part), self._whole(part)
            if stored.size > 1:
                stored = stored.reshape(box_shape(whole) + self.shape[3:])[relative(part, whole)]
            voxels[relative(part, box)] = stored
        return voxels

    def uniform(self, box: Box) -> Any:
        files = [self._file(part) for part in tiles(box, self.sides)]
        if any(file.stat().st_size > self.dtype.itemsize for file in files):
            return None
        values = {file.read_bytes() for file in files}
        return np.frombuffer(values.pop(), self.dtype)[0] if len(values) == 1 else None


def _digest(*described: Any) -> str:
    """Equal for the same function of the same voxels, with the same options, in the same volseg."""
    from importlib.metadata import version

    digest = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), 5)
    pickler.fast = True  # Or the bytes would depend on which equal objects are the same one.
    pickler.dump((version("volseg"), block_options.get(), described))
    return digest.hexdigest()[:32]


def map_blocks(
    name: str,
    task: Task,
    shape: tuple[int, ...],
    dtype: Any = np.uint8,
    *,
    sides: Sequence[int] | None = None,
    box: Box | None = None,
    here: bool = False,
) -> Blocks:
    """Do `task` for each block of an array of `shape`, unless an earlier run has.

    `task` must pickle, and name all that its result depends on. Blocks have `sides` voxels, or the usual. A
    task that makes only facts may be limited to a `box`. `here` keeps it off a cluster.
    """
    sides, place = list(sides or [block_options.get().side] * 3), _place.get()
    if place is None:
        folder = Path(tempfile.mkdtemp(prefix=f"volseg-{_FOLDER_PREFIX}"))
    else:
        folder = place.folder / (_FOLDER_PREFIX + _digest(task, shape, np.dtype(dtype).str, sides, box))
        folder.mkdir(parents=True, exist_ok=True)
    blocks = Blocks(folder, tiles(box or whole_box(shape), sides), sides, shape, dtype)
    if place is None:
        weakref.finalize(blocks, shutil.rmtree, folder, ignore_errors=True)
    missing = [each for each in blocks.boxes if not blocks.has(each)]
    if place is not None:
        if folder not in place.used and len(missing) < len(blocks.boxes):
            note("Blocks that an earlier run finished are used again.")
        place.used.add(folder)
    if missing and place and place.scheduler and not here:
        on_cluster(name, partial(blocks.make, task), missing, place.scheduler)
    elif missing:
        on_threads(name, partial(blocks.make, task), missing, dask=True)
    return blocks


def facts_of(name: str, task: Task, voxels: Any, sides: Sequence[int] | None = None) -> list[Facts]:
    """The facts of each block of `voxels` that has any. Those of an array in memory are not kept."""
    if isinstance(voxels, Lazy):
        return [facts for _, facts in map_blocks(name, task, voxels.shape[:3], sides=sides).all_facts()]
    return [facts for _, facts in on_threads(name, task, tiles(whole_box(voxels.shape), sides)) if facts]


def _fill(task: Task, array: np.ndarray, box: Box) -> Facts:
    array[box], facts = task(box)
    return facts


def labels_of(name: str, task: Task, voxels: Any) -> tuple[Any, list[Facts]]:
    """A byte for each of `voxels`, in memory if they are, and the facts of each block that has any."""
    if isinstance(voxels, Lazy):
        blocks = map_blocks(name, task, voxels.shape[:3])
        return blocks, [facts for _, facts in blocks.all_facts()]
    array = np.empty(voxels.shape[:3], np.uint8)
    return array, [
        *filter(None, on_threads(name, partial(_fill, task, array), tiles(whole_box(array.shape))))
    ]


def slab_sides(shape: tuple[int, ...], axis: int = 0) -> list[int]:
    """Blocks of whole slices across `axis`."""
    sides = list(shape[:3])
    sides[axis] = max(1, 8 * block_options.get().side ** 3 * sides[axis] // math.prod(sides))
    return sides


def natural_sides(voxels: Any) -> list[int]:
    """Blocks of whole chunks, which read each chunk once: near to the usual ones, or else flat."""
    side, chunks = (
        block_options.get().side,
        np.minimum(getattr(voxels, "chunks", None) or 1, voxels.shape[:3]),
    )
    sides = chunks * -(-side // chunks)
    sides[0] = chunks[0] * np.clip(8 * side**3 // (chunks[0] * sides[1:].prod()), 1, sides[0] // chunks[0])
    return sides.tolist()


def _copy(source: Any, box: Box) -> tuple[Any, Facts]:
    return source[box], {}


def at_hand(voxels: Any) -> Any:
    """The same voxels, such that every worker can read any box of them at the cost of its size.

    A block with its margin would unpack each chunk of a file many times, and a stack's slices hundreds of
    times. So such a file is unpacked once, into blocks that suit its chunks.
    """
    place, in_memory = _place.get(), isinstance(voxels, np.ndarray)
    if not (place and place.scheduler if in_memory else voxels.chunks):
        return voxels
    folder = place.folder if place else Path(tempfile.gettempdir())
    kept = sum(file.stat().st_size for file in folder.glob(f"{_FOLDER_PREFIX}*/*"))
    free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    if voxels.nbytes > free + kept:
        raise TooLargeError(
            f"Working in blocks needs {voxels.nbytes / 1e9:,.1f} GB of disk in {folder}, "
            f"and {free / 1e9:,.1f} GB is free. Write the output to a larger disk."
        )
    task = partial(_copy, voxels)
    return map_blocks("unpack", task, voxels.shape, voxels.dtype, sides=natural_sides(voxels), here=in_memory)
