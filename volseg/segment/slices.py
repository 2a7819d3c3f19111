"""Which slices of a label are drawn, and the shape between them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from volseg.parallel import map_threads
from volseg.segment.recut import signed_distance


@dataclass(frozen=True)
class ShapeOptions:
    """The constants of the shape between outlines. Each one's unit stands first in its comment."""

    thickest_outline: int = 3  # Slices. A label whose typical run of slices is longer is already solid.
    sheet_share: float = 0.3  # Share of a slice's voxels with no neighbour across it, that makes it drawn.
    least_doubt: float = 0.5  # Voxels by which an outline may be off beside a drawn slice, plus...
    doubt_of_gap: float = 0.0625  # ...gaps, half way between two, plus...
    doubt_of_change: float = 0.125  # ...shares of the distance between their outlines.
    end_share: float = 0.2  # Share of the way to where the areas' trend ends, at most a gap, that is closed.
    grey_levels: float = 40  # Levels of 256 for each asinh(width), in the optical flow.
    finest_flow: int = 160**2  # Pixels. The flow of larger slices is found at half their size.
    mismatch_blur: float = 2.0  # Voxels.
    least_mismatch: float = 0.02  # Squared asinh(widths).
    patch: float = 1.2  # Voxels, the standard deviation of a patch.
    patch_sharpness: float = 2.0  # A vote's log weight falls by this for each best patch's mismatch.


_OPTIONS = ShapeOptions()
_LEAST_FLOW_SIDE = 32  # OpenCV refuses pictures that are much smaller.


def _sheets(mask: np.ndarray, axis: int) -> np.ndarray:
    """The slices along `axis` that are flat patches with nothing on either side."""
    stack = np.pad(np.moveaxis(mask, axis, 0), [(1, 1), (0, 0), (0, 0)])
    alone = stack[1:-1] & ~stack[2:] & ~stack[:-2]
    patches = alone[:, 1:, 1:] & alone[:, :-1, 1:] & alone[:, 1:, :-1]
    return np.flatnonzero(patches.sum(axis=(1, 2)) > _OPTIONS.sheet_share * stack[1:-1].sum(axis=(1, 2)))


def occupied(mask: np.ndarray, axis: int) -> np.ndarray:
    return np.flatnonzero(np.moveaxis(mask, axis, 0).any(axis=(1, 2)))


def drawn_slices(mask: np.ndarray) -> dict[int, np.ndarray]:
    """The indices of the drawn slices, by axis. Empty if there is no gap to fill."""
    stacks = {}
    for axis in range(3):
        slices = occupied(mask, axis)
        runs = [len(run) for run in np.split(slices, np.flatnonzero(np.diff(slices) > 1) + 1)]
        if (
            len(runs) > 1
            and min(runs) <= _OPTIONS.thickest_outline
            and np.median(runs) <= _OPTIONS.thickest_outline + 1
        ):
            stacks[axis] = np.mean(runs), slices
    sheets = {axis: found for axis in range(3) if len(found := _sheets(mask, axis))}
    # One stack explains everything, unless the slices on another axis cross it.
    for axis, (_, slices) in sorted(stacks.items(), key=lambda stack: stack[1][0]):
        if len(sheets) < 2 or len(sheets.get(axis, ())) > len(slices) / 2:
            return {axis: slices}
    return sheets if len(sheets) > 1 else {}


def end_lengths(mask: np.ndarray, axis: int, drawn: np.ndarray) -> list[float]:
    """How many slices past its first and its last outline the object may run."""
    everywhere, lengths = occupied(mask, axis), []
    for end, inner in ((0, 1), (-1, -2)):
        length = 0.0
        if len(drawn) > 1:
            last, before = (np.count_nonzero(mask.take(drawn[at], axis)) for at in (end, inner))
            length = _OPTIONS.end_share * abs(drawn[end] - drawn[inner]) * last / max(before - last, last)
        # Outlines on other axes show how far it goes.
        beyond = abs(everywhere[end] - drawn[end])
        lengths.append(beyond + 1.0 if beyond else float(length))
    return lengths


@dataclass(frozen=True)
class Shape:
    """Signed distances (z, y, x) to two guesses at the outline, and how far off these may be.

    `smooth` follows from the drawn outlines alone. `carried` has moved with the image from slice to slice.
    `votes`, from -1 to 1, are the sides of the drawn patches that look most like a voxel's own.
    """

    smooth: np.ndarray
    carried: np.ndarray
    votes: np.ndarray
    doubt: np.ndarray


class _Stack:
    """One label's outlines on slices along the first axis. `grey` is the image in asinh(widths)."""

    def __init__(self, mask: np.ndarray, grey: np.ndarray, drawn: np.ndarray, spacing: np.ndarray) -> None:
        self._grey, self._drawn, self._step = grey, drawn, float(spacing[0])
        self._outlines = np.stack(map_threads(lambda z: signed_distance(mask[z], spacing[1:]), drawn))
        self.shape = Shape(
            *(np.full(mask.shape, fill, np.float32) for fill in (-1e3, -1e3, 0, _OPTIONS.least_doubt))
        )
        self.shape.smooth[drawn] = self.shape.carried[drawn] = self._outlines

    def _carry(self, number: int, slices: range) -> np.ndarray:
        """An outline moved along `slices` by optical flow, and the image that moved with it."""
        import cv2

        height, width = self._grey.shape[1:]
        flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        flow.setFinestScale(
            int(height * width > _OPTIONS.finest_flow and min(height, width) > 2 * _LEAST_FLOW_SIDE)
        )
        padding = [(0, max(0, _LEAST_FLOW_SIDE - side)) for side in (height, width)]

        def picture(z: int) -> np.ndarray:
            levels = np.clip(_OPTIONS.grey_levels * self._grey[z] + 128, 0, 255)
            return np.ascontiguousarray(np.pad(levels.astype(np.uint8), padding, "edge"))

        pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
        moving, moved = np.dstack([self._outlines[number], self._grey[self._drawn[number]]]), []
        for z in slices:
            sources = pixels + flow.calc(picture(z), picture(z - slices.step), None)[:height, :width]
            moving = cv2.remap(moving, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            moved.append(moving)
        return np.moveaxis(np.stack(moved), 3, 0)

    def _mismatch(self, greys: np.ndarray, slices: slice, blur: float) -> np.ndarray:
        import cv2

        blurred = [cv2.GaussianBlur(each, (0, 0), blur) for each in np.square(greys - self._grey[slices])]
        return np.array(blurred) + np.float32(_OPTIONS.least_mismatch)

    def _votes(self, z: int, carried: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """`carried` is (outline or image, from below or above, y, x). The flow may be a voxel off."""
        (height, width), margins = carried.shape[2:], [(0, 0), (0, 0), (1, 1), (1, 1)]
        padded = np.pad([np.tanh(carried[0]), carried[1]], margins, "edge")
        shifts = product(range(3), repeat=2)
        sides, greys = np.concatenate([padded[..., y : y + height, x : x + width] for y, x in shifts], axis=1)
        mismatch = self._mismatch(greys, slice(z, z + 1), _OPTIONS.patch)
        weights = np.exp(np.maximum(mismatch * (-_OPTIONS.patch_sharpness / mismatch.min(axis=0)), -20))
        weights *= np.resize(shares, len(weights))[:, None, None]
        return (weights * sides).sum(axis=0) / weights.sum(axis=0)

    def fill_gap(self, number: int) -> None:
        from scipy.interpolate import PchipInterpolator

        first, last = self._drawn[number : number + 2].tolist()
        if not (slices := range(first + 1, last)):
            return
        between, nearby = slice(first + 1, last), slice(max(0, number - 1), number + 3)
        self.shape.smooth[between] = PchipInterpolator(self._drawn[nearby], self._outlines[nearby])(slices)
        both = np.stack([self._carry(number, slices), self._carry(number + 1, slices[::-1])[:, ::-1]], axis=1)
        share = ((np.array(slices, np.float32) - first) / (last - first))[:, None, None]
        shares = np.array([1 - share, share])
        trust = shares / [self._mismatch(greys, between, _OPTIONS.mismatch_blur) for greys in both[1]]
        self.shape.carried[between] = np.average(both[0], axis=0, weights=trust)
        for at, z in enumerate(slices):
            self.shape.votes[z] = self._votes(z, both[:, :, at], shares[:, at])
        change = _OPTIONS.doubt_of_change * np.abs(self._outlines[number + 1] - self._outlines[number])
        self.shape.doubt[between] += (
            4 * share * (1 - share) * (_OPTIONS.doubt_of_gap * (last - first) * self._step + change)
        )

    def close_end(self, number: int, length: float) -> None:
        """Round off the first (0) or last (-1) outline over `length` slices."""
        end, step, outline = int(self._drawn[number]), 1 if number else -1, self._outlines[number]
        stop = int(np.clip(end + step * (int(length) + 1), -1, len(self._grey)))
        if not (slices := range(end + step, stop, step)):
            return
        away = np.arange(1, len(slices) + 1, dtype=np.float32)[:, None, None]
        taper = (outline.max() + 1) * (away / length) ** 2
        self.shape.smooth[slices] = outline - taper
        self.shape.carried[slices] = self._carry(number, slices)[0] - taper
        self.shape.votes[slices] = np.tanh(self.shape.carried[slices])
        self.shape.doubt[slices] += 4 * _OPTIONS.doubt_of_gap * away * self._step


def shape_between(
    mask: np.ndarray, grey: np.ndarray, drawn: dict[int, np.ndarray], spacing: np.ndarray
) -> Shape:
    """The shape that the `drawn` slices of `mask` imply. Where axes differ, the surer one counts."""
    shapes = []
    for axis, slices in drawn.items():
        outlines, image = (np.moveaxis(each, axis, 0) for each in (mask, grey))
        stack = _Stack(outlines, image, slices, np.r_[spacing[axis], np.delete(spacing, axis)])
        map_threads(stack.fill_gap, range(len(slices) - 1))
        for number, length in zip((0, -1), end_lengths(mask, axis, slices), strict=True):
            stack.close_end(number, length)
        shapes.append([np.moveaxis(each, 0, axis) for each in vars(stack.shape).values()])
    if len(shapes) == 1:
        return Shape(*shapes[0])
    fields = np.array(shapes)
    return Shape(*np.average(fields, axis=0, weights=np.broadcast_to(fields[:, -1:] ** -4, fields.shape)))
