"""Plain evidence wins over distance. Each of its terms has a scene that fails without it."""

import numpy as np
import pytest
from scipy import ndimage

import volseg as vs
from benchmarks.phantoms import make_tree
from tests.segment.scenes import dice, noise
from volseg.segment import branches, plain, sketch
from volseg.segment.flood import OWN, RIVAL, flood
from volseg.segment.options import PlainOptions, SegmentOptions
from volseg.segment.shades import bulk, extreme

Z, Y, X = np.indices((64, 64, 96))
SWITCHES = {
    "plainly_joined": (plain, lambda *_: branches.NO_BRANCHES),
    "plainly_other": (plain, lambda *_: -np.inf),
    "beyond_necks": (sketch, lambda inside, *_: np.zeros_like(inside)),
}


def away(x, y=32, z=32):
    return np.sqrt((Z - z) ** 2 + (Y - y) ** 2 + (X - x) ** 2)


def segment(image, marks):
    volume = vs.Volume.of(image)
    return vs.segment_volume(volume, vs.Seeds(marks, volume.grid, background=2)).labels.array == 1


def loops(mask):
    """Background strokes 5 voxels outside `mask`, on two slices."""
    return 2 * ((np.rint(ndimage.distance_transform_edt(~mask)) == 5) & ((Z == 32) | (Y == 32))).astype(
        np.uint8
    )


def tree_is_whole():
    volume, marks, truth, line = make_tree(3, size=110)
    found = segment(volume, marks)
    return dice(found, truth) > 0.9 and found[*line.T].mean() > 0.9 and not found[volume.array > 700].any()


def cavity_is_empty():
    body, air = away(48) < 26, away(57, 41, 41) < 7
    marks = loops(body)
    marks[32, 32, 30:66] = marks[32, 14:50, 48] = marks[14:50, 32, 48] = 1
    found = segment(np.where(body & ~air, 0, -1000) + noise(X.shape, 10), marks)
    return found[air].mean() < 0.02 and found[body & ~air].mean() > 0.99


def lookalike_is_cut_off():
    own, other = (away(31) < 18) & (X < 48), (away(65) < 18) & (X >= 48)
    marks = loops(own | other)
    marks[32, 20:45, 31] = marks[20:45, 32, 31] = 1
    marks[32, 28:37, 65] = marks[28:37, 32, 65] = 2
    found = segment(100 * (own | other) + noise(X.shape, 3), marks)
    return found[other].mean() < 0.05 and found[own].mean() > 0.98


SCENES = {
    "plainly_joined": tree_is_whole,
    "plainly_other": cavity_is_empty,
    "beyond_necks": lookalike_is_cut_off,
}


@pytest.mark.parametrize("term", SCENES)
def test_a_term_is_needed_for_its_scene(term, monkeypatch):
    assert SCENES[term]()
    module, nothing = SWITCHES[term]
    monkeypatch.setattr(module, term, nothing)
    assert not SCENES[term]()


@pytest.mark.parametrize("level", [0, 12])
def test_a_thin_shell_marked_in_one_place_has_no_holes(level):
    shell = np.abs(away(48) - 24) < 1
    marks = loops(away(48) < 25)
    marks[shell & (Z == 32) & (X < 34)] = 1
    found = segment(100 * shell + noise(X.shape, level), marks)
    assert dice(found, shell) > 0.9
    assert ndimage.binary_fill_holes(found)[32, 32, 48]


def vessel_beside(neighbour):
    """A vessel with a thin branch that ends in `neighbour`."""
    trunk, branch = np.hypot(Y - 32, X - 12) < 5, (np.hypot(Z - 40, Y - 32) < 1.5) & (X > 12) & (X < 62)
    marks = np.zeros(X.shape, np.uint8)
    marks[4:20, 32, 12] = 1
    marks[12, np.abs(np.hypot(Y - 32, X - 12) - 10)[0] < 0.6] = 2
    image = np.select([trunk, away(76, 32, 40) < 15, branch], [200.0, neighbour, 130])
    return ndimage.gaussian_filter(image, 0.5) + noise(X.shape, 8), marks


@pytest.mark.parametrize("neighbour", [120, 200, 700], ids=["fainter", "alike", "brighter"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_faint_branch_is_followed_but_not_into_an_organ(neighbour, sign):
    image, marks = vessel_beside(neighbour)
    found = segment(sign * image, marks)
    assert found[40, 32, 12:50].all()
    assert found[away(76, 32, 40) < 15].mean() < 0.02


def test_background_strokes_on_the_edge_of_a_bone_put_no_branch_in_doubt():
    image, marks = vessel_beside(700)
    marks[(np.abs(away(76, 32, 40) - 15) < 1) & (Z == 40) & (X > 70)] = 2
    assert segment(image, marks)[40, 32, 12:50].all()


def test_a_dab_near_the_outline_does_not_cut_off_a_lobe():
    both = (away(31) < 18) | (away(63) < 18)
    marks = loops(both)
    marks[32, 32, 20:70], marks[32, 17, 63] = 1, 2
    assert dice(segment(100 * both + noise(X.shape, 3), marks), both) > 0.98


def test_updates_equal_fresh_runs_as_a_branch_is_cut_and_restored():
    image, marks = vessel_beside(0)
    segmenter, cut = vs.Segmenter(image), marks.copy()
    cut[36:45, 28:37, 40] = 2
    for strokes in (marks, cut, marks):
        seeds = vs.Seeds(strokes, vs.Grid.regular(X.shape), background=2)
        updated, fresh = segmenter.update(seeds), vs.segment_volume(image, seeds)
        assert np.array_equal(updated.labels.array, fresh.labels.array)
        assert updated.energy == fresh.energy
        assert updated.labels.array[40, 32, 55] == (strokes is marks)


def test_halfway_places_a_noisy_vessels_outline_better():
    volume, marks, truth, _ = make_tree(3, noise=50, size=110)
    seeds = vs.Seeds(marks, volume.grid, background=2)
    errors = [
        np.count_nonzero(vs.Segmenter(volume, options=options).update(seeds).labels.array != truth)
        for options in (None, SegmentOptions(plain=PlainOptions(halfway_weight=0)))
    ]
    assert errors[0] < 0.95 * errors[1]


def test_the_flood_gives_up_a_claimed_basin_only():
    levels = np.array([[[9, 8, 3, 9, 7, 5, 8, 2, 0, 9]]], np.uint8)
    claims = np.array([[[0, 4, 0, 0, 0, 0, 4, 0, 0, 0]]], np.uint8)
    owners = (np.arange(10) == 3).astype(np.uint8)[None, None] * OWN
    assert flood(levels, claims, owners).ravel().tolist() == [*[RIVAL] * 3, *[OWN] * 5, 0, 0]


def test_the_quick_filters_equal_scipys():
    values = np.random.default_rng(0).integers(0, 256, (9, 2, 31), np.uint8)
    assert np.array_equal(
        extreme(values, np.array([1, 3, 6]), np.maximum), ndimage.maximum_filter(values, (3, 7, 13))
    )
    assert np.array_equal(bulk(values, np.array([2, 1, 5])), ndimage.grey_opening(values, (5, 3, 11)))
