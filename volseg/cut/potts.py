"""Labellings that minimise a cost for each voxel's label plus a weight for neighbours that differ."""

import math

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.engines import engine_named, require_room, threads_for
from volseg.cut.expansion import Expansion, PottsEnergy
from volseg.cut.network import MAX_WEIGHT, float_scale
from volseg.cut.offsets import checked_offsets, edge_ends, merge_offsets
from volseg.cut.scaling import coarsest_step
from volseg.cut.sparse import Flow, Links, flat_arcs, link
from volseg.cut.values import edge_weights, is_whole, largest_weight, quantise, real_array
from volseg.errors import InputError
from volseg.parallel import map_ranges

HEAVIEST_EDGE = 2**14 - 1  # The fastest and smallest path takes whole weights up to this.

_COSTS_PER_CHUNK = 2**17
_LARGEST_FLOAT = 2.0**1016  # A voxel's edges can still be added up.


def _weight_type(largest: int) -> np.dtype:
    """A move doubles the weights, and flow can double what is left on an arc again."""
    return np.dtype(np.uint16 if largest <= HEAVIEST_EDGE else np.int64)


class PottsCut:
    """Labels lists of a grid's voxels, in time and memory that follow the list.

    Two labels are solved exactly, with ties going to label 0, and more by alpha-expansion. A result depends
    only on its call's arguments, but the flow is kept, so a call that is much like the last is faster.

    Parameters
    ----------
    shape
        The grid's.
    offsets
        (K, axis) steps in array order, at most 16. They may repeat, oppose each other or be zero.
    solver
        "grid" or "pymaxflow". They give the same labels.
    """

    def __init__(self, shape: tuple[int, ...], offsets: ArrayLike, solver: str = "grid") -> None:
        self._engine, self._size = engine_named(solver), math.prod(shape)
        self._arcs = flat_arcs(shape, checked_offsets(offsets, len(shape)))
        self._links: Links | None = None
        self._flows: dict[int, Flow] = {}

    def minimise(
        self,
        voxels: ArrayLike,
        costs: ArrayLike,
        weights: ArrayLike,
        initial: ArrayLike | None = None,
        *,
        label_costs: ArrayLike | None = None,
    ) -> np.ndarray:
        """A label for each voxel. All arguments are integers, and none is negative.

        Parameters
        ----------
        voxels
            (n,) ascending flat indices.
        costs
            (n, L), the cost of each label at each voxel.
        weights
            (n, K), paid when a voxel and its neighbour at offset k differ; ignored if that neighbour is not
            listed, and 0 if it is outside the grid. Below 2**14 is fastest.
        initial
            (n,) where expansion starts. By default, each voxel's cheapest label.
        label_costs
            (L,), paid once for each label in use.

        Returns
        -------
        ndarray
            (n,) labels from 0.
        """
        voxels, costs, weights = np.asarray(voxels), np.asarray(costs), np.asarray(weights)
        count, offsets = len(voxels), len(self._arcs) // 2
        if costs.ndim != 2 or len(costs) != count or not costs.shape[1] or weights.shape != (count, offsets):
            raise InputError(
                f"The costs must have shape ({count}, labels) and the weights {(count, offsets)}, "
                f"not {costs.shape} and {weights.shape}."
            )
        label_type = np.min_scalar_type(costs.shape[1] - 1)
        if not count:
            return np.zeros(0, label_type)
        if initial is not None:
            initial = _checked_labels(initial, *costs.shape)
        with threads_for(count, offsets):
            energy = self._energy(voxels, costs, weights, _label_costs(label_costs, costs.shape[1]))
            return Expansion(energy, self._engine, self._flows).minimise(initial).astype(label_type)

    def _energy(
        self, voxels: np.ndarray, costs: np.ndarray, weights: np.ndarray, label_costs: np.ndarray
    ) -> PottsEnergy:
        _largest_integer(costs, "costs")
        _largest_integer(label_costs, "label costs")
        largest = _largest_integer(weights, "weights")
        self.require_room(len(voxels), len(label_costs), largest)
        return PottsEnergy(
            self._link(voxels),
            self._arcs,
            np.ascontiguousarray(costs, np.int32 if np.can_cast(costs.dtype, np.int32) else np.int64),
            np.ascontiguousarray(weights, _weight_type(largest)),
            largest,
            label_costs.astype(np.int64),
        )

    def require_room(self, count: int, labels: int, largest: int, other_bytes: int = 0) -> None:
        """Refuse `count` voxels with that many labels if, with `other_bytes`, they would not fit."""
        offsets = len(self._arcs) // 2
        edges = offsets * _weight_type(largest).itemsize
        # The list, its links with a pattern for every other voxel, the terminals and the flow.
        per_voxel = 16 + 4 * offsets + 8 + edges
        if labels > 2:  # The same again for a move, its weights and labels, and the flows that moves leave.
            per_voxel += per_voxel + edges + 32 + min(labels, 4) * (8 + edges)
        capacity = (4 if labels > 2 else 2) * largest
        require_room(self._engine, count, offsets, capacity, count * per_voxel + other_bytes)

    def _link(self, voxels: np.ndarray) -> Links:
        if self._links is None or not np.array_equal(self._links.voxels, voxels):
            in_order = voxels.dtype.kind in "iu" and voxels.ndim == 1 and (voxels[1:] > voxels[:-1]).all()
            if not (in_order and voxels[0] >= 0 and voxels[-1] < self._size):
                raise InputError("The voxels must be ascending flat indices into the grid, none repeated.")
            self._links = link(voxels.astype(np.int64), self._arcs)
        return self._links


class DensePottsCut:
    """Labels a whole grid again and again under the same weights, keeping the flow. See `minimise_potts`."""

    def __init__(self, weights: ArrayLike, offsets: ArrayLike, solver: str = "grid") -> None:
        weights = real_array(weights, "weights")
        if weights.ndim < 2:
            raise InputError(f"The weights have shape {weights.shape}. Give one grid for each offset.")
        self._shape = weights.shape[1:]
        offsets = checked_offsets(offsets, len(self._shape))
        weights = edge_weights(weights, len(offsets), self._shape)
        self._offsets, (self._weights,) = merge_offsets(offsets, [weights])
        self._largest, self._is_whole = largest_weight(self._weights), is_whole(self._weights)
        self._cut = PottsCut(self._shape, self._offsets, solver)
        self._listed_weights: dict[tuple[float, int], np.ndarray] = {}

    def minimise(
        self, costs: ArrayLike, *, label_costs: ArrayLike | None = None, initial: ArrayLike | None = None
    ) -> np.ndarray:
        """The labels of least energy. The arguments and the result are those of `minimise_potts`."""
        costs = real_array(costs, "costs")
        if costs.shape[1:] != self._shape or not len(costs):
            raise InputError(
                f"The costs have shape {costs.shape}. Give one {self._shape} grid for each label."
            )
        label_costs = _label_costs(label_costs, len(costs))
        labels, step = self._minimise_below(_LARGEST_FLOAT, costs, label_costs, initial)
        # A huge weight leaves no digits for the rest. No better labelling pays more than this one in all.
        while step and (energy := self._energy(labels, costs, label_costs)) and step > coarsest_step(energy):
            coarser = step
            labels, step = self._minimise_below(2 * energy, costs, label_costs, labels)
            if step >= coarser:
                break
        return labels

    def _energy(self, labels: np.ndarray, costs: np.ndarray, label_costs: np.ndarray) -> float:
        """What `labels` cost, beyond each voxel's cheapest label."""
        with np.errstate(over="ignore"):
            energy = np.subtract(
                np.take_along_axis(costs, labels[None], 0), costs.min(axis=0), dtype=float
            ).sum()
            for weights, offset in zip(self._weights, self._offsets, strict=True):
                tails, heads = edge_ends(offset, self._shape)
                energy += weights[tails][labels[tails] != labels[heads]].sum(dtype=float)
            return float(energy + label_costs[np.unique(labels)].sum(dtype=float))

    def _minimise_below(
        self, ceiling: float, costs: np.ndarray, label_costs: np.ndarray, initial: ArrayLike | None
    ) -> tuple[np.ndarray, float]:
        """The labels with weights and label costs clamped to `ceiling`, and the step of any rounding."""
        heaviest, dearest = (
            min(self._largest, ceiling),
            min(largest_weight(label_costs, "label costs"), ceiling),
        )
        # A label that costs a voxel this much more than its cheapest is never the answer there.
        ample = 2 * (2 * len(self._offsets) * heaviest + dearest)
        is_exact = self._is_whole and ample < MAX_WEIGHT - 1 and is_whole(label_costs) and is_whole(costs)
        scale = 1 if is_exact else float_scale(ample)
        largest, limit = round(heaviest * scale), int(ample * scale) + 1
        count, cost_type = costs[0].size, np.dtype(np.int32 if limit < 2**31 else np.int64)
        copies = 8 + len(costs) * cost_type.itemsize + len(self._offsets) * _weight_type(largest).itemsize
        self._cut.require_room(count, len(costs), largest, count * copies)

        listed_costs = np.empty((count, len(costs)), cost_type)
        map_ranges(_list_costs, count, costs.reshape(len(costs), count), scale, limit, listed_costs)
        if (scale, largest) not in self._listed_weights:
            self._listed_weights = {(scale, largest): self._list_weights(scale, largest)}
        labels = self._cut.minimise(
            np.arange(count),
            listed_costs,
            self._listed_weights[scale, largest],
            None if initial is None else np.ravel(initial),
            label_costs=quantise(label_costs, scale, round(dearest * scale), np.empty(len(costs), np.int64)),
        )
        return labels.reshape(self._shape), 0 if is_exact else 1 / scale

    def _list_weights(self, scale: float, largest: int) -> np.ndarray:
        listed = np.zeros((*self._shape, len(self._offsets)), _weight_type(largest))
        for k, offset in enumerate(self._offsets):
            inside, _ = edge_ends(offset, self._shape)
            quantise(self._weights[k][inside], scale, largest, listed[..., k][inside])
        return listed.reshape(-1, len(self._offsets))


def minimise_potts(
    costs: ArrayLike,
    weights: ArrayLike,
    offsets: ArrayLike,
    *,
    label_costs: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    solver: str = "grid",
) -> np.ndarray:
    """Label a grid: exactly for two labels, and else by alpha-expansion, in which each move is exact.

    Parameters
    ----------
    costs
        One grid for each label. Infinity forbids a label at a voxel.
    weights
        One grid for each offset, paid where a voxel and its neighbour at that offset differ.
    offsets
        (offset, axis) steps in array order. The edges of repeated and opposite ones add up.
    label_costs
        Paid once for each label in use: one number, or one for each label.
    initial
        The grid of labels where expansion starts. By default, each voxel's cheapest label.
    solver
        "grid" or "pymaxflow". They give the same labels.

    Returns
    -------
    ndarray
        A grid of labels from 0.
    """
    return DensePottsCut(weights, offsets, solver).minimise(costs, label_costs=label_costs, initial=initial)


def _list_costs(
    start: int, stop: int, costs: np.ndarray, scale: float, limit: int, listed: np.ndarray
) -> None:
    """Each label's cost above the voxel's cheapest, as an integer of at most `limit`."""
    size = max(1, _COSTS_PER_CHUNK // len(costs))
    for first in range(start, stop, size):
        span = slice(first, min(stop, first + size))
        least = costs[:, span].min(axis=0)
        if not np.isfinite(least).all():
            raise InputError(
                "A voxel's costs hold NaN or minus infinity, or are all infinite. Replace those."
            )
        if costs.dtype.kind == "f":
            above = np.subtract(costs[:, span], least, dtype=np.float64)
        else:  # Read as unsigned, a difference is right even where it has wrapped around.
            above = (costs[:, span] - least).view(f"u{costs.itemsize}")
        quantise(above, scale, limit, listed[span].T)


def _label_costs(values: ArrayLike | None, label_count: int) -> np.ndarray:
    label_costs = real_array(0 if values is None else values, "label costs")
    if label_costs.shape not in ((), (label_count,)):
        raise InputError(f"Give one label cost, or one for each of the {label_count} labels.")
    return np.full(label_count, label_costs)


def _largest_integer(values: np.ndarray, name: str) -> int:
    if values.dtype.kind not in "iu" or (largest := largest_weight(values, name)) >= MAX_WEIGHT:
        raise InputError(f"The {name} of listed voxels must be integers below 2**55. Scale and round them.")
    return int(largest)


def _checked_labels(values: ArrayLike, count: int, label_count: int) -> np.ndarray:
    labels = real_array(values, "initial labels")
    if labels.shape != (count,) or not (is_whole(labels) and 0 <= labels.min() <= labels.max() < label_count):
        raise InputError(
            f"The initial labels must give each voxel a whole number from 0 to {label_count - 1}."
        )
    return labels.astype(np.int32)
