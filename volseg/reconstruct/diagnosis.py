"""Says why silhouettes and cameras do not fit together, by trying the usual mix-ups."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from volseg.camera import Camera, flip_opengl, rigid
from volseg.errors import InputError
from volseg.progress import note
from volseg.reconstruct.bounds import CoarseHull, find_bounds
from volseg.reconstruct.cones import Cones
from volseg.reconstruct.pictures import evenly_spaced
from volseg.reconstruct.visibility import angles_between
from volseg.views import View, object_is_false

Set = tuple[Sequence[Camera], Sequence[np.ndarray]]


class DiagnosisOptions(NamedTuple):
    """The first four are levels of `agreement`, from 0 to 1."""

    doubtful: float = 0.95  # Below it, mix-ups are tried: a roundish object fits even wrong cameras well.
    convincing: float = 0.85  # What undoing a mix-up must reach for it to be named.
    poor: float = 0.7  # Below it, the result has a note.
    hopeless: float = 0.15  # Below it, there is no result.
    improvement: float = 3.0  # Undoing a mix-up must leave this many times less unexplained.
    trial_side: int = 400  # Pixels along the longest side of the masks on which mix-ups are tried.
    views: int = 12  # From which rays are sampled.
    rays: int = 48  # In each of those.
    near: float = 0.7  # Coarse voxels from the hull within which a ray meets it.
    narrow: float = 60.0  # Degrees. Cameras that span less get a note.
    bunched: float = 3.0  # Degrees. Cameras that span less are refused.


def agreement(cones: Cones, coarse: CoarseHull, options: DiagnosisOptions) -> float:
    """The share of the silhouettes that their common hull accounts for."""
    occupied = np.pad(coarse.lenient > -options.near, 1)  # The padding stands for all that is off the grid.

    def hits(index: int) -> np.ndarray:
        sparse = cones.window(index)[::3, ::3] > 0
        inside = np.flatnonzero(sparse)
        rows, columns = np.divmod(inside[:: len(inside) // options.rays + 1], sparse.shape[1])
        pixels = np.column_stack([columns, rows]) * 3 + cones.windows[index, 1:3]
        samples = np.rint(coarse.along_rays(cones.cameras[index], pixels)).astype(np.int32)
        return occupied.take(np.ravel_multi_index(tuple(samples.T + 1), occupied.shape, mode="clip")).any(0)

    chosen = evenly_spaced(len(cones.cameras), options.views)
    return float(np.concatenate([*map(hits, chosen), [False]]).mean())


def check_polarity(cameras: Sequence[Camera], masks: Sequence[np.ndarray], options: DiagnosisOptions) -> None:
    """Inverted masks do not empty the hull: they carve the object out of its surroundings."""
    if not object_is_false(masks):
        return
    if _score(cameras, [~mask for mask in masks], options) > options.convincing:
        raise InputError(
            "The masks are inverted: they mark the backdrop, and fit the cameras once reversed. "
            "Invert them, or name the object's colour with --mask-object."
        )
    note("The masks mark most of the pictures' edges as object. Check that they are not inverted.")


def check_coverage(cameras: Sequence[Camera], bounds: np.ndarray, options: DiagnosisOptions) -> None:
    degrees = angles_between(np.array([camera.centre for camera in cameras]), bounds.mean(axis=0)).max()
    if degrees < options.bunched:
        raise InputError(_BUNCHED)
    if degrees < options.narrow:
        note(
            f"The cameras span only {degrees:.0f} degrees round the object, so the silhouettes barely limit "
            "its depth. Add views from the sides."
        )


def explain_misfit(cameras: Sequence[Camera], masks: Sequence[np.ndarray], options: DiagnosisOptions) -> None:
    """Raise if a mix-up explains why the set fits badly, or if it fits hardly at all."""
    small = [
        View("", camera, mask=mask).reduced(options.trial_side)
        for camera, mask in zip(cameras, masks, strict=True)
    ]
    cameras, masks = [view.camera for view in small], [np.asarray(view.mask) for view in small]
    given = _score(cameras, masks, options)
    if given >= options.doubtful:
        return
    start = f"The cameras explain only {given:.0%} of what is seen" if given else "The hull is empty"
    scores = {cause: _score(*change(cameras, masks), options) for cause, change in _MIX_UPS.items()}
    cause = max(scores, key=lambda cause: scores[cause])
    if scores[cause] > max(options.convincing, 1 - (1 - given) / options.improvement):
        raise InputError(f"{start}, but {scores[cause]:.0%} of the silhouettes fit if {cause}")
    centres = np.array([camera.centre for camera in cameras])
    if np.ptp(centres, axis=0).max() <= 1e-6 * np.abs(centres).max():
        raise InputError(_BUNCHED)
    advice = (
        "Inverted poses, OpenGL axes and turned or reversed pictures do not explain it. Check that the "
        "pictures are the calibrated ones, uncropped. Look at the silhouettes with --save-masks: "
        "photographs without masks need a backdrop unlike the object."
    )
    if given < options.hopeless:
        raise InputError(f"{start}. {advice}")
    if given < options.poor:
        note(f"{start}, so much of the object is missing. {advice}")


def _score(cameras: Sequence[Camera], masks: Sequence[np.ndarray], options: DiagnosisOptions) -> float:
    cones = Cones.of(cameras, masks)
    bounds = find_bounds(cones)
    return 0.0 if bounds is None else agreement(cones, CoarseHull.of(cones, bounds), options)


def _reposed(change: Callable[[np.ndarray], np.ndarray]) -> Callable[..., Set]:
    return lambda cameras, masks: (
        [replace(c, camera_from_world=change(c.camera_from_world)) for c in cameras],
        masks,
    )


def _repictured(change: Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]) -> Callable[..., Set]:
    def apply(cameras: Sequence[Camera], masks: Sequence[np.ndarray]) -> Set:
        pairs = zip(cameras, changed := change(masks), strict=True)
        return [replace(camera, width=mask.shape[1], height=mask.shape[0]) for camera, mask in pairs], changed

    return apply


def _turned(quarters: int) -> Callable[..., Set]:
    return _repictured(lambda masks: [np.ascontiguousarray(np.rot90(mask, quarters)) for mask in masks])


_BUNCHED = (
    "All the cameras stand in one place, so they show no depth. If the object turned before a fixed camera, "
    "describe that in a turntable.json."
)
_MIX_UPS: dict[str, Callable[..., Set]] = {
    "the poses are inverted: camera-to-world and world-to-camera are mixed up. Invert each pose.": _reposed(
        np.linalg.inv
    ),
    "y and z are negated in each camera's frame: OpenGL and OpenCV axes are mixed up.": _reposed(flip_opengl),
    "the poses are inverted and then turned from OpenGL axes to OpenCV's. Convert each pose so.": _reposed(
        lambda pose: flip_opengl(np.linalg.inv(pose))
    ),
    "the poses are inverted, in a file whose format has OpenGL axes. Invert each pose.": _reposed(
        lambda pose: flip_opengl(np.linalg.inv(flip_opengl(pose)))
    ),
    "the rotations are transposed. Write them by rows, not columns.": _reposed(
        lambda pose: rigid(pose[:3, :3].T, pose[:3, 3])
    ),
    "each translation is taken as the camera's centre. Replace each centre C by -R C.": _reposed(
        lambda pose: rigid(pose[:3, :3], -pose[:3, :3] @ pose[:3, 3])
    ),
    "the pictures are turned a quarter anticlockwise. Turn them back as they were calibrated.": _turned(1),
    "the pictures are turned upside down. Turn them back as they were calibrated.": _turned(2),
    "the pictures are turned a quarter clockwise. Turn them back as they were calibrated.": _turned(3),
    "the pictures are taken in reverse order. For a turntable, reverse its axis.": _repictured(
        lambda masks: masks[::-1]
    ),
}
