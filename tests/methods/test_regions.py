"""The methods that need no marks: k-means, Chan-Vese, label costs and Kernel Cut."""

import numpy as np
import pytest
from scipy import sparse

from tests.methods.scenes import agreement, ball, four_regions, labellings, length, painted
from volseg.cut import PottsCut
from volseg.errors import InputError
from volseg.methods import chan_vese, describe_regions, kernel_cut, kmeans
from volseg.methods._kernel_cut import tangent_costs
from volseg.parallel import use_threads

COLOURS = [(40, 40, 40), (200, 60, 60), (60, 200, 90), (130, 130, 230)]
METHODS = [kmeans, chan_vese, describe_regions, kernel_cut]


def _rings():
    """Two regions whose colours lie on concentric circles, so that their means are equal."""
    truth, random = ball((60, 60), 20), np.random.default_rng(0)
    angles, radii = random.uniform(0, 2 * np.pi, truth.shape), painted(truth, [90, 35], 5)
    return truth, np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=-1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [1, 3, 6])
@pytest.mark.parametrize("shape", [(1, 40, 40), (14, 14, 14)])
def test_a_dark_object_is_label_one_in_any_kind_of_image(method, channels, shape):
    truth = ball(shape, max(shape) / 3)
    image = painted(truth, [[100] * channels, [20] * channels], 8)
    assert (method(image).labels.array == truth).mean() > 0.99


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (6, 5, 7)])
def test_a_flat_image_is_one_region(method, shape):
    assert not method(np.full(shape, 3.0)).labels.array.any()


@pytest.mark.parametrize("method", METHODS)
def test_random_starts_are_seeded_and_threads_change_nothing(method):
    image = np.random.default_rng(0).random((50, 50, 3)).cumsum(axis=0)
    with use_threads(1):
        first = method(image, 5, random_seed=3)
    with use_threads(3):
        second = method(image, 5, random_seed=3)
    assert np.array_equal(first.labels.array, second.labels.array)
    assert first.energy == second.energy


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{"regions": 1}, {"regions": 2.5}, {"regions": 999}, {"random_seed": -1}])
def test_bad_counts_are_refused(method, options):
    with pytest.raises(InputError, match="whole number"):
        method(np.eye(5), **options)


def test_kmeans_finds_the_best_of_all_splits():
    image, every = np.random.default_rng(0).random((3, 4)) ** 3, labellings((3, 4))[1:-1]
    least = min(sum(image[split == side].var() * (split == side).sum() for side in (0, 1)) for split in every)
    assert kmeans(image).energy == pytest.approx(least, rel=1e-5)


def test_position_parts_two_objects_of_one_colour():
    regions = ball((30, 90), 13, (15, 15)) + 2 * ball((30, 90), 13, (15, 75))
    image = painted(regions, [0, 1, 1], 0.01)
    for position, parted in ((0, False), (0.8, True)):
        labels = kmeans(image, 4, position=position).labels.array[0]
        assert set(labels[regions == 1]).isdisjoint(labels[regions == 2]) == parted


@pytest.mark.parametrize("seed", range(4))
def test_chan_vese_ends_at_the_least_of_all_labellings(seed):
    image, every = painted(np.indices((3, 4))[1] > 1, [0, 1], 0.3, seed), labellings((3, 4))[1:-1]
    result = chan_vese(image, smoothness=1, connectivity=4)
    squares = [sum(image[split == side].var() * (split == side).sum() for side in (0, 1)) for split in every]
    assert result.energy == pytest.approx(
        (np.array(squares) / 2 / result.details["variance"] + length(every)).min(), rel=1e-3
    )


def test_chan_vese_finds_several_means_in_heavy_noise():
    regions = four_regions(96)
    result = chan_vese(painted(regions, [0, 10, 20, 30], 6), 4)
    assert (result.labels.array == regions).mean() > 0.97
    assert result.details["means"] == pytest.approx([0, 10, 20, 30], abs=1)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("seed", [0, 1])
def test_label_costs_recover_the_number_of_regions(count, seed):
    regions = four_regions() * (four_regions() < count)
    result = describe_regions(painted(regions, COLOURS, 30, seed), random_seed=seed)
    assert result.details["regions"] == count
    assert agreement(result.labels.array, regions) > 0.99


def test_label_costs_tell_regions_apart_by_variance_and_are_searched_on_a_sample():
    truth = ball((220, 220), 70)
    image = np.random.default_rng(0).normal(0, 1 + 3 * truth)
    assert (describe_regions(image, 5).labels.array == truth).mean() > 0.99


def test_dearer_labels_leave_fewer_regions():
    image = painted(four_regions(), COLOURS, 30)
    assert describe_regions(image, label_cost=0.6).details["regions"] < 4


@pytest.mark.parametrize("objective", ["normalised", "association"])
def test_kernel_cut_separates_rings_on_which_kmeans_fails(objective):
    truth, image = _rings()
    assert agreement(kmeans(image).labels.array, truth) < 0.7
    assert agreement(kernel_cut(image, objective=objective).labels.array, truth) > 0.99


def test_kernel_cut_finds_an_object_by_its_motion_alone():
    truth = ball((40, 40), 13)
    image, motion = painted(truth, [0, 0], 1), painted(truth, [(0, 0), (0.02, 0.01)], 0.002, seed=1)
    assert agreement(kernel_cut(image, features=motion).labels.array, truth) > 0.99


def test_the_kernel_bound_touches_the_objective_and_is_nowhere_below_it():
    links = np.random.default_rng(0).random((8, 8)) ** 4
    affinity = links @ links.T
    degrees, every = affinity.sum(axis=1), labellings((8,))[1:-1]
    objective = sum(-(side @ affinity * side).sum(axis=1) / (side @ degrees) for side in (every, 1 - every))
    costs = tangent_costs(sparse.csr_matrix(affinity), degrees, np.array([1 - every[50], every[50]]))
    bound = np.where(every, costs[1], costs[0]).sum(axis=1)
    assert bound[50] == pytest.approx(objective[50])
    assert (bound >= objective - 1e-12).all()


@pytest.mark.parametrize("method", METHODS[1:])
def test_no_round_raises_the_energy_and_all_share_one_solver(method, monkeypatch):
    solvers, minimise = [], PottsCut.minimise

    def counted(solver, *arguments, **options):
        solvers.append(solver)
        return minimise(solver, *arguments, **options)

    monkeypatch.setattr(PottsCut, "minimise", counted)
    ramp = np.linspace(0, 6, 60)[:, None] ** 1.5
    result = method(painted(four_regions(60), [0, 2, 4, 6], 5) + ramp, 4)
    assert len(result.energies) == len(solvers) > 1
    assert len(set(solvers)) == 1
    assert (np.diff(result.energies) <= 0).all()
    assert result.energy == result.energies[-1]
