"""Mending a mask with strokes: each moves one region that touches it to its own label, and nothing else."""

import math
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from volseg.energy.blocks import block_shape, enlarged, every
from volseg.energy.inputs import finite_channels, image_of, placed
from volseg.energy.result import Result
from volseg.errors import InputError, TooLargeError
from volseg.grid import Box, Grid, Orientation, box_shape, transform_points, widened
from volseg.progress import note, stage
from volseg.resample import inside as in_grid
from volseg.seeds import Seeds
from volseg.seeds.names import Role, roles_of
from volseg.segment.lattice import Cells, Lattice
from volseg.segment.lobe import OPTIONS, Surroundings, pointed_at
from volseg.segment.options import SegmentOptions
from volseg.segment.pieces import touching
from volseg.segment.prior import SketchPrior
from volseg.segment.recut import even_spacing, recut
from volseg.segment.sketch import Sketch
from volseg.segment.strokes import TOUCHING, Strokes
from volseg.volume import LabelMap, Volume

MAX_STROKES = 2000

_NOWHERE = np.zeros((0, 3), int)
_RAYS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
_PROBES = 16
_COUNTED_VOXELS = 300_000


def _box_of(indices: np.ndarray) -> Box:
    return tuple(map(slice, indices.min(axis=0).tolist(), (indices.max(axis=0) + 1).tolist()))


def _marked(indices: np.ndarray, box: Box, block: ArrayLike = 1) -> np.ndarray:
    """Which blocks of the box hold any of the voxels."""
    local, shape = indices - [part.start for part in box], np.array(box_shape(box))
    mask = np.zeros(-(-shape // block), bool)
    mask[tuple((local[in_grid(local, tuple(shape))] // block).T)] = True
    return mask


class Mend:
    """One stroke's `wrong` voxels (n, 3), which have not its `value` yet. No array is read as a whole."""

    def __init__(
        self, image: Volume, labels: np.ndarray, wrong: np.ndarray, value: int, keep: np.ndarray
    ) -> None:
        self._image, self._labels, self._wrong, self._value, self._keep = image, labels, wrong, value, keep
        self._spacing = even_spacing(image.grid)
        under, counts = np.unique(labels[tuple(wrong.T)], return_counts=True)
        self._givers = under[counts >= min(counts.max(), OPTIONS.least_share * len(wrong))]
        half_length = float(np.sqrt(3 * (wrong * self._spacing).var(axis=0).sum())) + 1
        depth = self._depth(half_length)
        span, radius = half_length + 1.5 * depth, self._radius(value or under[counts.argmax()])
        reach = float(np.clip(OPTIONS.reach_of_radius * radius, *np.multiply(OPTIONS.reach, span)))
        self._scales = half_length, depth, reach
        self._box = widened(_box_of(wrong), np.maximum(reach / self._spacing, 2), labels.shape)

    def _look_at(self, box: Box, cells: int) -> None:
        block = block_shape(Grid.regular(box_shape(box), self._spacing), cells)
        self.block = np.maximum(block, -(-np.array(box_shape(box)) // OPTIONS.longest_side))
        self._box = tuple(
            slice(a.start // n * n, a.stop) for a, n in zip(box, self.block.tolist(), strict=True)
        )
        self.around = self._surroundings(*self._scales)

    def _voxels_of(self, cells: Box) -> Box:
        return tuple(
            slice(whole.start + part.start * n, min(whole.stop, whole.start + part.stop * n))
            for whole, part, n in zip(self._box, cells, self.block.tolist(), strict=True)
        )

    def _chosen_cells(self) -> np.ndarray:
        """A first look, on few cells, finds how far the region goes. The second spends its cells there."""
        box = self._box
        if math.prod(box_shape(box)) > OPTIONS.cells:
            self._look_at(box, OPTIONS.first_cells)
            found = self._voxels_of(_box_of(np.argwhere(pointed_at(self.around))))
            margin = np.maximum(OPTIONS.closer_margin * self.around.size / self._spacing, 2 * self.block)
            box = widened(found, margin, self._labels.shape)
        self._look_at(box, OPTIONS.cells)
        return pointed_at(self.around)

    def _depth(self, half_length: float) -> float:
        """How far most of the stroke is from its label, along rays. Without any, it marks a new object."""
        starts = self._wrong[:: len(self._wrong) // _PROBES + 1]
        lengths = np.arange(1.0, OPTIONS.deepest + half_length)
        rays = _RAYS / np.linalg.norm(_RAYS, axis=1, keepdims=True) / self._spacing
        ends = np.rint(starts[:, None, None] + lengths[:, None, None] * rays).astype(int)
        ends = np.clip(ends, 0, np.array(self._labels.shape) - 1)
        found = (self._labels[tuple(np.moveaxis(ends, 3, 0))] == self._value).any(axis=2)
        depths = lengths[found.argmax(axis=1)][found.any(axis=1)]
        return float(np.quantile(depths, 0.75)) + 0.5 if depths.size else half_length

    def _radius(self, value: int) -> float:
        """That of a ball, or a disc, as large as the label."""
        axes = max(1, sum(size > 1 for size in self._labels.shape))
        step = int(np.ceil((self._labels.size / _COUNTED_VOXELS) ** (1 / axes)))
        volume = np.count_nonzero(self._labels[every(np.full(3, step))] == value) * self._spacing.prod()
        return float(step * (volume / (np.pi * (4 / 3 if axes == 3 else 1))) ** (1 / axes))

    def sampled(self, array: np.ndarray, shares: list[float]) -> np.ndarray:
        """The voxels at these shares of the way through each cell, along every axis."""
        places = [
            np.minimum(np.arange(part.start, part.stop, n)[:, None] + np.multiply(shares, n), part.stop - 1)
            for part, n in zip(self._box, self.block, strict=True)
        ]
        return array[np.ix_(*(along.astype(int).ravel() for along in places))]

    def _surroundings(self, half_length: float, depth: float, reach: float) -> Surroundings:
        labels, stroke = self.sampled(self._labels, [0.5]), _marked(self._wrong, self._box, self.block)
        # Eight voxels stand for a cell, so that a large box takes no longer than a small one.
        image, _ = finite_channels(self.sampled(self._image.channels, [0.25, 0.75]))
        image = image[::2] + image[1::2]
        image = image[:, ::2] + image[:, 1::2]
        image = (image[:, :, ::2] + image[:, :, 1::2]) / 8
        give = stroke | (np.isin(labels, self._givers) & ~_marked(self._keep, self._box, self.block))
        own, spacing = (labels == self._value) & ~stroke, self._spacing * self.block
        rim = np.zeros_like(give)
        for axis, (part, size) in enumerate(zip(self._box, self._labels.shape, strict=True)):
            np.moveaxis(rim, axis, 0)[0] |= part.start > 0
            np.moveaxis(rim, axis, 0)[-1] |= part.stop < size
        return Surroundings(
            image, stroke, own, give, rim, spacing, half_length, depth, reach, not self._value
        )

    def region(self) -> tuple[Box, np.ndarray]:
        """A box, and the voxels in it that take the stroke's value."""
        chosen = self._chosen_cells()
        cells = widened(_box_of(np.argwhere(chosen)), np.full(3, 2), chosen.shape)
        box, block = self._voxels_of(cells), self.block
        chosen, labels, corner = chosen[cells], self._labels[box], [part.start for part in box]
        (image, missing), stroke = finite_channels(self._image.channels[box]), self._wrong - corner
        may_change = reduce(np.logical_or, (labels == giver for giver in self._givers))
        may_change[tuple((self._keep - corner)[in_grid(self._keep - corner, labels.shape)].T)] = False
        if missing is not None:
            may_change &= ~missing
        if block.max() > 1:
            may_change &= enlarged(ndimage.maximum_filter(chosen, 3), block, labels.shape)
            chosen = self._outlined(chosen, cells, box, image, may_change)
        region = chosen & may_change
        region[tuple(stroke.T)] = True
        return box, touching(region, stroke, 6 if block.max() > 1 else 26)

    def _outlined(
        self, chosen: np.ndarray, cells: Box, box: Box, image: np.ndarray, may_change: np.ndarray
    ) -> np.ndarray:
        """The last step of a segmentation from seeds, with the `chosen` cells as the sketch."""
        around, options = self.around, SegmentOptions()
        lattice, zeros = Lattice(box, tuple(self.block.tolist())), np.zeros(chosen.shape, np.float32)
        coarse = Cells(lattice, np.moveaxis(around.image[cells], 3, 0), zeros > 0, around.spacing, options)
        strokes = Strokes(around.stroke[cells], around.spacing, options)
        prior = SketchPrior(Sketch(coarse, strokes, chosen | around.own[cells], zeros, zeros), box)
        sides = np.zeros(may_change.shape, np.uint8)
        prior.mark(sides, 1, 2)
        sides *= may_change
        sides[tuple((self._wrong - lattice.corner).T)] = 1
        voxels = np.flatnonzero(free := sides == 2)
        terms = np.empty((3, len(voxels)), np.float32)
        prior.score(voxels, image, terms)
        fixed = (sides == 1) | (self._labels[box] == self._value)
        return recut(image, fixed, free, terms[0], self._spacing, OPTIONS.fine_smoothness)[0]


def mend_stroke(
    volume: Volume, labels: np.ndarray, stroke: np.ndarray, value: int, keep: np.ndarray | None = None
) -> np.ndarray:
    """The voxels that one stroke gives its value to. It changes nothing itself.

    Parameters
    ----------
    volume
        The image.
    labels
        The mask (z, y, x), on the image's grid.
    stroke
        The indices (n, 3) of its voxels, z, y, x.
    value
        Its label. 0 erases.
    keep
        The indices (m, 3) of voxels that must not change, such as other strokes.

    Returns
    -------
    ndarray
        Indices (k, 3): the stroke's voxels that have another label, and the region that touches them.
    """
    wrong = stroke[labels[tuple(stroke.T)] != value]
    if not len(wrong):
        return _NOWHERE
    # In one standard orientation, so that the order of a file's axes does not matter.
    turn = Orientation.of(volume.grid)
    upright = Volume(turn.apply(volume.array), turn.apply_to_grid(volume.grid))
    to_upright = np.rint(upright.grid.index_from_world @ volume.grid.world_from_index).astype(int)
    wrong, keep = (
        transform_points(to_upright, each).astype(int) for each in (wrong, _NOWHERE if keep is None else keep)
    )
    box, region = Mend(upright, turn.apply(labels), np.unique(wrong, axis=0), value, keep).region()
    corners = [[part.start for part in box], [part.stop - 1 for part in box]]
    box = _box_of(np.rint(transform_points(np.linalg.inv(to_upright), corners)).astype(int))
    stored = np.empty(box_shape(box), bool)
    turn.apply(stored)[...] = region
    return np.column_stack(np.unravel_index(np.flatnonzero(stored), stored.shape)) + [a.start for a in box]


def is_correction(labels: np.ndarray, stroke: np.ndarray, value: int) -> bool:
    """Whether a new stroke (n, 3) of `value`, 0 for background, mostly contradicts the result shown."""
    return bool(len(stroke)) and bool(np.mean(labels[tuple(stroke.T)] != value) > 0.5)


def _separate(indices: np.ndarray, values: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The value and indices of each connected stroke, the longest first."""
    strokes: list[tuple[int, np.ndarray]] = []
    for value in np.unique(values).tolist():
        own = indices[values == value]
        box = _box_of(own)
        pieces, count = ndimage.label(_marked(own, box), TOUCHING)
        if len(strokes) + count > MAX_STROKES:
            raise TooLargeError(
                f"There are over {MAX_STROKES:,} separate strokes. Are they a mask, and not strokes?"
            )
        piece_of = pieces[tuple((own - [part.start for part in box]).T)]
        strokes += [(value, own[piece_of == piece]) for piece in range(1, count + 1)]
    return sorted(strokes, key=lambda stroke: -len(stroke[1]))


def _meanings(seeds: Seeds, drawn: list[int], mask: LabelMap) -> dict[int, int]:
    """The mask's value that each of the strokes' values stands for."""
    eraser, roles = seeds.stated_background, roles_of({value: seeds.names.get(value, "") for value in drawn})
    none_erases = str(seeds.background).strip() == "0"
    if seeds.background is not None and eraser is None and not str(seeds.background).strip().isdigit():
        raise InputError(f"No strokes are named {seeds.background}. Give --background the value that erases.")
    is_settled = eraser is not None or seeds.background is not None
    by_name = {name.strip().casefold(): value for value, name in mask.names.items()}
    meanings = {}
    for value in drawn:
        name, role = seeds.names.get(value, "").strip().casefold(), roles[value]
        if value == eraser or name in by_name:
            meanings[value] = 0 if value == eraser else by_name[name]
        elif (role is not Role.ANATOMY or value not in mask.names) and any(
            value in plane for plane in mask.array
        ):
            meanings[value] = value
        elif (
            role is not Role.ANATOMY
            and not none_erases
            and len(set(drawn) - {eraser}) == 1 == len(mask.counts)
            and (is_settled or role is Role.FOREGROUND)
        ):
            meanings[value] = next(iter(mask.counts))  # As when a picture's mask is 255, and the pen 1.
        elif value in mask.names and name:
            raise InputError(
                f"The value {value} is {seeds.name_of(value)} in the strokes, and {mask.name_of(value)} "
                "in the mask. Give the strokes the mask's name, or a value that it does not use."
            )
        elif is_settled or role is Role.ANATOMY or value in mask.names:
            meanings[value] = value
        else:
            raise InputError(
                f"The mask has no label {value}, so its strokes could erase or add one. To erase, give "
                f"--background {value} (background= in Python). To add it, give --background 0."
            )
    return meanings


def mend_labels(volume: Any, labels: Any, seeds: Any, *, spacing: ArrayLike | None = None) -> Result:
    """Correct a mask with strokes. Each moves one region that touches it to its label, and nothing else.

    Parameters
    ----------
    volume : Volume, SimpleITK image or array
        The image, as for `segment_volume`.
    labels : LabelMap, SimpleITK image or array
        The mask. An array is (z, y, x) like the image; the others may be on any grid.
    seeds : Seeds, LabelMap, SimpleITK image or array
        Strokes in the mask's values, 0 where unmarked. One label is enough. The label that is chosen or named
        as the seeds' `background` erases.
    spacing : float or sequence of float, optional
        The voxel size of a plain array in millimetres, in its axis order. The default is 1.

    Returns
    -------
    Result
        `labels` (z, y, x) on the image's grid, with the mask's names and colours. `details["strokes"]` lists
        each stroke's `label`, a `voxel_xyz` on it, and the `voxels_moved`.

    Raises
    ------
    InputError
        If there are no strokes, or it is unclear whether one adds or erases.
    """
    image = image_of(volume, spacing, labels)
    mask, seeds = placed(LabelMap, labels, image.grid), placed(Seeds, seeds, image.grid)
    indices, values = seeds.marks
    if not len(values):
        raise InputError("There are no strokes: every voxel of the seeds is 0. Draw on what is wrong.")
    meanings = _meanings(seeds, np.unique(values).tolist(), mask)
    values = np.array(list(meanings.values()))[np.searchsorted(list(meanings), values)]
    mended, rows = mask.array.astype(np.result_type(mask.array, np.min_scalar_type(values.max()))), []
    with stage("mend"):
        for value, stroke in _separate(indices, values):
            region = mend_stroke(image, mended, stroke, value, indices[values != value])
            mended[tuple(region.T)] = value
            middle = stroke[len(stroke) // 2, ::-1].tolist()
            rows.append({"label": value, "voxel_xyz": middle, "voxels_moved": len(region)})
    if not any(row["voxels_moved"] for row in rows):
        note("The mask already agrees with every stroke. To erase with a label, name it with --background.")
    new = [
        value
        for value, meant in meanings.items()
        if value == meant and not any(value in plane for plane in mask.array)
    ]
    added = seeds.as_labels(mended, image.grid, new)
    labels = LabelMap(mended, image.grid, {**added.names, **mask.names}, {**added.colours, **mask.colours})
    return Result(labels, {}, details={"strokes": rows})
