"""Carrying labels to another phase or visit: registration gives the shape, and a cut the outline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import logit

from volseg.energy.inputs import finite_channels, image_of, placed
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Box, bounding_box, box_shape, widened
from volseg.memory import require_memory
from volseg.progress import note, stage
from volseg.segment.alignment import align
from volseg.segment.recut import Claims, Contrast, Samples, appearance, even_spacing
from volseg.segment.registration import Match, covered, register, sampled
from volseg.volume import LabelMap, Volume


@dataclass(frozen=True)
class CarryOptions:
    """The constants of the cut after registration. Each one's unit stands first in its comment."""

    least_agreement: float = 0.45  # The correlation of the scans' edges, below which registration has failed.
    band: float = 3.0  # Voxels, by which the registered outline may be off.
    side: float = 8.0  # Log odds between a voxel that the registered label covers, and one that it does not.
    shape: float = 1.1  # Log odds for each of the blurred label's.
    denoising: float = 0.5  # Voxels.
    reach: float = 10.0  # Voxels, over which appearance is learnt.
    appearance: float = 1.2  # Log odds for each of the new image's local histograms...
    old_appearance: float = 0.95  # ...less this for each of the old image's.
    smoothness: float = 0.2  # Log odds times voxels, for each unit of area.


_OPTIONS = CarryOptions()
_SURE = 1e-3
_BYTES_PER_VOXEL = 64


def _odds(new: np.ndarray, old: np.ndarray, share: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """`share` is how much of each voxel the registered label covers, and `old` the image that came with it.

    What looked wrong for its label in the old image too was so drawn on purpose, and is kept.
    """
    blurred = ndimage.gaussian_filter(share, 1 / spacing, mode="nearest", truncate=3)
    # Blurring alone would wear away what is thin.
    odds = _OPTIONS.shape * logit(np.clip((share + blurred) / 2, _SURE, 1 - _SURE))
    odds += _OPTIONS.side * (share - 0.5)
    inside, sides = share > 0.5, 2 * np.ceil(_OPTIONS.band / spacing - 0.5).clip(1).astype(int) + 1
    band = ndimage.maximum_filter(inside, sides) != ndimage.minimum_filter(inside, sides)
    if not band.any():
        return odds
    indices, widths = np.argwhere(band), [*(_OPTIONS.denoising / spacing), 0]
    weights = share[band], 1 - share[band]
    for image, weight in ((new, _OPTIONS.appearance), (old, -_OPTIONS.old_appearance)):
        values = ndimage.gaussian_filter(image, widths)[band]
        near = Samples(indices, Contrast.between(values[inside[band]], values[~inside[band]])(values))
        odds[band] += weight * appearance(near, *weights, near, _OPTIONS.reach / spacing)
    return odds


def _terms(
    image: Volume, source: Volume, labels: np.ndarray, value: int, match: Match, box: Box
) -> tuple[Box, np.ndarray, np.ndarray] | None:
    """The part of `box` that one of the source's `labels` has moved to, and the image and log odds there."""
    require_memory(_BYTES_PER_VOXEL * math.prod(box_shape(box)), "Carrying a label", "Crop the image.")
    grid, spacing = image.grid.crop(box), even_spacing(image.grid)
    places = match.places(grid, source.grid)
    share = sampled(labels == value, places) * covered(places, labels.shape)
    if (others := (labels != value) & (labels != 0)).any():  # Where three meet, less than half can win.
        taken = sampled(others, places)
        share /= share + np.maximum(taken, 1 - share - taken)
    if (tight := bounding_box(share > 0.5)) is None:
        return None
    near = widened(tight, _OPTIONS.band / spacing + 1, grid.shape)
    box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, near, strict=True))
    before = np.moveaxis(finite_channels(source.channels)[0], 3, 0)
    places, share = np.ascontiguousarray(places[:, near[0], near[1], near[2]]), share[near]
    old = np.stack([sampled(channel, places) for channel in before], axis=3)
    channels, missing = finite_channels(image.channels[box])
    odds = _odds(channels, old, share, spacing)
    if missing is not None:
        odds[missing] = -np.inf
    return box, Contrast.between(channels[share > 0.5], channels[share <= 0.5])(channels), odds


def _cut(
    image: Volume, source: Volume, labels: LabelMap, match: Match, name: str = "the new image"
) -> Result:
    if match.agreement < _OPTIONS.least_agreement:
        raise InputError(
            f"The registration failed: along the outline, the edges of {name} and the labelled image "
            f"correlate by {match.agreement:.2f}, and {_OPTIONS.least_agreement} is needed. Check that both "
            "show the same region of one subject, in much the same pose. If they do, segment from seeds."
        )
    claims = Claims(np.zeros(image.grid.shape, labels.array.dtype))
    for value, tight in enumerate(ndimage.find_objects(labels.array), 1):
        if tight is None:
            continue
        around = widened(tight, 2 * _OPTIONS.band / even_spacing(source.grid) + 2, source.grid.shape)
        box = match.reaching(tight, source.grid, image.grid, _OPTIONS.band + 1)
        if box and (terms := _terms(image, source.crop(around), labels.array[around], value, match, box)):
            claims.cut(value, *terms, even_spacing(image.grid), _OPTIONS.smoothness)
    carried = LabelMap(claims.labels(), image.grid, labels.names, labels.colours)
    if not carried.counts:
        raise InputError(f"The labelled region is not in {name}. Check that both show the same region.")
    if lost := sorted(set(labels.counts) - set(carried.counts)):
        note(f"Not found in {name}: {', '.join(map(labels.name_of, lost))}.")
    return Result(carried, claims.energy_parts, details={"agreement": round(match.agreement, 3)})


def _labels_on(labels: Any, image: Volume) -> LabelMap:
    if not (mask := placed(LabelMap, labels, image.grid)).array.any():
        raise InputError("There are no labels to carry: every voxel is 0.")
    return mask


def carry_labels(volume: Any, labels: Any, from_volume: Any, *, spacing: ArrayLike | None = None) -> Result:
    """Take a segmentation to another phase or visit of the same subject, whose contrast may differ.

    Parameters
    ----------
    volume : Volume, SimpleITK image or array
        The image to label, as for `segment_volume`.
    labels : LabelMap, SimpleITK image or array
        The labels of `from_volume`. An array is (z, y, x) like that; the others may be on any grid.
    from_volume : Volume, SimpleITK image or array
        The image that they were made on, on any grid.
    spacing : float or sequence of float, optional
        The voxel size of both plain arrays in millimetres, in their axis order. The default is 1.

    Returns
    -------
    Result
        `labels` (z, y, x) on the grid of `volume`, with their names and colours. `details["agreement"]`
        is the correlation of the registered images' edges along the outline, at most 1.

    Raises
    ------
    InputError
        If there are no labels, or the registered images do not agree.
    """
    image, source = image_of(volume, spacing), image_of(from_volume, spacing, labels)
    mask = _labels_on(labels, source)
    with stage("register"):
        match = register(image, source, mask.array, align(image, source))
    with stage("cut"):
        return _cut(image, source, mask, match)


def carry_through(
    frames: Sequence[Any], labels: Any, *, frame: int = 0, spacing: ArrayLike | None = None
) -> list[LabelMap]:
    """Take the labels of one frame of a series, such as a heart's cycle, to all the others.

    Parameters
    ----------
    frames : sequence of Volume, SimpleITK image or array
        In order of time, each (z, y, x) and on one grid.
    labels : LabelMap, SimpleITK image or array
        The labels of one frame. An array is (z, y, x); the others may be on any grid.
    frame : int
        Which frame they were made on, from 0.
    spacing : float or sequence of float, optional
        The voxel size of plain arrays in millimetres, in their axis order. The default is 1.

    Returns
    -------
    list of LabelMap
        One for each frame. That of `frame` is as given.
    """
    if not 0 <= frame < len(frames):
        raise InputError(f"There is no frame {frame}. Choose one from 0 to {len(frames) - 1}.")
    source = image_of(frames[frame], spacing, labels)
    found = {frame: (mask := _labels_on(labels, source))}
    with stage("carry", len(frames) - 1) as advance:
        for others in (range(frame + 1, len(frames)), range(frame - 1, -1, -1)):
            match = None
            for other in others:
                # Each starts from its neighbour's motion but is matched with the source, so no drift adds up.
                image = image_of(frames[other], spacing, labels)
                match = register(image, source, mask.array, np.eye(4), match)
                found[other] = _cut(image, source, mask, match, f"frame {other}").labels
                advance()
    return [found[other] for other in range(len(frames))]
