"""Lays any graph out as a network whose nodes all have the same number of arcs, so that one search serves.

Each edge takes a free arc at one end and that arc's opposite at the other. Where no such pair is free, it
runs through two added nodes. A node with more edges than arcs becomes a tree, tied too firmly to cut.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.intrinsics import loop, lowest_bit, pointer
from volseg.cut.network import MAX_WEIGHT, Network, network_bytes
from volseg.cut.values import is_whole, largest_weight, real_array
from volseg.errors import InputError, TooLargeError
from volseg.memory import require_memory
from volseg.parallel import map_ranges

_WIDTHS = (8, 12, 16, 24, 32)  # Few, as the search is compiled for each.
_TIES_AT_A_NODE = 3
_MOST_ARCS = 2**30  # Leaves room for detours in a slot's 32 bits.
_EVEN_BITS = 0x55555555


def edge_list(
    edges: Any, weights: ArrayLike | None, reverse_weights: ArrayLike | None, nodes: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The checked (E, 2) ends of the edges, and their weights, followed by the reverse weights if any."""
    if hasattr(edges, "tocsr"):
        if weights is not None or reverse_weights is not None:
            raise InputError("A sparse matrix holds its own weights. Leave out the others.")
        return _matrix_edges(edges, nodes)
    ends = real_array(edges, "edges")
    ends = ends if ends.size else np.empty((0, 2), int)
    if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind == "f":
        raise InputError(
            f"The edges must be integers of shape (E, 2), not {ends.dtype} of shape {ends.shape}."
        )
    if ends.size and not 0 <= ends.min() <= ends.max() < nodes:
        raise InputError(
            f"The edges name nodes {ends.min()} to {ends.max()}, but there are {nodes}, numbered from 0."
        )
    if weights is None:
        raise InputError("A list of edges needs weights. Give one number, or one for each edge.")
    given = [real_array(values, "weights") for values in (weights, reverse_weights) if values is not None]
    for values in given:
        largest_weight(np.atleast_1d(values))
        if values.shape not in ((), (len(ends),)):
            raise InputError(
                f"The weights have shape {values.shape}. Give one for each of {len(ends)} edges."
            )
    return ends, [np.broadcast_to(values, len(ends)) for values in given]


def _matrix_edges(given: Any, nodes: int) -> tuple[np.ndarray, list[np.ndarray]]:
    from scipy import sparse

    if given.shape != (nodes, nodes):
        raise InputError(
            f"The matrix has shape {given.shape}. Give a row and a column to each of {nodes} nodes."
        )
    matrix = sparse.csr_array(given)
    stored = matrix.astype(bool)
    pairs = sparse.triu(stored + stored.T, 1)
    if not pairs.nnz:
        return np.empty((0, 2), int), [np.empty(0, int)]
    forward, reverse = (real_array(matrix[way], "weights") for way in (pairs.coords, pairs.coords[::-1]))
    largest_weight(matrix.data)
    return np.column_stack(pairs.coords), [forward] if np.array_equal(forward, reverse) else [
        forward,
        reverse,
    ]


@dataclass(frozen=True)
class Layout:
    """A graph's place in a network. Its nodes and edges come first, and the added ones after them."""

    steps: np.ndarray  # (nodes, arcs), as in `Network`.
    slots: np.ndarray  # (edges, 2): the flat place of each edge's arc at its tail and head, or -1 for a loop.
    ends: np.ndarray  # The graph's own edges.
    tied: np.ndarray  # For each tie, the hub that it holds together. Hubs are numbered from 0.
    at_hubs: np.ndarray  # (n, 2): each edge at a hub, and that hub.
    detours: np.ndarray  # The edges and ties that go through added nodes, as three edges each.

    @classmethod
    def of(cls, ends: np.ndarray, nodes: int) -> "Layout":
        """For the (E, 2) `ends` of edges among so many `nodes`."""
        ends, degrees = np.ascontiguousarray(ends, np.int32), np.zeros(nodes, np.int32)
        _count_ends(ends.ravel(), degrees)
        width = _cheapest_width(degrees)
        hubs = np.flatnonzero(degrees > width)
        added = (degrees[hubs] - 1) // (width - _TIES_AT_A_NODE)
        count = nodes + int(added.sum())
        needed = network_bytes(count, width // 2, 0) + count * (4 * width + 16) + 18 * len(ends)
        if count * width > _MOST_ARCS:
            raise TooLargeError(
                f"A graph takes at most {_MOST_ARCS:,} arcs, and this one needs {count * width:,}."
            )
        require_memory(needed, f"A graph of {nodes:,} nodes and {len(ends):,} edges", "Use fewer edges.")
        at_hubs = np.empty((degrees[hubs].sum(), 2), np.int32)
        slots = _with_trees(ends, nodes, hubs, added, width, at_hubs)
        unpaired = np.zeros(len(slots), bool)
        _choose_arcs(slots, width, np.zeros(count, np.uint32), unpaired)
        detours = np.flatnonzero(unpaired)
        _add_detours(slots, detours, count, width)
        steps = np.zeros((count + 2 * len(detours), width), np.int32)
        map_ranges(_fill_steps, len(slots), slots, steps)
        return cls(steps, slots, ends, np.repeat(np.arange(len(hubs)), added), at_hubs, detours)

    @property
    def nodes(self) -> int:
        return len(self.steps)

    @property
    def offsets(self) -> int:
        return self.steps.shape[1] // 2

    def padded(self, terminal: np.ndarray) -> np.ndarray:
        """The graph's terminal weights, and 0 for each added node."""
        return np.pad(terminal, (0, self.nodes - len(terminal)))

    def extended(self, edges: list[np.ndarray]) -> list[np.ndarray]:
        """The graph's weights, one array for both ways or one for each, with those of the added edges."""
        if not len(self.tied) and not len(self.detours):
            return edges
        largest = np.maximum(*(edges[way][self.at_hubs[:, 0]] for way in (0, -1)))
        with np.errstate(over="ignore"):
            ties = np.minimum(
                np.bincount(self.at_hubs[:, 1], largest)[self.tied] * 1.001, np.finfo(float).max
            )
        if any(values.dtype.kind == "f" for values in edges):
            ties = np.ceil(ties) if is_whole(largest) else ties
        elif edges[0].dtype == edges[-1].dtype and ties.max(initial=0) < np.iinfo(edges[0].dtype).max // 2:
            ties = (ties + 1).astype(edges[0].dtype)
        else:
            edges = [np.minimum(values.astype(np.uint64), MAX_WEIGHT).astype(np.int64) for values in edges]
            ties = np.minimum(ties + 1, MAX_WEIGHT).astype(np.int64)
        own, of_ties = np.split(self.detours, [np.searchsorted(self.detours, len(self.ends))])
        of_ties = ties[of_ties - len(self.ends)]
        return [np.concatenate([values, ties, np.repeat(np.r_[values[own], of_ties], 2)]) for values in edges]

    def network(self, forward: np.ndarray, reverse: np.ndarray, edge_capacity: int) -> Network:
        """The network for `extended` integer weights of 0 or more. Its excess is left to be filled."""
        network = Network.unfilled(
            self.nodes, edge_capacity, np.arange(self.nodes, dtype=np.int32), self.steps
        )
        residual = network.residual
        map_ranges(lambda start, stop: residual[start:stop].fill(0), self.nodes)
        weights = (values.view(f"u{values.itemsize}") for values in (forward, reverse))
        map_ranges(_fill_capacities, len(self.slots), self.slots, *weights, residual)
        map_ranges(_mark_open_arcs, self.nodes, residual, self.steps, forward is reverse, network.open_arcs)
        return network


def _cheapest_width(degrees: np.ndarray) -> int:
    """The number of arcs that makes the smallest network, with an arc to spare at most nodes."""
    counts = np.bincount(degrees, minlength=1)
    degree = np.arange(len(counts))

    def size(width: int) -> float:
        split = np.ceil(degree / (width - _TIES_AT_A_NODE))
        return width * float(counts @ np.where(degree < width - 1, 1, split + 1))

    return min(_WIDTHS, key=size)


def _with_trees(
    ends: np.ndarray, nodes: int, hubs: np.ndarray, added: np.ndarray, width: int, at_hubs: np.ndarray
) -> np.ndarray:
    """The edges with each hub's shared among it and its added nodes, and then their binary trees' ties."""
    starts = np.cumsum(added) - added
    children = np.arange(added.sum())
    rank = children - np.repeat(starts, added)
    parents = np.where(rank < 2, np.repeat(hubs, added), nodes + children - rank + rank // 2 - 1)
    pairs = np.concatenate([ends, np.column_stack([parents, nodes + children])], dtype=np.int32)
    if len(hubs):
        hub_of = np.full(nodes, -1, np.int32)
        hub_of[hubs] = np.arange(len(hubs))
        seen = np.zeros_like(starts)
        _share_out(pairs.ravel()[: ends.size], hub_of, nodes + starts, seen, width - _TIES_AT_A_NODE, at_hubs)
    return pairs


def _add_detours(slots: np.ndarray, detours: np.ndarray, nodes: int, width: int) -> None:
    """Lead each of `detours` from its tail to a new node, on to another, and from there to its head."""
    tails, heads = slots[detours].T
    arriving, leaving = tails % width ^ 1, heads % width ^ 1
    across = np.argmax([(arc != arriving) & (arc ^ 1 != leaving) for arc in range(3)], axis=0)
    first = width * (nodes + 2 * np.arange(len(detours)))
    slots[detours, 1] = first + arriving
    rest = np.column_stack([first + across, first + width + (across ^ 1), first + width + leaving, heads])
    count = len(slots)
    slots.resize((count + 2 * len(detours), 2), refcheck=False)
    slots[count:] = rest.reshape(-1, 2)


@loop
def _count_ends(ends: np.ndarray, degrees: np.ndarray) -> None:
    degree_at = pointer(degrees)
    for i in range(len(ends)):
        degree_at[ends[i]] += 1


@loop
def _share_out(
    ends: np.ndarray,
    hub_of: np.ndarray,
    first_added: np.ndarray,
    seen: np.ndarray,
    edges_each: int,
    at_hubs: np.ndarray,
) -> None:
    count = 0
    for i in range(len(ends)):
        hub = hub_of[ends[i]]
        if hub >= 0:
            turn = seen[hub] // edges_each
            seen[hub] += 1
            ends[i] = first_added[hub] + turn - 1 if turn else ends[i]
            at_hubs[count, 0], at_hubs[count, 1] = i // 2, hub
            count += 1


@loop
def _choose_arcs(slots: np.ndarray, width: int, taken: np.ndarray, unpaired: np.ndarray) -> None:
    """`slots` comes with each edge's two nodes."""
    every, taken_at = (1 << width) - 1, pointer(taken)
    for edge in range(len(slots)):
        tail, head = slots[edge, 0], slots[edge, 1]
        if tail == head:
            slots[edge, 0] = slots[edge, 1] = -1
            continue
        at_tail, at_head = every & ~np.int64(taken_at[tail]), every & ~np.int64(taken_at[head])
        paired = at_tail & ((at_head & _EVEN_BITS) << 1 | (at_head >> 1) & _EVEN_BITS)
        arc = lowest_bit(paired if paired else at_tail)
        back = arc ^ 1 if paired else lowest_bit(at_head)
        taken_at[tail] |= 1 << arc
        taken_at[head] |= 1 << back
        slots[edge, 0], slots[edge, 1], unpaired[edge] = tail * width + arc, head * width + back, not paired


@loop
def _fill_steps(start: int, stop: int, slots: np.ndarray, steps: np.ndarray) -> None:
    step_at, per_arc = pointer(steps), 1 / steps.shape[1]
    for edge in range(start, stop):
        out, back = slots[edge, 0], slots[edge, 1]
        if out >= 0:
            step = np.int32(np.rint(((back ^ 1) - out) * per_arc))  # Far quicker than dividing.
            step_at[out], step_at[back] = step, -step


@loop
def _fill_capacities(
    start: int, stop: int, slots: np.ndarray, forward: np.ndarray, reverse: np.ndarray, residual: np.ndarray
) -> None:
    capacity = pointer(residual)
    for edge in range(start, stop):
        if slots[edge, 0] >= 0:
            capacity[slots[edge, 0]], capacity[slots[edge, 1]] = forward[edge], reverse[edge]


@loop
def _mark_open_arcs(
    start: int, stop: int, residual: np.ndarray, steps: np.ndarray, is_symmetric: bool, open_arcs: np.ndarray
) -> None:
    width, capacity, step_at = steps.shape[1], pointer(residual), pointer(steps)
    for node in range(start, stop):
        outward = inward = 0
        for arc in range(width):
            outward |= (capacity[node * width + arc] != 0) << arc
        for arc in range(0 if is_symmetric else width):
            step = step_at[node * width + arc]
            inward |= ((capacity[(node + step) * width + (arc ^ 1)] != 0) & (step != 0)) << arc
        open_arcs[node, 0], open_arcs[node, 1] = outward, outward if is_symmetric else inward
