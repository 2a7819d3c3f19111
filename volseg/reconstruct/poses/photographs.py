"""Photographs without cameras, and what is found for them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from volseg.camera import Camera


@dataclass(frozen=True, eq=False)
class Photograph:
    """`grey` is (y, x) uint8 and may be shrunk from `size`, the width and height that its camera will have.

    `orientation` is EXIF's. `focal_length` is in diagonals. Pictures with the same `lens` and size share
    their intrinsics.
    """

    name: str
    grey: np.ndarray
    size: tuple[int, int]
    orientation: int = 1
    focal_length: float | None = None
    lens: Hashable = None


@dataclass(frozen=True, eq=False)
class Poses:
    """`points` is (n, 3). `sightings` gives, for each camera, its points' indices and their pixels x, y.

    `unplaced` gives the reason for each picture that has no camera.
    """

    cameras: Mapping[str, Camera]
    points: np.ndarray
    sightings: Mapping[str, tuple[np.ndarray, np.ndarray]]
    unplaced: Mapping[str, str]
