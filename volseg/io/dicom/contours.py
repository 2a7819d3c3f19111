"""Between a slice's mask and its outlines. Points are (row, column), with pixel centres at whole numbers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

_ON_CENTRE = 0.02  # Pixels. Files round their coordinates.
_HOLE_SHARE = 0.9  # A contour with this much of its inside already filled is a hole.


def _counted(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each position repeated `counts` times, and the number of each repeat from 0."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) - (np.cumsum(counts) - counts)[which]


def _inside(points: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The pixel centres that have an odd number of edges to their left. A keyhole's two edges cancel."""
    ends = np.roll(points, -1, axis=0)
    first, stop = np.sort(np.ceil([points[:, 0], ends[:, 0]]).clip(0, shape[0]).astype(int), axis=0)
    edge, step = _counted(stop - first)
    rows, start, travel = first[edge] + step, points[edge], (ends - points)[edge]
    columns = start[:, 1] + (rows - start[:, 0]) * travel[:, 1] / travel[:, 0]
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, np.ceil(columns.round(6)).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _centres_on(points: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, ...]:
    """The pixels whose centres an outline with whole-numbered corners passes through."""
    corners = points.astype(int)
    travel = np.roll(corners, -1, axis=0) - corners
    counts = np.gcd(*travel.T).clip(1, 2 * max(shape))
    edge, step = _counted(counts)
    centres = corners[edge] + travel[edge] * step[:, None] // counts[edge, None]
    return tuple(centres[((centres >= 0) & (centres < shape)).all(axis=1)].T)


def fill_contours(contours: Sequence[np.ndarray], shape: Sequence[int], exclusive: bool) -> np.ndarray:
    """The pixels whose centres the contours of one slice enclose.

    A contour within another is a hole, and those that merely cross are joined, unless they are `exclusive`.
    Contours that run from centre to centre, as those traced from a mask often do, include those pixels.
    """
    traced = all(np.abs(points - np.rint(points)).max() < _ON_CENTRE for points in contours)
    contours = [np.rint(points) for points in contours] if traced else contours
    mask, parts = np.zeros(shape, bool), []
    for points in contours:
        low, high = np.ceil([points.min(axis=0), points.max(axis=0)]).clip(0, shape).astype(int)
        parts.append((tuple(map(slice, low, high)), _inside(points - low, high - low)))
    for box, inside in sorted(parts, key=lambda part: -np.count_nonzero(part[1])):
        if exclusive:
            mask[box] ^= inside
        elif inside.any():
            mask[box][inside] = mask[box][inside].mean() < _HOLE_SHARE
    for points in contours if traced else ():
        mask[_centres_on(points, shape)] = True
    return mask


def _from_leftmost(ring: np.ndarray) -> np.ndarray:
    """The ring with a point wherever it passes between two rows, starting at the leftmost such point."""
    ring = np.stack([ring, (ring + np.roll(ring, -1, axis=0)) / 2], axis=1).reshape(-1, 2)
    return np.roll(ring, -np.where(ring[:, 0] % 1 == 0.5, ring[:, 1], np.inf).argmin(), axis=0)


def _with_keyholes(rings: Iterable[np.ndarray]) -> np.ndarray:
    """Each hole joins the outline by a channel of no width, which runs left between two rows of pixels."""
    outer, *holes = sorted(map(_from_leftmost, rings), key=lambda ring: ring[0, 1])
    for hole in holes:
        level = np.flatnonzero((outer[:, 0] == hole[0, 0]) & (outer[:, 1] < hole[0, 1]))
        door = level[outer[level, 1].argmax()]
        outer = np.concatenate([outer[: door + 1], hole, hole[:1], outer[door:]])
    return outer


def trace_contours(mask: np.ndarray) -> Iterator[np.ndarray]:
    """One closed outline for each piece, halfway between the pixels inside and outside.

    Holes are keyholes, which unlike nested contours mean the same to every reader.
    """
    from contourpy import contour_generator
    from scipy import ndimage

    pieces = ndimage.label(mask)[0]
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        # Above one half, pixels that touch at a corner stay apart, as they do in `pieces`.
        lines: Any = contour_generator(z=np.pad(pieces[box] == number, 1)).lines(0.501)
        corner = [along.start - 1 for along in box]
        outline = _with_keyholes(np.rint(2 * line[:-1, ::-1]) / 2 + corner for line in lines)
        heading = np.sign(np.roll(outline, -1, axis=0) - outline)
        yield outline[(heading != np.roll(heading, 1, axis=0)).any(axis=1)]
