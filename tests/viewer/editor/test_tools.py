"""The editor's model once it holds a mask."""

import asyncio
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import volseg as vs
from tests.viewer.editor.test_session import mark_ball
from volseg.segment.mending import mend_stroke
from volseg.viewer.editor.api import Api
from volseg.viewer.editor.session import Session


@pytest.fixture
def scan(oblique, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vs.write_volume("ct.nii.gz", oblique[0])
    vs.write_labels("mask.nii.gz", oblique[1])
    return Path("ct.nii.gz")


def ask(session, action, **arguments):
    return asyncio.run(getattr(Api(session), action)(**arguments))


def pen(session, row=3, value=1):
    ask(session, "pen", axis=0, index=3, points=[(row, 3)], radius=0.1, value=value)


def saved(session):
    session.save().result()
    return vs.read_labels(session.outputs.labels).array


def test_a_tool_starts_from_the_cut_and_undo_returns_to_it_in_a_later_run(scan, oblique):
    with closing(Session.open(scan)) as session:
        mark_ball(session, oblique[2])
        cut = saved(session)
        pen(session)
        assert np.count_nonzero(saved(session) != cut) == 1
        ask(session, "clean", value=1, step="shrink", size=3)
        shrunk = saved(session)
        assert 0 < shrunk.sum() < 0.6 * cut.sum()
    with closing(Session.open(scan)) as session:
        assert np.array_equal(saved(session), shrunk) and session.document.mask_counts == {1: shrunk.sum()}
        session.document.undo()
        session.document.undo()
        assert not session.document.has_mask and np.array_equal(saved(session), cut)


def test_seeds_replace_a_mask_until_that_is_undone(scan, oblique):
    strokes = np.zeros(oblique[0].grid.shape, np.uint8)
    strokes[12, 20:30, 30] = 1
    vs.write_seeds("seeds.nii.gz", vs.Seeds(strokes, oblique[0].grid))
    Session.open(scan, mend=Path("mask.nii.gz")).close()
    with closing(Session.open(scan, seeds=Path("seeds.nii.gz"))) as session:
        assert not session.document.has_mask and not session.document.mask.any()
        session.document.undo()
        assert np.array_equal(saved(session), oblique[1].array)


def test_saving_over_the_mended_file_keeps_the_earlier_one_and_carries_on(scan, oblique):
    mask = Path("mask.nii.gz")
    original = mask.read_bytes()
    with closing(Session.open(scan, mend=mask, output=mask)) as session:
        assert session.is_saved
        pen(session, 3)
        saved(session)
        pen(session, 5)
    with closing(Session.open(scan, mend=mask, output=mask)) as session:
        assert not session.is_saved
        assert saved(session).sum() == oblique[1].array.sum() + 2
        assert [session.document.undo() is not None for _ in range(3)] == [True, True, False]
    assert [path.read_bytes() for path in Path().glob("mask_earlier-*/*")] == [original]
    vs.write_labels(mask, vs.LabelMap(np.roll(oblique[1].array, 2, 1), oblique[1].grid))
    with closing(Session.open(scan, mend=mask, output=mask)) as session:
        assert np.array_equal(session.document.mask, vs.read_labels(mask).array), "another program's change"


def test_the_image_is_never_saved_over(scan):
    with pytest.raises(vs.InputError, match="is an input"):
        Session.open(Path("mask.nii.gz"), mend=Path("mask.nii.gz"), output=Path("mask.nii.gz"))


def test_values_above_255_and_an_emptied_mask_are_saved(scan, oblique):
    array = oblique[1].array * np.uint16(255)
    array[0, 0, 0] = 300
    vs.write_labels("mask.nii.gz", vs.LabelMap(array, oblique[1].grid))
    with closing(Session.open(scan, mend=Path("mask.nii.gz"))) as session:
        assert np.array_equal(saved(session), array)
        ask(session, "clean", value=session.document.background, step="shrink", size=50)
        assert not saved(session).any() and not session.outputs.mesh.exists()


def test_strokes_pick_from_a_threshold(scan, oblique):
    voxels = oblique[0].array.copy()
    voxels[:3, :8, :8] = 160
    vs.write_volume(scan, vs.Volume(voxels, oblique[0].grid))
    with closing(Session.open(scan)) as session:
        session.document.mark(np.argwhere(oblique[1].array)[500:505], 1)
        ask(session, "threshold", value=1, channel=0, level=(100, None), strokes=True)
        assert np.array_equal(saved(session), oblique[1].array)


def test_a_later_stroke_is_a_local_correction_that_saved_seeds_repeat(scan, oblique, volseg_cli):
    with closing(Session.open(scan)) as session:
        mark_ball(session, oblique[2])
        before = saved(session)
        ask(session, "paint", axis=0, index=3, points=[(3, 3), (6, 3)], radius=1, value=1)
        after = saved(session)
        (stroke,) = session.document.seeds().corrections
        mended = mend_stroke(session.volume, before, stroke, 1, np.argwhere(session.document.array == 255))
        assert np.array_equal(np.argwhere(after != before), np.unique(mended, axis=0))
    with closing(Session.open(scan)) as session:
        assert len(session.document.seeds().corrections) == 1
        session.document.undo()
        assert not session.document.seeds().corrections
    assert volseg_cli("segment", scan, "--seeds", "ct_seeds.seg.nrrd", "-o", "again.nii.gz").status == 0
    assert np.array_equal(vs.read_labels("again.nii.gz").array, after)
    with closing(Session.open(scan, seeds=Path("ct_seeds.seg.nrrd"), output=Path("other.nii.gz"))) as session:
        assert len(session.document.seeds().corrections) == 1
