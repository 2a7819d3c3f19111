"""Stands a mesh upright on a flat base, at its true size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from volseg.camera import Camera, rigid
from volseg.errors import InputError
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.markers import find_sheet
from volseg.reconstruct.pictures import evenly_spaced
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.support import Support
from volseg.views import View, Views


@dataclass(frozen=True)
class PlacementOptions:
    steepest_table: float = 35.0  # Degrees from the cameras' vertical. A steeper plane is a wall.
    sole: float = 0.006  # Of the mesh's longest side: what is this near the table lies on it.
    least_facing: float = 0.2  # The cosine at which a camera still sees a surface.
    views: int = 24  # That say how far down the object was seen,
    view_side: int = 400  # at this many pixels.


@dataclass(frozen=True, eq=False)
class Stance:
    """How an object stood, in its cameras' frame.

    The rows of `axes` are its right, back and up. `level` is the table's height along up, if it stood on
    one. `mm_per_unit` is known from a marker sheet.
    """

    axes: np.ndarray
    level: float | None
    mm_per_unit: float | None

    def flattened(self, mesh: Mesh, options: PlacementOptions = PlacementOptions()) -> Mesh:
        """With all that lies under the table, or faces it from just above, pressed onto it."""
        if self.level is None:
            return mesh
        up = self.axes[2]
        heights, sole = mesh.vertices @ up - self.level, options.sole * np.ptp(mesh.vertices, axis=0).max()
        pressed = (heights < 0) | ((heights < sole) & (mesh.vertex_normals @ up < -0.7))
        return replace(mesh, vertices=mesh.vertices - np.outer(heights * pressed, up))

    def scale(self, mesh: Mesh, height: float | None) -> float | None:
        """Millimetres to a unit, if they are known."""
        return self.mm_per_unit if height is None else height / float(np.ptp(mesh.vertices @ self.axes[2]))

    def placed_from_world(self, mesh: Mesh, scale: float) -> np.ndarray:
        """The 4x4 matrix that scales the mesh, and stands it on the origin."""
        turned = mesh.vertices @ self.axes.T
        low, high = turned.min(axis=0), turned.max(axis=0)
        return rigid(scale * self.axes, -scale * np.array([*(low + high)[:2] / 2, low[2]]))


def place_mesh(
    mesh: Mesh, views: Sequence[View], *, support: Support | None = None, height: float | None = None
) -> Mesh:
    """Stand a reconstruction upright and centred, on a flat base at z = 0.

    Parameters
    ----------
    mesh : Mesh
        In the cameras' frame.
    views : sequence of View
        Its photographs. The side in the first becomes the front, towards -y.
    support : Support, optional
        The table, as `Hull.support` has it. Without it or a marker sheet, up is judged from how the cameras
        were held, and the base is cut at the lowest place that they see.
    height : float, optional
        The object's true height in millimetres. By default a marker sheet gives the size, if there is one.

    Returns
    -------
    Mesh
        With z up. Its `in_mm` says whether the size is true.
    """
    check_height(height)
    stance = find_stance(mesh, Views.of(views), support)
    mesh = stance.flattened(mesh)
    scale = stance.scale(mesh, height)
    placed = mesh.transformed(stance.placed_from_world(mesh, scale or 1.0))
    return replace(placed, up=(0, 0, 1), in_mm=scale is not None)


def check_height(height: float | None) -> None:
    if height is not None and not 0 < height < 1e9:
        raise InputError(f"The height must be a positive number of millimetres, not {height}.")


def find_stance(
    mesh: Mesh, views: Views, support: Support | None, options: PlacementOptions = PlacementOptions()
) -> Stance:
    sheet, up, level = find_sheet(views), views.up, None
    mm_per_unit = None if sheet is None else sheet.mm_per_unit
    if sheet is not None and (sheet.support.height(mesh.vertices) > 0).mean() > 0.5:
        # The object may stand on something that stands on the sheet.
        support = Support(sheet.support.up, (support or sheet.support).point)
    elif support is not None and support.up @ up < np.cos(np.radians(options.steepest_table)):
        return Stance(upright_axes(up, views[0].camera), None, mm_per_unit)
    if support is not None:
        up, level = support.up, float(support.point @ support.up)
    elif mesh.is_closed:
        level = _lowest_seen(mesh, views, up, options)
    return Stance(upright_axes(up, views[0].camera), level, mm_per_unit)


def upright_axes(up: np.ndarray, front: Camera) -> np.ndarray:
    """The rotation whose rows are right, back and `up`, for an object that faces the camera `front`."""
    right = np.cross(front.rotation[2], up)
    right = right if np.linalg.norm(right) > 0.1 else np.cross(-front.rotation[1], up)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(up, right), up])


def _lowest_seen(mesh: Mesh, views: Views, up: np.ndarray, options: PlacementOptions) -> float:
    """Beneath it is the cone that silhouettes taken from above leave."""

    def lowest(at: int) -> float:
        camera = views[at].camera
        shrinking = min(1, options.view_side / max(camera.width, camera.height))
        camera = replace(camera, distortion=(), fisheye=False)
        camera = camera.resized(round(camera.width * shrinking), round(camera.height * shrinking))
        depth = render_depth(mesh, camera, closed=True)
        rays = camera.rays(np.moveaxis(np.indices(depth.shape)[::-1], 0, 2))
        points = camera.centre + rays * np.where(np.isfinite(depth), depth, np.nan)[..., None]
        normals = np.cross(*np.gradient(points, axis=(0, 1)))
        lengths = np.linalg.norm(normals, axis=2) * np.linalg.norm(rays, axis=2)
        seen = np.abs((normals * rays).sum(axis=2)) > options.least_facing * lengths
        return float((points[seen] @ up).min(initial=np.inf))

    heights = mesh.vertices @ up
    levels = sorted(map_threads(lowest, evenly_spaced(len(views), options.views)))
    level = levels[min(2, len(levels) - 1)]  # Three views must agree.
    return level if level < np.median(heights) else float(heights.min())
