"""Expansion and swap moves (Boykov, Veksler and Zabih, 2001), until none lowers the energy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, cycle
from types import ModuleType
from typing import Any

import numpy as np

from volseg.cut.intrinsics import loop
from volseg.cut.label_table import LabelTable
from volseg.cut.moves import GraphEdges, ListedEdges, Move
from volseg.cut.network import positive_total
from volseg.errors import InputError
from volseg.parallel import map_ranges

_SPLIT = -1  # The key of the flow between two labels.


@dataclass(frozen=True)
class Energy:
    """Integer costs (n, L), edges and label costs (L,), none negative."""

    edges: ListedEdges | GraphEdges
    costs: np.ndarray
    label_costs: np.ndarray
    table: LabelTable

    @cached_property
    def incident(self) -> np.ndarray:
        """The total weight of each node's edges."""
        # Where every node has a label of its own, every edge is a border.
        return self.edges.borders(np.arange(len(self.costs), dtype=np.int32), None)

    def borders(self, labels: np.ndarray) -> np.ndarray:
        """What each node's edges to other labels cost."""
        return self.edges.borders(labels, self.table.whole)

    def own_costs(self, labels: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.costs, labels[:, None], axis=1)[:, 0].astype(np.int64)

    def total(self, labels: np.ndarray) -> int:
        in_use = np.bincount(labels, minlength=len(self.label_costs)) > 0
        per_voxel = positive_total(2 * self.own_costs(labels) + self.borders(labels)) // 2
        return per_voxel + sum(self.label_costs[in_use].tolist())


class Expansion:
    """Minimises one energy. Each label's move starts from its entry in `flows`, which is updated."""

    def __init__(self, energy: Energy, engine: ModuleType, flows: dict[int, Any]) -> None:
        self._energy, self._engine, self._flows = energy, engine, dict(flows)
        # The next energy's first moves will be more like this one's first moves than its last.
        self._first_flows = flows
        self._moved: set[int] = set()

    def minimise(self, initial: np.ndarray | None) -> np.ndarray:
        """Labels in the smallest type that holds them. Two are solved exactly, whatever `initial` is."""
        costs = self._energy.costs
        if costs.shape[1] == 2:
            labels = self._best_of_two()
        else:
            labels = _converge(
                costs.argmin(axis=1).astype(np.int32) if initial is None else initial, self._moves()
            )
        return labels.astype(np.min_scalar_type(costs.shape[1] - 1))

    def _best_of_two(self) -> np.ndarray:
        """Ties go to label 0."""
        energy, count = self._energy, len(self._energy.costs)
        if energy.table.whole is None:
            terminal = np.subtract(energy.costs[:, 0], energy.costs[:, 1], dtype=np.int64)
            split, self._first_flows[_SPLIT] = energy.edges.split(
                self._engine, terminal, self._flows.get(_SPLIT)
            )
        else:
            split = self._move(np.zeros(count, np.int32), 1)
        if not energy.label_costs.any():
            return split
        return min(
            np.zeros(count, np.int32), split.astype(np.int32), np.ones(count, np.int32), key=energy.total
        )

    def _moves(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        labels, has_label_costs = range(self._energy.costs.shape[1]), self._energy.label_costs.any()
        if self._energy.table.is_metric:
            move = self._move_with_label_costs if has_label_costs else self._move
            return [partial(move, alpha=alpha) for alpha in labels]
        if has_label_costs:
            raise InputError(
                "Label costs need a table that is a metric, and this one breaks the triangle inequality. "
                "Leave them out, or use a metric such as the truncated absolute difference."
            )
        return [partial(self._swap, alpha=alpha, beta=beta) for alpha, beta in combinations(labels, 2)]

    def _move(self, labels: np.ndarray, alpha: int, among: np.ndarray | None = None) -> np.ndarray:
        """The best labelling that lets any nodes (`among` some) take `alpha`; `labels` if none gains."""
        energy, may_switch = self._energy, np.empty(len(labels), np.uint8)
        relief = energy.table.relief(alpha, len(energy.label_costs))
        map_ranges(
            _find_movable, len(labels), energy.costs, energy.incident, relief, labels, alpha, may_switch
        )
        if among is not None:
            may_switch &= among
        if not may_switch.any():
            return labels
        move = Move(labels, alpha, may_switch, energy.costs, energy.table.whole)
        switches, self._flows[alpha] = energy.edges.switches(self._engine, move, self._flows.get(alpha))
        if alpha not in self._moved:
            self._moved.add(alpha)
            self._first_flows[alpha] = self._flows[alpha]
        if not len(switches):
            return labels
        moved = labels.copy()
        moved[switches] = alpha
        return moved

    def _swap(self, labels: np.ndarray, alpha: int, beta: int) -> np.ndarray:
        """The best labelling that shares out the nodes of two labels anew; `labels` itself if none gains."""
        either = (labels == alpha) | (labels == beta)
        moved = self._move(np.where(either, np.int32(beta), labels), alpha, either)
        gains = not np.array_equal(moved, labels) and self._energy.total(moved) < self._energy.total(labels)
        return moved if gains else labels

    def _move_with_label_costs(self, labels: np.ndarray, alpha: int) -> np.ndarray:
        """The best move when each label in use has a cost (Delong, Osokin, Isack and Boykov, 2012).

        Making a set of labels give way to `alpha` altogether saves their costs. The energy after the best
        move is submodular in that set, so single trials settle most labels, and the rest are branched on.
        """
        energy = self._energy
        totals: dict[frozenset[int], int] = {}
        best, least = labels, energy.total(labels)

        def total_without(dropped: frozenset[int]) -> int:
            nonlocal best, least
            if dropped not in totals:
                is_dropped = np.isin(np.arange(len(energy.label_costs)), list(dropped))
                moved = self._move(np.where(is_dropped[labels], np.int32(alpha), labels), alpha)
                total = energy.total(moved)
                if total < least:
                    best, least = moved, total
                # The submodular function charges for alpha and all labels not dropped, in use or not.
                unused = np.bincount(moved, minlength=len(is_dropped)) == 0
                totals[dropped] = total + sum(energy.label_costs[unused & ~is_dropped].tolist())
            return totals[dropped]

        def search(dropped: frozenset[int], undecided: frozenset[int]) -> None:
            total_without(dropped)
            for label in undecided:
                others = undecided - {label}
                if total_without(dropped | undecided) >= total_without(dropped | others):
                    return search(dropped, others)  # It does not pay even at its cheapest.
                if total_without(dropped | {label}) <= total_without(dropped):
                    return search(dropped | {label}, others)  # It pays even at its dearest.
            if undecided:
                search(dropped, others)
                search(dropped | {label}, others)

        search(frozenset(), self._droppable(labels, alpha))
        return best

    def _droppable(self, labels: np.ndarray, alpha: int) -> frozenset[int]:
        """The labels whose cost exceeds two lower bounds on what it takes to drop them."""
        energy, label_count = self._energy, len(self._energy.label_costs)
        rise = energy.costs[:, alpha] - energy.own_costs(labels)
        forced = np.maximum(rise - energy.incident * energy.table.relief(alpha, label_count)[labels], 0)
        together = np.bincount(labels, rise - energy.borders(labels), label_count)
        least_rise = np.maximum(together, np.bincount(labels, forced, label_count))
        in_use = np.bincount(labels, minlength=label_count) > 0
        # The margin covers the rounding of these sums.
        may_pay = in_use & (energy.label_costs > 0) & (least_rise < 1.001 * energy.label_costs)
        return frozenset(np.flatnonzero(may_pay).tolist()) - {alpha}


def _converge(labels: np.ndarray, moves: Sequence[Callable[[np.ndarray], np.ndarray]]) -> np.ndarray:
    """Make the moves in turn, until none changes the labels."""
    settled = 0
    for move in cycle(moves):
        moved = move(labels)
        labels, settled = moved, settled + 1 if moved is labels else 1
        if settled == len(moves):
            break
    return labels


@loop
def _find_movable(
    start: int,
    stop: int,
    costs: np.ndarray,
    incident: np.ndarray,
    relief: np.ndarray,
    labels: np.ndarray,
    alpha: int,
    may_switch: np.ndarray,
) -> None:
    """A node stays if taking alpha costs it at least what all its edges could give back."""
    for i in range(start, stop):
        label = labels[i]
        may_switch[i] = (label != alpha) & (costs[i, alpha] - costs[i, label] < incident[i] * relief[label])
