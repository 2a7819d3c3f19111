"""The coarse energy of one object against all other seeds, and its minimum."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.cut import DensePottsCut, crofton_weights, forward_offsets
from volseg.parallel import map_threads
from volseg.segment.geodesic import Metric
from volseg.segment.intensity import Intensities, Window
from volseg.segment.lattice import Lattice
from volseg.segment.memo import Memo
from volseg.segment.spreading import spread
from volseg.segment.tuning import Tuning

LARGEST_WEIGHT = 2**14 - 1  # The solver is smallest and fastest up to here.
EDGE_FLOOR = 0.1  # Even the sharpest edge costs this share of a flat one.

_HARD = 2**27
_AXES = np.eye(3, dtype=int)
_REMOTE_DISTANCE = 3.0


@dataclass(frozen=True, eq=False)
class Cells:
    """The `image` (channel, z, y, x) on a lattice, and the cells that no object may take."""

    lattice: Lattice
    image: np.ndarray
    barred: np.ndarray
    spacing: np.ndarray

    @property
    def round_widths(self) -> np.ndarray:
        """The cells along each axis that span the thinnest side of a cell: the shape of a round blur."""
        return self.spacing.min() / self.spacing


@dataclass(frozen=True, eq=False)
class Sketch:
    """An object on a coarse lattice: the cells `inside` it, and each cell's `preference` for it."""

    cells: Cells
    inside: np.ndarray
    preference: np.ndarray


def _nearness(to_own: np.ndarray, to_others: np.ndarray) -> np.ndarray:
    """1 on the object's seeds, -1 on the others, and 0 half way."""
    return (to_others - to_own) / (to_others + to_own)


def _seeded_pieces(inside: np.ndarray, own: np.ndarray, c) -> np.ndarray:
    pieces, count = ndimage.label(inside, ndimage.generate_binary_structure(3, c))
    seeded = np.zeros(count + 1, bool)
    seeded[pieces[own]] = True
    return seeded.take(pieces)


class SketchEnergy:
    """What follows from the image and the seeds' scale alone, so that it outlasts most edits of the seeds.

    `size` is a length in millimetres that stands for the object's radius.
    """

    def __init__(self, cells: Cells, window: Window, size: float, tuning: Tuning, solver: str) -> None:
        self._cells, self._tuning, self._steps = cells, tuning, cells.spacing / size
        self._psteps = self._steps / cells.round_widths ** (tuning.zg - 1)
        self._intensities = intensities = Intensities(cells.image, window)
        features = np.concatenate([intensities.values, np.float32(tuning.rank) * intensities.ranks()])
        self._metric = Metric(
            features / np.float32(len(cells.image) ** 0.5), tuning.path_length * self._psteps
        )
        self._links = intensities.links(_AXES)
        long_axes = np.array(cells.lattice.shape) > 1
        offsets = forward_offsets(tuning.sconn)
        offsets = offsets[~offsets[:, ~long_axes].any(axis=1)]
        areas = (
            tuning.sketch_smoothness * crofton_weights(offsets, self._steps) / self._steps[long_axes].prod()
        )
        self._unit = np.float32(LARGEST_WEIGHT / (areas.max() * (1 + EDGE_FLOOR)))
        weights = intensities.links(offsets) + np.float32(EDGE_FLOOR)
        weights *= (self._unit * areas).astype(np.float32)[:, None, None, None]
        self._cut = DensePottsCut(weights.astype(np.uint16), offsets, solver)
        self._memo = Memo()

    def minimise(self, own: np.ndarray, rivals: np.ndarray, background: np.ndarray) -> Sketch:
        """The sketch for masks of the cells that hold the object's, other objects' and background seeds."""
        preference = self._preference(own, rivals, background)
        costs = np.zeros((2, *own.shape), np.int32)
        costs[0], costs[1] = np.maximum(preference * self._unit, 0), np.maximum(preference * -self._unit, 0)
        costs[1][(rivals | background | self._cells.barred) & ~own] = costs[0][own] = _HARD
        return Sketch(self._cells, _seeded_pieces(self._cut.minimise(costs), own, self._tuning.pconn), preference)

    def _preference(self, own: np.ndarray, rivals: np.ndarray, background: np.ndarray) -> np.ndarray:
        tuning, others = self._tuning, rivals | background
        to_own, to_background, to_rivals = map_threads(
            lambda side: self._memo.call(side[0], self._metric.distance_from, side[1]),
            {"own": own, "background": background, "rivals": rivals}.items(),
        )
        to_others = np.minimum(to_rivals, to_background)
        base = _nearness(to_own, to_others) + np.float32(tuning.bias)
        # Where two objects meet, both sketches lean outward, so that no background is left between them.
        base += np.float32(tuning.overlap) * np.clip(tuning.ok * _nearness(np.maximum(to_rivals, to_own) if tuning.omax else to_rivals, to_background + 1e-9), 0, 1)
        likelihood = self._intensities.likelihood(own, others)
        if tuning.nearb:
            t = to_own + to_others
            base += np.float32(tuning.nearb) * (np.exp(-t / np.median(to_others[own])) - np.float32(0.3))
        likelihood = ndimage.gaussian_filter(
            likelihood, self._cells.round_widths / 2, mode="nearest", radius=1
        )
        metric = Metric(likelihood[None], tuning.likelihood_path_length * self._psteps)
        preference = base + np.float32(tuning.gpw) * _nearness(
            *map_threads(metric.distance_from, (own, others))
        )
        preference += np.float32(tuning.likelihood) * likelihood
        plain = np.square(np.square(np.maximum(likelihood, 0))) * np.exp(-Metric(likelihood[None], 0.001 * self._steps).distance_from(own) / np.float32(tuning.bscale))
        preference -= np.float32(tuning.remoteness) * np.tanh(to_own / np.float32(_REMOTE_DISTANCE)) * (1 - plain)
        return spread(preference, self._links, tuning.spread / self._steps)
