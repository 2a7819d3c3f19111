"""Kernel Cut (Tang, Marin, Ben Ayed and Boykov 2016): clustering and a boundary term in one energy.

Each voxel stands for the nearest of a few thousand landmarks in feature space. The affinity of two voxels is
that of their landmarks, A = B B', where the sparse B links each landmark to its nearest few. As A is positive
semi-definite, both objectives are concave. Their tangent is thus an upper bound, which a cut minimises.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.appearance import (
    Palette,
    nearest_centre,
)
from volseg.energy.boundary import Boundary
from volseg.energy.minimise import alternate
from volseg.energy.result import Result
from volseg.methods.inputs import Image, require_choice, require_count, require_seed
from volseg.methods.regions import Features, numbered_regions
from volseg.progress import stage

_PALETTE_CHANNELS = 3  # Up to here a palette is fine enough to stand for the voxels.


@dataclass(frozen=True)
class KernelCutTuning:
    """The constants of `kernel_cut`.

    Parameters
    ----------
    landmarks
        How many voxels are drawn to stand for the rest.
    links
        The least and most landmarks that each is linked to; between these, a tenth of them.
    """

    landmarks: int = 2000
    links: tuple[int, int] = (3, 20)


def _nearest_landmarks(points: Features, landmarks: np.ndarray) -> np.ndarray:
    if points.steps.any() or points.channels.shape[3] > _PALETTE_CHANNELS:
        return points.nearest(landmarks)[0]
    palette = Palette.of(points.channels)
    return nearest_centre(palette.colours, landmarks).take(palette.index)


def _links(landmarks: np.ndarray, limits: tuple[int, int]) -> Any:
    """B: Gaussian weights, each row's as wide as its neighbours are far, and adding up to 1."""
    from scipy import sparse
    from scipy.spatial import KDTree

    count = min(len(landmarks), int(np.clip(len(landmarks) // 10, *limits)))
    distances, others = KDTree(landmarks).query(landmarks, range(1, count + 1))
    weights = np.exp(-2 * (distances / np.maximum(distances[:, -1:], 1e-30)) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(0, weights.size + 1, count)
    return sparse.csr_matrix((weights.ravel(), others.ravel(), starts), (len(landmarks),) * 2)


def _spectral_start(affinity: Any, totals: np.ndarray, regions: int, random_seed: int) -> np.ndarray:
    """Each region's count of each landmark, by the spectral relaxation of the normalised cut."""
    from sklearn.cluster import spectral_clustering
    from threadpoolctl import threadpool_limits

    groups = np.arange(len(totals))
    if len(totals) > regions:
        weighted = affinity.multiply(totals).multiply(totals[:, None]).tocsr()
        # Scikit-learn warns of a graph in several pieces, which is the easiest case here.
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            groups = spectral_clustering(
                weighted, n_clusters=regions, random_state=random_seed, assign_labels="cluster_qr"
            )
    return np.equal.outer(np.unique(groups), groups) * totals


def tangent_costs(affinity: Any, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each region S, the gradient of -S'AS / w'S. Summed over S itself, it gives that value."""
    pull = (affinity @ counts.T).T
    size = (counts @ weights)[:, None]
    return weights * (pull * counts).sum(axis=1, keepdims=True) / size**2 - 2 * pull / size


def kernel_cut(
    image: Any,
    regions: int = 2,
    *,
    objective: str = "normalised",
    position: float = 0.0,
    features: Any = None,
    smoothness: float = 2.0,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
    tuning: KernelCutTuning = KernelCutTuning(),
) -> Result:
    """Cluster the voxels by colour, position and further features. Clusters may have any shape.

    The energy is -S'AS / w'S summed over the regions S, times voxels / `regions`, plus the contrast-weighted
    outlines.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    regions
        The most regions to find.
    objective
        For the "normalised" cut, w is each voxel's total affinity; for average "association" it is the mean
        of those.
    position
        The weight of position against colour. At 1 the two count equally.
    features
        Further channels, such as motion, in any form that `image` may have.
    smoothness
        The cost of one voxel's side of outline where the image is flat.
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
    require_choice("objective", objective, ["normalised", "association"])
    require_seed(random_seed)
    with stage("affinities"):
        volume = Image.read(image, spacing).extended()
        extra = None if features is None else volume.companion(features, "the features")
        points = Features.of(volume, position, extra)
        landmarks = np.unique(points.sample(tuning.landmarks, random_seed), axis=0)
        index = _nearest_landmarks(points, landmarks)
        totals = np.maximum(np.bincount(index.ravel(), minlength=len(landmarks)), 1)
        links = _links(landmarks, tuning.links)
        affinity = links @ links.T
        weights = affinity @ totals
        if objective == "association":
            weights[:] = np.average(weights, weights=totals)
    with stage("start"):
        start = _spectral_start(affinity, totals, regions, random_seed)
        boundary = Boundary.of(volume.grid, smoothness, connectivity, volume.array)

    def refit(counts: np.ndarray) -> np.ndarray:
        return index.size / regions * tangent_costs(affinity, weights, counts)

    descent = alternate(boundary, index, refit(start), refit, solver)
    labels, details = numbered_regions(volume, descent.labels)
    return Result(labels, descent.energy_parts, descent.energies, details)
