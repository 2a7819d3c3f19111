"""Starting from labels that exist: mending, filling between slices, carrying over, and correcting seeds.

`python -m benchmarks.bench_corrections [PART...]`; the parts are mend, fill, carry, growth, failures, lines,
clicks, suggestions and speed, which alone is timed. Needs the scans, seeds and tasks.tsv of the medical
data (see benchmarks/tasks.py). Every third task was kept out of fitting the weights.
"""

import hashlib
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import volseg as vs
from benchmarks.measure import print_table, print_target, run_parts, timed
from benchmarks.mistakes import another_visit, cap, leak, next_line, straight_line
from benchmarks.strokes import largest_error, mark_at
from benchmarks.tasks import Task, tasks
from volseg.grid import bounding_box, box_shape, widened
from volseg.metrics import dice
from volseg.segment.alignment import align
from volseg.segment.carrying import carry_labels
from volseg.segment.mending import mend_labels, mend_stroke
from volseg.segment.outlines import fill_slices
from volseg.segment.recut import signed_distance
from volseg.segment.registration import covered, register, sampled

LINES = 10
TRIALS = 3
ITK_CACHE = Path(tempfile.gettempdir()) / "volseg-itk-fill"


def cropped(task: Task, margin: float = 0.3) -> Task:
    """The task in its objects' box, with this share more on each side."""
    tight = bounding_box(task.truth)
    box = widened(tight, np.maximum(margin * np.array(box_shape(tight)), 6), task.truth.shape)
    return replace(task, volume=task.volume.crop(box), truth=task.truth[box].copy())


def cropped_tasks(margin: float = 0.3) -> Iterator[Task]:
    return (cropped(task, margin) for task in tasks())


def summed_up(title: str, rows: list[dict]) -> dict:
    """Print a row for each task and their means, and return the means over all."""
    held_out = rows[2::3]
    groups = {
        "**tuned on**": [row for row in rows if row not in held_out],
        "**held out**": held_out,
        "**all**": rows,
    }
    means = [
        {"task": name} | {key: float(np.mean([row[key] for row in group])) for key in list(rows[0])[1:]}
        for name, group in groups.items()
    ]
    print_table(title, rows + means)
    return means[-1]


def error_removed(task: Task, error: np.ndarray, wrong: int, right: int) -> float:
    mask, line = np.where(error, np.uint8(wrong), task.truth), straight_line(error, task.spacing)
    mask[tuple(mend_stroke(task.volume, mask, line, right).T)] = right
    return 1 - np.count_nonzero(mask != task.truth) / np.count_nonzero(error)


def mend() -> None:
    rows, every = [], []
    for task in cropped_tasks():
        random, falls = np.random.default_rng(0), {"cap": [], "round leak": [], "flooded leak": []}
        for value in np.arange(TRIALS) % task.truth.max() + 1:
            mask, free = task.truth == value, task.truth == 0
            falls["cap"].append(error_removed(task, cap(mask, task.spacing, random), 0, int(value)))
            for name, image in (("round leak", None), ("flooded leak", task.volume.array)):
                falls[name].append(
                    error_removed(task, leak(mask, free, task.spacing, random, image), value, 0)
                )
        every += [fall for each in falls.values() for fall in each]
        rows.append({"task": task.name} | {name: float(np.mean(each)) for name, each in falls.items()})
    means = summed_up("Share of the wrong voxels that one line removes, net of new ones", rows)
    leaks = (means["round leak"] + means["flooded leak"]) / 2
    print_target("the mean over caps and leaks", (means["cap"] + leaks) / 2, at_least=0.65)
    print_target(
        f"the least of {len(every)}, of which {sum(f < 0 for f in every)} rose,", min(every), at_least=0
    )


def speed() -> None:
    """The CT of the liver, stretched to 300 slices, with 1 label and with 100."""
    rows = []
    for task in tasks("liver_ct", "liver_tumour_ct"):
        slices = np.linspace(0, len(task.truth) - 1, 300).round().astype(int)
        spacing = task.spacing * (len(task.truth) / 300, 1, 1)
        image, truth = vs.Volume.of(task.volume.array[slices], spacing), task.truth[slices]
        error = cap(truth == 1, spacing, np.random.default_rng(0))
        line, mask = straight_line(error, spacing), truth * ~error
        others = (
            (np.arange(300) // 3 + 1).astype(np.uint8)[:, None, None] * (image.array > 200) * (truth == 0)
        )
        strokes = np.zeros_like(mask)
        strokes[tuple(line.T)] = 1
        for labels in (mask, mask + others):
            region, seconds = timed(partial(mend_stroke, image, labels, line, 1), 4)
            whole = timed(partial(mend_labels, image, labels, strokes), 2)[1]
            row = {"task": task.name, "labels": int(labels.max()), "voxels moved": len(region)}
            rows.append(row | {"a stroke, s": seconds, "mend_labels, s": whole})
    print_table("Mending a 15% cap on 512 x 512 x 300 voxels", rows)
    print_target("the slowest stroke, in seconds,", max(row["a stroke, s"] for row in rows), at_most=0.1)


def by_signed_distance(outlines: np.ndarray, drawn: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    filled, distances = outlines > 0, [signed_distance(outlines[z] > 0, spacing[1:]) for z in drawn]
    for first, last, before, after in zip(drawn, drawn[1:], distances, distances[1:], strict=False):
        for z in range(first + 1, last):
            filled[z] = before * (last - z) + after * (z - first) > 0
    return filled


def by_itk(outlines: list[np.ndarray]) -> Iterator[np.ndarray]:
    ITK_CACHE.mkdir(exist_ok=True)
    paths = [ITK_CACHE / f"{hashlib.sha256(each.tobytes()).hexdigest()[:16]}.npz" for each in outlines]
    missing = {
        path.with_suffix(".npy"): each
        for path, each in zip(paths, outlines, strict=True)
        if not path.exists()
    }
    for path, each in missing.items():
        np.save(path, each)
    while left := [path for path in missing if not path.with_suffix(".npz").exists()]:
        subprocess.run([sys.executable, "-m", "benchmarks.fill_with_itk", *left], check=False)
        assert left[0].with_suffix(".npz").exists(), "ITK's filter failed."
    for path in missing:
        path.unlink()
    return (np.load(path)["filled"] > 0 for path in paths)


def filled_from(title: str, choose: Callable[[int, int], np.ndarray]) -> tuple[dict, list[dict]]:
    def undrawn(found: np.ndarray, true: np.ndarray, drawn: np.ndarray) -> float:
        return dice(np.delete(found, drawn, 0), np.delete(true, drawn, 0))

    scores, objects = {}, []
    for task in cropped_tasks(0.1):
        outlines, own = np.zeros_like(task.truth), []
        for value in range(1, task.truth.max() + 1):
            true = task.truth == value
            present = np.flatnonzero(true.any(axis=(1, 2)))
            drawn = np.intersect1d(choose(present[0], present[-1]), present)
            outlines[drawn] += np.uint8(value) * true[drawn]
            if len(drawn) < len(present):
                own.append((value, true, drawn))
        filled = fill_slices(task.volume, outlines).labels.array if own else None
        scores[task.name] = {"volseg": [], "signed distance": [], "ITK": []}
        for value, true, drawn in own:
            alone = (outlines == value).astype(np.uint8)
            scores[task.name]["volseg"].append(undrawn(filled == value, true, drawn))
            scores[task.name]["signed distance"].append(
                undrawn(by_signed_distance(alone, drawn, task.spacing), true, drawn)
            )
            objects.append((task.name, alone, true, drawn))
    for (name, _, true, drawn), found in zip(objects, by_itk([each[1] for each in objects]), strict=True):
        scores[name]["ITK"].append(undrawn(found, true, drawn))
    rows = [
        {"task": name} | {key: float(np.mean(each)) for key, each in row.items()}
        for name, row in scores.items()
    ]
    return summed_up(f"Dice on the undrawn slices, from {title}", rows), rows


def fill() -> None:
    def seven(first: int, last: int) -> np.ndarray:
        """An object of seven slices would leave none undrawn, and is drawn on four."""
        return np.linspace(first, last, 7 if last - first > 6 else 4).round().astype(int)

    print_target(
        "mean Dice from seven slices", filled_from("seven slices", seven)[0]["volseg"], at_least=0.945
    )
    _, rows = filled_from("every fifth slice", lambda first, last: np.r_[first:last:5, last])
    lead = min(row["volseg"] - max(row["signed distance"], row["ITK"]) for row in rows)
    print_target("the least lead over the better peer", lead, at_least=-0.005)


def by_demons(target: vs.Volume, source: vs.Volume) -> np.ndarray:
    """SimpleITK's usual recipe, on one grid: matched histograms, then symmetric demons on three levels."""
    fixed, moving = (sitk.Cast(each.to_sitk(), sitk.sitkFloat32) for each in (target, source))
    moving, field = sitk.HistogramMatching(moving, fixed, 256, 15, False), None
    spacing, finest = (
        target.grid.spacing[::-1],
        (target.grid.size * target.grid.voxel_volume / 5e5) ** (1 / 3),
    )
    for scale, steps in ((4, 60), (2, 40), (1, 20)):
        side = scale * max(finest, spacing.min())
        factors = (
            np.clip(np.rint(side / spacing), 1, np.maximum(np.array(fixed.GetSize()) // 4, 1))
            .astype(int)
            .tolist()
        )
        small = [sitk.BinShrink(each, factors) for each in (fixed, moving)]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(steps)
        demons.SetStandardDeviations(1.3)
        start = [] if field is None else [sitk.Resample(field, small[0], useNearestNeighborExtrapolator=True)]
        field = demons.Execute(*small, *start)
    moves = sitk.GetArrayFromImage(sitk.Resample(field, fixed, useNearestNeighborExtrapolator=True))
    return np.indices(target.grid.shape) + np.moveaxis(moves @ target.grid.index_from_world[:3, :3].T, 3, 0)


def moved(labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each label is interpolated linearly, as in making the truth. Taking the nearest voxel is worse."""
    shares = [sampled(labels == value, places) for value in range(labels.max() + 1)]
    return np.argmax(shares, axis=0) * covered(places, labels.shape)


def carry(growth: float = 0) -> None:
    rows = []
    for task in cropped_tasks(0.2):
        source, grid, random = task.volume, task.volume.grid, np.random.default_rng(0)
        scan, truth, places = another_visit(source.array, task.truth, task.spacing, random, growth=growth)
        target = vs.Volume(scan, grid)
        match = register(target, source, task.truth, align(target, source))
        found = {
            "unmoved": task.truth,
            "SimpleITK's demons": moved(task.truth, by_demons(target, source)),
            "volseg's registration": moved(task.truth, match.places(grid, grid)),
            "volseg": carry_labels(target, task.truth, source).labels.array,
            "true motion": moved(task.truth, places),
            "true motion, nearest voxel": moved(task.truth, np.rint(places)),
        }
        scores = {key: replace(task, truth=truth).dice(each) for key, each in found.items()}
        rows.append({"task": task.name} | scores | {"agreement": match.agreement})
    means = summed_up(f"Dice on a scan bent by up to 15 mm, whose objects change by {growth} voxels", rows)
    for peer in ("SimpleITK's demons", "volseg's registration"):
        print_target(
            f"1 - Dice, over that of {peer} alone,", (1 - means["volseg"]) / (1 - means[peer]), at_most=0.5
        )


def failures() -> None:
    """Pairs that should be carried, and pairs that cannot be. A wrong result should be refused."""
    names = "liver_ct_3mm", "spleen_kidneys_ct", "heart_1_mr", "heart_99_mr", "glioma_5_mr", "glioma_6_mr"
    chosen, rows = [cropped(task, 0.6) for task in tasks(*names, "lung_tumour_ct", "tumour_thick_mr")], []
    for task, other in zip(chosen, chosen[1:] + chosen[:1], strict=True):
        random, grid = np.random.default_rng(0), task.volume.grid
        pair = np.array(another_visit(task.volume.array, task.truth, task.spacing, random)[:2])
        half, noise = len(task.truth) // 2, pair[0][pair[1] > 0].std() * random.normal(size=grid.shape)
        changes = {
            "a metre away": pair,
            "half in view": pair[:, half:],
            "inverted and noisy": (noise - pair[0], pair[1]),
            "turned by 20 degrees": ndimage.rotate(pair, 20, (2, 3), False, order=0),
            "turned by 90 degrees": np.rot90(pair, 1, (2, 3)),
            "mirrored": pair[..., ::-1],
        }
        targets = {
            name: (
                vs.Volume(scan, vs.Grid.regular(scan.shape, grid.spacing, (1000, 0, 0), grid.direction)),
                truth,
            )
            for name, (scan, truth) in changes.items()
        }
        if other.case != task.case:
            targets["another patient"] = other.volume, other.truth
        for name, (target, truth) in targets.items():
            try:
                found = carry_labels(target, task.truth, task.volume).labels.array
                outcome = "right" if dice(found > 0, truth > 0) > 0.85 else "wrong"
            except vs.InputError:
                outcome = "refused"
            rows.append((name, outcome))
    counts = Counter(rows)
    outcomes = "right", "refused", "wrong"
    table = [{"new scan": name} | {each: counts[name, each] for each in outcomes} for name in dict(rows)]
    print_table("Carrying to scans that differ more; right is a Dice over 0.85", table)
    print_target("the wrong results that were not refused", sum(row["wrong"] for row in table), at_most=0)


def lines(habit: str | None = None) -> None:
    rows, falls = [], []
    for task in tasks():
        segmenter, seeds, scores = vs.Segmenter(task.volume), task.seeds(task.marks(habit)), []
        for turn in range(LINES + 1):
            labels = segmenter.update(seeds).labels.array
            scores.append(task.dice(labels))
            if turn < LINES:
                line, value = next_line(task.truth, labels, task.spacing)
                seeds = seeds.corrected(tuple(line.T), value or seeds.background)
        falls.append(-np.diff(scores).min())
        rows.append({"task": task.name} | {str(turn): scores[turn] for turn in (0, 1, 5, LINES)})
    means = summed_up(
        f"Dice after single lines on the largest error, from {habit or 'the given seeds'}", rows
    )
    print_target("mean Dice after ten lines", means[str(LINES)], at_least=0.95)
    print_target("the most that a line lowers a task", max(falls), at_most=0.01)


def at_largest_error(task: Task, result: vs.Result) -> tuple:
    return largest_error(task.truth, result.labels.array, task.spacing)


def corrections(
    task: Task, choose: Callable[[Task, vs.Result], tuple]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The seeds and the labels, at first and after each of five looks that add ordinary seeds."""
    segmenter, marks = vs.Segmenter(task.volume), task.marks()
    for _ in range(6):
        result = segmenter.update(task.seeds(marks))
        yield marks.copy(), result.labels.array
        mark_at(marks, task.truth, result.labels.array, task.spacing, choose(task, result))


def suggestions() -> None:
    random = np.random.default_rng(0)
    users = {
        "where suggested": lambda _, result: result.suggest_strokes(1)[0].index,
        "at random": lambda _, result: tuple(
            random.integers(a.start, a.stop) for a in bounding_box(result.labels.array)
        ),
    }
    rows = [
        {"task": task.name}
        | {user: task.dice([*corrections(task, choose)][-1][1]) for user, choose in users.items()}
        for task in tasks()
    ]
    summed_up("Dice after five looks", rows)


if __name__ == "__main__":
    clicks = partial(lines, "a few clicks")
    run_parts(
        mend=mend,
        fill=fill,
        carry=carry,
        growth=partial(carry, 2),
        failures=failures,
        lines=lines,
        clicks=clicks,
        suggestions=suggestions,
        speed=speed,
    )
