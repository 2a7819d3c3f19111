import itertools

import numpy as np
import pytest

from volseg import Grid, Volume
from volseg.viewer.planes import Planes, anatomical_letters, outlines
from volseg.viewer.windowing import Window, apply_window, channel_count, presets_for

EVERY_ORIENTATION = [
    np.eye(3)[:, order] * signs
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def test_slices_are_radiological_however_the_file_is_stored():
    for direction in EVERY_ORIENTATION:
        grid = Grid.regular((4, 5, 6), (3, 2, 1), (7, 8, 9), direction)
        planes = Planes(grid)
        assert [planes.marks(axis) for axis in range(3)] == [list("APRL"), list("SIRL"), list("SIAP")]
        world = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
        coronal = planes.slice_of(world, 1, 2)
        assert (np.diff(coronal[..., 0], axis=1) > 0).all(), "the patient's left is on the right"
        assert (np.diff(coronal[..., 2], axis=0) < 0).all(), "the head is at the top"


def test_a_patch_of_a_slice_goes_back_to_its_own_voxels():
    for direction, axis in itertools.product(EVERY_ORIENTATION, range(3)):
        planes = Planes(Grid.regular((4, 5, 6), direction=direction))
        numbered, box = np.arange(120).reshape(4, 5, 6), (slice(1, 3), slice(0, 3))
        source_box, block = planes.to_source(axis, 1, box, planes.slice_of(numbered, axis, 1)[box])
        assert np.array_equal(numbered[source_box], block)


def test_oblique_edges_get_two_letters():
    assert anatomical_letters(np.array([0.8, -0.6, 0])) == "LA"
    assert anatomical_letters(np.array([0.1, 0, -2])) == "I"


def test_outlines_run_between_pixels_round_holes_and_along_the_edge():
    labels = np.zeros((8, 9), np.uint8)
    labels[:5, 2:7], labels[2, 4] = 3, 7
    found = outlines(labels)
    assert {value: len(loops) for value, loops in found.items()} == {3: 2, 7: 1}
    outer = max(found[3], key=len)
    assert [*outer.min(axis=0), *outer.max(axis=0)] == [-0.5, 1.5, 4.5, 6.5]


def test_window_maps_its_range_to_grey_and_nan_to_black():
    pixels = np.array([-500, -160, 140, 240, np.inf, np.nan])
    assert apply_window(pixels, Window(40, 400)).tolist() == [0, 0, 191, 255, 255, 0]


@pytest.mark.parametrize(
    ("array", "first", "channels"),
    [
        (np.linspace(-1000, 900, 1000).reshape(10, 10, 10), "Soft tissue", 1),
        (np.full((10, 10, 10), np.nan), "Automatic", 1),
        (np.ones((10, 10, 10, 4), np.float32), "Automatic", 4),
        (np.ones((10, 10, 3), np.uint8), "Original", 1),
    ],
)
def test_the_first_window_suits_the_image(array, first, channels):
    presets = presets_for(Volume.of(array))
    assert next(iter(presets)) == first
    assert all(window.width > 0 for window in presets.values())
    assert channel_count(Volume.of(array)) == channels
