"""Alpha-expansion (Boykov, Veksler and Zabih, 2001) for the Potts energy of a list of voxels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from types import ModuleType

import numpy as np

from volseg.cut.intrinsics import loop, pointer
from volseg.cut.network import positive_total
from volseg.cut.sparse import Flow, Links, cut_listed, edge_at, link
from volseg.parallel import map_ranges


@dataclass(frozen=True)
class PottsEnergy:
    """Integer costs (n, L) and weights (n, K), none negative. The weights' type holds 4 times `largest`."""

    links: Links
    arcs: np.ndarray
    costs: np.ndarray
    weights: np.ndarray
    largest: int
    label_costs: np.ndarray

    @cached_property
    def incident(self) -> np.ndarray:
        """The total weight of each voxel's edges."""
        # Where every voxel has a label of its own, every edge is a border.
        return self.borders(np.arange(len(self.costs), dtype=np.int32))

    def borders(self, labels: np.ndarray) -> np.ndarray:
        """The total weight of each voxel's edges to other labels."""
        totals = np.empty(len(labels), np.int64)
        map_ranges(_sum_borders, len(labels), self.links.arrays, self.weights, labels, totals)
        return totals

    def own_costs(self, labels: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.costs, labels[:, None], axis=1)[:, 0].astype(np.int64)

    def total(self, labels: np.ndarray) -> int:
        in_use = np.bincount(labels, minlength=len(self.label_costs)) > 0
        per_voxel = positive_total(2 * self.own_costs(labels) + self.borders(labels)) // 2
        return per_voxel + sum(self.label_costs[in_use].tolist())


class Expansion:
    """Minimises one energy. Each label's move starts from its entry in `flows`, which is updated."""

    def __init__(self, energy: PottsEnergy, engine: ModuleType, flows: dict[int, Flow]) -> None:
        self._energy, self._engine, self._flows = energy, engine, dict(flows)
        # The next energy's first moves will be more like this one's first moves than its last.
        self._first_flows = flows

    def minimise(self, initial: np.ndarray | None) -> np.ndarray:
        energy = self._energy
        if energy.costs.shape[1] != 2:
            return self._converge(
                energy.costs.argmin(axis=1).astype(np.int32) if initial is None else initial
            )
        split = self._split_in_two()
        if not energy.label_costs.any():
            return split
        return min(
            np.zeros(len(split), np.int32),
            split.astype(np.int32),
            np.ones(len(split), np.int32),
            key=energy.total,
        )

    def _split_in_two(self) -> np.ndarray:
        """The exact minimum for two labels without label costs, with ties going to label 0."""
        energy = self._energy
        terminal = np.subtract(energy.costs[:, 0], energy.costs[:, 1], dtype=np.int64)
        side, self._first_flows[-1] = cut_listed(
            self._engine, energy.links, terminal, energy.weights, energy.largest, self._flows.get(-1)
        )
        return side

    def _converge(self, labels: np.ndarray) -> np.ndarray:
        """Expand the labels in turn, until none can lower the energy."""
        label_count, settled = self._energy.costs.shape[1], 0
        move = self._move_with_label_costs if self._energy.label_costs.any() else self._move
        for turn in count():
            alpha = turn % label_count
            moved = move(labels, alpha)
            if turn < label_count and alpha in self._flows:
                self._first_flows[alpha] = self._flows[alpha]
            labels, settled = moved, settled + 1 if moved is labels else 1
            if settled == label_count:
                break
        return labels

    def _move(self, labels: np.ndarray, alpha: int) -> np.ndarray:
        """The best labelling that lets any voxels take `alpha`; `labels` itself if none gains."""
        energy, may_switch = self._energy, np.empty(len(labels), np.uint8)
        map_ranges(_find_movable, len(labels), energy.costs, energy.incident, labels, alpha, may_switch)
        movable = np.flatnonzero(may_switch.view(bool))
        if not len(movable):
            return labels
        terminal = np.empty(len(movable), np.int64)
        weights = np.empty((len(movable), energy.weights.shape[1]), energy.weights.dtype)
        problem = energy.links.arrays, energy.costs, energy.weights
        map_ranges(_pose_move, len(movable), problem, labels, alpha, movable, may_switch, terminal, weights)
        links = link(energy.links.voxels[movable], energy.arcs)
        switches, self._flows[alpha] = cut_listed(
            self._engine, links, terminal, weights, 2 * energy.largest, self._flows.get(alpha)
        )
        if not switches.any():
            return labels
        moved = labels.copy()
        moved[movable[switches]] = alpha
        return moved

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
        forced = np.maximum(rise - energy.incident, 0)
        together = np.bincount(labels, rise - energy.borders(labels), label_count)
        least_rise = np.maximum(together, np.bincount(labels, forced, label_count))
        in_use = np.bincount(labels, minlength=label_count) > 0
        # The margin covers the rounding of these sums.
        may_pay = in_use & (energy.label_costs > 0) & (least_rise < 1.001 * energy.label_costs)
        return frozenset(np.flatnonzero(may_pay).tolist()) - {alpha}


@loop
def _sum_borders(
    start: int, stop: int, links: tuple, weights: np.ndarray, labels: np.ndarray, totals: np.ndarray
) -> None:
    offsets, label_at = weights.shape[1], pointer(labels)
    for i in range(start, stop):
        total = 0
        for arc in range(2 * offsets):
            _, end, edge = edge_at(links, offsets, i, arc)
            total += pointer(weights)[edge] * (label_at[end] != label_at[i])
        totals[i] = total


@loop
def _find_movable(
    start: int,
    stop: int,
    costs: np.ndarray,
    incident: np.ndarray,
    labels: np.ndarray,
    alpha: int,
    may_switch: np.ndarray,
) -> None:
    """A voxel stays if taking alpha costs it at least what all its edges could give back."""
    for i in range(start, stop):
        may_switch[i] = (labels[i] != alpha) & (costs[i, alpha] - costs[i, labels[i]] < incident[i])


@loop
def _pose_move(
    start: int,
    stop: int,
    problem: tuple,
    labels: np.ndarray,
    alpha: int,
    movable: np.ndarray,
    may_switch: np.ndarray,
    terminal: np.ndarray,
    move_weights: np.ndarray,
) -> None:
    """The cut whose source side takes alpha, with every term doubled to keep it whole.

    Two movable voxels with different labels pay their weight unless both switch. That is the same as half
    the weight on their edge and half as a reward to each for switching, so every edge stays symmetric.
    """
    links, costs, weights = problem
    offsets, label_at, is_movable = weights.shape[1], pointer(labels), pointer(may_switch)
    for node in range(start, stop):
        i = movable[node]
        gain = 2 * (costs[i, label_at[i]] - costs[i, alpha])
        for offset in range(offsets):
            for against in range(2):
                exists, end, edge = edge_at(links, offsets, i, 2 * offset + against)
                weight, same, moves = (
                    exists * pointer(weights)[edge],
                    label_at[end] == label_at[i],
                    is_movable[end],
                )
                gain += weight * (1 - same if moves else 2 * ((label_at[end] == alpha) - same))
                if not against:
                    pointer(move_weights)[node * offsets + offset] = weight * moves * (1 + same)
        terminal[node] = gain
