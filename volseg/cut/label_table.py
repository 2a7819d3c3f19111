"""What an edge of unit weight costs between each pair of labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.network import FLOAT_BITS, float_scale
from volseg.cut.values import is_whole, largest_weight, real_array
from volseg.errors import InputError, TooLargeError

_BITS = 22  # Of the 48 that an edge's cost is rounded to; its weight has the rest.
_MAX_LABELS = 1024


@dataclass(frozen=True)
class LabelTable:
    """The table as `given`, and as whole numbers of `unit`. With neither, it is 1 where labels differ."""

    given: np.ndarray | None = None
    whole: np.ndarray | None = None
    unit: float = 1
    is_metric: bool = True

    @classmethod
    def of(cls, values: ArrayLike | None) -> "LabelTable":
        if values is None:
            return cls()
        given = real_array(values, "label table's entries")
        largest = largest_weight(given, "label table's entries")
        if (
            given.ndim != 2
            or given.shape != given.T.shape
            or given.diagonal().any()
            or not np.allclose(given, given.T, atol=0)
        ):
            raise InputError("The label table must be square and symmetric, with 0 on its diagonal.")
        if len(given) > _MAX_LABELS:
            raise TooLargeError(f"A label table takes at most {_MAX_LABELS} labels, not {len(given)}.")
        is_exact = is_whole(given) and largest < 2**_BITS
        unit = 1 if is_exact else 2.0 ** (FLOAT_BITS - _BITS) / float_scale(largest)
        whole = np.ceil(np.maximum(given, given.T) / unit).astype(np.int64)
        shortest = whole.copy()
        for via in range(len(whole)):
            np.minimum(shortest, shortest[:, via, None] + shortest[via], out=shortest)
        # Floats can miss the triangle inequality by their rounding alone.
        is_metric = bool((whole - shortest).max(initial=0) <= (0 if is_exact else 2))
        return cls(given, shortest if is_metric else whole, unit, is_metric)

    @property
    def farthest(self) -> int:
        """The largest whole entry, and at least 1."""
        return 1 if self.whole is None else int(self.whole.max(initial=1))

    @property
    def nearest(self) -> float:
        """The least given entry above 0, and at most 1."""
        return 1 if self.given is None else float(self.given[self.given > 0].min(initial=1))

    def check_labels(self, count: int) -> None:
        if self.given is not None and len(self.given) != count:
            raise InputError(f"The label table is for {len(self.given)} labels, and the costs for {count}.")

    def relief(self, alpha: int, count: int) -> np.ndarray:
        """For each of `count` labels, the most that an edge of weight 1 gains if that end takes `alpha`."""
        if self.whole is None:
            return np.ones(count, np.int64)
        return self.whole[alpha] if self.is_metric else (self.whole - self.whole[alpha]).max(axis=1)

    def total(self, weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
        """What edges of these weights cost, with the labels `first` and `second` at their ends."""
        cut = first != second
        distances = 1 if self.given is None else self.given[first[cut], second[cut]]
        return float(np.multiply(weights[cut], distances, dtype=float).sum())
