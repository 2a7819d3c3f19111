"""Each term of the sketch has a picture that is segmented well with it, and badly without it."""

import numpy as np
import pytest

import volseg as vs
from tests.segment.scenes import dice, noise
from volseg.segment import sketch, terms

Y, X = np.indices((120, 120))
RADIUS, ANGLE = np.hypot(Y - 60, X - 60), np.arctan2(Y - 60, X - 60)
NOISE = noise(X.shape, 1)


def line_and_loop(reach=10):
    marks = 2 * (np.abs(RADIUS - 54) < 0.6)
    marks[60, 60 - reach : 60 + reach] = 1
    return marks


def rough_disc(radius):
    """Its mean is the background's."""
    return np.where(radius > RADIUS, 30, 8) * NOISE, line_and_loop(radius - 4), radius > RADIUS


def small_disc_far_inside_its_loop():
    return rough_disc(14)


def disc_that_differs_in_texture_only():
    return rough_disc(18)


def disc_of_two_tissues():
    disc = RADIUS < 45
    return disc * np.where(RADIUS // 3 % 2, 200, 100) + 5 * NOISE, line_and_loop(16), disc


def faint_star():
    star = 32 + 14 * np.cos(5 * ANGLE) > RADIUS
    return 20 * star + 10 * NOISE, line_and_loop(), star


def faint_disc_with_background_on_one_side():
    disc, marks = np.hypot(Y - 60, X - 30) < 14, np.zeros_like(X)
    marks[60, 22:39], marks[45:76, 10] = 1, 2
    return 10 * disc + 10 * NOISE, marks, disc


def membrane_near_the_loop():
    return 100 * (np.abs(RADIUS - 42) < 1) + 2 * NOISE, line_and_loop(8), RADIUS < 42


SCENES = {
    "geodesic_nearness": (small_disc_far_inside_its_loop, 0.88),
    "likelihood_nearness": (disc_of_two_tissues, 0.95),
    "intensity_likelihood": (faint_star, 0.83),
    "texture_likelihood": (disc_that_differs_in_texture_only, 0.89),
    "remoteness": (faint_disc_with_background_on_one_side, 0.8),
    "bias": (membrane_near_the_loop, 0.9),
}


def score(scene):
    image, marks, truth = scene()
    seeds = vs.Seeds(marks[None], vs.Grid.regular((1, *marks.shape)), background=2)
    return dice(vs.segment_volume(image, seeds).labels.array[0] == 1, truth)


@pytest.mark.parametrize("name", SCENES)
def test_a_term_finds_its_scene(name):
    scene, least_dice = SCENES[name]
    assert score(scene) > least_dice


@pytest.mark.parametrize("term", terms.TERMS, ids=lambda term: term.__name__)
def test_every_term_has_a_scene_that_fails_without_it(term, monkeypatch):
    scene, least_dice = SCENES[term.__name__]
    monkeypatch.setattr(sketch, "TERMS", [other for other in terms.TERMS if other is not term])
    assert score(scene) < least_dice
