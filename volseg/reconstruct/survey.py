"""A first look at the whole scene: small depth maps that need no silhouette."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera, nearest_to_lines
from volseg.parallel import map_threads
from volseg.progress import stage
from volseg.reconstruct.depth import DepthOptions, Sweep, choose_neighbours, search_level
from volseg.reconstruct.fusion import FusionOptions, confidences
from volseg.reconstruct.grabcut import tones_of
from volseg.reconstruct.patchmatch import STRIDE, MatchOptions
from volseg.reconstruct.photos import Photos, brightness
from volseg.reconstruct.pictures import grown, stack
from volseg.reconstruct.visibility import angles_between
from volseg.views import View

_CONFIRMED = 0.35


class SurveyOptions(NamedTuple):
    views: int = 40  # The most that are searched.
    pixels: int = 110_000  # In each.
    reach: tuple[float, float] = (0.35, 20.0)  # The depths searched, in distances to the target.
    parallel: float = (
        8.0  # Degrees between the cameras' axes and their mean, below which they aim at no point.
    )
    strides: float = 4.0  # Between such cameras: a first guess at how far off the scene is.
    # For each level, from the coarsest. Each has pictures twice as wide as the one before.
    sweeps: tuple[tuple[Sweep, ...], ...] = (
        ((4, (2,)), (4, (2, 0.5)), (3, (1, 0.3)), (2, (1, 0.3))),
        ((1, (0.7,)), (2, (0.7, 0.2)), (0, (0.3,))),
        ((0, (0.4,)), (0, (0.2,))),
    )
    depth: DepthOptions = DepthOptions(
        least_angle=6.0, matching=MatchOptions(random_slope=0.7, steepest=3.0, noise=0.3)
    )
    far_apart: DepthOptions = DepthOptions(neighbours=2, least_angle=25.0)
    still: float = 0.55  # The correlation with those views, pixel for pixel, of what did not move.
    fusion: FusionOptions = FusionOptions()


@dataclass(frozen=True, eq=False)
class Sight:
    """What one small, undistorted photograph shows. The arrays have its rows and columns.

    `points` (y, x, 3) is where each pixel lies in the world, `depth` how far along the camera's axis that is,
    and `trust`, from 0 to 1, how sure.
    """

    view: View
    depth: np.ndarray
    trust: np.ndarray
    points: np.ndarray

    @cached_property
    def trusted(self) -> np.ndarray:
        """The pixels whose depths at least two other views confirm."""
        return self.trust > _CONFIRMED

    @cached_property
    def tones(self) -> np.ndarray:
        assert self.view.image is not None
        return tones_of(self.view.image)

    def within(self, box: np.ndarray) -> np.ndarray:
        """The pixels whose points lie between the corners (2, 3)."""
        return cv2.inRange(self.points, *box).view(np.int8) != 0


def looked_at(cameras: Sequence[Camera]) -> np.ndarray:
    """The point nearest to the cameras' axes."""
    centres = np.array([camera.centre for camera in cameras])
    return nearest_to_lines(centres, np.array([camera.rotation[2] for camera in cameras]))


def scene_size(sights: Sequence[Sight], target: np.ndarray) -> float:
    """About what the pictures span at `target`: their diagonal there, or the distance if that is less."""
    cameras = [sight.view.camera for sight in sights]
    spans = [min(np.hypot(each.width, each.height) / each.focal_length, 1) for each in cameras]
    return float(np.median(np.linalg.norm([each.centre - target for each in cameras], axis=1) * spans))


def well_spread(
    cameras: Sequence[Camera], target: np.ndarray, most: int, first: Sequence[int] = ()
) -> list[int]:
    """At most `most` of the cameras, starting with `first`, each as far round from the others as can be."""
    angles = angles_between(np.array([camera.centre for camera in cameras]), target)
    chosen = list(first[:most]) or [0]
    while len(chosen) < min(most, len(cameras)):
        gaps = angles[chosen].min(axis=0)
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
    return sorted(chosen)


def survey(
    views: Sequence[View], target: np.ndarray, options: SurveyOptions = SurveyOptions()
) -> list[Sight]:
    """Match photographs, all of which have an image, over their whole frames."""

    def shrink(view: View) -> View:
        width, height = view.camera.width, view.camera.height
        return view.reduced(
            round(max(width, height) * np.sqrt(options.pixels / (width * height)))
        ).undistorted()

    small = map_threads(shrink, views)
    greys = [brightness(np.asarray(view.image)) for view in small]
    frames = stack([np.full(grey.shape, 255, np.uint8) for grey in greys])
    levels = [Photos(stack(greys), frames, [view.camera for view in small], 1.0)]
    for _ in options.sweeps[1:]:
        levels.insert(0, levels[0].halved())
    maps = None
    with stage("survey", len(levels) * len(views)) as advance:
        for photos, sweeps in zip(levels, options.sweeps, strict=True):
            spans = partial(_spans, photos, target, options)
            maps = search_level(photos, target, spans, maps, sweeps, options.depth, advance)
        assert maps is not None
        trust = confidences(maps, target, options.fusion) * ~_standing_still(levels[-2], target, options)
        return map_threads(lambda at: _sight(small[at], maps.planes[at], trust[at]), range(len(small)))


def trusted_share(sights: Sequence[Sight]) -> float:
    return float(np.mean([sight.trusted.mean() for sight in sights]))


def matched_share(views: Sequence[View]) -> float:
    """A quick measure of how well cameras fit their photographs: the share of pixels that find a depth."""
    views = [view for view in views if view.image is not None]
    return trusted_share(_glance(views, looked_at([view.camera for view in views]), SurveyOptions()))


def scene_middle(views: Sequence[View], options: SurveyOptions) -> np.ndarray:
    """Where the cameras' axes meet or, on a walk along a wall, the middle of what they see."""
    from scipy.spatial import KDTree

    cameras = [view.camera for view in views]
    target, ahead = looked_at(cameras), np.mean([camera.rotation[2] for camera in cameras], axis=0)
    aimed = np.mean([camera.in_frame(target[None]) for camera in cameras]) > 0.5
    if np.linalg.norm(ahead) < np.cos(np.radians(options.parallel if aimed else 3 * options.parallel)):
        return target
    centres = np.array([camera.centre for camera in cameras])
    stride = np.median(KDTree(centres).query(centres, [2])[0])
    guess = centres.mean(axis=0) + ahead * max(options.strides * stride, np.linalg.norm(centres.std(axis=0)))
    points = np.concatenate([sight.points[sight.trusted] for sight in _glance(views, guess, options)])
    return np.median(points, axis=0) if len(points) else target


def _glance(views: Sequence[View], target: np.ndarray, options: SurveyOptions) -> list[Sight]:
    chosen = [views[at] for at in well_spread([view.camera for view in views], target, options.views)]
    return survey(chosen, target, options._replace(pixels=options.pixels // 4, sweeps=options.sweeps[:2]))


def _spans(photos: Photos, target: np.ndarray, options: SurveyOptions, view: int) -> np.ndarray:
    """The inverse depths between which each of a view's planes is sought."""
    limits = 1 / (np.linalg.norm(photos.centres[view] - target) * np.array(options.reach))
    return np.tile(limits, (*photos.grey[view, ::STRIDE, ::STRIDE].shape, 1))


def _standing_still(photos: Photos, target: np.ndarray, options: SurveyOptions) -> np.ndarray:
    """The pixels that look the same from far apart, as the room behind a turntable does.

    Those near its axis match one another, and would stand on the object like a hat.
    """

    def mean(picture: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(picture, None, options.depth.matching.window_sigma)

    details = [grey - mean(grey) for grey in photos.grey]
    spreads = [np.sqrt(mean(detail**2) + options.depth.matching.noise) for detail in details]
    still = np.zeros(photos.grey.shape, bool)
    for view, others in enumerate(choose_neighbours(photos.centres, target, options.far_apart)):
        likeness = [
            mean(details[view] * details[other]) / (spreads[view] * spreads[other]) for other in others
        ]
        if len(others) > 1:
            still[view] = grown(np.min(likeness, axis=0) > options.still, 2)
    return still


def _sight(view: View, planes: np.ndarray, trust: np.ndarray) -> Sight:
    camera = view.camera
    rows, columns = np.indices((camera.height, camera.width))
    planes, trust = (each[rows // STRIDE, columns // STRIDE] for each in (planes, trust))
    inverse = planes[..., 0] + planes[..., 1] * (columns % STRIDE) + planes[..., 2] * (rows % STRIDE)
    depth = (1 / np.maximum(inverse, planes[..., 0] / 2 + 1e-30)).astype(np.float32)
    return Sight(
        view, depth, trust, camera.centre + camera.rays(np.dstack([columns, rows])) * depth[..., None]
    )
