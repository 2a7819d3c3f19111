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
from volseg.io.formats import PICTURE_SUFFIXES, measure, read_stored, write_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.stored import Stored, require_room, spaced_grid
from volseg.progress import note
from volseg.resample import is_sheared, resample_volume, skew, straightened
from volseg.volume import Volume

_NOTABLE_SKEW = 1e-4


def volume_in(stored: Stored, path: Path, spacing: ArrayLike | None) -> Volume:
    """What a file holds, as a scan with perpendicular axes."""
    volume = Volume(stored.array, spaced_grid(stored.grid, path, spacing))
    if stored.array.shape[3:] == (4,) and has_suffix(path, *PICTURE_SUFFIXES):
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
    """Read a scan or picture, in LPS millimetres and calibrated values.

    Parameters
    ----------
    path : str, path or sequence of them
        An image file, a folder of slices, or a DICOM file, folder or zip archive. Several become the
        channels of one volume, on the grid of the first. A dataset in an HDF5 file is "scan.h5/name".
    series : str or int, optional
        Which DICOM series, where there are several: its listed key, description, modality or UID.
    frame : int, optional
        Which volume of a 4D file, from 0.
    spacing : float or sequence of float, optional
        The voxel size (z, y, x) in mm, for a file that cannot place itself.

    Returns
    -------
    Volume
        Its array is (z, y, x), or (z, y, x, channel). A picture is one slice thick. A large volume stays in
        its file: see `Volume.is_lazy`.
    """
    names = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not names:
        raise InputError("No image was given. Name at least one file.")
    paths = [input_path(name, folder_too=True) for name in names]
    first, *others = (
        volume_in(read_stored(each, frame, series, as_stored=spacing is not None), each, spacing)
        for each in paths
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
    return measure(input_path(path, folder_too=True)).values


def write_volume(path: PathLike, volume: Any) -> None:
    """Write a scan or picture. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        Its ending gives the format: .nii.gz, .nii, .nrrd, .mha, .mhd, .tif, .zarr, .npy or .png.
    volume : Volume, SimpleITK.Image or array_like
        An array is taken as by `Volume.of`.
    """
    image = Volume.of(volume)
    write_stored(path, Stored(image.voxels, image.grid))
