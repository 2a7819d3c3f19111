"""In Chromium: the controls, on a stack with no orientation that starts with a result and 61 labels."""

import numpy as np
import pytest
from playwright.sync_api import expect

import volseg as vs
from benchmarks.browser import EditorPage, editor_process
from tests.viewer.editor.looks import state, wait_for_red_surface

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("controls")


@pytest.fixture(scope="module")
def editor(browser, folder):
    ball = np.linalg.norm(np.indices((30, 40, 50)).T - (15, 20, 25), axis=-1).T < 9
    np.save(folder / "stack.npy", 0.1 * ball.astype(np.float32))
    names = {value: f"part {value}" for value in range(1, 61)}
    vs.write_labels(
        folder / "parts.nii.gz", vs.LabelMap(ball, vs.Grid.regular(ball.shape), names, {1: (255, 0, 0)})
    )
    with editor_process("stack.npy", "--mend", "parts.nii.gz", folder=folder) as (_, report):
        opened = EditorPage(browser, report["url"])
        yield opened
        opened.page.close()
        assert not opened.errors


def names(editor):
    editor.settle()
    return editor.page.locator(".labels .name").all_inner_texts()


def test_the_surface_shows_at_the_start_and_after_a_reload(editor):
    wait_for_red_surface(editor)
    editor.page.reload()
    editor.settle()
    wait_for_red_surface(editor)


def test_a_stack_with_no_orientation_gets_no_anatomical_words(editor):
    assert editor.page.locator(".mark").count() == 0
    assert editor.page.locator(".bar b").all_inner_texts() == ["XY", "XZ", "YZ", "Surface"]
    editor.page.mouse.move(*editor.on_screen(0, (20, 25)))
    expect(editor.page.locator(".probe")).to_contain_text("value 0.1")
    assert "LPS" not in editor.page.locator(".probe").inner_text()


def test_many_labels_leave_the_controls_in_view(editor):
    page = editor.page
    assert len(names(editor)) == 61
    for control in (page.get_by_label("Brush diameter"), page.get_by_label("Level"), page.locator(".guide")):
        expect(control).to_be_in_viewport(ratio=1)
    expect(page.locator(".labels li").last).to_be_in_viewport()
    editor.press("9")
    expect(page.locator(".labels .chosen")).to_be_in_viewport(ratio=0.9)
    editor.press("1")


@pytest.mark.parametrize(
    ("box", "typed", "stored"),
    [
        ("Level", "0.05", "window[0]"),
        ("Level", "-0.012345", "window[0]"),
        ("Width", "0.105", "window[1]"),
        ("Brush diameter", "10", "diameter"),
    ],
)
def test_a_typed_number_is_taken_as_typed(editor, box, typed, stored):
    editor.page.get_by_label(box).select_text()
    editor.page.keyboard.type(typed, delay=30)
    editor.press("Enter")
    assert state(editor, stored) == float(typed)
    expect(editor.page.get_by_label(box)).to_have_value(typed)


def test_arrow_keys_move_the_pane_in_use(editor):
    page = editor.page

    def moved_by(key):
        before = state(editor, "cursor")
        editor.press(key)
        return np.subtract(state(editor, "cursor"), before).tolist()

    page.mouse.move(*editor.on_screen(0, (5, 5)))
    page.get_by_label("XZ slice").focus()
    assert [moved_by("ArrowDown"), moved_by("ArrowLeft")] == [[0, 1, 0], [0, -1, 0]]
    page.mouse.move(*editor.on_screen(2, (5, 5)))
    assert moved_by("ArrowUp") == [0, 0, -1]
    page.locator("footer").hover()
    assert moved_by("ArrowDown") == [0, 0, 1]
    page.get_by_label("Brush size").focus()
    assert moved_by("ArrowDown") == [0, 0, 0]


def test_an_open_contour_outlasts_help_and_scrolling(editor):
    page = editor.page
    editor.press("l")
    for point in ((11, 25), (20, 34)):
        editor.drag(0, point)
    page.wait_for_function("volseg.store.panes[0].wire.legs.length === 2")
    editor.press("?", "Backspace", "Escape", "ArrowDown", "ArrowUp")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert state(editor, "panes[0].wire.legs.length") == 2
    editor.press("Escape", "b")
    assert state(editor, "panes[0].wire.legs.length") == 0


def test_saving_during_a_rename_saves_the_new_name(editor, folder):
    editor.page.locator(".labels .name").first.dblclick()
    editor.page.get_by_label("Name", exact=True).fill("kidney")
    editor.save()
    assert vs.read_labels(folder / "stack_labels.nii.gz").names == {1: "kidney"}
    editor.page.locator(".labels .name").first.dblclick()
    editor.page.get_by_label("Name", exact=True).fill("part 2")
    assert "Another label is called" in editor.save()


def test_a_double_click_removes_or_adds_one_label(editor):
    page, before = editor.page, names(editor)
    row = page.locator(".labels li").nth(1)
    row.hover()
    row.get_by_label("Remove").hover()
    for count in (1, 2):  # The list changes between the two clicks.
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        assert names(editor) == [before[0], *before[2:]]
    page.get_by_label("Add an object").dblclick()
    editor.settle()
    assert state(editor, "status.labels.length") == len(before)
