"""Keeps a result layer and a surface layer up with a layer of strokes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer

from volseg.mesh import Mesh
from volseg.viewer.editor.canvas import Canvas, Painting
from volseg.viewer.napari import layers
from volseg.volume import LabelMap


class _Watched:
    """A labels layer that tells of each change by a person."""

    def __init__(self, viewer: Any, layer: Layer, tell: Callable[..., None]) -> None:
        self.layer, self._viewer, self._tell = layer, viewer, tell
        self._seen = layer.data.copy()
        self._view: Any = None
        layer.events.paint.connect(self._compare)
        layer.events.data.connect(self._compare)
        layer.events.visible.connect(self._compare)
        layer.events.set_data.connect(self._redrawn)

    def _redrawn(self) -> None:
        """Undo and redo have no event, but they redraw a view that has not moved."""
        dims = self._viewer.dims
        view, self._view = self._view, (dims.point, dims.order, dims.ndisplay)
        if view in (None, self._view):
            self._compare()

    def _compare(self) -> None:
        if len(voxels := np.flatnonzero(self.layer.data != self._seen)):
            before, after = self._seen.flat[voxels], self.layer.data.flat[voxels]
            self._seen.flat[voxels] = after
            self._tell(voxels, before, after)

    def show(self, array: np.ndarray) -> None:
        """Spares what the person is painting at this moment."""
        data, seen, new = self.layer.data, self._seen, array.reshape(self._seen.shape)
        voxels = np.flatnonzero(new != seen)
        voxels = voxels[data.flat[voxels] == seen.flat[voxels]]
        data.flat[voxels] = seen.flat[voxels] = new.flat[voxels]
        with self.layer.events.set_data.blocker(self._redrawn):
            self.layer.refresh(extent=False)


class LiveLayers:
    """`run(work)` does work in order off the GUI thread, and then calls `refresh`."""

    def __init__(self, viewer: Any, canvas: Canvas, place: layers.Place, name: str, run: Any) -> None:
        self.canvas, self._viewer, self._name, self._run = canvas, viewer, name, run
        document, grid = canvas.document, canvas.volume.grid
        self._shown: tuple[Any, Any] = (None, None)
        self.surface: Any = None
        self.is_open = True
        seeds = document.seeds()
        objects = {value: text for value, text in seeds.names.items() if value != document.background}
        empty = LabelMap(np.zeros_like(seeds.array), grid, objects, seeds.colours)
        self._result = self._add(empty, place, "labels", on_result=True, opacity=0.4)
        self.result = self._result.layer
        self._strokes = self._add(seeds, place, "strokes", on_result=False, opacity=0.9)
        self.strokes = self._strokes.layer
        self.strokes.brush_size = max(3, max(grid.shape[1:]) // 80)
        viewer.dims.events.ndisplay.connect(self._suit_view)

    def _add(
        self, labels: LabelMap, place: layers.Place, what: str, on_result: bool, **look: Any
    ) -> _Watched:
        def tell(*change: np.ndarray) -> None:
            if self.is_open:
                self._run(lambda: self.canvas.follow(Painting(on_result, *change)))

        data, keywords, _ = layers.labels_layer(labels, place, f"{self._name} {what}")
        return _Watched(self._viewer, self._viewer.add_labels(data, **keywords, **look), tell)

    def _suit_view(self) -> None:
        """napari cannot slice a surface, and in 3D the labels would hide it."""
        if self.is_open and self.surface in self._viewer.layers:
            is_3d = self._viewer.dims.ndisplay == 3
            self.surface.visible, self.result.visible = is_3d, not is_3d

    def close(self) -> None:
        """The layers stay, as plain ones."""
        self.is_open = False
        self._run(self.canvas.close)

    def name_label(self, value: int, name: str) -> None:
        for layer in [self.strokes] + [self.result] * (value != self.canvas.document.background):
            layer.features = layers.name_table(layers.names_of(layer) | {value: name})

    @property
    def is_current(self) -> bool:
        return self.canvas.live.outcome.revision == self.canvas.document.revision

    def refresh(self) -> tuple[str, bool]:
        """Call it only while no painting waits. Gives what to tell the user, and whether it is a failure."""
        live, document = self.canvas.live, self.canvas.document
        outcome, preview = live.outcome, live.preview
        self.strokes.metadata["corrections"] = document.corrections()
        if not self.is_current:
            return "Working...", False
        if outcome is not self._shown[0] and not outcome.failed:
            self._result.show(outcome.result.labels.array if outcome.result else document.mask * 0)
        if preview is not self._shown[1]:
            self._show_surface(preview.mesh)
        self._shown = outcome, preview
        hint = "Strokes now mend the labels near them." if document.has_mask else "The labels are up to date."
        return " ".join(outcome.notes) or (
            hint if outcome.result else "Paint inside the object."
        ), outcome.failed

    def _show_surface(self, mesh: Any) -> None:
        shown = self._viewer.layers
        if (mesh is None and self.surface is None) or self.surface not in [None, *shown]:
            return
        mesh = mesh or Mesh(np.zeros((0, 3)), np.zeros((0, 3), int), labels=np.zeros(0, int))
        values = np.zeros(len(mesh.vertices), self.result.data.dtype)
        values[mesh.faces] = mesh.labels[:, None]
        mesh = replace(mesh, colours=np.rint(255 * self.result.colormap.map(values)[:, :3]))
        place, name = layers.place_of(self.result, shown), f"{self._name} surface"
        data, keywords, _ = layers.surface_layer(mesh, place, name, self.canvas.volume.grid)
        if self.surface is None:
            selected = list(shown.selection)
            self.surface = self._viewer.add_surface(data, **keywords, visible=False)
            shown.selection = selected
            self._suit_view()
        else:
            # Hidden, it is not drawn between the change of its vertices and that of their colours.
            was_visible, self.surface.visible = self.surface.visible, False
            self.surface.data, self.surface.vertex_colors = data, keywords["vertex_colors"]
            self.surface.scale, self.surface.affine = keywords["scale"], np.eye(4)
            self.surface.visible = was_visible
