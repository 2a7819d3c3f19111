"""Builds the network of a whole grid."""

import numpy as np

from volseg.cut.intrinsics import loop, pointer
from volseg.cut.network import Network
from volseg.parallel import map_ranges


def node_axes(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """The order in which nodes are numbered. With the longer of z and y first, slabs meet in small seams."""
    return (0, 1, 2) if shape[0] >= shape[1] else (1, 0, 2)


def dense_network(
    offsets: np.ndarray, forward: np.ndarray, reverse: np.ndarray, edge_capacity: int
) -> Network:
    """The edges of (K, z, y, x) integer weights that are not negative. The excess is left to be filled."""
    shape, axes = forward.shape[1:], list(node_axes(forward.shape[1:]))
    node_shape = np.take(shape, axes)
    arcs = np.stack([offsets, -offsets], axis=1).reshape(-1, 3)
    arcs[(np.abs(arcs) >= shape).any(axis=1)] = 0  # These lead nowhere.
    steps = arcs[:, axes] @ (node_shape[1] * node_shape[2], node_shape[2], 1)
    network = Network.unfilled(
        forward[0].size, edge_capacity, np.zeros(1, np.int32), np.array([steps], np.int32)
    )
    # Reading them all as unsigned halves the number of versions to compile.
    forward, reverse = (weights.view(f"u{weights.itemsize}") for weights in (forward, reverse))
    arguments = forward, reverse, arcs, axes[0] == 1, network.residual, network.open_arcs
    map_ranges(_fill_rows, shape[0] * shape[1], *arguments)
    return network


@loop
def _fill_rows(
    start: int,
    stop: int,
    forward: np.ndarray,
    reverse: np.ndarray,
    arcs: np.ndarray,
    y_first: bool,
    residual: np.ndarray,
    open_arcs: np.ndarray,
) -> None:
    _, depth, height, width = forward.shape
    for row in range(start, stop):
        z, y = (row % depth, row // depth) if y_first else (row // height, row % height)
        nodes = slice(row * width, (row + 1) * width)
        capacity, masks = pointer(residual[nodes]), pointer(open_arcs[nodes])
        for i in range(width * len(arcs)):
            capacity[i] = 0
        for i in range(2 * width):
            masks[i] = 0
        for arc in range(len(arcs)):
            dz, dy, dx = arcs[arc, 0], arcs[arc, 1], arcs[arc, 2]
            if not (0 <= z + dz < depth and 0 <= y + dy < height and dz | dy | dx):
                continue
            if arc & 1:  # An edge's weights are stored at the voxel that it leaves by an even arc.
                out, back, shift = reverse[arc >> 1, z + dz, y + dy], forward[arc >> 1, z + dz, y + dy], dx
            else:
                out, back, shift = forward[arc >> 1, z, y], reverse[arc >> 1, z, y], 0
            out_at, back_at = pointer(out), pointer(back)
            for x in range(max(0, -dx), min(width, width - dx)):
                capacity[x * len(arcs) + arc] = out_at[x + shift]
            for x in range(max(0, -dx), min(width, width - dx)):
                masks[2 * x] |= (out_at[x + shift] != 0) << arc
                masks[2 * x + 1] |= (back_at[x + shift] != 0) << arc
