"""Which pictures overlap, and in which features."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from volseg.errors import import_extra
from volseg.parallel import map_threads
from volseg.progress import counted, stage
from volseg.reconstruct.poses.features import Features, Pair, match_features, matched_pixels
from volseg.reconstruct.poses.options import PoseOptions
from volseg.reconstruct.poses.turntable import find_backdrop
from volseg.surface.adjacency import pieces_of

Overlaps = dict[Pair, np.ndarray]  # For each pair of pictures, (n, 2) indices of their features.


class MatchGraph:
    """`lenses` has a pycolmap camera for each picture. `overlaps` has the sound `matches`."""

    def __init__(self, features: Sequence[Features], lenses: Sequence[Any], options: PoseOptions) -> None:
        self.features, self.lenses, self.options = features, lenses, options
        self.backdrop = find_backdrop(features, max(lenses[0].width, lenses[0].height), options)
        self.is_ordered = True
        self.matches: Overlaps = {}
        self.overlaps: Overlaps = {}

    def add(self, pairs: Iterable[Pair]) -> None:
        """Match those of `pairs` that are new."""
        new = sorted(set(pairs) - set(self.matches))
        with stage("matching", len(new)) as advance:
            found = map_threads(counted(self._match, advance), new)
        for pair, (matches, explained) in zip(new, found, strict=True):
            self.matches[pair] = matches
            if len(explained) >= self.options.least_matches:
                self.overlaps[pair] = explained

    def groups(self, pairs: Iterable[Pair]) -> np.ndarray:
        """A number for each picture, the same where a chain of `pairs` joins two."""
        return pieces_of(np.array(list(pairs), int).reshape(-1, 2), len(self.features))

    def pixels(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        return matched_pixels(self.features, pair, self.overlaps[pair])

    def trusted(self) -> Overlaps:
        """Tiles and wallpaper match in the wrong places, so only the middle counts, but for the next."""
        kept = {
            pair: matches if self.is_ordered and pair[1] - pair[0] == 1 else matches[self._is_central(pair)]
            for pair, matches in self.overlaps.items()
        }
        return {pair: matches for pair, matches in kept.items() if len(matches) >= self.options.least_matches}

    def _is_central(self, pair: Pair) -> np.ndarray:
        central = np.ones(len(self.overlaps[pair]), bool)
        for picture, pixels in zip(pair, self.pixels(pair), strict=True):
            size = np.array([self.lenses[picture].width, self.lenses[picture].height])
            central &= np.linalg.norm(pixels - size / 2, axis=1) < self.options.middle * size.max()
        return central

    def _match(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """All the matches, and those that one motion of the camera explains."""
        pycolmap, options = import_extra("pycolmap", "colmap"), self.options
        matches = match_features(self.features[pair[0]], self.features[pair[1]], options)
        if self.backdrop is not None:
            matches = self.backdrop.removed(pair, matches)
        if len(matches) < options.least_matches:
            return matches, matches[:0]
        settings = pycolmap.RANSACOptions(
            max_error=options.match_error, min_num_trials=50, max_num_trials=1000, random_seed=0
        )
        fit = pycolmap.estimate_fundamental_matrix(*matched_pixels(self.features, pair, matches), settings)
        return matches, matches[fit["inlier_mask"]] if fit else matches[:0]
