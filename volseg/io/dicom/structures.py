"""Reads RT structure sets: each structure's contours, filled on the voxels of a scan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from volseg.errors import InputError
from volseg.grid import Grid, Source, bounding_box
from volseg.io.dicom.contours import fill_contours
from volseg.io.dicom.headers import quietly
from volseg.io.inputs import decoding
from volseg.io.layers import Piece, distinct_values, stack_layers
from volseg.io.stored import require_room
from volseg.labels.choice import chosen_values
from volseg.progress import checkpoint, note
from volseg.resample import move_labels
from volseg.volume import Colour, LabelMap

CONTOUR_DATA = 0x30060050

_SAME_PLANE_MM = 0.05
_ON_SLICE = 0.2  # Of the step between slices. Some programs round heights to a tenth of a millimetre.
_COARSER = 1.5  # Contours this many of the scan's steps apart were drawn on another scan.
_THICKEST_MM = 10.5  # Contours farther apart have empty slices between them.
_OWN_PIXELS, _OWN_PIXEL_MM = 512, (0.25, 1.0)  # Across a grid that has no scan to follow.
_FARTHEST_MM = 1e6


@dataclass(frozen=True)
class _Structure:
    """`contours` are its closed ones, in LPS mm (n, 3). `thickness` is that of their slices, if stated."""

    name: str
    colour: Colour | None
    frame_of_reference: str | None
    contours: list[np.ndarray]
    exclusive: bool
    thickness: float | None


def _points(contour: Any) -> np.ndarray:
    # pydicom would take a minute to make an object of each number in a large file.
    points = np.array(contour.get_item(CONTOUR_DATA).value.strip(b" \0").split(b"\\"), float).reshape(-1, 3)
    if not (np.abs(points) < _FARTHEST_MM).all() or len(points) < int(
        contour.get("NumberOfContourPoints") or 0
    ):
        raise ValueError("a contour's points are missing or not finite")
    return points


def _structure(entry: Any, drawn: Any) -> _Structure:
    closed = [
        each
        for each in drawn.get("ContourSequence") or []
        if "CLOSED" in each.get("ContourGeometricType", "CLOSED")
        and getattr(each.get_item(CONTOUR_DATA), "value", None)
    ]
    shades = np.array(drawn.get("ROIDisplayColor") or [], float).clip(0, 255).astype(int)
    return _Structure(
        str(entry.get("ROIName") or "").strip(),
        tuple(shades.tolist()) if shades.shape == (3,) else None,
        entry.get("ReferencedFrameOfReferenceUID") or None,
        list({points.tobytes(): points for points in map(_points, closed)}.values()),  # A copy is no hole.
        any("XOR" in each.get("ContourGeometricType", "") for each in closed),
        next(
            (abs(float(each.ContourSlabThickness)) for each in closed if each.get("ContourSlabThickness")),
            None,
        ),
    )


def _read_file(path: Path) -> tuple[dict[int, _Structure], set[str]]:
    """The structures by label value, and the UIDs of the series that they were drawn on."""
    dataset: Any = pydicom.dcmread(path, force=True)
    last = dataset.get_item(max(dataset.keys()))
    if "ROIContourSequence" not in dataset or (
        last.is_raw and last.length != 0xFFFFFFFF and len(last.value or b"") < last.length
    ):
        raise EOFError("it ends before its last contour")
    drawn = {int(each.ReferencedROINumber): each for each in dataset.ROIContourSequence}
    entries = dataset.StructureSetROISequence
    numbers = [int(entry.ROINumber) for entry in entries]
    structures = [
        _structure(entry, drawn.get(number, {})) for entry, number in zip(entries, numbers, strict=True)
    ]
    series = {
        each.get("SeriesInstanceUID")
        for frame in dataset.get("ReferencedFrameOfReferenceSequence") or []
        for study in frame.get("RTReferencedStudySequence") or []
        for each in study.get("RTReferencedSeriesSequence") or []
    }
    return dict(zip(distinct_values(numbers), structures, strict=True)), series - {None}


def _normal(contours: Sequence[np.ndarray]) -> np.ndarray:
    """That of the largest contour's plane."""
    areas = [np.cross(each - each[0], np.roll(each, -1, axis=0) - each[0]).sum(axis=0) for each in contours]
    normal = max([np.array([0, 0, 1e-9]), *areas], key=lambda area: area @ area)
    return normal / np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])


def _levels(heights: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ones among heights in mm, increasing, and which of them each height is."""
    ordered = np.sort(heights)
    levels = ordered[np.r_[True, np.diff(ordered) > _SAME_PLANE_MM]]
    return levels, np.searchsorted(levels, heights, side="right") - 1


def _usual_gap(levels: np.ndarray) -> float | None:
    gaps = np.diff(levels)
    gaps = gaps[gaps < _THICKEST_MM]
    return float(np.quantile(gaps, 0.5, method="lower")) if gaps.size else None


def _own_grid(structures: Sequence[_Structure], name: Path) -> Grid:
    """A fine grid around the structures, with a slice in each plane of the first."""
    normal = _normal(structures[0].contours)
    across = np.eye(3)[int(abs(normal[0]) > 0.9)]
    down = np.cross(normal, across) / np.linalg.norm(np.cross(normal, across))
    axes = np.column_stack([np.cross(down, normal), down, normal])
    contours = [points @ axes for each in structures for points in each.contours]
    flat = [points[:, 2].mean() for points in contours if np.ptp(points[:, 2]) < 10 * _SAME_PLANE_MM]
    levels = _levels(flat or [contours[0][0, 2]])[0]
    step = structures[0].thickness or _usual_gap(levels) or 1.0
    step = np.ptp(levels) / round(np.ptp(levels) / step) if np.ptp(levels) >= step else step
    low, high = (extreme(np.concatenate(contours), axis=0) for extreme in (np.min, np.max))
    steps = np.r_[[np.clip((high - low)[:2].max() / _OWN_PIXELS, *_OWN_PIXEL_MM)] * 2, step]
    low = np.r_[low[:2] - steps[:2] / 2, levels[0] - step * (1 + round((levels[0] - low[2]) / step))]
    shape = np.rint((high - low) / steps + 2).astype(int)[::-1]
    require_room(name, shape, 2)
    return Grid.regular(shape, steps[::-1], axes @ low, axes)


def _slice_axis(indices: Sequence[np.ndarray]) -> int | None:
    """The array axis across which all contours are flat, if there is one."""
    spreads = np.max([np.ptp(points, axis=0) for points in indices], axis=0)
    return int(spreads.argmin()) if spreads.min() < _ON_SLICE else None


def _planes_filled(
    levels: np.ndarray, grid: Grid, axis: int, thickness: float | None, is_own_scan: bool
) -> np.ndarray:
    """Which of the contours' `levels` (mm from the first plane) each of the grid's planes takes, or -1."""
    step, positions = grid.spacing[axis], grid.source.slice_positions
    planes = slices = step * np.arange(grid.shape[axis])
    if positions is not None and axis == 0:  # An uneven scan has more planes than slices.
        slices = np.sort(step * grid.to_index(positions)[:, 0])

    def nearest(among: np.ndarray, heights: np.ndarray) -> np.ndarray:
        return np.searchsorted((among[1:] + among[:-1]) / 2, heights - 1e-3)

    within = levels[(levels > slices[0] - step) & (levels < slices[-1] + step)]
    on_slices = (np.abs(slices[nearest(slices, within)] - within) < _ON_SLICE * step).all()
    thickness = thickness or (_usual_gap(levels) if len(levels) > 2 or not on_slices else None) or step
    if on_slices and (is_own_scan or thickness < _COARSER * np.diff(slices).max(initial=step)):
        planes, thickness = slices[nearest(slices, planes)], 2 * _ON_SLICE * step
    taken = nearest(levels, planes)
    offsets, gaps = planes - 1e-3 - levels[taken], np.diff(levels, prepend=-np.inf, append=np.inf)
    between = gaps[taken + (offsets > 0)] < _COARSER * thickness
    taken[~between & (np.abs(offsets) > thickness / 2)] = -1
    if (taken < 0).all() and within.size:  # It is thinner than a slice, and lies between two.
        middle = np.median(within, keepdims=True)
        taken[nearest(planes, middle)] = nearest(levels, middle)
    return taken


def _pieces(structure: _Structure, grid: Grid, is_own_scan: bool, path: Path) -> Iterator[Piece]:
    indices = list(map(grid.to_index, structure.contours))
    if (axis := _slice_axis(indices)) is None:
        yield from _resampled(structure, grid, path)
        return
    levels, level_of = _levels([grid.spacing[axis] * points[:, axis].mean() for points in indices])
    contours = defaultdict(list)
    for level, points in zip(level_of, indices, strict=True):
        contours[level].append(np.delete(points, axis, axis=1))
    taken = _planes_filled(levels, grid, axis, structure.thickness, is_own_scan)
    for level in np.unique(taken[taken >= 0]):
        mask = fill_contours(contours[level], np.delete(grid.shape, axis).tolist(), structure.exclusive)
        if box := bounding_box(mask := np.expand_dims(mask, axis)):
            planes = np.flatnonzero(taken == level)
            yield (*box[:axis], slice(planes[0], planes[-1] + 1), *box[axis + 1 :]), mask[box].copy()


def _resampled(structure: _Structure, grid: Grid, path: Path) -> Iterator[Piece]:
    """A structure that was drawn on slices at an angle to the grid's."""
    own = _own_grid([structure], path)
    if _slice_axis(list(map(own.to_index, structure.contours))) is None:
        raise InputError(
            f"The contours of {structure.name} in {path} are not in parallel planes. "
            "Choose the other structures with --label, or export it as a DICOM SEG."
        )
    (drawn,) = stack_layers([(1, list(_pieces(structure, own, False, path)))], own, {}, {})
    if box := bounding_box(moved := move_labels(drawn, grid)[0]):
        yield box, moved[box] != 0


def _reaches_beyond(structure: _Structure, grid: Grid) -> bool:
    indices = grid.to_index(np.concatenate(structure.contours))
    return bool((indices < -1 + _ON_SLICE).any() or (indices > np.array(grid.shape) - _ON_SLICE).any())


def _grid_for(drawn: Sequence[_Structure], scan: Grid | None, path: Path) -> Grid:
    frames = {each.frame_of_reference for each in drawn} - {None}
    if len(frames) > 1:
        raise InputError(
            f"The structures of {path} belong to several scans. Choose those of one with --label."
        )
    source = Source(path.absolute(), frame_of_reference=next(iter(frames), None))
    if scan is None:
        grid = _own_grid(drawn, path)
        note(f"{path} holds contours, filled here on a fine grid. With --image, they take the scan's voxels.")
        return grid.with_source(source)
    if not scan.source.placed:
        raise InputError(
            f"The image states no position, so the contours of {path} cannot be put on it. "
            "Give the DICOM series."
        )
    return scan.with_source(source)


def read(path: Path, grid: Grid | None, only: Sequence[str | int] = ()) -> list[LabelMap]:
    """The structures, or `only` some, as layers on the scan's `grid` or else on a fine one of their own."""
    with quietly(), decoding(path, "an RT structure set"):
        structures, series = _read_file(path)
    if only:
        names = {value: each.name for value, each in structures.items()}
        structures = {value: structures[value] for value in sorted(chosen_values(names, only, path))}
    drawn = {value: each for value, each in structures.items() if each.contours}
    if empty := ", ".join(each.name for each in structures.values() if not each.contours):
        if not drawn:
            raise InputError(
                f"In {path}, these are points, lines or empty: {empty}. Give one with closed contours."
            )
        note(f"In {path}, these are points, lines or empty, and have no voxels: {empty}.")
    if not drawn:
        raise InputError(f"{path} holds no structures. Export it again.")
    own = _grid_for(list(drawn.values()), grid, path)
    scan = grid or own

    def filled() -> Iterator[tuple[int, list[Piece]]]:
        for value, each in drawn.items():
            checkpoint()
            yield value, list(_pieces(each, scan, scan.source.series_uid in series, path))

    layers = stack_layers(
        filled(),
        own,
        {value: each.name for value, each in structures.items() if each.name},
        {value: each.colour for value, each in structures.items() if each.colour},
    )
    if beyond := ", ".join(each.name for each in drawn.values() if _reaches_beyond(each, scan)):
        if not layers[0].array.any():
            raise InputError(
                f"The structures of {path} lie outside {scan}. Give the scan that they were drawn on."
            )
        note(f"These structures of {path} reach beyond the image, and are cut off there: {beyond}.")
    return layers
