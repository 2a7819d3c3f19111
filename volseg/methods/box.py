"""GrabCut (Rother, Kolmogorov and Blake 2004): the object in a box.

The object is found on a reduced copy, where rounds are cheap, and its outline is then settled at full size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from volseg.appearance import Mixture, Palette, histogram_costs
from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box
from volseg.methods.barrier import barrier_distance
from volseg.methods.energy import Boundary, Descent, Labeller, alternate, colour_counts
from volseg.methods.inputs import (
    as_channels,
    block_means,
    block_shape,
    enlarged,
    labels_on,
    require_amount,
    require_choice,
    require_seed,
    seeds_on,
)
from volseg.methods.result import Result, seeded_labels
from volseg.progress import note, stage
from volseg.seeds import Seeds
from volseg.volume import Volume

_BACKGROUND, _OBJECT = 1, 2  # In the arrays of fixed voxels, where 0 is free.
_MARGIN = 0.1  # Of the box's side. Background further away than this says little about what is in the box.
_OPEN_SIDE = 0.02  # A side this near the image's edge has no background behind it: the object may run off.
_SEARCH_VOXELS = {2: 50_000, 3: 200_000}
_START_SHARE = 0.5  # Of the box: the part least like the background is the first guess at the object.
_OUTLINE_COST = 0.11  # For each voxel's side of outline, times the box's side in voxels.
_REACH_COST = 3.0  # For labelling a voxel that the background reaches without meeting any change.
_BAND_BLOCKS = 6  # How far the outline may move at full size.
_HISTOGRAM_BINS = 128
_BLUR = 0.04
_FIRST_STEPS, _LATER_STEPS = 10, 3
_SETTLED_GAIN = 0.005
_RETRIES = 5


def _checked_box(box: Sequence[Any], grid: Grid) -> Box:
    """Slices in array order, or the corners X0, Y0[, Z0], X1, Y1[, Z1], both of which are inside."""
    if all(isinstance(part, slice) for part in box):
        limits = [part.indices(size)[:2] for part, size in zip(box[::-1], grid.shape[::-1], strict=False)]
        box = [low for low, _ in limits] + [high - 1 for _, high in limits] if len(box) < 4 else []
    corners = np.asarray(box, float).ravel()
    if len(corners) not in ((4, 6) if grid.is_picture else (6,)) or not np.isfinite(corners).all():
        form = "X0,Y0,X1,Y1" if grid.is_picture else "X0,Y0,Z0,X1,Y1,Z1"
        raise InputError(f"The box must be two corners in voxels, {form}, or a slice for each axis.")
    low, high = np.pad(np.rint(corners).reshape(2, -1), ((0, 0), (0, 3 - len(corners) // 2)))[:, ::-1]
    if (low > high).any():
        raise InputError(
            "The box ends before it starts. Give its lowest corner, then its highest; not its size."
        )
    if (high < 0).any() or (low >= grid.shape).any():
        raise InputError(f"The box lies outside the image, which has {grid}. Give it in voxels, x first.")
    return _clipped(low, high + 1, grid.shape)


def _clipped(starts: np.ndarray, stops: np.ndarray, shape: tuple[int, ...]) -> Box:
    return tuple(slice(*ends) for ends in np.clip([starts, stops], 0, shape).astype(int).T.tolist())


def _ends(box: Box) -> np.ndarray:
    return np.array([(part.start, part.stop) for part in box]).T


def _stroke_roles(seeds: Seeds) -> tuple[int | None, int]:
    """The seed values of the background, if it has strokes, and of the object. A lone label is the object's."""
    values = list(seeds.counts)
    if len(values) > 2:
        raise InputError(
            "GrabCut finds one object, and the seeds hold more labels than it and the background."
        )
    if len(values) == 2:
        background, _ = seeds.choose_background()
        return background, sum(values) - background
    wanted = "background" if seeds.background is None else str(seeds.background).strip().casefold()
    if values and wanted in (str(values[0]), seeds.name_of(values[0]).strip().casefold()):
        return values[0], 2 if values[0] == 1 else 1
    if values:
        note(f"The seeds' only label ({seeds.name_of(values[0])}) is taken as the object; see --background.")
    return None, values[0] if values else 1


class _Mixtures:
    """The colour models of the background and the object."""

    def __init__(self, palette: Palette, counts: np.ndarray, random_seed: int) -> None:
        self._models = [Mixture(palette, blur=_BLUR, random_seed=random_seed) for _ in counts]
        self.costs = np.array(
            [model.fit(row, _FIRST_STEPS) for model, row in zip(self._models, counts, strict=True)]
        )

    def refit(self, counts: np.ndarray) -> np.ndarray:
        for region, row in enumerate(counts):
            costs = self._models[region].fit(row, _LATER_STEPS)
            if row @ costs < row @ self.costs[region]:  # The fit saw only a sample of the region.
                self.costs[region] = costs
        return self.costs[: len(counts)].copy()


class _Histograms:
    """Refitted, they cost a region its size times its entropy. The first are smoothed, as the guess is rough."""

    def __init__(self, palette: Palette, counts: np.ndarray, random_seed: int) -> None:
        self._bins = palette.clustered(_HISTOGRAM_BINS, random_seed)
        self.costs = np.array([histogram_costs(row, self._bins) for row in counts])

    def refit(self, counts: np.ndarray) -> np.ndarray:
        return np.array([histogram_costs(row, self._bins, pseudocount=0) for row in counts])


_MODELS: dict[str, type[_Mixtures | _Histograms]] = {"mixture": _Mixtures, "histogram": _Histograms}


@dataclass(frozen=True)
class _Settings:
    appearance: str
    outline_cost: float
    connectivity: int | None
    random_seed: int
    solver: str

    def descend(
        self, volume: Volume, palette: Palette, guess: np.ndarray, fixed: np.ndarray, reach: np.ndarray
    ) -> Descent:
        counts = colour_counts(guess.view(np.uint8), palette.index, 2, len(palette.colours))
        boundary = Boundary.of(volume.grid, self.outline_cost, self.connectivity, volume.array)
        for _ in range(_RETRIES):
            models = _MODELS[self.appearance](palette, counts, self.random_seed)
            labeller = Labeller(boundary, self.solver, reach)
            descent = alternate(
                labeller, palette.index, models.costs, models.refit, fixed=fixed, settled_gain=_SETTLED_GAIN
            )
            if descent.labels.any():
                return descent
            note("The object is faint, so the smoothness was lowered until it appeared.")
            boundary = replace(boundary, unit=boundary.unit / 3)
        raise InputError("Nothing in the box differs from what is around it. Move the box, or add strokes.")


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values)


def _search(volume: Volume, fixed: np.ndarray, settings: _Settings) -> tuple[np.ndarray, np.ndarray]:
    """The object in a small volume, and what each voxel pays for being in easy reach of the background."""
    palette, background, free = Palette.of(volume.array), fixed == _BACKGROUND, fixed == 0
    guess, reach = fixed == _OBJECT, np.zeros(fixed.shape, np.float32)
    if not free.any():
        return guess, reach
    barriers = barrier_distance(volume.array, background)[free]
    reach[free] = _REACH_COST * np.maximum(0, 1 - barriers / (barriers.mean() or 1))
    model = Mixture(palette, blur=_BLUR, random_seed=settings.random_seed)
    strangeness = _ranks(model.fit(palette.counts(background), _FIRST_STEPS)[palette.index[free]]) + _ranks(
        barriers
    )
    guess[free] = strangeness >= np.quantile(strangeness, 1 - _START_SHARE)
    return settings.descend(volume, palette, guess, fixed, reach).labels.view(bool), reach


def _fixed_for_search(
    grid: Grid, box: Box, window: Box, strokes: np.ndarray, block: np.ndarray
) -> np.ndarray:
    """Which blocks of the `window` are known. `strokes` holds the fixed voxels there, apart from the box."""
    (low, high), shape, corner = _ends(box), np.array(grid.shape), _ends(window)[0]
    low = np.where(low <= _OPEN_SIDE * shape, 0, low - corner)
    high = np.where(high >= (1 - _OPEN_SIDE) * shape, strokes.shape, high - corner)
    blocks = tuple(-(-np.array(strokes.shape) // block))
    fixed = np.full(blocks, _BACKGROUND, np.uint8)
    fixed[_clipped(low // block, -(-high // block), blocks)] = 0
    for role in (_BACKGROUND, _OBJECT):
        fixed[*(np.argwhere(strokes == role) // block).T] = role
    if not (fixed == _BACKGROUND).any():
        inner = np.zeros(blocks, bool)
        inner[tuple(slice(1, -1) if size > 2 else slice(None) for size in blocks)] = True
        fixed[~inner & (fixed == 0)] = _BACKGROUND
    if not (fixed == _BACKGROUND).any():
        raise InputError("There is no background to learn from. Leave some outside the box, or mark some.")
    return fixed


def _fixed_off_the_outline(found: np.ndarray) -> np.ndarray:
    from scipy.ndimage import maximum_filter, minimum_filter

    inside, near = (sieve(found, 2 * _BAND_BLOCKS + 1) for sieve in (minimum_filter, maximum_filter))
    return np.select([inside, ~near], [_OBJECT, _BACKGROUND]).astype(np.uint8)


def _strokes_of(seeds: Seeds, within: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The voxels that the user has fixed, and the object's label value."""
    background, value = _stroke_roles(seeds)
    strokes = np.zeros(seeds.grid.shape, np.uint8)
    indices, values = seeds.marks
    strokes[*indices.T] = np.where(values == background, _BACKGROUND, _OBJECT)
    if within is not None:
        strokes[within == 0] = _BACKGROUND
    return strokes, value


def grabcut(
    image: Any,
    box: Sequence[Any],
    seeds: Any = None,
    *,
    appearance: str = "mixture",
    smoothness: float = 1.0,
    within: Any = None,
    connectivity: int | None = None,
    random_seed: int = 0,
    solver: str = "grid",
) -> Result:
    """The object in `box`: slices in array order, or the corners (x0, y0[, z0], x1, y1[, z1]), both inside.

    `seeds` may mark the object, the background or both. The colour models, by `appearance` each a "mixture" of
    five Gaussians or a "histogram", are refitted in turn with the cut. With histograms their part of the
    energy is called "entropy": each region's size times the entropy of its colours. The other parts are the
    contrast-weighted outline, whose weight grows with the box and with `smoothness`, and "reach", paid by
    voxels of the object that the background reaches with little change of colour on the way.
    """
    require_choice("appearance", appearance, list(_MODELS))
    require_amount("smoothness", smoothness)
    require_seed(random_seed)
    whole = Volume.of(image)
    grid, box = whole.grid, _checked_box(box, whole.grid)
    with stage("search"):
        marked = seeds_on(grid, np.zeros(grid.shape, np.uint8) if seeds is None else seeds)
        strokes, value = _strokes_of(marked, None if within is None else labels_on(grid, within, "mask"))
        ends = np.vstack([_ends(box), _ends(bounding_box(strokes == _OBJECT) or box)])
        low, high = ends.min(axis=0), ends.max(axis=0)
        margin = np.ceil(
            _MARGIN * ((high - low) * grid.spacing)[np.array(grid.shape) > 1].max(initial=1) / grid.spacing
        )
        box, window = _clipped(low, high, grid.shape), _clipped(low - margin, high + margin, grid.shape)
        volume, strokes = as_channels(Volume(whole.array[window], grid.crop(window))), strokes[window]
        dimensions = 2 if grid.is_picture else 3
        block = block_shape(volume.grid, _SEARCH_VOXELS[dimensions])
        outline_cost = smoothness * _OUTLINE_COST * np.prod(high - low) ** (1 / dimensions)
        settings = _Settings(appearance, outline_cost, connectivity, random_seed, solver)
        found, reach = _search(
            block_means(volume, block),
            _fixed_for_search(grid, box, window, strokes, block),
            replace(settings, outline_cost=outline_cost / block.prod() ** (1 / dimensions)),
        )
    with stage("outline"):
        guess, reach, near = (
            enlarged(array, block, strokes.shape) for array in (found, reach, _fixed_off_the_outline(found))
        )
        fixed = np.full(strokes.shape, _BACKGROUND, np.uint8)
        inside = _clipped(low - _ends(window)[0], high - _ends(window)[0], strokes.shape)
        fixed[inside] = np.where(strokes[inside], strokes[inside], near[inside])
        descent = settings.descend(volume, Palette.of(volume.array), guess, fixed, reach)
    labels = np.zeros(grid.shape, np.uint8)
    labels[window] = descent.labels
    names = {"regions": "entropy" if appearance == "histogram" else "regions", "surcharge": "reach"}
    parts = {names.get(name, name): part for name, part in descent.energy_parts.items()}
    return Result(seeded_labels(labels, [value], marked), parts, descent.energies)
