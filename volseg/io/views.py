"""Reads and writes folders of calibrated photographs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from volseg.camera import pinhole
from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group, protect_inputs
from volseg.io.cameras.formats import CameraFile, find_camera_files
from volseg.io.cameras.middlebury import format_middlebury
from volseg.io.cameras.pairing import Shot, find_images, find_masks, pair
from volseg.io.cameras.shots import load_shot, read_header
from volseg.io.pictures import read_picture, write_picture
from volseg.io.text import write_text
from volseg.memory import require_memory
from volseg.parallel import map_threads
from volseg.progress import note, stage
from volseg.views import View, Views, object_is_false

MaskColour = Literal["white", "black"]

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".xz", ".bz2", ".7z")
_MODEL_FOLDERS = ("sparse", "sparse_txt", "colmap", "cams", "calib", "txt")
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
    """Read the calibrated set in `folder`, in any format of docs/cameras.md. `folder` may be its camera file.

    `images`, `masks` and `cameras` say where these are, if not in the usual places; `masks=False` ignores
    mask files and alpha. `intrinsics` is fx, fy, cx, cy for a TUM pose list. `mask_object` is the object's
    colour in the mask files, if it is not to be recognised. Pictures are shrunk to `longest_side` pixels.
    """
    if mask_object not in (None, "white", "black"):
        raise InputError(f'The object in the masks is "white" or "black", not {mask_object!r}.')
    with stage("reading"):
        folder = _existing(folder)
        candidates = _camera_files(folder if cameras is None else _existing(cameras))
        image_folder = None if images is None else _existing(images, is_folder=True)
        mask_folder = None if masks is None or masks is False else _existing(masks, is_folder=True)
        source, shots, skipped = _choose_set(
            candidates, folder, image_folder, mask_folder, _matrix(intrinsics)
        )
        if masks is False:
            shots = _without_masks(shots)
        views, sizes = _load(shots, masks is not False, longest_side)
        from_files = [
            view.mask for view, shot in zip(views, shots, strict=True) if shot.mask and view.mask is not None
        ]
        if mask_object == "black" or (mask_object is None and object_is_false(from_files)):
            note("The masks show the object in black. If it is the white part, give --mask-object white.")
            views = [
                replace(view, mask=~view.mask) if shot.mask and view.mask is not None else view
                for view, shot in zip(views, shots, strict=True)
            ]
    return Views(views, source.format, skipped, sizes)


def write_views(folder: PathLike, views: Sequence[View]) -> None:
    """Write a Middlebury set: `scene_par.txt`, PNG pictures and `masks/`. Lens distortion is removed."""
    folder = Path(folder)
    straight = map_threads(View.undistorted, views)
    names = _png_names(straight)
    with output_group():
        for name, view in zip(names, straight, strict=True):
            if view.image is not None:
                write_picture(folder / name, view.image)
        write_masks(folder / "masks", straight)
        cameras = {name: view.camera for name, view in zip(names, straight, strict=True)}
        write_text(folder / "scene_par.txt", format_middlebury(cameras))


def write_masks(folder: PathLike, views: Sequence[View], *, overwrite: bool = True) -> None:
    """Write each mask as a PNG named after its photograph and of its size, with the object white.

    Without `overwrite`, refuse to replace a file that differs: someone may have corrected it by hand.
    """
    import cv2

    sizes = Views.of(views).full_sizes

    def write(name: str, view: View) -> None:
        if view.mask is None:
            return
        path, mask = Path(folder) / name, view.mask * np.uint8(255)
        if view.name in sizes:
            mask = (cv2.resize(mask, sizes[view.name]) > 127) * np.uint8(255)
        if overwrite or not path.exists():
            write_picture(path, mask)
        elif not np.array_equal(read_picture(path), mask):
            raise InputError(
                f"{path} exists, and differs from the silhouette. To use it, give its folder to --masks; "
                "to save new masks, name another folder."
            )

    with output_group():
        map_threads(lambda entry: write(*entry), zip(_png_names(views), views, strict=True))


def _png_names(views: Iterable[View]) -> list[str]:
    names = []
    for view in views:
        parts = [part for part in view.name.replace("\\", "/").split("/") if part.strip(".")]
        name = " ".join("/".join(parts[-2:]).split()) or "view"
        stem, dot, suffix = name.rpartition(".")
        names.append(f"{stem if dot and suffix.isalpha() else name}.png")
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


def _camera_files(path: Path) -> list[CameraFile]:
    if found := find_camera_files(path):
        return found
    entries = sorted(path.iterdir()) if path.is_dir() else [path]
    inner = {
        entry.name: found for entry in entries[:50] if entry.is_dir() and (found := find_camera_files(entry))
    }
    if len(inner) == 1:
        return inner.popitem()[1]
    if inner:
        raise InputError(f"{path} holds several calibrated sets: {', '.join(inner)}. Give the folder of one.")
    if archive := next((entry for entry in entries if entry.suffix.lower() in _ARCHIVES), None):
        raise InputError(f"{archive} is an archive. Unpack it, and give the folder that it holds.")
    raise InputError(
        f"Found no cameras in {path}. volseg reads *_par.txt, a COLMAP model, transforms.json, cameras.npz, "
        "3x4 matrices (text, OpenCV or MATLAB), *_cam.txt, poses_bounds.npy, TUM poses or turntable.json. "
        "Name the file with --cameras, or calibrate the photographs first, with COLMAP for example."
    )


def _roots(source: CameraFile, folder: Path) -> list[Path]:
    """The folders that may hold the pictures, nearest to the camera file first."""
    given = (folder if folder.is_dir() else folder.parent).absolute()
    nearest = source.path.absolute().parent
    if not nearest.is_relative_to(given):
        return [given]
    roots = [nearest]
    while roots[-1] != roots[-1].parent and (
        (roots[-1] != given and roots[-1].is_relative_to(given))
        or roots[-1].name.lower() in _MODEL_FOLDERS
        or roots[-1].parent.name.lower() == "sparse"
    ):
        roots.append(roots[-1].parent)
    return roots


def _choose_set(
    candidates: list[CameraFile],
    folder: Path,
    image_folder: Path | None,
    mask_folder: Path | None,
    intrinsics: np.ndarray | None,
) -> tuple[CameraFile, list[Shot], list[str]]:
    """The best camera file that has pictures, its shots, and the frames that it lists in vain."""
    wanted = None
    rivals = [source for source in candidates if source.format == candidates[0].format]
    for source in rivals:
        calibration = source.read(intrinsics)
        wanted = wanted or calibration.frames[0].key
        for root in _roots(source, folder)[:: -1 if image_folder or mask_folder else 1]:
            images = find_images(root, image_folder, calibration.frames)
            masks = find_masks(root, mask_folder, images)
            shots, skipped = pair(calibration, images, masks, None if mask_folder else root)
            if image_folder and not any(shot.image for shot in shots):
                break
            if shots:
                if len(rivals) > 1:
                    note(f"Reading the cameras in {source.path}. To use others, give --cameras.")
                _report_gaps(shots, skipped, masks.folder if masks.files or mask_folder else None)
                return source, shots, skipped
    raise InputError(
        f"None of the pictures that {candidates[0].path} lists is in {image_folder or folder}: the first is "
        f"{'number ' * isinstance(wanted, int)}{wanted}. Give their folder with --images."
    )


def _report_gaps(shots: list[Shot], skipped: list[str], mask_folder: Path | None) -> None:
    if skipped:
        note(
            f"Skipped {len(skipped)} of the {len(shots) + len(skipped)} listed frames, which have no picture "
            f"(the first is {skipped[0]})."
        )
    if (unseen := [shot.name for shot in shots if shot.image is None]) and len(unseen) < len(shots):
        note(f"{len(unseen)} of the {len(shots)} views have a mask but no photograph, such as {unseen[0]}.")
    unmasked = [Path(shot.name) for shot in shots if shot.mask is None]
    if mask_folder is None or not unmasked:
        return
    first = unmasked[0]
    spellings = f"{first.stem}.png, {first.name}.png, {first.stem}.mask.png"
    tried = f"for {first}, tried {spellings} and its number, in any picture format"
    if len(unmasked) == len(shots):
        raise InputError(
            f"No mask in {mask_folder} belongs to a photograph: {tried}. Rename them, or give --no-masks."
        )
    note(f"{len(unmasked)} of the {len(shots)} photographs have no mask in {mask_folder}: {tried}.")


def _without_masks(shots: list[Shot]) -> list[Shot]:
    if not any(shot.image for shot in shots):
        raise InputError(
            "This set has only masks, so they cannot be ignored. Give the photographs with --images."
        )
    return [replace(shot, mask=None) for shot in shots if shot.image]


def _load(
    shots: list[Shot], use_alpha: bool, longest_side: int | None
) -> tuple[list[View], dict[str, tuple[int, int]]]:
    """The views, and the full sizes of those that were shrunk."""
    files = [file for shot in shots for file in (shot.image, shot.mask) if file]
    protect_inputs(*files)
    size, _ = read_header(files[0])
    shrinking = min(1.0, (longest_side or np.inf) / max(size))
    require_memory(
        _BYTES_PER_PIXEL * len(shots) * size[0] * size[1] * shrinking**2,
        f"Holding {len(shots)} pictures of {size[0]}x{size[1]}",
        "Use fewer, or shrink them as they are read: --longest-side.",
    )
    sizes = {}

    def load(shot: Shot) -> View:
        view = load_shot(shot, use_alpha)
        small = view.reduced(longest_side) if longest_side else view
        if small is not view:
            sizes[view.name] = (view.camera.width, view.camera.height)
        return small

    views = map_threads(load, shots)
    if sizes:
        note(f"The pictures are shrunk to {longest_side} pixels long.")
    return views, sizes
