"""Makes, measures and scores a case's results, with a person's corrections in place of the automatic ones."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from volseg.batch.cases import LABELS_FILE, PREVIEW_FILE, Case
from volseg.batch.corrections import Ownership
from volseg.batch.fingerprint import result_digests
from volseg.errors import VolsegError
from volseg.io.atomic import output_group
from volseg.io.labels import read_labels
from volseg.io.meshes import read_mesh, write_mesh
from volseg.io.pictures import write_picture
from volseg.io.volumes import read_volume
from volseg.jobs.compare import read_to_score
from volseg.metrics import compare_labels, compare_meshes, measure_labels
from volseg.preview import draw_preview
from volseg.progress import note
from volseg.resample import resample_labels
from volseg.surface import extract_surface
from volseg.volume import LabelMap, Volume

_RECONSTRUCTION_FIGURES = ("views", "volume", "area", "unseen_share", "median_overlap")
_MISFIT = "The mesh disagrees with many silhouettes. Check the cameras and masks against the picture."

Rows = list[dict[str, Any]]


def _run_job(case: Case, drafts: Path) -> dict[str, Any]:
    mesh, preview = drafts / case.mesh_path.name, drafts / PREVIEW_FILE
    options = {column: value for column, value in case.options.items() if column != "pair"}
    if case.is_reconstruction:
        from volseg.jobs.reconstruct import reconstruct_files

        options |= {column: case.inputs[column] for column in ("images", "masks") if column in case.inputs}
        return reconstruct_files(case.inputs["views"], mesh, preview=preview, **options)
    from volseg.jobs.segment import segment_files

    image, seeds = case.inputs["image"], case.inputs["seeds"]
    return segment_files(image, seeds, drafts / LABELS_FILE, mesh=mesh, preview=preview, **options)


def _read_scan(case: Case) -> Volume:
    reading = {column: case.options.get(column) for column in ("series", "frame", "spacing")}
    return read_volume(case.inputs["image"], **reading)


def _redraw(case: Case, drafts: Path) -> tuple[LabelMap, Rows]:
    """The corrected labels and their measurements. Their mesh and preview replace those in `drafts`."""
    automatic, labels = read_labels(drafts / LABELS_FILE), read_labels(case.labels_path)
    # Most editors drop the names and colours as they save.
    labels = replace(
        labels, names={**automatic.names, **labels.names}, colours={**automatic.colours, **labels.colours}
    )
    mesh = None
    (drafts / case.mesh_path.name).unlink()
    if labels.array.any():
        mesh = extract_surface(labels, max_faces=case.options.get("max_faces"))
        write_mesh(drafts / case.mesh_path.name, mesh, space=case.options.get("space"))
    scan = _read_scan(case)
    write_picture(drafts / PREVIEW_FILE, draw_preview(scan, resample_labels(labels, scan.grid)))
    return labels, measure_labels(labels, mesh)


def _scored(case: Case, rows: Rows, labels: LabelMap, truth: LabelMap) -> Rows:
    """`rows` with their scores, and a row for each label of the truth that the result missed."""
    if not labels.grid.matches(truth.grid):
        # The labels' file states a position even if the scan has none.
        scan = _read_scan(case).grid
        labels = replace(labels, grid=scan) if labels.grid.matches(scan) else labels
    measured = {row["label"]: row for row in rows}
    scores = {row["label"]: row for row in compare_labels(labels, truth, pairs=case.options.get("pair"))}
    nothing = {"voxels": 0, "volume_ml": None if labels.grid.is_picture else 0.0, "area_mm2": 0.0}
    return [
        measured.get(value, {"label": value, "name": None, **nothing}) | scores.get(value, {})
        for value in sorted({*measured, *scores})
    ]


def _measure_labels(case: Case, job: dict[str, Any], truth: Any, drafts: Path, owner: Ownership) -> Rows:
    labels, rows = None, job["labels"]
    if owner.is_corrected(case.labels_path):
        labels, rows = _redraw(case, drafts)
        owner.adopt_if_same(case.mesh_path, drafts / case.mesh_path.name)
    if truth is None:
        return rows
    return _scored(case, rows, read_labels(drafts / LABELS_FILE) if labels is None else labels, truth)


def _measure_mesh(case: Case, job: dict[str, Any], truth: Any, drafts: Path, owner: Ownership) -> Rows:
    row, corrected = (
        {figure: job[figure] for figure in _RECONSTRUCTION_FIGURES},
        owner.is_corrected(case.mesh_path),
    )
    if corrected or truth is not None:
        mesh = read_mesh(case.mesh_path if corrected else drafts / case.mesh_path.name)
    if corrected:  # The fit to the photographs is known for the automatic mesh only.
        volume = mesh.volume if mesh.is_closed else None
        row |= {"volume": volume, "area": mesh.area, "unseen_share": None, "median_overlap": None}
    return [row if truth is None else row | compare_meshes(mesh, truth)]


def make_results(case: Case, earlier: dict[str, Any], drafts: Path) -> tuple[dict[str, Any], list[Path]]:
    """Run the case in the folder `drafts` and store its results. Gives their report, and the files read."""
    with output_group([], case.inputs.values()) as files_read:
        read_truth = read_mesh if case.is_reconstruction else read_to_score
        truth = read_truth(case.inputs["truth"]) if "truth" in case.inputs else None
        job = _run_job(case, drafts)
    found, owner = result_digests(case), Ownership(case, earlier)
    for path in case.correctable.values():
        owner.adopt_if_same(path, drafts / path.name)
    rows = (_measure_mesh if case.is_reconstruction else _measure_labels)(case, job, truth, drafts, owner)
    if result_digests(case) != found:
        raise VolsegError("Its labels or mesh changed while it ran, and are kept. Run the command again.")
    places = {"preview": case.folder / PREVIEW_FILE}
    moves, corrected = {places["preview"]: drafts / PREVIEW_FILE}, []
    for kind, path in case.correctable.items():
        places[kind] = owner.place_for(path)
        if (drafts / path.name).exists():
            moves[places[kind]] = drafts / path.name
        if places[kind] != path:
            corrected.append(kind)
            note(f"{path.name} was corrected, and is kept. This run's result is {places[kind].name}.")
    written = owner.store(moves, files_read)
    job |= {"output" if kind == "labels" else kind: str(path) for kind, path in places.items()}
    measured = {
        path.name: found[path.name] if kind in corrected else written.get(path.name)
        for kind, path in case.correctable.items()
    }
    error = None if corrected or job.get("fits_silhouettes", True) else _MISFIT
    report = {"measurements": rows, "corrected": corrected, "error": error, "job": job}
    return report | {"written": written, "measured": measured}, files_read
