"""COLMAP models, text or binary, through pycolmap."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from volseg.camera import Camera, pinhole
from volseg.errors import InputError, import_extra
from volseg.io.atomic import protect_inputs
from volseg.io.cameras.frames import Calibration, Frame, admit, blaming, check_count
from volseg.io.text import read_text

_MAX_BYTES = 2**30  # The file of images lists every feature that was found in them.
_LENSES = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_FISHEYES = ("OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_FISHEYE", "FISHEYE")


def read_colmap(path: Path) -> Calibration:
    """`path` is the model's `cameras.bin` or `cameras.txt`."""
    pycolmap = import_extra("pycolmap", "colmap")
    with tempfile.TemporaryDirectory() as scratch:
        _copy_poses(path, Path(scratch))
        with blaming(path.parent, ValueError, IndexError, RuntimeError, MemoryError):
            model = pycolmap.Reconstruction(scratch)
            images = sorted(model.images.values(), key=lambda image: image.name)
            frames = [Frame(image.name, _camera(image, path)) for image in images if image.has_pose]
    return Calibration(frames)


def _copy_poses(path: Path, scratch: Path) -> None:
    """Make a model without the 3D points, which are often most of it, and which a typed model lacks."""
    binary = path.suffix.lower() == ".bin"
    files = {file.name.lower(): file for file in path.parent.iterdir()}
    protect_inputs(*files.values())
    for part in ("cameras", "images"):
        name = part + path.suffix.lower()
        if name not in files:
            raise InputError(f"{path.parent} has no {name}. A COLMAP model needs both cameras and images.")
        admit(files[name], _MAX_BYTES)
        if binary:
            with blaming(files[name]), files[name].open("rb") as stream:
                check_count(int.from_bytes(stream.read(8), "little"))
            shutil.copyfile(files[name], scratch / name)
        else:
            (scratch / name).write_text(read_text(files[name], max_bytes=_MAX_BYTES) + "\n\n", "utf-8")
    if not binary:
        for line in (scratch / "cameras.txt").read_text("utf-8").splitlines():
            if len(words := line.split()) > 4 and words[0].isdigit():
                _check_lens(words[1], path)
    (scratch / f"points3D{path.suffix.lower()}").write_bytes(bytes(8 if binary else 0))


def _check_lens(model: str, path: Path) -> None:
    if model not in _LENSES + _FISHEYES:
        raise InputError(
            f"{path} uses the lens model {model}, which volseg does not know. "
            "Run `colmap image_undistorter`, and give its output folder."
        )


def _camera(image: Any, path: Path) -> Camera:
    lens = image.camera
    _check_lens(lens.model.name, path)
    # COLMAP puts the first pixel's centre at 0.5.
    intrinsics = pinhole(
        lens.focal_length_x, lens.focal_length_y, lens.principal_point_x - 0.5, lens.principal_point_y - 0.5
    )
    distortion = [lens.params[index] for index in lens.extra_params_idxs()]
    pose = image.cam_from_world().matrix()
    return Camera(intrinsics, pose, lens.width, lens.height, distortion, lens.model.name in _FISHEYES)
