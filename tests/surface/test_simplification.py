from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh

from volseg import Mesh
from volseg.mesh import Texture
from volseg.surface import simplify
from volseg.surface.atlas import lay_out
from volseg.surface.distance import Nearest


@pytest.fixture(scope="module")
def ball():
    shape = trimesh.creation.icosphere(4)
    return Mesh(shape.vertices, shape.faces)


def ramp(turns=3, steps=240):
    """A spiral that faces upwards all along, and so lies over itself."""
    angles, radii = np.meshgrid(np.linspace(0, 2 * np.pi * turns, steps), (1, 2), indexing="ij")
    vertices = np.column_stack(
        [each.ravel() for each in (radii * np.cos(angles), radii * np.sin(angles), angles / 30)]
    )
    return Mesh(vertices, (2 * np.arange(steps - 1)[:, None, None] + [[0, 1, 3], [0, 3, 2]]).reshape(-1, 3))


@pytest.mark.parametrize("longest_side", [256, 2048])
@pytest.mark.parametrize("shape", ["ball", "ramp"])
def test_an_atlas_gives_each_face_texels_of_its_own(ball, shape, longest_side):
    mesh = ball if shape == "ball" else ramp()
    atlas = lay_out(mesh, 0.01, longest_side)
    areas = np.linalg.det(atlas.corners[:, 1:] - atlas.corners[:, :1]) / 2
    assert max(atlas.owners.shape) <= longest_side and atlas.corners.min() >= 3 and (areas > 0).all()
    density = areas / mesh.face_areas
    assert density.min() > 0.4 * density.max()
    assert longest_side == 256 or density.max() == pytest.approx(0.01**-2, rel=0.02)
    covered = np.zeros(np.multiply(atlas.owners.shape, 4), np.uint8)
    for triangle in np.rint(atlas.corners * 4).astype(np.int32):
        cv2.fillConvexPoly(covered, triangle, 1)
    assert covered.sum() / 16 == pytest.approx(areas.sum(), rel=0.06)


def test_nearest_places_are_those_of_brute_force(ball):
    points = np.random.default_rng(0).normal(size=(40, 3))
    points *= 0.99 / np.linalg.norm(points, axis=1, keepdims=True)
    faces, shares = Nearest(ball).places(points)
    expected = trimesh.proximity.closest_point_naive(trimesh.Trimesh(ball.vertices, ball.faces), points)[0]
    np.testing.assert_allclose(
        np.einsum("ij,ijk->ik", shares, ball.vertices[ball.faces[faces]]), expected, atol=1e-9
    )


def test_simplifying_keeps_a_texture_finer_than_the_faces(ball):
    stripes = np.rint(128 + 100 * np.sin((np.arange(256) + 0.5) / 256 * 40)).astype(np.uint8)
    image = np.tile(stripes[None, :, None], (256, 1, 3))
    coarse = simplify(
        replace(ball, texture=Texture(image, ball.vertices[ball.faces][..., :2] / 2.2 + 0.5)), 300
    )
    assert len(coarse.faces) == 300 and coarse.is_closed
    for shares in ((0.3, 0.3, 0.4), (1, 0, 0), (0, 0.5, 0.5)):
        points = shares @ coarse.vertices[coarse.faces]
        expected = 128 + 100 * np.sin((points[:, 0] / np.linalg.norm(points, axis=1) / 2.2 + 0.5) * 40)
        assert np.abs(coarse.texture.colours_at(shares @ coarse.texture.corners)[:, 0] - expected).max() < 12


@pytest.mark.parametrize("unit", [1e-4, 1e3])
def test_an_open_mesh_keeps_its_rim_colours_and_labels(ball, unit):
    labels = 1 + (ball.vertices[ball.faces, 0].mean(axis=1) > 0).astype(np.uint16)
    whole = Mesh(
        ball.vertices * unit, ball.faces, np.rint(128 + 100 * ball.vertices).astype(np.uint8), labels
    )
    bowl = whole.select(ball.vertices[ball.faces, 2].max(axis=1) < 0.3)
    coarse = simplify(bowl, 400)
    assert 390 <= len(coarse.faces) <= 400 and coarse.area == pytest.approx(bowl.area, rel=0.03)
    np.testing.assert_allclose(coarse.colours, 128 + 100 * coarse.vertices / unit, atol=4)
    across = coarse.vertices[coarse.faces, 0].mean(axis=1) / unit
    assert set(coarse.labels[across > 0.1]) == {2} and set(coarse.labels[across < -0.1]) == {1}
