from dataclasses import replace

import numpy as np
import pytest

from volseg import memory
from volseg.errors import InputError, TooLargeError
from volseg.mesh import Mesh
from volseg.metrics import compare_meshes
from volseg.parallel import use_threads
from volseg.progress import Observer, observed_by
from volseg.reconstruct.colour import colour_mesh
from volseg.reconstruct.hull import visual_hull
from volseg.reconstruct.pieces import without_specks
from volseg.reconstruct.raster import render_faces
from volseg.reconstruct.refine import refine_hull
from volseg.reconstruct.synthetic import make_scene


@pytest.fixture(scope="module")
def pot():
    return make_scene("pot", views=24, size=(200, 160))


@pytest.fixture(scope="module")
def pot_hull(pot):
    return visual_hull(pot.views, 64)


@pytest.fixture(scope="module")
def refined_pot(pot_hull):
    return refine_hull(pot_hull, pot_hull.views)


@pytest.fixture(scope="module")
def ball():
    return make_scene("ball", views=16, size=(128, 128), texture=0)


def painted(scene, paint):
    """The scene's views, with each pixel of the object set to `paint(camera, points, normals)`."""
    views = []
    for view in scene.views:
        depth, faces = render_faces(scene.truth, view.camera)
        rays = view.camera.rays(np.argwhere(view.mask)[:, ::-1])
        points = view.camera.centre + rays * depth[view.mask][:, None]
        normals = scene.truth.vertex_normals[scene.truth.faces[faces[view.mask], 0]]
        image = np.zeros_like(view.image)
        image[view.mask] = np.round(paint(view.camera, points, normals))
        views.append(replace(view, image=image))
    return views


def test_the_hollow_opens_and_the_surface_is_within_a_fraction_of_a_voxel(pot, pot_hull, refined_pot):
    voxel = pot_hull.grid.spacing[0]
    before, after = (compare_meshes(mesh, pot.truth) for mesh in (pot_hull.mesh, refined_pot.mesh))
    assert before["completeness"] < 0.85
    assert after["completeness"] > 0.97
    assert after["accuracy"] < 0.25 * voxel
    assert refined_pot.mesh.is_closed
    assert refined_pot.mesh.volume == pytest.approx(pot.truth.volume, rel=0.02)


def test_the_result_does_not_depend_on_the_thread_count(pot_hull, refined_pot):
    with use_threads(3):
        mesh = refine_hull(pot_hull).mesh
    assert np.array_equal(mesh.vertices, refined_pot.mesh.vertices)
    assert np.array_equal(mesh.colours, refined_pot.mesh.colours)


def test_units_and_handedness_make_no_difference(pot, pot_hull):
    old_from_new = np.diag([-1000.0, 1000, 1000, 1])
    views = [
        replace(view, camera=replace(view.camera, camera_from_world=pose))
        for view in pot.views
        for pose in [view.camera.camera_from_world @ old_from_new / 1000]
    ]
    mesh = refine_hull(visual_hull(views, 64)).mesh
    restored = Mesh(mesh.vertices @ old_from_new[:3, :3], mesh.faces)
    assert mesh.volume > 0
    assert compare_meshes(restored, pot.truth)["accuracy"] < 0.25 * pot_hull.grid.spacing[0]


def test_photographs_may_lack_masks_differ_in_size_or_show_something_else(pot, pot_hull):
    views = [replace(view, mask=None) for view in pot.views]
    views[3] = views[3].reduced(150)
    # The views from above, which alone see the hollow, are left intact.
    views[12] = replace(views[12], image=views[17].image)
    views[14] = replace(views[14], image=np.zeros_like(views[14].image))
    views[19] = replace(views[19], image=None)
    scores = compare_meshes(refine_hull(pot_hull, views).mesh, pot.truth)
    assert scores["accuracy"] < 0.25 * pot_hull.grid.spacing[0]


@pytest.mark.parametrize("flash", [0, 60])
def test_a_plain_ball_keeps_its_shape_even_under_a_flash(ball, flash):
    views = painted(ball, lambda camera, _, normals: 120 - flash * normals @ camera.rotation[2:].T)
    hull = visual_hull(views, 48)
    radii = np.linalg.norm(refine_hull(hull).mesh.vertices, axis=1)
    assert np.percentile(np.abs(radii - 50), 99) < 0.25 * hull.grid.spacing[0]


@pytest.mark.parametrize("photographs", [0, 1])
def test_too_few_photographs_give_the_hull_and_a_note(pot, photographs):
    views = [
        view if index < photographs else replace(view, image=None) for index, view in enumerate(pot.views)
    ]
    hull = visual_hull(views, 32)
    with observed_by(Observer()) as observer:
        mesh = refine_hull(hull, views).mesh
    assert "visual hull" in observer.notes[-1]
    assert mesh.volume == pytest.approx(hull.mesh.volume, rel=1e-3)
    assert (mesh.colours is not None) == bool(photographs)


def test_a_box_that_cuts_the_object_leaves_a_flat_cap(pot):
    hull = visual_hull(pot.views, 48, [(-64, -64, -20), (64, 64, 64)])
    mesh, floor = refine_hull(hull).mesh, hull.mesh.vertices[:, 2].min()
    caps = [np.count_nonzero(each.vertices[:, 2] < floor + 0.01) for each in (mesh, hull.mesh)]
    assert mesh.vertices[:, 2].min() == pytest.approx(floor, abs=0.05)
    assert caps[0] > 0.85 * caps[1] > 100


def test_the_coarsest_grid_still_gives_a_closed_mesh(pot):
    hull = visual_hull(pot.views, 8)
    mesh = refine_hull(hull).mesh
    assert mesh.is_closed
    assert 0.4 < mesh.volume / hull.mesh.volume < 1.5


def test_a_flat_neighbourhood_is_refused(pot_hull):
    with pytest.raises(InputError, match="6, 18 or 26"):
        refine_hull(pot_hull, connectivity=8)


def test_a_job_too_large_for_memory_is_refused(pot_hull, monkeypatch):
    monkeypatch.setattr(memory, "_NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    with pytest.raises(TooLargeError, match="Lower the resolution"):
        refine_hull(pot_hull)


def test_specks_and_cavities_go_but_a_second_object_stays(ball):
    points, faces = ball.truth.vertices, ball.truth.faces
    second, speck = Mesh(points * 0.3 + 100, faces), Mesh(points * 0.02 - 100, faces)
    cavity = Mesh(points * 0.5, faces[:, ::-1])
    kept = without_specks(Mesh.joined([speck, ball.truth, cavity, second]))
    assert kept.volume == pytest.approx(ball.truth.volume + second.volume)


def test_colours_come_only_from_views_that_see_the_vertex(pot):
    views = painted(pot, lambda _, points, __: 128 + 2 * points)
    mesh, unseen_share = colour_mesh(pot.truth, views)
    assert np.percentile(np.abs(mesh.colours - (128 + 2 * mesh.vertices)), 99) < 3
    assert unseen_share < 0.01


def test_one_camera_sees_the_cap_that_geometry_predicts_and_colours_the_rest(ball):
    view = painted(ball, lambda *_: (200, 100, 50))[0]
    mesh, unseen_share = colour_mesh(ball.truth, [view])
    cap = (1 - 50 / np.linalg.norm(view.camera.centre)) / 2
    assert 1 - unseen_share == pytest.approx(cap, abs=0.02)
    assert np.abs(mesh.colours - np.array([200, 100, 50])).max() <= 2
