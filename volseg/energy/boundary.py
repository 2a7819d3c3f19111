"""The boundary term: cutting an edge costs `scale * (floor + likeness)`, made a whole number for the solver.

`scale` is the surface that the edge stands for, times the smoothness. `likeness` falls from 1 to 0 across an
outline in the image, and `floor` is what even the sharpest outline costs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from volseg.compiled import kernel
from volseg.cut import HEAVIEST_EDGE
from volseg.cut.offsets import checked_offsets
from volseg.energy.neighbours import crofton_weights, neighbour_offsets
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.parallel import map_ranges
from volseg.volume import LARGEST_VALUE

FORBIDDEN = 2**28  # More than all of a voxel's edges together.
NEAREST = 0.5  # The `extra` that rounds a weight to the nearest whole number, and not down.

_REMEDY = "Crop or shrink the image, or use fewer neighbours."


@kernel(inline="always")
def edge_weight(scale: float, likeness: float, floor: float, extra: float) -> np.int32:
    """One edge's whole weight, for kernels that visit their own edges. See `boundary_weights`.

    Parameters
    ----------
    scale, likeness, floor, extra
        One number each. The sum is made in their own precision.

    Returns
    -------
    int32
        The weight.
    """
    return np.int32(scale * (floor + likeness) + extra)


@kernel
def _fill_weights(
    start: int,
    stop: int,
    likeness: np.ndarray,
    scales: np.ndarray,
    floor: float,
    extra: float,
    out: np.ndarray,
) -> None:
    for k in range(len(scales)):
        scale, alike, weights = scales[k], likeness[k, start:stop], out[k, start:stop]
        for voxel in range(len(weights)):
            weights[voxel] = edge_weight(scale, alike[voxel], floor, extra)


def boundary_weights(
    likeness: np.ndarray, scales: ArrayLike, *, floor: float = 0.0, extra: float = 0.0
) -> np.ndarray:
    """The whole weights of a grid's edges: `scales * (floor + likeness) + extra`, rounded down.

    Parameters
    ----------
    likeness
        (offset, ...) from 0 to 1, such as `contrast_weights`.
    scales
        One number, or one for each offset, in the solver's steps. See `whole_unit`.
    floor
        The share of its scale that an edge pays however unlike its ends are.
    extra
        Steps that every edge pays. `NEAREST` turns the rounding down into rounding to the nearest.

    Returns
    -------
    ndarray
        uint16, shaped as `likeness`.
    """
    require_memory(2 * likeness.size, "Weighing the edges", _REMEDY)
    rows = np.ascontiguousarray(likeness, np.float32).reshape(len(likeness), -1)
    weights = np.empty(rows.shape, np.uint16)
    terms = np.full(len(rows), scales, np.float32), np.float32(floor), np.float32(extra)
    map_ranges(_fill_weights, rows.shape[1], rows, *terms, weights)
    return weights.reshape(likeness.shape)


def whole_unit(areas: np.ndarray, floor: float = 0.0) -> float:
    """The most steps that one unit of energy may have, if the weights are to stay on the solver's fast path.

    Parameters
    ----------
    areas
        (offset,) what an edge costs in a flat image, floor aside.
    floor
        As for `boundary_weights`.

    Returns
    -------
    float
        The factor from `areas` to `scales`.
    """
    return float((HEAVIEST_EDGE - 1) / (areas.max() * (1 + floor)))


@kernel
def _fill_differences(
    start: int, stop: int, channels: np.ndarray, offsets: np.ndarray, squares: np.ndarray, totals: np.ndarray
) -> None:
    depth, height, width, count = channels.shape
    for row in range(start, stop):
        z, y = row // height, row % height
        for k in range(len(offsets)):
            other_z, other_y, dx = z + offsets[k, 0], y + offsets[k, 1], offsets[k, 2]
            out = squares[k, z, y]
            for x in range(width):
                out[x] = np.inf
            if not (0 <= other_z < depth and 0 <= other_y < height):
                continue
            here, there = channels[z, y], channels[other_z, other_y]
            total = 0.0
            for x in range(max(0, -dx), min(width, width - dx)):
                square = np.float32(0)
                for channel in range(count):
                    step = here[np.uintp(x), channel] - there[np.uintp(x + dx), channel]
                    square += step * step
                out[np.uintp(x)] = square
                total += float(square)
            totals[row] += total


def _fade(start: int, stop: int, squares: np.ndarray, rate: float) -> None:
    part = squares[start:stop]
    with np.errstate(over="ignore"):
        np.exp(np.multiply(part, np.float32(-rate), out=part), out=part)


def contrast_weights(channels: np.ndarray, offsets: ArrayLike, *, sigma: float | None = None) -> np.ndarray:
    """How alike neighbours are: exp(-|Ip - Iq|^2 / (2 sigma^2)), after Boykov and Jolly (2001).

    Parameters
    ----------
    channels
        The finite image, (z, y, x, channel).
    offsets
        (offset, 3) steps from each voxel p to its neighbour q.
    sigma
        In the image's unit. By default sigma^2 is the mean of |Ip - Iq|^2 over all those pairs.

    Returns
    -------
    ndarray
        float32 (offset, z, y, x), from 0 to 1; 0 where q is off the grid.
    """
    if sigma is not None and not 0 < sigma < np.inf:
        raise InputError(f"Sigma must be a positive number, not {sigma}.")
    steps, shape = checked_offsets(offsets, 3), channels.shape[:3]
    require_memory(4 * (len(steps) * channels[..., 0].size + channels.size), "Weighing the edges", _REMEDY)
    squares = np.empty((len(steps), *shape), np.float32)
    totals = np.zeros(shape[0] * shape[1])  # One a row, so that their sum does not depend on the threads.
    map_ranges(
        _fill_differences, len(totals), np.ascontiguousarray(channels, np.float32), steps, squares, totals
    )
    pairs = np.maximum(shape - np.abs(steps), 0).prod(axis=1).sum()
    variance = sigma**2 if sigma else totals.sum() / max(pairs, 1) or 1.0
    map_ranges(_fade, squares.size, squares.reshape(-1), np.clip(0.5 / variance, 1e-37, 1e37))
    return squares


@kernel
def _add_cut_edges(
    start: int, stop: int, labels: np.ndarray, weights: np.ndarray, offsets: np.ndarray, totals: np.ndarray
) -> None:
    depth, height, width = labels.shape
    for row in range(start, stop):
        z, y = row // height, row % height
        for k in range(len(offsets)):
            other_z, other_y, dx = z + offsets[k, 0], y + offsets[k, 1], offsets[k, 2]
            if 0 <= other_z < depth and 0 <= other_y < height:
                here, there = labels[z, y], labels[other_z, other_y]
                for x in range(max(0, -dx), min(width, width - dx)):
                    if here[np.uintp(x)] != there[np.uintp(x + dx)]:
                        totals[row] += weights[k, z, y, x]


@dataclass(frozen=True, eq=False)
class Boundary:
    """Cutting the edge from a voxel along `offsets[k]` costs `weights[k]` there, times `unit`."""

    weights: np.ndarray
    offsets: np.ndarray
    unit: float = 1.0

    @classmethod
    def of(
        cls, grid: Grid, smoothness: float, connectivity: int | None, guide: np.ndarray | None = None
    ) -> "Boundary":
        """Weigh a grid's edges by the length or area that they stand for, to 14 bits.

        Parameters
        ----------
        grid
            Its spacing counts.
        smoothness
            The cost of one voxel's side of outline.
        connectivity
            `None` means 8 neighbours in a picture and 6 in a volume.
        guide
            Finite (z, y, x, channel). Outlines are cheaper where it changes.

        Returns
        -------
        Boundary
            With uint16 weights (offset, z, y, x).
        """
        if not 0 <= smoothness < LARGEST_VALUE:
            raise InputError(f"The smoothness must be zero or a positive number, not {smoothness}.")
        usual = 8 if min(grid.shape) == 1 else 6
        offsets = neighbour_offsets(usual if connectivity is None else connectivity, grid.shape)
        side = np.exp(np.log(grid.spacing[offsets.any(axis=0)]).mean())
        areas = crofton_weights(offsets, grid.spacing / side)
        likeness = np.ones((len(offsets), 1, 1, 1)) if guide is None else contrast_weights(guide, offsets)
        weights = boundary_weights(
            likeness, areas / areas.max() * HEAVIEST_EDGE * (smoothness > 0), extra=NEAREST
        )
        require_memory(2 * len(offsets) * grid.size, "Weighing the edges", _REMEDY)
        weights = np.require(np.broadcast_to(weights, (len(offsets), *grid.shape)), requirements="C")
        # With no smoothness, the unit only rounds the costs.
        return cls(weights, offsets, (smoothness * areas.max() or 1) / HEAVIEST_EDGE)

    def cost(self, labels: np.ndarray) -> float:
        """The total weight of the edges between different `labels` (z, y, x)."""
        totals = np.zeros(labels.shape[0] * labels.shape[1])
        map_ranges(_add_cut_edges, len(totals), labels, self.weights, self.offsets, totals)
        return float(totals.sum() * self.unit)

    def in_units(self, costs: np.ndarray, limit: int = FORBIDDEN) -> np.ndarray:
        """`costs` on the scale of the weights: rounded, if those are, and at most `limit` in size."""
        with np.errstate(over="ignore"):
            scaled = costs / costs.dtype.type(self.unit)
        if self.weights.dtype.kind == "f":
            return scaled
        return np.rint(np.clip(scaled, -limit, limit, out=scaled), out=scaled).astype(np.int32)
