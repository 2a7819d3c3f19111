"""The final cut, at full resolution, of the voxels near the sketches' outlines."""

from collections.abc import Mapping

import numpy as np

from volseg.compiled import kernel
from volseg.cut import PottsCut
from volseg.energy.boundary import NEAREST, edge_weight, whole_unit
from volseg.parallel import map_ranges
from volseg.segment.memo import round_log
from volseg.segment.options import SegmentOptions
from volseg.segment.prior import SketchPrior

_NOISE_SAMPLES = 20_000


@kernel(fastmath=True)
def _fill_costs(
    start: int, stop: int, terms: np.ndarray, unit: float, gap_cost: float, costs: np.ndarray
) -> None:
    """Column 0 is the background. An object's score is lowered by how far another's sketch is surer."""
    scores, preferences, between = terms[:, 0], terms[:, 1], terms[:, 2]
    for i in range(start, stop):
        surest, in_gap = -1.0, 0.0
        for k in range(len(scores)):
            surest, in_gap = max(surest, preferences[k, i]), max(in_gap, between[k, i])
        lowest = costs[i, 0] = int(unit * gap_cost * in_gap)
        for k in range(len(scores)):
            costs[i, k + 1] = int(unit * (surest - preferences[k, i] - scores[k, i]))
            lowest = min(lowest, costs[i, k + 1])
        for column in range(costs.shape[1]):
            costs[i, column] -= lowest


@kernel(fastmath=True)
def _fill_edges(
    start: int,
    stop: int,
    voxels: np.ndarray,
    image: np.ndarray,
    labels: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    areas: np.ndarray,
    rates: np.ndarray,
    floor: float,
    borders: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Edges between two free voxels go to `weights`. Those to a decided voxel go to `borders`, by label."""
    depth, height, width = labels.shape
    flat_labels, samples = labels.ravel(), image.reshape(-1, image.shape[3])
    row_start, z, y = -width, 0, 0
    for i in range(start, stop):
        here = voxels[i]
        if here >= row_start + width:
            z, y = divmod(here // width, height)
            row_start = (z * height + y) * width
        x = here - row_start
        at_face = not (0 < z < depth - 1 and 0 < y < height - 1 and 0 < x < width - 1)
        for k in range(len(offsets)):
            for sign in (1, -1):
                dz, dy, dx = sign * offsets[k, 0], sign * offsets[k, 1], sign * offsets[k, 2]
                if at_face and not (0 <= z + dz < depth and 0 <= y + dy < height and 0 <= x + dx < width):
                    continue
                there = np.uint64(here + (dz * height + dy) * width + dx)
                column = columns[flat_labels[there]]
                if column < 0 and sign < 0:
                    continue
                square = np.float32(1)
                for channel in range(len(rates)):
                    square += (
                        rates[channel] * (samples[np.uint64(here), channel] - samples[there, channel])
                    ) ** 2
                weight = edge_weight(areas[k], np.float32(1) / square, floor, np.float32(NEAREST))
                if column < 0:
                    weights[i, k] = weight
                else:
                    for other in range(borders.shape[1]):
                        borders[i, other] += weight * (other != column)


@kernel
def _add_up(
    start: int,
    stop: int,
    voxels: np.ndarray,
    chosen: np.ndarray,
    labels: np.ndarray,
    strides: np.ndarray,
    regions: np.ndarray,
    costs: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    """The region part of the energy, and all of it."""
    region = total = 0
    for i in range(start, stop):
        region += regions[i, chosen[i]]
        total += costs[i, chosen[i]]
        for k in range(len(strides)):
            if weights[i, k] and labels[voxels[i] + strides[k]] != labels[voxels[i]]:
                total += weights[i, k]
    return region, total


def _sigmas(image: np.ndarray, voxels: np.ndarray, options: SegmentOptions) -> np.ndarray:
    """For each channel, the step that halves an edge's weight: a few times the band's typical one."""
    samples = image.reshape(-1, image.shape[3])
    some = voxels[:: len(voxels) // _NOISE_SAMPLES + 1]
    sigmas = []
    for channel in samples.T:
        steps = np.abs(channel[some] - channel[some - 1])
        unit = float(channel[:: len(channel) // _NOISE_SAMPLES + 1].std()) or 1.0
        typical = max(float(np.median(steps)) if steps.size else 0.0, unit * options.least_step)
        sigmas.append(options.edge_step * round_log(typical, options, unit) * np.sqrt(samples.shape[1]))
    return np.array(sigmas, np.float32)


class Band:
    """The energy over the free `voxels`, in whole numbers, `unit` of which make 1.

    `regions` (voxel, label) are the labels' own costs; `costs` adds the edges to decided voxels.
    """

    @staticmethod
    def bytes_per_voxel(objects: int, offsets: int) -> int:
        """What building a band takes, beside the solver's share."""
        return 20 * (objects + 1) + 2 * offsets

    def __init__(
        self,
        image: np.ndarray,
        labels: np.ndarray,
        free: int,
        priors: Mapping[int, SketchPrior],
        offsets: np.ndarray,
        areas: np.ndarray,
        options: SegmentOptions,
        sigmas: np.ndarray | None = None,
    ) -> None:
        """`labels` is `free` where undecided. `areas` is what an edge costs, by offset, in a flat image."""
        self.offsets = offsets
        self.voxels = voxels = np.flatnonzero(labels == free)
        self.unit = unit = min(options.cost_steps, whole_unit(areas, options.edge_floor))
        terms = np.empty((len(priors), 3, len(voxels)), np.float32)
        for row, prior in enumerate(priors.values()):
            prior.score(voxels, image, terms[row])
        self.regions = np.empty((len(voxels), len(priors) + 1), np.int32)
        map_ranges(_fill_costs, len(voxels), terms, float(unit), float(options.gap_cost), self.regions)
        self.costs, self.weights = self.regions.copy(), np.zeros((len(voxels), len(offsets)), np.uint16)
        columns = np.full(max(free, *priors) + 1, -1, np.int32)
        columns[[0, *priors]] = range(len(priors) + 1)
        self.sigmas = _sigmas(image, voxels, options) if sigmas is None else sigmas
        edges = offsets, (unit * areas).astype(np.float32), 1 / self.sigmas, np.float32(options.edge_floor)
        map_ranges(_fill_edges, len(voxels), voxels, image, labels, columns, *edges, self.costs, self.weights)

    def minimise(
        self, labels: np.ndarray, values: list[int], cut: PottsCut, places: np.ndarray
    ) -> dict[str, float]:
        """Give the free voxels the labels of least energy, and return that energy's parts.

        `places` are the voxels' flat indices in the grid of `cut`.
        """
        chosen = cut.minimise(places, self.costs, self.weights)
        flat = labels.reshape(-1)
        flat[self.voxels] = np.array([0, *values], labels.dtype).take(chosen)
        strides = self.offsets @ labels.strides // labels.itemsize
        terms = self.regions, self.costs, self.weights
        sums = map_ranges(_add_up, len(chosen), self.voxels, chosen, flat, strides, *terms)
        region, total = np.sum(sums, axis=0)
        return {"region": float(region / self.unit), "boundary": float((total - region) / self.unit)}
