"""The window's keys, and the help that lists those that apply to the scene."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from volseg.viewer.cameras import Cameras
from volseg.viewer.layer import Layer
from volseg.viewer.mouse import Mouse, intercept
from volseg.viewer.panel import Panel
from volseg.viewer.scene import Scene
from volseg.viewer.slices import Slices
from volseg.viewer.surfaces import Surface
from volseg.viewer.tools import Clipper, Ruler
from volseg.viewer.windowing import channel_count

# The keys as shown, what they do, and an action for each X11 key name.
Binding = tuple[str, str, Mapping[str, Callable[[], None]]]

_AXIS_VIEWS = {"1": ((0, 0, -1), (0, -1, 0)), "2": ((0, -1, 0), (0, 0, 1)), "3": ((1, 0, 0), (0, 0, 1))}


class Controls:
    def __init__(self, scene: Scene, panel: Panel) -> None:
        self.scene, self.panel = scene, panel
        self.clipper, self.ruler = Clipper(scene), Ruler(scene)
        self._mouse = Mouse(scene, panel, self.ruler, self._refresh)
        bindings = [*self._view_keys(), *self._layer_keys(), *self._slice_keys(), *self._camera_keys()]
        bindings.append(("Q", "quit", {"q": scene.plotter.iren.terminate_app}))
        self._actions = {key: action for *_, actions in bindings for key, action in actions.items()}
        panel.help = [(keys, meaning) for keys, meaning, _ in bindings]
        self._interactor = scene.plotter.iren.interactor
        scene.plotter.iren.clear_key_event_callbacks()
        intercept(self._interactor, "KeyPressEvent", self._press, self._refresh)
        intercept(self._interactor, "CharEvent", lambda: True, lambda: None)  # VTK's own letters.
        scene.plotter.render_window.AddObserver("StartEvent", lambda *_: self._update_status())

    def _press(self) -> bool:
        action = self._actions.get((self._interactor.GetKeySym() or "").lower())
        if action is not None:
            action()
        return action is not None

    def _refresh(self) -> None:
        self.scene.match_outlines()
        self.scene.plotter.renderer.ResetCameraClippingRange()
        self._interactor.Render()

    def _update_status(self) -> None:
        parts = [self.ruler.message]
        if (looking := self.scene.looking) is not None:
            views = self.scene.layers_of(Cameras)[0].views
            parts.append(f"Camera {looking + 1} of {len(views)}: {views[looking].name}")
        elif (touched := self._mouse.touched) is not None:
            parts.append(touched[0].describe_slice(touched[1]))
        self.panel.status.SetInput("   ·   ".join(filter(None, parts)))

    def _view_keys(self) -> Iterator[Binding]:
        scene = self.scene
        yield "Drag, wheel", "turn, zoom; Shift pans", {}
        names = "axial, coronal, sagittal view" if scene.oriented else "look along z, y, x"
        yield "1, 2, 3", names, {key: partial(scene.look_from, *view) for key, view in _AXIS_VIEWS.items()}
        yield "R, F", "see all; see the surfaces", {"r": scene.look_from_start, "f": self._frame}
        yield "M", "measure a distance", {"m": self.ruler.toggle}

    def _layer_keys(self) -> Iterator[Binding]:
        yield "Tab, click", "choose a layer in the list", {"tab": self._choose_next}
        yield "H", "hide or show", {"h": self._toggle_visible}
        yield (
            "-, +",
            "opacity",
            {
                key: partial(self._fade, step)
                for step, keys in ((-0.1, ("minus", "kp_subtract")), (0.1, ("plus", "equal", "kp_add")))
                for key in keys
            },
        )
        surfaces = self.scene.layers_of(Surface)
        if surfaces:
            yield "W", "wireframe", {"w": self._toggle_wireframe}
            yield "C", "clipping plane; drag it", {"c": self.clipper.toggle}
        if any(surface.has_colours for surface in surfaces):
            yield "V", "colours or plain", {"v": self._toggle_colours}
        if len(surfaces) > 1:
            yield "T", "each surface alone, in turn", {"t": self._next_alone}

    def _slice_keys(self) -> Iterator[Binding]:
        volumes = self.scene.layers_of(Slices)
        if not volumes:
            return
        yield "Drag, ↑, ↓", "move a slice", {"up": partial(self._step, -1), "down": partial(self._step, 1)}
        yield "Right drag", "window and level, on a slice", {}
        yield "P", "next window preset", {"p": lambda: self._volume().next_preset()}
        yield "S", "hide or show the slices", {"s": self._toggle_slices}
        if any(channel_count(layer.volume) > 1 for layer in volumes):
            yield "K", "next channel", {"k": lambda: self._volume().next_channel()}

    def _camera_keys(self) -> Iterator[Binding]:
        if self.scene.layers_of(Cameras):
            turns = {"left": partial(self._next_camera, -1), "right": partial(self._next_camera, 1)}
            yield "←, →", "look through the cameras", turns
            yield "Esc", "leave the camera", {"escape": self._leave_camera}

    def _targets(self) -> list[Layer]:
        """The chosen layer; else the surfaces; else whatever there is."""
        if self.panel.chosen is not None:
            return [self.panel.chosen]
        return [*self.scene.layers_of(Surface)] or self.scene.layers

    def _surfaces(self) -> list[Surface]:
        return [layer for layer in self._targets() if isinstance(layer, Surface)]

    def _volume(self) -> Slices:
        volumes = self.scene.layers_of(Slices)
        return max(volumes, key=lambda layer: (layer is self.panel.chosen, layer.visible))

    def _frame(self) -> None:
        camera = self.scene.plotter.camera
        self.scene.look_from(np.negative(camera.direction), camera.up, self._targets())

    def _choose_next(self) -> None:
        choices = [None, *self.scene.layers]
        self.panel.choose(choices[(choices.index(self.panel.chosen) + 1) % len(choices)])

    def _toggle_visible(self) -> None:
        visible = not any(layer.visible for layer in self._targets())
        for layer in self._targets():
            layer.visible = visible

    def _toggle_slices(self) -> None:
        self._volume().visible = not self._volume().visible

    def _fade(self, step: float) -> None:
        for layer in self._targets():
            layer.opacity = float(np.clip(round(layer.opacity + step, 1), 0.1, 1))

    def _toggle_wireframe(self) -> None:
        for surface in self._surfaces():
            surface.wireframe = not surface.wireframe

    def _toggle_colours(self) -> None:
        for surface in self._surfaces():
            surface.paint(plain=not surface.is_plain)

    def _next_alone(self) -> None:
        """After the last surface, all are shown again."""
        surfaces = self.scene.layers_of(Surface)
        shown = [position for position, surface in enumerate(surfaces) if surface.visible]
        following = shown[0] + 1 if len(shown) == 1 else 0
        for position, surface in enumerate(surfaces):
            surface.visible = following in (position, len(surfaces))
            if self.scene.looking is None:
                surface.opacity = 1
        if following == len(surfaces):
            self.scene.fade_enclosing_surfaces()

    def _step(self, slices: int) -> None:
        layer, axis = self._mouse.touched = self._mouse.touched or (self._volume(), 0)
        layer.move(axis, layer.indices[axis] + slices)

    def _next_camera(self, step: int) -> None:
        looking = self.scene.looking
        self.scene.look_through(min(step, 0) if looking is None else looking + step)

    def _leave_camera(self) -> None:
        if self.scene.looking is not None:
            self.scene.look_from_start()
