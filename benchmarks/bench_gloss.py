"""Dark, shiny objects with given masks: the result against its hull, and against its own checks.

`python -m benchmarks.bench_gloss [rocker] [head] [made]` runs some or all. `rocker` needs
`../shared/data/multiview/rooms/rocker_glossy`, `head` needs `everyday/head` there, and the shapes of `made`
include `meshes/armadillo.obj`. The defaults were chosen on all but that armadillo.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import volseg as vs
from benchmarks.bench_reconstruct import SETS, TOLERANCE_MM, room_scores, seen_above_table
from benchmarks.glossy import block, photograph
from benchmarks.measure import print_table, print_target, run_parts
from volseg.io.meshes import read_mesh
from volseg.metrics import distance_to_mesh, sample_surface
from volseg.reconstruct.checks import check_result
from volseg.reconstruct.pieces import without_specks
from volseg.reconstruct.synthetic import make_scene


def rows_of(name: str, views: Sequence[vs.View], score: Callable[[vs.Mesh], dict]) -> list[dict[str, Any]]:
    hull, rows = vs.visual_hull(views), []
    for kind, mesh in (("hull", without_specks(hull.mesh)), ("refined", vs.refine_hull(hull).mesh)):
        checks = check_result(mesh, hull, refined=kind == "refined")
        figures = {"tunnels": checks.figures["tunnels"], "faults": len(checks.faults)}
        rows.append({"set": name, "surface": kind, **score(mesh), **figures})
    return rows


def rocker() -> None:
    room = SETS / "rooms/rocker_glossy"
    rows = rows_of(
        room.name, vs.read_views(room, masks=room / "truth/masks"), partial(room_scores, room=room)
    )
    print_table("A glossy rocker arm, given its true masks", rows)
    print_target("its accuracy in mm", rows[1]["accuracy (mm)"], at_most=0.85)
    print_target("its completeness", rows[1]["complete (%)"], at_least=95)


def head() -> None:
    rows = rows_of("head", vs.read_views(SETS / "everyday/head"), lambda mesh: {"volume": mesh.volume})
    print_table("A real glossy head", rows)
    print_target("its tunnels", rows[1]["tunnels"], at_most=0)
    print_target("its failed checks", rows[1]["faults"], at_most=0)


def made_rows(name: str, truth: vs.Mesh, **look: Any) -> list[dict[str, Any]]:
    views = photograph(truth, **look)
    cameras = [view.camera for view in views]
    table = {"up": [0, 0, 1], "point": truth.vertices.min(axis=0)}

    def score(mesh: vs.Mesh) -> dict[str, Any]:
        to_truth, to_result = (
            distance_to_mesh(sample_surface(seen_above_table(one, cameras, table), 50_000), other)
            for one, other in ((mesh, truth), (truth, mesh))
        )
        complete = 100 * np.mean(to_result <= TOLERANCE_MM)
        return {"accuracy (mm)": np.percentile(to_truth, 90), "complete (%)": complete}

    return rows_of(name, views, score)


def made() -> None:
    pot, armadillo = make_scene(views=1, size=(16, 12)).truth, read_mesh(SETS / "meshes/armadillo.obj")
    upright = vs.Mesh(100 * armadillo.vertices[:, [2, 0, 1]], armadillo.faces)
    rows = [
        *made_rows("block", block(), texture=0.05, shine=0.05),
        *made_rows("pot", vs.Mesh(1.4 * pot.vertices, pot.faces), texture=0.3, shine=0.1, turntable=True),
        *made_rows("armadillo", upright, texture=0.1, shine=0.1),
    ]
    print_table("Made-up glossy objects", rows)
    worse = sum(
        refined["accuracy (mm)"] > hull["accuracy (mm)"]
        for hull, refined in zip(rows[::2], rows[1::2], strict=True)
    )
    print_target("the number that are worse than their hulls", worse, at_most=0)


if __name__ == "__main__":
    run_parts(rocker=rocker, head=head, made=made)
