"""A bone is whole, and ends at its joints. Each part of its sketch has a scene that fails without it."""

import numpy as np
import pytest
from scipy import ndimage

import volseg as vs
from tests.segment.scenes import dice, noise
from volseg.energy.enclosure import enclosure
from volseg.segment import bones, joints
from volseg.segment.options import BoneOptions, SegmentOptions

Z, Y, X = np.indices((84, 64, 56))
TISSUE, MARROW, CORTEX = 40, 190, 650


def scan(*solids, extra=0.0):
    """Each solid is marrow in a cortex one voxel thick."""
    image = np.full(X.shape, float(TISSUE)) + extra
    for solid in solids:
        image[solid] = np.where(ndimage.binary_erosion(solid, border_value=1), MARROW, CORTEX)[solid]
    return ndimage.gaussian_filter(image, 0.5) + noise(X.shape, 8)


def segment(image, marks):
    return vs.segment_volume(image, vs.Seeds(marks, vs.Grid.regular(X.shape), background=2)).labels.array == 1


def vertebra(z):
    """A body, a stalk and a long plate. The plates of neighbours are one voxel apart."""
    body = (np.hypot(Y - 18, X - 28) < 11) & (abs(Z - z) <= 6)
    stalk = (np.hypot(Z - z, X - 28) < 4.5) & (Y > 18) & (Y < 46)
    return body | stalk | ((abs(Y - 46) <= 3) & (abs(X - 28) <= 3) & (abs(Z - z) <= 7))


SPINE = [vertebra(z) for z in range(10, 84, 16)]


def body_marks():
    marks = 2 * ((Z == 42) & (abs(np.hypot((Y - 31) / 27, (X - 28) / 20) - 1) < 0.03)).astype(np.uint8)
    marks[42, 18, 21:36] = marks[42, 11:26, 28] = 1
    return marks


def test_a_vertebra_marked_in_its_body_is_whole_and_alone():
    image = scan(*SPINE)
    found = segment(image, body_marks())
    assert found[SPINE[2]].mean() > 0.97
    assert found[SPINE[1] | SPINE[3]].mean() < 0.03
    assert np.array_equal(segment(7 - 0.01 * image, body_marks()), found)


def test_where_no_joint_shows_the_bone_is_shared_with_the_neighbours(monkeypatch):
    fused = np.any(SPINE[1:4], axis=0) | ((abs(Y - 46) <= 3) & (abs(X - 28) <= 3) & (abs(Z - 42) < 20))
    image, plate = scan(fused), SPINE[2] & (Y > 42)
    found = segment(image, body_marks())
    assert found[plate].mean() > 0.7
    assert not found[(SPINE[1] | SPINE[3]) & (Y < 29)].any()
    with monkeypatch.context() as patched:
        patched.setattr(bones.Bone, "of", lambda _: None)
        assert dice(segment(image, body_marks()), SPINE[2]) < dice(found, SPINE[2]) - 0.05
    monkeypatch.setattr(joints.Joints, "_through_cortex", lambda _, kept, face: np.zeros_like(face))
    assert segment(image, body_marks())[plate].mean() < 0.1


def test_a_toll_far_too_high_does_not_shrink_a_bone_to_its_strokes(monkeypatch):
    segmenter = vs.Segmenter(scan(*SPINE), options=SegmentOptions(bone=BoneOptions(toll=0.7)))
    seeds, body = vs.Seeds(body_marks(), vs.Grid.regular(X.shape), background=2), SPINE[2] & (Y < 28)
    assert segmenter.update(seeds).labels.array[body].mean() > 0.9
    monkeypatch.setattr(joints, "_TRIES", 1)
    assert segmenter.update(seeds).labels.array[body].mean() < 0.5


def test_cortex_too_thin_for_the_scan_leaves_no_hole(monkeypatch):
    away = np.hypot(Z - 42, Y - 32)
    ring, wing = np.hypot(away - 14, X - 28) < 7, (away < 9) & (X == 28)
    image = scan(ring, extra=np.where(wing, 110.0, 0))
    marks = 2 * ((Z == 42) & (abs(np.hypot((Y - 32) / 28, (X - 28) / 14) - 1) < 0.04)).astype(np.uint8)
    marks[(abs(away - 14) < 0.5) & (X == 28)] = 1
    found = segment(image, marks)
    assert found[wing].all()
    assert dice(found, ring | wing) > 0.85
    monkeypatch.setattr(bones, "_membranes", lambda density, *_: np.zeros(density.shape, bool))
    assert not segment(image, marks)[42, 32].any()


@pytest.mark.parametrize("rib_is_background", [False, True])
def test_strokes_on_many_bones_mean_the_unjoined_ones_too(rib_is_background):
    ribs = [np.hypot(Y - 30, X - x) < 2.5 for x in (8, 48)]
    holder = (Y == 60) & (abs(X - 28) < 12)
    image = np.where(holder, 500, np.where(Y > 56, -1000, scan(*SPINE[::2], *ribs)))
    marks = 2 * ((X == 28) & ((Y == 2) | (Y == 54))).astype(np.uint8)
    marks[34, 2:54, [14, 42]] = 2
    marks[10::32, 11:26, 28] = marks[10::32, 44:49, 28] = 1
    marks[40:44, 30, 8] = 2 * rib_is_background
    found = segment(image, marks)
    assert found[np.any(SPINE[::2], axis=0)].mean() > 0.97
    assert found[ribs[1]].mean() == pytest.approx(1 - rib_is_background, abs=0.05)
    assert not found[holder].any()


def test_updates_equal_fresh_runs_as_a_neighbour_is_marked_and_unmarked():
    image, both = scan(*SPINE), body_marks()
    both[58, 18, 21:36] = 1
    segmenter = vs.Segmenter(image)
    for marks in (body_marks(), both, body_marks()):
        found = segmenter.update(vs.Seeds(marks, vs.Grid.regular(X.shape), background=2)).labels.array == 1
        assert np.array_equal(found, segment(image, marks))
        assert found[58, 46, 28] == (marks is both)


def test_a_gap_in_a_wall_hardly_lowers_the_enclosure():
    away = np.linalg.norm(np.indices((31, 31, 31)) - 15, axis=0)
    wall = abs(away - 10) < 1
    assert enclosure(wall, np.ones(3), 12)[15, 15, 15] == 1
    assert enclosure(wall, np.ones(3), 6)[15, 15, 15] == 0
    wall[13:18, 13:18, :15] = False
    assert enclosure(wall, np.ones(3), 12)[15, 15, 15] == pytest.approx(25 / 26)
