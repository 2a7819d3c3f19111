"""Where another stroke would help most."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.grid import Grid
from volseg.segment.sketch import Sketch

_DOUBT_SCALE = 0.2  # A preference of this size leaves a cell e times less in doubt than one of 0.
_PATCH_CELLS = 2.0


@dataclass(frozen=True)
class Suggestion:
    """The middle of a doubtful patch: its array `index` (z, y, x), world `position`, and doubtful volume."""

    index: tuple[int, ...]
    position: tuple[float, ...]
    doubt_ml: float


def _doubtful_patches(sketch: Sketch, count: int) -> Iterable[tuple[float, np.ndarray]]:
    """The volume and middle voxel of the places along the outline where the evidence is weakest."""
    widths = _PATCH_CELLS * sketch.cells.round_widths
    share = ndimage.gaussian_filter(sketch.inside.astype(np.float32), widths, truncate=2)
    near_outline = 4 * share * (1 - share) * ~sketch.cells.barred
    doubt = near_outline * np.exp(-np.abs(sketch.preference) / _DOUBT_SCALE)
    density = ndimage.gaussian_filter(doubt, widths, truncate=2)
    for _ in range(count):
        cell = np.unravel_index(density.argmax(), density.shape)
        if density[cell] <= 0:
            return
        patch = tuple(
            slice(max(0, at - reach), at + reach + 1)
            for at, reach in zip(cell, (4 * widths).astype(int), strict=True)
        )
        yield float(doubt[patch].sum() * sketch.cells.spacing.prod()), sketch.cells.lattice.voxel_at(cell)
        density[patch] = doubt[patch] = 0


def suggest(sketches: Iterable[Sketch], upright: Grid, stored: Grid, count: int) -> list[Suggestion]:
    """Sketches lie on the `upright` grid; the suggestions' indices are those of the `stored` one."""
    patches = [patch for sketch in sketches for patch in _doubtful_patches(sketch, count)]
    suggestions = []
    for volume, voxel in sorted(patches, key=lambda patch: -patch[0])[:count]:
        position = upright.to_world(voxel)
        index = np.rint(stored.to_index(position)).astype(int)
        suggestions.append(Suggestion(tuple(index.tolist()), tuple(position.tolist()), volume / 1000))
    return suggestions
