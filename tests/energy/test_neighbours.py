import numpy as np
import pytest

from tests.cut.reference import edges_of, forward_offsets
from volseg.energy.neighbours import crofton_weights
from volseg.errors import InputError

SPACINGS = [(1, 1, 1), (2.5, 0.8, 0.8), (10, 1.5, 1.5)]


def border_cost(inside, connectivity, spacing):
    offsets = forward_offsets(connectivity)
    k, tails, heads = edges_of(inside.shape, offsets)
    return crofton_weights(offsets, spacing)[k] @ (inside.flat[tails] != inside.flat[heads])


def distance_from_centre(shape, spacing):
    points = (np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2) * spacing
    return np.linalg.norm(points - [0.3 * (shape[0] > 1), 0.2, 0.1], axis=-1)


@pytest.mark.parametrize("connectivity", [4, 8, 6, 18, 26])
def test_offsets_list_each_pair_of_neighbours_once(connectivity):
    offsets = forward_offsets(connectivity)
    assert len(np.unique(np.vstack([offsets, -offsets]), axis=0)) == 2 * len(offsets) == connectivity
    assert offsets[:, 0].any() == (connectivity not in (4, 8))


@pytest.mark.parametrize("connectivity", [6, 18, 26])
@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_sphere_costs_its_area(connectivity, spacing):
    radius = 22 * spacing[2]
    shape = tuple(int(2 * radius / step) + 4 for step in spacing)
    cost = border_cost(distance_from_centre(shape, spacing) < radius, connectivity, spacing)
    assert cost == pytest.approx(4 * np.pi * radius**2, rel=0.04)


@pytest.mark.parametrize("connectivity", [4, 8])
def test_a_circle_costs_its_length_whatever_the_thickness(connectivity):
    inside = distance_from_centre((1, 70, 130), (7, 1, 0.5)) < 30
    assert border_cost(inside, connectivity, (7, 1, 0.5)) == pytest.approx(2 * np.pi * 30, rel=0.02)


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize(("connectivity", "cubic_error"), [(6, 0.34), (18, 0.14), (26, 0.08)])
def test_a_plane_costs_about_its_area(connectivity, cubic_error, spacing):
    normals = np.vstack([np.eye(3), np.random.default_rng(0).normal(size=(500, 3))])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = forward_offsets(connectivity)
    edges_cut = np.abs(normals @ (offsets * spacing).T) / np.prod(spacing)
    error = np.abs(edges_cut @ crofton_weights(offsets, spacing) - 1)
    assert error.max() < (cubic_error if spacing == (1, 1, 1) else 0.35)
    assert error.mean() < (0.09 if connectivity == 6 else 0.07)


def test_weights_follow_their_edges_when_axes_are_swapped_or_flipped():
    offsets, spacing = forward_offsets(26), np.array([3, 1, 0.7])
    swapped = crofton_weights(offsets[:, ::-1] * [1, -1, 1], spacing[::-1])
    assert swapped == pytest.approx(crofton_weights(offsets, spacing))


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="6, 18 or 26"):
        forward_offsets(10)
    with pytest.raises(InputError, match="positive"):
        crofton_weights(forward_offsets(6), (0, 1, 1))
