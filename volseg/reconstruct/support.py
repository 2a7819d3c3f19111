"""The flat surface that an object stands on or hangs from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Support:
    """A plane, in the cameras' frame and units.

    Attributes
    ----------
    up
        (3,) its unit normal, towards the object. For a wall, that is not the vertical.
    point
        (3,) a point on it, beneath the object.
    """

    up: np.ndarray
    point: np.ndarray

    def height(self, points: np.ndarray) -> np.ndarray:
        """How far points (..., 3) lie above the plane."""
        return (points - self.point) @ self.up
