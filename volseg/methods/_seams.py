"""Graph-cut seams (Kwatra et al. 2003): pass from one image to another where they differ least."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut import HEAVIEST_EDGE, min_cut
from volseg.cut.offsets import edge_ends
from volseg.energy.boundary import FORBIDDEN, NEAREST, Boundary, boundary_weights
from volseg.energy.inputs import finite_channels, has_data, image_of, placed
from volseg.energy.neighbours import neighbour_offsets
from volseg.energy.result import Result
from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box, transform_points
from volseg.memory import require_memory
from volseg.methods.inputs import (
    SMALLER_IMAGE,
    Image,
    require_count,
    sample_indices,
)
from volseg.progress import note, stage
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

FIRST, SECOND = 1, 2

_NO_OVERLAP = "The images do not overlap, so there is no seam. Check the offset or their positions."
_ON_LATTICE_VOXELS = 0.01
_LEAST_OVERLAP, _USUAL_OVERLAP = 2, 30
_MATCHED_PIXELS = 2000


@dataclass(frozen=True, eq=False, kw_only=True)
class Joined(Result):
    """A `Result` whose `labels` say which input each voxel is from: 1, 2, or 0 for neither.

    Attributes
    ----------
    volume
        The joined image.
    """

    volume: Volume

    @property
    def sources(self) -> LabelMap:
        """The `labels`."""
        return self.labels


@dataclass(frozen=True, eq=False, kw_only=True)
class Loop(Result):
    """A `Result` whose `labels` (time, y, x) are 1 where the loop's first frames show the video's end.

    Attributes
    ----------
    frames
        The loop, with the video's axes.
    """

    frames: np.ndarray

    @property
    def from_end(self) -> np.ndarray:
        """The `labels`, as booleans."""
        return self.labels.array.view(bool)


def _cut_seam(
    first: np.ndarray, second: np.ndarray, shared: np.ndarray, pins: np.ndarray, solver: str
) -> tuple[np.ndarray, dict[str, float]]:
    """Which `shared` voxels to take from `second`, given some `pins`, and the cost of the seam.

    A seam between neighbours s and t costs |A(s) - B(s)| + |A(t) - B(t)|.
    """
    with stage("seam"):
        (one, _), (other, _) = (finite_channels(each.reshape(*shared.shape, -1)) for each in (first, second))
        difference = one - other
        mismatch = np.sqrt(np.einsum("...c,...c", difference, difference)) * shared
        offsets = neighbour_offsets(6, shared.shape)
        costs, exists = (
            np.zeros((len(offsets), *shared.shape), np.float32),
            np.zeros((len(offsets), *shared.shape), bool),
        )
        ends = [edge_ends(offset, shared.shape) for offset in offsets]
        for k, (here, there) in enumerate(ends):
            costs[k][here], exists[k][here] = mismatch[here] + mismatch[there], shared[here] & shared[there]
        # The extra step picks a short seam where the images agree exactly.
        weights = (
            boundary_weights(costs, (HEAVIEST_EDGE - 1) / (costs.max() or 1), extra=1 + NEAREST) * exists
        )
        terminal = np.array([0, -FORBIDDEN, FORBIDDEN], np.int32)[pins]
        chosen = min_cut(terminal, weights, offsets, solver=solver).source_side & shared
    return chosen, {
        "boundary": Boundary(np.multiply(costs, exists, out=costs), offsets).cost(chosen.view(np.uint8))
    }


def _beside(mask: np.ndarray) -> np.ndarray:
    near = np.zeros_like(mask)
    for here, there in (edge_ends(offset, mask.shape) for offset in neighbour_offsets(6)):
        near[here] |= mask[there]
        near[there] |= mask[here]
    return near


def _covered(channels: np.ndarray) -> np.ndarray:
    if channels.dtype.kind != "f":
        return np.ones(channels.shape[:3], bool)
    return np.asarray(has_data(channels).all(axis=3))


def _first_from_second(first: Volume, second: Volume, offset: ArrayLike | None) -> np.ndarray:
    """The 4x4 matrix from the second image's indices to the first's."""
    if offset is None:
        return first.grid.index_from_world @ second.grid.world_from_index
    steps = np.atleast_1d(np.asarray(offset, float))
    if steps.shape not in ([(2,), (3,)] if first.grid.is_picture else [(3,)]) or not np.isfinite(steps).all():
        raise InputError("The offset must be a number of voxels for each of the image's axes.")
    matrix = np.eye(4)
    matrix[3 - len(steps) : 3, 3] = steps
    return matrix


def _on_lattice(image: Volume, lattice_from_index: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image's channels on another lattice, which of those voxels it covers, and the first one's index."""
    corners = np.array(list(itertools.product(*((0, size - 1) for size in image.grid.shape))))
    landed = transform_points(lattice_from_index, corners)
    corner = np.rint(landed[0])
    if np.abs(landed - corners - corner).max() < _ON_LATTICE_VOXELS:
        return image.channels, _covered(image.channels), corner
    from scipy.ndimage import affine_transform

    note("The second image was resampled onto the first one's voxels.")
    corner = np.rint(landed.min(axis=0))
    extent = np.rint(landed.max(axis=0)) - corner + 1
    require_memory(extent.prod() * (8 * image.channels.shape[3] + 1), "Resampling", SMALLER_IMAGE)
    index_from_new = np.linalg.inv(lattice_from_index)
    index_from_new[:3, 3] = transform_points(index_from_new, corner)
    resample = partial(affine_transform, matrix=index_from_new, output_shape=tuple(extent.astype(int)))
    known = _covered(image.channels)
    covered = resample(known, order=0, mode="grid-constant")
    filled = image.channels if known.all() else Image.read(image).extended().array
    parts = [resample(channel, order=1, mode="nearest") for channel in np.moveaxis(filled, 3, 0)]
    return np.stack(parts, axis=3), covered, corner


def _pins(coverage: np.ndarray, box: Box, marks: np.ndarray | None) -> np.ndarray:
    """In the overlap's `box`, the voxels that touch the part of one image alone must come from that image."""
    by_first, by_second = (_beside(coverage == image)[box] for image in (FIRST, SECOND))
    pins = (FIRST * (by_first & ~by_second) + SECOND * (by_second & ~by_first)).astype(np.uint8)
    if marks is not None:
        pins = np.where(marks[box], marks[box], pins)
    pins *= coverage[box] == FIRST | SECOND
    for image, near in ((FIRST, by_first), (SECOND, by_second)):
        if not (near.any() or (pins == image).any()):
            raise InputError(
                "One image lies wholly within the other, so no seam is needed. Give the second an offset, "
                "or give seeds: 1 on what to keep of the first, and 2 on what to keep of the second."
            )
    return pins


def join_images(
    first: Any,
    second: Any,
    offset: ArrayLike | None = None,
    *,
    seeds: Any = None,
    spacing: ArrayLike | None = None,
    solver: str = "grid",
) -> Joined:
    """Join two overlapping pictures or volumes along the seam where they differ least.

    Parameters
    ----------
    first, second
        Each a `Volume`, a SimpleITK image or an array. Where one has no data, the other shows.
    offset
        The index of the second's first voxel in the first, in array order. Without it, the images are placed
        by their positions in space.
    seeds
        On the first image: 1 or 2 where that image must show.
    spacing
        The voxel size of a plain array, in its axis order.
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.

    Returns
    -------
    Joined
        The joined `volume`, the `sources` of its voxels, and the seam's `energy`.
    """
    first = image_of(first, spacing, seeds)
    second = image_of(second, spacing, second if first.array.ndim == 3 and np.ndim(second) == 3 else None)
    if first.channels.shape[3] != second.channels.shape[3]:
        raise InputError("The two images have different numbers of channels. Save both in the same way.")
    with stage("place"):
        moved, covered, corner = _on_lattice(second, _first_from_second(first, second, offset))
        if (corner >= first.grid.shape).any() or (corner + covered.shape <= 0).any():
            raise InputError(_NO_OVERLAP)
        start = np.minimum(corner, 0).astype(int)
        shape = np.maximum(first.grid.shape, corner + covered.shape).astype(int) - start
        kind = np.result_type(first.array, second.array)
        require_memory(shape.prod() * (moved.shape[3] * 2 * kind.itemsize + 6), "Joining", SMALLER_IMAGE)
        canvases, coverage = np.zeros((2, *shape, moved.shape[3]), kind), np.zeros(shape, np.uint8)
        in_first = tuple(map(slice, -start, first.grid.shape - start))
        in_second = tuple(map(slice, corner.astype(int) - start, corner.astype(int) + covered.shape - start))
        canvases[0][in_first], canvases[1][in_second] = first.channels, moved
        coverage[in_first] = _covered(first.channels) * np.uint8(FIRST)
        coverage[in_second] |= covered * np.uint8(SECOND)
        shared, marks = coverage == FIRST | SECOND, None
        if (box := bounding_box(shared)) is None:
            raise InputError(_NO_OVERLAP)
        if seeds is not None:
            marks = np.zeros(shape, np.uint16)
            marks[in_first] = placed(Seeds, seeds, first.grid).array
            if marks.max() > SECOND:
                raise InputError(
                    "Seeds for a seam are 1 for the first image and 2 for the second, and no more."
                )
    chosen, parts = _cut_seam(
        canvases[0][box], canvases[1][box], shared[box], _pins(coverage, box, marks), solver
    )
    coverage[shared] = FIRST
    coverage[box][chosen] = SECOND
    joined = np.where((coverage == SECOND)[..., None], canvases[1], canvases[0])
    world_from_index = first.grid.world_from_index.copy()
    world_from_index[:3, 3] = first.grid.to_world(start)
    grid = Grid(tuple(shape), world_from_index)
    volume = Volume(joined if first.array.ndim == 4 else joined[..., 0], grid)
    return Joined(LabelMap(coverage, grid, {FIRST: "first", SECOND: "second"}), parts, volume=volume)


def _best_period(frames: np.ndarray, overlap: int) -> int:
    """The delay, of at least half the video, after which `overlap` frames are most like the first ones."""
    pixels = frames.reshape(len(frames), -1)
    pixels = finite_channels(pixels[None, :, sample_indices(pixels.shape[1], _MATCHED_PIXELS), None])[0][0]
    periods = range(max(overlap, len(frames) // 2), len(frames) - overlap + 1)
    return min(
        periods[::-1], key=lambda period: np.abs(pixels[period : period + overlap] - pixels[:overlap]).mean()
    )


def loop_video(frames: Any, *, overlap: int | None = None, solver: str = "grid") -> Loop:
    """Make a video loop: each pixel jumps back to the start at its own best moment.

    Parameters
    ----------
    frames
        (time, y, x) or (time, y, x, channel): an array, a `Volume` or a SimpleITK image.
    overlap
        The jumps lie within this many frames. By default a fifth of the video, and at most 30.
    solver
        "grid", or "pymaxflow", which gives the same labels more slowly.

    Returns
    -------
    Loop
        The looping `frames`, and the seam's `energy`.
    """
    video = np.asarray(Volume.of(frames) if hasattr(frames, "GetSize") else frames)
    if video.ndim not in (3, 4) or len(video) < 2 * _LEAST_OVERLAP:
        raise InputError(
            f"A video is (time, y, x) or (time, y, x, channel), with {2 * _LEAST_OVERLAP} frames or more."
        )
    if overlap is None:
        overlap = int(np.clip(len(video) // 5, _LEAST_OVERLAP, _USUAL_OVERLAP))
    require_count("overlap", overlap, _LEAST_OVERLAP, len(video) // 2)
    period = _best_period(video, overlap)
    start, end = video[:overlap], video[period : period + overlap]
    pins = np.zeros(start.shape[:3], np.uint8)
    pins[0], pins[-1] = SECOND, FIRST
    from_end, parts = _cut_seam(start, end, np.ones(pins.shape, bool), pins, solver)
    looped = video[:period].copy()
    looped[:overlap][from_end] = end[from_end]
    return Loop(LabelMap.of(from_end), parts, frames=looped)
