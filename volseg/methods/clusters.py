"""Regions of nearly constant colour: k-means, and Chan-Vese, which adds the length of the outlines."""

from typing import Any

import numpy as np

from volseg.appearance import Palette, group_sums, kmeans_centres, nearest_centre
from volseg.methods.energy import Boundary
from volseg.methods.features import Features
from volseg.methods.inputs import as_channels, require_count, require_seed, sample_indices
from volseg.methods.result import Result, numbered_regions
from volseg.methods.rounds import alternate
from volseg.progress import stage

_SAMPLES = 100_000
_START_SAMPLES = 4000
_STARTS = 3
_START_RADIUS = 2  # The first means come from small averages, because noise misleads k-means.
_LEAST_VARIANCE = 1e-3  # Of the image's, so that smoothness still acts on a clean image.


def kmeans(image: Any, regions: int = 2, *, position: float = 0.0, random_seed: int = 0) -> Result:
    """Cluster the voxels by colour, and by position too if it has a weight (at 1 the two count equally).

    The centres are fitted to at most 100,000 voxels. The energy is the sum of squared distances from them.
    """
    require_count("number of regions", regions)
    require_seed(random_seed)
    with stage("cluster"):
        volume = as_channels(image)
        features = Features.of(volume, position)
        centres = kmeans_centres(features.sample(_SAMPLES, random_seed), regions, random_seed, _STARTS)
        labels, squares = features.nearest(centres)
    numbered, details = numbered_regions(volume, labels.astype(np.uint8))
    return Result(numbered, {"regions": squares}, details=details)


def _start(channels: np.ndarray, regions: int, random_seed: int) -> tuple[np.ndarray, float]:
    """First means, by k-means on local averages, and the variance of the voxels about them."""
    shape = np.array(channels.shape[:3])
    chosen = sample_indices(shape.prod(), _START_SAMPLES, random_seed)
    centres = np.column_stack(np.unravel_index(chosen, tuple(shape)))
    reach = np.minimum(_START_RADIUS if shape.min() == 1 else 1, shape // 8)
    steps = np.array(list(np.ndindex(*(2 * reach + 1)))) - reach
    around = channels[*np.clip(centres[:, None] + steps, 0, shape - 1).T]
    local, own = np.median(around, axis=0), channels[*centres.T]
    means = kmeans_centres(local, regions, random_seed, _STARTS)
    groups = nearest_centre(local, means)
    sums, sizes = group_sums(own, groups.astype(np.uint8), len(means))
    means = sums / np.maximum(sizes, 1)[:, None]
    return means[sizes > 0], float(((own - means[groups]) ** 2).mean())


def chan_vese(
    image: Any,
    regions: int = 2,
    *,
    smoothness: float = 3.0,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
) -> Result:
    """Minimise the sum of |I - mean|^2 / (2 variance), plus `smoothness` times the outlines' length or area.

    The means and the cut are found in turn (Chan and Vese 2001). The variance is that about the first means.
    """
    require_count("number of regions", regions)
    require_seed(random_seed)
    with stage("start"):
        volume = as_channels(image)
        palette = Palette.of(volume.array)
        means, variance = _start(volume.array, regions, random_seed)
        variance = max(variance, _LEAST_VARIANCE * palette.variance)
        boundary = Boundary.of(volume.grid, smoothness, connectivity)

    def costs_of(means: np.ndarray) -> np.ndarray:
        return np.array([((palette.colours - mean) ** 2).sum(axis=1) for mean in means]) / (2 * variance)

    descent = alternate(
        boundary,
        palette.index,
        costs_of(means),
        lambda counts: costs_of(counts @ palette.colours / counts.sum(axis=1, keepdims=True)),
        solver,
    )
    labels, details = numbered_regions(volume, descent.labels)
    return Result(labels, descent.energy_parts, descent.energies, details | {"variance": variance})
