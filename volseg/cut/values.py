"""Checks the numbers that callers give, and turns them into the solver's integers."""

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError
from volseg.parallel import map_ranges

_CHUNK = 2**16


def real_array(values: ArrayLike, name: str) -> np.ndarray:
    """`values` as an array of machine integers or floats, without a copy where they are that already."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The {name} must form one array, but their parts differ in shape.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} must be integers or floats of at most 64 bits, not {array.dtype}.")
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float64)
    return array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("="), copy=False)


def edge_weights(values: ArrayLike, offsets: int, shape: tuple[int, ...]) -> np.ndarray:
    """A (K, *shape) array from one grid of weights for each offset, or one number for each."""
    weights = real_array(values, "weights")
    if weights.shape == (offsets,):
        return np.broadcast_to(weights.reshape(-1, *[1] * len(shape)), (offsets, *shape))
    if weights.shape != (offsets, *shape):
        raise InputError(
            f"The weights have shape {weights.shape}. Give one grid for each offset: {(offsets, *shape)}."
        )
    return weights


def largest_weight(weights: np.ndarray, name: str = "weights") -> int | float:
    """The largest of `weights`, which must all be finite and not negative."""
    if not weights.size:
        return 0
    flat = weights[tuple(slice(None if stride else 1) for stride in weights.strides)].ravel("K")
    if flat.dtype.kind == "f":
        least, largest = flat.min(), flat.max().item()
    else:  # One pass serves, because a negative number read as unsigned is larger than any other.
        unsigned = flat.view(f"u{flat.itemsize}")
        largest = int(max(map_ranges(lambda start, stop: unsigned[start:stop].max(), len(flat))))
        least = flat.min() if largest > np.iinfo(flat.dtype).max else 0
    if not np.isfinite(float(largest)):
        raise InputError(f"The {name} hold NaN or infinity. Replace those with finite numbers.")
    if least < 0:
        raise InputError(f"The {name} go down to {least}, but a cut needs them at 0 or more. Clip them.")
    return largest


def is_whole(values: np.ndarray) -> bool:
    """Whether rounding would change nothing. Infinities count as whole, and NaN does not."""
    if values.dtype.kind != "f":
        return True
    chunks = np.nditer(values, ["external_loop", "buffered", "zerosize_ok"], buffersize=_CHUNK)
    return all(np.array_equal(chunk, np.rint(chunk)) for chunk in chunks)


def quantise(values: np.ndarray, scale: float, limit: int, out: np.ndarray) -> np.ndarray:
    """Fill `out` with `values` times `scale`, rounded, and clamped to plus or minus `limit`."""
    if scale == 1 and values.dtype.kind != "f":
        info = np.iinfo(values.dtype)
        bounds = max(-limit, info.min), min(limit, info.max)
        np.clip(values, *bounds, out=out, casting="unsafe")
        return out
    flags = ["external_loop", "buffered", "zerosize_ok"]
    chunks = np.nditer([values, out], flags, [["readonly"], ["writeonly"]], buffersize=_CHUNK)  # type: ignore
    with chunks, np.errstate(over="ignore"):
        for chunk, result in chunks:
            # Clamped twice, as a float cannot hold every limit.
            rounded = np.clip(np.rint(chunk.astype(np.float64) * scale), -2.0 * limit, 2.0 * limit)
            result[...] = np.clip(rounded.astype(np.int64), -limit, limit)
    return out
