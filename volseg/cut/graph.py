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
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.parallel import map_ranges

_WIDTHS = (8, 12, 16, 24, 32)  # Few, as the search is compiled for each.
_TIES_AT_A_NODE = 3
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
    tied: np.ndarray  # For each tie, the node that it holds together.
    detours: np.ndarray  # The edges and ties that go through added nodes, as three edges each.

    @classmethod
    def of(cls, ends: np.ndarray, nodes: int) -> "Layout":
        """For the (E, 2) `ends` of edges among so many `nodes`."""
        degrees = np.bincount(ends.ravel(), minlength=nodes)
        width = _cheapest_width(degrees)
        hubs = np.flatnonzero(degrees > width)
        added = (degrees[hubs] - 1) // (width - _TIES_AT_A_NODE)
        count = nodes + int(added.sum())
        needed = network_bytes(count, width // 2, 0) + count * (4 * width + 16) + 26 * len(ends)
        require_memory(needed, f"A graph of {nodes:,} nodes and {len(ends):,} edges", "Use fewer edges.")
        ends = pairs = np.ascontiguousarray(ends, np.int32)
        if len(hubs):
            pairs = _with_trees(ends, nodes, hubs, added, width)
        slots = np.empty(pairs.shape, np.int64)
        unpaired = np.zeros(len(pairs), bool)
        _choose_arcs(pairs, width, np.zeros(count, np.uint32), slots, unpaired)
        detours = np.flatnonzero(unpaired)
        slots = _with_detours(slots, detours, count, width)
        steps = np.zeros((count + 2 * len(detours), width), np.int32)
        map_ranges(_fill_steps, len(slots), slots, steps)
        return cls(steps, slots, ends, np.repeat(hubs, added), detours)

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
        if len(self.tied):
            with np.errstate(over="ignore"):
                at_nodes = np.bincount(self.ends.ravel(), np.repeat(np.maximum(edges[0], edges[-1]), 2))
                ties = np.minimum(at_nodes[self.tied] * 1.001, np.finfo(float).max)
            if all(values.dtype.kind != "f" for values in edges):
                edges = [
                    np.minimum(values.astype(np.uint64), MAX_WEIGHT).astype(np.int64) for values in edges
                ]
                ties = np.minimum(ties + 1, MAX_WEIGHT).astype(np.int64)
            else:
                ties = np.ceil(ties) if all(map(is_whole, edges)) else ties
            edges = [np.concatenate([values, ties]) for values in edges]
        if not len(self.detours):
            return edges
        return [np.concatenate([values, np.repeat(values[self.detours], 2)]) for values in edges]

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


def _with_trees(ends: np.ndarray, nodes: int, hubs: np.ndarray, added: np.ndarray, width: int) -> np.ndarray:
    """The edges with each hub's shared among it and its added nodes, and then their binary trees' ties."""
    starts = np.cumsum(added) - added
    first_added = np.zeros(nodes, np.int32)
    first_added[hubs] = nodes + starts
    shared = ends.copy()
    _share_out(shared.ravel(), first_added, np.zeros(nodes, np.int32), width - _TIES_AT_A_NODE)
    children = np.arange(added.sum())
    rank = children - np.repeat(starts, added)
    parents = np.where(rank < 2, np.repeat(hubs, added), nodes + children - rank + rank // 2 - 1)
    return np.concatenate([shared, np.column_stack([parents, nodes + children])], dtype=np.int32)


def _with_detours(slots: np.ndarray, detours: np.ndarray, nodes: int, width: int) -> np.ndarray:
    """Lead each of `detours` from its tail to a new node, on to another, and from there to its head."""
    tails, heads = slots[detours].T
    arriving, leaving = tails % width ^ 1, heads % width ^ 1
    across = np.argmax([(arc != arriving) & (arc ^ 1 != leaving) for arc in range(3)], axis=0)
    first = width * (nodes + 2 * np.arange(len(detours)))
    slots[detours, 1] = first + arriving
    rest = np.column_stack([first + across, first + width + (across ^ 1), first + width + leaving, heads])
    return np.concatenate([slots, rest.reshape(-1, 2)]) if len(detours) else slots


@loop
def _share_out(ends: np.ndarray, first_added: np.ndarray, seen: np.ndarray, edges_each: int) -> None:
    for i in range(len(ends)):
        node = ends[i]
        if first_added[node]:
            turn = seen[node] // edges_each
            seen[node] += 1
            ends[i] = first_added[node] + turn - 1 if turn else node


@loop
def _choose_arcs(
    ends: np.ndarray, width: int, taken: np.ndarray, slots: np.ndarray, unpaired: np.ndarray
) -> None:
    every, taken_at = (1 << width) - 1, pointer(taken)
    for edge in range(len(ends)):
        tail, head = ends[edge, 0], ends[edge, 1]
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
    step_at = pointer(steps)
    for edge in range(start, stop):
        out, back = slots[edge, 0], slots[edge, 1]
        if out >= 0:
            step = ((back ^ 1) - out) // steps.shape[1]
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
