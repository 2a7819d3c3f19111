"""Pairs cameras, pictures and masks by name or number, never by the order of their names as text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from volseg.errors import InputError
from volseg.io.cameras.frames import Calibration, Frame, last_number
from volseg.io.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES
from volseg.progress import note

_SUFFIXES = PICTURE_SUFFIXES + TIFF_SUFFIXES
_IMAGE_FOLDERS = ("images", "image", "visualize", "rgb", "img", "imgs", "photos", "input", "blended_images")
_REDUCED_FOLDERS = ("images_2", "images_4", "images_8")
_MASK_FOLDERS = ("masks", "mask", "silhouettes", "silhouette")
_MASK_WORD = re.compile(r"(^|[._ -])(mask|sil|silhouette)(?=$|[._ \d-])[._ -]?")


@dataclass(frozen=True)
class Shot:
    """A frame with its files, of which there is at least one."""

    name: str
    frame: Frame
    image: Path | None
    mask: Path | None


def _bare(name: str) -> PurePosixPath:
    """A picture's path without what may differ between two spellings of it."""
    path = PurePosixPath(name.replace("\\", "/").casefold())
    while path.suffix in _SUFFIXES:
        path = path.with_suffix("")
    return path


class Album:
    """The pictures in a folder, looked up by name or number."""

    def __init__(self, folder: Path, files: Iterable[Path], are_masks: bool = False) -> None:
        self.folder = folder
        self.files = sorted(files)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self.by_number: dict[int, list[Path]] = defaultdict(list)
        for file in self.files:
            stem = _bare(file.name).name
            for spelling in {stem, _bare(_MASK_WORD.sub("", stem)).name if are_masks else stem}:
                self._by_stem[spelling].append(file)
            if (number := last_number(stem)) is not None:
                self.by_number[number].append(file)

    def named(self, name: str) -> Path | None:
        """The file of that name, with any extension and letter case. Folders in `name` settle ties."""
        wanted = _bare(name)
        files = self._by_stem.get(wanted.name, [])
        scores = [
            (_shared_folders(wanted, file), file.name.casefold().startswith(Path(name).name.casefold()))
            for file in files
        ]
        return _only([file for file, score in zip(files, scores, strict=True) if score == max(scores)], name)

    def numbered(self, number: int | None) -> Path | None:
        return None if number is None else _only(self.by_number.get(number, []), f"number {number}")


def _shared_folders(wanted: PurePosixPath, file: Path) -> int:
    pairs = zip(reversed(wanted.parent.parts), reversed(file.parent.parts), strict=False)
    return sum(left == right.casefold() for left, right in pairs)


def _only(files: list[Path], wanted: str) -> Path | None:
    if len(files) > 1:
        raise InputError(
            f"Both {files[0]} and {files[1]} could be the picture for {wanted}. Move one of them away."
        )
    return files[0] if files else None


def _pictures_in(folder: Path, deep: bool) -> list[Path]:
    entries = [*folder.glob("*"), *(folder.glob("*/*") if deep else ())]
    return [file for file in entries if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")]


def _subfolder(root: Path, names: Iterable[str]) -> Path | None:
    folders = {child.name.lower(): child for child in root.iterdir() if child.is_dir()}
    return next(
        (folders[name] for name in names if name in folders and _pictures_in(folders[name], True)), None
    )


def _is_mask(file: Path) -> bool:
    return _MASK_WORD.search(file.stem.lower()) is not None


def find_images(root: Path, folder: Path | None, frames: list[Frame]) -> Album:
    """The photographs: in `folder`, or where the frames say, or in the usual places under `root`."""
    if folder is None:
        stated = {
            root / str(frame.key).replace("\\", "/")
            for frame in frames
            if re.search(r"[/\\]", str(frame.key))
        }
        if files := [
            file for parent in {path.parent for path in stated} for file in _pictures_in(parent, False)
        ]:
            return Album(root, files)
    place = folder or _subfolder(root, _IMAGE_FOLDERS + _REDUCED_FOLDERS) or root
    files = _pictures_in(place, deep=False) or (_pictures_in(place, deep=True) if place != root else [])
    listed = {_bare(str(frame.key)).name for frame in frames}
    return Album(place, (file for file in files if not _is_mask(file) or _bare(file.name).name in listed))


def find_masks(root: Path, folder: Path | None, images: Album) -> Album:
    """The masks: in `folder`, or in the usual folders under `root`, or beside the photographs."""
    reduction = images.folder.name[-2:] if images.folder.name in _REDUCED_FOLDERS else ""
    if place := folder or _subfolder(root, (f"masks{reduction}", *_MASK_FOLDERS)):
        files = _pictures_in(place, deep=True)
    else:
        place = images.folder
        files = [file for parent in {root, place} for file in _pictures_in(parent, False) if _is_mask(file)]
    # instant-ngp's dynamic masks mark what to ignore, not the object.
    photographs = set(images.files)
    usable = (file for file in files if file not in photographs and not file.name.startswith("dynamic_mask"))
    return Album(place, usable, are_masks=True)


def pair(
    calibration: Calibration, root: Path, images: Album, masks: Album, stated_masks: bool
) -> tuple[list[Shot], list[str]]:
    """The frames that have a picture or a mask, and the names of those that have neither."""
    numbers = _picture_numbers(calibration, images, masks)
    shots, skipped = [], []
    for frame, number in zip(calibration.frames, numbers, strict=True):
        image = images.named(str(frame.key)) if number is None else images.numbered(number)
        name = str(frame.key) if image is None else _relative_name(image, images, frame)
        if stated_masks and frame.mask and (root / frame.mask).is_file():
            mask: Path | None = root / frame.mask
        else:
            mask = masks.named(name) if image or number is None else None
            mask = mask or _mask_by_number(
                masks, last_number(_bare(name).name) if number is None else number, calibration
            )
        if image or mask:
            shots.append(Shot(name if image or number is None or not mask else mask.name, frame, image, mask))
        else:
            skipped.append(name)
    _check_unique(shots)
    return shots, skipped


def _relative_name(image: Path, images: Album, frame: Frame) -> str:
    """The picture's name, with its folder only where the name alone could mean another."""
    twins = len(images._by_stem[_bare(image.name).name]) > 1
    return f"{image.parent.name}/{image.name}" if twins and image.parent != images.folder else image.name


def _mask_by_number(masks: Album, number: int | None, calibration: Calibration) -> Path | None:
    return masks.numbered(number) if len(masks.by_number.get(number or 0, [])) == 1 else None


def _picture_numbers(calibration: Calibration, images: Album, masks: Album) -> list[int | None]:
    """For each frame, the number in its picture's name; or `None` for each, if frames give the names."""
    keys = [frame.key for frame in calibration.frames]
    album = images if images.files else masks
    if any(isinstance(key, str) and (_names_a_picture(key) or album.named(key)) for key in keys):
        return [None] * len(keys)
    own = [key if isinstance(key, int) else last_number(key) for key in keys]
    known = [number for number in own if number is not None]
    present = sorted(
        images.by_number if len(images.by_number) == len(keys) else {*images.by_number, *masks.by_number}
    )
    if len(known) < len(keys) or not present or set(known) == set(present):
        return own
    if len(present) == len(keys) and (calibration.by_position or _same_steps(sorted(known), present)):
        note(
            f"Cameras {min(known)} to {max(known)} are paired with pictures {present[0]} to {present[-1]}, in turn."
        )
        in_turn = dict(zip(sorted(known), present, strict=True))
        return [in_turn[number] for number in known]
    if not calibration.by_position or present[0] == 0:
        return own
    if present[0] == 1 and present[-1] == len(keys):
        return [number + 1 for number in known]
    raise InputError(
        f"The file lists {len(keys)} cameras without names, and {album.folder} holds {len(present)} pictures, "
        f"numbered {present[0]} to {present[-1]}, so which belongs to which is unclear. Number the pictures from 0."
    )


def _names_a_picture(key: str) -> bool:
    return key.lower().endswith(_SUFFIXES) or "/" in key or re.fullmatch(r"\d+\.\d+", key) is not None


def _same_steps(left: list[int], right: list[int]) -> bool:
    return len({a - b for a, b in zip(left, right, strict=True)}) == 1


def _check_unique(shots: list[Shot]) -> None:
    owners: dict[Path, Shot] = {}
    for shot in shots:
        for file in filter(None, (shot.image, shot.mask)):
            if (other := owners.setdefault(file, shot)) is not shot:
                raise InputError(
                    f"{file} would serve two cameras, {other.frame.key} and {shot.frame.key}. "
                    "List each picture once, and name each mask after its picture."
                )
