"""Which voxels are neighbours, and how much surface the edge between two of them stands for."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.offsets import checked_offsets
from volseg.errors import InputError

_AXES_STEPPED = {4: 1, 8: 2, 6: 1, 18: 2, 26: 3}
_FITTING_ROUNDS = 300


def forward_offsets(connectivity: int) -> np.ndarray:
    """One (dz, dy, dx) row for each pair of opposite neighbours. With 4 or 8 neighbours, dz is 0."""
    if connectivity not in _AXES_STEPPED:
        raise InputError(f"Connectivity must be 6, 18 or 26 (4 or 8 in 2D), not {connectivity}.")
    steps = product((0,) if connectivity in (4, 8) else (0, 1), (-1, 0, 1), (-1, 0, 1))
    return np.array(
        [s for s in steps if s > (0, 0, 0) and np.count_nonzero(s) <= _AXES_STEPPED[connectivity]]
    )


def crofton_weights(offsets: ArrayLike, spacing: ArrayLike) -> np.ndarray:
    """A weight for each offset, such that a cut costs about its area, or its length for offsets in a plane.

    `spacing` is in array order. By Cauchy and Crofton, a unit of surface with normal n cuts |n . e| / V edges
    of physical offset e, where V is a voxel's volume. The weights bring the total as near to 1 as they can,
    in least squares over all normals, and make it exact on average, that is, for a sphere.
    """
    spacing = np.atleast_1d(np.asarray(spacing, float))
    if spacing.ndim != 1 or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise InputError(f"Spacing must be one positive number for each axis, not {spacing.tolist()}.")
    edges = checked_offsets(offsets, len(spacing)) * spacing
    axes = edges.any(axis=0)
    lengths = np.linalg.norm(edges, axis=1)
    cosine = np.clip(edges @ edges.T / np.outer(lengths, lengths), -1, 1)
    # Up to a factor, the mean of |n . a| |n . b| over all normals, for each pair of edge directions.
    overlap = np.sqrt(1 - cosine**2) + cosine * np.arcsin(cosine)
    shares = np.ones(len(edges))
    for _ in range(_FITTING_ROUNDS):  # Multiplicative steps keep every share positive.
        shares /= overlap @ shares
    mean_projection = {1: 1, 2: 2 / np.pi, 3: 1 / 2}[int(axes.sum())]
    return shares / shares.sum() / mean_projection * spacing[axes].prod() / lengths
