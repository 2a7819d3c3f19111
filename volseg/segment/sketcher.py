"""Chooses the box and lattice for one object's sketch, and widens them until the object fits."""

from collections.abc import Callable

import numpy as np

from volseg.grid import Box, box_shape
from volseg.segment.bones import Bone
from volseg.segment.intensity import find_window
from volseg.segment.lattice import Cells, Lattice
from volseg.segment.memo import Memo, round_log
from volseg.segment.options import SegmentOptions
from volseg.segment.scan import Marks, Scan
from volseg.segment.sketch import Sketch, SketchEnergy
from volseg.segment.strokes import Strokes

_OWN_SAMPLES, _OTHER_SAMPLES = 200, 4000


def _clearance(own: np.ndarray, others: np.ndarray) -> float:
    """The median distance from a point of `own` to the nearest of `others`."""
    own, others = own[:: len(own) // _OWN_SAMPLES + 1], others[:: len(others) // _OTHER_SAMPLES + 1]
    squares = sum(np.subtract.outer(here, there) ** 2 for here, there in zip(own.T, others.T, strict=True))
    return float(np.median(np.sqrt(np.min(squares, axis=1))))


def widened(box: Box, inside: np.ndarray, shape: tuple[int, ...]) -> Box:
    """`box`, made half as long again past each face that `inside` comes to, within a scan of `shape`."""
    parts = []
    for axis, (part, size) in enumerate(zip(box, shape, strict=True)):
        layers, extra = np.moveaxis(inside, axis, 0), (part.stop - part.start + 1) // 2
        start, stop = part.start - extra * layers[:2].any(), part.stop + extra * layers[-2:].any()
        parts.append(slice(max(0, int(start)), min(size, int(stop))))
    return tuple(parts)


class Sketcher:
    """Sketches one object again and again, reusing what the change of seeds leaves valid."""

    def __init__(self, scan: Scan, options: SegmentOptions, solver: str) -> None:
        self._scan, self._options, self._solver = scan, options, solver
        self._memo = Memo()

    def sketch(self, marks: Marks, value: int, objects: list[int], background: int) -> Sketch:
        """The sketch of the object `value`, which is one of the `objects`."""
        spacing, options = self._scan.spacing, self._options
        kinds = [value], [other for other in objects if other != value], [background]
        own, *others = listed = [marks.of(*values) for values in kinds]
        clearance = _clearance(own * spacing, np.concatenate(others) * spacing)
        clearance = round_log(clearance, options, spacing.min())
        radius = max(np.sqrt((own * spacing).var(axis=0).sum()), clearance * options.least_radius)
        size = round_log(np.sqrt(clearance * radius), options, spacing.min())
        margin = np.ceil((options.margin_clearances * clearance + options.margin_sizes * size) / spacing)
        box = self._box(own.min(axis=0) - margin, own.max(axis=0) + 1 + margin)
        most_cells = max(options.cells, options.most_cells // len(objects))

        def strokes_on(cells: Cells) -> list[Strokes]:
            masks = [cells.lattice.mask_of(indices) for indices in listed]
            if marks.filled is not None:  # A cell on no region's rim is marked throughout, or not at all.
                middles = cells.lattice.sample(marks.filled) * ~cells.excluded
                masks = [mask | np.isin(middles, values) for mask, values in zip(masks, kinds, strict=True)]
            masks[1:] = [mask & ~masks[0] for mask in masks[1:]]
            return [Strokes(mask, cells.spacing / size, options) for mask in masks]

        def as_anything(box: Box) -> Sketch:
            cells = self._memo.call("cells", self._cells, self._lattice(box, clearance, most_cells))
            own, other_objects, background = strokes_on(cells)
            window = find_window(cells.image, own, background | other_objects)
            energy = self._memo.call("energy", SketchEnergy, cells, window, size, options, self._solver)
            return energy.minimise(own, other_objects, background)

        first = self._fitted(as_anything, box)
        if not (bone := Bone.of(first)):
            return first

        def as_bone(box: Box) -> Sketch:
            lattice = Lattice.within_budget(box, spacing, most_cells, options.steps_per_octave)
            cells = self._memo.call("bone's cells", self._cells, lattice)
            own, other_objects, background = strokes_on(cells)
            return bone.sketch(cells, own, background | other_objects, self._solver) or first

        return self._fitted(as_bone, box)

    def _fitted(self, sketch_in: Callable[[Box], Sketch], box: Box) -> Sketch:
        """The sketch in `box`, which is widened until it fits."""
        shape = self._scan.grid.shape
        while True:
            sketch = sketch_in(box)
            wider = widened(box, sketch.inside, shape)
            if sketch.unmarked is not None:  # The rest of a skeleton may lie anywhere.
                wider = tuple(slice(0, size) for size in shape)
            if wider == box or sketch.cells.lattice.box != box:
                return sketch
            box = wider

    def _lattice(self, box: Box, clearance: float, most_cells: int) -> Lattice:
        spacing, options = self._scan.spacing, self._options
        factors = np.maximum(1, clearance / options.cells_per_clearance / spacing)
        wanted = min(int(np.ceil(box_shape(box) / factors).prod()), most_cells)
        return Lattice.within_budget(box, spacing, max(options.cells, wanted), options.steps_per_octave)

    def _box(self, low: np.ndarray, high: np.ndarray) -> Box:
        # Rounded outward, so that a stroke near the object's end seldom moves the box.
        step = 2 ** np.floor(np.log2(np.maximum((high - low) / 16, 1)))
        low, high = np.floor(low / step) * step, np.ceil(high / step) * step
        limits = zip(low, high, self._scan.grid.shape, strict=True)
        return tuple(slice(max(0, int(start)), min(size, int(stop))) for start, stop, size in limits)

    def _cells(self, lattice: Lattice) -> Cells:
        image, outside = self._scan.crop(lattice.box)
        excluded = np.zeros(lattice.shape, bool)
        if outside is not None:
            excluded = lattice.average(~outside[..., None])[0] == 0
        spacing = self._scan.spacing * lattice.factors
        return Cells(lattice, lattice.average(image), excluded, spacing, self._options)
