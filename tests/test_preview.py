import numpy as np
import pytest
from scipy import ndimage

from volseg import Grid, InputError, LabelMap, Volume
from volseg.preview import draw_preview

RED, GREEN = (255, 0, 0), (0, 255, 0)
GRID = Grid.regular((20, 80, 80), (4, 1, 1), origin=(5, 6, 7))


def balls(*centres, radius=12):
    points = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))
    array = sum(
        value * (np.linalg.norm(points - centre, axis=-1) < radius) for value, centre in enumerate(centres, 1)
    )
    return Volume(100.0 * (array > 0), GRID), LabelMap(array, GRID, colours={1: RED, 2: GREEN})


def outlines(picture, colour):
    """The boxes of the outlines in a colour, from left to right, without the legend's swatch."""
    regions = ndimage.label((np.abs(picture.astype(int) - colour) < 60).all(axis=2), np.ones((3, 3)))[0]
    boxes = [box for box in ndimage.find_objects(regions) if box[0].stop - box[0].start > 20]
    return sorted(boxes, key=lambda box: box[1].start)


def test_a_ball_on_thick_slices_is_round_in_all_three_panels():
    volume, labels = balls((40, 40, 38), radius=24)
    narrow = np.s_[:, 12:68, :]  # The panels then differ in width.
    scan = Volume(volume.array[narrow], GRID.crop(narrow))
    boxes = outlines(draw_preview(scan, LabelMap(labels.array[narrow], scan.grid, colours={1: RED})), RED)
    assert len(boxes) == 3
    for rows, columns in boxes:
        assert rows.stop - rows.start == pytest.approx(columns.stop - columns.start, rel=0.05)


def test_left_is_on_the_right_and_the_head_and_front_are_up():
    # The green ball is to the patient's left, towards the back and towards the head.
    picture = draw_preview(*balls((31, 31, 31), (49, 49, 49), radius=15))
    assert len(outlines(picture, RED)) == len(outlines(picture, GREEN)) == 3
    shifts = [
        (np.sign(green[0].start - red[0].start), np.sign(green[1].start - red[1].start))
        for red, green in zip(outlines(picture, RED), outlines(picture, GREEN), strict=True)
    ]
    assert shifts == [(1, 1), (-1, 1), (-1, 1)]


def test_the_picture_does_not_depend_on_how_the_scan_is_stored():
    volume, labels = balls((30, 45, 50))
    box = np.s_[::-1, :, ::-1]
    grid = Grid((80, 20, 80), GRID.crop(box).world_from_index[:, [1, 0, 2, 3]])
    image, array = (values[box].swapaxes(0, 1) for values in (volume.array, labels.array))
    stored = draw_preview(Volume(image, grid), LabelMap(array, grid, colours=labels.colours))
    np.testing.assert_array_equal(stored, draw_preview(volume, labels))


def test_a_photograph_keeps_its_colours_and_shows_seeds():
    photo, labels = (
        np.full((60, 90, 3), (200, 150, 40), np.uint8),
        np.pad(np.ones((20, 30)), ((20, 20), (30, 30))),
    )
    seeds = np.zeros((60, 90), np.uint8)
    seeds[5, 5:20] = 2
    plain, seeded = draw_preview(photo, labels), draw_preview(photo, labels, seeds)
    assert tuple(plain[50, 50]) == (200, 150, 40)
    assert (plain[61, 100] != seeded[61, 100]).any()
    np.testing.assert_array_equal(plain[100:600], seeded[100:600])


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_scan_without_labels_is_drawn(value):
    assert draw_preview(np.full((5, 6, 7), value), np.zeros((5, 6, 7))).shape[2] == 3


def test_labels_of_another_scan_are_refused():
    with pytest.raises(InputError, match="lie outside"):
        draw_preview(
            balls((40, 40, 40))[0], LabelMap(np.ones((5, 5, 5)), Grid.regular((5, 5, 5), origin=999))
        )
