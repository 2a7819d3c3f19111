"""The coarse energy of one object against all other seeds, and its minimum."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.cut import DensePottsCut
from volseg.parallel import map_threads
from volseg.segment.edges import EDGE_FLOOR, edge_areas, whole_unit
from volseg.segment.geodesic import Metric
from volseg.segment.intensity import Intensities, Window
from volseg.segment.lattice import Lattice
from volseg.segment.memo import Memo
from volseg.segment.spreading import spread
from volseg.segment.tuning import Tuning

_HARD = 2**27
_AXES = np.eye(3, dtype=int)
_RANK_WEIGHT = 3.5
_REMOTE_DISTANCE = 3.0
_BARRIER_SCALE = 0.3
_OVERLAP = 0.4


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
    return (to_others - to_own) / (to_others + to_own + 1e-9)


def _seeded_pieces(inside: np.ndarray, own: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(inside, np.ones((3, 3, 3)))
    seeded = np.zeros(count + 1, bool)
    seeded[pieces[own]] = True
    return seeded.take(pieces)


class SketchEnergy:
    """What follows from the image and the seeds' scale alone, so that it outlasts most edits of the seeds.

    `size` is a length in millimetres that stands for the object's radius.
    """

    def __init__(self, cells: Cells, window: Window, size: float, tuning: Tuning, solver: str) -> None:
        self._cells, self._tuning, self._steps = cells, tuning, cells.spacing / size
        self._intensities = intensities = Intensities(cells.image, window)
        features = np.concatenate([intensities.values, _RANK_WEIGHT * intensities.ranks()])
        self._metric = Metric(features / len(cells.image) ** 0.5, tuning.path_length * self._steps)
        self._links = intensities.links(_AXES)

        long_axes = np.array(cells.lattice.shape) > 1
        areas = tuning.sketch_smoothness * edge_areas(_AXES[long_axes], self._steps)
        self._unit = whole_unit(areas)
        weights = (self._links[long_axes] + EDGE_FLOOR) * (self._unit * areas)[:, None, None, None]
        self._cut = DensePottsCut(weights.astype(np.uint16), _AXES[long_axes], solver)
        self._memo = Memo()

    def minimise(self, own: np.ndarray, rivals: np.ndarray, background: np.ndarray) -> Sketch:
        """The sketch for masks of the cells that hold the object's, other objects' and background seeds."""
        likelihood = self._intensities.likelihood(own, rivals | background)
        likelihood = ndimage.gaussian_filter(
            likelihood, self._cells.round_widths / 2, mode="nearest", radius=1
        )
        evidence = self._by_intensity(own, rivals, background, likelihood)
        evidence += self._by_likelihood(own, rivals | background, likelihood)
        preference = spread(evidence + self._tuning.bias, self._links, self._tuning.spread / self._steps)

        costs = np.zeros((2, *own.shape), np.int32)
        costs[0], costs[1] = np.maximum(self._unit * preference, 0), np.maximum(-self._unit * preference, 0)
        costs[1][(rivals | background | self._cells.barred) & ~own] = costs[0][own] = _HARD
        return Sketch(self._cells, _seeded_pieces(self._cut.minimise(costs), own), preference)

    def _by_intensity(
        self, own: np.ndarray, rivals: np.ndarray, background: np.ndarray, likelihood: np.ndarray
    ) -> np.ndarray:
        jobs = {
            "own": (self._metric.distance_from, own),
            "background": (self._metric.distance_from, background),
            "rivals": (self._metric.distance_from, rivals),
        }
        to_own, to_background, to_rivals = map_threads(lambda job: self._memo.call(job, *jobs[job]), jobs)
        evidence = _nearness(to_own, np.minimum(to_rivals, to_background))
        if rivals.any():
            # Where two objects meet, both sketches lean outward, so that no background is left between them.
            evidence += _OVERLAP * np.clip(3 * _nearness(to_rivals, to_background), 0, 1)
        remoteness = np.tanh(to_own / _REMOTE_DISTANCE) * (1 - self._plainly_joined(own, likelihood))
        return evidence - self._tuning.remoteness * remoteness

    def _plainly_joined(self, own: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
        """1 where a cell, and all of some path to it from the seeds, looks like nothing but the object.

        That is not held to be remote, so a vessel is followed however far it runs past the seeds.
        """
        barrier = Metric(likelihood[None], np.zeros(3)).distance_from(own)
        return np.square(np.square(np.maximum(likelihood, 0))) * np.exp(-barrier / _BARRIER_SCALE)

    def _by_likelihood(self, own: np.ndarray, others: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
        metric = Metric(likelihood[None], self._tuning.path_length * self._steps)
        to_own, to_others = map_threads(metric.distance_from, (own, others))
        return _nearness(to_own, to_others) + self._tuning.likelihood * likelihood
