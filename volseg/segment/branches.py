"""What looks like nothing but an object and is joined to its sketch, however thin and far."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.grid import Box, box_shape
from volseg.memory import require_memory
from volseg.segment.flood import BARRED, OWN, RIVAL, flood
from volseg.segment.memo import Memo
from volseg.segment.options import PlainOptions
from volseg.segment.scan import Scan
from volseg.segment.shades import NEXT, OBJECT, SURROUNDINGS, Shading, bulk, extreme
from volseg.segment.sketch import Sketch
from volseg.segment.sketcher import widened
from volseg.segment.strokes import TOUCHING

# Voxels (n, 3) of the scan, and from 0 to 1 how plainly each is the object's.
Branches = tuple[np.ndarray, np.ndarray]
NO_BRANCHES: Branches = np.zeros((0, 3), int), np.zeros(0, np.float32)

_BYTES_PER_VOXEL = 12
_SPARSE = np.s_[::2, ::2, ::2]


@dataclass(frozen=True)
class Standing:
    """How an object stands out. Most of its surroundings are below the shade `clutter`, and all of it is
    below `ceiling`. `blur` is the variance, in voxels, that tames the noise.
    """

    shading: Shading
    clutter: int
    ceiling: int
    blur: float


class _Search:
    """One search, in a box. Arrays are (z, y, x); `body` is the sketch, and `others` index other strokes."""

    def __init__(
        self,
        shades: np.ndarray,
        body: np.ndarray,
        others: tuple[np.ndarray, ...],
        standing: Standing,
        widths: np.ndarray,
        options: PlainOptions,
    ) -> None:
        self.shades, self.branch_bulk, self.tissue_bulk = shades
        self.body, self.others, self.widths, self.options = body, others, widths, options
        self.volume, self.span = np.count_nonzero(body), OBJECT - standing.clutter
        self.floor = standing.clutter + int(options.floor * self.span)
        self.sure = standing.clutter + int(options.sure * self.span)
        self.flat, self.rise = int(options.flat * self.span), int(options.rise * self.span)
        self.too_bright = self._too_bright(standing.ceiling)
        seen = tuple(along[~self.too_bright[others]] for along in others)
        self.marked_doubt = self._marked_doubt(standing.clutter, seen)
        self.doubt = max(self.marked_doubt, self._unmarked_doubt(standing.ceiling))
        self.is_alone = self.marked_doubt <= options.clean and not (self.shades[seen] > self.sure).any()

    def _too_bright(self, ceiling: int) -> np.ndarray:
        """What is above `ceiling`, with its edge, which passes through the object's shade on its way down."""
        bright = extreme((self.shades > ceiling) & ~self.body, NEXT, np.maximum)
        if bright.any():
            bright |= extreme(bright, 2 * NEXT, np.maximum) & (self.shades - self.branch_bulk < self.rise)
        return bright

    def _marked_doubt(self, clutter: int, others: tuple[np.ndarray, ...]) -> int:
        """The highest shade that the surroundings and the other strokes show something else to have."""
        doubt = min(int(SURROUNDINGS + self.options.clutter_reach * (clutter - SURROUNDINGS)), self.sure)
        if others[0].size:
            usual = np.quantile(self.shades[others], self.options.marked_share)
            doubt = max(doubt, int(max(usual, self.branch_bulk[others].max())) + self.flat)
        return min(doubt, 255)

    def _unmarked_doubt(self, ceiling: int) -> int:
        """The same for the scan's unmarked tissue: what is thick and even, and not the sketch."""
        tissue = self.tissue_bulk[_SPARSE]
        is_even = np.maximum(extreme(tissue, NEXT, np.maximum), self.shades[_SPARSE]) - tissue < self.flat
        counts = np.bincount(tissue[is_even & ~self.body[_SPARSE]], minlength=256)[:ceiling]
        brighter = np.cumsum(counts[::-1]) * (self.body.size / tissue.size)
        top = int(np.count_nonzero(brighter > self.options.tissue_volume * self.volume))
        return min(self.sure, top + self.flat)

    def joined(self, excluded: np.ndarray | None) -> np.ndarray:
        """Who owns each voxel. Behind a pass below the doubt, what is thick or brighter is something else."""
        thick = np.minimum(self.branch_bulk, 255 - self.flat) + self.flat
        brighter = np.maximum(self.shades, self.rise) - self.rise
        claims = np.minimum(np.maximum(thick, brighter), self.doubt) * ~self.body
        levels = self.shades * (self.shades > self.floor)
        np.minimum(levels, OBJECT, out=levels, where=self.body)
        owners = self.too_bright * np.uint8(BARRED)
        owners[self.body & (self.shades > self.sure)] = OWN
        if excluded is not None:
            owners[excluded] = BARRED
        owners[self.others] = RIVAL
        return flood(levels, claims, owners, self.options.claim_reach)

    def branches(self, owners: np.ndarray) -> Branches:
        """The evidence in and beside the pieces that count, of those that the object owns past its sketch."""
        owned, rim = (owners == OWN) & (self.shades > self.floor), _radii(self.options.rim, self.widths)
        beyond = owned & ~extreme(self.body, rim, np.maximum)
        if not beyond.any():
            return NO_BRANCHES
        peaks = extreme(self.shades * owned, rim, np.maximum)
        beyond[beyond] = self._counts(beyond, peaks[beyond])
        kept = extreme(extreme(beyond, rim + 1, np.maximum) & owned, NEXT, np.maximum)
        at = np.unravel_index(np.flatnonzero(kept & (owners <= OWN)), kept.shape)
        scores = (self.shades[at] - self._outline(at, peaks[at])) / (self.options.softness * self.span)
        return np.column_stack(at)[scores > 0], np.minimum(scores[scores > 0], 1).astype(np.float32)

    def _counts(self, beyond: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """For each voxel of `beyond`, whether its piece is slender or far above doubt, and not too large."""
        pieces, _ = ndimage.label(beyond, TOUCHING)
        piece, axes = pieces[beyond] - 1, np.count_nonzero(np.array(beyond.shape) > 1)
        volumes = np.bincount(piece)
        lengths = np.linalg.norm(
            [box_shape(box) for box in ndimage.find_objects(pieces)] / self.widths, axis=1
        )
        is_slender = (lengths / self.options.slenderness ** (1 / 3)) ** axes > volumes / self.widths.prod()
        is_plain = np.bincount(piece, peaks) / volumes > self.marked_doubt + self.options.margin
        return ((is_slender | is_plain) & ((volumes < self.volume) | self.is_alone))[piece]

    def _outline(self, at: tuple[np.ndarray, ...], peaks: np.ndarray) -> np.ndarray:
        """The shade at which a branch ends, for the voxels `at`, near which it rises to `peaks`."""
        options = self.options
        base = np.where(self.branch_bulk[at] > self.floor, self.tissue_bulk[at], self.branch_bulk[at])
        outline = (1 - options.outline) * base + options.outline * np.minimum(peaks, OBJECT)
        doubt = min(max(self.doubt, self.floor), self.sure)
        least = SURROUNDINGS + options.least_outline * (doubt - SURROUNDINGS)
        return np.maximum(
            outline, np.minimum(least, np.maximum(peaks - options.crest * self.span, self.floor))
        )


def _radii(radius: float, widths: np.ndarray) -> np.ndarray:
    return np.maximum(1, np.rint(radius * widths)).astype(int)


class BranchFinder:
    """Finds one object's branches again and again, in a box that widens until they fit."""

    def __init__(self, scan: Scan) -> None:
        self._scan, self._widths, self._memo = scan, scan.spacing.min() / scan.spacing, Memo()

    def find(self, sketch: Sketch, standing: Standing, others: np.ndarray) -> Branches:
        """`others` (n, 3) are the voxels that other labels mark."""
        lattice, options = sketch.cells.lattice, sketch.cells.options.plain
        box, inside, turn = lattice.box, lattice.enlarged(sketch.inside), 0
        while True:
            shades, excluded = self._memo.call(
                f"shades {turn}", self._shades, box, standing.shading, standing.blur, options
            )
            corner, shape = np.array([part.start for part in box]), np.array(shades.shape[1:])
            before = lattice.corner - corner
            body = np.pad(inside, np.column_stack([before, shape - before - inside.shape]))
            marked = tuple((others - corner)[((others >= corner) & (others < corner + shape)).all(axis=1)].T)
            search = _Search(shades, body, marked, standing, self._widths, options)
            owners = search.joined(excluded)
            if (wider := widened(box, owners == OWN, self._scan.grid.shape)) == box:
                voxels, scores = search.branches(owners)
                return voxels + corner, scores
            box, turn = wider, turn + 1

    def _shades(
        self, box: Box, shading: Shading, blur: float, options: PlainOptions
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The shades and their two bulks (3, z, y, x), and the voxels that no object may take."""
        needed = _BYTES_PER_VOXEL * math.prod(box_shape(box))
        require_memory(needed, "Following thin parts", "Crop the scan around the object.")
        image, excluded = self._scan.crop(box)
        shades = shading.of_image(image, blur * self._widths**2)
        bulks = (
            bulk(shades, _radii(r, self._widths)) for r in (options.branch_radius, options.tissue_radius)
        )
        return np.stack([shades, *bulks]), excluded
