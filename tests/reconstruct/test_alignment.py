from dataclasses import replace

import numpy as np
import pytest

from volseg.reconstruct.alignment import AlignmentOptions, photometric_equations


@pytest.fixture(scope="module")
def photos(exact_ball):
    return exact_ball.photos(exact_ball.mottled)


def equations(photos, lights, surface):
    patches = np.floor(surface.points / 10).astype(int) @ (10_000, 100, 1)
    return photometric_equations(photos, lights, surface, patches, AlignmentOptions())


def best_move(ball, photos, error):
    surface = ball.surface(error)
    system = equations(photos, ball.lights(photos, surface), surface)
    return system[:, 0, 3].sum() / system[:, 0, 0].sum()


@pytest.mark.parametrize("error", [-0.3, 0, 0.3])
def test_texture_leads_back_to_the_true_surface(error, exact_ball, photos):
    assert best_move(exact_ball, photos, error) == pytest.approx(-error, abs=0.05)


def test_exposures_and_a_view_of_something_else_do_not_mislead(exact_ball, photos):
    grey = photos.grey * np.random.default_rng(0).uniform(0.7, 1.3, (len(photos), 1, 1))
    grey[::8] = grey[4::8]
    assert best_move(exact_ball, replace(photos, grey=np.float32(grey)), 0.3) == pytest.approx(-0.3, abs=0.06)


def test_shading_gives_the_tilt_where_there_is_no_texture(exact_ball):
    photos = exact_ball.photos(lambda camera, normals: 100 * np.exp(0.4 * normals @ camera.rotation[0]) - 4)
    surface = exact_ball.surface()
    lights = exact_ball.lights(photos, surface)
    # At random, since a patch's exposure would absorb a tilt that all its vertices share.
    tilts, tilted = np.random.default_rng(0).choice([-0.05, 0.05], len(surface.points)), surface.frames.copy()
    tilted[:, 0] += tilts[:, None] * tilted[:, 1]
    system = equations(photos, lights, surface._replace(frames=tilted))
    # A move that rises along a tangent turns the normal away from that tangent.
    slopes = np.linalg.solve(system[:, 1:, 1:3].sum(axis=0), np.sign(tilts) @ system[:, 1:, 3])
    np.testing.assert_allclose(slopes, (0.05, 0), atol=0.005)


def test_hidden_vertices_get_no_equations(exact_ball, photos):
    lights = exact_ball.lights(photos, exact_ball.surface())
    assert not equations(photos, lights, exact_ball.surface(-5)).any()
