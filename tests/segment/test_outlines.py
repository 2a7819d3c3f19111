import numpy as np
import pytest

import volseg as vs
from tests.segment.scenes import ball, dice, noise, noisy_ball, three_objects
from volseg.segment.outlines import fill_slices


def drawn(truth, **slices):
    outlines = np.zeros_like(truth, np.uint16)
    for name, indices in slices.items():
        axis = "zyx".index(name)
        np.moveaxis(outlines, axis, 0)[indices] = np.moveaxis(truth, axis, 0)[indices]
    return outlines


@pytest.mark.parametrize(
    "slices",
    [
        {"z": [11, 15, 16, 26, 37]},
        {"y": [12, 20, 31, 38]},
        {"x": [14, 25, 33, 43]},
        {"z": [16, 30], "y": [25], "x": [22, 34]},
    ],
)
def test_uneven_slices_on_any_axes_are_filled_and_kept(slices):
    image, _, truth = noisy_ball()
    outlines = drawn(truth, **slices)
    filled = fill_slices(image, outlines).labels.array
    assert dice(filled > 0, truth) > 0.96
    assert np.array_equal(drawn(filled, **slices), outlines)


def test_with_no_edges_the_shape_alone_serves():
    image, _, truth = noisy_ball(contrast=0)
    assert (
        dice(fill_slices(image, drawn(truth, z=[11, 15, 20, 25, 30, 34, 37])).labels.array > 0, truth) > 0.93
    )


def test_the_object_ends_within_a_gap_of_its_last_outline():
    rod = np.repeat(ball(vs.Grid.regular((1, 40, 40)), (20, 20, 0), 9), 60, axis=0)
    filled = fill_slices(100 * rod + noise(rod.shape, 5), drawn(rod, z=[20, 26, 32])).labels.array
    assert np.array_equal(filled[20:33], rod[20:33]) and not filled[:14].any() and not filled[39:].any()


def test_labels_that_touch_leave_no_slit_and_a_solid_one_stays():
    image, _, truth = three_objects()
    outlines = np.where(truth == 300, truth, drawn(truth, z=[6, 10, 15, 20, 24]))
    filled = fill_slices(image, vs.LabelMap(outlines, image.grid, {5: "kidney"})).labels
    assert filled.names == {5: "kidney"} and np.array_equal(filled.array == 300, truth == 300)
    assert min(dice(filled.array == value, truth == value) for value in (2, 5)) > 0.97
    assert filled.array[11:20, 19:26, 18:28].all()


def test_the_next_slice_is_in_the_widest_gap():
    image, _, truth = noisy_ball(contrast=20)
    place = fill_slices(image, drawn(truth, y=[12, 14, 16, 18, 34, 36, 38])).details["next_slice"]
    assert (place["axis"], place["label"]) == (1, 1) and 20 < place["index"] < 32


@pytest.mark.parametrize("slices", [[], [24], slice(None)])
def test_labels_without_a_gap_are_refused(slices):
    image, _, truth = noisy_ball()
    with pytest.raises(vs.InputError, match="nothing to fill"):
        fill_slices(image, drawn(truth, z=slices))
