"""The one bone that strokes mark, among all that touch it: a minimum cut that follows the joints."""

import numpy as np
from scipy import ndimage

from volseg.cut import HEAVIEST_EDGE, PottsCut
from volseg.energy.boundary import FORBIDDEN
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.energy.paths import nearest_marks
from volseg.segment.options import BoneOptions
from volseg.segment.shades import NEXT, bulk, extreme

_TRIES = 8
_GOLDEN = (5**0.5 - 1) / 2


class Joints:
    """The cells of `mask` as a graph. Arrays are (z, y, x), and `steps` the cells' sides in sizes."""

    def __init__(
        self, density: np.ndarray, mask: np.ndarray, steps: np.ndarray, options: BoneOptions, solver: str
    ) -> None:
        self._density, self._mask, self._steps, self._options = density, mask, steps, options
        offsets = neighbour_offsets(18, mask.shape)
        weights = self._edges(offsets) * edge_areas(offsets, steps)
        self._unit = (HEAVIEST_EDGE - 1) / max(weights.max(), 1)
        self._weights = np.rint(self._unit * weights).astype(np.uint16)
        self._cut = PottsCut(mask.shape, offsets, solver)
        self._evenness = self._evenness_in(-bulk(-density, NEXT) - density)
        slowness = (1 + options.least_speed) / (self._evenness + options.least_speed)
        self._slowness = np.where(mask, slowness, np.inf)

    def _evenness_in(self, valley: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.square(valley / self._options.valley))

    def _edges(self, offsets: np.ndarray) -> np.ndarray:
        """How firm each edge (cell, offset) is. Only a valley that it crosses weakens it, so marrow holds."""
        density, mask = np.pad(self._density, 2, mode="edge"), np.pad(self._mask, 2)
        cells, firmness = np.flatnonzero(mask), []
        for stride in offsets @ mask.strides:
            before, here, there, after = (density.take(cells + k * stride) for k in (-1, 0, 1, 2))
            low = np.minimum(here, there)
            valley = np.minimum(np.maximum(before, here), np.maximum(there, after)) - low
            firm = np.square(np.maximum(low, 0)) * self._evenness_in(valley) + self._options.least_firmness
            firmness.append(firm * mask.take(cells + stride))
        return np.column_stack(firmness)

    def _pull(self, own: np.ndarray, others: np.ndarray, slowness: np.ndarray, reach: float) -> np.ndarray:
        """For each cell of the mask, 1 at `own` and -1 at `others`, fading with the way from the nearer."""
        nearest, away = nearest_marks(np.where(own, 1, 2 * (others & self._mask)), slowness, self._steps, 6)
        return np.where(nearest[self._mask] == 1, 1, -1) * np.exp(-away[self._mask] / reach)

    def _minimise(self, gains: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        # A cell's toll can be under one whole step, so it is rounded up and down by turns.
        gains = np.floor(self._unit * gains + np.arange(len(gains)) * _GOLDEN % 1).astype(np.int32)
        gains[others[self._mask]], gains[own[self._mask]] = -FORBIDDEN, FORBIDDEN
        kept, costs = np.zeros_like(own), np.maximum(np.column_stack([gains, -gains]), 0)
        kept[self._mask] = self._cut.minimise(np.flatnonzero(self._mask), costs, self._weights)
        return kept

    def _through_cortex(self, kept: np.ndarray, face: np.ndarray) -> np.ndarray:
        """The parts of a cut's `face` where it found no joint."""
        firmness = self._evenness * np.square(np.clip(self._density / self._options.stump_density, 0, 1))
        firmness = np.minimum(firmness, extreme(firmness * kept, NEXT, np.maximum))
        excess = face * (firmness - self._options.firm)
        return face & (ndimage.gaussian_filter(excess, self._options.patch / self._steps, truncate=2) > 0)

    def _neighbours(self, kept: np.ndarray, stumps: np.ndarray) -> np.ndarray:
        """Dense cells close to the `kept` ones but a long way round, unless they are behind `stumps`."""
        options = self._options
        dense = self._mask & (self._density > options.dense)
        _, away = nearest_marks(kept & dense, np.where(dense, self._slowness, np.inf), self._steps, 6)
        close = extreme(kept & dense, np.ceil(options.gap / self._steps).astype(int), np.maximum)
        close &= ~extreme(stumps, np.ceil(options.behind / self._steps).astype(int), np.maximum)
        return dense & close & (away > options.way_round)

    def bone(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The cells of the bone that `own` marks."""
        options = self._options
        cells = np.argwhere(self._mask)
        volumes = 1 + options.out_of_view * ((cells == 0) | (cells + 1 == own.shape)) @ (1 / self._steps)
        for size in options.regrowth ** np.arange(_TRIES):  # A dab understates the bone's size.
            toll, reach = options.toll / size * volumes, options.pull_reach * size
            kept = self._minimise(
                options.pull * self._pull(own, others, self._slowness, reach) - toll, own, others
            )
            outline = ndimage.binary_dilation(kept) & ~kept
            face = outline & self._mask
            # A joint is lined with cortex. A cut that is not, or is all round, only carves out the strokes.
            in_marrow = face & ~extreme(kept & (self._density > options.dense), NEXT, np.maximum)
            if np.all([face.sum(), in_marrow.sum()] <= np.multiply(options.most_cut, outline.sum())):
                break
        if (stumps := self._through_cortex(kept, face)).any():
            slowness = self._slowness / np.maximum(1, self._density / options.quick)
            pull = self._pull(stumps, others | self._neighbours(kept, stumps), slowness, options.stump_reach)
            grown = self._minimise(options.stump_pull * pull - toll, kept, others)
            if grown.sum() < options.most_growth * kept.sum():
                return grown
        return kept
