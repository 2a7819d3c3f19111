"""The segmentation tasks: a scan, seeds and the true objects 1..K.

Needs these in the data folder: medical/tasks.tsv (columns task, case, truth and objects),
medical/seeds/TASK.nii.gz, and medical/labelled/CASE/ with an image and its truths.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import volseg as vs
from benchmarks.measure import DATA
from benchmarks.strokes import draw_seeds
from volseg.metrics import dice

MEDICAL = DATA / "medical"


@dataclass(frozen=True)
class Task:
    name: str
    case: str
    volume: vs.Volume
    truth: np.ndarray

    @classmethod
    def load(cls, task: str, case: str, truth: str = "truth", objects: str = "1", **_: str) -> "Task":
        values = vs.read_labels(case_file(case, truth)).array
        numbered = np.zeros(values.shape, np.uint8)
        for number, merged in enumerate(objects.split(), 1):
            numbered[np.isin(values, [int(value) for value in merged.split("+")])] = number
        return cls(task, case, vs.read_volume(case_file(case, "image")), numbered)

    @property
    def spacing(self) -> np.ndarray:
        return self.volume.grid.spacing

    @property
    def seed_file(self) -> Path:
        return MEDICAL / "seeds" / f"{self.name}.nii.gz"

    def marks(self, habit: str | None = None) -> np.ndarray:
        """The task's own seeds, or ones simulated in a habit."""
        if habit is None:
            return vs.read_seeds(self.seed_file, self.volume.grid).array
        return draw_seeds(self.truth, self.spacing, habit)

    def seeds(self, marks: np.ndarray) -> vs.Seeds:
        return vs.Seeds(marks, self.volume.grid, background=int(self.truth.max()) + 1)

    def segment(self, marks: np.ndarray) -> np.ndarray:
        return vs.segment_volume(self.volume, self.seeds(marks)).labels.array

    def dice(self, labels: np.ndarray) -> float:
        """The mean over the objects."""
        values = range(1, self.truth.max() + 1)
        return float(np.mean([dice(labels == value, self.truth == value) for value in values]))


def case_file(case: str, stem: str) -> Path:
    return next((MEDICAL / "labelled" / case).glob(f"{stem}.n*"))


def tasks(*names: str) -> Iterator[Task]:
    """The named tasks, or all of them, one at a time."""
    with (MEDICAL / "tasks.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    return (Task.load(**row) for row in rows if not names or row["task"] in names)
