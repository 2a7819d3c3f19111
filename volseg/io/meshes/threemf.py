"""3MF, the printers' format: zipped XML, with units, and named and coloured parts."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring
from xml.sax.saxutils import quoteattr

import numpy as np

from volseg.io.meshes.common import lines_of, named_parts, point_cloud, tag, with_tag
from volseg.io.meshes.textures import as_jpeg, decoded, joined_parts, one_texture
from volseg.memory import require_memory
from volseg.mesh import Mesh, split_at_seams
from volseg.progress import note

_MODEL, _TEXTURE = "3D/3dmodel.model", "3D/Textures/texture.jpg"
_MICROSOFT = "http://schemas.microsoft.com/3dmanufacturing"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_OTHER_FILE = f"{{{_MICROSOFT}/production/2015/06}}path"
_XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
_TYPES = {
    "rels": "application/vnd.openxmlformats-package.relationships+xml",
    "model": "application/vnd.ms-package.3dmanufacturing-3dmodel+xml",
    "jpg": "image/jpeg",
}
_MILLIMETRES = {"micron": 1e-3, "millimeter": 1, "centimeter": 10, "inch": 25.4, "foot": 304.8, "meter": 1e3}
_MEMORY_PER_XML_BYTE, _MEMORY_PER_FACE = 16, 200
_MOST_PARTS, _DEEPEST = 200_000, 32
_PLAIN = "#C8C8C8"


def _relationship(target: str, kind: str) -> str:
    link = f'<Relationship Target="/{target}" Id="rel0" Type="{_MICROSOFT}/2013/01/{kind}"/>'
    return f'{_XML}<Relationships xmlns="{_PACKAGE}/relationships">{link}</Relationships>'


def _object(part: Mesh, number: int, name: str) -> Iterator[str]:
    """The object `number`, after its colours, which are the resource `number + 1`."""
    name = quoteattr(re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", name))
    group, shades = number + 1, None
    if part.texture:
        _, places, shades = split_at_seams(part.faces, part.texture)
        yield f'<m:texture2dgroup id="{group}" texid="1">\n'
        yield from lines_of('<m:tex2coord u="%.7g" v="%.7g"/>\n', places * (1, -1) + (0, 1))
        yield "</m:texture2dgroup>\n"
    elif part.colours is not None and np.ptp(part.colours, axis=0).any():
        shades = part.faces
        yield f'<m:colorgroup id="{group}">\n'
        yield from lines_of('<m:color color="#%02X%02X%02X"/>\n', part.colours)
        yield "</m:colorgroup>\n"
    elif part.colours is not None:
        colour = bytes(part.colours[0].tolist()).hex().upper()
        yield f'<basematerials id="{group}"><base name={name} displaycolor="#{colour}"/></basematerials>\n'
    yield f'<object id="{number}" type="model" name={name}'
    if part.labels is not None:
        yield f' partnumber="{part.labels[0]}"'
    if part.texture or part.colours is not None:
        yield f' pid="{group}" pindex="0"'
    yield "><mesh><vertices>\n"
    yield from lines_of('<vertex x="%.8g" y="%.8g" z="%.8g"/>\n', part.vertices)
    yield "</vertices><triangles>\n"
    if shades is None:
        yield from lines_of('<triangle v1="%d" v2="%d" v3="%d"/>\n', part.faces)
    else:
        template = f'<triangle v1="%d" v2="%d" v3="%d" pid="{group}" p1="%d" p2="%d" p3="%d"/>\n'
        yield from lines_of(template, np.hstack([part.faces, shades]))
    yield "</triangles></mesh></object>\n"


def _model(mesh: Mesh, space: str | None) -> Iterator[str]:
    yield f'{_XML}<model unit="millimeter" xml:lang="en-US" xmlns="{_MICROSOFT}/core/2015/02" '
    yield f'xmlns:m="{_MICROSOFT}/material/2015/02">\n'
    yield f'<metadata name="Description">{tag(mesh, space)}</metadata>\n<resources>\n'
    if mesh.texture:
        yield f'<m:texture2d id="1" path="/{_TEXTURE}" contenttype="image/jpeg"/>\n'
    numbers: list[int] = []
    for name, part in named_parts(mesh):
        numbers.append(2 * len(numbers) + 2)
        named = name if part.labels is None else mesh.names.get(int(part.labels[0]), name)
        yield from _object(part, numbers[-1], named)
    if len(numbers) > 1:  # A slicer would arrange separate objects on its bed, and lose their places.
        components = "".join(f'<component objectid="{number}"/>' for number in numbers)
        numbers.append(numbers[-1] + 2)
        yield f'<object id="{numbers[-1]}" type="model"><components>{components}</components></object>\n'
    yield f'</resources>\n<build><item objectid="{numbers[-1]}"/></build>\n</model>\n'


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    if not (space or mesh.in_mm):
        note("The mesh's true size is not known, and 3MF needs a unit: one of its units is written as 1 mm.")
    types = "".join(
        f'<Default Extension="{ending}" ContentType="{kind}"/>' for ending, kind in _TYPES.items()
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        package.writestr(
            "[Content_Types].xml", f'{_XML}<Types xmlns="{_PACKAGE}/content-types">{types}</Types>'
        )
        package.writestr("_rels/.rels", _relationship(_MODEL, "3dmodel"))
        package.writestr(_MODEL, "".join(_model(mesh, space)))
        if mesh.texture:
            package.writestr("3D/_rels/3dmodel.model.rels", _relationship(_TEXTURE, "3dtexture"))
            package.writestr(_TEXTURE, as_jpeg(mesh.texture))


def _table(elements: list[Element], kind: type, *names: str) -> np.ndarray:
    return np.array([kind(each.attrib[name]) for each in elements for name in names]).reshape(-1, len(names))


class _Package:
    """Objects may be made of others, which may lie in other files of the package."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        size = sum(entry.file_size for entry in archive.infolist())
        require_memory(_MEMORY_PER_XML_BYTE * size, f"Reading {archive.filename}", "Simplify the mesh first.")
        self.fetch = lambda name: archive.read(name.lstrip("/"))
        self.xml: Any = cache(lambda name: fromstring(self.fetch(name)))
        self.resources = cache(
            lambda name: {each.get("id"): each for each in self.xml(name).find("{*}resources")}
        )
        self.picture = cache(lambda name: decoded(name, lambda: self.fetch(name)))
        self.mesh = cache(self._mesh)

    def placed(self, file: str, uses: Element, matrix: np.ndarray, depth: int = 0) -> Iterator[tuple]:
        """The file, element and placement of each mesh that a build or a list of components uses."""
        if depth > _DEEPEST:
            raise ValueError(f"its objects are nested more than {_DEEPEST} deep")
        for use in uses:
            step, home = np.eye(4), use.get(_OTHER_FILE, file)
            if numbers := use.get("transform"):
                step[:3] = np.array(numbers.split(), float).reshape(4, 3).T
            found = self.resources(home)[use.get("objectid")]
            if (components := found.find("{*}components")) is None or not len(components):
                yield home, found, matrix @ step
            else:
                yield from self.placed(home, components, matrix @ step, depth + 1)

    def _mesh(self, file: str, found: Element) -> Mesh:
        triangles = found.findall("{*}mesh/{*}triangles/{*}triangle")
        vertices = _table(found.findall("{*}mesh/{*}vertices/{*}vertex"), float, "x", "y", "z")
        mesh = Mesh(vertices, _table(triangles, int, "v1", "v2", "v3"))
        if found.get("pid") is None:
            return mesh
        groups = np.array([int(each.get("pid") or found.attrib["pid"]) for each in triangles])
        firsts = [each.get("p1", found.get("pindex", "0")) for each in triangles]
        rows = [
            (one, each.get("p2", one), each.get("p3", one))
            for one, each in zip(firsts, triangles, strict=True)
        ]
        shades, (used, which) = np.array(rows, int), np.unique(groups, return_inverse=True)
        colours, corners = np.full(vertices.shape, 200, np.uint8), np.zeros((len(triangles), 3, 2))
        pictures: list[Any] = [None] * len(used)
        for position, number in enumerate(used.tolist()):
            group, chosen = self.resources(file)[str(number)], which == position
            if "texid" in group.attrib:
                pictures[position] = self.picture(self.resources(file)[group.get("texid")].get("path"))
                corners[chosen] = (_table(list(group), float, "u", "v") * (1, -1) + (0, 1))[shades[chosen]]
            else:
                codes = "".join(each.get("color", each.get("displaycolor", _PLAIN))[1:7] for each in group)
                palette = np.frombuffer(bytes.fromhex(codes), np.uint8).reshape(-1, 3)
                colours[mesh.faces[chosen]] = palette[shades[chosen]]
        texture = one_texture(pictures, which, corners)
        return replace(mesh, colours=None if texture else colours, texture=texture)


def read(path: Path) -> tuple[Mesh, str | None]:
    with zipfile.ZipFile(path) as archive:
        package = _Package(archive)
        links = package.xml("_rels/.rels")
        [file] = (link.get("Target") for link in links if link.get("Type").endswith("/3dmodel"))
        model = package.xml(file)
        description = model.findtext("{*}metadata[@name='Description']", "")
        unit = np.diag([*[_MILLIMETRES[model.get("unit", "millimeter")]] * 3, 1])
        parts: list[Mesh] = []
        faces = 0
        for home, found, matrix in package.placed(file, model.find("{*}build"), unit):
            part = package.mesh(home, found)
            if len(parts) == _MOST_PARTS:
                raise NotImplementedError(f"more than {_MOST_PARTS:,} parts")
            faces += len(part.faces) + len(part.vertices)
            require_memory(_MEMORY_PER_FACE * faces, f"Reading {path}", "Export fewer copies of its parts.")
            if description.startswith("volseg") and (value := found.get("partnumber", "")).isdecimal():
                labels = np.full(len(part.faces), int(value), np.uint16)
                part = replace(part, labels=labels, names={int(value): found.get("name", "")})
            parts.append(part.transformed(matrix).stitched())
    mesh = joined_parts(parts or [point_cloud(np.empty((0, 3)))])
    if description.startswith("volseg"):
        return with_tag(mesh, description.encode())
    return replace(mesh, up=(0, 0, 1), in_mm=True), None
