"""Small synthetic scans with strokes and a truth, for cohorts and the docs' examples. Needs no data."""

from pathlib import Path

import numpy as np
from scipy import ndimage

import volseg as vs
from volseg.io.tables import write_table

NAMES = {1: "liver", 2: "kidney", 3: "background"}


def make_phantom(
    seed: int = 0, shape: tuple[int, int, int] = (24, 48, 48)
) -> tuple[vs.Volume, vs.Seeds, vs.LabelMap]:
    """A noisy CT of two organs in a body, strokes on its middle slices, and the true labels."""
    random = np.random.default_rng(seed)
    grid = vs.Grid.regular(shape, (2, 1, 1))
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij", sparse=True)
    liver = np.sqrt((x + 0.25) ** 2 + y**2 + z**2) / random.uniform(0.38, 0.45)
    kidney = np.sqrt((x - 0.5) ** 2 + y**2 + z**2) / random.uniform(0.18, 0.22)
    truth = (liver < 1) + 2 * (kidney < 1)
    body = np.where(np.hypot(x, y) < 0.97, np.take([-60, 90, 200], truth), -1000)
    scan = (body + random.normal(0, 15, shape)).astype(np.int16)
    strokes = (liver < 0.5) + 2 * (kidney < 0.5) + 3 * (np.abs(np.sqrt(x**2 + y**2 + z**2) - 0.85) < 0.05)
    seeds = np.zeros(shape, np.uint8)
    for middle in (np.s_[shape[0] // 2], np.s_[:, shape[1] // 2]):
        seeds[middle] = strokes[middle]
    return (
        vs.Volume(scan, grid),
        vs.Seeds(seeds, grid, NAMES),
        vs.LabelMap(truth, grid, {1: "liver", 2: "kidney"}),
    )


def write_cohort(folder: Path, count: int, shape: tuple[int, int, int] = (24, 48, 48)) -> Path:
    """Write `count` different phantoms, and return the path of their table."""
    rows = []
    for number in range(count):
        row = {column: f"inputs/{column}{number}.nii.gz" for column in ("image", "seeds", "truth")}
        scan, seeds, truth = make_phantom(number, shape)
        vs.write_volume(folder / row["image"], scan)
        vs.write_seeds(folder / row["seeds"], seeds)
        vs.write_labels(folder / row["truth"], truth)
        rows.append({"case": f"case{number}", **row})
    write_table(folder / "cases.csv", rows)
    return folder / "cases.csv"


def _tree_centre_line(random: np.random.Generator, size: int) -> np.ndarray:
    """Points (n, 4) of z, y, x and radius, along a trunk of radius 7 that forks down to 1.2."""
    points, tips = [], [(np.array([4.0, size / 2, size / 2]), np.array([1.0, 0, 0]), 7.0)]
    for place, heading, radius in tips:
        bend = random.normal(0, 0.004, 3)
        for _ in range(int(2 * (14 + 4 * radius))):
            heading = (heading + bend) / np.linalg.norm(heading + bend)
            place = place + heading / 2
            if not ((place > 3) & (place < size - 4)).all():
                break
            points.append([*place, radius])
        else:
            side = np.cross(heading, random.normal(size=3))
            side /= np.linalg.norm(side)
            for sign in (1, -1) if radius > 1.2 else ():
                narrower = max(1.2, radius * random.uniform(0.55, 0.75))
                tips.append((place, heading + sign * random.uniform(0.5, 0.9) * side, narrower))
    return np.array(points)


def make_tree(
    seed: int, noise: float = 25, spacing: tuple[float, float, float] = (1, 1, 1), size: int = 150
) -> tuple[vs.Volume, np.ndarray, np.ndarray, np.ndarray]:
    """A CT of a vessel tree of 300 HU in tissue of 40, beside a bone of 900 that one of its branches touches.

    Returns the scan, strokes on and around the trunk alone, the true mask, and the centre line (n, 3).
    """
    random = np.random.default_rng(seed)
    points = _tree_centre_line(random, size)
    grid = vs.Grid.regular((size / np.array(spacing)).astype(int), spacing)
    z, y, x = (np.arange(count) * step for count, step in zip(grid.shape, spacing, strict=True))
    depth = np.full(grid.shape, -9, np.float32)
    for *centre, radius in points:
        near = [
            np.flatnonzero(abs(along - at) < radius + 2) for along, at in zip((z, y, x), centre, strict=True)
        ]
        k, j, i = box = np.ix_(*near)
        away = np.sqrt((z[k] - centre[0]) ** 2 + (y[j] - centre[1]) ** 2 + (x[i] - centre[2]) ** 2)
        depth[box] = np.maximum(depth[box], radius - away)
    truth = depth > 0
    # The bone is a rod along z, as near to a middling branch as the rest of the tree allows.
    room = ndimage.distance_transform_edt(~truth.any(axis=0), spacing[1:])
    middling = (depth > 2).any(axis=0)
    to_branch = np.where(room >= 10, ndimage.distance_transform_edt(~middling, spacing[1:]), np.inf)
    row, column = np.unravel_index(to_branch.argmin(), room.shape)
    bone = np.broadcast_to(np.hypot(y[:, None] - y[row], x - x[column]) < 10, grid.shape)
    scan = ndimage.gaussian_filter(40 + 260 * np.clip(depth + 0.5, 0, 1) * ~bone + 860 * bone, 0.6)
    marks, level = np.zeros(grid.shape, np.uint8), round(20 / spacing[0])
    line = np.rint(points[:, :3] / spacing).astype(int)
    marks[*line[10:60].T] = 1
    loop = abs(np.hypot(y[:, None] - points[32, 1], x - points[32, 2]) - 14) < 0.6 * spacing[1]
    marks[level, loop & ~bone[0]] = 2
    scan = (scan + random.normal(0, noise, grid.shape)).astype(np.int16)
    return vs.Volume(scan, grid), marks, truth, np.unique(line, axis=0)
