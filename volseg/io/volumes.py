"""Scans and pictures, from any format that volseg reads."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.formats import read_stored, write_stored
from volseg.io.inputs import input_path
from volseg.io.stored import Stored
from volseg.progress import note
from volseg.volume import Volume


def _grid(stored: Stored, path: Path, spacing: ArrayLike | None) -> Grid:
    if spacing is None:
        if not stored.measured and not stored.grid.is_picture:
            note(f"{path} holds no voxel size, so 1 mm is assumed. Give the true size with --spacing.")
        return stored.grid
    if stored.placed:
        raise InputError(f"{path} has a voxel size of its own. Leave out --spacing.")
    steps = np.asarray(spacing, float)
    return Grid.regular(stored.grid.shape, np.r_[1.0, steps] if steps.shape == (2,) else steps)


def read_volume(path, *, series=None, frame=None, spacing=None) -> Volume:
    if not isinstance(path, str | os.PathLike):
        parts = [read_volume(one, series=series, frame=frame, spacing=spacing) for one in path]
        if not all(part.grid.matches(parts[0].grid) for part in parts):
            raise InputError("The channels lie on different grids. Resample them to one.")
        return (
            parts[0]
            if len(parts) == 1
            else Volume(np.concatenate([p.channels for p in parts], axis=3), parts[0].grid)
        )
    source = input_path(path)
    stored = read_stored(source, frame)
    return Volume(stored.array, _grid(stored, source, spacing))


def write_volume(path: PathLike, volume: Any) -> None:
    """Write a `Volume`, SimpleITK image or array in the format that the name's ending gives."""
    image = Volume.of(volume)
    write_stored(path, Stored(image.array, image.grid))
