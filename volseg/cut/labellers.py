"""Several labels under the caller's own terms, on a whole grid or on any graph."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.engines import engine_named, require_room, threads_for
from volseg.cut.expansion import Energy, Expansion
from volseg.cut.graph import Layout, edge_list
from volseg.cut.label_table import LabelTable
from volseg.cut.moves import GraphEdges
from volseg.cut.network import MAX_WEIGHT, float_scale
from volseg.cut.offsets import checked_offsets, edge_ends, merge_offsets
from volseg.cut.potts import PottsCut, checked_label_costs, checked_labels, weight_type
from volseg.cut.scaling import coarsest_step
from volseg.cut.values import edge_weights, is_whole, largest_weight, quantise, real_array
from volseg.errors import InputError
from volseg.parallel import map_ranges

_COSTS_PER_CHUNK = 2**17
_LARGEST_FLOAT = 2.0**1016  # A node's edges can still be added up.


class _Labeller(ABC):
    """Turns any real terms into the integers that the moves work in. A node has at most `degree` edges."""

    def __init__(self, shape: tuple[int, ...], weights: np.ndarray, degree: int, table: ArrayLike | None):
        self._shape, self._weights, self._degree = shape, weights, degree
        self._table = LabelTable.of(table)
        self._largest = largest_weight(weights)
        self._is_whole = is_whole(weights) and self._table.unit == 1
        self._whole_weights: dict[tuple[float, int], np.ndarray] = {}

    def minimise(
        self, costs: ArrayLike, *, label_costs: ArrayLike | None = None, initial: ArrayLike | None = None
    ) -> np.ndarray:
        """The labels of least energy: exactly for two labels, and else such that no move can lower it.

        The flow is kept, so a call that is much like the last is faster. Its result is that of a first call.

        Parameters
        ----------
        costs : array, (label, ...)
            For each label, its cost at every node. Infinity forbids it there.
        label_costs : number or array, (label,), optional
            Paid once for each label in use.
        initial : array, optional
            The labels that the moves start from. By default, each node's cheapest.

        Returns
        -------
        ndarray
            A label from 0 for each node.
        """
        costs = self._checked_costs(costs)
        label_costs = checked_label_costs(label_costs, len(costs))
        labels, step = self._minimise_below(_LARGEST_FLOAT, costs, label_costs, initial)
        # A huge weight leaves no digits for the rest. No better labelling pays more than this one in all.
        while step and (excess := self._excess(labels, costs, label_costs)) and step > coarsest_step(excess):
            coarser = step
            labels, step = self._minimise_below(2 * excess, costs, label_costs, labels)
            if step >= coarser:
                break
        return labels

    def energy(self, labels: ArrayLike, costs: ArrayLike, *, label_costs: ArrayLike | None = None) -> float:
        """What `labels` cost in all, under the `costs` and `label_costs` of `minimise`."""
        costs = self._checked_costs(costs)
        chosen = checked_labels(np.ravel(labels), costs[0].size, len(costs)).reshape(self._shape)
        excess = self._excess(chosen, costs, checked_label_costs(label_costs, len(costs)))
        return excess + float(costs.min(axis=0).sum(dtype=float))

    def _checked_costs(self, values: ArrayLike) -> np.ndarray:
        costs = real_array(values, "costs")
        if costs.shape[1:] != self._shape or not len(costs):
            raise InputError(
                f"The costs have shape {costs.shape}. Put the labels first: one {self._shape} array for each."
            )
        self._table.check_labels(len(costs))
        return costs

    def _excess(self, labels: np.ndarray, costs: np.ndarray, label_costs: np.ndarray) -> float:
        """What `labels` cost, beyond each node's cheapest label."""
        with np.errstate(over="ignore"):
            own = np.take_along_axis(costs, labels[None], 0)
            energy = np.subtract(own, costs.min(axis=0), dtype=float).sum() + self._boundary(labels)
            return float(energy + label_costs[np.unique(labels)].sum(dtype=float))

    def _minimise_below(
        self, ceiling: float, costs: np.ndarray, label_costs: np.ndarray, initial: ArrayLike | None
    ) -> tuple[np.ndarray, float]:
        """The labels with no edge or label cost needlessly above `ceiling`, and the step of any rounding."""
        table = self._table
        heaviest = min(self._largest, ceiling / table.nearest)
        dearest = min(largest_weight(label_costs, "label costs"), ceiling)
        # A label that costs a node this much more than its cheapest is never the answer there.
        ample = min(
            2 * (self._degree * heaviest * table.farthest * table.unit + dearest), 2**7 * _LARGEST_FLOAT
        )
        is_exact = self._is_whole and ample < MAX_WEIGHT - 1 and is_whole(label_costs) and is_whole(costs)
        scale = 1 if is_exact else float_scale(ample)
        largest, limit = round(heaviest * scale * table.unit), int(ample * scale) + 1
        count, cost_type = costs[0].size, np.dtype(np.int32 if limit < 2**31 else np.int64)
        self._require_room(
            len(costs), largest * table.farthest, count * (8 + len(costs) * cost_type.itemsize)
        )

        by_node = np.empty((count, len(costs)), cost_type)
        map_ranges(_list_costs, count, costs.reshape(len(costs), count), scale, limit, by_node)
        if (rounding := (scale * table.unit, largest)) not in self._whole_weights:
            self._whole_weights = {rounding: self._round_weights(*rounding)}
        labels = self._solve(
            by_node,
            self._whole_weights[rounding],
            None if initial is None else np.ravel(initial),
            quantise(label_costs, scale, round(dearest * scale), np.empty(len(costs), np.int64)),
        )
        return labels.reshape(self._shape), 0 if is_exact else 1 / scale

    @abstractmethod
    def _boundary(self, labels: np.ndarray) -> float: ...

    @abstractmethod
    def _require_room(self, labels: int, largest: int, other_bytes: int) -> None: ...

    @abstractmethod
    def _round_weights(self, scale: float, largest: int) -> np.ndarray: ...

    @abstractmethod
    def _solve(
        self, costs: np.ndarray, weights: np.ndarray, initial: np.ndarray | None, label_costs: np.ndarray
    ) -> np.ndarray: ...


class GridLabeller(_Labeller):
    """Labels a grid of any number of axes, again and again under the same edges.

    The energy is each voxel's cost for its label, plus each edge's weight times the table's entry for the
    labels at its ends, plus a cost for each label in use.

    Parameters
    ----------
    weights : array, (offset, ...)
        One grid for each offset. `weights[k][p]` joins p and p + offsets[k].
    offsets : array, (offset, axis)
        Steps in array order: up to 16, not counting repeats and opposites, whose edges add up.
    table : array, (label, label), optional
        Symmetric, with 0 on its diagonal. By default 1 wherever labels differ (Potts). A metric is solved by
        expansion moves, and any other table by swap moves, which are slower and take no label costs.
    solver : str
        "grid" or "pymaxflow". They give the same labels.
    """

    def __init__(
        self, weights: ArrayLike, offsets: ArrayLike, solver: str = "grid", *, table: ArrayLike | None = None
    ) -> None:
        weights = real_array(weights, "weights")
        if weights.ndim < 2:
            raise InputError(f"The weights have shape {weights.shape}. Give one grid for each offset.")
        shape = weights.shape[1:]
        offsets = checked_offsets(offsets, len(shape))
        self._offsets, (weights,) = merge_offsets(offsets, [edge_weights(weights, len(offsets), shape)])
        super().__init__(shape, weights, 2 * len(self._offsets), table)
        self._cut = PottsCut(shape, self._offsets, solver, self._table)

    def _boundary(self, labels: np.ndarray) -> float:
        ends = (edge_ends(offset, self._shape) for offset in self._offsets)
        return sum(
            self._table.total(weights[tails], labels[tails], labels[heads])
            for weights, (tails, heads) in zip(self._weights, ends, strict=True)
        )

    def _require_room(self, labels: int, largest: int, other_bytes: int) -> None:
        rounded = self._weights.size * weight_type(largest).itemsize
        self._cut.require_room(math.prod(self._shape), labels, largest, other_bytes + rounded)

    def _round_weights(self, scale: float, largest: int) -> np.ndarray:
        listed = np.zeros((*self._shape, len(self._offsets)), weight_type(largest * self._table.farthest))
        for k, offset in enumerate(self._offsets):
            inside, _ = edge_ends(offset, self._shape)
            quantise(self._weights[k][inside], scale, largest, listed[..., k][inside])
        return listed.reshape(-1, len(self._offsets))

    def _solve(
        self, costs: np.ndarray, weights: np.ndarray, initial: np.ndarray | None, label_costs: np.ndarray
    ) -> np.ndarray:
        return self._cut.minimise(np.arange(len(costs)), costs, weights, initial, label_costs=label_costs)


class GraphLabeller(_Labeller):
    """Labels the nodes of any graph, again and again under the same edges. The energy is `GridLabeller`'s.

    Parameters
    ----------
    nodes : int
        How many there are. They are numbered from 0.
    edges : array, (edge, 2), or SciPy sparse matrix
        The nodes that each edge joins. A matrix holds the weights too, in both triangles or in one.
    weights : number or array, (edge,), optional
        For a list of edges.
    table : array, (label, label), optional
        As for `GridLabeller`.
    solver : str
        "grid" or "pymaxflow". They give the same labels.
    """

    def __init__(
        self,
        nodes: int,
        edges: Any,
        weights: ArrayLike | None = None,
        *,
        table: ArrayLike | None = None,
        solver: str = "grid",
    ) -> None:
        if nodes < 1:
            raise InputError(f"A graph needs at least one node to label, not {nodes}.")
        ends, ways = edge_list(edges, weights, None, nodes)
        forward, reverse = ways[0], ways[-1]
        if len(ways) > 1 and ((forward != reverse) & (forward != 0) & (reverse != 0)).any():
            raise InputError("The matrix gives an edge two weights. Make it symmetric, or triangular.")
        degree = int(np.bincount(ends.ravel()).max(initial=0))
        super().__init__((nodes,), np.where(forward, forward, reverse), degree, table)
        self._layout, self._engine = Layout.of(ends, nodes), engine_named(solver)
        self._flows: dict[int, Any] = {}

    def _boundary(self, labels: np.ndarray) -> float:
        return self._table.total(self._weights, *labels[self._layout.ends.T])

    def _require_room(self, labels: int, largest: int, other_bytes: int) -> None:
        # A move's weights both ways and their copies, and a flow for each label.
        per_edge = 56 + labels * np.min_scalar_type(4 * largest).itemsize
        other_bytes += len(self._weights) * per_edge
        require_room(self._engine, self._layout.nodes, self._layout.offsets, 8 * largest, other_bytes)

    def _round_weights(self, scale: float, largest: int) -> np.ndarray:
        return quantise(self._weights, scale, largest, np.empty(len(self._weights), np.int64))

    def _solve(
        self, costs: np.ndarray, weights: np.ndarray, initial: np.ndarray | None, label_costs: np.ndarray
    ) -> np.ndarray:
        edges = GraphEdges(self._layout, weights, int(weights.max(initial=0)) * self._table.farthest)
        start = None if initial is None else checked_labels(initial, *costs.shape)
        with threads_for(self._layout.nodes, self._layout.offsets):
            return Expansion(
                Energy(edges, costs, label_costs, self._table), self._engine, self._flows
            ).minimise(start)


def minimise_potts(
    costs: ArrayLike,
    weights: ArrayLike,
    offsets: ArrayLike,
    *,
    label_costs: ArrayLike | None = None,
    initial: ArrayLike | None = None,
    solver: str = "grid",
) -> np.ndarray:
    """Label a grid once. The arguments are those of `GridLabeller` and its `minimise`."""
    return GridLabeller(weights, offsets, solver).minimise(costs, label_costs=label_costs, initial=initial)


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
