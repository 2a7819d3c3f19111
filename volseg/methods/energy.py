"""The methods' shared energy: a cost for each voxel's label, plus a weight for each edge that is cut."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from volseg.compiled import kernel
from volseg.cut import DensePottsCut, crofton_weights, forward_offsets
from volseg.cut.contrast import contrast_weights
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.methods.inputs import SMALLER_IMAGE, require_amount
from volseg.parallel import map_ranges
from volseg.progress import stage

_HEAVIEST_EDGE = 2**14 - 1  # The solver's fastest path takes whole weights up to this.
_FORBIDDEN = 2**28  # More than all of a voxel's edges together.
_MAX_ROUNDS = 30
_SETTLED_GAIN = 1e-3  # A refit that gains less than this for each voxel ends the rounds.


def neighbour_offsets(grid: Grid, connectivity: int | None) -> np.ndarray:
    """By default 8 neighbours in a picture and 6 in a volume."""
    offsets = forward_offsets((8 if grid.is_picture else 6) if connectivity is None else connectivity)
    if not grid.is_picture and connectivity in (4, 8):
        raise InputError(f"Connectivity {connectivity} is for pictures. Give a volume 6, 18 or 26.")
    return offsets[offsets[:, 0] == 0] if grid.is_picture else offsets


@kernel
def _add_cut_edges(
    start: int, stop: int, labels: np.ndarray, weights: np.ndarray, offsets: np.ndarray, totals: np.ndarray
) -> None:
    depth, height, width = labels.shape
    for row in range(start, stop):
        z, y = row // height, row % height
        for k in range(len(offsets)):
            other_z, other_y, dx = z + offsets[k, 0], y + offsets[k, 1], offsets[k, 2]
            if 0 <= other_z < depth and 0 <= other_y < height:
                here, there = labels[z, y], labels[other_z, other_y]
                for x in range(max(0, -dx), min(width, width - dx)):
                    if here[np.uintp(x)] != there[np.uintp(x + dx)]:
                        totals[row] += weights[k, z, y, x]


@dataclass(frozen=True, eq=False)
class Boundary:
    """Cutting the edge from a voxel along `offsets[k]` costs `weights[k]` there, times `unit`."""

    weights: np.ndarray
    offsets: np.ndarray
    unit: float = 1.0

    @classmethod
    def of(
        cls, grid: Grid, smoothness: float, connectivity: int | None, guide: np.ndarray | None = None
    ) -> "Boundary":
        """`smoothness` for each voxel's side of length or area, less where the `guide` channels change.

        The weights are rounded to 14 bits.
        """
        require_amount("smoothness", smoothness)
        offsets = neighbour_offsets(grid, connectivity)
        side = np.exp(np.log(grid.spacing[offsets.any(axis=0)]).mean())
        areas = crofton_weights(offsets, grid.spacing / side)
        require_memory(2 * len(offsets) * grid.size, "Weighing the edges", SMALLER_IMAGE)
        weights = np.empty((len(offsets), *grid.shape), np.int16)
        if smoothness == 0:  # The unit then only rounds the costs.
            return cls(np.zeros_like(weights), offsets, 1 / _HEAVIEST_EDGE)
        likeness = np.ones(len(offsets)) if guide is None else contrast_weights(guide, offsets)
        for out, like, share in zip(weights, likeness, areas / areas.max(), strict=True):
            out[...] = np.rint(like * np.float32(share * _HEAVIEST_EDGE))
        return cls(weights, offsets, smoothness * areas.max() / _HEAVIEST_EDGE)

    def cost(self, labels: np.ndarray) -> float:
        totals = np.zeros(labels.shape[0] * labels.shape[1])
        map_ranges(_add_cut_edges, len(totals), labels, self.weights, self.offsets, totals)
        return float(totals.sum() * self.unit)


class Labeller:
    """Minimises costs plus a rounded boundary, again and again, keeping the solver's flow.

    `surcharge` (z, y, x) is added to each cost of label 1.
    """

    def __init__(self, boundary: Boundary, solver: str, surcharge: np.ndarray | None = None) -> None:
        self._boundary, self._surcharge = boundary, surcharge
        self.rounding = 2 * boundary.unit  # The most that whole costs can misjudge a voxel's change by.
        self._cut = DensePottsCut(boundary.weights, boundary.offsets, solver)

    def _whole(self, costs: np.ndarray, limit: int) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.rint(np.minimum(costs / np.float32(self._boundary.unit), limit)).astype(np.int32)

    def minimise(
        self,
        costs: np.ndarray,
        index: np.ndarray | None = None,
        initial: np.ndarray | None = None,
        label_cost: float = 0.0,
    ) -> np.ndarray:
        """The labels. `costs` is (label, z, y, x), or (label, colour) with each voxel's `index`."""
        require_memory(8 * len(costs) * self._boundary.weights[0].size, "The labels' costs", SMALLER_IMAGE)
        least, whole = costs.min(axis=0), np.empty(costs.shape, np.int32)
        for out, cost in zip(whole, costs, strict=True):
            out[...] = self._whole(cost - least, _FORBIDDEN)
        whole = whole if index is None else whole.take(index, axis=1)
        if self._surcharge is not None:
            whole[1] += self._whole(self._surcharge, _FORBIDDEN // 2)
        label_costs = np.full(len(costs), round(label_cost / self._boundary.unit)) if label_cost else None
        return self._cut.minimise(whole, label_costs=label_costs, initial=initial)

    def fixed_parts(self, labels: np.ndarray) -> dict[str, float]:
        """The parts of the energy that no refit changes."""
        parts = {"boundary": self._boundary.cost(labels)}
        if self._surcharge is not None:
            parts["surcharge"] = float(self._surcharge.sum(where=labels == 1, dtype=float))
        return parts


def cut_once(costs: np.ndarray, boundary: Boundary, solver: str) -> tuple[np.ndarray, dict[str, float]]:
    """The labels that minimise `costs` (label, z, y, x) plus the boundary, and the parts of their energy."""
    with stage("cut"):
        labeller = Labeller(boundary, solver)
        labels = labeller.minimise(costs) if boundary.weights.any() else costs.argmin(axis=0).astype(np.uint8)
        return labels, energy_parts(costs, boundary, labels)


def energy_parts(costs: np.ndarray, boundary: Boundary, labels: np.ndarray) -> dict[str, float]:
    regions = sum(float(cost.sum(where=labels == label, dtype=float)) for label, cost in enumerate(costs))
    return {"regions": regions, "boundary": boundary.cost(labels)}


@kernel
def _count_pairs(labels: np.ndarray, index: np.ndarray, counts: np.ndarray) -> None:
    for voxel in range(len(labels)):
        counts[labels[voxel], np.uintp(index[voxel])] += 1


def colour_counts(labels: np.ndarray, index: np.ndarray, regions: int, colours: int) -> np.ndarray:
    """How many voxels of each region have each colour."""
    counts = np.zeros((regions, colours), np.int64)
    _count_pairs(labels.ravel(), index.ravel(), counts)
    return counts


def total_cost(counts: np.ndarray, costs: np.ndarray) -> float:
    used = counts > 0  # A colour that a region lacks may cost it infinitely much.
    return float((counts[used] * costs[used]).sum())


@dataclass(frozen=True, eq=False)
class Descent:
    """Where `alternate` ended. `costs` are the models fitted to `labels`."""

    labels: np.ndarray
    costs: np.ndarray
    energy_parts: dict[str, float]
    energies: list[float]


def _with_fixed(costs: np.ndarray) -> np.ndarray:
    """Appends, for each label, a colour that can take that label only."""
    only = np.where(np.eye(len(costs), dtype=bool), 0, np.inf)
    return np.hstack([costs, only])


def alternate(
    labeller: Labeller,
    index: np.ndarray,
    costs: np.ndarray,
    refit: Callable[[np.ndarray], np.ndarray],
    *,
    labels: np.ndarray | None = None,
    fixed: np.ndarray | None = None,
    label_cost: float = 0.0,
    settled_gain: float = _SETTLED_GAIN,
) -> Descent:
    """Cut and refit in turn, from the models `costs` (region, colour), until the energy settles.

    `refit` takes each region's count of each colour, and gives the costs that suit them best. A region that
    loses every voxel is dropped. `fixed` is 1 + the label of each voxel that may not change, and 0 elsewhere.
    """
    colours = costs.shape[1]
    choices = index if fixed is None else np.where(fixed, fixed + np.int32(colours - 1), index)
    descent, energies = None, list[float]()
    with stage("cut and refit") as advance:
        for _ in range(_MAX_ROUNDS):
            table = costs if fixed is None else _with_fixed(costs)
            labels = labeller.minimise(table, choices, labels, label_cost)
            counts = colour_counts(labels, index, len(costs), colours)
            before, alive = total_cost(counts, costs), counts.any(axis=1)
            if not alive.all():
                labels, counts = (np.cumsum(alive) - 1).astype(np.uint8)[labels], counts[alive]
            costs = refit(counts)
            parts = {"regions": total_cost(counts, costs), **labeller.fixed_parts(labels)}
            parts |= {"labels": label_cost * len(costs)} if label_cost else {}
            if energies and 0 <= sum(parts.values()) - energies[-1] <= labeller.rounding * index.size:
                break  # Only the solver's rounding is left.
            energies.append(sum(parts.values()))
            descent = Descent(labels, costs, parts, energies)
            advance()
            if len(costs) == 1 or before - parts["regions"] <= settled_gain * index.size:
                break
    assert descent is not None
    return descent
