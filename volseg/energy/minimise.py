"""The least of an energy: by one cut, or by cuts and refits in turn, between which the flow is kept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from volseg.compiled import kernel
from volseg.cut import PottsCut, min_cut, minimise_potts
from volseg.cut.offsets import edge_ends
from volseg.energy.boundary import FORBIDDEN, Boundary
from volseg.memory import require_memory
from volseg.progress import stage

_MAX_ROUNDS = 30


def cut_once(costs: np.ndarray, boundary: Boundary, solver: str) -> np.ndarray:
    """Minimise the labels' costs plus the boundary: exactly for two labels, and else by expansion moves.

    Parameters
    ----------
    costs
        (label, z, y, x) floats. Infinity forbids a label.
    boundary
        What neighbours pay for differing.
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.

    Returns
    -------
    ndarray
        uint8 labels (z, y, x), from 0.
    """
    with stage("cut"):
        weights, offsets = boundary.weights, boundary.offsets
        if not weights.any():
            return costs.argmin(axis=0).astype(np.uint8)
        if len(costs) > 2:
            return minimise_potts(boundary.in_units(costs), weights, offsets, solver=solver)
        cut = min_cut(boundary.in_units(costs[0] - costs[1]), weights, offsets, solver=solver)
        return cut.source_side.view(np.uint8)


@kernel
def _add_costs(costs: np.ndarray, labels: np.ndarray) -> float:
    total = 0.0
    for voxel in range(len(labels)):
        total += costs[labels[voxel], voxel]
    return total


def energy_parts(costs: np.ndarray, boundary: Boundary, labels: np.ndarray) -> dict[str, float]:
    """The terms of a labelling's energy, as `Result` holds them.

    Parameters
    ----------
    costs, boundary
        As for `cut_once`.
    labels
        (z, y, x), from 0.

    Returns
    -------
    dict
        The sums "regions" and "boundary".
    """
    regions = _add_costs(costs.reshape(len(costs), -1), labels.ravel())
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


def _total_cost(counts: np.ndarray, costs: np.ndarray) -> float:
    used = counts > 0  # A colour that a region lacks may cost it infinitely much.
    return float((counts[used] * costs[used]).sum())


@dataclass(frozen=True, eq=False)
class Descent:
    """Where `alternate` ended. `costs` are the models fitted to `labels`."""

    labels: np.ndarray
    costs: np.ndarray
    energy_parts: dict[str, float]
    energies: list[float]


def fixed_inside(labels: np.ndarray, reach: int) -> np.ndarray:
    """For `alternate`: fixes each voxel that has no other label within `reach` steps."""
    from scipy.ndimage import maximum_filter, minimum_filter

    return (labels + 1) * (minimum_filter(labels, 2 * reach + 1) == maximum_filter(labels, 2 * reach + 1))


def _weights_among(boundary: Boundary, listed: np.ndarray) -> np.ndarray:
    """(listed voxel, offset): the weights of the edges whose ends are both listed."""
    weights = np.empty((np.count_nonzero(listed), len(boundary.offsets)), np.uint16)
    for k, offset in enumerate(boundary.offsets):
        (tails, heads), beside = edge_ends(offset, listed.shape), np.zeros_like(listed)
        beside[tails] = listed[heads]
        weights[:, k] = boundary.weights[k][listed] * beside[listed]
    return weights


class _Labeller:
    """Labels the free voxels by their colours' costs. The solver sees only them and their neighbours."""

    def __init__(
        self,
        boundary: Boundary,
        index: np.ndarray,
        fixed: np.ndarray,
        prior: np.ndarray | None,
        solver: str,
    ) -> None:
        self._boundary, self._cut = boundary, PottsCut(index.shape, boundary.offsets, solver)
        self._listed = fixed == 0
        if not self._listed.all():
            from scipy.ndimage import maximum_filter

            self._listed = maximum_filter(self._listed, np.minimum(3, index.shape))
        self._voxels, self._weights = np.flatnonzero(self._listed), _weights_among(boundary, self._listed)
        self._fixed = fixed - np.uint8(1)
        # A fixed voxel has one of the colours that `minimise` appends, each of which allows one label only.
        self._colours = np.where(
            fixed[self._listed], -fixed[self._listed].astype(np.int32), index[self._listed]
        )
        self._prior = None if prior is None else boundary.in_units(prior[self._listed], FORBIDDEN // 2)

    def minimise(self, costs: np.ndarray, initial: np.ndarray | None, label_cost: float) -> np.ndarray:
        require_memory(4 * len(costs) * len(self._voxels), "The labels' costs", "Crop or shrink the image.")
        only = np.where(np.eye(len(costs))[::-1], 0, np.inf)
        table = self._boundary.in_units(np.vstack([(costs - costs.min(axis=0)).T, only]))
        listed_costs = table.take(self._colours, axis=0)
        if self._prior is not None:
            listed_costs[:, 0] += np.maximum(-self._prior, 0)
            listed_costs[:, 1] += np.maximum(self._prior, 0)
        labels = self._fixed.copy()
        labels[self._listed] = self._cut.minimise(
            self._voxels,
            listed_costs,
            self._weights,
            None if initial is None else initial[self._listed],
            label_costs=round(label_cost / self._boundary.unit),
        )
        return labels


def alternate(
    boundary: Boundary,
    index: np.ndarray,
    costs: np.ndarray,
    refit: Callable[[np.ndarray], np.ndarray],
    solver: str,
    *,
    labels: np.ndarray | None = None,
    fixed: np.ndarray | None = None,
    prior: np.ndarray | None = None,
    label_cost: float = 0.0,
    settled_gain: float = 1e-3,
) -> Descent:
    """Cut and refit until the energy settles. A region that loses every voxel is dropped.

    Parameters
    ----------
    boundary
        What neighbours pay for differing.
    index
        (z, y, x): each voxel's colour, as in a `Palette`.
    costs
        (region, colour), to start from.
    refit
        Takes each region's count of each colour, and gives the costs that suit them best.
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.
    labels
        (z, y, x), where expansion starts.
    fixed
        (z, y, x): 1 + the label of each voxel that may not change, and 0 elsewhere.
    prior
        (z, y, x): what each voxel pays on top for label 1.
    label_cost
        What each region pays.
    settled_gain
        A refit that gains less than this for each voxel ends the rounds.

    Returns
    -------
    Descent
        The labels, their models' costs and their energy.
    """
    # No move can drop a label that holds fixed voxels, so the solver need not try.
    drop_gain = label_cost if fixed is None else 0.0
    fixed = np.zeros(index.shape, np.uint8) if fixed is None else fixed
    descent, energies = None, list[float]()
    with stage("cut and refit") as advance:
        labeller = _Labeller(boundary, index, fixed, prior, solver)
        for _ in range(_MAX_ROUNDS):
            labels = labeller.minimise(costs, labels, drop_gain)
            counts = colour_counts(labels, index, *costs.shape)
            before, alive = _total_cost(counts, costs), counts.any(axis=1)
            if not alive.all():
                renumbered = np.r_[0, np.cumsum(alive)].astype(np.uint8)
                labels, counts = renumbered[labels], counts[alive]
                if fixed.any():
                    fixed = renumbered[fixed]
                    labeller = _Labeller(boundary, index, fixed, prior, solver)
            costs = refit(counts)
            parts = {"regions": _total_cost(counts, costs), "boundary": boundary.cost(labels)}
            if prior is not None:
                parts["prior"] = float(prior.sum(where=labels == 1, dtype=float))
            parts |= {"labels": label_cost * len(costs)} if label_cost else {}
            if energies and 0 <= sum(parts.values()) - energies[-1] <= 2 * boundary.unit * index.size:
                break  # Only the rounding of the costs is left.
            energies.append(sum(parts.values()))
            descent = Descent(labels, costs, parts, energies)
            advance()
            if len(costs) == 1 or before - parts["regions"] <= settled_gain * index.size:
                break
    assert descent is not None
    return descent
