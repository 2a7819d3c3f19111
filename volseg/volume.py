"""Intensities and labels, each with the grid that places it."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Grid

Colour = tuple[int, int, int]

MAX_LABEL = 65535
_MAX_PICTURE_CHANNELS = 4


def _is_sitk(data: Any) -> bool:
    return hasattr(data, "GetPixelIDValue")


def _sitk_voxels(image: Any) -> np.ndarray:
    import SimpleITK as sitk

    array = sitk.GetArrayFromImage(image)
    return array[None] if image.GetDimension() == 2 else array


@dataclass(frozen=True, eq=False)
class Volume:
    """A scan or picture. `array` is (z, y, x), or (z, y, x, channel) for colour and multi-channel data."""

    array: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.array.dtype.kind not in "biuf":
            raise InputError(f"Voxels must be real numbers, not {self.array.dtype}. Convert the image first.")
        if self.array.shape[:3] != self.grid.shape or self.array.ndim > 4:
            raise InputError(
                f"An array of shape {self.array.shape} does not fit a grid of shape {self.grid.shape}."
            )

    @classmethod
    def of(cls, data: Any, spacing: ArrayLike | None = None) -> "Volume":
        """A volume from a `Volume`, a SimpleITK image, or an array with `spacing` in its own axis order.

        An array is (y, x), (y, x, up to 4 channels), (z, y, x) or (z, y, x, channels).
        """
        if isinstance(data, Volume) or _is_sitk(data):
            if spacing is not None:
                raise InputError(
                    "This image has a spacing of its own. Give `spacing` with plain arrays only."
                )
            return data if isinstance(data, Volume) else cls(_sitk_voxels(data), Grid.from_sitk(data))
        array = np.asarray(data)
        if array.ndim not in (2, 3, 4):
            raise InputError(
                f"An image is an array of 2 to 4 axes, not {array.ndim}. Read files with read_volume."
            )
        steps = np.asarray(1.0 if spacing is None else spacing, float)
        if array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= _MAX_PICTURE_CHANNELS):
            array = array[None]
            steps = np.r_[1.0, steps] if steps.shape == (2,) else steps
        return cls(array, Grid.regular(array.shape[:3], steps))

    @property
    def channels(self) -> np.ndarray:
        """The voxels as (z, y, x, channel), whether or not there are several channels."""
        return self.array if self.array.ndim == 4 else self.array[..., None]

    def to_sitk(self) -> Any:
        return self.grid.to_sitk(self.array)


def _whole_labels(array: np.ndarray) -> np.ndarray:
    """`array` as uint8 or uint16."""
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.dtype.kind in "biuf" and array.min() >= 0 and (highest := array.max()) <= MAX_LABEL:
        labels = array.astype(np.uint8 if highest < 256 else np.uint16)
        if array.dtype.kind != "f" or np.array_equal(labels, array):
            return labels
    raise InputError(
        f"Labels must be whole numbers from 0 to {MAX_LABEL}. Is this a scan, not a label image?"
    )


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A label for each voxel, 0 for none. `names` and `colours` (RGB, 0-255) are keyed by label value."""

    array: np.ndarray
    grid: Grid
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, Colour] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise InputError(
                f"Labels of shape {self.array.shape} do not fit a grid of shape {self.grid.shape}."
            )
        object.__setattr__(self, "array", _whole_labels(self.array))

    @classmethod
    def of(cls, data: Any, grid: Grid | None = None) -> Self:
        """Labels from a `LabelMap`, a SimpleITK image, or a 2D or 3D array that lies on `grid`."""
        if isinstance(data, cls):
            return data
        if isinstance(data, LabelMap):
            return cls(data.array, data.grid, data.names, data.colours)
        if isinstance(data, Volume):
            return cls(data.array, data.grid)
        if _is_sitk(data):
            return cls(_sitk_voxels(data), Grid.from_sitk(data))
        array = np.asarray(data)
        array = array[None] if array.ndim == 2 else array
        return cls(array, grid or Grid.regular(array.shape))

    @property
    def counts(self) -> dict[int, int]:
        """The number of voxels of each label that is present, by increasing value."""
        totals = np.bincount(self.array[self.array != 0])
        return {int(value): int(totals[value]) for value in np.flatnonzero(totals)}

    def name_of(self, value: int) -> str:
        return self.names.get(value, f"label {value}")

    def colour_of(self, value: int) -> Colour:
        if value in self.colours:
            return self.colours[value]
        # Golden-ratio steps keep the hues of any run of values far apart.
        red, green, blue = colorsys.hsv_to_rgb((0.03 + 0.618034 * (value - 1)) % 1, 0.62, 0.96)
        return round(255 * red), round(255 * green), round(255 * blue)

    def to_sitk(self) -> Any:
        return self.grid.to_sitk(self.array)
