"""Incremental breadth-first search for the maximum flow (Goldberg, Hed, Kaplan, Tarjan and Werneck, 2011).

Trees grow from every node with excess (the source side) and every node with a deficit (the sink side), a
level at a time. Where the sides touch, flow goes from root to root. A node that this cuts off from its root
is an orphan: it takes its shallowest neighbour as its new parent, or leaves the forest. Throughout:

- a node is deeper than its parent, and the arc between them is open in the direction of flow;
- a tree node with an open arc that leaves its side's trees is awake, which means that it will be scanned.

So once no source-side node is awake, the flow is maximal and those trees are the smallest source side.
All work stays in a range of nodes, so that threads can take separate ranges. See docs/solver.md.
"""

import numpy as np

from volseg.cut.intrinsics import loop, lowest_bit, part, pointer, step
from volseg.cut.search import (
    CHURN,
    FRONTIER,
    GROWING,
    HEAD,
    LEVEL_END,
    SINK,
    SOURCE,
    TAIL,
    WORK,
    Search,
    arc_end,
    capacity,
    open_search,
    push,
    take_word,
    usable_arcs,
    waiting_words,
    wake,
)

# A node's place in the forest is one word: side (1 bit), depth (25), detached (1), arc to the parent (5).
_SIDE_SHIFT, _DEPTH_SHIFT = 31, 6
_DETACHED, _ARC = 32, 31
_LINK = _DETACHED | _ARC
FREE = 2**31 - 1
MAX_DEPTH = (FREE >> _DEPTH_SHIFT) - 2
_ROOT = 1 << _DEPTH_SHIFT | _LINK
_NOBODY = -1
_PLENTY = 2**63 - 1

_WORK_PER_WORD = 16
_ORPHANS_PER_PATH = 25  # Orphans beyond this many count as churn, which tells when to leave the forest.
# A tree that has lost its last way to a root would sink a level at a time, all the way to the frontier.
_ORPHANS_TO_DEEPEN = 500


@step
def _place(search: Search, node: int, side: int) -> int:
    """The node's word as `side` sees it: below FREE if the node is in its trees, and else FREE or more."""
    return search.places[node] ^ side << _SIDE_SHIFT


@step
def _bottleneck(search: Search, node: int, side: int, amount: int) -> int:
    """How much of `amount` the node's root and the path to it can take."""
    while not search.places[node] & _DETACHED:
        arc = search.places[node] & _ARC
        parent = arc_end(search, node, arc)
        amount = min(amount, capacity(search, parent, node, arc ^ 1, side))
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
        parent = arc_end(search, node, arc)
        if push(search, parent, node, arc ^ 1, side, amount):
            first = _orphan(search, node, first)
            last = node if last == _NOBODY else last
        node = parent
    search.excess[node] += amount if side else -amount
    if search.excess[node] == 0:
        first = _orphan(search, node, first)
        last = node if last == _NOBODY else last
    return first, last


@part
def _best_parent(search: Search, node: int, side: int) -> int:
    """The depth of the shallowest neighbour that could be the parent, with the arc to it, as a place."""
    closed = ~usable_arcs(search, node, 1 - side)
    best = FREE
    for arc in range(len(search.arcs)):  # No branches: a wrong guess costs more than the whole loop.
        place = _place(search, arc_end(search, node, arc), side)
        best = min(best, place & ~_LINK | arc | (closed >> arc & 1) << 32)
    return best


@part
def _orphan_children(search: Search, node: int, side: int, last: int) -> int:
    children = 0
    for arc in range(len(search.arcs)):
        place = _place(search, arc_end(search, node, arc), side)
        children |= (place & (1 << _SIDE_SHIFT | _LINK) == arc ^ 1) << arc
    children &= usable_arcs(search, node, side)
    while children:
        child = _orphan(search, arc_end(search, node, lowest_bit(children)), _NOBODY)
        search.excess[last] = child
        last = child
        children &= children - 1
    return last


@part
def _release(search: Search, node: int, side: int) -> None:
    """Take the node out of the forest, and wake the neighbours that could grow back into it."""
    search.places[node] = FREE
    arcs = usable_arcs(search, node, 1 - side)
    while arcs:
        neighbour = arc_end(search, node, lowest_bit(arcs))
        if _place(search, neighbour, side) < FREE:
            wake(search, neighbour, side)
        arcs &= arcs - 1


@step
def _adopt(search: Search, node: int, last: int, side: int) -> None:
    """Settle the list of orphans from `node` to `last`, and those that this makes.

    After the first few hundred, those that would have to move deeper are let go, and the trees grow back.
    """
    patience = _ORPHANS_TO_DEEPEN
    while node != _NOBODY:
        patience -= 1
        place, best = _place(search, node, side) & ~_LINK, _best_parent(search, node, side)
        if best < place:
            search.places[node] = side << _SIDE_SHIFT | place | best & _ARC
        else:
            last = _orphan_children(search, node, side, last)
            if patience > 0 and best >> _DEPTH_SHIFT < search.progress[FRONTIER + side]:
                search.places[node] = side << _SIDE_SHIFT | best + (1 << _DEPTH_SHIFT)
            else:
                _release(search, node, side)
        following = search.excess[node]
        search.excess[node] = 0
        search.progress[WORK + side] += 1
        search.progress[CHURN] += 1
        node = following


@part
def _cross(search: Search, node: int, side: int, bridges: int) -> int:
    """Send flow over the node's arcs to the other side, until its own path is full. Returns the arcs left."""
    room = spare = _bottleneck(search, node, side, _PLENTY)
    while bridges and spare:
        arc = lowest_bit(bridges)
        far = arc_end(search, node, arc)
        if _place(search, far, 1 - side) >= FREE:
            break
        amount = _bottleneck(search, far, 1 - side, min(spare, capacity(search, node, far, arc, side)))
        spare -= amount
        search.progress[CHURN] = max(0, search.progress[CHURN] - _ORPHANS_PER_PATH)
        bridges ^= push(search, node, far, arc, side, amount) << arc
        first, last = _drain(search, far, 1 - side, amount)
        _adopt(search, first, last, 1 - side)
    first, last = _drain(search, node, side, room - spare)
    _adopt(search, first, last, side)
    return bridges


@part
def _scan(search: Search, node: int, side: int, depth: int) -> None:
    """Claim the node's free neighbours, and send flow to those of the other side."""
    outside = 0
    for arc in range(len(search.arcs)):
        outside |= (_place(search, arc_end(search, node, arc), side) >= FREE) << arc
    outside &= usable_arcs(search, node, side)
    while outside:
        arc = lowest_bit(outside)
        neighbour = arc_end(search, node, arc)
        if search.places[neighbour] == FREE:
            search.places[neighbour] = side << _SIDE_SHIFT | (depth + 1) << _DEPTH_SHIFT | arc ^ 1
            wake(search, neighbour, side)
            outside &= outside - 1
        elif _place(search, neighbour, side) < FREE:  # It has just been claimed over a parallel arc.
            outside &= outside - 1
        else:
            outside = _cross(search, node, side, outside)
            if _place(search, node, side) >> _DEPTH_SHIFT != depth:
                wake(search, node, side)
                return


@part
def _scan_word(search: Search, side: int) -> None:
    """Scan the next word's nodes, but for those at the frontier or beyond, which wait for their level."""
    first, nodes = take_word(search, side)
    while nodes:
        node = first + lowest_bit(nodes)
        place = _place(search, node, side)
        if place >> _DEPTH_SHIFT < search.progress[FRONTIER + side]:
            _scan(search, node, side, place >> _DEPTH_SHIFT)
            search.progress[WORK + side] += 1
        elif place < FREE:
            wake(search, node, side)
        nodes &= nodes - 1


@part
def _start_level(search: Search) -> bool:
    """Let the side that will have worked less grow a level. False if the search has ended."""
    progress, source_words, sink_words = (
        search.progress,
        waiting_words(search, SOURCE),
        waiting_words(search, SINK),
    )
    lead = progress[WORK + SOURCE] - progress[WORK + SINK] + _WORK_PER_WORD * (source_words - sink_words)
    side = SINK if sink_words and lead > 0 else SOURCE
    progress[GROWING], progress[LEVEL_END] = side, progress[TAIL + side]
    progress[FRONTIER + side] += 1
    return source_words > 0 and progress[FRONTIER + side] < MAX_DEPTH


@loop
def grow(network: tuple, arcs: tuple, nodes: tuple, slab: tuple, work: int) -> bool:
    """Search for about `work` more steps, and say whether the search has ended."""
    search = open_search(network, arcs, nodes, slab)
    progress = search.progress
    work += progress[WORK + SOURCE] + progress[WORK + SINK]
    while progress[WORK + SOURCE] + progress[WORK + SINK] < work:
        if progress[HEAD + progress[GROWING]] == progress[LEVEL_END] and not _start_level(search):
            return True
        _scan_word(search, progress[GROWING])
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
def sever(
    start: int, stop: int, seam: int, first: int, network: tuple, arcs: tuple, severed: np.ndarray
) -> None:
    """Close the arcs that cross the seam, and keep their bits in `severed`, which begins at node `first`."""
    _, open_arcs, _, pattern, steps = network
    step_at = pointer(steps)
    for node in range(first + start, first + stop):
        before, row = 0, pattern[node] * len(arcs) if len(pattern) > 1 else 0
        for arc in range(len(arcs)):
            before |= (step_at[row + arc] < seam - node) << arc
        crossing = ~before if node < seam else before
        for inward in range(2):
            severed[node - first, inward] = open_arcs[node, inward] & crossing
            open_arcs[node, inward] &= ~crossing


@loop
def rejoin(first: int, severed: np.ndarray, open_arcs: np.ndarray, nodes: tuple) -> None:
    """Open the severed arcs again, and wake their nodes."""
    places, awake = nodes
    for node in range(first, first + len(severed)):
        outward, inward = severed[node - first, 0], severed[node - first, 1]
        if outward | inward:
            open_arcs[node, 0] |= outward
            open_arcs[node, 1] |= inward
            awake[node >> 6, places[node] >> _SIDE_SHIFT] |= (places[node] != FREE) << (node & 63)
