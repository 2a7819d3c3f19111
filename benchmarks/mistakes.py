"""Simulated mistakes in a mask, and the one line with which a user points at each. Needs no data."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline
from skimage.morphology import skeletonize

from benchmarks.strokes import largest_error
from volseg.grid import bounding_box
from volseg.segment.geodesic import Metric

SHARE = 0.15


def _first(candidates: np.ndarray, order: np.ndarray, count: int, shape: tuple) -> np.ndarray:
    chosen = np.zeros(shape, bool)
    chosen[tuple(candidates[np.argsort(order, kind="stable")[:count]].T)] = True
    return chosen


def cap(
    mask: np.ndarray,
    spacing: np.ndarray,
    random: np.random.Generator,
    share: float = SHARE,
    bite: bool = False,
) -> np.ndarray:
    """The largest piece of what a plane cuts off the object at a random slant, or a ball bites out of it."""
    voxels = np.argwhere(mask)
    order = (points := voxels * spacing) @ random.normal(size=3)
    if bite:
        tip = points[order.argmin()]
        order = np.linalg.norm(points - tip - random.uniform(0, 0.7) * (tip - points.mean(axis=0)), axis=1)
    cut = _first(voxels, order, int(share * len(voxels)), mask.shape)
    box = bounding_box(cut)
    pieces, _ = ndimage.label(cut[box], np.ones((3, 3, 3)))
    cut[box] = pieces == np.bincount(pieces[pieces > 0]).argmax()
    return cut


def leak(
    mask: np.ndarray,
    free: np.ndarray,
    spacing: np.ndarray,
    random: np.random.Generator,
    image: np.ndarray | None = None,
    share: float = SHARE,
) -> np.ndarray:
    """`free` voxels around a point of the outline: a ball, or given the image, a flood along its tissues."""
    voxels = np.argwhere(mask)
    count, axes = int(share * len(voxels)), np.array(mask.shape) > 1
    reach = np.ceil(1.5 * (count * spacing[axes].prod()) ** (1 / axes.sum()) / spacing).astype(int)
    while True:
        start = voxels[(voxels * spacing @ random.normal(size=3)).argmax()]
        box = tuple(slice(max(0, at - extra), at + extra + 1) for at, extra in zip(start, reach, strict=True))
        if free[box].sum() > 2 * count:
            break
        reach += 1
    corner, features = [part.start for part in box], 1e3 * ~free[box][None] * np.float32(1)
    features[(0, *start - corner)] = 0
    if image is not None:
        smooth = ndimage.gaussian_filter(image[box].astype(np.float32), spacing.min() / spacing)
        features = np.concatenate([features, [smooth / smooth.std() * (reach * spacing).max() / 2]])
    starts = np.full(features.shape[1:], np.inf)
    starts[tuple(start - corner)] = 0
    distance = Metric(features, spacing).distance_from(starts)
    return _first(np.argwhere(free[box]) + corner, distance[free[box]], count, mask.shape)


def _core(error: np.ndarray, spacing: np.ndarray, share: float) -> np.ndarray:
    depth = ndimage.distance_transform_edt(np.pad(error, 1), spacing)[1:-1, 1:-1]
    return depth > share * depth.max()


def straight_line(error: np.ndarray, spacing: np.ndarray, axis: int = 0) -> np.ndarray:
    """Indices (n, 3) of a straight line well inside the error, on the slice where that is largest."""
    index = np.moveaxis(error, axis, 0).sum(axis=(1, 2)).argmax()
    core = _core(error.take(index, axis), np.delete(spacing, axis), 0.4)
    points, random = np.argwhere(core), np.random.default_rng(0)
    lines = (
        np.linspace(a, b, np.abs(a - b).max() + 1).round().astype(int)
        for a, b in points[random.integers(len(points), size=(60, 2))]
    )
    line = max((line for line in lines if core[tuple(line.T)].all()), key=len, default=points[:1])
    return np.insert(line, axis, index, axis=1)


def line_along(error: np.ndarray, spacing: np.ndarray, index: tuple) -> np.ndarray:
    """Indices (n, 3) of one line along the error at `index`, on whichever of its slices shows most of it."""
    views = []
    for axis in range(3):
        pieces, _ = ndimage.label(error.take(index[axis], axis))
        views.append(pieces == pieces[tuple(np.delete(index, axis))])
    axis = int(np.argmax([view.sum() / step for view, step in zip(views, spacing, strict=True)]))
    core = _core(views[axis], np.delete(spacing, axis), 0.5)
    lines, _ = ndimage.label(skeletonize(core), np.ones((3, 3)))
    line = np.argwhere(lines == np.bincount(lines[lines > 0]).argmax())
    return np.insert(line, axis, index[axis], axis=1)


def next_line(truth: np.ndarray, labels: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, int]:
    """A line along the largest error, and its true value."""
    box = bounding_box(truth | labels)
    truth, labels = truth[box], labels[box]
    index = largest_error(truth, labels, spacing)
    line = line_along((truth == truth[index]) & (labels != truth), spacing, index)
    return line + [part.start for part in box], int(truth[index])


def another_visit(
    image: np.ndarray,
    truth: np.ndarray,
    spacing: np.ndarray,
    random: np.random.Generator,
    most_mm: float = 15,
    growth: float = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scan bent by up to `most_mm`, with new contrast, shading and noise; its labels; and the motion.

    With `growth`, the objects also swell and shrink from place to place, typically by that many voxels,
    while the tissue a few voxels away stays. No smooth motion explains that.
    """
    shape = np.array(truth.shape)

    def smooth_field(knot_mm: float) -> np.ndarray:
        field = random.normal(size=np.ceil(shape * spacing / knot_mm).astype(int) + 1)
        for axis, size in enumerate(shape):
            knots = np.arange(field.shape[axis]) * knot_mm
            field = CubicSpline(knots, field, axis, "natural")(np.arange(size) * spacing[axis])
        return field.astype(np.float32)

    shifts = np.stack([smooth_field(60) for _ in range(3)])
    shifts *= most_mm / np.linalg.norm(shifts[:, truth > 0], axis=0).max()
    shifts *= most_mm / np.maximum(np.linalg.norm(shifts, axis=0), most_mm)
    places = np.indices(shape, np.float32) + shifts / spacing.astype(np.float32)[:, None, None, None]

    def bent(array: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(array.astype(np.float32), places, order=1, mode="nearest")

    if growth:
        side = spacing.prod() ** (1 / 3)
        blurred = ndimage.gaussian_filter((truth > 0).astype(np.float32), 3 * side / spacing)
        normals = np.array(np.gradient(blurred, *spacing)) * (3 * side * np.sqrt(2 * np.pi))
        swelling = growth * side * smooth_field(12 * side)
        places += np.stack(
            [bent(swelling * normal) / step for normal, step in zip(normals, spacing, strict=True)]
        )
    shares = np.stack([bent(truth == value) for value in range(truth.max() + 1)])
    low, high = np.quantile(image, [0.005, 0.995])
    scan = np.clip((bent(image) - low) / (high - low), 0, None) ** random.choice([0.7, 1.4])
    spread = scan[ndimage.maximum_filter(shares[0] < 0.5, 5)].std()
    scan += np.tensordot(random.uniform(-0.3, 0.3, len(shares)) * spread, shares, 1)
    scan += spread * (0.1 * smooth_field(120) + 0.15 * random.normal(size=shape))
    return (1000 * scan).astype(np.float32), shares.argmax(axis=0).astype(np.uint8), places
