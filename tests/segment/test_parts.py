import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from tests.segment.scenes import noise
from volseg.cut import PottsCut
from volseg.energy.neighbours import neighbour_offsets
from volseg.segment.band import Band
from volseg.segment.geodesic import Metric
from volseg.segment.intensity import Intensities
from volseg.segment.lattice import Lattice
from volseg.segment.options import SegmentOptions
from volseg.segment.smoothing import smooth_between_edges
from volseg.segment.strokes import Strokes

OPTIONS = SegmentOptions()


def neighbour_pairs(shape):
    for here, (k, offset) in itertools.product(np.ndindex(shape), enumerate(neighbour_offsets(26))):
        there = tuple(here + offset)
        if all(0 <= at < size for at, size in zip(there, shape, strict=True)):
            yield here, there, k


@pytest.mark.parametrize("shape", [(6, 7, 8), (1, 9, 12)])
def test_swept_distances_match_dijkstra(shape):
    features, spacing = noise((2, *shape), 0.4), np.array([2.0, 1.0, 0.8])
    number = np.arange(np.prod(shape)).reshape(shape)
    graph = sparse.lil_array((number.size, number.size))
    for here, there, _ in neighbour_pairs(shape):
        step = np.r_[np.subtract(here, there) * spacing, features[:, *here] - features[:, *there]]
        graph[number[here], number[there]] = np.linalg.norm(step)
    expected = dijkstra(graph, directed=False, indices=[3, 70], min_only=True).reshape(shape)
    swept = Metric(features, spacing).distance_from(np.where(np.isin(number, [3, 70]), 0, np.inf))
    # A shortest path that turns back more often than the sweeps do is found a little too long.
    assert np.isclose(swept, expected, rtol=1e-5).mean() > 0.95
    assert (swept > 0.9999 * expected)[expected > 0].all()
    assert (swept <= 1.05 * expected).all()


def test_cells_of_whole_voxels_hold_block_means():
    voxels = noise((8, 6, 12, 2), 1)
    lattice = Lattice((slice(4, 12), slice(0, 6), slice(3, 15)), (2, 1, 3))
    expected = voxels.reshape(4, 2, 6, 1, 4, 3, 2).mean(axis=(1, 3, 5))
    assert np.moveaxis(lattice.average(voxels), 0, -1) == pytest.approx(expected, abs=1e-6)
    assert np.argwhere(lattice.mask_of(np.array([[7, 5, 14], [0, 0, 3]]))).tolist() == [[1, 5, 3]]


def test_a_ramp_survives_the_trip_through_fractional_cells():
    box = (slice(0, 3), slice(0, 40), slice(17, 117))
    lattice = Lattice.within_budget(box, np.array([9.0, 1.0, 1.0]), 700, 4)
    assert lattice.shape[0] == 3
    assert 350 < np.prod(lattice.shape) <= 700
    means = lattice.average(np.broadcast_to(np.arange(100.0)[:, None], (3, 40, 100, 1)))[0, 0, 0]
    back = np.interp(lattice.positions()[2], np.arange(len(means)), means)
    assert back[4:-4] == pytest.approx(np.arange(4, 96), abs=0.1)


def test_smoothing_treats_each_side_of_an_edge_apart():
    sides = np.where(np.arange(20) < 10, -1.0, 1.0)
    likeness = np.ones((3, 20, 20, 20), np.float32)
    likeness[2, ..., 9] = 0
    assert (
        np.abs(smooth_between_edges(sides + noise((20, 20, 20), 1), likeness, np.full(3, 8.0)) - sides).max()
        < 0.5
    )


def test_a_dab_among_lines_starts_behind():
    marked = np.zeros((1, 29, 80), bool)
    marked[0, 0], marked[0, 10, :60], marked[0, 20, :2] = True, True, True
    start_offsets = Strokes(marked, np.full(3, 0.2), OPTIONS).start_offsets
    assert start_offsets[0, [0, 10, 20, 28], 0].tolist() == pytest.approx([0, 0, 0.1875, np.inf])


def test_a_scribble_among_clicks_does_not_outweigh_them_and_starts_behind():
    marked, values = np.zeros((1, 100, 100), bool), np.zeros((1, 100, 100))
    marked[0, 10::40, 10::40] = marked[0, 26:34, 26:34] = values[0, 26:34, 26:34] = 1
    strokes = Strokes(marked, np.full(3, 0.1), OPTIONS)
    assert np.median(values[marked]) == 1
    assert strokes.quantile(values[marked]) == 0
    assert np.array_equal(strokes.start_offsets[marked] > 0, values[marked] == 1)


def test_a_dab_among_lines_counts_less_than_as_much_of_a_line():
    marked = np.zeros((1, 29, 80), bool)
    marked[0, 0], marked[0, 10, :60], marked[0, 20, :2] = True, True, True
    strokes = Strokes(marked, np.full(3, 0.2), OPTIONS)
    assert strokes.histogram_weights.sum() == pytest.approx(1)
    assert (
        strokes.histogram_weights[-2:].max()
        < strokes.histogram_weights[:-2].min()
        < strokes.weights[-2:].min()
    )


def test_strokes_that_are_all_atypical_still_count():
    marked = np.zeros((1, 400, 400), bool)
    marked[0, :140, :140], marked[0, 240::40, ::80] = True, True
    strokes = Strokes(marked, np.full(3, 0.05), OPTIONS)
    assert (strokes.start_offsets[marked] == 0.25).all()
    assert strokes.histogram_weights == pytest.approx(strokes.weights)


def test_roughness_is_the_local_standard_deviation():
    image = 0.3 + noise((1, 30, 30, 60), 1) * np.repeat([0.03, 0.12], 30)
    roughness = Intensities(image.astype(np.float32), ((0.3, 1.0),), OPTIONS).roughness(np.full(3, 2.0))
    assert [roughness[..., :24].mean(), roughness[..., 36:].mean()] == pytest.approx([0.03, 0.12], rel=0.05)


def test_marks_very_many_object_sizes_apart_count_alike():
    marked = np.zeros((50, 50, 50), bool)
    marked[0, 0, 0] = marked[-1, -1, -1] = True
    assert Strokes(marked, np.full(3, 1000.0), OPTIONS).weights.tolist() == [0.5, 0.5]


class FixedScores:
    def __init__(self, scores):
        self.scores = scores

    def score(self, voxels, image, terms):
        terms[0], terms[1:] = self.scores.flat[voxels], 0


@pytest.mark.parametrize("random_seed", range(3))
def test_the_band_is_the_minimum_of_the_documented_energy(random_seed):
    shape, free, random = (3, 3, 4), 9, np.random.default_rng(random_seed)
    image, scores = noise((*shape, 1), 1, random_seed), noise(shape, 0.6, random_seed + 10)
    labels = random.choice([0, 4], shape).astype(np.uint8)
    voxels = np.sort(random.choice(labels.size, 10, replace=False))
    labels.flat[voxels] = free
    offsets, areas = neighbour_offsets(26), random.uniform(0.05, 0.2, 13)
    band = Band(image, labels, free, {4: FixedScores(scores)}, offsets, areas, OPTIONS)
    edges = [
        (here, there, areas[k] * (0.1 + 1 / (1 + ((image[here] - image[there]) / band.sigmas).item() ** 2)))
        for here, there, k in neighbour_pairs(shape)
        if free in (labels[here], labels[there])
    ]

    def energy_parts(choice):
        trial = labels.copy()
        trial.flat[voxels] = choice
        region = np.maximum(0, np.where(np.array(choice) == 4, -1, 1) * scores.flat[voxels]).sum()
        return region, sum(weight for here, there, weight in edges if trial[here] != trial[there])

    least = min(sum(energy_parts(choice)) for choice in itertools.product((0, 4), repeat=10))
    reported = band.minimise(labels, [4], PottsCut(shape, offsets), band.voxels)
    reached = energy_parts(labels.flat[voxels])
    # Each term is rounded to a thousandth.
    assert sum(reached) == pytest.approx(least, abs=0.02)
    assert (reported["region"], reported["boundary"]) == pytest.approx(reached, abs=0.06)
