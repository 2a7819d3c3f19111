"""The minimum cut of a grid, or of any graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.dense import dense_network, node_axes
from volseg.cut.engines import engine_named, require_room, threads_for
from volseg.cut.graph import Layout, edge_list
from volseg.cut.network import FLOAT_BITS, MAX_WEIGHT, Network, float_scale, terminal_limit
from volseg.cut.offsets import checked_offsets, fold_first_axes, merge_offsets
from volseg.cut.scaling import coarsest_step, cut_in_rounds
from volseg.cut.values import edge_weights, is_whole, largest_weight, quantise, real_array
from volseg.errors import InputError
from volseg.parallel import map_ranges

_ROUNDS_BYTES = 120  # For each edge, beside the network.


@dataclass(frozen=True)
class Cut:
    """A minimum cut.

    Attributes
    ----------
    source_side
        Booleans, shaped as the terminal weights.
    flow
        The cut's cost. It is an int if the inputs were.
    """

    source_side: np.ndarray
    flow: int | float


def min_cut(
    terminal: ArrayLike,
    weights: ArrayLike,
    offsets: ArrayLike,
    reverse_weights: ArrayLike | None = None,
    *,
    solver: str = "grid",
) -> Cut:
    """The cheapest split of a grid, of any number of axes, into two sides.

    Of equal cuts, the smallest source side wins. Whole numbers are solved exactly, and floats of any range
    to the precision that docs/solver.md states.

    Parameters
    ----------
    terminal
        Source minus sink capacity for each voxel. Plus or minus infinity fixes its side.
    weights
        One grid (or one number) for each offset. `weights[k][p]` is paid when p is on the source side and
        p + offsets[k] is not. Edges that leave the grid are ignored.
    offsets
        (offset, axis) steps in array order: up to 16, not counting repeats and opposites, whose edges add up.
    reverse_weights
        Paid when p + offsets[k] is on the source side and p is not. By default, `weights`.
    solver
        "grid" or "pymaxflow". They give the same cut.

    Returns
    -------
    Cut
        The source side and the cost.
    """
    engine, terminal = engine_named(solver), _checked_terminal(terminal)
    offsets = checked_offsets(offsets, terminal.ndim)
    given = [weights] if reverse_weights is None else [weights, reverse_weights]
    edges = [edge_weights(values, len(offsets), terminal.shape) for values in given]
    if not terminal.size:
        return Cut(np.zeros(terminal.shape, bool), 0)

    while offsets.shape[1] > 3:
        offsets, edges = fold_first_axes(offsets, edges)
    offsets, edges = merge_offsets(offsets, edges)
    offsets, shape = checked_offsets(offsets, 3), (1, 1, *edges[0].shape[1:])[-3:]
    build = partial(dense_network, offsets)
    by_node = terminal.reshape(shape).transpose(node_axes(shape))
    with threads_for(terminal.size, len(offsets)):
        side, flow = _cut(
            engine, by_node, [array.reshape(-1, *shape) for array in edges], len(offsets), build
        )
    side = side.reshape(by_node.shape).transpose(node_axes(shape))
    return Cut(np.ascontiguousarray(side).reshape(terminal.shape), flow)


def min_cut_graph(
    terminal: ArrayLike,
    edges: Any,
    weights: ArrayLike | None = None,
    reverse_weights: ArrayLike | None = None,
    *,
    solver: str = "grid",
) -> Cut:
    """The cheapest split of any graph into two sides, with the ties and the precision of `min_cut`.

    Parameters
    ----------
    terminal : array, (node,)
        Source minus sink capacity. Plus or minus infinity fixes a node's side.
    edges : array, (edge, 2), or SciPy sparse matrix
        The nodes i and j that each edge joins, numbered from 0. Repeated edges add up. A matrix holds the
        weights too: entry i, j is paid when i is on the source side and j is not, so for edges that hold both
        ways it must be symmetric.
    weights : number or array, (edge,), optional
        For a list of edges: paid when i is on the source side and j is not.
    reverse_weights : number or array, (edge,), optional
        Paid when j is on the source side and i is not. By default, `weights`.
    solver : str
        "grid", which is volseg's own, or "pymaxflow". They give the same cut.

    Returns
    -------
    Cut
        The source side and the cost.
    """
    engine, terminal = engine_named(solver), _checked_terminal(terminal)
    if terminal.ndim != 1:
        raise InputError(f"The terminal weights have shape {terminal.shape}. Give one number for each node.")
    ends, given = edge_list(edges, weights, reverse_weights, len(terminal))
    if not terminal.size:
        return Cut(np.zeros(0, bool), 0)
    with threads_for(len(ends), 1):
        layout = Layout.of(ends, len(terminal))
        side, flow = _cut(
            engine, layout.padded(terminal), layout.extended(given), layout.offsets, layout.network
        )
    return Cut(side[: len(terminal)], flow)


def _cut(
    engine: ModuleType,
    terminal: np.ndarray,
    edges: list[np.ndarray],
    offsets: int,
    build: Callable[[np.ndarray, np.ndarray, int], Network],
) -> tuple[np.ndarray, int | float]:
    """One cut in integers if they resolve the values, and else several. `terminal` is in the nodes' order."""
    is_integer = all(array.dtype.kind != "f" for array in (terminal, *edges))
    largest = max(map(largest_weight, edges))
    is_exact = largest < MAX_WEIGHT and all(map(is_whole, (terminal, *edges)))
    scale, largest = (1, int(largest)) if is_exact else _integer_scale(terminal, largest, is_integer)
    coarsest = np.inf if is_exact or is_integer else coarsest_step(np.inf, terminal, *edges)
    if 1 / scale <= coarsest:
        whole = _integer_edges(edges, scale, largest, partial(require_room, engine, terminal.size, offsets))
        network = build(whole[0], whole[-1], 2 * largest)
        excess, limit = network.excess.reshape(terminal.shape), terminal_limit(offsets, largest)
        map_ranges(lambda a, b: quantise(terminal[a:b], scale, limit, excess[a:b]), len(excess))
        side, flow = engine.cut(network)
        if is_exact or is_integer or coarsest_step(flow) >= 1:
            return side, flow if is_integer else flow / scale
    require_room(engine, terminal.size, offsets, MAX_WEIGHT, _ROUNDS_BYTES * terminal.size * offsets)
    bits = [np.ascontiguousarray(array, float).view(np.int64) for array in edges]
    network = build(bits[0], bits[-1], MAX_WEIGHT)
    return cut_in_rounds(network, terminal.astype(float).ravel(), coarsest)


def _checked_terminal(values: ArrayLike) -> np.ndarray:
    terminal = real_array(values, "terminal weights")
    if not terminal.ndim:
        raise InputError("The terminal weights must be an array of 1 or more axes, not one number.")
    if terminal.dtype.kind == "f" and np.isnan(terminal.max(initial=0)):
        raise InputError("The terminal weights hold NaN. Use 0 for a voxel that prefers neither side.")
    return terminal


def _integer_edges(
    edges: list[np.ndarray], scale: float, largest: int, check_room: Callable[[int, int], None]
) -> list[np.ndarray]:
    """The weights as the builder reads them, copied only if need be, and only if the cut will fit."""
    first, copy_type = edges[0], np.min_scalar_type(largest)
    is_plain = all(array.dtype == first.dtype and array.flags.c_contiguous for array in edges)
    may_be_clamped = largest >= 2 ** (FLOAT_BITS - 1)
    as_given = is_plain and first.dtype.kind != "f" and scale == 1 and not may_be_clamped
    copied_bytes = 0 if as_given else len(edges) * first.size * copy_type.itemsize
    check_room(2 * largest, copied_bytes)
    return (
        edges
        if as_given
        else [quantise(array, scale, largest, np.empty(array.shape, copy_type)) for array in edges]
    )


def _integer_scale(terminal: np.ndarray, largest: float, is_integer: bool) -> tuple[float, int]:
    """The factor that makes the problem an integer one, and the largest weight that it then needs."""
    # No edge that costs more than all the source's or sink's capacity is cut, so it may as well cost that.
    with np.errstate(over="ignore"):
        supply, demand = (terminal.sum(where=part, dtype=float) for part in (terminal > 0, terminal < 0))
    ample = 2 * min(float(supply), -float(demand))
    if not is_integer:
        largest = min(largest, ample or largest)
        return float_scale(largest), int(np.ceil(largest * float_scale(largest)))
    if ample >= MAX_WEIGHT:
        raise InputError(
            f"Integer weights must be below 2**55, unless the terminals' total is, and one is {largest:,}. "
            "Divide them all by one number, or give them as floats."
        )
    return 1, MAX_WEIGHT
