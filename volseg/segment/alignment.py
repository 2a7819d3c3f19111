"""How two scans lie to each other as rigid bodies, and how well their edges agree."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

from volseg.energy.blocks import block_means, block_shape
from volseg.energy.inputs import finite_channels
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.resample import resample_volume
from volseg.volume import Volume


@dataclass(frozen=True)
class AlignmentOptions:
    """The constants of rigid alignment. Each one's unit stands first in its comment."""

    cells: int = 60_000  # Cells of each whole scan.
    steps: int = 60  # Steps of the descent.
    bins: int = 32  # Bins of intensity, in mutual information.
    denoising: float = 0.8  # Cells.
    window: int = 5  # Cells, within which edges are compared with each other.
    faint_edge: float = 0.003  # Mean squared gradients. Weaker ones count less and less.


_OPTIONS = AlignmentOptions()
_LEAST_SIDE = 8  # Cells. ITK's filters need several along each axis.


def coarse(volume: Volume, cells: int) -> Volume:
    """The mean of the channels in blocks of voxels, without the extremes that metal and padding bring."""
    grid, block = volume.grid, block_shape(volume.grid, cells)
    edges = [np.arange(0.0, size + 0.5, step) for size, step in zip(grid.shape, block, strict=True)]
    means = block_means(finite_channels(volume.channels)[0], edges).mean(axis=3)
    means = np.clip(means, *np.quantile(means, [0.001, 0.999]).astype(np.float32))
    return Volume(
        means, Grid.regular(means.shape, grid.spacing * block, grid.to_world((block - 1) / 2), grid.direction)
    )


def gradient(array: np.ndarray) -> np.ndarray:
    """(3, z, y, x), for each cell travelled. It is 0 across a picture."""
    return np.array([np.gradient(array, axis=a) if n > 1 else 0 * array for a, n in enumerate(array.shape)])


def edge_directions(array: np.ndarray) -> np.ndarray:
    """(6, z, y, x): how each edge lies, apart from those around it, whatever its strength and its sign.

    Only such detail tells a match: the skin, or any long edge, can be bent to fit a stranger's.
    """
    slopes = gradient(ndimage.gaussian_filter(array, _OPTIONS.denoising))
    strength = np.square(slopes).sum(axis=0)
    usual = np.abs(ndimage.uniform_filter(strength, _OPTIONS.window)) + _OPTIONS.faint_edge * strength.mean()
    slopes /= np.sqrt(strength + usual + np.float32(1e-30))
    pairs = combinations_with_replacement(range(3), 2)
    products = np.array([slopes[a] * slopes[b] * (1 if a == b else 2**0.5) for a, b in pairs])
    return products - ndimage.uniform_filter(products, _OPTIONS.window, axes=(1, 2, 3))


def _best_shift(target: Volume, source: Volume) -> np.ndarray:
    """Of all shifts from `target` to `source`, in millimetres, the one under which most edges agree."""
    scale = max(1.0, (source.grid.voxel_volume / target.grid.voxel_volume) ** (1 / 3))
    axes = Grid.regular((1, 1, 1), scale * target.grid.spacing, (0, 0, 0), target.grid.direction)
    origins, fields = [], []
    for scan in (target, source):
        corners = axes.to_index(scan.grid.to_world(list(product(*((0, n - 1) for n in scan.grid.shape)))))
        origins.append(axes.to_world(corners.min(axis=0)))
        shape = (np.ptp(corners, axis=0) + 1.001).astype(int)
        grid = Grid.regular(shape, axes.spacing, origins[-1], axes.direction)
        fields.append(edge_directions(resample_volume(scan, grid).array))
    first, second = (np.array(each.shape[1:]) for each in fields)
    shape = [fft.next_fast_len(int(side), True) for side in first + second - 1]
    spectrum = sum(fft.rfftn(a, shape).conj() * fft.rfftn(b, shape) for a, b in zip(*fields, strict=True))
    peak = np.array(np.unravel_index(fft.irfftn(spectrum, shape).argmax(), shape))
    return origins[1] - origins[0] + axes.to_world(np.where(peak < second, peak, peak - shape))


def _padded(scan: Volume) -> sitk.Image:
    grid, extra = scan.grid, -(-np.maximum(_LEAST_SIDE - np.array(scan.grid.shape), 0) // 2)
    array = np.pad(scan.array, np.column_stack([extra, extra]), "edge")
    return Grid.regular(array.shape, grid.spacing, grid.to_world(-extra), grid.direction).to_sitk(array)


def align(target: Volume, source: Volume) -> np.ndarray:
    """The rigid motion (4, 4) in the world from `target` to `source`, by SimpleITK's mutual information."""
    scans = coarse(target, _OPTIONS.cells), coarse(source, _OPTIONS.cells)
    fixed, moving = map(_padded, scans)
    middle, found = target.grid.to_world((np.array(target.grid.shape) - 1) / 2), []
    # A descent can run away, so staying put competes too.
    for shift, steps in product((np.zeros(3), _best_shift(*scans)), (_OPTIONS.steps, 1)):
        motion = sitk.Euler3DTransform(middle.tolist(), 0, 0, 0, shift.tolist())
        method = sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # Its sums would depend on the number of threads.
        method.SetMetricAsMattesMutualInformation(_OPTIONS.bins)
        method.SetInterpolator(sitk.sitkLinear)
        step = min(fixed.GetSpacing()) * (2 if steps > 1 else 1e-6)
        method.SetOptimizerAsRegularStepGradientDescent(step, step / 20, steps, 0.6, 1e-9)
        method.SetOptimizerScalesFromPhysicalShift()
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
    motion, matrix = min(found, key=lambda each: each[0])[1], np.eye(4)
    matrix[:3] = np.column_stack([np.reshape(motion.GetMatrix(), (3, 3)), motion.TransformPoint((0.0, 0, 0))])
    return matrix
