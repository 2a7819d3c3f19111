"""Plain evidence, which overrules a sketch at full resolution: for its branches, and against its cavities."""

from dataclasses import dataclass

import numpy as np

from volseg.grid import Box, bounding_box, box_shape
from volseg.parallel import map_ranges
from volseg.segment.branches import NO_BRANCHES, Branches, BranchFinder, Standing
from volseg.segment.memo import round_log
from volseg.segment.pieces import touching
from volseg.segment.prior import SketchPrior
from volseg.segment.scan import Scan
from volseg.segment.shades import OBJECT, Shading
from volseg.segment.sketch import Sketch

_SAMPLES = 4000


def _noise(scan: Scan, shading: Shading, voxels: np.ndarray) -> float:
    """The median step in shade from some of `voxels` (n, 3) to a neighbour."""
    here = voxels[:: len(voxels) // _SAMPLES + 1]
    axis = np.argmin(np.where(np.array(scan.grid.shape) > 1, scan.spacing, np.inf))
    there = np.maximum(here - np.eye(3, dtype=int)[axis], 0)
    return float(np.median(np.abs(shading(scan.colours(here)) - shading(scan.colours(there)))))


def _shading(sketch: Sketch, marked: np.ndarray) -> Shading | None:
    """The object's colour is the sketch's, unless that is mostly hollow. Then it is the `marked` colours'."""
    (inside, around), stroke = sketch.colours, np.median(marked, axis=0)
    is_hollow = 2 * np.linalg.norm(inside - around) < np.linalg.norm(stroke - around)
    return Shading.between(stroke if is_hollow else inside, around, sketch.cells)


def _is_compact(sketch: Sketch) -> bool:
    """Whether the sketch fills much of a cube whose side is its radius of gyration."""
    spacing, axes = sketch.cells.spacing, np.array(sketch.inside.shape) > 1
    radius = np.linalg.norm(np.std(sketch.inside.nonzero(), axis=1) * spacing)
    return bool(
        sketch.inside.sum() > sketch.cells.options.plain.compactness * (radius / spacing[axes]).prod()
    )


def _standing(scan: Scan, sketch: Sketch, shading: Shading) -> Standing | None:
    """`None` if the object does not stand out enough for anything to be plainly its own."""
    image, shell, options = sketch.cells.image, sketch.shell, sketch.cells.options.plain
    clutter, most = map(round, np.quantile(shading(image[:, shell].T), options.clutter))
    if clutter > options.most_clutter or (most > options.compact_clutter and _is_compact(sketch)):
        return None
    top = max(OBJECT, np.quantile(shading(image[:, sketch.inside].T), 0.95))
    noise = _noise(scan, shading, sketch.cells.lattice.middles(shell)) / (OBJECT - clutter)
    blur = min(round_log(options.blur * noise, sketch.cells.options), options.most_blur) if noise else 0
    return Standing(shading, clutter, min(255, round(top + options.headroom)), blur)


def plainly_joined(
    sketch: Sketch, standing: Standing | None, others: np.ndarray, finder: BranchFinder
) -> Branches:
    """The term for what looks like nothing but the object, and is joined to it."""
    return finder.find(sketch, standing, others) if standing else NO_BRANCHES


def plainly_other(scan: Scan, sketch: Sketch, shading: Shading, marked: np.ndarray) -> float:
    """The term against what is plainly not the object: the shade below which that lies."""
    options = sketch.cells.options.plain
    low, high = np.quantile(shading(marked), [0.25, 0.75])
    # A few clicks show no spread, so the noise sets a floor.
    spread = max(high - low, 2**0.5 * _noise(scan, shading, sketch.cells.lattice.middles(sketch.inside)))
    return float(min(low - options.other_spreads * spread, options.other_shade))


@dataclass(frozen=True, eq=False)
class PlainEvidence:
    """A `sketch`, its `branches`, and the shade `other` below which a voxel is plainly not the object's.

    An object that stands out and `is_slender` is all outline, so its sketch says little of how wide it is.
    """

    sketch: Sketch
    branches: Branches = NO_BRANCHES
    shading: Shading | None = None
    other: float = -np.inf
    is_slender: bool = False

    @classmethod
    def of(
        cls, scan: Scan, sketch: Sketch, own: np.ndarray, others: np.ndarray, finder: BranchFinder
    ) -> "PlainEvidence":
        """`own` and `others` (n, 3) are the voxels that this object and all other labels mark."""
        marked = scan.colours(own)
        if not sketch.shell.any() or not (shading := _shading(sketch, marked)):
            return cls(sketch)
        standing = None if sketch.outline else _standing(scan, sketch, shading)
        branches, other = (
            plainly_joined(sketch, standing, others, finder),
            plainly_other(scan, sketch, shading, marked),
        )
        return cls(sketch, branches, shading, other, bool(standing) and not _is_compact(sketch))

    @property
    def boxes(self) -> list[Box]:
        """Around the sketch, and around the branches and their neighbours."""
        voxels, box = self.branches[0], self.sketch.cells.lattice.box
        if not len(voxels):
            return [box]
        return [box, tuple(map(slice, voxels.min(axis=0).tolist(), (voxels.max(axis=0) + 1).tolist()))]


class PlainPrior(SketchPrior):
    """A sketch as plain evidence overrules it, read at the voxels of `box`.

    `areas` are the edges' costs. Whole evidence outweighs half the outline of a lone voxel.
    """

    def __init__(self, evidence: PlainEvidence, box: Box, areas: np.ndarray) -> None:
        super().__init__(evidence.sketch, box)
        voxels, self._scores = evidence.branches
        self._corner = np.array([part.start for part in box])
        self._branches = np.ravel_multi_index((voxels - self._corner).T, box_shape(box))
        self._evidence, self._weight = evidence, 1 + areas.sum() * (1 + self._options.edge_floor)

    @property
    def undecided_voxels(self) -> int:
        return super().undecided_voxels + len(self._branches)

    def reopen(self, labels: np.ndarray, image: np.ndarray, value: int, free: int) -> None:
        """Mark as `free` the voxels that the sketches decided against the evidence."""
        flat, shading = labels.reshape(-1), self._evidence.shading
        flat[self._branches[flat[self._branches] == 0]] = free

        def open_cavities(start: int, stop: int) -> None:
            for section, colours in zip(labels[start:stop], image[start:stop], strict=True):
                if shading and (inside := section == value).any():
                    section[inside & (shading(colours) < self._evidence.other)] = free

        map_ranges(open_cavities, len(labels))

    def score(self, voxels: np.ndarray, image: np.ndarray, terms: np.ndarray) -> None:
        super().score(voxels, image, terms)
        scores, shading = terms[0], self._evidence.shading
        sketch, corner = self._evidence.sketch, self._corner
        if outline := sketch.outline:
            at = np.unravel_index(voxels, image.shape[:3])
            levels = sketch.cells.lattice.at(outline.levels, tuple(map(np.add, at, corner)), np.nan)
            plain = np.clip((outline.shading(image[at]) - levels) / outline.softness, -1, 1)
            np.copyto(scores, self._weight * plain, where=np.isfinite(levels))
        if shading and len(voxels):
            shades, options = (
                shading(image.reshape(-1, image.shape[3]).take(voxels, axis=0)),
                self._options.plain,
            )
            if self._evidence.is_slender:
                above = (shades - options.halfway) / options.halfway_softness
                scores += options.halfway_weight * np.clip(above, -1, 1)
            is_other = shades < self._evidence.other
            scores[is_other] = np.minimum(scores[is_other], -self._weight)
            places = np.searchsorted(voxels, self._branches).clip(max=len(voxels) - 1)
            is_free = voxels[places] == self._branches
            np.maximum.at(scores, places[is_free], self._weight * self._scores[is_free])

    def drop_islands(self, labels: np.ndarray, value: int, marked: np.ndarray) -> None:
        """Clear the ends of branches, and crumbs of bone, that are parted from the seeds `marked` (n, 3)."""
        sketch = self._evidence.sketch
        if sketch.unmarked is not None:
            marked = np.r_[marked, sketch.cells.lattice.middles(sketch.unmarked) - self._corner]
        if (len(self._branches) or sketch.outline) and (box := bounding_box(labels == value)):
            found, marked = labels[box] == value, marked[labels[*marked.T] == value]
            labels[box][found & ~touching(found, marked - [part.start for part in box])] = 0
