"""Cameras in JSON: `transforms.json` of NeRF, instant-ngp and nerfstudio, and volseg's `turntable.json`."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from volseg.camera import Camera, flip_opengl, pinhole, rigid
from volseg.errors import InputError
from volseg.io.cameras.frames import MAX_FRAMES, UNSIZED, Calibration, Frame, admit, blaming
from volseg.io.text import read_json
from volseg.progress import note

Document = TypeVar("Document", bound=BaseModel)
Number = Annotated[float, Field(gt=-1e15, lt=1e15)]
Positive = Annotated[float, Field(gt=1e-6, lt=1e9)]
Angle = Annotated[float, Field(gt=1e-6, lt=math.pi)]
Vector = tuple[Number, Number, Number]
Pose = Annotated[list[tuple[Number, Number, Number, Number]], Field(min_length=3, max_length=4)]

_FOCAL_KEYS = ("fl_x", "fl_y", "camera_angle_x", "camera_angle_y")
_DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")  # In nerfstudio's order.
_UNKNOWN_LENSES = ("latlong", "equirectangular", "orthographic", "ftheta_p0", "ftheta_p1", "k5", "k6")


class _Lens(BaseModel):
    camera_model: Literal[
        "OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"
    ] = "OPENCV"
    is_fisheye: bool = False
    camera_angle_x: Angle | None = None
    camera_angle_y: Angle | None = None
    fl_x: Positive | None = None
    fl_y: Positive | None = None
    cx: Number | None = None
    cy: Number | None = None
    w: Positive | None = None
    h: Positive | None = None
    k1: Number = 0
    k2: Number = 0
    k3: Number = 0
    k4: Number = 0
    p1: Number = 0
    p2: Number = 0

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, keys: Any) -> Any:
        """Put nerfstudio's and instant-ngp's other spellings in terms of the fields above."""
        if not isinstance(keys, dict):
            return keys
        if unknown := next((key for key in _UNKNOWN_LENSES if keys.get(key)), None):
            raise ValueError(f"volseg does not know lenses with {unknown}. Make perspective pictures first")
        terms = keys.get("distortion_params") or []
        if not isinstance(terms, list) or any(terms[len(_DISTORTION_KEYS) :]):
            raise ValueError(f"distortion_params must be a list of {', '.join(_DISTORTION_KEYS)}")
        degrees = {f"camera_angle_{axis}": keys.get(f"{axis}_fov") for axis in "xy"}
        angles = {key: fov / 180 * math.pi for key, fov in degrees.items() if isinstance(fov, int | float)}
        return keys | angles | dict(zip(_DISTORTION_KEYS, terms, strict=False))


class _Shot(_Lens):
    file_path: str
    mask_path: str | None = None
    transform_matrix: Pose


class _Transforms(_Lens):
    frames: list[_Shot] = Field(max_length=MAX_FRAMES)
    applied_transform: Pose | None = None
    applied_scale: Positive = 1


class _Turntable(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    intrinsics: tuple[Vector, Vector, Vector]
    distortion: list[Number] = []
    camera_from_world: Pose = [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0)]
    axis: Vector
    axis_point: Vector = (0, 0, 0)
    angles: list[Number] | dict[str, Number] = Field(max_length=MAX_FRAMES)


def read_transforms(path: Path) -> Calibration:
    document = _read_document(path, _Transforms)
    world_from_original = np.eye(4)
    if document.applied_transform is not None:
        world_from_original[:3] = document.applied_transform[:3]
        note(f"The applied_transform of {path.name} is undone: the result is in COLMAP's original frame.")
    frames = []
    for shot in document.frames:
        with blaming(f"{path}, frame {shot.file_path}"):
            own = shot.model_dump(exclude_unset=True)
            if own.keys() & {"fl_x", "camera_angle_x"}:
                own = dict.fromkeys(_FOCAL_KEYS) | own
            lens = document.model_copy(update=own)
            world_from_opengl = np.array(shot.transform_matrix) / (1, 1, 1, document.applied_scale)
            pose = _opencv_pose(world_from_opengl) @ world_from_original
            frames.append(Frame(shot.file_path, _camera(lens, pose), shot.mask_path, partial(_focus, lens)))
    return Calibration(frames)


def read_turntable(path: Path) -> Calibration:
    import cv2

    table = _read_document(path, _Turntable)
    if (length := np.linalg.norm(table.axis)) < 1e-12:
        raise InputError("The axis must be a direction, not 0, 0, 0.")
    fixed = Camera(np.array(table.intrinsics), np.array(table.camera_from_world), *UNSIZED, table.distortion)
    frames = []
    for key, degrees in table.angles.items() if isinstance(table.angles, dict) else enumerate(table.angles):
        rotation = cv2.Rodrigues(np.multiply(table.axis, math.radians(degrees) / length))[0]
        world_from_object = rigid(rotation, table.axis_point - rotation @ table.axis_point)
        frames.append(
            Frame(key, replace(fixed, camera_from_world=fixed.camera_from_world @ world_from_object))
        )
    return Calibration(frames, by_position=isinstance(table.angles, list))


def _opencv_pose(world_from_opengl: np.ndarray) -> np.ndarray:
    axes, centre = world_from_opengl[:3, :3], world_from_opengl[:3, 3]
    # Blender's cameras may be scaled.
    rotation = np.linalg.pinv(axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-30))
    return flip_opengl(rigid(rotation, -rotation @ centre))


def _read_document(path: Path, model: type[Document]) -> Document:
    admit(path)
    try:
        return model.model_validate(read_json(path))
    except ValidationError as error:
        first = error.errors()[0]
        found = f", not {first['input']!r:.40}" if isinstance(first["input"], str | int | float) else ""
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(
            f"{path}, at {place}: {first['msg'].removeprefix('Value error, ')}{found}."
        ) from error


def _camera(lens: _Lens, pose: np.ndarray) -> Camera:
    fisheye = lens.is_fisheye or lens.camera_model == "OPENCV_FISHEYE"
    if (lens.p1 or lens.p2) if fisheye else lens.k4:
        raise InputError(
            "volseg knows k4 only in a fisheye, and p1 and p2 only in other lenses. Undistort first."
        )
    distortion = (
        (lens.k1, lens.k2, lens.k3, lens.k4) if fisheye else (lens.k1, lens.k2, lens.p1, lens.p2, lens.k3)
    )
    width, height = (round(lens.w), round(lens.h)) if lens.w and lens.h else UNSIZED
    return _focus(lens, Camera(np.eye(3), pose, width, height, distortion, fisheye))


def _focus(lens: _Lens, camera: Camera) -> Camera:
    """Give the camera its intrinsics, which may depend on its size."""

    def from_angle(side: int, angle: float | None) -> float | None:
        return angle and side / 2 / math.tan(angle / 2)

    fx = lens.fl_x or from_angle(camera.width, lens.camera_angle_x)
    fy = lens.fl_y or from_angle(camera.height, lens.camera_angle_y) or fx
    if not fy:
        raise InputError("It gives no focal length: neither fl_x nor camera_angle_x.")
    cx = camera.width / 2 if lens.cx is None else lens.cx
    cy = camera.height / 2 if lens.cy is None else lens.cy
    return replace(camera, intrinsics=pinhole(fx or fy, fy, cx - 0.5, cy - 0.5))
