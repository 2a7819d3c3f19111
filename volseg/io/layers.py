"""Labels that overlap, as a tumour does a body outline.

They travel as layers: label maps on one grid, with each label whole in one of them, and no value in two.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from volseg.blocks.lazy import mapped
from volseg.grid import Box, Grid, bounding_box
from volseg.io.stored import require_room
from volseg.progress import note
from volseg.volume import MAX_LABEL, Colour, LabelMap, revised

Labels = TypeVar("Labels", bound=LabelMap)
Piece = tuple[Box, np.ndarray]  # A mask, and the box that it fills or is broadcast to.

_LEAST_VISIBLE = 0.1  # A label of which later layers leave a smaller share lies inside them.


def distinct_values(wanted: Sequence[int]) -> list[int]:
    """Each keeps its value, unless that is no label or an earlier one has it."""
    spare = itertools.filterfalse(set(wanted).__contains__, itertools.count(1))
    first_use = {value: position for position, value in reversed(list(enumerate(wanted)))}
    return [
        value if first_use[value] == position and 0 < value <= MAX_LABEL else next(spare)
        for position, value in enumerate(wanted)
    ]


def values_of(layer: LabelMap) -> list[int]:
    """Its labels, with those that have a name and no voxels."""
    return sorted({*layer.counts, *layer.names} - {0})


def keep_labels(layer: Labels, values: set[int]) -> Labels:
    kept = np.zeros(MAX_LABEL + 1, layer.voxels.dtype)
    held = [value for value in values if value <= np.iinfo(kept.dtype).max]
    kept[held] = held
    return revised(
        layer,
        array=mapped(layer.voxels, kept.__getitem__),
        names={value: name for value, name in layer.names.items() if value in values},
        colours={value: colour for value, colour in layer.colours.items() if value in values},
    )


def stack_layers(
    pieces: Iterable[tuple[int, Sequence[Piece]]],
    grid: Grid,
    names: Mapping[int, str],
    colours: Mapping[int, Colour],
) -> list[LabelMap]:
    """Paint each value's pieces in the layer above the last one that it would overlap."""
    arrays, layer_of = [np.zeros(grid.shape, np.uint8)], {}
    for value, own in pieces:
        clashes = (
            level + 1
            for level in reversed(range(len(arrays)))
            if any(np.logical_and(arrays[level][box], mask).any() for box, mask in own)
        )
        layer_of[value] = level = next(clashes, 0)
        if level == len(arrays):
            require_room(grid.source.path, grid.shape, 2)
            arrays.append(np.zeros(grid.shape, np.uint8))
        arrays[level] = arrays[level].astype(
            np.promote_types(arrays[level].dtype, np.min_scalar_type(value)), copy=False
        )
        for box, mask in own:
            np.copyto(arrays[level][box], value, where=mask)
    return [
        LabelMap(
            array,
            grid,
            {value: name for value, name in names.items() if layer_of.get(value, 0) == level},
            {value: colour for value, colour in colours.items() if layer_of.get(value, 0) == level},
        )
        for level, array in enumerate(arrays)
    ]


def _covered(lower: Labels, upper: LabelMap) -> Labels:
    return replace(
        lower,
        array=np.where(upper.array, upper.array, lower.array),
        names={**lower.names, **upper.names},
        colours={**lower.colours, **upper.colours},
    )


def compacted(layers: Sequence[Labels]) -> list[Labels]:
    """The same labels, with each layer joined to the one before it unless they overlap."""
    kept = [layers[0]]
    for layer in layers[1:]:
        if np.logical_and(kept[-1].array, layer.array).any():
            kept.append(layer)
        else:
            kept[-1] = _covered(kept[-1], layer)
    return kept


def flatten(layers: Sequence[Labels], name: object = None) -> Labels:
    """One label a voxel: the later layer's, unless that would hide a label that lies inside it.

    With the `name` of a file, a note says which labels lose voxels.
    """
    flat = layers[0]
    if len(layers) == 1:
        return flat
    for layer in layers[1:]:
        flat = _covered(flat, layer)
    sizes, layer_of = Counter[int](), dict[int, Labels]()
    for layer in layers:
        sizes.update(counts := layer.counts)
        layer_of |= dict.fromkeys(counts, layer)
    for value, size in sizes.most_common():
        box = bounding_box(mask := layer_of[value].array == value) or ()
        if np.count_nonzero(flat.array[box] == value) < _LEAST_VISIBLE * size:
            flat.array[box][mask[box]] = value
    if name is not None and (lost := sizes - Counter(flat.counts)):
        listed = ", ".join(f"{flat.name_of(value)} {count:,}" for value, count in sorted(lost.items()))
        note(
            f"The labels of {name} overlap in {lost.total():,} voxels, which take the inner or else the "
            f"later, so these lose voxels: {listed}. To keep each whole, `volseg convert` them to .seg.nrrd, "
            "or one at a time with --label."
        )
    return flat


def unflatten(edited: LabelMap, layers: Sequence[LabelMap]) -> list[LabelMap]:
    """`layers`, changed as `edited` differs from their flattening.

    A tumour that was made larger or smaller leaves the body around it whole.
    """
    flat = flatten(layers)
    level_of = np.full(MAX_LABEL + 1, len(layers) - 1)
    for level, layer in enumerate(layers):
        level_of[values_of(layer)] = level
    changed = np.nonzero(edited.array != flat.array)
    old, new = flat.array[changed], edited.array[changed]
    before = np.array([layer.array[changed] for layer in layers])
    # Painting a label over one that it lies on elsewhere only hides that one.
    stays = np.zeros(len(old), bool)
    for layer in layers:
        under = (layer.array != 0) & (layer.array != flat.array)
        pairs = np.unique(flat.array[under].astype(np.uint32) << 16 | layer.array[under])
        stays |= np.isin(new.astype(np.uint32) << 16 | old, pairs)
    results = []
    for level, layer in enumerate(layers):
        array = layer.array.astype(np.promote_types(layer.array.dtype, edited.array.dtype))
        kept = np.where((before[level] == old) & ~stays, 0, before[level])
        array[changed] = np.where((new != 0) & (level_of[new] == level), new, kept)
        results.append(
            keep_labels(replace(edited, array=array), set(np.flatnonzero(level_of == level).tolist()))
        )
    return results
