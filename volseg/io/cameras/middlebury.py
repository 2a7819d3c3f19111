"""Middlebury's `*_par.txt`: a count, then a line for each picture with its name, K, R and t."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from volseg.camera import Camera, rigid
from volseg.io.cameras.frames import (
    UNSIZED,
    Calibration,
    Frame,
    blaming,
    check_stated_count,
    read_rows,
    table_rows,
)


def read_middlebury(path: Path) -> Calibration:
    frames = []
    rows = table_rows(path, (21,), "a picture's name and 21 numbers: K, R and t")
    for position, row in enumerate(rows):
        with blaming(f"{path}, line {row.line}"):
            pose = rigid(row.numbers[9:18], row.numbers[18:])
            frames.append(
                Frame(row.label or position, Camera(np.reshape(row.numbers[:9], (3, 3)), pose, *UNSIZED))
            )
    for heading in read_rows(path)[: -len(rows)]:
        if not heading.label and len(heading.numbers) == 1 and heading.numbers[0].is_integer():
            check_stated_count(path, int(heading.numbers[0]), len(rows))
    return Calibration(frames, by_position=isinstance(frames[0].key, int))


def format_middlebury(cameras: Mapping[str, Camera]) -> str:
    """The file's text for pinhole cameras, by picture name."""
    lines = [str(len(cameras))]
    for name, camera in cameras.items():
        parts = camera.intrinsics, camera.rotation, camera.camera_from_world[:3, 3]
        lines.append(" ".join([name, *map(repr, np.concatenate(parts, axis=None).tolist())]))
    return "\n".join(lines) + "\n"
