"""The one way that methods take an image, and the seeds and masks that go with it."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from volseg.grid import Grid
from volseg.parallel import map_ranges
from volseg.resample import resample_labels
from volseg.volume import LARGEST_VALUE, LabelMap, Volume

Labels = TypeVar("Labels", bound=LabelMap)


def image_of(image: Any, spacing: ArrayLike | None = None, *marks: Any) -> Volume:
    """An image as a `Volume`, whatever form it came in.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array as `Volume.of` reads it.
    spacing
        The voxel size of a plain array, in its axis order.
    *marks
        The seeds and masks that came with it, or `None`. The first tells which axes of an array are space.

    Returns
    -------
    Volume
        It shares the voxels of an array.
    """
    return Volume.of(image, spacing, like=next((mark for mark in marks if mark is not None), None))


def placed(kind: type[Labels], marks: Any, grid: Grid) -> Labels:
    """Seeds or labels on an image's grid.

    Parameters
    ----------
    kind
        `Seeds`, whose thin strokes survive a coarser grid, or `LabelMap`.
    marks
        Either of those or a SimpleITK image, on any grid; or an array of the grid's shape.
    grid
        The image's.

    Returns
    -------
    Seeds or LabelMap
        Moved there by position in space, with their names and colours.
    """
    name = "the mask" if kind is LabelMap else "the seed image"
    return resample_labels(kind.of(marks, grid), grid, name=name)


def has_data(values: np.ndarray) -> np.ndarray:
    """Where values are measurements, and not NaN, infinity or padding near the ends of a float's range.

    Parameters
    ----------
    values
        Of any shape and type.

    Returns
    -------
    ndarray
        Booleans of that shape.
    """
    return np.abs(values) < np.float32(LARGEST_VALUE)


def finite_channels(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """An image that can be computed with. What has no data becomes as dark as anything that has.

    Parameters
    ----------
    channels
        (z, y, x, channel), of any type and layout.

    Returns
    -------
    image : ndarray
        Contiguous, finite float32. It is `channels` itself if that needed no change.
    missing : ndarray or None
        (z, y, x) booleans, set where any channel had no data; `None` if there is no such voxel.
    """
    is_ready = channels.dtype == np.float32 and channels.flags.carray
    image = channels if is_ready else np.empty(channels.shape, np.float32)

    def convert(start: int, stop: int) -> bool:
        part = image[start:stop]
        if not is_ready:
            with np.errstate(over="ignore"):
                np.copyto(part, channels[start:stop], "unsafe")
        return channels.dtype.kind != "f" or bool(has_data(np.array([part.min(), part.max()])).all())

    if all(map_ranges(convert, len(image))):
        return image, None
    known = has_data(image)
    darkest = np.nan_to_num(image.min(axis=(0, 1, 2), where=known, initial=np.inf), posinf=0)
    return np.where(known, image, darkest), np.asarray(~known.all(axis=3))
