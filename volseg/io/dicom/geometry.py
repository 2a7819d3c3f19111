"""Where DICOM slices are, and the regular grid that keeps each in its place."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.dicom.headers import Frame
from volseg.io.stored import require_room
from volseg.parallel import map_threads
from volseg.progress import note
from volseg.resample import MAX_SKEW

# Headers round positions, so being in place is relative: a share of the gap between slices, or of a pixel.
OFF_PLANE_GAPS = 0.05
OFF_CENTRE_PIXELS = 0.1
_MAX_REFINEMENT = 8
_FEW_PLANES = 256  # Up to this many planes cost little; a longer scan may only double.
_MAX_WIDENING = 16


def why_unplaced(frame: Frame) -> str | None:
    """The end of a sentence that starts with the file's name; `None` if the frame has a place."""
    if frame.is_typed("MOSAIC"):
        return "is a Siemens mosaic, with many slices tiled in one image. Convert it with dcm2niix."
    cosines, steps = frame.numbers("ImageOrientationPatient", 6), frame.numbers("PixelSpacing", 2)
    if (
        cosines is None
        or steps is None
        or steps.min() <= 0
        or frame.numbers("ImagePositionPatient", 3) is None
    ):
        return (
            "has no geometry: its position, orientation or pixel spacing is missing. "
            "Export the scan again, or give --spacing to stack its images as stored."
        )
    row, column = cosines[:3], cosines[3:]
    if max(abs(row @ row - 1), abs(column @ column - 1), abs(row @ column)) > MAX_SKEW:
        return "has rows and columns that are not perpendicular unit vectors. Export the scan again."
    return None


@lru_cache(maxsize=64)
def _axes(cosines: tuple[float, ...]) -> np.ndarray:
    axes = np.column_stack([cosines[:3], cosines[3:], np.cross(cosines[:3], cosines[3:])])
    return axes / np.linalg.norm(axes, axis=0)


def plane_axes(frame: Frame) -> np.ndarray:
    """Columns are the world directions along a row, down a column, and of the normal."""
    return _axes(frame.get("ImageOrientationPatient"))


def positions(frames: list[Frame]) -> np.ndarray:
    """The world position (n, 3) of each frame's first pixel."""
    return np.array([frame.get("ImagePositionPatient") for frame in frames], float)


def heights(frames: list[Frame]) -> np.ndarray:
    """The position of each of some parallel frames along their normal."""
    return positions(frames) @ plane_axes(frames[0])[:, 2]


def frame_grid(frame: Frame, step: float, depth: int = 1) -> Grid:
    """The grid that starts with the frame's own pixels, and goes on along its normal."""
    spacing = (step, *frame.get("PixelSpacing"))
    return Grid.regular(
        (depth, *frame.shape[:2]), spacing, frame.get("ImagePositionPatient"), plane_axes(frame)
    )


def _misfit(levels: np.ndarray, steps: int) -> float:
    """How far the worst slice is from `steps` + 1 even planes, as a share of the gap to its neighbour."""
    planes = (levels - levels[0]) / (levels[-1] - levels[0]) * steps
    gaps = np.diff(planes)
    nearest_gaps = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])
    return float((np.abs(planes - np.rint(planes)) / nearest_gaps).max())


def is_even(levels: np.ndarray) -> bool:
    """Whether increasing `levels` are equally far apart, but for rounding."""
    return len(levels) < 3 or _misfit(levels, len(levels) - 1) <= OFF_PLANE_GAPS


def _step_count(levels: np.ndarray) -> int:
    """The fewest even steps that put a plane on every slice, or else those that come closest."""
    fewest = len(levels) - 1
    if is_even(levels):
        return fewest
    usual_gap = np.quantile(np.diff(levels), 0.75, method="lower")
    usual = np.clip(round((levels[-1] - levels[0]) / usual_gap), fewest, _MAX_REFINEMENT * fewest)
    counts = np.arange(fewest, max(2 * usual, min(_MAX_REFINEMENT * usual, _FEW_PLANES)) + 1)
    return int(counts[np.argmin([max(_misfit(levels, count), OFF_PLANE_GAPS) for count in counts])])


def even_step(levels: np.ndarray) -> float:
    """The step of the even planes that best hold slices at two or more increasing `levels`."""
    return float(levels[-1] - levels[0]) / _step_count(levels)


@dataclass(frozen=True)
class Layout:
    """`corners` (n, 3) is the fractional index in `grid` of each slice's first pixel."""

    grid: Grid
    corners: np.ndarray


def refuse_varying_pixels(frames: list[Frame]) -> None:
    """Refuse, naming the odd file, frames whose pixel spacings differ."""
    steps = np.array([frame.get("PixelSpacing") for frame in frames], float)
    usual = np.median(steps, axis=0)
    drift = (np.abs(steps / usual - 1) * frames[0].shape[:2]).max(axis=1)
    if drift.max() > OFF_CENTRE_PIXELS:
        raise InputError(
            f"{frames[drift.argmax()].file} has a pixel spacing of {steps[drift.argmax()].tolist()} mm, "
            f"where its series has {usual.tolist()}. Remove the odd slices, or export it again."
        )


def lay_out(frames: list[Frame]) -> Layout:
    """A perpendicular grid that holds all of `frames`, which are in order along their normal."""
    refuse_varying_pixels(frames)
    levels = heights(frames)
    if len(frames) == 1:
        return Layout(frame_grid(frames[0], abs(frames[0].number("SliceThickness")) or 1.0), np.zeros((1, 3)))
    steps = _step_count(levels)
    own = frame_grid(frames[0], (levels[-1] - levels[0]) / steps, steps + 1)
    corners = own.to_index(positions(frames))
    if steps + 1 == len(frames) and is_even(levels):
        corners[:, 0] = np.arange(len(frames))
    if np.abs(corners[:, 1:]).max() <= OFF_CENTRE_PIXELS:
        corners[:, 1:] = 0
    corners = corners.round(3)
    first, last = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
    shape = (last - first + (1, *own.shape[1:])).astype(int)
    if math.prod(shape[1:].tolist()) > _MAX_WIDENING * math.prod(own.shape[1:]):
        far = frames[np.abs(corners[:, 1:]).max(axis=1).argmax()]
        raise InputError(f"{far.file} lies far to the side of its series. Remove it, or export it again.")
    return Layout(Grid.regular(shape, own.spacing, own.to_world(first), own.direction), corners - first)


def report_resampling(frames: list[Frame], layout: Layout) -> None:
    """Note a tilt or an uneven spacing that `layout` makes up for."""
    travel = (layout.corners[-1] - layout.corners[0]) * layout.grid.spacing
    if layout.corners[:, 1:].any():
        tilt = math.degrees(math.atan2(math.hypot(*travel[1:]), travel[0]))
        note(
            f"The slices are shifted against each other, as by a gantry tilt of {tilt:.1f} degrees. "
            "They were resampled to their true positions."
        )
    if not is_even(levels := heights(frames)):
        gaps = np.diff(levels)
        before, after = (frames[gaps.argmax() + side].file.path.name for side in (0, 1))
        note(
            f"The slice spacing is uneven, or slices are missing: gaps run from {gaps.min():.3g} to "
            f"{gaps.max():.3g} mm, the widest at {levels[gaps.argmax()]:.1f} mm, between {before} and "
            f"{after}. The scan was resampled to true positions, every {layout.grid.spacing[0]:.3g} mm."
        )


def _shifted_rows(plane: np.ndarray, share: float) -> np.ndarray:
    """`plane` moved down by a `share` of a row, and one row longer for it.

    Cubic, which blurs edges less than linear, but held between the two nearest values.
    """
    if share == 0:
        return plane
    padded = np.pad(plane, [(2, 2)] + [(0, 0)] * (plane.ndim - 1), mode="edge")
    far_above, above, below, far_below = (padded[start : start + len(plane) + 1] for start in range(4))
    bend = share * (far_above - 2 * above + below) + (1 - share) * (above - 2 * below + far_below)
    cubic = share * above + (1 - share) * below - share * (1 - share) / 2 * bend
    return cubic.clip(np.minimum(above, below), np.maximum(above, below))


def resample_slices(slices: np.ndarray, layout: Layout, name: object) -> np.ndarray:
    """The voxels of `layout.grid`. Corners that no slice covers take the scan's lowest value."""
    shape, levels = (*layout.grid.shape, *slices.shape[3:]), layout.corners[:, 0]
    if shape == slices.shape and np.array_equal(levels, np.arange(len(slices))):
        return slices
    require_room(name, shape, slices.itemsize)
    volume, lowest = np.empty(shape, slices.dtype), np.fmin.reduce(slices, axis=None)
    real = np.result_type(slices.dtype, np.float32)

    def placed(index: int) -> np.ndarray:
        (top, down), (left, across) = (divmod(float(offset), 1) for offset in layout.corners[index, 1:])
        moved = _shifted_rows(
            _shifted_rows(slices[index].astype(real), down).swapaxes(0, 1), across
        ).swapaxes(0, 1)
        plane = np.full(shape[1:], lowest, real)
        plane[int(top) : int(top) + moved.shape[0], int(left) : int(left) + moved.shape[1]] = moved
        return plane

    def fill_from(index: int) -> None:
        last = index + 1 == len(slices)
        lower, upper = placed(index), None
        for z in range(math.ceil(levels[index]), len(volume) if last else math.ceil(levels[index + 1])):
            plane = lower
            if z > levels[index]:
                upper = placed(index + 1) if upper is None else upper
                plane = lower + float((z - levels[index]) / (levels[index + 1] - levels[index])) * (
                    upper - lower
                )
            volume[z] = plane if volume.dtype.kind == "f" else np.rint(plane)

    map_threads(fill_from, range(len(slices)))
    return volume
