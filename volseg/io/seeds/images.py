"""Seeds painted in a label image, on the scan's grid or another."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.resample import inside, move_labels
from volseg.progress import note
from volseg.seeds import Seeds


def _count_outside(seeds: Seeds, grid: Grid, path: Path) -> None:
    """A cropped scan leaves some strokes outside. If it is most of them, or a whole label, the files differ."""
    indices, values = seeds.marks
    positions = seeds.grid.to_world(indices)
    kept = inside(grid.to_index(positions), grid.shape)
    if kept.all():
        return
    count = f"{np.count_nonzero(~kept):,} of the {len(kept):,} seeds in {path} lie outside the image"
    lost = np.setdiff1d(values, values[kept]).tolist()
    if not lost and kept.mean() >= 0.5:
        note(f"{count}, and are left out.")
        return
    remedy = "Check that they were drawn on this scan, and saved with its position."
    if inside(grid.to_index(positions * (-1, -1, 1)), grid.shape).all():
        remedy = (
            "They would fit with x and y negated, so their program mixed up LPS and RAS. Export them again."
        )
    whole = f", among them all of {seeds.name_of(lost[0])}" if lost and kept.any() else ""
    raise InputError(f"{count}{whole}. The seeds are on {seeds.grid}, the image on {grid}. {remedy}")


def move_seeds(seeds: Seeds, grid: Grid, path: Path) -> Seeds:
    if seeds.grid.matches(grid):
        return replace(seeds, grid=grid)
    _count_outside(seeds, grid, path)
    array, exact = move_labels(seeds, grid)
    moved = replace(seeds, array=array, grid=grid)
    if not exact:
        if lost := sorted(set(seeds.counts) - set(moved.counts)):
            raise InputError(
                f"On the image's coarser grid, other labels cover every seed of {seeds.name_of(lost[0])} "
                f"in {path}. Draw it farther from them."
            )
        note(f"The seeds ({seeds.grid}) were moved by position to the image's grid ({grid}).")
    return moved
