"""What a printer minds: loose pieces, sealed cavities and thin walls."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.labels.pieces import Pieces
from volseg.mesh import Mesh
from volseg.metrics import measure_labels
from volseg.surface import extract_surface
from volseg.surface.extents import label_extents
from volseg.volume import LabelMap

MIN_WALL_MM = 1.0


@dataclass(frozen=True)
class WallProbe:
    """How thickness is measured: along rays that go straight in from the surface."""

    rays: int = 4000  # For each label, spread by area.
    steps: int = 96  # Samples along each.
    lead: float = 0.6  # Voxels by which a ray starts early, as the smooth surface is off the voxels' own.


def _thin_share(mask: np.ndarray, grid: Grid, mesh: Mesh, faces: np.ndarray, limit: float) -> float:
    """The share of the area of `faces` under which the mask is less than `limit` mm deep."""
    from scipy.ndimage import map_coordinates

    probe, areas = WallProbe(), mesh.face_areas[faces].cumsum()
    faces = faces[np.searchsorted(areas, (np.arange(probe.rays) + 0.5) / probe.rays * areas[-1])]
    starts = grid.to_index(mesh.vertices[mesh.faces[faces]].mean(axis=1))
    inward = -(mesh.face_vectors[faces] / mesh.face_areas[faces, None]) @ grid.index_from_world[:3, :3].T
    lead = probe.lead / np.linalg.norm(inward, axis=1)
    depths, step = np.linspace(-lead, limit + lead, probe.steps, retstep=True)
    points = np.moveaxis(starts + depths[..., None] * inward, 2, 0)
    within = map_coordinates(mask.view(np.uint8), points, np.float32, order=1, mode="grid-constant") >= 0.5
    has_left = np.logical_or.accumulate(np.logical_or.accumulate(within) & ~within)
    thickness = (within & ~has_left).sum(axis=0) * step
    return float(np.mean((has_left[-1] | ~within[-1]) & (thickness < limit - step)))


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
    labels = LabelMap.of(labels)
    array, extents = np.ascontiguousarray(labels.array), label_extents(labels.array)
    has_walls = bool(extents) and labels.source.measured and not labels.grid.is_picture
    if has_walls:
        mesh = mesh or extract_surface(labels)
    rows = measure_labels(labels, mesh)
    for row in rows:
        value, box, thin = row["label"], extents[row["label"]].box, None
        if has_walls and mesh is not None:
            faces = np.flatnonzero(mesh.labels == value)
            thin = _thin_share(array[box] == value, labels.grid.crop(box), mesh, faces, min_wall)
        pieces, cavities = Pieces.of(array, value, box), Pieces.cavities(array, value, box)
        row |= {"pieces": len(pieces), "cavities": len(cavities), "thin_share": thin}
    return rows
