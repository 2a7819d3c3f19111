"""Prints the 3x4 matrices in each variable of a MATLAB file, as JSON.

It runs as a program of its own, because a damaged file can crash SciPy's reader, and with it the process.
"""

import json
import sys

import numpy as np
from scipy.io import loadmat, whosmat

_MAX_NUMBERS = 10**6


def _matrices_in(value: np.ndarray) -> list[np.ndarray]:
    if value.dtype == object:
        parts = list(value.ravel())
    elif value.ndim == 3:
        parts = list(np.moveaxis(value, 2, 0) if value.shape[:2] == (3, 4) else value)
    else:
        parts = [value]
    return parts if all(np.shape(part) == (3, 4) and part.dtype.kind in "fiu" for part in parts) else []


if __name__ == "__main__":
    names = [name for name, shape, _ in whosmat(sys.argv[1]) if np.prod(shape, dtype=float) <= _MAX_NUMBERS]
    variables = loadmat(sys.argv[1], variable_names=names)
    json.dump({name: np.array(_matrices_in(variables[name])).tolist() for name in names}, sys.stdout)
