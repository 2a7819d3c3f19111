"""Live-wire, or intelligent scissors (Mortensen and Barrett 1995): paths that cling to edges."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.compiled import kernel
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.memory import require_memory
from volseg.methods.inputs import SMALLER_IMAGE, Image
from volseg.progress import checkpoint, stage
from volseg.volume import LabelMap

_STEPS = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])
_FLAT_COST = 500  # Of half a step across a flat patch. Whole costs let the queue be a ring of buckets.
_EDGE_COST = 5  # Of half a step along the strongest edge.
_BUCKETS = 2048  # More than the dearest step.
_PIXELS_AT_ONCE = 2**19  # A CT slice is searched whole on the click, so that no move has to wait.
_BLUR_PIXELS = 1.0
_UNREACHED = np.iinfo(np.int64).max
_LEVEL, _WAITING = 0, 1


def _half_step_costs(channels: np.ndarray) -> np.ndarray:
    """(y, x, 4): each pixel's share of the cost of a step in each direction, low if an edge runs that way."""
    import cv2

    yy, yx, xx = np.zeros((3, *channels.shape[:2]), np.float32)
    for channel in np.moveaxis(channels, 2, 0):
        smooth = cv2.GaussianBlur(channel, (0, 0), _BLUR_PIXELS)
        along_y, along_x = cv2.Sobel(smooth, cv2.CV_32F, 0, 1), cv2.Sobel(smooth, cv2.CV_32F, 1, 0)
        yy += along_y**2
        yx += along_y * along_x
        xx += along_x**2
    typical = float(yy.mean(dtype=float) + xx.mean(dtype=float)) / 2 or 1.0
    costs = np.empty((*channels.shape[:2], 4), np.uint16)
    for direction, (dy, dx) in enumerate(_STEPS[:4].tolist()):
        length = (dy**2 + dx**2) ** 0.5
        across = (dx**2 * yy - 2 * dy * dx * yx + dy**2 * xx) / (length**2 * typical)
        costs[..., direction] = length * (_EDGE_COST + _FLAT_COST / (1 + np.maximum(across, 0))) + 0.5
    return costs


@kernel
def _unlink(links: np.ndarray, pixel: int) -> None:
    before, after = links[pixel, 0], links[pixel, 1]
    links[before, 1], links[after, 0] = after, before


@kernel
def _link(links: np.ndarray, pixel: int, distance: int) -> None:
    bucket = len(links) - _BUCKETS + distance % _BUCKETS
    first = links[bucket, 1]
    links[pixel, 0], links[pixel, 1] = bucket, first
    links[bucket, 1] = links[first, 0] = pixel


@kernel
def _settle(
    costs: np.ndarray,
    distances: np.ndarray,
    arrivals: np.ndarray,
    links: np.ndarray,
    state: np.ndarray,
    count: int,
) -> None:
    """Dijkstra's search, with Dial's buckets as linked rings, for `count` more pixels."""
    height, width, _ = costs.shape
    level, waiting = state[_LEVEL], state[_WAITING]
    while waiting and count:
        pixel = links[len(distances) + level % _BUCKETS, 1]
        if pixel >= len(distances):
            level += 1
            continue
        _unlink(links, pixel)
        waiting, count = waiting - 1, count - 1
        y, x = pixel // width, pixel % width
        for step in range(8):
            to_y, to_x = y + _STEPS[step, 0], x + _STEPS[step, 1]
            if not (0 <= to_y < height and 0 <= to_x < width):
                continue
            other = to_y * width + to_x
            distance = level + np.int64(costs[y, x, step % 4]) + np.int64(costs[to_y, to_x, step % 4])
            if distance < distances[other]:
                if distances[other] == _UNREACHED:
                    waiting += 1
                else:
                    _unlink(links, other)
                distances[other], arrivals[other] = distance, step
                _link(links, other, distance)
    state[_LEVEL], state[_WAITING] = level, waiting


@kernel
def _walk_back(distances: np.ndarray, arrivals: np.ndarray, width: int, pixel: int) -> np.ndarray:
    pixels = [pixel]
    while distances[pixel]:
        pixel -= _STEPS[arrivals[pixel], 0] * width + _STEPS[arrivals[pixel], 1]
        pixels.append(pixel)
    return np.array(pixels)


def _pixel_at(point: ArrayLike, shape: tuple[int, ...]) -> int:
    """The flat index of the pixel nearest to (y, x); a pointer may stray past the picture."""
    position = np.asarray(point, float)
    if position.shape != (2,) or not np.isfinite(position).all():
        raise InputError(f"A point is two numbers (y, x), not {point!r}.")
    y, x = np.clip(np.rint(position), 0, np.subtract(shape[:2], 1)).astype(int)
    return int(y * shape[1] + x)


class AnchoredWire:
    """The cheapest paths from one anchor. The search spreads only as far as it is asked to.

    Parameters
    ----------
    costs
        (y, x, 4), which `LiveWire.from_anchor` supplies.
    anchor
        The pixel (y, x).
    """

    def __init__(self, costs: np.ndarray, anchor: ArrayLike) -> None:
        self._costs = costs
        size, start = costs[..., 0].size, _pixel_at(anchor, costs.shape)
        self._distances = np.full(size, _UNREACHED)
        self._arrivals = np.empty(size, np.uint8)
        self._links = np.empty((size + _BUCKETS, 2), np.int32)
        self._links[size:] = np.arange(size, size + _BUCKETS)[:, None]
        self._distances[start] = 0
        self._links[start], self._links[size] = size, start
        self._state = np.array([0, 1])
        self._spread()

    def _spread(self) -> None:
        checkpoint()
        _settle(self._costs, self._distances, self._arrivals, self._links, self._state, _PIXELS_AT_ONCE)

    def _reach(self, point: ArrayLike) -> int:
        pixel = _pixel_at(point, self._costs.shape)
        while self._distances[pixel] > self._state[_LEVEL]:
            self._spread()
        return pixel

    def path_to(self, point: ArrayLike) -> np.ndarray:
        """The cheapest path from the anchor to a pixel.

        Parameters
        ----------
        point
            (y, x).

        Returns
        -------
        ndarray
            Its pixels (n, 2), as y and x, with both ends.
        """
        width = self._costs.shape[1]
        pixels = _walk_back(self._distances, self._arrivals, width, self._reach(point))
        return np.column_stack(np.divmod(pixels[::-1], width))

    def cost_to(self, point: ArrayLike) -> float:
        """The cost of the cheapest path from the anchor to a pixel.

        Parameters
        ----------
        point
            (y, x).

        Returns
        -------
        float
            A step to the side across a flat patch costs about 1.
        """
        return float(self._distances[self._reach(point)]) / (2 * _FLAT_COST)


class LiveWire:
    """Shortest paths on the 8-connected grid of a picture.

    A step costs its length times 0.01 + 1 / (1 + g^2 / mean g^2), where g is the gradient across the step.

    Parameters
    ----------
    picture
        An array (y, x) or (y, x, channel), or a `Volume` or SimpleITK image of one slice.
    """

    def __init__(self, picture: Any) -> None:
        volume = Image.read(picture).extended()
        if not volume.grid.is_picture:
            raise InputError(
                "Live-wire works on one picture or slice. For a volume, use it in `volseg edit`."
            )
        require_memory(48 * volume.grid.size, "Live-wire", SMALLER_IMAGE)
        self._costs = _half_step_costs(volume.array[0])

    def from_anchor(self, anchor: ArrayLike) -> AnchoredWire:
        """Start a path, as on a click.

        Parameters
        ----------
        anchor
            The pixel (y, x).

        Returns
        -------
        AnchoredWire
            Call its `path_to` for each move of the pointer.
        """
        return AnchoredWire(self._costs, anchor)


def trace_outline(image: Any, points: ArrayLike, *, spacing: ArrayLike | None = None) -> Result:
    """Label what lies on and inside a closed live-wire.

    Parameters
    ----------
    image
        A picture, as for `LiveWire`.
    points
        (n, 2) pixels as y and x, in order round the object.
    spacing
        The voxel size of a plain array, in its axis order.

    Returns
    -------
    Result
        Labels (1, y, x) of 0 and 1. The energy is the outline's cost.
    """
    import cv2

    volume, anchors = Image.read(image, spacing), np.asarray(points, float)
    if anchors.ndim != 2 or anchors.shape[1] != 2 or len(anchors) < 3:
        raise InputError("An outline needs at least three points, each of two numbers.")
    with stage("edge costs"):
        wire = LiveWire(volume.extended())
    _, height, width = volume.grid.shape
    if not ((anchors >= 0) & (anchors <= (height, width))).all():
        raise InputError(f"A point lies outside the picture, which is {width} wide and {height} high.")
    paths, cost = [], 0.0
    with stage("paths", len(anchors)) as advance:
        for start, end in pairwise([*anchors, anchors[0]]):
            anchored = wire.from_anchor(start)
            paths.append(anchored.path_to(end))
            cost += anchored.cost_to(end)
            advance()
    inside = np.zeros(volume.grid.shape, np.uint8)
    cv2.fillPoly(inside[0], [np.concatenate(paths)[:, ::-1].astype(np.int32)], 1)
    return Result(LabelMap(volume.labelled(inside), volume.grid), {"boundary": cost})
