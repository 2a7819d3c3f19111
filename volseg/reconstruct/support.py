"""The flat surface that an object stands on or hangs from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from volseg.grid import Grid
from volseg.reconstruct.survey import Sight, scene_size


class SupportOptions(NamedTuple):
    """Lengths are shares of the `scene_size`."""

    reach: float = 0.7  # From what the cameras look at, of the points that count.
    cell: float = 0.012  # One point is kept in each cube of this side, so that area counts and not texture.
    points: int = 6000  # The most that score a plane.
    trials: int = 1500  # Planes through three random points.
    thickness: float = 0.005  # On either side of a plane, of the points that lie in it.
    cameras_above: float = 0.85  # The least share.
    beneath: float = 0.25  # From the middle, of points below a plane that speak against it.
    objection: float = 3.0  # What each of those costs, where a point in the plane earns 1.
    least_score: float = 0.06  # As a share of the points.


@dataclass(frozen=True, eq=False)
class Support:
    """A plane, in the cameras' frame and units.

    Attributes
    ----------
    up
        (3,) its unit normal, towards the object. For a wall, that is not the vertical.
    point
        (3,) a point on it, beneath the object.
    """

    up: np.ndarray
    point: np.ndarray

    def height(self, points: np.ndarray) -> np.ndarray:
        """How far points (..., 3) lie above the plane."""
        return (points - self.point) @ self.up

    def heights(self, grid: Grid) -> np.ndarray:
        """float32 (z, y, x): how many voxels each of a grid of cubes lies above the plane."""
        start, *ends = self.height(grid.to_world(np.vstack([np.zeros(3), np.eye(3)]))) / grid.spacing[0]
        z, y, x = (
            (along * (end - start)).astype(np.float32)
            for along, end in zip(np.indices(grid.shape, sparse=True), ends, strict=True)
        )
        return z + np.float32(start) + y + x


def find_support(sights: Sequence[Sight], target: np.ndarray, options: SupportOptions) -> Support | None:
    """The plane that holds most of the surface near `target`, with the cameras above and nothing below."""
    centres = np.array([sight.view.camera.centre for sight in sights])
    points = np.concatenate([sight.points[::2, ::2][sight.trusted[::2, ::2]] for sight in sights])
    size = scene_size(sights, target)
    points, centres = (points - target) / size, (centres - target) / size
    points = points[np.linalg.norm(points, axis=1) < options.reach]
    cells = np.floor(points / options.cell).astype(np.int64) @ [2**40, 2**20, 1]
    _, firsts, counts = np.unique(cells, return_index=True, return_counts=True)
    random = np.random.default_rng(0)
    sample = random.permutation(points[firsts[counts > 2]])[: options.points]
    if len(sample) < 3:
        return None
    a, b, c = sample[random.integers(len(sample), size=(3, options.trials))]
    ups = np.cross(b - a, c - a)
    ups /= np.linalg.norm(ups, axis=1, keepdims=True) + 1e-30
    ups *= np.sign(np.einsum("ij,ij->i", ups, centres.mean(axis=0) - a))[:, None]
    levels = np.einsum("ij,ij->i", ups, a)
    heights = sample.astype(np.float32) @ ups.T.astype(np.float32) - levels.astype(np.float32)
    central = np.linalg.norm(sample, axis=1) < options.beneath
    scores = (np.abs(heights) < options.thickness).sum(axis=0)
    scores = scores - options.objection * (heights[central] < -3 * options.thickness).sum(axis=0)
    scores *= (centres @ ups.T > levels).mean(axis=0) >= options.cameras_above
    if scores.max() < options.least_score * len(sample):
        return None
    up, point = ups[scores.argmax()], a[scores.argmax()]
    for narrowing in (1, 1, 0.6, 0.4):
        within = points[np.abs((points - point) @ up) < narrowing * options.thickness]
        point, normal = within.mean(axis=0), np.linalg.eigh(np.cov(within.T))[1][:, 0]
        up = normal * np.sign(normal @ up)
    return Support(up, target + size * (point @ up) * up)
