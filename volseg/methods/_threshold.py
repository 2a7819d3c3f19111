"""A range of values, tidied by a cut."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.blocks.options import block_options
from volseg.energy.boundary import Boundary
from volseg.energy.inputs import image_of, placed
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.methods._threshold_bone import BoneTuning, whole_bones
from volseg.methods._threshold_joints import JointTuning, pick_pieces
from volseg.methods.inputs import SMALLER_IMAGE, Image, noise_of, require_choice, require_count, spread_of
from volseg.methods.votes import cut_by_votes, otsu_level, range_votes
from volseg.progress import note, stage
from volseg.seeds import Seeds
from volseg.volume import LabelMap

Level = float | tuple[float | None, float | None] | str

_HOUNSFIELD = {"bone": (200.0, np.inf), "lung": (-np.inf, -400.0)}
_BYTES_TO_PICK = 40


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
    bone, joints
        With seeds: how bones are made whole, and how a piece is split among labels.
    """

    least_noise: float = 0.02
    firm_vote: float = 10.0
    lung_share: float = 0.1
    bone: BoneTuning = field(default_factory=BoneTuning)
    joints: JointTuning = field(default_factory=JointTuning)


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


def _background_of(seeds: Seeds, volume: Image, mask: np.ndarray) -> tuple[int | None, str | None]:
    """Strokes need no background here, so a guessed one counts only if it lies mostly outside `mask`."""
    if seeds.background is not None or seeds.stated_background in seeds.counts:
        return seeds.choose_background(volume)
    with suppress(InputError):
        value, reason = seeds.choose_background(volume)
        if mask[seeds.array == value].mean() < 0.5:
            return value, reason
    return None, None


def objects_among(seeds: Seeds, in_range: list[int], background: int | None) -> list[int]:
    """The objects, of the labels that have a stroke within the threshold."""
    if not (objects := [value for value in in_range if value != background]):
        raise InputError(
            "No object's stroke lies within the threshold. Draw on the object, or widen the range."
        )
    for value in sorted(seeds.counts.keys() - {background, *objects}):
        note(f"No stroke of {seeds.name_of(value)} lies within the threshold, so it is left out.")
    return objects


def _picked(
    seeds: Seeds,
    background: int | None,
    mask: np.ndarray,
    margins: np.ndarray,
    solver: str,
    tuning: JointTuning,
) -> LabelMap:
    """What the objects' strokes pick of `mask`."""
    values = np.array([0, *seeds.counts], seeds.array.dtype)
    require_count("number of labels in the seeds", len(values) - 1, least=1)
    marks = np.zeros(mask.shape, np.uint8)
    marked = (seeds.array != 0) & mask
    marks[marked] = np.searchsorted(values, seeds.array[marked])
    objects = objects_among(seeds, values[np.unique(marks[marked])].tolist(), background)
    pieces = pick_pieces(margins, mask, marks, seeds.grid.spacing, solver, tuning)
    return seeds.as_labels((values * (values != background))[pieces], seeds.grid, objects)


def threshold(
    image: Any,
    level: Level = "otsu",
    *,
    seeds: Any = None,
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
    seeds
        Strokes, (z, y, x) or on any grid. Only the pieces that they touch are kept, and a piece that several
        labels touch is split at its joints. With "bone", thin cortex is closed and marrow is filled.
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
        Labels (z, y, x) of 0 and 1, or of the seeds' values. `details` has the limits `low` and `high`, and
        the `noise`. The energy is that of the range, before any piece is picked.
    """
    given = image_of(image, spacing, seeds, within)
    if given.is_lazy or (seeds is None and given.grid.size > block_options.get().one_cut):
        from volseg.methods._threshold_blocks import threshold_in_blocks

        if found := threshold_in_blocks(
            given, level, seeds, smoothness, within, connectivity, solver, tuning
        ):
            return found
    with stage("threshold"):
        volume = Image.read(given)
        grid, values = volume.grid, volume.array.mean(axis=3)
        strokes = None if seeds is None else placed(Seeds, seeds, grid)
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
    details["noise"] = noise
    if strokes is None:
        return Result(LabelMap(labels, grid, {1: preset} if preset else {}), parts, details=details)
    with stage("pick"):
        require_memory(_BYTES_TO_PICK * grid.size, "Picking pieces", SMALLER_IMAGE)
        mask = labels.astype(bool)
        if preset == "bone":
            mask = whole_bones(values, mask, grid.spacing, tuning.bone) & allowed
        background, reason = _background_of(strokes, volume, mask)
        margins = np.minimum(values - low, high - values)
        picked = _picked(strokes, background, mask, margins, solver, tuning.joints)
    return Result(picked, parts, details=details, background=background, background_reason=reason)
