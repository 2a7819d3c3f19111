"""The second engine: Boykov and Kolmogorov's solver, through PyMaxflow. It leaves the network as it was."""

from collections.abc import Iterator

import numpy as np

from volseg.cut.network import Network, positive_total
from volseg.errors import InputError, VolsegError
from volseg.progress import checkpoint


def working_bytes(nodes: int, offsets: int) -> int:
    """PyMaxflow's nodes and arcs, and the lists that describe one offset's edges to it."""
    return nodes * (48 + 64 * offsets + 80)


def _edges(network: Network) -> Iterator[tuple[np.ndarray, ...]]:
    """For each offset: the edges' tails and heads, and their capacities each way."""
    pattern = np.broadcast_to(network.pattern, network.excess.shape)
    exists = network.open_arcs[:, 0] | network.open_arcs[:, 1]
    for arc in range(0, network.steps.shape[1], 2):
        checkpoint()
        tails = np.flatnonzero(exists & (1 << arc))
        heads = tails + network.steps[pattern[tails], arc]
        yield tails, heads, network.residual[tails, arc], network.residual[heads, arc + 1]


def source_side(network: Network) -> np.ndarray:
    try:
        import maxflow
    except ImportError as error:
        raise VolsegError(
            "PyMaxflow is not installed. Use the grid solver, which gives the same cut."
        ) from error

    excess = network.excess
    if np.abs(excess).max() + network.residual.shape[1] * int(network.residual.max()) > np.iinfo("long").max:
        raise InputError("These weights would overflow PyMaxflow's integers here. Use the grid solver.")
    graph = maxflow.Graph[int](len(excess), network.residual.size // 2)
    nodes = graph.add_grid_nodes(excess.shape)
    # PyMaxflow finds the smallest sink side, so it is given the network in reverse.
    graph.add_grid_tedges(nodes, np.maximum(-excess, 0), np.maximum(excess, 0))
    for tails, heads, forward, backward in _edges(network):
        if len(tails):
            graph.add_edges(tails, heads, backward, forward)
    graph.maxflow()
    checkpoint()
    return graph.get_grid_segments(nodes)


def cut(network: Network) -> tuple[np.ndarray, int]:
    """The smallest source side, and its cost: PyMaxflow's own total can overflow."""
    side = source_side(network)
    cost = positive_total(np.where(side, -network.excess, network.excess))
    for tails, heads, forward, backward in _edges(network):
        severed = np.where(side[tails], forward, backward)[side[tails] != side[heads]]
        cost += positive_total(severed.astype(np.int64))
    return side, cost
