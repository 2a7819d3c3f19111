"""From the visual hull to the surface that the photographs show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from volseg.energy.neighbours import neighbour_offsets
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import note, stage
from volseg.reconstruct.checks import unexplained_tunnels
from volseg.reconstruct.colour import colour_mesh
from volseg.reconstruct.depth import DepthMaps, DepthOptions, choose_neighbours, estimate_depths
from volseg.reconstruct.fusion import trusted_planes
from volseg.reconstruct.gloss import GlossOptions, body_colour, highlights, polish_glossy
from volseg.reconstruct.hull import Hull
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.pieces import without_specks
from volseg.reconstruct.polish import polish
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.seen import seen_part
from volseg.reconstruct.solid import SolidOptions, cut_solid
from volseg.surface import isosurface
from volseg.views import View

_BYTES_PER_VOXEL, _BYTES_PER_EDGE, _BYTES_PER_PIXEL = 24, 6, 16


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """An object's surface, as `refine_hull` returns it.

    Attributes
    ----------
    mesh
        In the cameras' frame and units, with vertex colours if any view has a photograph. It is closed,
        unless the object was seen from one side only.
    unseen_share
        The share of its area, from 0 to 1, that no camera sees. The shape there is a guess.
    """

    mesh: Mesh
    unseen_share: float


def refine_hull(
    hull: Hull, views: Sequence[View] | None = None, *, connectivity: int = 6, closed: bool = False
) -> Reconstruction:
    """Carve the hollows that the photographs show, place the surface within a voxel, and colour it.

    Parameters
    ----------
    hull
        From `visual_hull`. Its grid sets the resolution.
    views
        Calibrated photographs in the hull's frame; by default the hull's own. One without a mask is masked
        by the hull.
    connectivity
        The neighbours of a voxel in the cut: 6, 18 or 26. More take longer, and change little.
    closed
        Keep the mesh closed even if the hull is `one_sided`. By default only what was seen is kept.

    Returns
    -------
    Reconstruction
        The coloured mesh, and how much of it no camera sees. If no two photographs show the same side of
        the object, the mesh is the hull's, and a note says so.
    """
    offsets, depth = neighbour_offsets(connectivity), DepthOptions()
    views = hull.views if views is None else views
    photographed = _photographed(hull, views)
    centres = np.reshape([view.camera.centre for view in photographed], (-1, 3))
    if any(choose_neighbours(centres, hull.grid.to_world((np.array(hull.grid.shape) - 1) / 2), depth)):
        mesh = _refined_surface(hull, photographed, offsets)
    else:
        note(
            "The result is the visual hull, which has no hollows. Refining it needs photographs taken "
            f"{depth.least_angle:g} to {depth.greatest_angle:g} degrees apart, and no two are "
            f"({len(photographed)} of {len(views)} views have one)."
        )
        mesh = without_specks(hull.mesh)
    if hull.support is not None:
        sunk = np.minimum(hull.support.height(mesh.vertices), 0)
        mesh = replace(mesh, vertices=mesh.vertices - sunk[:, None] * hull.support.up)
    if hull.one_sided and not closed:
        note("Only one side was photographed, so the mesh is the open surface seen. --closed closes it.")
        mesh = seen_part(mesh, [view.camera for view in photographed])
    return Reconstruction(*colour_mesh(mesh, views))


def _photographed(hull: Hull, views: Sequence[View]) -> list[View]:
    """The views whose photographs show the object: undistorted, and masked by the hull if by nothing else."""
    chosen = map_threads(View.undistorted, [view for view in views if view.image is not None])
    for index, view in enumerate(chosen):
        if view.mask is None:
            chosen[index] = replace(view, mask=np.isfinite(render_depth(hull.mesh, view.camera)))
    return [view for view in chosen if np.any(view.mask)]


def _refined_surface(hull: Hull, views: Sequence[View], offsets: np.ndarray) -> Mesh:
    pixels = sum(
        min(view.camera.width * view.camera.height, (2 * max(hull.grid.shape)) ** 2) for view in views
    )
    require_memory(
        hull.grid.size * (_BYTES_PER_VOXEL + _BYTES_PER_EDGE * len(offsets)) + pixels * _BYTES_PER_PIXEL,
        f"Refining a hull of {hull.grid.size / 1e6:,.0f} million voxels from {len(views)} photographs",
        "Lower the resolution or the connectivity.",
    )
    with stage("depth"):
        photos = Photos.of(views, hull.grid)
    maps = estimate_depths(photos, hull.field)
    mesh, glossy = _surface_from(views, photos, maps, hull, offsets)
    with stage("checks"):
        pierced = not glossy and unexplained_tunnels(mesh, hull)
    # One highlight on an otherwise matt object scatters too few depths to show, but it digs tunnels.
    return _surface_from(views, photos, maps, hull, offsets, glossy=True)[0] if pierced else mesh


def _surface_from(
    views: Sequence[View],
    photos: Photos,
    maps: DepthMaps,
    hull: Hull,
    offsets: np.ndarray,
    glossy: bool = False,
) -> tuple[Mesh, bool]:
    """The cut and polished surface, and whether the object was taken for `glossy`."""
    with stage("cut"):
        trust, glossy = trusted_planes(maps, (np.array(hull.grid.shape) - 1) / 2, glossy=glossy)
        if glossy:
            colour = body_colour(views, hull.grid)
            small = [maps.photos, *(channel.halved() for channel in colour)]
            trust[highlights(small)] = 0
        level = cut_solid(
            hull.field, maps, trust, offsets, GlossOptions().solid if glossy else SolidOptions()
        )
        mesh = without_specks(isosurface(level, Grid(level.shape, np.eye(4))))
    if glossy:
        mesh = polish_glossy(mesh, level, [photos, *colour], small, hull.field)
    else:
        mesh = polish(mesh, [photos], hull.field)
    mirrored = np.linalg.det(hull.grid.world_from_index) < 0
    return Mesh(hull.grid.to_world(mesh.vertices), mesh.faces[:, ::-1] if mirrored else mesh.faces), glossy
