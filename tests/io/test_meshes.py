from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import pyvista
import trimesh

from volseg import Grid, InputError, LabelMap, VolsegError, extract_surface, read_mesh, write_mesh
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
        return trimesh.load_mesh(path)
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


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".vtp", ".glb"])
def test_a_truncated_file_is_refused(mesh, tmp_path, suffix):
    path = tmp_path / f"mesh{suffix}"
    write_mesh(path, mesh)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="damaged"):
        read_mesh(path)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj", ".glb"])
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
