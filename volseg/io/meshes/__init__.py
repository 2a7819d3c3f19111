"""Mesh files. Anatomy is written in LPS millimetres, or RAS on request, with the tag that 3D Slicer reads."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from volseg.errors import InputError
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.inputs import decoding, input_path
from volseg.io.meshes import glb, obj, ply, stl, threemf, vtp
from volseg.io.meshes.common import HALF_TURN
from volseg.memory import require_memory
from volseg.mesh import Mesh
from volseg.progress import stage

_MEMORY_PER_FILE_BYTE = 20


class MeshFormat(NamedTuple):
    """`read` gives, and `write` takes, a mesh with the frame of its coordinates: "LPS", "RAS" or `None`."""

    name: str
    suffix: str
    read: Callable[[Path], tuple[Mesh, str | None]]
    write: Callable[[Path, Mesh, str | None], None]
    holds_texture: bool = False


MESH_FORMATS = (
    MeshFormat("STL", ".stl", stl.read, stl.write),
    MeshFormat("PLY", ".ply", ply.read, ply.write),
    MeshFormat("OBJ", ".obj", obj.read, obj.write, holds_texture=True),
    MeshFormat("VTP", ".vtp", vtp.read, vtp.write),
    MeshFormat("GLB", ".glb", glb.read, glb.write, holds_texture=True),
    MeshFormat("3MF", ".3mf", threemf.read, threemf.write, holds_texture=True),
)
MESH_SUFFIXES = tuple(row.suffix for row in MESH_FORMATS)


def check_mesh_path(path: PathLike, space: str | None = None) -> MeshFormat:
    """The format of a name. Refuses one of no mesh format, or an unknown `space`, before any work."""
    if (suffix := Path(path).suffix.lower()) not in MESH_SUFFIXES:
        raise InputError(f"{path} is not named as a mesh file. Use one of: {', '.join(MESH_SUFFIXES)}.")
    if space is not None and space.upper() not in ("LPS", "RAS"):
        raise InputError(f"A mesh's space is LPS or RAS, not {space}.")
    return MESH_FORMATS[MESH_SUFFIXES.index(suffix)]


def write_mesh(path: PathLike, mesh: Mesh, *, space: str | None = None) -> None:
    """Write a mesh, whole or not at all.

    Parameters
    ----------
    path : str or path
        Its ending gives the format: .stl, .ply, .obj, .vtp, .glb or .3mf. A texture goes inside a .glb or
        .3mf file, and beside an .obj file; the other formats take its colours at the vertices.
    mesh : Mesh
        With at least one face. In a .glb file, anatomy and upright meshes are turned to glTF's y up.
    space : {"LPS", "RAS"}, optional
        The patient frame to write anatomy in; LPS by default.
    """
    row = check_mesh_path(path, space)
    if space is not None and mesh.space is None:
        raise InputError(f"This mesh is not in a patient's frame, so it cannot be written in {space}.")
    if not len(mesh.faces):
        raise InputError(f"The mesh has no faces, so {path} was not written.")
    space = space.upper() if space else mesh.space
    if space == "RAS":
        mesh = replace(mesh, vertices=mesh.vertices * HALF_TURN)
    if not row.holds_texture:
        mesh = mesh.without_texture()
    with stage("write mesh"), atomic_output(path) as draft:
        row.write(draft, mesh, space)


def read_mesh(path: PathLike, *, anatomy: bool = False) -> Mesh:
    """Read a mesh. Polygons and strips become triangles, and seams of normals or textures are closed.

    Parameters
    ----------
    path : str or path
        An .stl, .ply, .obj, .vtp, .glb or .3mf file.
    anatomy : bool
        Take a file that names no frame as anatomy too: in LPS millimetres, as 3D Slicer does, or for a .glb
        file, upright and in metres.

    Returns
    -------
    Mesh
        Anatomy in LPS millimetres, whichever frame the file is tagged with. Any other mesh has the file's
        own coordinates, and its `space` is `None`.
    """
    path = input_path(path)
    row = check_mesh_path(path)
    require_memory(_MEMORY_PER_FILE_BYTE * path.stat().st_size, f"Reading {path}", "Simplify the mesh first.")
    with decoding(path, row.name):
        try:
            mesh, space = row.read(path)
        except InputError as error:
            raise InputError(f"{path} is damaged. {error}") from error
    mesh = mesh.stitched()
    if not len(mesh.faces):
        raise InputError(f"{path} holds no faces. If it is a cloud of points, make a surface of it first.")
    if space == "RAS":
        mesh = replace(mesh, vertices=mesh.vertices * HALF_TURN)
    elif anatomy and not (space or mesh.in_mm) and row.suffix == ".glb":
        mesh = replace(mesh, vertices=glb.as_anatomy(mesh.vertices))
    return replace(mesh, space="LPS", up=None, in_mm=False) if space or anatomy else mesh
