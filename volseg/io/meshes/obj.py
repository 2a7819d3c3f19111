"""Wavefront OBJ. trimesh misplaces faces that count back from the latest vertex, and VTK stops at remarks."""

import re
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath

import numpy as np

from volseg.io.atomic import protect_inputs
from volseg.io.meshes.common import lines_of, named_parts, point_cloud, tag, triangulated, with_tag
from volseg.io.meshes.textures import as_jpeg, decoded, one_texture
from volseg.mesh import Mesh, Texture, split_at_seams
from volseg.progress import note

_MATERIAL = "newmtl photographs\nKa 1 1 1\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {}\n"
_MAP_OPTIONS = r"(?:-\w+(?:[ \t]+(?:[-+.\d]+|on|off)(?=\s))+[ \t]+)*"


def _write_material(path: Path, texture: Texture) -> str:
    """The files beside the OBJ, and the lines that name them. Many readers stop at a space in a name."""
    stem = re.sub(r"[^\w.-]", "_", path.stem)
    if stem != path.stem:
        stem += f"_{zlib.crc32(ascii(path.stem).encode()):x}"
    path.with_name(f"{stem}_texture.jpg").write_bytes(as_jpeg(texture))
    path.with_name(f"{stem}.mtl").write_text(_MATERIAL.format(f"{stem}_texture.jpg"), "utf-8")
    return f"mtllib {stem}.mtl\n"


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"# {tag(mesh, space)}\n{_write_material(path, mesh.texture) if mesh.texture else ''}")
        first_vertex = first_place = 1
        for name, part in named_parts(mesh):
            file.write(f"o {name}\n")
            if part.colours is None or part.texture:
                file.writelines(lines_of("v %.8g %.8g %.8g\n", part.vertices))
            else:
                rows = np.hstack([part.vertices, part.colours / 255])
                file.writelines(lines_of("v %.8g %.8g %.8g %.3f %.3f %.3f\n", rows))
            if part.texture:
                _, places, corners = split_at_seams(part.faces, part.texture)
                file.writelines(lines_of("vt %.7g %.7g\n", places * (1, -1) + (0, 1)))
                file.write("usemtl photographs\n")
                pairs = np.dstack([part.faces + first_vertex, corners + first_place])
                file.writelines(lines_of("f %d/%d %d/%d %d/%d\n", pairs))
                first_place += len(places)
            else:
                file.writelines(lines_of("f %d %d %d\n", part.faces + first_vertex))
            first_vertex += len(part.vertices)


def _side_file(folder: Path, name: str) -> bytes:
    """Only from the OBJ's folder or below: a model must not draw other files of its user into an output."""
    given = PureWindowsPath(name.strip().strip('"'))
    for candidate in (folder / given.as_posix(), folder / given.name):
        for found in (candidate, *folder.glob("*")):
            same = str(found).casefold() == str(candidate).casefold()
            if same and found.resolve().is_relative_to(folder.resolve()) and found.is_file():
                protect_inputs(found)
                return found.read_bytes()
    raise FileNotFoundError(name)


def _picture_names(folder: Path, text: str) -> dict[str, str]:
    """The picture of each material that has one."""
    names = {}
    for library in re.findall(r"(?m)^[ \t]*mtllib[ \t]+(.*\S)", text):
        try:
            listing = _side_file(folder, library).decode("utf-8-sig", errors="replace")
        except OSError:
            note(f"{library} is not beside its OBJ file, so the mesh is read without any texture of it.")
            continue
        for material in re.split(r"(?im)^\s*newmtl[ \t]+", "\n".join(listing.splitlines()))[1:]:
            if found := re.search(
                rf"(?im)^[ \t]*map_Kd[ \t]+{_MAP_OPTIONS}(.*?)[ \t]*(?:[ \t]#.*)?$", material
            ):
                names[re.split(r"[#\n]", material)[0].strip()] = found[1]
    return names


def _indices(kinds: np.ndarray, lines: np.ndarray, kind: str, others: str) -> tuple[np.ndarray, np.ndarray]:
    """Each face's size, and its corners' indices into the lines of a `kind`, with `others` struck out."""
    # Indices start at 1, so 0 can end each face.
    numbers = np.fromstring(re.sub(others, "", " 0 ".join([*lines[kinds == "f"], ""])), np.int64, sep=" ")
    sizes, corners = np.diff(np.flatnonzero(numbers == 0), prepend=-1) - 1, numbers[numbers != 0]
    return sizes, corners + np.where(corners < 0, (kinds == kind).cumsum()[kinds == "f"].repeat(sizes), -1)


def _texture(
    folder: Path, names: dict[str, str], kinds: np.ndarray, lines: np.ndarray, triangles: Mesh
) -> Texture | None:
    """The faces of `triangles` number the polygons' corners, and its labels the polygons."""
    places = np.loadtxt([f"{line} 0" for line in lines[kinds == "vt"]], usecols=(0, 1), ndmin=2)
    is_mapped = np.array([re.match(r"\s*-?\d+/-?\d", line) is not None for line in lines[kinds == "f"]])
    lines = lines.copy()
    bare = np.flatnonzero(kinds == "f")[~is_mapped]
    lines[bare] = ["1/1 " * len(line.split()) for line in lines[bare]]
    _, corners = _indices(kinds, lines, "vt", r"(?<!\S)-?\d+/|/\S*")
    load = cache(lambda name: name and decoded(name, lambda: _side_file(folder, name)))
    pictures = [None, *(load(names.get(line.strip())) for line in lines[kinds == "usemtl"])]
    which = (kinds == "usemtl").cumsum()[kinds == "f"] * is_mapped
    return one_texture(pictures, which[triangles.labels], places[corners[triangles.faces]] * (1, -1) + (0, 1))


def read(path: Path) -> tuple[Mesh, str | None]:
    data = path.read_bytes()
    text = re.sub(r"\\\n", " ", path.read_text("utf-8-sig", errors="replace"))
    statements = re.findall(r"(?m)^[ \t]*(v|f|vt|usemtl)[ \t]([^#\n]*)", text)
    kinds, lines = np.array(statements, object).reshape(-1, 2).T
    if "f" not in kinds:
        if re.search(r"(?m)^surf\s", text):
            raise NotImplementedError("free-form surfaces in place of polygons")
        return point_cloud(np.empty((0, 3))), None
    columns = 6 if all(len(line.split()) >= 6 for line in lines[kinds == "v"]) else 3
    rows = np.loadtxt(lines[kinds == "v"].tolist(), usecols=range(columns), ndmin=2)
    sizes, corners = _indices(kinds, lines, "v", r"/\S*")
    mesh = point_cloud(rows[:, :3], rows[:, 3:] if columns == 6 else None)
    if "vt" in kinds and (names := _picture_names(path.parent, text)):
        apart = point_cloud(mesh.vertices[corners])
        triangles = triangulated(apart, sizes, np.arange(len(corners)), np.arange(len(sizes)))
        texture = _texture(path.parent, names, kinds, lines, triangles)
        mesh = replace(mesh, faces=corners[triangles.faces], texture=texture)
    else:
        mesh = triangulated(mesh, sizes, corners)
    return with_tag(mesh.select(np.s_[:]), data)
