"""Wavefront OBJ. trimesh misplaces faces that count back from the latest vertex, and VTK stops at remarks."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from volseg.io.meshes.common import ROWS_AT_ONCE, label_parts, point_cloud, tag, tagged_space, triangulated
from volseg.mesh import Mesh


def _lines(template: str, rows: np.ndarray) -> Iterator[str]:
    """`template` filled in for each row; one format call for many rows is far quicker than np.savetxt."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        block = rows[start : start + ROWS_AT_ONCE]
        yield template * len(block) % tuple(block.ravel().tolist())


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"# {tag(space)}\n")
        first_vertex = 1
        for name, part in label_parts(mesh):
            file.write(f"o {name}\n")
            if part.colours is None:
                file.writelines(_lines("v %.8g %.8g %.8g\n", part.vertices))
            else:
                rows = np.hstack([part.vertices, part.colours / 255])
                file.writelines(_lines("v %.8g %.8g %.8g %.3f %.3f %.3f\n", rows))
            file.writelines(_lines("f %d %d %d\n", part.faces + first_vertex))
            first_vertex += len(part.vertices)


def read(path: Path) -> tuple[Mesh, str | None]:
    data = path.read_bytes()
    text = re.sub(r"\\\n", " ", path.read_text("utf-8-sig", errors="replace"))
    kinds, lines = np.array(re.findall(r"(?m)^[ \t]*([vf])[ \t]([^#\n]*)", text), object).reshape(-1, 2).T
    is_vertex = kinds == "v"
    if is_vertex.all():
        if re.search(r"(?m)^surf\s", text):
            raise NotImplementedError("free-form surfaces in place of polygons")
        return point_cloud(np.empty((0, 3))), None
    columns = 6 if all(len(line.split()) >= 6 for line in lines[is_vertex]) else 3
    rows = np.loadtxt(lines[is_vertex].tolist(), usecols=range(columns), ndmin=2)
    # Indices start at 1, so 0 can end each face. Those after a slash are of normals and textures.
    numbers = np.fromstring(re.sub(r"/\S*", "", " 0 ".join([*lines[~is_vertex], ""])), np.int64, sep=" ")
    sizes, corners = np.diff(np.flatnonzero(numbers == 0), prepend=-1) - 1, numbers[numbers != 0]
    corners += np.where(corners < 0, is_vertex.cumsum()[~is_vertex].repeat(sizes), -1)
    points = point_cloud(rows[:, :3], rows[:, 3:] if columns == 6 else None)
    return triangulated(points, sizes, corners).select(np.s_[:]), tagged_space(data)
