"""Poses with plain intrinsics: MVSNet's `cam.txt`, LLFF's `poses_bounds.npy` and TUM's trajectories."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.camera import Camera, pinhole, rigid, rotation_of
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
    table_rows,
)
from volseg.io.inputs import decoding
from volseg.progress import note


def read_mvsnet(path: Path) -> Calibration:
    frames = []
    for file in numbered_like(path):
        numbers = all_numbers(read_rows(file))
        with blaming(file):
            if not 25 <= len(numbers) <= 29:
                raise InputError(
                    f"It holds {len(numbers)} numbers, not a 4x4 extrinsic matrix, a 3x3 intrinsic one and a "
                    "depth range. Decimals take a point, not a comma."
                )
            camera = Camera(numbers[16:25].reshape(3, 3), numbers[:16].reshape(4, 4), *UNSIZED)
        frames.append(Frame(file.stem, camera, adapt=_undo_reduction))
    return Calibration(frames)


def _undo_reduction(camera: Camera) -> Camera:
    """MVSNet's training sets give intrinsics for depth maps a quarter of the pictures' size."""
    quartered = np.abs(camera.intrinsics[:2, 2] * 8 / (camera.width, camera.height) - 1).max() < 0.15
    if not quartered:
        return camera
    note("The MVSNet intrinsics are for a quarter of the pictures' size, and were scaled to fit.")
    return replace(camera, intrinsics=np.diag([4.0, 4.0, 1.0]) @ camera.intrinsics)


def read_llff(path: Path) -> Calibration:
    admit(path)
    with decoding(path, "a NumPy array of numbers"):
        table = np.lib.format.open_memmap(path, "r")
    if table.shape[1:] != (17,) or table.dtype.kind != "f" or not (np.abs(table) < 1e15).all():
        raise InputError(f"It must hold 17 finite numbers for each picture, not {table.dtype} {table.shape}.")
    check_count(len(table))
    frames = []
    for position, row in enumerate(np.array(table, float)):
        down, right, backward, centre, (height, width, focal) = row[:15].reshape(3, 5).T
        rotation = np.array([right, down, -backward])
        intrinsics = pinhole(focal, focal, (width - 1) / 2, (height - 1) / 2)
        with blaming(f"{path}, row {position}"):
            camera = Camera(intrinsics, rigid(rotation, -rotation @ centre), round(width), round(height))
        frames.append(Frame(position, camera))
    return Calibration(frames, by_position=True, as_text=True)


def read_tum(path: Path, intrinsics: np.ndarray | None) -> Calibration:
    rows = table_rows(path, (7, 8), "a picture's number or name, then tx ty tz qx qy qz qw")
    if intrinsics is None:
        raise InputError(
            "A TUM pose list holds no intrinsics. Give them, in pixels: --intrinsics FX,FY,CX,CY"
        )
    frames = []
    for row in rows:
        with blaming(f"{path}, line {row.line}"):
            if bool(row.label) != (len(row.numbers) == 7):
                raise InputError("It should hold a picture's number or name, then tx ty tz qx qy qz qw.")
            centre, quaternion = row.numbers[-7:-4], row.numbers[-4:]
            if not (np.abs(row.numbers) < 1e19).all():
                raise InputError("Its numbers must be finite.")
            rotation = rotation_of(quaternion).T
            camera = Camera(intrinsics, rigid(rotation, -rotation @ centre), *UNSIZED)
        stamp = row.numbers[0]
        frames.append(Frame(row.label or (int(stamp) if stamp.is_integer() else f"{stamp:.6f}"), camera))
    return Calibration(frames)
