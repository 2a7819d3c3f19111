"""Whole reconstructions: accuracy against exact truth, real photographs, and growth with the input.

`python -m benchmarks.bench_reconstruct [rendered] [python] [real] [views] [large]` runs some or all.
"""

import tarfile
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_volseg, timed
from volseg.io.meshes import read_mesh
from volseg.io.views import write_views
from volseg.metrics import compare_meshes
from volseg.reconstruct.synthetic import make_scene

SETS = DATA / "multiview"
LEAST_COMPLETENESS = {"armadillo": 99, "cup": 99, "rocker_faint": 97}
OWN_STAGES = ("depth", "cut", "polish", "colour")


def scores(mesh: vs.Mesh, truth: vs.Mesh) -> dict[str, Any]:
    result = compare_meshes(mesh, truth, tolerance=1.25)
    return {"accuracy (mm)": result["accuracy"], "complete (%)": 100 * result["completeness"]}


def command_row(
    name: str, folder: Path, scratch: Path, truth: vs.Mesh | None, *options: object
) -> dict[str, Any]:
    run = run_volseg("reconstruct", folder, "-o", scratch / "object.ply", "--json", *options)
    report = run.report
    fit = scores(read_mesh(scratch / "object.ply"), truth) if truth else {"overlap": report["median_overlap"]}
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
    rows = [command_row(each.name, each, scratch, read_mesh(each / "truth.ply")) for each in folders]
    print_table("Rendered scenes", rows)
    print_target("mean accuracy in mm", np.mean([row["accuracy (mm)"] for row in rows]), at_most=0.2)
    for row in rows:
        print_target(
            f"{row['set']}'s completeness", row["complete (%)"], at_least=LEAST_COMPLETENESS[row["set"]]
        )
    print_target("the number of open meshes", sum(not row["closed"] for row in rows), at_most=0)
    print_target("the longest time in seconds", max(row["command (s)"] for row in rows), at_most=20)
    print_target("the largest peak in GB", max(row["peak GB"] for row in rows), at_most=2)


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
    return [
        command_row(f"{name} at {resolution}", folder, scratch, scene.truth, "--resolution", resolution)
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
            python=from_python,
            real=partial(real_sets, scratch),
            views=partial(growth_with_views, scratch),
            large=partial(large, scratch),
        )
