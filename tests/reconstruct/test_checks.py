from dataclasses import replace

import numpy as np
import pytest

import volseg as vs
from volseg.reconstruct.checks import CheckOptions, check_result
from volseg.reconstruct.pieces import count_pieces
from volseg.reconstruct.support import Support
from volseg.reconstruct.synthetic import make_scene
from volseg.surface import isosurface


@pytest.fixture(scope="module")
def ball():
    return vs.visual_hull(make_scene("ball", views=20, size=(200, 150)).views, 64)


def carved(hull, removed):
    """The hull without the voxels where `removed(x, y, z)`, in millimetres."""
    points = hull.grid.to_world(np.indices(hull.grid.shape).reshape(3, -1).T)
    gone = removed(*points.T).reshape(hull.grid.shape)
    return isosurface(np.where(gone, np.float32(-1), hull.field), hull.grid)


@pytest.mark.parametrize(("shape", "tunnels"), [("ball", 0), ("ring", 1), ("pot", 2)])
def test_true_shapes_pass(shape, tunnels):
    scene = make_scene(shape, views=20, size=(200, 150))
    checks = check_result(scene.truth, vs.visual_hull(scene.views, 64))
    assert checks.faults == []
    assert (checks.figures["pieces"], checks.figures["tunnels"]) == (1, tunnels)
    assert checks.figures["photo_agreement"] > 0.8


def test_a_missing_lid_fails(ball):
    checks = check_result(carved(ball, lambda x, y, z: z > 25), ball)
    assert "silhouettes disagree" in checks.faults[0]
    assert not checks.figures["fits_silhouettes"]


@pytest.mark.parametrize(("level", "faults"), [(-52, 0), (-90, 1)])
def test_a_result_that_hangs_over_its_support_fails(ball, level, faults):
    hull = replace(ball, support=Support(np.array([0, 0, 1.0]), np.array([0, 0, level])))
    assert ["hangs in the air" in fault for fault in check_result(ball.mesh, hull).faults] == [True] * faults


def test_less_may_be_unfilled_if_the_photographs_agree_poorly(ball):
    hull = replace(ball, support=Support(np.array([0, 0, 1.0]), np.array([0, 0, -50])))
    mesh, options = carved(ball, lambda x, y, z: z > 27), CheckOptions()
    assert check_result(mesh, hull).faults == []
    (fault,) = check_result(mesh, hull, options=options._replace(doubtful=(1, options.doubtful[1]))).faults
    assert "silhouettes disagree" in fault


def test_tunnels_that_nothing_explains_fail(ball):
    mesh = carved(ball, lambda x, y, z: (np.hypot(x % 20 - 10, y % 20 - 10) < 2.5) & (np.hypot(x, y) < 40))
    assert count_pieces(mesh) == (1, 12)
    (fault,) = check_result(mesh, ball).faults
    assert "12 tunnels" in fault


def test_a_result_in_slices_fails(ball):
    faults = check_result(carved(ball, lambda x, y, z: (z + 1) % 18 < 2), ball).faults
    assert any("pieces, where the silhouettes show 1" in fault for fault in faults)


def test_photographs_of_something_else_fail_unless_only_the_hull_was_asked_for(ball):
    views = [replace(view, image=ball.views[at - 7].image) for at, view in enumerate(ball.views)]
    hull = replace(ball, views=ball.views.replaced(views))
    (fault,) = check_result(ball.mesh, hull).faults
    assert "photographs do not agree" in fault
    assert check_result(ball.mesh, hull, refined=False).faults == []


def test_plain_photographs_have_no_say(ball):
    views = [replace(view, image=np.full_like(view.image, 90)) for view in ball.views]
    checks = check_result(ball.mesh, replace(ball, views=ball.views.replaced(views)))
    assert checks.faults == [] and checks.figures["photo_agreement"] is None


def test_an_open_surface_need_not_fill_the_silhouettes(ball):
    mesh = ball.mesh.select(ball.mesh.vertices[ball.mesh.faces[:, 0], 2] > 0)
    checks = check_result(mesh, ball)
    assert checks.faults == [] and checks.figures["tunnels"] is None
