"""Which voxels are neighbours, and how much surface the edge between two of them stands for."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut.offsets import checked_offsets
from volseg.errors import InputError

_AXES_STEPPED = {4: 1, 8: 2, 6: 1, 18: 2, 26: 3}
_IN_A_PLANE = (4, 8)
_FITTING_ROUNDS = 300


def neighbour_offsets(connectivity: int, shape: Sequence[int] = (2, 2, 2)) -> np.ndarray:
    """Check a connectivity, and list one step for each pair of opposite neighbours.

    Parameters
    ----------
    connectivity
        6, 18 or 26 neighbours; in a picture also 4 or 8.
    shape
        The grid's (z, y, x); by default any volume's. No step is made along an axis one voxel long.

    Returns
    -------
    ndarray
        (offset, 3) steps dz, dy, dx.
    """
    is_picture = min(shape) == 1
    if connectivity not in _AXES_STEPPED or (connectivity in _IN_A_PLANE and not is_picture):
        raise InputError(f"Connectivity must be 6, 18 or 26, not {connectivity}; 4 and 8 are for pictures.")
    steps = np.array([step for step in product((0, 1), (-1, 0, 1), (-1, 0, 1)) if step > (0, 0, 0)])
    fits = (np.count_nonzero(steps, axis=1) <= _AXES_STEPPED[connectivity]) & (abs(steps) < shape).all(axis=1)
    return steps[fits] if fits.any() else steps[:1]  # Even a lone voxel is cut with one offset.


def crofton_weights(offsets: ArrayLike, spacing: ArrayLike) -> np.ndarray:
    """A weight for each offset, such that a cut costs about its area, or its length for offsets in a plane.

    By Cauchy and Crofton, a unit of surface with normal n cuts |n . e| / V edges of physical offset e, where
    V is a voxel's volume. The weights bring the total as near to 1 as they can, in least squares over all
    normals, and make it exact on average, that is, for a sphere.

    Parameters
    ----------
    offsets
        (offset, axis) steps in array order.
    spacing
        The voxel's side along each axis, in array order.

    Returns
    -------
    ndarray
        (offset,) areas, in the spacing's unit squared, or lengths.
    """
    spacing = np.atleast_1d(np.asarray(spacing, float))
    if spacing.ndim != 1 or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise InputError(f"Spacing must be one positive number for each axis, not {spacing.tolist()}.")
    edges = checked_offsets(offsets, len(spacing)) * spacing
    if not edges.any(axis=1).all():
        raise InputError("An offset of zero stands for no surface. Leave it out.")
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


def edge_areas(offsets: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The surface that an edge stands for, divided by a voxel's volume.

    Parameters
    ----------
    offsets, spacing
        As for `crofton_weights`.

    Returns
    -------
    ndarray
        (offset,) values, in 1 over the spacing's unit.
    """
    return crofton_weights(offsets, spacing) / spacing[offsets.any(axis=0)].prod()
