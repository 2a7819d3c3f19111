"""Connected pieces and cavities. They are found among runs of voxels along x, which are few."""

from dataclasses import dataclass

import numpy as np

from volseg.compiled import kernel
from volseg.grid import Box, box_shape
from volseg.parallel import map_ranges


@kernel
def _count_runs(
    start: int,
    stop: int,
    array: np.ndarray,
    low: tuple,
    width: int,
    value: int,
    same: bool,
    counts: np.ndarray,
) -> None:
    label = array.dtype.type(value)
    for z in range(start, stop):
        for y in range(counts.shape[1]):
            line = array[low[0] + z, low[1] + y, low[2] : low[2] + width]
            following, changes = line[1:], np.int32(0)
            for x in range(width - 1):
                changes = np.int32(changes + ((line[x] == label) != (following[x] == label)))
            counts[z, y] = (changes + 1 + ((line[0] == label) == same)) // 2


@kernel
def _list_runs(
    start: int,
    stop: int,
    array: np.ndarray,
    low: tuple,
    shape: tuple,
    value: int,
    same: bool,
    first_run: np.ndarray,
    runs: np.ndarray,
) -> None:
    for row in range(start, stop):
        z, y = low[0] + row // shape[1], low[1] + row % shape[1]
        line, x, end = array[z, y], np.uint64(low[2]), np.uint64(low[2] + shape[2])
        for run in range(first_run[row], first_run[row + 1]):
            while (line[x] == value) != same:
                x += np.uint64(1)
            runs[run, 0], runs[run, 1], runs[run, 2] = z, y, x
            while x < end and (line[x] == value) == same:
                x += np.uint64(1)
            runs[run, 3] = x


@kernel
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _number_pieces(runs: np.ndarray, first_run: np.ndarray, height: int) -> np.ndarray:
    parents = np.arange(len(runs))
    for row in range(len(first_run) - 1):
        for earlier in (row - 1 if row % height else -1, row - height):
            if earlier < 0:
                continue
            here, there = first_run[row], first_run[earlier]
            while here < first_run[row + 1] and there < first_run[earlier + 1]:
                if runs[here, 2] < runs[there, 3] and runs[there, 2] < runs[here, 3]:
                    first, second = _root(parents, here), _root(parents, there)
                    parents[max(first, second)] = min(first, second)
                if runs[here, 3] < runs[there, 3]:
                    here += 1
                else:
                    there += 1
    count = 0
    for run in range(len(runs)):  # A parent comes before its children, so it has its number already.
        if parents[run] == run:
            parents[run], count = count, count + 1
        else:
            parents[run] = parents[parents[run]]
    return parents


@kernel
def _repaint(start: int, stop: int, array: np.ndarray, runs: np.ndarray, old: int, new: int) -> None:
    for run in range(start, stop):
        line = array[runs[run, 0], runs[run, 1], runs[run, 2] : runs[run, 3]]
        for x in range(len(line)):
            line[x] = new if line[x] == old else line[x]


@dataclass(frozen=True)
class Pieces:
    """Voxels joined through their faces. `runs[i]` (z, y, first x, end x) is in piece `numbers[i]`."""

    runs: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, value: int, box: Box | None = None, *, same: bool = True) -> "Pieces":
        """The pieces of `value` in a box of a contiguous array; or, if not `same`, of everything else."""
        box = box or tuple(slice(0, size) for size in array.shape)
        low, shape = tuple(along.start for along in box), box_shape(box)
        counts = np.empty(shape[:2], np.int64)
        map_ranges(_count_runs, shape[0], array, low, shape[2], value, same, counts)
        first_run = np.concatenate([[0], counts.cumsum()])
        runs = np.empty((first_run[-1], 4), np.int32)
        map_ranges(_list_runs, counts.size, array, low, shape, value, same, first_run, runs)
        return cls(runs, _number_pieces(runs, first_run, shape[1]))

    @classmethod
    def cavities(cls, array: np.ndarray, value: int, box: Box) -> "Pieces":
        """What the label `value`, which lies in `box`, seals off from the edge of the image."""
        rest = cls.of(array, value, box, same=False)
        z, y, first, end = rest.runs.T
        on_edge = (
            (first == box[2].start) | (end == box[2].stop) | (y == box[1].start) | (y == box[1].stop - 1)
        )
        if len(array) > 1:
            on_edge |= (z == box[0].start) | (z == box[0].stop - 1)
        return rest.only(~rest.holding(on_edge))

    def __len__(self) -> int:
        return int(self.numbers.max(initial=-1)) + 1

    @property
    def sizes(self) -> np.ndarray:
        """Each piece's number of voxels."""
        return np.bincount(self.numbers, self.runs[:, 3] - self.runs[:, 2])

    def holding(self, runs: np.ndarray) -> np.ndarray:
        """Whether each piece holds one of the runs that a mask picks."""
        return np.bincount(self.numbers[runs], minlength=len(self)) > 0

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """Whether each piece holds one of a few voxels (n, 3)."""
        found, (z, y, first, end) = np.zeros(len(self.runs), bool), self.runs.T
        for voxel in voxels:
            found |= (z == voxel[0]) & (y == voxel[1]) & (first <= voxel[2]) & (voxel[2] < end)
        return self.holding(found)

    def only(self, chosen: np.ndarray) -> "Pieces":
        """The pieces that a mask picks, numbered anew."""
        kept = chosen[self.numbers]
        return Pieces(self.runs[kept], (chosen.cumsum() - 1)[self.numbers[kept]])

    def repaint(self, array: np.ndarray, old: int, new: int) -> None:
        """Within these pieces, change the voxels of `array` that are `old` to `new`."""
        map_ranges(_repaint, len(self.runs), array, self.runs, old, new)
