"""The editor's 3D pane. The browser draws it, so the server needs no OpenGL."""

from typing import Any

import numpy as np
import pyvista
from trame.widgets.vtk import VtkLocalView

from volseg.grid import transform_points
from volseg.mesh import label_parts
from volseg.viewer.editor.session import Session
from volseg.viewer.opengl import plotter_without_opengl
from volseg.viewer.scene import Scene
from volseg.viewer.surfaces import Surface

_CROSSHAIR_COLOUR = "#8b98a9"


class SurfacePane:
    """Make it inside the trame layout that is to hold it."""

    def __init__(self, session: Session) -> None:
        self._session, self._grid = session, session.document.planes.grid
        self._scene = Scene(plotter_without_opengl(), anatomical=True)
        self._surfaces: dict[int, Surface] = {}
        self._shown: Any = None
        self._framed = np.zeros((2, 3))
        self._crosshair = pyvista.line_segments_from_points(
            self._lines_through(np.array(self._grid.shape) // 2)
        )
        self._scene.plotter.add_mesh(self._crosshair, color=_CROSSHAIR_COLOUR, lighting=False, render=False)
        self._view = VtkLocalView(
            self._scene.plotter.render_window,
            ref="volseg_scene",
            picking_modes=("['click']",),
            click="window.volseg.pickSurface($event)",
            after_scene_loaded="window.volseg.aimAtSurface()",
        )

    def follow(self, session: Session) -> None:
        """Show another session from now on."""
        self._session, self._grid = session, session.document.planes.grid
        self._shown, self._framed = None, np.zeros((2, 3))

    def _lines_through(self, index: np.ndarray) -> np.ndarray:
        ends = np.tile(np.asarray(index, float), (3, 2, 1))
        for axis, size in enumerate(self._grid.shape):
            ends[axis, :, axis] = -0.5, size - 0.5
        return transform_points(self._grid.world_from_index, ends.reshape(-1, 3))

    def move_crosshair(self, index: list[int]) -> None:
        self._crosshair.points = self._lines_through(np.array(index))
        self._view.update()

    def refresh(self) -> None:
        """Send the newest surface and colours, if the page lacks them."""
        mesh, labels = self._session.live.preview.mesh, self._session.document.labels
        if self._shown == (mesh, labels):
            return
        self._shown = mesh, labels
        parts = {} if mesh is None else dict(label_parts(mesh))
        for value, part in parts.items():
            # The browser never frees an actor that it has been sent, so each label keeps its own.
            if value in self._surfaces:
                self._surfaces[value].set_mesh(part)
            else:
                self._surfaces[value] = self._scene.add_surface(part, f"label {value}")
        for value, surface in self._surfaces.items():
            surface.visible = value in parts and value in labels
            if surface.visible:
                surface.set_colour(labels[value].colour)
        if mesh is not None:
            self._frame(np.array([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)]))
        with self._view.server.state:
            self._view.update()

    def _frame(self, box: np.ndarray) -> None:
        """Aim at the surface when it has moved or grown much, and otherwise leave the user's view alone."""
        if np.abs(box - self._framed).max() > 0.25 * np.ptp(self._framed, axis=0).max():
            self._framed = box
            self._scene.look_from_start()
            camera = self._scene.plotter.camera
            # As state, the camera also reaches a page that opens later.
            with self._view.server.state as state:
                state.volseg_camera = {
                    "position": camera.position,
                    "focalPoint": camera.focal_point,
                    "viewUp": camera.up,
                    "centerOfRotation": camera.focal_point,
                }
