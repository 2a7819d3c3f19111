"""A range of values, tidied by a cut."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.boundary import Boundary
from volseg.energy.inputs import placed
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.methods.inputs import Image, noise_of, require_choice, spread_of
from volseg.methods.votes import cut_by_votes, otsu_level, range_votes
from volseg.progress import stage
from volseg.volume import LabelMap

Level = float | tuple[float | None, float | None] | str

_HOUNSFIELD = {"bone": (200.0, np.inf), "lung": (-np.inf, -400.0)}


@dataclass(frozen=True)
class ThresholdTuning:
    """The constants of `threshold`.

    Parameters
    ----------
    least_noise
        As a share of the image's standard deviation, so that smoothness still acts on a smooth image.
    firm_vote
        The least vote of a voxel that has no noise, in standard deviations. It outweighs a lone voxel's
        outline.
    lung_share
        Pockets of air smaller than this share of the largest are bowel or sinus.
    """

    least_noise: float = 0.02
    firm_vote: float = 10.0
    lung_share: float = 0.1


def _limits(level: Level, values: np.ndarray) -> tuple[float, float]:
    if isinstance(level, str):
        require_choice("named threshold", level, ["otsu", *_HOUNSFIELD])
        if level != "otsu" and values.min() >= 0:
            raise InputError(
                f'"{level}" needs Hounsfield units, and this image has no negative value. Give a number.'
            )
        return _HOUNSFIELD.get(level) or (otsu_level(values), np.inf)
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


def threshold(
    image: Any,
    level: Level = "otsu",
    *,
    smoothness: float = 1.0,
    within: Any = None,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    solver: str = "grid",
    tuning: ThresholdTuning = ThresholdTuning(),
) -> Result:
    """Label the voxels whose value, or mean over the channels, is in a range.

    A voxel on the wrong side pays its distance from the limit, in standard deviations of the image's noise.

    Parameters
    ----------
    image
        A `Volume`, a SimpleITK image, or an array (y, x) or (z, y, x), with or without channels last.
    level
        The lowest value; or (low, high), both included, with `None` for an open end; or "otsu"; or for a CT
        "bone" or "lung".
    smoothness
        The cost of one voxel's side of outline. 0 is plain thresholding.
    within
        A mask, on any grid, outside which nothing is labelled.
    spacing
        The voxel size of a plain array, in its axis order.
    connectivity
        6, 18 or 26 neighbours; in a picture 4 or 8. The default is 6 (8).
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.
    tuning
        The constants that shape the result.

    Returns
    -------
    Result
        Labels (z, y, x) of 0 and 1. `details` has the limits `low` and `high`, and the `noise`.
    """
    with stage("threshold"):
        volume = Image.read(image, spacing, within)
        grid, values = volume.grid, volume.array.mean(axis=3)
        allowed = volume.labelled(
            np.ones(grid.shape, bool) if within is None else placed(LabelMap, within, grid).array != 0
        )
        if not allowed.any():
            raise InputError("The mask is empty, so nothing can be labelled. Check the mask.")
        low, high = _limits(level, values[allowed] if isinstance(level, str) else values)
        preset = level if isinstance(level, str) and level in _HOUNSFIELD else None
        if preset == "lung":
            allowed &= _inside_body(values > high, grid)
        measured = noise_of(values)
        noise = max(measured, tuning.least_noise * spread_of(values[..., None]))
        votes = range_votes(values, low, high, noise, tuning.firm_vote, is_clean=not measured)
        votes[~allowed] = -np.inf
    labels, parts = cut_by_votes(votes, Boundary.of(grid, smoothness, connectivity), solver)
    if preset == "lung":
        labels = _largest_parts(labels.view(bool), tuning.lung_share).view(np.uint8)
    details = {name: limit for name, limit in (("low", low), ("high", high)) if np.isfinite(limit)}
    return Result(
        LabelMap(labels, grid, {1: preset} if preset else {}), parts, details=details | {"noise": noise}
    )
