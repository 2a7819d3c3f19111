"""The tools that work on the labels themselves. Each gives the labels that it wants, and changes nothing.

`value` is the label to work on, or `None` for all. No tool takes voxels from another label.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import widened
from volseg.labels.clean import clean_labels
from volseg.seeds import Seeds
from volseg.viewer.windowing import shown_voxels
from volseg.volume import LabelMap, Volume

_CLICK_REACH = 3  # Voxels. The surface that is clicked is smoothed and simplified.
_LASSO_PIXELS = 1024


def _placed(labels: LabelMap, value: int, mask: np.ndarray) -> np.ndarray:
    """The labels with `value` in the free voxels of `mask`, and nowhere else."""
    array = labels.array.astype(np.uint16)
    array[array == value] = 0
    array[mask & (array == 0)] = value
    return array


def _require_voxels(labels: LabelMap, value: int | None) -> None:
    if not (labels.array if value is None else labels.array == value).any():
        name = "anything" if value is None else labels.name_of(value)
        raise InputError(f"No voxel is labelled as {name} yet. Paint strokes, or use Threshold.")


def clean(labels: LabelMap, value: int | None, **step: Any) -> np.ndarray:
    """One step of `clean_labels`."""
    _require_voxels(labels, value)
    return clean_labels(labels, only=value, **step).array


def pick_piece(labels: LabelMap, voxel: np.ndarray, keep: bool) -> np.ndarray:
    """Remove the piece at or near `voxel`, or else the other pieces of its label."""
    centre = np.clip(voxel, 0, np.subtract(labels.grid.shape, 1)).tolist()
    box = widened(tuple(slice(at, at + 1) for at in centre), [_CLICK_REACH] * 3, labels.grid.shape)
    near = np.argwhere(labels.array[box]) + [along.start for along in box]
    if not len(near):
        raise InputError("Nothing is labelled there. Click on a piece.")
    point = near[np.square((near - voxel) * labels.grid.spacing).sum(axis=1).argmin()]
    return clean(labels, int(labels.array[tuple(point)]), **{"keep_at" if keep else "remove_at": point})


def threshold(
    labels: LabelMap, value: int, volume: Volume, channel: int, level: Any, strokes: Seeds | None
) -> np.ndarray:
    """Give `value` what `methods.threshold` finds; or give the strokes' labels what they pick of that."""
    from volseg import methods

    image = Volume(shown_voxels(volume, channel), volume.grid)
    found = methods.threshold(image, level, seeds=strokes).labels
    if not found.array.any():
        raise InputError("No voxel lies in this range. Widen it.")
    if strokes is None:
        return _placed(labels, value, found.array != 0)
    others = np.where(np.isin(labels.array, list(strokes.counts)), 0, labels.array)
    return np.where(others, others, found.array)


@dataclass(frozen=True)
class View:
    """A camera in the world. `angle` is its vertical field of view, in degrees."""

    position: tuple[float, float, float]
    focus: tuple[float, float, float]
    up: tuple[float, float, float]
    angle: float

    def project(self, points: np.ndarray) -> np.ndarray:
        """Right and up from the picture's middle, in halves of its height. Infinite, if behind."""
        ahead = np.subtract(self.focus, self.position)
        right = np.cross(ahead, self.up)
        axes = np.array([right, np.cross(right, ahead), ahead])
        local = (points - self.position) @ (axes / np.linalg.norm(axes, axis=1, keepdims=True)).T
        reach = local[:, 2:] * np.tan(np.radians(self.angle) / 2)
        return np.divide(local[:, :2], reach, out=np.full((len(points), 2), np.inf), where=reach > 0)


def cut_away(labels: LabelMap, value: int | None, view: View, lasso: np.ndarray) -> np.ndarray:
    """Remove what is seen within a closed line, in the units of `View.project`, right through the object."""
    import cv2

    _require_voxels(labels, value)
    low, scale = lasso.min(axis=0), (_LASSO_PIXELS - 3) / max(np.ptp(lasso, axis=0).max(), 1e-9)

    def pixels(places: np.ndarray) -> np.ndarray:
        return np.rint(((places - low) * scale + 1).clip(0, _LASSO_PIXELS - 1)).astype(np.int32)

    within = cv2.fillPoly(np.zeros((_LASSO_PIXELS,) * 2, np.uint8), [pixels(lasso)], 1).view(bool)
    array = labels.array.copy()
    for z, plane in enumerate(array):
        y, x = np.nonzero(plane if value is None else plane == value)
        across, up = pixels(view.project(labels.grid.to_world(np.column_stack([np.full(len(y), z), y, x])))).T
        plane[y, x] *= ~within[up, across]
    return array


def fill_between(
    labels: LabelMap, value: int, volume: Volume, outlines: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Fill `value` between the slices of the mask `outlines`. Also gives the slice to draw next."""
    from volseg.segment.outlines import fill_slices

    try:
        result = fill_slices(volume, replace(labels, array=outlines))
    except InputError as error:
        raise InputError(
            f"Draw {labels.name_of(value)} whole on at least two slices with a gap between them, "
            "with the pen or the live-wire."
        ) from error
    return _placed(labels, value, result.labels.array != 0), result.details["next_slice"]
