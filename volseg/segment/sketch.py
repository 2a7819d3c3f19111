"""The coarse energy of one object against all other seeds, and its minimum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from volseg.cut import DensePottsCut
from volseg.memory import require_memory
from volseg.parallel import map_threads
from volseg.segment.edges import EDGE_FLOOR, edge_areas, offsets_within, whole_unit
from volseg.segment.geodesic import Metric
from volseg.segment.intensity import Intensities, Window, find_window
from volseg.segment.lattice import Lattice
from volseg.segment.memo import Memo, on_ladder
from volseg.segment.spreading import spread
from volseg.segment.strokes import TOUCHING, Strokes
from volseg.segment.tuning import Tuning

_BYTES_PER_CELL = 400
_HARD = 2**27
_AXES = np.eye(3, dtype=int)
_CONNECTIVITY = 18  # With 6, an outline that follows no edge comes out as a box.
_DENOISING, _TEXTURE_WIDTH = 0.35, 1.2  # In cells.
_EDGE_TOLERANCE = 1.6  # Wider than for smoothing, so that the cut does not wander along texture.
_RANK_WEIGHT = 3.5
_REMOTE_DISTANCE = 3.0
_SURE_LIKELIHOOD = 0.5  # Changes above it, as from marrow to cortex, lie within the object and bar no path.
_PLAIN_LIKELIHOOD = 0.8  # Above it, changes are noise, which would add up along a vessel.
_BARRIER_SCALE = 0.1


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

    def nearby(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values` over the two cells or so around each."""
        return ndimage.gaussian_filter(values, 2 * self.round_widths, truncate=2, mode="nearest")


@dataclass(frozen=True, eq=False)
class Sketch:
    """An object on a coarse lattice: the cells `inside` it, and each cell's `preference` for it.

    `shelter` rises to 1 where both this object's seeds and another's are much nearer than the background's.
    """

    cells: Cells
    strokes: Strokes
    inside: np.ndarray
    preference: np.ndarray
    shelter: np.ndarray

    @cached_property
    def share_nearby(self) -> np.ndarray:
        return self.cells.nearby(self.inside.astype(np.float32))


def _nearness(to_own: np.ndarray, to_others: np.ndarray) -> np.ndarray:
    """1 on the object's seeds, -1 on the others, and 0 half way."""
    return (to_others - to_own) / (to_others + to_own + 1e-9)


def _typical_gap(features: np.ndarray, length: float, own: Strokes, others: Strokes) -> float:
    """About how far `others` are from `own`, for `features` (channel, z, y, x) and a path of `length`."""
    steps = features[:, others.mask] - np.median(features[:, own.mask], axis=1, keepdims=True)
    return on_ladder(length + (np.median(np.linalg.norm(steps, axis=0)) if steps.size else 0))


def _seeded_pieces(inside: np.ndarray, own: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(inside, TOUCHING)
    seeded = np.zeros(count + 1, bool)
    seeded[pieces[own]] = True
    return seeded.take(pieces)


def _plainly_joined(starts: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """1 where a cell, and all of some path to it from the seeds, looks like nothing but the object.

    That is not held to be remote, so a vessel is followed however far it runs past the seeds.
    """
    plainness = np.minimum(likelihood, _PLAIN_LIKELIHOOD)
    barrier = Metric(plainness[None], np.zeros(3)).distance_from(starts)
    looks = np.maximum(plainness / _PLAIN_LIKELIHOOD, 0)
    return np.square(np.square(looks)) * np.exp(-barrier / _BARRIER_SCALE)


class SketchEnergy:
    """What follows from the image and the seeds' scale alone, so that it outlasts most edits of the seeds.

    `size` is a length in millimetres that stands for the object's radius.
    """

    def __init__(self, cells: Cells, window: Window, size: float, tuning: Tuning, solver: str) -> None:
        require_memory(
            _BYTES_PER_CELL * cells.barred.size, "Sketching an object", "Segment fewer objects at once."
        )
        self._cells, self._tuning, self._steps = cells, tuning, cells.spacing / size
        denoised = ndimage.gaussian_filter(cells.image, [0, *_DENOISING * cells.round_widths], mode="nearest")
        self._intensities = intensities = Intensities(denoised, window)
        features = np.concatenate([intensities.values, _RANK_WEIGHT * intensities.ranks()])
        self._features = features / len(cells.image) ** 0.5
        # A step between thick slices may cross an edge and miss it, so it counts as longer than it is.
        self._lengths = tuning.path_length * self._steps / np.sqrt(cells.round_widths)
        self._metric = Metric(self._features, self._lengths)
        self._links = intensities.links(_AXES)
        self._roughness = intensities.roughness(_TEXTURE_WIDTH * cells.round_widths)

        offsets = offsets_within(_CONNECTIVITY, cells.lattice.shape)
        areas = tuning.sketch_smoothness * edge_areas(offsets, self._steps)
        self._unit = whole_unit(areas)
        weights = intensities.links(offsets, _EDGE_TOLERANCE) + EDGE_FLOOR
        weights *= (self._unit * areas).astype(np.float32)[:, None, None, None]
        self._cut = DensePottsCut(weights.astype(np.uint16), offsets, solver)
        self._memo = Memo()

    def minimise(self, own: Strokes, rivals: Strokes, background: Strokes) -> Sketch:
        """The sketch for the strokes of the object, of other objects and of the background."""
        others, tuning = background | rivals, self._tuning
        likelihood = self._intensities.likelihood(own, others)
        likelihood = ndimage.gaussian_filter(
            likelihood, self._cells.round_widths / 2, mode="nearest", radius=1
        )
        texture_window = find_window(self._roughness, own, others)
        texture = self._memo.call("texture", Intensities, self._roughness, texture_window)
        starts = {
            "own": own.handicaps,
            "background": background.handicaps,
            "rivals": np.where(rivals.mask, np.float32(0), np.float32(np.inf)),
        }
        gap = _typical_gap(self._features, tuning.path_length, own, others)
        to_own, to_background, to_rivals = self._distances({kind: gap * at for kind, at in starts.items()})

        gap = _typical_gap(likelihood[None], tuning.path_length, own, others)
        sides = gap * starts["own"], gap * np.minimum(starts["background"], starts["rivals"])
        metric = Metric(np.minimum(likelihood[None], _SURE_LIKELIHOOD), self._lengths)
        doubt = 1 - _plainly_joined(sides[0], likelihood)
        # What is farther from the object than most other strokes are is background, marked or not.
        horizon = others.quantile(to_own[others.cells]) if len(others) else np.inf
        to_others = np.minimum(to_rivals, to_background)
        evidence = (
            (1 - doubt) * _nearness(to_own, to_others)
            + doubt * _nearness(to_own, np.minimum(to_others, horizon))
            + _nearness(*map_threads(metric.distance_from, sides))
            + tuning.likelihood * (likelihood + texture.likelihood(own, others))
            - tuning.remoteness * np.tanh(to_own / _REMOTE_DISTANCE) * doubt
            + tuning.bias
        )
        preference = spread(evidence, self._links, tuning.spread / self._steps)
        shelter = np.clip(3 * _nearness(np.maximum(to_own, to_rivals), to_background), 0, 1)
        inside = self._cut_out(preference, own.mask, others.mask)
        return Sketch(self._cells, own | others, inside, preference, shelter)

    def _cut_out(self, preference: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        costs = np.zeros((2, *own.shape), np.int32)
        costs[0], costs[1] = np.maximum(self._unit * preference, 0), np.maximum(-self._unit * preference, 0)
        costs[1][(others | self._cells.barred) & ~own] = costs[0][own] = _HARD
        return _seeded_pieces(self._cut.minimise(costs), own)

    def _distances(self, starts: dict[str, np.ndarray]) -> list[np.ndarray]:
        """An edit changes one kind of seed, so the other kinds' distances are kept."""
        return map_threads(
            lambda kind: self._memo.call(kind, self._metric.distance_from, starts[kind]), starts
        )
