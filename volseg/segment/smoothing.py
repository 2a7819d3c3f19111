"""Smoothing that stops at edges: a recursive filter along each axis (after Gastal and Oliveira 2011)."""

import numpy as np

from volseg.compiled import kernel


@kernel(fastmath=True)
def _blend_along(values: np.ndarray, carry: np.ndarray) -> None:
    """Filter (outer, along, inner) there and back; carry[:, i] is the share passed between i and i + 1."""
    for outer in range(len(values)):
        rows, shares = values[outer], carry[outer]
        for step in range(2 * (len(rows) - 1)):
            forward = step < len(rows) - 1
            link = step if forward else 2 * len(rows) - 3 - step
            here, there, share = rows[link + forward], rows[link + 1 - forward], shares[link]
            for inner in range(here.size):
                here[inner] += share[inner] * (there[inner] - here[inner])


def smooth_between_edges(values: np.ndarray, likeness: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Smooth `values` over about `reach` cells an axis. `likeness` (axis, z, y, x) is 0 at an edge."""
    values = values.astype(np.float32)
    for _ in range(2):
        for axis, cells in enumerate(reach):
            shape = int(np.prod(values.shape[:axis])), values.shape[axis], -1
            carry = likeness[axis] * np.float32(np.exp(-2 / cells))
            _blend_along(values.reshape(shape), carry.reshape(shape))
    return values
