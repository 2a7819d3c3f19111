"""A threshold with seeds, on bones whose true shapes are known."""

import numpy as np
import pytest
from scipy import ndimage

import volseg as vs
from tests.segment.scenes import dice, noise
from volseg import methods

Z, Y, X = np.indices((48, 48, 96))


def away(x):
    return np.sqrt((Z - 24) ** 2 + (Y - 24) ** 2 + (X - x) ** 2)


def joint():
    """A large and a small bone with marrow, which touch, and a third apart."""
    large, small, apart = away(22) < 19, (away(52) < 13) & (away(22) >= 20), away(82) < 8
    bones = large | small | apart
    marrow = (away(22) < 16) | ((away(52) < 10) & (away(22) >= 23))
    image = ndimage.gaussian_filter(np.where(marrow, 60.0, np.where(bones, 900, 30)), 0.7)
    image[0] = -1000
    return image + noise(X.shape, 15), large, small, apart


def test_strokes_in_marrow_pick_whole_bones_and_split_them_at_the_joint():
    image, large, small, apart = joint()
    marks = np.zeros(X.shape, np.uint16)
    marks[24, 10:38, 10], marks[24, 2:30, 52] = 7, 300  # Half way between them lies in the large bone.
    result = methods.threshold(image, "bone", seeds=vs.Seeds(marks, vs.Grid.regular(X.shape), {7: "femur"}))
    labels = result.labels.array
    assert (labels[large] == 7).mean() > 0.99
    assert (labels[small] == 300).mean() > 0.98
    assert not labels[apart].any()
    assert not labels[24, 2:8, 52].any()
    assert (result.labels.names, result.background) == ({7: "femur"}, None)


def test_a_background_stroke_drops_the_touching_bone_and_one_dab_keeps_both():
    image, large, small, _ = joint()
    marks = np.zeros(X.shape, np.uint8)
    marks[24, 24, 22] = 1
    assert methods.threshold(image, "bone", seeds=marks).labels.array[large | small].all()
    marks[24, 18:30, 52] = 2
    seeds = vs.Seeds(marks, vs.Grid.regular(X.shape), {2: "background"})
    labels = methods.threshold(image, "bone", seeds=seeds).labels.array
    assert labels[large].mean() > 0.99
    assert labels[small].mean() < 0.02


def test_thin_cortex_on_thick_slices_stays_closed():
    ball = away(24) < 18.5
    fine = np.where(ball, np.where(away(24) < 17.7, 20.0, 600), 20)
    image = fine.reshape(12, 4, 48, 96).mean(axis=1) + noise((12, 48, 96), 10)
    image[:, 0] = -1000
    marks = np.zeros(image.shape, np.uint8)
    marks[6, 24, 20:28] = 1
    plain = methods.threshold(image, "bone", spacing=(4, 1, 1)).labels.array
    assert not ndimage.binary_fill_holes(plain)[6, 24, 24]
    labels = methods.threshold(image, "bone", seeds=marks, spacing=(4, 1, 1)).labels.array
    assert dice(labels == 1, ball.reshape(12, 4, 48, 96).mean(axis=1) > 0.2) > 0.93


@pytest.mark.parametrize(("spacing", "content"), [(3, 30), (1, -1000)], ids=["brain", "sinus"])
def test_a_skull_and_a_sinus_stay_hollow(spacing, content):
    image = np.where(away(24) < 19, content, np.where(away(24) < 22, 900, -50))
    marks = np.zeros(X.shape, np.uint8)
    marks[24, 24, :10] = 1
    labels = methods.threshold(image, "bone", seeds=marks, spacing=spacing).labels.array
    assert dice(labels == 1, image == 900) > 0.98


def test_a_number_fills_nothing_and_within_clips():
    image, large, _, _ = joint()
    marks = np.zeros(X.shape, np.uint8)
    marks[24, :, 22] = 1
    assert not methods.threshold(image, 500, seeds=marks).labels.array[away(22) < 15].any()
    labels = methods.threshold(image, "bone", seeds=marks, within=Y < 24).labels.array
    assert not labels[Y >= 24].any()
    assert labels[large & (Y < 10)].all()


def test_strokes_that_miss_the_range_are_refused():
    marks = np.zeros(X.shape, np.uint8)
    marks[3, 3, 60:70] = 1
    with pytest.raises(vs.InputError, match="No object's stroke lies within"):
        methods.threshold(joint()[0], "bone", seeds=marks)
