"""Interactive graph cuts as Boykov and Jolly published them (ICCV 2001), for teaching and comparison."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.appearance import Mixture, Palette, histogram_costs
from volseg.energy.boundary import Boundary, contrast_weights
from volseg.energy.inputs import placed
from volseg.energy.minimise import cut_once, energy_parts
from volseg.energy.neighbours import neighbour_offsets
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.methods.inputs import (
    MAX_REGIONS,
    SMALLER_IMAGE,
    Image,
    require_amount,
    require_choice,
    require_count,
    require_seed,
)
from volseg.progress import stage
from volseg.seeds import Seeds
from volseg.volume import LabelMap

_MAX_BINS = 4096


@dataclass(frozen=True, eq=False)
class _Energy:
    """`costs[i]` is for the seed label `values[i]`; the background comes first."""

    costs: np.ndarray
    boundary: Boundary
    seeds: Seeds
    values: list[int]
    background_reason: str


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
    spacing: ArrayLike | None = None,
) -> _Energy:
    appearance = appearance or ("histogram" if means is None else "means")
    require_choice("appearance", appearance, ["none", "means", "histogram", "mixture"])
    require_amount("smoothness", smoothness)
    require_count("number of bins", bins, most=_MAX_BINS)
    require_seed(random_seed)
    if means is not None and appearance != "means":
        raise InputError(f'Means do not apply to the appearance "{appearance}". Leave one of the two out.')
    volume = Image.read(image, spacing, seeds).extended()
    grid, marked = volume.grid, placed(Seeds, seeds, volume.grid)
    background, reason = marked.choose_background(volume)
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
    if volume.missing is not None:
        costs[0, volume.missing], costs[1:, volume.missing] = 0, np.inf
    indices, seeded = marked.marks
    costs[:, *indices.T] = np.where(np.equal.outer(values, seeded), 0, np.inf)
    offsets = neighbour_offsets(connectivity or 6, grid.shape)
    weights = contrast_weights(volume.array, offsets, sigma=sigma)
    weights *= (smoothness / np.linalg.norm(offsets, axis=1)).astype(np.float32)[:, None, None, None]
    return _Energy(costs, Boundary(weights, offsets), marked, values, reason)


def boykov_jolly(
    image: Any,
    seeds: Any,
    *,
    appearance: str | None = None,
    smoothness: float = 10.0,
    sigma: float | None = None,
    means: ArrayLike | None = None,
    bins: int = 32,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
) -> Result:
    """Hard seeds, edges of `smoothness` * exp(-|Ip - Iq|^2 / (2 sigma^2)) / distance, and an appearance term.

    Distance is in voxels. Two labels give the exact minimum; more use expansion moves.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    seeds
        Strokes on each object and on the background: `Seeds` or a SimpleITK image on any grid, or an array.
    appearance
        What an unmarked voxel pays. "none": nothing. "means": its squared distance from its label's mean.
        "histogram" (the default): -log of its share in the seeds' add-one-smoothed histogram. "mixture": -log
        of its density in five Gaussians.
    smoothness
        The weight of the edges.
    sigma
        In the image's unit. By default, the root mean square difference of neighbours.
    means
        Each label's mean, by increasing seed value. By default, that of its seeds.
    bins
        How many k-means colours the histograms have.
    spacing
        The voxel size of a plain array, in its axis order.
    connectivity
        6, 18 or 26 neighbours; in a picture 4 or 8. The default is 6 (4).
    random_seed
        Chooses the random start.
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.

    Returns
    -------
    Result
        Labels (z, y, x) with the seeds' values and names, and 0 for the background.
    """
    with stage("energy"):
        energy = _build_energy(
            image, seeds, appearance, smoothness, sigma, means, bins, connectivity, random_seed, spacing
        )
    labels = cut_once(energy.costs, energy.boundary, solver)
    parts = energy_parts(energy.costs, energy.boundary, labels)
    marked, (background, *objects) = energy.seeds, energy.values
    found = marked.as_labels(np.array([0, *objects], marked.array.dtype)[labels], marked.grid, objects)
    return Result(found, parts, background=background, background_reason=energy.background_reason)


def boykov_jolly_energy(image: Any, seeds: Any, labels: Any, **options: Any) -> float:
    """The energy that `boykov_jolly` gives to any labels.

    Parameters
    ----------
    image, seeds
        As for `boykov_jolly`.
    labels
        With the seeds' values, and 0 for the background; on any grid.
    **options
        Those of `boykov_jolly`, but for `solver`.

    Returns
    -------
    float
        Infinite if a label defies a seed.
    """
    energy = _build_energy(image, seeds, **options)
    given = placed(LabelMap, labels, energy.seeds.grid).array
    if strangers := set(np.unique(given).tolist()) - {0, *energy.values}:
        raise InputError(f"The labels hold the value {min(strangers)}, which no seed has.")
    rows = np.zeros(max(energy.values) + 1, np.uint8)
    rows[energy.values] = np.arange(len(energy.values))
    return sum(energy_parts(energy.costs, energy.boundary, rows[given]).values())
