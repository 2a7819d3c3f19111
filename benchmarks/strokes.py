"""Simulated users: seeds drawn from a true labelling in several habits, and corrections to a result.

Objects are 1..K in `truth`; the seeds mark the background as K + 1. Needs no data.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from volseg.grid import bounding_box


def _distance_to(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask, sampling=spacing)


def _depth(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return _distance_to(np.pad(~mask, 1, constant_values=True), spacing)[(slice(1, -1),) * mask.ndim]


@dataclass
class Slice:
    """One slice on which a user marks one object."""

    inside: np.ndarray
    free: np.ndarray
    spacing: np.ndarray
    random: np.random.Generator

    @property
    def radius(self) -> float:
        return float(np.sqrt(self.inside.sum() * self.spacing.prod() / np.pi))

    def wobble(self) -> np.ndarray:
        """A smooth random field from 0 to 1."""
        noise = self.random.standard_normal(self.inside.shape)
        smooth = ndimage.gaussian_filter(noise, np.minimum(self.radius / 2, 20) / self.spacing, mode="wrap")
        return 0.5 + 0.5 * np.tanh(smooth / smooth.std())

    def centre_line(self) -> np.ndarray:
        depth = _depth(self.inside, self.spacing)
        return skeletonize(depth > 0.3 * depth.max()) | (depth == depth.max())

    def loop(self, gap: float = 1.0) -> np.ndarray:
        """A hand-drawn loop, `gap` times as far out as usual."""
        usual = 2.5 * self.spacing.min() + min(0.6 * self.radius, 15.0) * self.wobble()
        enclosed = _distance_to(self.inside, self.spacing) <= gap * usual
        enclosed = ndimage.binary_fill_holes(enclosed)
        return ndimage.binary_dilation(enclosed) & ~enclosed & self.free

    def clicks(self, line: np.ndarray, count: int) -> np.ndarray:
        """`count` dots spread along a line."""
        points, dots = np.argwhere(line), np.zeros_like(line)
        gaps = self.random.random(len(points)) + 1e9
        for _ in range(min(count, len(points))):
            chosen = points[gaps.argmax()]
            dots[tuple(chosen)] = True
            gaps = np.minimum(gaps, np.linalg.norm((points - chosen) * self.spacing, axis=1))
        return dots

    def thick(self, line: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        return (_distance_to(line, self.spacing) <= max(2 * self.spacing.min(), self.radius / 8)) & allowed

    def slipped(self, line: np.ndarray, own_side: np.ndarray) -> np.ndarray:
        """A line with a tail that runs up to two voxels over the edge of `own_side`."""
        if not line.any():
            return line
        over = np.argwhere(ndimage.binary_dilation(own_side, iterations=2) & ~own_side)
        marked = np.argwhere(line)
        start = marked[self.random.integers(len(marked))]
        away = np.linalg.norm(over - start, axis=1)
        end = over[np.abs(away - away.min() - 1).argmin()]
        tail = np.zeros_like(line)
        tail[tuple(np.linspace(start, end, 2 * int(away.min()) + 4).round().astype(int).T)] = True
        return line | tail


Drawing = Callable[[Slice], tuple[np.ndarray, np.ndarray]]
Planes = Callable[[np.ndarray], Iterator[tuple[int, int]]]


def _three_largest(mask: np.ndarray) -> Iterator[tuple[int, int]]:
    for axis in range(3):
        yield axis, int(np.moveaxis(mask, axis, 0).sum(axis=(1, 2)).argmax())


def _largest(mask: np.ndarray) -> Iterator[tuple[int, int]]:
    yield next(_three_largest(mask))


def _every_tenth(mask: np.ndarray) -> Iterator[tuple[int, int]]:
    areas = mask.sum(axis=(1, 2))
    return ((0, int(z)) for z in np.flatnonzero(areas) if (z - areas.argmax()) % 10 == 0)


def _line_and_loop(gap: float) -> Drawing:
    return lambda s: (s.centre_line(), s.loop(gap))


HABITS: dict[str, tuple[Planes, Drawing]] = {
    "usual": (_three_largest, _line_and_loop(1.0)),
    "a few clicks": (_three_largest, lambda s: (s.clicks(s.centre_line(), 3), s.clicks(s.loop(), 6))),
    "thick brush": (
        _three_largest,
        lambda s: (s.thick(s.centre_line(), s.inside), s.thick(s.loop(), s.free)),
    ),
    "one slice": (_largest, _line_and_loop(1.0)),
    "every tenth slice": (_every_tenth, _line_and_loop(1.0)),
    "open scribbles": (_three_largest, lambda s: (s.centre_line(), s.loop(1.5) & (s.wobble() > 0.6))),
    "close loops": (_three_largest, _line_and_loop(0.4)),
    "far loops": (_three_largest, _line_and_loop(2.5)),
    "slips": (
        _three_largest,
        lambda s: (s.slipped(s.centre_line(), s.inside), s.slipped(s.loop(), ~s.inside)),
    ),
}


def draw_seeds(truth: np.ndarray, spacing: np.ndarray, habit: str, random_seed: int = 0) -> np.ndarray:
    planes, drawing = HABITS[habit]
    random = np.random.default_rng(random_seed)
    seeds, background = np.zeros_like(truth), truth.max() + 1
    for value in range(1, background):
        for axis, position in planes(truth == value):
            labels, marks = (np.moveaxis(array, axis, 0)[position] for array in (truth, seeds))
            inside, outside = drawing(Slice(labels == value, labels == 0, np.delete(spacing, axis), random))
            marks[outside], marks[inside] = background, value
    return seeds


def mark_at(
    seeds: np.ndarray, truth: np.ndarray, result: np.ndarray, spacing: np.ndarray, index: tuple
) -> None:
    """Look at the three slices through `index`, and draw a line along the error there in each.

    Where the result is right at `index`, the user confirms it with a dot.
    """
    true_value = truth[index]
    value = true_value or truth.max() + 1
    seeds[index] = value
    if result[index] == true_value:
        return
    for axis in range(3):
        labels, found, marks = (np.moveaxis(array, axis, 0)[index[axis]] for array in (truth, result, seeds))
        pieces, _ = ndimage.label((labels == true_value) & (found != true_value))
        error = pieces == pieces[tuple(np.delete(index, axis))]
        depth = _depth(error, np.delete(spacing, axis))
        marks[skeletonize(depth > 0.5 * depth.max())] = value


def largest_error(truth: np.ndarray, result: np.ndarray, spacing: np.ndarray) -> tuple:
    """The index of the voxel that lies deepest inside an error."""
    wrong = truth != result
    box = bounding_box(wrong)
    depth = _depth(wrong[box], spacing)
    # Among equally deep voxels, as on a thin error, take the one with the most error around it.
    depth += 1e-3 * ndimage.uniform_filter(depth, 5)
    return tuple(
        int(part.start + at)
        for part, at in zip(box, np.unravel_index(depth.argmax(), depth.shape), strict=True)
    )
