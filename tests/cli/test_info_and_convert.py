import csv
import json

import highdicom
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import trimesh

from tests.io.made_files import PATIENT, dicom_stack, oblique_grid, one_handed, save_dicom
from volseg.camera import Camera, pinhole
from volseg.io.kinds import kind_of
from volseg.io.labels import read_labels, write_labels
from volseg.io.views import write_views
from volseg.io.volumes import read_volume
from volseg.views import View
from volseg.volume import LabelMap


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_dicom(tmp_path / "ct", dicom_stack(np.arange(6) * 2))
    grid = read_volume("ct").grid
    write_labels("labels.nii.gz", LabelMap(one_handed(grid.shape), grid, {1: "=liver", 7: "vein"}))
    labels = [
        {"name": "liver", "points": [[3, 4, 2]]},
        {"name": "background", "strokes": [[[0, 0, 0], [9, 0, 0]]]},
    ]
    (tmp_path / "marks.json").write_text(json.dumps({"version": 1, "coordinates": "voxel", "labels": labels}))
    return tmp_path


def test_info_describes_a_series_without_its_patient(folder, volseg_cli):
    report = volseg_cli("info", "ct", "--json").report
    assert (report["size"], report["spacing_mm"], report["axes"]) == ([16, 12, 6], [0.5, 0.8, 2], "LPS")
    save_dicom(folder / "ct/more", dicom_stack([0, 1, 2], SeriesNumber=5))
    assert [row["series"] for row in volseg_cli("info", "ct", "--json").report["series"]] == ["2", "5"]
    outcomes = [
        volseg_cli("info", "ct"),
        volseg_cli("info", "ct", "--series", 2),
        volseg_cli("convert", "ct", "a.nrrd", "--series", 2),
    ]
    shown = "".join(outcome.stdout + outcome.stderr for outcome in outcomes) + (folder / "a.nrrd").read_text(
        "latin-1"
    )
    assert "16 x 12 x 3" in shown
    assert not any(detail in shown for detail in ("Private", *PATIENT.values()))


def test_info_on_seeds_with_and_without_their_image(folder, volseg_cli):
    assert volseg_cli("info", "marks.json", "--json").report["labels"][1] == {
        "label": "background",
        "points": 0,
        "strokes": 1,
        "boxes": 0,
    }
    report = volseg_cli("info", "marks.json", "--image", "ct", "--json").report
    assert ([row["voxels"] for row in report["labels"]], report["background"]["label"]) == ([1, 10], 2)


def test_a_4d_file_is_described_and_one_frame_converted(folder, volseg_cli):
    frames = np.random.default_rng(0).normal(size=(4, 5, 6, 3))
    frames[0, 0, 0, 0] = np.nan
    nibabel.Nifti1Image(frames, np.eye(4)).to_filename("4d.nii")
    report = volseg_cli("info", "4d.nii", "--json").report
    assert (report["frames"], report["axes"], report["voxels_not_finite"]) == (3, "RAS", 1)
    volseg_cli("convert", "4d.nii", "one.nii.gz", "--frame", 2)
    np.testing.assert_array_equal(nibabel.load("one.nii.gz").get_fdata(), frames[..., 2])


def test_a_stack_takes_its_spacing_as_x_y_z(folder, volseg_cli):
    np.save("stack.npy", np.random.default_rng(0).normal(size=(5, 6, 7)))
    volseg_cli("convert", "stack.npy", "stack.mha", "--spacing", "1,2,3")
    image = sitk.ReadImage("stack.mha")
    assert (image.GetSize(), image.GetSpacing()) == ((7, 6, 5), (1, 2, 3))


def test_labels_go_to_other_tools(folder, volseg_cli):
    for output in ("a.seg.nrrd", "a.label", "a.csv", "a.dcm"):
        assert volseg_cli("convert", "labels.nii.gz", output, "--image", "ct").status == 0
    assert read_labels("a.seg.nrrd").names == {1: "=liver", 7: "vein"}
    assert highdicom.seg.segread("a.dcm").get_segment_description(2).segment_label == "vein"
    assert volseg_cli("info", "a.dcm", "--json").report["labels"][1]["voxels"] == 2
    assert volseg_cli("info", "a.label", "--json").report["labels"][1] == {"label": 7, "name": "vein"}
    row = next(csv.DictReader((folder / "a.csv").read_text().splitlines()))
    assert (row["name"], float(row["volume_ml"])) == ("'=liver", pytest.approx(12 * 0.8 / 1000))


def test_meshes_and_image_sets(folder, volseg_cli):
    trimesh.creation.box(bounds=[(1, 2, 3), (2, 4, 6)]).export("box.stl")
    report = volseg_cli("info", "box.stl", "--json").report
    assert (report["closed"], report["volume"]) == (True, pytest.approx(6))
    volseg_cli("convert", "box.stl", "box.ply", "--space", "RAS")
    assert trimesh.load("box.ply").bounds.tolist() == [[-2, -4, 3], [-1, -2, 6]]
    cameras = [Camera.looking_at((0, 0, 0), (n, 5, 1), pinhole(9, 9, 4, 3), 8, 6) for n in range(3)]
    write_views(
        "photos", [View(f"{n}.png", each, np.zeros((6, 8), np.uint8)) for n, each in enumerate(cameras)]
    )
    assert volseg_cli("convert", "photos", "copy").status == 0
    report = volseg_cli("info", "copy", "--json").report
    assert (report["views"], report["picture_sizes"]) == (3, ["8 x 6"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing.nii", "a.nii"], "does not exist"),
        (["labels.nii.gz", "labels.nii.gz"], "is an input"),
        (["ct", "a.xyz"], "End the name"),
        (["ct", "a.png"], "one slice"),
        (["labels.nii.gz", "a.stl"], "volseg mesh"),
        (["labels.nii.gz", "a.dcm"], "--image"),
        (["marks.json", "a.nii"], "--image"),
    ],
)
def test_a_conversion_that_cannot_work_changes_nothing(folder, volseg_cli, arguments, message):
    before = sorted(folder.iterdir())
    outcome = volseg_cli("convert", *arguments)
    assert (outcome.status, sorted(folder.iterdir())) == (2, before)
    assert message in outcome.stderr


def test_kinds(folder):
    thin, solid = np.zeros((2, 30, 30, 30), np.uint8)
    thin[5, 5], thin[9, 9], solid[5:12, 5:12, 5:12], solid[20:24, 20:24, 20:24] = 1, 2, 1, 2
    for name, array in {
        "thin": thin,
        "solid": solid,
        "noise": np.random.default_rng(0).integers(0, 99, thin.shape),
    }.items():
        write_labels(f"{name}.nrrd", LabelMap(array, oblique_grid(thin.shape)))
    found = map(kind_of, ["thin.nrrd", "solid.nrrd", "noise.nrrd", "ct", "marks.json"])
    assert list(found) == ["seeds", "labels", "volume", "volume", "seeds"]
