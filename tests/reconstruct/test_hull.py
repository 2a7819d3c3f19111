from dataclasses import replace

import cv2
import numpy as np
import pytest

import volseg as vs
from volseg.camera import Camera, flip_opengl, pinhole, rigid
from volseg.progress import Observer, observed_by
from volseg.reconstruct.cones import Cones
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.synthetic import make_scene
from volseg.views import View

BOX = np.array([[-66.0] * 3, [66.0] * 3])


@pytest.fixture(scope="module")
def pot():
    return make_scene(views=14, size=(200, 150))


@pytest.fixture(scope="module")
def pot_hull(pot):
    return vs.visual_hull(pot.views, 64, BOX)


def ball_view(centre, target=(0, 0, 0), focal=200, lens=()):
    """The exact silhouette of a ball of radius 1 at the origin."""
    camera = Camera.looking_at(target, centre, pinhole(focal, focal, 79.5, 59.5), 160, 120)
    pixels = np.dstack(np.meshgrid(np.arange(160.0), np.arange(120.0)))
    if lens:
        straight = cv2.undistortPoints(
            pixels.reshape(-1, 1, 2), camera.intrinsics, np.array(lens), P=camera.intrinsics
        )
        pixels = straight.reshape(pixels.shape)
    rays = camera.rays(pixels)
    miss = np.linalg.norm(np.cross(rays, centre), axis=2) / np.linalg.norm(rays, axis=2)
    return View(str(centre), replace(camera, distortion=lens), mask=(miss < 1) & (rays @ centre < 0))


def directions(count):
    spread = np.random.default_rng(0).normal(size=(count, 3))
    return spread / np.linalg.norm(spread, axis=1, keepdims=True)


@pytest.mark.parametrize(
    "options", [{}, {"focal": 170, "lens": (-0.4, 0.1, 0, 0), "target": (0.4, 0.3, 0.2)}]
)
def test_a_ball_is_found_and_carved_to_a_fraction_of_a_voxel(options):
    hull = vs.visual_hull([ball_view(5 * direction, **options) for direction in directions(40)], 32)
    errors = (np.linalg.norm(hull.mesh.vertices, axis=1) - 1) / hull.grid.spacing[0]
    assert hull.mesh.is_closed
    assert np.abs(errors).mean() < 0.15
    assert hull.grid.spacing[0] < 2.4 / 32


def test_the_octree_gives_what_looking_at_every_voxel_gives(pot):
    inside_the_grid = ball_view(np.array([50.0, 40, 30]), focal=60)
    views = [*pot.views, replace(inside_the_grid, mask=np.tri(120, 160, 70, bool))]
    cones = Cones.of([view.camera for view in views], [view.mask for view in views])
    grid = vs.Grid.regular((61, 70, 75), 2.5, -90)
    depths = cones.depths_inside(grid, np.argwhere(np.ones(grid.shape)))
    expected = np.where(np.isfinite(depths).sum(axis=1) >= cones.quorum, depths.min(axis=1).clip(-3, 3), -3)
    np.testing.assert_allclose(cones.carve(grid).ravel(), expected, atol=0.02)


def test_the_hull_is_what_projects_into_every_mask(pot, pot_hull):
    points = pot_hull.grid.to_world(np.argwhere(np.ones(pot_hull.grid.shape)))
    expected = np.ones(len(points), bool)
    for view in pot.views:
        x, y = np.rint(view.camera.project(points)).astype(int).clip(0, (199, 149)).T
        expected &= view.mask[y, x]
    clear = np.abs(pot_hull.field.ravel()) > 0.35
    np.testing.assert_array_equal(pot_hull.field.ravel()[clear] > 0, expected[clear])
    assert pot_hull.outvoted == ()


def test_the_thread_count_changes_nothing(pot, pot_hull):
    with vs.use_threads(3):
        np.testing.assert_array_equal(vs.visual_hull(pot.views, 64, BOX).field, pot_hull.field)


def test_views_abstain_outside_their_frame_and_behind_them():
    views = [ball_view(5 * direction) for direction in directions(12)]
    close_up = ball_view(np.array([0, 3.0, 0]), target=(1, 0, 0), focal=400)
    away = replace(ball_view(np.array([3.0, 0, 0]), target=(9, 0, 0)), mask=views[0].mask)
    box = [-1.5] * 3 + [1.5] * 3
    volumes = [vs.visual_hull(each, 32, box).mesh.volume for each in (views, [*views, close_up, away])]
    assert volumes[1] == pytest.approx(volumes[0], rel=0.01)


def painted(shape, *where):
    return lambda mask: shape(mask.astype(np.uint8), *where, 0, -1) > 0


@pytest.mark.parametrize(
    "damage",
    [
        painted(cv2.circle, (100, 80), 12),
        painted(cv2.rectangle, (0, 0), (100, 150)),
        painted(cv2.rectangle, (99, 0), (102, 90)),
        np.logical_not,
    ],
    ids=["hole", "bite", "slot", "inverted"],
)
def test_one_bad_mask_is_outvoted(damage, pot, pot_hull):
    views = list(pot.views)
    views[6] = replace(views[6], mask=damage(views[6].mask))
    hull = vs.visual_hull(views, 64, BOX)
    assert np.mean(hull.field[pot_hull.field > 0.5] < 0) < 0.001
    assert hull.mesh.volume < 1.03 * pot_hull.mesh.volume
    assert hull.outvoted == (views[6].name,)


def test_bad_masks_do_not_shrink_the_bounds(pot):
    views = list(pot.views)
    views[2] = replace(views[2], mask=np.zeros((150, 200), bool))
    views[6] = replace(views[6], mask=views[6].mask & (np.arange(200) > 100))
    with observed_by(Observer()) as observer:
        vertices = vs.visual_hull(views, 64).mesh.vertices
    np.testing.assert_allclose(np.ptp(vertices, axis=0)[:2], np.ptp(pot.truth.vertices, axis=0)[:2], atol=3)
    assert "view02.png are empty" in observer.notes[0]


def reposed(change):
    return lambda view: replace(
        view, camera=replace(view.camera, camera_from_world=change(view.camera.camera_from_world))
    )


@pytest.mark.parametrize(
    ("mix_up", "message"),
    [
        (reposed(np.linalg.inv), "poses are inverted: camera-to-world"),
        (reposed(flip_opengl), "OpenGL and OpenCV axes are mixed up"),
        (reposed(lambda pose: np.linalg.inv(flip_opengl(pose))), "inverted and then turned from OpenGL"),
        (reposed(lambda pose: rigid(np.eye(3), (0, 0, 300))), "turntable"),
        (lambda view: replace(view, mask=~view.mask), "masks are inverted"),
        (
            lambda view: View("", replace(view.camera, width=150, height=200), mask=np.rot90(view.mask)),
            "quarter clockwise",
        ),
    ],
)
def test_a_mix_up_is_named(mix_up, message, pot):
    with pytest.raises(vs.InputError, match=message):
        vs.visual_hull(list(map(mix_up, pot.views[::2])), 32)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (2, {}, "too few views.*view00.png, view01.png"),
        (14, {"resolution": 0}, "resolution must be"),
        (14, {"resolution": 100_000}, "resolution must be"),
        (14, {"bounds": (0, 0, 0, 1, 1, 0)}, "opposite corners"),
        (14, {"bounds": (200, 200, 200, 300, 300, 300), "resolution": 16}, "within the given bounds"),
    ],
)
def test_impossible_requests_are_refused(count, options, message, pot):
    with pytest.raises(vs.InputError, match=message):
        vs.visual_hull(pot.views[:count], **options)


def test_rendered_depth_is_that_of_the_ball():
    scene = make_scene("ball", views=1, size=(80, 60))
    camera = scene.views[0].camera
    depth = render_depth(scene.truth, camera)
    y, x = np.nonzero(np.isfinite(depth))
    points = camera.centre + camera.rays(np.column_stack([x, y])) * depth[y, x, None]
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 50, atol=0.05)
    assert (np.einsum("ij,ij->i", points, camera.centre - points) > -100).all()
    assert len(x) == pytest.approx(np.pi * camera.focal_length**2 * 50**2 / (330**2 - 50**2), rel=0.01)


@pytest.mark.parametrize("handedness", [1, -1])
def test_skipping_a_closed_meshs_back_faces_changes_no_depth(handedness, pot):
    mirror, camera = np.diag([handedness, 1, 1, 1]), pot.views[3].camera
    mirrored = replace(camera, camera_from_world=camera.camera_from_world @ mirror)
    mesh = vs.Mesh(pot.truth.vertices @ mirror[:3, :3], pot.truth.faces[:, ::handedness])
    np.testing.assert_allclose(render_depth(mesh, mirrored, closed=True), render_depth(pot.truth, camera))
