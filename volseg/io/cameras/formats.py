"""Recognises camera files, and hands each to its reader."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from volseg.errors import InputError, VolsegError
from volseg.io.cameras.colmap import read_colmap
from volseg.io.cameras.frames import Calibration, all_numbers, blaming, name_pattern, read_rows
from volseg.io.cameras.middlebury import read_middlebury
from volseg.io.cameras.opencv import read_opencv
from volseg.io.cameras.poses import read_llff, read_mvsnet, read_tum
from volseg.io.cameras.projections import read_idr, read_matlab, read_matrix_files


@dataclass(frozen=True)
class CameraFormat:
    """`names` matches its files' names, in lower case. `suffix` claims a file that nothing else explains."""

    read: Callable[..., Calibration]
    names: str = ""
    suffix: str | None = None
    takes_intrinsics: bool = False


def _from_documents(reader: str) -> Callable[[Path], Calibration]:
    """That module imports pydantic, so it is loaded only for its own formats."""
    return lambda path: getattr(import_module("volseg.io.cameras.documents"), reader)(path)


# Where a folder has several, the first wins. Those without `names` are known by their content.
FORMATS = {
    "turntable": CameraFormat(_from_documents("read_turntable"), r"turntable.*\.json"),
    "Middlebury": CameraFormat(read_middlebury, r"(.*_)?par\.txt"),
    "COLMAP": CameraFormat(read_colmap, r"cameras\.bin"),
    "NeRF": CameraFormat(_from_documents("read_transforms"), r"transforms(_train)?\.json", ".json"),
    "IDR": CameraFormat(read_idr, r"cameras.*\.npz", ".npz"),
    "LLFF": CameraFormat(read_llff, r"poses_bounds\.npy", ".npy"),
    "MVSNet": CameraFormat(read_mvsnet, r".*\d_cam\.txt"),
    "3x4 matrices": CameraFormat(read_matrix_files),
    "OpenCV": CameraFormat(read_opencv),
    "TUM": CameraFormat(read_tum, takes_intrinsics=True),
    "MATLAB": CameraFormat(read_matlab, suffix=".mat"),
}
_FOLDERS = re.compile(r"calib(ration)?|txt|cams|cameras?|colmap(_text)?|sparse(_txt)?|dense|\d{1,2}")
_MAX_DEPTH = 3
_MAX_SNIFFED = 30  # Files opened in one folder to learn their format.


@dataclass(frozen=True)
class CameraFile:
    """`path` is the file or, in a format with a file for each view, the first of them."""

    path: Path
    format: str

    def read(self, intrinsics: np.ndarray | None = None) -> Calibration:
        row = FORMATS[self.format]
        if intrinsics is not None and not row.takes_intrinsics:
            raise InputError(f"{self.path} has its own intrinsics. --intrinsics is only for TUM pose lists.")
        with blaming(self.path):
            calibration = row.read(self.path, intrinsics) if row.takes_intrinsics else row.read(self.path)
        if not calibration.frames:
            raise InputError(f"{self.path} lists no cameras.")
        return calibration


def find_camera_files(path: Path) -> list[CameraFile]:
    """The camera files in a folder, best first; or the file itself, if it is one."""
    if path.is_file():
        by_suffix = (kind for kind, row in FORMATS.items() if row.suffix == path.suffix.lower())
        kind = _by_name(path) or _by_content(path) or next(by_suffix, None)
        return [CameraFile(path, kind)] if kind else []
    found = [file for folder in _camera_folders(path, 0) for file in _camera_files_in(folder)]
    return sorted(found, key=lambda file: list(FORMATS).index(file.format))


def _camera_folders(folder: Path, depth: int) -> Iterator[Path]:
    yield folder
    if depth < _MAX_DEPTH:
        # COLMAP's first result, in sparse, comes before what is derived from it, in dense.
        for child in sorted(folder.iterdir(), key=lambda child: (child.name == "dense", child.name)):
            if _FOLDERS.fullmatch(child.name.lower()) and child.is_dir():
                yield from _camera_folders(child, depth + 1)


def _camera_files_in(folder: Path) -> list[CameraFile]:
    files = sorted(file for file in folder.iterdir() if not file.name.startswith(".") and file.is_file())
    # Numbered files make one set, of which the first stands for all.
    firsts = sorted({name_pattern(file): file for file in reversed(files)}.values())
    if folder / "cameras.bin" in firsts:  # COLMAP too prefers it to the text.
        firsts = [file for file in firsts if file.name != "cameras.txt"]
    if named := [CameraFile(file, kind) for file in firsts if (kind := _by_name(file))]:
        return named
    texts = [
        file for file in firsts if file.suffix.lower() in (".txt", ".csv", ".p", ".xml", ".yml", ".yaml")
    ]
    texts = [file for file in texts if not file.name.lower().startswith(("readme", "licen"))]
    sniffed = [CameraFile(file, kind) for file in texts[:_MAX_SNIFFED] if (kind := _by_content(file))]
    return sniffed + [CameraFile(file, "MATLAB") for file in firsts if file.suffix.lower() == ".mat"]


def _by_name(path: Path) -> str | None:
    name = path.name.lower()
    if name == "cameras.txt" and path.with_name("images.txt").exists():
        return "COLMAP"
    return next((kind for kind, row in FORMATS.items() if re.fullmatch(row.names, name)), None)


def _by_content(path: Path) -> str | None:
    if path.suffix.lower() in (".xml", ".yml", ".yaml"):
        with path.open("rb") as stream:
            start = stream.read(4096).replace(b"\0", b"")
        return "OpenCV" if b"opencv" in start or b"%YAML" in start else None
    with suppress(VolsegError):
        rows = read_rows(path)
        widths = [len(row.numbers) for row in rows]
        labels = {row.label.lower() for row in rows}
        if 21 in widths:
            return "Middlebury"
        if "extrinsic" in labels:
            return "MVSNet"
        headed = bool(rows) and rows[0].label.lower() in ("contour", "contour2", "contour3")
        if headed or (len(all_numbers(rows)) == 12 and max(widths) in (4, 12)):
            return "3x4 matrices"
        if widths.count(8) + widths.count(7) > 1:
            return "TUM"
    # Taken for what its place says, a damaged file gets its reader's message.
    return "3x4 matrices" if path.stem.isdigit() and path.parent.name in ("txt", "calib") else None
