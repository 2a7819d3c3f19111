"""Small synthetic scans with strokes and a truth, for cohorts and the docs' examples. Needs no data."""

from pathlib import Path

import numpy as np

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
