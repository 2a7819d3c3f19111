"""Where each label is, found in one pass however many labels there are."""

from typing import Any, NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.grid import Box, Grid
from volseg.parallel import map_ranges

_MANY_LABELS, _SMALL_ARRAY = 100, 50_000
_CHANGING_SHARE = 0.7  # Of the voxels that are not 0. In a scan, more differ from the next one.


class Extent(NamedTuple):
    voxels: int
    box: Box

    def is_cut_off(self, grid: Grid) -> bool:
        ends = [
            along.start == 0 or along.stop == size for along, size in zip(self.box, grid.shape, strict=True)
        ]
        return any(ends[int(grid.is_picture) :])


@kernel
def _scan(
    start: int, stop: int, labels: np.ndarray, counts: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> None:
    for z in range(start, stop):
        for y in range(labels.shape[1]):
            line = labels[z, y]
            occupied = line[0]
            for x in range(len(line)):  # This loop is vectorised, so empty lines cost next to nothing.
                occupied |= line[x]
            first = 0
            while occupied and first < len(line):
                value, end = line[first], first + 1
                while end < len(line) and line[end] == value:
                    end += 1
                counts[value] += end - first
                for axis, (low, high) in enumerate(((z, z + 1), (y, y + 1), (first, end))):
                    lows[value, axis] = min(lows[value, axis], low)
                    highs[value, axis] = max(highs[value, axis], high)
                first = end


def label_extents(labels: Any) -> dict[int, Extent]:
    """The size and box of each label in a 3D array of uint8 or uint16, by increasing value."""
    if not isinstance(labels, np.ndarray):
        from volseg.surface.large import survey

        return survey(labels)[0]
    labels = np.ascontiguousarray(labels)
    size = np.iinfo(labels.dtype).max + 1

    def scan(start: int, stop: int) -> tuple[np.ndarray, ...]:
        found = (
            np.zeros(size, np.int64),
            np.full((size, 3), max(labels.shape), np.int32),
            np.zeros((size, 3), np.int32),
        )
        _scan(start, stop, labels, *found)
        return found

    counts, lows, highs = zip(*map_ranges(scan, len(labels)), strict=True)
    count, low, high = np.sum(counts, axis=0), np.min(lows, axis=0), np.max(highs, axis=0)
    return {
        value: Extent(int(count[value]), tuple(map(slice, low[value].tolist(), high[value].tolist())))
        for value in np.flatnonzero(count).tolist()
        if value
    }


def refuse_scan(labels: np.ndarray, label_count: int) -> None:
    """Taken for labels, a scan has hundreds of objects as large as itself, and would take hours.

    A large volume is checked block by block, as its extents are found.
    """
    if label_count <= _MANY_LABELS or labels.size < _SMALL_ARRAY or not isinstance(labels, np.ndarray):
        return
    lines = labels[:: 1 + len(labels) // 16]
    if np.count_nonzero(lines[..., 1:] != lines[..., :-1]) > _CHANGING_SHARE * np.count_nonzero(lines):
        raise InputError(
            f"This looks like a scan, not labels: it has {label_count:,} values, which change from voxel "
            "to voxel. Segment it first, with `volseg segment`."
        )
