"""A session that release 0.1.1 left in `stored/`.

It mended mask.nii.gz, added a label, painted, saved, painted again, and undid an erasure.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

import volseg as vs
from volseg.viewer.editor.session import Session


@pytest.mark.parametrize("start", [{}, {"mend": Path("mask.nii.gz")}, {"seeds": Path("box_seeds.seg.nrrd")}])
def test_a_journal_of_the_first_release_opens_whole(tmp_path, monkeypatch, start):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "work"))
    with closing(Session.open(Path("box.nii.gz"), **start)) as session:
        document = session.document
        assert document.seeds().counts == {1: 462, 2: 18, 255: 1680}
        assert (document.labels[2].name, document.labels[2].colour) == ("Lëber", (1, 2, 3))
        session.save().result()
        document.redo()
        assert document.seeds().counts[1] == 457
        for _ in range(5):
            document.undo()
        assert document.seeds().counts == {1: 480, 255: 1680}
    assert vs.read_labels("box_labels.nii.gz").counts == {1: 462, 2: 18}


def test_its_journal_is_found_though_the_image_is_now_calibrated(tmp_path, monkeypatch):
    """That release read the stored values of calibrated.tif, and painted four voxels on it."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "work"))
    for _ in range(2):
        with closing(Session.open(Path("calibrated.tif"))) as session:
            assert session.volume.array.min() == 0 and session.document.seeds().counts == {1: 4}


def test_its_journal_is_not_taken_for_that_of_another_image(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "work"))
    vs.write_volume("calibrated.tif", vs.read_volume("calibrated.tif").array + 1)
    with closing(Session.open(Path("calibrated.tif"))) as session:
        assert not session.document.array.any()
