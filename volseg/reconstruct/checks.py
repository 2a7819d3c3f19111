"""A result checks itself: its silhouettes, pieces and tunnels, and whether the photographs agree on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.depth import DepthOptions, choose_neighbours
from volseg.reconstruct.hull import Hull
from volseg.reconstruct.pictures import evenly_spaced
from volseg.reconstruct.pieces import count_pieces, without_specks
from volseg.reconstruct.raster import render_depth
from volseg.reconstruct.report import Fit, disagreeing, measure_fits
from volseg.views import View


class CheckOptions(NamedTuple):
    least_overlap: float = 0.7  # The median over the views, of intersection over union.
    most_disagreeing: float = 1 / 3  # Of the views.
    outline_slack: float = 0.015  # Of a silhouette's width. A gap no deeper than this counts as filled.
    most_unfilled: float = 0.025  # Of a silhouette, in the median view.
    most_unfilled_guess: float = 0.05  # Of one found with the object's support, which errs on the large side.
    doubtful: tuple[float, float] = (
        0.5,
        0.015,
    )  # An agreement below which no more than this may be unfilled.
    afloat: float = 0.15  # Of the height of the result's top above the support: the most for its bottom.
    extra_pieces: int = 3  # Beyond the hull's.
    extra_tunnels: int = 5  # Likewise, times the square of its area over a ball's. More need support:
    support: float = 0.25  # the share of their disagreement on the hull that the result must remove.
    compared_views: int = 6  # Each is compared with two neighbours.
    compared_width: int = 160  # Pixels across the object, to which the pictures are shrunk.
    window: float = 2.5  # Pixels: the sigma of the windows that are correlated.
    least_contrast: float = 3.0  # Grey levels: the standard deviation of a window that has texture.
    least_textured: float = 0.1  # Of the surface. With less, the photographs have no say.
    least_agreement: float = 0.35  # The median correlation of the windows that have texture.


@dataclass(frozen=True, eq=False)
class Checks:
    """`faults` names each failure's cause and remedy, the likeliest first. `figures` is for the report."""

    fits: Sequence[Fit]
    flagged: Sequence[str]
    figures: dict[str, Any]
    faults: list[str]


def check_result(
    mesh: Mesh, hull: Hull, refined: bool = True, options: CheckOptions = CheckOptions()
) -> Checks:
    """Check a mesh in the frame of the hull that it was made from.

    One that is not `refined` lacks hollows, so need not agree with the photographs. An open one shows
    only one side of its object, so need not fill the silhouettes.
    """
    fits = measure_fits(mesh, hull.views)
    flagged = disagreeing(fits, hull.outvoted)
    overlap = float(np.median([fit.overlap for fit in fits]))
    unfilled = float(np.median(map_threads(lambda fit: _unfilled(fit, options.outline_slack), fits)))
    agreement = photo_agreement(mesh, hull.views, options) if refined else None
    pieces, tunnels = count_pieces(mesh)
    faults = []
    if agreement is not None and agreement < options.least_agreement:
        faults.append(
            f"The photographs do not agree on the surface (correlation {agreement:.2f}). The cameras may be "
            "wrong, or the object may have moved, or be of glass or mirror."
        )
    misfit = len(flagged) > options.most_disagreeing * len(fits) or overlap < options.least_overlap
    most_unfilled = options.most_unfilled if hull.support is None else options.most_unfilled_guess
    if agreement is not None and agreement < options.doubtful[0]:
        most_unfilled = options.doubtful[1]
    misfit = mesh.is_closed and (misfit or unfilled > most_unfilled)
    if misfit:
        # Wrong silhouettes spoil all else, so they come first.
        faults.insert(
            0,
            f"The silhouettes disagree with the result: it leaves {unfilled:.0%} of a typical one unfilled, "
            f"and {len(flagged)} of {len(fits)} fit far worse than the rest. Correct them by way of "
            "--save-masks and --masks or, if they are right, check the cameras.",
        )
    if hull.support is not None and mesh.is_closed:
        heights = hull.support.height(mesh.vertices)
        if heights.min() > options.afloat * heights.max():
            faults.append(
                "The result hangs in the air, so its lower part was probably missed. Mark the whole object "
                "in one photograph, and give that to --masks."
            )
    if mesh.is_closed and refined:
        faults += _shape_faults(mesh, pieces, hull, options)
    figures = {
        "pieces": pieces,
        "tunnels": tunnels if mesh.is_closed else None,
        "unfilled_share": unfilled,
        "photo_agreement": agreement,
        "fits_silhouettes": not misfit,
        "median_overlap": overlap,
    }
    return Checks(fits, flagged, figures, faults)


def unexplained_tunnels(mesh: Mesh, hull: Hull, options: CheckOptions = CheckOptions()) -> int:
    """The tunnels beyond the hull's, if they are many and the photographs agree little better for them."""
    if (tunnels := count_pieces(mesh)[1]) <= options.extra_tunnels:
        return 0
    outer = without_specks(hull.mesh)
    extra = tunnels - count_pieces(outer)[1]
    sprawl = outer.area / np.cbrt(36 * np.pi * outer.volume**2)  # Leaves and sheets are easily pierced.
    if extra <= options.extra_tunnels * sprawl**2:
        return 0
    before, after = (photo_agreement(each, hull.views, options) for each in (outer, mesh))
    return extra if before is None or after is None or after - before < options.support * (1 - before) else 0


def _shape_faults(mesh: Mesh, pieces: int, hull: Hull, options: CheckOptions) -> list[str]:
    faults = []
    if tunnels := unexplained_tunnels(mesh, hull, options):
        faults.append(
            f"The result has {tunnels} tunnels that neither the silhouettes nor the "
            "photographs explain. Reflections may have dug them: soften the light, or use --hull-only."
        )
    hull_pieces = count_pieces(without_specks(hull.mesh))[0] if pieces > 1 + options.extra_pieces else 1
    if pieces > hull_pieces + options.extra_pieces:
        faults.append(
            f"The result fell into {pieces} pieces, where the silhouettes show {hull_pieces}. Parts may be "
            "too thin for the voxels: raise --resolution, or use --hull-only."
        )
    return faults


def _unfilled(fit: Fit, slack: float) -> float:
    """The share of a silhouette that lies well away from the result's picture."""
    mask = np.asarray(fit.view.mask)
    area = int(np.count_nonzero(mask))
    away = cv2.distanceTransform((~fit.cover).view(np.uint8), cv2.DIST_L2, 3) > slack * np.sqrt(area) + 1
    return int(np.count_nonzero(away & mask)) / max(area, 1)


def photo_agreement(mesh: Mesh, views: Sequence[View], options: CheckOptions) -> float | None:
    """How alike neighbouring photographs look when laid on the mesh. None if they have too little texture."""
    views = [view for view in views if view.image is not None and np.any(view.mask)]
    centres = np.reshape([view.camera.centre for view in views], (-1, 3))
    neighbours = choose_neighbours(centres, mesh.vertices.mean(axis=0), DepthOptions(neighbours=2))
    paired = [index for index, others in enumerate(neighbours) if others]
    if not paired:
        return None

    def sight(view: View) -> tuple:
        scale = options.compared_width / np.sqrt(np.count_nonzero(np.asarray(view.mask)))
        view = view.reduced(round(scale * max(view.camera.width, view.camera.height)))
        grey = cv2.cvtColor(np.asarray(view.image, np.float32), cv2.COLOR_RGB2GRAY)
        return view.camera, grey, render_depth(mesh, view.camera, closed=True)

    def compare(index: int) -> np.ndarray:
        own = sight(views[index])
        best = np.fmax.reduce([_correlations(own, sight(views[at]), options) for at in neighbours[index]])
        return best[np.isfinite(own[2])]

    chosen = [paired[at] for at in evenly_spaced(len(paired), options.compared_views)]
    found = np.concatenate(map_threads(compare, chosen))
    textured = found[np.isfinite(found)]
    return float(np.median(textured)) if len(textured) > options.least_textured * len(found) else None


def _correlations(own: tuple, other: tuple, options: CheckOptions) -> np.ndarray:
    """Of each window in one picture with the other's, seen through the mesh. NaN where hidden or plain."""
    (camera, grey, depth), (other_camera, other_grey, other_depth) = own, other
    shown = np.isfinite(depth)
    points = camera.centre + camera.rays(np.argwhere(shown)[:, ::-1]) * depth[shown][:, None]
    lookup, expected = np.full((*depth.shape, 2), -1, np.float32), np.full(depth.shape, np.nan)
    lookup[shown], expected[shown] = other_camera.project(points), other_camera.depth(points)
    warped = cv2.remap(other_grey, lookup, None, cv2.INTER_LINEAR)
    found = cv2.remap(other_depth, lookup, None, cv2.INTER_NEAREST)
    seen = np.abs(found - expected) < options.window * expected / other_camera.focal_length

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values * seen, None, options.window) / weights

    weights = cv2.GaussianBlur(seen.astype(np.float32), None, options.window) + 1e-6
    first, second = mean(grey), mean(warped)
    spread = np.sqrt((mean(grey**2) - first**2).clip(1e-3) * (mean(warped**2) - second**2).clip(1e-3))
    usable = seen & (spread > options.least_contrast**2)
    return np.where(usable, (mean(grey * warped) - first * second) / spread, np.nan)
