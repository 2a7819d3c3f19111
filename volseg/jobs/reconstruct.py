"""From a folder of calibrated photographs to a mesh file and a report."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.energy.neighbours import neighbour_offsets
from volseg.errors import InputError
from volseg.io.atomic import PathLike, output_group
from volseg.io.inputs import has_suffix
from volseg.io.meshes import check_mesh_path, write_mesh
from volseg.io.pictures import write_picture
from volseg.io.views import read_views, turned_upright, write_masks
from volseg.progress import Observer, note, observed_by, stage
from volseg.reconstruct.colour import colour_mesh
from volseg.reconstruct.hull import Hull, check_resolution, visual_hull
from volseg.reconstruct.refine import Reconstruction, refine_hull, without_specks
from volseg.reconstruct.report import disagreeing, draw_contact_sheet, measure_fits
from volseg.reconstruct.silhouettes import with_silhouettes
from volseg.views import Views

LONGEST_SIDE = 2000
_POOR_OVERLAP = 0.7
_TRIAL_RESOLUTION = 48
_CLEAR_GAIN = 0.01  # In mean overlap.


def reconstruct_files(
    folder: PathLike,
    output: PathLike,
    *,
    hull_only: bool = False,
    resolution: int = 256,
    bounds: ArrayLike | None = None,
    connectivity: int = 6,
    scale: float = 1.0,
    preview: PathLike | None = None,
    save_masks: PathLike | None = None,
    longest_side: int = LONGEST_SIDE,
    **reading: Any,
) -> dict[str, Any]:
    """Reconstruct a calibrated set, and write its mesh.

    Parameters
    ----------
    folder : path
        The set, as `read_views` takes it.
    output : path
        The mesh file.
    hull_only : bool
        Stop at the visual hull.
    resolution, bounds
        As for `visual_hull`.
    connectivity : int
        As for `refine_hull`.
    scale : float
        Multiplies the result's coordinates.
    preview : path, optional
        A contact sheet of the result's outline over each photograph.
    save_masks : path, optional
        A folder for the silhouettes. They are saved even if the hull then fails.
    longest_side, **reading
        As for `read_views`.

    Returns
    -------
    dict
        The report of docs/reconstruction.md, in plain values.
    """
    _check_options(output, preview, connectivity, scale)
    check_resolution(resolution)
    with output_group([output, preview]) as inputs:
        views = with_silhouettes(read_views(folder, longest_side=longest_side, **reading))
        if save_masks is not None:
            write_masks(save_masks, views)
    with output_group([output, preview], inputs):
        hull = visual_hull(_as_calibrated(views, bounds), resolution, bounds)
        return _deliver(_surface(hull, hull_only, connectivity), hull, output, preview, scale)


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

    if (upright := turned_upright(views)) is None or overlap(upright) < overlap(views) + _CLEAR_GAIN:
        return views
    note("Pictures with an EXIF rotation are turned upright, which fits their cameras.")
    return upright


def _surface(hull: Hull, hull_only: bool, connectivity: int) -> Reconstruction:
    if not hull_only:
        return refine_hull(hull, hull.views, connectivity=connectivity)
    with stage("hull"):
        mesh = without_specks(hull.mesh)
    return Reconstruction(*colour_mesh(mesh, hull.views))


def _deliver(
    result: Reconstruction, hull: Hull, output: PathLike, preview: PathLike | None, scale: float
) -> dict[str, Any]:
    with stage("report"):
        fits = measure_fits(result.mesh, hull.views)
        flagged = disagreeing(fits, hull.outvoted)
        median_overlap = float(np.median([fit.overlap for fit in fits]))
        agrees = len(flagged) <= len(fits) / 3 and median_overlap >= _POOR_OVERLAP
        if not agrees:
            note(
                "Many silhouettes disagree with the result: do not trust it. "
                "Look at them with --preview, and correct them by way of --save-masks."
            )
        mesh = result.mesh if scale == 1 else replace(result.mesh, vertices=result.mesh.vertices * scale)
        overlaps = {fit.view.name: round(fit.overlap, 4) for fit in fits}
        report = {
            "mesh": str(output),
            "preview": preview and str(preview),
            "cameras": hull.views.source,
            "views": len(fits),
            "skipped_frames": len(hull.views.skipped),
            "photographs_without_camera": len(hull.views.without_camera),
            "mirrored": hull.views.is_mirrored,
            "grid": list(hull.grid.shape[::-1]),
            "voxel_size": float(hull.grid.spacing[0] * scale),
            "bounds": [*mesh.vertices.min(axis=0).tolist(), *mesh.vertices.max(axis=0).tolist()],
            "faces": len(mesh.faces),
            "closed": mesh.is_closed,
            "volume": mesh.volume,
            "area": mesh.area,
            "unseen_share": result.unseen_share,
            "fits_silhouettes": agrees,
            "median_overlap": median_overlap,
            "disagreeing_views": flagged,
            "least_overlap": {
                name: overlaps[name] for name in sorted(overlaps, key=overlaps.__getitem__)[:3]
            },
            "overlap": overlaps,
        }
    with stage("writing"):
        write_mesh(output, mesh)
        if preview is not None:
            write_picture(preview, draw_contact_sheet(fits, flagged))
    return report
