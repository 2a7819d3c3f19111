"""The values of an image within one region, as IBSI defines their statistics."""

from collections.abc import Sequence

import numpy as np

from volseg.grid import Box, Grid, widened

_PEAK_RADIUS_MM = 10 * (3 / (4 * np.pi)) ** (1 / 3)  # A ball of 1 ml.


def statistics(
    values: np.ndarray, percentiles: Sequence[float], counts: np.ndarray | None = None
) -> dict[str, float | None]:
    """Of the values that are numbers. `sd` divides by their count; percentiles interpolate linearly.

    With `counts` they are a histogram: finite, in order, and each that often.
    """
    ranks = {"min": 0.0, **{f"p{rank:g}": rank for rank in percentiles}, "median": 50.0, "max": 100.0}
    ranks = dict(sorted(ranks.items(), key=lambda item: item[1]))
    # NumPy sorts 32-bit numbers with vector instructions, which beats selecting several ranks.
    ordered = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    ordered = ordered.astype(np.promote_types(values.dtype, np.float32))
    if not len(ordered):
        return dict.fromkeys(["mean", "sd", *ranks])
    ordered.sort()
    places = np.array(list(ranks.values())) / 100 * ((len(ordered) if counts is None else counts.sum()) - 1)
    ends = np.array([np.floor(places), np.ceil(places)], int)
    if counts is None:
        mean, sd = ordered.mean(dtype=float), ordered.std(dtype=float)
    else:
        ends, mean = np.searchsorted(counts.cumsum(), ends, "right"), np.average(ordered, weights=counts)
        sd = np.sqrt(np.average((ordered - mean) ** 2, weights=counts))
    below, above = ordered[ends].astype(float)
    levels = below + places % 1 * (above - below)
    return {"mean": float(mean), "sd": float(sd)} | dict(zip(ranks, levels.tolist(), strict=True))


def peak(image: np.ndarray, grid: Grid, box: Box, mask: np.ndarray) -> float | None:
    """The greatest mean of a 1 ml ball centred on a voxel of the mask, which covers `box` of the image."""
    from scipy.signal import fftconvolve

    reach = np.minimum(_PEAK_RADIUS_MM / grid.spacing, grid.shape).astype(int)
    offsets = np.moveaxis(np.indices(2 * reach + 1), 0, 3) - reach
    ball = (np.linalg.norm(offsets * grid.spacing, axis=3) <= _PEAK_RADIUS_MM).astype(float)
    wide = widened(box, reach, grid.shape)
    inner = tuple(
        slice(part.start - outer.start, part.stop - outer.start)
        for part, outer in zip(box, wide, strict=True)
    )
    known = np.isfinite(image[wide])
    if not (centres := mask & known[inner]).any():
        return None
    sums, counts = (
        fftconvolve(each.astype(float), ball, "same")[inner][centres]
        for each in (np.where(known, image[wide], 0), known)
    )
    return float((sums / counts).max())
