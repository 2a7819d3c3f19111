"""`volseg segment` from labels that exist."""

from pathlib import Path

import nibabel
import numpy as np
import pytest

import volseg as vs
from tests.segment.scenes import ball, dice, noise, noisy_ball

IMAGE, SEEDS, TRUTH = noisy_ball()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vs.write_volume("ct.nii.gz", IMAGE)


def save(name, array):
    vs.write_labels(name, vs.LabelMap(array, IMAGE.grid))


def test_mend(volseg_cli):
    mask, strokes = TRUTH.copy(), np.zeros(TRUTH.shape, np.uint8)
    mask[:18], mask[20:28, 20:30, 4:16] = False, True
    strokes[15, 25, 23:31], strokes[24, 22:28, 8] = 1, 2
    save("mask.nii.gz", mask)
    save("strokes.nii.gz", strokes)
    command = "segment", "ct.nii.gz", "--mend", "mask.nii.gz", "--seeds", "strokes.nii.gz", "--json"
    assert "--background 2" in volseg_cli(*command, "-o", "out.nii.gz").stderr
    report = volseg_cli(*command, "--background", 2, "-o", "out.nii.gz").report
    assert [stroke["label"] for stroke in report["strokes"]] == [1, 0]
    assert dice(vs.read_labels("out.nii.gz").array == 1, TRUTH) > 0.99
    assert volseg_cli(*command, "--background", 2, "-o", "mask.nii.gz").status == 2
    assert "needs --seeds" in volseg_cli(*command[:4], "-o", "other.nii.gz").stderr


def test_a_stroke_added_to_the_seeds_mends_the_last_result_locally(volseg_cli):
    save("seeds.nii.gz", marks := SEEDS.array.copy())
    command = "segment", "ct.nii.gz", "--seeds", "seeds.nii.gz", "--background", 2
    volseg_cli(*command, "-o", "first.nii.gz")
    marks[33, 32:36, 41] = 2
    save("seeds.nii.gz", marks)
    assert volseg_cli(*command, "--mend", "first.nii.gz", "-o", "second.nii.gz").status == 0
    first, second = (vs.read_labels(f"{name}.nii.gz").array for name in ("first", "second"))
    changed = first != second
    assert changed[33, 33, 41] and not second[changed].any() and not changed[:, :, :27].any()


def test_outlines(volseg_cli):
    save("outlines.nii.gz", TRUTH * (np.arange(48) % 6 == 0)[:, None, None])
    outcome = volseg_cli(
        "segment", "ct.nii.gz", "--outlines", "outlines.nii.gz", "-o", "out.nii.gz", "--json"
    )
    assert outcome.report["next_slice"]["axis"] == "z"
    assert dice(vs.read_labels("out.nii.gz").array == 1, TRUTH) > 0.98


def test_a_finished_mask_as_seeds_points_to_mending(volseg_cli):
    save("mask.nii.gz", TRUTH)
    outcome = volseg_cli("segment", "ct.nii.gz", "--seeds", "mask.nii.gz", "-o", "out.nii.gz")
    assert outcome.status == 2 and "volseg segment --mend" in outcome.stderr


def test_carry_over(volseg_cli):
    save("old_labels.nii.gz", np.roll(TRUTH, 4, 2))
    vs.write_volume("old.nii.gz", vs.Volume(np.roll(IMAGE.array, 4, 2), IMAGE.grid))
    command = "segment", "ct.nii.gz", "--from", "old_labels.nii.gz", "-o", "out.nii.gz"
    assert "needs --from-image" in volseg_cli(*command).stderr
    assert volseg_cli(*command, "--from-image", "old.nii.gz").status == 0
    assert dice(vs.read_labels("out.nii.gz").array == 1, TRUTH) > 0.98


def test_a_series_gives_4d_labels_and_a_volume_curve(volseg_cli):
    grid = vs.Grid.regular((24, 26, 28))
    truths = np.stack([ball(grid, (14, 13, 12), radius) for radius in (6, 8, 7)])
    nibabel.save(nibabel.Nifti1Image((100 * truths + noise(truths.shape, 8)).T, np.eye(4)), "cine.nii.gz")
    nibabel.save(nibabel.Nifti1Image(truths[1].T.astype(np.uint8), np.eye(4)), "one.nii.gz")
    command = "segment", "cine.nii.gz", "--from", "one.nii.gz", "--frame", 1
    rows = volseg_cli(*command, "-o", "out.nii.gz", "--measurements", "curve.csv", "--json").report["labels"]
    assert [row["frame"] for row in rows] == [0, 1, 2] and len(
        Path("curve.csv").read_text().splitlines()
    ) == 4
    assert [row["volume_ml"] for row in rows] == pytest.approx(truths.sum(axis=(1, 2, 3)) / 1000, rel=0.04)
    written = nibabel.load("out.nii.gz")
    assert (
        np.array_equal(written.affine, np.eye(4)) and dice(np.asarray(written.dataobj).T > 0, truths) > 0.98
    )
    assert ".nii.gz" in volseg_cli(*command, "-o", "out.seg.nrrd").stderr
