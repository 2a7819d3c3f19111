"""Where another stroke would help most."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from volseg.energy.result import Suggestion
from volseg.grid import Grid
from volseg.segment.sketch import Sketch


def _doubtful_patches(sketch: Sketch, count: int) -> Iterable[tuple[float, np.ndarray]]:
    """The volume and middle voxel of the places along the outline with weak evidence and no stroke near."""
    share, options = sketch.share_nearby, sketch.cells.options
    reaches = (options.patch_radius * sketch.cells.round_widths).astype(int)
    near_outline = 4 * share * (1 - share) * ~sketch.cells.excluded
    unseen = np.tanh(ndimage.distance_transform_edt(~sketch.strokes.mask, sketch.strokes.steps))
    doubt = near_outline * unseen * np.exp(-np.abs(sketch.preference) / options.doubt_scale)
    density = sketch.cells.nearby(doubt)
    for _ in range(count):
        cell = tuple(map(int, np.unravel_index(density.argmax(), density.shape)))
        if density[cell] <= 0:
            return
        patch = tuple(
            slice(max(0, at - reach), at + reach + 1) for at, reach in zip(cell, reaches, strict=True)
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
