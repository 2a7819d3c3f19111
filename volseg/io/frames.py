"""The labels of every frame of a series, as one 4D file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.io import nifti
from volseg.io.atomic import PathLike
from volseg.io.inputs import has_suffix
from volseg.io.legend import legend_fields
from volseg.io.stored import Stored
from volseg.volume import LabelMap


def check_frames_path(path: PathLike) -> None:
    if not has_suffix(Path(path), ".nii", ".nii.gz"):
        raise InputError(f"{path} cannot hold the labels of several frames. End the name in .nii.gz.")


def write_frames(path: PathLike, frames: Sequence[LabelMap]) -> None:
    check_frames_path(path)
    array = np.moveaxis(np.stack([frame.array for frame in frames]), 0, -1)
    nifti.write(Path(path), Stored(array, frames[0].grid, legend_fields(frames[0])), as_frames=True)
