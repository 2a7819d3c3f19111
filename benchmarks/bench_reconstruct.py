"""Whole reconstructions: accuracy against exact truth, real photographs, and growth with the input.

`python -m benchmarks.bench_reconstruct [rendered] [rooms] [python] [real] [views] [large]` runs some or all.

Three parts need sets in `../shared/data/multiview`: `rendered` and `rooms` those of their names, and `real`
templeRing, dinoSparseRing, squirrel, lego and tum_bird. The others make their own scenes. The defaults were
chosen on `rendered` and `real`, and not on `rooms`.
"""

import json
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_volseg, timed
from volseg.io.meshes import read_mesh
from volseg.io.views import write_views
from volseg.metrics import compare_meshes, distance_to_mesh, sample_surface
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.synthetic import make_scene

SETS = DATA / "multiview"
LEAST_COMPLETENESS = {"armadillo": 99, "cup": 99, "rocker_faint": 97}
ROOMS = ("armadillo_wood", "cup_pale", "rocker_glossy")
TOLERANCE_MM = 1.25
OWN_STAGES = ("depth", "cut", "polish", "colour")


def scores(mesh: vs.Mesh, truth: vs.Mesh) -> dict[str, Any]:
    result = compare_meshes(mesh, truth, tolerance=TOLERANCE_MM)
    return {"accuracy (mm)": result["accuracy"], "complete (%)": 100 * result["completeness"]}


def seen_above_table(mesh: vs.Mesh, cameras: Sequence[vs.Camera], table: dict[str, list[float]]) -> vs.Mesh:
    """The faces whose middles at least two cameras see, and that are over 2 mm above the table."""
    middles = mesh.vertices[mesh.faces].mean(axis=1)
    sightings = np.zeros(len(middles), int)
    for camera in cameras:
        camera = camera.resized(2 * camera.width, 2 * camera.height)  # Keeps slanted faces from hiding.
        facing = np.einsum("ij,ij->i", camera.centre - middles, mesh.face_vectors) > 0
        chosen = np.flatnonzero(facing & camera.in_frame(middles))
        x, y = np.floor(camera.project(middles[chosen]) + 0.5).astype(int).T
        sightings[chosen] += camera.depth(middles[chosen]) < render_depth(mesh, camera)[y, x] + 1
    return mesh.select((sightings >= 2) & ((middles - table["point"]) @ table["up"] > 2))


def room_scores(mesh: vs.Mesh, room: Path) -> dict[str, Any]:
    """Like `scores`, from the part of each surface that could be seen to the whole of the other."""
    truth, table = read_mesh(room / "truth/object.ply"), json.loads((room / "truth/table.json").read_text())
    cameras = [view.camera for view in vs.read_views(room)]
    to_truth, to_result = (
        distance_to_mesh(sample_surface(seen_above_table(one, cameras, table), 200_000), other)
        for one, other in ((mesh, truth), (truth, mesh))
    )
    return {
        "accuracy (mm)": np.percentile(to_truth, 90),
        "complete (%)": 100 * np.mean(to_result <= TOLERANCE_MM),
    }


def command_row(
    name: str, folder: Path, scratch: Path, score: Callable[..., dict[str, Any]] | None, *options: object
) -> dict[str, Any]:
    run = run_volseg("reconstruct", folder, "-o", scratch / "object.ply", "--json", *options)
    report = run.report
    fit = score(read_mesh(scratch / "object.ply")) if score else {"overlap": report["median_overlap"]}
    return {
        "set": name,
        "views": report["views"],
        **fit,
        "closed": report["closed"],
        **{stage: round(report["seconds"][stage], 1) for stage in OWN_STAGES},
        "command (s)": run.seconds,
        "peak GB": round(run.peak_gb, 2),
    }


def rendered(scratch: Path) -> None:
    folders = [SETS / "rendered" / name for name in LEAST_COMPLETENESS]
    rows = [
        command_row(each.name, each, scratch, partial(scores, truth=read_mesh(each / "truth.ply")))
        for each in folders
    ]
    print_table("Rendered scenes", rows)
    print_target("mean accuracy in mm", np.mean([row["accuracy (mm)"] for row in rows]), at_most=0.2)
    for row in rows:
        print_target(
            f"{row['set']}'s completeness", row["complete (%)"], at_least=LEAST_COMPLETENESS[row["set"]]
        )
    print_target("the number of open meshes", sum(not row["closed"] for row in rows), at_most=0)
    print_target("the longest time in seconds", max(row["command (s)"] for row in rows), at_most=20)
    print_target("the largest peak in GB", max(row["peak GB"] for row in rows), at_most=2)


def rooms(scratch: Path) -> None:
    """The true masks are given, so this measures the surface and not how well the object is found."""
    rows = [
        command_row(
            room.name, room, scratch, partial(room_scores, room=room), "--masks", room / "truth/masks"
        )
        for room in (SETS / "rooms" / name for name in ROOMS)
    ]
    print_table("Rendered rooms, given their true masks", rows)


def from_python() -> None:
    rows = []
    for count, size, resolution in ((12, (160, 120), 64), (30, (400, 300), 128), (30, (400, 300), 256)):
        scene = make_scene(views=count, size=size)
        hull = vs.visual_hull(scene.views, resolution)
        # The first run also loads the kernels.
        result, seconds = timed(lambda: vs.refine_hull(hull), repeats=1 if rows else 2)  # noqa: B023
        name = f"{size[0]}x{size[1]} at {resolution}"
        rows.append({"set": name, "views": count, **scores(result.mesh, scene.truth), "seconds": seconds})
    print_table("`refine_hull` on a synthetic pot", rows)


def real_sets(scratch: Path) -> None:
    with tarfile.open(SETS / "tum_bird" / "bird_data.tar.xz") as archive:
        archive.extractall(scratch / "tum_bird", filter="data")
    folders = [SETS / name for name in ("templeRing", "dinoSparseRing", "squirrel", "lego")]
    rows = [command_row(each.name, each, scratch, None) for each in (*folders, scratch / "tum_bird")]
    print_table("Sets without a truth", rows)


def pot_rows(scratch: Path, count: int, size: tuple[int, int], *resolutions: int) -> list[dict[str, Any]]:
    scene, name = make_scene(views=count, size=size), f"{size[0]}x{size[1]}"
    write_views(folder := scratch / f"{count} of {name}", scene.views)
    score = partial(scores, truth=scene.truth)
    return [
        command_row(f"{name} at {resolution}", folder, scratch, score, "--resolution", resolution)
        for resolution in resolutions
    ]


def growth_with_views(scratch: Path) -> None:
    print_table("Ten times the views", [pot_rows(scratch, count, (320, 240), 128)[0] for count in (24, 240)])


def large(scratch: Path) -> None:
    rows = pot_rows(scratch, 49, (1600, 1200), 256, 512)
    print_table("Large pictures and grids", rows)
    print_target("the largest peak in GB", max(row["peak GB"] for row in rows), at_most=8)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        pot_rows(scratch, 12, (160, 120), 32)  # Compiles the kernels, if they are not cached yet.
        run_parts(
            rendered=partial(rendered, scratch),
            rooms=partial(rooms, scratch),
            python=from_python,
            real=partial(real_sets, scratch),
            views=partial(growth_with_views, scratch),
            large=partial(large, scratch),
        )
