"""Mesh files. Anatomy is written in LPS millimetres, or RAS on request, with the tag that 3D Slicer reads."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import InputError
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.inputs import decoding, has_suffix, input_path
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.progress import stage

_HALF_TURN = np.array([-1.0, -1.0, 1.0])  # From LPS to RAS, and back.
_HEADER_BYTES = 4096
_MEMORY_PER_FILE_BYTE = 20
_ROWS_AT_ONCE = 2**15
_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def _parts(mesh: Mesh) -> Iterator[tuple[str, Mesh]]:
    """Each label's mesh, under a name of its own that has no character with a meaning in any format."""
    if mesh.labels is None:
        yield "surface", mesh
        return
    for value in np.flatnonzero(np.bincount(mesh.labels)).tolist():
        name = re.sub(r"[^\w.-]+", "_", mesh.names.get(value, "label"))
        yield f"{value}_{name}", mesh.select(mesh.labels == value)


def _write_stl(path: Path, mesh: Mesh, header: str) -> None:
    vertices = mesh.vertices.astype(np.float32)
    with path.open("wb") as file:
        file.write(header.encode().ljust(80) + len(mesh.faces).to_bytes(4, "little"))
        for start in range(0, len(mesh.faces), _ROWS_AT_ONCE):
            span = slice(start, start + _ROWS_AT_ONCE)
            rows = np.zeros(len(mesh.faces[span]), _STL_FACE)
            rows["normal"] = mesh.face_vectors[span] / np.maximum(mesh.face_areas[span, None], 1e-300)
            rows["corners"] = vertices.take(mesh.faces[span], axis=0)
            file.write(rows.data)


def _write_ply(path: Path, mesh: Mesh, header: str) -> None:
    vertex = [("<f4", mesh.vertices, ["float x", "float y", "float z"])]
    face = [("u1", np.full(len(mesh.faces), 3), []), ("<i4", mesh.faces, ["list uchar int vertex_indices"])]
    if mesh.colours is not None:
        vertex.append(("u1", mesh.colours, ["uchar red", "uchar green", "uchar blue"]))
    if mesh.labels is not None:
        face.append(("<u2", mesh.labels, ["ushort label"]))
    lines, tables = ["ply", "format binary_little_endian 1.0", f"comment {header}"], []
    for element, columns in (("vertex", vertex), ("face", face)):
        layout = [(f"f{i}", kind, array.shape[1:]) for i, (kind, array, _) in enumerate(columns)]
        tables.append(np.rec.fromarrays([array for _, array, _ in columns], dtype=layout))
        lines.append(f"element {element} {len(tables[-1])}")
        lines += [f"property {name}" for *_, names in columns for name in names]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        file.writelines(table.data for table in tables)


def _lines(template: str, rows: np.ndarray) -> Iterator[str]:
    """`template` filled in for each row; one format call for many rows is far quicker than np.savetxt."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        yield template * len(block) % tuple(block.ravel().tolist())


def _write_obj(path: Path, mesh: Mesh, header: str) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"# {header}\n")
        first_vertex = 1
        for name, part in _parts(mesh):
            file.write(f"o {name}\n")
            if part.colours is None:
                file.writelines(_lines("v %.8g %.8g %.8g\n", part.vertices))
            else:
                rows = np.hstack([part.vertices, part.colours / 255])
                file.writelines(_lines("v %.8g %.8g %.8g %.3f %.3f %.3f\n", rows))
            file.writelines(_lines("f %d %d %d\n", part.faces + first_vertex))
            first_vertex += len(part.vertices)


def _write_vtp(path: Path, mesh: Mesh, header: str) -> None:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    surface = mesh.to_pyvista()
    if space := _tagged_space(header.encode()):
        surface.field_data["SPACE"] = [space]
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(surface)
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()  # VTK only logs a failure to write a file.
    writer.Write()
    path.write_text(writer.GetOutputString(), encoding="utf-8")


def _write_glb(path: Path, mesh: Mesh, header: str) -> None:
    import trimesh

    scene = trimesh.Scene(metadata={"description": header})
    for name, part in _parts(mesh):
        geometry = trimesh.Trimesh(
            part.vertices,
            part.faces,
            vertex_normals=part.vertex_normals,
            vertex_colors=part.colours,
            process=False,
        )
        scene.add_geometry(geometry, node_name=name, geom_name=name)
    path.write_bytes(trimesh.exchange.gltf.export_glb(scene, include_normals=True))


_WRITERS: dict[str, Callable[[Path, Mesh, str], None]] = {
    ".stl": _write_stl,
    ".ply": _write_ply,
    ".obj": _write_obj,
    ".vtp": _write_vtp,
    ".glb": _write_glb,
}
MESH_SUFFIXES = tuple(_WRITERS)


def check_mesh_path(path: PathLike, space: str | None = None) -> None:
    """Refuse a name that is of no mesh format, or an unknown `space`, before any work is spent."""
    if Path(path).suffix.lower() not in MESH_SUFFIXES:
        raise InputError(f"{path} is not named as a mesh file. Use one of: {', '.join(MESH_SUFFIXES)}.")
    if space is not None and space.upper() not in ("LPS", "RAS"):
        raise InputError(f"A mesh's space is LPS or RAS, not {space}.")


def write_mesh(path: PathLike, mesh: Mesh, *, space: str | None = None) -> None:
    """Write STL, PLY, OBJ, VTP or GLB, by the name's ending. `space="RAS"` turns anatomy from LPS to RAS."""
    check_mesh_path(path, space)
    if space is not None and mesh.space is None:
        raise InputError(f"This mesh is not in a patient's frame, so it cannot be written in {space}.")
    if not len(mesh.faces):
        raise InputError(f"The mesh has no faces, so {path} was not written.")
    space = space.upper() if space else mesh.space
    if space == "RAS":
        mesh = replace(mesh, vertices=mesh.vertices * _HALF_TURN)
    with stage("write mesh"), atomic_output(path) as draft:
        _WRITERS[draft.suffix.lower()](draft, mesh, f"volseg SPACE={space}" if space else "volseg")


def _tagged_space(header: bytes) -> str | None:
    tag = re.search(rb"SPACE=(LPS|RAS)", header)
    return tag[1].decode() if tag else None


def _read_vtp(path: Path) -> tuple[Mesh, str | None]:
    import pyvista

    with warnings.catch_warnings(action="error", category=UserWarning):  # It only warns of a damaged file.
        surface = pyvista.read(path, force_ext=".vtp").triangulate()
    colours, labels = surface.point_data.get("colours"), surface.cell_data.get("labels")
    mesh = Mesh(surface.points, surface.regular_faces.reshape(-1, 3), colours, labels)
    return mesh, surface.field_data.get("SPACE", [None])[0]


def _from_trimesh(loaded: Any) -> Mesh:
    colours = np.array(loaded.visual.vertex_colors[:, :3]) if loaded.visual.kind == "vertex" else None
    return Mesh(np.array(loaded.vertices), np.array(loaded.faces), colours)


def _welded(corners: np.ndarray) -> Mesh:
    """The mesh of an STL file's triangles, each of which repeats its corners."""
    points = (corners.astype(np.float32) + 0).reshape(-1, 3)  # The sum makes -0 equal to 0.
    # Two sorts of 64-bit keys are many times as fast as one of rows.
    x, y, z = points.view(np.uint32).T.astype(np.int64)
    columns = np.unique(x << 32 | y, return_inverse=True)[1]
    distinct, inverse = np.unique(columns << 32 | z, return_inverse=True)
    vertices = np.empty((len(distinct), 3), np.float32)
    vertices[inverse] = points
    return Mesh(vertices, inverse.reshape(-1, 3))


def _read_with_trimesh(path: Path) -> Mesh:
    import trimesh

    with path.open("rb") as file:
        # An empty resolver keeps a file from naming others to be opened.
        scene = trimesh.load_scene(
            file, path.suffix.lower()[1:], resolver={}, process=False, skip_materials=True
        )
    parts = [_from_trimesh(part) for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
    return Mesh.joined(parts or [Mesh(np.empty((0, 3)), np.empty((0, 3)))])


def _read_stl(path: Path, header: bytes) -> Mesh:
    # Only its size tells a binary file from a text one, as either may begin with "solid".
    if path.stat().st_size == 84 + _STL_FACE.itemsize * int.from_bytes(header[80:84], "little"):
        return _welded(np.fromfile(path, _STL_FACE, offset=84)["corners"])
    text = _read_with_trimesh(path)
    return _welded(text.vertices[text.faces])


def _read_as_stored(path: Path) -> tuple[Mesh, str | None]:
    if has_suffix(path, ".vtp"):
        return _read_vtp(path)
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    return _read_stl(path, header) if has_suffix(path, ".stl") else _read_with_trimesh(path), _tagged_space(
        header
    )


def read_mesh(path: PathLike) -> Mesh:
    """Read STL, PLY, OBJ, VTP or GLB. A file tagged as RAS is turned to LPS."""
    path = input_path(path)
    check_mesh_path(path)
    require_memory(_MEMORY_PER_FILE_BYTE * path.stat().st_size, f"Reading {path}", "Simplify the mesh first.")
    with decoding(path, "a mesh"):
        try:
            mesh, space = _read_as_stored(path)
        except InputError as error:
            raise InputError(f"{path} is damaged. {error}") from error
    if not len(mesh.faces):
        raise InputError(f"{path} holds no triangles. It is damaged, or only a cloud of points.")
    vertices = mesh.vertices * _HALF_TURN if space == "RAS" else mesh.vertices
    return replace(mesh, vertices=vertices, space="LPS" if space else None)
