"""The best move of many nodes to one label, as a cut: for lists of voxels, and for any graph.

Every term is doubled to keep it whole. Then two neighbours that may both move need only an edge that weighs
the same both ways, and a reward each for moving. A `table` of `None` is 1 wherever labels differ.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from volseg.cut.graph import Layout
from volseg.cut.intrinsics import loop, pointer, step
from volseg.cut.network import terminal_limit
from volseg.cut.sparse import Flow, Links, cut_listed, edge_at, link
from volseg.cut.values import quantise
from volseg.parallel import map_ranges


@dataclass(frozen=True)
class Move:
    """The nodes that `may_switch` (bytes, 0 or 1) choose between their `labels` and `alpha`."""

    labels: np.ndarray
    alpha: int
    may_switch: np.ndarray
    costs: np.ndarray
    table: np.ndarray | None


@dataclass(frozen=True)
class ListedEdges:
    """Weights (n, K) of listed voxels. Their type holds 4 times `largest`, the most that an edge can cost."""

    links: Links
    arcs: np.ndarray
    weights: np.ndarray
    largest: int

    def borders(self, labels: np.ndarray, table: np.ndarray | None) -> np.ndarray:
        """What each voxel's edges cost."""
        totals = np.empty(len(labels), np.int64)
        map_ranges(_sum_borders, len(labels), self.links.arrays, self.weights, table, labels, totals)
        return totals

    def split(self, engine: ModuleType, terminal: np.ndarray, earlier: Any) -> tuple[np.ndarray, Flow]:
        """The smallest source side under the weights as they are, and its flow."""
        return cut_listed(engine, self.links, terminal, self.weights, self.largest, earlier)

    def switches(self, engine: ModuleType, move: Move, earlier: Any) -> tuple[np.ndarray, Flow]:
        """The voxels that take alpha, and a flow from which a like move can start."""
        movable = np.flatnonzero(move.may_switch.view(bool))
        terminal = np.empty(len(movable), np.int64)
        weights = np.empty((len(movable), self.weights.shape[1]), self.weights.dtype)
        problem = self.links.arrays, move.costs, self.weights, move.labels, move.may_switch
        map_ranges(_pose_listed, len(movable), problem, move.table, move.alpha, movable, terminal, weights)
        links = link(self.links.voxels[movable], self.arcs)
        side, flow = cut_listed(engine, links, terminal, weights, 2 * self.largest, earlier)
        return movable[side], flow


@dataclass(frozen=True)
class GraphEdges:
    """Int64 weights (E,) of a graph's edges, with the methods of `ListedEdges`."""

    layout: Layout
    weights: np.ndarray
    largest: int

    def borders(self, labels: np.ndarray, table: np.ndarray | None) -> np.ndarray:
        totals = np.zeros(len(labels), np.int64)
        _add_borders(self.layout.ends, self.weights, table, labels, totals)
        return totals

    def split(self, engine: ModuleType, terminal: np.ndarray, earlier: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._cut(engine, terminal, self.weights, earlier)

    def switches(self, engine: ModuleType, move: Move, earlier: Any) -> tuple[np.ndarray, np.ndarray]:
        terminal, weights = np.empty(len(move.labels), np.int64), np.empty(len(self.weights), np.int64)
        problem = self.layout.ends, move.costs, self.weights, move.labels, move.may_switch
        _pose_graph(problem, move.table, move.alpha, terminal, weights)
        side, flow = self._cut(engine, terminal, weights, earlier)
        return np.flatnonzero(side), flow

    def _cut(
        self, engine: ModuleType, terminal: np.ndarray, weights: np.ndarray, earlier: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The smallest source side and its flow along each edge. `terminal` is overwritten."""
        layout, edges = self.layout, [weights]
        if earlier is not None:
            edges = [np.empty_like(weights), np.empty_like(weights)]
            _resume(layout.ends, weights, earlier, terminal, *edges)
        edges = layout.extended(edges)
        largest = max(int(values.max(initial=0)) for values in edges)
        network = layout.network(edges[0], edges[-1], 2 * largest)
        quantise(layout.padded(terminal), 1, terminal_limit(layout.offsets, largest), network.excess)
        side = engine.source_side(network)[: len(terminal)]
        flow = weights - network.residual.take(layout.slots[: len(weights), 0])
        return side, flow.astype(np.min_scalar_type(-2 * self.largest - 1))


@step
def _distance(table: Any, first: int, second: int) -> Any:
    if table is None:
        return np.int64(first != second)
    return pointer(table)[first * len(table) + second]


@step
def _pair_terms(table: Any, own: int, other: int, alpha: int, other_moves: int) -> tuple[int, int]:
    """For each unit of weight: a movable node's reward for taking alpha, and the edge to its neighbour."""
    now, after = _distance(table, own, other), _distance(table, alpha, other)
    if other_moves:
        left_behind = _distance(table, own, alpha)
        return now + left_behind - after, left_behind + after - now
    return 2 * (now - after), 0


@loop
def _sum_borders(
    start: int,
    stop: int,
    links: tuple,
    weights: np.ndarray,
    table: Any,
    labels: np.ndarray,
    totals: np.ndarray,
) -> None:
    offsets, label_at = weights.shape[1], pointer(labels)
    for i in range(start, stop):
        total = 0
        for arc in range(2 * offsets):
            _, end, edge = edge_at(links, offsets, i, arc)
            total += pointer(weights)[edge] * _distance(table, label_at[i], label_at[end])
        totals[i] = total


@loop
def _pose_listed(
    start: int,
    stop: int,
    problem: tuple,
    table: Any,
    alpha: int,
    movable: np.ndarray,
    terminal: np.ndarray,
    move_weights: np.ndarray,
) -> None:
    links, costs, weights, labels, may_switch = problem
    offsets, label_at, is_movable = weights.shape[1], pointer(labels), pointer(may_switch)
    for node in range(start, stop):
        i = movable[node]
        gain = 2 * (costs[i, label_at[i]] - costs[i, alpha])
        for offset in range(offsets):
            for against in range(2):
                exists, end, edge = edge_at(links, offsets, i, 2 * offset + against)
                weight = exists * pointer(weights)[edge]
                reward, bond = _pair_terms(table, label_at[i], label_at[end], alpha, is_movable[end])
                gain += weight * reward
                if not against:
                    pointer(move_weights)[node * offsets + offset] = weight * bond
        terminal[node] = gain


@loop
def _add_borders(
    ends: np.ndarray, weights: np.ndarray, table: Any, labels: np.ndarray, totals: np.ndarray
) -> None:
    for edge in range(len(ends)):
        tail, head = ends[edge, 0], ends[edge, 1]
        cost = weights[edge] * _distance(table, labels[tail], labels[head])
        totals[tail] += cost
        totals[head] += cost


@loop
def _pose_graph(
    problem: tuple, table: Any, alpha: int, terminal: np.ndarray, move_weights: np.ndarray
) -> None:
    ends, costs, weights, labels, may_switch = problem
    label_at, is_movable = pointer(labels), pointer(may_switch)
    for i in range(len(labels)):
        terminal[i] = 2 * (costs[i, label_at[i]] - costs[i, alpha]) if is_movable[i] else 0
    for edge in range(len(ends)):
        move_weights[edge] = 0
        for end in range(2):
            i, other = ends[edge, end], ends[edge, 1 - end]
            if is_movable[i] and i != other:
                reward, bond = _pair_terms(table, label_at[i], label_at[other], alpha, is_movable[other])
                pointer(terminal)[i] += weights[edge] * reward
                move_weights[edge] = weights[edge] * bond


@loop
def _resume(
    ends: np.ndarray,
    weights: np.ndarray,
    flow: np.ndarray,
    terminal: np.ndarray,
    forward: np.ndarray,
    reverse: np.ndarray,
) -> None:
    """Send an earlier flow again, cut down to what the edges now hold."""
    for edge in range(len(ends)):
        sent = min(max(flow[edge], -weights[edge]), weights[edge])
        forward[edge], reverse[edge] = weights[edge] - sent, weights[edge] + sent
        pointer(terminal)[ends[edge, 0]] -= sent
        pointer(terminal)[ends[edge, 1]] += sent
