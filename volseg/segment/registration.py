"""Where each point of one scan lies in another: rigidly by SimpleITK, then by local steps."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from volseg.energy.blocks import block_means, block_shape
from volseg.energy.inputs import finite_channels
from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box, widened
from volseg.progress import checkpoint
from volseg.volume import Volume


@dataclass(frozen=True)
class RegistrationOptions:
    """The constants of registration. Each one's unit stands first in its comment."""

    rigid_cells: int = 60_000  # Cells of each whole scan.
    rigid_steps: int = 60  # Steps of the descent, on each of two levels.
    bins: int = 32  # Bins of intensity, in mutual information and in the map between the contrasts.
    margin: float = 0.4  # Shares of the labels' longest side, around them, that deform too.
    # The cells and the steps of each round. The contrasts are matched anew before each.
    rounds: tuple[tuple[int, int], ...] = (
        (2_000, 12),
        (12_000, 12),
        (12_000, 12),
        (80_000, 8),
        (80_000, 8),
        (500_000, 5),
    )
    rough_rounds: int = 3  # Rounds in which the overlap is too poor to learn more than a gain from, if...
    linear_share: float = 0.7  # ...that explains this share of what a free map between the contrasts does.
    shading: float = 6.0  # Cells, over which a difference in brightness is not taken for motion.
    denoising: float = 0.5  # Cells.
    faint_edge: float = 12  # Median squared gradients. Weaker ones count less and less.
    window: float = 2.0  # Cells, over which a step is averaged.
    stride: float = 1.5  # Times the step that would be right if the image were linear.
    stiffness: float = 0.8  # Cells, over which the displacements are smoothed after each step.


_OPTIONS = RegistrationOptions()
_TINY = 1e-30
_LEAST_TRUST = 0.02
_LEAST_SIDE = 8  # Cells. ITK's filters need several along each axis.


def _coarse(volume: Volume, block: np.ndarray) -> sitk.Image:
    """The mean of the channels in blocks of voxels, without the extremes that metal and padding bring."""
    edges = [np.arange(0.0, size + 0.5, step) for size, step in zip(volume.grid.shape, block, strict=True)]
    cells = block_means(finite_channels(volume.channels)[0], edges).mean(axis=3)
    cells = np.clip(cells, *np.quantile(cells, [0.001, 0.999]).astype(np.float32))
    extra = -(-np.maximum(_LEAST_SIDE - np.array(cells.shape), 0) // 2)
    cells = np.pad(cells, np.column_stack([extra, extra]), "edge")
    origin = volume.grid.to_world((block - 1) / 2 - extra * block)
    return Grid.regular(cells.shape, volume.grid.spacing * block, origin, volume.grid.direction).to_sitk(
        cells
    )


def _middle(grid: Grid) -> np.ndarray:
    return grid.to_world((np.array(grid.shape) - 1) / 2)


def _warped(
    image: sitk.Image, onto: sitk.Image, transform: sitk.Transform, how: int = sitk.sitkLinear
) -> sitk.Image:
    return sitk.Resample(image, onto, transform, how, useNearestNeighborExtrapolator=True)


def align(target: Volume, source: Volume) -> sitk.Transform:
    """The rigid motion from `target` to `source`. Tried from their stated places, and their middles."""
    fixed, moving = (_coarse(each, block_shape(each.grid, _OPTIONS.rigid_cells)) for each in (target, source))
    middle, found = _middle(target.grid), []
    shifts = sorted({(0.0, 0.0, 0.0), tuple((_middle(source.grid) - middle).round(1).tolist())})
    # A coarse level reaches farther, but on a small scan it can run away. So staying put competes too.
    for shift, levels in product(shifts, ([2, 1], [1], [])):
        motion = sitk.Euler3DTransform(middle.tolist(), 0, 0, 0, shift)
        method = sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # Its sums would depend on the number of threads.
        method.SetMetricAsMattesMutualInformation(_OPTIONS.bins)
        method.SetInterpolator(sitk.sitkLinear)
        step = min(fixed.GetSpacing()) * (2 if levels else 1e-6)
        steps = _OPTIONS.rigid_steps if levels else 1
        method.SetOptimizerAsRegularStepGradientDescent(step, step / 40, steps, 0.6, 1e-9)
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetShrinkFactorsPerLevel(levels or [1])
        method.SetSmoothingSigmasPerLevel([level - 1 for level in levels or [1]])
        method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOff()
        method.SetInitialTransform(motion)
        if target.grid.is_picture:
            method.SetOptimizerWeights([0, 0, 1, 1, 1, 0])
        try:
            method.Execute(fixed, moving)
        except RuntimeError:  # They do not overlap from this start.
            continue
        # Little overlap can look like a good match, so the overlap counts too.
        found.append((method.GetMetricValue() * method.GetMetricNumberOfValidPoints() ** 0.5, motion))
    if not found:
        raise InputError("The two images could not be registered. Check that they show the same region.")
    return min(found, key=lambda each: each[0])[1]


def _bent(array: np.ndarray, shifts: np.ndarray, order: int = 1) -> np.ndarray:
    return ndimage.map_coordinates(
        array, np.indices(array.shape, np.float32) + shifts, order=order, mode="nearest"
    )


def _in_one_contrast(
    target: np.ndarray,
    source: np.ndarray,
    organs: np.ndarray,
    shifts: np.ndarray,
    spacing: np.ndarray,
    is_rough: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The target less its shading, and the source in its intensities, as they overlap by `shifts`."""
    bins = np.arange(_OPTIONS.bins)
    levels = (source - source.min()) * (bins[-1] / (np.ptp(source) or 1))
    warped = _bent(levels, shifts)
    slots = np.rint(warped).astype(int).ravel()
    sums, counts = (
        ndimage.gaussian_filter1d(np.bincount(slots, by, len(bins)).astype(float), 0.7)
        for by in (target.ravel(), None)
    )
    table = np.interp(bins, bins[counts > 0], sums[counts > 0] / counts[counts > 0])
    lifts, moved_organs = np.zeros(int(organs.max()) + 1), _bent(organs, shifts, 0)
    if is_rough:
        covariance = np.mean((warped - warped.mean()) * (target - target.mean()))
        if covariance**2 > _OPTIONS.linear_share * table[slots].var() * warped.var():
            table = target.mean() + np.sign(covariance) * (bins - warped.mean()) * target.std() / warped.std()
    misfit = target - np.interp(warped, bins, table)
    if not is_rough:  # A contrast agent brightens each organ by its own amount.
        present = np.unique(moved_organs)
        lifts[present] = ndimage.median(misfit, moved_organs, present)
    shading = ndimage.gaussian_filter(misfit - lifts[moved_organs], _OPTIONS.shading / spacing)
    return (target - shading).astype(np.float32), (np.interp(levels, bins, table) + lifts[organs]).astype(
        np.float32
    )


def _deform(
    target: np.ndarray, source: np.ndarray, shifts: np.ndarray, spacing: np.ndarray, steps: int
) -> np.ndarray:
    """Improve `shifts` (3, z, y, x), in cells, by demons' steps, averaged by the strength of the edges.

    So an outline moves the flat tissue beside it, where plain demons would let the noise there hold it back.
    """
    sides = spacing.astype(np.float32)[:, None, None, None]

    def blurred(values: np.ndarray, cells: float) -> np.ndarray:
        return ndimage.gaussian_filter(
            values, cells / spacing, axes=(-3, -2, -1), truncate=2.5, mode="nearest"
        )

    target, source = blurred(target, _OPTIONS.denoising), blurred(source, _OPTIONS.denoising)
    for _ in range(steps):
        checkpoint()
        warped = _bent(source, shifts)
        misfit, gradient = target - warped, np.array(np.gradient(target + warped)) / (2 * sides)
        strength = np.square(gradient).sum(axis=0) + np.square(misfit)
        weight = 1 / (strength + _OPTIONS.faint_edge * np.median(strength) + 1e-4 * strength.mean() + _TINY)
        trust = blurred(weight * strength, _OPTIONS.window) + _LEAST_TRUST
        step = _OPTIONS.stride * blurred(gradient * (misfit * weight), _OPTIONS.window) / sides
        shifts = blurred(shifts * trust + step, _OPTIONS.stiffness) / blurred(trust, _OPTIONS.stiffness)
    return shifts


@dataclass(frozen=True)
class Match:
    """Points in the `box` of the target move by `field`, and then by `rigid`, to the source."""

    box: Box
    rigid: sitk.Transform
    field: sitk.Image

    @property
    def transform(self) -> sitk.Transform:
        return sitk.CompositeTransform([self.rigid, sitk.DisplacementFieldTransform(sitk.Image(self.field))])


def _box_around(box: Box, source: Grid, target: Grid, transform: sitk.Transform, margin: float) -> Box:
    """The box of `target` that holds a box of `source` and `margin` mm around it."""
    corners = source.to_world(np.array(list(product(*((part.start, part.stop - 1) for part in box)))))
    indices = target.to_index([transform.TransformPoint(corner) for corner in corners.tolist()])
    first, last = np.rint([indices.min(axis=0), indices.max(axis=0)]).astype(int).tolist()
    around = widened(
        tuple(slice(a, b + 1) for a, b in zip(first, last, strict=True)),
        margin / target.spacing,
        target.shape,
    )
    if any(part.start >= part.stop for part in around):
        raise InputError("The labelled region is not in the new image. Check that both show the same region.")
    return around


def register(
    target: Volume, source: Volume, labels: np.ndarray, rigid: sitk.Transform, start: Match | None = None
) -> Match:
    """Deform the surroundings of the source's `labels`, from coarse to fine, after `rigid`."""
    tight = bounding_box(labels)
    assert tight is not None
    margin = _OPTIONS.margin * max(
        (part.stop - part.start) * step for part, step in zip(tight, source.grid.spacing, strict=True)
    )
    box = _box_around(tight, source.grid, target.grid, rigid.GetInverse(), margin)
    source_box = _box_around(box, target.grid, source.grid, rigid, 0)
    target, source = target.crop(box), source.crop(source_box)
    field, labelled = start and start.field, source.grid.to_sitk(labels[source_box])
    for turn, (cells, steps) in enumerate(_OPTIONS.rounds):
        fixed = _coarse(target, block_shape(target.grid, cells))
        moving = _warped(_coarse(source, block_shape(source.grid, cells)), fixed, rigid)
        grid, new, old = Grid.from_sitk(fixed), sitk.GetArrayFromImage(fixed), sitk.GetArrayFromImage(moving)
        organs = sitk.GetArrayFromImage(_warped(labelled, fixed, rigid, sitk.sitkNearestNeighbor))
        moves = (
            np.zeros((*grid.shape, 3))
            if field is None
            else sitk.GetArrayFromImage(_warped(field, fixed, sitk.Transform()))
        )
        shifts = np.moveaxis(moves @ grid.index_from_world[:3, :3].T, 3, 0).astype(np.float32)
        spacing = grid.spacing / grid.spacing.min()
        new, old = _in_one_contrast(new, old, organs, shifts, spacing, turn < _OPTIONS.rough_rounds)
        shifts = _deform(new, old, shifts, spacing, steps)
        field = grid.to_sitk(np.moveaxis(shifts, 0, 3) @ grid.world_from_index[:3, :3].T)
    assert field is not None
    return Match(box, rigid, field)
