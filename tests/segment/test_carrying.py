import numpy as np
import pytest
from scipy import ndimage

import volseg as vs
from tests.segment.scenes import ball, dice, noise
from volseg.segment.carrying import carry_labels, carry_through


def visit(grid, shift=(0, 0, 0), radius=9, levels=(100, 200, 40), random_seed=0):
    """A body with two organs, of which the first changes its size."""
    centre = np.add((28, 26, 20 * (not grid.is_picture)), shift)
    labels = 3 * ball(grid, centre - (7, 3, 0), radius) + 8 * ball(grid, np.add(centre, (12, 5, 0)), 5)
    image = np.select([labels == 3, labels == 8, ball(grid, centre, 23)], [*levels[1:], levels[0]])
    return vs.Volume(image + noise(grid.shape, 6, random_seed), grid), vs.LabelMap(labels, grid, {3: "heart"})


GRID = vs.Grid.regular((20, 52, 56), (2, 1, 1))


@pytest.mark.parametrize(
    ("grid", "shift"),
    [(GRID, (3, -2, 2)), (vs.Grid.regular((34, 44, 48), 1.3, (500, 0, -300)), (502, 3, -299))],
    ids=["in place", "on another table"],
)
def test_labels_follow_motion_growth_and_a_new_contrast(grid, shift):
    (source, labels), (target, truth) = visit(GRID), visit(grid, shift, 11, (150, 60, 250), 1)
    carried = carry_labels(target, labels, source).labels
    assert carried.grid.matches(grid) and carried.names == {3: "heart"}
    assert min(dice(carried.array == value, truth.array == value) for value in (3, 8)) > 0.95


def test_a_picture():
    grid = vs.Grid.regular((1, 52, 56))
    (source, labels), (target, truth) = visit(grid), visit(grid, (3, -2, 0), 11, random_seed=1)
    assert dice(carry_labels(target, labels, source).labels.array == 3, truth.array == 3) > 0.95


def test_the_volume_curve_of_a_beat():
    frames, truths = zip(*(visit(GRID, radius=r, random_seed=r) for r in (8, 11, 9, 7)), strict=True)
    found = carry_through(frames, truths[1], frame=1)
    assert np.array_equal(found[1].array, truths[1].array)
    assert [each.counts[3] for each in found] == pytest.approx([each.counts[3] for each in truths], rel=0.05)


def test_empty_labels_are_refused():
    image, labels = visit(GRID)
    with pytest.raises(vs.InputError, match="no labels to carry"):
        carry_labels(image, 0 * labels.array, image)


def test_another_field_of_view_far_away_is_found():
    source, labels = visit(vs.Grid.regular((20, 52, 110), (2, 1, 1)))
    grid = vs.Grid.regular((20, 52, 100), (2, 1, 1), (300, 0, 0))
    target, truth = visit(grid, (345, 0, 0), random_seed=1)
    assert dice(carry_labels(target, labels, source).labels.array == 3, truth.array == 3) > 0.95


def test_a_scan_of_something_else_is_refused():
    source, labels = visit(GRID)
    other = vs.Volume(ndimage.gaussian_filter(noise(GRID.shape, 100, 1), 2), GRID)
    with pytest.raises(vs.InputError, match="registration failed"):
        carry_labels(other, labels, source)
    with pytest.raises(vs.InputError, match="frame 1"):
        carry_through([source, other], labels)
