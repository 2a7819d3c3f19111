"""Reads and writes folders of calibrated photographs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from volseg.camera import pinhole
from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group, protect_inputs
from volseg.io.cameras.albums import masks_in
from volseg.io.cameras.masks import MaskColour, mask_orientations, with_object_true
from volseg.io.cameras.middlebury import format_middlebury
from volseg.io.cameras.pairing import Shot
from volseg.io.cameras.sets import find_set
from volseg.io.cameras.shots import load_shot
from volseg.io.pictures import read_header, read_picture, turn, write_picture
from volseg.io.text import write_text
from volseg.memory import require_memory
from volseg.parallel import map_threads
from volseg.progress import counted, note, stage
from volseg.views import Original, View, Views

_BYTES_PER_PIXEL = 5


def read_views(
    folder: PathLike,
    *,
    images: PathLike | None = None,
    masks: PathLike | Literal[False] | None = None,
    cameras: PathLike | None = None,
    intrinsics: ArrayLike | None = None,
    mask_object: MaskColour | None = None,
    longest_side: int | None = None,
) -> Views:
    """Read a set of calibrated photographs, in any format of docs/cameras.md.

    Parameters
    ----------
    folder : path
        The set's folder, or its camera file.
    images : path, optional
        The photographs' folder, if it is not in a usual place.
    masks : path or False, optional
        A folder of masks, each of which replaces the set's own for its photograph. False ignores all
        mask files and alpha.
    cameras : path, optional
        The camera file or its folder, if it is elsewhere or one of several.
    intrinsics : array_like, shape (4,) or (3, 3), optional
        fx, fy, cx, cy in pixels, or their matrix. Only for a TUM pose list, which has none.
    mask_object : {"white", "black"}, optional
        The object's colour in the folder that supplies most of the masks. By default it is recognised.
    longest_side : int, optional
        Larger pictures are shrunk to this many pixels, with their cameras.

    Returns
    -------
    Views
        A `View` for each camera that has a photograph or a mask. Images are (height, width, 3) RGB and
        masks (height, width), true on the object. Lens distortion is in the cameras, not yet removed.

    Raises
    ------
    InputError
        If there are no cameras, or if it is unclear which picture or mask is whose.
    """
    if mask_object not in (None, "white", "black"):
        raise InputError(f'The object in the masks is "white" or "black", not {mask_object!r}.')
    with stage("reading"):
        source, pairing = find_set(
            _existing(folder),
            None if cameras is None else _existing(cameras),
            None if images is None else _existing(images, is_folder=True),
            masks if masks is None or masks is False else _existing(masks, is_folder=True),
            _matrix(intrinsics),
        )
        loaded, originals = _load(pairing.shots, masks is not False, longest_side)
        views = Views(
            with_object_true(loaded, pairing.shots, mask_object),
            source.format,
            tuple(pairing.skipped),
            tuple(file.name for file in pairing.without_camera),
            {view.name: original for view, original in zip(loaded, originals, strict=True)},
        )
        if views.is_mirrored:
            note(
                "The cameras' world is left-handed, so a mesh in it is the object's mirror image. "
                "Mirror it along one axis before you print it."
            )
    return views


def write_views(folder: PathLike, views: Sequence[View]) -> None:
    """Write a Middlebury set: `scene_par.txt`, PNG pictures and `masks/`.

    Parameters
    ----------
    folder : path
        It is made if need be. Files of the same names in it are replaced, all or none.
    views : sequence of View
        Lens distortion is removed, since the format has none. Each file is named after its view.
    """
    folder = Path(folder)
    straight = map_threads(View.undistorted, views)
    # The camera file can hold only plain names.
    names = _png_names(re.sub(r"[^\w/\\.()+ -]", "_", view.name).strip() for view in straight)
    with output_group():
        for name, view in zip(names, straight, strict=True):
            if view.image is not None:
                write_picture(folder / name, view.image)
            if view.mask is not None:
                write_picture(folder / "masks" / name, view.mask * np.uint8(255))
        cameras = {name: view.camera for name, view in zip(names, straight, strict=True)}
        write_text(folder / "scene_par.txt", format_middlebury(cameras))


def write_masks(folder: PathLike, views: Sequence[View]) -> None:
    """Write each mask as a PNG with the object white, to lie on its photograph as viewers show that.

    Parameters
    ----------
    folder : path
        No mask in it is replaced, since someone may have mended it.
    views : sequence of View
        Masks of views that were shrunk as they were read get their photographs' size again.

    Raises
    ------
    InputError
        If the folder has another mask for a view than the one that the view holds or was read with.
    """
    import cv2

    originals, present = Views.of(views).originals, masks_in(Path(folder))

    def write(name: str, view: View) -> None:
        if view.mask is None:
            return
        original = originals.get(view.name) or Original((view.camera.width, view.camera.height))
        mask = cv2.resize(view.mask * np.uint8(255), original.size) > 127
        pixels = turn(mask, original.orientation) * np.uint8(255)
        if original.mask and original.mask.resolve().is_relative_to(Path(folder).resolve()):
            return
        if (earlier := present.named(view.name, with_folder="/" in name)) is None:
            write_picture(Path(folder) / name, pixels)
        elif not np.array_equal(read_picture(earlier), pixels):
            raise InputError(
                f"{earlier} exists, and differs from the silhouette. To use it, give its folder to --masks; "
                "to save new masks, name another folder."
            )

    with output_group():
        names = _png_names(view.name for view in views)
        map_threads(lambda entry: write(*entry), zip(names, views, strict=True))


def turned_upright(views: Views) -> Views | None:
    """The other reading of a set whose EXIF rotations keep the pictures' proportions, if any does."""

    originals = dict(views.originals)

    def upright(view: View) -> View:
        original = views.originals.get(view.name)
        if not original or original.orientation == 1 or (original.orientation > 4 and np.ptp(original.size)):
            return view
        parts = (
            None if part is None else turn(part, original.orientation) for part in (view.image, view.mask)
        )
        if read := original.photograph:
            originals[view.name] = replace(
                original, orientation=1, photograph=lambda: turn(read(), original.orientation)
            )
        return View(view.name, view.camera, *parts)

    turned = replace(views.replaced(map(upright, views)), originals=originals)
    return None if turned.views == views.views else turned


def _png_names(view_names: Iterable[str]) -> list[str]:
    names = []
    for view_name in view_names:
        parts = [part for part in view_name.replace("\\", "/").split("/") if part.strip(".")]
        names.append(re.sub(r"(?<=.)\.[A-Za-z]+$", "", "/".join(parts[-2:]) or "view") + ".png")
    if len(set(map(str.casefold, names))) < len(names):
        raise InputError("Two views have the same name but for its extension. Give each its own.")
    return names


def _existing(path: PathLike, is_folder: bool = False) -> Path:
    if not (Path(path).is_dir() if is_folder else Path(path).exists()):
        raise InputError(f"There is no folder{'' if is_folder else ' or file'} {path}. Check the path.")
    return Path(path)


def _matrix(intrinsics: ArrayLike | None) -> np.ndarray | None:
    values = None if intrinsics is None else np.asarray(intrinsics, float)
    if values is None or values.shape == (3, 3):
        return values
    if values.shape != (4,):
        raise InputError(f"The intrinsics must be fx, fy, cx, cy or a 3x3 matrix, not {values.tolist()}.")
    return pinhole(*values)


def _load(shots: list[Shot], use_alpha: bool, longest_side: int | None) -> tuple[list[View], list[Original]]:
    files = [file for shot in shots for file in (shot.image, shot.mask) if file]
    protect_inputs(*files)
    size, _ = read_header(files[0])
    shrinking = min(1.0, (longest_side or np.inf) / max(size))
    require_memory(
        _BYTES_PER_PIXEL * len(shots) * size[0] * size[1] * shrinking**2,
        f"Holding {len(shots)} pictures of {size[0]}x{size[1]}",
        "Use fewer, or shrink them as they are read: --longest-side.",
    )

    def load(shot: Shot, orientation: int) -> tuple[View, Original]:
        view, original = load_shot(shot, use_alpha, orientation)
        return view.reduced(longest_side) if longest_side else view, original

    orientations = mask_orientations([(shot.mask, shot.image) for shot in shots])
    with stage("reading", len(shots)) as advance:
        entries = zip(shots, orientations, strict=True)
        loaded = map_threads(counted(lambda entry: load(*entry), advance), entries)
    if longest_side and any(max(original.size) > longest_side for _, original in loaded):
        note(f"The pictures are shrunk to {longest_side} pixels long.")
    return [view for view, _ in loaded], [original for _, original in loaded]
