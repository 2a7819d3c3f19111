"""From photographs or a video without cameras to a placed model.

`python -m benchmarks.bench_poses [video] [photographs] [rooms] [markers] [sides]` runs some or all.

`video` and `photographs` need `../shared/data/multiview/everyday`, and `rooms` the set of its name there.
The others make their own scenes. The defaults were chosen on can, plant, head, cup_pale and rocker_glossy,
and not on armadillo_wood or the video.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

import volseg as vs
from benchmarks.bench_reconstruct import ROOMS, SETS, room_scores, scores, seen_above_table
from benchmarks.measure import print_table, print_target, run_parts, run_volseg
from benchmarks.tabletop import TURNED_OVER, photograph, ring, shape, standing
from volseg.camera import fit_similarity
from volseg.metrics import sample_surface

CAMERA_STAGES = ("choosing frames", "saving frames", "features", "backdrop", "matching", "cameras")


def pictures_alone(source: Path, folder: Path) -> Path:
    folder.mkdir()
    for file in source.glob("*.[jJ][pP]*"):
        shutil.copy(file, folder)
    return folder


def saved(views: Sequence[vs.View], folder: Path) -> Path:
    folder.mkdir()
    for view in views:
        Image.fromarray(view.image).save(folder / view.name, quality=92)
    return folder


def timed_models(sources: Sequence[Path], scratch: Path) -> None:
    rows = []
    for source in sources:
        try:
            run = run_volseg("reconstruct", source, "--max-faces", 20000, "-o", scratch / "a.glb", "--json")
        except RuntimeError as error:
            print(error)
            continue
        report = run.report
        row = {"input": source.name, "placed": report["views"], "unplaced": len(report["unplaced"])}
        row |= {key: report[key] for key in ("faces", "closed", "pieces", "texture")}
        cameras = sum(report["seconds"].get(stage, 0) for stage in CAMERA_STAGES)
        rows.append(row | {"cameras (s)": cameras, "command (s)": run.seconds, "peak GB": run.peak_gb})
    print_target("models that pass their checks", len(rows), at_least=len(sources))
    if rows:
        print_table("A textured model in one command", rows)
        print_target("seconds", max(row["command (s)"] for row in rows), at_most=120)


def video(scratch: Path) -> None:
    timed_models([SETS / "everyday/can_video.mp4"], scratch)


def photographs(scratch: Path) -> None:
    folders = [
        pictures_alone(SETS / "everyday" / name / "images", scratch / name) for name in ("can", "plant")
    ]
    timed_models(folders, scratch)


def truth_from_mesh(report: dict[str, Any], folder: Path, truth: Sequence[vs.View]) -> np.ndarray:
    """The similarity that lays the found cameras on the true ones."""
    true = {view.name: view.camera.centre for view in truth}
    found = vs.read_views(folder, cameras=report["found_cameras"])
    centres = [view.camera.moved(np.array(report["mesh_from_cameras"])).centre for view in found]
    return fit_similarity(np.array(centres), np.array([true[view.name] for view in found]))


def fitted(mesh: vs.Mesh, part: vs.Mesh, truth: vs.Mesh) -> vs.Mesh:
    """`mesh` after the similarity that lays the better nine tenths of its `part` on the truth."""
    start = points = sample_surface(part, 5000)
    tree, matrix = KDTree(truth.vertices), np.eye(4)
    for _ in range(40):
        nearest = tree.query(points)[1]
        gaps = ((truth.vertices[nearest] - points) * truth.vertex_normals[nearest]).sum(axis=1)
        near = np.abs(gaps) < np.percentile(np.abs(gaps), 90)
        matrix = fit_similarity(start[near], (points + gaps[:, None] * truth.vertex_normals[nearest])[near])
        points = start @ matrix[:3, :3].T + matrix[:3, 3]
    return mesh.transformed(matrix)


def tilt(matrix: np.ndarray, up: Sequence[float]) -> float:
    return float(np.degrees(np.arccos(min(1, matrix[:3, 2] @ up / np.linalg.norm(matrix[:3, 2])))))


def room_row(room: Path, scratch: Path) -> dict[str, Any]:
    output, views = scratch / "object.ply", vs.read_views(room)
    vs.reconstruct_files(room, output)
    given = room_scores(vs.read_mesh(output), room)
    folder = pictures_alone(room, scratch / room.name)
    report = vs.reconstruct_files(folder, output)
    matrix, table = (
        truth_from_mesh(report, folder, views),
        json.loads((room / "truth/table.json").read_text()),
    )
    mesh = vs.read_mesh(output).transformed(matrix)
    seen = seen_above_table(mesh, [view.camera for view in views], table)
    found = room_scores(fitted(mesh, seen, vs.read_mesh(room / "truth/object.ply")), room)
    return {
        "set": room.name,
        "placed (%)": 100 * report["views"] / len(views),
        **found,
        "with the true cameras (mm)": given["accuracy (mm)"],
        "ratio": found["accuracy (mm)"] / given["accuracy (mm)"],
        "up (degrees)": tilt(matrix, table["up"]),
    }


def rooms(scratch: Path) -> None:
    rows = [room_row(SETS / "rooms" / name, scratch) for name in ROOMS]
    print_table("Rooms without their cameras", rows)
    print_target("pictures placed (%)", min(row["placed (%)"] for row in rows), at_least=95)
    print_target("error over that with the true cameras", max(row["ratio"] for row in rows), at_most=1.5)
    print_target("up (degrees)", max(row["up (degrees)"] for row in rows), at_most=1)


def two_rings(seed: int = 0) -> list[vs.Camera]:
    return ring(20, 22, (640, 480), seed) + ring(12, 50, (640, 480), seed + 1)


def markers(scratch: Path) -> None:
    views = photograph(shape("pot"), two_rings(), sheet=True)
    report = vs.reconstruct_files(saved(views, scratch / "pot"), scratch / "pot.ply", resolution=128)
    matrix = truth_from_mesh(report, scratch / "pot", views)
    error = 100 * abs(np.linalg.norm(matrix[:3, 2]) - 1)
    row = {"unit": report["unit"], "scale error (%)": error, "up (degrees)": tilt(matrix, (0, 0, 1))}
    print_table("A pot on the marker sheet", [row])
    print_target("scale error (%)", error, at_most=0.5)


def sides(scratch: Path) -> None:
    """The pot first stands on its mouth, which hides its hollow."""
    pot, rows = shape("pot"), []
    truth, views = pot.transformed(standing(pot, TURNED_OVER)), photograph(pot, two_rings(), TURNED_OVER)
    first, second = (
        saved(views, scratch / "first"),
        saved(photograph(pot, two_rings(2), seed=1), scratch / "second"),
    )
    for name, other in (("one", None), ("both", second)):
        report = vs.reconstruct_files(first, scratch / "pot.ply", turned_over=other, resolution=160)
        mesh = vs.read_mesh(scratch / "pot.ply").transformed(truth_from_mesh(report, first, views))
        rows.append({"sides": name, **scores(mesh, truth), "pieces": report["pieces"]})
    print_table("A pot turned over, without cameras or masks", rows)
    print_target("complete (%)", rows[1]["complete (%)"], at_least=95)


def in_scratch(part: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory() as scratch, vs.observed_by(vs.Observer()):
        part(Path(scratch))


if __name__ == "__main__":
    parts = (video, photographs, rooms, markers, sides)
    run_parts(**{part.__name__: partial(in_scratch, part) for part in parts})
