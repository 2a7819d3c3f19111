from dataclasses import replace

import numpy as np
import pytest

LAMP = np.array([0.3, -0.2, 0])  # To the camera's right, and above it.


@pytest.fixture(scope="module")
def lamplit(exact_ball):
    def paint(camera, normals):
        return (100 + 30 * np.sin(3 * normals[..., 0])) * np.exp(normals @ (LAMP @ camera.rotation)) - 4

    return exact_ball.photos(paint)


def assert_lamp(ball, lights, expected, tolerance):
    lamps = [camera.rotation @ row[:3] for camera, row in zip(ball.cameras, lights.coefficients, strict=True)]
    np.testing.assert_allclose(lamps, np.tile(expected, (len(lamps), 1)), atol=tolerance)


def test_a_lamp_that_moves_with_the_camera_is_measured(exact_ball, lamplit):
    lights = exact_ball.lights(lamplit, exact_ball.surface())
    assert_lamp(exact_ball, lights, LAMP, 0.01)
    assert np.abs(lights.coefficients[:, 3:]).max() < 0.01
    assert lights.misfit < 0.01


def test_exposures_and_highlights_do_not_move_it(exact_ball, lamplit):
    grey = (lamplit.grey + 4) * np.random.default_rng(0).uniform(0.7, 1.3, (len(lamplit), 1, 1)) - 4
    grey[:, 55:75, 30:50] = 255
    assert_lamp(exact_ball, exact_ball.lights(replace(lamplit, grey=grey), exact_ball.surface()), LAMP, 0.02)


def test_a_fixed_lamp_is_taken_for_the_surfaces_colour(exact_ball):
    lights = exact_ball.lights(exact_ball.photos(lambda _, n: 100 * np.exp(n @ LAMP)), exact_ball.surface())
    assert np.abs(lights.coefficients).max() < 0.01


def test_a_surface_that_no_view_sees_has_no_light(exact_ball, lamplit):
    photos = replace(lamplit, silhouettes=np.zeros_like(lamplit.silhouettes))
    assert not exact_ball.lights(photos, exact_ball.surface()).coefficients.any()
