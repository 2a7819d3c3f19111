"""Scans and pictures, from any format that volseg reads."""

import os
from collections.abc import Sequence
from itertools import repeat
from math import asin, degrees
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.formats import PICTURE_SUFFIXES, is_image_file, measure, read_stored, write_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.slices import read_slice_files, slice_files
from volseg.io.stored import Stored, choose_frame, require_room, spaced_grid
from volseg.progress import note
from volseg.resample import is_sheared, resample_volume, skew, straightened
from volseg.volume import Volume

_NOTABLE_SKEW = 1e-4


def _read_stored(path: Path, series: str | int | None, frame: int | None, has_spacing: bool) -> Stored:
    files = slice_files(path) if path.is_dir() else []
    if files or is_image_file(path):
        if series is not None:
            raise InputError(f"{path} is not DICOM, so it has no series. Leave out --series.")
        if not files:
            return read_stored(path, frame)
        choose_frame(path, 1, frame)
        return read_slice_files(files)
    from volseg.io.dicom.series import read_series

    if frame:
        raise InputError(
            f"{path} is read as DICOM, whose phases and echoes are chosen with --series, not --frame."
        )
    return read_series(path, series, as_stored=has_spacing)


def volume_in(stored: Stored, path: Path, spacing: ArrayLike | None) -> Volume:
    """What a file holds, as a scan with perpendicular axes."""
    volume = Volume(stored.array, spaced_grid(stored, path, spacing))
    if volume.array.shape[3:] == (4,) and has_suffix(path, *PICTURE_SUFFIXES):
        return Volume(np.ascontiguousarray(volume.array[..., :3]), volume.grid)  # Opacity is no colour.
    if not is_sheared(volume.grid):
        if skew(volume.grid) > _NOTABLE_SKEW:
            note(
                f"The axes of {path} are skewed by {degrees(skew(volume.grid)):.2g} degrees, and are kept so."
            )
        return volume
    note(
        f"The axes of {path} are sheared by {degrees(asin(skew(volume.grid))):.1f} degrees, as after a "
        "gantry tilt. It was resampled to perpendicular axes, with everything in its true position."
    )
    return resample_volume(volume, straightened(volume.grid))


def _as_channel(volume: Volume, grid: Grid, path: Path) -> np.ndarray:
    moved = resample_volume(volume, grid, name=path)
    if moved.array is not volume.array:
        note(f"{path} ({volume.grid}) was moved by position to the first image's grid.")
    return moved.channels


def read_volume(
    path: PathLike | Sequence[PathLike],
    *,
    series: str | int | None = None,
    frame: int | None = None,
    spacing: ArrayLike | None = None,
) -> Volume:
    """Read a scan or picture: an image file, or a DICOM file, folder or zip archive.

    Several paths become the channels of one volume, on the grid of the first. `series` chooses among DICOM
    series, and `frame` among the volumes of a 4D file. `spacing` (z, y, x, in mm) is for files without one.
    """
    names = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not names:
        raise InputError("No image was given. Name at least one file.")
    paths = [input_path(name, folder_too=True) for name in names]
    first, *others = (
        volume_in(_read_stored(each, series, frame, spacing is not None), each, spacing) for each in paths
    )
    if not others:
        return first
    channels = [first.channels, *map(_as_channel, others, repeat(first.grid), paths[1:])]
    itemsize = np.result_type(*channels).itemsize
    require_room(
        "The images together", (sum(each.shape[3] for each in channels), *first.grid.shape), itemsize
    )
    return Volume(np.concatenate(channels, axis=3), first.grid)


def value_count(path: PathLike) -> int:
    """Voxels times channels in one frame, from headers alone. Of several DICOM series, the largest counts."""
    source = input_path(path, folder_too=True)
    if is_image_file(source):
        return measure(source).values
    if source.is_dir() and (files := slice_files(source)):
        return len(files) * measure(files[0]).values
    from volseg.io.dicom.series import largest_series

    return largest_series(source)


def write_volume(path: PathLike, volume: Any) -> None:
    """Write a `Volume`, SimpleITK image or array in the format that the name's ending gives."""
    image = Volume.of(volume)
    write_stored(path, Stored(image.array, image.grid))
