"""How far each vertex should move along its normal for the photographs to agree on the surface's texture.

The surface itself is the matching window, so slant and curvature are exact. It is handled in small
patches, within which each view has its own brightness and is trusted as far as it agrees with the rest.
"""

from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges
from volseg.reconstruct.photos import Photos, project
from volseg.reconstruct.visibility import HIDDEN_BEHIND

_LEAST_COSINE = 0.25
_BLACK = 16.0  # Grey levels added before brightness is compared by ratio, to steady the ratio in the dark.
_NOISE = 0.05  # Grey levels squared: no view is trusted as if it had less.


def texture_pull(
    photos: Photos, depths: np.ndarray, points: np.ndarray, normals: np.ndarray, patches: np.ndarray
) -> np.ndarray:
    """(n, 2): each vertex's stiffness (an inverse variance), and that times its best move along the normal.

    `depths` holds each view's depth map, zero where it is not to be used, and `patches` a number for each vertex.
    """
    order = np.argsort(patches, kind="stable")
    starts = np.flatnonzero(np.diff(patches[order], prepend=-1, append=-1))
    pull = np.zeros((len(points), 2))
    views = photos.grey, depths, photos.projections, photos.centres, photos.focals
    map_ranges(_pull_patches, len(starts) - 1, starts, order, points, normals, views, pull)
    return pull


@kernel(fastmath=True)
def _pull_patches(
    first: int,
    last: int,
    starts: np.ndarray,
    order: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    views: Any,
    pull: np.ndarray,
) -> None:
    largest = 0
    for patch in range(first, last):
        largest = max(largest, starts[patch + 1] - starts[patch])
    # For each view and vertex: weight, grey, its gradient in the surface (3), and the slope of the ray (3).
    samples = np.empty((len(views[0]), largest, 8), np.float32)
    texture = np.empty((largest, 2), np.float32)
    for patch in range(first, last):
        members = order[starts[patch] : starts[patch + 1]]
        count = 0
        for view in range(len(samples)):
            count += _sample(views, view, members, points, normals, samples, count)
        if count > 1:
            _equalise(samples, count, len(members), texture)
            _linearise(samples, count, members, pull)


@kernel(fastmath=True)
def _sample(
    views: Any,
    view: int,
    members: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    samples: np.ndarray,
    slot: int,
) -> bool:
    """Fill `samples[slot]`, and say whether the view sees enough of the patch."""
    grey, depths, p, centres, focals = views
    seen = 0
    for i, vertex in enumerate(members):
        samples[slot, i, 0] = 0
        z, y, x = points[vertex, 0], points[vertex, 1], points[vertex, 2]
        normal = normals[vertex, 0], normals[vertex, 1], normals[vertex, 2]
        ray = centres[view, 0] - z, centres[view, 1] - y, centres[view, 2] - x
        facing = _dot(ray, normal)
        if facing <= 0 or facing**2 < _LEAST_COSINE**2 * _dot(ray, ray):
            continue
        column, row, depth = project(p, view, z, y, x)
        if not (0 <= column < grey.shape[2] - 1 and 0 <= row < grey.shape[1] - 1 and depth > 0):
            continue
        if depth * (1 - HIDDEN_BEHIND / focals[view]) > depths[view, int(row + 0.5), int(column + 0.5)]:
            continue
        r, c = int(row), int(column)
        upper, lower = (
            grey[view, r, c + 1] - grey[view, r, c],
            grey[view, r + 1, c + 1] - grey[view, r + 1, c],
        )
        across = upper + (lower - upper) * (row - r)
        down = grey[view, r + 1, c] - grey[view, r, c] + (lower - upper) * (column - c)
        away = across * column + down * row
        gradient = (
            across * p[view, 0, 0] + down * p[view, 1, 0] - away * p[view, 2, 0],
            across * p[view, 0, 1] + down * p[view, 1, 1] - away * p[view, 2, 1],
            across * p[view, 0, 2] + down * p[view, 1, 2] - away * p[view, 2, 2],
        )
        outward = _dot(gradient, normal)
        samples[slot, i, 0] = facing**2 / _dot(ray, ray) - _LEAST_COSINE**2
        samples[slot, i, 1] = _BLACK + grey[view, r, c] + upper * (column - c) + down * (row - r)
        for axis in range(3):
            samples[slot, i, 2 + axis] = (gradient[axis] - outward * normal[axis]) / depth
            samples[slot, i, 5 + axis] = ray[axis] / facing
        seen += 1
    return seen >= 6


@kernel(fastmath=True)
def _dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(fastmath=True)
def _equalise(samples: np.ndarray, count: int, size: int, texture: np.ndarray) -> None:
    """Bring the views to one brightness, then divide each one's weights by its variance about the mean."""
    for turn in range(3):
        texture[:size] = 0
        for view in range(count):
            for i in range(size):
                if samples[view, i, 0] > 0:
                    texture[i, 0] += samples[view, i, 0]
                    texture[i, 1] += samples[view, i, 0] * samples[view, i, 1]
        for view in range(count):
            own = common = misfit = freedom = 1e-9
            for i in range(size):
                weight = samples[view, i, 0]
                if weight > 0:
                    # A view that makes most of the mean agrees with it for no good reason.
                    share = 1 - weight / texture[i, 0]
                    mean = texture[i, 1] / texture[i, 0]
                    own += weight * samples[view, i, 1]
                    common += weight * mean
                    misfit += (samples[view, i, 1] - mean) ** 2
                    freedom += share
            trust = 1 / (misfit / freedom + _NOISE) if turn == 2 else 1.0
            for i in range(size):
                samples[view, i, 0] *= trust
                samples[view, i, 1] *= common / own


@kernel(fastmath=True)
def _linearise(samples: np.ndarray, count: int, members: np.ndarray, pull: np.ndarray) -> None:
    """A Gauss-Newton step. The gradient is the mean over the views, since one view's is mostly noise."""
    for i, vertex in enumerate(members):
        total = mean = gz = gy = gx = 0.0
        for view in range(count):
            weight = samples[view, i, 0]
            if weight > 0:
                total += weight
                mean += weight * samples[view, i, 1]
                gz += weight * samples[view, i, 2]
                gy += weight * samples[view, i, 3]
                gx += weight * samples[view, i, 4]
        if total == 0:
            continue
        rates = squares = products = 0.0
        for view in range(count):
            weight = samples[view, i, 0]
            if weight > 0:
                rate = (
                    gz * samples[view, i, 5] + gy * samples[view, i, 6] + gx * samples[view, i, 7]
                ) / total
                rates += weight * rate
                squares += weight * rate**2
                products += weight * rate * (samples[view, i, 1] - mean / total)
        pull[vertex, 0], pull[vertex, 1] = max(squares - rates**2 / total, 0.0), products
