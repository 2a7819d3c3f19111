"""Every ray through a silhouette meets the object. These votes keep a cut from forgetting that."""

from typing import NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.reconstruct.depth import DepthMaps
from volseg.reconstruct.patchmatch import SIDE, STRIDE
from volseg.reconstruct.projection import nearest_voxel, unproject


class CoverageOptions(NamedTuple):
    thin: float = 4.0  # Matching windows. Depths are unreliable on parts not much wider than one.
    thin_vote: float = 0.7  # Votes of a ray whose way through the hull has no length.
    well_inside: float = 1.5  # Voxels. A ray that goes no deeper into the hull may fairly miss the solid.
    missed_share: float = 0.01  # Of the silhouettes' rays. If more miss the solid, it is cut again.
    missed_vote: float = 3.0  # Votes of each. More views face a point, and may see through it, than graze it.


def thin_rays(maps: DepthMaps, options: CoverageOptions) -> np.ndarray:
    """A vote for each ray, which grows as its way through the hull shortens and leaves less choice."""
    nearest, farthest = np.moveaxis(np.where(maps.spans > 0, maps.spans, np.nan), -1, 0)
    lengths = (1 / farthest - 1 / nearest) / (options.thin * SIDE * maps.photos.pixel)
    return options.thin_vote * np.fmax(1 - lengths.astype(float), 0) ** 2


def missed_rays(
    maps: DepthMaps, field: np.ndarray, solid: np.ndarray, options: CoverageOptions
) -> np.ndarray:
    """Which rays go well into the hull, whose signed distance is `field`, and yet meet nothing `solid`."""

    def trace(view: int) -> np.ndarray:
        return _missed(maps.photos.rays(view), maps.spans[view], field, solid, options.well_inside)

    return np.array(map_threads(trace, range(len(maps.photos))))


def vote_along_rays(maps: DepthMaps, votes: np.ndarray, inside: np.ndarray) -> None:
    """Add each ray's vote to `inside`, all along its way through the hull."""
    ray_area = (STRIDE * maps.photos.pixel) ** 2
    for view in range(len(votes)):
        _deposit(maps.photos.rays(view), maps.spans[view], votes[view] * ray_area, inside)


@kernel(fastmath=True)
def _missed(
    rays: np.ndarray, spans: np.ndarray, field: np.ndarray, solid: np.ndarray, well_inside: float
) -> np.ndarray:
    missed = np.zeros(spans.shape[:2], np.bool_)
    for row, column in np.ndindex(missed.shape):
        if spans[row, column, 0] > 0:
            for depth in range(int(1 / spans[row, column, 0]), int(1 / spans[row, column, 1]) + 2):
                voxel = nearest_voxel(unproject(rays, STRIDE * column, STRIDE * row, depth), field.shape)
                missed[row, column] |= field[voxel] > well_inside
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
                z, y, x = nearest_voxel(unproject(rays, STRIDE * column, STRIDE * row, depth), inside.shape)
                for w in range(max(z - 1, 0), min(z + 2, inside.shape[0])):
                    for v in range(max(y - 1, 0), min(y + 2, inside.shape[1])):
                        for u in range(max(x - 1, 0), min(x + 2, inside.shape[2])):
                            inside[w, v, u] += votes[row, column] * (2 / 27)
