"""Meshes in a scene."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyvista

from volseg.mesh import Mesh, split_at_seams
from volseg.viewer.layer import Layer
from volseg.volume import Colour

_WHITE = (255, 255, 255)


def own_colour(mesh: Mesh) -> Colour | None:
    """The colour of all of a mesh's vertices, if they have just one."""
    if mesh.texture or mesh.colours is None or (mesh.colours != mesh.colours[0]).any():
        return None
    red, green, blue = mesh.colours[0].tolist()
    return red, green, blue


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


class Surface(Layer):
    """Drawn in `colour`, unless it has a texture, colours of its own at its vertices, or distances."""

    def __init__(self, plotter: Any, mesh: Mesh, name: str, colour: Colour) -> None:
        self._data = pyvista.PolyData()
        self.actor = pyvista.Actor(mapper=pyvista.DataSetMapper(self._data))
        super().__init__(name, colour, [self.actor])
        self.actor.prop.interpolation = "phong"
        self.actor.prop.specular_power = 30
        self._inside = pyvista.Property()
        self.actor.SetBackfaceProperty(self._inside)
        self.actor.prop.AddObserver("ModifiedEvent", self._shade_inside)
        self._distances: np.ndarray | None = None
        self.mesh = mesh
        self._load()
        plotter.add_actor(self.actor, reset_camera=False, render=False)

    def _shade_inside(self, outside: Any, _: str) -> None:
        """The inner side is darker, so that a clipped or open surface reads as a shell."""
        self._inside.DeepCopy(outside)
        self._inside.SetAmbient(0.5 * outside.GetAmbient())
        self._inside.SetDiffuse(0.5 * outside.GetDiffuse())

    def set_mesh(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._load()

    def _load(self) -> None:
        data = replace(self.mesh, colours=None, labels=None).to_pyvista()
        data.points = data.points.astype(np.float32)
        texture = self.mesh.texture
        self._kept = np.s_[:] if texture is None else split_at_seams(self.mesh.faces, texture)[0]
        self._texture = texture and pyvista.Texture(texture.image, interpolate=True, mipmap=True)
        data.point_data.active_normals = self.mesh.vertex_normals[self._kept].astype(np.float32)
        self._data.copy_from(data, deep=False)
        self.has_colours = bool(texture) or (self.mesh.colours is not None and own_colour(self.mesh) is None)
        self.paint(plain=False)

    def set_colour(self, colour: Colour) -> None:
        self.colour = colour
        self.paint(plain=True)

    def paint(self, plain: bool) -> None:
        """Show distances, a texture or vertex colours if there are any, unless `plain`."""
        mapper, material = self.actor.mapper, self.actor.prop
        self.is_plain = plain or not self.has_colours
        shown = self.mesh.colours if self._distances is None else self._distances
        textured = not self.is_plain and self._texture is not None and self._distances is None
        self.actor.SetTexture(self._texture if textured else None)
        mapper.SetScalarVisibility(not (self.is_plain or textured))
        material.color = self.colour if self.is_plain else _WHITE
        # A photograph's colours hold its lighting already.
        material.ambient, material.diffuse, material.specular = (
            (0.14, 0.86, 0.16) if self.is_plain else (0.55, 0.6, 0)
        )
        if shown is not None and mapper.GetScalarVisibility():
            self._data.point_data["shown"] = shown[self._kept]
            self._data.point_data.active_scalars_name = "shown"

    def colour_by(self, distances: np.ndarray, table: Any) -> None:
        self._distances, self.has_colours = distances, True
        self.actor.mapper.SetLookupTable(table)
        self.actor.mapper.UseLookupTableScalarRangeOn()
        self.paint(plain=False)

    def section(self, point: np.ndarray, normal: np.ndarray) -> list[np.ndarray]:
        """The lines, as world points, along which a plane meets the surface."""
        cut = self._data.slice(normal=normal, origin=point)
        if not cut.n_cells:
            return []
        joined = cut.strip(join=True)
        return [np.array(cell.points) for cell in joined.cell]

    @property
    def wireframe(self) -> bool:
        return self.actor.prop.style == "Wireframe"

    @wireframe.setter
    def wireframe(self, wireframe: bool) -> None:
        self.actor.prop.style = "wireframe" if wireframe else "surface"

    @property
    def summary(self) -> str:
        mesh = self.mesh
        if mesh.space is None and not mesh.in_mm:
            volume, area = f"volume {_figure(abs(mesh.volume))}", f"area {_figure(mesh.area)}"
        else:
            volume, area = f"{_figure(abs(mesh.volume) / 1000)} ml", f"{_figure(mesh.area / 100)} cm²"
        if not mesh.is_closed:
            return f"{area} · not closed"
        return f"{volume} · {area} · closed{', inside out' if mesh.volume < 0 else ''}"
