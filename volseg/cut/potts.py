"""Labellings that minimise a cost per voxel plus a weight for each pair of neighbours that differ."""

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.binary import cut_edges, edge_ends
from volseg.cut.neighbours import checked_offsets


def _expand(
    costs: np.ndarray,
    weights: np.ndarray,
    ends: np.ndarray,
    initial: ArrayLike | None,
    label_costs: np.ndarray,
) -> np.ndarray:
    costs, weights = costs.astype(float), np.where(ends >= 0, weights, 0).astype(float)
    if len(costs) == 2 and not label_costs.any():
        return cut_edges(costs[0] - costs[1], ends, weights, weights).source_side.astype(np.uint8)
    everyone = np.arange(costs.shape[1])

    def energy(labels: np.ndarray) -> float:
        borders = weights[labels != labels[ends]].sum()
        return costs[labels, everyone].sum() + borders + label_costs[np.unique(labels)].sum()

    labels = costs.argmin(axis=0) if initial is None else np.ravel(initial)
    best, before = energy(labels), np.inf
    while best < before:
        before = best
        for alpha in range(len(costs)):
            neither = weights * (labels != labels[ends])
            here, there = weights * (labels[ends] != alpha), weights * (labels != alpha)
            gain = costs[labels, everyone] - costs[alpha] + there.sum(axis=0)
            gain += np.bincount(ends.ravel() + 1, (neither - there).ravel(), len(labels) + 1)[1:]
            switch = cut_edges(gain, ends, here + there - neither, 0 * here).source_side
            for forced in [alpha, *np.flatnonzero(label_costs)]:
                moved = np.where(switch | (labels == forced), alpha, labels)
                if (reached := energy(moved)) < best:
                    labels, best = moved, reached
    return labels.astype(np.min_scalar_type(len(costs) - 1))


class PottsCut:
    """Labels a list of voxels."""

    def __init__(self, shape: tuple[int, ...], offsets: ArrayLike, solver: str = "grid") -> None:
        self._shape, self._offsets = shape, checked_offsets(offsets, len(shape))

    def minimise(
        self, voxels: np.ndarray, costs: np.ndarray, weights: np.ndarray, initial: ArrayLike | None = None
    ) -> np.ndarray:
        if not len(voxels):
            return np.zeros(0, np.uint8)
        steps = self._offsets @ np.cumprod((1, *self._shape[:0:-1]))[::-1]
        ends = np.minimum(np.searchsorted(voxels, voxels + steps[:, None]), len(voxels) - 1)
        ends[weights.T == 0] = -1
        return _expand(costs.T, weights.T, ends, initial, np.zeros(costs.shape[1]))


class DensePottsCut:
    """Labels a whole grid again and again under the same weights."""

    def __init__(self, weights: ArrayLike, offsets: ArrayLike, solver: str = "grid") -> None:
        self._shape = np.shape(weights)[1:]
        self._ends = edge_ends(self._shape, checked_offsets(offsets, len(self._shape)))
        self._weights = np.reshape(weights, self._ends.shape)

    def minimise(
        self, costs: ArrayLike, *, label_costs: ArrayLike | None = None, initial: ArrayLike | None = None
    ) -> np.ndarray:
        costs = np.reshape(costs, (-1, self._ends.shape[1]))
        label_costs = np.broadcast_to(0 if label_costs is None else label_costs, len(costs))
        return _expand(costs, self._weights, self._ends, initial, label_costs).reshape(self._shape)


def minimise_potts(
    costs: ArrayLike,
    weights: ArrayLike,
    offsets: ArrayLike,
    *,
    label_costs: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    solver: str = "grid",
) -> np.ndarray:
    return DensePottsCut(weights, offsets, solver).minimise(costs, label_costs=label_costs, initial=initial)
