"""Finds a set's photographs and masks, and looks them up by name or number."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from volseg.errors import InputError
from volseg.io.cameras.frames import Frame, digit_runs, serial_numbers
from volseg.io.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES
from volseg.io.pictures import HEIF_SUFFIXES
from volseg.progress import note

SUFFIXES = PICTURE_SUFFIXES + TIFF_SUFFIXES + HEIF_SUFFIXES
_IMAGE_FOLDERS = ("images", "image", "visualize", "rgb", "img", "imgs", "photos", "input", "blended_images")
_REDUCED_FOLDERS = ("images_2", "images_4", "images_8")
_MASK_FOLDERS = ("masks", "mask", "silhouettes", "silhouette")
_MASK_WORD = re.compile(r"(^|[._ -])(mask|sil|silhouette)(?=$|[._ \d-])[._ -]?")
_DERIVED = re.compile(r"(?<=\d)[._ -][a-z][a-z_]+$")  # As in 007_masked or 007_depth, beside 007.


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").casefold())


def bare_name(name: str) -> PurePosixPath:
    """A picture's path without what may differ between two spellings of it."""
    path = _path(name)
    while path.suffix in SUFFIXES:
        path = path.with_suffix("")
    return path


class Album:
    """The pictures in a folder, looked up by name or number."""

    def __init__(self, folder: Path, files: Iterable[Path], are_masks: bool = False) -> None:
        self.folder = folder
        self.files = sorted(files)
        self._are_masks = are_masks
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self.by_number: dict[int, list[Path]] = defaultdict(list)
        stems = [bare_name(file.name).name for file in self.files]
        for file, stem, number in zip(self.files, stems, serial_numbers(stems), strict=True):
            for spelling in {stem, bare_name(_MASK_WORD.sub("", stem)).name if are_masks else stem}:
                self._by_stem[spelling].append(file)
            if number is not None:
                self.by_number[number].append(file)

    def __len__(self) -> int:
        return len(self.files)

    def named(self, name: str, with_folder: bool = False) -> Path | None:
        """The file of that name, in any case and picture format. Its folder and extension settle ties."""
        wanted, spelling = bare_name(name), _path(name).name

        def is_exact(file: Path) -> bool:
            # A mask called a_mask.png has as good a claim as a.png.
            return _path(file.name).name.startswith(spelling) or (self._are_masks and _is_mask(file))

        scores = {
            file: (_shared_folders(wanted, file), is_exact(file))
            for file in self._by_stem.get(wanted.name, [])
            if not with_folder or _shared_folders(wanted, file)
        }
        return _only([file for file, score in scores.items() if score == max(scores.values())], name)

    def numbered(self, number: int | None) -> Path | None:
        return None if number is None else _only(self.by_number.get(number, []), f"number {number}")

    def in_order(self, as_text: bool) -> list[Path]:
        """The files by name as text, or else by the numbers in their names. None if that gives no order."""
        if as_text:
            return sorted(self.files, key=Path.as_posix)
        serials = sorted(self.by_number)
        if serials and len(serials) == len(self.files) == serials[-1] - serials[0] + 1:
            return [self.by_number[number][0] for number in serials]
        by_runs = {tuple(runs): file for file in self.files if (runs := digit_runs(file.stem))}
        return [by_runs[runs] for runs in sorted(by_runs)] if len(by_runs) == len(self.files) else []

    def without(self, used: Iterable[Path | None]) -> list[Path]:
        """The files that are neither among `used`, nor one of them in another picture format."""
        taken = {bare_name(str(file)) for file in used if file}
        return [file for file in self.files if bare_name(str(file)) not in taken]


def _shared_folders(wanted: PurePosixPath, file: Path) -> int:
    pairs = zip(reversed(wanted.parent.parts), reversed(_path(str(file)).parent.parts), strict=False)
    return sum(left == right for left, right in pairs)


def _only(files: list[Path], wanted: str) -> Path | None:
    if len(files) > 1:
        raise InputError(
            f"Both {files[0]} and {files[1]} could be the picture for {wanted}. Move one of them away."
        )
    return files[0] if files else None


def _pictures_in(folder: Path, deep: bool) -> list[Path]:
    entries = [*folder.glob("*"), *(folder.glob("*/*") if deep else ())]
    return [file for file in entries if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]


def _subfolder(root: Path, names: Iterable[str]) -> Path | None:
    folders = {child.name.lower(): child for child in root.iterdir() if child.is_dir()}
    return next(
        (folders[name] for name in names if name in folders and _pictures_in(folders[name], True)), None
    )


def _is_mask(file: Path) -> bool:
    return _MASK_WORD.search(file.stem.lower()) is not None


def _photographs(files: list[Path], frames: list[Frame]) -> list[Path]:
    """`files` without the masks and other derived pictures that lie among them."""
    listed = {bare_name(str(frame.key)).name for frame in frames}
    stems = {file: bare_name(file.name).name for file in files if not _is_mask(file)}
    known = set(stems.values()) if len(stems) != len(frames) else set()
    plain = {
        file
        for file, stem in stems.items()
        if _DERIVED.sub("", stem) not in known or not _DERIVED.search(stem)
    }
    return [file for file in files if file in plain or bare_name(file.name).name in listed]


def _stated(root: Path, name: object) -> Path:
    return root / str(name).replace("\\", "/")


def find_images(root: Path, folder: Path | None, frames: list[Frame]) -> Album:
    """The photographs: in `folder`, or where the frames say, or in the usual places under `root`."""
    if folder is None:
        stated = {_stated(root, frame.key).parent for frame in frames if re.search(r"[/\\]", str(frame.key))}
        if files := [file for parent in stated for file in _pictures_in(parent, False)]:
            return Album(root, _photographs(files, frames))
    place = folder or _subfolder(root, _IMAGE_FOLDERS + _REDUCED_FOLDERS) or root
    files = _pictures_in(place, deep=False) or (_pictures_in(place, deep=True) if place != root else [])
    return Album(place, _photographs(files, frames) or (files if place != root else []))


def masks_in(folder: Path, photographs: Iterable[Path] = ()) -> Album:
    return _mask_album(folder, _pictures_in(folder, deep=True), photographs)


def _mask_album(folder: Path, files: list[Path], others: Iterable[Path]) -> Album:
    excluded = {file.resolve() for file in others}
    # instant-ngp's dynamic masks mark what to ignore, not the object.
    usable = (file for file in files if not file.name.startswith("dynamic_mask"))
    return Album(folder, (file for file in usable if file.resolve() not in excluded), are_masks=True)


def own_masks(root: Path, images: Album, frames: list[Frame]) -> tuple[Album, list[Path | None]]:
    """The masks in the usual folders or beside the photographs, and the one that each frame names."""
    stated = [_stated(root, frame.mask) if frame.mask else None for frame in frames]
    shared = [file for file, count in Counter(stated).items() if file and count > 1]
    if shared:
        note(f"{shared[0].name} serves several frames, so it is no silhouette, and is not used.")
    stated = [file if file and file not in shared and file.is_file() else None for file in stated]
    reduction = images.folder.name[-2:] if images.folder.name in _REDUCED_FOLDERS else ""
    if place := _subfolder(root, (f"masks{reduction}", *_MASK_FOLDERS)):
        return masks_in(place, images.files + shared), stated
    parents = {root, images.folder, *(file.parent for file in images.files)}
    files = [file for parent in parents for file in _pictures_in(parent, False) if _is_mask(file)]
    return _mask_album(images.folder, files, images.files + shared), stated
