"""Segmentation of a volume from seeds: a coarse sketch of each object, then one cut near the outlines."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut import HEAVIEST_EDGE, PottsCut
from volseg.energy.inputs import image_of, placed
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.energy.result import Result
from volseg.errors import TooLargeError
from volseg.grid import Box, box_shape
from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.seeds import Seeds
from volseg.segment.band import Band
from volseg.segment.guide import Guide
from volseg.segment.memo import Memo
from volseg.segment.scan import Scan
from volseg.segment.sketch import Sketch
from volseg.segment.sketcher import Sketcher
from volseg.segment.suggestions import suggest
from volseg.segment.tuning import Tuning
from volseg.volume import LabelMap

MAX_OBJECTS = 250
Segmentation = Result

_DEFAULT_CONNECTIVITY = 18  # As accurate as 26 on the benchmark, and faster.


def _around(sketches: list[Sketch]) -> Box:
    by_axis = zip(*(sketch.cells.lattice.box for sketch in sketches), strict=True)
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts)) for parts in by_axis
    )


class Segmenter:
    """Segments one image again after each edit of the seeds, reusing the work that the edit leaves valid.

    The options are those of `segment_volume`. A result depends on the seeds given, never on earlier ones.
    """

    def __init__(
        self,
        volume: Any,
        *,
        spacing: ArrayLike | None = None,
        connectivity: int | None = None,
        solver: str = "grid",
        within: Any = None,
        tuning: Tuning | None = None,
    ) -> None:
        self._image = image_of(volume, spacing, within)
        self._grid = self._image.grid
        mask = None if within is None else placed(LabelMap, within, self._grid).array != 0
        self._scan = Scan(self._image, mask)
        connectivity = _DEFAULT_CONNECTIVITY if connectivity is None else connectivity
        self._offsets = neighbour_offsets(connectivity, self._scan.grid.shape)
        self._solver, self._tuning = solver, tuning or Tuning()
        # Over the whole scan, so that its flow outlasts a change of the box.
        self._potts = PottsCut(self._scan.grid.shape, self._offsets, solver)
        self._sketchers: dict[int, Sketcher] = {}
        self._memo = Memo()

    def update(self, seeds: Any) -> Result:
        """The segmentation for `seeds`, which hold all the current strokes."""
        seeds = placed(Seeds, seeds, self._grid)
        with stage("sketch"):
            indices, values = self._scan.marks(seeds)
            present = np.unique(values).tolist()
            if len(present) > MAX_OBJECTS + 1:
                raise TooLargeError(
                    f"The seeds mark {len(present) - 1} objects, and the limit is {MAX_OBJECTS}. "
                    "Check that this is a seed file and not a scan, or segment the objects in groups."
                )
            background, reason = seeds.choose_background(self._image)
            self._scan.require_allowed(indices[values != background])
            sketches = self._sketch_objects(indices, values, background)
        with stage("cut"):
            labels, energy_parts = self._cut(sketches, indices, values, background)
        suggestions = partial(suggest, sketches.values(), self._scan.grid, self._grid)
        named = seeds.as_labels(labels, self._grid, sketches)
        return Result(
            named, energy_parts, background=background, background_reason=reason, suggester=suggestions
        )

    def _sketch_objects(self, indices: np.ndarray, values: np.ndarray, background: int) -> dict[int, Sketch]:
        objects = [value for value in np.unique(values).tolist() if value != background]
        self._sketchers = {
            value: self._sketchers.get(value) or Sketcher(self._scan, self._tuning, self._solver)
            for value in objects
        }

        def sketch(value: int) -> Sketch:
            own, behind = values == value, values == background
            marks = indices[own], indices[~own & ~behind], indices[behind]
            return self._sketchers[value].sketch(*marks, len(objects))

        return dict(zip(objects, map_threads(sketch, objects), strict=True))

    def _cut(
        self, sketches: dict[int, Sketch], indices: np.ndarray, values: np.ndarray, background: int
    ) -> tuple[np.ndarray, dict[str, float]]:
        box = _around(list(sketches.values()))
        made = map_threads(
            lambda sketch: Guide(sketch, box, self._tuning.local_appearance), sketches.values()
        )
        guides = dict(zip(sketches, made, strict=True))
        self._require_room(made, box, values.itemsize)
        crop = self._memo.call("crop", self._scan.crop, box)
        # The background's own value is not in the result, so until the cut it can mark the undecided voxels.
        labels, free = np.zeros(crop.image.shape[:3], values.dtype), background
        for value, guide in guides.items():
            guide.claim(labels, value, free)
        if crop.barred is not None:
            labels[crop.barred] = 0
        local = indices - [part.start for part in box]
        in_box = ((local >= 0) & (local < labels.shape)).all(axis=1)
        labels[tuple(local[in_box].T)] = np.where(values == background, 0, values)[in_box]

        cell_size = min(sketch.cells.spacing.min() for sketch in sketches.values())
        areas = self._tuning.smoothness * cell_size * edge_areas(self._offsets, self._scan.spacing)
        band = Band.build(crop.image, labels, free, guides, self._offsets, areas)
        places = self._scan.flat_indices(band.voxels, box)
        energy_parts = band.settle(labels, list(guides), self._potts, places)
        return self._scan.stored(labels, box), energy_parts

    def _require_room(self, guides: list[Guide], box: Box, label_bytes: int) -> None:
        """Refuse, before any work at full resolution, a job whose whole would not fit in memory."""
        free = sum(guide.undecided_voxels for guide in guides)
        in_box = math.prod(box_shape(box))
        arrays = in_box * label_bytes + free * Band.bytes_per_voxel(len(guides), len(self._offsets))
        if not self._memo.holds("crop", box):
            arrays += self._scan.crop_bytes(box)
        self._potts.require_room(free, len(guides) + 1, HEAVIEST_EDGE, arrays)


def segment_volume(
    volume: Any,
    seeds: Any,
    *,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    solver: str = "grid",
    within: Any = None,
) -> Result:
    """Label the objects that `seeds` mark.

    `volume`, `seeds` and `within` may be volseg's own values, SimpleITK images or arrays.

    - `spacing`: the voxel size of a plain array, in its axis order.
    - `connectivity`: 6, 18 or 26 neighbours (4 or 8 in a picture). The default is 18 (8).
    - `solver`: "grid", or "pymaxflow", which gives the same labels more slowly.
    - `within`: a mask outside which everything is background.
    """
    image = image_of(volume, spacing, seeds, within)
    return Segmenter(image, connectivity=connectivity, solver=solver, within=within).update(seeds)
