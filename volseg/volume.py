"""Intensities and labels, each with the grid that places it."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Box, Grid, Source

Colour = tuple[int, int, int]

MAX_LABEL = 65535
LARGEST_VALUE = 1e17  # Nothing measures more, and squares must fit in 32 bits. Beyond lies only padding.
_MAX_PICTURE_CHANNELS = 4
_ROUNDING = 0.05  # How far from a whole number any label may be stored.


def _is_sitk(data: Any) -> bool:
    return hasattr(data, "GetPixelIDValue")


def _sitk_voxels(image: Any) -> np.ndarray:
    import SimpleITK as sitk

    array = sitk.GetArrayFromImage(image)
    return array[None] if image.GetDimension() == 2 else array


def _is_colour_picture(shape: tuple[int, ...], steps: np.ndarray, like: Any) -> bool:
    """Whether three axes are (y, x, channel), as against (z, y, x)."""
    companion = () if like is None else like.GetSize()[::-1] if _is_sitk(like) else np.shape(like)
    if companion in (shape, shape[:2], (1, *shape[:2])):
        return companion != shape
    return shape[2] <= _MAX_PICTURE_CHANNELS and steps.shape != (3,)


@dataclass(frozen=True, eq=False, repr=False)
class _OnGrid:
    array: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if not isinstance(self.array, np.ndarray):
            vars(self)["_lazy"] = vars(self).pop("array")

    if not TYPE_CHECKING:  # Checkers would take any name for an attribute.

        def __getattr__(self, name: str) -> np.ndarray:
            """The `array` of a large volume is read when it is first asked for, if it fits in memory."""
            if name != "array" or "_lazy" not in vars(self):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return vars(self).setdefault("array", np.asarray(self._lazy))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.voxels.dtype}, {self.grid})"

    @property
    def voxels(self) -> Any:
        """`array`, or if `is_lazy` a stand-in with `shape` and `dtype`, whose slices read only their part."""
        return vars(self)["_lazy" if self.is_lazy else "array"]

    @property
    def is_lazy(self) -> bool:
        """Whether the voxels are still in their file, as a large volume's are until `array` is used."""
        return "array" not in vars(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    @property
    def source(self) -> Source:
        """The file that the grid was read from. Its `path` is `None` if there was none."""
        return self.grid.source

    def crop(self, box: Box) -> Self:
        """Cut out a part, which keeps its position and its source.

        Parameters
        ----------
        box : tuple of three slices
            Along z, y and x, as in ``np.s_[10:50, :, 20:80]``. Steps are allowed.

        Returns
        -------
        Volume, LabelMap or Seeds
            Of this type. Its array is a view of this one's. Of a large volume, only this part is read.
        """
        part = self.voxels.crop(box) if self.is_lazy else self.array[box]
        return replace(self, array=part, grid=self.grid.crop(box))

    def to_sitk(self) -> Any:
        """Copy the voxels and their placement.

        Returns
        -------
        SimpleITK.Image
            Always 3D. Channels are vector components.
        """
        return self.grid.to_sitk(self.array)


OnGrid = TypeVar("OnGrid", bound=_OnGrid)


def revised(value: OnGrid, **changes: Any) -> OnGrid:
    """As `dataclasses.replace`, which would read a large volume whole."""
    return replace(value, **{"array": value.voxels} | changes)


@dataclass(frozen=True, eq=False, repr=False)
class Volume(_OnGrid):
    """A scan or picture. ``np.asarray(volume)`` is its `array`.

    Parameters
    ----------
    array : ndarray of shape (z, y, x) or (z, y, x, channel)
        Real numbers. A picture is one slice thick.
    grid : Grid
        Where the voxels are.
    """

    def __post_init__(self) -> None:
        if self.array.dtype.kind not in "biuf":
            raise InputError(f"Voxels must be real numbers, not {self.array.dtype}. Convert the image first.")
        if self.array.shape[:3] != self.grid.shape or self.array.ndim > 4:
            raise InputError(
                f"An array of shape {self.array.shape} does not fit a grid of shape {self.grid.shape}."
            )
        super().__post_init__()

    @classmethod
    def of(
        cls, data: Any, spacing: ArrayLike | None = None, *, like: Any = None, channel_axis: int | None = None
    ) -> "Volume":
        """Take any image as a volume, without copying an array.

        Parameters
        ----------
        data : Volume, SimpleITK.Image or array_like
            An array is (y, x), (z, y, x), or either with a last axis of channels. Three axes are a colour
            picture if the last has up to 4 entries, unless another parameter says otherwise.
        spacing : float or sequence of float, optional
            An array's voxel size in mm, in its own axis order. Three numbers mean three axes of space.
        like : array_like, LabelMap or SimpleITK.Image, optional
            Seeds or a mask for `data`. Their shape tells which of its axes are space.
        channel_axis : int, optional
            The axis of an array that holds channels.

        Returns
        -------
        Volume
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
        if channel_axis is not None:
            if array.ndim == 2 or not -array.ndim <= channel_axis < array.ndim:
                raise InputError(f"An image of shape {array.shape} cannot have channel_axis={channel_axis}.")
            array = np.moveaxis(array, channel_axis, -1)
        if array.ndim == 2 or (
            array.ndim == 3 and (channel_axis is not None or _is_colour_picture(array.shape, steps, like))
        ):
            array = array[None]
            steps = np.r_[1.0, steps] if steps.shape == (2,) else steps
        return cls(array, Grid.regular(array.shape[:3], steps))

    @property
    def channels(self) -> np.ndarray:
        """The voxels as (z, y, x, channel), whether or not there are several channels."""
        return self.array if self.array.ndim == 4 else self.array[..., None]


def whole_labels(array: np.ndarray) -> np.ndarray | None:
    """A 3D array as uint8 or uint16, or `None` if its values are no labels."""
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.dtype.kind not in "biuf" or not (
        array.min() > -0.5 and (top := float(array.max())) <= MAX_LABEL
    ):
        return None
    dtype = np.uint8 if top < 255.5 else np.uint16
    if array.dtype.kind != "f":
        return array.astype(dtype)
    # A file that scales its labels to fill 8 bits moves each by up to half of one of its steps.
    tolerance = np.clip(top / 500, _ROUNDING, 0.45)
    labels = np.empty(array.shape, dtype)
    for target, plane in zip(labels, array, strict=True):
        target[...] = np.rint(plane)
        if np.abs(target - plane).max() > tolerance:
            return None
    return None if 0 < top < 0.5 else labels


def _as_labels(array: Any, dtype: Any = None) -> Any:
    """A large volume's values are checked as they are read."""
    if not isinstance(array, np.ndarray) and array.dtype not in (np.uint8, np.uint16):
        from volseg.blocks.lazy import Mapped

        return Mapped(array, partial(_as_labels, dtype=np.uint16))
    if (labels := whole_labels(array)) is None:
        raise InputError(
            f"Labels must be whole numbers from 0 to {MAX_LABEL}. Is this a scan, not a label image?"
        )
    return labels if dtype is None else labels.astype(dtype)


@dataclass(frozen=True, eq=False, repr=False)
class LabelMap(_OnGrid):
    """A label for each voxel. ``np.asarray(labels)`` is its `array`.

    Parameters
    ----------
    array : ndarray of shape (z, y, x)
        Whole numbers up to 65,535, and 0 for no label. They are kept as uint8 or uint16, and values that
        a file's scale factor has moved slightly are rounded.
    grid : Grid
        Where the voxels are.
    names : mapping of int to str, optional
        By label value.
    colours : mapping of int to (red, green, blue), optional
        By label value, from 0 to 255.
    """

    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, Colour] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise InputError(
                f"Labels of shape {self.array.shape} do not fit a grid of shape {self.grid.shape}."
            )
        object.__setattr__(self, "array", _as_labels(self.array))
        super().__post_init__()

    @classmethod
    def of(cls, data: Any, grid: Grid | None = None) -> Self:
        """Take any label image as this type, without moving it.

        Parameters
        ----------
        data : LabelMap, Volume, SimpleITK.Image or array_like
            An array is (z, y, x) or (y, x).
        grid : Grid, optional
            Where an array lies. By default its voxels are 1 mm, from the origin.

        Returns
        -------
        LabelMap
        """
        if isinstance(data, cls):
            return data
        if isinstance(data, LabelMap):
            return cls(data.voxels, data.grid, data.names, data.colours)
        if isinstance(data, Volume):
            return cls(data.voxels, data.grid)
        if _is_sitk(data):
            return cls(_sitk_voxels(data), Grid.from_sitk(data))
        array = np.asarray(data)
        array = array[None] if array.ndim == 2 else array
        return cls(array, grid or Grid.regular(array.shape))

    @property
    def counts(self) -> dict[int, int]:
        """The number of voxels of each label that is present, by increasing value."""
        if self.is_lazy:
            from volseg.blocks.survey import value_counts

            return value_counts(self.voxels)
        rows = self.array[self.array.max(axis=2) > 0]  # Most rows of strokes need no closer look.
        values = rows[rows != 0]
        # Runs are far fewer than voxels, and bincount would copy each voxel to 64 bits.
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])
        totals = np.bincount(values[starts], np.diff(starts, append=len(values)))
        return {int(value): int(totals[value]) for value in np.flatnonzero(totals)}

    def name_of(self, value: int) -> str:
        """The name of the label `value`, or "label 3" and the like if it has none."""
        return self.names.get(value, f"label {value}")

    def colour_of(self, value: int) -> Colour:
        """The red, green and blue (0 to 255) of the label `value`: its own, or one that suits its value."""
        if value in self.colours:
            return self.colours[value]
        # Golden-ratio steps keep the hues of any run of values far apart.
        red, green, blue = colorsys.hsv_to_rgb((0.03 + 0.618034 * (value - 1)) % 1, 0.62, 0.96)
        return round(255 * red), round(255 * green), round(255 * blue)
