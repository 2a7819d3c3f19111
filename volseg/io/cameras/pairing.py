"""Pairs cameras, pictures and masks by name or number, never by the order of their names as text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from volseg.errors import InputError
from volseg.io.cameras.frames import Calibration, Frame, serial_numbers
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


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/").casefold())


def _bare(name: str) -> PurePosixPath:
    """A picture's path without what may differ between two spellings of it."""
    path = _path(name)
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
        stems = [_bare(file.name).name for file in self.files]
        for file, stem, number in zip(self.files, stems, serial_numbers(stems), strict=True):
            for spelling in {stem, _bare(_MASK_WORD.sub("", stem)).name if are_masks else stem}:
                self._by_stem[spelling].append(file)
            if number is not None:
                self.by_number[number].append(file)

    def named(self, name: str, with_folder: bool = False) -> Path | None:
        """The file of that name, in any case and picture format. Its folder and extension settle ties."""
        wanted, spelling = _bare(name), _path(name).name
        scores = {
            file: (_shared_folders(wanted, file), file.name.casefold().startswith(spelling))
            for file in self._by_stem.get(wanted.name, [])
            if not with_folder or _shared_folders(wanted, file)
        }
        return _only([file for file, score in scores.items() if score == max(scores.values())], name)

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
    photographs = [file for file in files if not _is_mask(file) or _bare(file.name).name in listed]
    return Album(place, photographs if photographs or place == root else files)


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
    calibration: Calibration, images: Album, masks: Album, root: Path | None
) -> tuple[list[Shot], list[str]]:
    """The frames that have a picture or a mask, and the names of those that have neither.

    Masks that the frames name themselves are looked for under `root`, if it is given.
    """
    keys = [str(frame.key) for frame in calibration.frames]
    stems = [_bare(key).name for key in keys]
    with_folder = len(set(stems)) < len(stems) and all(_bare(key).parent.name for key in keys)
    numbers = serial_numbers(stems)
    if _gives_names(calibration, images if images.files else masks):
        pictures = [images.named(key, with_folder) for key in keys]
    else:
        numbers = _renumbered(numbers, images, masks, calibration.by_position)
        pictures = [images.numbered(number) for number in numbers]
    names = [
        key if file is None else f"{file.parent.name}/{file.name}" if with_folder else file.name
        for key, file in zip(keys, pictures, strict=True)
    ]
    found = [masks.named(name, with_folder) for name in names]
    if not any(found) and len(set(numbers)) == len(numbers):
        found = [masks.numbered(number) for number in _shifted(numbers, masks)]
    shots, skipped = [], []
    for frame, name, image, mask in zip(calibration.frames, names, pictures, found, strict=True):
        if root and frame.mask and (root / frame.mask).is_file():
            mask = root / frame.mask
        if image or mask:
            shots.append(Shot(mask.name if mask and not (image or with_folder) else name, frame, image, mask))
        else:
            skipped.append(name)
    _check_unique(shots)
    return shots, skipped


def _gives_names(calibration: Calibration, album: Album) -> bool:
    def is_name(key: str) -> bool:
        return bool(
            key.lower().endswith(_SUFFIXES) or re.search(r"[/\\]|^\d+\.\d+$", key) or album.named(key)
        )

    return not calibration.by_position and any(
        isinstance(frame.key, str) and is_name(frame.key) for frame in calibration.frames
    )


def _shifted(numbers: list[int | None], album: Album) -> list[int | None]:
    """`numbers` as the album has them, if it has the same series from another start, such as 1 for 0."""
    own, present = sorted(number for number in numbers if number is not None), sorted(album.by_number)
    if not len(numbers) == len(own) == len(present):
        return numbers
    shifts = {theirs - ours for ours, theirs in zip(own, present, strict=True)}
    if len(shifts) > 1 or shifts == {0}:
        return numbers
    return _in_turn(own, present, numbers, album)


def _in_turn(own: list[int], present: list[int], numbers: list[int | None], album: Album) -> list[int | None]:
    note(
        f"Cameras {own[0]} to {own[-1]} are paired with the pictures "
        f"numbered {present[0]} to {present[-1]} in {album.folder}."
    )
    return list(map(dict[int | None, int](zip(own, present, strict=True)).get, numbers))


def _renumbered(
    numbers: list[int | None], images: Album, masks: Album, by_position: bool
) -> list[int | None]:
    """For each camera that has a number but no name, the number in its picture's name."""
    count = len(numbers)
    album = images if len(images.by_number) >= min(count, len(masks.by_number)) else masks
    present = sorted(album.by_number)
    if not by_position:
        return _shifted(numbers, album)
    if not present or present == list(range(count)):
        return list(range(count))
    if len(present) == count:
        return _in_turn(list(range(count)), present, list(range(count)), album)
    if present[0] == 0 and (present[-1] < count or present == list(range(len(present)))):
        return list(range(count))
    if present[0] > 0 and present[-1] == count:
        return list(range(1, count + 1))
    raise InputError(
        f"There are {count} cameras without names, and {album.folder} holds {len(present)} pictures, "
        f"numbered {present[0]} to {present[-1]}, so which belongs to which is unclear. Number them from 0."
    )


def _check_unique(shots: list[Shot]) -> None:
    owners: dict[Path, Shot] = {}
    for shot in shots:
        for file in filter(None, (shot.image, shot.mask)):
            if (other := owners.setdefault(file, shot)) is not shot:
                raise InputError(
                    f"{file} would serve two cameras, {other.frame.key} and {shot.frame.key}. "
                    "List each picture once, and name each mask after its picture."
                )
