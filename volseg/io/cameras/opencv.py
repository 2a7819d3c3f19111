"""OpenCV's XML and YAML storage: numbered 3x4 matrices, or the output of its calibration sample."""

import re
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from volseg.camera import Camera, rigid
from volseg.errors import InputError, TooLargeError
from volseg.io.cameras.frames import UNSIZED, Calibration, Frame, admit, check_count
from volseg.io.cameras.projections import calibration_of
from volseg.io.inputs import decoding
from volseg.io.text import read_text

_MAX_NESTING = 64


def read_opencv(path: Path) -> Calibration:
    import cv2

    admit(path)
    text = read_text(path).lstrip()
    _check_nesting(text)
    with decoding(path, "OpenCV XML or YAML"):
        storage = cv2.FileStorage()
        storage.open(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        names = storage.root().keys() if storage.root().isMap() else ()
        check_count(len(names))
        values = {name: value for name in names if (value := _value(storage.getNode(name))) is not None}
    if projections := {name: value for name, value in values.items() if value.shape == (3, 4)}:
        return calibration_of(projections)
    return _from_calibration({name.lower().replace("_", ""): value for name, value in values.items()})


def _check_nesting(text: str) -> None:
    """OpenCV's parser recurses, and would overflow the stack."""
    marks = re.findall(r"</|/>|<(?![?!])|[\[\]{}]", text)
    brackets = max(accumulate(1 if mark in "<[{" else -1 for mark in marks), default=0)
    yaml_blocks = max(
        len(re.findall(r":|-(?![\d.])", line)) + (len(line) - len(line.lstrip())) // 8
        for line in text.split("\n")
    )
    if max(brackets, 0 if text.startswith("<") else yaml_blocks) > _MAX_NESTING:
        raise TooLargeError(f"It is nested more than {_MAX_NESTING} deep, which no camera file is.")


def _value(node: Any) -> np.ndarray | None:
    if node.isInt() or node.isReal():
        return np.array(node.real())
    if not node.isMap() or not node.getNode("data").isSeq():
        return None
    rows, columns = (side.real() if side.isInt() else 0 for side in map(node.getNode, ("rows", "cols")))
    if not 0 < rows * columns <= node.getNode("data").size():
        raise InputError(
            f"The matrix {node.name()} needs whole numbers as rows and cols, and data to fill them."
        )
    return node.mat()


def _from_calibration(values: dict[str, np.ndarray]) -> Calibration:
    import cv2

    poses = values.get("extrinsicparameters", np.empty(0))
    if "cameramatrix" not in values or poses.shape[1:] != (6,):
        raise InputError(
            "It holds neither 3x4 projection matrices, nor camera_matrix with extrinsic_parameters "
            "(a rotation vector and a translation for each view)."
        )
    check_count(len(poses))
    sides = [values.get(name, np.zeros(())) for name in ("imagewidth", "imageheight")]
    width, height = map(int, sides) if all(side.ndim == 0 and 0 < side < 1e6 for side in sides) else UNSIZED
    lens, fisheye = values.get("distortioncoefficients", ()), bool(np.any(values.get("fisheyemodel", 0)))
    cameras = [
        Camera(
            values["cameramatrix"], rigid(cv2.Rodrigues(pose[:3])[0], pose[3:]), width, height, lens, fisheye
        )
        for pose in poses.astype(float)
    ]
    return Calibration([Frame(*entry) for entry in enumerate(cameras)], by_position=True)
