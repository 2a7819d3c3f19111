"""How each vertex should move and tilt for the photographs to agree on the surface's brightness.

The surface itself is the matching window, so slant and curvature are exact. It is handled in small
patches, within which each view has its own exposure and is trusted as far as it agrees with the rest.
"""

from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges
from volseg.reconstruct.lighting import BLACK, LEAST_COSINE
from volseg.reconstruct.photos import Photos, helper, interpolate, project
from volseg.reconstruct.visibility import HIDDEN_BEHIND

_NOISE = 0.05  # Grey levels squared: no view is trusted as if it had less.
_FEWEST_SAMPLES = 6
# What a view gives at a vertex. The last three are vectors along the two tangents.
_WEIGHT, _GREY, _GRADIENT, _PARALLAX, _LIGHT, _FIELDS = 0, 1, 2, 4, 6, 8


def texture_pull(
    photos: Photos,
    depths: np.ndarray,
    lights: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    patches: np.ndarray,
) -> np.ndarray:
    """(n, 3, 4): normal equations for each vertex's move along its normal, and that move's two slopes.

    `depths` holds each view's depth map, zero where it is not to be used. `frames` (n, 3, 3) holds each
    vertex's normal and two tangents, and `patches` the number of its patch.
    """
    order = np.argsort(patches, kind="stable")
    starts = np.r_[0, np.flatnonzero(np.diff(patches[order])) + 1, len(order)]
    pull = np.zeros((len(points), 3, 4), np.float32)
    views = photos.grey, depths, photos.projections, photos.centres, photos.focals, lights
    map_ranges(_pull_patches, len(starts) - 1, starts, order, points, frames, views, pull)
    return pull


@kernel(fastmath=True)
def _pull_patches(
    first: int,
    last: int,
    starts: np.ndarray,
    order: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    views: Any,
    pull: np.ndarray,
) -> None:
    for patch in range(first, last):
        members = order[starts[patch] : starts[patch + 1]]
        samples = np.empty((len(views[0]), _FIELDS, len(members)), np.float32)
        count = np.int64(0)
        for view in range(len(samples)):
            count += _sample(views, view, members, points, frames, samples[count]) >= _FEWEST_SAMPLES
        if count > 1:
            trusts = np.empty(count, np.float32)
            trusts.fill(1)
            for turn in range(4):
                _equalise(samples, trusts, turn > 1)
            _linearise(samples, count, members, pull)


@helper
def _dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(fastmath=True, no_cpython_wrapper=True)
def _sample(
    views: Any, view: int, members: np.ndarray, points: np.ndarray, frames: np.ndarray, out: np.ndarray
) -> int:
    """Fill in what one view shows of a patch, with its shading divided out, and count the samples."""
    greys, depths, p, centres, focals, lights = views
    grey, lamp = greys[view], (lights[view, 0], lights[view, 1], lights[view, 2])
    fill = lights[view, 3], lights[view, 4], lights[view, 5]
    out.fill(0)
    seen = 0
    for i in range(len(members)):
        v = np.uint64(members[i])
        z, y, x = points[v, 0], points[v, 1], points[v, 2]
        normal = frames[v, 0, 0], frames[v, 0, 1], frames[v, 0, 2]
        ray = centres[view, 0] - z, centres[view, 1] - y, centres[view, 2] - x
        facing = _dot(ray, normal)
        if facing <= 0 or facing**2 < LEAST_COSINE**2 * _dot(ray, ray):
            continue
        column, row, depth = project(p, view, z, y, x)
        if not (0 <= column < grey.shape[1] - 1 and 0 <= row < grey.shape[0] - 1 and depth > 0):
            continue
        if depth * (1 - HIDDEN_BEHIND / focals[view]) > depths[view, int(row + 0.5), int(column + 0.5)]:
            continue
        value, across, down = interpolate(grey, column, row)
        away = across * column + down * row
        gradient = (
            across * p[view, 0, 0] + down * p[view, 1, 0] - away * p[view, 2, 0],
            across * p[view, 0, 1] + down * p[view, 1, 1] - away * p[view, 2, 1],
            across * p[view, 0, 2] + down * p[view, 1, 2] - away * p[view, 2, 2],
        )
        nearness = 1 / np.sqrt(_dot(ray, ray))
        cosine = facing * nearness
        strength = _dot(fill, normal) + lights[view, 6] + lights[view, 7] * cosine
        unshade = np.exp(np.float32(-_dot(lamp, normal) - cosine * strength))
        out[_WEIGHT, i] = cosine**2 - LEAST_COSINE**2
        out[_GREY, i] = (value + BLACK) * unshade
        for k in range(2):
            tangent = frames[v, k + 1, 0], frames[v, k + 1, 1], frames[v, k + 1, 2]
            out[_GRADIENT + k, i] = _dot(gradient, tangent) * unshade / depth
            out[_PARALLAX + k, i] = _dot(ray, tangent) / facing
            out[_LIGHT + k, i] = _dot(lamp, tangent) + cosine * _dot(fill, tangent)
            out[_LIGHT + k, i] += (strength + lights[view, 7] * cosine) * nearness * _dot(ray, tangent)
        seen += 1
    return seen


@kernel(fastmath=True, no_cpython_wrapper=True)
def _means(samples: np.ndarray, count: int, fields: int) -> np.ndarray:
    """The total weight of each vertex, and the weighted means of its next fields."""
    means = np.empty((fields, samples.shape[2]), np.float32)
    means.fill(1e-12)
    for view in range(count):
        for i in range(samples.shape[2]):
            means[_WEIGHT, i] += samples[view, _WEIGHT, i]
        for field in range(1, fields):
            for i in range(samples.shape[2]):
                means[field, i] += samples[view, _WEIGHT, i] * samples[view, field, i]
    for field in range(1, fields):
        for i in range(samples.shape[2]):
            means[field, i] /= means[_WEIGHT, i]
    return means


@kernel(fastmath=True, no_cpython_wrapper=True)
def _equalise(samples: np.ndarray, trusts: np.ndarray, reweigh: bool) -> None:
    """Bring the views to one exposure and, if asked, trust each by the inverse of its variance."""
    means = _means(samples, len(trusts), np.int64(_GREY + 1))
    for view in range(len(trusts)):
        own = common = misfit = freedom = np.float32(1e-6)
        for i in range(samples.shape[2]):
            weight, grey = samples[view, _WEIGHT, i], samples[view, _GREY, i]
            own += weight * grey
            common += weight * means[_GREY, i]
            misfit += weight * (grey - means[_GREY, i]) ** 2
            freedom += weight - weight**2 / means[_WEIGHT, i]  # A view agrees with its own part of the mean.
        gain, trust = common / own, np.float32(1 / (misfit / freedom + _NOISE) if reweigh else 1)
        change, trusts[view] = trust / trusts[view], trust
        for i in range(samples.shape[2]):
            samples[view, _WEIGHT, i] *= change
            samples[view, _GREY, i] *= gain


@kernel(fastmath=True, no_cpython_wrapper=True)
def _linearise(samples: np.ndarray, count: int, members: np.ndarray, pull: np.ndarray) -> None:
    """A Gauss-Newton step. The gradient is the mean over the views, since one view's is mostly noise."""
    size = len(members)
    means = _means(samples, count, samples.shape[1])
    rates, sums = np.empty((4, size), np.float32), np.zeros((3, 4, size), np.float32)
    for view in range(count):
        for i in range(size):
            rates[0, i] = 0
            rates[3, i] = means[_GREY, i] - samples[view, _GREY, i]
        for k in range(2):
            for i in range(size):
                parallax = samples[view, _PARALLAX + k, i] - means[_PARALLAX + k, i]
                rates[0, i] -= means[_GRADIENT + k, i] * parallax
                rates[1 + k, i] = means[_GREY, i] * (samples[view, _LIGHT + k, i] - means[_LIGHT + k, i])
        for row in range(3):
            for column in range(row, 4):
                for i in range(size):
                    sums[row, column, i] += samples[view, _WEIGHT, i] * rates[row, i] * rates[column, i]
    for i in range(size):
        for row in range(3):
            for column in range(4):
                pull[members[i], row, column] = sums[min(row, column), max(row, column), i]
