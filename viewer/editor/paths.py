"""The files that an editing session writes. They are fixed at the start, so the page never names a path."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from volseg.grid import Grid
from volseg.viewer.editor.journal import journalled_image


@dataclass(frozen=True)
class Outputs:
    labels: Path
    seeds: Path
    mesh: Path | None
    journal: Path

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.labels, self.seeds, self.mesh, self.journal) if path is not None]


def fingerprint(array: np.ndarray) -> str:
    digest = hashlib.sha256(str(array.shape).encode())
    for plane in array:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()


def _stem(path: Path) -> str:
    name = path.resolve().name
    return name if path.is_dir() else Path(name.removesuffix(".gz")).stem.removesuffix(".seg")


def choose_outputs(
    image: Path, grid: Grid, image_print: str, inputs: Sequence[Path], labels: Path | None, mesh: Path | None
) -> Outputs:
    """Name the files that the user did not, after `labels` or else after the image, in the current folder.

    Such a name is taken only if it is free, or if a journal of this very image stands beside it. Otherwise it
    gets a number, so that a made-up name never replaces somebody's file.
    """
    folder, stem = (labels.parent, _stem(labels)) if labels else (Path(), _stem(image))
    endings = "_mask.png" if grid.is_picture else "_labels.nii.gz", "_seeds.seg.nrrd", "_surface.stl"
    for number in itertools.count(1):
        start = stem if number == 1 else f"{stem}-{number}"
        journal = folder / f"{start}.volseg-strokes"
        owner = journalled_image(journal)
        is_free = owner is None and not any((folder / f"{start}{end}").exists() for end in endings)
        if is_free or owner == image_print:
            break

    def sparing_inputs(end: str) -> Path:
        path = folder / f"{start}{end}"
        if not (path.exists() and any(map(path.samefile, inputs))):
            return path
        others = (folder / f"{start}-{number}{end}" for number in itertools.count(2))
        return next(other for other in others if not other.exists())

    own_labels, seeds, own_mesh = map(sparing_inputs, endings)
    return Outputs(labels or own_labels, seeds, mesh or (None if grid.is_picture else own_mesh), journal)
