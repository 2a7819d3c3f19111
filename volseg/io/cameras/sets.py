"""Chooses a folder's camera file, finds its pictures, and says what is missing."""

from pathlib import Path
from typing import Literal

import numpy as np

from volseg.errors import InputError
from volseg.io.cameras.albums import find_images
from volseg.io.cameras.formats import FORMATS, CameraFile, find_camera_files
from volseg.io.cameras.frames import Calibration
from volseg.io.cameras.pairing import Pairing, pair
from volseg.io.inputs import has_suffix
from volseg.progress import note

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".xz", ".bz2", ".7z")
_MODEL_FOLDERS = ("sparse", "sparse_txt", "colmap", "cams", "calib", "txt")
_UNREAD_PICTURES = (".avif", ".jxl", ".jp2", ".exr", ".dng", ".cr2", ".cr3", ".nef", ".arw")


def find_set(
    folder: Path,
    cameras: Path | None,
    images: Path | None,
    masks: Path | Literal[False] | None,
    intrinsics: np.ndarray | None,
) -> tuple[CameraFile, Pairing]:
    """Of the camera files in the best format, the one with the most photographs, and its files."""
    candidates = _camera_files(cameras or folder)
    rivals = [source for source in candidates if source.format == candidates[0].format]
    found, wanted = [], []
    for source in rivals:
        calibration = source.read(intrinsics)
        wanted.append(calibration.frames[0].key)
        pairing = _pair_nearest(calibration, _roots(source, folder), images, masks)
        if _photographs(pairing) or (pairing.shots and not images):
            found.append((source, pairing))
            # COLMAP may leave a fragment as its first model. Files known by content alone may be anything.
            if (_photographs(pairing) and not pairing.without_camera) or not FORMATS[source.format].names:
                break
    if not found:
        raise InputError(_why_no_pictures(rivals[0], wanted[0], images or folder))
    source, pairing = max(found, key=lambda entry: (_photographs(entry[1]), len(entry[1].shots)))
    if len(rivals) > 1:
        note(f"Reading the cameras in {source.path}. To use others, give --cameras.")
    _report_pictures(pairing)
    if masks or pairing.masks:
        _report_masks(pairing, is_given=bool(masks))
    return source, pairing


def has_cameras(folder: Path) -> bool:
    return bool(find_camera_files(folder) or _inner_sets(sorted(folder.iterdir())))


def _inner_sets(entries: list[Path]) -> dict[str, list[CameraFile]]:
    return {
        entry.name: found for entry in entries[:50] if entry.is_dir() and (found := find_camera_files(entry))
    }


def _camera_files(path: Path) -> list[CameraFile]:
    if found := find_camera_files(path):
        return found
    entries = sorted(path.iterdir()) if path.is_dir() else [path]
    inner = _inner_sets(entries)
    if len(inner) == 1:
        return inner.popitem()[1]
    if inner:
        raise InputError(f"{path} holds several calibrated sets: {', '.join(inner)}. Give the folder of one.")
    if archive := next((entry for entry in entries if entry.suffix.lower() in _ARCHIVES), None):
        raise InputError(f"{archive} is an archive. Unpack it, and give the folder that it holds.")
    if unread := next((entry for entry in entries if has_suffix(entry, *_UNREAD_PICTURES)), None):
        raise InputError(_why_unread(unread))
    raise InputError(
        f"Found no cameras in {path}. volseg reads *_par.txt, a COLMAP model, transforms.json, cameras.npz, "
        "3x4 matrices (text, OpenCV or MATLAB), *_cam.txt, poses_bounds.npy, TUM poses or turntable.json. "
        "Name the file with --cameras. `volseg reconstruct` finds the cameras of photographs or a video."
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


def _photographs(pairing: Pairing) -> int:
    return sum(shot.image is not None for shot in pairing.shots)


def _pair_nearest(
    calibration: Calibration, roots: list[Path], images: Path | None, masks: Path | Literal[False] | None
) -> Pairing:
    """In the first root that has the photographs or, if none tells by that, the one with the most masks."""
    pairings = []
    for root in roots:
        pairings.append(pair(calibration, root, find_images(root, images, calibration.frames), masks))
        if _photographs(pairings[-1]) and not images:
            return pairings[-1]
    return max(reversed(pairings), key=lambda pairing: sum(shot.mask is not None for shot in pairing.shots))


def _why_unread(picture: Path) -> str:
    return f"volseg does not read {picture.suffix} pictures, such as {picture}. Export them as JPEG or PNG."


def _why_no_pictures(source: CameraFile, first: str | int, folder: Path) -> str:
    nearby = (file for pattern in ("*", "*/*") for file in folder.glob(pattern))
    if unread := next((file for file in nearby if has_suffix(file, *_UNREAD_PICTURES)), None):
        return _why_unread(unread)
    return (
        f"None of the photographs that {source.path} lists is in {folder}: the first is "
        f"{'number ' * isinstance(first, int)}{first}. Give their folder with --images."
    )


def _report_pictures(pairing: Pairing) -> None:
    shots, skipped, unlisted = pairing.shots, pairing.skipped, pairing.without_camera
    if skipped:
        note(
            f"Skipped {len(skipped)} of the {len(shots) + len(skipped)} listed frames, which have no picture "
            f"(the first is {skipped[0]})."
        )
    if unlisted:
        note(
            f"{len(unlisted)} of the {_photographs(pairing) + len(unlisted)} photographs have no camera, "
            f"and are not used (the first is {unlisted[0].name})."
        )
    if (unseen := [shot.name for shot in shots if shot.image is None]) and len(unseen) < len(shots):
        note(f"{len(unseen)} of the {len(shots)} views have a mask but no photograph, such as {unseen[0]}.")


def _report_masks(pairing: Pairing, is_given: bool) -> None:
    shots, folder = pairing.shots, pairing.masks.folder
    lacking = [shot for shot in shots if shot.mask is None or (is_given and shot.mask_origin != "given")]
    if not lacking:
        return
    first = Path(lacking[0].name)
    spellings = f"{first.stem}.png, {first.name}.png, {first.stem}.mask.png"
    tried = f"for {first}, tried {spellings} and its number, in any picture format"
    if len(lacking) == len(shots):
        raise InputError(
            f"No mask in {folder} belongs to a photograph: {tried}. Rename them, or give --no-masks."
        )
    if kept := sum(shot.mask is not None for shot in lacking):
        note(f"{folder} has masks for {len(shots) - len(lacking)} of the views. {kept} keep the set's own.")
    if kept < len(lacking):
        note(f"{len(lacking)} of the {len(shots)} photographs have no mask in {folder}: {tried}.")
