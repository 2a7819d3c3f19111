"""The region that one stroke points at, found on coarse cells. docs/corrections.md has the cues."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import expit

from volseg.cut import min_cut
from volseg.energy.boundary import FORBIDDEN, boundary_weights, contrast_weights, whole_unit
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.parallel import map_threads
from volseg.segment.geodesic import Metric
from volseg.segment.pieces import touching
from volseg.segment.recut import Contrast, Samples, appearance, recut

WEIGHTS = Path(__file__).with_suffix(".json")  # Written by benchmarks/fit_mending.py.


@dataclass(frozen=True)
class MendOptions:
    """The constants of mending. Each one's unit stands first in its comment. The weights are fitted to them.

    A stroke's *depth* is its distance from its own label, and its *span* half its length plus 1.5 depths.
    Its *size* is the same, but counts at most 4 depths of that length: along an outline, it means a touch-up.
    """

    least_share: float = 0.1  # Share of a stroke that must lie on a label for that to give way.
    deepest: float = 60  # Voxels, beyond half the stroke's length, within which its label is looked for.
    reach: tuple[float, float] = (1.4, 4.0)  # Spans, between which the reach is...
    reach_of_radius: float = 1.4  # ...this many radii of the object.
    reach_from_label: float = 0.7  # Reaches, beyond which from its label nothing changes.
    first_cells: int = 10_000  # Cells around a stroke in a first look...
    cells: int = 30_000  # ...in the second...
    longest_side: int = 500  # ...and along one axis.
    closer_margin: float = 0.4  # Sizes around the first look's region, that the second takes in.
    denoising: float = 0.3  # Cells.
    stroke_share: float = 0.3  # The stroke's weight in its label's histogram, where the mask has 1.
    # A lobe: what the cheapest surface around the stroke encloses. Costs are areas, or volumes over spans.
    edge_step: float = 0.4  # asinh(widths), at which an edge's likeness is 0.6.
    likelihood_edges: float = 0.7  # asinh(widths) that a change of 1 in likelihood counts as.
    edge_floor: float = 0.03  # Share of a flat edge's cost that even the sharpest pays.
    alike_gain: float = 0.5  # Cost, of leaving out what looks like the label.
    unlike_cost: float = 4.0  # Cost, of taking what does not.
    new_gain: float = 2.5  # Cost, on top, for a new object: it has no old outline to save.
    depth_costs: tuple[float, float] = (0.3, 2.0)  # Costs for each span from the label: loose, and tight.
    # The last cut on the cells.
    path_length: float = 0.5  # Geodesic distance for each size travelled.
    least_chance: float = 0.92  # The mean chance of the cells that change, or the doubtful ones stay.
    surest_share: float = 0.4  # Share of the likely cells that change regardless, lest a stroke do nothing.
    sure_odds: float = 3.0  # Log odds, beyond which a cell is left out of the cut.
    smoothness: float = 0.1  # Log odds times sizes, for each unit of area.
    fine_smoothness: float = 0.6  # Shape priors times voxels, for each unit of area, at full resolution.


OPTIONS = MendOptions()
Cue = np.ndarray | float


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Cells around a stroke: those under it, those that `own` its label, and those that may `give` way.

    On the `rim`, the cells end and the scan does not. `image` is (z, y, x, channel). `spacing`,
    `half_length`, `depth` and `reach` share one unit.
    """

    image: np.ndarray
    stroke: np.ndarray
    own: np.ndarray
    give: np.ndarray
    rim: np.ndarray
    spacing: np.ndarray
    half_length: float
    depth: float
    reach: float
    erases: bool

    @property
    def span(self) -> float:
        return self.half_length + 1.5 * self.depth

    @property
    def size(self) -> float:
        return min(self.half_length, 4 * self.depth) + 1.5 * self.depth

    def blurred(self, values: np.ndarray, sizes: float) -> np.ndarray:
        """On so few cells, a matrix for each axis is several times faster than a filter."""
        values = values.astype(np.float32)
        for step in self.spacing.tolist():
            places = np.arange(len(values), dtype=np.float32) * np.float32(step / (sizes * self.size))
            bell = np.exp(-np.minimum(np.square(places[:, None] - places) / 2, 20))
            values = np.tensordot(values, bell / bell.sum(axis=0), (0, 0))
        return values

    def mean(self, values: np.ndarray, weights: np.ndarray, sizes: float) -> np.ndarray:
        return self.blurred(values * weights, sizes) / (self.blurred(weights, sizes) + np.float32(1e-4))


def _from(mask: np.ndarray, metric: Metric) -> np.ndarray:
    return np.minimum(metric.distance_from(np.where(mask, np.float32(0), np.float32(np.inf))), 1e4)


def _log(values: Cue) -> np.ndarray:
    return np.log(np.minimum(values, 20) + 0.05)


class Cues:
    """What speaks for and against each cell. Only the `open` ones may change."""

    def __init__(self, around: Surroundings) -> None:
        self.around, stroke, own, give = around, around.stroke, around.own, around.give
        straight = Metric(np.zeros((0, *stroke.shape)), around.spacing)
        self.to_stroke = away = _from(stroke, straight)
        self.to_label = np.minimum(_from(own, straight), away + around.depth) if own.any() else away
        self.far = ~stroke & (
            around.rim | (away > around.reach) | (self.to_label > OPTIONS.reach_from_label * around.reach)
        )
        self.open = give & ~stroke & ~self.far
        widths = OPTIONS.denoising * around.spacing.min() / around.spacing
        image = ndimage.gaussian_filter(around.image, [*widths, 0])
        if around.erases:  # The contrast is always the object's, as a background holds anything.
            rest = give & (away > around.span / 2)
            contrast = Contrast.between(image[rest if rest.any() else give], image[own | stroke])
        else:
            contrast = Contrast.between(image[stroke | (own & (away < around.span))], image[give])
        values, nearby = contrast(image), np.exp(-np.square(away / around.span))
        cells = Samples(None, values.reshape(stroke.size, -1))

        def odds(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
            return appearance(cells, 1000 * inside.ravel(), outside.ravel(), cells).reshape(stroke.shape)

        label = own * nearby / np.sum(own * nearby, initial=1)
        both = label + OPTIONS.stroke_share * stroke / stroke.sum()
        self.alike = np.tanh(odds(both, give * np.minimum(away / around.reach, 1) ** 3) / 2)
        self.like_label = odds(label, give * nearby)
        self.values = values / np.float32(image.shape[3] ** 0.5)

    def _lobes(self) -> list[np.ndarray]:
        """Taking in cells also saves the old outline beside them, which is dear where it follows no edge."""
        around, alike = self.around, self.alike
        gain = alike * np.where(alike > 0, np.float32(OPTIONS.alike_gain), np.float32(OPTIONS.unlike_cost))
        if not around.own.any():
            gain += OPTIONS.new_gain * np.maximum(alike, 0)
        offsets = neighbour_offsets(18, alike.shape)
        areas = edge_areas(offsets, around.spacing)
        unit = whole_unit(areas, OPTIONS.edge_floor)
        guide = np.concatenate([self.values, OPTIONS.likelihood_edges * alike[..., None]], axis=3)
        likeness = contrast_weights(guide, offsets, sigma=OPTIONS.edge_step)
        weights = boundary_weights(likeness, areas * unit, floor=OPTIONS.edge_floor)

        def lobe(cost: float) -> np.ndarray:
            terminal = ((gain - cost / around.span * self.to_label) * (unit / around.span)).astype(np.int32)
            terminal[~self.open] = -FORBIDDEN
            terminal[around.own | around.stroke] = FORBIDDEN
            inside = min_cut(terminal, weights, offsets).source_side
            return touching(inside & around.give, around.stroke)

        return map_threads(lobe, OPTIONS.depth_costs)

    def _border(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The area that each of the `second` cells shares with the `first`, and how much follows no edge."""
        area, flat = np.zeros((2, first.size), np.float32)
        values = self.values.reshape(first.size, -1)
        for axis, step in enumerate(self.around.spacing):
            stride = int(np.prod(first.shape[axis + 1 :]))
            for sign, edge in ((1, 0), (-1, -1)):
                beside = np.roll(first, sign, axis) & second
                np.moveaxis(beside, axis, 0)[edge] = False
                cells = np.flatnonzero(beside)
                change = np.square(values[cells] - values[cells - sign * stride]).sum(axis=1)
                area[cells] += 1 / step
                flat[cells] += np.exp(-change / (2 * OPTIONS.edge_step**2)) / step
        return area.reshape(first.shape), flat.reshape(first.shape)

    def _of_lobes(self) -> dict[str, Cue]:
        around = self.around
        cues: dict[str, Cue] = {}
        axes = max(1, sum(side > 1 for side in self.open.shape))
        for name, lobe in zip(("loose", "tight"), self._lobes(), strict=True):
            whole, volume = lobe | around.own, lobe.sum() * around.spacing.prod()
            area, flat = self._border(~whole, lobe)
            cues[f"{name} lobe"] = around.blurred(whole, 0.12)
            cues[f"{name} lobe's size"] = _log(volume ** (1 / axes) / around.size)
            cues[f"{name} lobe's flatness"] = (flat.sum() + 1e-3) / (area.sum() + 1e-3)
        return cues | {"in the tight lobe": lobe}

    def _of_paths(self) -> dict[str, Cue]:
        around, away = self.around, self.to_stroke / np.float32(self.around.size)
        metric = Metric(np.moveaxis(self.values, 3, 0), OPTIONS.path_length * around.spacing / around.size)
        beyond = self.far | (away > 1.5) | (self.to_label > 3 * around.depth + around.spacing.min())
        stroke, label, rest = (
            _log(_from(start, metric)) for start in (around.stroke, around.own, around.give & beyond)
        )
        # A stroke speaks of the side of the label that it lies on, and not of one around a corner.
        long_axes = [axis for axis, side in enumerate(away.shape) if side > 1]
        normals = [np.gradient(self.to_label, around.spacing[axis], axis=axis) for axis in long_axes]
        facing = sum((normal * normal[around.stroke].mean() for normal in normals), 0 * away)
        return {
            "facing as the stroke does": facing,
            "distance to the stroke": _log(away),
            "distance to the label": _log(self.to_label / around.depth),
            "path to the stroke": stroke,
            "path to the label": label,
            "path to the rest": rest,
            "nearer the stroke": np.tanh((rest - stroke) / 2),
        }

    def _of_surroundings(self) -> dict[str, Cue]:
        around, stroke, cell = self.around, self.around.stroke, self.around.spacing.min() / self.around.size
        area, flat = self._border(around.own, around.give)
        face, label = around.blurred(flat, 0.4) * np.float32(around.size), around.blurred(around.own, 0.33)
        return {
            "alike": self.alike,
            "alike nearby": around.mean(self.alike, around.give, 0.15),
            "like the label": self.like_label,
            "stroke like the label": self.like_label[stroke].mean(),
            "unlike the object": np.linalg.norm(self.values, axis=3),
            "unlike the stroke": _log(
                np.linalg.norm(self.values - np.median(self.values[stroke], 0), axis=3)
            ),
            "label beside": around.blurred(around.own, cell),
            "label nearby": label,
            "label near the stroke": label[stroke].mean(),
            "room nearby": around.blurred(around.give, 0.3),
            "outline's flatness": (around.blurred(flat, 0.15) + 1e-5) / (around.blurred(area, 0.15) + 2e-5),
            "flat outline nearby": face,
            "flat outline, over the stroke's": _log(face / (face[stroke].mean() + np.float32(1e-3))),
            "erases": around.erases,
            "new object": not around.own.any(),
            "picture": min(stroke.shape) == 1,
            "length": np.log(around.half_length / around.depth),
            "reach": np.log(around.reach / around.size),
            "cell": np.log(around.spacing.prod() ** (1 / 3) / around.depth),
        }

    def table(self) -> dict[str, np.ndarray]:
        """Each cue, at the open cells."""
        cells, cues = np.flatnonzero(self.open), self._of_lobes() | self._of_paths() | self._of_surroundings()
        return {
            name: np.take(cue, cells) if np.ndim(cue) else np.full(len(cells), cue, np.float32)
            for name, cue in cues.items()
        }


@cache
def _weights() -> dict[str, np.ndarray]:
    return {name: np.array(row, np.float32) for name, row in json.loads(WEIGHTS.read_text()).items()}


def _odds(table: dict[str, np.ndarray]) -> np.ndarray:
    """The cues' log odds, by one layer of rectified sums."""
    weights = _weights()
    sums = np.array(list(table.values()), np.float32).T @ [weights[name] for name in table]
    return np.maximum(sums + weights["bias"], 0) @ weights["odds"]


def _doubt(odds: np.ndarray) -> float:
    """The log odds that a cell must pass, for those that pass to be sure enough as a whole.

    Cells err together: if one is the neighbour's, so are thousands. A region of even chances is a gamble.
    """
    ranked = np.sort(odds[odds > 0])[::-1]
    count = int(np.count_nonzero(np.cumsum(expit(ranked) - OPTIONS.least_chance) >= 0))
    count = max(count, int(OPTIONS.surest_share * len(ranked)))
    return float(ranked[count]) if count < len(ranked) else 0.0


def pointed_at(around: Surroundings) -> np.ndarray:
    """The cells that should take the stroke's label: its own, and one region around them."""
    cues, odds = Cues(around), np.full(around.stroke.shape, -np.inf, np.float32)
    odds[cues.open] = _odds(cues.table())
    odds -= _doubt(odds)
    free, inside = np.abs(odds) < OPTIONS.sure_odds, around.own | around.stroke | (odds > 0)
    inside, _ = recut(cues.values, inside, free, odds[free], around.spacing, OPTIONS.smoothness * around.size)
    return touching(inside & around.give, around.stroke)
