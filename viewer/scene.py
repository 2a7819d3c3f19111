"""The scene builder, which the window, saved pictures and the editor all draw through."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyvista
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.mesh import Mesh, label_parts
from volseg.viewer.cameras import Cameras
from volseg.viewer.contents import Item
from volseg.viewer.layer import Layer
from volseg.viewer.slices import Slices
from volseg.viewer.surfaces import Surface, own_colour
from volseg.views import Views
from volseg.volume import Colour, LabelMap, Volume

Kind = TypeVar("Kind", bound=Layer)

BACKDROP = "#11151c"

_MESH_COLOURS = [(226, 212, 190), (110, 170, 245), (240, 130, 110), (120, 210, 150), (205, 150, 240)]
_FROM_FRONT_LEFT, _FROM_FIRST_CAMERA = (32, 22), (0, 29)  # Degrees round and up.
_GREY = (200, 200, 200)
_VIEW_ANGLE = 30
_FILL = 0.88
_MOST_SURFACES_TO_FADE = 6
_MOST_LABELS_TO_LIST = 300  # More, as of cells or grains, would be slow to draw and of no use in a list.


def _box_of(mesh: Mesh) -> np.ndarray:
    return np.array([[along.min(), along.max()] for along in mesh.vertices.T]).T


def _encloses(outer: Mesh, inner: Mesh) -> bool:
    big, small = _box_of(outer), _box_of(inner)
    slack = 0.03 * np.ptp(big, axis=0).max()
    fits = (big[0] - slack <= small[0]).all() and (small[1] <= big[1] + slack).all()
    return bool(fits) and abs(outer.volume) > abs(inner.volume)


class Scene:
    """`anatomical` says that the world is a scan's, in millimetres, and `oriented` that its axes are LPS.

    `looking` is the camera looked through.
    """

    def __init__(self, plotter: Any, anatomical: bool, oriented: bool = False) -> None:
        self.plotter, self.anatomical, self.oriented = plotter, anatomical, oriented
        self.layers: list[Layer] = []
        self.looking: int | None = None
        self._label_of: dict[Surface, tuple[LabelMap, int]] = {}
        self._before_looking: list[tuple[Layer, bool, float]] = []
        plotter.set_background(BACKDROP)

    def layers_of(self, kind: type[Kind]) -> list[Kind]:
        return [layer for layer in self.layers if isinstance(layer, kind)]

    def add_surface(self, mesh: Mesh, name: str, colour: Colour | None = None) -> Surface:
        unused = _MESH_COLOURS[len(self.layers_of(Surface)) % len(_MESH_COLOURS)]
        mesh = replace(mesh, space="LPS") if self.anatomical and mesh.space is None else mesh
        surface = Surface(self.plotter, mesh, name, colour or own_colour(mesh) or unused)
        self.layers.append(surface)
        return surface

    def add_items(self, items: Sequence[Item]) -> None:
        labels = [item.value for item in items if isinstance(item.value, LabelMap)]
        meshes = [item.mesh for item in items if item.mesh is not None]
        centre = meshes[0].vertices.mean(axis=0) if meshes else None
        for item in items:
            if isinstance(item.value, Volume):
                self.layers.append(Slices(self.plotter, item.value, item.name, labels, centre))
            elif isinstance(item.value, Views):
                self.layers.append(Cameras(self.plotter, item.value, item.name))
            elif item.mesh is not None:
                self._add_parts(item, item.mesh, name_the_file=len(meshes) > 1)
        for hidden in self.layers_of(Slices)[1:]:
            hidden.visible = False
        self.fade_enclosing_surfaces()
        self.match_outlines()

    def _add_parts(self, item: Item, mesh: Mesh, name_the_file: bool) -> None:
        if mesh.labels is None or np.count_nonzero(np.bincount(mesh.labels)) > _MOST_LABELS_TO_LIST:
            surface = self.add_surface(mesh, item.name)
            if isinstance(item.value, LabelMap):
                self._label_of[surface] = item.value, 0  # Its labels are outlined, not its mesh.
            return
        taken = [layer.colour for layer in self.layers]
        for value, part in label_parts(mesh):
            name = mesh.names.get(value, f"label {value}")
            colour = own_colour(part)
            if colour in taken and not isinstance(item.value, LabelMap):
                part, colour = replace(part, colours=None), None
            surface = self.add_surface(part, f"{name} ({item.name})" if name_the_file else name, colour)
            if isinstance(item.value, LabelMap):
                self._label_of[surface] = item.value, value

    def fade_enclosing_surfaces(self) -> None:
        """A hull would hide its refined surface, and a liver its tumour."""
        surfaces = self.layers_of(Surface)
        if len(surfaces) <= _MOST_SURFACES_TO_FADE:
            for outer, inner in itertools.permutations(surfaces, 2):
                if _encloses(outer.mesh, inner.mesh):
                    outer.opacity = 0.3

    def colour_by_distance(self, reference: Mesh, name: str) -> Any:
        """Colour each surface by its distance to `reference`, which is added hidden. Gives the table."""
        from volseg.metrics import distance_to_mesh

        surfaces = self.layers_of(Surface)
        if not surfaces:
            raise InputError(f"There is no surface to compare with {name}. Give a mesh or a label image too.")
        distances = [distance_to_mesh(surface.mesh.vertices, reference) for surface in surfaces]
        # The few farthest points would leave all the others in one colour.
        top = float(f"{np.percentile(np.concatenate(distances), 98):.2g}") or 1.0
        table = pyvista.LookupTable("viridis", scalar_range=(0, top))
        for surface, each in zip(surfaces, distances, strict=True):
            surface.colour_by(each, table)
        self.add_surface(
            replace(reference, colours=None, texture=None), f"{name} (reference)"
        ).visible = False
        return table

    def match_outlines(self) -> None:
        """Outline on the slices only the surfaces that are shown, or all of them if none is."""
        surfaces = self.layers_of(Surface)
        outlined = [surface for surface in surfaces if surface.visible] or surfaces
        hidden = {label for surface, label in self._label_of.items() if surface not in outlined}
        meshes = [surface for surface in outlined if surface not in self._label_of]
        for slices in self.layers_of(Slices):
            if (slices.hidden, slices.surfaces) != (hidden, meshes):
                slices.hidden, slices.surfaces = hidden, meshes
                slices.redraw()

    def look_from(self, direction: ArrayLike, up: ArrayLike, layers: Sequence[Layer] = ()) -> None:
        """Stand as close as shows the whole of `layers`, or of all that is visible."""
        self.stop_looking()
        framed = layers or [layer for layer in self.layers if layer.visible] or self.layers
        points = np.concatenate([layer.sample_points() for layer in framed])
        back = np.asarray(direction, float)
        right = np.cross(np.asarray(up), back)
        axes = np.array([right, np.cross(back, right), back])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        across, upward, nearer = axes @ (points - centre).T
        reach = np.maximum(np.abs(across) / self.plotter.renderer.GetTiledAspectRatio(), np.abs(upward))
        distance = (nearer + reach / (_FILL * np.tan(np.radians(_VIEW_ANGLE / 2)))).max()
        camera = self.plotter.camera
        camera.focal_point, camera.position = centre, centre + (distance or 1) * axes[2]
        camera.up, camera.view_angle = np.asarray(up), _VIEW_ANGLE
        self.plotter.renderer.ResetCameraClippingRange()

    def paint_grey(self) -> None:
        """Colours hide the faults of a shape."""
        for surface in self.layers_of(Surface):
            surface.set_colour(_GREY)

    def _stance(self) -> np.ndarray:
        """Rows: the directions of the subject's own left, its back and its top."""
        cameras = self.layers_of(Cameras)
        stated = [surface.mesh.up for surface in self.layers_of(Surface) if surface.mesh.up]
        up = np.array(stated[0] if stated else cameras[0].views.up if cameras else (0, 0, 1), float)
        up /= np.linalg.norm(up)
        if cameras:
            right, _, forward = cameras[0].views[0].camera.rotation
            left = right - (right @ up) * up if abs(forward @ up) > 0.9 else np.cross(forward, up)
        else:
            left = np.cross((0, 0, -1) if abs(up[1]) > 0.9 else (0, 1, 0), up)
        left /= np.linalg.norm(left)
        return np.array([left, np.cross(up, left), up])

    def look_from_side(self, turn: float, rise: float) -> None:
        """Stand `turn` degrees round from the front, towards the subject's left, and `rise` degrees up."""
        turn, rise = np.radians([turn, rise])
        left, back, up = self._stance()
        level = np.sin(turn) * left - np.cos(turn) * back
        top = up if abs(np.cos(rise)) > 0.01 else -np.sin(rise) * level
        self.look_from(np.cos(rise) * level + np.sin(rise) * up, top)

    def look_from_start(self) -> None:
        slices = self.layers_of(Slices)
        if self.layers_of(Cameras):
            self.look_from_side(*_FROM_FIRST_CAMERA)
        elif slices and slices[0].volume.grid.is_picture:
            _, down, right = slices[0].volume.grid.world_from_index[:3, :3].T
            self.look_from(np.cross(down, right), -down)
        else:
            self.look_from_side(*_FROM_FRONT_LEFT)

    def look_through(self, position: int) -> None:
        """See the surfaces, plain and half transparent, over a photograph."""
        cameras, surfaces = self.layers_of(Cameras)[0], self.layers_of(Surface)
        if self.looking is None:
            self._before_looking = [(layer, layer.visible, layer.opacity) for layer in self.layers]
            for layer in self.layers:
                layer.visible = layer.visible and isinstance(layer, Surface)
            for surface in surfaces:
                surface.opacity = min(surface.opacity, 0.6)
                surface.paint(plain=True)
        self.looking = position % len(cameras.views)
        corners = [corner for surface in surfaces for corner in itertools.product(*_box_of(surface.mesh).T)]
        cameras.look_through(self.looking, np.array(corners))

    def stop_looking(self) -> None:
        if self.looking is None:
            return
        self.looking = None
        self.layers_of(Cameras)[0].hide_photograph()
        for layer, visible, opacity in self._before_looking:
            layer.visible, layer.opacity = visible, opacity
            if isinstance(layer, Surface):
                layer.paint(plain=False)
        self.plotter.renderer.ResetCameraClippingRange()
