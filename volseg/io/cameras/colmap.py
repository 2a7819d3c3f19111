"""COLMAP models, text or binary.

pycolmap's reader cuts names at a space, fails on those that are not UTF-8, and runs past a truncated file.
"""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.camera import Camera, pinhole, rigid, rotation_of
from volseg.errors import InputError
from volseg.io.atomic import protect_inputs
from volseg.io.cameras.frames import Calibration, Frame, admit, blaming, check_count, check_stated_count
from volseg.io.inputs import decoding
from volseg.reconstruct.poses.photographs import Poses

_MAX_BYTES = 2**30  # The file of images lists every feature that was found in them.
_FEATURE_BYTES = 24
# Each lens model's number in binary files, and how many focal lengths and distortion terms it has.
_LENSES = {
    "SIMPLE_PINHOLE": (0, 1, 0),
    "PINHOLE": (1, 2, 0),
    "SIMPLE_RADIAL": (2, 1, 1),
    "RADIAL": (3, 1, 2),
    "OPENCV": (4, 2, 4),
    "OPENCV_FISHEYE": (5, 2, 4),
    "FULL_OPENCV": (6, 2, 8),
    "SIMPLE_RADIAL_FISHEYE": (8, 1, 1),
    "RADIAL_FISHEYE": (9, 1, 2),
    "SIMPLE_FISHEYE": (14, 1, 0),
    "FISHEYE": (15, 2, 0),
}

Lenses = dict[int, Camera]


def read_colmap(path: Path) -> Calibration:
    """`path` is the model's `cameras.bin` or `cameras.txt`."""
    files = {file.name.lower(): file for file in path.parent.iterdir()}
    protect_inputs(*files.values())
    suffix = path.suffix.lower()
    if (images := files.get(f"images{suffix}")) is None:
        raise InputError(f"{path.parent} has no images{suffix}. A COLMAP model needs cameras and images.")
    for file in (path, images):
        admit(file, _MAX_BYTES)
    is_binary = suffix == ".bin"
    with decoding(path, "COLMAP's list of cameras"):
        lenses = dict(_binary_lenses(path) if is_binary else _text_lenses(path))
    with blaming(images), decoding(images, "COLMAP's list of images"):
        frames = list((_binary_frames if is_binary else _text_frames)(images, lenses))
    return Calibration(sorted(frames, key=lambda frame: frame.key))


def format_colmap(poses: Poses) -> dict[str, str]:
    """The text of each file of a model, by its name. The lenses bend by k1 alone; the points are grey."""
    from scipy.spatial.transform import Rotation

    lenses: dict[str, int] = {}
    images, tracks = [], [list[str]() for _ in poses.points]
    for number, (name, camera) in enumerate(poses.cameras.items(), 1):
        (fx, _, cx), (_, fy, cy), _ = camera.intrinsics
        terms = _spelt([fx, fy, cx + 0.5, cy + 0.5, sum(camera.distortion), 0, 0, 0])
        lens = lenses.setdefault(f"OPENCV {camera.width} {camera.height} {terms}", len(lenses) + 1)
        turn = Rotation.from_matrix(camera.rotation).as_quat(scalar_first=True)
        features = []
        for index, (point, (x, y)) in enumerate(zip(*poses.sightings[name], strict=True)):
            features.append(f"{x + 0.5:.2f} {y + 0.5:.2f} {point + 1}")
            tracks[point].append(f"{number} {index}")
        pose = _spelt([*turn, *camera.camera_from_world[:3, 3]])
        images.append(f"{number} {pose} {lens} {name}\n{' '.join(features)}\n")
    return {
        "cameras.txt": "".join(f"{number} {lens}\n" for lens, number in lenses.items()),
        "images.txt": "".join(images),
        "points3D.txt": "".join(
            f"{number} {_spelt(point)} 128 128 128 -1 {' '.join(track)}\n"
            for number, (point, track) in enumerate(zip(poses.points, tracks, strict=True), 1)
            if track
        ),
    }


def _spelt(numbers: Sequence[float]) -> str:
    return " ".join(f"{number:.12g}" for number in numbers)


def _layout(model: str) -> tuple[int, int]:
    """How many focal lengths the model has, and how many parameters in all."""
    if model not in _LENSES:
        raise InputError(
            f"It uses the lens model {model}, which volseg does not know. "
            "Run `colmap image_undistorter`, and give its output folder."
        )
    _, focals, terms = _LENSES[model]
    return focals, focals + 2 + terms


def _lens(model: str, width: int, height: int, parameters: Sequence[float]) -> Camera:
    focals, count = _layout(model)
    if len(parameters) != count:
        raise InputError(f"{model} takes {count} numbers, not {len(parameters)}.")
    cx, cy, *distortion = parameters[focals:]
    # COLMAP puts the first pixel's centre at 0.5.
    intrinsics = pinhole(parameters[0], parameters[focals - 1], cx - 0.5, cy - 0.5)
    return Camera(intrinsics, np.eye(4), width, height, distortion, "FISHEYE" in model)


def _frame(name: str, pose: Sequence[float], lens: int, lenses: Lenses) -> Frame:
    if lens not in lenses:
        raise InputError(
            f"{name} has camera {lens}, which the list of cameras lacks. Export the model again."
        )
    rotation = rotation_of([*pose[1:4], pose[0]])
    return Frame(name, replace(lenses[lens], camera_from_world=rigid(rotation, pose[4:])))


def _binary_lenses(path: Path) -> Iterator[tuple[int, Camera]]:
    models = {number: model for model, (number, _, _) in _LENSES.items()}
    with path.open("rb") as stream:
        check_count(count := int.from_bytes(stream.read(8), "little"))
        for _ in range(count):
            lens, number, width, height = struct.unpack("<IiQQ", stream.read(24))
            _, length = _layout(model := models.get(number, f"number {number}"))
            yield lens, _lens(model, width, height, struct.unpack(f"<{length}d", stream.read(8 * length)))


def _binary_frames(path: Path, lenses: Lenses) -> Iterator[Frame]:
    with path.open("rb") as stream:
        check_count(count := int.from_bytes(stream.read(8), "little"))
        for _ in range(count):
            _, *pose, lens = struct.unpack("<I7dI", stream.read(64))
            start = stream.tell()
            name = stream.read(4096).partition(b"\0")[0]
            stream.seek(start + len(name) + 1)
            (features,) = struct.unpack("<Q", stream.read(8))
            if stream.seek(_FEATURE_BYTES * features, os.SEEK_CUR) > path.stat().st_size:
                raise EOFError("it ends early")
            yield _frame(name.decode(errors="surrogateescape"), pose, lens, lenses)


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each filled line, after its place. Names keep their bytes, as the file system's do."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
        for number, line in enumerate(stream, 1):
            if "\0" in line:
                raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
            if line.strip():
                yield f"{path}, line {number}", line.strip()


def _text_lenses(path: Path) -> Iterator[tuple[int, Camera]]:
    for place, line in _lines(path):
        if not line.startswith("#"):
            with blaming(place), decoding(place, "a camera's number, model, size and parameters"):
                lens, model, width, height, *numbers = line.split()
                yield int(lens), _lens(model.upper(), int(width), int(height), [*map(float, numbers)])


def _text_frames(path: Path, lenses: Lenses) -> Iterator[Frame]:
    stated, count = None, 0
    for place, line in _lines(path):
        if heading := re.match(r"# Number of images: (\d{1,9})", line):
            stated = int(heading[1])
        # The line of features after each pose holds triples. A typed model often lacks it.
        if line.startswith("#") or (re.fullmatch(r"[-+\d.eE\s]+", line) and len(line.split()) % 3 == 0):
            continue
        check_count(count := count + 1)
        with blaming(place), decoding(place, "an image's number, pose, camera and name"):
            _, *pose, lens, name = line.split(maxsplit=9)
            if len(pose) != 7:
                raise ValueError("too few numbers")
            yield _frame(name.strip('"'), [*map(float, pose)], int(lens), lenses)
    check_stated_count(path, stated or count, count)
