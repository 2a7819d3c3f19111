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


def _numbered(stem: str, number: int) -> str:
    return stem if number == 1 else f"{stem}-{number}"


def choose_outputs(
    image: Path, grid: Grid, image_print: str, inputs: Sequence[Path], labels: Path | None, mesh: Path | None
) -> Outputs:
    """Name the files that the user did not, after `labels` or else after the image, in the current folder.

    Such a name is taken only if it is free, or if a journal of this very image stands beside it. Otherwise it
    gets a number, so that a made-up name never replaces somebody's file.
    """
    folder, stem = (labels.parent, _stem(labels)) if labels else (Path(), _stem(image))
    ending = "_mask.png" if grid.is_picture else "_labels.nii.gz"
    sources = {path.resolve() for path in inputs}

    def sparing_inputs(start: str, end: str) -> Path:
        names = (folder / f"{_numbered(start, number)}{end}" for number in itertools.count(1))
        return next(path for path in names if path.resolve() not in sources)

    for number in itertools.count(1):
        start = _numbered(stem, number)
        outputs = Outputs(
            labels or sparing_inputs(start, ending),
            sparing_inputs(start, "_seeds.seg.nrrd"),
            mesh or (None if grid.is_picture else sparing_inputs(start, "_surface.stl")),
            folder / f"{start}.volseg-strokes",
        )
        owner = journalled_image(outputs.journal)
        made_up = set(outputs.paths) - {labels, mesh, outputs.journal}
        if owner == image_print or (owner is None and not any(path.exists() for path in made_up)):
            break
    return outputs
