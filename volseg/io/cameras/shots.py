"""Loads a frame's photograph and mask, and checks that both fit its camera."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.camera import Camera
from volseg.errors import InputError
from volseg.io.cameras.frames import UNSIZED, Frame, blaming
from volseg.io.cameras.pairing import Shot
from volseg.io.pictures import open_picture, read_picture
from volseg.progress import note
from volseg.views import View

Size = tuple[int, int]

_EXIF_ORIENTATION = 0x0112
_QUARTER_TURNS = {6: 1, 8: -1}  # For each sideways orientation, the turns that take an upright picture back.
_REDUCTIONS = (2, 4, 8)


def read_header(path: Path) -> tuple[Size, int]:
    """The stored width and height, and the EXIF orientation."""
    with open_picture(path) as picture:
        # Asking a PNG for EXIF that is not in its header would decode the whole picture.
        exif = picture.getexif() if picture.format != "PNG" or "exif" in picture.info else {}
        return picture.size, exif.get(_EXIF_ORIENTATION, 1)


def load_shot(shot: Shot, use_alpha: bool) -> View:
    """The mask comes from the shot's mask file, bright on true, or else from the photograph's alpha."""
    path = shot.image or shot.mask
    assert path is not None
    size, orientation = read_header(path)
    upright = orientation in _QUARTER_TURNS and _misfit(shot.frame, size[::-1]) < _misfit(shot.frame, size)
    if orientation != 1:
        how = "turned upright, which fits" if upright else "used as stored, unturned, for"
        note(f"Pictures with an EXIF rotation are {how} their cameras.")
    camera = _fit_camera(shot.frame, size[::-1] if upright else size, path)
    image = mask = None
    if shot.image:
        image, alpha = _split_alpha(read_picture(shot.image, upright=upright))
        image = _eight_bits(image)
        mask = alpha > _full_scale(alpha) / 2 if use_alpha and alpha is not None else None
    if shot.mask:
        mask = _read_mask(shot.mask, camera, path, orientation, upright)
    return View(shot.name, camera, image, mask)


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


def _full_scale(pixels: np.ndarray) -> int:
    return 1 if pixels.dtype.kind in "bf" else 255 if pixels.dtype == np.uint8 else 65535


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    return np.rint(np.nan_to_num(pixels * np.float32(255 / _full_scale(pixels))).clip(0, 255)).astype(
        np.uint8
    )


def _split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB pixels, and alpha if any of it is more than half transparent."""
    if pixels.ndim == 2 or pixels.shape[2] == 3:
        return pixels, None
    colour, alpha = pixels[..., :3] if pixels.shape[2] > 3 else pixels[..., 0], pixels[..., -1]
    return colour, alpha if alpha.min() < _full_scale(alpha) / 2 else None


def _read_mask(path: Path, camera: Camera, picture: Path, orientation: int, upright: bool) -> np.ndarray:
    colour, alpha = _split_alpha(read_picture(path, upright=upright))
    level = alpha if alpha is not None else colour if colour.ndim == 2 else np.maximum.reduce([*colour.T]).T
    shape = (camera.height, camera.width)
    if level.shape != shape and level.shape[::-1] == shape and orientation in _QUARTER_TURNS:
        # It was painted on the photograph as a viewer shows it, or made from its stored pixels.
        level = np.rot90(level, _QUARTER_TURNS[orientation] * (-1 if upright else 1))
    if level.shape != shape:
        raise InputError(
            f"The mask {path} is {level.shape[1]}x{level.shape[0]} pixels, but {picture.name} is "
            f"{camera.width}x{camera.height}. Make each mask from its own photograph, at the same size."
        )
    darkest, brightest = float(level.min()), float(level.max())
    if level.dtype.kind in "iu" and brightest < 32:  # Label values, or a blank JPEG's noise.
        return level > (32 if path.suffix.lower() in (".jpg", ".jpeg") else 0)
    return level > (brightest + darkest * (darkest < brightest / 2)) / 2
