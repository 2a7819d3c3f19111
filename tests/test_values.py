import itertools

import numpy as np
import pytest
import SimpleITK as sitk

import volseg as vs
from volseg.grid import Orientation, bounding_box


def oblique_image():
    image = sitk.GetImageFromArray(np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6))
    image.SetSpacing((0.5, 0.8, 3))
    image.SetOrigin((10, -20, 30))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, -0.3, 0.1).GetMatrix())
    return image


def test_a_grid_places_voxels_where_simpleitk_does():
    image = oblique_image()
    volume = vs.Volume.of(image)
    expected = image.TransformIndexToPhysicalPoint((5, 2, 1))
    assert volume.grid.to_world((1, 2, 5)) == pytest.approx(expected)
    assert volume.grid.to_index(expected) == pytest.approx((1, 2, 5))
    assert volume.to_sitk().TransformIndexToPhysicalPoint((5, 2, 1)) == pytest.approx(expected)
    assert volume.grid.voxel_volume == pytest.approx(1.2)
    assert volume.grid.crop(np.s_[1:3, ::-1, 1::2]).to_world((0, 2, 2)) == pytest.approx(expected)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_every_storage_order_comes_to_one_orientation(order):
    original = vs.Volume.of(oblique_image())
    stored = vs.Volume.of(sitk.Flip(sitk.PermuteAxes(oblique_image(), order), [True, False, True]))
    orientation = Orientation.of(stored.grid)
    assert np.array_equal(orientation.apply(stored.array), original.array)
    assert orientation.apply_to_grid(stored.grid).matches(original.grid)
    assert not stored.grid.matches(original.grid)


def test_bounding_box():
    mask = np.zeros((5, 6, 7), bool)
    assert bounding_box(mask) is None
    mask[1, 4, 2] = mask[3, 2, 2] = True
    assert bounding_box(mask) == np.s_[1:4, 2:5, 2:3]


@pytest.mark.parametrize(
    ("shape", "grid_shape", "channels"),
    [
        ((8, 9), (1, 8, 9), 1),
        ((8, 9, 3), (1, 8, 9), 3),
        ((7, 8, 9), (7, 8, 9), 1),
        ((7, 8, 9, 2), (7, 8, 9), 2),
    ],
)
def test_plain_arrays(shape, grid_shape, channels):
    assert vs.Volume.of(np.zeros(shape)).channels.shape == (*grid_shape, channels)


@pytest.mark.parametrize("value", [-1, 0.5, 70000, np.nan])
def test_labels_are_whole_numbers(value):
    with pytest.raises(vs.InputError, match="whole numbers"):
        vs.LabelMap.of(np.full((2, 2, 2), value))


def framed(outer, inner):
    marks = np.zeros((20, 20), np.uint8)
    marks[[1, 18], 1:19] = marks[1:19, [1, 18]] = outer
    marks[10, 5:15] = inner
    return marks


@pytest.mark.parametrize(
    ("marks", "options", "value", "reason"),
    [
        (framed(1, 2), {}, 1, "surround"),
        (framed(2, 1), {}, 2, "surround"),
        (framed(1, 2), {"names": {2: " Background"}}, 2, "named"),
        (framed(1, 2), {"names": {1: "background", 2: "Air"}, "background": "air"}, 2, "chosen"),
        (framed(1, 2), {"background": 2}, 2, "chosen"),
    ],
)
def test_the_choice_of_background(marks, options, value, reason):
    chosen, why = vs.Seeds(marks[None], vs.Grid.regular((1, 20, 20)), **options).choose_background()
    assert chosen == value
    assert reason in why


@pytest.mark.parametrize(
    ("options", "message"),
    [({"background": 9}, "Choose one of: 1"), ({"names": {3: "background"}}, "no strokes")],
)
def test_a_background_without_strokes_is_refused(options, message):
    with pytest.raises(vs.InputError, match=message):
        vs.Seeds(framed(1, 2)[None], vs.Grid.regular((1, 20, 20)), **options).choose_background()
