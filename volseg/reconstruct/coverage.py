"""Every ray through a silhouette meets the object. These votes keep a cut from forgetting that."""

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.reconstruct.depth import SIDE, STRIDE, DepthMaps
from volseg.reconstruct.photos import helper

_THIN = 4.0  # Matching windows. Depths are unreliable on parts not much wider than one.
_THIN_VOTE = 0.7
_WELL_INSIDE = 1.5  # Voxels. A ray that only grazes the hull may fairly miss the solid.


def thin_rays(maps: DepthMaps) -> np.ndarray:
    """A vote for each ray, which grows as its way through the hull shortens and leaves less choice."""
    nearest, farthest = np.moveaxis(np.where(maps.spans > 0, maps.spans, np.nan), -1, 0)
    lengths = (1 / farthest - 1 / nearest) / (_THIN * SIDE * maps.photos.pixel)
    return _THIN_VOTE * np.fmax(1 - lengths.astype(float), 0) ** 2


def missed_rays(maps: DepthMaps, field: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """Which rays go well into the hull, whose signed distance is `field`, and yet meet nothing `solid`."""
    photos = maps.photos
    return np.array(
        map_threads(
            lambda view: _missed(photos.rays(view), maps.spans[view], field, solid), range(len(photos))
        )
    )


def vote_along_rays(maps: DepthMaps, votes: np.ndarray, inside: np.ndarray) -> None:
    """Add each ray's vote to `inside`, all along its way through the hull."""
    ray_area = (STRIDE * maps.photos.pixel) ** 2
    for view in range(len(votes)):
        _deposit(maps.photos.rays(view), maps.spans[view], votes[view] * (ray_area * maps.vote), inside)


@helper
def _voxel(rays: np.ndarray, row: int, column: int, depth: float, axis: int, size: int) -> int:
    direction = STRIDE * (rays[axis, 0] * column + rays[axis, 1] * row) + rays[axis, 2]
    return min(max(int(rays[axis, 3] + depth * direction + 0.5), 0), size - 1)


@helper
def _trace(rays: np.ndarray, row: int, column: int, depth: float, shape: tuple) -> tuple[int, int, int]:
    z, y = _voxel(rays, row, column, depth, 0, shape[0]), _voxel(rays, row, column, depth, 1, shape[1])
    return z, y, _voxel(rays, row, column, depth, 2, shape[2])


@kernel(fastmath=True)
def _missed(rays: np.ndarray, spans: np.ndarray, field: np.ndarray, solid: np.ndarray) -> np.ndarray:
    missed = np.zeros(spans.shape[:2], np.bool_)
    for row, column in np.ndindex(missed.shape):
        if spans[row, column, 0] > 0:
            for depth in range(int(1 / spans[row, column, 0]), int(1 / spans[row, column, 1]) + 2):
                voxel = _trace(rays, row, column, depth, field.shape)
                missed[row, column] |= field[voxel] > _WELL_INSIDE
                if solid[voxel]:
                    missed[row, column] = False
                    break
    return missed


@kernel(fastmath=True)
def _deposit(rays: np.ndarray, spans: np.ndarray, votes: np.ndarray, inside: np.ndarray) -> None:
    """Rays are a few voxels apart, so each spreads its votes over a block of 27, every second voxel."""
    for row, column in np.ndindex(votes.shape):
        if votes[row, column] > 0:
            for depth in range(int(1 / spans[row, column, 0]) + 1, int(1 / spans[row, column, 1]) + 1, 2):
                z, y, x = _trace(rays, row, column, depth, inside.shape)
                for w in range(max(z - 1, 0), min(z + 2, inside.shape[0])):
                    for v in range(max(y - 1, 0), min(y + 2, inside.shape[1])):
                        for u in range(max(x - 1, 0), min(x + 2, inside.shape[2])):
                            inside[w, v, u] += votes[row, column] * (2 / 27)
