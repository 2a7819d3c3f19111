"""Dice from seeds, beside GrowCut, the random walker and watershed.

`python -m benchmarks.bench_accuracy [PART...]`; the parts are tasks, held_out, habits, damage and tuning.
Needs the scans, truths, seeds and tasks.tsv of the medical data (see benchmarks/tasks.py).
"""

from dataclasses import replace

import numpy as np

import volseg as vs
from benchmarks.measure import print_table, print_target, run_parts
from benchmarks.peers import growcut, peer_dice, random_walker, watershed
from benchmarks.strokes import HABITS
from benchmarks.tasks import Task, case_file, tasks
from volseg.segment.options import SegmentOptions

# No weight was fitted on these.
UNSEEN_ORGANS = {
    "vena cava and hepatic veins": ("ct_abdomen_ircad17", "truth_venoussystem", "1"),
    "right hip": ("ct_abdomen_3mm_totalseg", "truth", "78"),
    "L1 vertebra": ("ct_abdomen_3mm_totalseg", "truth", "31"),
    "pancreas": ("ct_abdomen_3mm_totalseg", "truth", "7"),
    "prostate, CT": ("ct_abdomen_3mm_totalseg", "truth", "22"),
    "back muscles": ("ct_abdomen_3mm_totalseg", "truth", "86 87"),
    "gallbladder, MR": ("mr_abdomen_3mm_totalseg", "truth", "4"),
    "aorta, MR": ("mr_abdomen_3mm_totalseg", "truth", "23"),
    "corpus callosum": ("mr_brain_structures_itksnap", "truth", "8"),
    "left hippocampus": ("mr_brain_structures_itksnap", "truth", "5"),
}
# The weights of the energy, as SegmentOptions names them. The two likelihoods move together.
WEIGHTS = (
    *("path_length", "likelihood texture", "remoteness", "bias", "preference_blur", "sketch_smoothness"),
    *("local_appearance", "smoothness"),
)


def mean_row(rows: list[dict]) -> dict:
    name, *scores = rows[0]
    return {name: "mean"} | {column: float(np.mean([row[column] for row in rows])) for column in scores}


def beside(task: Task, marks: np.ndarray, *peers) -> dict:
    scores = {peer.__name__.replace("_", " "): peer_dice(peer, task, marks) for peer in peers}
    return {"task": task.name, "volseg": task.dice(task.segment(marks)), **scores}


def given_tasks() -> None:
    rows = [beside(task, task.marks(), growcut, random_walker, watershed) for task in tasks()]
    print_table("Dice on the tasks' own seeds", [*rows, mean_row(rows)])
    print_target("Dice on liver_ct", rows[0]["volseg"], at_least=0.93)
    print_target("mean Dice", mean_row(rows)["volseg"], at_least=0.91)
    behind = max(max(row["growcut"], row["random walker"], row["watershed"]) - row["volseg"] for row in rows)
    print_target("the most that a task is behind its best peer", behind, at_most=0.02)

    glioma = next(tasks("glioma_6_mr"))
    both = vs.read_volume([case_file(glioma.case, stem) for stem in ("image", "image_t1c")])
    labels = replace(glioma, volume=both).segment(glioma.marks())
    print(f"glioma_6_mr with FLAIR and T1c: {glioma.dice(labels):.3f}")


def held_out() -> None:
    loaded = (Task.load(name, *source) for name, source in UNSEEN_ORGANS.items())
    rows = [beside(task, task.marks("usual"), growcut) for task in loaded]
    print_table("Organs on which no weight was fitted", [*rows, mean_row(rows)])


def habits() -> None:
    scores = {habit: [] for habit in HABITS if habit != "usual"}
    for task in tasks():
        for habit, rows in scores.items():
            rows.append(beside(task, task.marks(habit), growcut))
    means = [mean_row(rows) | {"task": habit} for habit, rows in scores.items()]
    print_table("Mean Dice by drawing habit", means)
    print_target(
        "the least lead over GrowCut", min(row["volseg"] - row["growcut"] for row in means), at_least=0
    )


def damaged_images(task: Task) -> dict[str, np.ndarray]:
    image = task.volume.array.astype(np.float32)
    z, y, x = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype=np.float32) for n in image.shape), indexing="ij", sparse=True
    )
    noise = np.random.default_rng(0).standard_normal(image.shape, np.float32)
    return {
        "unchanged": image,
        "times 0.01, plus 7": image * np.float32(0.01) + 7,
        "noise as strong as the object's own variation": image + image[task.truth == 1].std() * noise,
        "bias field of 30%": image * (1 + np.float32(0.1) * (x + y * y - z)),
        "-3024 outside a circle": np.where((x * x + y * y > 1) & (task.truth == 0), np.float32(-3024), image),
    }


def damage() -> None:
    scores: dict[str, list[float]] = {}
    for task in tasks():
        marks = task.marks()
        for name, image in damaged_images(task).items():
            damaged = replace(task, volume=vs.Volume(image, task.volume.grid))
            scores.setdefault(name, []).append(task.dice(damaged.segment(marks)))
    rows = [
        {
            "image": name,
            "mean Dice": np.mean(dice),
            "largest loss": np.subtract(scores["unchanged"], dice).max(),
        }
        for name, dice in scores.items()
    ]
    print_table("Damaged images", rows)


def tuning() -> None:
    """Score each case with the weights, the defaults or a neighbour, that do best on the other cases."""
    default = SegmentOptions()
    candidates = [default] + [
        replace(default, **{name: getattr(default, name) * factor for name in names})
        for names in map(str.split, WEIGHTS)
        for factor in (2 / 3, 3 / 2)
    ]
    cases, scores = [], []
    for task in tasks():
        seeds = task.seeds(task.marks())
        results = (vs.Segmenter(task.volume, options=candidate).update(seeds) for candidate in candidates)
        scores.append([task.dice(result.labels.array) for result in results])
        cases.append(task.case)
    table, of_case = np.array(scores), np.array(cases)
    left_out = [
        row[table[of_case != case].mean(axis=0).argmax()] for case, row in zip(cases, table, strict=True)
    ]
    means = table.mean(axis=0)
    print(f"Defaults: {means[0]:.3f}. One weight moved by half: {means.min():.3f} to {means.max():.3f}.")
    print(f"Leave one case out, among {len(candidates)} settings: {np.mean(left_out):.3f}")


if __name__ == "__main__":
    run_parts(tasks=given_tasks, held_out=held_out, habits=habits, damage=damage, tuning=tuning)
