"""From photographs to their cameras."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from volseg.camera import Camera, nearest_to_lines, pinhole, rigid
from volseg.parallel import map_threads, thread_count, use_threads
from volseg.progress import counted, note, stage
from volseg.reconstruct.placement import upright_axes
from volseg.reconstruct.poses import advice
from volseg.reconstruct.poses.features import best_pairs, detect_features, likeness, matched_pixels
from volseg.reconstruct.poses.graph import MatchGraph, Overlaps
from volseg.reconstruct.poses.mapping import (
    adjust,
    first_lenses,
    map_pictures,
    sight_lines,
    silenced,
    triangulate,
)
from volseg.reconstruct.poses.options import PoseOptions
from volseg.reconstruct.poses.photographs import Photograph, Poses
from volseg.views import held_up

_MOST_DETECTORS = 4  # At once: each takes a quarter of a gigabyte.


def estimate_poses(photographs: Sequence[Photograph], options: PoseOptions = PoseOptions()) -> Poses:
    """Cameras in a frame with z roughly up, about one unit from the origin, which they look at.

    `photographs` should be in the order in which they were taken. Each is matched with a few others only.
    """
    advice.check_count(len(photographs), options)
    with silenced():
        lenses = first_lenses(photographs, options)
        with stage("features", len(lenses)) as advance, use_threads(min(thread_count(), _MOST_DETECTORS)):
            detect = counted(partial(detect_features, options=options), advance)
            features = map_threads(detect, (each.grey for each in photographs))
        advice.check_detail(features, options)
        graph, alike = MatchGraph(features, lenses, options), likeness(features, options)
        if graph.backdrop is not None:
            note("The camera stood still while the object turned, so the backdrop is not matched.")
        model = _find_model(graph, alike)
        advice.check_motion(graph, model)
        adjust(model)
    unplaced = advice.why_unplaced(photographs, graph, model)
    return _levelled(_poses(photographs, model, unplaced), photographs)


def _first_model(graph: MatchGraph, alike: np.ndarray) -> Any:
    """From the pictures' order if that will do: by looks, a label printed twice folds the ring in two."""
    count, options = len(alike), graph.options
    steps = range(1, options.next_pictures + 1)
    graph.add({(first, first + step) for step in steps for first in range(count - step)})
    model = map_pictures(graph, graph.trusted())
    if model and model.num_reg_images() >= max(options.least_pictures, options.least_placed_share * count):
        return model
    graph.is_ordered = False
    graph.add(best_pairs(alike, options.wider_search))
    return map_pictures(graph, graph.trusted()) or map_pictures(graph, graph.overlaps)


def _find_model(graph: MatchGraph, alike: np.ndarray) -> Any:
    """Each model shows which pictures are neighbours, and which matches were of two like things."""
    count, options, model = len(alike), graph.options, _first_model(graph, alike)
    for by_the_room in (False, False, True) if model else ():
        if by_the_room and model.num_reg_images() == count:
            break
        directions = _sure_directions(model, count, options, by_the_room)
        cosines, sure = directions @ directions.T, np.isfinite(directions[:, 0])
        graph.add(
            best_pairs(
                np.where(sure[:, None], np.nan_to_num(cosines, nan=-np.inf), alike), options.neighbours
            )
            | best_pairs(np.where(~sure[:, None] & sure, alike, -np.inf), options.neighbours)
        )
        better = map_pictures(graph, _vetted(graph, model, cosines, by_the_room))
        if better and better.num_reg_images() > (1 - options.lost_share) * model.num_reg_images():
            model = better
        if sure.all():
            break
    return model


def _aim(model: Any) -> tuple[np.ndarray, float]:
    """The point that the cameras look at, and their usual distance from it."""
    centres, directions = sight_lines(model)
    target = nearest_to_lines(centres, directions)
    return target, float(np.median(np.linalg.norm(centres - target, axis=1)))


def _sure_directions(model: Any, count: int, options: PoseOptions, by_the_room: bool) -> np.ndarray:
    """NaN for a picture that is not placed or, unless `by_the_room`, is placed by the far room alone."""
    (target, reach), directions = _aim(model), np.full((count, 3), np.nan)
    near = {number for number, point in model.points3D.items() if math.dist(point.xyz, target) < reach}
    for number in model.reg_image_ids():
        seen = model.image(number).get_observation_points2D()
        if by_the_room or sum(point.point3D_id in near for point in seen) >= options.least_matches:
            directions[number - 1] = model.image(number).viewing_direction()
    return directions


def _vetted(graph: MatchGraph, model: Any, cosines: np.ndarray, by_the_room: bool) -> Overlaps:
    """`cosines` is between each two cameras' directions, and NaN where `model` lacks one.

    Unless `by_the_room`, a picture that it lacks is not matched on what lies far behind the object.
    """
    options, trusted, overlaps = graph.options, graph.trusted(), Overlaps()
    _, reach = _aim(model)
    is_far = [np.zeros(len(each.pixels), bool) for each in graph.features]
    for pair, matches in graph.matches.items():
        if len(matches) and cosines[pair] > np.cos(np.radians(options.widest_angle)):
            errors, depths = triangulate(model, pair, *matched_pixels(graph.features, pair, matches))
            sound = (errors < options.drift) & (depths > 0)
            # Where a ring of pictures closes, the cameras may have drifted apart.
            is_apart = sound.sum() < options.least_matches
            overlaps[pair] = trusted.get(pair, matches[sound]) if is_apart else matches[sound]
            for picture, indices in zip(pair, matches[sound & (depths > options.far * reach)].T, strict=True):
                is_far[picture][indices] = not by_the_room
    for (first, second), matches in graph.overlaps.items():
        if np.isnan(cosines[first, second]):
            overlaps[first, second] = matches[~(is_far[first][matches[:, 0]] | is_far[second][matches[:, 1]])]
    return overlaps


def _poses(photographs: Sequence[Photograph], model: Any, unplaced: dict[str, str]) -> Poses:
    indices = {number: index for index, number in enumerate(sorted(model.point3D_ids()))}
    cameras, sightings = {}, {}
    for number in sorted(model.reg_image_ids()):
        image, photograph = model.image(number), photographs[number - 1]
        if photograph.name in unplaced:
            continue
        lens = image.camera
        focal, x, y, bending = lens.params
        intrinsics = pinhole(focal, focal, x - 0.5, y - 0.5)
        camera = Camera(intrinsics, image.cam_from_world().matrix(), lens.width, lens.height, [bending])
        cameras[photograph.name] = camera.resized(*photograph.size)
        seen, growth = image.get_observation_points2D(), np.divide(photograph.size, (lens.width, lens.height))
        sightings[photograph.name] = (
            np.array([indices[point.point3D_id] for point in seen]),
            np.array([point.xy for point in seen]) * growth - 0.5,
        )
    return Poses(cameras, np.array([model.point3D(number).xyz for number in indices]), sightings, unplaced)


def _levelled(poses: Poses, photographs: Sequence[Photograph]) -> Poses:
    cameras = list(poses.cameras.values())
    up = held_up(cameras, [each.orientation for each in photographs if each.name in poses.cameras])
    centres = np.array([camera.centre for camera in cameras])
    origin = nearest_to_lines(centres, np.array([camera.rotation[2] for camera in cameras]))
    unit, axes = np.median(np.linalg.norm(centres - origin, axis=1)), upright_axes(up, cameras[0])
    matrix = rigid(axes / unit, -axes @ origin / unit)
    return replace(
        poses,
        cameras={name: camera.moved(matrix) for name, camera in poses.cameras.items()},
        points=poses.points @ matrix[:3, :3].T + matrix[:3, 3],
    )
