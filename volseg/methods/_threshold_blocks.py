"""A threshold of many voxels: its limits and noise are found once, and each block is cut with a margin."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import holds, mapped, relative, require_whole, uniform, with_margin
from volseg.blocks.store import Facts, at_hand, facts_of, labels_of, slab_sides
from volseg.energy.boundary import Boundary
from volseg.energy.inputs import finite_channels, placed
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Box, Grid
from volseg.methods._threshold import _HOUNSFIELD, Level, ThresholdTuning, _limits, objects_among
from volseg.methods.inputs import _NOISE_PAIRS, noise_of, sample_indices, spread_of
from volseg.methods.votes import _FLAT_NEIGHBOURS, _HISTOGRAM_SAMPLES, cut_by_votes, range_votes
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

_BYTES_WHOLE = 50
_MARGIN_OF_SMOOTHNESS, _WIDEST_MARGIN = 3, 48  # Voxels. A stiffer outline feels its neighbours farther off.
_MOST_STRAYS = 0.01  # Share of a block. With more, a cut is quicker than a look at each.


def _values(block: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean over the channels, and the voxels with no data. Short whole numbers stay as they are."""
    if block.ndim == 3 and block.dtype.kind in "iu" and block.itemsize <= 2:
        return block, None
    channels, missing = finite_channels(block.reshape(*block.shape[:3], -1))
    return channels.mean(axis=3), missing


def _sample(voxels: Any, within: Any, flat: np.ndarray, box: Box) -> tuple[None, Facts]:
    """The allowed ones of the voxels `flat` that lie in a slab."""
    start, stop = np.multiply([box[0].start, box[0].stop], voxels.shape[1] * voxels.shape[2])
    own = flat[slice(*np.searchsorted(flat, [start, stop]))] - start
    if within is not None:
        own = own[within[box].take(own) != 0]
    if not len(own):
        return None, {}
    values, missing = _values(voxels[box].reshape(1, 1, stop - start, *voxels.shape[3:])[:, :, own])
    return None, {"values": values.ravel() if missing is None else values[~missing]}


@dataclass(frozen=True)
class _Cut:
    voxels: Any
    within: Any
    grid: Grid
    limits: tuple[float, float]
    noise: float
    is_clean: bool
    smoothness: float
    connectivity: int | None
    solver: str
    firm_vote: float

    def __call__(self, box: Box) -> tuple[Any, Facts]:
        wide = with_margin(box, self.grid.shape, min(_MARGIN_OF_SMOOTHNESS * self.smoothness, _WIDEST_MARGIN))
        if self.within is not None and uniform(self.within, box) == 0:
            return 0, {}
        (values, barred), core = _values(self.voxels[wide]), relative(box, wide)
        if self.within is not None:
            barred = (self.within[wide] == 0) | (False if barred is None else barred)
        if (barred is None or not barred.any()) and (settled := self._settled(values, core)):
            return settled
        votes = range_votes(
            values.astype(np.float32), *self.limits, self.noise, self.firm_vote, self.is_clean
        )
        if barred is not None:
            votes[barred] = -np.inf
        boundary = Boundary.of(self.grid.crop(wide), self.smoothness, self.connectivity)
        labels, _ = cut_by_votes(votes, boundary, self.solver)
        # Each edge counts in the block of the voxel that it starts from.
        own = np.zeros_like(boundary.weights)
        own[:, *core] = boundary.weights[:, *core]
        overruled = votes[core][labels[core] != (votes[core] > 0)]
        return labels[core], {
            "energy": [np.abs(overruled).sum(dtype=float), replace(boundary, weights=own).cost(labels)]
        }

    def _settled(self, values: np.ndarray, core: Box) -> tuple[int, Facts] | None:
        """The label of a block that needs no cut, as the neighbours of each stray voxel outvote it.

        Their edges then carry a flow that proves the one label optimal. Most blocks of a scan are like this.
        """
        low, high = np.array(self.limits, np.float32)
        if values.dtype.kind in "iu":  # Compared as whole numbers, which is several times as fast.
            inside = (values >= int(np.ceil(max(low, -1e9)))) & (values <= int(np.floor(min(high, 1e9))))
        else:
            inside = (values >= low) & (values <= high)
        count = np.count_nonzero(inside)
        label = int(2 * count > inside.size)
        if min(count, inside.size - count) > (0 if self.is_clean else _MOST_STRAYS * inside.size):
            return None
        strays = np.column_stack(np.unravel_index(np.flatnonzero(~inside if label else inside), inside.shape))
        edges = Boundary.of(self.grid.crop(np.s_[:3, :3, :3]), self.smoothness, self.connectivity)
        steps, weights = (
            np.vstack([edges.offsets, -edges.offsets]),
            np.tile(edges.weights[:, 0, 0, 0] * edges.unit, 2),
        )

        def votes_for_label(places: np.ndarray) -> np.ndarray:
            found = values[*np.moveaxis(places.clip(0, np.array(values.shape) - 1), -1, 0)].astype(float)
            return np.minimum(found - low, high - found) / self.noise * (2 * label - 1)

        against, around = -votes_for_label(strays), votes_for_label(strays[:, None] + steps)
        support = np.minimum(weights, around.clip(0) / len(steps)).sum(axis=1)
        if (support <= against).any() or ((around <= 0).sum(axis=1) >= _FLAT_NEIGHBOURS).any():
            return None
        return label, {"energy": [against[holds(core, strays)].sum(), 0]}


def _picked(result: Result, seeds: Seeds, volume: Volume) -> Result | None:
    """The pieces that the objects' strokes touch. No block can tell where to split one among labels."""
    from volseg.labels.large_pieces import LargePieces, repainted

    indices, values = seeds.marks
    mask = mapped(result.labels.voxels, partial(np.asarray, dtype=values.dtype))
    pieces = LargePieces.of(mask, 1)
    under, background, reason = pieces.under(indices), None, None
    if seeds.background is not None or seeds.stated_background in seeds.counts:
        background, reason = seeds.choose_background()
    elif len(seeds.counts) > 1 and (under[values == (highest := max(seeds.counts))] < 0).mean() > 0.5:
        background, reason = highest, "it is the highest value, and lies mostly outside the range"
    numbers, owners = np.unique([under[under >= 0], values[under >= 0]], axis=1)
    if len(np.unique(numbers)) < len(numbers):
        require_whole(volume.voxels, "Splitting a piece that several labels touch", _BYTES_WHOLE)
        return None
    objects = objects_among(seeds, np.unique(owners).tolist(), background)
    owner_of = np.zeros(len(pieces), int)
    owner_of[numbers] = np.where(owners == background, 0, owners)
    labels = repainted(
        mask, [(pieces.only(owner_of == value), 1, value) for value in (0, *objects) if value != 1]
    )
    return replace(
        result,
        labels=seeds.as_labels(labels, seeds.grid, objects),
        background=background,
        background_reason=reason,
    )


def threshold_in_blocks(
    volume: Volume,
    level: Level,
    seeds: Any,
    smoothness: float,
    within: Any,
    connectivity: int | None,
    solver: str,
    tuning: ThresholdTuning,
) -> Result | None:
    """As `threshold`, from the same samples; or `None` if the job needs the whole, and that fits."""
    grid, named = volume.grid, isinstance(level, str)
    if named and (level == "lung" or (level == "bone" and seeds is not None)):
        require_whole(
            volume.voxels, f"--threshold {level}" + " with --seeds" * (level == "bone"), _BYTES_WHOLE
        )
        return None
    strokes = None if seeds is None else placed(Seeds, seeds, grid)
    # These refuse a bad option before the long work.
    Boundary.of(grid.crop(np.s_[:3, :3, :3]), smoothness, connectivity)
    _limits(level, np.array([-1.0, 1.0]))
    mask = None if within is None else placed(LabelMap, within, grid)
    if mask is not None and not mask.counts:
        raise InputError("The mask is empty, so nothing can be labelled. Check the mask.")
    ready = at_hand if volume.is_lazy else np.asarray
    voxels, allowed = ready(volume.voxels), None if mask is None else ready(mask.voxels)
    depth, height, width = grid.shape
    lines = np.divmod(sample_indices(depth * height, _NOISE_PAIRS // width + 1), height)
    rows = _values(np.stack([voxels[z, y] for z, y in zip(*lines, strict=True)])[None])[0].astype(np.float32)
    sample = rows
    if named and level not in _HOUNSFIELD:
        task = partial(_sample, voxels, allowed, sample_indices(grid.size, _HISTOGRAM_SAMPLES))
        found = facts_of("sample", task, voxels, slab_sides(grid.shape))
        sample = np.concatenate([rows.ravel()[:0], *(facts["values"] for facts in found)], dtype=np.float32)
        if not sample.size:
            raise InputError(
                "Too little of the image has data, or lies in the mask, to find a level. Give a number."
            )
    limits, measured = _limits(level, sample), noise_of(rows)
    noise = max(measured, tuning.least_noise * spread_of(rows[..., None]))
    cut = _Cut(
        voxels, allowed, grid, limits, noise, not measured, smoothness, connectivity, solver, tuning.firm_vote
    )
    labels, found = labels_of("threshold", cut, voxels)
    regions, boundary = np.sum([(0, 0), *(facts["energy"] for facts in found)], axis=0, dtype=float).tolist()
    details = {name: limit for name, limit in zip(("low", "high"), limits, strict=True) if np.isfinite(limit)}
    names = {1: level} if isinstance(level, str) and level in _HOUNSFIELD else {}
    parts = {"regions": regions, "boundary": boundary}
    result = Result(LabelMap(labels, grid, names), parts, details=details | {"noise": noise})
    return result if strokes is None else _picked(result, strokes, volume)
