"""The unlit pictures and lines that slices and cameras are drawn with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyvista


def picture_corners(height: int, width: int) -> np.ndarray:
    """The (row, column) of a picture's outer corners, clockwise from the top left."""
    return np.array([(0, 0), (0, width), (height, width), (height, 0)]) - 0.5


def _unlit(plotter: Any, data: Any) -> Any:
    actor = pyvista.Actor(mapper=pyvista.DataSetMapper(data))
    actor.prop.lighting, actor.prop.color = False, "white"
    plotter.add_actor(actor, reset_camera=False, render=False)
    return actor


class Picture:
    """A picture stretched between four world points, in the order of `picture_corners`."""

    def __init__(self, plotter: Any) -> None:
        self._quad = pyvista.PolyData(np.zeros((4, 3)), faces=[4, 0, 1, 2, 3])
        self._quad.active_texture_coordinates = np.array([(0.0, 1.0), (1.0, 1.0), (1.0, 0.0), (0.0, 0.0)])
        self.actor = _unlit(plotter, self._quad)

    def show(self, pixels: np.ndarray, corners: np.ndarray) -> None:
        self._quad.points = corners
        texture = pyvista.Texture(np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels)
        texture.interpolate, texture.repeat = True, False
        texture.EdgeClampOn()
        self.actor.texture = texture


class Lines:
    def __init__(self, plotter: Any, width: float) -> None:
        self._data = pyvista.PolyData()
        self.actor = _unlit(plotter, self._data)
        self.actor.prop.line_width, self.actor.pickable = width, False
        self.actor.mapper.SetScalarVisibility(True)

    def show(self, lines: Sequence[tuple[np.ndarray, Any]]) -> None:
        """Each line is its world points (n, 3) and a colour."""
        data = pyvista.PolyData()
        if lines:
            lengths = [len(points) for points, _ in lines]
            cells = np.insert(np.arange(sum(lengths)), np.cumsum([0, *lengths[:-1]]), lengths)
            data = pyvista.PolyData(np.concatenate([points for points, _ in lines]), lines=cells)
            colours = np.array([pyvista.Color(colour).int_rgb for _, colour in lines], np.uint8)
            data.point_data["colours"] = colours.repeat(lengths, axis=0)
        self._data.copy_from(data, deep=False)
