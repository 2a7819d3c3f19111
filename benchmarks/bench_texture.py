"""Textures: their likeness to photographs that were held out, and their cost with many large photographs.

`python -m benchmarks.bench_texture [made] [sets] [can] [large]` runs some or all.

`sets` needs rendered/cup, rooms/armadillo_wood, templeRing and everyday/head in `../shared/data/multiview`.
`can` needs everyday/can_video.mp4, and leaves build/can.png, in which the print should be legible. The others
make their own scenes.

The shape comes from all the photographs, and is the same for both sides. Every eighth photograph is then
kept from the vertex colours and from the texture, and scores them.
"""

import json
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_process, run_volseg, timed
from benchmarks.rendering import likeness
from volseg.reconstruct.colour import colour_mesh
from volseg.reconstruct.synthetic import make_scene
from volseg.viewer import show
from volseg.views import Original

SETS = DATA / "multiview"
FACES = 20_000


def held_out_scores(name: str, shape: vs.Mesh, views: vs.Views, folder: Path) -> dict:
    kept = views.replaced(view for number, view in enumerate(views) if number % 8 != 4)
    coloured = colour_mesh(shape, kept)[0]
    vs.write_mesh(folder / "textured.glb", vs.texture_mesh(vs.simplify(shape, FACES), kept))
    textured = vs.read_mesh(folder / "textured.glb")
    before, after = np.mean([likeness([coloured, textured], view) for view in views[4::8]], axis=0)
    camera, edge = views[0].camera, np.sqrt(2 * shape.area / len(shape.faces))
    return {
        "set": name,
        "pixels between vertices": edge * camera.focal_length / camera.depth(shape.vertices).mean(),
        "vertex colours (dB)": before[0],
        "texture (dB)": after[0],
        "gain": after[0] - before[0],
        "gain at equal exposure": after[1] - before[1],
        "gain in fine detail": after[2] - before[2],
    }


def compare(name: str, source: Path, folder: Path) -> None:
    report = run_volseg("reconstruct", source, "-o", folder / "full.ply", "--json").report
    shape = vs.read_mesh(folder / "full.ply").transformed(np.linalg.inv(report["mesh_from_cameras"]))
    row = held_out_scores(name, shape, vs.read_views(report["found_cameras"] or source), folder)
    print_table(f"{name}: {FACES:,} textured faces beside {len(shape.faces):,} coloured ones", [row])
    print_target(f"{name}: the gain in dB", row["gain"], at_least=2)


def made() -> None:
    with tempfile.TemporaryDirectory() as folder:
        vs.write_views(Path(folder, "pot"), make_scene(views=32, size=(1200, 1200)).views)
        compare("made pot", Path(folder, "pot"), Path(folder))


def sets() -> None:
    for name in ("rendered/cup", "rooms/armadillo_wood", "templeRing", "everyday/head"):
        with tempfile.TemporaryDirectory() as folder:
            compare(name, SETS / name, Path(folder))


def can() -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare("can", SETS / "everyday/can_video.mp4", Path(folder))
        show(Path(folder, "textured.glb"), side="around", screenshot="build/can.png", size=(1600, 1600))


def texture_from_large_photographs() -> None:
    """30 pictures of 4000x3000, each given ten times, so that making them takes no longer than the work."""
    scene, views, originals = make_scene(views=30, size=(500, 375)), [], {}
    for view in scene.views:
        jpeg = cv2.imencode(".jpg", cv2.resize(view.image, (4000, 3000)))[1]
        original = Original((4000, 3000), photograph=partial(cv2.imdecode, jpeg, cv2.IMREAD_COLOR))
        held = vs.View("", view.camera.resized(1000, 750), cv2.resize(view.image, (1000, 750)))
        for copy in range(10):
            views.append(replace(held, name=f"{copy}{view.name}"))
            originals[views[-1].name] = original
    mesh = vs.simplify(scene.truth, FACES)
    textured, seconds = timed(lambda: vs.texture_mesh(mesh, vs.Views(views, originals=originals)))
    print(json.dumps({"texture": max(textured.texture.image.shape), "seconds": seconds}))


def large() -> None:
    run = run_process(
        sys.executable, "-c", f"import {__spec__.name} as b; b.texture_from_large_photographs()"
    )
    print_table("300 photographs of 12 megapixels", [{**run.report, "peak (GB)": run.peak_gb}])
    print_target("the peak memory in GB", run.peak_gb, at_most=2)


if __name__ == "__main__":
    run_parts(made=made, sets=sets, can=can, large=large)
