"""In Chromium: each tool, with undo, on a ball with a cavity and a bar beside it."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import volseg as vs
from benchmarks.browser import EditorPage, editor_process
from tests.batch.running import run_table
from tests.viewer.editor.looks import reddish, state, wait_for_red_surface
from tests.viewer.editor.test_page import canvas_pixels
from volseg.batch.cases import read_cases
from volseg.batch.editing import write_review_list

expect.set_options(timeout=120_000)

# As the panes show it: from the head down.
GRID = vs.Grid.regular((41, 50, 70), 1, (0, 0, 40), np.diag([1, 1, -1]))
RADIUS = np.linalg.norm(np.indices(GRID.shape).T - (20, 25, 25), axis=-1).T
BALL, CAVITY, BAR = (RADIUS < 15) & (RADIUS >= 3), RADIUS < 3, np.zeros(GRID.shape, bool)
BAR[8:33, 20:30, 55:62] = True
SCAN = vs.Volume(np.where(BALL | BAR, 900, -1000).astype(np.int16), GRID)


def click(editor, name):
    editor.page.get_by_role("button", name=name, exact=True).click()
    editor.settle()


def saved(editor):
    editor.settle()
    editor.save()
    return vs.read_labels(editor.output).array > 0


@pytest.fixture(scope="module")
def blank(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    vs.write_volume(folder / "ct.nrrd", SCAN)
    with editor_process("ct.nrrd", folder=folder) as (_, report):
        editor = EditorPage(browser, report["url"], (1366, 768))
        editor.output = folder / report["labels"]
        yield editor
        editor.page.close()
        assert not editor.errors


def test_outlines_are_filled_between_and_again_after_a_correction(blank):
    click(blank, "Fill between slices")
    expect(blank.page.get_by_role("alert")).to_contain_text("at least two slices")
    blank.press("p")
    blank.set_brush(7)
    for index in (10, 30):
        blank.page.get_by_label("Axial slice").fill(str(index))
        blank.settle()
        blank.drag(0, (23, 58), (26, 58))
    assert np.flatnonzero(saved(blank).any(axis=(1, 2))).tolist() == [10, 30]
    click(blank, "Fill between slices")
    assert vs.dice(saved(blank), BAR) > 0.8 and state(blank, "cursor[0]") not in (10, 30)
    blank.page.get_by_label("Axial slice").fill("20")
    blank.settle()
    blank.drag(0, (25, 64))
    click(blank, "Fill between slices")
    assert saved(blank)[19:22, 25, 63].all()
    blank.press(*["Control+z"] * 5)
    blank.settle()
    assert not state(blank, "status.canUndo") and not state(blank, "status.hasMask")


@pytest.fixture(scope="module")
def thresholded(blank):
    blank.page.get_by_label("Axial slice").fill("20")
    click(blank, "Threshold")
    shares = []
    for lowest in ("1000", "200"):
        blank.page.get_by_label("From value").fill(lowest)
        blank.settle()
        shares.append(reddish(canvas_pixels(blank, 0)).mean())
    click(blank, "Apply")
    return shares


@pytest.fixture
def editor(blank, thresholded):
    """Each test makes one step, which must undo."""
    yield blank
    blank.press("Control+z")
    assert np.array_equal(saved(blank), BALL | BAR)


def test_the_threshold_has_a_preview_and_figures(blank, thresholded):
    assert thresholded[0] == 0 and thresholded[1] > 0.1
    assert np.array_equal(saved(blank), BALL | BAR)
    figures = blank.page.locator(".figures:not(.stale) dd")
    expect(figures.first).to_have_text("2")
    assert figures.all_inner_texts()[1::4] == ["1", "900 ± 0"]
    for control in (
        figures.last,
        blank.page.locator(".guide"),
        blank.page.get_by_role("button", name="Save"),
    ):
        expect(control).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(("button", "left"), [("Click a piece to keep", BAR), ("Click to remove", BALL)])
def test_a_click_in_a_slice_keeps_or_removes_a_piece(editor, button, left):
    click(editor, button)
    editor.drag(0, (25, 58))
    editor.press("Escape")
    assert np.array_equal(saved(editor), left)


@pytest.mark.parametrize(
    ("button", "left"), [("Keep largest piece", BALL), ("Fill holes", BALL | BAR | CAVITY)]
)
def test_buttons(editor, button, left):
    click(editor, button)
    assert np.array_equal(saved(editor), left)


def test_hollow(editor):
    editor.page.get_by_label("Size of the step").fill("4")
    click(editor, "Hollow")
    result = saved(editor)
    assert not result[RADIUS < 9].any() and result[BALL & (RADIUS > 11.5)].mean() > 0.98
    assert vs.check_printing(result)[0]["cavities"] == 0


def face_the_front(editor):
    """Gives the screen position of a point (x, z) in the ball's middle plane, as a pinhole camera sees it."""
    editor.rest()
    camera = {"position": [35, -175, 20], "focalPoint": [35, 25, 20], "viewUp": [0, 0, 1], "viewAngle": 30}
    editor.page.evaluate("camera => trame.refs.volseg_scene.setCamera(camera)", camera)
    editor.page.wait_for_timeout(500)
    box = editor.page.locator("#surface .picture").bounding_box()
    scale = box["height"] / 2 / (200 * np.tan(np.radians(15)))
    return lambda x, z: (
        box["x"] + box["width"] / 2 + (x - 35) * scale,
        box["y"] + box["height"] / 2 - (z - 20) * scale,
    )


def test_a_click_on_the_surface_removes_a_piece(editor):
    place = face_the_front(editor)
    click(editor, "Click to remove")
    editor.page.mouse.click(*place(25, 20))
    expect(editor.page.locator(".size").first).to_have_text("1.75 ml")
    editor.press("Escape")
    assert np.array_equal(saved(editor), BAR)


def test_scissors_cut_what_is_seen_within_the_lasso(editor):
    place, mouse = face_the_front(editor), editor.page.mouse
    click(editor, "Scissors")
    mouse.move(*place(48, 20.5))
    mouse.down()
    for corner in ((48, 45), (70, 45), (70, 20.5)):
        mouse.move(*place(*corner))
    mouse.up()
    editor.press("Escape")
    lower = BAR.copy()
    lower[:20] = False
    assert np.array_equal(saved(editor), BALL | lower)


def test_the_pen_sets_exactly_what_it_covers(editor):
    editor.press("p", "0")
    editor.set_brush(1)
    editor.drag(0, (25, 15), (25, 19))
    editor.press("1")
    assert np.argwhere(saved(editor) != (BALL | BAR)).tolist() == [[20, 25, x] for x in range(15, 20)]


def test_a_stroke_mends_a_mask_which_is_then_saved_over(browser, tmp_path):
    damaged = BALL.copy()
    damaged[:, :, 33:] = False
    vs.write_volume(tmp_path / "ct.nrrd", SCAN)
    vs.write_labels(tmp_path / "mask.nrrd", vs.LabelMap(damaged + 2 * BAR, GRID))
    with editor_process("ct.nrrd", "--mend", "mask.nrrd", "-o", "mask.nrrd", folder=tmp_path) as (_, report):
        editor = EditorPage(browser, report["url"])
        editor.output = tmp_path / "mask.nrrd"
        editor.page.get_by_label("Axial slice").fill("20")
        editor.settle()
        editor.drag(0, (19, 36), (31, 36))
        assert np.count_nonzero(saved(editor) != (BALL | BAR)) < 0.1 * np.count_nonzero(BALL ^ damaged)
        assert np.array_equal(vs.read_labels(editor.output).array == 2, BAR)
        editor.press("Control+z")
        assert np.array_equal(saved(editor), damaged | BAR)
        editor.page.close()
    assert np.array_equal(vs.read_labels(tmp_path / "mask_earlier-1/mask.nrrd").array == 1, damaged)


def test_flagged_cases_are_corrected_in_turn(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vs.write_volume("ct.nrrd", SCAN)
    vs.write_volume("flat.nrrd", SCAN.crop(np.s_[20:21, :, :]))
    for name, box in (("whole", np.s_[:, :, :]), ("slice", np.s_[20:21, :, :])):
        vs.write_labels(
            f"{name}.nrrd", vs.LabelMap(3 * (BALL | BAR), GRID, {3: "bone"}, {3: (255, 0, 0)}).crop(box)
        )
    run_table("case,image,labels\na,ct.nrrd,whole.nrrd\nb,flat.nrrd,slice.nrrd\nc,ct.nrrd,whole.nrrd\n")
    cases = read_cases(Path("cases.csv"), Path("results"))
    write_review_list(Path("results"), [(case, [f"<b>{case.name}</b> is odd"], True) for case in cases])
    paths = [Path("results", name, "labels.nii.gz") for name in "abc"]
    before = [path.read_bytes() for path in paths]
    with editor_process("results/a", folder=tmp_path) as (_, report):
        editor = EditorPage(browser, report["url"], (1366, 768))
        click(editor, "Keep largest piece")
        for name in "bc":
            with editor.page.expect_navigation():
                editor.page.get_by_role("button", name="Next flagged case").click()
            editor.settle()
            expect(editor.page.locator(".reasons p")).to_have_text(f"<b>{name}</b> is odd")
        wait_for_red_surface(editor, 0.05)
        expect(editor.page.get_by_role("button", name="Last case")).to_be_disabled()
        editor.page.close()
    corrected = vs.read_labels(paths[0])
    assert np.array_equal(corrected.array, 3 * BALL) and corrected.names == {3: "bone"}
    assert [path.read_bytes() for path in paths[1:]] == before[1:] and not editor.errors
