"""Interactive graph cuts as Boykov and Jolly published them (ICCV 2001), for teaching and comparison."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.appearance import Mixture, Palette, histogram_costs
from volseg.cut.contrast import contrast_weights
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.methods.energy import Boundary, cut_once, energy_parts, neighbour_offsets
from volseg.methods.inputs import (
    MAX_REGIONS,
    SMALLER_IMAGE,
    as_channels,
    labels_on,
    require_amount,
    require_choice,
    require_count,
    require_seed,
    seeds_on,
)
from volseg.methods.result import Result, seeded_labels
from volseg.progress import stage
from volseg.seeds import Seeds

_MAX_BINS = 4096


@dataclass(frozen=True, eq=False)
class _Energy:
    """`costs[i]` is for the seed label `values[i]`; the background comes first."""

    costs: np.ndarray
    boundary: Boundary
    seeds: Seeds
    values: list[int]


def _squared_errors(
    channels: np.ndarray, seeds: Seeds, values: list[int], means: ArrayLike | None
) -> np.ndarray:
    if means is None:
        centres = np.array([channels[seeds.array == value].mean(axis=0, dtype=float) for value in values])
    else:
        centres = np.asarray(means, float)
        if centres.size != len(values) * channels.shape[3] or not np.isfinite(centres).all():
            raise InputError(
                f"Give {channels.shape[3]} mean(s) for each of the seed labels {sorted(values)}, in order."
            )
        centres = centres.reshape(len(values), -1)[np.searchsorted(sorted(values), values)]
    errors = (channels - centre for centre in centres.astype(np.float32))
    return np.stack([np.einsum("...c,...c", error, error) for error in errors])


def _likelihood_costs(
    channels: np.ndarray, seeds: Seeds, values: list[int], bins: int | None, random_seed: int
) -> np.ndarray:
    """By histograms over `bins` k-means colours, or without `bins` by Gaussian mixtures."""
    palette = Palette.of(channels)
    marked = [palette.counts(seeds.array == value) for value in values]
    if bins is None:
        table = [Mixture(palette, random_seed=random_seed).fit(counts) for counts in marked]
    else:
        clusters = palette.clustered(bins, random_seed)
        table = [histogram_costs(counts, clusters) for counts in marked]
    return np.array(table, np.float32).take(palette.index, axis=1)


def _build_energy(
    image: Any,
    seeds: Any,
    appearance: str | None = None,
    smoothness: float = 10.0,
    sigma: float | None = None,
    means: ArrayLike | None = None,
    bins: int = 32,
    connectivity: int | None = None,
    random_seed: int = 0,
) -> _Energy:
    appearance = appearance or ("histogram" if means is None else "means")
    require_choice("appearance", appearance, ["none", "means", "histogram", "mixture"])
    require_amount("smoothness", smoothness)
    require_count("number of bins", bins, most=_MAX_BINS)
    require_seed(random_seed)
    if means is not None and appearance != "means":
        raise InputError(f'Means do not apply to the appearance "{appearance}". Leave one of the two out.')
    volume = as_channels(image)
    grid, marked = volume.grid, seeds_on(volume.grid, seeds)
    background, _ = marked.choose_background()
    values = [background, *(value for value in marked.counts if value != background)]
    require_count("number of seed labels", len(values), most=MAX_REGIONS)
    require_memory(8 * len(values) * grid.size, "The labels' costs", SMALLER_IMAGE)
    if appearance == "none":
        costs = np.zeros((len(values), *grid.shape), np.float32)
    elif appearance == "means":
        costs = _squared_errors(volume.array, marked, values, means)
    else:
        costs = _likelihood_costs(
            volume.array, marked, values, bins if appearance == "histogram" else None, random_seed
        )
    indices, seeded = marked.marks
    costs[:, *indices.T] = np.where(np.equal.outer(values, seeded), 0, np.inf)
    offsets = neighbour_offsets(grid, connectivity or 6)
    weights = contrast_weights(volume.array, offsets, sigma=sigma)
    weights *= (smoothness / np.linalg.norm(offsets, axis=1)).astype(np.float32)[:, None, None, None]
    return _Energy(costs, Boundary(weights, offsets), marked, values)


def boykov_jolly(
    image: Any,
    seeds: Any,
    *,
    appearance: str | None = None,
    smoothness: float = 10.0,
    sigma: float | None = None,
    means: ArrayLike | None = None,
    bins: int = 32,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
) -> Result:
    """Hard seeds, plus edges of `smoothness` * exp(-|Ip - Iq|^2 / (2 sigma^2)) / distance, plus `appearance`.

    By default sigma^2 is the mean squared difference of neighbours, of which there are 4 or 6. Distance is in
    voxels. An unmarked voxel pays, by `appearance`: "none", nothing; "means", its squared distance from its
    label's mean, taken from `means` (by increasing seed value) or from the seeds; "histogram" (the default),
    -log of its share in the seeds' add-one-smoothed histogram over `bins` k-means colours; "mixture", -log of
    its density in a mixture of five Gaussians. Two labels give the exact minimum; more use expansion moves.
    """
    with stage("energy"):
        energy = _build_energy(
            image, seeds, appearance, smoothness, sigma, means, bins, connectivity, random_seed
        )
    labels, parts = cut_once(energy.costs, energy.boundary, solver)
    value, reason = energy.seeds.choose_background()
    details = {"background": {"label": value, "name": energy.seeds.name_of(value), "reason": reason}}
    return Result(seeded_labels(labels, energy.values[1:], energy.seeds), parts, details=details)


def boykov_jolly_energy(image: Any, seeds: Any, labels: Any, **options: Any) -> float:
    """The energy of any `labels` (background 0) with `boykov_jolly`'s options; inf if one defies a seed."""
    energy = _build_energy(image, seeds, **options)
    given = labels_on(energy.seeds.grid, labels, "labels")
    if strangers := set(np.unique(given).tolist()) - {0, *energy.values}:
        raise InputError(f"The labels hold the value {min(strangers)}, which no seed has.")
    rows = np.zeros(max(energy.values) + 1, np.uint8)
    rows[energy.values] = np.arange(len(energy.values))
    return sum(energy_parts(energy.costs, energy.boundary, rows[given]).values())
