from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import trimesh

from volseg import Grid, LabelMap, read_mesh, write_labels


@pytest.fixture
def labels(tmp_path):
    array = np.zeros((14, 20, 20), np.uint8)
    array[2:7, 5:15, 5:15], array[7:12, 5:15, 5:15] = 1, 4
    sitk.WriteImage(Grid.regular(array.shape, (2, 1, 1)).to_sitk(array), tmp_path / "labels.nii.gz")
    return tmp_path / "labels.nii.gz"


@pytest.mark.parametrize(
    ("options", "volumes", "bodies"),
    [([], {1: 1, 4: 1}, 2), (["--label", "4"], {4: 1}, 1), (["--merge", "--max-faces", 200], {1: 2}, 1)],
)
def test_mesh_writes_a_solid_and_reports_it(volseg_cli, labels, tmp_path, options, volumes, bodies):
    report = volseg_cli("mesh", labels, "-o", tmp_path / "out.stl", "--json", *options).report
    solid = trimesh.load(tmp_path / "out.stl")
    assert {row["label"]: row["volume_ml"] for row in report["labels"]} == pytest.approx(volumes)
    assert solid.is_watertight
    assert (solid.body_count, len(solid.faces)) == (bodies, report["faces"])
    assert solid.volume == pytest.approx(1000 * sum(volumes.values()), rel=0.02)


def test_an_unknown_label_lists_those_there_are(volseg_cli, labels, tmp_path):
    outcome = volseg_cli("mesh", labels, "-o", tmp_path / "out.stl", "--label", "liver")
    assert outcome.status == 2
    assert "4 (label 4)" in outcome.stderr
    assert not (tmp_path / "out.stl").exists()


def test_compare_labels_and_meshes(volseg_cli, labels, tmp_path):
    assert volseg_cli("compare", labels, labels, "--json").report["mean_dice"] == 1
    assert volseg_cli("compare", labels, labels, "--pair", "1=1+4", "--json").report[
        "mean_dice"
    ] == pytest.approx(2 / 3)
    volseg_cli("mesh", labels, "-o", tmp_path / "lps.ply")
    volseg_cli("mesh", labels, "-o", tmp_path / "ras.stl", "--space", "RAS")
    assert (
        volseg_cli("compare", tmp_path / "ras.stl", tmp_path / "lps.ply", "--json").report["chamfer"] < 1e-4
    )
    mixed = volseg_cli("compare", labels, tmp_path / "lps.ply")
    assert mixed.status == 2
    assert "volseg mesh" in mixed.stderr


def test_a_scan_given_as_labels_is_refused(volseg_cli, tmp_path):
    head = Path(__file__).parents[2] / "data/ch2.nii.gz"
    for arguments in (["mesh", head, "-o", tmp_path / "out.stl"], ["compare", head, head]):
        outcome = volseg_cli(*arguments)
        assert outcome.status == 2
        assert "scan" in outcome.stderr


def test_an_array_takes_its_voxel_size_from_the_option(volseg_cli, tmp_path):
    np.save(tmp_path / "cube.npy", np.pad(np.ones((10, 10, 10), np.uint8), 2))
    outcome = volseg_cli(
        "mesh", tmp_path / "cube.npy", "-o", tmp_path / "out.stl", "--spacing", "1,2,3", "--json"
    )
    assert outcome.report["labels"][0]["volume_ml"] == pytest.approx(6)
    assert trimesh.load(tmp_path / "out.stl").extents == pytest.approx([10, 20, 30], rel=0.1)


@pytest.mark.parametrize("suffix", [".tif", ".npy"])
def test_a_file_without_a_position_takes_that_of_the_other(volseg_cli, tmp_path, suffix):
    cube = np.pad(np.ones((4, 4, 4), np.uint8), 3)
    grid = Grid.regular(cube.shape, (2, 0.8, 0.8), (3, -2, 1))
    write_labels(placed := tmp_path / "placed.nii", LabelMap(cube, grid))
    save = np.save if suffix == ".npy" else tifffile.imwrite
    save(bare := tmp_path / f"bare{suffix}", np.roll(cube, 1, 0))
    for pair in ((bare, placed), (placed, bare)):
        report = volseg_cli("compare", *pair, "--json").report
        (row,) = report["labels"]
        assert "1 mm" not in str(report["notes"])
        assert (row["dice"], row["hd95_mm"]) == pytest.approx((0.75, 2))
    assert "1 mm" in volseg_cli("compare", bare, bare).stderr
    save(bare, cube[1:])
    for pair in ((bare, placed), (placed, bare)):
        outcome = volseg_cli("compare", *pair)
        assert outcome.status == 2
        assert "no position" in outcome.stderr


def test_anatomy_is_compared_with_a_glb_that_another_program_saved(volseg_cli, labels, tmp_path):
    for name in ("ours.glb", "ours.stl"):
        volseg_cli("mesh", labels, "-o", tmp_path / name)
        shown = trimesh.load_mesh(tmp_path / name)
        trimesh.Trimesh(shown.vertices, shown.faces).export(tmp_path / "theirs.glb")
        report = volseg_cli("compare", tmp_path / "theirs.glb", tmp_path / "ours.glb", "--json").report
        assert report["chamfer"] < 1e-4


def test_an_existing_mesh_is_simplified_and_converted(volseg_cli, labels, tmp_path):
    volseg_cli("mesh", labels, "-o", glb := tmp_path / "organs.glb")
    options = ["--label", "Label 4", "--max-faces", 100, "--json"]
    report = volseg_cli("mesh", glb, "-o", tmp_path / "one.3mf", *options).report
    found = read_mesh(tmp_path / "one.3mf")
    assert (report["faces"], report["space"], found.names) == (100, "LPS", {4: "label 4"})
    assert found.is_closed and found.volume == pytest.approx(1000, rel=0.02)
    for options, cause in ((["-o", glb], "is an input"), (["-o", tmp_path / "a.stl", "--merge"], "voxels")):
        outcome = volseg_cli("mesh", glb, *options)
        assert outcome.status == 2 and cause in outcome.stderr


def test_overlapping_labels_are_each_meshed_whole(volseg_cli, tmp_path):
    body, grid = np.pad(np.ones((12, 12, 12), np.uint8), 1), Grid.regular((14, 14, 14))
    tumour = np.pad(np.full((4, 4, 4), 2, np.uint8), 5)
    write_labels(path := tmp_path / "both.seg.nrrd", [LabelMap(body, grid), LabelMap(tumour, grid)])
    rows = volseg_cli("mesh", path, "-o", tmp_path / "out.ply", "--json").report["labels"]
    assert [(row["voxels"], row["cavities"]) for row in rows] == [(12**3, 0), (4**3, 0)]
    assert read_mesh(tmp_path / "out.ply").volume == pytest.approx(12**3 + 4**3, rel=0.01)


def test_another_programs_glb_becomes_an_upright_stl_in_millimetres(volseg_cli, tmp_path):
    trimesh.creation.box((0.01, 0.2, 0.03)).export(tmp_path / "tall.glb")
    assert volseg_cli("mesh", tmp_path / "tall.glb", "-o", tmp_path / "tall.stl").status == 0
    assert trimesh.load_mesh(tmp_path / "tall.stl").extents == pytest.approx([10, 30, 200])
