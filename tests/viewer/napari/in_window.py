"""The plug-in in a real napari window, under a real mouse and keyboard. `test_plugin.py` runs this."""

import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
import pytest
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog

import volseg as vs
from benchmarks.phantoms import make_phantom
from tests.blocks.conftest import SMALL
from tests.test_docs import write_dicom
from volseg.blocks.options import block_options


def dice(first, second):
    return 2 * np.sum((first != 0) & (second != 0)) / (np.count_nonzero(first) + np.count_nonzero(second))


class User:
    def __init__(self):
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1100, 700)
        self.panel = self.viewer.window.add_plugin_dock_widget("volseg")[1]
        self.canvas = self.viewer.window._qt_viewer.canvas.native

    def wait(self, condition):
        deadline = time.monotonic() + 300
        while QApplication.processEvents() or not condition():
            assert time.monotonic() < deadline, self.panel.status.value
            time.sleep(0.005)

    def settle(self):
        self.wait(lambda: self.panel.status.value != "Working...")
        return self.panel.status.value

    def xdotool(self, *words):
        subprocess.run(["xdotool", *map(str, words)], check=True)
        end = time.monotonic() + 0.03
        self.wait(lambda: time.monotonic() > end)

    def press(self, text):
        button, clicks = self.panel.buttons[text].native, []
        button.clicked.connect(lambda: clicks.append(1))
        self.xdotool("mousemove", *button.mapToGlobal(button.rect().center()).toTuple(), "click", 1)
        self.wait(lambda: clicks)
        return self.settle()

    def changing(self, layer, act):
        before = layer.data.copy()
        act()
        self.wait(lambda: not np.array_equal(before, layer.data))
        return self.settle()

    def drag(self, layer, value, *indices):
        """Paints along array indices of one slice. 0 takes the eraser."""
        viewer, ended = self.viewer, []
        viewer.layers.selection.active = layer
        layer.mode, layer.selected_label = ("paint", value) if value else ("erase", 1)
        points = np.array([layer.data_to_world(index) for index in indices])
        if layer.ndim == 3:
            viewer.dims.set_point(viewer.dims.ndim - 3, points[0, 0])
        camera, middle = viewer.scene.camera, np.array([self.canvas.height(), self.canvas.width()]) / 2
        layer.events.paint.connect(ended.append)
        for number, point in enumerate(points[:, -2:]):
            y, x = np.rint((point - camera.center[1:]) * camera.zoom + middle).astype(int).tolist()
            place = self.canvas.mapToGlobal(QPoint(x, y)).toTuple()
            self.xdotool("mousemove", *place, *([] if number else ["mousedown", 1]))
        self.xdotool("mouseup", 1)
        self.wait(lambda: ended)
        return self.settle()

    def undo(self, layer, keys="ctrl+z"):
        self.viewer.layers.selection.active = layer
        self.xdotool("windowfocus", int(self.canvas.window().winId()))
        self.canvas.setFocus()
        return self.changing(layer, lambda: self.xdotool("key", keys))

    def open(self, path):
        return self.viewer.open(path, plugin="volseg")[0]


@pytest.fixture(scope="module")
def window():
    user = User()
    yield user
    user.viewer.close()


@pytest.fixture
def user(window, tmp_path, monkeypatch, oblique):
    monkeypatch.chdir(tmp_path)
    vs.write_volume("ct.nii.gz", oblique[0])
    vs.write_labels("ball.seg.nrrd", oblique[1])
    yield window
    window.viewer.dims.ndisplay = 2
    window.viewer.layers.clear()


def middle_of(array):
    return np.rint(np.argwhere(array).mean(axis=0)).astype(int)


@pytest.mark.filterwarnings("error:Non-orthogonal")
def test_painting_an_oblique_scan_through_to_saving(user, oblique, monkeypatch):
    image = user.open("ct.nii.gz")
    ball = image.data > 100
    z, y, x = middle_of(ball)
    assert "inside the object" in user.press("Segment")
    strokes, result = user.panel.live.strokes, user.panel.live.result
    assert "background" in user.drag(strokes, 1, (z, y - 4, x), (z, y + 4, x))
    assert strokes.data[z, y, x] == 1, "the brush is under the pointer"
    user.drag(strokes, 255, (z, 3, 2), (z, 3, 21), (z, 52, 21), (z, 52, 2))
    assert dice(result.data, ball) > 0.95
    red, _, blue, _ = user.viewer.screenshot(flash=False).astype(int).T
    assert np.mean(red > blue + 30) > 0.03, "the result is on the screen"

    first = result.data.copy()
    user.wait(lambda: user.panel.live.surface)
    user.undo(strokes)
    assert not result.data.any()
    user.wait(lambda: not len(user.panel.live.surface.faces))
    user.undo(strokes, "ctrl+shift+z")
    assert np.array_equal(result.data, first)

    strokes.selected_label = 1
    user.panel.naming.value = "ball"
    user.panel.naming.native.editingFinished.emit()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: ("out.nii.gz", ""))
    assert user.press("Save...") == "Saved out.nii.gz."
    saved = vs.read_labels("out.nii.gz")
    assert saved.grid.matches(oblique[0].grid) and saved.names == {1: "ball"}
    assert dice(saved.array, oblique[1].array) > 0.95
    strokes.save("strokes.nrrd")
    again = vs.segment_volume(oblique[0], vs.read_seeds("strokes.nrrd", oblique[0]))
    assert np.array_equal(again.labels.array, saved.array)

    user.wait(lambda: len(user.panel.live.surface.faces))
    assert user.viewer.dims.nsteps == ball.shape
    user.viewer.dims.ndisplay = 3
    assert user.panel.live.surface.visible
    for layer in (result, user.panel.live.surface):
        layer.save("out.stl")
        mesh = vs.read_mesh("out.stl")
        assert np.linalg.norm(mesh.vertices.mean(axis=0) - oblique[2]) < 1
        assert mesh.volume == pytest.approx(4 / 3 * np.pi * 12**3, rel=0.08)

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: ("ct.nii.gz", ""))
    assert "is an input" in user.press("Save...")


def test_mending_spares_what_was_painted_on_the_result(user):
    ball = user.open("ct.nii.gz").data > 100
    given = user.open("ball.seg.nrrd")
    assert np.array_equal(given.data, ball) and given.features["name"].tolist() == ["ball"]
    assert given.get_color(1).tolist() == [1, 0, 0, 1]
    z, y, x = middle_of(ball)
    given.data[:, y + 3 :] = 0
    assert "choose the layer" in user.press("Mend")
    user.panel.given.value = given
    assert "press Mend" in user.press("Segment")
    user.press("Mend")
    strokes, result = user.panel.live.strokes, user.panel.live.result
    user.drag(strokes, 1, (z, y + 7, x - 1), (z, y + 7, x + 1))
    assert dice(result.data, ball) > 0.97 > dice(given.data, ball)
    strokes.brush_size = 9
    user.drag(strokes, 0, (z, y + 7, x - 2), (z, y + 7, x + 2))
    assert np.array_equal(result.data, given.data), "an erased stroke mends nothing"

    result.brush_size = 3
    user.drag(result, 2, (z + 3, y + 6, x - 1), (z + 3, y + 6, x + 1))
    painted = result.data == 2
    user.undo(strokes)
    assert painted.any() and np.array_equal(result.data == 2, painted) and dice(result.data, ball) > 0.95
    user.undo(result)
    assert result.data[painted].tolist() == [1] * painted.sum()


def test_filling_on_a_layer_that_napari_made(user, oblique):
    ball = user.open("ct.nii.gz").data > 100
    user.viewer._new_labels()
    drawn = user.panel.given.value = user.viewer.layers[-1]
    assert "slice" in user.press("Fill between slices") and len(user.viewer.layers) == 2
    drawn.data[::5] = ball[::5]
    assert "least certain" in user.press("Fill between slices")
    assert dice(user.viewer.layers[-1].data, ball) > 0.93
    vs.write_mesh("all.stl", vs.extract_surface(vs.LabelMap(oblique[0].array > -99, oblique[0].grid)))
    user.open("all.stl")
    assert drawn.world_to_data([each.start for each in user.viewer.dims.range]) == pytest.approx(
        [-1] * 3, abs=1e-3
    )
    drawn.save("drawn.nrrd")
    saved = vs.read_labels("drawn.nrrd")
    assert saved.grid.matches(oblique[0].grid) and not saved.array[oblique[1].array == 0].any()


def test_a_colour_picture_from_elsewhere_keeps_its_scale(user):
    disc = np.hypot(*np.ogrid[-30:30, -40:40]) < 15
    pixels = np.where(disc[..., None], [200, 60, 60], [60, 130, 60]).astype(np.uint8)
    user.viewer.add_image(pixels, rgb=True, scale=(2, 3), translate=(50, 10), units="um")
    user.press("Segment")
    live = user.panel.live
    user.drag(live.strokes, 1, (28, 36), (32, 44))
    user.drag(live.strokes, 255, (5, 5), (5, 70), (55, 70))
    assert dice(live.result.data, disc) > 0.97
    assert live.result.data_to_world((1, 1)) == pytest.approx((52, 13))
    live.result.save("disc.nrrd")
    assert vs.read_labels("disc.nrrd").grid.spacing[1:] == pytest.approx([0.002, 0.003])


def test_a_series_in_time_is_segmented_at_the_frame_on_view(user):
    scan, seeds, truth = make_phantom(shape=(32, 64, 64))
    user.viewer.add_image(np.stack([0 * scan.array, scan.array]), scale=(1, *scan.grid.spacing))
    user.viewer.dims.set_point(0, 1)
    user.panel.given.value = user.viewer.add_labels(seeds.array, scale=scan.grid.spacing)
    user.press("Segment")
    assert dice(user.panel.live.result.data, truth.array) > 0.9


def test_files_of_one_patient_meet_whatever_their_axes(user, oblique, monkeypatch):
    scan, ball, centre = oblique
    vs.write_mesh("ball.stl", vs.extract_surface(ball))
    upright = vs.resample_volume(scan, vs.Grid.regular((20, 40, 40), (2, 1, 1), centre - (15, 17, 19)))
    write_dicom(folder := Path("dicom"), replace(upright, array=upright.array.astype(np.int16)))
    write_dicom(folder / "other", make_phantom(shape=(32, 64, 64))[0])
    asked = []
    monkeypatch.setattr(
        QInputDialog,
        "getText",
        lambda *words: asked.append(words) or (re.findall(r"\n  (\S+):.* 40 x 40", words[2])[0], True),
    )
    surface, *images = map(user.open, ["ball.stl", folder, "ct.nii.gz"])
    assert "several series" in asked[0][2]
    middle = surface.data_to_world(surface.vertices.mean(axis=0))
    for image in images:
        assert image.data_to_world(np.argwhere(image.data > 100).mean(axis=0)) == pytest.approx(
            middle, abs=0.6
        )


def test_a_large_volume_is_multiscale_and_saved_at_full_resolution(user, oblique, request):
    scan, ball, _ = oblique
    vs.write_volume("ct.ome.zarr", scan)
    seeds = np.zeros(scan.grid.shape, np.uint8)
    z, y, x = middle_of(ball.array)
    seeds[z, 2:-2, 2:-2], seeds[z, 4:-4, 4:-4], seeds[z, y - 4 : y + 4, x] = 2, 0, 1
    vs.write_seeds("seeds.nrrd", vs.Seeds(seeds, scan.grid, background=2))
    token = block_options.set(SMALL)
    request.addfinalizer(lambda: block_options.reset(token))
    image = user.open("ct.ome.zarr")
    user.panel.given.value = user.open("seeds.nrrd")
    user.press("Segment")
    result = user.panel.live.result
    assert image.multiscale and result.data.size <= SMALL.reduced
    bright = image.data_to_world(np.argwhere(np.asarray(image.data[0]) > 100).mean(axis=0))
    assert result.data_to_world(np.argwhere(result.data).mean(axis=0)) == pytest.approx(bright, abs=1)
    result.save("out.ome.zarr")
    assert dice(vs.read_labels("out.ome.zarr").array, ball.array) > 0.97
    assert user.open("out.ome.zarr").multiscale
