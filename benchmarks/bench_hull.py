"""The visual hull against Open3D's carving, on real sets, and as the input grows.

`python -m benchmarks.bench_hull [open3d] [sets] [growth] [temple]` runs the named parts, or all.

`growth` makes its own scenes. The others need sets in `../shared/data/multiview`: `open3d` needs templeRing,
`temple` that and templeRing_colmap, and `sets` templeRing, rendered/cup, dinoSparseRing, squirrel, lego,
dtu_scan65 and tum_bird.
"""

import tarfile
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import volseg as vs
from benchmarks.measure import DATA, print_table, print_target, run_parts, run_volseg, timed
from volseg.io.views import write_views
from volseg.metrics import distance_to_mesh
from volseg.reconstruct.silhouettes import with_silhouettes
from volseg.reconstruct.synthetic import make_scene
from volseg.views import Views

SETS = DATA / "multiview"
TEMPLE_BOX = np.array([(-0.023121, -0.038009, -0.091940), (0.078626, 0.121636, -0.017395)])
REPEATS = 3
OWN_STAGES = ("reading", "silhouettes", "hull", "report")


def carve_with_open3d(views: Views, corner: np.ndarray, side: float) -> Any:
    import open3d as o3d

    grid = o3d.geometry.VoxelGrid.create_dense(corner, np.ones(3), side / 256, side, side, side)
    for view in views:
        camera = o3d.camera.PinholeCameraParameters()
        camera.intrinsic = o3d.camera.PinholeCameraIntrinsic(*view.mask.shape[::-1], view.camera.intrinsics)
        camera.extrinsic = view.camera.camera_from_world
        grid.carve_silhouette(o3d.geometry.Image(view.mask.astype(np.float32)), camera)
    return grid


def against_open3d() -> None:
    """Both get the same masks and the same cube of 256^3 voxels, and neither time includes a mesh."""
    import open3d  # noqa: F401  Its import is not part of its time.

    views = with_silhouettes(vs.read_views(SETS / "templeRing"))
    side = 1.125 * np.ptp(TEMPLE_BOX, axis=0).max()
    corner = TEMPLE_BOX.mean(axis=0) - side / 2
    hull, ours = timed(lambda: vs.visual_hull(views, 256, [corner, corner + side]), REPEATS)
    grid, theirs = timed(lambda: carve_with_open3d(views, corner, side), REPEATS)
    rows = [
        {"method": "volseg", "seconds": ours, "voxels kept": int((hull.field > 0).sum())},
        {"method": "Open3D", "seconds": theirs, "voxels kept": len(grid.get_voxels())},
    ]
    print_table(f"The hull of templeRing at 256^3, best of {REPEATS} runs each", rows)
    print_target("speed against Open3D", theirs / ours, at_least=50)


def command_row(name: str, folder: Path, scratch: Path, *options: object) -> dict[str, object]:
    run = run_volseg("reconstruct", folder, "-o", scratch / "hull.ply", "--hull-only", "--json", *options)
    report = run.report
    return {
        "set": name,
        "views": report["views"],
        **{stage: round(report["seconds"].get(stage, 0.0), 2) for stage in OWN_STAGES},
        "command (s)": run.seconds,
        "peak GB": round(run.peak_gb, 2),
        "median overlap": report["median_overlap"],
    }


def real_sets(scratch: Path) -> None:
    with tarfile.open(SETS / "tum_bird" / "bird_data.tar.xz") as archive:
        archive.extractall(scratch / "tum_bird", filter="data")
    names = ("rendered/cup", "templeRing", "dinoSparseRing", "squirrel", "lego", "dtu_scan65")
    folders = {**{name: SETS / name for name in names}, "tum_bird": scratch / "tum_bird"}
    print_table("`--hull-only`, seconds", [command_row(*entry, scratch) for entry in folders.items()])


def growth(scratch: Path) -> None:
    rows = []
    for count, size, resolution in (
        (24, (400, 300), 256),
        (240, (400, 300), 256),
        (24, (400, 300), 512),
        (49, (1600, 1200), 256),
    ):
        folder = scratch / f"pot {count} {size[0]}"
        if not folder.exists():
            write_views(folder, make_scene(views=count, size=size).views)
        views = vs.read_views(folder, masks=False)
        _, seconds = timed(lambda: vs.visual_hull(views, resolution).mesh)  # noqa: B023
        name = f"{size[0]}x{size[1]} at {resolution}"
        rows.append(
            {
                **command_row(name, folder, scratch, "--no-masks", "--resolution", resolution),
                "Python (s)": seconds,
            }
        )
    print_table("A synthetic pot without masks, `--hull-only`, seconds", rows)


def temple_accuracy() -> None:
    """The whole reconstruction, against the published box and against COLMAP's sparse points."""
    import pycolmap

    def reconstruct(views: Views) -> vs.Mesh:
        return vs.refine_hull(vs.visual_hull(views), views).mesh

    vertices = reconstruct(published := vs.read_views(SETS / "templeRing")).vertices
    errors = np.abs([vertices.min(axis=0), vertices.max(axis=0)] - TEMPLE_BOX).ravel()
    print_target("the temple's worst side but its base, in mm", 1000 * np.delete(errors, 1).max(), at_most=2)

    views = vs.read_views(SETS / "templeRing_colmap", images=SETS / "templeRing")
    centres, true_centres = ([view.camera.centre for view in each] for each in (views, published))
    metres_from_model = pycolmap.estimate_sim3d(centres, true_centres)
    model = pycolmap.Reconstruction(SETS / "templeRing_colmap" / "sparse" / "0")
    points = np.array([point.xyz for point in model.points3D.values()])
    in_metres = metres_from_model * points
    on_temple = ((in_metres > TEMPLE_BOX[0]) & (in_metres < TEMPLE_BOX[1])).all(axis=1)
    distances = distance_to_mesh(points[on_temple], reconstruct(views)) * metres_from_model.scale
    print_target(
        f"the median distance of {on_temple.sum()} sparse points, in mm",
        1000 * np.median(distances),
        at_most=0.3,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run_parts(
            open3d=against_open3d,
            sets=partial(real_sets, Path(folder)),
            growth=partial(growth, Path(folder)),
            temple=temple_accuracy,
        )
