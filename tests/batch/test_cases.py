import pytest

from volseg import InputError
from volseg.batch.cases import read_cases
from volseg.blocks.cluster import Worker, admit


@pytest.fixture
def cases_of(tmp_path):
    def read(text, output="out"):
        (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
        return read_cases(tmp_path / "cases.csv", tmp_path / output)

    return read


def test_a_table_as_a_spreadsheet_saves_it(cases_of, tmp_path):
    scan, pot = cases_of(
        "\ufeffMy cohort;;;;;;;\n\nCase;Image;Seeds;Views;Max faces;Spacing;Hull only;Age\n"
        "007 ü;scans\\a.nii;a.json;;5000,0;0,8 x 0,7 x 2,5;;61\n;;;;;;;\npot;;;pot;;;TRUE;\n"
    )
    assert (scan.folder, scan.inputs["image"]) == (tmp_path / "out/007 ü", tmp_path / "scans/a.nii")
    assert scan.options == {"spacing": [2.5, 0.7, 0.8], "max_faces": 5000}
    assert (pot.inputs, pot.options) == ({"views": tmp_path / "pot"}, {"hull_only": True})


@pytest.mark.parametrize(
    "name", ["..", "../up", "/tmp/x", "a/b", "a\\b", "C:x", "NUL", "Index.html", "x" * 300]
)
def test_a_name_cannot_lead_outside_the_folder(cases_of, name):
    bad, good = cases_of(f"case,views\n{name},photos\nfine,photos\n")
    assert "line 2" in bad.problem
    assert "cannot name a folder" in bad.problem
    assert good.problem is None


def test_a_link_cannot_lead_outside_the_folder(cases_of, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a").symlink_to(tmp_path)
    assert "is a link" in cases_of("case,views\na,photos\n")[0].problem


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,ct.nii,,,,", "either image and seeds, or views"),
        ("a,ct.nii,s.nii,photos,,", "either image and seeds, or views"),
        ("a,ct.nii,s.nii,,many,", "plain number"),
        ("a,ct.nii,s.nii,,6.5,", "whole number"),
        ("a,ct.nii,s.nii,,6.000,", "digits only"),
        (",ct.nii,s.nii,,,", "no name"),
        ("a,ct.nii,s.nii,,,128", "resolution does not apply"),
    ],
)
def test_a_bad_row_names_its_cause(cases_of, row, cause):
    assert cause in cases_of(f"case,image,seeds,views,connectivity,resolution\n{row}\n")[0].problem


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,views\nA,x\na,y\n", "also in"),
        ("case,views\n", "no cases"),
        ("name,file\na,b\n", "no header"),
        ("case,image,seeds,truth\na,x,y,\nb,x,y,a/labels.nii.gz\n", "which is an input"),
        ("case,views\npot,pot\n", "which is an input"),
    ],
)
def test_a_bad_table_is_refused(cases_of, text, cause):
    with pytest.raises(InputError, match=cause):
        cases_of(text, output=".")


def test_local_workers_share_their_memory():
    workers = dict.fromkeys("ab", Worker(1, 10, "local"))
    assert admit([7, 4, 3], workers, {}) == (0, "a")
    assert admit([4, 3], workers, {"a": 7}) == (1, "b")
    assert admit([4], workers, {"a": 7}) is None
    assert admit([1], workers, {"a": 1, "b": 1}) is None


def test_a_case_too_large_for_any_worker_runs_alone():
    workers = dict.fromkeys("ab", Worker(1, 10, "local"))
    assert admit([50], workers, {"a": 1}) is None
    assert admit([50], workers, {}) == (0, "a")
    assert admit([1], workers, {"a": 50}) is None


def test_a_large_case_waits_for_the_worker_that_has_room():
    workers = {"small": Worker(1, 4, "small"), "large": Worker(1, 16, "large")}
    assert admit([9, 2], workers, {}) == (0, "large")
    assert admit([9, 2], workers, {"large": 1}) == (1, "small")


@pytest.mark.parametrize(("heading", "option"), [("Backgroud", "background"), ("Spacing (mm)", "spacing")])
def test_a_misspelt_option_is_refused(tmp_path, heading, option):
    (tmp_path / "cases.csv").write_text(f"case,image,seeds,age,{heading}\na,a.nii,b.nii,70,2\n")
    with pytest.raises(InputError, match=f"meant as {option}"):
        read_cases(tmp_path / "cases.csv", tmp_path / "out")
