"""Says why silhouettes and cameras do not fit together, by trying the usual mix-ups."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from volseg.camera import Camera, flip_opengl, rigid
from volseg.errors import InputError
from volseg.progress import note
from volseg.reconstruct.bounds import Survey, find_bounds
from volseg.reconstruct.cones import Cones
from volseg.views import View, object_is_false

Set = tuple[Sequence[Camera], Sequence[np.ndarray]]

DOUBTFUL = (
    0.95  # Below this agreement, mix-ups are looked for: a roundish object fits even wrong cameras well.
)
_CONVINCING, _POOR, _HOPELESS = 0.85, 0.7, 0.15
_BETTER = 3  # A mix-up must leave this many times less unexplained.
_TRIAL_SIDE = 400  # Pixels.
_SAMPLED_VIEWS, _SAMPLED_RAYS = 12, 48
_NARROW_DEGREES, _BUNCHED_DEGREES = 60, 3


def agreement(cones: Cones, survey: Survey) -> float:
    """The share of the silhouettes that their common hull accounts for."""
    occupied = np.pad(survey.lenient > -0.7, 1)  # The padding stands for all that is off the grid.

    def hits(index: int) -> np.ndarray:
        sparse = cones.window(index)[::3, ::3] > 0
        inside = np.flatnonzero(sparse)
        rows, columns = np.divmod(inside[:: len(inside) // _SAMPLED_RAYS + 1], sparse.shape[1])
        pixels = np.column_stack([columns, rows]) * 3 + cones.windows[index, 1:3]
        samples = np.rint(survey.along_rays(cones.cameras[index], pixels)).astype(np.int32)
        return occupied.take(np.ravel_multi_index(tuple(samples.T + 1), occupied.shape, mode="clip")).any(
            axis=0
        )

    chosen = np.unique(np.linspace(0, len(cones.cameras) - 1, _SAMPLED_VIEWS).astype(int))
    return float(np.concatenate([*map(hits, chosen), [False]]).mean())


def check_polarity(cameras: Sequence[Camera], masks: Sequence[np.ndarray]) -> None:
    """Inverted masks do not empty the hull: they carve the object out of its surroundings."""
    if not object_is_false(masks):
        return
    if _score(cameras, [~mask for mask in masks]) > _CONVINCING:
        raise InputError(
            "The masks are inverted: they mark the backdrop, and fit the cameras once reversed. "
            "Invert them, or name the object's colour with --mask-object."
        )
    note("The masks mark most of the pictures' edges as object. Check that they are not inverted.")


def check_coverage(cameras: Sequence[Camera], bounds: np.ndarray) -> None:
    directions = np.array([camera.centre for camera in cameras]) - bounds.mean(axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    degrees = np.degrees(np.arccos(np.clip(min((directions @ row).min() for row in directions), -1, 1)))
    if degrees < _BUNCHED_DEGREES:
        raise InputError(_BUNCHED)
    if degrees < _NARROW_DEGREES:
        note(
            f"The cameras span only {degrees:.0f} degrees round the object, so the silhouettes barely limit "
            "its depth. Add views from the sides."
        )


def explain_misfit(cameras: Sequence[Camera], masks: Sequence[np.ndarray]) -> None:
    """Raise if a mix-up explains why the set fits badly, or if it fits hardly at all."""
    small = [
        View("", camera, mask=mask).reduced(_TRIAL_SIDE) for camera, mask in zip(cameras, masks, strict=True)
    ]
    cameras, masks = [view.camera for view in small], [np.asarray(view.mask) for view in small]
    given = _score(cameras, masks)
    if given >= DOUBTFUL:
        return
    start = f"The cameras explain only {given:.0%} of what is seen" if given else "The hull is empty"
    scores = {cause: _score(*change(cameras, masks)) for cause, change in _MIX_UPS.items()}
    cause = max(scores, key=lambda cause: scores[cause])
    if scores[cause] > max(_CONVINCING, 1 - (1 - given) / _BETTER):
        raise InputError(f"{start}, but {scores[cause]:.0%} of the silhouettes fit if {cause}")
    centres = np.array([camera.centre for camera in cameras])
    if np.ptp(centres, axis=0).max() <= 1e-6 * np.abs(centres).max():
        raise InputError(_BUNCHED)
    advice = (
        "Inverted poses, OpenGL axes and turned or reversed pictures do not explain it. Check that the "
        "pictures are the calibrated ones, uncropped. Look at the silhouettes with --save-masks: "
        "photographs without masks need a backdrop unlike the object."
    )
    if given < _HOPELESS:
        raise InputError(f"{start}. {advice}")
    if given < _POOR:
        note(f"{start}, so much of the object is missing. {advice}")


def _score(cameras: Sequence[Camera], masks: Sequence[np.ndarray]) -> float:
    cones = Cones.of(cameras, masks)
    bounds = find_bounds(cones)
    return 0.0 if bounds is None else agreement(cones, Survey.of(cones, bounds))


def _reposed(change: Callable[[np.ndarray], np.ndarray]) -> Callable[..., Set]:
    def apply(cameras: Sequence[Camera], masks: Sequence[np.ndarray]) -> Set:
        return [
            replace(camera, camera_from_world=change(camera.camera_from_world)) for camera in cameras
        ], masks

    return apply


def _turned(quarters: int) -> Callable[..., Set]:
    def apply(cameras: Sequence[Camera], masks: Sequence[np.ndarray]) -> Set:
        turned = [np.ascontiguousarray(np.rot90(mask, quarters)) for mask in masks]
        pairs = zip(cameras, turned, strict=True)
        return [replace(camera, width=mask.shape[1], height=mask.shape[0]) for camera, mask in pairs], turned

    return apply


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
    "the pictures are taken in reverse order. For a turntable, reverse its axis.": lambda cameras, masks: (
        [replace(c, width=m.shape[1], height=m.shape[0]) for c, m in zip(cameras, masks[::-1], strict=True)],
        masks[::-1],
    ),
}
