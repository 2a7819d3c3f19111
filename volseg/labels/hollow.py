"""Hollows a solid for printing, and drills a hole by which resin or powder leaves each cavity."""

import numpy as np

from volseg.grid import Box, Grid, widened
from volseg.labels.morphology import nearness
from volseg.labels.pieces import Pieces
from volseg.labels.steps import Workpiece
from volseg.progress import note

_LEAST_CAVITY = 8  # In cubes as wide as the wall or the drain. A smaller one saves less than its hole spoils.


def _core(solid: np.ndarray, grid: Grid, wall: float) -> np.ndarray:
    """What lies deeper than the wall, which is rounded up to whole voxels so that it is nowhere open."""
    return nearness(~solid, np.ceil(wall / grid.spacing - 1e-4) + 0.5) == 0


def _drill(part: np.ndarray, value: int, grid: Grid, ends: np.ndarray, diameter: float) -> None:
    """Clear the label around the line between two world points."""
    # Any narrower, and a slanting hole could be closed between voxel centres.
    radii = np.maximum(diameter / 2 / grid.spacing, 0.9)
    indices = grid.to_index(ends)
    low, high = np.rint([indices.min(axis=0), indices.max(axis=0) + 1]).astype(int)
    box = widened(tuple(map(slice, low, high)), radii, part.shape)
    voxels = np.argwhere(part[box] == value) + [along.start for along in box]
    start, step = indices[0] / radii, (indices[1] - indices[0]) / radii
    offsets = voxels / radii - start
    offsets -= np.outer((offsets @ step / (step @ step)).clip(0, 1), step)
    part[tuple(voxels[np.square(offsets).sum(axis=1) <= 1].T)] = 0


def _drain(
    part: np.ndarray,
    value: int,
    grid: Grid,
    cavity: Pieces,
    outside: np.ndarray,
    diameter: float,
    near: np.ndarray | None,
) -> bool:
    """Drill from the cavity's lowest place, or that nearest to a world point, that has a way out."""
    runs = cavity.runs
    xs = np.array([runs[:, 2], (runs[:, 2] + runs[:, 3]) // 2, runs[:, 3] - 1]).T
    voxels = np.column_stack([runs[:, :2].repeat(3, axis=0), xs.ravel()])
    points = grid.to_world(voxels)
    if near is None:  # Of a level floor, the middle.
        lowest = points[:, 2] <= points[:, 2].min() + 1e-3
        near = points[lowest].mean(axis=0)
    order = np.linalg.norm(points - near, axis=1).argsort(kind="stable")
    return any(
        _drill_out(part, value, grid, voxels[each], outside, diameter)
        for each in order[:: 1 + len(order) // 200]
    )


def _drill_out(
    part: np.ndarray, value: int, grid: Grid, voxel: np.ndarray, outside: np.ndarray, diameter: float
) -> bool:
    """Drill to the nearest free voxel outside, unless another label is in the way."""
    reach, start = grid.spacing.max(), grid.to_world(voxel)
    while True:
        reach *= 2
        box = widened(tuple(slice(at, at + 1) for at in voxel), reach / grid.spacing, part.shape)
        exits = grid.crop(box).to_world(np.argwhere(outside[box]))
        lengths = np.linalg.norm(exits - start, axis=1)
        if (lengths <= reach).any():
            break
    ends = np.array([start, exits[lengths.argmin()]])
    path = np.rint(grid.to_index(np.linspace(start, ends[1], 200))).astype(int)
    if not np.isin(part[tuple(path.T)], (0, value)).all():
        return False
    _drill(part, value, grid, ends, diameter)
    return True


def _hollow_label(
    work: Workpiece, value: int, box: Box, wall: float, drain: float, near: np.ndarray | None
) -> bool:
    # The mesh is capped where the image ends, so a wall is needed there too.
    box = widened(box, 1, work.grid.shape)
    margins = [(0, 0) if work.grid.is_picture else (1, 1), (1, 1), (1, 1)]
    part = np.pad(work.array[box], margins)
    corner = work.grid.to_world(
        [along.start - margin for along, (margin, _) in zip(box, margins, strict=True)]
    )
    grid = Grid.regular(part.shape, work.grid.spacing, corner, work.grid.direction)
    holes = Pieces.cavities(part, value, tuple(slice(0, size) for size in part.shape))
    holes.repaint(part, 0, value)
    solid = part == value
    holes.repaint(solid.view(np.uint8), 0, 1)
    cavities = Pieces.of(_core(solid, grid, wall).view(np.uint8), 1)
    sizes = cavities.sizes * grid.voxel_volume
    least = min(_LEAST_CAVITY * max(wall, drain) ** (2 if grid.is_picture else 3), sizes.max(initial=0))
    cavities = cavities.only(sizes >= least)
    cavities.repaint(part, value, 0)
    if drain:
        outside = ~solid & (part == 0)
        each = (cavities.only(np.arange(len(cavities)) == number) for number in range(len(cavities)))
        if sealed := sum(not _drain(part, value, grid, cavity, outside, drain, near) for cavity in each):
            note(f"Other labels block the drain of {sealed} of the cavities of label {value}.")
    work.array[box] = part[tuple(slice(margin, -margin or None) for margin, _ in margins)]
    return len(cavities) > 0


def hollow_out(work: Workpiece, wall: float, drain: float, near: np.ndarray | None = None) -> None:
    """Leave a wall of at least `wall` mm. Holes are `drain` mm across, and as close as may be to `near`."""
    for value, box in work.boxes().items():
        if not _hollow_label(work, value, box, wall, drain, near):
            note(f"Label {value} is nowhere thick enough for a wall of {wall:g} mm, and stays solid.")
