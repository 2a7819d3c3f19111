"""An object with a cortex is sketched again, as a bone: whole, and only as far as its joints."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volseg.energy.enclosure import enclosure
from volseg.memory import require_memory
from volseg.segment.joints import Joints
from volseg.segment.lattice import Cells
from volseg.segment.options import BoneOptions
from volseg.segment.pieces import touching
from volseg.segment.shades import NEXT, OBJECT, SURROUNDINGS, Shading, bulk, extreme
from volseg.segment.sketch import Outline, Sketch
from volseg.segment.strokes import TOUCHING, Strokes

_BYTES_PER_CELL = 200
_RAYS = 12
_THINNEST = 3  # Cells. Nothing encloses anything in a picture.


def _membranes(density: np.ndarray, solid: np.ndarray, steps: np.ndarray, options: BoneOptions) -> np.ndarray:
    """Cortex too thin for the scan: faint ridges that span a hole in `solid`, which lies all round them."""
    smooth = np.clip(density, 0, options.clear)
    smooth = ndimage.gaussian_filter(smooth, options.membrane_blur * steps.min() / steps, truncate=2)
    found = smooth - bulk(smooth, NEXT) > options.membrane_rise
    found &= extreme(solid, np.ceil(options.membrane_reach / steps).astype(int), np.maximum)
    found &= ndimage.uniform_filter(solid.astype(np.float32), 5) < options.membrane_crowding
    padded, units, places = np.pad(smooth, 1, mode="edge"), np.eye(3, dtype=int), np.argwhere(found)

    def bend(step: np.ndarray) -> np.ndarray:
        return padded[*(places + 1 + step).T] + padded[*(places + 1 - step).T] - 2 * smooth[found]

    hessians = [[bend(a) if a @ b else (bend(a + b) - bend(a - b)) / 4 for a in units] for b in units]
    planes = np.linalg.eigh(np.transpose(hessians) / np.outer(steps, steps))[1][..., 1:]
    angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)
    rays = np.moveaxis(planes @ [np.cos(angles), np.sin(angles)], 1, 2) / steps
    beside = ndimage.binary_dilation(solid)
    rim, hits = np.pad(beside, 1), np.zeros(rays.shape[:2], bool)
    for length in np.arange(options.membrane_reach, 0, -2 * steps.min()):
        ends = np.rint(places[:, None] + 1 + length * rays).astype(int)
        hits |= rim.take(np.ravel_multi_index(np.moveaxis(ends, 2, 0), rim.shape, mode="clip"))
    found[found] = hits.mean(axis=1) >= options.membrane_rim
    return touching(found, found & ~beside)


def _marks_several(bone: np.ndarray, own: np.ndarray, axis: int, options: BoneOptions) -> bool:
    """Whether the slice across `axis` that is drawn on most has many strokes, and not all on one piece."""
    drawn = np.moveaxis(own, axis, 0).sum(axis=(1, 2)).argmax()
    strokes, pieces = (ndimage.label(mask.take(drawn, axis), TOUCHING[0])[0] for mask in (own, bone))
    return bool(strokes.max() >= options.several and np.ptp(pieces[strokes > 0]))


def _skeleton(
    density: np.ndarray, bone: np.ndarray, own: Strokes, others: np.ndarray, options: BoneOptions
) -> np.ndarray | None:
    """If the strokes mean all the bones, the others: those that touch `bone`, or may do so out of view."""
    if not any(_marks_several(bone, own.mask, axis, options) for axis in range(3)):
        return None
    rest = (density > options.clear) & ~bone
    pieces, count = ndimage.label(rest, TOUCHING)
    if not count:
        return rest
    piece = pieces[rest] - 1

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(piece, values[rest]) / np.bincount(piece)

    ends = np.array([[(part.start, part.stop) for part in box] for box in ndimage.find_objects(pieces)])
    starts, stops = np.moveaxis(ends, 2, 0)
    is_long = np.linalg.norm((stops - starts) * own.steps, axis=1) > options.long
    leaves = ((starts == 0) | (stops == bone.shape)).any(axis=1)
    is_joined = (is_long & leaves) | (mean(extreme(bone, NEXT, np.maximum)) > 0)
    peaks, beside = mean(extreme(density, NEXT, np.maximum)), mean(bulk(density, NEXT))
    # A vessel with plaques stands out less, and a head holder lies in air.
    rest[rest] = (is_joined & (peaks - beside > options.unmarked_cortex) & (beside > options.air))[piece]
    is_surely = ndimage.binary_erosion(rest) | (rest & (density > options.dense))  # Not just beside a stroke.
    is_denied = (is_surely & others).any() or rest.sum() > bone.sum()
    return None if is_denied else rest & ~others


@dataclass(frozen=True, eq=False)
class Bone:
    """A `first` sketch whose rim is far brighter than its inside. Soft tissue ends at the shade `tissue`."""

    first: Sketch
    shading: Shading
    tissue: float

    @classmethod
    def of(cls, first: Sketch) -> "Bone | None":
        """`None` unless the sketch has a cortex."""
        cells, inside, shell, options = first.cells, first.inside, first.shell, first.cells.options
        if min(inside.shape) < _THINNEST or not shell.any():
            return None
        if not (shading := Shading.between(*first.colours, cells)):
            return None
        shades = shading(np.moveaxis(cells.image, 0, -1))
        clutter = options.plain.clutter[0]
        rim = extreme(shades, NEXT, np.maximum)[inside & ~extreme(inside, NEXT, np.minimum)]
        if not rim.size or np.median(rim) < options.bone.cortex:
            return None
        depths = ndimage.distance_transform_edt(inside, cells.spacing)[inside]
        core = np.median(shades[inside][depths >= np.quantile(depths, 0.9)])
        soft = shades[shell & (shades < (SURROUNDINGS + OBJECT) / 2)]
        low, high = options.bone.core
        if not low < core < high or np.quantile(shades[shell], clutter) > options.plain.most_clutter:
            return None
        return cls(first, shading, float(np.quantile(soft, clutter))) if soft.size else None

    def sketch(self, cells: Cells, own: Strokes, others: Strokes, solver: str) -> Sketch | None:
        """The bone on a finer lattice. `None` if its strokes lie neither on cortex nor within it."""
        require_memory(_BYTES_PER_CELL * own.mask.size, "Sketching a bone", "Segment fewer objects at once.")
        options, steps, barred = cells.options.bone, own.steps, (others.mask | cells.excluded) & ~own.mask
        first = cells.lattice.read(self.first.inside, self.first.cells.lattice)
        shades = self.shading(np.moveaxis(cells.image, 0, -1))
        near = shades[extreme(first, 2 * NEXT, np.maximum) & (shades > OBJECT)]
        if not near.size or min(first.shape) < _THINNEST:
            return None
        span = float(np.quantile(near, options.cortex_share)) - self.tissue
        density = np.minimum((shades - self.tissue) / span, options.densest) * ~cells.excluded
        bright, clear = density > options.faint, density > options.clear
        mask = bright | (enclosure(clear, steps, options.marrow_reach) > options.marrow)
        if mask[own.mask].mean() < options.explained:
            return None
        mask = touching(mask & ~cells.excluded | own.mask, own.mask)
        kept = Joints(density, mask, steps, options, solver).bone(own.mask, others.mask)
        refused = mask & ~kept

        solid = kept & (clear | (first & bright)) | own.mask
        near_neighbours = extreme(bulk(refused, NEXT), 3 * NEXT, np.maximum)
        thin = _membranes(density, solid, steps, options) & ~near_neighbours
        thin = ndimage.binary_dilation(thin) & ~barred  # Or it would be full of pinholes.
        is_dark = density < min(np.quantile(density[own.mask], options.dark), options.faint)
        needed = np.select([is_dark, first], [options.dark_marrow, options.sketched_marrow], options.marrow)
        enclosed = enclosure(solid | thin, steps, options.marrow_reach) * (~barred & (kept | ~bright))
        inside = solid | thin | (enclosed > needed)
        inside |= ndimage.binary_fill_holes(inside) & (enclosed > options.sketched_marrow)
        inside = touching(inside, own.mask)
        if (unmarked := _skeleton(density, inside, own, others.mask, options)) is not None:
            inside |= unmarked | touching(refused & first & bright & ~barred | inside, own.mask)

        # Marrow and what lies deep keep the sketch's word. Elsewhere each voxel's own density decides.
        is_deep = ndimage.binary_erosion(inside, border_value=1) | (inside & ~bright)
        is_near = inside | (extreme(inside, NEXT, np.maximum) & ~refused)
        levels = np.select([inside & thin, is_near & ~is_deep], [-1, options.outline], np.nan)
        outline = Outline(
            self.shading, (self.tissue + span * levels).astype(np.float32), span * options.softness
        )
        # Only at its joints is a bone in doubt.
        preference = np.where(inside, 1, -1) * ~extreme(refused & ~inside, NEXT, np.maximum)
        apart = np.zeros(inside.shape, np.float32)
        return Sketch(cells, own | others, inside, preference.astype(np.float32), apart, outline, unmarked)
