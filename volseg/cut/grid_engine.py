"""The default engine: threads solve slabs of the network, which then merge in pairs and keep their trees."""

import time
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from volseg.cut import forest
from volseg.cut.network import Network
from volseg.errors import TooLargeError
from volseg.parallel import map_threads, thread_count

_SLABS_PER_THREAD = 2
_MIN_SLAB_NODES = 8192
_MIN_SLAB_LAYERS = 6
_WORK_PER_CALL = 100_000  # A few milliseconds.
_SECONDS_PER_ROUND = 0.2  # The threads stop this often, so that Ctrl-C and cancelling take effect.


def working_bytes(nodes: int, offsets: int) -> int:
    return 6 * nodes


@dataclass
class _Slab:
    start: int
    stop: int
    seam: int | None  # Where its two solved halves meet, unless it is one of the first slabs.
    search: tuple[np.ndarray, np.ndarray] | None = None
    solved: bool = False


class _Forest:
    def __init__(self, network: Network) -> None:
        self.network = network
        nodes = len(network.excess)
        self.reach = max(int(network.steps.max()), -int(network.steps.min()), 1)
        # The kernels read a neighbour's place before they ask whether its arc exists, hence the margins.
        self.places = np.zeros(nodes + 2 * self.reach, np.uint32)[self.reach : -self.reach]
        self.awake = np.zeros(((nodes + 63) // 64, 2), np.int64)

    def solve(self, slabs: list[_Slab]) -> None:
        while slabs:
            map_threads(partial(self._advance, time.monotonic() + _SECONDS_PER_ROUND), slabs)
            slabs = [slab for slab in slabs if not slab.solved]

    def _advance(self, deadline: float, slab: _Slab) -> None:
        network = self.network
        arrays = network.residual, network.open_arcs, network.excess, network.pattern, network.steps
        arcs = (False,) * network.steps.shape[1]
        trees = self.places, self.awake, self.reach
        while not slab.solved and time.monotonic() < deadline:
            queue, progress = slab.search = slab.search or self._start(slab)
            slab.solved = forest.grow(
                arrays, arcs, trees, queue, progress, (slab.start, slab.stop), _WORK_PER_CALL
            )
            if progress[forest.FRONTIER : forest.FRONTIER + 2].max() >= forest.MAX_DEPTH:
                raise TooLargeError(
                    f"This cut has paths of over {forest.MAX_DEPTH:,} voxels. Crop or downsample the grid."
                )

    def _start(self, slab: _Slab) -> tuple[np.ndarray, np.ndarray]:
        if slab.seam is None:
            forest.plant(slab.start, slab.stop, self.network.excess, self.places, self.awake)
        else:
            near_seam = max(slab.start, slab.seam - self.reach), min(slab.stop, slab.seam + self.reach)
            forest.wake_all(*near_seam, self.places, self.awake)
        return forest.start_search(slab.start, slab.stop, self.awake)


def _first_bounds(nodes: int, reach: int) -> list[int]:
    """Bounds for a power of two of slabs. They fall between words of 64 nodes, so threads share none."""
    wanted = 2 * _SLABS_PER_THREAD * thread_count() - 1
    most = min(wanted, nodes // max(_MIN_SLAB_NODES, _MIN_SLAB_LAYERS * reach))
    count = 1 << max(0, most.bit_length() - 1)
    return [nodes * slab // count // 64 * 64 for slab in range(count)] + [nodes]


def source_side(network: Network) -> np.ndarray:
    """Make the network's flow maximal, and return the nodes that the source can still reach."""
    trees = _Forest(network)
    bounds = _first_bounds(len(network.excess), trees.reach)
    trees.solve([_Slab(start, stop, None) for start, stop in pairwise(bounds)])
    while len(bounds) > 2:
        seams, bounds = bounds[1::2], bounds[::2]
        trees.solve([_Slab(*span, seam) for span, seam in zip(pairwise(bounds), seams, strict=True)])
    return trees.places < forest.FREE


def cut(network: Network) -> tuple[np.ndarray, int]:
    """The smallest source side, and the flow that it took to reach it."""
    supply = network.supply()
    return source_side(network), supply - network.supply()
