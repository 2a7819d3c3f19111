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
from volseg.surface.extents import Extent, label_extents, refuse_scan
from volseg.surface.options import SurfaceOptions
from volseg.surface.simplification import check_max_faces, simplify
from volseg.surface.smoothing import Smoother
from volseg.volume import LabelMap

_OPTIONS = SurfaceOptions()


def in_world(indices: np.ndarray, faces: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    mirrored = np.linalg.det(grid.world_from_index) < 0
    return grid.to_world(indices), faces.take([0, 2, 1], axis=1) if mirrored else faces


def isosurface(field: np.ndarray, grid: Grid, level: float = 0.0) -> Mesh:
    """Mesh the region where a field is above a level.

    Parameters
    ----------
    field : ndarray, shape (z, y, x)
        It is interpolated linearly between voxel centres.
    grid : Grid
        Of the same shape, to place it in the world.
    level : float
        The value on the surface.

    Returns
    -------
    Mesh
        Closed, manifold and outward-facing; without faces if the region is empty. Where the region reaches
        the array's edge, it is capped half a voxel further out.
    """
    if field.shape != grid.shape:
        raise InputError(f"A field of shape {field.shape} does not fit a grid of shape {grid.shape}.")
    field = np.ascontiguousarray(field)
    crossings = march(field, tuple(slice(0, size) for size in field.shape), lambda voxels: voxels > level)
    inner, outer = crossings.ends(field.shape)
    high, low = field.take(inner).astype(float), np.where(outer < 0, np.nan, field.take(outer))
    with np.errstate(invalid="ignore"):
        fractions = np.nan_to_num((high - level) / (high - low), nan=0.5)
    fractions = fractions.clip(_OPTIONS.clearance, 1 - _OPTIONS.clearance)
    return Mesh(*in_world(crossings.positions(fractions), crossings.faces, grid))


class _LabelSurface:
    """One label's surface in array indices. `contacts` are its vertices on edges to another label."""

    def __init__(
        self,
        array: np.ndarray,
        spacing: np.ndarray,
        value: int,
        extent: Extent,
        smoothing: SurfaceOptions | None,
    ) -> None:
        self.value = value
        self.crossings = march(array, extent.box, lambda voxels: voxels == value)
        inner, outer = self.crossings.ends(array.shape)
        self.capped = outer < 0
        self.contacts = np.flatnonzero((array.take(outer) != 0) & ~self.capped)
        self.contact_edges = 3 * np.minimum(inner, outer)[self.contacts] + self.crossings.axes[self.contacts]
        self._smoother = (
            Smoother(self.crossings, spacing, extent.voxels, self.capped, smoothing) if smoothing else None
        )
        if self._smoother:
            self._smoother.smooth()
        self.points = self._smoother.points if self._smoother else self.crossings.positions(0.5)

    def meet_at(self, points: np.ndarray) -> None:
        """Put the contacts just short of `points`, and let the other vertices adapt."""
        axes, signs = self.crossings.axes[self.contacts], self.crossings.signs[self.contacts]
        self.points[self.contacts] = points - _OPTIONS.clearance * signs[:, None] * np.eye(3)[axes]
        if self._smoother and len(points):
            self._smoother.pin(self.contacts, self.points[self.contacts])
            self._smoother.smooth()
            self.points = self._smoother.points

    def to_mesh(self, grid: Grid, labels: LabelMap) -> Mesh:
        vertices, faces = in_world(self.points, self.crossings.faces, grid)
        colours = np.tile(np.array(labels.colour_of(self.value), np.uint8), (len(vertices), 1))
        values = np.full(len(faces), self.value, np.uint16)
        return Mesh(vertices, faces, colours, values, {self.value: labels.name_of(self.value)}, "LPS")


def label_surfaces(
    array: np.ndarray, spacing: np.ndarray, smoothing: SurfaceOptions | None
) -> list[_LabelSurface]:
    """Each label's surface, by increasing value. Where two touch, both take the smaller one's shape."""
    largest_first = sorted(label_extents(array).items(), key=lambda item: -item[1].voxels)
    refuse_scan(array, len(largest_first))
    parts = map_threads(lambda item: _LabelSurface(array, spacing, *item, smoothing), largest_first)
    edges, first = np.unique(np.concatenate([part.contact_edges for part in parts[::-1]]), return_index=True)
    agreed = np.concatenate([part.points[part.contacts] for part in parts[::-1]])[first]
    map_threads(lambda part: part.meet_at(agreed[np.searchsorted(edges, part.contact_edges)]), parts)
    return sorted(parts, key=lambda part: part.value)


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


def note_cut_off(names: list[str]) -> None:
    if names:
        note(
            f"The edge of the image cuts off {shorten(', '.join(names), 120)}. "
            "The surface is closed there with a flat cap."
        )


def extract_surface(labels: Any, *, smooth: bool = True, max_faces: int | None = None) -> Mesh:
    """Mesh each label with a closed, manifold, outward-facing surface.

    Parameters
    ----------
    labels : LabelMap, SimpleITK.Image or array_like
        An array is (z, y, x) or (y, x), with voxels of 1 mm. 0 is empty.
    smooth : bool
        Remove the voxel steps, and keep each label's volume. Without it, vertices lie halfway between voxel
        centres.
    max_faces : int, optional
        Simplify to this many triangles, or as few as the pieces and tunnels allow. For a large volume, the
        default is 5 million.

    Returns
    -------
    Mesh
        All the surfaces, in LPS millimetres, with each face's label and each vertex's colour.
    """
    check_max_faces(max_faces)
    labels = LabelMap.of(labels)
    if labels.is_lazy:
        from volseg.surface.large import surface_in_blocks

        return surface_in_blocks(labels, smooth, max_faces)
    with stage("surface"):
        array, grid = _standard_crop(labels)
        parts = label_surfaces(array, grid.spacing, _OPTIONS if smooth else None)
        mesh = Mesh.joined([part.to_mesh(grid, labels) for part in parts])
    if not labels.grid.is_picture:
        note_cut_off([labels.name_of(part.value) for part in parts if part.capped.any()])
    return simplify(mesh, max_faces)
