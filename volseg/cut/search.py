"""What both max-flow algorithms work on: a range of the network, and a queue of nodes for each side."""

from collections import namedtuple
from typing import Any

import numpy as np

from volseg.cut.intrinsics import pointer, step

SOURCE, SINK = 0, 1

# Where a search has got to. The first four entries hold a value for each side.
HEAD, TAIL, FRONTIER, WORK, GROWING, LEVEL_END, CHURN, _PROGRESS_SIZE = 0, 2, 4, 6, 8, 9, 10, 11

# `awake` has a bit for each node and side, in words of 64 nodes; `queue` lists the words that are not 0.
# Scanning by words keeps neighbours in the cache, and takes far less memory than a list of nodes.
# `arcs` is a tuple only so that its length is known when compiling, which unrolls the loops over it.
Search = namedtuple(
    "Search",
    "residual open_arcs excess pattern has_patterns steps arcs places awake queue queue_mask progress "
    "start stop",
)


@step
def open_search(network: tuple, arcs: tuple, nodes: tuple, slab: tuple) -> Search:
    residual, open_arcs, excess, pattern, steps = network
    places, awake = nodes
    start, stop, queue, progress = slab
    return Search(
        residual=pointer(residual),
        open_arcs=pointer(open_arcs),
        excess=pointer(excess),
        pattern=pointer(pattern),
        has_patterns=len(pattern) > 1,
        steps=pointer(steps),
        arcs=arcs,
        places=pointer(places),
        awake=pointer(awake),
        queue=pointer(queue),
        queue_mask=len(queue) - 1,
        progress=pointer(progress),
        start=start,
        stop=stop,
    )


@step
def _first_step(search: Search, node: int) -> int:
    return search.pattern[node] * len(search.arcs) if search.has_patterns else 0


@step
def arc_end(search: Search, node: int, arc: int) -> int:
    return node + search.steps[_first_step(search, node) + arc]


@step
def usable_arcs(search: Search, node: int, inward: int) -> int:
    """The open arcs out of the node, or into it. None leaves the range."""
    arcs: Any = np.int64(search.open_arcs[2 * node + inward])
    return arcs


@step
def wake(search: Search, node: int, side: int) -> None:
    word = node >> 6
    if search.awake[2 * word + side] == 0:
        search.queue[2 * (search.progress[TAIL + side] & search.queue_mask) + side] = word
        search.progress[TAIL + side] += 1
    search.awake[2 * word + side] |= 1 << (node & 63)


@step
def capacity(search: Search, near: int, far: int, arc: int, side: int) -> int:
    """What the edge can carry for `side`, which sends flow away from its roots or draws it towards them."""
    return search.residual[far * len(search.arcs) + (arc ^ 1) if side else near * len(search.arcs) + arc]


@step
def push(search: Search, near: int, far: int, arc: int, side: int, amount: int) -> bool:
    """Use up `amount` of that capacity, and say whether that was all of it."""
    tail, head, arc = (far, near, arc ^ 1) if side else (near, far, arc)
    forward, backward = tail * len(search.arcs) + arc, head * len(search.arcs) + (arc ^ 1)
    if search.residual[backward] == 0:
        search.open_arcs[2 * head] |= 1 << (arc ^ 1)
        search.open_arcs[2 * tail + 1] |= 1 << arc
    search.residual[backward] += amount
    search.residual[forward] -= amount
    if search.residual[forward]:
        return False
    search.open_arcs[2 * tail] &= ~(1 << arc)
    search.open_arcs[2 * head + 1] &= ~(1 << (arc ^ 1))
    return True


@step
def waiting_words(search: Search, side: int) -> int:
    return search.progress[TAIL + side] - search.progress[HEAD + side]


@step
def take_word(search: Search, side: int) -> tuple[int, int]:
    """The first node of the next word in the queue, and the bits of its nodes that were awake."""
    word = search.queue[2 * (search.progress[HEAD + side] & search.queue_mask) + side]
    search.progress[HEAD + side] += 1
    nodes = search.awake[2 * word + side]
    search.awake[2 * word + side] = 0
    return 64 * word, nodes


def start_search(start: int, stop: int, awake: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The queue and progress of a search that begins with the range's awake nodes."""
    words = awake[start >> 6 : (stop + 63) >> 6]
    queue = np.empty((1 << len(words).bit_length(), 2), np.int32)
    progress = np.zeros(_PROGRESS_SIZE, np.int64)
    for side in (SOURCE, SINK):
        waiting = np.flatnonzero(words[:, side]) + (start >> 6)
        queue[: len(waiting), side] = waiting
        progress[TAIL + side], progress[FRONTIER + side] = len(waiting), 1
    return queue, progress
