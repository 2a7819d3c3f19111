"""The time of each job, through the command and in Python, on a small input and a large one. Needs no data.

`python -m benchmarks.bench_jobs [PART...]` runs some of: scans, labels, pictures. A command's time includes
starting, reading and writing; Python's is that of the call alone. Reconstruction has benchmarks of its own.
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

import volseg as vs
from benchmarks.measure import print_table, run_parts, run_volseg, timed
from benchmarks.phantoms import make_phantom
from volseg import methods

Jobs = dict[str, tuple[str, Callable[[], Any]]]


def scan_jobs(shape: tuple[int, int, int]) -> Jobs:
    scan, seeds, truth = make_phantom(101, shape)
    middle, cap = shape[0] // 2, np.s_[:, :, : shape[2] // 4]
    stroke, outlines, capped = np.zeros_like(truth.array), np.zeros_like(truth.array), truth.array.copy()
    stroke[middle, shape[1] // 2, shape[2] // 5 : shape[2] // 4], capped[cap] = 1, 0
    outlines[:: shape[0] // 12] = truth.array[:: shape[0] // 12]
    later = replace(scan, array=np.roll(scan.array, (1, 3, -2), (0, 1, 2)))
    full = vs.Seeds(
        np.where(ndimage.minimum_filter(truth.array, 5) > 0, truth.array, 0), scan.grid, seeds.names
    )
    full.array[ndimage.maximum_filter(truth.array, 5) == 0] = 3
    for name, volume in {"ct": scan, "later": later}.items():
        vs.write_volume(f"{name}.nii", volume)
    for name, array in {
        "truth": truth.array,
        "stroke": stroke,
        "outlines": outlines,
        "capped": capped,
    }.items():
        vs.write_labels(f"{name}.nii.gz", replace(truth, array=array))
    vs.write_seeds("seeds.nii.gz", seeds)
    vs.write_seeds("full.nii.gz", full)
    segment, capped = "segment ct.nii -o out.nii.gz", replace(truth, array=capped)
    return {
        "Seeds": (f"{segment} --seeds seeds.nii.gz", lambda: vs.segment_volume(scan, seeds)),
        "Seeds that fill the scan": (f"{segment} --seeds full.nii.gz", lambda: vs.segment_volume(scan, full)),
        "Threshold": (f"{segment} --threshold 40", lambda: methods.threshold(scan, 40)),
        "Mend": (
            f"{segment} --mend capped.nii.gz --seeds stroke.nii.gz",
            lambda: vs.mend_labels(scan, capped, stroke),
        ),
        "Fill": (f"{segment} --outlines outlines.nii.gz", lambda: vs.fill_slices(scan, outlines)),
        "Carry": (
            f"{segment} --from truth.nii.gz --from-image later.nii",
            lambda: vs.carry_labels(scan, truth, later),
        ),
        "Clean": (
            "clean truth.nii.gz --largest --fill-holes --smooth 2 -o out.nii.gz",
            lambda: vs.clean_labels(truth, largest=True, fill_holes=True, smooth=2),
        ),
        "Hollow": ("clean truth.nii.gz --hollow 3 -o out.nii.gz", lambda: vs.clean_labels(truth, hollow=3)),
        "Measure": ("measure truth.nii.gz --image ct.nii", lambda: vs.measure_regions(truth, scan)),
        "Mesh": ("mesh truth.nii.gz -o out.stl", lambda: vs.extract_surface(truth)),
        "Compare": ("compare capped.nii.gz truth.nii.gz", lambda: vs.compare_labels(capped, truth)),
        "Convert": ("convert ct.nii out.nrrd", lambda: vs.write_volume("api.nrrd", scan)),
    }


def label_jobs(shape: tuple[int, int, int]) -> Jobs:
    """A ball in each cell of 20 voxels."""
    z, y, x = np.indices(shape, sparse=True)
    is_ball = (z % 20 - 9.5) ** 2 + (y % 20 - 9.5) ** 2 + (x % 20 - 9.5) ** 2 < 50
    cells = np.ravel_multi_index((z // 20, y // 20, x // 20), np.array(shape) // 20)
    labels = vs.LabelMap(np.uint16(is_ball * (1 + cells)), vs.Grid.regular(shape, (1, 1, 1)))
    vs.write_labels("balls.nii.gz", labels)
    mesh = vs.extract_surface(labels)
    near, far = (replace(mesh, vertices=mesh.vertices + shift) for shift in (0.3, 2 * shape[0]))
    for name, each in {"balls": mesh, "near": near, "far": far}.items():
        vs.write_mesh(f"{name}.ply", each)
    written: Jobs = {
        f"Mesh to {kind}": (
            f"mesh balls.nii.gz -o out.{kind}",
            lambda to=f"api.{kind}": vs.write_mesh(to, mesh),
        )
        for kind in ("stl", "glb", "obj", "3mf")
    }
    return written | {
        "Simplify": (
            f"mesh balls.ply -o out.ply --max-faces {len(mesh.faces) // 10}",
            lambda: vs.simplify(mesh, len(mesh.faces) // 10),
        ),
        "Clean": (
            "clean balls.nii.gz --largest -o out.nii.gz",
            lambda: vs.clean_labels(labels, largest=True),
        ),
        "Measure": ("measure balls.nii.gz", lambda: vs.measure_regions(labels)),
        "Compare labels": ("compare balls.nii.gz balls.nii.gz", lambda: vs.compare_labels(labels, labels)),
        "Compare near meshes": ("compare near.ply balls.ply", lambda: vs.compare_meshes(near, mesh)),
        "Compare far meshes": ("compare far.ply balls.ply", lambda: vs.compare_meshes(far, mesh)),
    }


def picture_jobs(shape: tuple[int, int]) -> Jobs:
    """A lobed, mottled shape on a mottled ground."""
    random, (height, width) = np.random.default_rng(101), shape
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij", sparse=True)
    radius = np.hypot(y, x) / (0.5 + 0.05 * np.sin(7 * np.arctan2(y, x)))
    mottle = Image.fromarray(random.integers(0, 60, (30, 40, 3), np.uint8)).resize((width, height))
    ground = mottle + random.integers(0, 20, (*shape, 3), np.uint8) + np.uint8([50, 90, 60])
    photo = ground + (radius < 1)[..., None] * np.uint8([70, 10, 0])
    marks = np.uint8((radius < 0.2) + 2 * (abs(radius - 1.5) < 0.02))
    seeds = vs.Seeds(marks[None], vs.Grid.regular((1, *shape), (1, 1, 1)), {1: "shape", 2: "background"})
    for name, array in {"photo": photo, "ground": ground}.items():
        Image.fromarray(array).save(f"{name}.png", compress_level=1)
    vs.write_seeds("seeds.png", seeds)
    top, left = height // 6, width // 6
    segment, box = "segment photo.png -o out.png", np.s_[top : 5 * top, left : 5 * left]
    return {
        "Seeds": (f"{segment} --seeds seeds.png", lambda: vs.segment_volume(photo, seeds)),
        "Box": (f"{segment} --box {left},{top},{5 * left},{5 * top}", lambda: methods.grabcut(photo, box)),
        "Reference": (
            f"{segment} --reference ground.png",
            lambda: methods.subtract_background(photo, ground),
        ),
        "Boykov-Jolly": (
            f"{segment} --seeds seeds.png --method boykov-jolly",
            lambda: methods.boykov_jolly(photo, seeds),
        ),
        "k-means": (f"{segment} --method kmeans", lambda: methods.kmeans(photo)),
        "Chan-Vese": (f"{segment} --method chan-vese", lambda: methods.chan_vese(photo)),
        "Kernel Cut": (f"{segment} --method kernel-cut", lambda: methods.kernel_cut(photo)),
        "Label costs": (f"{segment} --method label-costs", lambda: methods.describe_regions(photo)),
        "Seam": (
            f"seam photo.png ground.png --offset {width // 2},0 -o out.png",
            lambda: methods.join_images(photo, ground, (0, width // 2)),
        ),
    }


def time_jobs(title: str, make: Callable[[Any], Jobs], shapes: Sequence[tuple[int, ...]]) -> None:
    rows: dict[str, dict[str, Any]] = {}
    for shape in shapes:
        size = " x ".join(map(str, shape[::-1]))
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, (command, call) in make(shape).items():
                repeats = 2 if shape == shapes[0] else 1  # The first run loads or compiles the kernels.
                seconds = timed(call, repeats)[1]
                run = [run_volseg(*command.split()) for _ in range(repeats)][-1]
                row = rows.setdefault(name, {"Job": name})
                row |= {f"{size}: command (s)": run.seconds, f"{size}: Python (s)": seconds}
                row |= {"GB": run.peak_gb} if shape == shapes[-1] else {}
    print_table(title, list(rows.values()))


if __name__ == "__main__":
    run_parts(
        scans=lambda: time_jobs("A CT of two organs", scan_jobs, [(48, 64, 64), (240, 512, 512)]),
        labels=lambda: time_jobs("8 labels, and 1,331", label_jobs, [(40, 40, 40), (220, 220, 220)]),
        pictures=lambda: time_jobs("A picture", picture_jobs, [(300, 400), (1500, 2000)]),
    )
