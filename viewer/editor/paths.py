"""The files that an editing session writes. They are fixed at the start, so the page never names a path."""

import glob
import hashlib
import itertools
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from volseg.grid import Grid
from volseg.io.atomic import is_zarr
from volseg.io.first_release import reading_as_first_release
from volseg.io.volumes import read_volume
from volseg.progress import Observer, observed_by
from volseg.viewer.editor.journal import journalled_image

_JOURNAL = ".volseg-strokes"
REDUCED = "reduced "  # Starts the fingerprint of a large volume's copy.


@dataclass(frozen=True)
class Outputs:
    labels: Path
    seeds: Path
    mesh: Path | None
    journal: Path

    @property
    def results(self) -> list[Path]:
        return [self.labels] if self.mesh is None else [self.labels, self.mesh]


def fingerprint(array: np.ndarray) -> str:
    digest = hashlib.sha256(str(array.shape).encode())
    for plane in array:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class ImageIdentity:
    """Tells the journals of one image by the `fingerprint` of its voxels. `reading` is for `read_volume`."""

    path: Path
    reading: dict[str, Any]
    fingerprint: str

    @cached_property
    def _in_first_release(self) -> set[str]:
        with observed_by(Observer()), reading_as_first_release():
            array = read_volume(self.path, **self.reading).array
        # It took floats for values that reach the lowest 16-bit number.
        return {fingerprint(array), fingerprint(array.astype(np.float32))}

    def owns(self, journal: Path) -> bool:
        version, found = journalled_image(journal)
        return found == self.fingerprint or (version == 1 and found in self._in_first_release)


def parts_of(path: Path) -> list[Path]:
    """What exists of a file. A MetaImage header keeps its voxels beside it, and a Zarr is a folder."""
    if is_zarr(path):
        return [path]
    data = (".raw", ".zraw") if path.suffix.lower() == ".mhd" else ()
    return [part for part in (path, *map(path.with_suffix, data)) if part.is_file()]


def file_fingerprint(path: Path) -> str:
    digest = hashlib.sha256()
    for part in sorted(filter(Path.is_file, path.rglob("*"))) if is_zarr(path) else parts_of(path):
        digest.update(part.read_bytes())
    return digest.hexdigest()


def set_aside(paths: Sequence[Path], journal: Path) -> Path:
    """Move files, under their own names, into a new folder beside the journal."""
    folders = (journal.with_name(f"{journal.stem}_earlier-{number}") for number in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir()
    for part in itertools.chain(*map(parts_of, paths)):
        shutil.move(part, folder)
    return folder


def _stem(path: Path) -> str:
    name = path.resolve().name
    if path.is_dir() and not is_zarr(path):
        return name
    stem = Path(name.removesuffix(".gz")).stem.removesuffix(".seg")
    return stem.removesuffix(".ome") if name.endswith(".zarr") else stem


def _is_among(path: Path, others: Sequence[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _start_of_names(image: Path, labels: Path | None) -> tuple[Path, str]:
    return (labels.parent, _stem(labels)) if labels else (Path(), _stem(image))


def was_edited_whole(image: Path, labels: Path | None) -> bool:
    """Whether there are journals by this image's name, and none is of a reduced copy."""
    folder, stem = _start_of_names(image, labels)
    journals = [*folder.glob(glob.escape(stem) + _JOURNAL), *_numbered_journals(folder, stem).values()]
    return {str(journalled_image(path)[1]).startswith(REDUCED) for path in journals} == {False}


def _numbered_journals(folder: Path, stem: str) -> dict[int, Path]:
    journals = folder.glob(f"{glob.escape(stem)}-*{_JOURNAL}")
    return {int(end): path for path in journals if re.fullmatch("[0-9]+", end := path.stem[len(stem) + 1 :])}


def choose_outputs(
    image: Path,
    grid: Grid,
    is_own: Callable[[Path], bool],
    labels: Path | None,
    mesh: Path | None,
    seeds: Path | None,
    spared: Sequence[Path],
) -> Outputs:
    """Name the files that the user did not, after `labels` or else after the image, in the current folder.

    The names are those of an earlier session on this very image, and best of the one that saved `seeds`.
    Failing that, they get the first number with which all are free. None of them is among `spared`.
    """
    folder, stem = _start_of_names(image, labels)
    result, strokes = ("_labels.ome.zarr", ".ome.zarr") if grid.is_large else ("_labels.nii.gz", ".seg.nrrd")

    def numbered(number: int) -> Outputs:
        start = stem if number == 1 else f"{stem}-{number}"
        return Outputs(
            labels or folder / (start + ("_mask.png" if grid.is_picture else result)),
            folder / f"{start}_seeds{strokes}",
            mesh or (None if grid.is_picture else folder / f"{start}_surface.stl"),
            folder / f"{start}{_JOURNAL}",
        )

    def made_up(outputs: Outputs) -> list[Path]:
        return [path for path in vars(outputs).values() if path not in (None, labels, mesh)]

    earlier = map(numbered, [1, *sorted(_numbered_journals(folder, stem))])
    for outputs in sorted(earlier, key=lambda each: not _is_among(each.seeds, [seeds] if seeds else [])):
        is_usable = not any(_is_among(path, spared) for path in made_up(outputs))
        if is_usable and is_own(outputs.journal):
            return outputs
    return next(
        each for each in map(numbered, itertools.count(1)) if not any(map(Path.exists, made_up(each)))
    )
