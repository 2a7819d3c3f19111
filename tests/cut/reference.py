"""Independent answers: enumeration, and PyMaxflow called directly."""

from itertools import product

import maxflow
import numpy as np

from volseg.energy.neighbours import neighbour_offsets


def forward_offsets(connectivity):
    return neighbour_offsets(connectivity, (1 if connectivity in (4, 8) else 2, 2, 2))


def edges_of(shape, offsets):
    """For each edge inside the grid: its offset's number, and the flat indices of its ends."""
    points = np.indices(shape).reshape(len(shape), -1).T
    ends = points + np.asarray(offsets)[:, None]
    k, tails = np.nonzero(((ends >= 0) & (ends < shape)).all(axis=2))
    return k, tails, np.ravel_multi_index(tuple(ends[k, tails].T), shape)


def cut_cost(sides, terminal, weights, offsets, reverse=None):
    """The cost of each flat source side in `sides`, in Python's own numbers."""
    k, tails, heads = edges_of(terminal.shape, offsets)
    forward, backward = (
        w.reshape(len(w), -1)[k, tails].astype(object)
        for w in (weights, weights if reverse is None else reverse)
    )
    flat = terminal.ravel().astype(object)
    unary = np.where(sides, np.maximum(-flat, 0), np.maximum(flat, 0)).sum(axis=-1)
    near, far = sides[..., tails], sides[..., heads]
    return unary + np.where(near & ~far, forward, 0).sum(-1) + np.where(far & ~near, backward, 0).sum(-1)


def every_labelling(size, labels=2):
    return np.array(list(product(range(labels), repeat=size)))


def brute_force_cut(terminal, *edges):
    sides = every_labelling(terminal.size).astype(bool)
    costs = cut_cost(sides, terminal, *edges)
    return sides[costs == costs.min()].all(axis=0).reshape(terminal.shape), costs.min()


def pymaxflow_flow(terminal, weights, offsets, reverse=None):
    graph = maxflow.Graph[float if terminal.dtype.kind == "f" else int]()
    nodes = graph.add_grid_nodes(terminal.shape)
    graph.add_grid_tedges(nodes, np.maximum(terminal, 0), np.maximum(-terminal, 0))
    k, tails, heads = edges_of(terminal.shape, offsets)
    both_ways = (weights, weights if reverse is None else reverse)
    if len(k):
        graph.add_edges(tails, heads, *(w.reshape(len(w), -1)[k, tails] for w in both_ways))
    return graph.maxflow()


def potts_energy(labellings, costs, weights, offsets, label_costs=0):
    """The energy of each flat labelling."""
    k, tails, heads = edges_of(costs.shape[1:], offsets)
    unary = costs.reshape(len(costs), -1)[labellings, np.arange(labellings.shape[-1])].sum(axis=-1)
    borders = (labellings[..., tails] != labellings[..., heads]) @ weights.reshape(len(weights), -1)[k, tails]
    in_use = (labellings[..., None] == np.arange(len(costs))).any(axis=-2)
    return unary + borders + (in_use * label_costs).sum(axis=-1)


def random_problem(rng, shape, connectivity, largest=9):
    """Terminals, weights, offsets of either sign and reverse weights, with many zeros and ties."""
    offsets = forward_offsets(connectivity)[:, -len(shape) :]
    offsets = offsets * rng.choice([-1, 1], (len(offsets), 1))
    size = (2, len(offsets), *shape)
    weights, reverse = rng.integers(0, largest, size, endpoint=True) * (
        rng.random(size) < rng.uniform(0.3, 1.2)
    )
    spread = largest * int(rng.choice([1, 4, 30]))
    terminal = rng.integers(-spread, spread, shape) * (rng.random(shape) < rng.choice([0.05, 0.5, 1]))
    return terminal, weights, offsets, reverse
