"""The steps from a voxel to its neighbours, as callers list them and as the solver wants them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.network import MAX_WEIGHT
from volseg.cut.values import largest_weight
from volseg.errors import InputError
from volseg.grid import Box
from volseg.memory import require_memory


def checked_offsets(offsets: ArrayLike, dimensions: int) -> np.ndarray:
    """`offsets` as a (K, dimensions) integer array, with leading zeros added or dropped to fit."""
    complaint = "Offsets must be rows of whole numbers, such as [(0, 1), (1, 0)]."
    try:
        table = np.array(offsets, float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(complaint) from error
    if table.ndim != 2 or not np.isfinite(table).all() or (table % 1).any():
        raise InputError(complaint)
    table = np.pad(table.astype(np.int64), ((0, 0), (max(0, dimensions - table.shape[1]), 0)))
    if table[:, :-dimensions].any():
        raise InputError(
            f"The offsets step along more axes than the grid's {dimensions}. Give one step an axis."
        )
    return np.ascontiguousarray(table[:, -dimensions:])


def edge_ends(offset: np.ndarray, shape: tuple[int, ...]) -> tuple[Box, Box]:
    """The voxels whose neighbour at `offset` is on the grid, and those neighbours."""
    tails, heads = (
        tuple(slice(max(0, -step), max(0, size - step)) for step, size in zip(way, shape, strict=True))
        for way in (offset, -offset)
    )
    return tails, heads


def merge_offsets(offsets: np.ndarray, edges: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The same graph with one offset for each pair of opposite neighbours, and none of zero.

    `edges` holds the (K, ...) weights, and the reverse weights if they differ. Parallel edges add up.
    """
    lines = [max(tuple(offset), tuple(-offset)) for offset in offsets]
    distinct = sorted({line for line in lines if any(line)}) or lines[:1]
    if len(distinct) == len(offsets):
        return offsets, edges
    largest, shape = max(map(largest_weight, edges)), (len(edges), len(distinct), *edges[0].shape[1:])
    is_integer = all(array.dtype.kind != "f" for array in edges)
    # Sums stop at a weight that counts as uncuttable.
    most = min(largest * len(offsets), MAX_WEIGHT if is_integer else np.finfo(float).max)
    kind = np.min_scalar_type(2 * most) if is_integer else np.dtype(float)
    require_memory(
        math.prod(shape) * kind.itemsize, "Merging the offsets", "Give each pair of neighbours once."
    )
    merged = np.zeros(shape, kind)
    for k in np.flatnonzero(offsets.any(axis=1)):
        is_opposed = tuple(offsets[k]) != lines[k]
        tails, heads = edge_ends(offsets[k], shape[2:])
        for sums, given in zip(merged, edges[::-1] if is_opposed else edges, strict=True):
            total = sums[distinct.index(lines[k])][heads if is_opposed else tails]
            with np.errstate(over="ignore"):
                np.minimum(total + given[k][tails].astype(kind).clip(0, most), most, out=total)
    return np.array(distinct), list(merged)


def fold_first_axes(offsets: np.ndarray, edges: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The same graph on a grid whose first two axes are one. `edges` is as for `merge_offsets`."""
    shape = edges[0].shape[1:]
    require_memory(sum(array.nbytes for array in edges), "Folding the grid's axes", "Crop the grid.")
    folded = [np.zeros(array.shape, array.dtype) for array in edges]
    for k, offset in enumerate(offsets):
        inside, _ = edge_ends(offset, shape)
        for copy, given in zip(folded, edges, strict=True):
            copy[k][inside] = given[k][inside]
    steps = np.column_stack([offsets[:, 0] * shape[1] + offsets[:, 1], offsets[:, 2:]])
    return steps, [array.reshape(len(offsets), -1, *shape[2:]) for array in folded]
