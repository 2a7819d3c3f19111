"""What a printer minds: loose pieces, sealed cavities and thin walls."""

from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.labels.measure import pieces_for, ready
from volseg.mesh import Mesh
from volseg.metrics import measure_labels
from volseg.parallel import map_ranges
from volseg.surface import extract_surface
from volseg.surface.extents import label_extents
from volseg.volume import LabelMap

MIN_WALL_MM = 1.0

_RAYS = 4000  # For each label, spread by area.


@kernel
def _determinant(u: tuple, v: tuple, w: tuple) -> float:
    return (
        u[0] * (v[1] * w[2] - v[2] * w[1])
        - u[1] * (v[0] * w[2] - v[2] * w[0])
        + u[2] * (v[0] * w[1] - v[1] * w[0])
    )


@kernel
def _offset(vertices: np.ndarray, vertex: int, rays: np.ndarray, ray: int) -> tuple:
    return (
        vertices[vertex, 0] - rays[ray, 0],
        vertices[vertex, 1] - rays[ray, 1],
        vertices[vertex, 2] - rays[ray, 2],
    )


@kernel
def _find_exits(
    start: int,
    stop: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    rays: np.ndarray,
    length: float,
    exits: np.ndarray,
) -> None:
    """Mark the rays (start, then direction; sorted by x) that leave through a face within `length`."""
    xs = rays[:, 0].copy()
    for face in range(start, stop):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        low_x, high_x = (
            min(vertices[i, 0], vertices[j, 0], vertices[k, 0]),
            max(vertices[i, 0], vertices[j, 0], vertices[k, 0]),
        )
        low_y, high_y = (
            min(vertices[i, 1], vertices[j, 1], vertices[k, 1]),
            max(vertices[i, 1], vertices[j, 1], vertices[k, 1]),
        )
        for ray in range(np.searchsorted(xs, low_x - length), np.searchsorted(xs, high_x + length)):
            if low_y - length < rays[ray, 1] < high_y + length:
                a, b, c = (
                    _offset(vertices, i, rays, ray),
                    _offset(vertices, j, rays, ray),
                    _offset(vertices, k, rays, ray),
                )
                way = rays[ray, 3], rays[ray, 4], rays[ray, 5]
                sides = _determinant(way, a, b), _determinant(way, b, c), _determinant(way, c, a)
                if min(sides) >= 0 and 0 < _determinant(a, b, c) < length * (sides[0] + sides[1] + sides[2]):
                    exits[ray] = True


def _thin_share(mesh: Mesh, faces: np.ndarray, limit: float) -> float:
    """The share of `faces`, by area, from which a ray straight in is out within `limit`."""
    areas = mesh.face_areas[faces].cumsum()
    tried = faces[np.searchsorted(areas, (np.arange(_RAYS) + 0.5) / _RAYS * areas[-1])]
    inward = -mesh.face_vectors[tried] / mesh.face_areas[tried, None]
    rays, exits = np.hstack([mesh.vertices[mesh.faces[tried]].mean(axis=1), inward]), np.zeros(_RAYS, bool)
    rays = rays[rays[:, 0].argsort()]
    map_ranges(_find_exits, len(faces), mesh.vertices, mesh.faces[faces], rays, float(limit), exits)
    return float(exits.mean())


def check_printing(
    labels: Any, mesh: Mesh | None = None, *, min_wall: float = MIN_WALL_MM
) -> list[dict[str, Any]]:
    """Count each label's pieces and cavities, and measure how much of its wall is too thin to print.

    Parameters
    ----------
    labels : LabelMap, SimpleITK.Image or array_like
        An array is (z, y, x) or (y, x), with voxels of 1 mm.
    mesh : Mesh, optional
        `extract_surface(labels)`, if it is already at hand.
    min_wall : float
        The thinnest wall that the printer makes, in mm.

    Returns
    -------
    list of dict
        The rows of `measure_labels`, with "pieces", "cavities" and "thin_share": the share (0 to 1) of the
        surface under which the label is thinner than `min_wall`. That is `None` for a picture, and where the
        voxel size is unknown.
    """
    if not 0 < min_wall < np.inf:
        raise InputError(f"--min-wall must be a positive number of millimetres, not {min_wall}.")
    labels = ready(LabelMap.of(labels))
    array, extents, finder = labels.voxels, label_extents(labels.voxels), pieces_for(labels)
    has_walls = bool(extents) and labels.source.measured and not labels.grid.is_picture
    if has_walls:
        mesh = mesh or extract_surface(labels)
    rows = measure_labels(labels, mesh)
    for row in rows:
        value, box, thin = row["label"], extents[row["label"]].box, None
        if has_walls and mesh is not None:
            thin = _thin_share(mesh, np.flatnonzero(mesh.labels == value), min_wall)
        pieces, cavities = finder.of(array, value, box), finder.cavities(array, value, box)
        row |= {"pieces": len(pieces), "cavities": len(cavities), "thin_share": thin}
    return rows
