"""Triangle meshes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    """`vertices` (n, 3) in world x, y, z, and `faces` (m, 3), anticlockwise seen from outside.

    `colours` is RGB uint8 for each vertex. `labels` gives each face's label value, and `names` those
    values' names. `space` is "LPS" for anatomy, and `None` for a mesh in its cameras' frame.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None
    labels: np.ndarray | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    space: Literal["LPS"] | None = None
