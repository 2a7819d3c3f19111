"""The editor in Chromium."""

import base64
import io
import signal
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

import volseg as vs
from benchmarks.browser import EditorPage, editor_process
from tests.viewer.editor.looks import reddish, state, wait_for_red_surface
from volseg.io.pictures import read_picture, write_picture
from volseg.metrics import dice

TURNS = np.linspace(0, 2 * np.pi, 13)
CIRCLE = np.column_stack([np.cos(TURNS), np.sin(TURNS)])


def canvas_pixels(editor, pane):
    script = "axis => volseg.store.panes[axis].canvas.toDataURL().split(',')[1]"
    picture = io.BytesIO(base64.b64decode(editor.page.evaluate(script, pane)))
    return np.asarray(Image.open(picture).convert("RGB")).astype(int)


def ball_on_screen(editor, pane):
    """The centre (row, column) and the radii of the bright disc, found in the pixels alone."""
    editor.page.keyboard.down("h")
    editor.settle()
    bright = np.argwhere(canvas_pixels(editor, pane)[:-30].min(axis=2) > 128)
    editor.page.keyboard.up("h")
    return bright.mean(axis=0), 2 * bright.std(axis=0)


def drag_on_screen(editor, pane, points, release=True):
    script = "([axis, points]) => points.map((point) => volseg.store.panes[axis].toPoint(point))"
    editor.drag(pane, *editor.page.evaluate(script, [pane, np.asarray(points).tolist()]), release=release)


@pytest.fixture(scope="module")
def served(oblique, tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    vs.write_volume(folder / "ct.nii.gz", oblique[0])
    with editor_process("ct.nii.gz", folder=folder) as (process, report):
        yield folder, process, report["url"]


@pytest.fixture(scope="module")
def editor(browser, served):
    opened = EditorPage(browser, served[2])
    yield opened
    opened.page.close()


def test_an_oblique_scan_is_shown_with_true_aspect_and_sides(editor):
    for pane in range(3):
        _, radii = ball_on_screen(editor, pane)
        assert radii[0] == pytest.approx(radii[1], rel=0.08)
    centre, _ = ball_on_screen(editor, 1)
    height, width, _ = canvas_pixels(editor, 1).shape
    assert centre[1] > width / 2 + 10 and centre[0] < height / 2 - 5, "the ball is to the left and superior"
    assert editor.page.locator("#coronal .mark").all_inner_texts() == ["S", "I", "RA", "LP"]


def test_scroll_crosshair_zoom_pan_and_window(editor):
    page, start = editor.page, state(editor, "cursor")
    centre, radii = ball_on_screen(editor, 0)
    page.mouse.move(*editor.on_screen(0, (28, 12)))
    page.mouse.wheel(0, 100)
    page.wait_for_selector(f"#axial canvas[data-index='{start[0] + 1}']")
    editor.press("ArrowUp", "c")
    editor.drag(0, (20, 9))
    page.wait_for_selector("#coronal canvas[data-index='20']")
    assert state(editor, "cursor") == [start[0], 20, 9]
    editor.drag(0, start[1:])
    editor.press("b", "+")
    assert ball_on_screen(editor, 0)[1] == pytest.approx(1.25 * radii, rel=0.03)
    editor.press("f")
    editor.drag(0, (28, 12), (28, 9), button="middle")
    assert ball_on_screen(editor, 0)[0][1] < centre[1] - 20
    editor.press("f")
    before = canvas_pixels(editor, 2).mean()
    editor.drag(0, (40, 12), (20, 12), button="right")
    editor.settle()
    assert canvas_pixels(editor, 2).mean() > before + 20
    page.get_by_label("Window").select_option("Automatic")


@pytest.fixture(scope="module")
def painted(editor):
    """Strokes in and round the ball. Gives its axial disc, and the pane as it was during the first stroke."""
    editor.set_brush(5)
    discs = [ball_on_screen(editor, pane) for pane in range(3)]
    drag_on_screen(editor, 0, [discs[0][0] - 12, discs[0][0] + 12], release=False)
    editor.page.evaluate("new Promise(requestAnimationFrame)")
    while_drawing = canvas_pixels(editor, 0)
    editor.page.mouse.up()
    drag_on_screen(editor, 1, [discs[1][0] - 12, discs[1][0] + 12])
    editor.press("x")
    for pane, (middle, reach) in enumerate(discs):
        drag_on_screen(editor, pane, middle + 1.9 * reach * CIRCLE)
    editor.settle()
    return *discs[0], while_drawing


def test_paint_erase_undo_and_save(editor, painted, served, oblique):
    page, folder = editor.page, served[0]
    centre, radii, while_drawing = painted
    spot = tuple(centre.astype(int) + 4)
    assert reddish(while_drawing)[spot], "a stroke shows before the button is released"
    distances = np.linalg.norm(np.argwhere(reddish(canvas_pixels(editor, 0))) - centre, axis=1)
    assert np.median(distances[distances > 0.7 * radii[0]]) == pytest.approx(radii[0], rel=0.08)
    assert float(page.locator(".size").first.inner_text().split()[0]) == pytest.approx(7.24, rel=0.1)

    assert "Saved" in editor.save()
    first = vs.read_seeds(folder / "ct_seeds.seg.nrrd", oblique[0].grid)
    assert oblique[1].array[first.array == 1].all() and not oblique[1].array[first.array == 255].any()
    assert dice(vs.read_labels(folder / "ct_labels.nii.gz").array, oblique[1].array) > 0.9

    editor.press("e")
    drag_on_screen(editor, 0, [spot])
    for keys, is_marked in (
        ((), False),
        (["Control+z"], True),
        (["Control+y"], False),
        (["Control+z"], True),
    ):
        editor.press(*keys)
        editor.settle()
        assert reddish(canvas_pixels(editor, 0))[spot] == is_marked
    editor.save()
    assert np.array_equal(vs.read_seeds(folder / "ct_seeds.seg.nrrd", oblique[0].grid).array, first.array)


def test_the_surface_is_drawn_and_a_click_on_it_moves_the_slices(editor, painted, oblique):
    wait_for_red_surface(editor)
    before = state(editor, "cursor")
    editor.page.locator("#surface .picture").click(position={"x": 200, "y": 120})
    editor.page.wait_for_function("before => `${volseg.store.cursor}` !== `${before}`", arg=before)
    picked = np.linalg.solve(
        (matrix := np.array(state(editor, "image.indexFromWorld")))[:, :3],
        state(editor, "cursor") - matrix[:, 3],
    )
    assert np.linalg.norm(picked - oblique[2]) == pytest.approx(12, abs=2.5)


def test_the_suggestion_moves_the_crosshair(editor, painted):
    editor.page.get_by_role("button", name="Where next?").click()
    editor.page.wait_for_function("volseg.store.suggestion")
    assert state(editor, "cursor") == state(editor, "suggestion.index")


def test_label_names_stay_text(editor):
    name = "<img src=x onerror=alert(1)> {{ 6 * 7 }}"
    editor.page.get_by_label("Add an object").click()
    editor.page.get_by_label("Name", exact=True).fill(name)
    editor.press("Enter")
    expect(editor.page.locator(".labels .name")).to_have_text(["object", name, "background"], timeout=30_000)
    assert editor.page.locator(".labels img").count() == 0


def test_the_page_names_no_paths_and_loads_only_from_the_editor(editor, served):
    for action, arguments in (("save", {"path": "elsewhere.nii"}), ("__init__", {}), ("slice", {"axis": 7})):
        answer = editor.page.evaluate("call => trame.trigger('volseg', call)", [action, arguments])
        assert list(answer) == ["error"]
    assert not (served[0] / "elsewhere.nii").exists()
    assert {urlsplit(url).netloc for url in editor.requests} == {urlsplit(served[2]).netloc}
    assert not editor.errors


def test_a_page_without_the_token_gets_no_data(browser, served):
    address, page, received = served[2].split("?")[0], browser.new_page(), []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: received.append(frame)))
    assert page.goto(address).status == 403 and "whole address" in page.content()
    # The page's own code, run without the token, sends trame's well-known default in its place.
    with (
        urlopen(served[2]) as response,
        page.expect_console_message(lambda line: "Authentication" in line.text),
    ):
        page.set_content(response.read().decode())
    assert len(received) == 1 and len(received[0]) < 200
    assert [page.request.get(address + path).status for path in ("ct.nii.gz", "open/guess")] == [404, 403]
    page.close()


def test_it_listens_on_loopback_only(served):
    sockets = psutil.Process(served[1].pid).net_connections()
    assert [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


def test_a_photograph_by_live_wire_survives_a_reload_and_a_kill(browser, tmp_path):
    disc = np.hypot(*(np.indices((90, 120)) - np.array([45, 50])[:, None, None])) < 30
    write_picture(
        tmp_path / "photo.png", np.where(disc[..., None], (60, 190, 90), (20, 30, 50)).astype(np.uint8)
    )
    with editor_process("photo.png", folder=tmp_path) as (process, report):
        editor = EditorPage(browser, report["url"])
        editor.press("l")
        for point in (45, 50) + 30 * CIRCLE[::3]:
            editor.drag(0, point)
        editor.page.wait_for_function("volseg.store.status.hasResult")
        editor.page.reload()
        editor.settle()
        editor.drag(0, (45, 105))
        editor.settle()
        process.kill()
        editor.page.get_by_text("Your strokes are kept").wait_for()
        editor.page.close()
    with editor_process("photo.png", folder=tmp_path) as (process, report):
        editor = EditorPage(browser, report["url"])
        editor.save()
        editor.page.close()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    seeds = vs.read_labels(tmp_path / "photo_seeds.seg.nrrd").array[0]
    assert seeds[45, 105] == 1
    assert dice(seeds[:, :95] == 1, disc[:, :95]) > 0.9, "straight lines between the clicks would give 0.78"
    assert dice(read_picture(tmp_path / "photo_mask.png")[:, :85], disc[:, :85]) > 0.98
