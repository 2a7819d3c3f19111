"""How each vertex should move and tilt for the photographs to agree on the surface's brightness.

The surface itself is the matching window, so slant and curvature are exact. It is handled in small
patches, within which each view has its own exposure and is weighted by how well it agrees with the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges
from volseg.reconstruct.lighting import Lights
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.projection import in_picture, interpolate, project
from volseg.reconstruct.tangents import Surface, axis_of
from volseg.surface import vectors
from volseg.surface.vectors import dot

# What a view gives at a vertex. The last three are vectors along the two tangents.
_WEIGHT, _GREY, _GRADIENT, _PARALLAX, _LIGHT, _FIELDS = 0, 1, 2, 4, 6, 8


class AlignmentOptions(NamedTuple):
    weight: float = 1.0
    noise: float = 0.05  # Grey levels squared, added to each view's variance in a patch.
    fewest_samples: int = 6  # Vertices of a patch that a view must see to count in it.
    # The views' relative deviation in a patch at which it counts a quarter as matt; 0 to assume nothing.
    # A matt patch keeps each view's own exposure, so that even smooth shading can be matched.
    sheen: float = 0.0
    texture: float = 0.0  # A shiny patch counts as far as its contrast, times this, outweighs that deviation.
    exposure_rounds: int = 2  # In which the views are brought to one exposure.
    weighting_rounds: int = 2  # More of those, which also weigh each view by the inverse of its variance.


def photometric_equations(
    photos: Photos, lights: Lights, surface: Surface, patches: np.ndarray, options: AlignmentOptions
) -> np.ndarray:
    """(n, 3, 4): normal equations for each vertex's move along its normal, and that move's two slopes.

    `patches` (n,) numbers each vertex's patch.
    """
    order = np.argsort(patches, kind="stable")
    starts = np.r_[0, np.flatnonzero(np.diff(patches[order])) + 1, len(order)]
    equations = np.zeros((len(order), 3, 4), np.float32)
    views = photos.grey, photos.projections, photos.centres, lights
    map_ranges(_fill_patches, len(starts) - 1, (starts, order, surface), views, options, equations)
    return equations


@kernel(fastmath=True)
def _fill_patches(
    first: int, last: int, patches: Any, views: Any, options: AlignmentOptions, equations: np.ndarray
) -> None:
    starts, order, surface = patches
    for patch in range(first, last):
        members = order[starts[patch] : starts[patch + 1]]
        samples = np.empty((len(views[0]), _FIELDS, len(members)), np.float32)
        count = np.int64(0)
        for view in range(len(samples)):
            count += _sample(views, view, members, surface, samples[count]) >= options.fewest_samples
        if count > 1:
            precisions = np.ones(count, np.float32)
            matt, trust = 0.0, 1.0
            if options.sheen:
                brightness, _, discord = _moments(samples, count)
                trust = matt = 1 / (1 + discord / (options.sheen * brightness) ** 2) ** 2
            for turn in range(options.exposure_rounds + options.weighting_rounds):
                _equalise(samples, precisions, turn >= options.exposure_rounds, options.noise, 1 - matt)
            if options.texture:
                _, contrast, discord = _moments(samples, count)
                trust = max(trust, (contrast / (contrast + discord / options.texture + 1e-9)) ** 2)
            _linearise(samples, count, members, options.weight * trust, equations)


@kernel(fastmath=True, no_cpython_wrapper=True)
def _sample(views: Any, view: int, members: np.ndarray, surface: Surface, out: np.ndarray) -> int:
    """Fill in what one view shows of a patch, with its shading divided out, and count the samples."""
    (greys, p, centres, (lights, exposures, depths, _, options)), points, frames = (
        views,
        surface.points,
        surface.frames,
    )
    grey, limits, lamp = greys[view], depths[view], vectors.row(lights, view)
    fill = lights[view, 3], lights[view, 4], lights[view, 5]
    out.fill(0)
    seen = 0
    for i in range(len(members)):
        v = np.uint64(members[i])
        point, normal = vectors.row(points, v), axis_of(frames, v, 0)
        ray = vectors.minus(vectors.row(centres, view), point)
        facing = dot(ray, normal)
        if facing <= 0 or facing**2 < options.least_cosine**2 * dot(ray, ray):
            continue
        column, row, depth = project(p, view, point)
        if not in_picture(grey, column, row, depth) or depth > limits[int(row + 0.5), int(column + 0.5)]:
            continue
        value, across, down = interpolate(grey, column, row)
        away = across * column + down * row
        gradient = (
            across * p[view, 0, 0] + down * p[view, 1, 0] - away * p[view, 2, 0],
            across * p[view, 0, 1] + down * p[view, 1, 1] - away * p[view, 2, 1],
            across * p[view, 0, 2] + down * p[view, 1, 2] - away * p[view, 2, 2],
        )
        nearness = 1 / np.sqrt(dot(ray, ray))
        cosine = facing * nearness
        strength = dot(fill, normal) + lights[view, 6] + lights[view, 7] * cosine
        unshade = np.exp(np.float32(-dot(lamp, normal) - cosine * strength - exposures[view]))
        out[_WEIGHT, i] = cosine**2 - options.least_cosine**2
        out[_GREY, i] = (value + options.black) * unshade
        for k in range(2):
            tangent = axis_of(frames, v, k + 1)
            out[_GRADIENT + k, i] = dot(gradient, tangent) * unshade / depth
            out[_PARALLAX + k, i] = dot(ray, tangent) / facing
            out[_LIGHT + k, i] = dot(lamp, tangent) + cosine * dot(fill, tangent)
            out[_LIGHT + k, i] += (strength + lights[view, 7] * cosine) * nearness * dot(ray, tangent)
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
def _moments(samples: np.ndarray, count: int) -> tuple[float, float, float]:
    """A patch's mean brightness, its variance from vertex to vertex, and its variance from view to view."""
    means = _means(samples, count, np.int64(_GREY + 1))
    total = first = second = 0.0
    for i in range(samples.shape[2]):
        total += means[_WEIGHT, i]
        first += means[_WEIGHT, i] * means[_GREY, i]
        second += means[_WEIGHT, i] * means[_GREY, i] ** 2
    misfit = freedom = np.float32(1e-6)
    for view in range(count):
        for i in range(samples.shape[2]):
            weight = samples[view, _WEIGHT, i]
            misfit += weight * (samples[view, _GREY, i] - means[_GREY, i]) ** 2
            freedom += weight - weight**2 / means[_WEIGHT, i]
    return first / total, max(second / total - (first / total) ** 2, 0.0), float(misfit / freedom)


@kernel(fastmath=True, no_cpython_wrapper=True)
def _equalise(samples: np.ndarray, precisions: np.ndarray, reweigh: bool, noise: float, free: float) -> None:
    """Bring the views `free` of the way to one exposure and, if asked, weigh each by its precision."""
    means = _means(samples, len(precisions), np.int64(_GREY + 1))
    for view in range(len(precisions)):
        own = common = misfit = freedom = np.float32(1e-6)
        for i in range(samples.shape[2]):
            weight, grey = samples[view, _WEIGHT, i], samples[view, _GREY, i]
            own += weight * grey
            common += weight * means[_GREY, i]
            misfit += weight * (grey - means[_GREY, i]) ** 2
            freedom += weight - weight**2 / means[_WEIGHT, i]  # A view agrees with its own part of the mean.
        gain, precision = (
            np.float32((common / own) ** free),
            np.float32(1 / (misfit / freedom + noise) if reweigh else 1),
        )
        change, precisions[view] = precision / precisions[view], precision
        for i in range(samples.shape[2]):
            samples[view, _WEIGHT, i] *= change
            samples[view, _GREY, i] *= gain


@kernel(fastmath=True, no_cpython_wrapper=True)
def _linearise(
    samples: np.ndarray, count: int, members: np.ndarray, trust: float, equations: np.ndarray
) -> None:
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
                equations[members[i], row, column] = trust * sums[min(row, column), max(row, column), i]
