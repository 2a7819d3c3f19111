"""Reuse between one update and the next that cannot change the result."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from volseg.segment.options import SegmentOptions

Kept = TypeVar("Kept")


def round_log(value: float, options: SegmentOptions, unit: float = 1.0) -> float:
    """`value` rounded on a logarithmic scale, so that one more stroke seldom changes it."""
    steps = options.steps_per_octave
    return float(unit * 2 ** (np.round(steps * np.log2(value / unit)) / steps))


def _same(old: Any, new: Any) -> bool:
    return old is new or (np.array_equal(old, new) if isinstance(new, np.ndarray) else old == new)


class Memo:
    """Keeps the last result of each named step, for as long as the step's arguments stay equal."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def has(self, step: str, *arguments: Any) -> bool:
        return step in self._kept and all(map(_same, self._kept[step][0], arguments))

    def call(self, step: str, function: Callable[..., Kept], *arguments: Any) -> Kept:
        if not self.has(step, *arguments):
            self._kept.pop(step, None)  # Frees the old result before the new one is made.
            self._kept[step] = arguments, function(*arguments)
        return self._kept[step][1]
