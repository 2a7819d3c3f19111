"""What looks like nothing but an object and is joined to its sketch, however thin and far."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.grid import Box, box_shape
from volseg.memory import require_memory
from volseg.segment.flood import BARRED, OWN, RIVAL, flood
from volseg.segment.memo import Memo
from volseg.segment.options import PlainOptions
from volseg.segment.scan import Scan
from volseg.segment.shades import OBJECT, SURROUNDINGS, Shading, bulk, extreme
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
    """One search, in a box. Arrays are (z, y, x); `body` is the sketch."""

    def __init__(
        self,
        shades: np.ndarray,
        body: np.ndarray,
        standing: Standing,
        widths: np.ndarray,
        options: PlainOptions,
    ) -> None:
        self.shades, self.branch_bulk, self.tissue_bulk = shades
        self.body, self.standing, self.widths, self.options = body, standing, widths, options
        self.volume, self.span = np.count_nonzero(body), OBJECT - standing.clutter
        self.floor, self.sure = (
            standing.clutter + self.spans(part) for part in (options.floor, options.sure)
        )

    def spans(self, count: float) -> int:
        return int(count * self.span)

    def marked_doubt(self, others: tuple[np.ndarray, ...]) -> int:
        """The highest shade that the surroundings and the other strokes show something else to have."""
        clutter_top = SURROUNDINGS + self.options.clutter_reach * (self.standing.clutter - SURROUNDINGS)
        doubt, marked = min(int(clutter_top), self.sure), self.shades[others]
        if (seen := marked <= self.standing.ceiling).any():
            top = max(
                np.quantile(marked[seen], self.options.marked_share), self.branch_bulk[others][seen].max()
            )
            doubt = max(doubt, int(top) + self.spans(self.options.flat))
        return min(doubt, 255)

    def unmarked_doubt(self) -> int:
        """The same for the scan's unmarked tissue: what is thick and even, and not the sketch."""
        tissue, flat = self.tissue_bulk[_SPARSE], self.spans(self.options.flat)
        is_even = (extreme(tissue, np.ones(3, int), np.maximum) - tissue < flat) & (
            self.shades[_SPARSE] - tissue < flat
        )
        counts = np.bincount(tissue[is_even & ~self.body[_SPARSE]], minlength=256)[: self.standing.ceiling]
        brighter = np.cumsum(counts[::-1]) * (self.body.size / tissue.size)
        return min(
            self.sure, int(np.count_nonzero(brighter > self.options.tissue_volume * self.volume)) + flat
        )

    def joined(self, others: tuple[np.ndarray, ...], excluded: np.ndarray | None, doubt: int) -> np.ndarray:
        """Who owns each voxel. Behind a pass below `doubt`, what is thick or brighter is something else."""
        shades, outside = self.shades, ~self.body
        flat, rise = self.spans(self.options.flat), self.spans(self.options.rise)
        claims = np.maximum(np.minimum(self.branch_bulk, 255 - flat) + flat, np.maximum(shades, rise) - rise)
        levels = shades * (shades > self.floor)
        np.minimum(levels, OBJECT, out=levels, where=self.body)
        # The edge of something brighter passes through the object's shade on its way down.
        bright = extreme((shades > self.standing.ceiling) & outside, np.ones(3, int), np.maximum)
        if bright.any():
            bright |= extreme(bright, np.full(3, 2), np.maximum) & (shades - self.branch_bulk < rise)
        owners = bright * np.uint8(BARRED)
        owners[self.body & (shades > self.sure)] = OWN
        if excluded is not None:
            owners[excluded] = BARRED
        owners[others] = RIVAL
        return flood(levels, np.minimum(claims, doubt) * outside, owners, self.options.claim_reach)

    def branches(self, owners: np.ndarray, doubt: int, any_doubt: int) -> Branches:
        """Of what the object owns beyond its sketch, the pieces that are slender or far above all `doubt`."""
        options, owned = self.options, (owners == OWN) & (self.shades > self.floor)
        rim = _radii(options.rim, self.widths)
        beyond = owned & ~extreme(self.body, rim, np.maximum)
        peaks = extreme(self.shades * owned, rim, np.maximum)
        pieces, _ = ndimage.label(beyond, TOUCHING)
        piece = pieces[beyond] - 1
        volumes = np.bincount(piece)
        extents = np.reshape([box_shape(box) for box in ndimage.find_objects(pieces)], (-1, 3))
        lengths = np.linalg.norm(extents / self.widths, axis=1)
        dimensions = np.count_nonzero(np.array(owned.shape) > 1)
        is_slender = (
            lengths**dimensions > options.slenderness ** (dimensions / 3) * volumes / self.widths.prod()
        )
        is_plain = np.bincount(piece, peaks[beyond]) > volumes * (doubt + options.margin)
        is_small = (volumes < self.volume) | (doubt <= options.clean)
        beyond[beyond] = ((is_slender | is_plain) & is_small)[piece]
        kept = extreme(extreme(beyond, rim + 1, np.maximum) & owned, np.ones(3, int), np.maximum)
        at = np.flatnonzero(kept & (owners <= OWN))
        at = np.unravel_index(at, kept.shape)
        base = np.where(self.branch_bulk[at] > self.floor, self.tissue_bulk[at], self.branch_bulk[at])
        outline = (1 - options.outline) * base + options.outline * np.minimum(peaks[at], OBJECT)
        least = SURROUNDINGS + options.least_outline * (
            np.clip(any_doubt, self.floor, self.sure) - SURROUNDINGS
        )
        crest = peaks[at] - options.crest * self.span
        outline = np.maximum(outline, np.minimum(least, np.maximum(crest, self.floor)))
        scores = np.minimum((self.shades[at] - outline) / (options.softness * self.span), 1)
        return np.column_stack(at)[scores > 0], scores[scores > 0].astype(np.float32)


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
            search = _Search(shades, body, standing, self._widths, options)
            doubt = search.marked_doubt(marked)
            any_doubt = max(doubt, search.unmarked_doubt())
            owners = search.joined(marked, excluded, any_doubt)
            if (wider := widened(box, owners == OWN, self._scan.grid.shape)) == box:
                voxels, scores = search.branches(owners, doubt, any_doubt)
                return voxels + corner, scores
            box, turn = wider, turn + 1

    def _shades(
        self, box: Box, shading: Shading, blur: float, options: PlainOptions
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The shades and their two bulks (3, z, y, x), and the voxels that no object may take."""
        needed = _BYTES_PER_VOXEL * np.prod(box_shape(box))
        require_memory(needed, "Following thin parts", "Crop the scan around the object.")
        image, excluded = self._scan.crop(box)
        shades = shading.of_image(image, blur * self._widths**2)
        bulks = (
            bulk(shades, _radii(r, self._widths)) for r in (options.branch_radius, options.tissue_radius)
        )
        return np.stack([shades, *bulks]), excluded
