"""COLMAP models, text or binary, through pycolmap."""

import re
import tempfile
from pathlib import Path
from typing import Any

from volseg.camera import Camera, pinhole
from volseg.errors import InputError, import_extra
from volseg.io.atomic import protect_inputs
from volseg.io.cameras.frames import Calibration, Frame, admit, blaming, check_count
from volseg.io.inputs import decoding
from volseg.io.text import read_text

_MAX_BYTES = 2**30  # The file of images lists every feature that was found in them.
_CAMERA_BYTES, _POSE_BYTES, _FEATURE_BYTES = 24, 64, 24
_LENSES = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_FISHEYES = ("OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_FISHEYE", "FISHEYE")


def read_colmap(path: Path) -> Calibration:
    """`path` is the model's `cameras.bin` or `cameras.txt`."""
    pycolmap = import_extra("pycolmap", "colmap")
    with tempfile.TemporaryDirectory() as scratch:
        _copy_poses(path, Path(scratch))
        with decoding(path.parent, "a COLMAP model"):
            model = pycolmap.Reconstruction(scratch)
            images = sorted(model.images.values(), key=lambda image: image.name)
            frames = [Frame(image.name, _camera(image)) for image in images if image.has_pose]
    return Calibration(frames)


def _copy_poses(path: Path, scratch: Path) -> None:
    """Make a model without the 3D points, which are often most of it, and which a typed model lacks."""
    suffix = path.suffix.lower()
    files = {file.name.lower(): file for file in path.parent.iterdir()}
    protect_inputs(*files.values())
    for name in (f"cameras{suffix}", f"images{suffix}"):
        if name not in files:
            raise InputError(f"{path.parent} has no {name}. A COLMAP model needs both cameras and images.")
        admit(files[name], _MAX_BYTES)
        with blaming(files[name]):
            checked = _checked_binary if suffix == ".bin" else _checked_text
            (scratch / name).write_bytes(checked(files[name]))
    (scratch / f"points3D{suffix}").write_bytes(bytes(8 if suffix == ".bin" else 0))


def _checked_text(path: Path) -> bytes:
    text = read_text(path, max_bytes=_MAX_BYTES).replace("\t", " ")
    if path.stem.lower() == "cameras":
        for model in re.findall(r"^ *\d+ +(\w+)", text, re.MULTILINE):
            _check_lens(model, path)
    return re.sub("  +", " ", text).encode() + b"\n\n"


def _checked_binary(path: Path) -> bytes:
    """pycolmap reads on past the end of a truncated file, for as long as the counts in it say."""
    import pycolmap

    data = path.read_bytes()
    check_count(count := int.from_bytes(data[:8], "little"))
    end = 8
    for _ in range(count):
        if path.stem.lower() == "cameras":
            with decoding(path, "a list of known lens models"):
                model = pycolmap.CameraModelId(int.from_bytes(data[end + 4 : end + 8], "little"))
                _check_lens(model.name, path)
                end += _CAMERA_BYTES + 8 * len(
                    pycolmap.Camera(model=model.name, params=[]).params_info.split(",")
                )
        else:
            name_end = data.find(b"\0", end + _POSE_BYTES) + 1 or len(data)
            end = name_end + 8 + _FEATURE_BYTES * int.from_bytes(data[name_end : name_end + 8], "little")
        if end > len(data):
            raise InputError(f"{path} is truncated or damaged. Copy or export the model again.")
    return data


def _check_lens(model: str, path: Path) -> None:
    if model not in _LENSES + _FISHEYES:
        raise InputError(
            f"{path} uses the lens model {model}, which volseg does not know. "
            "Run `colmap image_undistorter`, and give its output folder."
        )


def _camera(image: Any) -> Camera:
    lens = image.camera
    # COLMAP puts the first pixel's centre at 0.5.
    intrinsics = pinhole(
        lens.focal_length_x, lens.focal_length_y, lens.principal_point_x - 0.5, lens.principal_point_y - 0.5
    )
    distortion = [lens.params[index] for index in lens.extra_params_idxs()]
    pose = image.cam_from_world().matrix()
    return Camera(intrinsics, pose, lens.width, lens.height, distortion, lens.model.name in _FISHEYES)
