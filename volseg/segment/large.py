"""Objects in a large volume: found on a part or a reduced copy that fits, then outlined block by block."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import (
    Part,
    Sparse,
    corner_of,
    holds,
    relative,
    uniform,
    whole_box,
    with_margin,
)
from volseg.blocks.options import block_options
from volseg.blocks.pyramid import finer_box, reduced
from volseg.blocks.store import Facts, at_hand, map_blocks, natural_sides
from volseg.cut import PottsCut
from volseg.energy.blocks import block_shape
from volseg.energy.inputs import finite_channels, placed
from volseg.energy.neighbours import edge_areas, neighbour_offsets
from volseg.energy.result import Result, Suggestion
from volseg.errors import TooLargeError
from volseg.grid import Box, Grid, Source, bounding_box, box_shape, widened
from volseg.progress import Observer, note, observed_by
from volseg.resample import resample_labels
from volseg.resample_large import covering
from volseg.seeds import Seeds
from volseg.segment.band import Band, _sigmas
from volseg.segment.large_scan import LargeSegmenter
from volseg.segment.lattice import Cells, Lattice
from volseg.segment.options import SegmentOptions
from volseg.segment.prior import SketchPrior
from volseg.segment.reduced import coarser
from volseg.segment.segmenter import segment_volume
from volseg.segment.sketch import Sketch
from volseg.segment.strokes import Strokes
from volseg.volume import LabelMap, Volume, revised

# Sets, in a box of labels, those that the user gave. Its last argument marks undecided voxels.
Keep = Callable[[np.ndarray, Box, int], None]

_OPTIONS = SegmentOptions()
_CONTEXT_CELLS = 8  # Nearby means reach half as far, and the variances about them all the way.
_NOISE_CUBES, _CUBE_SIDE = 32, 8
_CLEARANCES = 2.5  # Around the objects, which is more than their sketches ask for.


def _channels(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return finite_channels(voxels.reshape(*voxels.shape[:3], -1))


class _PriorInBlock(SketchPrior):
    """A sketch that reaches past the block at whose voxels it is read."""

    def __init__(self, sketch: Sketch, box: Box) -> None:
        super().__init__(sketch, box)
        parts = relative(box, sketch.cells.lattice.box)
        self._place = tuple(map(np.ndarray.__getitem__, self._place[0], parts)), np.zeros(3, int)


@dataclass(frozen=True)
class _Outline:
    """The segmenter's final cut of one block, with the labels of the reduced copy for its sketches."""

    voxels: Any
    grid: Grid
    cells: Any
    coarse: Any
    factors: np.ndarray
    sigmas: np.ndarray
    keep: Keep | None
    connectivity: int | None
    solver: str

    def _cells_around(self, box: Box, reach: int) -> Box:
        own = tuple(
            slice(a.start // by, -(-a.stop // by)) for a, by in zip(box, self.factors.tolist(), strict=True)
        )
        return widened(own, [reach] * 3, self.coarse.shape)

    def _priors(self, values: list[int], box: Box) -> dict[int, SketchPrior]:
        around = self._cells_around(box, _CONTEXT_CELLS)
        lattice = Lattice(finer_box(around, self.factors, self.grid.shape), tuple(self.factors.astype(float)))
        image, coarse = np.moveaxis(_channels(self.cells[around])[0], 3, 0), self.coarse[around]
        nowhere, flat = np.zeros(coarse.shape, bool), np.zeros(coarse.shape, np.float32)
        cells = Cells(lattice, image, nowhere, self.grid.spacing * self.factors, _OPTIONS)
        strokes = Strokes(nowhere, cells.spacing, _OPTIONS)
        return {
            value: _PriorInBlock(Sketch(cells, strokes, coarse == value, flat, flat), box) for value in values
        }

    def __call__(self, box: Box) -> tuple[Any, Facts]:
        wide = with_margin(box, self.grid.shape, self.factors)
        present = np.flatnonzero(np.bincount(self.coarse[self._cells_around(wide, 2)].ravel())).tolist()
        free = min({*range(1, len(present) + 2)} - {*present})
        labels = np.full(
            box_shape(wide),
            present[0] * (len(present) == 1),
            np.result_type(self.coarse.dtype, np.min_scalar_type(free)),
        )
        if len(present) > 1:
            priors = self._priors([value for value in present if value], wide)
            for value, prior in priors.items():
                prior.mark(labels, value, free)
            image, missing = _channels(self.voxels[wide])
            if missing is not None:
                labels[missing] = 0
            if self.keep:
                given = labels.copy()
                self.keep(given, wide, free)
                np.copyto(labels, given, where=np.isin(given, [0, *priors]) & (given != labels))
            offsets = neighbour_offsets(self.connectivity or _OPTIONS.connectivity, labels.shape)
            spacing = self.grid.spacing
            areas = _OPTIONS.smoothness * (spacing * self.factors).min() * edge_areas(offsets, spacing)
            band = Band(image, labels, free, priors, offsets, areas, _OPTIONS, self.sigmas)
            band.minimise(labels, list(priors), PottsCut(labels.shape, offsets, self.solver), band.voxels)
        if self.keep:
            self.keep(labels, wide, 0)
        return labels[relative(box, wide)], {}


def _edge_steps(voxels: Any, coarse: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The final cut's `sigmas`, from a few cubes on the outlines. Each block's own would differ."""
    places = np.flatnonzero(coarse.ravel()[1:] != coarse.ravel()[:-1])
    places = places[:: len(places) // _NOISE_CUBES + 1] if len(places) else np.zeros(1, int)
    corners = np.column_stack(np.unravel_index(places, coarse.shape)) * factors
    cubes = [voxels[tuple(slice(at, at + _CUBE_SIDE) for at in corner)] for corner in corners.tolist()]
    image, _ = _channels(np.concatenate([cube.reshape(1, 1, -1, *cube.shape[3:]) for cube in cubes], axis=2))
    return _sigmas(image, np.arange(1, image.shape[2]), _OPTIONS)


def shrunk_to(volume: Volume, factors: np.ndarray) -> Volume:
    return Volume(reduced(volume.voxels, factors), coarser(volume.grid, factors))


def outlined(
    volume: Volume,
    small: Volume,
    labels: LabelMap,
    keep: Keep | None,
    connectivity: int | None = None,
    solver: str = "grid",
) -> LabelMap:
    """The `labels` of `small`, which is `shrunk_to` a copy of `volume`, at full resolution."""
    factors = np.rint(small.grid.spacing / volume.grid.spacing).astype(int)
    voxels, cells, coarse = map(at_hand, (volume.voxels, small.array, labels.array))
    sigmas = _edge_steps(voxels, labels.array, factors)
    task = _Outline(voxels, volume.grid, cells, coarse, factors, sigmas, keep, connectivity, solver)
    return revised(
        labels, array=map_blocks("outline", task, volume.grid.shape, labels.array.dtype), grid=volume.grid
    )


def part_of(volume: Volume, box: Box) -> Volume:
    """As `crop`, with nothing read."""
    return revised(volume, array=Part(volume.voxels, box), grid=volume.grid.crop(box))


def pasted(labels: LabelMap, box: Box, grid: Grid) -> LabelMap:
    """Labels of a `box` of `grid`, on all of it."""
    return revised(labels, array=Part(labels.voxels, relative(whole_box(grid.shape), box)), grid=grid)


def _keep_seeds(
    marks: Sparse, background: int | None, within: Any, labels: np.ndarray, box: Box, _: int
) -> None:
    if uniform(marks, box) is None:
        given = marks[box]
        np.copyto(labels, given * (given != background), "unsafe", where=given != 0)
    if within is not None:
        labels[within[box] == 0] = 0


def _sparse_in(seeds: Seeds, box: Box) -> Seeds:
    indices, values = seeds.marks
    kept = holds(box, indices)
    marks = Sparse(box_shape(box), indices[kept] - corner_of(box), values[kept])
    return revised(seeds, array=marks, grid=seeds.grid.crop(box)).with_corrections_of(seeds)


def refine_labels(volume: Volume, labels: LabelMap, seeds: Seeds | None = None) -> LabelMap:
    """Bring labels that were made on a reduced copy of a large volume to its full resolution.

    Each outline is cut again within about one voxel of the copy, block by block.

    Parameters
    ----------
    volume : Volume
        The scan.
    labels : LabelMap
        On a coarser grid, such as that of `reduce_volume(volume)`.
    seeds : Seeds, optional
        Strokes on any grid, which keep their labels. Those of no label in `labels` are background.

    Returns
    -------
    LabelMap
        On the scan's grid, with its voxels in blocks on disk.
    """
    steps = np.abs(volume.grid.index_from_world @ labels.grid.world_from_index)[:3, :3].max(axis=1)
    volume = revised(volume, array=at_hand(volume.voxels))
    small, keep = shrunk_to(volume, np.maximum(1, np.rint(steps)).astype(int)), None
    if seeds is not None:
        indices, values = placed(Seeds, seeds, volume.grid).marks
        # One value stands for all that are background.
        spare = int(values.max(initial=0)) + 1
        values = np.where(np.isin(values, list(labels.counts)), values.astype(np.uint32), spare)
        keep = partial(_keep_seeds, Sparse(volume.grid.shape, indices, values), spare, None)
    return outlined(volume, small, moved_to(labels, small.grid), keep)


def moved_to(labels: Any, grid: Grid) -> Any:
    """In memory on a grid of the same scan, with no note of that."""
    with observed_by(Observer()):
        moved = resample_labels(
            revised(labels, grid=replace(labels.grid, source=Source())), replace(grid, source=Source())
        )
    return revised(moved, array=moved.array, grid=grid)


def background_of(seeds: Seeds, volume: Volume | None) -> tuple[int, str]:
    """As `Seeds.choose_background`, which looks at a reduced copy unless the seeds themselves tell."""
    if len(seeds.counts) < 2 or seeds.stated_background is not None or seeds.background is not None:
        return seeds.choose_background()
    factors = block_shape(seeds.grid, block_options.get().reduced)
    return moved_to(seeds, coarser(seeds.grid, factors)).choose_background(
        volume and shrunk_to(volume, factors)
    )


def _room_for(found: LabelMap, seeds: Seeds, background: int) -> Box:
    """The box of the seeds' grid that holds the objects, and the background strokes that bear on them."""
    from scipy.spatial import KDTree

    (indices, values), grid = seeds.marks, seeds.grid
    own, others = (indices[chosen] * grid.spacing for chosen in (values != background, values == background))
    clearance = np.median(KDTree(others[:: len(others) // 10**5 + 1]).query(own[:: len(own) // 1000 + 1])[0])
    whole = whole_box(grid.shape)
    box = covering(found.grid, bounding_box(found.array) or whole_box(found.grid.shape), grid) or whole
    return widened(box, (_CLEARANCES * clearance + 2 * found.grid.spacing) / grid.spacing, grid.shape)


def _suggested(result: Result, grid: Grid, count: int) -> list[Suggestion]:
    places = result.suggest_strokes(count)
    return [
        replace(each, index=tuple(np.rint(grid.to_index(each.position)).astype(int).tolist()))
        for each in places
    ]


def _reaches_side(labels: LabelMap, box: Box, shape: tuple[int, ...]) -> bool:
    """Whether labels that fill `box` come to a side of it that is not the edge of the image."""
    return any(
        (part.start > 0 and labels.array.take(0, axis).any())
        or (part.stop < size and labels.array.take(-1, axis).any())
        for axis, (part, size) in enumerate(zip(box, shape, strict=True))
    )


def segment_in_blocks(
    volume: Volume, seeds: Any, connectivity: int | None, solver: str, within: Any
) -> Result:
    """As `segment_volume`."""
    grid, limit, box = volume.grid, block_options.get().reduced, whole_box(volume.grid.shape)
    seeds = _sparse_in(placed(Seeds, seeds, grid), box)
    mask = None if within is None else placed(LabelMap, within, grid)
    if natural_sides(volume.voxels)[0] < min(block_options.get().side, grid.shape[0]):
        volume = revised(volume, array=at_hand(volume.voxels))  # Or each box would unpack whole slices again.
    background, reason = background_of(seeds, volume)
    seeds = revised(seeds, background=background)
    if not seeds.corrections:
        with suppress(TooLargeError):
            result = LargeSegmenter(volume, mask and mask.voxels, connectivity, solver).update(seeds)
            return replace(result, background_reason=reason)
    volume = revised(volume, array=at_hand(volume.voxels))

    def segment(box: Box) -> tuple[Volume, Result]:
        small = shrunk_to(part := part_of(volume, box), block_shape(part.grid, limit))
        marks, allowed = moved_to(_sparse_in(seeds, box), small.grid), mask and moved_to(mask, small.grid)
        return small, segment_volume(small, marks, connectivity=connectivity, solver=solver, within=allowed)

    small, result = segment(box)
    if 2 * math.prod(box_shape(room := _room_for(result.labels, seeds, background))) < grid.size:
        finer, again = segment(room)
        if not _reaches_side(again.labels, room, grid.shape):
            box, small, result = room, finer, again
    reduction = (small.grid.spacing / grid.spacing).max()
    note(
        f"The objects are found at up to {reduction:.0f} times the voxel size, "
        "and outlined at full resolution. For finer parts, crop the volume."
    )
    allowed = None if mask is None else Part(at_hand(mask.voxels), box)
    keep = partial(_keep_seeds, _sparse_in(seeds, box).voxels, background, allowed)
    labels = pasted(
        outlined(part_of(volume, box), small, result.labels, keep, connectivity, solver), box, grid
    )
    return replace(
        result, labels=labels, background_reason=reason, suggester=partial(_suggested, result, grid)
    )
