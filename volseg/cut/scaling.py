"""Cuts floats of a range that no one integer holds, by capacity scaling (Edmonds and Karp, 1972).

A round sends what flow it can in whole steps. What may still get through is at most what was rounded off the
edges of that round's cut, so all larger capacities can be clamped, which makes room for far finer steps.
"""

import numpy as np

from volseg.cut import grid_engine
from volseg.cut.network import Network, float_scale

_VALUE_PRECISION, _TOTAL_PRECISION = 2.0**-24, 2.0**-36
_SMALL_SHARE = 0.05  # Gaussian weights tail off to 1e-300, which would take dozens of rounds.
_SAMPLES = 10_007


def coarsest_step(total: float, *values: np.ndarray) -> float:
    """The step that resolves a cut's `total` cost, and all but the very smallest of each array's values."""
    step = total * _TOTAL_PRECISION
    for array in values:
        sizes = np.abs(array.flat[np.linspace(0, array.size - 1, min(array.size, _SAMPLES), dtype=int)] * 1.0)
        if sizes.any():
            step = min(
                step, float(np.quantile(sizes[sizes > 0], _SMALL_SHARE, method="lower")) * _VALUE_PRECISION
            )
    return step


def _at_ends(values: np.ndarray, network: Network, arc: int) -> np.ndarray:
    """For each node, the value at the other end of an arc."""
    return values.take(np.arange(len(values)) + network.steps[network.pattern, arc], mode="wrap")


def _cost(side: np.ndarray, terminal: np.ndarray, capacities: np.ndarray, network: Network) -> float:
    cost = np.maximum(np.where(side, -terminal, terminal), 0).sum()
    for arc in range(capacities.shape[1]):
        cost += capacities[side & ~_at_ends(side, network, arc), arc].sum()
    return float(cost)


def _take_whole_steps(whole: np.ndarray, rest: np.ndarray, step: float, finer: float, bound: float) -> None:
    """A value is `whole * step + rest`. Express it in `finer` steps, clamped to `bound`."""
    scaled = rest / finer
    taken = np.where(np.abs(scaled) < 2.0**53, np.trunc(scaled) * finer, rest)
    whole[...] = np.clip(whole * step + taken, -bound, bound) / finer
    rest -= taken


def cut_in_rounds(network: Network, terminal: np.ndarray, coarsest: float) -> tuple[np.ndarray, float]:
    """The smallest source side and its cost, in steps of at most `coarsest`.

    The `network` comes with the bits of float64 capacities in place of its integers. The rounds
    always use the grid engine, as PyMaxflow does not show its flow.
    """
    largest = np.finfo(float).max
    capacities, arcs = network.residual.view(float).copy(), network.steps.shape[1]
    exists = network.open_arcs[:, 0] | network.open_arcs[:, 1]
    rest, terminal_rest = capacities.copy(), np.clip(terminal, -largest, largest)
    network.residual[:] = network.excess[:] = 0
    bits, step = 1 << np.arange(arcs), 0.0
    with np.errstate(over="ignore"):
        bound = min((arcs + 1) * capacities.max(), largest) or 1.0
        while True:
            finer = 1 / float_scale(bound)
            _take_whole_steps(network.excess, terminal_rest, step, finer, bound)
            _take_whole_steps(network.residual, rest, step, finer, bound)
            network.open_arcs[:, 0] = outward = (network.residual > 0) @ bits
            network.open_arcs[:, 1] = exists & sum(
                (_at_ends(outward, network, arc) >> (arc ^ 1) & 1) << arc for arc in range(arcs)
            )
            side = grid_engine.source_side(network)
            left, cost = _cost(side, terminal_rest, rest, network), _cost(side, terminal, capacities, network)
            if not left or finer == step or finer <= min(coarsest, coarsest_step(cost)):
                return side, cost
            bound, step = 2 * left, finer
