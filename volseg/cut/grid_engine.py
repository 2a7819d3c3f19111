"""The default engine: threads solve slabs of the network, which then merge in pairs and keep their trees."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import compress, pairwise

import numpy as np

from volseg.cut import forest, preflow
from volseg.cut.network import Network
from volseg.cut.search import CHURN, FRONTIER, SINK, SOURCE, start_search
from volseg.errors import TooLargeError
from volseg.parallel import map_threads, thread_count

_MIN_SLAB_NODES = 8192
_MIN_SLAB_LAYERS = 6
_CHURN_PER_NODE = 3  # By then the forest has wasted about a quarter of what push-relabel would take.
_WORK_PER_CALL = 100_000  # A few milliseconds.
_SECONDS_PER_ROUND = 0.2


def working_bytes(nodes: int, offsets: int) -> int:
    return 10 * nodes


class _Solver:
    def __init__(self, network: Network) -> None:
        self.excess = network.excess
        nodes = len(self.excess)
        self.reach = max(int(network.steps.max()), -int(network.steps.min()), 1)
        # The kernels read a neighbour's place before they ask whether its arc exists, hence the margins.
        self.places = np.zeros(nodes + 2 * self.reach, np.uint32)[self.reach : -self.reach]
        self.awake = np.zeros(((nodes + 63) // 64, 2), np.int64)
        self._arrays = network.residual, network.open_arcs, network.excess, network.pattern, network.steps
        self._arcs = (False,) * network.steps.shape[1]

    def _shared(self, start: int, stop: int) -> tuple:
        """The kernels' first arguments. No open arc leaves the whole network, so there none is checked."""
        reach = self.reach if stop - start < len(self.excess) else 0
        return self._arrays, self._arcs, (self.places, self.awake, reach)

    def solve(self, start: int, stop: int, seam: int | None) -> Iterator[None]:
        """Make the flow within a slab maximal, pausing often. At `seam`, two solved halves meet."""
        if seam is None:
            forest.plant(start, stop, self.excess, self.places, self.awake)
        else:
            forest.wake_all(
                max(start, seam - self.reach), min(stop, seam + self.reach), self.places, self.awake
            )
        slab = start, stop, *start_search(start, stop, self.awake)
        progress = slab[-1]
        while not forest.grow(*self._shared(start, stop), slab, _WORK_PER_CALL):
            yield
            if progress[CHURN] > _CHURN_PER_NODE * (stop - start):
                yield from self._push_and_relabel(slab)
                # With no flow left to send, new trees grow without any churn.
                yield from self.solve(start, stop, None)
                return
        if progress[FRONTIER : FRONTIER + 2].max() >= forest.MAX_DEPTH:
            raise TooLargeError(
                f"This cut has paths of over {forest.MAX_DEPTH:,} voxels. Crop or downsample."
            )

    def _push_and_relabel(self, slab: tuple) -> Iterator[None]:
        excess = self.excess[slab[0] : slab[1]]
        # What cannot get through must be found to be trapped, which is quicker on the smaller side.
        side = SOURCE if np.count_nonzero(excess > 0) <= np.count_nonzero(excess < 0) else SINK
        room = np.empty(len(excess) + 1, np.int32)
        while not preflow.push_round(*self._shared(*slab[:2]), slab, side, room):
            yield


def _run_together(tasks: list[Iterator[None]]) -> None:
    """Run the tasks on the threads, in rounds, between which Ctrl-C and cancelling take effect."""

    def goes_on(deadline: float, task: Iterator[None]) -> bool:
        return time.monotonic() > deadline or any(time.monotonic() > deadline for _ in task)

    while tasks:
        tasks = list(
            compress(tasks, map_threads(partial(goes_on, time.monotonic() + _SECONDS_PER_ROUND), tasks))
        )


def _first_bounds(nodes: int, reach: int) -> list[int]:
    """Bounds for a power of two of slabs. They fall between words of 64 nodes, so threads share none."""
    wanted = 2 * thread_count() - 1
    most = min(wanted, nodes // max(_MIN_SLAB_NODES, _MIN_SLAB_LAYERS * reach))
    count = 1 << max(0, most.bit_length() - 1)
    return [nodes * slab // count // 64 * 64 for slab in range(count)] + [nodes]


def source_side(network: Network) -> np.ndarray:
    """Make the network's flow maximal, and return the nodes that the source can still reach."""
    solver = _Solver(network)
    bounds = _first_bounds(len(network.excess), solver.reach)
    _run_together([solver.solve(start, stop, None) for start, stop in pairwise(bounds)])
    while len(bounds) > 2:
        seams, bounds = bounds[1::2], bounds[::2]
        _run_together([solver.solve(*span, seam) for span, seam in zip(pairwise(bounds), seams, strict=True)])
    return solver.places < forest.FREE


def cut(network: Network) -> tuple[np.ndarray, int]:
    """The smallest source side, and the flow that it took to reach it."""
    supply = network.supply()
    return source_side(network), supply - network.supply()
