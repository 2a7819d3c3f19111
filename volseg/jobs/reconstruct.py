"""From photographs or a video to a mesh file and a report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.neighbours import neighbour_offsets
from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group
from volseg.io.inputs import has_suffix
from volseg.io.meshes import check_mesh_path, write_mesh
from volseg.io.pictures import write_picture
from volseg.io.views import turned_upright, write_masks
from volseg.jobs.poses import camera_store, find_views
from volseg.mesh import Mesh
from volseg.progress import Observer, note, observed_by, stage
from volseg.reconstruct.checks import Checks, check_result
from volseg.reconstruct.colour import colour_mesh
from volseg.reconstruct.hull import Hull, check_resolution, visual_hull
from volseg.reconstruct.pieces import without_specks
from volseg.reconstruct.placement import check_height, find_stance
from volseg.reconstruct.refine import Reconstruction, refine_hull
from volseg.reconstruct.report import draw_contact_sheet, measure_fits
from volseg.reconstruct.sides import join_sides
from volseg.reconstruct.silhouettes import SilhouetteOptions, with_silhouettes
from volseg.reconstruct.survey import matched_share
from volseg.reconstruct.texture import check_texture_size, texture_mesh
from volseg.surface import simplify
from volseg.views import Views

LONGEST_SIDE = 2000
_TRIAL_RESOLUTION = 48
_CLEAR_GAIN = 0.01  # In mean overlap.
_CLEAR_RATIO = 1.1  # In the share of pixels that find a depth.


def reconstruct_files(
    folder: PathLike,
    output: PathLike,
    *,
    turned_over: PathLike | None = None,
    hull_only: bool = False,
    resolution: int = 256,
    bounds: ArrayLike | None = None,
    connectivity: int = 6,
    closed: bool = False,
    max_faces: int | None = None,
    texture_size: int = 4096,
    upright: bool | None = None,
    height: float | None = None,
    scale: float = 1.0,
    preview: PathLike | None = None,
    save_masks: PathLike | None = None,
    keep_cameras: PathLike | None = None,
    longest_side: int = LONGEST_SIDE,
    **reading: Any,
) -> dict[str, Any]:
    """Do all that `volseg reconstruct` does: from photographs or a video to a mesh file.

    Parameters
    ----------
    folder : path
        Photographs, a video or a calibrated set, as `find_views` takes them.
    output : path
        The mesh file. Cameras that had to be found are kept beside it.
    turned_over : path, optional
        A second set of the same object, which shows its underside. See `join_sides`.
    hull_only : bool
        Stop at the visual hull.
    resolution, bounds
        As for `visual_hull`.
    connectivity, closed
        As for `refine_hull`.
    max_faces : int, optional
        Simplify the mesh to at most so many faces.
    texture_size : int
        The longest side of the texture, in formats that hold one. With 0, the vertices are coloured.
    upright : bool, optional
        Place the mesh as `place_mesh` does. By default, only if the cameras had to be found.
    height : float, optional
        The object's true height in millimetres.
    scale : float
        Multiplies the result's coordinates.
    preview : path, optional
        A contact sheet of the result's outline over each photograph.
    save_masks : path, optional
        A folder for the silhouettes. They are saved even if the hull then fails.
    keep_cameras : path, optional
        The folder in which found cameras are kept, in place of the output's.
    longest_side, **reading
        As for `read_views`.

    Returns
    -------
    dict
        The report of docs/reconstruction.md, in plain values.
    """
    _check_options(output, preview, connectivity, scale)
    check_resolution(resolution)
    check_height(height)
    if texture_size:
        check_texture_size(texture_size)
    if max_faces is not None and max_faces < 4:
        raise InputError(f"A closed mesh has at least 4 faces, not {max_faces}. Raise --max-faces.")
    with camera_store(
        Path(keep_cameras or Path(output).parent), folder, turned_over, reading.get("images")
    ) as store:
        with output_group([output, preview]) as inputs:
            views = find_views(folder, store, longest_side=longest_side, **reading)
            views = with_silhouettes(_as_calibrated(views, bounds), bounds)
            if save_masks is not None:
                write_masks(save_masks, views)
            if turned_over is not None:
                masks = False if reading.get("masks") is False else None
                underside = find_views(turned_over, store, longest_side=longest_side, masks=masks)
        with output_group([output, preview], inputs):
            hull = standing = visual_hull(views, resolution, bounds)
            if turned_over is not None:
                views = join_sides(standing, visual_hull(_as_calibrated(underside, None), resolution))
                hull = visual_hull(views, resolution, bounds)
            result = _surface(hull, hull_only, connectivity, closed)
            with stage("checks"):
                checks = check_result(result.mesh, hull, refined=not hull_only)
            upright = views.found_in is not None if upright is None else upright
            mesh, mesh_from_cameras = _placed(
                result.mesh, standing, turned_over is None, max_faces, upright, height, scale
            )
            if texture_size and check_mesh_path(output).holds_texture and mesh.colours is not None:
                mesh = texture_mesh(mesh, views, size=texture_size)
            mesh = mesh.transformed(mesh_from_cameras)
            if checks.faults and preview is None:
                preview = Path(output).with_name(f"{Path(output).stem}-check.png")
            with stage("writing"):
                write_mesh(output, mesh)
                if preview is not None:
                    write_picture(preview, draw_contact_sheet(checks.fits, checks.flagged))
    return {
        "mesh": str(output),
        "preview": preview and str(preview),
        **_describe_views(hull.views, len(checks.fits)),
        **_describe_mesh(mesh, hull, mesh_from_cameras),
        "unseen_share": result.unseen_share,
        **_describe_checks(checks),
    }


def _check_options(output: PathLike, preview: PathLike | None, connectivity: int, scale: float) -> None:
    check_mesh_path(output)
    if preview is not None and not has_suffix(preview, ".png", ".jpg", ".jpeg"):
        raise InputError(f"{preview} is not named as a picture. End the preview's name in .png.")
    neighbour_offsets(connectivity)
    if not 0 < scale < 1e15:
        raise InputError(f"The scale must be a positive number, not {scale}.")


def _as_calibrated(views: Views, bounds: ArrayLike | None) -> Views:
    """COLMAP calibrates a picture's stored pixels and OpenCV the upright ones, and no file says which."""

    def overlap(trial: Views) -> float:
        try:
            with observed_by(Observer()):
                hull = visual_hull(trial, _TRIAL_RESOLUTION, bounds)
                return float(np.mean([fit.overlap for fit in measure_fits(hull.mesh, hull.views)]))
        except InputError:
            return 0.0

    if views.found_in is not None or (upright := turned_upright(views)) is None:
        return views
    if sum(view.mask is None for view in views) >= SilhouetteOptions().fewest_to_search:
        if matched_share(upright) <= _CLEAR_RATIO * matched_share(views):
            return views
    elif overlap(upright) < overlap(views) + _CLEAR_GAIN:
        return views
    note("Pictures with an EXIF rotation are turned upright, which fits their cameras.")
    return upright


def _surface(hull: Hull, hull_only: bool, connectivity: int, closed: bool) -> Reconstruction:
    if not hull_only:
        return refine_hull(hull, hull.views, connectivity=connectivity, closed=closed)
    with stage("hull"):
        mesh = without_specks(hull.mesh)
    return Reconstruction(*colour_mesh(mesh, hull.views))


def _placed(
    mesh: Mesh,
    hull: Hull,
    flatten: bool,
    max_faces: int | None,
    upright: bool,
    height: float | None,
    scale: float,
) -> tuple[Mesh, np.ndarray]:
    """The mesh in its final shape, and the 4x4 matrix that takes it to its final frame and unit."""
    if not upright and height is None:
        return replace(simplify(mesh, max_faces), up=tuple(hull.views.up)), np.diag([scale, scale, scale, 1])
    with stage("placement"):
        stance = find_stance(mesh, hull.views, hull.support)
        stance = stance if flatten else replace(stance, level=None)
    # Simplifying can tip the base's rim, so it is pressed flat again.
    mesh = stance.flattened(simplify(stance.flattened(mesh), max_faces))
    millimetres = stance.scale(mesh, height)
    if millimetres is None and hull.views.found_in is not None:
        note("The size is arbitrary. For the true one, give --height, or use the sheet of `volseg markers`.")
    elif millimetres is not None and height is None:
        note("The marker sheet gives the size, in millimetres.")
    scale *= millimetres or 1.0
    matrix = stance.placed_from_world(mesh, scale) if upright else np.diag([scale, scale, scale, 1])
    return replace(mesh, up=tuple(stance.axes[2]), in_mm=millimetres is not None), matrix


def _describe_views(views: Views, used: int) -> dict[str, Any]:
    is_kept = views.found_in is not None and views.found_in.exists()
    if views.found_in is not None and not is_kept:
        note("The cameras are not kept, as they would lie among the photographs. Put the output elsewhere.")
    return {
        "cameras": views.source,
        "found_cameras": str(views.found_in) if is_kept else None,
        "views": used,
        "skipped_frames": len(views.skipped),
        "photographs_without_camera": len({*views.without_camera, *views.unplaced}),
        "unplaced": dict(views.unplaced),
        "mirrored": views.is_mirrored,
    }


def _describe_mesh(mesh: Mesh, hull: Hull, mesh_from_cameras: np.ndarray) -> dict[str, Any]:
    unit = "the cameras'" if hull.views.found_in is None else "arbitrary"
    return {
        "unit": "mm" if mesh.in_mm else unit,
        "mesh_from_cameras": mesh_from_cameras.tolist(),
        "grid": list(hull.grid.shape[::-1]),
        "voxel_size": float(hull.grid.spacing[0] * np.linalg.norm(mesh_from_cameras[0, :3])),
        "bounds": [*mesh.vertices.min(axis=0).tolist(), *mesh.vertices.max(axis=0).tolist()],
        "faces": len(mesh.faces),
        "texture": mesh.texture and list(mesh.texture.image.shape[1::-1]),
        "closed": mesh.is_closed,
        "volume": mesh.volume,
        "area": mesh.area,
    }


def _describe_checks(checks: Checks) -> dict[str, Any]:
    overlaps = {fit.view.name: round(fit.overlap, 4) for fit in checks.fits}
    return {
        **checks.figures,
        "disagreeing_views": checks.flagged,
        "least_overlap": {name: overlaps[name] for name in sorted(overlaps, key=overlaps.__getitem__)[:3]},
        "overlap": overlaps,
        "faults": checks.faults,
    }
