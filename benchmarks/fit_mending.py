"""Fit the weights of mending's cues, and write volseg/segment/lobe.json.

`python -m benchmarks.fit_mending` takes a few minutes. Run it after changing a cue in volseg/segment/lobe.py;
a new cue first needs a row of zeros in that file, since the mistakes are mended with the present weights.
Needs the medical data (see benchmarks/tasks.py) and the photographs. No object of a held-out task is used.
"""

import json
from collections.abc import Iterator
from itertools import chain

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

import volseg as vs
from benchmarks.bench_corrections import cropped, cropped_tasks
from benchmarks.measure import DATA
from benchmarks.mistakes import cap, leak, line_along, next_line, straight_line
from benchmarks.tasks import Task
from volseg.grid import bounding_box
from volseg.segment.lobe import WEIGHTS, Cues
from volseg.segment.mending import Mend

# More structures in the scans that are tuned on. Many look like their neighbours, as few of the tasks do.
STRUCTURES = {
    (
        "ct_abdomen_3mm_totalseg",
        "truth",
    ): "4 6 7 18 19 20 22 25 26 29 31 32 63 65 67 75 76 79 80 82 86 88 117",
    ("mr_abdomen_3mm_totalseg", "truth"): "2 3 6 7 19 46",
    ("mr_brain_structures_itksnap", "truth"): "2 3 4 5",
    ("ct_abdomen_ircad17", "truth_livertumor2"): "1",
    ("ct_chest_coarse_slicer", "truth"): "1 2 3",
    ("mr_glioma_brats_0005", "truth"): "1",
    ("mr_prostate_oblique", "truth"): "1 2",
    ("mr_hippocampus_001", "truth"): "1 2",
}
PHOTOGRAPHS = "banana1", "book", "cross", "fullmoon", "llama"
CELLS, SUMS, STEPS, BATCH = 400, 24, 6000, 64
# The truth, the labels, a line, its value, and the voxels at stake.
Mistake = tuple[np.ndarray, np.ndarray, np.ndarray, int, float]


def blobs(random: np.random.Generator) -> Task:
    """Two lumpy objects that touch, with clean edges. Scans alone would teach that no edge is sure."""
    shape = (1, 200, 200) if random.random() < 0.25 else (int(random.integers(36, 80)),) * 3
    places = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) * (n > 1) for n in shape), indexing="ij"), axis=3)
    truth = np.zeros(shape, np.uint8)
    for value, x in ((2, 0.45), (1, -0.2)):
        lumps = ndimage.gaussian_filter(random.normal(size=shape), shape[1] / 10, mode="wrap")
        radii = np.linalg.norm((places - (0, 0, x)) / random.uniform(0.3, 0.55, 3), axis=3)
        truth[radii + random.uniform(0, 0.2) * lumps / lumps.std() < 1] = value
    image = ndimage.gaussian_filter(random.permutation([0.0, 1, 2.2])[truth], random.uniform(0, 0.8))
    return Task("blobs", "", vs.Volume.of(image + random.normal(0, random.uniform(0.03, 0.4), shape)), truth)


def objects(random: np.random.Generator) -> Iterator[tuple[Task, int]]:
    """Each task, and how many mistakes to make in it."""
    yield from ((task, 24) for number, task in enumerate(cropped_tasks()) if number % 3 != 2)
    for (case, truth), values in STRUCTURES.items():
        for value in values.split():
            yield cropped(Task.load(f"{case} {truth} {value}", case, truth, value)), 12
    for name in PHOTOGRAPHS:
        image, truth = (Image.open(DATA / "photos" / name / file) for file in ("image.jpg", "truth.png"))
        mask = (np.array(truth.convert("L"))[None] > 127).astype(np.uint8)
        yield Task(name, "", vs.Volume.of(np.array(image.convert("RGB"))[None]), mask), 12
    yield from ((blobs(random), 6) for _ in range(24))


def made_mistakes(task: Task, count: int, random: np.random.Generator) -> Iterator[Mistake]:
    spacing, grey = task.spacing, task.volume.channels.mean(axis=3)
    for turn in range(count):
        truth = task.truth
        if len(truth) > 1 and truth.max() == 1 and random.random() < 0.25:
            # Many objects end by convention, on a slice, where the image goes on.
            truth, last = truth.copy(), int(np.quantile(np.nonzero(truth)[0], random.uniform(0.1, 0.9)))
            truth[np.s_[:last] if truth[:last].sum() < truth[last + 1 :].sum() else np.s_[last + 1 :]] = 0
        value, share = random.integers(truth.max()) + 1, np.exp(random.uniform(np.log(0.04), np.log(0.45)))
        mask, kind = truth == value, ("cap", "ball", "bite", "cap", "flood", "other")[turn % 6]
        wrong, right = (value, 0) if kind in ("ball", "flood") else (0, value)
        if not right:
            error = leak(
                mask, truth == 0, spacing, random, grey if kind == "flood" else None, min(share, 0.3)
            )
        elif kind == "other" and (truth.max() == 1 or random.random() < 0.5):
            error = mask
        else:
            error = cap(mask, spacing, random, share, kind == "bite")
            wrong = value % truth.max() + 1 if kind == "other" else 0
        axis = 0 if len(truth) == 1 or spacing[0] > 2 * spacing[1] else random.integers(3)
        line, habit = straight_line(error, spacing, axis), random.random()
        if habit < 0.2:
            line = line[len(line) // 4 : len(line) - len(line) // 4]
        elif habit < 0.35:
            corner = [part.start for part in bounding_box(error)]
            line = line_along(error[bounding_box(error)], spacing, tuple(line[0] - corner)) + corner
        yield truth, np.where(error, np.uint8(wrong), truth), line, int(right), error.sum()


def real_mistakes(task: Task, count: int) -> Iterator[Mistake]:
    """Those of a segmentation from seeds. The caller mends each before it takes the next."""
    labels = task.segment(task.marks("usual")) if task.case else None
    for _ in range(count if task.case else 0):
        stake = 0.05 * np.count_nonzero(task.truth) / task.truth.max()
        yield task.truth, labels, *next_line(task.truth, labels, task.spacing), stake


def examples(random: np.random.Generator) -> Iterator[dict]:
    """For each mistake, some cells: their cues, whether they are `wrong`, and their `shares` of the stake."""
    for task, count in objects(random):
        for truth, labels, line, value, stake in chain(
            made_mistakes(task, count, random), real_mistakes(task, 2 * count // 3)
        ):
            mend = Mend(task.volume, labels, line, value, line[:0])
            box, region = mend.region()
            cues = Cues(mend.around)
            if cues.open.any():
                table, wrong = cues.table(), mend.sampled(truth, [0.5])[cues.open] == value
                chances = 1 / (1 + (2 * cues.to_stroke[cues.open] / mend.around.size).astype(float) ** 3)
                chances *= 0.1 + table["loose lobe"] + table["label nearby"]
                chosen = random.choice(len(wrong), CELLS, p=(chances := chances / chances.sum()))
                yield {
                    "task": task.name,
                    "cues": {name: cue[chosen] for name, cue in table.items()},
                    "wrong": wrong[chosen],
                    "shares": mend.block.prod() / (chances[chosen] * CELLS * stake),
                }
            labels[box][region] = value


def fit(found: list[dict], random: np.random.Generator) -> dict[str, np.ndarray]:
    """Minimise the cross-entropy by Adam's steps, with weight decay."""
    cues = np.array([list(each["cues"].values()) for each in found], np.float32).swapaxes(1, 2)
    wrong, shares = (np.array([each[key] for each in found], np.float32) for key in ("wrong", "shares"))
    shares /= np.maximum(1, (shares * wrong).sum(axis=1, keepdims=True)) ** 0.5
    middle, spread = cues.mean(axis=(0, 1), dtype=float), cues.std(axis=(0, 1), dtype=float) + 1e-6
    cues = np.dstack([(cues - middle) / spread, np.ones(wrong.shape)]).astype(np.float32)
    weights = random.normal(0, 0.1, (cues.shape[2] + 1, SUMS)).astype(np.float32)
    drift, power = np.zeros((2, *weights.shape), np.float32)
    for step in range(1, STEPS + 1):
        batch = random.integers(len(found), size=BATCH), slice(step % 4, None, 4)
        inputs = cues[batch].reshape(-1, cues.shape[2])
        sums = np.maximum(inputs @ weights[:-1], 0)
        errors = shares[batch].ravel() * (expit(sums @ weights[-1]) - wrong[batch].ravel())
        slope = np.vstack([inputs.T @ (errors[:, None] * weights[-1] * (sums > 0)), errors @ sums])
        drift, power = 0.9 * drift + 0.1 * slope, 0.99 * power + 0.01 * slope**2
        weights -= 0.01 * (1 - step / STEPS) * (drift / (np.sqrt(power) + 1e-8) + 0.1 * weights)
    rows = weights[:-2] / spread[:, None]
    rest = {"bias": weights[-2] - middle @ rows, "odds": weights[-1]}
    return dict(zip(found[0]["cues"], rows, strict=True)) | rest


def write(weights: dict[str, np.ndarray]) -> None:
    rows = (f'"{name}": {json.dumps(row.astype(float).round(3).tolist())}' for name, row in weights.items())
    WEIGHTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    write(fit(list(examples(np.random.default_rng(1))), np.random.default_rng(0)))
