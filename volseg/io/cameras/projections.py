"""3x4 projection matrices: PMVS and TUM text files, IDR's `cameras.npz`, and MATLAB arrays."""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.camera import Camera, nearest_to_lines
from volseg.errors import InputError, TooLargeError
from volseg.io.cameras.frames import (
    MAX_FRAMES,
    UNSIZED,
    Calibration,
    Frame,
    admit,
    all_numbers,
    blaming,
    check_count,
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
            frames.append(Frame(Path(name).stem, Camera.from_projection(_top_rows(matrix), *UNSIZED)))
    if len(frames) > 1 and _look_away([frame.camera for frame in frames]):
        # A matrix does not say which side of its camera is the front: this world is left-handed.
        frames = [
            replace(frame, camera=replace(frame.camera, camera_from_world=-frame.camera.camera_from_world))
            for frame in frames
        ]
    return Calibration(frames, by_position)


def read_matrix_files(path: Path) -> Calibration:
    """`path`, and the files beside it whose names differ only in their numbers."""
    return calibration_of({file.name: _read_matrix(file) for file in numbered_like(path)})


def numbered_like(path: Path) -> list[Path]:
    def pattern(file: Path) -> str:
        return re.sub(r"[0-9]+", "0", file.name.lower())

    files = sorted(file for file in path.parent.iterdir() if pattern(file) == pattern(path))
    check_count(len(files))
    return files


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
    from scipy.io import loadmat, whosmat

    admit(path, _MAX_MAT_BYTES)
    with decoding(path, "a MATLAB file of version 7 or earlier"):
        if any(np.prod(shape, dtype=float) > 16 * MAX_FRAMES for _, shape, _ in whosmat(path)):
            raise TooLargeError("It holds a large array. Save the projection matrices alone.")
        variables = {name: value for name, value in loadmat(path).items() if not name.startswith("__")}
    stacks = {name: stack for name, value in variables.items() if len(stack := _matrices_in(value)) > 1}
    if len(stacks) > 1:
        raise InputError(
            f"{path} holds several arrays of matrices: {', '.join(stacks)}. Save the projections alone."
        )
    for name, stack in stacks.items():
        return calibration_of({f"{name} {at}": matrix for at, matrix in enumerate(stack)}, by_position=True)
    if singles := {name: value for name, value in variables.items() if np.shape(value) == (3, 4)}:
        return calibration_of(singles)
    raise InputError(f"{path} holds no 3x4 matrices. Save them as a cell array, or as a 3x4xN array.")


def _matrices_in(value: np.ndarray) -> list[np.ndarray]:
    if value.dtype == object:
        return list(value.ravel()) if all(np.shape(cell) == (3, 4) for cell in value.ravel()) else []
    if value.ndim == 3 and value.shape[:2] == (3, 4):
        return list(np.moveaxis(value, 2, 0))
    return list(value) if value.shape[1:] == (3, 4) else []


def _read_small_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The header is checked first, since NumPy allocates whatever it claims."""
    with archive.open(name) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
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
            f"{path} holds {len(numbers)} numbers, not the 12 of a 3x4 matrix. Decimals take a point, not a comma."
        )
    return numbers.reshape(3, 4)


def _top_rows(matrix: np.ndarray) -> np.ndarray:
    if matrix.dtype.kind not in "fiu":
        raise InputError(f"It must hold real numbers, not {matrix.dtype}.")
    return matrix[:3]


def _look_away(cameras: list[Camera]) -> bool:
    centres, axes = np.array([(camera.centre, camera.rotation[2]) for camera in cameras]).transpose(1, 0, 2)
    meeting = nearest_to_lines(centres, axes)
    return bool(np.median([camera.depth(meeting) for camera in cameras]) < 0)
