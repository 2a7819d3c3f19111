"""Each job of the command line, run from a table, and the table written from names."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import typer

import volseg as vs
from benchmarks.phantoms import make_phantom
from tests.batch.running import page_data, run_table
from tests.io.made_files import dicom_slice, save_dicom
from volseg.batch.cases import read_cases
from volseg.batch.columns import columns_of
from volseg.cli.app import app

LABELS = Path("results/p/labels.nii.gz")


@pytest.fixture(autouse=True)
def phantom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, seeds, truth = make_phantom()
    vs.write_volume("ct.nii.gz", scan)
    vs.write_volume("other.nii.gz", replace(scan, array=2 * scan.array))
    vs.write_seeds("seeds.nii.gz", seeds)
    vs.write_labels("truth.nii.gz", truth)
    vs.write_labels("sparse.nii.gz", replace(truth, array=truth.array * (np.arange(24) % 2)[:, None, None]))
    return scan, seeds, truth


@pytest.mark.parametrize("job", ["segment", "clean", "measure", "reconstruct"])
def test_every_option_of_a_command_is_a_column(job):
    command = typer.main.get_command(app).commands[job]
    options = {each.opts[0][2:].replace("-", "_") for each in command.params if each.opts[0][0] == "-"}
    of_the_batch = {
        "scheduler",
        "output",
        "mesh",
        "preview",
        "measurements",
        "save_masks",
        "json",
        "threads",
        "image",
        "seeds",
    }
    assert options - of_the_batch - set(columns_of(job)) == set()


@pytest.mark.parametrize(
    ("cells", "commands"),
    [
        (
            {"image_2": "other.nii.gz", "seeds": "seeds.nii.gz"},
            ["segment ct.nii.gz other.nii.gz --seeds seeds.nii.gz"],
        ),
        ({"threshold": "40 140", "smoothness": "0"}, ["segment ct.nii.gz --threshold 40,140 --smoothness 0"]),
        (
            {"mend": "truth.nii.gz", "seeds": "seeds.nii.gz"},
            ["segment ct.nii.gz --mend truth.nii.gz --seeds seeds.nii.gz"],
        ),
        ({"outlines": "sparse.nii.gz"}, ["segment ct.nii.gz --outlines sparse.nii.gz"]),
        (
            {"threshold": "40", "seeds": "seeds.nii.gz"},
            ["segment ct.nii.gz --threshold 40 --seeds seeds.nii.gz"],
        ),
        (
            {"from": "truth.nii.gz", "from_image": "other.nii.gz"},
            ["segment ct.nii.gz --from truth.nii.gz --from-image other.nii.gz"],
        ),
        ({"method": "KMeans", "regions": "3"}, ["segment ct.nii.gz --method kmeans --regions 3"]),
        (
            {"threshold": "40", "largest": "yes", "shrink": "1.5"},
            ["segment ct.nii.gz --threshold 40", "clean 0.nii.gz --largest --shrink 1.5"],
        ),
        (
            {"labels": "truth.nii.gz", "label": "Liver", "grow": "2"},
            ["clean truth.nii.gz --label liver --grow 2"],
        ),
    ],
)
def test_a_row_gives_what_the_commands_give(cells, commands, volseg_cli):
    for number, command in enumerate(commands):
        output = f"{number}.nii.gz"
        assert volseg_cli(*command.split(), "-o", output).status == 0
    outcome = run_table(f"case,image,{','.join(cells)}\np,ct.nii.gz,{','.join(cells.values())}\n")["p"]
    np.testing.assert_array_equal(vs.read_labels(LABELS).array, vs.read_labels(output).array)
    expected = volseg_cli("measure", output, "--image", "ct.nii.gz", "--json").report["labels"]
    assert [{name: row[name] for name in expected[0]} for row in outcome.measurements] == expected
    assert vs.read_mesh(LABELS.with_name("mesh.stl")).is_closed


def test_existing_masks_are_measured_in_several_images_or_none(phantom):
    scan, _, truth = phantom
    outcomes = run_table(
        "case,labels,image,measure_t2,percentiles,mesh_format\np,truth.nii.gz,ct.nii.gz,other.nii.gz,5 95\n"
        "q,truth.nii.gz,,,,GLB\n"
    )
    liver, inside = outcomes["p"].measurements[0], scan.array[truth.array == 1]
    assert (liver["mean"], liver["t2_mean"]) == pytest.approx((inside.mean(), 2 * inside.mean()))
    assert "p95" in liver
    assert outcomes["q"].measurements[0]["voxels"] == inside.size
    assert [path.as_posix() for path in Path("results").glob("*/mesh.*")] == ["results/q/mesh.glb"]
    assert [outcome.status for outcome in run_table().values()] == ["skipped"] * 2


def test_structures_are_measured_whole_scored_by_name_and_stay_whole_when_corrected():
    save_dicom(Path("dicom"), [dicom_slice((0, 0, z)) for z in range(0, 12, 2)])
    grid = vs.read_volume("dicom").grid
    body, tumour = np.zeros((2, *grid.shape), np.uint8)
    body[1:5, 1:11, 1:15], tumour[2:4, 4:7, 4:8] = 1, 2
    layers = [vs.LabelMap(body, grid, {1: "Body"}), vs.LabelMap(tumour, grid, {2: "GTV"})]
    vs.write_labels("a.rtstruct.dcm", layers)
    vs.write_labels("gtv.nii.gz", vs.LabelMap(tumour // 2, grid, {1: "gtv"}))
    text = "case,image,labels,truth\np,dicom,a.rtstruct.dcm,gtv.nii.gz\nq,dicom,gtv.nii.gz,a.rtstruct.dcm\n"

    def figures(name):
        return [(row["voxels"], row.get("dice")) for row in run_table(text)[name].measurements]

    assert (figures("p"), figures("q")) == ([(560, None), (24, 1)], [(24, 1)])
    edited = vs.read_labels(LABELS)
    edited.array[2, 4, 4:8], edited.array[3, 7:9, 4:8], edited.array[1, 1, 1] = 1, 2, 0
    vs.write_labels(LABELS, edited)
    assert [voxels for voxels, _ in figures("p")] == [559, 28]
    written = b"".join(path.read_bytes() for path in Path("results").rglob("*") if path.is_file())
    assert b"SECRET" not in written and b"Private" not in written


def test_a_photograph_is_measured_in_pixels(phantom):
    scan, _, truth = phantom
    vs.write_volume("photo.png", (scan.array[12].clip(0, 255)).astype(np.uint8))
    vs.write_labels("mask.png", truth.array[12])
    run_table("case,image,labels,truth\np,photo.png,mask.png,mask.png\n")
    columns = page_data(Path("results"))["columns"]
    assert {"area_px2", "hd95_px"} <= set(columns)
    assert not [column for column in columns if "_mm" in column or "_ml" in column]


def test_a_failed_case_that_a_person_labels_is_measured(phantom):
    with pytest.raises(vs.InputError, match="does not exist"):
        run_table("case,image,seeds\np,ct.nii.gz,none.nii.gz\n")
    vs.write_labels(LABELS, phantom[2])
    outcome = run_table()["p"]
    assert (outcome.corrected, outcome.measurements[0]["voxels"]) == (["labels"], phantom[2].counts[1])
    assert run_table()["p"].status == "skipped"


@pytest.mark.parametrize(
    ("cell", "level"),
    [
        ("Bone", "bone"),
        ("'-300 200", (-300, 200)),
        ('"-900,-400"', (-900, -400)),
        ("0.5", 0.5),
        ('"0,5"', None),
    ],
)
def test_a_threshold_as_people_type_it(cell, level):
    Path("cases.csv").write_text(f"case,image,threshold,height\np,ct.nii.gz,{cell},180\n")
    (case,) = read_cases(Path("cases.csv"), Path("results"))
    assert case.options == {"threshold": level} if level else "one number or two" in case.problem


def test_a_table_from_name_patterns(volseg_cli):
    for name in (
        "p10/ct.nii.gz",
        "p2/CT.NII.GZ",
        "p3/ct.nii.gz",
        "p10/p10_a.json",
        "p2/p2_b.json",
        "true/p2.nrrd",
    ):
        (path := Path("data [1]", name)).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    columns = (
        "image={case}/ct.nii.gz",
        "seeds={case}/{case}_*.json",
        "truth=true/{case}.nrrd",
        "threshold=-5 9",
    )
    report = volseg_cli("batch", "data [1]", *columns, "-o", "tables/cases.csv", "--json").report
    assert report["missing"] == {"seeds": ["p3"], "truth": ["p3", "p10"]}
    cases = read_cases(Path("tables/cases.csv"), Path("results"))
    assert [(case.name, [path.exists() for path in case.inputs.values()]) for case in cases] == [
        ("p2", [True] * 3),
        ("p3", [True, False]),
        ("p10", [True] * 2),
    ]
    assert cases[0].options == {"threshold": (-5, 9)}
    for arguments, cause in [
        ((*columns, "-o", "tables/cases.csv"), "new .csv"),
        (("image={case}/*", "-o", "a.csv"), "fits both"),
        (("image={case}.mha", "-o", "a.csv"), "Nothing in"),
        (("-o", "results"), "patterns"),
    ]:
        assert cause in volseg_cli("batch", "data [1]", *arguments).stderr
