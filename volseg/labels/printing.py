"""What a printer minds: loose pieces, sealed cavities and thin walls."""

from typing import Any

import numpy as np

from volseg.compiled import kernel
from volseg.errors import InputError
from volseg.labels.measure import pieces_for, ready
from volseg.mesh import Mesh, label_parts
from volseg.metrics import measure_labels
from volseg.parallel import map_ranges
from volseg.surface import extract_surface
from volseg.surface.extents import label_extents
from volseg.surface.vectors import cross, dot, minus, row
from volseg.volume import LabelMap

MIN_WALL_MM = 1.0

_RAYS = 4000  # For each label, spread by area.


@kernel
def _find_exits(
    start: int,
    stop: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    origins: np.ndarray,
    ways: np.ndarray,
    length: float,
    exits: np.ndarray,
) -> None:
    """Mark the rays, whose origins are sorted by x, that leave through a face within `length`."""
    xs = origins[:, 0].copy()
    for face in range(start, stop):
        p, q, r = row(vertices, faces[face, 0]), row(vertices, faces[face, 1]), row(vertices, faces[face, 2])
        reach = np.sqrt(max(dot(minus(q, p), minus(q, p)), dot(minus(r, p), minus(r, p))))
        low, high = min(p[0], q[0], r[0]) - length, max(p[0], q[0], r[0]) + length
        for ray in range(np.searchsorted(xs, low), np.searchsorted(xs, high)):
            a = minus(p, row(origins, ray))
            if dot(a, a) < (length + reach) ** 2:
                b, c, way = minus(q, row(origins, ray)), minus(r, row(origins, ray)), row(ways, ray)
                sides = dot(way, cross(a, b)), dot(way, cross(b, c)), dot(way, cross(c, a))
                if min(sides) >= 0 and 0 < dot(a, cross(b, c)) < length * (sides[0] + sides[1] + sides[2]):
                    exits[ray] = True


def _thin_share(mesh: Mesh, limit: float) -> float:
    """The share of the surface, by area, from which a ray straight in is out within `limit`."""
    areas = mesh.face_areas.cumsum()
    picked = np.searchsorted(areas, (np.arange(_RAYS) + 0.5) / _RAYS * areas[-1])
    tried, times = np.unique(picked, return_counts=True)
    inward = -mesh.face_vectors[tried] / mesh.face_areas[tried, None]
    origins = mesh.vertices[mesh.faces[tried]].mean(axis=1)
    order, exits = origins[:, 0].argsort(), np.zeros(len(tried), bool)
    rays = origins[order], np.ascontiguousarray(inward[order])
    map_ranges(_find_exits, len(mesh.faces), mesh.vertices, mesh.faces, *rays, float(limit), exits)
    return float(times[order] @ exits / _RAYS)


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
    thin = {}
    if has_walls:
        mesh = mesh or extract_surface(labels)
        thin = {value: _thin_share(part, min_wall) for value, part in label_parts(mesh)}
    rows = measure_labels(labels, mesh)
    for figures in rows:
        value, box = figures["label"], extents[figures["label"]].box
        pieces, cavities = finder.of(array, value, box), finder.cavities(array, value, box)
        figures |= {"pieces": len(pieces), "cavities": len(cavities), "thin_share": thin.get(value)}
    return rows
