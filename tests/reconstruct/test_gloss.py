from dataclasses import replace

import numpy as np
import pytest

import volseg as vs
from benchmarks.glossy import photograph
from volseg.metrics import distance_to_mesh
from volseg.reconstruct import refine
from volseg.reconstruct.checks import check_result
from volseg.reconstruct.depth import estimate_depths
from volseg.reconstruct.fusion import trusted_planes
from volseg.reconstruct.gloss import body_colour, highlights
from volseg.reconstruct.patchmatch import STRIDE
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.synthetic import make_scene


@pytest.fixture(scope="module")
def ring():
    return make_scene("ring", views=1, size=(16, 12)).truth


@pytest.fixture(scope="module")
def shiny(ring):
    return vs.visual_hull(photograph(ring, texture=0.05, shine=0.1, turntable=True, size=(320, 240)), 48)


def is_glossy(hull):
    maps = estimate_depths(Photos.of(hull.views, hull.grid), hull.field)
    return trusted_planes(maps, (np.array(hull.grid.shape) - 1) / 2)[1]


def test_scattered_matches_tell_gloss_from_a_matt_object(shiny):
    assert is_glossy(shiny)
    assert not is_glossy(vs.visual_hull(make_scene("ring", views=30, size=(200, 150)).views, 64))


def test_highlights_dig_no_holes(ring, shiny):
    mesh = vs.refine_hull(shiny).mesh
    checks = check_result(mesh, shiny)
    assert checks.faults == [] and (checks.figures["pieces"], checks.figures["tunnels"]) == (1, 1)
    before, after = (distance_to_mesh(each.vertices, ring) for each in (shiny.mesh, mesh))
    assert after.max() < before.max()
    assert np.percentile(after, 90) < 0.5 * shiny.grid.spacing[0]


def test_a_white_spot_is_a_highlight_but_one_of_the_body_s_colour_is_not():
    view = make_scene("ball", views=1, size=(320, 240)).views[0]
    rows, columns = np.mgrid[:240, :320, :1][:2]
    white, red = (np.exp(-((rows - 120) ** 2 + (columns - middle) ** 2) / 50) for middle in (120, 200))
    light = (0.3, 0.05, 0.03) * (1 + 2 * red) + 0.2 * white
    views = [replace(view, image=np.uint8(255 * light ** (1 / 2.2)))]
    grid = vs.Grid.regular((200, 200, 200), 0.55, -55)
    photos = Photos.of(views, grid).halved()
    found = np.nonzero(highlights([photos, body_colour(views, grid)[0].halved()])[0])[1]
    assert len(found) and found.max() * STRIDE < photos.cameras[0].width / 2


def test_a_matt_object_that_comes_out_pierced_is_cut_again_as_glossy(monkeypatch):
    hull, cut_solid = (
        vs.visual_hull(make_scene("ball", views=30, size=(200, 150)).views, 48),
        refine.cut_solid,
    )

    def drilled_unless_glossy(field, maps, trust, offsets, options):
        level = cut_solid(field, maps, trust, offsets, options)
        if options == refine.SolidOptions():
            level[:, 10:-10:6, 10:-10:6] = -1
            drilled.append(level)
        return level

    drilled = []
    monkeypatch.setattr(refine, "cut_solid", drilled_unless_glossy)
    checks = check_result(vs.refine_hull(hull).mesh, hull)
    assert len(drilled) == 1 and checks.faults == [] and checks.figures["tunnels"] == 0


def test_the_body_colour_is_blind_to_white_reflections_and_absent_from_a_grey_object(shiny):
    def painted(glare):
        lights = [(0.12, 0.05, 0.02) + glare * (view.image / 255) ** 2.2 for view in shiny.views]
        images = [np.uint8(np.rint(255 * light.clip(0, 1) ** (1 / 2.2))) for light in lights]
        return [replace(view, image=image) for view, image in zip(shiny.views, images, strict=True)]

    def change(channel):
        matt, glossy = (channel(painted(glare)) for glare in (0, 0.7))
        return np.abs(glossy.grey / matt.grey.max() - 1)[matt.silhouettes == 255].max()

    assert change(lambda views: Photos.of(views, shiny.grid)) > 0.5
    assert change(lambda views: body_colour(views, shiny.grid)[0]) < 0.06
    assert body_colour(shiny.views, shiny.grid) == []
