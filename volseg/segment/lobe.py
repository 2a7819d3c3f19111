"""The region that one stroke points at, found on coarse cells. docs/corrections.md has the terms."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from volseg.cut import min_cut
from volseg.energy.boundary import FORBIDDEN, boundary_weights, contrast_weights, whole_unit
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.segment.geodesic import Metric
from volseg.segment.recut import Contrast, Samples, appearance, recut, touching
from volseg.segment.terms import nearness


@dataclass(frozen=True)
class MendOptions:
    """The constants of mending. Each one's unit stands first in its comment.

    A stroke's *depth* is its distance from its own label, and its *span* half its length plus 1.5 depths.
    Its *size* is the same, but counts at most 4 depths of that length: along an outline, it means a touch-up.
    """

    least_share: float = 0.1  # Share of a stroke that must lie on a label for that to give way.
    deepest: float = 60  # Voxels, beyond half the stroke's length, within which its label is looked for.
    reach: tuple[float, float] = (1.4, 4.0)  # Spans, between which the reach is...
    reach_of_radius: float = 1.4  # ...this many radii of the object.
    reach_from_label: float = 0.7  # Reaches, beyond which from its label nothing changes.
    cells: int = 50_000  # Cells around a stroke.
    closer_margin: float = 0.5  # Sizes around a small region, in a second look at it.
    denoising: float = 0.3  # Cells.
    stroke_share: float = 0.3  # The stroke's weight in its label's histogram, where the mask has 1.
    # The lobe: what the cheapest surface around the stroke encloses. Costs are areas, or volumes over spans.
    edge_step: float = 0.4  # asinh(widths), at which an edge's likeness is 0.6.
    likelihood_edges: float = 0.7  # asinh(widths) that a change of 1 in likelihood counts as.
    edge_floor: float = 0.03  # Share of a flat edge's cost that even the sharpest pays.
    alike_gain: float = 0.5  # Cost, of leaving out what looks like the label.
    unlike_cost: float = 4.0  # Cost, of taking what does not.
    new_gain: float = 2.5  # Cost, on top, for a new object: it has no old outline to save.
    depth_cost: float = 1.0  # Cost, for each span from the label.
    # The last cut on the cells.
    path_length: float = 0.5  # Geodesic distance for each size travelled.
    # Log odds for each unit of a term, when a stroke adds and when it erases.
    weights: dict[str, tuple[float, float]] = field(
        default_factory=lambda: {
            "bias": (-5.2, -4.6),
            "appearance": (0.4, 0.55),
            "lobe": (4.6, 2.5),
            "better outline": (1.0, 0.7),
            "open lobe": (2.0, 1.5),
            "stroke nearby": (3.6, 4.5),
            "label nearby": (3.2, 2.3),
            "geodesic nearness": (1.2, 0.6),
            "edges from the label": (-0.5, -0.3),
        }
    )
    least_odds: float = -3.0  # Log odds, below which a cell is left out of the cut.
    smoothness: float = 0.08  # Log odds times sizes, for each unit of area.
    fine_smoothness: float = 0.6  # Shape priors times voxels, for each unit of area, at full resolution.


OPTIONS = MendOptions()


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

    def blurred(self, mask: np.ndarray, sizes: float) -> np.ndarray:
        widths = sizes * self.size / self.spacing
        return ndimage.gaussian_filter(mask.astype(np.float32), widths, mode="nearest", truncate=2)


def _from(mask: np.ndarray, metric: Metric) -> np.ndarray:
    return metric.distance_from(np.where(mask, np.float32(0), np.float32(np.inf)))


class _Cues:
    """What the terms share. `far` cells never change, and `odds` are those of looking like the label."""

    def __init__(self, around: Surroundings) -> None:
        self.around, stroke, own, give = around, around.stroke, around.own, around.give
        straight = Metric(np.zeros((0, *stroke.shape)), around.spacing)
        self.to_stroke = away = _from(stroke, straight)
        # An object that is missing whole has only the stroke to start from.
        self.start = own if own.any() else stroke
        self.to_label = np.minimum(_from(self.start, straight), away + around.depth)
        self.far = ~stroke & (
            around.rim | (away > around.reach) | (self.to_label > OPTIONS.reach_from_label * around.reach)
        )
        widths = OPTIONS.denoising * around.spacing.min() / around.spacing
        image = ndimage.gaussian_filter(around.image, [*widths, 0])
        if around.erases:  # The contrast is always the object's, as a background holds anything.
            rest = give & (away > around.span / 2)
            contrast = Contrast.between(image[rest if rest.any() else give], image[own | stroke])
        else:
            contrast = Contrast.between(image[stroke | (own & (away < around.span))], image[give])
        self.values = contrast(image)
        nearby = own * np.exp(-np.square(away / around.span))
        inside = 1000 * (nearby / (nearby.sum() + 1) + OPTIONS.stroke_share * stroke / stroke.sum())
        outside = give * np.minimum(away / around.reach, 1) ** 3
        cells = Samples(None, self.values.reshape(stroke.size, -1))
        self.odds = appearance(cells, inside.ravel(), outside.ravel(), cells).reshape(stroke.shape)
        self.values /= np.float32(image.shape[3] ** 0.5)

    def lobe(self) -> np.ndarray:
        """Taking in cells also saves the old outline beside them, which is dear where it follows no edge."""
        around, alike = self.around, np.tanh(self.odds / 2)
        gain = alike * np.where(alike > 0, np.float32(OPTIONS.alike_gain), np.float32(OPTIONS.unlike_cost))
        if around.own.any():
            gain -= OPTIONS.depth_cost * self.to_label / around.span
        else:
            gain += OPTIONS.new_gain * np.maximum(alike, 0)
        offsets = neighbour_offsets(18, alike.shape)
        areas = edge_areas(offsets, around.spacing)
        unit = whole_unit(areas, OPTIONS.edge_floor)
        guide = np.concatenate([self.values, OPTIONS.likelihood_edges * alike[..., None]], axis=3)
        likeness = contrast_weights(guide, offsets, sigma=OPTIONS.edge_step)
        terminal = (gain * (unit / around.span)).astype(np.int32)
        terminal[self.far | ~around.give] = -FORBIDDEN
        terminal[around.own | around.stroke] = FORBIDDEN
        weights = boundary_weights(likeness, areas * unit, floor=OPTIONS.edge_floor)
        return touching(
            min_cut(terminal, weights, offsets).source_side & around.give, np.argwhere(around.stroke)
        )

    def flatness(self, first: np.ndarray, second: np.ndarray) -> float:
        """From 0 to 1, how little of the border between two masks follows an edge."""
        flat = area = 1e-3
        for axis, step in enumerate(self.around.spacing):
            one, other, values = (np.moveaxis(each, axis, 0) for each in (first, second, self.values))
            border = (one[:-1] & other[1:]) | (other[:-1] & one[1:])
            change = np.square(values[1:][border] - values[:-1][border]).sum(axis=1)
            flat += np.exp(-change / (2 * OPTIONS.edge_step**2)).sum() / step
            area += len(change) / step
        return float(flat / area)

    def terms(self) -> dict[str, np.ndarray | float]:
        around, lobe, away = self.around, self.lobe(), self.to_stroke / np.float32(self.around.size)
        whole = lobe | around.own
        new, old = self.flatness(lobe, ~whole), self.flatness(lobe, around.own)
        steps = OPTIONS.path_length * around.spacing / around.size
        metric = Metric(np.moveaxis(self.values, 3, 0), steps)
        beyond = self.far | (away > 1.5) | (self.to_label > 3 * around.depth + around.spacing.min())
        to_beyond = np.minimum(_from(around.give & beyond & ~lobe, metric), 20)
        return {
            "bias": 1.0,
            "appearance": self.odds,
            "lobe": around.blurred(whole, 0.2),
            "better outline": lobe * np.float32(np.log((old + 0.1) / (new + 0.1))),
            "open lobe": ~lobe * np.float32(new),
            "geodesic nearness": nearness(_from(around.stroke, metric), to_beyond),
            "label nearby": around.blurred(around.own, 0.33),
            "stroke nearby": np.exp(-self.to_stroke / np.float32(around.depth)),
            "edges from the label": np.log(np.minimum(_from(self.start, metric), 20) + 0.3),
        }


def pointed_at(around: Surroundings) -> np.ndarray:
    """The cells that should take the stroke's label: its own, and one region around them."""
    cues = _Cues(around)
    odds = np.zeros(around.stroke.shape, np.float32)
    for name, term in cues.terms().items():
        odds += OPTIONS.weights[name][around.erases] * term
    free = around.give & ~around.stroke & ~cues.far & (odds > OPTIONS.least_odds)
    fixed, smoothness = around.own | around.stroke, OPTIONS.smoothness * around.size
    inside, _ = recut(cues.values, fixed, free, odds[free], around.spacing, smoothness)
    return touching(inside & around.give, np.argwhere(around.stroke))
