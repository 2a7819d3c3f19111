"""Reuse between one update and the next that cannot change the result."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

_RUNGS_PER_OCTAVE = 4


def on_ladder(value: float, unit: float = 1.0) -> float:
    """`value` to the nearest of a few sizes per doubling, so that one more stroke seldom changes it."""
    return float(unit * 2 ** (np.round(_RUNGS_PER_OCTAVE * np.log2(value / unit)) / _RUNGS_PER_OCTAVE))


def _same(old: Any, new: Any) -> bool:
    return old is new or (np.array_equal(old, new) if isinstance(new, np.ndarray) else old == new)


class Memo:
    """Keeps the last result of each named step, for as long as the step's arguments stay equal."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def holds(self, step: str, *arguments: Any) -> bool:
        return step in self._kept and all(map(_same, self._kept[step][0], arguments))

    def call(self, step: str, function: Callable[..., Result], *arguments: Any) -> Result:
        if not self.holds(step, *arguments):
            self._kept.pop(step, None)  # Frees the old result before the new one is made.
            self._kept[step] = arguments, function(*arguments)
        return self._kept[step][1]
