"""From labels and fields to meshes in world coordinates."""

from textwrap import shorten
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid, Orientation, bounding_box
from volseg.mesh import Mesh
from volseg.parallel import map_threads
from volseg.progress import note, stage
from volseg.surface.cubes import march
from volseg.surface.decimation import decimate
from volseg.surface.extents import Extent, label_extents, refuse_scan
from volseg.surface.smoothing import Smoother
from volseg.volume import LabelMap

# Vertices that could coincide keep this far apart, in voxels, so that they do not merge in a file.
_CLEARANCE = 0.005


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
    crossings = march(field, tuple(slice(0, size) for size in field.shape), lambda part: part > level)
    inner, outer = crossings.ends(field.shape)
    high, low = field.take(inner).astype(float), np.where(outer < 0, np.nan, field.take(outer))
    with np.errstate(invalid="ignore"):
        fractions = np.nan_to_num((high - level) / (high - low), nan=0.5).clip(_CLEARANCE, 1 - _CLEARANCE)
    return Mesh(*_in_world(crossings.positions(fractions), crossings.faces, grid))


class _Shell:
    """One label's surface in array indices. `contacts` are its vertices on edges to another label."""

    def __init__(
        self, array: np.ndarray, spacing: np.ndarray, value: int, extent: Extent, smooth: bool
    ) -> None:
        self.value = value
        self.crossings = march(array, extent.box, lambda part: part == value)
        inner, outer = self.crossings.ends(array.shape)
        self.capped = outer < 0
        self.contacts = np.flatnonzero((array.take(outer) != 0) & ~self.capped)
        self.contact_edges = 3 * np.minimum(inner, outer)[self.contacts] + self.crossings.axes[self.contacts]
        self._smoother = Smoother(self.crossings, spacing, extent.voxels, self.capped) if smooth else None
        if self._smoother:
            self._smoother.smooth()
        self.points = self._smoother.points if self._smoother else self.crossings.positions(0.5)

    def rest_on(self, points: np.ndarray) -> None:
        """Put the contacts just short of `points`, and let the other vertices adapt."""
        axes, signs = self.crossings.axes[self.contacts], self.crossings.signs[self.contacts]
        self.points[self.contacts] = points - _CLEARANCE * signs[:, None] * np.eye(3)[axes]
        if self._smoother and len(points):
            self._smoother.pin(self.contacts, self.points[self.contacts])
            self._smoother.smooth()
            self.points = self._smoother.points

    def to_mesh(self, grid: Grid, labels: LabelMap) -> Mesh:
        vertices, faces = _in_world(self.points, self.crossings.faces, grid)
        colours = np.tile(np.array(labels.colour_of(self.value), np.uint8), (len(vertices), 1))
        values = np.full(len(faces), self.value, np.uint16)
        return Mesh(vertices, faces, colours, values, {self.value: labels.name_of(self.value)}, "LPS")


def _shells(array: np.ndarray, spacing: np.ndarray, smooth: bool) -> list[_Shell]:
    """Each label's surface, by increasing value. Where two touch, both take the smaller one's shape."""
    largest_first = sorted(label_extents(array).items(), key=lambda item: -item[1].voxels)
    refuse_scan(array, len(largest_first))
    shells = map_threads(lambda item: _Shell(array, spacing, *item, smooth), largest_first)
    edges, first = np.unique(
        np.concatenate([shell.contact_edges for shell in shells[::-1]]), return_index=True
    )
    agreed = np.concatenate([shell.points[shell.contacts] for shell in shells[::-1]])[first]
    map_threads(lambda shell: shell.rest_on(agreed[np.searchsorted(edges, shell.contact_edges)]), shells)
    return sorted(shells, key=lambda shell: shell.value)


def _standard_crop(labels: LabelMap) -> tuple[np.ndarray, Grid]:
    """The labelled part with a margin, turned so that the mesh does not depend on how it was stored."""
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
        shells = _shells(array, grid.spacing, smooth)
        mesh = Mesh.joined([shell.to_mesh(grid, labels) for shell in shells])
    cut_off = [labels.name_of(shell.value) for shell in shells if shell.capped.any()]
    if cut_off and not labels.grid.is_picture:
        note(
            f"The edge of the image cuts off {shorten(', '.join(cut_off), 120)}. "
            "The surface is closed there with a flat cap."
        )
    if max_faces is None or len(mesh.faces) <= max_faces:
        return mesh
    with stage("simplify"):
        return decimate(mesh, max_faces)
