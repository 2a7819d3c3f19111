"""The flow network that both engines solve, and the integer types that hold it without overflow."""

import math
from dataclasses import dataclass

import numpy as np

from volseg.cut.intrinsics import loop
from volseg.errors import TooLargeError
from volseg.parallel import map_ranges

MAX_OFFSETS = 16  # A node's arcs are the bits of one 32-bit mask.
MAX_NODES = 2**31 - 1
MAX_WEIGHT = 2**55  # A clamped terminal plus the flow on every arc of its node then stays below 2**63.
FLOAT_BITS = 48


@dataclass(frozen=True)
class Network:
    """Nodes with the same number of arcs each, and a flow on them.

    Arc 2k of a node follows offset k, and arc 2k + 1 goes against it, so arc a comes back as arc a ^ 1.
    Arc a of node v ends at `v + steps[pattern[v], a]`; on a dense grid all nodes share the one pattern.
    An arc that is open in neither direction may end anywhere.
    """

    residual: np.ndarray  # (nodes, arcs): the capacity left on each arc.
    open_arcs: np.ndarray  # (nodes, 2): bit masks of the arcs with capacity left going out, and coming in.
    excess: np.ndarray  # (nodes,): what is left of the source's capacity, or if negative of the sink's.
    pattern: np.ndarray
    steps: np.ndarray

    @classmethod
    def unfilled(cls, nodes: int, edge_capacity: int, pattern: np.ndarray, steps: np.ndarray) -> "Network":
        """A network for edges whose capacities in both directions add up to `edge_capacity` at most."""
        residual_type, excess_type = _types(edge_capacity)
        residual = np.empty((nodes, steps.shape[1]), residual_type)
        open_arcs = np.empty((nodes, 2), _mask_type(steps.shape[1]))
        return cls(residual, open_arcs, np.empty(nodes, excess_type), pattern, steps)

    def supply(self) -> int:
        """The capacity that the source has left."""
        return positive_total(self.excess)


def _types(edge_capacity: int) -> tuple[np.dtype, np.dtype]:
    if edge_capacity < 2**16:
        return np.dtype(np.uint16), np.dtype(np.int32)
    return np.dtype(np.uint32 if edge_capacity < 2**32 else np.int64), np.dtype(np.int64)


def _mask_type(arcs: int) -> np.dtype:
    return np.dtype(np.uint8 if arcs <= 8 else np.uint32)


def network_bytes(nodes: int, offsets: int, edge_capacity: int) -> int:
    """The size of a network. One with more nodes than can be numbered is refused."""
    if nodes > MAX_NODES:
        raise TooLargeError(f"A cut takes at most {MAX_NODES:,} voxels, not {nodes:,}. Crop or downsample.")
    residual_type, excess_type = _types(edge_capacity)
    return nodes * (
        2 * offsets * residual_type.itemsize + 2 * _mask_type(2 * offsets).itemsize + excess_type.itemsize
    )


def terminal_limit(offsets: int, largest_weight: int) -> int:
    """More than a node's arcs can carry, so clamping terminals to it changes neither the cut nor the flow."""
    return 2 * offsets * largest_weight + 1


def float_scale(largest: float) -> float:
    """The power of two that brings `largest` to just under 2**FLOAT_BITS."""
    return 2.0 ** min(1000, FLOAT_BITS - math.frexp(largest)[1]) if largest else 2.0**1000


def positive_total(values: np.ndarray) -> int:
    """The exact sum of the positive entries of a flat integer array, however large."""
    return sum((high << 32) + low for high, low in map_ranges(_sum_halves, len(values), values))


@loop
def _sum_halves(start: int, stop: int, values: np.ndarray) -> tuple[int, int]:
    high = low = 0
    part = values[start:stop]
    for i in range(len(part)):
        value = max(part[i], 0)
        high += value >> 32
        low += value & 0xFFFFFFFF
    return high, low
