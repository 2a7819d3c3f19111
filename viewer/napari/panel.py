"""The dock widget. It reads layers on the GUI thread, and does all work on another, in order."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import napari
from magicgui.widgets import ComboBox, Container, Label, LineEdit, PushButton
from napari.layers import Image, Labels
from napari.utils.notifications import show_error, show_info
from qtpy.QtCore import Qt, QTimer
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QFileDialog

from volseg.errors import InputError, VolsegError
from volseg.progress import Observer, note, observed_by
from volseg.resample import resample_labels
from volseg.seeds import Seeds
from volseg.segment.reduced import reduce_volume
from volseg.viewer.editor.canvas import Canvas
from volseg.viewer.editor.workbench import require_room
from volseg.viewer.napari import files, layers
from volseg.viewer.napari.live import LiveLayers
from volseg.volume import LabelMap, Volume

_POLL_MS = 15
_log = logging.getLogger("volseg")


class Panel(Container):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        self._viewer, self._worker = viewer, ThreadPoolExecutor(1)
        self._waiting = 0
        self.live: LiveLayers | None = None
        self.image = ComboBox(label="Image", choices=lambda _: self._layers(Image)[::-1])
        self.given = ComboBox(label="Labels", choices=lambda _: [("none", None), *self._layers(Labels)])
        self.brush = ComboBox(label="Paint", choices=self._label_choices)
        self.naming = LineEdit(label="Name")
        self.status = Label(value="Choose an image, and press Segment.")
        self.status.native.setWordWrap(True)
        self.status.native.setTextFormat(Qt.TextFormat.PlainText)
        actions = {
            "Segment": lambda: self._start(mends=False),
            "Mend": lambda: self._start(mends=True),
            "Fill between slices": self._fill,
            "Add an object": self._add_object,
            "Save...": self._save,
        }
        self.buttons = {text: PushButton(text=text) for text in actions}
        for text, action in actions.items():
            self.buttons[text].clicked.connect(self._guarded(action))
        *starts, add, save = self.buttons.values()
        rows = [self.image, self.given, *starts, self.brush, self.naming, add, save]
        super().__init__(widgets=[Container(widgets=rows), self.status], labels=False)
        self.native.layout().addStretch()
        self.brush.native.activated.connect(lambda _: self._take_brush(self.brush.value))
        self.naming.native.editingFinished.connect(self._guarded(self._rename))
        viewer.layers.events.removing.connect(self._on_removing)
        viewer.layers.events.removed.connect(self._on_removed)
        # Other threads leave their calls here. Touching Qt from them can deadlock with Python's own lock.
        self._inbox = SimpleQueue[Callable[[], Any]]()
        self._timer = QTimer(self.native, interval=_POLL_MS, timeout=self._guarded(self._read_inbox))
        self._timer.start()

    def _read_inbox(self) -> None:
        while not self._inbox.empty():
            self._inbox.get()()

    def _layers(self, kind: Any) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in self._viewer.layers if isinstance(layer, kind)]

    def _say(self, text: str, failed: bool = False) -> None:
        if failed and text != self.status.value:
            show_error(text)
        self.status.value = text

    def _guarded(self, action: Callable[[], Any]) -> Callable[[], None]:
        def act() -> None:
            try:
                action()
            except Exception as error:
                if not isinstance(error, VolsegError):
                    _log.exception("The plug-in failed")
                self._say(str(error) or type(error).__name__, failed=True)

        return act

    def _run(self, work: Callable[[], Any], then: Callable[[Any], Any] = lambda _: None) -> None:
        """`then` gets what `work` made, on the GUI thread, and may give a text to show."""
        observer = Observer()

        def observed() -> Any:
            with observed_by(observer):
                return work()

        def finish(future: Future[Any]) -> None:
            self._waiting -= 1
            text = then(future.result())
            for told in observer.notes:
                show_info(told)
            self._refresh()
            if text:
                self._say(text)

        self._waiting += 1
        self._say("Working...")
        future = self._worker.submit(copy_context().run, observed)
        future.add_done_callback(lambda _: self._inbox.put(lambda: finish(future)))

    def _refresh(self) -> None:
        if not self._waiting:
            self._say(*(self.live.refresh() if self.live else [""]))

    def _with_inputs(self, work: Callable[[Volume, Any], Any], then: Callable[..., Any]) -> None:
        """`work` gets the chosen image, and a copy of any chosen labels on its grid."""
        image, given, point = self.image.value, self.given.value, self._viewer.dims.point
        if image is None:
            raise InputError("Open an image first.")
        if own := layers.own_place(image):
            layers.face(own, self._viewer.layers)
        place = layers.place_of(image, ())
        level, drawn_level = (layers.level_that_fits(layer or image) for layer in (image, given))
        drawn = given and layers.voxels_of(given, point, drawn_level).copy()

        def run() -> Any:
            if place.whole:
                volume = place.shown(reduce_volume(place.whole))
            else:
                require_room(grid := layers.grid_of(image, place, level), image.name)
                volume = Volume(layers.voxels_of(image, point, level), grid)
            if image.multiscale and volume.grid.shape[-1] < image.level_shapes[0][image.ndim - 1]:
                note(f"This works on a copy of {volume.grid}.")
            labels = given and layers.labels_of_layer(
                given, layers.own_place(given) or place, drawn, drawn_level
            )
            labels = labels and resample_labels(labels, volume.grid, name=given.name)
            return work(volume, labels)

        self._run(run, lambda made: then(made, place, image.name.split(".")[0], given))

    def _chosen_labels(self, what: str) -> None:
        if self.given.value is None:
            raise InputError(f"Under Labels, choose the layer that holds {what}.")

    def _start(self, mends: bool) -> None:
        def prepare(volume: Volume, labels: LabelMap | None) -> Canvas:
            if labels is None or not labels.array.any():
                return Canvas(volume, None)
            if mends and isinstance(labels, Seeds):
                raise InputError("These are strokes. Press Segment, or choose finished labels to mend.")
            if mends or isinstance(labels, Seeds):
                return Canvas(volume, labels)
            background = 255 if 255 in labels.counts and len(labels.counts) > 1 else None
            try:
                return Canvas(volume, replace(Seeds.of(labels), background=background))
            except InputError as error:
                raise InputError(
                    "If these are finished labels, press Mend. If they are strokes, it is unclear which are "
                    "the background: give those the label 255."
                ) from error

        def begin(canvas: Canvas, place: layers.Place, name: str, given: Any) -> None:
            for layer in filter(None, [given, *self._stop()]):
                layer.visible = False
            self.live = live = LiveLayers(self._viewer, canvas, place, name, self._run)
            canvas.live.on_change = lambda: self._inbox.put(self._refresh)
            live.strokes.events.selected_label.connect(self._show_label)
            self._take_brush(min(set(canvas.document.labels) - {canvas.document.background}))

        if mends:
            self._chosen_labels("the labels to mend")
        self._with_inputs(prepare, begin)

    def _stop(self) -> list[Any]:
        """Gives the layers that were live."""
        live, self.live = self.live, None
        if live is None:
            return []
        live.close()
        self.brush.reset_choices()
        self.naming.value = ""
        return [live.strokes, live.result, live.surface]

    def _on_removing(self) -> None:
        """napari frees a layer in whichever OpenGL context is current. In Qt's own, that ends in a crash."""
        for canvas in self.native.window().findChildren(QOpenGLWidget):
            canvas.makeCurrent()

    def _on_removed(self, event: Any) -> None:
        if self.live and event.value in (self.live.strokes, self.live.result):
            self._stop()

    def _fill(self) -> None:
        from volseg.segment.outlines import fill_slices

        def show(result: Any, place: layers.Place, name: str, given: Any) -> str:
            data, keywords, _ = layers.labels_layer(result.labels, place, f"{name} filled")
            for _, earlier in self._layers(Labels):
                earlier.visible &= earlier == given or not earlier.name.startswith(keywords["name"])
            filled = self._viewer.add_labels(data, **keywords, opacity=0.4)
            self._viewer.layers.selection.active = given
            advice, dims = result.details["next_slice"], self._viewer.dims
            there = filled.data_to_world([advice["index"]] * 3)[advice["axis"]]
            dims.set_point(dims.ndim - 3 + advice["axis"], there)
            return f"This slice is the least certain. Draw it too on {given.name}, and fill again."

        self._chosen_labels("the slices that you drew")
        self._with_inputs(fill_slices, show)

    def _names(self) -> dict[int, str]:
        return layers.names_of(self.live.strokes) if self.live else {}

    def _label_choices(self, _: Any) -> list[tuple[str, int]]:
        return [(f"{value}: {name}", value) for value, name in sorted(self._names().items())]

    def _take_brush(self, value: int) -> None:
        assert self.live is not None
        self._viewer.layers.selection.active = self.live.strokes
        self.live.strokes.selected_label, self.live.strokes.mode = value, "paint"
        self._show_label()

    def _show_label(self) -> None:
        if self.live and (value := self.live.strokes.selected_label):
            self.live.name_label(value, name := self._names().get(value, f"object {value}"))
            self.brush.reset_choices()
            self.brush.value, self.naming.value = value, name

    def _add_object(self) -> None:
        if self.live is None:
            raise InputError("Press Segment or Mend first.")
        self._take_brush(next(value for value in range(1, 2**16) if value not in self._names()))

    def _rename(self) -> None:
        value, name = self.brush.value, " ".join(self.naming.value.split())
        if self.live and name and "background" not in (name.casefold(), self._names()[value]):
            self.live.name_label(value, name)
        self._show_label()

    def _save(self) -> None:
        """The selected layer; but the result, while the brush is on its strokes."""
        layer = self._viewer.layers.selection.active
        if layer is None:
            raise InputError("Select one layer in the list.")
        if self.live and (self._waiting or not self.live.is_current):
            raise InputError("The result is still on its way. Save when it has come.")
        layer = self.live.result if self.live and layer == self.live.strokes else layer
        ending = ".ome.zarr" if layers.place_of(layer, self._viewer.layers).whole else ".nii.gz"
        ending = ending if isinstance(layer, Labels) else ".stl"
        suggested = layer.name.split(".")[0] + ending
        if path := QFileDialog.getSaveFileName(self.native, f"Save {layer.name}", suggested)[0]:
            self._run(files.saving(Path(path), layer, list(self._viewer.layers)), lambda _: f"Saved {path}.")
