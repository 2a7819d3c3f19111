"""Vessels and bones from seeds, beside GrowCut and a connected threshold at its best level.

`python -m benchmarks.bench_thin [PART...]`; the parts are abdomen, trees, angiogram, held_out,
single_bones, joints, organs and cost. All but trees need the medical data (see benchmarks/tasks.py), with its
unlabelled/ folder.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

import volseg as vs
from benchmarks.bench_segment import REPEATS, command, fastest
from benchmarks.measure import print_table, print_target, run_parts, timed
from benchmarks.peers import growcut, peer_dice
from benchmarks.phantoms import make_tree
from benchmarks.tasks import MEDICAL, Task, tasks
from volseg import methods
from volseg.methods.votes import otsu_level
from volseg.metrics import dice
from volseg.segment import bones, plain

TOUCHING = np.ones((3, 3, 3))
ABDOMEN = {"portal vein": ("portalvein", 0.8), "arteries": ("artery", 0.9), "bone": ("bone", 0.85)}
# Noise and spacing. The constants were set on other trees.
TREES = [(15, (1, 1, 1)), (30, (1, 1, 1)), (50, (1, 1, 1)), (25, (2, 1, 1)), (25, (1.2, 0.7, 0.7))]
# Values in the truth of ct_abdomen_3mm_totalseg.
HELD_OUT = {
    "right hip": "78",
    "sacrum": "25+26",
    "left femur": "75",
    "T12 vertebra": "32",
    "L5 vertebra": "27",
    "left tenth rib": "101",
    "right eleventh rib": "114",
    "portal vein": "64",
    "left iliac artery": "65",
    "vena cava": "63",
}
SINGLE_BONES = {"left hip": "77", "right hip": "78"} | {
    name: str(value) for value, name in enumerate(["L5", "L4", "L3", "L2", "L1", "T12"], 27)
}


@contextmanager
def without_plain_evidence() -> Iterator[None]:
    with (
        mock.patch.object(plain, "_shading", return_value=None),
        mock.patch.object(bones.Bone, "of", return_value=None),
    ):
        yield


def connected_threshold(task: Task, marks: np.ndarray) -> float:
    """The best Dice over five lower levels and two upper ones, chosen with the truth."""
    image, best = task.volume.array, 0.0
    low, middle, high = np.quantile(image[task.truth == 1], [0.02, 0.5, 0.98])
    for ceiling in (np.inf, high + (middle - low) / 2):
        for level in np.linspace(low, middle, 6)[:-1]:
            pieces, count = ndimage.label((image >= level) & (image <= ceiling))
            marked = np.bincount(pieces[marks == 1], minlength=count + 1) > 0
            marked[0] = False
            best = max(best, dice(marked[pieces], task.truth == 1))
    return best


def scores(task: Task, marks: np.ndarray, line: np.ndarray | None = None) -> dict:
    labels = task.segment(marks)
    with without_plain_evidence():
        sketched = task.segment(marks)
    row = {"task": task.name, "volseg": task.dice(labels), "without plain evidence": task.dice(sketched)}
    row |= {"GrowCut": peer_dice(growcut, task, marks), "threshold": connected_threshold(task, marks)}
    if line is not None:
        row |= {"centre line": labels[*line.T].mean(), "centre line without": sketched[*line.T].mean()}
    return row


def abdomen() -> None:
    loaded = (Task.load(name, "ct_abdomen_ircad17", f"truth_{stem}") for name, (stem, _) in ABDOMEN.items())
    rows = [scores(task, task.marks("usual")) for task in loaded]
    print_table("Dice on ct_abdomen_ircad17, from strokes on three slices", rows)
    for row in rows:
        print_target(f"Dice on the {row['task']}", row["volseg"], at_least=ABDOMEN[row["task"]][1])


def trees() -> None:
    rows = []
    for seed, (noise, spacing) in enumerate(TREES, 10):
        volume, marks, truth, line = make_tree(seed, noise, spacing)
        task = Task(f"noise {noise}, spacing {spacing}", "tree", volume, truth.astype(np.uint8))
        rows.append(scores(task, marks, line))
    print_table("Generated trees, marked on the trunk", rows)
    print_target("the least Dice", min(row["volseg"] for row in rows), at_least=0.9)
    print_target("the least share of the centre line", min(row["centre line"] for row in rows), at_least=0.9)


def angiogram() -> None:
    volume = vs.read_volume(MEDICAL / "unlabelled" / "ct_angiogram.nii.gz")
    pieces, _ = ndimage.label(volume.array > otsu_level(volume.array), TOUCHING)
    largest = pieces == np.bincount(pieces[pieces > 0]).argmax()
    task = Task("angiogram", "angiogram", volume, largest.astype(np.uint8))
    row = scores(task, task.marks("usual"), np.argwhere(skeletonize(largest)))
    print_table("The angiogram, against the largest piece above Otsu's level", [row])
    print_target("the share of its centre line", row["centre line"], at_least=0.95)


def held_out() -> None:
    loaded = (Task.load(name, "ct_abdomen_3mm_totalseg", objects=values) for name, values in HELD_OUT.items())
    print_table("Held out, at 3 mm", [scores(task, task.marks("usual")) for task in loaded])


def single_bones() -> None:
    """Vertebrae are marked in their bodies alone: what is left of them without their thin parts."""
    rows = []
    for name, value in SINGLE_BONES.items():
        task = Task.load(name, "ct_abdomen_3mm_totalseg", objects=value)
        cores, _ = ndimage.label(ndimage.binary_opening(task.truth, iterations=2))
        allowed = (cores == np.bincount(cores[cores > 0]).argmax()) | ("hip" in name)
        rows.append({"task": name})
        for habit, title in (("usual", "three slices"), ("one slice", "one slice")):
            marks = task.marks(habit)
            marks[(marks == 1) & ~allowed] = 0
            rows[-1][title] = task.dice(task.segment(marks))
            with without_plain_evidence():
                rows[-1][f"{title}, without"] = task.dice(task.segment(marks))
    print_table("Single bones at 3 mm", rows)


def joints() -> None:
    """Each bone has centre lines on three slices, and there is no background."""
    values = {"left femur": "75", "left hip": "77", "right femur": "76", "right hip": "78", "sacrum": "25+26"}
    values |= SINGLE_BONES | {"T11": "33"}
    task = Task.load("bones", "ct_abdomen_3mm_totalseg", objects=" ".join(values.values()))
    marks = task.marks("usual")
    labels = methods.threshold(task.volume, "bone", seeds=marks * (marks <= len(values))).labels.array
    found = {name: dice(labels == value, task.truth == value) for value, name in enumerate(values, 1)}
    print_table("Dice of --threshold bone with seeds", [found])


def organs() -> None:
    losses = []
    for task in tasks():
        marks = task.marks()
        with without_plain_evidence():
            sketched = task.dice(task.segment(marks))
        losses.append(sketched - task.dice(task.segment(marks)))
    print_target("the tasks' mean loss to plain evidence", float(np.mean(losses)), at_most=0.003)
    print_target("the largest loss", max(losses), at_most=0.02)


def cost() -> None:
    task = next(tasks("liver_ct"))
    marks = task.marks()
    with tempfile.TemporaryDirectory() as folder:
        whole = fastest(lambda: command(task, folder)).seconds
    _, with_it = timed(lambda: task.segment(marks), REPEATS)
    with without_plain_evidence():
        _, without = timed(lambda: task.segment(marks), REPEATS)
    slowing = whole / (whole - (with_it - without))
    print_target("the liver command's time over that without plain evidence", slowing, at_most=1.2)


if __name__ == "__main__":
    run_parts(
        abdomen=abdomen,
        trees=trees,
        angiogram=angiogram,
        held_out=held_out,
        single_bones=single_bones,
        joints=joints,
        organs=organs,
        cost=cost,
    )
