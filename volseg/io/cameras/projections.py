"""3x4 projection matrices: PMVS and TUM text files, IDR's `cameras.npz`, and MATLAB arrays."""

import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.camera import Camera, nearest_to_lines
from volseg.errors import InputError
from volseg.io.cameras.frames import (
    UNSIZED,
    Calibration,
    Frame,
    admit,
    all_numbers,
    blaming,
    check_count,
    numbered_like,
    read_rows,
)
from volseg.io.inputs import decoding

_MAX_MAT_BYTES = 2**20  # It may be compressed a thousandfold.


def calibration_of(matrices: Mapping[str, np.ndarray], by_position: bool = False) -> Calibration:
    """Cameras for matrices of any sign, each under a name that pairs it with its picture."""
    check_count(len(matrices))
    frames = []
    for name, matrix in matrices.items():
        with blaming(name):
            frames.append(Frame(Path(name).stem, Camera.from_projection(matrix[:3], *UNSIZED)))
    if len(frames) > 1 and _look_away([frame.camera for frame in frames]):
        # A matrix does not say which side of its camera is the front: this world is left-handed.
        frames = [
            replace(frame, camera=replace(frame.camera, camera_from_world=-frame.camera.camera_from_world))
            for frame in frames
        ]
    return Calibration(frames, by_position)


def read_matrix_files(path: Path) -> Calibration:
    return calibration_of({file.name: _read_matrix(file) for file in numbered_like(path)})


def read_idr(path: Path) -> Calibration:
    admit(path)
    with decoding(path, "an archive of NumPy arrays"), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"world_mat_\d+\.npy", name)]
        check_count(len(names))
        if not names:
            raise InputError("It has no arrays named world_mat_0, world_mat_1 and so on.")
        names.sort(key=lambda name: (len(name), name))
        matrices = {name: _read_small_array(archive, name) for name in names}
    return calibration_of(matrices, by_position=names[-1] == f"world_mat_{len(names) - 1}.npy")


def read_matlab(path: Path) -> Calibration:
    """A cell array of matrices, a 3x4xN or Nx3x4 array, or matrices in numbered variables."""
    admit(path, _MAX_MAT_BYTES)
    if path.read_bytes().startswith(b"MATLAB 7.3"):
        raise InputError("It is of MATLAB's version 7.3, which volseg does not read. Save it with '-v7'.")
    program = Path(__file__).with_name("matlab_to_json.py")
    with decoding(path, "a MATLAB file of version 7 or earlier"):
        done = subprocess.run([sys.executable, "-P", program, path], capture_output=True, errors="replace")
        if done.returncode:
            raise ValueError(done.stderr or "the reader crashed")
    variables = {name: np.array(stack) for name, stack in json.loads(done.stdout).items() if stack}
    stacks = [name for name, stack in variables.items() if len(stack) > 1]
    if len(stacks) > 1:
        raise InputError(
            f"It holds several arrays of matrices: {', '.join(stacks)}. Save the projections alone."
        )
    if stacks:
        return calibration_of(
            {f"matrix {at}": matrix for at, matrix in enumerate(variables[stacks[0]])}, by_position=True
        )
    if not variables:
        raise InputError("It holds no 3x4 matrices. Save them as a cell array, or as a 3x4xN array.")
    return calibration_of({name: stack[0] for name, stack in variables.items()})


def _read_small_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The header is checked first, since NumPy allocates whatever it claims."""
    with archive.open(name) as stream:
        short = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if shape not in ((3, 4), (4, 4)) or dtype.kind not in "fiu":
            raise InputError(f"{name} must be a 4x4 matrix of numbers, not {dtype} {shape}.")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _read_matrix(path: Path) -> np.ndarray:
    rows = read_rows(path)
    for row in rows:
        if row.label.upper() in ("CONTOUR2", "CONTOUR3"):
            raise InputError(f"{path} is of PMVS's kind {row.label}. Only CONTOUR files hold a 3x4 matrix.")
    numbers = all_numbers(rows)
    if len(numbers) != 12:
        raise InputError(
            f"{path} holds {len(numbers)} numbers, not the 12 of a 3x4 matrix. "
            "Decimals take a point, not a comma."
        )
    return numbers.reshape(3, 4)


def _look_away(cameras: list[Camera]) -> bool:
    centres, axes = np.array([(camera.centre, camera.rotation[2]) for camera in cameras]).transpose(1, 0, 2)
    meeting = nearest_to_lines(centres, axes)
    return bool(np.median([camera.depth(meeting) for camera in cameras]) < 0)
