import numpy as np
import pytest

from tests.cut.reference import forward_offsets
from volseg.energy.boundary import NEAREST, boundary_weights, contrast_weights
from volseg.errors import InputError
from volseg.parallel import use_threads


@pytest.mark.parametrize("sigma", [None, 0.7])
def test_weights_follow_the_published_formula(sigma):
    image, offsets = np.random.default_rng(0).random((3, 4, 5, 2)), forward_offsets(26)
    squares = np.full((len(offsets), 3, 4, 5), np.inf)
    for k, *voxel in np.ndindex(squares.shape):
        other = voxel + offsets[k]
        if ((other >= 0) & (other < (3, 4, 5))).all():
            squares[k, *voxel] = ((image[*voxel] - image[*other]) ** 2).sum()
    variance = sigma**2 if sigma else squares[np.isfinite(squares)].mean()
    assert contrast_weights(image, offsets, sigma=sigma) == pytest.approx(
        np.exp(-squares / 2 / variance), rel=1e-5
    )


def test_a_flat_image_has_full_weights():
    assert contrast_weights(np.ones((1, 1, 3, 1)), [(0, 1)]).ravel().tolist() == [1, 1, 0]


def test_threads_change_nothing():
    image, offsets = np.random.default_rng(1).random((9, 20, 30, 1)), forward_offsets(6)
    with use_threads(1):
        alone = contrast_weights(image, offsets)
    with use_threads(3):
        assert np.array_equal(contrast_weights(image, offsets), alone)


def test_sigma_must_be_positive():
    with pytest.raises(InputError, match="Sigma"):
        contrast_weights(np.ones((1, 2, 2, 1)), [(0, 1)], sigma=0)


def test_whole_weights_are_rounded_down_or_to_the_nearest():
    likeness = np.array([[0, 0.26, 1], [0, 0.5, 1]])
    assert boundary_weights(likeness, [10, 4], floor=0.5).tolist() == [[5, 7, 15], [2, 4, 6]]
    assert boundary_weights(likeness, 10, extra=NEAREST).tolist() == [[0, 3, 10], [0, 5, 10]]
