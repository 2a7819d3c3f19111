"""Checks and conversions that the methods share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.inputs import finite_channels, image_of
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.progress import note
from volseg.resample import resample_volume
from volseg.volume import LARGEST_VALUE, Volume

MAX_REGIONS = 255
SMALLER_IMAGE = "Crop or shrink the image."

_NOISE_PAIRS = 500_000


@dataclass(frozen=True, eq=False)
class Image(Volume):
    """Finite float32 (z, y, x, channel), and the voxels that had no data, if any."""

    missing: np.ndarray | None = None

    @classmethod
    def read(cls, image: Any, spacing: ArrayLike | None = None, *marks: Any) -> "Image":
        """From anything that `image_of` takes."""
        volume = image_of(image, spacing, *marks)
        require_memory(5 * volume.array.size, "Preparing the image", SMALLER_IMAGE)
        channels, missing = finite_channels(volume.channels)
        if missing is not None:
            if missing.all():
                raise InputError("Every voxel is NaN, infinite or padding. Check how the image was made.")
            note("Voxels with no data (NaN, infinity or padding) are left out.")
        return cls(channels, volume.grid, missing)

    def extended(self) -> "Image":
        """With the nearest data in place of the missing, which then make no edge or colour of their own."""
        if self.missing is None:
            return self
        from scipy.ndimage import distance_transform_edt

        require_memory(5 * self.array.size + 30 * self.grid.size, "Filling the padding", SMALLER_IMAGE)
        nearest = distance_transform_edt(self.missing, return_distances=False, return_indices=True)
        return replace(self, array=self.array[*nearest])

    def companion(self, image: Any, name: str) -> np.ndarray:
        """The channels of a second image, on this one's grid."""
        return Image.read(resample_volume(image, self.grid, name=name)).extended().array

    def labelled(self, labels: np.ndarray) -> np.ndarray:
        """`labels`, with 0 where there was no data."""
        return labels if self.missing is None else labels * ~self.missing


def require_amount(name: str, value: float) -> None:
    if not 0 <= value < LARGEST_VALUE:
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
    """The standard deviation of the noise in a 3D array, from the steps along its rows; 0 if it has none."""
    rows = np.atleast_1d(values.squeeze())
    rows = sample_rows(rows.reshape(-1, rows.shape[-1]), _NOISE_PAIRS // rows.shape[-1] + 1)
    # Padding and saturated voxels have no noise to measure.
    measured = (rows > rows.min()) & (rows < rows.max())
    steps = np.abs(np.diff(rows))[measured[:, 1:] & measured[:, :-1]]
    return float(np.median(steps)) / (0.6745 * math.sqrt(2)) if steps.size else 0.0
