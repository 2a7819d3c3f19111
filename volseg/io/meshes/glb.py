"""Binary glTF, whose colours are linear and whose world is in metres, with y up and the front towards +z."""

import base64
import io
import json
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import import_extra
from volseg.io.meshes.common import HALF_TURN, named_parts, point_cloud, tag, with_tag
from volseg.io.meshes.textures import as_jpeg, decoded, joined_parts
from volseg.mesh import Mesh, Texture, split_at_seams
from volseg.progress import note

_Y_UP_FROM_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # The subject faces the viewer.
_LONGEST_BODY_METRES = 3
_VERSION = 2  # Files without one hold sRGB colours, and anatomy as the other formats do.
_MATERIAL = {"name": "plain", "pbrMetallicRoughness": {"metallicFactor": 0.0, "roughnessFactor": 0.7}}
_COLOURS = "_COLOURS"  # trimesh rounds COLOR_0 to 8 bits, too few for linear darks, but not other attributes.
_PLACES = "_PLACES"  # In a texture. When reading, the number of its material follows.
_UNLIT = "KHR_materials_unlit"  # A photograph holds its lighting already.
_PHOTOGRAPHED = {
    "name": "photographs",
    "pbrMetallicRoughness": {"baseColorTexture": {"index": 0}, "metallicFactor": 0.0},
    "extensions": {_UNLIT: {}},
}
_DRACO = "KHR_draco_mesh_compression"
_TRIANGLE_FAN = 6
_NORMALISED_TOPS = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}  # By componentType.


def _linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _gltf_from(mesh: Mesh, space: str | None) -> np.ndarray:
    """The 4x4 placement in glTF's world, as far as up and the unit are known. A tilted mesh is not turned."""
    placement = np.eye(4)
    placement[:3, :3] = _Y_UP_FROM_Z_UP if space or mesh.up == (0, 0, 1) else np.eye(3)
    placement[:3, :3] *= (HALF_TURN if space == "RAS" else 1) / (1000 if space or mesh.in_mm else 1)
    return placement


def _add_material(texture: Texture | None, buffers: dict[Any, bytes], tree: dict[str, Any]) -> None:
    tree["materials"] = [_PHOTOGRAPHED if texture else _MATERIAL]
    if texture:
        tree["images"] = [{"bufferView": len(buffers), "mimeType": "image/jpeg"}]
        tree["textures"], tree["extensionsUsed"] = [{"source": 0}], [_UNLIT]
        buffers["texture"] = (picture := as_jpeg(texture)) + bytes(-len(picture) % 4)
    for primitive in (primitive for entry in tree["meshes"] for primitive in entry["primitives"]):
        primitive["material"] = 0
        for ours, standard in ((_COLOURS, "COLOR_0"), (_PLACES, "TEXCOORD_0")):
            if ours in primitive["attributes"]:
                primitive["attributes"][standard] = primitive["attributes"].pop(ours)


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    """The vertices keep their coordinates, and the nodes turn and scale them."""
    import trimesh

    scene = trimesh.Scene(metadata={"description": tag(mesh, space), "version": _VERSION})
    for name, part in named_parts(mesh):
        kept: Any = slice(None)
        faces, attributes = part.faces, {}
        if part.texture:
            kept, attributes[_PLACES], faces = split_at_seams(faces, part.texture)
        elif part.colours is not None:
            attributes[_COLOURS] = _linear(np.arange(256) / 255).astype(np.float32)[part.colours]
        geometry = trimesh.Trimesh(
            part.vertices[kept], faces, vertex_normals=part.vertex_normals[kept], process=False
        )
        geometry.vertex_attributes.update(attributes)
        if part.labels is not None:
            geometry.metadata.update(
                label=int(part.labels[0]), label_name=mesh.names.get(int(part.labels[0]))
            )
        scene.add_geometry(geometry, node_name=name, geom_name=name, transform=_gltf_from(mesh, space))
    finish = partial(_add_material, mesh.texture)
    path.write_bytes(
        trimesh.exchange.gltf.export_glb(scene, include_normals=True, buffer_postprocessor=finish)
    )


def _texture_of(tree: dict[str, Any], material: int | None) -> dict[str, Any]:
    """A material's reference to the texture that gives its colour; empty if it has none."""
    entry = {} if material is None else tree["materials"][material]
    return entry.get("pbrMetallicRoughness", {}).get("baseColorTexture", {})


def _image_bytes(tree: dict[str, Any], body: bytes, texture: int) -> bytes:
    entry = tree["textures"][texture]
    image = tree["images"][entry.get("extensions", {}).get("EXT_texture_webp", entry)["source"]]
    if "uri" in image:
        return base64.b64decode(image["uri"].split(";base64,")[1])
    view = tree["bufferViews"][image["bufferView"]]
    return body[view.get("byteOffset", 0) :][: view["byteLength"]]


def _prepare_tree(tree: dict[str, Any]) -> None:
    """Refuse what trimesh would drop or misread, and have it pass on what it would round or not scale."""
    for extension in tree.get("extensionsRequired", []):
        if extension == _DRACO:
            import_extra("DracoPy", "draco")
        elif "compression" in extension or "instancing" in extension:
            raise NotImplementedError(f"the glTF extension {extension}")
    if any(not buffer.get("uri", "data:").startswith("data:") for buffer in tree.get("buffers", [])):
        raise NotImplementedError("geometry kept in another file")
    for entry in tree.get("meshes", []):
        for primitive in entry["primitives"]:
            positions = tree["accessors"][primitive["attributes"]["POSITION"]]
            if primitive.get("mode") == _TRIANGLE_FAN or "sparse" in positions:
                raise NotImplementedError("glTF's triangle fans or sparse positions")
            if positions.get("normalized"):
                entry["extras"] = {"position_top": _NORMALISED_TOPS[positions["componentType"]]}
            renamed = {"COLOR_0": _COLOURS}
            if reference := _texture_of(tree, primitive.get("material")):
                renamed[f"TEXCOORD_{reference.get('texCoord', 0)}"] = f"{_PLACES}{primitive['material']}"
            for holder in (primitive, primitive.get("extensions", {}).get(_DRACO, {})):
                named = holder.get("attributes", {})
                holder["attributes"] = {renamed.get(name, name): index for name, index in named.items()}


def _load_scene(data: bytes) -> tuple[Any, dict[str, Any], bytes]:
    """trimesh's scene, the file's JSON and its binary body."""
    import trimesh

    magic, version, total, length = struct.unpack_from("<4sIII", data)
    if magic != b"glTF" or len(data) < total:
        raise ValueError("it is not a whole GLB file")
    if version != 2:
        raise NotImplementedError(f"glTF version {version}")
    _prepare_tree(tree := json.loads(data[20 : 20 + length]))
    text = json.dumps(tree).encode()
    header = struct.pack("<4sIII4s", magic, version, total - length + len(text), len(text), b"JSON")
    file = io.BytesIO(header + text + data[20 + length : total])
    # An empty resolver keeps a file from naming others to be opened.
    scene = trimesh.load_scene(file, "glb", resolver={}, process=False, skip_materials=True)
    return scene, tree, data[28 + length : total]


def _fractions(values: np.ndarray) -> np.ndarray:
    return values / (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)


def _texture(geometry: Any, tree: dict[str, Any], picture: Callable[[int], Any]) -> Texture | None:
    for name, places in geometry.vertex_attributes.items():
        reference = name.startswith(_PLACES) and _texture_of(tree, int(name.removeprefix(_PLACES)))
        if reference and (image := picture(reference["index"])) is not None:
            change = reference.get("extensions", {}).get("KHR_texture_transform", {})
            cosine, sine = np.cos(change.get("rotation", 0)), np.sin(change.get("rotation", 0))
            places = (_fractions(places) * change.get("scale", 1)) @ [[cosine, -sine], [sine, cosine]]
            return Texture(image, (places + change.get("offset", 0))[geometry.faces])
    return None


def _part(geometry: Any, texture: Texture | None, placement: np.ndarray, linear: bool) -> Mesh:
    extras, colours = geometry.metadata, geometry.vertex_attributes.get(_COLOURS)
    if colours is not None:
        colours = _fractions(colours[:, :3]).clip(0, 1)
        colours = _srgb(colours).clip(0, 1) if linear else colours
    points = point_cloud(np.asarray(geometry.vertices) / extras.get("position_top", 1), colours)
    part = replace(points, faces=np.asarray(geometry.faces), texture=texture).transformed(placement)
    if "label_name" in extras:
        names = {extras["label"]: extras["label_name"]} if extras["label_name"] else {}
        part = replace(part, labels=np.full(len(part.faces), extras["label"], np.uint16), names=names)
    return part.stitched()  # Each on its own, as closed parts may touch.


def read(path: Path) -> tuple[Mesh, str | None]:
    scene, tree, body = _load_scene(path.read_bytes())
    picture = cache(lambda index: decoded(f"{index + 1} of {path}", partial(_image_bytes, tree, body, index)))
    description = str(scene.metadata.get("description"))
    is_first_version = description.startswith("volseg") and "version" not in scene.metadata
    stated, space = with_tag(point_cloud(np.empty((0, 3))), description.encode())
    world = np.eye(4)
    if not is_first_version:
        space = space and "LPS"
        world = np.linalg.inv(_gltf_from(stated, space))
    nodes = [scene.graph[node] for node in scene.graph.nodes_geometry]
    parts = [
        _part(geometry, _texture(geometry, tree, picture), world @ placement, not is_first_version)
        for placement, name in nodes
        if hasattr(geometry := scene.geometry[name], "faces")
    ]
    parts.sort(key=lambda part: 0 if part.labels is None else part.labels.max(initial=0))
    up = stated.up if description.startswith("volseg") else (0, 1, 0)
    return replace(joined_parts(parts or [stated]), up=up, in_mm=stated.in_mm), space


def as_anatomy(vertices: np.ndarray) -> np.ndarray:
    """LPS millimetres from an untagged file. One too large for metres holds them already."""
    if np.ptp(vertices, axis=0).max() > _LONGEST_BODY_METRES:
        return vertices
    return 1000 * vertices @ _Y_UP_FROM_Z_UP


def for_printing(mesh: Mesh) -> Mesh:
    """A mesh in glTF's own frame, as another program's is, in millimetres with z up."""
    if mesh.up != (0, 1, 0) or (vertices := as_anatomy(mesh.vertices)) is mesh.vertices:
        return mesh
    note("A GLB file is in metres with y up. The result is in millimetres with z up.")
    return replace(mesh, vertices=vertices, up=(0, 0, 1), in_mm=True)
