"""Push-relabel (Goldberg and Tarjan, 1988), for ranges in which the flow has far to go.

There, every path that the forest fills makes it rearrange large trees. Here one side's surplus just runs
downhill to the other side's roots. A node's place holds its height, which is measured only now and then.
"""

from typing import Any

import numpy as np

from volseg.cut.intrinsics import loop, lowest_bit, part, pointer, step
from volseg.cut.search import Search, arc_end, capacity, open_search, push, usable_arcs

_UNREACHED = 2**31 - 1
_NODES_PER_LIFT = 5  # Sets how much pushing is done between measurements.


@step
def _surplus(search: Search, node: int, side: int) -> int:
    """The node's excess if the source side is the one that moves, and else its deficit."""
    return -search.excess[node] if side else search.excess[node]


@step
def _arcs_to_height(search: Search, node: int, height: int) -> int:
    arcs = 0
    for arc in range(len(search.arcs)):
        arcs |= (search.places[arc_end(search, node, arc)] == height) << arc
    return arcs


@part
def _measure_heights(search: Search, side: int, order: Any) -> int:
    """List the nodes that have a way to the other side's roots, nearest first. Returns their number."""
    count = done = 0
    for node in range(search.start, search.stop):
        is_root = _surplus(search, node, side) < 0
        search.places[node], order[count] = 0 if is_root else _UNREACHED, node
        count += is_root
    while done < count:
        node = order[done]
        fresh = _arcs_to_height(search, node, _UNREACHED) & usable_arcs(search, node, 1 - side)
        while fresh:
            order[count] = arc_end(search, node, lowest_bit(fresh))
            is_new = search.places[order[count]] == _UNREACHED  # Parallel arcs reach it twice.
            search.places[order[count]] = search.places[node] + 1
            count += is_new
            fresh &= fresh - 1
        done += 1
    return count


@part
def _push_downhill(search: Search, node: int, side: int, queue: Any, count: int, stride: int) -> int:
    """Pass on what the node can, and return the queue's new end. A `stride` of 0 queues no one."""
    arcs = _arcs_to_height(search, node, search.places[node] - 1) & usable_arcs(search, node, side)
    surplus, sign = _surplus(search, node, side), 1 - 2 * side
    while arcs and surplus:
        arc = lowest_bit(arcs)
        neighbour = arc_end(search, node, arc)
        amount = min(surplus, capacity(search, node, neighbour, arc, side))
        push(search, node, neighbour, arc, side, amount)
        before = _surplus(search, neighbour, side)
        search.excess[neighbour] += sign * amount
        queue[count] = neighbour
        count += stride * ((before <= 0) & (before + amount > 0))
        count = 0 if count > search.stop - search.start else count
        surplus -= amount
        arcs &= arcs - 1
    search.excess[node] = sign * surplus
    return count


@part
def _lift(search: Search, node: int, side: int) -> None:
    closed, lowest = ~usable_arcs(search, node, side), _UNREACHED - 1
    for arc in range(len(search.arcs)):
        lowest = min(lowest, search.places[arc_end(search, node, arc)] | (closed >> arc & 1) << 32)
    search.places[node] = lowest + 1


@loop
def push_round(network: tuple, arcs: tuple, nodes: tuple, slab: tuple, side: int, room: np.ndarray) -> bool:
    """Measure the heights, and push for about as long as that took. True if the flow is now maximal.

    `room` has one entry more than the range has nodes.
    """
    search, queue = open_search(network, arcs, nodes, slab), pointer(room)
    reached = _measure_heights(search, side, queue)
    # From the top down, so that streams merge and go on as one.
    for rank in range(reached - 1, -1, -1):
        if _surplus(search, queue[rank], side) > 0:
            _push_downhill(search, queue[rank], side, queue, rank, 0)
    head = tail = 0
    for node in range(search.start, search.stop):
        queue[tail] = node
        tail += (_surplus(search, node, side) > 0) & (search.places[node] != _UNREACHED)
    lifts = reached // _NODES_PER_LIFT + 1
    while head != tail and lifts:
        node, head = queue[head], head + 1 if head + 1 < len(room) else 0
        tail = _push_downhill(search, node, side, queue, tail, 1)
        if _surplus(search, node, side) > 0:
            _lift(search, node, side)
            lifts -= 1
            if search.places[node] != _UNREACHED:
                queue[tail], tail = node, tail + 1 if tail + 1 < len(room) else 0
    return head == tail
