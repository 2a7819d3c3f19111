import numpy as np
import pytest
from scipy.stats import multivariate_normal

from volseg.energy.appearance import Mixture, Palette, histogram_costs


def test_a_palette_keeps_sixteen_bit_grey_exact():
    image = np.random.default_rng(0).integers(-3024, 30000, (4, 50, 50, 1))
    palette = Palette.of(image)
    assert np.array_equal(palette.colours[palette.index], image)
    assert np.array_equal(palette.totals, np.unique(image, return_counts=True)[1])


@pytest.mark.parametrize(("channels", "error"), [(2, 1), (3, 4), (4, 8), (7, 30)])
def test_a_palette_is_near_the_image(channels, error):
    random = np.random.default_rng(0)
    image = np.tile(random.integers(0, 256, (1, 90, 90, min(channels, 4))), 2)[..., :channels]
    palette = Palette.of(image)
    assert np.abs(palette.colours[palette.index] - image).max() <= error


def test_histograms_are_smoothed_by_adding_one():
    costs = histogram_costs(np.array([2, 1, 0, 4]), bins=np.array([0, 0, 1, 2]))
    assert np.exp(-costs) == pytest.approx([0.4, 0.4, 0.1, 0.5])


def test_a_mixture_finds_the_true_density():
    truth = multivariate_normal([5, -2], [[4, 1.5], [1.5, 1]])
    palette = Palette.of(truth.rvs(20_000, random_state=0))
    errors = (
        Mixture(palette, 1).fit(palette.totals) + truth.logpdf(palette.colours) + np.log(palette.variance)
    )
    assert np.average(np.abs(errors), weights=palette.totals) < 0.06


def test_a_mixture_can_be_fitted_to_one_voxel():
    palette = Palette.of(np.arange(10.0)[:, None])
    assert Mixture(palette).fit(palette.counts(np.arange(10) == 3)).argmin() == 3
