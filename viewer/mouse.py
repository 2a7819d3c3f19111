"""What the mouse does on the list, on slices and for the ruler. Anything else turns the camera as usual."""

from collections.abc import Callable
from typing import Any

import numpy as np
from vtkmodules.vtkRenderingCore import vtkCellPicker

from volseg.viewer.panel import Panel
from volseg.viewer.scene import Scene
from volseg.viewer.slices import Slices
from volseg.viewer.tools import Ruler
from volseg.viewer.windowing import Window

_WINDOW_DRAG_PIXELS = 250
_FACE_ON_PIXELS_PER_SLICE = 4
_FACE_ON_COSINE = 0.95


def intercept(interactor: Any, event: str, handler: Callable[[], bool], then: Callable[[], None]) -> None:
    """If `handler` says that it dealt with an event, keep the event from the camera, and call `then`."""

    def observe(*_: Any) -> None:
        if handler():
            interactor.GetCommand(tag).SetAbortFlag(True)
            then()

    # After VTK's widgets, whose priority is 0.5, and before the camera's controls.
    tag = interactor.AddObserver(event, observe, 0.25)


class Mouse:
    """`touched` is the slice that was last dragged, as its layer and axis."""

    def __init__(self, scene: Scene, panel: Panel, ruler: Ruler, refresh: Callable[[], None]) -> None:
        self._scene, self._panel, self._ruler = scene, panel, ruler
        self._interactor = scene.plotter.iren.interactor
        self._drag: Callable[[np.ndarray], None] | None = None
        self.touched: tuple[Slices, int] | None = None
        handlers: dict[str, Callable[[], bool]] = {
            "LeftButtonPressEvent": self._press_left,
            "RightButtonPressEvent": self._press_right,
            "MouseMoveEvent": self._move,
            "LeftButtonReleaseEvent": self._release,
            "RightButtonReleaseEvent": self._release,
            "MouseWheelForwardEvent": lambda: self._roll(-1),
            "MouseWheelBackwardEvent": lambda: self._roll(1),
        }
        for event, handler in handlers.items():
            intercept(self._interactor, event, handler, refresh)

    @property
    def _position(self) -> np.ndarray:
        return np.array(self._interactor.GetEventPosition())

    def _pick(self) -> tuple[Any, np.ndarray]:
        picker = vtkCellPicker()
        picker.Pick(*self._position, 0, self._scene.plotter.renderer)
        return picker.GetActor(), np.array(picker.GetPickPosition())

    def _slice_under_pointer(self) -> tuple[Slices, int, np.ndarray] | None:
        layers = [layer for layer in self._scene.layers_of(Slices) if layer.visible]
        actor, point = self._pick() if layers else (None, np.zeros(3))
        for layer in layers:
            for axis, picture in enumerate(layer.pictures):
                if picture.actor is actor:
                    return layer, axis, point
        return None

    def _press_left(self) -> bool:
        if self._panel.covers(self._position[0]):
            layer, on_mark = self._panel.hit(*self._position)
            if layer is not None and on_mark:
                layer.visible = not layer.visible
            else:
                self._panel.choose(None if layer is self._panel.chosen else layer)
            return True
        if self._ruler.is_waiting:
            actor, point = self._pick()
            if actor is not None:
                self._ruler.add(point)
            return actor is not None
        self._scene.stop_looking()
        has_modifier = self._interactor.GetShiftKey() or self._interactor.GetControlKey()
        if not has_modifier and (found := self._slice_under_pointer()) and len(found[0].pictures) > 1:
            self._start_sliding(*found)
        return self._drag is not None

    def _on_screen(self, point: np.ndarray) -> np.ndarray:
        renderer = self._scene.plotter.renderer
        renderer.SetWorldPoint(*point, 1)
        renderer.WorldToDisplay()
        return np.array(renderer.GetDisplayPoint()[:2])

    def _start_sliding(self, layer: Slices, axis: int, point: np.ndarray) -> None:
        """The grabbed point follows the pointer along the slice's normal; seen face on, up and down do."""
        step = layer.planes.grid.world_from_index[:3, axis]
        sight = point - self._scene.plotter.camera.position
        per_slice = self._on_screen(point + step) - self._on_screen(point)
        if abs(step @ sight) > _FACE_ON_COSINE * np.linalg.norm(step) * np.linalg.norm(sight):
            per_slice = np.array([0, -_FACE_ON_PIXELS_PER_SLICE])
        start, index = self._position, layer.indices[axis]
        self._drag = lambda now: layer.move(axis, index + (now - start) @ per_slice / (per_slice @ per_slice))
        self.touched = layer, axis

    def _press_right(self) -> bool:
        self._scene.stop_looking()
        if (found := self._slice_under_pointer()) is None:
            return False
        layer, start = found[0], self._position
        level, width = layer.window

        def adjust(now: np.ndarray) -> None:
            across, up = (now - start) / _WINDOW_DRAG_PIXELS
            layer.set_window(Window(level - up * width, width * np.exp(across)))

        self._drag = adjust
        return True

    def _move(self) -> bool:
        if self._drag is not None:
            self._drag(self._position)
        return self._drag is not None

    def _release(self) -> bool:
        drag, self._drag = self._drag, None
        return drag is not None

    def _roll(self, notches: int) -> bool:
        if self._panel.covers(self._position[0]):
            self._panel.scroll(notches)
            return True
        if self._scene.looking is not None:  # Moving closer would take the eye off the camera's centre.
            self._scene.plotter.camera.Zoom(1.15**-notches)
        return self._scene.looking is not None
