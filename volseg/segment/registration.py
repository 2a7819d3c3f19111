"""Where each point of one scan lies in another: the motion of least bending that makes them look alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box, box_shape, transform_points, widened
from volseg.parallel import map_ranges
from volseg.progress import checkpoint
from volseg.segment.alignment import coarse, edge_directions, gradient
from volseg.volume import Volume


@dataclass(frozen=True)
class RegistrationOptions:
    """The constants of deforming. Each one's unit stands first in its comment."""

    margin: float = 0.4  # Shares of the labels' longest side, around them, that deform too.
    # The cells and the steps of each round. The contrasts are matched anew before each.
    rounds: tuple[tuple[int, int], ...] = (
        (2_000, 6),
        (12_000, 6),
        (12_000, 4),
        (80_000, 4),
        (80_000, 3),
        (500_000, 2),
        (500_000, 2),
    )
    bins: int = 32  # Bins of intensity, in the map between the contrasts.
    rough_rounds: int = 3  # Rounds in which the overlap is too poor to learn more than a gain from, if...
    linear_share: float = 0.7  # ...that explains this share of what a free map between the contrasts does.
    shading: float = 6.0  # Cells, over which a difference in brightness is not taken for motion.
    denoising: float = 0.3  # Cells.
    knots: float = 2.5  # Cells between the points whose motion is solved for.
    stiffness: float = 8.0  # Squared misfits, in median variances, for a squared curvature.
    least_misfit: float = 1.5  # Median variances of the misfit, added to each local one.
    tolerance: float = 0.6  # Powers of the local variance, by which a misfit counts less.
    longest_step: float = 1.5  # Cells.
    solver_steps: int = 12  # Conjugate gradients in each step.
    checked_cells: int = 80_000  # Cells on which the result is checked.


_OPTIONS = RegistrationOptions()
_DCT, _INVERSE_DCT = (partial(each, axes=(1, 2, 3), norm="ortho") for each in (fft.dctn, fft.idctn))


@kernel(fastmath=True)
def _interpolate(start: int, stop: int, array: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    depth, height, width = array.shape
    for i in range(start, stop):
        z, y = min(max(places[0, i], 0), depth - 1), min(max(places[1, i], 0), height - 1)
        x, total = min(max(places[2, i], 0), width - 1), 0.0
        left, right, along = int(x), min(int(x) + 1, width - 1), x - int(x)
        for dz in range(2):
            for dy in range(2):
                row = array[min(int(z) + dz, depth - 1), min(int(y) + dy, height - 1)]
                share = abs(1 - dz - z + int(z)) * abs(1 - dy - y + int(y))
                total += share * (row[left] + along * (row[right] - row[left]))
        values[i] = total


def sampled(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`array` (z, y, x) at the fractional indices `places` (3, ...). Its faces go on for ever."""
    array, flat = (np.ascontiguousarray(each, np.float32) for each in (array, places.reshape(3, -1)))
    map_ranges(_interpolate, flat.shape[1], array, flat, values := np.empty(flat.shape[1], np.float32))
    return values.reshape(places.shape[1:])


def _moved(matrix: np.ndarray, places: np.ndarray) -> np.ndarray:
    matrix = matrix.astype(np.float32)
    return np.tensordot(matrix[:3, :3], places, 1) + matrix[:3, 3, None, None, None]


def _along(fields: np.ndarray, matrices: Iterable[np.ndarray]) -> np.ndarray:
    """`fields` (n, z, y, x), times a matrix (old, new) along each of z, y and x."""
    for matrix in matrices:
        fields = np.tensordot(fields, matrix, (1, 0))
    return fields


def _hats(count: int, places: np.ndarray) -> np.ndarray:
    """The matrix that interpolates `count` values at these fractional indices."""
    gaps = np.abs(np.clip(places, 0, count - 1) - np.arange(count)[:, None])
    return np.maximum(1 - gaps, 0).astype(np.float32)


@dataclass(frozen=True)
class Match:
    """Points in the `box` of the target move by `shifts` (3, z, y, x) on the `cells`, and then by `rigid`.

    `agreement` is the correlation of the two scans' edges along the outline: 0 by chance, and at most 1.
    """

    box: Box
    rigid: np.ndarray
    cells: Grid
    shifts: np.ndarray
    agreement: float = 0.0

    def shifts_on(self, grid: Grid) -> np.ndarray:
        """In the voxels of `grid`, whose axes are the target's."""
        first, scale = self.cells.to_index(grid.origin), grid.spacing / self.cells.spacing
        places = (a + step * np.arange(n) for a, step, n in zip(first, scale, grid.shape, strict=True))
        shifts = self.shifts / scale.astype(np.float32)[:, None, None, None]
        return _along(shifts, map(_hats, self.cells.shape, places))

    def places(self, grid: Grid, source: Grid) -> np.ndarray:
        """Where each voxel of `grid` lies in `source`, as fractional indices (3, z, y, x)."""
        places = self.shifts_on(grid) + np.indices(grid.shape, np.float32)
        return _moved(source.index_from_world @ self.rigid @ grid.world_from_index, places)

    def reaching(self, box: Box, source: Grid, target: Grid, margin: float) -> Box | None:
        """The box of `target` that moves into a `box` of `source`, with `margin` voxels around it."""
        part, spare = source.crop(box), self.cells.spacing.max() / source.spacing
        found = bounding_box(covered(self.places(self.cells, part), part.shape, spare))
        side = (margin + 1) * target.spacing.min() + self.cells.spacing
        return found and _box_around(found, self.cells, target, np.eye(4), side)


def covered(places: np.ndarray, shape: tuple[int, ...], spare: Iterable[float] = (0, 0, 0)) -> np.ndarray:
    """Whether `places` (3, ...) lie in an array of this shape, or within `spare` voxels of it."""
    axes = zip(places, shape, spare, strict=True)
    return np.logical_and.reduce([np.abs(along - (n - 1) / 2) <= n / 2 + more for along, n, more in axes])


def _nearest(labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    return labels.take(np.ravel_multi_index(tuple(np.rint(places).astype(int)), labels.shape, mode="clip"))


def _in_one_contrast(
    target: Volume, source: np.ndarray, organs: np.ndarray, places: np.ndarray, is_rough: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The target less its shading, and the source in its intensities, as they overlap at `places`."""
    bins, seen = np.arange(_OPTIONS.bins), covered(places, source.shape)
    levels = (source - source.min()) * (bins[-1] / (np.ptp(source) or 1))
    old, new, organ = sampled(levels, places)[seen], target.array[seen], _nearest(organs, places)[seen]
    slots = np.rint(old).astype(int)
    sums, counts = (
        ndimage.gaussian_filter1d(np.bincount(slots, by, len(bins)).astype(float), 0.7) for by in (new, None)
    )
    table = np.interp(bins, bins[counts > 0], sums[counts > 0] / counts[counts > 0])
    covariance, lifts = np.mean((old - old.mean()) * (new - new.mean())), np.zeros(int(organs.max()) + 1)
    if is_rough and covariance**2 > _OPTIONS.linear_share * table[slots].var() * old.var():
        table = new.mean() + np.sign(covariance) * (bins - old.mean()) * new.std() / old.std()
    misfit, shading = new - np.interp(old, bins, table), np.zeros(seen.shape, np.float32)
    if not is_rough:  # A contrast agent brightens each organ by its own amount.
        present = np.flatnonzero(np.bincount(organ))
        lifts[present] = [np.median(misfit[organ == value]) for value in present]
    shading[seen], spacing = misfit - lifts[organ], target.grid.spacing
    shading = ndimage.gaussian_filter(shading, _OPTIONS.shading * spacing.min() / spacing, truncate=2.5)
    return target.array - shading, (np.interp(levels, bins, table) + lifts[organs]).astype(np.float32)


class _Knots:
    """A smooth field on `cells`, given at every few of them. Lengths are in mean sides of a cell."""

    def __init__(self, cells: Grid) -> None:
        shape, long_axes = np.array(cells.shape), np.array(cells.shape) > 1
        sides = np.where(long_axes, cells.spacing / np.exp(np.log(cells.spacing[long_axes]).mean()), 1)
        counts = np.minimum(np.ceil(shape * sides / _OPTIONS.knots).astype(int) + 1, shape)
        self.sides = sides.astype(np.float32)[:, None, None, None]
        self.up = [_hats(few, np.linspace(0, few - 1, many)) for few, many in zip(counts, shape, strict=True)]
        self.down = [each.T for each in self.up]
        self.means = [each / each.sum(axis=0) for each in self.down]
        gaps = np.where(long_axes, sides * (shape - 1) / np.maximum(counts - 1, 1), 1)
        waves = (2 * np.sin(np.pi / 2 * np.arange(n) / n) / gap for n, gap in zip(counts, gaps, strict=True))
        # Cosines are the eigenvectors of bending, so in them it is one factor each.
        curvatures = sum(np.ix_(*map(np.square, waves)))
        self._bending = (_OPTIONS.stiffness * gaps.prod() * np.square(curvatures)).astype(np.float32)

    def step(
        self, field: np.ndarray, misfit: np.ndarray, slopes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Gauss and Newton's change to `field`, that best trades the weighted `misfit` for bending."""
        products = np.array([slopes[a] * weights * slopes[b] for a in range(3) for b in range(a + 1)])
        grip = _along(products, self.down)[[[0, 1, 3], [1, 2, 4], [3, 4, 5]]]
        force = _DCT(_along(slopes * (misfit * weights), self.down)) - self._bending * _DCT(field)
        bending = self._bending + np.float32(1e-4)
        typical = (bending + np.einsum("ii...->i...", grip).mean(axis=(1, 2, 3), keepdims=True)).ravel()

        def resistance(flat: np.ndarray) -> np.ndarray:
            waves = flat.reshape(force.shape)
            return (_DCT(np.einsum("ij...,j...->i...", grip, _INVERSE_DCT(waves))) + bending * waves).ravel()

        system, guess = (
            LinearOperator((force.size,) * 2, each, dtype=np.float32)
            for each in (resistance, lambda flat: flat / typical)
        )
        waves = cg(system, force.ravel(), maxiter=_OPTIONS.solver_steps, M=guess)[0].reshape(force.shape)
        return np.clip(_INVERSE_DCT(waves), -_OPTIONS.longest_step, _OPTIONS.longest_step)


def _deform(
    match: Match, target: Volume, source: Volume, labels: Volume, steps: int, is_rough: bool
) -> Match:
    """One round, on the cells of `target`."""
    cells, knots = target.grid, _Knots(target.grid)
    onto = labels.grid.index_from_world @ source.grid.world_from_index
    organs = _nearest(labels.array, _moved(onto, np.indices(source.grid.shape, np.float32)))
    if not covered(places := match.places(cells, source.grid), source.grid.shape).any():
        return match
    pair = _in_one_contrast(target, source.array, organs, places, is_rough)
    new, old = (ndimage.gaussian_filter(each, _OPTIONS.denoising) for each in pair)
    field = _along(match.shifts_on(cells) * knots.sides, map(np.linalg.pinv, knots.up))
    for _ in range(steps):
        checkpoint()
        warped, seen = sampled(old, places), covered(places, old.shape)
        # Where the scans differ for good, as in a lesion, they pull less.
        variance = _along(np.square(new - warped)[None], knots.means)
        variance += _OPTIONS.least_misfit * np.median(variance) + 1e-4 * new.var() + np.float32(1e-30)
        usual = np.median(variance)
        weights = seen * _along((usual / variance) ** _OPTIONS.tolerance / usual, knots.up)[0]
        field += knots.step(field, new - warped, gradient(warped) / knots.sides, weights)
        match = Match(match.box, match.rigid, cells, _along(field, knots.up) / knots.sides)
        places = match.places(cells, source.grid)
    return match


def _box_around(box: Box, source: Grid, target: Grid, motion: np.ndarray, margin: ArrayLike) -> Box:
    """The box of `target` that holds a box of `source` and `margin` mm around it."""
    corners = np.array(list(product(*((part.start, part.stop - 1) for part in box))))
    indices = transform_points(target.index_from_world @ motion @ source.world_from_index, corners)
    first, last = np.rint([indices.min(axis=0), indices.max(axis=0) + 1]).astype(int).tolist()
    around = widened(tuple(map(slice, first, last)), margin / target.spacing, target.shape)
    if any(part.start >= part.stop for part in around):
        raise InputError("The labelled region is not in the new image. Check that both show the same region.")
    return around


def _agreement(match: Match, target: Volume, source: Volume, labels: Volume) -> float:
    places = match.places(target.grid, labels.grid)
    organs, seen = _nearest(labels.array, places), covered(places, labels.grid.shape)
    outline = seen & (ndimage.maximum_filter(organs, 3) > ndimage.minimum_filter(organs, 3))
    warped = sampled(source.array, match.places(target.grid, source.grid))
    new, old = (
        edge_directions(each)[:, outline if outline.any() else seen] for each in (target.array, warped)
    )
    return float(np.sum(new * old) / (np.sqrt(np.sum(new * new) * np.sum(old * old)) + 1e-30))


def register(
    target: Volume, source: Volume, labels: np.ndarray, rigid: np.ndarray, start: Match | None = None
) -> Match:
    """Deform the surroundings of the source's `labels`, from coarse to fine, after `rigid`."""
    tight = bounding_box(labels)
    assert tight is not None
    margin = _OPTIONS.margin * max(box_shape(tight) * source.grid.spacing)
    box = _box_around(tight, source.grid, target.grid, np.linalg.inv(rigid), margin)
    source_box = _box_around(box, target.grid, source.grid, rigid, margin / 4)
    target, source = target.crop(box), source.crop(source_box)
    labelled = Volume(np.ascontiguousarray(labels[source_box]), source.grid)
    sizes = {_OPTIONS.checked_cells, *(cells for cells, _ in _OPTIONS.rounds)}
    # The source's box is the larger, and its cells should be no coarser for that.
    more = source.grid.size * source.grid.voxel_volume / (target.grid.size * target.grid.voxel_volume)
    levels = {
        cells: (coarse(target, cells), coarse(source, int(min(more, 4) * cells) + 1)) for cells in sizes
    }
    match = start or Match(
        box, rigid, target.grid.crop((slice(0, 1),) * 3), np.zeros((3, 1, 1, 1), np.float32)
    )
    for turn, (cells, steps) in enumerate(_OPTIONS.rounds):
        match = _deform(match, *levels[cells], labelled, steps, turn < _OPTIONS.rough_rounds)
    agreement = _agreement(match, *levels[_OPTIONS.checked_cells], labelled)
    return Match(box, rigid, match.cells, match.shifts, agreement)
