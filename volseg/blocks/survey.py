"""What is in a large array, from one pass over its blocks."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from volseg.blocks.lazy import Sparse, corner_of, uniform
from volseg.blocks.options import block_options
from volseg.blocks.store import Facts, facts_of, map_blocks, natural_sides
from volseg.errors import TooLargeError
from volseg.grid import Box, box_shape


def _count(voxels: Any, box: Box) -> tuple[None, Facts]:
    if uniform(voxels, box) == 0:
        return None, {}
    block = voxels[box]
    counts = np.bincount(block[block != 0])
    return None, {"counts": np.column_stack([np.flatnonzero(counts), counts[counts > 0]])}


def value_counts(labels: Any) -> dict[int, int]:
    """The number of voxels of each label that is present, by increasing value."""
    totals: Counter[int] = Counter()
    if isinstance(labels, Sparse):
        totals.update(labels.values.tolist())
    else:
        for facts in facts_of("count", partial(_count, labels), labels, natural_sides(labels)):
            totals.update(dict(facts["counts"].tolist()))
    return dict(sorted(totals.items()))


def require_few_marks(count: float) -> None:
    if count > (most := block_options.get().most_marks):
        raise TooLargeError(
            f"The seeds mark over {most:,} voxels, which is the limit for a large volume. "
            "Draw strokes, not filled regions."
        )


def _marks(voxels: Any, box: Box) -> tuple[None, Facts]:
    if uniform(voxels, box) == 0 or not (block := voxels[box]).any():
        return None, {}
    flat = np.flatnonzero(block)
    return None, {"flat": flat.astype(np.uint32), "values": block.take(flat)}


def sparse(seeds: Any) -> Sparse:
    """The voxels of a label image that are not 0."""
    if isinstance(seeds, Sparse):
        return seeds
    require_few_marks(sum(value_counts(seeds).values()))
    indices, values = [np.zeros((0, 3), int)], [np.zeros(0, seeds.dtype)]
    found = map_blocks("read seeds", partial(_marks, seeds), seeds.shape, sides=natural_sides(seeds))
    for box, facts in found.all_facts():
        indices.append(np.column_stack(np.unravel_index(facts["flat"], box_shape(box))) + corner_of(box))
        values.append(facts["values"])
    return Sparse(seeds.shape, np.concatenate(indices), np.concatenate(values))
