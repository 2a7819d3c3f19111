import numpy as np
import pytest
from scipy import ndimage

import volseg as vs
from tests.segment.scenes import ball, dice, noise, noisy_ball, three_objects
from volseg.segment.mending import mend_labels


def line(grid, place, value, **details):
    marks = np.zeros(grid.shape, np.uint16)
    marks[place] = value
    return vs.Seeds(marks, grid, **details)


def without_cap(truth):
    mask = truth.astype(np.uint8)
    mask[:18] = 0
    return mask


def test_one_line_brings_back_a_cap_in_three_dimensions():
    image, _, truth = noisy_ball()
    mask = without_cap(truth)
    result = mend_labels(image, mask, line(image.grid, np.s_[15, 25, 23:31], 1))
    assert np.count_nonzero(result.labels.array != truth) < 0.1 * np.count_nonzero(mask != truth)
    assert result.details["strokes"][0]["voxels_moved"] == np.count_nonzero(result.labels.array != mask)


def test_one_line_removes_a_leak():
    image, _, truth = noisy_ball()
    mask = truth | ball(image.grid, (12, 22, 24), 9)
    mended = mend_labels(image, mask, line(image.grid, np.s_[24, 18:27, 8], 9, background=9)).labels.array
    assert np.count_nonzero(mended != truth) < 0.1 * np.count_nonzero(mask != truth)


def test_a_line_moves_a_border_and_nothing_else():
    image, _, truth = three_objects()
    mask = np.where((truth == 5) & (np.arange(72) < 29), 2, truth)
    mask[:3, :3, :3] = 5  # Wrong too, but no stroke points at it.
    mended = mend_labels(image, mask, line(image.grid, np.s_[15, 18:27, 25], 5)).labels.array
    moved = mended != mask
    assert dice(moved, (mask == 2) & (truth == 5)) > 0.95
    assert set(mask[moved]) == {2} and set(mended[moved]) == {5}
    assert ndimage.label(moved, np.ones((3, 3, 3)))[1] == 1


def test_a_photograph_gets_its_part_back_with_no_slit_and_no_backdrop():
    y, x = np.indices((600, 800))
    truth = np.hypot(y - 300, x - 400) < 220
    photograph = (truth[..., None] * (150, 110, 60) + 20 + noise((600, 800, 3), 4)).astype(np.uint8)
    marks = np.zeros(truth.shape, np.uint8)
    marks[280:320, 560] = 1
    seeds = vs.Seeds(marks[None], vs.Grid.regular((1, 600, 800)), {1: "object"})
    mended = mend_labels(photograph, 255 * (truth & (x < 503)), seeds).labels.array[0]
    assert set(np.unique(mended)) == {0, 255}
    assert (
        np.count_nonzero((mended > 0) != truth) < 0.01 * truth[:, 503:].sum()
        and mended[150:450, 495:515].all()
    )


def test_the_order_of_axes_does_not_matter():
    image, _, truth = noisy_ball(level=60)
    mask, seeds = without_cap(truth), line(image.grid, np.s_[15, 25, 23:31], 1)
    flipped = image.crop(np.s_[::-1, :, ::-1])
    mended = mend_labels(flipped, vs.LabelMap(mask, image.grid), seeds).labels.array
    assert np.array_equal(mended[::-1, :, ::-1], mend_labels(image, mask, seeds).labels.array)


def test_every_stroke_keeps_its_label_and_voxels_without_data_stay_out():
    image, _, truth = noisy_ball()
    image.array[12:14, 28:30] = np.nan
    seeds = line(image.grid, np.s_[15, 25, 23:31], 1, background=2)
    seeds.array[16, 20, 27] = 2
    mended = mend_labels(image, without_cap(truth), seeds).labels.array
    assert mended[15, 25, 23:31].all() and not mended[16, 20, 27] and not mended[12:14, 28:30].any()


def test_strokes_find_their_label_by_name():
    image, _, truth = noisy_ball()
    mask = vs.LabelMap(5 * without_cap(truth), image.grid, {5: "Liver"})
    mended = mend_labels(image, mask, line(image.grid, np.s_[15, 25, 23:31], 1, names={1: "liver"})).labels
    assert list(mended.counts) == [5] and mended.names == {5: "Liver"}


def test_a_value_that_the_mask_lacks_must_say_whether_it_erases():
    image, _, truth = three_objects()
    mask, place = (truth * (truth != 300)).astype(np.uint8), np.s_[15, 15:30, 57]
    with pytest.raises(vs.InputError, match="--background 300"):
        mend_labels(image, mask, line(image.grid, place, 300))
    mended = mend_labels(image, mask, line(image.grid, place, 300, background=0)).labels.array
    assert dice(mended == 300, truth == 300) > 0.95


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 9), (2, 3, 5), (9, 9, 9)])
def test_flat_and_tiny_images(shape):
    grid = vs.Grid.regular(shape)
    image, seeds = vs.Volume(np.zeros(shape), grid), line(grid, (0, 0, 0), 2, background=2)
    assert mend_labels(image, np.ones(shape, np.uint8), seeds).labels.array[0, 0, 0] == 0
    seeds = line(grid, (0, 0, 0), 1, background=2)
    assert mend_labels(image, np.zeros(shape, np.uint8), seeds).labels.array[0, 0, 0] == 1
