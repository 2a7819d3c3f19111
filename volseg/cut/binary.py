"""The minimum cut of a grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.neighbours import checked_offsets


@dataclass(frozen=True)
class Cut:
    source_side: np.ndarray
    flow: float


def edge_ends(shape: tuple[int, ...], offsets: np.ndarray) -> np.ndarray:
    """(K, n): the flat index of each voxel's neighbour, or -1 outside the grid."""
    index = np.arange(np.prod(shape)).reshape(shape)
    ends = np.full((len(offsets), *shape), -1)
    for k, offset in enumerate(offsets):
        here = tuple(slice(max(0, -d), max(0, n - d)) for d, n in zip(offset, shape, strict=True))
        there = tuple(slice(max(0, d), max(0, n + d)) for d, n in zip(offset, shape, strict=True))
        ends[k][here] = index[there]
    return ends.reshape(len(offsets), -1)


def cut_edges(terminal: np.ndarray, ends: np.ndarray, forward: np.ndarray, reverse: np.ndarray) -> Cut:
    import maxflow

    graph = maxflow.Graph[float](len(terminal), ends.size)
    nodes = graph.add_grid_nodes(terminal.shape)
    # Reversed, because PyMaxflow gives ties to the source.
    terminal = np.clip(terminal.astype(float), -1e15, 1e15)
    graph.add_grid_tedges(nodes, np.maximum(-terminal, 0), np.maximum(terminal, 0))
    for end, out, back in zip(ends, forward, reverse, strict=True):
        real = end >= 0
        graph.add_edges(nodes[real], end[real], back[real], out[real])
    flow = graph.maxflow()
    return Cut(graph.get_grid_segments(nodes), flow)


def min_cut(
    terminal: ArrayLike,
    weights: ArrayLike,
    offsets: ArrayLike,
    reverse_weights: ArrayLike | None = None,
    *,
    solver: str = "grid",
) -> Cut:
    terminal = np.asarray(terminal)
    ends = edge_ends(terminal.shape, checked_offsets(offsets, terminal.ndim))
    reverse = weights if reverse_weights is None else reverse_weights
    cut = cut_edges(terminal.ravel(), ends, np.reshape(weights, ends.shape), np.reshape(reverse, ends.shape))
    return Cut(cut.source_side.reshape(terminal.shape), cut.flow)
