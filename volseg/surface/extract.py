"""From labels and fields to meshes in world coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Box, Grid, Orientation, bounding_box
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import note, stage
from volseg.surface.cubes import Crossings, march
from volseg.surface.decimation import decimate
from volseg.surface.extents import Extent, label_extents
from volseg.surface.smoothing import smooth_positions
from volseg.volume import LabelMap

# Vertices that could coincide keep this far apart, in voxels, so that they do not merge in a file.
_CLEARANCE = 0.005


def _corner(box: Box) -> list[int]:
    return [along.start for along in box]


def _in_world(indices: np.ndarray, faces: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    mirrored = np.linalg.det(grid.world_from_index) < 0
    return grid.to_world(indices), faces.take([0, 2, 1], axis=1) if mirrored else faces


def isosurface(field: np.ndarray, grid: Grid, level: float = 0.0) -> Mesh:
    """The closed, manifold, outward-facing surface around `field > level`; without faces if that is empty.

    Where the region reaches the array's edge, it is capped half a voxel further out.
    """
    if field.shape != grid.shape:
        raise InputError(f"A field of shape {field.shape} does not fit a grid of shape {grid.shape}.")
    field = np.ascontiguousarray(field)
    inside = field > level
    box = bounding_box(inside) or (slice(0, 1),) * 3
    crossings = march(inside[box]).shifted(_corner(box))
    inner, outer = crossings.ends(field.shape)
    high, low = field.take(inner).astype(float), np.where(outer < 0, np.nan, field.take(outer))
    with np.errstate(invalid="ignore"):
        fractions = np.nan_to_num((high - level) / (high - low), nan=0.5).clip(_CLEARANCE, 1 - _CLEARANCE)
    return Mesh(*_in_world(crossings.positions(fractions), crossings.faces, grid))


@dataclass(frozen=True)
class _Shell:
    """One label's surface, in array indices. `contacts` are its vertices on edges to another label."""

    crossings: Crossings
    points: np.ndarray
    contacts: np.ndarray
    contact_edges: np.ndarray
    is_cut_off: bool


def _shell(array: np.ndarray, spacing: np.ndarray, value: int, extent: Extent, smooth: bool) -> _Shell:
    crossings = march(array[extent.box] == value)
    inner, outer = crossings.shifted(_corner(extent.box)).ends(array.shape)
    capped = outer < 0
    contacts = np.flatnonzero((array.take(outer) != 0) & ~capped)
    edges = 3 * np.minimum(inner[contacts], outer[contacts]) + crossings.axes[contacts]
    points = (
        smooth_positions(crossings, spacing, extent.voxels, capped) if smooth else crossings.positions(0.5)
    )
    return _Shell(
        crossings, points + np.array(_corner(extent.box), float), contacts, edges, bool(capped.any())
    )


def _fit_together(shells: list[_Shell]) -> None:
    """Where labels touch, lay the later shell on the earlier one, with a gap that keeps their vertices apart."""
    edges = np.concatenate([shell.contact_edges for shell in shells])
    points = np.concatenate([shell.points[shell.contacts] for shell in shells])
    distinct, first = np.unique(edges, return_index=True)
    for shell in shells:
        contacts = shell.contacts
        shell.points[contacts] = points[first[np.searchsorted(distinct, shell.contact_edges)]]
        shell.points[contacts, shell.crossings.axes[contacts]] -= _CLEARANCE * shell.crossings.signs[contacts]


def _labelled(shell: _Shell, grid: Grid, labels: LabelMap, value: int) -> Mesh:
    vertices, faces = _in_world(shell.points, shell.crossings.faces, grid)
    colours = np.tile(np.array(labels.colour_of(value), np.uint8), (len(vertices), 1))
    return Mesh(
        vertices, faces, colours, np.full(len(faces), value, np.uint16), {value: labels.name_of(value)}, "LPS"
    )


def _standard_crop(labels: LabelMap) -> tuple[np.ndarray, Grid]:
    """The labelled part with a margin, its axes turned so that the mesh does not depend on how it was stored."""
    box = bounding_box(labels.array)
    if box is None:
        raise InputError(
            "There is nothing to mesh: every voxel is 0. Give a label image with an object in it."
        )
    box = tuple(slice(max(0, along.start - 1), along.stop + 1) for along in box)
    orientation = Orientation.of(labels.grid)
    return np.ascontiguousarray(orientation.apply(labels.array[box])), orientation.apply_to_grid(
        labels.grid.crop(box)
    )


def extract_surface(labels: Any, *, smooth: bool = True, max_faces: int | None = None) -> Mesh:
    """A closed, manifold, outward-facing surface for each label, in LPS millimetres, together in one mesh.

    `smooth` removes the voxel steps and keeps each label's volume; without it, vertices lie halfway between
    voxel centres. `max_faces` simplifies the mesh to that many triangles.
    """
    if max_faces is not None and max_faces < 4:
        raise InputError(f"A closed mesh needs at least 4 faces, not {max_faces}.")
    labels = LabelMap.of(labels)
    with stage("surface"):
        array, grid = _standard_crop(labels)
        extents = label_extents(array)
        # Small labels come first, so that they keep their shape where they touch large ones.
        values = sorted(extents, key=lambda value: extents[value].voxels)
        found = map_threads(
            lambda value: _shell(array, grid.spacing, value, extents[value], smooth), values[::-1]
        )
        shells = dict(zip(values, found[::-1], strict=True))
        _fit_together(list(shells.values()))
        mesh = Mesh.joined([_labelled(shells[value], grid, labels, value) for value in extents])
    cut_off = [labels.name_of(value) for value in extents if shells[value].is_cut_off]
    if cut_off and not labels.grid.is_picture:
        note(
            f"The edge of the image cuts off {', '.join(cut_off)}. The surface is closed there with a flat cap."
        )
    if max_faces is None or len(mesh.faces) <= max_faces:
        return mesh
    with stage("simplify"):
        return decimate(mesh, max_faces)
