"""A ball with a known pattern, photographed by ray casting."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from volseg import Camera, InputError, Mesh, Observer, View, Views, observed_by, use_threads
from volseg.camera import pinhole
from volseg.reconstruct.texture import texture_mesh
from volseg.views import Original

SIDE = 256


def pattern(points):
    return 120 + 45 * np.sin(points * (31, 23, 27)) + 25 * np.sin(3 * points[..., ::-1])


def photograph(number, direction, distortion=()):
    import cv2

    intrinsics = pinhole(440, 440, SIDE / 2, SIDE / 2)
    camera = Camera.looking_at((0, 0, 0), 4 * direction, intrinsics, SIDE, SIDE)
    pixels = np.indices((SIDE, SIDE), float)[::-1].reshape(2, -1).T
    if distortion:
        pixels = cv2.undistortPoints(pixels[:, None], intrinsics, np.array(distortion), P=intrinsics)[:, 0]
    rays = camera.rays(pixels)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    along = -rays @ camera.centre
    inside = along**2 - 15
    points = camera.centre + rays * (along - np.sqrt(inside.clip(0)))[:, None]
    image = np.where(inside[:, None] > 0, pattern(points), (0, 255, 0)).round().astype(np.uint8)
    return View(f"{number}.png", replace(camera, distortion=distortion), image.reshape(SIDE, SIDE, 3))


@pytest.fixture(scope="module")
def ball():
    shape = trimesh.creation.icosphere(4)
    return Mesh(shape.vertices, shape.faces)


@pytest.fixture(scope="module")
def directions():
    shape = trimesh.creation.icosahedron()
    return np.vstack([shape.vertices, shape.face_normals])


@pytest.fixture(scope="module")
def views(directions):
    return [photograph(*each) for each in enumerate(directions)]


def errors(mesh, shares=(0.2, 0.3, 0.5)):
    """For each face, in levels of 255."""
    points = shares @ mesh.vertices[mesh.faces]
    expected = pattern(points / np.linalg.norm(points, axis=1, keepdims=True))
    return np.abs(mesh.texture.colours_at(shares @ mesh.texture.corners) - expected).max(axis=1)


def test_the_texture_is_right_up_to_the_edges_of_its_charts_on_any_threads(ball, views):
    textured = texture_mesh(ball, views)
    assert max(errors(textured, shares).max() for shares in [(0.2, 0.3, 0.5), (1, 0, 0), (0, 0.5, 0.5)]) < 8
    assert textured.texture.image.min() > 30 and np.array_equal(textured.faces, ball.faces)
    with use_threads(1):
        np.testing.assert_array_equal(texture_mesh(ball, views).texture.image, textured.texture.image)


def test_exposure_highlights_obstacles_and_blur_are_left_out(ball, views):
    import cv2

    spoiled = []
    for number, view in enumerate(views):
        image = np.rint(view.image * (0.8, 1, 1.25)[number % 3]).clip(0, 255).astype(np.uint8)
        cv2.circle(image, (128, 128), 14, (255, 255, 255), -1)  # Just where each view is best.
        if number % 8 == 0:
            image[:, 90:150] = (10, 10, 60)
        spoiled.append(replace(view, image=cv2.blur(image, (15, 15)) if number % 8 == 4 else image))
    found = errors(texture_mesh(ball, spoiled))
    assert np.median(found) < 5 and found.max() < 20


def test_detail_comes_from_the_full_size_photographs_through_their_lens(ball, directions):
    full = [photograph(*each, (-0.9, 0, 0, 0)) for each in enumerate(directions[:12])]
    small = [view.reduced(32) for view in full]
    originals = {view.name: Original((SIDE, SIDE), photograph=view.image.copy) for view in full}
    assert np.median(errors(texture_mesh(ball, small))) > 4
    assert np.median(errors(texture_mesh(ball, Views(small, originals=originals)))) < 2


def test_hidden_faces_take_no_colour_from_what_hides_them(ball, views):
    inner = replace(ball, vertices=ball.vertices * 0.5)
    texture = texture_mesh(Mesh.joined([ball, inner]), views[:12], size=256).texture
    assert max(texture.image.shape) <= 256
    assert np.ptp(texture.colours_at(texture.corners[len(ball.faces) :].mean(axis=1))) <= 1


def test_no_photograph_gives_a_note_and_a_bad_size_an_error(ball, views):
    behind = replace(ball, vertices=ball.vertices + 3 * views[0].camera.centre)
    for mesh, given in ((ball, [replace(views[0], image=None)]), (behind, views[:1])):
        with observed_by(Observer()) as observer:
            assert texture_mesh(mesh, given).texture is None
        assert "No photograph" in observer.notes[-1]
    with pytest.raises(InputError, match="256 to 16384"):
        texture_mesh(ball, views, size=10)
