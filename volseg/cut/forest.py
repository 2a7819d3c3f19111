"""The max-flow kernels: incremental breadth-first search (Goldberg, Hed, Kaplan, Tarjan and Werneck, 2011).

Trees grow from every node with excess (the source side) and every node with a deficit (the sink side), a
level at a time. Where the sides touch, flow goes from root to root. A node that this cuts off from its root
is an orphan: it takes its shallowest neighbour as its new parent, or leaves the forest. Throughout:

- a node is deeper than its parent, and the arc between them is open in the direction of flow;
- a tree node with an open arc that leaves its side's trees is awake, which means that it will be scanned.

So once no source-side node is awake, the flow is maximal and those trees are the smallest source side.
All work stays in a range of nodes, so that threads can take separate ranges. See docs/solver.md.
"""

from collections import namedtuple

import numpy as np

from volseg.cut.intrinsics import loop, lowest_bit, pointer, step

SOURCE, SINK = 0, 1

# A node's place in the forest is one word: side (1 bit), depth (25), detached (1), arc to the parent (5).
_SIDE_SHIFT, _DEPTH_SHIFT = 31, 6
_DETACHED, _ARC = 32, 31
_LINK = _DETACHED | _ARC
FREE = 2**31 - 1
MAX_DEPTH = (FREE >> _DEPTH_SHIFT) - 2
_ROOT = 1 << _DEPTH_SHIFT | _LINK
_NOBODY = -1
_PLENTY = 2**63 - 1

# Where a search has got to. All but the last two entries hold a value for each side.
_HEAD, _TAIL, FRONTIER, _WORK, _GROWING, _LEVEL_END, PROGRESS_SIZE = 0, 2, 4, 6, 8, 9, 10
_WORK_PER_WORD = 16

# `awake` has a bit for each node and side, in words of 64 nodes; `queue` lists the words that are not 0.
# Scanning by words keeps neighbours in the cache, and takes far less memory than a list of nodes.
# `arcs` is a tuple only so that its length is known when compiling, which unrolls the loops over it.
Search = namedtuple(
    "Search",
    "residual open_arcs excess pattern has_patterns steps arcs places awake queue queue_mask progress "
    "start stop reach",
)


@step
def _first_step(search: Search, node: int) -> int:
    return search.pattern[node] * len(search.arcs) if search.has_patterns else 0


@step
def _neighbour(search: Search, node: int, arc: int) -> int:
    return node + search.steps[_first_step(search, node) + arc]


@step
def _place(search: Search, node: int, side: int) -> int:
    """The node's word as `side` sees it: below FREE if the node is in its trees, and else FREE or more."""
    return search.places[node] ^ side << _SIDE_SHIFT


@step
def _open_arcs(search: Search, node: int, inward: int) -> int:
    """The open arcs out of the node, or into it, that stay in the range."""
    arcs = np.int64(search.open_arcs[2 * node + inward])
    if node - search.start < search.reach or search.stop - node <= search.reach:
        for arc in range(len(search.arcs)):
            end = _neighbour(search, node, arc)
            arcs &= ~(((end < search.start) | (end >= search.stop)) << arc)
    return arcs


@step
def _wake(search: Search, node: int, side: int) -> None:
    word = node >> 6
    if search.awake[2 * word + side] == 0:
        search.queue[2 * (search.progress[_TAIL + side] & search.queue_mask) + side] = word
        search.progress[_TAIL + side] += 1
    search.awake[2 * word + side] |= 1 << (node & 63)


@step
def _capacity(search: Search, near: int, far: int, arc: int, side: int) -> int:
    """What the edge can carry for `side`, which sends flow away from its roots or draws it towards them."""
    return search.residual[far * len(search.arcs) + (arc ^ 1) if side else near * len(search.arcs) + arc]


@step
def _push(search: Search, near: int, far: int, arc: int, side: int, amount: int) -> bool:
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
def _bottleneck(search: Search, node: int, side: int, amount: int) -> int:
    """How much of `amount` the node's root and the path to it can take."""
    while not search.places[node] & _DETACHED:
        arc = search.places[node] & _ARC
        parent = _neighbour(search, node, arc)
        amount = min(amount, _capacity(search, parent, node, arc ^ 1, side))
        node = parent
    return min(amount, abs(search.excess[node]))


@step
def _orphan(search: Search, node: int, following: int) -> int:
    """Only roots have excess, so an orphan's entry is free to hold the next orphan in the list."""
    search.places[node] |= _DETACHED
    search.excess[node] = following
    return node


@step
def _drain(search: Search, node: int, side: int, amount: int) -> tuple[int, int]:
    """Push `amount` between the node and its root. Returns the first and last orphan, shallowest first."""
    first = last = _NOBODY
    while not search.places[node] & _DETACHED:
        arc = search.places[node] & _ARC
        parent = _neighbour(search, node, arc)
        if _push(search, parent, node, arc ^ 1, side, amount):
            first = _orphan(search, node, first)
            last = node if last == _NOBODY else last
        node = parent
    search.excess[node] += amount if side else -amount
    if search.excess[node] == 0:
        first = _orphan(search, node, first)
        last = node if last == _NOBODY else last
    return first, last


@step
def _best_parent(search: Search, node: int, side: int) -> int:
    """The depth of the shallowest neighbour that could be the parent, with the arc to it, as a place."""
    closed = ~_open_arcs(search, node, 1 - side)
    best = FREE
    for arc in range(len(search.arcs)):  # No branches: a wrong guess costs more than the whole loop.
        place = _place(search, _neighbour(search, node, arc), side)
        best = min(best, place & ~_LINK | arc | (closed >> arc & 1) << 32)
    return best


@step
def _orphan_children(search: Search, node: int, side: int, last: int) -> int:
    children = 0
    for arc in range(len(search.arcs)):
        place = _place(search, _neighbour(search, node, arc), side)
        children |= (place & (1 << _SIDE_SHIFT | _LINK) == arc ^ 1) << arc
    children &= _open_arcs(search, node, side)
    while children:
        child = _orphan(search, _neighbour(search, node, lowest_bit(children)), _NOBODY)
        search.excess[last] = child
        last = child
        children &= children - 1
    return last


@step
def _release(search: Search, node: int, side: int) -> None:
    """Take the node out of the forest, and wake the neighbours that could grow back into it."""
    search.places[node] = FREE
    arcs = _open_arcs(search, node, 1 - side)
    while arcs:
        neighbour = _neighbour(search, node, lowest_bit(arcs))
        if _place(search, neighbour, side) < FREE:
            _wake(search, neighbour, side)
        arcs &= arcs - 1


@step
def _adopt(search: Search, node: int, last: int, side: int) -> None:
    """Settle the list of orphans from `node` to `last`, and those that this makes."""
    while node != _NOBODY:
        place, best = _place(search, node, side) & ~_LINK, _best_parent(search, node, side)
        if best < place:
            search.places[node] = side << _SIDE_SHIFT | place | best & _ARC
        else:
            last = _orphan_children(search, node, side, last)
            if best >> _DEPTH_SHIFT < search.progress[FRONTIER + side]:
                search.places[node] = side << _SIDE_SHIFT | best + (1 << _DEPTH_SHIFT)
            else:
                _release(search, node, side)
        following = search.excess[node]
        search.excess[node] = 0
        search.progress[_WORK + side] += 1
        node = following


@step
def _cross(search: Search, node: int, side: int, bridges: int) -> int:
    """Send flow over the node's arcs to the other side, until its own path is full. Returns the arcs left."""
    room = spare = _bottleneck(search, node, side, _PLENTY)
    while bridges and spare:
        arc = lowest_bit(bridges)
        far = _neighbour(search, node, arc)
        if search.places[far] == FREE:
            break
        amount = _bottleneck(search, far, 1 - side, min(spare, _capacity(search, node, far, arc, side)))
        spare -= amount
        bridges ^= _push(search, node, far, arc, side, amount) << arc
        first, last = _drain(search, far, 1 - side, amount)
        _adopt(search, first, last, 1 - side)
    first, last = _drain(search, node, side, room - spare)
    _adopt(search, first, last, side)
    return bridges


@step
def _scan(search: Search, node: int, side: int, depth: int) -> None:
    """Claim the node's free neighbours, and send flow to those of the other side."""
    outside = 0
    for arc in range(len(search.arcs)):
        outside |= (_place(search, _neighbour(search, node, arc), side) >= FREE) << arc
    outside &= _open_arcs(search, node, side)
    while outside:
        arc = lowest_bit(outside)
        neighbour = _neighbour(search, node, arc)
        if search.places[neighbour] == FREE:
            search.places[neighbour] = side << _SIDE_SHIFT | (depth + 1) << _DEPTH_SHIFT | arc ^ 1
            _wake(search, neighbour, side)
            outside &= outside - 1
        else:
            outside = _cross(search, node, side, outside)
            if _place(search, node, side) >> _DEPTH_SHIFT != depth:
                _wake(search, node, side)
                return


@step
def _scan_word(search: Search, side: int) -> None:
    """Scan the next word's nodes, but for those at the frontier or beyond, which wait for their level."""
    word = search.queue[2 * (search.progress[_HEAD + side] & search.queue_mask) + side]
    search.progress[_HEAD + side] += 1
    nodes = search.awake[2 * word + side]
    search.awake[2 * word + side] = 0
    while nodes:
        node = 64 * word + lowest_bit(nodes)
        place = _place(search, node, side)
        if place >> _DEPTH_SHIFT < search.progress[FRONTIER + side]:
            _scan(search, node, side, place >> _DEPTH_SHIFT)
            search.progress[_WORK + side] += 1
        elif place < FREE:
            _wake(search, node, side)
        nodes &= nodes - 1


@step
def _start_level(progress: np.ndarray) -> bool:
    """Let the side that will have worked less grow a level. False if the search has ended."""
    source_words = progress[_TAIL + SOURCE] - progress[_HEAD + SOURCE]
    sink_words = progress[_TAIL + SINK] - progress[_HEAD + SINK]
    lead = progress[_WORK + SOURCE] - progress[_WORK + SINK] + _WORK_PER_WORD * (source_words - sink_words)
    side = SINK if sink_words and lead > 0 else SOURCE
    progress[_GROWING], progress[_LEVEL_END] = side, progress[_TAIL + side]
    progress[FRONTIER + side] += 1
    return source_words > 0 and progress[FRONTIER + side] < MAX_DEPTH


@loop
def grow(
    network: tuple,
    arcs: tuple,
    forest: tuple,
    queue: np.ndarray,
    progress: np.ndarray,
    span: tuple,
    work: int,
) -> bool:
    """Search for about `work` more steps, and say whether the search has ended."""
    residual, open_arcs, excess, pattern, steps = network
    places, awake, reach = forest
    search = Search(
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
        start=span[0],
        stop=span[1],
        reach=reach,
    )
    work += progress[_WORK + SOURCE] + progress[_WORK + SINK]
    while progress[_WORK + SOURCE] + progress[_WORK + SINK] < work:
        if progress[_HEAD + progress[_GROWING]] == progress[_LEVEL_END] and not _start_level(progress):
            return True
        _scan_word(search, progress[_GROWING])
        work -= 1
    return False


@loop
def plant(start: int, stop: int, excess: np.ndarray, places: np.ndarray, awake: np.ndarray) -> None:
    """Make a root of every node with an excess or a deficit."""
    excess_at, place_at = pointer(excess), pointer(places)
    for first in range(start, stop, 64):
        sources = sinks = 0
        for bit in range(min(64, stop - first)):
            amount = excess_at[first + bit]
            place_at[first + bit] = (amount < 0) << _SIDE_SHIFT | _ROOT if amount else FREE
            sources |= (amount > 0) << bit
            sinks |= (amount < 0) << bit
        awake[first >> 6, SOURCE], awake[first >> 6, SINK] = sources, sinks


@loop
def wake_all(start: int, stop: int, places: np.ndarray, awake: np.ndarray) -> None:
    for node in range(start, stop):
        awake[node >> 6, places[node] >> _SIDE_SHIFT] |= (places[node] != FREE) << (node & 63)


def start_search(start: int, stop: int, awake: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The queue and progress of a search that begins with the range's awake nodes."""
    words = awake[start >> 6 : (stop + 63) >> 6]
    queue = np.empty((1 << len(words).bit_length(), 2), np.int32)
    progress = np.zeros(PROGRESS_SIZE, np.int64)
    for side in (SOURCE, SINK):
        waiting = np.flatnonzero(words[:, side]) + (start >> 6)
        queue[: len(waiting), side] = waiting
        progress[_TAIL + side], progress[FRONTIER + side] = len(waiting), 1
    return queue, progress
