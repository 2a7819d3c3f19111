"""Seeds' later corrections, each of which mends the result before it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from volseg.energy.result import Result, Suggestion
from volseg.progress import checkpoint, stage
from volseg.seeds import Seeds
from volseg.segment.mending import mend_stroke
from volseg.volume import Volume

_SETTLED_VOXELS = 8  # A suggestion this near a correction has been followed.


def _not_followed(first: Result, corrected: np.ndarray, count: int) -> list[Suggestion]:
    places = first.suggest_strokes(4 * count)
    return [each for each in places if np.abs(corrected - each.index).max(axis=1).min() > _SETTLED_VOXELS][
        :count
    ]


class Corrections:
    """Keeps the first result and each correction's region, so that one more correction costs one mend."""

    def __init__(self, image: Volume, within: np.ndarray | None) -> None:
        self._image, self._within = image, within
        self._first: tuple[list[object], Result] | None = None
        self._regions: list[tuple[tuple[int, bytes], np.ndarray]] = []

    def apply(self, segment: Callable[[Seeds], Result], seeds: Seeds) -> Result:
        """`segment` the seeds without their corrections, and then mend the labels with each in turn."""
        plain, strokes = seeds.split_corrections()
        indices, values = plain.marks
        key: list[object] = [
            indices.tobytes(),
            values.tobytes(),
            dict(seeds.names),
            dict(seeds.colours),
            seeds.background,
        ]
        if self._first is None or self._first[0] != key:
            self._first, self._regions = (key, segment(plain)), []
        first = self._first[1]
        labels = first.labels.array.copy()
        with stage("mend"):
            for turn, (value, stroke) in enumerate(strokes):
                label, drawn = 0 if value == first.background else value, (value, stroke.tobytes())
                if turn == len(self._regions) or self._regions[turn][0] != drawn:
                    checkpoint()
                    region = mend_stroke(self._image, labels, stroke, label, indices[values != value])
                    if label and self._within is not None:
                        region = region[self._within[tuple(region.T)]]
                    self._regions[turn:] = [(drawn, region.astype(np.int32))]
                labels[tuple(self._regions[turn][1].T)] = label
                indices, values = (
                    np.concatenate([indices, stroke]),
                    np.r_[values, np.full(len(stroke), value)],
                )
        result = replace(first, labels=replace(first.labels, array=labels))
        if not strokes:
            return result
        return replace(
            result, suggester=partial(_not_followed, first, np.concatenate([s for _, s in strokes]))
        )
