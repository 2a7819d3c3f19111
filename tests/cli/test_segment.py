import csv
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.methods.scenes import ball, painted
from volseg.metrics import dice

ORGAN = ball((32, 30, 28), 9)
DISC = ball((61, 71), 20)
SPACING = (1.0, 1.0, 1.5)


def _save(name, array):
    affine = np.diag([*SPACING, 1])
    affine[:3, 3] = 100
    nibabel.save(nibabel.Nifti1Image(array, affine), name)


def _load(name):
    return np.asarray(nibabel.load(name).dataobj)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _save("ct.nii.gz", painted(ORGAN, [-80, 120], 10).astype(np.int16))
    seeds = np.zeros(ORGAN.shape, np.uint8)
    seeds[[1, -2], :, 14] = seeds[:, [1, -2], 14] = seeds[16, :, [1, -2]] = 1
    seeds[11:21, 15, 14] = seeds[16, 10:20, 14] = seeds[16, 15, 9:19] = 3
    _save("seeds.nii.gz", seeds)
    for name, regions in (("photo.png", DISC), ("empty.png", 0 * DISC)):
        colours = painted(regions, [(60, 60, 90), (220, 180, 150)], 6, seed=len(regions.nonzero()[0]))
        Image.fromarray(colours.astype(np.uint8)).save(name)
    return sorted(tmp_path.iterdir())


def test_a_scan_gives_every_output_and_a_report(volseg_cli):
    line = "segment ct.nii.gz --seeds seeds.nii.gz -o out.nii.gz --mesh out.stl --space RAS --max-faces 500"
    line += " --suggest"
    report = volseg_cli(*line.split(), "--preview", "out.png", "--measurements", "out.csv", "--json").report
    labels, mesh, (row,) = _load("out.nii.gz"), trimesh.load("out.stl"), report["labels"]
    assert dice(labels == 3, ORGAN) > 0.95
    assert row["volume_ml"] == pytest.approx((labels == 3).sum() * 1.5 / 1000)
    assert row["area_mm2"] == pytest.approx(mesh.area, rel=0.03)
    assert len(mesh.faces) <= 500
    assert mesh.center_mass == pytest.approx(100 + (np.array(ORGAN.shape) - 1) / 2 * SPACING, abs=0.5)
    with Path("out.csv").open() as table:
        assert float(next(csv.DictReader(table))["volume_ml"]) == pytest.approx(row["volume_ml"], rel=1e-3)
    assert Image.open("out.png").mode == "RGB"
    assert (report["background"]["label"], report["background"]["reason"]) == (
        1,
        "its strokes surround the others",
    )
    assert report["energy"] == pytest.approx(sum(report["energy_parts"].values()))
    assert {"read", "write"} < set(report["seconds"])
    for place in report["suggested_strokes"]:
        assert place["position_mm"] == pytest.approx(
            (100 + np.multiply(place["voxel_xyz"], SPACING)) * (-1, -1, 1)
        )


def test_channels_a_mask_and_a_chosen_background(volseg_cli):
    mask = np.ones(ORGAN.shape, np.uint8)
    mask[22:] = 0
    _save("mask.nii.gz", mask)
    _save("flat.nii.gz", painted(ORGAN, [5, 5], 1).astype(np.float32))
    line = (
        "segment flat.nii.gz ct.nii.gz --seeds seeds.nii.gz --within mask.nii.gz --background 1 -o out.nii.gz"
    )
    outcome = volseg_cli(*line.split(), "--connectivity", 26, "--solver", "pymaxflow", "--threads", 1)
    assert "it was chosen" in outcome.stdout
    labels = _load("out.nii.gz")
    assert not labels[22:].any()
    assert dice(labels, ORGAN * mask) > 0.9


@pytest.mark.parametrize(
    "options",
    [
        "--box 8,5,62,55",
        "--box 8,5,62,55 --appearance histogram",
        "--threshold otsu",
        "--threshold 120,255 --smoothness 0",
        "--reference empty.png",
        "--points 35,11,54,30,35,49,16,30",
        "--method probability --guide photo.png",
        "--method kmeans --position 0.1",
        "--method chan-vese --regions 2",
        "--method label-costs --label-cost 0.1 --random-seed 4",
        "--method Kernel-Cut --objective association",
    ],
)
def test_each_other_method_finds_a_disc(volseg_cli, options):
    Image.open("photo.png").convert("L").save("grey.png")
    image = "grey.png" if "probability" in options else "photo.png"
    report = volseg_cli("segment", image, "-o", "out.png", "--json", *options.split()).report
    assert dice(np.array(Image.open("out.png")), DISC) > 0.95
    assert [row["label"] for row in report["labels"]] == [1]


def test_boykov_jolly_takes_means_by_seed_value(volseg_cli):
    line = "segment ct.nii.gz --seeds seeds.nii.gz -o out.nii.gz --method boykov-jolly --means -80,120"
    assert volseg_cli(*line.split(), "--sigma", 30, "--solver", "pymaxflow").status == 0
    assert np.array_equal(_load("out.nii.gz"), 3 * ORGAN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out.nii.gz", "needs --seeds"),
        ("--seeds seeds.nii.gz", "No output"),
        ("--seeds seeds.nii.gz -o out.xyz", "out.xyz"),
        ("--seeds seeds.nii.gz -o out.png", "one slice"),
        ("--seeds seeds.nii.gz -o seeds.nii.gz", "is an input"),
        ("--seeds missing.nii.gz -o out.nii.gz", "missing.nii.gz"),
        ("--seeds seeds.nii.gz -o out.nii.gz --mesh out.txt", "out.txt"),
        ("--seeds seeds.nii.gz -o out.nii.gz --preview out.txt", "out.txt"),
        ("--seeds seeds.nii.gz -o out.nii.gz --measurements out.xlsx", "out.xlsx"),
        ("--seeds seeds.nii.gz -o out.nii.gz --space RAS", "only with --mesh"),
        ("--seeds seeds.nii.gz -o out.nii.gz --regions 3", "--regions does not apply"),
        ("--seeds seeds.nii.gz -o out.nii.gz --method kmeans", "--seeds does not apply"),
        ("--seeds seeds.nii.gz -o out.nii.gz --background 9", "background label 9"),
        ("--seeds seeds.nii.gz -o out.nii.gz --preview ct.nii.gz/out.png", "Cannot write"),
        ("--method kmeans -o out.nii.gz --smoothness 2", "--smoothness does not apply"),
        ("--method kmeans -o out.nii.gz --background 2", "only with --seeds"),
        ("--method grabcut -o out.nii.gz", "needs --box"),
        ("--method magic -o out.nii.gz", "chan-vese"),
        ("--box 1,1,9,9 -o out.nii.gz", "X0,Y0,Z0"),
        ("--threshold 0 --connectivity 8 -o out.nii.gz", "for pictures"),
        ("--threshold 0 --solver quick -o out.nii.gz", "quick"),
        ("--threshold 9000 -o out.nii.gz --mesh out.stl", "Nothing was labelled"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(volseg_cli, tmp_path, files, options, message):
    outcome = volseg_cli("segment", "ct.nii.gz", *options.split())
    assert outcome.status == 2
    assert message in outcome.stderr
    assert sorted(tmp_path.iterdir()) == files


def test_the_default_method_loads_no_heavy_library():
    script = """import sys
from volseg.jobs.segment import segment_files
segment_files("ct.nii.gz", "seeds.nii.gz", "out.nii.gz", mesh="out.stl")
print(*sys.modules)"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"sklearn", "cv2", "vtkmodules", "trimesh", "maxflow", "volseg.methods.inputs"} & set(
        loaded.split()
    )


def test_the_frames_of_a_4d_probability_map_are_its_classes(volseg_cli, tmp_path):
    truth = ball((12, 14, 16), 5)
    np.save(tmp_path / "classes.npy", np.stack([0.9 - 0.8 * truth, 0.1 + 0.8 * truth]))
    volseg_cli("segment", tmp_path / "classes.npy", "--method", "probability", "-o", tmp_path / "found.npy")
    assert np.array_equal(np.load(tmp_path / "found.npy"), truth)
