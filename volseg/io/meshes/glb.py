"""Binary glTF, whose colours are linear and whose world is in metres, with y up and the front towards +z."""

import io
import json
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volseg.errors import import_extra
from volseg.io.meshes.common import HALF_TURN, label_parts, point_cloud, tag, tagged_space
from volseg.mesh import Mesh

# The patient stands and faces the viewer.
_GLTF_FROM_LPS = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) / 1000
_LONGEST_BODY_METRES = 3
_VERSION = 2  # Files without one hold sRGB colours, and anatomy as the other formats do.
_MATERIAL = {"name": "plain", "pbrMetallicRoughness": {"metallicFactor": 0.0, "roughnessFactor": 0.7}}
_COLOURS = "_COLOURS"  # trimesh rounds COLOR_0 to 8 bits, too few for linear darks, but not other attributes.
_DRACO = "KHR_draco_mesh_compression"
_TRIANGLE_FAN = 6
_NORMALISED_TOPS = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}  # By componentType.


def _linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _finish_tree(tree: dict[str, Any]) -> None:
    tree["materials"] = [_MATERIAL]
    for primitive in (primitive for entry in tree["meshes"] for primitive in entry["primitives"]):
        primitive["material"] = 0
        if _COLOURS in primitive["attributes"]:
            primitive["attributes"]["COLOR_0"] = primitive["attributes"].pop(_COLOURS)


def write(path: Path, mesh: Mesh, space: str | None) -> None:
    """Anatomy keeps its millimetres, and its nodes turn and scale it. Of other meshes, neither is known."""
    import trimesh

    scene, placement = trimesh.Scene(metadata={"description": tag(space), "version": _VERSION}), np.eye(4)
    if space:
        placement[:3, :3] = _GLTF_FROM_LPS * (HALF_TURN if space == "RAS" else 1)
    for name, part in label_parts(mesh):
        geometry = trimesh.Trimesh(
            part.vertices, part.faces, vertex_normals=part.vertex_normals, process=False
        )
        if part.colours is not None:
            geometry.vertex_attributes[_COLOURS] = _linear(np.arange(256) / 255).astype(np.float32)[
                part.colours
            ]
        if part.labels is not None:
            geometry.metadata.update(
                label=int(part.labels[0]), label_name=mesh.names.get(int(part.labels[0]))
            )
        scene.add_geometry(geometry, node_name=name, geom_name=name, transform=placement)
    path.write_bytes(
        trimesh.exchange.gltf.export_glb(scene, include_normals=True, tree_postprocessor=_finish_tree)
    )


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
            for holder in (primitive, primitive.get("extensions", {}).get(_DRACO, {})):
                if "COLOR_0" in holder.get("attributes", {}):
                    holder["attributes"][_COLOURS] = holder["attributes"].pop("COLOR_0")


def _load_scene(data: bytes) -> Any:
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
    return trimesh.load_scene(file, "glb", resolver={}, process=False, skip_materials=True)


def _part(geometry: Any, placement: np.ndarray, linear: bool) -> Mesh:
    extras, colours = geometry.metadata, geometry.vertex_attributes.get(_COLOURS)
    if colours is not None:
        colours = (colours[:, :3] / (1 if colours.dtype.kind == "f" else np.iinfo(colours.dtype).max)).clip(
            0, 1
        )
        colours = _srgb(colours).clip(0, 1) if linear else colours
    vertices = (
        np.asarray(geometry.vertices) / extras.get("position_top", 1) @ placement[:3, :3].T + placement[:3, 3]
    )
    faces = np.asarray(geometry.faces)[:, :: -1 if np.linalg.det(placement) < 0 else 1]
    part = replace(point_cloud(vertices, colours), faces=faces)
    if "label_name" in extras:
        names = {extras["label"]: extras["label_name"]} if extras["label_name"] else {}
        part = replace(part, labels=np.full(len(faces), extras["label"], np.uint16), names=names)
    return part.stitched()  # Each on its own, as closed parts may touch.


def read(path: Path) -> tuple[Mesh, str | None]:
    scene = _load_scene(path.read_bytes())
    description = str(scene.metadata.get("description"))
    is_first_version = description.startswith("volseg") and "version" not in scene.metadata
    space, world = tagged_space(description.encode()), np.eye(4)
    if space and not is_first_version:
        space, world[:3, :3] = "LPS", np.linalg.inv(_GLTF_FROM_LPS)
    nodes = [scene.graph[node] for node in scene.graph.nodes_geometry]
    parts = [
        _part(scene.geometry[name], world @ placement, not is_first_version)
        for placement, name in nodes
        if hasattr(scene.geometry[name], "faces")
    ]
    parts.sort(key=lambda part: 0 if part.labels is None else part.labels.max(initial=0))
    return Mesh.joined(parts or [point_cloud(np.empty((0, 3)))]), space


def as_anatomy(vertices: np.ndarray) -> np.ndarray:
    """LPS millimetres from an untagged file. One too large for metres holds them already."""
    if np.ptp(vertices, axis=0).max() > _LONGEST_BODY_METRES:
        return vertices
    return vertices @ np.linalg.inv(_GLTF_FROM_LPS).T
