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
from volseg.segment.branches import BranchFinder
from volseg.segment.corrections import Corrections
from volseg.segment.memo import Memo
from volseg.segment.options import SegmentOptions
from volseg.segment.plain import PlainEvidence, PlainPrior
from volseg.segment.scan import Marks, Scan
from volseg.segment.sketch import Sketch
from volseg.segment.sketcher import Sketcher
from volseg.segment.suggestions import suggest
from volseg.volume import LabelMap, Volume

MAX_OBJECTS = 250


def _around(boxes: list[Box]) -> Box:
    by_axis = zip(*boxes, strict=True)
    return tuple(slice(min(a.start for a in parts), max(a.stop for a in parts)) for parts in by_axis)


class Segmenter:
    """Segments one image again after each edit of the seeds, reusing the work that the edit leaves valid.

    A result depends on the seeds given, never on earlier ones.

    Parameters
    ----------
    volume : Volume, SimpleITK image or array
        The image. An array is (z, y, x) or (z, y, x, channel), or a picture: (y, x), or (y, x, channel) with
        up to 4 channels, unless the seeds have that very shape.
    spacing : float or sequence of float, optional
        The voxel size of a plain array in millimetres, in its axis order. The default is 1.
    connectivity : int, optional
        Neighbours in the final cut: 6, 18 or 26, or in a picture 4 or 8. The default is 18, or 8.
    solver : {"grid", "pymaxflow"}
        Both give the same labels; "grid" is faster.
    within : LabelMap, SimpleITK image or array, optional
        A mask, (z, y, x) or on any grid. Everything outside it is background.
    options : SegmentOptions, optional
        The algorithm's constants, for experiments. The defaults serve every scan.
    """

    def __init__(
        self,
        volume: Any,
        *,
        spacing: ArrayLike | None = None,
        connectivity: int | None = None,
        solver: str = "grid",
        within: Any = None,
        options: SegmentOptions | None = None,
    ) -> None:
        self._solver, self._options = solver, options or SegmentOptions()
        self._connectivity = self._options.connectivity if connectivity is None else connectivity
        self._given, self._spacing, self._within = volume, spacing, within
        self._prepare(image_of(volume, spacing, within))

    def _prepare(self, image: Volume) -> None:
        self._image, self._grid = image, image.grid
        mask = None if self._within is None else placed(LabelMap, self._within, self._grid).array != 0
        self._scan = Scan(image, mask)
        self._offsets = neighbour_offsets(self._connectivity, self._scan.grid.shape)
        # Over the whole scan, so that its flow outlasts a change of the box.
        self._potts = PottsCut(self._scan.grid.shape, self._offsets, self._solver)
        self._sketchers: dict[int, Sketcher] = {}
        self._finders: dict[int, BranchFinder] = {}
        self._memo, self._corrections = Memo(), Corrections(image, mask)

    def update(self, seeds: Any) -> Result:
        """Segment the image from all the current strokes.

        Parameters
        ----------
        seeds : Seeds, LabelMap, SimpleITK image or array
            Strokes on each object and on the background, 0 where unmarked. An array is (z, y, x) like the
            image; the others may be on any grid. `Seeds.choose_background` finds the background.

        Returns
        -------
        Result
            `labels` (z, y, x) on the image's grid, where objects keep their seeds' values and the background
            is 0; the energy's `region` and `boundary` parts; the `background`; and `suggest_strokes`.
        """
        if isinstance(self._given, np.ndarray):  # Only its seeds tell a narrow volume from a colour picture.
            image = image_of(self._given, self._spacing, seeds, self._within)
            if image.grid.shape != self._grid.shape:
                self._prepare(image)
        seeds = placed(Seeds, seeds, self._grid)
        if seeds.corrections:
            return self._corrections.apply(self.update, seeds)
        with stage("sketch"):
            marks = self._scan.marks(seeds)
            present = np.unique(marks.values).tolist()
            if len(present) > MAX_OBJECTS + 1:
                raise TooLargeError(
                    f"The seeds mark {len(present) - 1} objects, and the limit is {MAX_OBJECTS}. "
                    "Check that this is a seed file and not a scan, or segment the objects in groups."
                )
            background, reason = seeds.choose_background(self._image)
            marks = self._scan.clipped(marks, background)
            sketches = self._sketch_objects(
                marks, [value for value in present if value != background], background
            )
            evidence = self._gather_evidence(sketches, marks)
        with stage("cut"):
            labels, parts = self._cut(sketches, evidence, marks, background)
        suggestions = partial(suggest, sketches.values(), self._scan.grid, self._grid)
        named = seeds.as_labels(labels, self._grid, sketches)
        return Result(named, parts, background=background, background_reason=reason, suggester=suggestions)

    def _sketch_objects(self, marks: Marks, objects: list[int], background: int) -> dict[int, Sketch]:
        self._sketchers = {
            value: self._sketchers.get(value) or Sketcher(self._scan, self._options, self._solver)
            for value in objects
        }

        def sketch(value: int) -> Sketch:
            return self._sketchers[value].sketch(marks, value, objects, background)

        return dict(zip(objects, map_threads(sketch, objects), strict=True))

    def _gather_evidence(self, sketches: dict[int, Sketch], marks: Marks) -> list[PlainEvidence]:
        self._finders = {value: self._finders.get(value) or BranchFinder(self._scan) for value in sketches}

        def gather(value: int) -> PlainEvidence:
            own, others = marks.of(value), marks.indices[marks.values != value]
            return PlainEvidence.of(self._scan, sketches[value], own, others, self._finders[value])

        return map_threads(gather, sketches)

    def _cut(
        self, sketches: dict[int, Sketch], evidence: list[PlainEvidence], marks: Marks, background: int
    ) -> tuple[np.ndarray, dict[str, float]]:
        indices, values = marks.indices, marks.values
        cell_size = min(sketch.cells.spacing.min() for sketch in sketches.values())
        areas = self._options.smoothness * cell_size * edge_areas(self._offsets, self._scan.spacing)
        box = _around([box for plain in evidence for box in plain.boxes])
        made = map_threads(lambda plain: PlainPrior(plain, box, areas), evidence)
        priors = dict(zip(sketches, made, strict=True))
        self._require_room(made, box, values.itemsize)
        image, excluded = self._memo.call("crop", self._scan.crop, box)
        # The background's own value is not in the result, so until the cut it can mark the undecided voxels.
        labels, free = np.zeros(image.shape[:3], values.dtype), background
        for value, prior in priors.items():
            prior.mark(labels, value, free)
        for value, prior in priors.items():
            prior.reopen(labels, image, value, free)
        if marks.filled is not None:
            np.copyto(
                labels, marks.filled[box] * (marks.filled[box] != background), where=marks.filled[box] != 0
            )
        if excluded is not None:
            labels[excluded] = 0
        local = indices - [part.start for part in box]
        in_box = ((local >= 0) & (local < labels.shape)).all(axis=1)
        labels[tuple(local[in_box].T)] = np.where(values == background, 0, values)[in_box]

        band = Band(image, labels, free, priors, self._offsets, areas, self._options)
        places = self._scan.flat_indices(band.voxels, box)
        energy_parts = band.minimise(labels, list(priors), self._potts, places)
        for value, prior in priors.items():
            prior.drop_islands(labels, value, local[values == value])
        return self._scan.stored(labels, box), energy_parts

    def _require_room(self, priors: list[PlainPrior], box: Box, label_bytes: int) -> None:
        """Refuse, before any work at full resolution, a job whose whole would not fit in memory."""
        free = sum(prior.undecided_voxels for prior in priors)
        in_box = math.prod(box_shape(box))
        arrays = in_box * label_bytes + free * Band.bytes_per_voxel(len(priors), len(self._offsets))
        if not self._memo.has("crop", box):
            arrays += self._scan.crop_bytes(box)
        self._potts.require_room(free, len(priors) + 1, HEAVIEST_EDGE, arrays)


def segment_volume(
    volume: Any,
    seeds: Any,
    *,
    spacing: ArrayLike | None = None,
    connectivity: int | None = None,
    solver: str = "grid",
    within: Any = None,
) -> Result:
    """Label the objects that a few strokes mark.

    Parameters
    ----------
    volume : Volume, SimpleITK image or array
        The image. An array is (z, y, x) or (z, y, x, channel), or a picture: (y, x), or (y, x, channel) with
        up to 4 channels, unless the seeds have that very shape.
    seeds : Seeds, LabelMap, SimpleITK image or array
        Strokes on each object and on the background, 0 where unmarked. An array is (z, y, x) like the image;
        the others may be on any grid. `Seeds.choose_background` finds the background.
    spacing : float or sequence of float, optional
        The voxel size of a plain array in millimetres, in its axis order. The default is 1.
    connectivity : int, optional
        Neighbours in the final cut: 6, 18 or 26, or in a picture 4 or 8. The default is 18, or 8.
    solver : {"grid", "pymaxflow"}
        Both give the same labels; "grid" is faster.
    within : LabelMap, SimpleITK image or array, optional
        A mask, (z, y, x) or on any grid. Everything outside it is background.

    Returns
    -------
    Result
        `labels` (z, y, x) on the image's grid, where objects keep their seeds' values and the background is
        0; the energy's `region` and `boundary` parts; the `background`; and `suggest_strokes`.

    Raises
    ------
    InputError
        If the background is unclear, the seeds are a finished mask, or the inputs do not fit each other.
    TooLargeError
        If there are over 250 objects, or the job would not fit in memory.
    """
    if isinstance(volume, Volume) and volume.is_lazy:
        from volseg.segment.large import segment_in_blocks

        return segment_in_blocks(Volume.of(volume, spacing), seeds, connectivity, solver, within)
    segmenter = Segmenter(volume, spacing=spacing, connectivity=connectivity, solver=solver, within=within)
    return segmenter.update(seeds)
