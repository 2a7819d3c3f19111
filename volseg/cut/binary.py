"""The minimum cut of a grid."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.dense import dense_network, node_axes
from volseg.cut.engines import engine_named, require_room, threads_for
from volseg.cut.network import FLOAT_BITS, MAX_WEIGHT, float_scale, terminal_limit
from volseg.cut.offsets import checked_offsets, merge_offsets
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
    """The cheapest split of a 1D, 2D or 3D grid into two sides. Of equal cuts, the smallest source side wins.

    Whole numbers are solved exactly, and floats of any range to the precision that docs/solver.md states.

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

    offsets, edges = merge_offsets(offsets, edges)
    offsets, shape = checked_offsets(offsets, 3), (1,) * (3 - terminal.ndim) + terminal.shape
    by_node = terminal.reshape(shape).transpose(node_axes(shape))
    with threads_for(terminal.size, len(offsets)):
        side, flow = _cut(engine, by_node, [array.reshape(-1, *shape) for array in edges], offsets)
    side = side.reshape(by_node.shape).transpose(node_axes(shape))
    return Cut(np.ascontiguousarray(side).reshape(terminal.shape), flow)


def _cut(
    engine: ModuleType, terminal: np.ndarray, edges: list[np.ndarray], offsets: np.ndarray
) -> tuple[np.ndarray, int | float]:
    """One cut in integers if they resolve the values, and else several. `terminal` is in the nodes' order."""
    is_integer = all(array.dtype.kind != "f" for array in (terminal, *edges))
    largest = max(map(largest_weight, edges))
    is_exact = largest < MAX_WEIGHT and all(map(is_whole, (terminal, *edges)))
    scale, largest = (1, int(largest)) if is_exact else _integer_scale(terminal, largest, is_integer)
    coarsest = np.inf if is_exact or is_integer else coarsest_step(np.inf, terminal, *edges)
    if 1 / scale <= coarsest:
        whole = _integer_edges(engine, edges, scale, largest)
        network = dense_network(whole[0], whole[-1], offsets, 2 * largest)
        excess, limit = network.excess.reshape(terminal.shape), terminal_limit(len(offsets), largest)
        map_ranges(lambda a, b: quantise(terminal[a:b], scale, limit, excess[a:b]), len(excess))
        side, flow = engine.cut(network)
        if is_exact or is_integer or coarsest_step(flow) >= 1:
            return side, flow if is_integer else flow / scale
    require_room(engine, terminal.size, len(offsets), MAX_WEIGHT, _ROUNDS_BYTES * edges[0].size)
    bits = [np.ascontiguousarray(array, float).view(np.int64) for array in edges]
    network = dense_network(bits[0], bits[-1], offsets, MAX_WEIGHT)
    return cut_in_rounds(network, terminal.astype(float).ravel(), coarsest)


def _checked_terminal(values: ArrayLike) -> np.ndarray:
    terminal = real_array(values, "terminal weights")
    if not 1 <= terminal.ndim <= 3:
        raise InputError(f"The terminal weights must be a grid of 1 to 3 axes, not {terminal.ndim}.")
    if terminal.dtype.kind == "f" and np.isnan(terminal.max(initial=0)):
        raise InputError("The terminal weights hold NaN. Use 0 for a voxel that prefers neither side.")
    return terminal


def _integer_edges(
    engine: ModuleType, edges: list[np.ndarray], scale: float, largest: int
) -> list[np.ndarray]:
    """The weights as the builder reads them, copied only if need be, and only if the cut will fit."""
    first, copy_type = edges[0], np.min_scalar_type(largest)
    is_plain = all(array.dtype == first.dtype and array.flags.c_contiguous for array in edges)
    may_be_clamped = largest >= 2 ** (FLOAT_BITS - 1)
    as_given = is_plain and first.dtype.kind != "f" and scale == 1 and not may_be_clamped
    copied_bytes = 0 if as_given else len(edges) * first.size * copy_type.itemsize
    require_room(engine, first[0].size, len(first), 2 * largest, copied_bytes)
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
