"""How well a result fits its silhouettes, in numbers and as a contact sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.reconstruct.raster import render_depth
from volseg.views import View

_TILE_SIDE = 320
_MAX_TILES = 144
_CAPTION_HEIGHT = 20
_SILHOUETTE_COLOUR, _RESULT_COLOUR = (255, 0, 200), (0, 255, 120)
_CAPTION_COLOUR, _WARNING_COLOUR = (230, 230, 230), (255, 110, 90)


class OutlierOptions(NamedTuple):
    """A view disagrees if its overlap is below the median by more than both of these."""

    shortfall: float = 0.05  # Of intersection over union.
    deviations: float = 5.0  # Median absolute deviations.


@dataclass(frozen=True, eq=False)
class Fit:
    """`cover` is where the mesh falls in the view; `overlap`, its intersection over union with the mask."""

    view: View
    cover: np.ndarray
    overlap: float


def measure_fits(mesh: Mesh, views: Sequence[View]) -> list[Fit]:
    def measure(view: View) -> Fit:
        cover = np.isfinite(render_depth(mesh, view.camera))
        either = np.count_nonzero(cover | view.mask)
        return Fit(view, cover, np.count_nonzero(cover & view.mask) / either if either else 1.0)

    return map_threads(measure, views)


def disagreeing(
    fits: Sequence[Fit], outvoted: Sequence[str], options: OutlierOptions = OutlierOptions()
) -> list[str]:
    """The names of the views that were outvoted, or that fit far worse than the rest."""
    overlaps = np.array([fit.overlap for fit in fits])
    shortfalls = np.median(overlaps) - overlaps
    limit = max(options.shortfall, options.deviations * np.median(np.abs(shortfalls)))
    return [
        fit.view.name
        for fit, short in zip(fits, shortfalls, strict=True)
        if short > limit or fit.view.name in outvoted
    ]


def draw_contact_sheet(fits: Sequence[Fit], flagged: Sequence[str]) -> np.ndarray:
    """RGB tiles with the silhouette's outline in magenta and, over it, the result's in green."""
    step = math.ceil(len(fits) / _MAX_TILES)
    shown = [fit for index, fit in enumerate(fits) if index % step == 0 or fit.view.name in flagged]
    tiles = map_threads(lambda fit: _draw_tile(fit, fit.view.name in flagged), shown)
    columns = math.ceil(math.sqrt(len(tiles)))
    height, width, _ = np.max([tile.shape for tile in tiles], axis=0) + 2
    sheet = np.zeros((math.ceil(len(tiles) / columns) * height, columns * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        sheet[index // columns * height :, index % columns * width :][: len(tile), : tile.shape[1]] = tile
    return sheet


def _draw_tile(fit: Fit, flagged: bool) -> np.ndarray:
    view, mask = fit.view, np.asarray(fit.view.mask)
    scale = _TILE_SIDE / max(fit.cover.shape)
    size = [max(1, round(side * scale)) for side in fit.cover.shape[::-1]]
    picture = view.image if view.image is not None else np.dstack([np.uint8(110) * mask] * 3)
    tile = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    for region, colour in ((mask, _SILHOUETTE_COLOUR), (fit.cover, _RESULT_COLOUR)):
        small = cv2.resize(np.uint8(255) * region, size) > 127
        outlines, _ = cv2.findContours(small.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(tile, outlines, -1, colour)
    tile = cv2.copyMakeBorder(tile, 0, _CAPTION_HEIGHT, 0, 0, cv2.BORDER_CONSTANT, value=(40, 40, 40))
    caption = f"{fit.overlap:.3f}  {view.name[-30:]}".encode(errors="replace").decode()
    colour = _WARNING_COLOUR if flagged else _CAPTION_COLOUR
    cv2.putText(tile, caption, (4, len(tile) - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)
    return tile
