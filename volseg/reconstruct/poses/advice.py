"""Why cameras cannot be found, and how to take the pictures again."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from volseg.camera import nearest_to_lines
from volseg.errors import InputError
from volseg.reconstruct.poses.features import Features, Pair, sharpness
from volseg.reconstruct.poses.graph import MatchGraph
from volseg.reconstruct.poses.mapping import sight_lines
from volseg.reconstruct.poses.options import PoseOptions
from volseg.reconstruct.poses.photographs import Photograph

_WALK_ROUND = "Walk round the object, and take a picture every 10 to 15 degrees: 30 or more in all."
_ADD_DETAIL = (
    "Stand the object on a patterned surface that stays with it, such as a newspaper, in good light. "
    "Dust a plain or shiny object with chalk."
)
_BARE = 4  # A picture with fewer than so many times the least matches has too few features.


def check_count(count: int, options: PoseOptions) -> None:
    if count < options.least_pictures:
        raise InputError(
            f"There are too few pictures to find their cameras: {count}, and it takes at least "
            f"{options.least_pictures}. {_WALK_ROUND}"
        )


def _is_bare(features: Features, options: PoseOptions) -> bool:
    return len(features.pixels) < _BARE * options.least_matches


def check_detail(features: Sequence[Features], options: PoseOptions) -> None:
    if sum(not _is_bare(each, options) for each in features) < options.least_pictures:
        raise InputError(f"The pictures are blank or blurred: they show too little detail. {_ADD_DETAIL}")


def check_motion(graph: MatchGraph, model: Any) -> None:
    """Refuse a set without a `model` of enough of its pictures, or one whose cameras did not go round."""
    options, count = graph.options, len(graph.features)
    placed = model.num_reg_images() if model else 0
    is_enough = placed >= max(options.least_pictures, options.least_placed_share * count)
    joined = int(np.bincount(graph.groups(graph.overlaps)).max())
    if is_enough:
        on_the_spot = _lacks_parallax(model, options) or _looks_outward(model)
    else:
        flat = sum(_is_flat(graph, pair) for pair in graph.overlaps)
        on_the_spot = joined > count / 2 and flat > 0.8 * len(graph.overlaps)
    if on_the_spot:
        raise InputError(
            f"The camera only turned on the spot, or hardly moved, so nothing shows depth. {_WALK_ROUND}"
        )
    if is_enough:
        return
    if graph.backdrop is not None:
        raise InputError(
            "The backdrop stays in place, and too little else matches: either nothing moved, or the object "
            f"is blank. Turn it by 10 degrees between pictures. {_ADD_DETAIL}"
        )
    raise InputError(
        f"The pictures do not overlap enough: only {placed} of the {count} could be placed. {_WALK_ROUND} "
        f"Move nothing meanwhile. If they do overlap, what they show is too blank. {_ADD_DETAIL}"
    )


def _is_flat(graph: MatchGraph, pair: Pair) -> bool:
    """Whether one picture is a warp of the other, as it is when both are taken from one place."""
    follows = cv2.findHomography(*graph.pixels(pair), cv2.RANSAC, 2 * graph.options.match_error)[1]
    return follows is not None and follows.mean() > 0.8


def _lacks_parallax(model: Any, options: PoseOptions) -> bool:
    centres, _ = sight_lines(model)
    points = np.array([point.xyz for point in model.points3D.values()])
    distance = np.median(np.linalg.norm(points - centres.mean(axis=0), axis=1))
    return bool(np.linalg.norm(centres.std(axis=0)) < options.least_travel * distance)


def _looks_outward(model: Any) -> bool:
    """As it does at arm's length from someone who turns."""
    centres, directions = sight_lines(model)
    ahead = np.einsum("ij,ij->i", nearest_to_lines(centres, directions) - centres, directions)
    return bool(np.linalg.norm(directions.mean(axis=0)) < 0.9 and np.mean(ahead < 0) > 0.8)


def why_unplaced(photographs: Sequence[Photograph], graph: MatchGraph, model: Any) -> dict[str, str]:
    """The reason for each picture that `model` lacks, or holds by too few points."""
    options, groups = graph.options, graph.groups(graph.overlaps)
    placed = [
        number - 1
        for number in model.reg_image_ids()
        if model.image(number).num_points3D >= options.least_matches
    ]
    sharp = np.array([sharpness(each.grey) for each in photographs])

    def reason(picture: int) -> str:
        if sharp[picture] < options.blur * np.median(sharp):
            return "is blurred or blank"
        if _is_bare(graph.features[picture], options):
            return "shows too little detail"
        if groups[picture] in groups[placed]:
            return "shares too little with the placed pictures"
        if np.sum(groups == groups[picture]) > 1:
            return "overlaps only pictures that were not placed"
        return "overlaps no other picture"

    return {photographs[at].name: reason(at) for at in sorted({*range(len(photographs))} - {*placed})}
