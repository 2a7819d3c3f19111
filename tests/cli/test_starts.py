"""`volseg segment` from labels that exist."""

import numpy as np
import pytest

import volseg as vs
from tests.segment.scenes import dice, noisy_ball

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
