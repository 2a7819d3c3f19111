"""Filling between the outlines of a large volume."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import Part, corner_of, uniform
from volseg.blocks.options import block_options
from volseg.blocks.pyramid import shrunk
from volseg.blocks.store import Facts, at_hand, facts_of
from volseg.energy.blocks import block_shape
from volseg.energy.result import Result
from volseg.errors import InputError, TooLargeError
from volseg.grid import Box, Grid, box_shape, widened
from volseg.segment.large import outlined, part_of, pasted, shrunk_to
from volseg.segment.outlines import fill_slices
from volseg.volume import LabelMap, Volume, revised

_MARGIN = 0.15  # Of the outlines' box. An object ends within a fifth of a gap, and bulges less.
_LEAST_MARGIN = 16  # Voxels.
_CELLS_PER_GAP = 3

Drawn = dict[int, list[np.ndarray]]  # For each label, the slices that it lies in along each axis.


def _occupied(outlines: Any, box: Box) -> tuple[None, Facts]:
    if uniform(outlines, box) == 0 or not (block := outlines[box]).any():
        return None, {}
    rows = []
    for value in np.flatnonzero(np.bincount(block[block != 0])):
        mask = block == value
        for axis, others in enumerate([(1, 2), (0, 2), (0, 1)]):
            rows += [(value, axis, at) for at in np.flatnonzero(mask.any(others)) + box[axis].start]
    return None, {"rows": rows}


def _keep_outlines(outlines: Any, drawn: Drawn, axis: int, labels: np.ndarray, box: Box, free: int) -> None:
    """A drawn slice is complete for its label, though another may still take the rest."""
    given, sections = outlines[box], np.moveaxis(labels, axis, 0)
    for at, section in enumerate(sections, box[axis].start):
        complete = [value for value, slices in drawn.items() if at in slices[axis]]
        if complete:
            section[np.isin(section, complete + [free] * (len(complete) == len(drawn)))] = 0
    np.copyto(labels, given, where=given != 0)


def _factors(grid: Grid, drawn: Drawn, axis: int) -> np.ndarray:
    """Outlines must stay apart, so the copy may be reduced less across them than within them."""
    limit, steps = (
        block_options.get().reduced,
        np.concatenate([np.diff(each[axis]) for each in drawn.values()]),
    )
    across = min(block_shape(grid, limit)[axis], max(1, steps[steps > 1].min() // _CELLS_PER_GAP))
    one_slice = grid.crop(tuple(slice(0, 1 if each == axis else None) for each in range(3)))
    factors = block_shape(one_slice, max(1, limit // -(-grid.shape[axis] // across)))
    factors[axis] = across
    return factors


def _reduced_outlines(
    outlines: Any, drawn: Drawn, axis: int, factors: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    small, within = np.zeros(shape, outlines.dtype), np.where(np.arange(3) == axis, 1, factors)
    for at in np.unique(np.concatenate([slices[axis] for slices in drawn.values()])).tolist():
        before, cell = (slice(None),) * axis, at // factors[axis]
        section = shrunk(outlines[*before, at : at + 1], within, True)
        np.copyto(small[*before, cell : cell + 1], section, where=section != 0)
    return small


def fill_in_blocks(volume: Volume, outlines: LabelMap, axis: int | None) -> Result:
    """As `fill_slices`."""
    grid, voxels = volume.grid, at_hand(outlines.voxels)
    if not (found := facts_of("survey", partial(_occupied, voxels), voxels)):
        raise InputError("There is nothing to fill: every voxel of the outlines is 0.")
    rows = np.unique(np.concatenate([facts["rows"] for facts in found]), axis=0)
    tight = tuple(
        slice(int(at.min()), int(at.max()) + 1) for at in (rows[rows[:, 1] == each, 2] for each in range(3))
    )
    box = widened(tight, _MARGIN * np.array(box_shape(tight)) + _LEAST_MARGIN, grid.shape)
    rows[:, 2] -= corner_of(box)[rows[:, 1]]
    drawn = {
        value: [rows[(rows[:, :2] == (value, each)).all(axis=1), 2] for each in range(3)]
        for value in np.unique(rows[:, 0]).tolist()
    }
    part, voxels = part_of(volume, box), Part(voxels, box)
    factors = np.ones(3, int)
    if math.prod(box_shape(box)) <= block_options.get().whole // 2:
        result = fill_slices(
            revised(part, array=part.voxels[:]), revised(outlines, array=voxels[:], grid=part.grid), axis=axis
        )
        labels = result.labels
    else:
        shares = [
            max(len(slices[each]) / (np.ptp(slices[each]) + 1) for slices in drawn.values())
            for each in range(3)
        ]
        axis = int(np.argmin(shares)) if axis is None else axis
        if shares[axis] > 0.5:
            raise TooLargeError(
                "In a large volume, every label must be drawn on slices across one axis, with gaps "
                "between them. Draw them so, or crop the volume with `volseg convert --crop`."
            )
        part, factors = revised(part, array=at_hand(part.voxels)), _factors(part.grid, drawn, axis)
        small = shrunk_to(part, factors)
        coarse = _reduced_outlines(voxels, drawn, axis, factors, small.grid.shape)
        result = fill_slices(small, revised(outlines, array=coarse, grid=small.grid), axis=axis)
        labels = outlined(part, small, result.labels, partial(_keep_outlines, voxels, drawn, axis))
    place = result.details["next_slice"]
    index = box[place["axis"]].start + int((place["index"] + 0.5) * factors[place["axis"]])
    return replace(result, labels=pasted(labels, box, grid), details={"next_slice": place | {"index": index}})
