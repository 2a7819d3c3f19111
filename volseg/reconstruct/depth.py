"""A depth map for each photograph: PatchMatch stereo inside the hull, coarse to fine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.progress import counted, stage
from volseg.reconstruct.patchmatch import NO_MATCH, STRIDE, MatchOptions, pack_quads, sweep, window_weights
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.projection import helper, unproject
from volseg.reconstruct.visibility import angles_between

Sweep = tuple[int, tuple[float, ...]]  # Random planes tried, then sizes of perturbations in pixels of depth.


class DepthOptions(NamedTuple):
    neighbours: int = 4  # Views in which each is matched.
    least_angle: float = 10.0  # Degrees between a view and its neighbours, and between those.
    greatest_angle: float = 85.0  # Degrees between a view and its neighbours.
    hull_margin: float = 0.75  # Voxels outside the hull that are searched too.
    coarse_sweeps: tuple[Sweep, ...] = ((3, (4, 1)), (3, (4, 1)), (1, (2, 1, 0.5)), (0, (1, 0.5, 0.25)))
    fine_sweeps: tuple[Sweep, ...] = ((0, (2, 0.7)), (4, (1, 0.3)), (2, (2, 0.7, 0.3)))
    matching: MatchOptions = MatchOptions()


@dataclass(frozen=True, eq=False)
class DepthMaps:
    """`planes` (view, row, column, 3) for every `STRIDE`-th pixel of `photos`, and their `costs`.

    A cost is one minus the normalised cross-correlation; 1 where there is no plane. `spans` holds the
    inverse depths at which each ray first enters and last leaves the hull; 0 if it misses.
    """

    photos: Photos
    planes: np.ndarray
    costs: np.ndarray
    spans: np.ndarray


def choose_neighbours(centres: np.ndarray, target: np.ndarray, options: DepthOptions) -> list[list[int]]:
    """For each camera, the closest others whose directions differ usefully from its own and each other's."""
    angles = angles_between(centres, target)
    neighbours = []
    for view, row in enumerate(angles):
        chosen = [view]
        for other in np.argsort(row, kind="stable"):
            if row[other] <= options.greatest_angle and angles[other, chosen].min() >= options.least_angle:
                chosen.append(int(other))
                if len(chosen) > options.neighbours:
                    break
        neighbours.append(chosen[1:])
    return neighbours


def estimate_depths(photos: Photos, field: np.ndarray, options: DepthOptions = DepthOptions()) -> DepthMaps:
    """Search inside the hull whose signed distance is `field`."""
    target, maps = (np.array(field.shape) - 1) / 2, None
    with stage("depth", 2 * len(photos)) as advance:
        fine = photos.halved()
        for level, sweeps in ((fine.halved(), options.coarse_sweeps), (fine, options.fine_sweeps)):

            def spans_of(view: int, level: Photos = level) -> np.ndarray:
                return _hull_spans(field, level.rays(view), level.silhouettes[view], options.hull_margin)

            maps = search_level(level, target, spans_of, maps, sweeps, options, advance)
    assert maps is not None
    return maps


def search_level(
    photos: Photos,
    target: np.ndarray,
    spans_of: Callable[[int], np.ndarray],
    coarser: DepthMaps | None,
    sweeps: Sequence[Sweep],
    options: DepthOptions,
    advance: Callable[[], None],
) -> DepthMaps:
    """Search each view between `spans_of(view)`, starting from maps of half the size or at the near end."""
    neighbours = choose_neighbours(photos.centres, target, options)
    count, height, width = photos.grey.shape
    planes = np.zeros((count, -(-height // STRIDE), -(-width // STRIDE), 3), np.float32)
    costs = np.full(planes.shape[:3], NO_MATCH, np.float32)
    spans = np.zeros((*costs.shape, 2), np.float32)
    quads, bell = pack_quads(photos.grey), window_weights(options.matching)

    def search(view: int) -> None:
        rays = photos.rays(view)
        spans[view] = spans_of(view)
        span = spans[view].astype(float)
        others = np.array(neighbours[view], np.int64)
        # Each takes (column, row, 1, inverse depth) to a homogeneous pixel of the neighbour.
        transfers = photos.projections[others] @ np.vstack([rays, [0, 0, 0, 1]])
        if coarser is None:
            planes[view, :, :, 0] = span[:, :, 0]
        else:
            _inherit(coarser.planes[view], planes[view])
        reference, sources = (photos.grey[view], photos.silhouettes[view], bell), (quads, others, transfers)
        random = np.random.default_rng(view)
        for number, (fresh, sizes) in enumerate(sweeps):
            trials, noise = np.array([0] * fresh + list(sizes), float), random.uniform(-1, 1, (1021, 3))
            candidates = span, photos.focals[view], trials, noise
            sweep(reference, sources, candidates, number, (planes[view], costs[view]), options.matching)

    map_threads(counted(search, advance), [view for view in range(count) if neighbours[view]])
    return DepthMaps(photos, planes, costs, spans)


@kernel(fastmath=True)
def _hull_spans(field: np.ndarray, rays: np.ndarray, silhouette: np.ndarray, margin: float) -> np.ndarray:
    """The inverse depths at which each plane's ray first enters and last leaves the hull; 0 if it misses."""
    shown = silhouette[::STRIDE, ::STRIDE]
    spans = np.zeros((*shown.shape, 2))
    for row, column in np.ndindex(shown.shape):
        if shown[row, column] < 128:
            continue
        near, far, pixel = 1.0, np.inf, (STRIDE * column, STRIDE * row)
        for axis, ahead in enumerate(unproject(rays, *pixel, 1.0)):
            start = rays[axis, 3]
            first, last = -start / (ahead - start), (field.shape[axis] - 1 - start) / (ahead - start)
            near, far = max(near, min(first, last)), min(far, max(first, last))
        entry = far if near >= far else _march(field, rays, pixel, near, far, margin)
        if entry < far:
            spans[row, column, 0] = 1 / entry
            spans[row, column, 1] = 1 / max(_march(field, rays, pixel, far, entry, margin), entry)
    return spans


@helper
def _march(
    field: np.ndarray, rays: np.ndarray, pixel: Any, depth: float, stop: float, margin: float
) -> float:
    """Sphere tracing: the first depth on the way to `stop` that is within `margin` voxels of the hull."""
    sense = 1.0 if stop > depth else -1.0
    while (stop - depth) * sense > 0:
        z, y, x = unproject(rays, pixel[0], pixel[1], depth)
        distance = field[int(z + 0.5), int(y + 0.5), int(x + 0.5)]
        if distance > -margin:
            break
        depth -= sense * distance * 0.8  # A ray off the axis covers over a voxel for each unit of depth.
    return depth


@kernel
def _inherit(coarse: np.ndarray, planes: np.ndarray) -> None:
    for row in range(planes.shape[0]):
        for column in range(planes.shape[1]):
            r, c = row // 2, column // 2
            across, down = coarse[r, c, 1] / 2, coarse[r, c, 2] / 2
            planes[row, column, 0] = coarse[r, c, 0] + STRIDE * (across * (column % 2) + down * (row % 2))
            planes[row, column, 1], planes[row, column, 2] = across, down
