import csv

import numpy as np
import pytest
from pydicom.dataset import Dataset
from pydicom.uid import PositronEmissionTomographyImageStorage, generate_uid

import volseg as vs

GRID = vs.Grid.regular((12, 20, 24), (2, 1, 1), (-10, 5, 100))


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = np.zeros(GRID.shape, np.uint8)
    array[1:8, 2:12, 2:12], array[10, 15:17, 15:18], array[2:5, 2:8, 12:20] = 1, 1, 2
    array[4, 6, 6] = 0
    vs.write_labels("in.nii.gz", vs.LabelMap(array, GRID, {1: "Bone", 2: "=vein"}))
    vs.write_volume("ct.nii.gz", vs.Volume(array * np.int16(100), GRID))
    return array


def test_clean_writes_labels_a_mesh_and_a_report(labels, volseg_cli):
    before = volseg_cli("clean", "in.nii.gz", "--json").report["labels"][0]
    command = "clean in.nii.gz --label bone --largest --fill-holes -o out.nrrd --mesh out.stl --json"
    (after,) = volseg_cli(*command.split()).report["labels"]
    assert [(row["pieces"], row["cavities"], row["voxels"]) for row in (before, after)] == [
        (2, 1, 705),
        (1, 0, 700),
    ]
    result = vs.read_labels("out.nrrd")
    assert result.grid.matches(GRID) and result.names[1] == "Bone" and result.counts == {1: 700, 2: 144}
    assert vs.read_mesh("out.stl").volume == pytest.approx(1400, rel=0.01)


@pytest.mark.parametrize("point", ["16,15,10", "6, 20, 120 mm"])
def test_a_point_is_in_voxels_or_millimetres(labels, volseg_cli, point):
    rows = volseg_cli("clean", "in.nii.gz", "--keep-at", point, "--json").report["labels"]
    assert [row["voxels"] for row in rows] == [6, 144]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shrink 20", "Nothing is left"),
        ("--keep-at 1,2", "not a point"),
        ("--subtract gone.nii.gz", "does not exist"),
        ("--crop 90,90,90,99,99,99", "outside"),
        ("--crop 5,5,5,2,2,2", "ends before"),
        ("--close 1e7", "memory"),
        ("--union out.nii.gz", "does not exist"),
    ],
)
def test_clean_refuses_and_writes_nothing(labels, volseg_cli, tmp_path, options, message):
    outcome = volseg_cli("clean", "in.nii.gz", "-o", "out.nii.gz", *options.split())
    assert outcome.status == 2 and message in outcome.stderr and not (tmp_path / "out.nii.gz").exists()


def test_a_cropped_scan_keeps_its_place(labels, volseg_cli):
    assert volseg_cli("convert", "ct.nii.gz", "a.nrrd", "--crop", "2,3,4,11,9,6").status == 0
    part = vs.read_volume("a.nrrd")
    assert np.array_equal(part.array, 100 * labels[4:7, 3:10, 2:12]) and part.grid.origin.tolist() == [
        -8,
        8,
        108,
    ]
    assert volseg_cli("convert", "ct.nii.gz", "b.nii.gz", "--crop", "in.nii.gz", "--margin", 1).status == 0
    assert vs.read_volume("b.nii.gz").grid.matches(GRID.crop(np.s_[:, 1:18, 1:21]))


def test_measure_names_columns_after_several_images(labels, volseg_cli):
    vs.write_volume("T2 map.nrrd", vs.Volume(labels * 0.5, GRID))
    assert (
        volseg_cli("measure", "in.nii.gz", "--image", "ct.nii.gz", "T2 map.nrrd", "-o", "t.csv").status == 0
    )
    with open("t.csv") as table:  # noqa: PTH123
        rows = [(row["name"], row["ct_mean"], row["t2_map_max"]) for row in csv.DictReader(table)]
    assert rows == [("Bone", "100.0", "0.5"), ("'=vein", "200.0", "1.0")]


def test_overlapping_structures_stay_whole(labels, volseg_cli):
    body = vs.LabelMap(np.full(GRID.shape, 3, np.uint8), GRID, {3: "body"})
    vs.write_labels("all.seg.nrrd", [vs.read_labels("in.nii.gz"), body])
    assert (
        volseg_cli(
            "clean", "all.seg.nrrd", "--label", "body", "--subtract", "bone", "-o", "out.seg.nrrd"
        ).status
        == 0
    )
    rows = volseg_cli("measure", "out.seg.nrrd", "--json").report["labels"]
    assert [row["voxels"] for row in rows] == [705, 144, GRID.size - 705]
    (merged,) = volseg_cli("clean", "out.seg.nrrd", "--merge", "--json").report["labels"]
    assert merged["voxels"] == GRID.size


def write_pet(folder, changes):
    """5000 Bq/ml in 70 kg, one half-life after 350 MBq: an SUV of 2."""
    drug = {
        "RadionuclideTotalDose": 350e6,
        "RadionuclideHalfLife": 6600,
        "RadiopharmaceuticalStartTime": "101000",
    }
    drug["RadiopharmaceuticalStartDateTime"] = None
    values = {"SOPClassUID": PositronEmissionTomographyImageStorage, "SeriesInstanceUID": generate_uid()}
    values |= {
        "Modality": "PT",
        "Units": "BQML",
        "DecayCorrection": "START",
        "CorrectedImage": ["ATTN", "DECY"],
    }
    values |= {
        "PatientWeight": 70,
        "SeriesDate": "20200102",
        "SeriesTime": "120000",
        "AcquisitionTime": "120000",
    }
    values |= {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1], "RescaleIntercept": 0}
    folder.mkdir()
    for index in range(GRID.shape[0]):
        dataset, item, slope = Dataset(), Dataset(), 1 + index % 2
        item.update({key: changes.get(key, value) for key, value in drug.items()})
        dataset.update(values | {key: value for key, value in changes.items() if key not in drug})
        dataset.RadiopharmaceuticalInformationSequence, dataset.RescaleSlope = [item], slope
        dataset.ImagePositionPatient = GRID.to_world([index, 0, 0]).tolist()
        if changes.get("SeriesDescription") == "Philips":
            dataset.add_new(0x70531000, "DS", 0.001)
        dataset.set_pixel_data(np.full(GRID.shape[1:], 5000 // slope, np.uint16), "MONOCHROME2", 16)
        dataset.save_as(folder / f"{index}.dcm", enforce_file_format=True, implicit_vr=False)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 2),
        ({"DecayCorrection": "ADMIN"}, 1),
        ({"Units": "GML"}, 5000),
        ({"Units": "CNTS", "SeriesDescription": "Philips"}, 5),
        ({"SeriesTime": "170000"}, 2),
        ({"SeriesTime": "010000", "RadiopharmaceuticalStartTime": "231000"}, 2),
        ({"RadiopharmaceuticalStartDateTime": "19990101101000"}, 2),
        ({"RadiopharmaceuticalStartDateTime": "20191231120000", "RadionuclideHalfLife": 86400}, 4),
        ({"RadionuclideHalfLife": 86400}, "RadiopharmaceuticalStartDateTime"),
        ({"RadiopharmaceuticalStartTime": "123000"}, "RadiopharmaceuticalStartTime"),
        ({"PatientWeight": None}, "PatientWeight"),
        ({"PatientWeight": 70000}, "PatientWeight"),
        ({"RadionuclideTotalDose": 350}, "RadionuclideTotalDose"),
        ({"Units": "CNTS"}, "CNTS"),
        ({"Units": "GML", "SUVType": "LBM"}, "SUVType"),
        ({"DecayCorrection": "NONE"}, "DecayCorrection"),
        ({"CorrectedImage": "DECY"}, "ATTN"),
    ],
)
def test_pet_is_converted_to_suv_or_refused_by_name(labels, volseg_cli, tmp_path, changes, expected):
    write_pet(tmp_path / "pet", changes)
    outcome = volseg_cli("measure", "in.nii.gz", "--image", "pet", "--json")
    if isinstance(expected, str):
        assert outcome.status == 2 and expected in outcome.stderr
        stored = volseg_cli("measure", "in.nii.gz", "--image", "pet", "--no-suv", "--json")
        assert stored.report["labels"][0]["mean"] == 5000
    else:
        row = outcome.report["labels"][0]
        assert [row["suv_mean"], row["suv_max"], row["suv_peak"]] == pytest.approx([expected] * 3)


def test_a_real_pet_gives_the_values_of_its_reference(shared, volseg_cli):
    folder = shared / "data/medical/formats"
    mask, reference = (folder / f"rtstruct/sarcoma_{name}.nii.gz" for name in ("mask", "pet_reference"))
    found = volseg_cli(
        "measure", mask, "--image", folder / "dicom_several_series", "--series", "PT", "--json"
    )
    expected = volseg_cli("measure", mask, "--image", reference, "--suv", "--json")
    for column in ("suv_mean", "suv_max", "suv_peak"):
        assert found.report["labels"][0][column] == pytest.approx(
            expected.report["labels"][0][column], rel=1e-3
        )
