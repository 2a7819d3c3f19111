"""Smooths a voxel surface without shrinking it. Works in array indices, where voxels are cubes."""

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_ranges
from volseg.surface.cubes import Crossings
from volseg.surface.options import SurfaceOptions
from volseg.surface.rings import rings_of
from volseg.surface.terraces import slope_fractions
from volseg.surface.vectors import cross, dot, minus, plus, row


@kernel
def _relax(
    start: int,
    stop: int,
    starts: np.ndarray,
    neighbours: np.ndarray,
    points: np.ndarray,
    rate: float,
    out: np.ndarray,
) -> None:
    """Move each point by `rate` towards the mean of its neighbours."""
    for vertex in range(np.uint32(start), np.uint32(stop)):
        total = row(points, vertex)
        for slot in range(starts[vertex], starts[vertex + 1]):
            total = plus(total, row(points, neighbours[slot]))
        share = rate / (starts[vertex + 1] - starts[vertex])
        for axis in range(3):
            out[vertex, axis] = (1 - rate - share) * points[vertex, axis] + share * total[axis]


@kernel
def _blur(
    start: int, stop: int, starts: np.ndarray, neighbours: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for vertex in range(np.uint32(start), np.uint32(stop)):
        total = values[vertex]
        for slot in range(starts[vertex], starts[vertex + 1]):
            total += values[neighbours[slot]]
        out[vertex] = total / np.float32(1 + starts[vertex + 1] - starts[vertex])


@kernel
def _find_normals(
    start: int,
    stop: int,
    starts: np.ndarray,
    neighbours: np.ndarray,
    following: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Unit normals, and the volume gained as a vertex moves one unit along its own."""
    zero = np.float32(0)
    for vertex in range(np.uint32(start), np.uint32(stop)):
        centre, total = row(points, vertex), (zero, zero, zero)
        for slot in range(starts[vertex], starts[vertex + 1]):
            sides = minus(row(points, neighbours[slot]), centre), minus(row(points, following[slot]), centre)
            total = plus(total, cross(sides[0], sides[1]))
        length = np.sqrt(dot(total, total)) + np.float32(1e-20)
        areas[vertex] = length / 6
        for axis in range(3):
            normals[vertex, axis] = total[axis] / length


@kernel
def _push(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    steps: np.ndarray,
    middles: np.ndarray,
    limits: np.ndarray,
) -> None:
    for vertex in range(np.uint32(start), np.uint32(stop)):
        for axis in range(3):
            middle, limit = middles[vertex, axis], limits[vertex, axis]
            moved = points[vertex, axis] + steps[vertex] * normals[vertex, axis]
            points[vertex, axis] = min(max(moved, middle - limit), middle + limit)


class Smoother:
    """`points` stay near the middles of their edges, and enclose `volume` voxels.

    Those that are `capped` stay in the plane of the array's edge.
    """

    def __init__(
        self,
        crossings: Crossings,
        spacing: np.ndarray,
        volume: int,
        capped: np.ndarray,
        options: SurfaceOptions,
    ) -> None:
        self._count, self._volume, self._options = len(crossings.voxels), volume, options
        self._rings = rings_of(crossings.faces, self._count)
        self._middles = crossings.positions(np.float32(0.5))
        self._limits = np.full_like(self._middles, options.max_shift)
        self._limits[capped, crossings.axes[capped]] = 0
        self._free = (~capped).astype(np.float32)
        fractions = slope_fractions(crossings, self._rings, spacing, options.slope_reach)
        fractions[capped] = 0.5
        self._sloped = crossings.positions(fractions)
        self.points = self._sloped.copy()
        self._normals, self._areas = np.empty_like(self.points), np.empty_like(fractions)

    def pin(self, vertices: np.ndarray, points: np.ndarray) -> None:
        self.points[vertices] = self._middles[vertices] = self._sloped[vertices] = points
        self._limits[vertices] = self._free[vertices] = 0

    def smooth(self) -> None:
        self._relax()
        self._undo_shrinkage()
        self._match_volume()

    def _update_normals(self) -> None:
        map_ranges(_find_normals, self._count, *self._rings, self.points, self._normals, self._areas)

    def _push(self, steps: np.ndarray) -> None:
        map_ranges(_push, self._count, self.points, self._normals, steps, self._middles, self._limits)

    def _relax(self) -> None:
        spare = self._normals
        for _ in range(self._options.relaxations):
            map_ranges(
                _relax, self._count, *self._rings[:2], self.points, self._options.relaxation_rate, spare
            )
            self.points, spare = spare, self.points
        self._normals = spare

    def _undo_shrinkage(self) -> None:
        """Give back each neighbourhood's mean loss. Bumps cancel out in it; a tube's thinning does not."""
        self._update_normals()
        losses = np.einsum("ij,ij->i", self._sloped - self.points, self._normals)
        spare = np.empty_like(losses)
        for _ in range(self._options.shrinkage_blurs):
            map_ranges(_blur, self._count, *self._rings[:2], losses, spare)
            losses, spare = spare, losses
        self._push(losses)

    def _match_volume(self) -> None:
        most = self._options.max_volume_step
        for _ in range(self._options.volume_steps):
            self._update_normals()
            heights = np.einsum("ij,ij->i", self.points, self._normals)
            missing = self._volume - np.sum(heights * self._areas, dtype=float) / 3
            free_area = np.sum(self._free * self._areas, dtype=float)
            if abs(missing) < self._options.volume_tolerance * self._volume or not free_area:
                return
            self._push(self._free * np.float32(np.clip(missing / free_area, -most, most)))
