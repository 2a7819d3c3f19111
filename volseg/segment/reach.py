"""How far each stroke's influence reaches."""

import numpy as np
from scipy import ndimage

from volseg.segment.memo import on_ladder

TOUCHING = np.ones((3, 3, 3), bool)

_LARGEST_HANDICAP = 0.2
_HANDICAP_STEPS = 4  # Few, so that an edit seldom changes another stroke's.


def handicaps(marked: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """For each cell, the share of the way to the other label that its stroke starts behind; inf if unmarked.

    A stroke under half the size of its label's largest is most likely a correction near the outline. At full
    reach it would push the outline half way to the other label's strokes, and spoil what was right.
    One whose `likeness` to its label (-1 to 1) is beyond doubt is more likely a small piece, and is spared.
    """
    strokes, _ = ndimage.label(marked, TOUCHING)
    of_cell = strokes[marked]
    sizes = np.bincount(of_cell)
    smallness = np.maximum(0, 1 - 2 * sizes[of_cell] / sizes.max(initial=1))
    smallness *= np.minimum(1, np.bincount(of_cell, 1 - likeness[marked])[of_cell] / sizes[of_cell])
    shares = np.full(marked.shape, np.inf, np.float32)
    shares[marked] = _LARGEST_HANDICAP * np.rint(smallness * _HANDICAP_STEPS) / _HANDICAP_STEPS
    return shares


def typical_gap(features: np.ndarray, length: float, own: np.ndarray, others: np.ndarray) -> float:
    """About how far `others` are from `own`, for `features` (channel, z, y, x) and a path of `length`."""
    steps = features[:, others] - np.median(features[:, own], axis=1, keepdims=True)
    return on_ladder(length + (np.median(np.linalg.norm(steps, axis=0)) if steps.size else 0))
