"""Runs a case's jobs and stores their results, around those that a person has corrected."""

from pathlib import Path
from typing import Any

from volseg.batch.cases import PREVIEW_FILE, STRUCTURES_FILE, Case
from volseg.batch.corrections import Ownership
from volseg.batch.fingerprint import reading_into, result_digests
from volseg.errors import VolsegError
from volseg.io.meshes import read_mesh
from volseg.metrics import compare_meshes
from volseg.progress import note

_RECONSTRUCTION_FIGURES = ("views", "volume", "area", "unseen_share", "median_overlap", "unit")

Rows = list[dict[str, Any]]


def _reconstruct(case: Case, drafts: Path, owner: Ownership, read: list[Path]) -> tuple[dict[str, Any], Rows]:
    from volseg.jobs.reconstruct import reconstruct_files

    draft, options = drafts / case.mesh_path.name, case.keywords("reconstruct")
    with reading_into(read):
        truth = read_mesh(case.inputs["truth"]) if "truth" in case.inputs else None
        job = reconstruct_files(
            case.inputs["views"], draft, preview=drafts / PREVIEW_FILE, keep_cameras=case.folder, **options
        )
    owner.adopt_if_same(case.mesh_path, draft)
    row, corrected = {name: job[name] for name in _RECONSTRUCTION_FIGURES}, owner.is_corrected(case.mesh_path)
    if corrected or truth is not None:
        mesh = read_mesh(case.mesh_path if corrected else draft)
    if corrected:  # The fit to the photographs is known for the automatic mesh only.
        volume = mesh.volume if mesh.is_closed else None
        row |= {"volume": volume, "area": mesh.area, "unseen_share": None, "median_overlap": None}
    return job, [row if truth is None else row | compare_meshes(mesh, truth)]


def make_results(case: Case, earlier: dict[str, Any], drafts: Path) -> tuple[dict[str, Any], list[Path]]:
    """Run the case in the folder `drafts` and store its results. Gives their report, and the files read."""
    from volseg.batch.scans import label_scan

    found, owner = result_digests(case), Ownership(case, earlier)
    read = list(case.inputs.values())
    job, rows = (_reconstruct if case.is_reconstruction else label_scan)(case, drafts, owner, read)
    inputs = [path for path in read if drafts not in path.parents]
    if result_digests(case) != found:
        raise VolsegError("Its labels or mesh changed while it ran, and are kept. Run the command again.")
    places = {"preview": case.folder / PREVIEW_FILE}
    moves, corrected = {places["preview"]: drafts / PREVIEW_FILE}, []
    if (drafts / STRUCTURES_FILE).exists():
        moves[owner.place_for(case.folder / STRUCTURES_FILE)] = drafts / STRUCTURES_FILE
    for kind, path in case.correctable.items():
        place = owner.place_for(path)
        if (drafts / path.name).exists():
            places[kind], moves[place] = place, drafts / path.name
        if place != path:
            corrected.append(kind)
            aside = f" This run's result is {place.name}." if kind in places else ""
            note(f"{path.name} was corrected, and is kept.{aside}")
    written = owner.store(moves, inputs)
    job |= {"output" if kind == "labels" else kind: str(path) for kind, path in places.items()}
    measured = {
        path.name: found[path.name] if kind in corrected else written.get(path.name)
        for kind, path in case.correctable.items()
    }
    error = None if corrected else " ".join(job.get("faults", ())) or None
    report = {"measurements": rows, "corrected": corrected, "error": error, "job": job}
    return report | {"written": written, "measured": measured}, inputs
