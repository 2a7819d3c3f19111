"""Every method takes the same inputs, and returns the same type."""

import subprocess
import sys

import numpy as np
import pytest

from tests.methods.scenes import ball, painted
from volseg import methods
from volseg.energy.result import Result
from volseg.grid import Grid
from volseg.metrics import dice
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

SHAPE = (20, 24, 28)
BALL = ball(SHAPE, 6)
SCAN = painted(BALL, [100, 40], 4)
SEEDS = np.zeros(SHAPE, np.uint8)
SEEDS[10, 12, 11:17], SEEDS[10, [3, 20], 5:23], SEEDS[10, 3:21, [5, 22]] = 1, 2, 2

METHODS = {
    "boykov_jolly": lambda image, **options: methods.boykov_jolly(image, SEEDS, **options),
    "grabcut": lambda image, **options: methods.grabcut(image, np.s_[2:18, 4:20, 6:22], **options),
    "threshold": lambda image, **options: methods.threshold(image, (None, 70), **options),
    "subtract": lambda image, **options: methods.subtract_background(image, np.full(SHAPE, 100), **options),
    "kmeans": methods.kmeans,
    "chan_vese": methods.chan_vese,
    "describe_regions": methods.describe_regions,
    "kernel_cut": methods.kernel_cut,
}
PADDINGS = [np.nan, np.inf, -np.inf, np.finfo("f4").min, np.finfo("f4").max, np.finfo("f8").min]


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_an_array_with_a_spacing_is_a_simpleitk_image(method):
    volume = Volume.of(SCAN, (2, 1, 1))
    plain, other = method(SCAN, spacing=(2, 1, 1)), method(volume.to_sitk())
    assert type(plain) is Result
    assert plain.labels.grid.matches(volume.grid)
    assert np.array_equal(plain.labels, other.labels)
    assert dice(plain.labels.array, BALL) > 0.95


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_padding_is_never_labelled_and_misleads_no_method(method):
    scanned = ball(SHAPE, 11)
    first, *others = (method(np.where(scanned, SCAN, padding)).labels.array for padding in PADDINGS)
    assert not first[~scanned].any()
    assert dice(first, BALL) > 0.95
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("padding", PADDINGS)
def test_padding_in_probabilities_outlines_seams_and_loops(padding):
    chances = np.where(ball(SHAPE, 11), 0.1 + 0.8 * BALL, padding)
    assert dice(methods.clean_probabilities(chances).labels.array, BALL) > 0.95
    outline = methods.trace_outline(chances[10], [(6, 14), (12, 19), (17, 14), (12, 8)])
    assert dice(outline.labels.array[0], BALL[10]) > 0.85
    first, second = SCAN[10, :, :20].copy(), SCAN[10, :, 8:].copy()
    first[:9, 12:], second[15:, :8] = padding, padding
    assert np.array_equal(methods.join_images(first, second, (0, 8)).volume.array[0], SCAN[10])
    time, _, x = np.indices((30, 5, 6))
    assert len(methods.loop_video(np.where(x, np.sin(2 * np.pi * time / 19 + x), padding)).frames) == 19


def test_seeds_and_masks_may_lie_on_another_grid():
    grid = Grid.regular(SHAPE)
    seeds = Seeds(SEEDS, grid, background=2).crop(np.s_[8:12, ::-1, :])
    expected = methods.boykov_jolly(SCAN, SEEDS).labels
    assert np.array_equal(methods.boykov_jolly(Volume(SCAN, grid), seeds).labels, expected)
    lower = LabelMap(np.ones(SHAPE, bool), grid).crop(np.s_[:10, :, :])
    labels = methods.threshold(SCAN, (0, 70), within=lower).labels.array
    assert np.array_equal(labels[:10], BALL[:10]) and not labels[10:].any()


def test_a_volume_four_voxels_wide_is_no_colour_picture():
    truth = np.repeat(ball((40, 40), 9)[..., None], 4, axis=2)
    scan, seeds = painted(truth, [0.1, 0.9], 0.02), np.zeros(truth.shape, np.uint8)
    seeds[18:22, 20, 1], seeds[[2, -3], 2:-2, 1], seeds[2:-2, [2, -3], 1] = 1, 2, 2
    for result in (
        methods.boykov_jolly(scan, seeds),
        methods.grabcut(scan, np.s_[6:34, 6:34, :], seeds),
        methods.threshold(scan, 0.5, within=np.ones(truth.shape)),
        methods.clean_probabilities(scan, guide=scan),
        methods.chan_vese(scan, spacing=(1, 1, 1)),
    ):
        assert np.array_equal(result.labels, truth)


def test_no_module_hides_a_method_whatever_is_imported_first():
    check = (
        "import pkgutil, volseg.methods as m\n"
        "for each in pkgutil.walk_packages(m.__path__, 'volseg.methods.'): __import__(each.name)\n"
        "assert all(callable(getattr(m, name)) for name in m.__all__)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
