"""A simulated user corrects each task five times: at the largest error, where volseg suggests, or anywhere.

`python -m benchmarks.bench_corrections [PART...]`; the parts are errors, clicks and suggestions.
Needs the scans, seeds and tasks.tsv of the medical data (see benchmarks/tasks.py).
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

import volseg as vs
from benchmarks.measure import print_table, print_target, run_parts
from benchmarks.strokes import largest_error, mark_at
from benchmarks.tasks import Task, tasks
from volseg.energy.result import Result
from volseg.grid import bounding_box

ROUNDS = 5

Chooser = Callable[[Task, Result, np.random.Generator], tuple]


def at_largest_error(task: Task, result: Result, _) -> tuple:
    return largest_error(task.truth, result.labels.array, task.spacing)


def where_suggested(task: Task, result: Result, _) -> tuple:
    return result.suggest_strokes(1)[0].index


def anywhere(task: Task, result: Result, random: np.random.Generator) -> tuple:
    return tuple(random.integers(part.start, part.stop) for part in bounding_box(result.labels.array))


def corrections(
    task: Task, choose: Chooser, habit: str | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The seeds and the labels, at first and after each correction."""
    segmenter, marks, random = vs.Segmenter(task.volume), task.marks(habit), np.random.default_rng(0)
    for turn in range(ROUNDS + 1):
        result = segmenter.update(task.seeds(marks))
        yield marks.copy(), result.labels.array
        if turn < ROUNDS:
            mark_at(marks, task.truth, result.labels.array, task.spacing, choose(task, result, random))


def spoilt_far_away(task: Task, stroke: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """Net new wrong voxels more than the object's radius from the stroke's box, as a share of the object."""
    count = np.count_nonzero(task.truth)
    radius = (count * task.spacing.prod() * 3 / (4 * np.pi)) ** (1 / 3)
    reach = np.ceil(radius / task.spacing).astype(int)
    near = zip(bounding_box(stroke) or (slice(0, 0),) * 3, reach, strict=True)
    change = (after != task.truth).astype(np.int8) - (before != task.truth)
    change[tuple(slice(max(0, part.start - extra), part.stop + extra) for part, extra in near)] = 0
    return float(change.sum() / count)


def row_of(user: str, scores: list[list[float]]) -> dict:
    return {"strokes placed": user} | {str(turn): mean for turn, mean in enumerate(np.mean(scores, axis=0))}


def errors(habit: str | None = None) -> None:
    scores, spoilt = [], []
    for task in tasks():
        states = list(corrections(task, at_largest_error, habit))
        scores.append([task.dice(labels) for _, labels in states])
        for (old_marks, before), (marks, after) in pairwise(states):
            spoilt.append(spoilt_far_away(task, marks != old_marks, before, after))
    print_table(
        f"Mean Dice after each correction of {habit or 'the given seeds'}",
        [row_of("at the largest error", scores)],
    )
    print_target("mean Dice after five corrections", np.mean(scores, axis=0)[-1], at_least=0.94)
    print(f"Share of the object spoilt far away: median {np.median(spoilt):.2%}, most {max(spoilt):.2%}")
    falls = -np.diff(scores)
    print(f"Dice fell by over 0.01 in {(falls > 0.01).sum()} of {falls.size}; most {falls.max():.3f}")


def suggestions() -> None:
    users = {"where suggested": where_suggested, "at random": anywhere}
    scores = {user: [] for user in users}
    for task in tasks():
        for user, choose in users.items():
            scores[user].append([task.dice(labels) for _, labels in corrections(task, choose)])
    rows = [row_of(user, dice) for user, dice in scores.items()]
    print_table("Mean Dice after each correction", rows)
    print_target("the suggestions' lead", rows[0][str(ROUNDS)] - rows[1][str(ROUNDS)], at_least=0)


if __name__ == "__main__":
    run_parts(errors=errors, clicks=partial(errors, "a few clicks"), suggestions=suggestions)
