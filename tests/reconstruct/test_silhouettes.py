from dataclasses import replace

import cv2
import numpy as np
import pytest

import volseg as vs
from volseg.reconstruct.silhouettes import with_silhouettes
from volseg.reconstruct.synthetic import make_scene

DOWN, ACROSS = np.mgrid[-0.5:0.5:150j, -0.5:0.5:200j][..., None]
BACKDROPS = {
    "dark": np.zeros((150, 200, 3)),
    "lit in the middle": (250 - 140 * (DOWN**2 + ACROSS**2)) * np.ones(3),
    "green": (1 - 0.4 * DOWN) * (40, 150, 50),
    "on a cloth": np.where(DOWN > 0.2, (90, 40, 110), (10, 10, 10)),
}


@pytest.fixture(scope="module")
def views():
    return make_scene(views=8, size=(200, 150)).views


def against(view, backdrop):
    shadow = cv2.GaussianBlur(np.roll(view.mask, (12, 10), (0, 1)).astype(float), (0, 0), 4)[..., None]
    image = np.where(view.mask[..., None], view.image, backdrop * (1 - 0.25 * shadow))
    noise = np.random.default_rng(0).normal(0, 1.5, image.shape)
    return replace(view, image=(image + noise).clip(0, 255).astype(np.uint8), mask=None)


@pytest.mark.parametrize("backdrop", BACKDROPS)
def test_the_object_is_found_against_its_backdrop(backdrop, views):
    found = with_silhouettes([against(view, BACKDROPS[backdrop]) for view in views])
    for view, truth in zip(found, views, strict=True):
        assert np.mean(view.mask[truth.mask]) > 0.99
        assert view.mask.sum() < 1.06 * truth.mask.sum()


def test_a_shadow_with_the_colour_of_the_cloth_makes_no_hole(views):
    photographs = [against(view, BACKDROPS["on a cloth"]) for view in views]
    photographs[4].image[55:68, 92:108] = (90, 40, 110)
    assert with_silhouettes(photographs)[4].mask[55:68, 92:108].all()


def test_large_pictures_get_outlines_at_their_own_size():
    views = make_scene("ball", views=2, size=(1001, 403)).views
    found = with_silhouettes([replace(views[0], mask=None), views[1]])
    assert np.count_nonzero(found[0].mask != views[0].mask) < 0.002 * views[0].mask.sum()
    assert found[1] is views[1]


def test_blank_photographs_are_refused(views):
    with pytest.raises(vs.InputError, match=r"silhouettes of view00.* are empty"):
        vs.visual_hull([replace(view, image=view.image * 0, mask=None) for view in views])


def test_the_temple_has_gaps_between_its_columns_and_no_cloth(shared):
    views = vs.read_views(shared / "data" / "multiview" / "templeRing")[::3]
    mesh = vs.visual_hull(views, 96).mesh
    published = np.array([(-0.023121, -0.038009, -0.091940), (0.078626, 0.121636, -0.017395)])
    errors = np.abs([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)] - published).ravel()
    assert np.delete(errors, 1).max() < 0.002
    handles = 1 - (len(mesh.vertices) - len(mesh.faces) / 2) / 2
    assert handles >= 3
