"""The pieces of a mask that marks pick out."""

import numpy as np

from volseg.compiled import kernel
from volseg.energy.neighbours import neighbour_offsets


@kernel
def _flood(states: np.ndarray, starts: np.ndarray, strides: np.ndarray, stack: np.ndarray) -> None:
    """Turn each 1 that is joined to the `starts` into 2. The faces of `states` hold 0."""
    count = len(starts)
    stack[:count] = starts
    states[starts] = 2
    while count:
        count -= 1
        here = stack[count]
        for stride in strides:
            if states[here + stride] == 1:
                states[here + stride], stack[count] = 2, here + stride
                count += 1


def touching(mask: np.ndarray, marks: np.ndarray, connectivity: int = 26) -> np.ndarray:
    """The connected pieces of `mask` that hold any of `marks`: a mask, or voxels (n, 3)."""
    mask, marks = np.ascontiguousarray(mask, bool), np.argwhere(marks) if marks.dtype == bool else marks
    states = np.pad(mask, 1).view(np.uint8)
    strides = neighbour_offsets(connectivity) @ states.strides
    starts = (marks[mask[tuple(marks.T)]] + 1) @ states.strides
    _flood(states.reshape(-1), starts, np.r_[strides, -strides], np.empty(states.size + len(starts), np.intp))
    return states[1:-1, 1:-1, 1:-1] == 2
