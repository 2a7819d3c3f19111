"""Time and memory of segmenting from seeds.

`python -m benchmarks.bench_segment [PART...]`; the parts are liver, corrections, start_up and whole_scan.
All but whole_scan need the tasks liver_ct and hippocampus_mr of the medical data (see benchmarks/tasks.py).
"""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import volseg as vs
from benchmarks.bench_corrections import at_largest_error, corrections
from benchmarks.measure import print_table, print_target, run_parts, run_volseg, timed
from benchmarks.peers import growcut_filter, working_box
from benchmarks.strokes import draw_seeds
from benchmarks.tasks import Task, case_file, tasks

REPEATS = 3  # For volseg and its peer alike; the least time counts.


def command(task: Task, folder: str, *options: object):
    output = Path(folder, "labels.nii.gz")
    return run_volseg(
        "segment", case_file(task.case, "image"), "--seeds", task.seed_file, "-o", output, *options
    )


def fastest(work):
    return min((work() for _ in range(REPEATS)), key=lambda run: run.seconds)


def liver() -> None:
    task = next(tasks("liver_ct"))
    marks = task.marks()
    with tempfile.TemporaryDirectory() as folder:
        run = fastest(lambda: command(task, folder, "--mesh", Path(folder, "liver.stl")))
    _, api = timed(lambda: task.segment(marks), REPEATS)
    box = working_box(marks)
    # A filter keeps its result, so each run needs a new one.
    filters = (growcut_filter(task.volume.array[box], marks[box], task.spacing) for _ in range(REPEATS))
    peer = min(timed(grow.Update)[1] for grow in filters)
    row = {"command, s": run.seconds, "GB": run.peak_gb, "segment_volume, s": api, "GrowCut filter, s": peer}
    print_table("liver_ct; the command reads its files and writes labels and a mesh", [row])
    print_target("the command's speed over the GrowCut filter", peer / run.seconds, at_least=4)


def correcting() -> None:
    task = next(tasks("liver_ct"))
    first, *later = (task.seeds(marks) for marks, _ in corrections(task, at_largest_error))
    segmenter = vs.Segmenter(task.volume)
    _, solve = timed(lambda: segmenter.update(first))
    added, erased = (
        np.median([timed(lambda seeds=seeds: segmenter.update(seeds))[1] for seeds in edits])
        for edits in (later, [*later[-2::-1], first])
    )
    row = {"first solve, s": solve, "stroke added, s": added, "stroke erased, s": erased}
    print_table("Segmenter.update on liver_ct, medians of five corrections", [row])
    print_target("seconds a correction", added, at_most=0.3)
    print_target("a correction's speed over the first solve", solve / added, at_least=10)


def start_up() -> None:
    task = next(tasks("hippocampus_mr"))
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        cold, warm = command(task, folder), fastest(lambda: command(task, folder))
    help_seconds = fastest(lambda: run_volseg("--help")).seconds
    row = {"--help, s": help_seconds, "first run, s": cold.seconds, "later runs, s": warm.seconds}
    print_table("Start-up, on hippocampus_mr", [row])
    print_target("seconds for the first run", cold.seconds, at_most=30)
    print_target("seconds for a small task", warm.seconds, at_most=1)


def write_body(folder: str, slices: int) -> np.ndarray:
    """A noisy, bumpy trunk that nearly fills a scan of 512 x 512 x `slices`. Returns its mask."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[-1:1:512j, -1:1:512j]
    radius, angle = np.hypot(x / 0.85, y / 0.65), np.arctan2(y, x)
    truth, image = np.zeros((slices, 512, 512), np.uint8), np.zeros((slices, 512, 512), np.int16)
    for z, along in enumerate(np.linspace(-1.05, 1.05, slices)):
        truth[z] = radius < (1 - along**8) * (0.95 + 0.05 * np.sin(5 * angle + z / 40))
        image[z] = 100 * truth[z] + 25 * random.standard_normal((512, 512), np.float32)
    grid = vs.Grid.regular(image.shape, (1.0, 0.8, 0.8))
    vs.write_volume(Path(folder, "body.nii"), vs.Volume(image, grid))
    vs.write_seeds(Path(folder, "seeds.nii.gz"), vs.Seeds(draw_seeds(truth, grid.spacing, "usual"), grid))
    return truth


def whole_scan() -> None:
    rows = []
    for slices in (120, 1200):
        with tempfile.TemporaryDirectory() as folder:
            truth = write_body(folder, slices)
            image, seeds, labels = (
                Path(folder, name) for name in ("body.nii", "seeds.nii.gz", "labels.nii.gz")
            )
            run = run_volseg("segment", image, "--seeds", seeds, "-o", labels, "--connectivity", 26)
            wrong = np.count_nonzero(vs.read_labels(labels).array != truth) / np.count_nonzero(truth)
        rows.append(
            {"slices": slices, "seconds": run.seconds, "GB": run.peak_gb, "wrong voxels": f"{wrong:.2%}"}
        )
    print_table("A body-sized object in slices of 512 x 512, at 26 neighbours", rows)
    print_target("GB at 1200 slices", rows[1]["GB"], at_most=12)
    print_target("time at ten times the size", rows[1]["seconds"] / rows[0]["seconds"], at_most=12)


if __name__ == "__main__":
    run_parts(liver=liver, corrections=correcting, start_up=start_up, whole_scan=whole_scan)
