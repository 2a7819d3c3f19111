"""A case of labels: segmented or given, perhaps cleaned or corrected, and then measured, scored and drawn."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.batch.cases import LABELS_FILE, PREVIEW_FILE, STRUCTURES_FILE, Case
from volseg.batch.corrections import Ownership
from volseg.batch.fingerprint import reading_into
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.formats import format_of
from volseg.io.labels import read_labels, read_layers, resample_layers, write_labels
from volseg.io.layers import flatten, unflatten
from volseg.io.pictures import write_picture
from volseg.io.seeds import read_seeds
from volseg.io.volumes import read_volume
from volseg.jobs.compare import compare_layers, read_to_score
from volseg.labels.measure import measure_regions, size_row
from volseg.preview import draw_preview
from volseg.progress import Observer, note, observed_by
from volseg.volume import LabelMap, Volume

Rows = list[dict[str, Any]]


def _read_images(case: Case) -> dict[str, Volume]:
    """By what starts their columns, which for the first is nothing."""
    images = {}
    for column in filter(case.inputs.__contains__, case.image_columns):
        name = column.removeprefix("measure_") if column != "image" else ""
        reading = (
            case.reading if column.startswith("image") else {"series": case.options.get(f"series_{name}")}
        )
        images[name] = read_volume(case.inputs[column], **reading)
    return images


def _mesh_keywords(case: Case) -> dict[str, Any]:
    return {name: case.options[name] for name in ("max_faces", "space") if name in case.options}


def _remesh(case: Case, labels: Path, drafts: Path) -> Rows:
    from volseg.jobs.mesh import mesh_file

    return mesh_file(labels, drafts / case.mesh_path.name, **_mesh_keywords(case))["labels"]


def _run_jobs(
    case: Case, drafts: Path, grid: Grid | None, read: list[Path]
) -> tuple[dict[str, Any], list[LabelMap]]:
    """The report of the jobs that make labels, and those labels."""
    job: dict[str, Any] = {"labels": []}
    source, mesh = case.inputs.get("labels", drafts / LABELS_FILE), drafts / case.mesh_path.name
    if "segment" in case.jobs:
        from volseg.jobs.segment import segment_files

        options: dict[str, Any] = case.keywords("segment") | {"mesh": mesh}
        if "clean" in case.jobs:
            options |= dict.fromkeys(["mesh", *_mesh_keywords(case)])
        channels = [case.inputs[column] for column in case.image_columns if column.startswith("image")]
        with reading_into(read):
            job = segment_files(channels, case.inputs.get("seeds"), source, **options)
    elif grid and format_of(source).holds != "labels":
        grid = None  # Labels that have voxels of their own are measured on those.
    if "clean" in case.jobs:
        from volseg.jobs.clean import clean_file

        options = case.keywords("clean") | {"image": case.inputs["image"] if grid else None}
        with reading_into(read):
            job |= clean_file(source, cleaned := drafts / "cleaned.seg.nrrd", mesh=mesh, **options)
        return job, read_layers(cleaned, grid)
    given = {
        name: value for name, value in case.keywords("measure").items() if name in ("only", "label_file")
    }
    spacing = None if "image" in case.inputs else case.options.get("spacing")
    with reading_into(read):
        return job, read_layers(source, grid, spacing=spacing, **({} if "segment" in case.jobs else given))


def _corrected(path: Path, automatic: Sequence[LabelMap], grid: Grid | None) -> list[LabelMap]:
    labels = read_labels(path, grid)
    if not automatic:
        return [labels]
    flat = flatten(automatic)
    # Most editors drop the names and colours as they save.
    labels = replace(labels, names={**flat.names, **labels.names}, colours={**flat.colours, **labels.colours})
    return (
        [labels] if len(automatic) == 1 else unflatten(labels, resample_layers(automatic, labels.grid, path))
    )


def _measure(case: Case, layers: Sequence[LabelMap], images: dict[str, Volume]) -> Rows:
    options = {
        name: value for name, value in case.keywords("measure").items() if name in ("suv", "percentiles")
    }
    try:
        return [row for layer in layers for row in measure_regions(layer, images, **options)]
    except InputError as error:
        if "segment" not in case.jobs or "suv" in options:
            raise
        note(str(error))  # A PET scan without a weight is still segmented, and its columns do not say SUV.
        return [row for layer in layers for row in measure_regions(layer, images, suv=False, **options)]


def _draw(
    case: Case, scan: Volume | None, labels: LabelMap, truth: LabelMap | None, rows: Rows
) -> np.ndarray:
    scan, seeds = scan or Volume(labels.array != 0, labels.grid), None
    with observed_by(Observer()):  # The jobs have made their notes of these files.
        with suppress(
            InputError, KeyError
        ):  # Not all cases have seeds, and corrected ones need no sound ones.
            seeds = read_seeds(case.inputs["seeds"], scan)
        return draw_preview(
            scan, labels, seeds, truth=truth, volumes={row["label"]: row["volume_ml"] for row in rows}
        )


def _joined(labels: LabelMap, measured: Rows, of_job: Rows, scores: Rows) -> Rows:
    """A row for each label, and for each label of the truth that the result missed."""
    rows = {row["label"]: row for row in measured}
    for row in of_job:
        if row["label"] in rows:
            rows[row["label"]] = row | rows[row["label"]]
    for row in scores:
        missed = size_row(labels, row["label"], 0)
        rows[row["label"]] = rows.get(row["label"], missed) | row
    return [rows[value] for value in sorted(rows)]


def label_scan(case: Case, drafts: Path, owner: Ownership, read: list[Path]) -> tuple[dict[str, Any], Rows]:
    """Write the case's results in `drafts`. Gives the jobs' report, and the measurements."""
    with reading_into(read):
        images = _read_images(case)
        scan = images.get("")
        grid = scan.grid if scan else None
        truth = read_to_score(case.inputs["truth"], grid) if "truth" in case.inputs else None
    try:
        job, layers = _run_jobs(case, drafts, grid, read)
    except InputError as error:
        if not owner.is_corrected(case.labels_path):
            raise
        note(f"There is no automatic result: {error}")
        job, layers = {"labels": []}, []
    if layers and case.jobs != ("segment", "measure"):
        write_labels(drafts / LABELS_FILE, flatten(layers))
    for path in case.correctable.values():
        owner.adopt_if_same(path, drafts / path.name)
    is_corrected, mesh = owner.is_corrected(case.labels_path), drafts / case.mesh_path.name
    if is_corrected:
        layers = _corrected(case.labels_path, layers, grid if "segment" in case.jobs else None)
        mesh.unlink(missing_ok=True)
    if len(layers) > 1:
        write_labels(drafts / STRUCTURES_FILE, layers)
    labels, of_job = flatten(layers), [] if is_corrected else job["labels"]
    if case.has_mesh and labels.array.any() and not mesh.exists():
        write_labels(final := drafts / "final.seg.nrrd", layers)
        of_job = _remesh(case, final, drafts)
        owner.adopt_if_same(case.mesh_path, mesh)
    scores, scored = compare_layers(layers, truth, case.options.get("pair")) if truth else ([], None)
    if scored and not (labels.source.measured or scored.source.measured):
        scores = [{name.replace("_mm", "_px"): value for name, value in row.items()} for row in scores]
    rows = _joined(labels, _measure(case, layers, images), of_job, scores)
    write_picture(drafts / PREVIEW_FILE, _draw(case, scan, labels, scored, rows))
    return job, rows
