"""K-means (Lloyd 1982) on colour and position. It has no boundary term, and so needs no cut."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.appearance import kmeans_centres
from volseg.energy.result import Result
from volseg.methods.inputs import Image, require_count, require_seed
from volseg.methods.regions import Features, numbered_regions
from volseg.progress import stage

_SAMPLES = 100_000
_STARTS = 3


def kmeans(
    image: Any,
    regions: int = 2,
    *,
    position: float = 0.0,
    spacing: ArrayLike | None = None,
    random_seed: int = 0,
) -> Result:
    """Cluster the voxels by colour, and by position too if it has a weight.

    The centres are fitted to at most 100,000 voxels. The energy is the sum of squared distances from them.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    regions
        How many clusters to find.
    position
        The weight of position against colour. At 1 the two count equally.
    spacing
        The voxel size of a plain array, in its axis order.
    random_seed
        Chooses the random start.

    Returns
    -------
    Result
        Labels (z, y, x): 0 for the region that holds most of the rim, and the others from dark to bright.
        `details` has the number of `regions` and their `means`.
    """
    require_count("number of regions", regions)
    require_seed(random_seed)
    with stage("cluster"):
        volume = Image.read(image, spacing).extended()
        features = Features.of(volume, position)
        centres = kmeans_centres(features.sample(_SAMPLES, random_seed), regions, random_seed, _STARTS)
        labels, squares = features.nearest(centres)
    numbered, details = numbered_regions(volume, labels.astype(np.uint8))
    return Result(numbered, {"regions": squares}, details=details)
