"""What regions look like: histograms and Gaussian mixtures over an image's colours.

An image is first reduced to a `Palette`. A region is then a count for each colour, and a model of it is a
cost, -log probability, for each colour. Fitting therefore takes the same time for an image of any size:

    palette = Palette.of(volume.channels)
    costs = Mixture(palette).fit(palette.counts(mask))[palette.index]
"""

import warnings
from dataclasses import dataclass

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges

# Cells along each axis of colour space, by the number of axes. Grey values of 16 bits stay exact.
_CELLS_PER_AXIS = {1: 65536, 2: 512, 3: 64, 4: 32}
_MIXTURE_SAMPLES = 2000
_KMEANS_SAMPLES = 20_000


@kernel
def _find_cells(
    start: int,
    stop: int,
    samples: np.ndarray,
    low: np.ndarray,
    scale: np.ndarray,
    cells: int,
    out: np.ndarray,
) -> None:
    for row in range(start, stop):
        cell = 0
        for axis in range(samples.shape[1]):
            cell = cell * cells + min(int((samples[row, axis] - low[axis]) * scale[axis]), cells - 1)
        out[row] = cell


@kernel
def _widen_to_fit(samples: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    for row in range(len(samples)):
        for axis in range(samples.shape[1]):
            low[axis] = min(low[axis], samples[row, axis])
            high[axis] = max(high[axis], samples[row, axis])


@kernel
def _add_by_group(samples: np.ndarray, groups: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(samples)):
        group = groups[row]
        counts[group] += 1
        for axis in range(samples.shape[1]):
            sums[group, axis] += samples[row, axis]


def group_sums(channels: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum of `channels` (..., channel) in each of `count` groups, and the groups' sizes."""
    sums, sizes = np.zeros((count, channels.shape[-1])), np.zeros(count, np.int64)
    _add_by_group(channels.reshape(-1, channels.shape[-1]), groups.ravel(), sums, sizes)
    return sums, sizes


def _main_axes(samples: np.ndarray) -> np.ndarray:
    """`samples` along as many of their principal axes as a palette can have."""
    if samples.shape[1] in _CELLS_PER_AXIS:
        return samples
    _, axes = np.linalg.eigh(np.cov(samples[:: len(samples) // _KMEANS_SAMPLES + 1].T, bias=True))
    return samples @ axes[:, -max(_CELLS_PER_AXIS) :].astype(np.float32)


def _cells_of(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """The cell of a regular lattice that each sample lies in, and the number of cells."""
    low, high = samples[0].astype(float), samples[0].astype(float)
    _widen_to_fit(samples, low, high)
    per_axis = _CELLS_PER_AXIS[samples.shape[1]]
    cells = np.empty(len(samples), np.int32)
    scale = per_axis / np.where(high > low, high - low, 1)
    map_ranges(_find_cells, len(samples), samples, low, scale, per_axis, cells)
    return cells, per_axis ** samples.shape[1]


@dataclass(frozen=True, eq=False)
class Palette:
    """Each voxel's `index` into `colours` (colour, channel), and the `totals` of voxels of each colour."""

    index: np.ndarray
    colours: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, channels: np.ndarray) -> "Palette":
        """Merge the nearly equal colours (64 levels a channel for RGB) of a finite array (..., channel)."""
        samples = np.ascontiguousarray(channels, np.float32).reshape(-1, channels.shape[-1])
        cells, count = _cells_of(_main_axes(samples))
        sums, totals = group_sums(samples, cells, count)
        used = totals > 0
        index = (np.cumsum(used, dtype=np.int32) - 1).take(cells).reshape(channels.shape[:-1])
        return cls(index, sums[used] / totals[used, None], totals[used])

    def counts(self, mask: np.ndarray) -> np.ndarray:
        """How many of the voxels in `mask` have each colour."""
        return np.bincount(self.index[mask], minlength=len(self.colours))

    @property
    def mean(self) -> np.ndarray:
        return np.average(self.colours, axis=0, weights=self.totals)

    @property
    def variance(self) -> float:
        """The image's variance, averaged over its channels; 1 if it is flat."""
        return float(np.average((self.colours - self.mean) ** 2, axis=0, weights=self.totals).mean()) or 1.0

    def draw(self, counts: np.ndarray, size: int) -> np.ndarray:
        """At most `size` colours (n, channel), spread evenly through a region's `counts`."""
        ends = np.cumsum(counts)
        size = min(size, int(ends[-1]))
        return self.colours[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]

    def clustered(self, count: int, random_seed: int = 0) -> np.ndarray:
        """For each colour, which of at most `count` k-means clusters it is in: the bins of a histogram."""
        if len(self.colours) <= count:
            return np.arange(len(self.colours))
        centres = kmeans_centres(self.draw(self.totals, _KMEANS_SAMPLES), count, random_seed, starts=1)
        return np.unique(nearest_centre(self.colours, centres), return_inverse=True)[1]


def kmeans_centres(samples: np.ndarray, count: int, random_seed: int, starts: int) -> np.ndarray:
    """The best centres (count, channel) that k-means finds in `starts` seeded tries."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    # OpenMP adds up in an order that depends on the thread count.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        model = KMeans(min(count, len(samples)), n_init=starts, random_state=random_seed)
        return model.fit(samples.astype(float)).cluster_centers_


def nearest_centre(samples: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The row of `centres` that is nearest to each row of `samples`."""
    from scipy.cluster.vq import vq

    middle = centres.mean(axis=0)  # vq expands the square, which loses digits far from the origin.
    return vq(samples - middle, centres - middle, check_finite=False)[0]


def histogram_costs(counts: np.ndarray, bins: np.ndarray, pseudocount: float = 1.0) -> np.ndarray:
    """-log of the share of a region's `counts` in each colour's bin, with `pseudocount` in every bin."""
    filled = np.bincount(bins, counts) + pseudocount
    with np.errstate(divide="ignore"):
        return -np.log(filled / filled.sum())[bins]


class Mixture:
    """A Gaussian mixture over a palette's colours. Each `fit` carries on from the one before."""

    def __init__(
        self, palette: Palette, components: int = 5, *, blur: float = 0.02, random_seed: int = 0
    ) -> None:
        """No component is narrower than `blur` times the image's standard deviation."""
        from sklearn.mixture import GaussianMixture

        self._palette = palette
        self._mean, self._unit = palette.mean, palette.variance**0.5
        self._model = GaussianMixture(
            components, reg_covar=blur**2, init_params="k-means++", warm_start=True, random_state=random_seed
        )

    def fit(self, counts: np.ndarray, steps: int = 20) -> np.ndarray:
        """Each colour's cost after at most `steps` of expectation-maximisation on a region's `counts`."""
        from sklearn.exceptions import ConvergenceWarning

        samples = self._standard(self._palette.draw(counts, _MIXTURE_SAMPLES))
        if len(samples) <= self._model.n_components:
            samples = np.repeat(samples, self._model.n_components + 1, axis=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._model.set_params(max_iter=steps).fit(samples)
        return -self._model.score_samples(self._standard(self._palette.colours))

    def _standard(self, colours: np.ndarray) -> np.ndarray:
        return (colours - self._mean) / self._unit
