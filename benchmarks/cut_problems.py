"""Minimum-cut problems in whole numbers, as (terminal, weights, offsets), for solvers to share."""

from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy import ndimage

import volseg as vs
from benchmarks.measure import DATA
from benchmarks.tasks import case_file
from volseg.energy.neighbours import neighbour_offsets

Problem = tuple[np.ndarray, np.ndarray, np.ndarray]
HARD = 1_000_000


def _edges(
    values: np.ndarray, offsets: np.ndarray, strength: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """One plus the strength of each pair of neighbours over their distance. Both solvers ignore the wrap."""
    axes = tuple(range(offsets.shape[1]))
    weights = [1 + strength(values, np.roll(values, -step, axes)) / np.linalg.norm(step) for step in offsets]
    return np.array(weights, np.int32)


def _terminal(
    bins: np.ndarray, count: int, source: np.ndarray, sink: np.ndarray, regional: float
) -> np.ndarray:
    """The log ratio of the seeds' histograms, times `regional`, with the seeds themselves fixed."""
    near, far = (np.bincount(bins[seeds], minlength=count) + 1.0 for seeds in (source, sink))
    ratios = regional * np.log(near / near.sum() / (far / far.sum()))
    return np.select([sink, source], [-HARD, HARD], ratios[bins]).astype(np.int32)


def scan_problem(case: str, connectivity: int, sigma: float, regional: float, step: int = 1) -> Problem:
    """Every `step`th voxel within 20 of a true object's box, seeded on three planes through its centre."""
    image, truth = (vs.read_volume(case_file(case, stem)).array for stem in ("image", "truth"))
    extent = np.argwhere(truth)
    box = tuple(map(slice, (extent.min(axis=0) - 20).clip(0), extent.max(axis=0) + 21, [step] * 3))
    image, inside = np.float32(image[box]), truth[box] > 0
    centre = np.argwhere(inside).mean(axis=0).astype(int)
    z, y, x = np.indices(inside.shape, sparse=True)
    planes = (z == centre[0]) | (y == centre[1]) | (x == centre[2])
    source = planes & ndimage.binary_erosion(inside, iterations=6 // step)
    sink = planes & ~ndimage.binary_dilation(inside, iterations=6 // step)
    bins = np.digitize(image, np.linspace(*np.percentile(image, [1, 99]), 63))
    offsets, scale = neighbour_offsets(connectivity), 1000 if connectivity == 6 else 300
    weights = _edges(image, offsets, lambda here, there: scale * np.exp(-(((here - there) / sigma) ** 2) / 2))
    return _terminal(bins, 64, source, sink, regional), weights, offsets


def photograph_problem(name: str, connectivity: int, regional: float, zoom: int) -> Problem:
    """Seeds well inside and outside the object, their colour histograms, and contrast edges."""
    photo, truth = (Image.open(DATA / "photos" / name / file) for file in ("image.jpg", "truth.png"))
    size = (photo.width * zoom, photo.height * zoom)
    colours, inside = np.float32(photo.resize(size)), np.array(truth.convert("L").resize(size)) > 127
    depth = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    source, sink = depth > 0.6 * depth.max(), depth < 0.6 * depth.min()
    offsets = neighbour_offsets(connectivity, (1, *inside.shape))[:, 1:]
    usual = np.mean([np.square(colours - np.roll(colours, -step, (0, 1))).sum(axis=2) for step in offsets])

    def strength(here: np.ndarray, there: np.ndarray) -> np.ndarray:
        return 4000 / connectivity * np.exp(-np.square(here - there).sum(axis=2) / (2 * usual))

    bins = (colours // 32).astype(int) @ (64, 8, 1)
    return _terminal(bins, 512, source, sink, regional), _edges(colours, offsets, strength), offsets


def shell_fit_problem(size: int, connectivity: int) -> Problem:
    """As in reconstruction: a weak outward force, and a bumpy, holed shell along which cutting is cheap."""
    rng, shape = np.random.default_rng(0), (size,) * 3

    def smooth_noise() -> np.ndarray:
        noise = ndimage.gaussian_filter(rng.standard_normal(shape), size / 16)
        return noise / noise.std()

    radius = np.sqrt(sum((2 * along / size - 1) ** 2 for along in np.indices(shape, sparse=True)))
    off_shell = (radius - 0.7 - 0.05 * smooth_noise()) * size / 3
    saving = 0.95 * np.exp(-(off_shell**2)) * (smooth_noise() > -1) * rng.uniform(0.6, 1, shape)
    offsets, scale = neighbour_offsets(connectivity), 1000 if connectivity == 6 else 300
    weights = _edges(1 - saving, offsets, lambda here, there: scale * (here + there) / 2)
    terminal = np.select([radius < 0.5, radius > 0.95], [HARD, -HARD], 2000 // size)
    return terminal.astype(np.int32), weights, offsets
