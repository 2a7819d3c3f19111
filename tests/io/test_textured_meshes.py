"""Textures, up and units in mesh files, and 3MF."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.io.mesh_readers import parts_by_lib3mf
from volseg import (
    Grid,
    InputError,
    LabelMap,
    Mesh,
    Observer,
    extract_surface,
    observed_by,
    read_mesh,
    write_mesh,
)
from volseg.io.atomic import output_group
from volseg.io.meshes import MESH_SUFFIXES
from volseg.mesh import Texture

RED, GREEN, BLUE = np.eye(3, dtype=np.uint8) * 255


def ramp(points):
    """The colour that `box` has at each point."""
    return np.column_stack([points[:, 0] * 10 + 128, points[:, 2] * 4 + 128, np.full(len(points), 30)])


@pytest.fixture(scope="module")
def box():
    """Half of its faces lie one repeat of the texture further on, so it has seams."""
    shape = trimesh.creation.box((10, 20, 30))
    rows, columns = (np.indices((64, 128)) + 0.5) / [[[64]], [[128]]]
    image = np.dstack([columns * 200 + 28, rows * 200 + 28, np.full(rows.shape, 30)]).round().astype(np.uint8)
    corners = shape.triangles[..., [0, 2]] / (20, 50) + 0.5 + (np.arange(12) % 2)[:, None, None]
    return Mesh(shape.vertices, shape.faces, texture=Texture(image, corners), up=(0, 0, 1), in_mm=True)


def face_colours(mesh):
    return mesh.texture.colours_at(mesh.texture.corners.mean(axis=1))


@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
def test_up_unit_and_colours_come_back(box, tmp_path, suffix):
    write_mesh(path := tmp_path / f"my box{suffix}", box.transformed(np.diag([1, -1, 1, 1])))
    found = read_mesh(path)
    assert (found.up, found.in_mm, found.space) == ((0, 0, 1), True, None)
    assert (len(found.vertices), found.is_closed, found.volume) == (8, True, pytest.approx(6000))
    if suffix in (".glb", ".obj", ".3mf"):
        np.testing.assert_allclose(
            face_colours(found), ramp(found.vertices[found.faces].mean(axis=1)), atol=3
        )
    elif suffix != ".stl":
        np.testing.assert_allclose(found.colours, ramp(found.vertices), atol=2)
    write_mesh(path, replace(box, up=(3, 0, -4), in_mm=False))
    assert (read_mesh(path).up, read_mesh(path).in_mm) == ((0.6, 0, -0.8), False)


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_another_library_finds_the_texture_in_its_place(box, tmp_path, suffix):
    write_mesh(path := tmp_path / f"my box{suffix}", box)
    theirs = trimesh.load_mesh(path)
    points = theirs.vertices if suffix == ".obj" else theirs.vertices[:, [0, 2, 1]] * (1000, -1000, 1000)
    np.testing.assert_allclose(np.ptp(points, axis=0), (10, 20, 30), atol=1e-3)
    np.testing.assert_allclose(theirs.visual.to_color().vertex_colors[:, :3], ramp(points), atol=8)


def test_a_tilted_mesh_keeps_its_frame_in_a_glb_file(box, tmp_path):
    for turn in (trimesh.transformations.euler_matrix(*angles) for angles in np.arange(60).reshape(-1, 3)):
        assert box.transformed(turn).transformed(turn.T).up == (0, 0, 1)
    write_mesh(path := tmp_path / "box.glb", replace(box, up=(1, 1, 0), in_mm=False))
    np.testing.assert_allclose(trimesh.load_mesh(path).extents, (10, 20, 30))


def test_an_obj_file_and_its_side_files_appear_together_or_not_at_all(box, tmp_path):
    with pytest.raises(KeyError), output_group():
        write_mesh(tmp_path / "box.obj", box)
        raise KeyError
    assert not list(tmp_path.iterdir())
    write_mesh(tmp_path / "box.obj", box)
    assert {each.name for each in tmp_path.iterdir()} == {"box.obj", "box.mtl", "box_texture.jpg"}
    (tmp_path / "box.obj").rename(tmp_path / "kept.obj")
    with pytest.raises(InputError, match="is an input"), output_group():
        write_mesh(tmp_path / "box.obj", read_mesh(tmp_path / "kept.obj"))


def test_several_textures_of_another_program_become_one(tmp_path):
    scene = trimesh.Scene()
    for place, colour in enumerate((RED, BLUE, None)):
        part = trimesh.creation.box().apply_translation((3 * place, 0, 0))
        if colour is not None:
            picture = Image.fromarray(np.uint8([[GREEN], [colour]]).repeat(8 + place, 0).repeat(8, 1))
            part.visual = trimesh.visual.TextureVisuals(uv=np.full((8, 2), 0.2), image=picture)
        scene.add_geometry(part)
    scene.export(tmp_path / "three.glb")
    found = read_mesh(tmp_path / "three.glb")
    places = np.rint(found.vertices[found.faces, 0].mean(axis=1) / 3).astype(int)
    np.testing.assert_array_equal(face_colours(found), np.array([RED, BLUE, (200, 200, 200)])[places])
    assert found.up == (0, 1, 0)


def test_obj_materials_as_programs_write_them(tmp_path):
    folder = tmp_path / "model"
    (folder / "maps").mkdir(parents=True)
    for name, colour in (("model/maps/a b.png", RED), ("model/B.PNG", BLUE), ("private.png", GREEN)):
        Image.new("RGB", (4, 4), tuple(colour)).save(tmp_path / name)
    maps = ["-s 1 1 1 -clamp on maps\\a b.png", "C:\\scans\\b.png # blue", "../private.png"]
    listing = "".join(f"newmtl m{number}\r\n\tmap_Kd {name}\r\n" for number, name in enumerate(maps))
    (folder / "my.mtl").write_text(listing, "utf-8-sig", newline="")
    lines = ["mtllib my.mtl", "vt 0.5 0.5 0", "vn 0 0 1"]
    for number, corner in enumerate(["{}/1/1", "{}/-1", "{}/1", "{}//1"]):
        lines += [f"v {x} {y} {number}" for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]]
        lines += [f"usemtl m{number % 3}", "f " + " ".join(map(corner.format, range(-4, 0)))]
    (folder / "my.obj").write_text("\n".join(lines))
    with observed_by(Observer()) as observer:
        found = read_mesh(folder / "my.obj")
    layers = found.vertices[found.faces[:, 0], 2].astype(int)
    np.testing.assert_array_equal(face_colours(found), np.array([RED, BLUE, [200] * 3, [200] * 3])[layers])
    assert len(observer.notes) == 1 and "private.png" in observer.notes[0]


def test_3mf_anatomy_is_one_object_of_named_and_coloured_parts(tmp_path):
    array = np.zeros((6, 6, 9), np.uint8)
    array[1:5, 1:5, 1:4], array[1:5, 1:5, 4:8] = 1, 7
    names, colours = {1: 'a "<b>" & c', 7: "Milz ü"}, {1: (250, 10, 20), 7: (1, 2, 3)}
    mesh = extract_surface(LabelMap(array, Grid.regular(array.shape), names, colours))
    write_mesh(path := tmp_path / "organs.3mf", mesh)
    model, parts = parts_by_lib3mf(path)
    assert model.GetUnit().name == "MilliMeter" and model.GetBuildItems().Count() == 1
    for (part, *_), value in zip(parts, names, strict=True):
        group, index, _ = part.GetObjectLevelProperty()
        colour = model.GetBaseMaterialGroupByID(group).GetDisplayColor(index)
        assert (part.GetName(), (colour.Red, colour.Green, colour.Blue)) == (names[value], colours[value])
        assert part.IsManifoldAndOriented()
    found = read_mesh(path)
    assert found.names == names and np.array_equal(found.labels, mesh.labels)


def test_3mf_textures_and_vertex_colours_are_where_the_consortium_reads_them(box, tmp_path):
    write_mesh(path := tmp_path / "box.3mf", box)
    model, [(part, vertices, faces)] = parts_by_lib3mf(path)
    shades = part.GetTriangleProperties(2)
    group = model.GetTexture2DGroupByID(shades.ResourceID)
    picture = Image.open(io.BytesIO(bytes(group.GetTexture2D().GetAttachment().WriteToBuffer())))
    places = [(each.U, each.V) for each in map(group.GetTex2Coord, shades.PropertyIDs)]
    np.testing.assert_allclose(
        trimesh.visual.uv_to_color(places, picture)[:, :3], ramp(vertices[faces[2]]), atol=5
    )
    write_mesh(path, box.without_texture())
    model, [(part, vertices, faces)] = parts_by_lib3mf(path)
    shades = part.GetTriangleProperties(2)
    reds = [model.GetColorGroupByID(shades.ResourceID).GetColor(each).Red for each in shades.PropertyIDs]
    np.testing.assert_allclose(reds, ramp(vertices[faces[2]])[:, 0], atol=2)


def test_3mf_of_a_slicer_with_inches_copies_and_a_second_file(box, tmp_path):
    def package(objects):
        with zipfile.ZipFile(tmp_path / "ours.3mf") as ours, zipfile.ZipFile(path, "w") as theirs:
            theirs.writestr("_rels/.rels", ours.read("_rels/.rels"))
            theirs.writestr("3D/part.model", ours.read("3D/3dmodel.model"))
            schemas = "http://schemas.microsoft.com/3dmanufacturing"
            theirs.writestr(
                "3D/3dmodel.model",
                f'<model unit="inch" xmlns="{schemas}/core/2015/02" xmlns:p="{schemas}/production/2015/06">'
                f'<resources><object id="1"><components>{objects}</components></object></resources><build>'
                '<item objectid="1"/><item objectid="1" transform="0 1 0 1 0 0 0 0 1 100 0 0"/>'
                "</build></model>",
            )

    path = tmp_path / "theirs.3mf"
    write_mesh(tmp_path / "ours.3mf", replace(box, texture=None))
    package('<component objectid="2" p:path="/3D/part.model"/>')
    found = read_mesh(path)
    assert found.in_mm and found.volume == pytest.approx(2 * 6000 * 25.4**3)
    np.testing.assert_allclose(found.vertices.max(axis=0), np.array([110, 10, 15]) * 25.4)
    package('<component objectid="1"/>')
    with pytest.raises(InputError, match="nested"):
        read_mesh(path)
