"""Votes of single voxels, tidied by a cut: thresholds, background subtraction, probability maps."""

from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.methods.energy import Boundary, cut_once
from volseg.methods.inputs import (
    MAX_REGIONS,
    as_channels,
    channels_on,
    labels_on,
    noise_of,
    require_choice,
    sample_rows,
)
from volseg.methods.result import Result
from volseg.progress import stage
from volseg.volume import LabelMap, Volume

Level = float | tuple[float | None, float | None] | str

_HOUNSFIELD = {"bone": (200.0, np.inf), "lung": (-np.inf, -400.0)}
_HISTOGRAM_SAMPLES = 1_000_000
_LUNG_SHARE = 0.1  # Pockets of air smaller than this share of the largest are bowel or sinus.
_LEAST_PROBABILITY = 1e-6
_PROBABILITY_ROUNDING = 1e-3


def _otsu(values: np.ndarray) -> float:
    """The level that leaves the least variance on its two sides (Otsu 1979)."""
    levels, counts = np.unique(sample_rows(values.reshape(-1, 1), _HISTOGRAM_SAMPLES), return_counts=True)
    if len(levels) == 1:
        return float(np.nextafter(levels[0], np.float32(np.inf)))
    below = np.cumsum(counts)[:-1]
    moments = np.cumsum(counts * (levels - np.average(levels, weights=counts)))[:-1]
    split = (moments**2 / below / (counts.sum() - below)).argmax()
    return float(levels[split : split + 2].mean(dtype=float))


def _limits(level: Level, values: np.ndarray) -> tuple[float, float]:
    if isinstance(level, str):
        require_choice("named threshold", level, ["otsu", *_HOUNSFIELD])
        if level != "otsu" and values.min() >= 0:
            raise InputError(
                f'"{level}" needs Hounsfield units, and this image has no negative value. Give a number.'
            )
        return _HOUNSFIELD.get(level) or (_otsu(values), np.inf)
    low, high, *extra = (*np.atleast_1d(np.array(level, object)), None)
    low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    if len(extra) > 1 or not low <= high or not np.isfinite([low, high]).any():
        raise InputError(f"A threshold is one number, or a low and a higher one; not {level}.")
    return low, high


def _largest_parts(mask: np.ndarray, share: float) -> np.ndarray:
    """The connected parts that are at least `share` of the largest in size."""
    from scipy import ndimage

    parts, _ = ndimage.label(mask)
    sizes = np.bincount(parts[mask], minlength=1)
    return (sizes >= max(share * sizes.max(), 1))[parts]


def _inside_body(tissue: np.ndarray, grid: Grid) -> np.ndarray:
    """The body and what it encloses in each axial slice, where the airways do not lead outside."""
    from scipy import ndimage

    axis = 0 if grid.is_picture else np.abs(grid.direction[2, ::-1]).argmax()
    inside = _largest_parts(tissue, 1.0)
    for section in np.moveaxis(inside, axis, 0):
        air, _ = ndimage.label(np.pad(~section, 1, constant_values=True))
        section[...] = air[1:-1, 1:-1] != air[0, 0]
    return inside


def _cut_by_preference(
    preference: np.ndarray, boundary: Boundary, solver: str
) -> tuple[np.ndarray, dict[str, float]]:
    """A voxel that goes against its preference, which is positive for the object, pays its size."""
    costs = np.empty((2, *preference.shape), np.float32)
    np.maximum(preference, 0, out=costs[0])
    np.subtract(0, np.minimum(preference, 0), out=costs[1])
    return cut_once(costs, boundary, solver)


def threshold(
    image: Any,
    level: Level = "otsu",
    *,
    smoothness: float = 1.0,
    within: Any = None,
    connectivity: int | None = None,
    solver: str = "grid",
) -> Result:
    """Label 1 where the image, or the mean of its channels, is at least `level` or in a range (low, high).

    `level` may also be "otsu", or for a CT "bone" or "lung". A voxel on the wrong side pays its distance from
    the level, in standard deviations of the image's noise, and the outline pays `smoothness` for each voxel's
    side of it. A smoothness of 0 is plain thresholding. Nothing outside the mask `within` is labelled.
    """
    with stage("threshold"):
        original = Volume.of(image)
        volume = as_channels(original)
        grid, values = volume.grid, volume.array.mean(axis=3)
        allowed = np.isfinite(original.channels).all(axis=3)
        if within is not None:
            allowed &= labels_on(grid, within, "mask") != 0
        if not allowed.any():
            raise InputError("The mask is empty, so nothing can be labelled. Check the mask.")
        low, high = _limits(level, values[allowed] if isinstance(level, str) else values)
        is_lung = isinstance(level, str) and level == "lung"
        if is_lung:
            allowed &= _inside_body(values > high, grid)
        noise = noise_of(values)
        preference = np.minimum(values - np.float32(low), np.float32(high) - values) / np.float32(noise)
        preference[preference == 0] = np.finfo(np.float32).tiny  # The limits belong to the range.
        preference[~allowed] = -np.inf
    labels, parts = _cut_by_preference(preference, Boundary.of(grid, smoothness, connectivity), solver)
    details = {name: limit for name, limit in (("low", low), ("high", high)) if np.isfinite(limit)}
    details |= {"noise": noise}
    if is_lung:
        labels = _largest_parts(labels.view(bool), _LUNG_SHARE).view(np.uint8)
    names = {1: level} if isinstance(level, str) and level in _HOUNSFIELD else {}
    return Result(LabelMap(labels, grid, names), parts, details=details)


def _level_of_change(distances: np.ndarray) -> float:
    """Well above the usual difference of the voxels that have not changed."""
    sample = sample_rows(distances.reshape(-1, 1), _HISTOGRAM_SAMPLES // 10)
    level = split = _otsu(sample)
    for _ in range(3):  # If there is no object, Otsu's level lies within the noise, and must climb out of it.
        level = max(3 * float(np.median(sample[sample <= level])), split / 5, 1e-30)
    return level


def subtract_background(
    image: Any,
    reference: Any,
    level: float | None = None,
    *,
    smoothness: float = 1.0,
    connectivity: int | None = None,
    solver: str = "grid",
) -> Result:
    """Label 1 where the image's colour is more than `level` from that of a `reference` without the object.

    By default the level is set from the noise. No voxel's vote exceeds that of one with no difference, so
    that specks go, however bright.
    """
    with stage("difference"):
        volume = as_channels(image)
        empty = channels_on(volume.grid, reference, "reference")
        if empty.shape != volume.array.shape:
            raise InputError(
                f"The image has {volume.array.shape[3]} channels and the reference {empty.shape[3]}. "
                "Save both in the same way."
            )
        difference = volume.array - empty
        distances = np.sqrt(np.einsum("...c,...c", difference, difference))
        if level is None:
            level = _level_of_change(distances)
        elif not isinstance(level, int | float | np.number) or not 0 < level < np.inf:
            raise InputError(f"The level of difference must be one positive number, not {level}.")
        preference = 2 * (np.minimum(distances, np.float32(2 * level)) / np.float32(level) - 1)
    labels, parts = _cut_by_preference(preference, Boundary.of(volume.grid, smoothness, connectivity), solver)
    return Result(LabelMap(labels, volume.grid), parts, details={"level": float(level)})


def _class_probabilities(probabilities: Any) -> Volume:
    original = Volume.of(probabilities)
    volume = as_channels(original)
    lowest, highest = volume.array.min(), volume.array.max()
    full = 255 if original.array.dtype == np.uint8 and highest > 1 else 1
    if lowest < -_PROBABILITY_ROUNDING or highest > full + _PROBABILITY_ROUNDING:
        raise InputError(
            f"Probabilities run from 0 to 1 (bytes: 255), not from {lowest:.4g} to {highest:.4g}. "
            "Apply the network's sigmoid or softmax first."
        )
    if volume.array.shape[3] > MAX_REGIONS:
        raise InputError(f"There are {volume.array.shape[3]} classes, and at most {MAX_REGIONS} are allowed.")
    return Volume(volume.array / np.float32(full), volume.grid)


def clean_probabilities(
    probabilities: Any,
    guide: Any = None,
    *,
    smoothness: float = 2.0,
    connectivity: int | None = None,
    solver: str = "grid",
) -> Result:
    """The labels for which -log probability, plus `smoothness` times the outlines' size, is least.

    One channel is the probability of label 1. Several are those of labels 0, 1, 2 and so on. Outlines are
    cheaper along the edges of `guide`, the image that the network saw.
    """
    with stage("costs"):
        volume = _class_probabilities(probabilities)
        classes = np.moveaxis(volume.array, 3, 0)
        costs = np.concatenate([1 - classes, classes]) if len(classes) == 1 else classes.copy()
        np.negative(np.log(np.clip(costs, _LEAST_PROBABILITY, 1, out=costs), out=costs), out=costs)
        edges = None if guide is None else channels_on(volume.grid, guide, "guide")
        boundary = Boundary.of(volume.grid, smoothness, connectivity, edges)
    labels, parts = cut_once(costs, boundary, solver)
    return Result(LabelMap(labels, volume.grid), parts)
