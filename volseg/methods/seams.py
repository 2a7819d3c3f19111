"""Graph-cut seams (Kwatra et al. 2003): pass from one image to another where they differ least."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from volseg.cut import HEAVIEST_EDGE, min_cut
from volseg.errors import InputError
from volseg.grid import Box, Grid, bounding_box, transform_points
from volseg.memory import require_memory
from volseg.methods.energy import FORBIDDEN
from volseg.methods.inputs import SMALLER_IMAGE, as_channels, labels_on, require_count, sample_indices
from volseg.progress import note, stage
from volseg.volume import LabelMap, Volume

FIRST, SECOND = 1, 2

_AXES = np.eye(3, dtype=int)
_ON_LATTICE_VOXELS = 0.01
_LEAST_OVERLAP, _USUAL_OVERLAP = 2, 30
_MATCHED_PIXELS = 2000


@dataclass(frozen=True, eq=False)
class Joined:
    """The joined `volume`; the input that each voxel is from, 1 or 2 (0: neither); and the seam's cost."""

    volume: Volume
    sources: LabelMap
    energy: float


@dataclass(frozen=True, eq=False)
class Loop:
    """The looping `frames`. Where `from_end` is set, the first of them show the video's end."""

    frames: np.ndarray
    from_end: np.ndarray
    energy: float


def _pairs(axis: int) -> tuple[Box, Box]:
    """Each voxel that has a next one along `axis`, and that next one."""
    return (*[slice(None)] * axis, slice(None, -1)), (*[slice(None)] * axis, slice(1, None))


def _cut_seam(
    first: np.ndarray, second: np.ndarray, shared: np.ndarray, pins: np.ndarray, solver: str
) -> tuple[np.ndarray, float]:
    """Which `shared` voxels to take from `second`, given some `pins`, and the cost of the seam.

    A seam between neighbours s and t costs |A(s) - B(s)| + |A(t) - B(t)|.
    """
    with stage("seam"):
        difference = as_channels(Volume(first, grid := Grid.regular(shared.shape))).array
        difference = difference - as_channels(Volume(second, grid)).array
        mismatch = np.sqrt(np.einsum("...c,...c", difference, difference)) * shared
        scale = (HEAVIEST_EDGE - 1) / 2 / (mismatch.max() or 1)
        axes = [axis for axis in range(3) if shared.shape[axis] > 1] or [0]
        weights = np.zeros((len(axes), *shared.shape), np.int16)
        for out, (here, there) in zip(weights, map(_pairs, axes), strict=True):
            # The 1 picks a short seam where the images agree exactly.
            out[here] = (np.rint((mismatch[here] + mismatch[there]) * scale) + 1) * (
                shared[here] & shared[there]
            )
        terminal = np.array([0, -FORBIDDEN, FORBIDDEN], np.int32)[pins]
        chosen = min_cut(terminal, weights, _AXES[axes], solver=solver).source_side & shared
        energy = 0.0
        for here, there in map(_pairs, axes):
            parted = (chosen[here] != chosen[there]) & shared[here] & shared[there]
            energy += float(
                mismatch[here][parted].sum(dtype=float) + mismatch[there][parted].sum(dtype=float)
            )
    return chosen, energy


def _beside(mask: np.ndarray) -> np.ndarray:
    near = np.zeros_like(mask)
    for here, there in map(_pairs, range(3)):
        near[here] |= mask[there]
        near[there] |= mask[here]
    return near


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
    placed = transform_points(lattice_from_index, corners)
    corner = np.rint(placed[0])
    if np.abs(placed - corners - corner).max() < _ON_LATTICE_VOXELS:
        return image.channels, np.ones(image.grid.shape, bool), corner
    from scipy.ndimage import affine_transform

    note("The second image was resampled onto the first one's voxels.")
    corner = np.rint(placed.min(axis=0))
    extent = np.rint(placed.max(axis=0)) - corner + 1
    require_memory(extent.prod() * (8 * image.channels.shape[3] + 1), "Resampling", SMALLER_IMAGE)
    index_from_new = np.linalg.inv(lattice_from_index)
    index_from_new[:3, 3] = transform_points(index_from_new, corner)
    resample = partial(affine_transform, matrix=index_from_new, output_shape=tuple(extent.astype(int)))
    covered = resample(np.ones(image.grid.shape, bool), order=0, mode="grid-constant")
    parts = [resample(channel, order=1, mode="nearest") for channel in np.moveaxis(image.channels, 3, 0)]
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
    first: Any, second: Any, offset: ArrayLike | None = None, *, seeds: Any = None, solver: str = "grid"
) -> Joined:
    """Join two overlapping pictures or volumes along the seam where they differ least.

    `offset` is the index of the second's first voxel in the first, in array order. Without it, the images are
    placed by their positions in space. `seeds`, on the first's grid, are 1 or 2 where that image must show.
    """
    first, second = Volume.of(first), Volume.of(second)
    if first.channels.shape[3] != second.channels.shape[3]:
        raise InputError("The two images have different numbers of channels. Save both in the same way.")
    with stage("place"):
        moved, covered, corner = _on_lattice(second, _first_from_second(first, second, offset))
        if (corner >= first.grid.shape).any() or (corner + covered.shape <= 0).any():
            raise InputError(
                "The images do not overlap, so there is no seam. Check the offset or their positions."
            )
        start = np.minimum(corner, 0).astype(int)
        shape = np.maximum(first.grid.shape, corner + covered.shape).astype(int) - start
        kind = np.result_type(first.array, second.array)
        require_memory(shape.prod() * (moved.shape[3] * 2 * kind.itemsize + 6), "Joining", SMALLER_IMAGE)
        canvases, coverage = np.zeros((2, *shape, moved.shape[3]), kind), np.zeros(shape, np.uint8)
        in_first = tuple(map(slice, -start, first.grid.shape - start))
        in_second = tuple(map(slice, corner.astype(int) - start, corner.astype(int) + covered.shape - start))
        canvases[0][in_first], canvases[1][in_second] = first.channels, moved
        coverage[in_first] = FIRST
        coverage[in_second] |= covered * np.uint8(SECOND)
        shared, marks = coverage == FIRST | SECOND, None
        if (box := bounding_box(shared)) is None:
            raise InputError(
                "The images do not overlap, so there is no seam. Check the offset or their positions."
            )
        if seeds is not None:
            marks = np.zeros(shape, np.uint16)
            marks[in_first] = labels_on(first.grid, seeds, "seeds")
            if marks.max() > SECOND:
                raise InputError(
                    "Seeds for a seam are 1 for the first image and 2 for the second, and no more."
                )
    chosen, energy = _cut_seam(
        canvases[0][box], canvases[1][box], shared[box], _pins(coverage, box, marks), solver
    )
    coverage[shared] = FIRST
    coverage[box][chosen] = SECOND
    joined = np.where((coverage == SECOND)[..., None], canvases[1], canvases[0])
    world_from_index = first.grid.world_from_index.copy()
    world_from_index[:3, 3] = first.grid.to_world(start)
    grid = Grid(tuple(shape), world_from_index)
    volume = Volume(joined if first.array.ndim == 4 else joined[..., 0], grid)
    return Joined(volume, LabelMap(coverage, grid, {FIRST: "first", SECOND: "second"}), energy)


def _best_period(frames: np.ndarray, overlap: int) -> int:
    """The delay, of at least half the video, after which `overlap` frames are most like the first ones."""
    pixels = frames.reshape(len(frames), -1)
    pixels = np.nan_to_num(pixels[:, sample_indices(pixels.shape[1], _MATCHED_PIXELS)].astype(np.float32))
    periods = range(max(overlap, len(frames) // 2), len(frames) - overlap + 1)
    return min(
        periods[::-1], key=lambda period: np.abs(pixels[period : period + overlap] - pixels[:overlap]).mean()
    )


def loop_video(frames: Any, *, overlap: int | None = None, solver: str = "grid") -> Loop:
    """Make `frames` (time, y, x[, channel]) loop: each pixel jumps back to the start at its own best moment.

    The jumps lie within `overlap` frames, by default a fifth of the video and at most 30.
    """
    video = np.asarray(frames.array if isinstance(frames, Volume) else frames)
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
    from_end, energy = _cut_seam(start, end, np.ones(pins.shape, bool), pins, solver)
    looped = video[:period].copy()
    looped[:overlap][from_end] = end[from_end]
    return Loop(looped, from_end, energy)
