"""Both jobs, on data that installs with the package."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import atomic_output
from volseg.io.views import write_views
from volseg.jobs.reconstruct import reconstruct_files
from volseg.jobs.segment import segment_files
from volseg.progress import stage
from volseg.reconstruct.synthetic import make_scene

_POT_RESOLUTION = 160  # The pot spans about 250 pixels, so a finer grid would add only time.


def _copy_from_package(name: str, target: Path) -> Path:
    """The copies are there to be edited and run again, so one that was changed is not replaced."""
    content = files("volseg.data").joinpath(name).read_bytes()
    if target.exists() and target.read_bytes() != content:
        raise InputError(
            f"{target} is not the demo's own file, and would be lost. Choose another folder with -o."
        )
    with atomic_output(target) as draft:
        draft.write_bytes(content)
    return target


def run_demo(folder: Path) -> dict[str, Any]:
    """Write each job's inputs and results into `folder`, and return a report."""
    head = _copy_from_package("ch2.nii.gz", folder / "head.nii.gz")
    seeds = _copy_from_package("ch2_seeds.json", folder / "head_seeds.json")
    labels, pot = folder / "brain.nii.gz", folder / "pot.ply"
    brain = segment_files(head, seeds, labels, mesh=folder / "brain.stl", preview=folder / "brain.png")
    with stage("render photographs"):
        write_views(folder / "photos", make_scene().views)
    scan = reconstruct_files(folder / "photos", pot, resolution=_POT_RESOLUTION, preview=folder / "pot.png")
    return {
        "labels": brain["labels"],
        "segmentation": [brain[output] for output in ("output", "mesh", "preview")],
        "reconstruction": [scan[output] for output in ("mesh", "preview")],
        "pot": {fact: scan[fact] for fact in ("views", "faces", "closed", "median_overlap")},
        "view_the_brain": shlex.join(["volseg", "view", str(head), str(labels)]),
        "edit_its_seeds": shlex.join(["volseg", "edit", str(head), "--seeds", str(seeds)]),
        "view_the_pot": shlex.join(["volseg", "view", str(pot), str(folder / "photos")]),
    }
