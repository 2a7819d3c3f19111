"""What a second run does to results that a person has changed, and what it reports of them."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import trimesh

import volseg as vs
from tests.batch.running import measurements, page_data
from volseg.batch import fingerprint
from volseg.batch.cases import read_cases
from volseg.batch.summary import write_summary
from volseg.batch.work import Plan, run_case, survey_case
from volseg.io.views import write_views
from volseg.jobs import reconstruct
from volseg.reconstruct.synthetic import make_scene

# Written by release 0.1.1. Since then, the preview was shrunk and the folder in the report renamed.
RELEASE = Path(__file__).with_name("release_0_1_1")
LABELS, MESH, REPORT = (Path("results/p1", name) for name in ("labels.nii.gz", "mesh.stl", "report.json"))


def run():
    (case,) = read_cases(Path("cases.csv"), Path("results"))
    outcome = survey_case(case, 1)
    outcome = run_case(outcome, 1) if isinstance(outcome, Plan) else outcome
    write_summary(Path("results"), [outcome])
    return outcome


def table():
    return measurements(Path("results"))


def on_page():
    return page_data(Path("results"))


def add_columns(**cells):
    Path("cases.csv").write_text(
        f"case,image,seeds,{','.join(cells)}\np1,ct.nii.gz,seeds.nii.gz,{','.join(cells.values())}\n"
    )


def correct(path=LABELS, edit=lambda array: array[:2, :2, :2].fill(1)):
    """Edit as other programs do, which drop the names."""
    image = nibabel.load(path)
    edit(array := np.asarray(image.dataobj).copy())
    nibabel.Nifti1Image(array, image.affine).to_filename(path)
    return path.read_bytes()


def grow_the_ball():
    scan = vs.read_volume("ct.nii.gz")
    vs.write_volume("ct.nii.gz", replace(scan, array=np.maximum(scan.array, np.roll(scan.array, 1, 0))))


@pytest.fixture(params=["release 0.1.1", "today"])
def study(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "study"))
    REPORT.touch()
    if request.param == "today":
        shutil.rmtree("results")
        run()
    return request.param


def test_results_open_with_their_figures(study):
    before = json.loads(REPORT.read_text())
    outcome = run()
    (old,), (new,) = before["measurements"], outcome.measurements
    assert {column: new[column] for column in old} == pytest.approx(old)
    assert outcome.corrected == []
    assert json.loads(REPORT.read_text()).keys() >= before.keys()


CHANGES = {
    "nothing": lambda: None,
    "a column": lambda: add_columns(truth="seeds.nii.gz"),
    "an option": lambda: add_columns(space="RAS"),
    "the scan": grow_the_ball,
    "no mesh": MESH.unlink,
    "no report": REPORT.unlink,
    "only labels": lambda: [path.unlink() for path in LABELS.parent.iterdir() if path != LABELS],
    "write-protected": lambda: LABELS.chmod(0o444),
}


@pytest.mark.parametrize("change", CHANGES)
def test_corrected_labels_are_kept_measured_meshed_and_marked(study, change):
    corrected = correct()
    CHANGES[change]()
    assert [run().status, run().status] == ["done", "skipped"]
    assert LABELS.read_bytes() == corrected
    assert [table()[0][column] for column in ("name", "voxels", "corrected")] == ["ball", "265", "labels"]
    assert vs.read_mesh(MESH).volume == pytest.approx(265 * 2, rel=0.01)
    assert on_page()["cases"][0]["corrected"] == "labels"
    assert not vs.read_labels(LABELS.with_name("automatic_labels.nii.gz")).array[0, 0, 0]


def test_a_new_version_keeps_labels_that_were_only_moved(study, monkeypatch):
    labels = vs.read_labels(LABELS)
    vs.write_labels(LABELS, replace(labels, array=np.roll(labels.array, 1, 2)))
    os.utime(LABELS, (0, 0))
    corrected = LABELS.read_bytes()
    monkeypatch.setattr(fingerprint, "version", lambda _: "9.0")
    assert run().corrected == ["labels"]
    assert LABELS.read_bytes() == corrected


@pytest.mark.parametrize("lost", [None, MESH, REPORT])
def test_untouched_results_follow_their_inputs(study, lost):
    if lost:
        lost.unlink()
    if (study, lost) == ("release 0.1.1", REPORT):  # Only a run on the same inputs can vouch for them.
        assert run().corrected == []
    grow_the_ball()
    outcome = run()
    assert outcome.corrected == []
    assert outcome.measurements[0]["voxels"] == vs.read_labels(LABELS).counts[1] > 257


def test_a_corrected_mesh_and_a_corrected_spare_are_kept_until_deleted(study):
    trimesh.load_mesh(MESH).apply_translation([5, 0, 0]).export(MESH)
    kept = {MESH: MESH.read_bytes(), LABELS: correct()}
    assert run().corrected == ["labels", "mesh"]
    spare = LABELS.with_name("automatic_labels.nii.gz")
    kept[spare] = correct(spare)
    grow_the_ball()
    run()
    assert {path: path.read_bytes() for path in kept} == kept
    LABELS.unlink()
    MESH.unlink()
    assert run().corrected == []
    assert list(LABELS.parent.glob("automatic*")) == [spare]


def test_labels_that_were_erased_score_nothing_and_leave_no_mesh(study):
    shutil.copy(LABELS, "truth.nii.gz")
    add_columns(truth="truth.nii.gz")
    correct(edit=lambda array: array.fill(0))
    assert [(row["voxels"], row["dice"]) for row in run().measurements] == [(0, 0)]
    assert not MESH.exists()
    assert run().status == "skipped"


def test_unreadable_labels_fail_the_case_and_stay(study):
    LABELS.write_bytes(half := correct()[:60])
    with pytest.raises(vs.InputError, match=r"labels\.nii\.gz"):
        run()
    assert LABELS.read_bytes() == half


def test_a_missed_label_scores_0_and_the_page_has_every_score(study):
    labels = vs.read_labels(LABELS)
    truth = labels.array * 3
    truth[0, 0, 0] = 2
    vs.write_labels("truth.nii.gz", replace(labels, array=truth, names={2: "lesion"}))
    add_columns(truth="truth.nii.gz", pair="2=2")
    run()
    assert [(row["name"], row["voxels"], row["dice"]) for row in table()] == [
        ("ball", "257", ""),
        ("lesion", "0", "0.0"),
    ]
    assert "dice" in on_page()["columns"]
    add_columns(truth="truth.nii.gz")
    assert [row["dice"] for row in run().measurements] == [0, 0, 0]


@pytest.mark.parametrize("bare", ["scan", "truth"])
def test_a_scan_or_truth_without_a_position_is_scored_voxel_for_voxel(study, bare):
    shutil.copy(LABELS, "truth.nii.gz")
    for name in ("ct", "seeds", "truth"):
        np.save(f"{name}.npy", vs.read_volume(f"{name}.nii.gz").array)
    shutil.rmtree("results")
    row = "ct.npy,seeds.npy,truth.nii.gz" if bare == "scan" else "ct.nii.gz,seeds.nii.gz,truth.npy"
    Path("cases.csv").write_text(f"case,image,seeds,truth,background\np1,{row},2\n")
    assert run().measurements[0]["dice"] == 1


def test_a_corrected_reconstruction_is_kept_and_measured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_views("photos", make_scene("ball", views=8, size=(80, 60)).views)
    Path("cases.csv").write_text("case,views,resolution,hull_only\np1,photos,32,yes\n")
    run()
    trimesh.creation.box((2, 3, 4)).export(mesh := MESH.with_suffix(".ply"))
    REPORT.unlink()
    outcome = run()
    assert (outcome.corrected, outcome.measurements[0]["volume"]) == (["mesh"], pytest.approx(24))
    assert len(vs.read_mesh(mesh).faces) == 12


def test_a_reconstruction_that_fails_its_own_check_fails_on_every_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_views("photos", make_scene("ball", views=8, size=(80, 60)).views)
    Path("cases.csv").write_text("case,views,resolution,hull_only\np1,photos,32,yes\n")
    job = reconstruct.reconstruct_files
    monkeypatch.setattr(
        reconstruct,
        "reconstruct_files",
        lambda *paths, **options: job(*paths, **options) | {"faults": ["The silhouettes disagree."]},
    )
    assert [run().status, run().status, table()[0]["status"]] == ["failed"] * 3
    assert on_page()["cases"][0]["thumbnail"]


def test_a_companion_file_on_another_drive(study, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    vs.write_volume("ct.mhd", vs.read_volume("ct.nii.gz"))
    Path("cases.csv").write_text("case,image,seeds\np1,ct.mhd,seeds.nii.gz\n")
    monkeypatch.setattr(os.path, "relpath", across_drives)
    assert [run().status, run().status] == ["done", "skipped"]
    assert json.loads(REPORT.read_text())["companions"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_folder_whose_name_is_not_utf_8(tmp_path, volseg_cli):
    folder = shutil.copytree(RELEASE, tmp_path / "caf\udce9")
    with (folder / "cases.csv").open("a") as file:
        file.write("p2,gone.nii.gz,seeds.nii.gz\n")
    outcome = volseg_cli("batch", folder / "cases.csv", "-o", folder / "results", "--workers", 1, "--json")
    report = json.loads(outcome.stdout)
    assert (report["done"], report["failed"]) == (1, 1)
    assert "does not exist" in (folder / "results/index.html").read_text()
