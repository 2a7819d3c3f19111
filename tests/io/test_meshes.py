import json
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvista
import trimesh

from tests.io.mesh_readers import parts_by_lib3mf
from volseg import Grid, InputError, LabelMap, Mesh, VolsegError, extract_surface, read_mesh, write_mesh
from volseg.io.meshes import MESH_SUFFIXES


@pytest.fixture(scope="module")
def mesh():
    array = np.zeros((8, 9, 12), np.uint8)
    array[1:4, 1:4, 1:11] = 1
    array[4:7, 1:8, 8:11] = 5
    grid = Grid.regular(array.shape, (2, 1, 0.5), (30, -70, 100))
    return extract_surface(LabelMap(array, grid, {1: "liver\nv 0 0 0", 5: "Milz ü"}))


def read_independently(path):
    if path.suffix == ".glb":
        shown = trimesh.load_mesh(path)
        turn = (-1, -1, 1) if b"SPACE=RAS" in path.read_bytes() else 1
        return trimesh.Trimesh(shown.vertices[:, [0, 2, 1]] * (1000, -1000, 1000) * turn, shown.faces)
    if path.suffix == ".3mf":
        parts = [trimesh.Trimesh(*arrays, process=False) for _, *arrays in parts_by_lib3mf(path)[1]]
        return trimesh.util.concatenate(parts)
    surface = pyvista.read(path)
    return trimesh.Trimesh(surface.points, surface.regular_faces)


@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
@pytest.mark.parametrize(("space", "turn"), [(None, (1, 1, 1)), ("ras", (-1, -1, 1))])
def test_another_library_finds_the_mesh_in_its_place(mesh, tmp_path, suffix, space, turn):
    path = tmp_path / f"leber ü{suffix}"
    write_mesh(path, mesh, space=space)
    theirs = read_independently(path)
    assert theirs.is_watertight
    assert theirs.volume == pytest.approx(mesh.volume, rel=1e-4)
    np.testing.assert_allclose(theirs.vertices.mean(axis=0), mesh.vertices.mean(axis=0) * turn, atol=1e-3)

    ours = read_mesh(path)
    assert ours.is_closed
    assert ours.space == "LPS"
    np.testing.assert_allclose(ours.vertices.mean(axis=0), mesh.vertices.mean(axis=0), atol=1e-3)
    if suffix != ".stl":
        np.testing.assert_array_equal(np.unique(ours.colours, axis=0), np.unique(mesh.colours, axis=0))


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj"])
def test_the_space_tag_is_where_slicer_looks(mesh, tmp_path, suffix):
    path = tmp_path / f"mesh{suffix.upper()}"
    for space in ("LPS", "RAS"):
        write_mesh(path, mesh, space=space)
        assert f"SPACE={space}".encode() in path.read_bytes()[:80]
    write_mesh(path, replace(mesh, space=None))
    assert b"SPACE" not in path.read_bytes()[:80]
    assert read_mesh(path).space is None


def test_text_stl_from_itk_snap_is_turned_to_lps(tmp_path):
    corners = "".join(f"vertex {x} {y} 3\n" for x, y in [(1, 2), (2, 2), (1, 4)])
    path = tmp_path / "snap.stl"
    path.write_text(
        f"solid SPACE=RAS\nfacet normal 0 0 1\nouter loop\n{corners}endloop\nendfacet\nendsolid\n"
    )
    assert sorted(read_mesh(path).vertices.tolist()) == [[-2, -2, 3], [-1, -4, 3], [-1, -2, 3]]


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".vtp", ".glb", ".3mf"])
def test_a_truncated_file_is_refused(mesh, tmp_path, suffix):
    path = tmp_path / f"mesh{suffix}"
    write_mesh(path, mesh)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="damaged"):
        read_mesh(path)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj", ".glb", ".3mf"])
def test_a_corrupted_file_is_read_or_refused(mesh, tmp_path, suffix):
    path = tmp_path / f"mesh{suffix}"
    write_mesh(path, mesh)
    whole, random = np.fromfile(path, np.uint8), np.random.default_rng(0)
    refused = 0
    for reach in (100, 300, 1000, len(whole)) * 5:
        damaged = whole.copy()
        damaged[random.integers(0, reach, 6)] = random.integers(0, 256, 6)
        damaged.tofile(path)
        refused += 1
        with suppress(VolsegError):
            read_mesh(path)
            refused -= 1
    assert refused > 0


def test_bad_names_and_spaces_are_refused(mesh, tmp_path):
    with pytest.raises(InputError, match=r"\.stl, \.ply"):
        write_mesh(tmp_path / "mesh.fbx", mesh)
    with pytest.raises(InputError, match="LPS or RAS"):
        write_mesh(tmp_path / "mesh.stl", mesh, space="LAS")
    with pytest.raises(InputError, match="patient's frame"):
        write_mesh(tmp_path / "mesh.stl", replace(mesh, space=None), space="RAS")
    with pytest.raises(InputError, match="does not exist"):
        read_mesh(tmp_path / "mesh.stl")
    assert not list(tmp_path.iterdir())


PYRAMID = np.array([[0, 0, 0], [2, 0, 0], [2, 3, 0], [0, 3, 0], [1, 1, 4]], float)
POLYGONS = [[0, 1, 4], [0, 3, 2, 1], [1, 2, 4], [2, 3, 4], [3, 0, 4]]


def ply_file(encoding, element, lists, tail=b""):
    header = (
        f"ply\r\nformat {encoding} 1.0\r\ncomment Gro\xdf\r\nelement vertex 5\r\nproperty double x\r\n"
        f"property double y\r\nproperty double z\r\nelement {element} {len(lists)}\r\n"
        "property list int int32 vertex_indices\r\nelement edge 0\r\nproperty int vertex1\r\nend_header\r\n"
    ).encode("latin-1")
    rows = [*PYRAMID, *(np.array([len(row), *row], np.int32) for row in lists)]
    if encoding == "ascii":
        return header + "\n".join(" ".join(map(str, row)) for row in rows).encode() + tail
    order = ">" if "big" in encoding else "<"
    return header + b"".join(row.astype(row.dtype.newbyteorder(order)).tobytes() for row in rows) + tail


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize(
    ("element", "lists"),
    [
        ("face", POLYGONS),
        ("tristrips", [[0, 3, 1, 2, 4, 3, 0, -1, 0, 1, 4, -1]]),
        ("tristrips", [[0, 3, 1, 2, 4, 3, 0], [0, 1, 4]]),
        ("tristrips", [[0, 3, 1, 2, 4, 3, 0, 0, 0, 1, 4]]),
    ],
)
def test_ply_polygons_and_strips(tmp_path, encoding, element, lists):
    path = tmp_path / "pyramid.ply"
    path.write_bytes(ply_file(encoding, element, lists, b"\n"))
    found = read_mesh(path)
    assert (found.is_closed, len(found.faces), found.volume) == (True, 6, pytest.approx(8))
    path.write_bytes(ply_file(encoding, element, lists).replace(b"\r\n", b"\r"))
    assert len(read_mesh(path).faces) == 6
    path.write_bytes(ply_file(encoding, element, lists)[:-4])
    with pytest.raises(InputError, match="truncated"):
        read_mesh(path)


def test_obj_as_people_and_programs_write_it(tmp_path):
    lines = ["# W\xfcrfel", "mtllib gone.mtl", "vn 0 0 1", "vn 0 1 0", "vt 0 0"]
    for shift in (0, 2):  # The two touch along an edge.
        lines += [f"v\t{x + shift}  {y} {z}" for x, y, z in PYRAMID]
        for number, polygon in enumerate(POLYGONS):
            corners = " \\\n".join(f"{corner - 5}/1/{1 + number % 2}" for corner in polygon)
            lines += [f"usemtl m{number}", f"  f {corners} # side"]
    (tmp_path / "two.obj").write_text("\n".join(lines), "latin-1", newline="\r\n")
    found = read_mesh(tmp_path / "two.obj")
    assert (found.is_closed, found.volume) == (True, pytest.approx(16))
    assert np.ptp(found.vertices[found.faces, 0]) == 4


def test_a_concave_polygon_keeps_its_area(tmp_path):
    corners = "".join(f"v {x} {y} 0\n" for x, y in [(3, 0), (3, 1), (1, 1), (1, 3), (0, 3), (0, 0)])
    (tmp_path / "ell.obj").write_text(corners + "f 1 2 3 4 5 6\n")
    assert read_mesh(tmp_path / "ell.obj").area == pytest.approx(5)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb", ".vtp"])
@pytest.mark.parametrize("coloured", [False, True])
def test_a_mesh_with_separate_corners_for_each_face_is_closed(tmp_path, suffix, coloured):
    corners = trimesh.creation.box((1, 2, 3)).triangles.reshape(-1, 3)
    colours = np.arange(36, dtype=np.uint8).reshape(12, 3).repeat(3, axis=0) if coloured else None
    write_mesh(tmp_path / f"flat{suffix}", Mesh(corners, np.arange(36).reshape(-1, 3), colours))
    found = read_mesh(tmp_path / f"flat{suffix}")
    assert (found.is_closed, found.volume) == (True, pytest.approx(6))
    assert len(found.vertices) == (36 if coloured else 8)


@pytest.mark.parametrize(
    "edit", [lambda data: data + bytes(200), lambda data: data[:80] + bytes(4) + data[84:]]
)
def test_binary_stl_with_padding_or_no_count(mesh, tmp_path, edit):
    write_mesh(path := tmp_path / "mesh.stl", mesh)
    path.write_bytes(edit(path.read_bytes()))
    assert len(read_mesh(path).faces) == len(mesh.faces)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
def test_a_name_that_is_not_utf_8(mesh, tmp_path, suffix):
    write_mesh(path := tmp_path / f"caf\udce9{suffix}", mesh)
    assert len(read_mesh(path).faces) == len(mesh.faces)


def glb_tree(path):
    data = path.read_bytes()
    return json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])


@pytest.mark.parametrize("space", ["LPS", "RAS"])
def test_glb_anatomy_stands_upright_in_metres_and_comes_back_unchanged(mesh, tmp_path, space):
    colours = np.random.default_rng(0).integers(0, 256, mesh.vertices.shape, np.uint8)
    write_mesh(path := tmp_path / "organs.glb", replace(mesh, colours=colours), space=space)
    shown = pyvista.read(path).combine()
    left, back, up = mesh.vertices.T / 1000
    np.testing.assert_allclose(np.sort(shown.points, axis=0), np.sort([left, up, -back]).T, atol=1e-6)
    light = np.where(colours > 10, ((colours / 255 + 0.055) / 1.055) ** 2.4, colours / 255 / 12.92)
    np.testing.assert_allclose(np.sort(shown["COLOR_0"][:, :3], axis=0), np.sort(light, axis=0), atol=1e-6)
    tree = glb_tree(path)
    for entry in tree["meshes"]:
        material = tree["materials"][entry["primitives"][0]["material"]]
        assert material["pbrMetallicRoughness"]["metallicFactor"] == 0

    found = read_mesh(path)
    np.testing.assert_array_equal(found.vertices, mesh.vertices.astype(np.float32))
    for name, expected in (("faces", mesh.faces), ("labels", mesh.labels), ("colours", colours)):
        np.testing.assert_array_equal(getattr(found, name), expected)
    assert (found.names, found.space) == (mesh.names, "LPS")


def test_glb_leaves_a_reconstruction_in_its_own_frame(mesh, tmp_path):
    write_mesh(path := tmp_path / "object.glb", replace(mesh, space=None))
    for vertices in (trimesh.load_mesh(path).vertices, read_mesh(path).vertices):
        np.testing.assert_allclose(vertices.max(axis=0), mesh.vertices.max(axis=0), atol=1e-4)


@pytest.mark.parametrize(("name", "space"), [("ras.glb", "LPS"), ("object.glb", None)])
def test_glb_files_of_release_0_1_1_read_as_they_did(name, space):
    found = read_mesh(Path(__file__).with_name("meshes_0_1_1") / name)
    assert found.vertices.tolist() == [[30, -70, 100], [40, -70, 100], [30, -50, 100], [30, -70, 130]]
    assert (found.colours.tolist(), found.space) == ([[200, 100, 50]] * 4, space)


@pytest.mark.parametrize("draco", [False, True])
def test_glb_from_another_program(tmp_path, draco):
    if draco:
        pytest.importorskip("DracoPy")
    box, scene = trimesh.creation.box((0.1, 0.2, 0.3)), trimesh.Scene()
    box.visual.vertex_colors = [55, 255, 0]
    scene.add_geometry(box, transform=np.diag([-2.0, 1, 1, 1]))
    (path := tmp_path / "box.glb").write_bytes(trimesh.exchange.gltf.export_glb(scene, extension_draco=draco))
    assert ("extensionsRequired" in glb_tree(path)) == draco
    found = read_mesh(path)
    assert (found.volume, found.space) == (pytest.approx(0.012, rel=1e-3), None)
    assert found.colours[0].tolist() == [128, 255, 0]
    assert np.ptp(read_mesh(path, anatomy=True).vertices, axis=0) == pytest.approx([200, 300, 200], rel=1e-3)


def test_glb_with_positions_as_normalised_integers(tmp_path):
    def quantise(tree):
        attributes = tree["meshes"][0]["primitives"][0]["attributes"]
        attributes["POSITION"] = attributes.pop("_SHORT")
        accessor = tree["accessors"][attributes["POSITION"]]
        accessor.update(type="VEC3", normalized=True)
        tree["bufferViews"][accessor["bufferView"]]["byteStride"] = 8

    box = trimesh.creation.box((2, 2, 2))
    box.vertex_attributes["_SHORT"] = (box.vertices * 32767).astype(np.int16)
    (tmp_path / "box.glb").write_bytes(trimesh.exchange.gltf.export_glb(box, tree_postprocessor=quantise))
    assert read_mesh(tmp_path / "box.glb").volume == pytest.approx(8)


def test_sound_files_that_cannot_be_used_are_not_called_damaged(tmp_path):
    packed = trimesh.exchange.gltf.export_glb(
        trimesh.creation.box(),
        tree_postprocessor=lambda tree: tree.update(extensionsRequired=["EXT_meshopt_compression"]),
    )
    for name, data, cause in (
        ("a.glb", packed, "meshopt"),
        ("a.ply", ply_file("ascii", "face", []), "points"),
    ):
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=cause) as refusal:
            read_mesh(tmp_path / name)
        assert "damaged" not in str(refusal.value).replace(str(tmp_path), "")
