"""What mending, filling and carrying over share: appearance learnt near an outline, and a cut along it.

Each of them has a shape to start from. They turn it into log odds for each voxel, add what that voxel's
intensity says, and leave the doubtful voxels to the same cut that ends a segmentation from seeds.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import expit

from volseg.compiled import kernel
from volseg.cut import PottsCut
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.grid import Box, Grid
from volseg.segment.band import Band
from volseg.segment.options import SegmentOptions
from volseg.segment.prior import SketchPrior

_FREE = 2
_LARGE_BAND = 150_000  # Voxels.
_SAMPLES = 20_000
_SURE_ODDS = 4.0  # Log odds, beyond which a voxel is left out of the cut.
_CERTAIN = 127  # A chance of 1, in seven bits.
_BETWEEN = 0.6  # The chance of any label, above which a voxel between two is not background.


@dataclass(frozen=True)
class AppearanceOptions:
    """The constants of local appearance. A *width* is the range of intensities that count as alike."""

    width_of_spread: float = 1.0  # Interquartile ranges inside the object, or if it is more...
    width_of_contrast: float = 0.2  # ...shares of its contrast with what lies around it.
    bins: int = 40  # Bins in a histogram...
    bin_range: float = 4.0  # ...to this asinh(widths) on either side.
    histogram_blur: float = 0.8  # Bins.
    borrowed: float = 8.0  # Voxels' worth of the whole outline's histogram, in each local one.
    unseen_share: float = 0.03  # Share of a histogram for intensities that were not seen.
    most_blocks: int = 20_000  # Local histograms, for each side.


_OPTIONS = AppearanceOptions()


def even_spacing(grid: Grid) -> np.ndarray:
    """The voxel's sides in units of the shortest. A picture's thickness means nothing, and counts as 1."""
    long_axes = np.array(grid.shape) > 1
    shortest = grid.spacing[long_axes].min(initial=grid.spacing.max())
    return np.where(long_axes, grid.spacing / shortest, 1).round(3)


def signed_distance(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """How deep each voxel lies in `mask`, in `spacing`'s unit; negative outside. The outline is at 0."""
    if mask.all() or not mask.any():
        return np.full(mask.shape, np.max(spacing * mask.shape) * (1 if mask.any() else -1), np.float32)
    inner, outer = (ndimage.distance_transform_edt(side, spacing) for side in (mask, ~mask))
    return np.where(mask, inner - spacing.min() / 2, spacing.min() / 2 - outer).astype(np.float32)


@dataclass(frozen=True)
class Contrast:
    """Intensities as an object sees them: linear near its own, and logarithmic far from them."""

    middles: np.ndarray
    widths: np.ndarray

    @classmethod
    def between(cls, own: np.ndarray, others: np.ndarray) -> "Contrast":
        """From samples (n, channel) of the object and of its surroundings."""
        own, others = (each[:: len(each) // _SAMPLES + 1] for each in (own, others if len(others) else own))
        low, middles, high = np.quantile(own, [0.25, 0.5, 0.75], axis=0)
        contrast = np.abs(others - middles).mean(axis=0)
        widths = np.maximum(_OPTIONS.width_of_spread * (high - low), _OPTIONS.width_of_contrast * contrast)
        return cls(middles.astype(np.float32), np.where(widths > 0, widths, 1).astype(np.float32))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """`image` (..., channel) in asinh(widths)."""
        return np.arcsinh((image - self.middles) / self.widths)


@kernel(fastmath=True)
def _look_up(table: np.ndarray, places: np.ndarray, levels: np.ndarray, sums: np.ndarray) -> None:
    """Add `table` (z, y, x, bin), interpolated at `places` (n, 3) and `levels`, short of its last entries."""
    for i in range(len(places)):
        z, y, x, level = int(places[i, 0]), int(places[i, 1]), int(places[i, 2]), int(levels[i])
        down, across, along, up = places[i, 0] - z, places[i, 1] - y, places[i, 2] - x, levels[i] - level
        for dz in range(2):
            for dy in range(2):
                for dx in range(2):
                    share = (down if dz else 1 - down) * (across if dy else 1 - across)
                    low, high = table[z + dz, y + dy, x + dx, level], table[z + dz, y + dy, x + dx, level + 1]
                    sums[i] += share * (along if dx else 1 - along) * (low + up * (high - low))


@dataclass(frozen=True)
class Samples:
    """Voxels: `indices` (n, 3), if their place counts, and `values` (n, channel) from a `Contrast`."""

    indices: np.ndarray | None
    values: np.ndarray

    @classmethod
    def at(cls, mask: np.ndarray, values: np.ndarray) -> "Samples":
        return cls(np.argwhere(mask), values[mask])

    def levels(self, channel: int) -> np.ndarray:
        """The fractional bin of each value."""
        bins, reach = _OPTIONS.bins, _OPTIONS.bin_range
        return np.clip((self.values[:, channel] + reach) * (bins / 2 / reach), 0, bins - 1.001)


def appearance(
    known: Samples, inside: np.ndarray, outside: np.ndarray, asked: Samples, reach: ArrayLike = 1.0
) -> np.ndarray:
    """The log odds that each `asked` voxel is inside, by histograms of the `known` ones around it.

    `inside` and `outside` are the weights of the known voxels, and `reach` is in voxels along each axis.
    """
    shape: tuple[int, ...] = (1, 1, 1, _OPTIONS.bins)
    blocks, places = np.zeros(1, int), None
    if known.indices is not None and asked.indices is not None:
        extent = np.maximum(known.indices.max(axis=0, initial=0), asked.indices.max(axis=0, initial=0))
        block = np.maximum(reach, 1.0)
        while np.prod(extent / block + 2) > _OPTIONS.most_blocks:
            block = block * 1.2
        shape = (*(extent / block + 2.001).astype(int), _OPTIONS.bins)
        blocks = np.ravel_multi_index(tuple((known.indices / block + 0.5).astype(int).T), shape[:3])
        places = (asked.indices / block).astype(np.float32)
    odds = np.zeros(len(asked.values), np.float32)
    for channel in range(known.values.shape[1]):
        slots = blocks * _OPTIONS.bins + (known.levels(channel) + 0.5).astype(int)
        table = np.log(_densities(slots, inside, shape) / _densities(slots, outside, shape))
        if places is None:
            odds += np.interp(asked.levels(channel), np.arange(_OPTIONS.bins), table.ravel())
        else:
            _look_up(table, places, asked.levels(channel), odds)
    # Channels are seldom independent, so their evidence is not simply added.
    return odds / np.float32(known.values.shape[1] ** 0.5)


def _densities(slots: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    counts = np.bincount(slots, weights, np.prod(shape)).astype(np.float32).reshape(shape)
    counts = ndimage.gaussian_filter(counts, [0.7, 0.7, 0.7, _OPTIONS.histogram_blur], truncate=2)
    overall = counts.sum(axis=(0, 1, 2)) + np.float32(1e-6)
    counts += _OPTIONS.borrowed * overall / overall.sum()
    return counts / counts.sum(axis=3, keepdims=True) + np.float32(_OPTIONS.unseen_share / shape[3])


@dataclass(frozen=True)
class _Odds:
    """All that a `Band` asks of a prior."""

    odds: np.ndarray

    def score(self, voxels: np.ndarray, image: np.ndarray, terms: np.ndarray) -> None:
        terms[0], terms[1:] = self.odds, 0


def recut(
    image: np.ndarray,
    inside: np.ndarray,
    free: np.ndarray,
    odds: np.ndarray,
    spacing: np.ndarray,
    smoothness: float,
) -> tuple[np.ndarray, dict[str, float]]:
    """The mask of least energy that is `inside` except where `free`, and that energy's parts.

    `image` is finite float32 (z, y, x, channel), and `odds` are the log odds of the free voxels, in order.
    `smoothness` is what a unit of area costs where the image is flat, in log odds times `spacing`'s unit.
    """
    options = SegmentOptions()
    # On so large an outline the diagonals show little, and would double the wait.
    offsets = neighbour_offsets(options.connectivity if len(odds) < _LARGE_BAND else 6, free.shape)
    labels = inside.astype(np.uint8, order="C")
    labels[free] = _FREE
    areas = smoothness * edge_areas(offsets, spacing)
    band = Band(
        np.ascontiguousarray(image),
        labels,
        _FREE,
        {1: cast(SketchPrior, _Odds(odds))},
        offsets,
        areas,
        options,
    )
    parts = band.minimise(labels, [1], PottsCut(free.shape, offsets), band.voxels)
    return labels.view(bool), parts


class Claims:
    """Labels that are cut one at a time, so that the work follows their outlines and not their number.

    A voxel that two labels take goes to the surer one, and so does one that they leave between them.
    """

    def __init__(self, fixed: np.ndarray) -> None:
        """The labels of `fixed` (z, y, x) stay."""
        self._fixed = fixed
        self._cuts: list[tuple[int, Box, np.ndarray, np.ndarray]] = []
        self.energy_parts = {"region": 0.0, "boundary": 0.0}

    def cut(
        self,
        value: int,
        box: Box,
        image: np.ndarray,
        odds: np.ndarray,
        spacing: np.ndarray,
        smoothness: float,
    ) -> None:
        """Cut one label in `box`, which `image` and the log `odds` fill. See `recut`."""
        free = np.abs(odds) < _SURE_ODDS
        inside, parts = recut(image, odds > 0, free, odds[free], spacing, smoothness)
        self.energy_parts = {name: total + parts[name] for name, total in self.energy_parts.items()}
        self._cuts.append((value, box, inside, (_CERTAIN * expit(odds)).astype(np.uint8)))

    def labels(self) -> np.ndarray:
        labels = np.zeros_like(self._fixed)
        best, total = np.zeros(labels.shape, np.uint8), np.zeros(labels.shape, np.uint16)
        for value, box, inside, chance in self._cuts:
            bid = chance + np.uint8(_CERTAIN + 1) * inside
            labels[box][bid > best[box]] = value
            np.maximum(best[box], bid, out=best[box])
            total[box] += chance
        for _, box, _, _ in self._cuts:
            # The likeliest label has the others' chances on its side, against the background.
            between = (total[box] > _CERTAIN * _BETWEEN) & (total[box] - _CERTAIN // 8 > best[box])
            labels[box] *= (best[box] > _CERTAIN) | between
        np.copyto(labels, self._fixed, where=self._fixed != 0)
        return labels
