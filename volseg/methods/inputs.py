"""Checks and conversions that the methods share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.progress import note
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

MAX_REGIONS = 255
SMALLER_IMAGE = "Crop or shrink the image."

_NOISE_PAIRS = 500_000
_LEAST_NOISE = 0.02  # Of the image's spread, so that smoothness still acts on a clean image.
_LARGEST_VALUE = 1e17  # Squares must fit in 32 bits.


def as_channels(image: Any) -> Volume:
    """`image` as finite float32 (z, y, x, channel)."""
    volume = Volume.of(image)
    require_memory(5 * volume.array.size, "Preparing the image", SMALLER_IMAGE)
    with np.errstate(over="ignore"):
        channels = np.ascontiguousarray(volume.channels, np.float32)
    if volume.array.dtype.kind == "f" and not max(channels.max(), -channels.min()) < _LARGEST_VALUE:
        usable = np.abs(channels) < _LARGEST_VALUE
        if not usable.any():
            raise InputError("Every voxel is NaN or infinite. Check how the image was made.")
        note("Voxels that are NaN or infinite are given the image's lowest value.")
        channels = np.where(usable, channels, channels[usable].min())
    return Volume(channels, volume.grid)


def _require_grid(name: str, given: Grid, grid: Grid) -> None:
    if not given.matches(grid):
        raise InputError(
            f"The {name} ({given}) and the image ({grid}) are on different grids. Resample one of them."
        )


def channels_on(grid: Grid, image: Any, name: str) -> np.ndarray:
    """The channels of a second image, which must lie on `grid`. A plain array needs only the shape."""
    volume = as_channels(image)
    if not (isinstance(image, np.ndarray) and volume.grid.shape == grid.shape):
        _require_grid(name, volume.grid, grid)
    return volume.array


def seeds_on(grid: Grid, seeds: Any) -> Seeds:
    marked = Seeds.of(seeds, grid)
    _require_grid("seeds", marked.grid, grid)
    return replace(marked, grid=grid)


def labels_on(grid: Grid, labels: Any, name: str) -> np.ndarray:
    placed = LabelMap.of(labels, grid)
    _require_grid(name, placed.grid, grid)
    return placed.array


def require_amount(name: str, value: float) -> None:
    if not 0 <= value < _LARGEST_VALUE:
        raise InputError(f"The {name} must be zero or a positive number, not {value}.")


def require_count(name: str, value: int, least: int = 2, most: int = MAX_REGIONS) -> None:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"The {name} must be a whole number from {least} to {most}, not {value}.")


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"The {name} must be one of {', '.join(choices)}; not {value}.")


def require_seed(random_seed: int) -> None:
    require_count("random seed", random_seed, 0, 2**32 - 1)


def sample_indices(count: int, size: int, random_seed: int = 0) -> np.ndarray:
    """At most `size` indices below `count`, in order: all of them, or a seeded draw."""
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(random_seed).integers(count, size=size))


def sample_rows(array: np.ndarray, size: int) -> np.ndarray:
    return array.take(sample_indices(len(array), size), axis=0)


def spread_of(channels: np.ndarray) -> float:
    """The root mean square distance of the voxels from their mean; 1 if they are all equal."""
    samples = sample_rows(channels.reshape(-1, channels.shape[-1]), _NOISE_PAIRS)
    return float(samples.var(axis=0, dtype=float).sum() ** 0.5) or 1.0


def noise_of(values: np.ndarray) -> float:
    """The standard deviation of the noise in a 3D array, from the differences of neighbours along x."""
    rows = values.reshape(-1, values.shape[-1])
    rows = sample_rows(rows, _NOISE_PAIRS // rows.shape[1] + 1)
    # Padding and saturated voxels have no noise to measure.
    measured = (rows > rows.min()) & (rows < rows.max())
    steps = np.abs(np.diff(rows))[measured[:, 1:] & measured[:, :-1]]
    noise = float(np.median(steps)) / (0.6745 * math.sqrt(2)) if steps.size else 0.0
    return max(noise, _LEAST_NOISE * spread_of(rows[..., None]))


def block_shape(grid: Grid, limit: int) -> np.ndarray:
    """The smallest block of voxels, near to a cube in space, of which the grid holds at most `limit`."""
    block, shape = np.ones(3, int), np.array(grid.shape)
    while np.prod(-(-shape // block)) > limit:
        sides = np.where(block < shape, block * grid.spacing, np.inf)
        block += sides <= 1.01 * sides.min()
    return block


def every(block: np.ndarray) -> tuple[slice, ...]:
    """Picks the first voxel of each block."""
    return tuple(slice(None, None, int(step)) for step in block)


def block_means(volume: Volume, block: np.ndarray) -> Volume:
    """A smaller volume that holds the mean of each block."""
    grid = volume.grid.crop(every(block))
    sums, counts = (
        np.zeros((*grid.shape, volume.array.shape[3]), np.float32),
        np.zeros(grid.shape, np.float32),
    )
    for corner in np.ndindex(*block):
        part = volume.array[tuple(map(slice, corner, volume.grid.shape, block))]
        reached = tuple(map(slice, part.shape[:3]))
        sums[reached] += part
        counts[reached] += 1
    return Volume(sums / counts[..., None], grid)


def enlarged(array: np.ndarray, block: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Repeats each element of a 3D array over its block, to fill `shape`."""
    for axis in (2, 1, 0):
        array = array.take((np.arange(shape[axis]) // block[axis]).astype(int), axis, mode="clip")
    return array
