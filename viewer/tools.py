"""The clipping plane and the ruler."""

from typing import Any

import numpy as np
import pyvista
from vtkmodules.vtkCommonDataModel import vtkPlane
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkCoordinate, vtkPolyDataMapper2D

from volseg.viewer.scene import Scene
from volseg.viewer.surfaces import Surface

_COLOUR = "#ffe066"


class Clipper:
    """Cuts the surfaces open as they are drawn, so that their measurements stay those of the whole."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._plane = scene, vtkPlane()
        self.widget: Any = None

    def toggle(self) -> None:
        plotter, surfaces = self._scene.plotter, self._scene.layers_of(Surface)
        if self.widget is not None:
            self.widget.Off()
            self.widget = None
            for surface in surfaces:
                surface.actor.mapper.RemoveAllClippingPlanes()
            return
        bounds = np.array([surface.actor.GetBounds() for surface in surfaces])
        box = np.column_stack([bounds[:, ::2].min(axis=0), bounds[:, 1::2].max(axis=0)])
        # The plane starts across the axis nearest to the line of sight, with the near half cut away.
        sight = np.array(plotter.camera.direction)
        normal = np.where(np.arange(3) == np.abs(sight).argmax(), np.sign(sight), 0)
        for surface in surfaces:
            surface.actor.mapper.AddClippingPlane(self._plane)
        self.widget = plotter.add_plane_widget(
            self._move,
            normal=normal,
            origin=box.mean(axis=1),
            bounds=box.ravel(),
            factor=1.1,
            color=_COLOUR,
            outline_translation=False,
            interaction_event="always",
        )
        self.widget.GetOutlineProperty().SetOpacity(0)

    def _move(self, normal: Any, origin: Any) -> None:
        self._plane.SetNormal(normal)
        self._plane.SetOrigin(origin)


class Ruler:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._marks, world, mapper = pyvista.PolyData(), vtkCoordinate(), vtkPolyDataMapper2D()
        world.SetCoordinateSystemToWorld()
        mapper.SetTransformCoordinate(world)
        mapper.SetInputData(self._marks)
        overlay = vtkActor2D()  # Drawn over the scene, since the line often runs inside a surface.
        overlay.SetMapper(mapper)
        overlay.GetProperty().SetLineWidth(2)
        overlay.GetProperty().SetPointSize(8)
        scene.plotter.renderer.AddViewProp(overlay)
        self.points: list[np.ndarray] = []
        self.is_waiting = False

    def toggle(self) -> None:
        """Start a measurement, or drop the one under way."""
        self.points, self.is_waiting = [], not self.is_waiting
        self._draw()

    def add(self, point: np.ndarray) -> None:
        self.points.append(point)
        self.is_waiting = len(self.points) < 2
        self._draw()

    @property
    def message(self) -> str:
        if self.is_waiting:
            return f"Click the {'second' if self.points else 'first'} point"
        if not self.points:
            return ""
        distance = np.linalg.norm(self.points[1] - self.points[0])
        return f"Distance: {distance:.4g}{' mm' if self._scene.anatomical else ''}"

    def _draw(self) -> None:
        marks = pyvista.PolyData(np.reshape(self.points, (-1, 3)))
        if len(self.points) == 2:
            marks.lines = [2, 0, 1]
        self._marks.copy_from(marks, deep=False)
