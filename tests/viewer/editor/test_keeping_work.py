"""In Chromium: neither a rerun nor a bad connection loses work."""

from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

import volseg as vs
from benchmarks.browser import EditorPage, editor_process
from tests.viewer.editor.looks import state

DISC = np.hypot(*(np.indices((60, 80)) - np.array([30, 30])[:, None, None])) < 15
SPOT = np.hypot(*(np.indices((60, 80)) - np.array([30, 66])[:, None, None])) < 7


@pytest.fixture
def editing(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vs.write_volume("a.png", vs.Volume.of((20 + 200 * DISC + 110 * SPOT).astype(np.uint8)))

    @contextmanager
    def run(*arguments, **options):
        with editor_process("a.png", *arguments, folder=tmp_path) as (_, report):
            editor = EditorPage(browser, report["url"], **options)
            yield editor
            editor.page.close()

    return run


def mark_disc(editor):
    editor.drag(0, (25, 25), (35, 35))
    editor.press("0")
    editor.drag(0, (5, 5), (5, 52), (55, 52), (55, 5), (5, 5))
    editor.settle()


def test_the_same_commands_carry_on_and_another_image_is_refused(editing, tmp_path, volseg_cli):
    with editing("-o", "out.png") as editor:
        mark_disc(editor)
        editor.save()
    again = "-o", "out.png", "--seeds", "out_seeds.seg.nrrd"
    with editing(*again) as editor:
        editor.page.get_by_label("Add an object").click()
        editor.page.get_by_label("Name", exact=True).fill("spot")
        editor.press("Enter")
        editor.drag(0, (28, 66), (32, 66))
        editor.save()
        editor.drag(0, (30, 63))
        editor.settle()
        revision = state(editor, "status.revision")
    good = (tmp_path / "out.png").read_bytes()
    vs.write_volume("b.png", vs.Volume.of(DISC.astype(np.uint8)))
    refusal = volseg_cli("edit", "b.png", "-o", "out.png", "--no-browser")
    assert refusal.status == 2 and "out.png exists" in refusal.stderr
    assert (tmp_path / "out.png").read_bytes() == good
    with editing(*again) as editor:
        assert editor.page.locator(".labels .name").all_inner_texts() == ["object", "spot", "background"]
        assert state(editor, "status.revision") == revision
        editor.save()
    assert len(vs.read_labels("out.png").counts) == 2
    assert [path.name for path in tmp_path.glob("*.nrrd")] == ["out_seeds.seg.nrrd"]


def test_undo_stops_at_the_mended_mask(editing, volseg_cli):
    vs.write_labels("mask.png", DISC)
    refusal = volseg_cli("edit", "a.png", "--seeds", "mask.png", "--no-browser")
    assert refusal.status == 2 and "--mend" in refusal.stderr
    with editing("--mend", "mask.png") as editor:
        editor.drag(0, (30, 66))
        editor.press(*["Control+z"] * 3)
        editor.save()
        expect(editor.page.get_by_label("Undo")).to_be_disabled()
        assert np.array_equal(vs.read_labels("a_mask.png").array[0] > 0, DISC)


def test_no_stale_result_stays(editing, tmp_path):
    with editing() as editor:
        mark_disc(editor)
        editor.save()
        editor.press("Control+z")
        assert "no result" in (told := editor.save()) and "a_earlier-1" in told
    assert not (tmp_path / "a_mask.png").exists()
    assert vs.dice(vs.read_labels("a_earlier-1/a_mask.png").array[0], DISC) > 0.9


# Like a dead tunnel, this takes what the page sends, and delivers none of it.
STALL = "() => { WebSocket.prototype.send = () => {}; }"


def test_strokes_over_a_stalled_connection_are_shown_as_unsent_and_then_restored(editing):
    with editing() as editor:
        page, questions = editor.page, []
        page.evaluate(STALL)
        editor.drag(0, (30, 30))
        editor.press("0")
        editor.drag(0, (5, 5))
        expect(page.locator("footer")).not_to_contain_text("Up to date")
        expect(page.get_by_text("2 of your changes have not reached it")).to_be_visible(timeout=30_000)
        page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.accept()))
        page.reload()
        editor.settle()
        editor.save()
        expect(page.locator("footer")).to_contain_text("Up to date")
    assert questions == ["beforeunload"]
    seeds = vs.read_labels("a_seeds.seg.nrrd").array[0]
    assert (seeds[30, 30], seeds[5, 5]) == (1, 255)


def test_a_lost_connection_does_not_claim_that_unsent_strokes_are_kept(browser, editing, tmp_path):
    with editor_process("a.png", folder=tmp_path) as (process, report):
        editor = EditorPage(browser, report["url"])
        editor.page.evaluate(STALL)
        editor.drag(0, (30, 30))
        process.kill()
        told = editor.page.locator(".stopped").inner_text()
    port = report["url"].split(":")[2].split("/")[0]
    assert "have not reached it" in told and f"--port {port}" in told and "strokes are kept" not in told
    with editor_process("a.png", "--port", port, folder=tmp_path) as (_, report):
        editor.page.on("dialog", lambda dialog: dialog.accept())
        editor.page.goto(report["url"])
        editor.settle()
        editor.save()
        editor.page.close()
    assert vs.read_labels("a_seeds.seg.nrrd").array[0, 30, 30] == 1
