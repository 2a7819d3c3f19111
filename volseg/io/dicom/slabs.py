"""Which voxels each frame of a DICOM SEG stands for, where empty slices are left out."""

from dataclasses import dataclass

import numpy as np

from volseg.grid import Grid
from volseg.io.dicom.geometry import (
    OFF_CENTRE_PIXELS,
    OFF_PLANE_GAPS,
    even_step,
    frame_grid,
    heights,
    plane_axes,
    positions,
)
from volseg.io.dicom.headers import Frame
from volseg.progress import note

_COARSER = 1.5  # Slices this many of the scan's steps apart are not the scan's own.
_PARALLEL_COSINE = 0.9999


@dataclass(frozen=True)
class Slabs:
    """A grid for a SEG, and for each of its slices the box (z, y, x) of that grid which it fills."""

    grid: Grid
    boxes: list[tuple[slice, ...]]


def _fitted(step: float, levels: np.ndarray) -> float | None:
    """`step` as the levels measure it, if they are whole numbers of steps apart."""
    if step <= 0 or len(levels) == 1:
        return step if step > 0 else None
    shares = np.diff(levels) / step
    counts = np.rint(shares)
    fits = counts.min() > 0 and np.abs(shares - counts).max() <= OFF_PLANE_GAPS
    return float(np.ptp(levels) / counts.sum()) if fits else None


def _scan_slices(scan: Grid | None, frame: Frame, levels: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The heights of the scan's slices and its grid's step, if every level is on one of them."""
    if scan is None or not scan.source.placed:
        return None
    normal = plane_axes(frame)[:, 2]
    rises = normal @ scan.world_from_index[:3, :3]
    axis = int(np.abs(rises / scan.spacing).argmax())
    step = abs(rises[axis])
    if step < _PARALLEL_COSINE * scan.spacing[axis]:
        return None
    if scan.source.slice_positions is None:
        # The grid may be a crop, so its planes go on beyond it.
        first, last = np.rint((levels[[0, -1]] - scan.origin @ normal) / step)
        slices = scan.origin @ normal + step * np.arange(first, last + 1)
    else:
        slices = np.sort(scan.source.slice_positions @ normal)
    misses = np.abs(slices[_nearest(slices, levels)] - levels)
    return (slices, step) if misses.max() <= OFF_PLANE_GAPS * step else None


def _nearest(slices: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.searchsorted((slices[1:] + slices[:-1]) / 2, levels.round(4) - 1e-3)


def _slices(frames: list[Frame], scan: Grid | None, complete: bool) -> tuple[np.ndarray, float, bool]:
    """The heights of all slices, the empty ones too; a step for the grid; and whether both are the scan's."""
    first, levels = frames[0], heights(frames)
    gaps = np.diff(levels)
    stated = _fitted(abs(first.number("SpacingBetweenSlices")), levels)
    thickness = _fitted(first.number("SliceThickness"), levels)
    abutting = thickness if thickness and gaps.size and gaps.min() < _COARSER * thickness else None
    if scan and (found := _scan_slices(scan, first, levels)):
        slices, step = found
        referred = [each.get("SeriesInstanceUID") for each in first.get("ReferencedSeriesSequence") or []]
        own_step = stated or (None if scan.source.series_uid in referred else abutting)
        if not own_step or own_step < _COARSER * np.diff(slices).max(initial=step):
            return slices, step, True
    if abutting and len(gaps) > 1 and gaps.max() < _COARSER * abutting:
        stated = abutting  # Slices that fill a block leave no room for others, whatever step is stated.
    if not stated and complete and gaps.size:
        return levels, even_step(levels), False
    own_step = stated or thickness or _fitted(gaps.min() if gaps.size else 1.0, levels)
    if not (stated or abutting):
        note(
            f"{first.file} states no slice step that fits it, so "
            + (f"{own_step:.3g} mm is taken. " if own_step else "each slice reaches halfway to the next. ")
            + "With the DICOM series that it was drawn on, it is placed exactly."
        )
    if not own_step:
        return levels, even_step(levels), False
    return levels[0] + own_step * np.arange(round(np.ptp(levels) / own_step) + 1), own_step, False


def lay_out_slabs(frames: list[Frame], scan: Grid | None, complete: bool) -> Slabs:
    """Give each slice of a SEG the planes that are nearer to it than to any other slice, stored or not.

    Parameters
    ----------
    frames : list of Frame
        One frame at each position, in order along their normal.
    scan : Grid or None
        The grid of the scan that the SEG is for. Its slices count if the SEG lies on them.
    complete : bool
        Whether the SEG keeps its empty slices.

    Returns
    -------
    Slabs
        A perpendicular grid from the first slice to the last, with one box for each of `frames`.
    """
    slices, step, of_scan = _slices(frames, scan, complete)
    base, levels = frame_grid(frames[0], step), heights(frames)
    corners = base.to_index(positions(frames))
    tilted = np.abs(corners[:, 1:]).max() > OFF_CENTRE_PIXELS
    # A tilted or uneven scan was resampled. On its lattice, the labels are rounded only once.
    shift = base.to_index(scan.origin) if scan and of_scan else np.zeros(3)
    shift = (shift - np.rint(shift)) * (1, tilted, tilted)
    padded = np.r_[slices[0] - step, slices, slices[-1] + step]
    borders = ((padded[1:] + padded[:-1]) / 2 - levels[0]) / step - shift[0]
    planes, own = np.floor(borders + 1e-3).astype(int) + 1, _nearest(slices, levels)
    offsets = np.ceil(corners[:, 1:] - shift[1:] - 0.5).astype(int)
    starts, stops = np.c_[planes[own], offsets], np.c_[planes[own + 1], offsets + base.shape[1:]]
    low = starts.min(axis=0)
    shape = np.maximum(stops.max(axis=0) - low, 1)
    return Slabs(
        Grid.regular(shape, base.spacing, base.to_world(low + shift), base.direction),
        [tuple(map(slice, start, stop)) for start, stop in zip(starts - low, stops - low, strict=True)],
    )
