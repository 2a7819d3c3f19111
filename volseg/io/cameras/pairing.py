"""Pairs cameras, pictures and masks by name or number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from volseg.errors import InputError
from volseg.io.cameras.albums import SUFFIXES, Album, bare_name, masks_in, own_masks
from volseg.io.cameras.frames import Calibration, Frame, serial_numbers
from volseg.progress import note

MaskOrigin = Literal["given", "stated", "set"]  # By the user, by the camera file, or in the usual places.


@dataclass(frozen=True)
class Shot:
    """A frame with its files, of which there is at least one."""

    name: str
    frame: Frame
    image: Path | None
    mask: Path | None
    mask_origin: MaskOrigin


@dataclass(frozen=True)
class Pairing:
    """`skipped` names the frames with no file, and `without_camera` the photographs with no frame."""

    shots: list[Shot]
    skipped: list[str]
    without_camera: list[Path]
    masks: Album


def pair(calibration: Calibration, root: Path, images: Album, masks: Path | Literal[False] | None) -> Pairing:
    """Give each frame its files. Masks in the folder `masks` replace the set's own under `root`."""
    frames = calibration.frames
    nothing = Album(root, ())
    own, stated = (nothing, [None] * len(frames)) if masks is False else own_masks(root, images, frames)
    given = masks_in(masks, images.files) if masks else nothing
    keys = [str(frame.key) for frame in frames]
    stems = [bare_name(key).name for key in keys]
    with_folder = len(set(stems)) < len(stems) and all(bare_name(key).parent.name for key in keys)
    pictures, numbers = _pictures(calibration, images, max(own, given, key=len), with_folder)

    def name_of(file: Path | None) -> str | None:
        return f"{file.parent.name}/{file.name}" if file and with_folder else file.name if file else None

    names = [name_of(file) or key for key, file in zip(keys, pictures, strict=True)]

    def look_up(album: Album, aliases: Sequence[Path | None]) -> list[Path | None]:
        found = [
            album.named(name, with_folder) or (alias and album.named(name_of(alias) or "", with_folder))
            for name, alias in zip(names, aliases, strict=True)
        ]
        if len(set(numbers)) < len(numbers) or not album.without(found):
            return found
        by_name = set(found) - {None}
        for at, number in enumerate(_shifted(numbers, album) if not by_name else numbers):
            if not (by_name and pictures[at]) and not found[at] and album.numbered(number) not in by_name:
                found[at] = album.numbered(number)
        return found

    found = chosen = look_up(given, [None] * len(frames))
    if not all(chosen):
        usual = [
            named or file for named, file in zip(stated, look_up(own, [None] * len(frames)), strict=True)
        ]
        chosen = look_up(given, usual)  # A mended mask may have the name of the one that it replaces.
        found = [mended or file for mended, file in zip(chosen, usual, strict=True)]
    shots, skipped = [], []
    for at, (frame, image, mask) in enumerate(zip(frames, pictures, found, strict=True)):
        origin: MaskOrigin = "given" if chosen[at] else "stated" if stated[at] else "set"
        if name := name_of(image or mask):
            shots.append(Shot(name, frame, image, mask, origin))
        else:
            skipped.append(names[at])
    _check_unique(shots)
    return Pairing(shots, skipped, images.without(pictures), given if masks else own)


def _pictures(
    calibration: Calibration, images: Album, masks: Album, with_folder: bool
) -> tuple[list[Path | None], list[int | None]]:
    """Each frame's photograph, and the number in its name."""
    keys = [str(frame.key) for frame in calibration.frames]
    numbers = serial_numbers([bare_name(key).name for key in keys])
    album = images or masks
    if _gives_names(calibration, album):
        return [images.named(key, with_folder) for key in keys], numbers
    if calibration.by_position:
        ordered = album.in_order(calibration.as_text)
        if len(ordered) == len(keys):
            numbers = serial_numbers([bare_name(file.name).name for file in ordered])
            return [file if images else None for file in ordered], numbers
        # Numbers place the pictures that are left only if they are padded, and so run as the text does.
        digits = rf"\d{{{len(str(len(keys)))}}}"
        padded = all(
            re.search(digits, file.stem) and len(file.stem) == len(ordered[0].stem) for file in ordered
        )
        if calibration.as_text and (len(album) > len(keys) or not padded):
            raise _unclear(len(keys), album)
    numbers = _renumbered(numbers, images, masks, calibration.by_position)
    return [images.numbered(number) for number in numbers], numbers


def _gives_names(calibration: Calibration, album: Album) -> bool:
    def is_name(key: str) -> bool:
        return bool(key.lower().endswith(SUFFIXES) or re.search(r"[/\\]|^\d+\.\d+$", key) or album.named(key))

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
    if not album or present == list(range(count)):
        return list(range(count))
    if len(present) == count:
        return _in_turn(list(range(count)), present, list(range(count)), album)
    if not present:
        raise _unclear(count, album)
    if present[0] == 0 and (present[-1] < count or present == list(range(len(present)))):
        return list(range(count))
    if present[0] > 0 and present[-1] == count:
        return list(range(1, count + 1))
    raise _unclear(count, album)


def _unclear(count: int, album: Album) -> InputError:
    return InputError(
        f"There are {count} cameras without names, and {album.folder} holds {len(album)} pictures, so which "
        "belongs to which is unclear. Give each camera one picture, and remove the others."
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
