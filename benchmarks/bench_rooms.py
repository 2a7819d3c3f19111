"""Objects in ordinary places, reconstructed with no masks and no options.

`python -m benchmarks.bench_rooms [rooms] [everyday] [withheld] [made] [traced] [growth]` runs some or all.

In `../shared/data/multiview`, `rooms` needs rooms, `everyday` needs everyday, and `withheld` needs rendered
and tum_bird. The others make their own scenes; `traced` takes minutes for each, and keeps them in build/.
"""

import json
import os
import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import volseg as vs
from benchmarks.bench_reconstruct import LEAST_COMPLETENESS, ROOMS, SETS, room_scores, scores
from benchmarks.measure import print_table, print_target, run_parts, run_volseg
from volseg.io.cameras.middlebury import format_middlebury
from volseg.io.meshes import read_mesh
from volseg.io.views import write_views
from volseg.reconstruct.report import measure_fits
from volseg.reconstruct.synthetic_room import make_room

MOST_ERROR_MM = {"armadillo_wood": 0.32, "cup_pale": 0.32, "rocker_glossy": 0.85}
MADE: dict[str, dict[str, Any]] = {
    "ring, plain white table": {"shape": "ring", "table": (235, 235, 230), "grain": 0.0, "seed": 1},
    "faint pot, table of its blue": {"table": (52, 132, 168), "texture": 0.25, "grain": 0.4, "seed": 2},
    "ball, dark table, 14 views": {"shape": "ball", "table": (40, 36, 34), "views": 14, "seed": 3},
}


def reconstructed(folder: Path, scratch: Path, *options: object) -> tuple[vs.Mesh, dict[str, Any]]:
    run = run_volseg("reconstruct", folder, "-o", scratch / "object.ply", "--json", *options)
    facts = {name: run.report[name] for name in ("views", "closed", "pieces", "tunnels", "photo_agreement")}
    costs = {"command (s)": run.seconds, "peak GB": round(run.peak_gb, 2)}
    return read_mesh(scratch / "object.ply"), {"set": folder.name, **facts, **costs}


def rooms(scratch: Path) -> None:
    rows = []
    for room in (SETS / "rooms" / name for name in ROOMS):
        mesh, row = reconstructed(room, scratch)
        rows.append(row | room_scores(mesh, room))
    print_table("Rendered rooms, with no masks", rows)
    for row in rows:
        print_target(f"{row['set']}'s accuracy", row["accuracy (mm)"], at_most=MOST_ERROR_MM[row["set"]])
        print_target(f"{row['set']}'s completeness", row["complete (%)"], at_least=95)
    print_target(
        "the most pieces", max(row["pieces"] if row["closed"] else np.inf for row in rows), at_most=1
    )
    print_target("the longest time in seconds", max(row["command (s)"] for row in rows), at_most=40)
    print_target("the largest peak in GB", max(row["peak GB"] for row in rows), at_most=2)


def everyday(scratch: Path) -> None:
    """These have no truth. Look at them with `volseg view --grey --side around`."""
    cases = (("can",), ("plant",), ("head", "--no-masks"), ("fox",))
    rows = [reconstructed(SETS / "everyday" / name, scratch, *options)[1] for name, *options in cases]
    print_table("Real objects, with no masks", rows)


def withheld(scratch: Path) -> None:
    rows = []
    for folder in (SETS / "rendered" / name for name in LEAST_COMPLETENESS):
        mesh, row = reconstructed(folder, scratch, "--no-masks")
        rows.append(row | scores(mesh, read_mesh(folder / "truth.ply")))
    with tarfile.open(SETS / "tum_bird" / "bird_data.tar.xz") as archive:
        archive.extractall(bird := scratch / "tum_bird", filter="data")
    mesh, row = reconstructed(bird, scratch, "--no-masks")
    overlap = np.median([fit.overlap for fit in measure_fits(mesh, vs.read_views(bird))])
    print_table("Studio sets, with their masks withheld", [*rows, row | {"overlap with them": overlap}])
    print_target("the least completeness", min(row["complete (%)"] for row in rows), at_least=97)
    print_target("the bird's overlap with its own masks", overlap, at_least=0.9)


def made(scratch: Path) -> None:
    rows = []
    for name, settings in MADE.items():
        room, folder = make_room(size=(480, 360), **settings), scratch / name
        write_views(folder, room.views)
        (folder / "truth").mkdir()
        vs.write_mesh(folder / "truth/object.ply", room.things[0])
        (folder / "truth/table.json").write_text(json.dumps({"up": [0, 0, 1], "point": [0, 0, 0]}))
        mesh, row = reconstructed(folder, scratch, "--resolution", 128)
        rows.append(row | room_scores(mesh, folder))
    print_table("Made-up rooms, in which a pixel is 0.6 mm", rows)


def traced(scratch: Path) -> None:
    from benchmarks.traced import SCENES, photograph

    rows = []
    for seed, (name, (shape, look)) in enumerate(SCENES.items()):
        folder = Path(__file__).parents[1] / "build" / "traced" / name
        if not (folder / "scene_par.txt").exists():
            photograph(folder, shape(), look, seed)
        mesh, row = reconstructed(folder, scratch)
        rows.append(row | room_scores(mesh, folder))
    print_table("Path-traced rooms", rows)


def growth(scratch: Path) -> None:
    """Forty photographs are enlarged, and each stands for several."""
    small, rows = make_room(views=40, size=(500, 375)).views, []
    for at, view in enumerate(small):
        cv2.imwrite(str(scratch / f"{at}.jpg"), cv2.resize(view.image, (4000, 3000)))
    for count in (40, 300):
        (folder := scratch / f"{count} views").mkdir()
        cameras = {f"view{at:03}.jpg": small[at % 40].camera.resized(4000, 3000) for at in range(count)}
        (folder / "scene_par.txt").write_text(format_middlebury(cameras))
        for at, name in enumerate(cameras):
            shutil.copy(scratch / f"{at % 40}.jpg", folder / name)
        start = os.times().children_user
        row = reconstructed(folder, scratch)[1]
        rows.append(row | {"CPU seconds": os.times().children_user - start})
    print_table("The whole command, on photographs of 12 megapixels", rows)
    print_target("the growth in time", rows[1]["CPU seconds"] / rows[0]["CPU seconds"], at_most=300 / 40)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        vs.refine_hull(
            vs.visual_hull(make_room(views=14, size=(160, 120)).views, 32)
        )  # Compiles the kernels.
        parts = {
            part.__name__: partial(part, Path(temporary))
            for part in (rooms, everyday, withheld, made, traced, growth)
        }
        run_parts(**parts)
