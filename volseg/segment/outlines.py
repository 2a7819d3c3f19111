"""Filling between outlines that were drawn on a few slices."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import expit

from volseg.energy.inputs import finite_channels, image_of, placed
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Box, box_shape, widened
from volseg.memory import require_memory
from volseg.progress import note, stage
from volseg.segment.recut import Claims, Contrast, Samples, appearance, even_spacing
from volseg.segment.slices import drawn_slices, end_lengths, occupied, shape_between
from volseg.volume import LabelMap, Volume


@dataclass(frozen=True)
class FillOptions:
    """The constants of filling. A *doubt* is how far the interpolated outline may be off at a voxel."""

    margin: float = 12  # Voxels around the outlines, into which the object may bulge.
    band: float = 5  # Doubts on either side of the outline, within which the image is asked.
    reach: float = 0.5  # Gaps, plus two voxels, over which appearance is learnt within a slice.
    smooth: float = 0.8  # Log odds for each doubt inside the smooth shape.
    carried: float = 1.25  # Log odds for being inside the carried one.
    votes: float = 1.15  # Log odds for all the patches' votes.
    bias: float = 0.1  # Log odds. Interpolation cuts corners.
    appearance: float = 0.75  # Log odds for each of the local histograms'.
    smoothness: float = 0.5  # Log odds times voxels, for each unit of area.


_OPTIONS = FillOptions()
_BYTES_PER_VOXEL = 56


def _odds(
    image: np.ndarray, mask: np.ndarray, drawn: dict[int, np.ndarray], spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The image as the label sees it, and each voxel's log odds: infinite on the drawn slices."""
    known = mask.copy()
    for axis, slices in drawn.items():
        np.moveaxis(known, axis, 0)[slices] = True
    values = Contrast.between(image[mask], image[known & ~mask])(image)
    shape = shape_between(mask, values.mean(axis=3), drawn, spacing)
    smooth, carried = shape.smooth / shape.doubt, shape.carried / shape.doubt
    odds = _OPTIONS.smooth * smooth + _OPTIONS.carried * np.tanh(carried) + _OPTIONS.votes * shape.votes
    band = ~known & ((np.minimum(np.abs(smooth), np.abs(carried)) < _OPTIONS.band) | (smooth * carried < 0))
    gap = np.median(
        [step * spacing[axis] for axis in drawn for step in np.diff(drawn[axis])] or _OPTIONS.margin
    )
    reach = _OPTIONS.reach * gap + 2
    taught = known & (np.abs(shape.smooth) < 3 * reach)
    weights, inside = np.exp(-np.abs(shape.smooth[taught]) / reach), mask[taught]
    reaches = np.array([gap if axis in drawn else reach for axis in range(3)]) / spacing
    samples = Samples.at(taught, values), weights * inside, weights * ~inside, Samples.at(band, values)
    odds[band] += _OPTIONS.appearance * appearance(*samples, reaches) + _OPTIONS.bias
    odds[known] = np.where(mask[known], np.inf, -np.inf)
    return values, odds


def _drawn_in(mask: np.ndarray, axis: int | None) -> dict[int, np.ndarray]:
    if axis is None:
        return drawn_slices(mask)
    return {axis: slices} if np.diff(slices := occupied(mask, axis)).max(initial=0) > 1 else {}


def _fill_label(
    image: Volume, outlines: np.ndarray, value: int, tight: Box, axis: int | None, claims: Claims
) -> list[dict[str, Any]]:
    """Claim one label's voxels, and return its most doubtful slice on each axis: none if it has no gap."""
    spacing, mask = even_spacing(image.grid), outlines[tight] == value
    if not (drawn := _drawn_in(mask, axis)):
        return []
    margin = np.full(3, _OPTIONS.margin) / spacing
    for along, slices in drawn.items():
        margin[along] = max(end_lengths(mask, along, slices)) + 1
    box = widened(tight, margin, outlines.shape)
    require_memory(
        _BYTES_PER_VOXEL * math.prod(box_shape(box)), "Filling a label", "Crop or shrink the image."
    )
    drawn = {along: slices + tight[along].start - box[along].start for along, slices in drawn.items()}
    (channels, missing), mask = finite_channels(image.channels[box]), outlines[box] == value
    values, odds = _odds(channels, mask, drawn, spacing)
    odds[~mask & ((outlines[box] != 0) if missing is None else (outlines[box] != 0) | missing)] = -np.inf
    claims.cut(value, box, values, odds, spacing, _OPTIONS.smoothness)
    doubt = expit(-np.abs(odds)) * np.float32(image.grid.voxel_volume / 1000)
    doubts = {along: np.moveaxis(doubt, along, 0).sum(axis=(1, 2)) for along in drawn}
    return [
        {
            "axis": along,
            "index": box[along].start + int(ml.argmax()),
            "label": value,
            "doubt_ml": float(ml.max()),
        }
        for along, ml in doubts.items()
    ]


def fill_slices(
    volume: Any, outlines: Any, *, spacing: ArrayLike | None = None, axis: int | None = None
) -> Result:
    """Fill each label between the slices on which it is drawn, following the image.

    A slice on which a label is drawn is complete for that label, and stays as it is. Slices may be uneven,
    and on any axes. The object ends within one gap of its last outline.

    Parameters
    ----------
    volume : Volume, SimpleITK image or array
        The image, as for `segment_volume`.
    outlines : LabelMap, SimpleITK image or array
        Filled outlines, 0 elsewhere. An array is (z, y, x) like the image; the others may be on any grid.
    spacing : float or sequence of float, optional
        The voxel size of a plain array in millimetres, in its axis order. The default is 1.
    axis : {0, 1, 2}, optional
        The array axis (z, y, x) across which the slices lie. By default it is found for each label.

    Returns
    -------
    Result
        `labels` (z, y, x) on the image's grid, with the outlines' names and colours. `details["next_slice"]`
        has the array `axis`, `index`, `label` and `doubt_ml` of the slice that it would help most to draw.

    Raises
    ------
    InputError
        If no label has a gap between drawn slices.
    """
    if axis not in (None, 0, 1, 2):
        raise InputError(f"The axis must be 0, 1 or 2, for z, y or x, and not {axis}.")
    image = image_of(volume, spacing, outlines)
    drawn = placed(LabelMap, outlines, image.grid)
    if image.is_lazy:
        from volseg.segment.large_outlines import fill_in_blocks

        return fill_in_blocks(image, drawn, axis)
    claims, slices, whole = Claims(drawn.array), [], []
    boxes = {} if image.grid.is_picture else dict(enumerate(ndimage.find_objects(drawn.array), 1))
    with stage("fill"):
        for value, box in boxes.items():
            if box is not None:
                slices += (found := _fill_label(image, drawn.array, value, box, axis, claims))
                whole += [] if found else [drawn.name_of(value)]
    if not slices:
        raise InputError(
            "There is nothing to fill: no label is drawn on two slices with a gap between them. "
            "Draw it on another slice, or to correct a finished mask use --mend."
        )
    if whole:
        note(f"Left as drawn, with no gap between slices to fill: {', '.join(whole)}.")
    labels = LabelMap(claims.labels(), image.grid, drawn.names, drawn.colours)
    return Result(
        labels, claims.energy_parts, details={"next_slice": max(slices, key=lambda each: each["doubt_ml"])}
    )
