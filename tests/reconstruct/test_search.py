from dataclasses import replace

import cv2
import numpy as np
import pytest

import volseg as vs
from volseg.camera import Camera, pinhole
from volseg.metrics import distance_to_mesh
from volseg.reconstruct import outlines
from volseg.reconstruct.bounds import grid_over
from volseg.reconstruct.closeups import Closeup
from volseg.reconstruct.consensus import Solid
from volseg.reconstruct.outlines import Guess
from volseg.reconstruct.pictures import overlap
from volseg.reconstruct.raster import render_depth, render_faces
from volseg.reconstruct.search import SearchOptions, find_object
from volseg.reconstruct.silhouettes import with_silhouettes
from volseg.reconstruct.skin import Skin
from volseg.reconstruct.subject import SubjectOptions, find_subject
from volseg.reconstruct.support import Support
from volseg.reconstruct.survey import Sight
from volseg.reconstruct.synthetic import make_scene, mottling
from volseg.reconstruct.synthetic_room import make_room

QUICK = SearchOptions(rounds=tuple(step._replace(resolution=64) for step in SearchOptions().rounds))
TABLE = Support(np.array([0, 0, 1.0]), np.zeros(3))


@pytest.fixture(scope="module")
def room():
    return make_room(views=20, size=(240, 180))


@pytest.fixture(scope="module")
def hull(room):
    return vs.visual_hull(room.views, 80)


@pytest.fixture(scope="module")
def front():
    return make_room("ball", views=12, size=(200, 150), arc=60)


def extent(mesh):
    return np.array([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)])


def test_the_table_is_found(hull):
    assert hull.support.up[2] > np.cos(np.radians(0.5))
    assert abs(hull.support.point[2]) < 0.5


def test_silhouettes_leave_out_table_shadow_and_neighbours_and_keep_what_is_hidden(room, hull):
    whole = [np.isfinite(render_depth(room.things[0], view.camera)) for view in room.views]
    assert min(overlap(view.mask, truth) for view, truth in zip(hull.views, whole, strict=True)) > 0.88
    hidden = [(shown > 0) & truth for shown, truth in zip(room.shown, whole, strict=True)]
    worst = np.argmax([each.sum() for each in hidden])
    assert hidden[worst].sum() > 0.05 * whole[worst].sum()
    assert hull.views[worst].mask[hidden[worst]].mean() > 0.8


def test_the_result_is_the_object_alone_and_stands_on_the_table(room, hull):
    mesh, truth = vs.refine_hull(hull).mesh, room.things[0]
    assert mesh.is_closed
    assert np.abs(extent(mesh) - extent(truth)).max() < 3
    assert hull.support.height(mesh.vertices).min() > -1e-3
    assert np.median(distance_to_mesh(mesh.vertices[::10], truth)) < 0.7


def matched_above(room, height, things=None):
    """Sights with true depths, of which only the object's above that height are trusted."""
    for view in room.views:
        depths = [render_depth(thing, view.camera) for thing in things or room.things[:1]]
        depth = np.min(depths, axis=0).clip(max=1000)
        rays = view.camera.rays(np.dstack(np.mgrid[:180, :240][::-1]))
        points = view.camera.centre + rays * depth[..., None]
        yield Sight(view, depth, np.float32((depth < 1000) & (points[..., 2] > height)), points)


def test_an_object_of_which_only_the_rim_is_matched_goes_on_down_to_the_table(room):
    sights = list(matched_above(room, 65))
    found = find_subject(sights, np.array([0, 0, 40]), TABLE, None, SubjectOptions()).surface.mesh
    assert np.abs(extent(found) - extent(room.things[0]))[:, 2].max() < 5


@pytest.mark.parametrize(("aside", "top"), [(0, 130), (80, 80)])
def test_a_piece_in_the_air_is_part_of_the_object_only_if_it_is_over_it(room, aside, top):
    def ball(centre, radius):
        grid = grid_over(np.add(centre, [[-radius - 3], [radius + 3]]), 32)
        distances = np.linalg.norm(grid.to_world(np.argwhere(np.ones(grid.shape))) - centre, axis=1)
        return Solid(grid, distances.reshape(grid.shape) < radius).mesh

    sights = list(matched_above(room, 0, [ball((0, 0, 40), 40), ball((aside, 0, 113), 17)]))
    found = find_subject(sights, np.array([0, 0, 40]), TABLE, None, SubjectOptions())
    assert found.others.any() == (aside > 0)
    assert extent(found.surface.mesh)[1, 2] == pytest.approx(top, abs=5)


def test_the_first_outlines_win_back_much_of_an_unmatched_foot_with_the_tables_colour(room):
    sights = list(matched_above(room, 20))
    grid = grid_over(np.add(extent(room.things[0]), [[-9], [9]]), 48)
    solid = find_object(room.views, None, QUICK).solid
    guess = Guess(
        Solid(grid, (solid.level_on(grid) > 0) & (TABLE.heights(grid) > 20 / grid.spacing[0])), TABLE
    )

    def share_kept(step):
        coloured, kept = guess.with_colours(sights, step.footing), []
        for sight in sights[:10]:
            said = outlines.testify(coloured, step, QUICK.outlines, (sight.view, sight, None))
            foot = np.isfinite(render_depth(room.things[0], said.camera)) & (guess.shown(said.camera) < 0)
            kept.append(said.votes[foot] > 0)
        return np.concatenate(kept).mean()

    first = QUICK.rounds[0]
    assert share_kept(first) > 0.45 > share_kept(first._replace(footing=0))


def test_a_dab_in_one_photograph_chooses_another_object(room):
    at = int(np.argmax([np.sum(shown == 1) for shown in room.shown[10:]])) + 10
    dab = cv2.erode(np.uint8(room.shown[at] == 1), np.ones((15, 15), np.uint8))
    views = room.views.replaced([*room.views[:at], replace(room.views[at], mask=dab), *room.views[at + 1 :]])
    mesh = find_object(views, None, QUICK).solid.mesh
    assert np.percentile(distance_to_mesh(mesh.vertices[::10], room.things[1]), 75) < 5
    assert mesh.volume > 0.8 * room.things[1].volume


def test_one_side_gives_the_seen_surface_or_a_closed_one(front):
    hull = vs.visual_hull(find_object(front.views, None, QUICK), 48)
    seen, closed = vs.refine_hull(hull).mesh, vs.refine_hull(hull, closed=True).mesh
    assert closed.is_closed
    assert not seen.is_closed
    assert np.percentile(distance_to_mesh(seen.vertices, front.things[0]), 90) < 3
    assert seen.area > 0.3 * front.things[0].area


def test_full_frame_masks_with_bounds_mean_that_region(front):
    views = [replace(view, mask=np.ones((150, 200), bool)) for view in front.views]
    points = vs.refine_hull(vs.visual_hull(views, 64, [(-90, -100, -20), (80, 40, 110)])).mesh.vertices
    to_table, to_ball = np.abs(points[:, 2]), distance_to_mesh(points, front.things[0])
    assert np.percentile(np.minimum(to_table, to_ball), 90) < 3
    assert min(np.mean(to_table < 2), np.mean(to_ball < 2)) > 0.25


def test_a_walk_along_a_wall_gives_the_wall():
    def photograph(x, z):
        camera = Camera.looking_at((x, 0, z), (x, -500, z), pinhole(200, 200, 79.5, 59.5), 160, 120)
        points = camera.centre + 500 * camera.rays(np.argwhere(np.ones((120, 160)))[:, ::-1])
        return vs.View(f"{x} {z}", camera, np.uint8(150 + 200 * mottling(points, 2.5, 0)).reshape(120, 160))

    views = [photograph(x, z) for x in range(-300, 301, 100) for z in (-50, 50)]
    points = vs.refine_hull(vs.visual_hull(views, 64)).mesh.vertices
    assert np.median(np.abs(points[:, 1])) < 4  # A voxel is 15.
    assert np.ptp(points[:, 0]) > 650


def test_photographs_that_match_nowhere_fall_back_on_colour(front):
    random = np.random.default_rng(0)
    views = [replace(view, image=random.integers(0, 255, (150, 200, 3), np.uint8)) for view in front.views]
    assert type(with_silhouettes(views)) is vs.Views


def test_a_closeup_s_mask_returns_through_the_lens():
    camera = Camera(pinhole(300, 300, 160, 120), np.eye(4), 320, 240, distortion=(-0.25, 0.05))
    disc = cv2.circle(np.zeros((240, 320), np.uint8), (240, 70), 40, 255, -1)
    corners = np.array([(0.05, -0.4, 1), (0.5, 0.05, 1)])
    closeup = Closeup.of(vs.View("", camera, disc), corners, 1 / 250)
    assert overlap(closeup.put_back(closeup.view.image[..., 0] > 127, camera), disc > 0) > 0.98


def test_a_colour_that_one_view_alone_shows_is_foreign_unless_it_is_a_highlight():
    scene = make_scene("ball", views=24, size=(160, 120), texture=0.2)
    first = scene.views[0].image
    first[45:55, 65:75], first[65:75, 85:95] = (30, 200, 30), 250
    sights = [Sight(view, None, None, None) for view in scene.views]
    shown = [render_faces(scene.truth, view.camera)[1] for view in scene.views]
    gaps, foreign = Skin.of(scene.truth, sights, shown).compare(sights[0].tones, shown[0])
    assert foreign[47:53, 67:73].all()
    assert gaps[67:73, 87:93].min() > 3
    assert not foreign[67:73, 87:93].any()
    assert foreign[shown[0] >= 0].mean() < 0.03
