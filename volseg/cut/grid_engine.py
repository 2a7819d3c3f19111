"""The default engine: threads solve slabs of the network, which then merge in pairs and keep their trees."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress, pairwise, takewhile

import numpy as np

from volseg.cut import forest, preflow
from volseg.cut.network import Network
from volseg.cut.search import CHURN, FRONTIER, SINK, SOURCE, start_search
from volseg.errors import TooLargeError
from volseg.parallel import map_ranges, map_threads, thread_count

_MIN_SLAB_NODES = 8192
_MIN_SLAB_LAYERS = 6
_SAMPLED_PATTERNS, _USUAL_SHARE = 200, 0.9
_CHURN_PER_NODE = 3  # By then the forest has wasted about a quarter of what push-relabel would take.
_CHURN_TO_RACE = 0.25
_MOST_BYTES_TO_RACE = 2**26  # Of arcs, as a race copies them.
_WORK_PER_CALL = 100_000  # A few milliseconds.
_SECONDS_PER_ROUND = 0.2


def working_bytes(nodes: int, offsets: int) -> int:
    return 10 * nodes


class _Solver:
    def __init__(self, network: Network) -> None:
        self._network, self.excess = network, network.excess
        nodes = len(self.excess)
        self.reach = max(int(network.steps.max()), -int(network.steps.min()), 1)
        # The kernels read a neighbour's place before they ask whether its arc exists, hence the margins.
        self.places = np.zeros(nodes + 2 * self.reach, np.uint32)[self.reach : -self.reach]
        self.awake = np.zeros(((nodes + 63) // 64, 2), np.int64)
        arrays = network.residual, network.open_arcs, network.excess, network.pattern, network.steps
        self._shared = arrays, (False,) * network.steps.shape[1], (self.places, self.awake)
        self._severed: dict[int, tuple[int, np.ndarray]] = {}

    def sever(self, start: int, stop: int, seam: int) -> None:
        """Part a slab at `seam`, so that threads can solve the halves."""
        first, open_arcs = max(start, seam - self.reach), self._network.open_arcs
        severed = np.empty_like(open_arcs[first : min(stop, seam + self.reach)])
        map_ranges(forest.sever, len(severed), seam, first, *self._shared[:2], severed)
        self._severed[seam] = first, severed

    def solve(self, start: int, stop: int, seam: int | None) -> Iterator[None]:
        """Make the flow within a slab maximal, pausing often. At `seam`, two solved halves meet."""
        if seam is None:
            forest.plant(start, stop, self.excess, self.places, self.awake)
        else:
            forest.rejoin(*self._severed.pop(seam), self._network.open_arcs, self._shared[2])
        slab = start, stop, *start_search(start, stop, self.awake)
        can_race = thread_count() > 1 and self._network.residual.nbytes <= _MOST_BYTES_TO_RACE
        for _ in self._grow(slab):
            yield
            if slab[-1][CHURN] > (_CHURN_TO_RACE if can_race else _CHURN_PER_NODE) * (stop - start):
                if not can_race:
                    yield from self._push_and_relabel(slab)
                elif self._wins_race(slab):
                    return
                # With no flow left to send, new trees grow without any churn.
                yield from self.solve(start, stop, None)
                return

    def _grow(self, slab: tuple) -> Iterator[None]:
        while not forest.grow(*self._shared, slab, _WORK_PER_CALL):
            yield
        if slab[-1][FRONTIER : FRONTIER + 2].max() >= forest.MAX_DEPTH:
            raise TooLargeError(
                f"This cut has paths of over {forest.MAX_DEPTH:,} voxels. Crop or downsample."
            )

    def _wins_race(self, slab: tuple) -> bool:
        """Grow on, while a spare thread runs push-relabel on a copy. If that ends first, take its flow."""
        flow = {name: getattr(self._network, name).copy() for name in ("residual", "open_arcs", "excess")}
        rival = _Solver(replace(self._network, **flow))
        finished: list[_Solver] = []

        def runner(solver: _Solver, task: Iterator[None]) -> Iterator[None]:
            yield from takewhile(lambda _: not finished, task)
            finished.append(solver)

        _run_together([runner(self, self._grow(slab)), runner(rival, rival._push_and_relabel(slab))])
        if finished[0] is rival:
            for name, values in flow.items():
                getattr(self._network, name)[:] = values
        return finished[0] is self

    def _push_and_relabel(self, slab: tuple) -> Iterator[None]:
        excess = self.excess[slab[0] : slab[1]]
        # What cannot get through must be found to be trapped, which is quicker on the smaller side.
        side = SOURCE if np.count_nonzero(excess > 0) <= np.count_nonzero(excess < 0) else SINK
        room = np.empty(len(excess) + 1, np.int32)
        while not preflow.push_round(*self._shared, slab, side, room):
            yield


def _run_together(tasks: list[Iterator[None]]) -> None:
    """Run the tasks on the threads, in rounds, between which Ctrl-C and cancelling take effect."""

    def goes_on(deadline: float, task: Iterator[None]) -> bool:
        return time.monotonic() > deadline or any(time.monotonic() > deadline for _ in task)

    while tasks:
        tasks = list(
            compress(tasks, map_threads(partial(goes_on, time.monotonic() + _SECONDS_PER_ROUND), tasks))
        )


def _usual_reach(network: Network) -> int:
    """How far nearly all arcs go. A few long ones, as a graph has, do not keep slabs from being useful."""
    sample = np.abs(network.steps[:: len(network.steps) // _SAMPLED_PATTERNS + 1])
    return int(np.sort(sample, axis=None)[int(_USUAL_SHARE * sample.size)])


def _first_bounds(nodes: int, reach: int) -> list[int]:
    """Bounds for a power of two of slabs. They fall between words of 64 nodes, so threads share none."""
    wanted = 2 * thread_count() - 1
    most = min(wanted, nodes // max(_MIN_SLAB_NODES, _MIN_SLAB_LAYERS * reach))
    count = 1 << max(0, most.bit_length() - 1)
    return [nodes * slab // count // 64 * 64 for slab in range(count)] + [nodes]


def source_side(network: Network) -> np.ndarray:
    """Make the network's flow maximal, and return the nodes that the source can still reach."""
    solver = _Solver(network)
    first = bounds = _first_bounds(len(network.excess), _usual_reach(network))
    rounds = []
    while len(bounds) > 2:
        seams, bounds = bounds[1::2], bounds[::2]
        rounds.append([(*span, seam) for span, seam in zip(pairwise(bounds), seams, strict=True)])
    for merge in chain.from_iterable(reversed(rounds)):
        solver.sever(*merge)
    _run_together([solver.solve(start, stop, None) for start, stop in pairwise(first)])
    for merges in rounds:
        _run_together([solver.solve(*merge) for merge in merges])
    return solver.places < forest.FREE


def cut(network: Network) -> tuple[np.ndarray, int]:
    """The smallest source side, and the flow that it took to reach it."""
    supply = network.supply()
    return source_side(network), supply - network.supply()
