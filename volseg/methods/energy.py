"""The methods' shared energy: a cost for each voxel's label, plus a weight for each edge that is cut."""

from dataclasses import dataclass

import numpy as np

from volseg.compiled import kernel
from volseg.cut import HEAVIEST_EDGE, crofton_weights, forward_offsets, min_cut, minimise_potts
from volseg.cut.contrast import contrast_weights
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.memory import require_memory
from volseg.methods.inputs import SMALLER_IMAGE, require_amount
from volseg.parallel import map_ranges
from volseg.progress import stage

FORBIDDEN = 2**28  # More than all of a voxel's edges together.


def neighbour_offsets(grid: Grid, connectivity: int | None) -> np.ndarray:
    """By default 8 neighbours in a picture and 6 in a volume."""
    offsets = forward_offsets((8 if grid.is_picture else 6) if connectivity is None else connectivity)
    if not grid.is_picture and connectivity in (4, 8):
        raise InputError(f"Connectivity {connectivity} is for pictures. Give a volume 6, 18 or 26.")
    return offsets[offsets[:, 0] == 0] if grid.is_picture else offsets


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
        """`smoothness` for each voxel's side of length or area, less where the `guide` channels change.

        The weights are rounded to 14 bits.
        """
        require_amount("smoothness", smoothness)
        offsets = neighbour_offsets(grid, connectivity)
        side = np.exp(np.log(grid.spacing[offsets.any(axis=0)]).mean())
        areas = crofton_weights(offsets, grid.spacing / side)
        require_memory(2 * len(offsets) * grid.size, "Weighing the edges", SMALLER_IMAGE)
        weights = np.empty((len(offsets), *grid.shape), np.int16)
        if smoothness == 0:  # The unit then only rounds the costs.
            return cls(np.zeros_like(weights), offsets, 1 / HEAVIEST_EDGE)
        likeness = np.ones(len(offsets)) if guide is None else contrast_weights(guide, offsets)
        for out, like, share in zip(weights, likeness, areas / areas.max(), strict=True):
            out[...] = np.rint(like * np.float32(share * HEAVIEST_EDGE))
        return cls(weights, offsets, smoothness * areas.max() / HEAVIEST_EDGE)

    def cost(self, labels: np.ndarray) -> float:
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


def cut_once(costs: np.ndarray, boundary: Boundary, solver: str) -> tuple[np.ndarray, dict[str, float]]:
    """The labels that minimise `costs` (label, z, y, x) plus the boundary, and the parts of their energy."""
    with stage("cut"):
        weights, offsets = boundary.weights, boundary.offsets
        if not weights.any():
            labels = costs.argmin(axis=0).astype(np.uint8)
        elif len(costs) == 2:
            cut = min_cut(boundary.in_units(costs[0] - costs[1]), weights, offsets, solver=solver)
            labels = cut.source_side.view(np.uint8)
        else:
            labels = minimise_potts(boundary.in_units(costs), weights, offsets, solver=solver)
        return labels, energy_parts(costs, boundary, labels)


def energy_parts(costs: np.ndarray, boundary: Boundary, labels: np.ndarray) -> dict[str, float]:
    regions = sum(float(cost.sum(where=labels == label, dtype=float)) for label, cost in enumerate(costs))
    return {"regions": regions, "boundary": boundary.cost(labels)}
