"""PLY. trimesh cannot read strips or binary polygons of mixed sizes, and VTK crashes on a truncated file."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.io.meshes.common import point_cloud, tag, triangulated, with_tag
from volseg.mesh import Mesh

# PLY's older names, where NumPy's differ. The others, such as uint8 and float32, are NumPy's own.
_TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}

_Properties = dict[str, list[np.dtype]]  # A value's type, after that of its length if it is a list.


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    vertex = [("<f4", mesh.vertices, ["float x", "float y", "float z"])]
    face = [("u1", np.full(len(mesh.faces), 3), []), ("<i4", mesh.faces, ["list uchar int vertex_indices"])]
    if mesh.colours is not None:
        vertex.append(("u1", mesh.colours, ["uchar red", "uchar green", "uchar blue"]))
    if mesh.labels is not None:
        face.append(("<u2", mesh.labels, ["ushort label"]))
    lines, tables = ["ply", "format binary_little_endian 1.0", f"comment {tag(mesh, space)}"], []
    for element, columns in (("vertex", vertex), ("face", face)):
        layout = [(f"f{i}", kind, array.shape[1:]) for i, (kind, array, _) in enumerate(columns)]
        tables.append(np.rec.fromarrays([array for _, array, _ in columns], dtype=layout))
        lines.append(f"element {element} {len(tables[-1])}")
        lines += [f"property {name}" for *_, names in columns for name in names]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        file.writelines(table.data for table in tables)


def _row_layout(body: Any, offset: int, properties: _Properties) -> np.dtype:
    """The type of the row at `offset`, whose lists state their own lengths."""
    fields: list[Any] = []
    for name, (*length, kind) in properties.items():
        shape: tuple[int, ...] = ()
        if length:
            shape = (int(np.frombuffer(body, length[0], 1, offset + np.dtype(fields).itemsize)[0]),)
            fields.append((f"{name} length", length[0]))
        fields.append((name, kind, shape))
    return np.dtype(fields)


def _read_rows(body: Any, offset: int, count: int, properties: _Properties) -> tuple[dict[str, Any], int]:
    """Each property's values end to end, with "NAME length" for a list; and the offset after them."""
    runs, reach = [], count
    while count:
        layout = _row_layout(body, offset, properties)
        fitting = (len(body) - offset) // layout.itemsize
        rows = np.frombuffer(body, layout, max(1, min(count, reach, fitting)), offset)
        for name in (name for name in layout.names or () if name.endswith(" length")):
            rows = rows[: (rows[name] != rows[name][0]).argmax() or None]
        runs.append(rows)
        # Looking only twice as far ahead as the last run keeps the time linear when the lengths vary.
        offset, count, reach = offset + rows.nbytes, count - len(rows), 2 * len(rows)
    names = runs[0].dtype.names or () if runs else ()
    return {name: np.concatenate([rows[name].ravel() for rows in runs]) for name in names}, offset


def _read_elements(data: bytes) -> dict[str, dict[str, Any]]:
    found = re.match(rb"(?is)\s*ply\s.*?format\s+(\w+)(.*?[\r\n])end_header[ \t]*(?:\r?\n|\r)", data)
    if found is None:
        raise ValueError("it has no PLY header")
    order: Any = {b"ascii": None, b"binary_little_endian": "<", b"binary_big_endian": ">"}[found[1].lower()]
    body: Any = memoryview(data)[found.end() :]
    if order is None:  # Text becomes a binary body in which every value is a double.
        body = np.fromstring(bytes(body), sep=" ").view(np.uint8)
    elements, offset = {}, 0
    for declaration in re.split(r"\n\s*element\s", found[2].decode("latin-1").replace("\r", "\n"))[1:]:
        element, count = declaration.split()[:2]
        properties = {
            name: [
                np.dtype(_TYPES.get(kind, kind)).newbyteorder(order) if order else np.dtype(float)
                for kind in kinds
            ]
            for *kinds, name in map(str.split, re.findall(r"\n\s*property\s+(?:list\s)?(.*)", declaration))
        }
        elements[element], offset = _read_rows(body, offset, int(count), properties)
    if bytes(body[offset:]).strip(b"\0 \r\n"):
        raise ValueError("it holds more than its header declares")
    return elements


def _corner_lists(element: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    name = "vertex_index" if "vertex_index" in element else "vertex_indices"
    return element[f"{name} length"].astype(np.int64), element[name].astype(np.int64)


def _strip_faces(sizes: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """A strip ends at -1. Every other triangle of it runs backwards."""
    corners = np.insert(corners, sizes.cumsum() - sizes, -1)
    places = np.arange(len(corners))
    backwards = (places - np.maximum.accumulate(np.where(corners == -1, places, 0)))[:-2] % 2 == 0
    faces = np.lib.stride_tricks.sliding_window_view(corners, 3)
    faces = np.where(backwards[:, None], faces[:, ::-1], faces)
    return faces[(faces != -1).all(axis=1)]


def read(path: Path) -> tuple[Mesh, str | None]:
    data = path.read_bytes()
    elements = _read_elements(data)
    vertex, face, strips = (elements.get(name, {}) for name in ("vertex", "face", "tristrips"))
    channels: Any = [vertex.get(name, vertex.get(f"diffuse_{name}")) for name in ("red", "green", "blue")]
    colours = None if channels[0] is None else np.column_stack(channels)
    mesh = point_cloud(np.column_stack([vertex[axis] for axis in "xyz"]), colours)
    if face:
        labels = face.get("label")
        usable = labels is not None and not strips and np.array_equal(labels, labels.astype(np.uint16))
        mesh = triangulated(mesh, *_corner_lists(face), face["label"].astype(np.uint16) if usable else None)
    if strips:
        mesh = replace(mesh, faces=np.vstack([mesh.faces, _strip_faces(*_corner_lists(strips))]))
    return with_tag(mesh, data)
