"""Carrying labels to another phase or visit: registration gives the shape, and a cut the outline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import logit

from volseg.energy.inputs import finite_channels, image_of, placed
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Grid, box_shape, widened
from volseg.memory import require_memory
from volseg.progress import note, stage
from volseg.segment.recut import Claims, Contrast, Samples, appearance, even_spacing
from volseg.segment.registration import Match, align, register
from volseg.volume import LabelMap, Volume


@dataclass(frozen=True)
class CarryOptions:
    """The constants of the cut after registration. Each one's unit stands first in its comment."""

    band: float = 5.0  # Voxels, by which the registered outline may be off.
    side: float = 4.7  # Log odds between a voxel that the registered label covers, and one that it does not.
    shape: float = 0.75  # Log odds for each of the blurred label's.
    denoising: float = 0.5  # Voxels.
    reach: float = 10.0  # Voxels, over which appearance is learnt.
    appearance: float = 1.6  # Log odds for each of the new image's local histograms...
    old_appearance: float = 1.05  # ...less this for each of the old image's.
    smoothness: float = 0.5  # Log odds times voxels, for each unit of area.


_OPTIONS = CarryOptions()
_SURE = 1e-3
_BYTES_PER_VOXEL = 40


def moved(array: np.ndarray, source: Grid, target: Grid, transform: sitk.Transform) -> np.ndarray:
    """Labels, or floats, on `source` as seen from `target`; 0 where they do not reach."""
    how = sitk.sitkLinear if array.dtype.kind == "f" else sitk.sitkNearestNeighbor
    array = array[..., 0] if array.shape[3:] == (1,) else array
    onto = target.to_sitk(np.zeros(target.shape, np.uint8))
    return sitk.GetArrayFromImage(sitk.Resample(source.to_sitk(array), onto, transform, how))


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


def _cut(image: Volume, source: Volume, labels: LabelMap, match: Match) -> Result:
    require_memory(
        _BYTES_PER_VOXEL * math.prod(box_shape(match.box)), "Carrying the labels", "Crop the image."
    )
    part, transform, spacing = image.crop(match.box), match.transform, even_spacing(image.grid)
    registered = moved(labels.array, labels.grid, part.grid, transform)
    old = moved(finite_channels(source.channels)[0], source.grid, part.grid, transform)
    old = old.reshape(*registered.shape, -1)
    sources, claims = ndimage.find_objects(labels.array), Claims(np.zeros_like(registered))
    for value, tight in enumerate(ndimage.find_objects(registered), 1):
        if tight is None:
            continue
        box = widened(tight, _OPTIONS.band / spacing + 1, registered.shape)
        own = labels.crop(widened(sources[value - 1], np.ones(3), labels.grid.shape))
        share = moved((own.array == value).astype(np.float32), own.grid, part.grid.crop(box), transform)
        (channels, missing), inside = finite_channels(part.channels[box]), registered[box] == value
        values = Contrast.between(channels[inside], channels[~inside])(channels)
        odds = _odds(channels, old[box], share, spacing)
        if missing is not None:
            odds[missing] = -np.inf
        claims.cut(value, box, values, odds, spacing, _OPTIONS.smoothness)
    array = np.zeros(image.grid.shape, labels.array.dtype)
    array[match.box] = claims.labels()
    carried = LabelMap(array, image.grid, labels.names, labels.colours)
    if lost := sorted(set(labels.counts) - set(carried.counts)):
        note(f"Not found in the new image: {', '.join(map(labels.name_of, lost))}.")
    return Result(carried, claims.energy_parts)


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
        `labels` (z, y, x) on the grid of `volume`, with their names and colours.

    Raises
    ------
    InputError
        If there are no labels, or the images do not show the same region.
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
                match = register(image, source, mask.array, sitk.Euler3DTransform(), match)
                found[other] = _cut(image, source, mask, match).labels
                advance()
    return [found[other] for other in range(len(frames))]
