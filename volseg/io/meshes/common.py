"""What the mesh formats share: the tag of the frame, a part for each label, and polygons."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from volseg.mesh import Mesh, label_parts

HALF_TURN = np.array([-1.0, -1.0, 1.0])  # From LPS to RAS, and back.
HEADER_BYTES = 4096
ROWS_AT_ONCE = 2**15


def tag(mesh: Mesh, space: str | None) -> str:
    """The comment from which 3D Slicer takes anatomy's frame, and volseg another mesh's up and unit."""
    if space:
        return f"volseg SPACE={space}"
    up = " UP={:.6g},{:.6g},{:.6g}".format(*mesh.up) if mesh.up else ""
    return f"volseg{up}{' UNIT=MM' * mesh.in_mm}"


def with_tag(mesh: Mesh, data: bytes) -> tuple[Mesh, str | None]:
    """The mesh with the up and unit, and the frame, that a `tag` near the start of `data` states."""
    if space := re.search(rb"SPACE=(LPS|RAS)", data[:HEADER_BYTES]):
        return mesh, space[1].decode()
    if found := re.search(rb"volseg(?= U)(?: UP=([-+.,e\d]+))?( UNIT=MM)?", data[:HEADER_BYTES]):
        up: Any = found[1] and tuple(map(float, found[1].split(b",")))
        mesh = replace(mesh, up=up, in_mm=bool(found[2]))
    return mesh, None


def lines_of(template: str, rows: np.ndarray) -> Iterator[str]:
    """`template` filled in for each row; one format call for many rows is far quicker than np.savetxt."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        block = rows[start : start + ROWS_AT_ONCE]
        yield template * len(block) % tuple(block.ravel().tolist())


def named_parts(mesh: Mesh) -> Iterator[tuple[str, Mesh]]:
    """Each label's mesh, under a name of its own that has no character with a meaning in any format."""
    if mesh.labels is None:
        yield "surface", mesh
        return
    for value, part in label_parts(mesh):
        name = re.sub(r"[^\w.-]+", "_", mesh.names.get(value, "label"))
        yield f"{value}_{name}", part


def triangulated(
    points: Mesh, sizes: np.ndarray, corners: np.ndarray, labels: np.ndarray | None = None
) -> Mesh:
    """`points` with the faces of polygons, which take `sizes` of the vertex indices `corners` in turn."""
    if (sizes == 3).all():
        return replace(points, faces=corners.reshape(-1, 3), labels=labels)
    import pyvista

    if corners.min() < 0 or corners.max() >= len(points.vertices):  # VTK does not check.
        raise ValueError("a face names a vertex that is not there")
    surface = pyvista.PolyData(points.vertices, np.insert(corners, sizes.cumsum() - sizes, sizes))
    surface.cell_data["polygon"] = np.arange(len(sizes))
    surface = surface.triangulate()
    labels = None if labels is None else labels[surface.cell_data["polygon"]]
    return replace(points, faces=surface.regular_faces.reshape(-1, 3), labels=labels)


def point_cloud(vertices: np.ndarray, colours: np.ndarray | None = None) -> Mesh:
    """A mesh without faces. Colours are 0 to 255, or fractions if they are floats of at most 1."""
    if colours is not None:
        top = 65535 if colours.max(initial=0) > 255 else 255
        top = 1 if colours.dtype.kind == "f" and colours.max(initial=0) <= 1 else top
        colours = np.rint(colours.clip(0) * (255 / top)).astype(np.uint8)
    return Mesh(vertices, np.empty((0, 3), int), colours)
