"""Points and boxes as people type them: voxels x first, or LPS millimetres if they end in "mm"."""

import re
from itertools import product
from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box, widened
from volseg.io.atomic import PathLike
from volseg.io.labels import read_labels
from volseg.volume import LabelMap


def _points(text: str, count: int, grid: Grid, form: str) -> tuple[np.ndarray, bool]:
    """`count` rows of x, y and z, and whether they are in millimetres."""
    bare, in_mm = re.subn(r"(?i)mm\s*$", "", text.replace("\N{MINUS SIGN}", "-"))
    try:
        values = np.array(re.findall(r"[^\s,;()\[\]]+", bare), float).reshape(count, -1)
    except ValueError:
        values = np.empty((count, 0))
    if grid.is_picture and values.shape[1] == 2:
        values = np.column_stack([values, [grid.origin[2] if in_mm else 0] * count])
    if values.shape[1] != 3 or not (np.abs(values) < 1e9).all():
        raise InputError(f'"{text}" is not {form}, in voxels or followed by "mm".')
    return values, bool(in_mm)


def parse_point(text: str, grid: Grid) -> np.ndarray:
    """The array index (z, y, x) of "X,Y,Z"."""
    (point,), in_mm = _points(text, 1, grid, "a point X,Y,Z")
    return grid.to_index(point) if in_mm else point[::-1]


def _box_around(labels: LabelMap) -> Box | None:
    if not labels.is_lazy:
        return bounding_box(labels.array)
    from volseg.surface.extents import label_extents

    by_axis = zip(*(extent.box for extent in label_extents(labels.voxels).values()), strict=True)
    return tuple(slice(min(a.start for a in parts), max(a.stop for a in parts)) for parts in by_axis) or None


def parse_box(crop: PathLike | None, grid: Grid, margin: float | None = None) -> Box | None:
    """The box between two corners, both included, or around a file's labels; with a margin in mm."""
    if crop is None:
        if margin is not None:
            raise InputError("--margin applies only with --crop. Add that, or leave it out.")
        return None
    if margin is not None and not 0 <= margin < np.inf:
        raise InputError(f"--margin must be a positive number of millimetres, not {margin}.")
    if Path(crop).exists():
        if (box := _box_around(read_labels(crop, grid))) is None:
            raise InputError(f"{crop} holds no label to crop to. Give two corners instead.")
    else:
        corners, in_mm = _points(str(crop), 2, grid, "a label file, nor two corners X0,Y0,Z0,X1,Y1,Z1")
        if not in_mm and (corners[1] < corners[0]).any():
            raise InputError(
                "The box ends before it starts. Give its lowest and highest corners, not its size."
            )
        indices = grid.to_index(list(product(*corners.T))) if in_mm else corners[:, ::-1]
        low, high = np.rint([indices.min(axis=0), indices.max(axis=0)]).astype(int)
        if (high < 0).any() or (low >= grid.shape).any():
            raise InputError(f"The box lies outside the image, which has {grid}. Give it x first.")
        box = tuple(map(slice, low.tolist(), (high + 1).tolist()))
    return widened(box, (margin or 0) / grid.spacing, grid.shape)
