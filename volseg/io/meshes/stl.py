"""STL: triangles that each repeat their corners."""

import re
from pathlib import Path

import numpy as np

from volseg.io.meshes.common import HEADER_BYTES, ROWS_AT_ONCE, tag, with_tag
from volseg.mesh import Mesh

_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    vertices = mesh.vertices.astype(np.float32)
    with path.open("wb") as file:
        file.write(tag(mesh, space).encode().ljust(80) + len(mesh.faces).to_bytes(4, "little"))
        for start in range(0, len(mesh.faces), ROWS_AT_ONCE):
            span = slice(start, start + ROWS_AT_ONCE)
            rows = np.zeros(len(mesh.faces[span]), _FACE)
            rows["normal"] = mesh.face_vectors[span] / np.maximum(mesh.face_areas[span, None], 1e-300)
            rows["corners"] = vertices.take(mesh.faces[span], axis=0)
            file.write(rows.data)


def _corners(data: bytes) -> np.ndarray:
    # Both kinds may begin with "solid". Some programs leave the count at 0, or pad the file's end.
    count = int.from_bytes(data[80:84], "little") or (len(data) - 84) // _FACE.itemsize
    end = 84 + count * _FACE.itemsize
    if len(data) != end and b"endfacet" in data[:HEADER_BYTES].lower():
        if b"endsolid" not in data[-HEADER_BYTES:].lower():
            raise ValueError("it stops before endsolid")
        return np.array(re.findall(rb"(?im)\svertex\s+([-+.\d]\S*)\s+(\S+)\s+(\S+)", data), float)
    if len(data) < end or len(data[end:].rstrip(b"\0")) >= _FACE.itemsize:
        raise ValueError(f"its size is not that of {count:,} triangles")
    return np.frombuffer(data, _FACE, count, 84)["corners"].reshape(-1, 3)


def read(path: Path) -> tuple[Mesh, str | None]:
    data = path.read_bytes()
    corners = _corners(data)
    return with_tag(Mesh(corners, np.arange(len(corners)).reshape(-1, 3)).welded(), data)
