import numpy as np
import pytest

from volseg.grid import Grid
from volseg.reconstruct.fairing import RulingOptions, fair, ruling_equations
from volseg.reconstruct.tangents import RelaxOptions, relax, surface_of
from volseg.surface import isosurface
from volseg.surface.rings import rings_of


def faired(surface, targets, weights, rigidity=0.0):
    """The moves, given targets and weights (n, 3) for each vertex's move and its two slopes."""
    count = len(surface.points)
    system = np.zeros((count, 3, 4), np.float32)
    system[:, range(3), range(3)], system[:, :, 3] = weights, np.multiply(weights, targets)
    return fair(surface, system, np.full(count, rigidity), np.zeros(count, np.float32), 150)


def test_frames_and_curvature_are_those_of_a_sphere(exact_ball):
    surface = exact_ball.surface()
    np.testing.assert_allclose(surface.frames[:, 0], exact_ball.unit.vertices, atol=0.01)
    np.testing.assert_allclose(np.linalg.det(surface.frames), 1, atol=1e-5)
    # A chord of length c ends c^2 / 2r below the tangent plane.
    chords = exact_ball.unit.edges_unique_length * exact_ball.radius
    assert surface.heights.mean() == pytest.approx(-np.mean(chords**2) / (2 * exact_ball.radius), rel=0.01)


def test_without_rigidity_each_vertex_meets_its_target(exact_ball):
    surface = exact_ball.surface()
    targets = np.random.default_rng(0).normal(size=surface.points.shape)
    np.testing.assert_allclose(faired(surface, targets, (2, 0, 0)), targets[:, 0], atol=1e-4)


def test_slopes_alone_are_integrated(exact_ball):
    surface, height = exact_ball.surface(), exact_ball.unit.vertices[:, 2]
    slopes = surface.frames[:, :, 2] / exact_ball.radius * (0, 1, 1)
    np.testing.assert_allclose(faired(surface, slopes, (1e-6, 1, 1)), height, atol=0.05)


def test_rigidity_smooths_a_rough_sphere_and_keeps_its_size(exact_ball):
    errors = np.random.default_rng(0).normal(0, 0.05, (len(exact_ball.unit.vertices), 1))
    left = errors[:, 0] + faired(exact_ball.surface(errors), 0, (1, 0, 0), rigidity=100)
    assert left.std() < 0.3 * errors.std()
    assert abs(left.mean()) < 0.01


def test_relaxing_evens_out_triangles_within_the_surface_and_removes_a_fold(exact_ball):
    even = exact_ball.surface()
    slides = np.random.default_rng(0).normal(0, 0.1, (len(even.points), 1)) * even.frames[:, 1]
    points = relax(even.rings, even.points + slides, RelaxOptions())
    assert np.std(points - even.points) < 0.6 * slides.std()
    np.testing.assert_allclose(
        np.linalg.norm(points - exact_ball.middle, axis=1), exact_ball.radius, atol=0.02
    )

    ring = even.rings.neighbours[even.rings.starts[100] : even.rings.starts[101]]
    points[ring] -= 2 * np.outer((points[ring] - points[100]) @ even.frames[100, 1], even.frames[100, 1])
    folded, unfolded = (
        (surface_of(even.rings, each).frames[:, 0] * even.frames[:, 0]).sum(axis=1).min()
        for each in (points, relax(even.rings, points, RelaxOptions(slide=0.0)))
    )
    assert folded < 0
    assert unfolded > 0.9


def test_ruling_takes_a_bulge_out_of_a_bore_and_leaves_it_round():
    z, y, x = np.indices((48, 48, 48), np.float32) - 23.4
    radius, bulge = np.hypot(y, x), 1.5 * np.exp(-((z / 6) ** 2)) * (y < 0) * y**2 / (x**2 + y**2)
    field = np.minimum.reduce([radius - 12 + bulge, 21 - radius, 21 - np.abs(z)])
    tube = isosurface(field, Grid.regular(field.shape, 1, -23.4))
    rings, points = rings_of(tube.faces, len(tube.vertices)).sorted(), tube.vertices
    bore = (np.hypot(*points[:, :2].T) < 13) & (np.abs(points[:, 2]) < 15)
    for _ in range(10):
        surface = surface_of(rings, relax(rings, points, RelaxOptions()))
        system = np.zeros((len(points), 3, 4), np.float32)
        system[:, 0, 0], system[:, 1:, 1:] = (
            np.where(bore, 0.01, 10),
            ruling_equations(surface, RulingOptions()),
        )
        moves = fair(surface, system, np.full(len(points), 1.0), np.zeros(len(points), np.float32), 50)
        points = surface.points + surface.frames[:, 0] * moves[:, None]
    assert np.abs(np.hypot(*points[bore, :2].T) - 12).max() < 0.5
