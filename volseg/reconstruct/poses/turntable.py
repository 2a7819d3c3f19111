"""Before a fixed camera the backdrop stays in place, and would outvote the object that turns."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from volseg.parallel import map_threads
from volseg.progress import counted, stage
from volseg.reconstruct.poses.features import Features, Pair, match_features, matched_pixels
from volseg.reconstruct.poses.options import PoseOptions

_PROBES = 9


@dataclass(frozen=True, eq=False)
class Backdrop:
    """`known` is true, for each picture, on the features that were seen to stay in place."""

    features: Sequence[Features]
    known: list[np.ndarray]
    options: PoseOptions

    def removed(self, pair: Pair, matches: np.ndarray) -> np.ndarray:
        """`matches` without the known features, and those that move as they do."""
        known = self.known[pair[0]][matches[:, 0]] | self.known[pair[1]][matches[:, 1]]
        here, there = matched_pixels(self.features, pair, matches)
        if (slip := _slip(here[known], there[known], self.options)) is not None:
            known |= _follows(slip, here, there, self.options)
        return matches[~known]


def find_backdrop(features: Sequence[Features], side: int, options: PoseOptions) -> Backdrop | None:
    """None unless pictures far apart in the set share a backdrop. `side` is their longest, in pixels."""
    count = len(features)

    def unmoved(pair: Pair) -> np.ndarray:
        matches = match_features(features[pair[0]], features[pair[1]], options)
        here, there = matched_pixels(features, pair, matches)
        if (slip := _slip(here, there, options)) is None:
            return matches[:0]
        still = _follows(slip, here, there, options)
        # What a moving camera is aimed at stays in place too, but only in one spot.
        is_wide = np.linalg.norm(here[still].std(axis=0)) > options.backdrop_spread * side
        is_near = np.abs(here[still] - there[still]).max() < options.backdrop_shift * side
        return matches[still & is_wide & is_near]

    def pairs(gap: int) -> list[Pair]:
        return [(first, (first + gap) % count) for first in range(count)]

    gap = max(2, count // 10)
    probes = pairs(gap)[:: max(1, count // _PROBES)]
    if np.mean([len(matches) > 0 for matches in map_threads(unmoved, probes)]) < 0.5:
        return None
    known, every = [np.zeros(len(each.pixels), bool) for each in features], pairs(gap) + pairs(2 * gap - 1)
    with stage("backdrop", len(every)) as advance:
        for pair, matches in zip(every, map_threads(counted(unmoved, advance), every), strict=True):
            for picture, indices in zip(pair, matches.T, strict=True):
                known[picture][indices] = True
    return Backdrop(features, known, options)


def _slip(here: np.ndarray, there: np.ndarray, options: PoseOptions) -> np.ndarray | None:
    """The 2x3 similarity that many matches follow. A tripod gets nudged, and pictures get cropped."""
    if len(here) < options.least_matches:
        return None
    slip, _ = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=options.match_error)
    is_followed = slip is not None and _follows(slip, here, there, options).sum() >= options.least_matches
    return slip if is_followed else None


def _follows(slip: np.ndarray, here: np.ndarray, there: np.ndarray, options: PoseOptions) -> np.ndarray:
    return np.linalg.norm(here @ slip[:, :2].T + slip[:, 2] - there, axis=1) < options.match_error
