"""From labels and fields to meshes in world coordinates."""

from dataclasses import replace
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid, bounding_box
from volseg.mesh import Mesh
from volseg.surface.cubes import march
from volseg.volume import LabelMap

# Vertices keep this far, in voxels, from each voxel centre, so that no two merge in a file of 32-bit floats.
_CLEARANCE = 0.005


def _in_world(indices: np.ndarray, faces: np.ndarray, grid: Grid) -> Mesh:
    mirrored = np.linalg.det(grid.world_from_index) < 0
    return Mesh(grid.to_world(indices), faces[:, ::-1] if mirrored else faces)


def isosurface(field: np.ndarray, grid: Grid, level: float = 0.0) -> Mesh:
    """The closed, manifold, outward-facing surface around `field > level`; without faces if that is empty.

    Where the region reaches the array's edge, it is capped half a voxel further out.
    """
    if field.shape != grid.shape:
        raise InputError(f"A field of shape {field.shape} does not fit a grid of shape {grid.shape}.")
    field = np.ascontiguousarray(field)
    inside = field > level
    box = bounding_box(inside) or (slice(0, 1),) * 3
    crossings = march(inside[box])
    crossings = replace(crossings, voxels=crossings.voxels + [along.start for along in box])
    inner, outer = (crossings.values_at(field, steps, np.nan).astype(float) for steps in (0, 1))
    with np.errstate(invalid="ignore"):
        fractions = np.nan_to_num((inner - level) / (inner - outer), nan=0.5)
    return _in_world(crossings.positions(fractions.clip(_CLEARANCE, 1 - _CLEARANCE)), crossings.faces, grid)


def extract_surface(labels: Any, *, smooth: bool = True, max_faces: int | None = None) -> Mesh:
    """A closed surface for each label."""
    labels = LabelMap.of(labels)
    if not labels.counts:
        raise InputError("There is nothing to mesh: every voxel is 0.")
    parts = []
    for value in labels.counts:
        part = isosurface(labels.array == value, labels.grid, 0.51)
        colours = np.full(part.vertices.shape, labels.colour_of(value), np.uint8)
        values = np.full(len(part.faces), value, np.uint16)
        parts.append(Mesh(part.vertices, part.faces, colours, values, {value: labels.name_of(value)}, "LPS"))
    return Mesh.joined(parts)
