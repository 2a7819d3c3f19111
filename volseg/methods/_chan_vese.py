"""Chan and Vese (2001): regions of nearly constant colour, with short outlines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.appearance import Palette, group_sums, kmeans_centres, nearest_centre
from volseg.energy.boundary import Boundary
from volseg.energy.minimise import alternate
from volseg.energy.result import Result
from volseg.methods.inputs import Image, require_count, require_seed, sample_indices
from volseg.methods.regions import numbered_regions
from volseg.progress import stage

_START_SAMPLES = 4000


@dataclass(frozen=True)
class ChanVeseTuning:
    """The constants of `chan_vese`.

    Parameters
    ----------
    starts
        Tries of k-means for the first means.
    start_radius
        Of the patches, in pixels, whose medians k-means sees, because noise misleads it. 1 in a volume.
    least_variance
        As a share of the image's, so that smoothness still acts on a clean image.
    """

    starts: int = 3
    start_radius: int = 2
    least_variance: float = 1e-3


def _start(
    channels: np.ndarray, regions: int, random_seed: int, tuning: ChanVeseTuning
) -> tuple[np.ndarray, float]:
    """First means, by k-means on local averages, and the variance of the voxels about them."""
    shape = np.array(channels.shape[:3])
    chosen = sample_indices(shape.prod(), _START_SAMPLES, random_seed)
    centres = np.column_stack(np.unravel_index(chosen, tuple(shape)))
    reach = np.minimum(tuning.start_radius if shape.min() == 1 else 1, shape // 8)
    steps = np.array(list(np.ndindex(*(2 * reach + 1)))) - reach
    around = channels[*np.clip(centres[:, None] + steps, 0, shape - 1).T]
    local, own = np.median(around, axis=0), channels[*centres.T]
    means = kmeans_centres(local, regions, random_seed, tuning.starts)
    groups = nearest_centre(local, means)
    sums, sizes = group_sums(own, groups.astype(np.uint8), len(means))
    means = sums / np.maximum(sizes, 1)[:, None]
    return means[sizes > 0], float(((own - means[groups]) ** 2).mean())


def chan_vese(
    image: Any,
    regions: int = 2,
    *,
    smoothness: float = 3.0,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
    tuning: ChanVeseTuning = ChanVeseTuning(),
) -> Result:
    """Minimise the sum of |I - mean|^2 / (2 variance), plus the outlines' length or area.

    The means and the cut are found in turn. The variance is that about the first means.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    regions
        The most regions to find.
    smoothness
        The cost of one voxel's side of outline.
    spacing
        The voxel size of a plain array, in its axis order.
    connectivity
        6, 18 or 26 neighbours; in a picture 4 or 8. The default is 6 (8).
    random_seed
        Chooses the random start.
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.
    tuning
        The constants that shape the result.

    Returns
    -------
    Result
        Labels (z, y, x): 0 for the region that holds most of the rim, and the others from dark to bright.
        `details` has the number of `regions` and their `means`.
    """
    require_count("number of regions", regions)
    require_seed(random_seed)
    with stage("start"):
        volume = Image.read(image, spacing).extended()
        palette = Palette.of(volume.array)
        means, variance = _start(volume.array, regions, random_seed, tuning)
        variance = max(variance, tuning.least_variance * palette.variance)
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
