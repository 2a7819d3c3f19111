"""SIFT features, the pairs of pictures worth matching, and their matches."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from volseg.reconstruct.poses.options import PoseOptions

Pair = tuple[int, int]

_LLOYD_ROUNDS, _VOCABULARY_SAMPLE = 5, 20_000


@dataclass(frozen=True, eq=False)
class Features:
    """`pixels` is (n, 2) x, y, with the first pixel's centre at 0.5 as in COLMAP; `codes` (n, 128) uint8."""

    pixels: np.ndarray
    codes: np.ndarray

    @property
    def descriptors(self) -> np.ndarray:
        """Of unit length: RootSIFT (Arandjelovic and Zisserman 2012)."""
        return _unit(np.sqrt(self.codes, dtype=np.float32))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def detect_features(grey: np.ndarray, options: PoseOptions) -> Features:
    """The strongest, favouring the middle, so that a busy room leaves some for a faint object."""
    sift = cv2.SIFT_create(3 * options.features, 3, options.least_contrast, 10, 1.6, cv2.CV_8U, True)
    keypoints, codes = sift.detectAndCompute(grey, None)
    if not keypoints:
        return Features(np.empty((0, 2)), np.empty((0, 128), np.uint8))
    found = np.array([(*point.pt, point.response * np.sqrt(point.size), point.angle) for point in keypoints])
    pixels = found[:, :2] + 0.5
    offsets = np.linalg.norm(pixels - np.divide(grey.shape[::-1], 2), axis=1) / max(grey.shape)
    worth = found[:, 2] / (1 + (offsets / options.middle) ** 2)
    kept = np.lexsort((found[:, 3], found[:, 0], -worth))[: options.features]
    return Features(pixels[kept], codes[kept])


def likeness(features: list[Features], options: PoseOptions) -> np.ndarray:
    """How alike each two pictures look, (n, n), by a short summary of each: VLAD (Jegou et al. 2010)."""
    random = np.random.default_rng(0)
    share = _VOCABULARY_SAMPLE // len(features) + 1
    sample = np.concatenate([random.permutation(each.descriptors)[:share] for each in features])
    words = random.permutation(sample)[: options.words]

    def members(descriptors: np.ndarray) -> np.ndarray:
        return np.eye(len(words), dtype=np.float32)[(descriptors @ words.T).argmax(axis=1)].T

    for _ in range(_LLOYD_ROUNDS):
        words = _unit(members(sample) @ sample)

    def summary(descriptors: np.ndarray) -> np.ndarray:
        chosen = members(descriptors)
        return _unit(chosen @ descriptors - chosen.sum(axis=1, keepdims=True) * words).ravel()

    summaries = np.array([summary(each.descriptors) for each in features])
    # What all the pictures share, such as a fixed backdrop, tells none apart.
    summaries = _unit(summaries - summaries.mean(axis=0))
    return summaries @ summaries.T


def best_pairs(scores: np.ndarray, count: int) -> set[Pair]:
    """Each picture with the `count` others of highest finite score."""
    scores = np.where(np.eye(len(scores), dtype=bool), -np.inf, scores)
    return {
        (min(first, second), max(first, second))
        for first, row in enumerate(scores)
        for second in np.argsort(-row, kind="stable")[:count].tolist()
        if np.isfinite(row[second])
    }


def match_features(first: Features, second: Features, options: PoseOptions) -> np.ndarray:
    """(n, 2) indices of features that are each other's nearest, and clearly so."""
    if min(len(first.codes), len(second.codes)) < 2:
        return np.empty((0, 2), np.uint32)
    cosines = first.descriptors @ second.descriptors.T
    rows, nearest = np.arange(len(cosines)), cosines.argmax(axis=1)
    best = cosines[rows, nearest]
    is_mutual = best >= cosines.max(axis=0)[nearest]
    cosines[rows, nearest] = -1
    is_clear = 1 - best < options.ratio**2 * (1 - cosines.max(axis=1))
    return np.column_stack([rows, nearest])[is_mutual & is_clear].astype(np.uint32)


def sharpness(grey: np.ndarray) -> float:
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0] ** 2)


def matched_pixels(
    features: Sequence[Features], pair: Pair, matches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return features[pair[0]].pixels[matches[:, 0]], features[pair[1]].pixels[matches[:, 1]]
