"""Keeps one view's faulty mask from carving what the other views show to be there.

Two faults can be told from true shape. A bite out of an outline leaves parts of the other silhouettes
with nothing to cast them. A false hole or slot bores a tunnel that no other view sees into.
Each is painted over, so that the other views decide there.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.reconstruct.bounds import CoarseHull
from volseg.reconstruct.cones import Cones

_BATCH_VIEWS = 32  # Bounds the memory of testing their openings.


class RepairOptions(NamedTuple):
    """Voxels are those of the coarse hull."""

    clear: float = -1.0  # Voxels inside a cone. One whose centre is farther out contains none of it.
    patch_radius: float = 2.0  # Voxels painted round each that was wrongly carved.
    most_bites: int = 8  # Repaired in a set.
    lone_share: float = 0.7  # An opening is false if no other view carves this share of the tunnel behind it.
    shortest_tunnel: int = 2  # Voxels. An opening with no more behind it is left open.
    slot_width: float = 0.05  # The greatest, as a share of the silhouette's longer side.
    slot_length: float = 1.5  # The least, in those widths.
    slot_depth: float = 2.0  # Voxels inside the other views' hull. Shallower slots are creases.
    most_openings: int = 40  # Tested in one mask. Any smaller ones are noise, and are filled.


class _Opening(NamedTuple):
    view: int
    outline: np.ndarray
    middle: np.ndarray
    is_slot: bool


def repair_masks(
    cones: Cones, masks: Sequence[np.ndarray], coarse: CoarseHull, options: RepairOptions = RepairOptions()
) -> tuple[Cones, list[np.ndarray]]:
    """The cones and masks with their faults painted over. The given masks are not changed."""
    repaired = list(masks)
    if cones.outliers == 0:
        return cones, repaired
    # One view at a time, as the worst mask puts blame on its neighbours too.
    for _ in range(options.most_bites):
        if (bite := _worst_bite(cones, coarse, options)) is None:
            break
        index, patch = bite
        repaired[index] = repaired[index] | patch
        cones = cones.with_masks({index: repaired[index]})
        coarse = CoarseHull.of(cones, coarse.bounds)
    false = _false_openings(cones, repaired, coarse, options)
    plugged = {index: _filled(repaired[index], outlines) for index, outlines in false.items()}
    return cones.with_masks(plugged), [plugged.get(index, mask) for index, mask in enumerate(repaired)]


def _worst_bite(cones: Cones, coarse: CoarseHull, options: RepairOptions) -> tuple[int, np.ndarray] | None:
    """The view that carves most of what more views need, and a patch for its mask."""
    grid, clear = coarse.grid, options.clear
    disputed = np.ascontiguousarray(np.argwhere((coarse.strict < clear / 2) & (coarse.lenient > clear / 2)))
    depths = cones.depths_inside(grid, disputed)
    centres = grid.to_index([camera.centre for camera in cones.cameras])
    vetoes = depths < clear
    unexplained = _count_unexplained(disputed, depths, centres, coarse.strict > clear)
    needed = unexplained > np.maximum(vetoes.sum(axis=1), 1)
    blame = vetoes[needed].sum(axis=0)
    if not blame.any():
        return None
    index = int(blame.argmax())
    carved = depths[:, index] < clear / 2
    points, radius = grid.to_world(disputed[carved]), options.patch_radius * grid.spacing[0]
    return index, _patch(cones.cameras[index], points, needed[carved], radius)


def _patch(camera: Camera, points: np.ndarray, needed: np.ndarray, radius: float) -> np.ndarray:
    """The picture of balls round `points`, without the pieces of it that have no needed point."""
    x, y = np.rint(camera.project(points)).astype(int).clip(0, (camera.width - 1, camera.height - 1)).T
    elsewhere = np.ones((camera.height, camera.width), np.uint8)
    elsewhere[y, x] = 0
    pixels = radius * camera.focal_length / np.median(camera.depth(points))
    near = cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_5) <= pixels
    count, pieces = cv2.connectedComponents(near.view(np.uint8))
    return np.bincount(pieces[y, x], needed, count).astype(bool)[pieces]


@kernel
def _count_unexplained(
    voxels: np.ndarray, depths: np.ndarray, centres: np.ndarray, strict: np.ndarray
) -> np.ndarray:
    """For each voxel, how many views see the object there, along a ray that the strict hull misses."""
    counts = np.zeros(len(voxels), np.int64)
    for at in range(len(voxels)):
        z, y, x = voxels[at, 0], voxels[at, 1], voxels[at, 2]
        for view in range(len(centres)):
            if 0 < depths[at, view] < np.inf:
                dz, dy, dx = z - centres[view, 0], y - centres[view, 1], x - centres[view, 2]
                step = 0.7 / np.sqrt(dz * dz + dy * dy + dx * dx)
                counts[at] += not _line_hits(
                    strict, (z + 0.5, y + 0.5, x + 0.5), (dz * step, dy * step, dx * step)
                )
    return counts


@kernel
def _line_hits(
    field: np.ndarray, start: tuple[float, float, float], step: tuple[float, float, float]
) -> bool:
    for turn in range(6 * max(field.shape)):
        along = (turn + 1) // 2 * (1 if turn % 2 else -1)  # Outwards both ways, as a hit is usually near.
        z, y, x = start[0] + along * step[0], start[1] + along * step[1], start[2] + along * step[2]
        within = 0 <= z < field.shape[0] and 0 <= y < field.shape[1] and 0 <= x < field.shape[2]
        if within and field[int(z), int(y), int(x)]:
            return True
    return False


def _false_openings(
    cones: Cones, masks: Sequence[np.ndarray], coarse: CoarseHull, options: RepairOptions
) -> dict[int, list[np.ndarray]]:
    """For each view that has any, the outlines of the holes and slots that it alone sees through."""
    solid = replace(cones, distances=cones.distances.copy())

    def plug(index: int) -> list[_Opening]:
        holes, slots = _openings(masks[index], cones.windows[index], options)
        corner = cones.windows[index, 1:3].astype(np.int32)
        return [
            _Opening(index, outline + corner, _plug(solid.window(index), outline) + corner, at < len(slots))
            for at, outline in enumerate(slots + holes)
        ]

    by_view = map_threads(plug, range(len(masks)))
    tested = [openings[: options.most_openings] for openings in by_view if openings]
    false = [opening for openings in by_view for opening in openings[options.most_openings :]]
    for first in range(0, len(tested), _BATCH_VIEWS):
        false += _seen_alone(tested[first : first + _BATCH_VIEWS], cones, solid, coarse, options)
    outlines: dict[int, list[np.ndarray]] = {}
    for opening in false:
        outlines.setdefault(opening.view, []).append(opening.outline)
    return outlines


def _seen_alone(
    by_view: list[list[_Opening]], cones: Cones, solid: Cones, coarse: CoarseHull, options: RepairOptions
) -> list[_Opening]:
    """The openings behind which no other view carves much of `solid`, the hull with every opening plugged."""
    openings = [opening for own in by_view for opening in own]
    middles = {own[0].view: [opening.middle for opening in own] for own in by_view}
    samples = np.concatenate([coarse.along_rays(cones.cameras[view], each) for view, each in middles.items()])
    in_solid = solid.contains(coarse.grid, samples.reshape(-1, 3)).reshape(samples.shape[:2])
    others = cones.depths_inside(coarse.grid, samples[in_solid])
    own_views = np.repeat([opening.view for opening in openings], in_solid.sum(axis=1))
    others[np.arange(len(others)), own_views] = np.inf
    depths = np.zeros(in_solid.shape)
    depths[in_solid] = others.min(axis=1)
    alone = (depths > 0).sum(axis=1) > np.maximum(
        options.lone_share * in_solid.sum(axis=1), options.shortest_tunnel
    )
    return [
        opening
        for opening, is_alone, depth in zip(openings, alone, depths.max(axis=1), strict=True)
        if is_alone and (depth > options.slot_depth or not opening.is_slot)
    ]


def _openings(
    mask: np.ndarray, window: np.ndarray, options: RepairOptions
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Outlines, within the window, of the mask's holes (largest first) and of its long, narrow slots."""
    _, left, top, columns, rows = window.tolist()
    part = mask[top : top + rows, left : left + columns].view(np.uint8)
    outlines, tree = cv2.findContours(part, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [outline for outline, links in zip(outlines, tree[0], strict=True) if links[3] >= 0]
    whole = cv2.fillPoly(part.copy(), holes, 1) | part
    side = int(options.slot_width * max(rows, columns)) | 1
    square = np.ones((side, side), np.uint8)
    closed = cv2.morphologyEx(whole, cv2.MORPH_CLOSE, square, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    gaps, _ = cv2.findContours(cv2.subtract(closed, whole), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    slots = [gap for gap in gaps if max(cv2.boundingRect(gap)[2:]) > options.slot_length * side]
    return sorted(holes, key=cv2.contourArea, reverse=True), slots


def _plug(distances: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Mark an opening as object in a view's distances. Returns a pixel x, y in the thick of it."""
    left, top, columns, rows = cv2.boundingRect(outline)
    part = distances[top : top + rows, left : left + columns]
    opening = cv2.fillPoly(np.zeros(part.shape, np.uint8), [outline], 1, offset=(-left, -top)).view(bool)
    y, x = np.nonzero(opening & (part <= 0.5 * part[opening].min()) if part[opening].min() < 0 else opening)
    nearest = np.argmin((x - columns / 2) ** 2 + (y - rows / 2) ** 2)
    part[opening] = 1
    return np.array([left + x[nearest], top + y[nearest]])


def _filled(mask: np.ndarray, outlines: list[np.ndarray]) -> np.ndarray:
    return mask | cv2.fillPoly(np.zeros(mask.shape, np.uint8), outlines, 1).view(bool)
