"""Labellings that minimise a cost for each voxel's label plus a weight for neighbours that differ."""

import math

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.engines import engine_named, require_room, threads_for
from volseg.cut.expansion import Energy, Expansion
from volseg.cut.label_table import LabelTable
from volseg.cut.moves import ListedEdges
from volseg.cut.network import MAX_WEIGHT
from volseg.cut.offsets import checked_offsets
from volseg.cut.sparse import Flow, Links, flat_arcs, link
from volseg.cut.values import is_whole, largest_weight, real_array
from volseg.errors import InputError

HEAVIEST_EDGE = 2**14 - 1  # The fastest and smallest path takes whole weights up to this.


def weight_type(largest: int) -> np.dtype:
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
    table
        Multiplies an edge's weight by the distance between its labels.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        offsets: ArrayLike,
        solver: str = "grid",
        table: LabelTable = LabelTable(),
    ) -> None:
        self._engine, self._size, self._table = engine_named(solver), math.prod(shape), table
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
        if not count:
            return np.zeros(0, np.uint8)
        if initial is not None:
            initial = checked_labels(initial, *costs.shape)
        with threads_for(count, offsets):
            energy = self._energy(voxels, costs, weights, checked_label_costs(label_costs, costs.shape[1]))
            return Expansion(energy, self._engine, self._flows).minimise(initial)

    def _energy(
        self, voxels: np.ndarray, costs: np.ndarray, weights: np.ndarray, label_costs: np.ndarray
    ) -> Energy:
        _largest_integer(costs, "costs")
        _largest_integer(label_costs, "label costs")
        largest = _largest_integer(weights, "weights") * self._table.farthest
        self.require_room(len(voxels), len(label_costs), largest)
        weights = np.ascontiguousarray(weights, weight_type(largest))
        return Energy(
            ListedEdges(self._link(voxels), self._arcs, weights, largest),
            np.ascontiguousarray(costs, np.int32 if np.can_cast(costs.dtype, np.int32) else np.int64),
            label_costs.astype(np.int64),
            self._table,
        )

    def require_room(self, count: int, labels: int, largest: int, other_bytes: int = 0) -> None:
        """Refuse `count` voxels with that many labels if, with `other_bytes`, they would not fit."""
        offsets = len(self._arcs) // 2
        edges = offsets * weight_type(largest).itemsize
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


def checked_label_costs(values: ArrayLike | None, label_count: int) -> np.ndarray:
    label_costs = real_array(0 if values is None else values, "label costs")
    if label_costs.shape not in ((), (label_count,)):
        raise InputError(f"Give one label cost, or one for each of the {label_count} labels.")
    return np.full(label_count, label_costs)


def _largest_integer(values: np.ndarray, name: str) -> int:
    if values.dtype.kind not in "iu" or (largest := largest_weight(values, name)) >= MAX_WEIGHT:
        raise InputError(f"The {name} of listed voxels must be integers below 2**55. Scale and round them.")
    return int(largest)


def checked_labels(values: ArrayLike, count: int, label_count: int) -> np.ndarray:
    labels = real_array(values, "initial labels")
    if labels.shape != (count,) or not (is_whole(labels) and 0 <= labels.min() <= labels.max() < label_count):
        raise InputError(
            f"The initial labels must give each voxel a whole number from 0 to {label_count - 1}."
        )
    return labels.astype(np.int32)
