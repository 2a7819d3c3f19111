from dataclasses import replace

import numpy as np
import pytest

from volseg.reconstruct.rims import RimOptions, outline_distances, rim_equations

OPTIONS = RimOptions()


@pytest.fixture(scope="module")
def photos(exact_ball):
    return exact_ball.photos(lambda *_: 120)


def equations(photos, surface):
    return rim_equations(
        photos, outline_distances(photos, OPTIONS), surface, np.zeros(len(surface.points)), OPTIONS
    ).T


def test_distances_are_those_to_the_balls_circle(exact_ball, photos):
    circle = 400 * exact_ball.radius / np.sqrt(200**2 - exact_ball.radius**2)
    expected = circle - np.hypot(*np.indices((128, 128)) - 63.5)
    errors = np.abs(outline_distances(photos, OPTIONS)[0] - expected)
    assert errors[np.abs(expected) < 0.5].max() < 0.2
    assert errors[np.abs(expected) < OPTIONS.reach].max() < 0.5


@pytest.mark.parametrize("error", [-1, 0, 1])
def test_rims_are_led_to_the_outlines(error, exact_ball, photos):
    stiffness, force = equations(photos, exact_ball.surface(error))
    assert force.sum() / stiffness.sum() == pytest.approx(-error, abs=0.03 + 0.15 * abs(error))


def test_only_vertices_that_rays_graze_are_moved(exact_ball, photos):
    stiffness, _ = equations(replace(photos, grey=photos.grey[:1]), exact_ball.surface())
    towards_camera = (exact_ball.cameras[0].centre - exact_ball.middle) / 200
    heights = exact_ball.unit.vertices[stiffness > 0] @ towards_camera
    assert len(heights) > 50
    np.testing.assert_allclose(heights, exact_ball.radius / 200, atol=0.1)


def test_a_shifted_silhouette_weighs_little_and_a_distant_outline_nothing(exact_ball, photos):
    one = replace(photos, grey=photos.grey[:1])
    shifted = replace(one, silhouettes=np.roll(one.silhouettes, 3, axis=2))
    surface = exact_ball.surface()
    assert equations(shifted, surface)[0].sum() < 0.02 * equations(one, surface)[0].sum()
    assert not equations(photos, exact_ball.surface(-4)).any()
