"""Keeps one view's faulty mask from carving what the other views show to be there.

Two faults can be told from true shape. A bite out of an outline leaves parts of the other silhouettes
with nothing to cast them. A false hole bores a tunnel that no other view sees into.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.parallel import map_threads
from volseg.reconstruct.bounds import SURVEY_VOXELS, Survey
from volseg.reconstruct.cones import Cones

_CLEAR = -1.0  # A voxel whose centre is this many voxels outside a cone holds none of it.
_PATCH_RADIUS = 2.0  # Voxels.
_VIEWS_TO_DOUBT_HOLES = 8  # With fewer views, a true hole often shows in only one.
_LONE_SHARE = 0.7  # A hole is false if no other view carves this share of the tunnel behind it.
_MAX_TESTED_HOLES = 40  # In one mask. Holes after the largest so many are noise.


def mend_masks(cones: Cones, masks: Sequence[np.ndarray], survey: Survey) -> dict[int, np.ndarray]:
    """Copies of the faulty masks, by index, with each fault painted over so that the other views decide there."""
    if cones.tolerance == 0:
        return {}
    mended = _patch_bites(cones, masks, survey)
    if len(masks) >= _VIEWS_TO_DOUBT_HOLES:
        for index, outlines in _false_holes(cones, masks, survey).items():
            mended[index] = _filled(mended.get(index, masks[index]), outlines)
    return mended


def _patch_bites(cones: Cones, masks: Sequence[np.ndarray], survey: Survey) -> dict[int, np.ndarray]:
    grid, strict, lenient = survey.grid, survey.strict, survey.lenient
    disputed = np.argwhere((strict < _CLEAR / 2) & (lenient > _CLEAR / 2))
    depths = cones.depths_inside(grid, disputed)
    centres = grid.to_index([camera.centre for camera in cones.cameras])
    witnesses = _count_unexplained(np.ascontiguousarray(disputed), depths, centres, strict)
    needed = witnesses > np.maximum((depths < _CLEAR).sum(axis=1), 1)
    patched = {}
    for index in np.flatnonzero((depths[needed] < _CLEAR).any(axis=0)).tolist():
        vetoed = depths[:, index] < _CLEAR / 2
        points = grid.to_world(disputed[vetoed])
        radius = _PATCH_RADIUS * grid.spacing[0]
        patched[index] = masks[index] | _patch(cones.cameras[index], points, needed[vetoed], radius)
    return patched


def _patch(camera: Camera, points: np.ndarray, needed: np.ndarray, radius: float) -> np.ndarray:
    """The picture of balls round `points`, without the pieces of it that hold no needed point."""
    import cv2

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
    for turn in range(6 * SURVEY_VOXELS):
        along = (turn + 1) // 2 * (1 if turn % 2 else -1)  # Outwards both ways, as a hit is usually near.
        z, y, x = start[0] + along * step[0], start[1] + along * step[1], start[2] + along * step[2]
        within = 0 <= z < field.shape[0] and 0 <= y < field.shape[1] and 0 <= x < field.shape[2]
        if within and field[int(z), int(y), int(x)] > _CLEAR:
            return True
    return False


def _false_holes(cones: Cones, masks: Sequence[np.ndarray], survey: Survey) -> dict[int, list[np.ndarray]]:
    holes = map_threads(lambda index: _hole_outlines(masks[index], cones.windows[index]), range(len(masks)))
    holed = [index for index, outlines in enumerate(holes) if outlines]
    if not holed:
        return {}
    solid = replace(cones, distances=cones.distances.copy())
    rays = map_threads(lambda index: _plug_and_aim(solid, index, holes[index], survey), holed)
    false_holes = {}
    for index, samples in zip(holed, rays, strict=True):
        points = samples.reshape(-1, 3)
        in_solid = solid.contains(survey.grid, points)
        lone = np.zeros(len(points), bool)
        lone[in_solid] = (
            np.delete(cones.depths_inside(survey.grid, points[in_solid]), index, axis=1) > 0
        ).all(axis=1)
        lone_length, length = (flags.reshape(len(samples), -1).sum(axis=1) for flags in (lone, in_solid))
        doubted = [
            holes[index][at] for at in np.flatnonzero(lone_length > np.maximum(_LONE_SHARE * length, 2))
        ]
        if outlines := doubted + holes[index][_MAX_TESTED_HOLES:]:
            false_holes[index] = outlines
    return false_holes


def _hole_outlines(mask: np.ndarray, window: np.ndarray) -> list[np.ndarray]:
    """Largest first."""
    import cv2

    _, left, top, columns, rows = window.tolist()
    part = mask[top : top + rows, left : left + columns].view(np.uint8)
    outlines, tree = cv2.findContours(part, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
    inner = [outline for outline, links in zip(outlines, tree[0], strict=True) if links[3] >= 0]
    return sorted(inner, key=cv2.contourArea, reverse=True)


def _plug_and_aim(solid: Cones, index: int, outlines: list[np.ndarray], survey: Survey) -> np.ndarray:
    """Fill one view's holes in `solid`. Returns grid indices (holes, samples, 3) on a ray through each."""
    import cv2

    distances, corner = solid.window(index), solid.windows[index, 1:3]
    middles = []
    for outline in outlines:
        left, top, columns, rows = cv2.boundingRect(outline - corner.astype(np.int32))
        part = distances[top : top + rows, left : left + columns]
        hole = cv2.fillPoly(
            np.zeros(part.shape, np.uint8), [outline], 1, offset=(-corner - (left, top)).tolist()
        )
        middles.append(corner + (left, top) + cv2.minMaxLoc(part, hole)[2])
        part[hole > 0] = 1
    return survey.along_rays(solid.cameras[index], middles[:_MAX_TESTED_HOLES])


def _filled(mask: np.ndarray, outlines: list[np.ndarray]) -> np.ndarray:
    import cv2

    return mask | cv2.fillPoly(np.zeros(mask.shape, np.uint8), outlines, 1).view(bool)
