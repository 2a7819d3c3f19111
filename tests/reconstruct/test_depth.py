import numpy as np
import pytest

from volseg.reconstruct.depth import DepthOptions, choose_neighbours, estimate_depths
from volseg.reconstruct.fusion import FusionOptions, confidences

HULL_RADIUS = 28


@pytest.fixture(scope="module")
def loose_hull(exact_ball):
    radii = np.linalg.norm(np.moveaxis(np.indices((64,) * 3), 0, -1) - exact_ball.middle, axis=3)
    return np.float32(HULL_RADIUS - radii).clip(-3, 3)


@pytest.fixture(scope="module")
def maps(exact_ball, loose_hull):
    return estimate_depths(exact_ball.photos(exact_ball.mottled), loose_hull)


def test_depths_and_slants_are_those_of_the_ball_inside_a_loose_hull(exact_ball, maps):
    errors, cosines = [], []
    for camera, planes, focal in zip(exact_ball.cameras, maps.planes, maps.photos.focals, strict=True):
        depth, normals, inside = (each[::4, ::4] for each in exact_ball.trace(camera))
        chosen = inside > 8
        errors += list(1 / planes[chosen, 0] - depth[chosen])
        found = -(planes[chosen][:, [1, 2, 0]] * (focal, focal, 1)) @ camera.rotation
        cosines += list((found * normals[chosen]).sum(axis=1) / np.linalg.norm(found, axis=1))
    assert np.percentile(np.abs(errors), 90) < 0.5
    assert np.degrees(np.arccos(np.median(cosines))) < 10


def test_the_search_spans_the_hull(maps):
    entry, way_out = 1 / maps.spans[:, 16, 16].T
    np.testing.assert_allclose(entry, 200 - HULL_RADIUS, atol=1.5)
    np.testing.assert_allclose(way_out, 200 + HULL_RADIUS, atol=1.5)
    assert not maps.spans[:, 0, 0].any()


def test_only_texture_gives_confidence(exact_ball, loose_hull, maps):
    plain = estimate_depths(exact_ball.photos(lambda *_: 120), loose_hull)
    textured, blank = (confidences(each, exact_ball.middle, FusionOptions()) for each in (maps, plain))
    assert np.median(textured[:, 12:21, 12:21]) > 0.8
    assert blank.max() == 0


def test_neighbours_are_the_nearest_views_at_a_useful_angle():
    angles = np.radians([0, 4, 12, 15, -30, 80, 90, 180])
    centres = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    neighbours = choose_neighbours(centres, np.zeros(3), DepthOptions())
    assert neighbours[0] == [2, 4, 5]
    assert neighbours[-1] == []
    assert choose_neighbours(centres, np.zeros(3), DepthOptions(neighbours=1, least_angle=3))[0] == [1]
