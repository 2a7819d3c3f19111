"""Loads a frame's photograph and mask, and checks that both fit its camera."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from volseg.camera import Camera
from volseg.errors import InputError
from volseg.io.cameras.frames import UNSIZED, Frame, blaming
from volseg.io.cameras.masks import full_scale, read_mask, split_alpha
from volseg.io.cameras.pairing import Shot
from volseg.io.pictures import read_header, read_picture, turn
from volseg.progress import note
from volseg.views import Original, View

Size = tuple[int, int]

_REDUCTIONS = (2, 4, 8)


def load_shot(shot: Shot, use_alpha: bool, mask_orientation: int) -> tuple[View, Original]:
    """The mask comes from the shot's mask file, bright on true, or else from the photograph's alpha.

    `mask_orientation` takes the mask file to the photograph as viewers show it.
    """
    path = shot.image or shot.mask
    assert path is not None
    size, orientation = read_header(path)
    upright = orientation > 4 and _misfit(shot.frame, size[::-1]) < _misfit(shot.frame, size)
    if upright:
        note("Pictures with an EXIF rotation are turned upright, which fits their cameras.")
    camera = _fit_camera(shot.frame, size[::-1] if upright else size, path)
    photograph = None if shot.image is None else partial(read_colours, path, upright)
    original = Original((camera.width, camera.height), 1 if upright else orientation, shot.mask, photograph)
    image = mask = None
    if shot.image:
        image, alpha = split_alpha(read_picture(shot.image, upright=upright))
        image = _eight_bits(image)
        mask = alpha > full_scale(alpha) / 2 if use_alpha and alpha is not None else None
    if shot.mask:
        mask = turn(turn(read_mask(shot.mask), mask_orientation), original.orientation, back=True)
        if mask.shape[::-1] != original.size:
            raise InputError(
                f"The mask {shot.mask} is {mask.shape[1]}x{mask.shape[0]} pixels, but {path.name} is "
                f"{camera.width}x{camera.height}. Make each mask from its own photograph, at the same size."
            )
    return View(shot.name, camera, image, mask), original


def read_colours(path: Path, upright: bool) -> np.ndarray:
    """A photograph of any depth as (y, x, 3) uint8 RGB."""
    pixels = _eight_bits(split_alpha(read_picture(path, upright=upright))[0])
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels


def _misfit(frame: Frame, size: Size) -> float:
    """How unlike a picture's proportions are to those of its camera, or of twice its principal point."""
    camera = frame.camera
    stated = (camera.width, camera.height)
    if stated == UNSIZED:
        stated = (frame.adapt(_sized(camera, size)) if frame.adapt else camera).intrinsics[:2, 2] + 0.5
    return round(abs(np.arctan2(*stated) - np.arctan2(*size)), 6)


def _sized(camera: Camera, size: Size) -> Camera:
    return replace(camera, width=size[0], height=size[1])


def _fit_camera(frame: Frame, size: Size, path: Path) -> Camera:
    camera = frame.camera
    stated = (camera.width, camera.height)
    if stated == size:
        return camera
    if stated == UNSIZED:
        with blaming(path):
            return frame.adapt(_sized(camera, size)) if frame.adapt else _sized(camera, size)
    for factor in _REDUCTIONS:
        if np.abs(np.divide(stated, factor) - size).max() < 1:
            note(f"The pictures are 1/{factor} of their calibrated size, so the cameras were scaled to fit.")
            return camera.resized(*size)
    cause = "turned" if stated == size[::-1] else "cropped, resized or undistorted"
    raise InputError(
        f"{path} is {size[0]}x{size[1]} pixels, but its camera was calibrated for {stated[0]}x{stated[1]}. "
        f"Use the pictures as they were before they were {cause}."
    )


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    scaled = np.nan_to_num(pixels * np.float32(255 / full_scale(pixels)))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)
