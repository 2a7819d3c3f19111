"""Coarser copies of an array."""

from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import uniform
from volseg.blocks.store import Facts, map_blocks, natural_sides
from volseg.grid import Box


def shrunk(voxels: np.ndarray, factors: np.ndarray, are_labels: bool) -> np.ndarray:
    """A voxel for each block of `factors`: its mean, in the same type; or for labels, its middle one."""
    if (factors == 1).all():
        return voxels
    if np.any(beyond := [(0, -size % factor) for size, factor in zip(voxels.shape, factors, strict=False)]):
        voxels = np.pad(voxels, beyond + [(0, 0)] * (voxels.ndim - 3), "edge")
    if are_labels:
        return voxels[tuple(slice(factor // 2, None, factor) for factor in factors)]
    sums = voxels
    for axis, factor in enumerate(factors):
        first, *rest = (
            sums[(slice(None),) * axis + (slice(start, None, factor),)] for start in range(factor)
        )
        sums = first.astype(np.result_type(voxels.dtype, np.float32))
        for layer in rest:
            sums += layer
    means = sums / int(factors.prod())
    return (means if voxels.dtype.kind == "f" else np.rint(means)).astype(voxels.dtype)


def finer_box(box: Box, factors: np.ndarray, shape: tuple[int, ...]) -> Box:
    """The voxels of an array of `shape` that a box of its shrunk copy stands for."""
    parts = zip(box, factors.tolist(), shape, strict=False)
    return tuple(slice(part.start * by, min(part.stop * by, size)) for part, by, size in parts)


def _shrink(voxels: Any, factors: np.ndarray, are_labels: bool, box: Box) -> tuple[Any, Facts]:
    finer = finer_box(box, factors, voxels.shape)
    value = uniform(voxels, finer)
    return shrunk(voxels[finer], factors, are_labels) if value is None else value, {}


def reduced(voxels: Any, factors: np.ndarray, are_labels: bool = False) -> np.ndarray:
    """`shrunk`, for a large array."""
    shape, sides = (-(-np.array(sizes) // factors) for sizes in (voxels.shape[:3], natural_sides(voxels)))
    task = partial(_shrink, voxels, factors, are_labels)
    return map_blocks(
        "reduce", task, (*shape.tolist(), *voxels.shape[3:]), voxels.dtype, sides=sides.tolist()
    )[:]
