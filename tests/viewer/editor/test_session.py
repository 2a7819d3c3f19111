import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import volseg as vs
from volseg.io.pictures import read_picture, write_picture
from volseg.metrics import dice
from volseg.progress import checkpoint
from volseg.viewer.editor import live
from volseg.viewer.editor.session import Session


@pytest.fixture
def scan(oblique, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vs.write_volume("ct.nii.gz", oblique[0])
    return Path("ct.nii.gz")


def mark_ball(session, centre):
    """A dab and a ring on each of the three slices through the ball, with a cut after each stroke."""
    document, turns = session.document, np.linspace(0, 2 * np.pi, 20)
    middle = document.planes.grid.to_index(centre)
    for axis in range(3):
        point, spacing = np.delete(middle, axis), np.delete(document.planes.grid.spacing, axis)
        ring = point + 17 * np.column_stack([np.cos(turns), np.sin(turns)]) / spacing
        for points, radius, value in ((point[None], 5, 1), (ring, 1, 255)):
            document.paint(axis, round(middle[axis]), points, radius, value)
            session.update_cut()
            session.live.after_cut(lambda: None).result()


def test_segment_gives_the_saved_labels_from_the_saved_seeds(scan, oblique, volseg_cli):
    with closing(Session.open(scan)) as session:
        mark_ball(session, oblique[2])
        session.document.paint(0, 8, np.array([(5.0, 3.0)]), 3, session.document.add_label())
        session.update_cut()
        session.document.change_label(1, "Lëber =1", (1, 2, 3))
        assert not session.is_saved
        written = session.save().result().written
        assert session.is_saved
    assert list(map(str, written)) == ["ct_seeds.seg.nrrd", "ct_labels.nii.gz", "ct_surface.stl"]
    assert volseg_cli("segment", scan, "--seeds", written[0], "-o", "again.nii.gz").status == 0
    saved, again = vs.read_labels(written[1]), vs.read_labels("again.nii.gz")
    assert np.array_equal(saved.array, again.array)
    assert saved.names == again.names == {1: "Lëber =1", 2: "object 2"}
    assert dice(saved.array == 1, oblique[1].array) > 0.9
    assert vs.read_mesh(written[2]).is_closed


def test_seeds_that_were_loaded_or_saved_carry_on_and_others_replace(scan, oblique):
    strokes = np.zeros(oblique[0].grid.shape, np.uint8)
    strokes[12, 20:30, 30] = 1
    vs.write_seeds("first.nii.gz", vs.Seeds(strokes, oblique[0].grid))
    with closing(Session.open(scan, seeds=Path("first.nii.gz"))) as session:
        saved = session.save().result().written[0]
        session.document.paint(0, 3, np.array([(5.0, 5.0)]), 3, 255)
        latest = session.document.array.copy()
    for start in (None, Path("first.nii.gz"), saved):
        with closing(Session.open(scan, seeds=start)) as session:
            assert np.array_equal(session.document.array, latest)
            if start == saved:
                assert session.save().result().written[0] == saved
    vs.write_seeds("other.nii.gz", vs.LabelMap(np.roll(strokes, 3, 1), oblique[1].grid))
    with closing(Session.open(scan, seeds=Path("other.nii.gz"))) as session:
        assert not np.array_equal(session.document.array, latest)
        session.document.undo()
        assert np.array_equal(session.document.array, latest)


def test_made_up_names_spare_other_files_and_other_scans(scan, oblique):
    Path("ct_labels.nii.gz").write_text("somebody's truth")
    with closing(Session.open(scan)) as session:
        assert session.outputs.labels == Path("ct-2_labels.nii.gz")
        session.document.paint(0, 3, np.array([(5.0, 5.0)]), 3, 1)
    vs.write_volume("next/ct.nii.gz", vs.Volume(oblique[0].array + 1, oblique[0].grid))
    with closing(Session.open(Path("next/ct.nii.gz"))) as session:
        assert session.outputs.labels == Path("ct-3_labels.nii.gz")
        assert not session.document.array.any()
    assert list(Path().glob("*.volseg-strokes")) == [Path("ct-2.volseg-strokes")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "ct.nii.gz"], "is an input"),
        (["-o", "labels.docx"], "labels.docx"),
        (["--mesh", "mesh.txt"], "mesh.txt"),
        (["--seeds", "missing.nii.gz"], "missing.nii.gz"),
        (["--seeds", "a.nii.gz", "--mend", "b.nii.gz"], "not from both"),
    ],
)
def test_bad_options_are_refused_before_the_page_opens(scan, volseg_cli, arguments, message):
    outcome = volseg_cli("edit", scan, "--no-browser", *arguments)
    assert outcome.status == 2 and message in outcome.stderr
    assert list(Path().iterdir()) == [scan]


@pytest.mark.parametrize("shades", [(0, 255), (255, 0), (3, 250)])
def test_a_silhouette_of_either_polarity_is_mended(tmp_path, monkeypatch, shades):
    monkeypatch.chdir(tmp_path)
    disc = np.hypot(*(np.indices((60, 80)) - np.array([30, 40])[:, None, None])) < 20
    write_picture("photo.png", np.where(disc[..., None], (200, 120, 40), (20, 30, 90)).astype(np.uint8))
    holed = disc.copy()
    holed[26:34, 36:44] = False
    write_picture("mask.png", np.take(shades, holed.astype(int)).astype(np.uint8))
    with closing(Session.open(Path("photo.png"), mend=Path("mask.png"))) as session:
        session.save().result()
        assert np.array_equal(read_picture("photo_mask.png") == 255, holed)
        stroke = np.array([(0, 30, 40)])
        session.document.mark(stroke, 1, session.mend(stroke, 1))
        assert session.save().result().written[1:] == [Path("photo_mask.png")]
    assert np.array_equal(read_picture("photo_mask.png") == 255, disc)


class SlowSegmenter:
    """Its first cut runs until it is cancelled, and its later ones fail."""

    def __init__(self, _):
        self.started, self.calls = threading.Event(), 0

    def update(self, _):
        self.calls += 1
        self.started.set()
        while self.calls == 1:
            checkpoint()
        raise vs.TooLargeError("no room")


def test_newer_strokes_cancel_stale_work_and_a_failure_is_reported(monkeypatch):
    segmenter = SlowSegmenter(None)
    monkeypatch.setattr(live, "Segmenter", lambda _: segmenter)
    seeds, seen = vs.Seeds.of(np.array([[1, 2]])), []
    with closing(live.LiveCut(vs.Volume.of(np.zeros((1, 2))))) as cut:
        cut.on_change = lambda: seen.append(cut.outcome)
        cut.request(seeds, 1, 2)
        segmenter.started.wait()
        cut.request(seeds, 2, 2)
        cut.after_cut(lambda: None).result()
    assert set(seen) == {live.Outcome(2, None, ("no room",), failed=True)}


def dab(session, point=(5.0, 5.0)):
    session.document.paint(0, 3, np.array([point]), 3, 1)


@pytest.mark.parametrize("named", [{"output": Path("liver.mhd")}, {"mesh": Path("liver.stl")}])
def test_a_named_file_is_replaced_only_by_the_session_that_wrote_it(scan, oblique, named):
    for _ in range(2):
        with closing(Session.open(scan, **named)) as session:
            mark_ball(session, oblique[2])
            assert not session.save().result().moved
    vs.write_volume("next.nii.gz", vs.Volume(oblique[0].array + 1, oblique[0].grid))
    before = set(Path().iterdir())
    with pytest.raises(vs.InputError, match=r"liver\.\w+ exists"):
        Session.open(Path("next.nii.gz"), **named)
    assert set(Path().iterdir()) == before


def test_files_changed_by_another_program_are_set_aside_whole(scan, oblique):
    with closing(Session.open(scan, output=Path("liver.mhd"))) as session:
        mark_ball(session, oblique[2])
        session.save().result()
        corrected = np.roll(oblique[1].array, 2, 1)
        vs.write_labels("liver.mhd", vs.LabelMap(corrected, oblique[1].grid))
        saved = session.save().result()
    assert saved.moved == [Path("liver.mhd")]
    assert np.array_equal(vs.read_labels(saved.moved_to / "liver.mhd").array, corrected)


def test_a_copy_of_saved_seeds_carries_on_after_later_saves(scan):
    with closing(Session.open(scan)) as session:
        dab(session)
        Path("copy.seg.nrrd").write_bytes(session.save().result().written[0].read_bytes())
    counts = []
    for row in (15.0, 25.0, 35.0):
        with closing(Session.open(scan, seeds=Path("copy.seg.nrrd"))) as session:
            dab(session, (row, 5.0))
            session.save().result()
            counts.append(session.document.seeds().counts[1])
    assert counts[0] < counts[1] < counts[2]


def test_mending_saved_labels_is_a_session_of_its_own_with_steady_names(scan, oblique):
    with closing(Session.open(scan)) as session:
        mark_ball(session, oblique[2])
        labels = session.save().result().written[1]
    before = labels.read_bytes()
    for steps, start in enumerate([{"mend": labels}] * 2 + [{"seeds": Path("ct-2_seeds.seg.nrrd")}], start=2):
        with closing(Session.open(scan, **start)) as session:
            dab(session, (10.0 * steps, 2.0))
            assert session.save().result().written[1] == Path("ct-2_labels.nii.gz")
            assert session.document.journal.position == steps
    assert labels.read_bytes() == before


def test_a_mask_that_was_undone_in_another_run_loads_again(scan, oblique):
    vs.write_labels("mask.nii.gz", oblique[1])
    with closing(Session.open(scan)) as session:
        dab(session)
    for start, has_mask_after_undo in (
        (Path("mask.nii.gz"), True),
        (None, False),
        (Path("mask.nii.gz"), True),
    ):
        with closing(Session.open(scan, mend=start)) as session:
            session.document.undo()
            assert np.array_equal(session.document.mask == 1, oblique[1].array) == has_mask_after_undo


@pytest.mark.parametrize("is_upright", [False, True])
def test_the_mask_of_a_turned_photograph_is_mended_upright(tmp_path, monkeypatch, is_upright):
    monkeypatch.chdir(tmp_path)
    stored = np.hypot(*(np.indices((60, 80)) - np.array([20, 25])[:, None, None])) < 12
    upright, exif = np.rot90(stored, -1), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.uint8(200) * stored).convert("RGB").save("photo.jpg", exif=exif)
    Image.fromarray(np.uint8(255) * (upright if is_upright else stored)).save("mask.png")
    with closing(Session.open(Path("photo.jpg"), mend=Path("mask.png"))) as session:
        assert np.array_equal(session.document.mask[0] == 1, upright)
