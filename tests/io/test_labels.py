import resource
import signal
import subprocess
import sys
from dataclasses import replace

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import slicerio

from tests.io.made_files import notes, oblique_grid, one_handed
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.labels import check_labels_path, read_labels, write_labels
from volseg.io.pictures import read_picture
from volseg.io.seeds import read_seeds, write_seeds
from volseg.seeds import Seeds
from volseg.volume import LabelMap

NAMES = {1: 'Lébér "肝" := a\\n, b', 7: "=1+1"}
COLOURS = {1: (200, 30, 41), 7: (0, 90, 255)}
LABELS = LabelMap(one_handed(), oblique_grid(mirrored=True), NAMES, COLOURS)
CARRIERS = [".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".mhd", ".tif", ".json"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("suffix", "flat"), [(suffix, flat) for suffix in CARRIERS for flat in (False, True)] + [(".png", True)]
)
@pytest.mark.parametrize("highest", [7, 300])
def test_seeds_come_back_whole(tmp_path, suffix, flat, highest):
    array = np.where(LABELS.array == 7, np.uint16(highest), LABELS.array)
    array, grid = (array.max(axis=0)[None], Grid.regular((1, 9, 12))) if flat else (array, LABELS.grid)
    seeds = Seeds(array, grid, {1: NAMES[1], highest: NAMES[7]}, {1: COLOURS[1], highest: COLOURS[7]}, 1)
    write_seeds(tmp_path / f"a{suffix}", seeds)
    back = read_seeds(tmp_path / f"a{suffix}", grid)
    np.testing.assert_array_equal(back.array, array)
    assert (back.names, back.colours, back.background, back.grid) == (seeds.names, seeds.colours, 1, grid)
    assert read_seeds(tmp_path / f"a{suffix}", grid, background="=1+1").choose_background()[0] == highest


def test_slicerio_reads_our_segmentation(tmp_path):
    write_labels(
        tmp_path / "a.seg.nrrd", replace(LABELS, names={1: "liver\nspace origin: (0,0,0)", 7: "vein"})
    )
    found = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))
    np.testing.assert_array_equal(found["voxels"].T, LABELS.array)
    np.testing.assert_allclose(found["ijkToLPS"], LABELS.grid.world_from_index[:, [2, 1, 0, 3]], atol=1e-9)
    liver, vein = found["segments"]
    assert (liver["name"], vein["name"], vein["labelValue"]) == ("liver space origin: (0,0,0)", "vein", 7)
    assert liver["extent"] == [2, 10, 2, 7, 1, 4]
    np.testing.assert_allclose(vein["color"], np.array(COLOURS[7]) / 255, atol=1e-5)


def segments(*described):
    return {
        f"Segment{number}_{key}": str(value)
        for number, segment in enumerate(described)
        for key, value in {"ID": f"id{number}", **segment}.items()
    }


def test_layers_with_one_value_become_different_labels(tmp_path):
    layers = np.zeros((2, 5, 4, 3), np.uint8)
    layers[0, :2], layers[0, 4], layers[1, 1:3] = 1, 2, 1
    header = segments(
        {"Name": "a", "Layer": 0, "LabelValue": 1},
        {"Name": "b", "Layer": 1, "LabelValue": 1, "Color": "1 0.5 0"},
        {"Name": "c", "Layer": 0, "LabelValue": 2},
    )
    header |= {
        "kinds": ["list", *["domain"] * 3],
        "space": "LPS",
        "space directions": [[np.nan] * 3, *np.eye(3)],
    }
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers, header)
    with notes() as said:
        labels = read_labels(tmp_path / "a.seg.nrrd")
    assert labels.array[0, 0].tolist() == [1, 3, 3, 0, 2]
    assert (labels.names, labels.colours) == ({1: "a", 2: "c", 3: "b"}, {3: (255, 128, 0)})
    assert "overlap in 12 voxels" in said[0]


def test_an_early_segmentation_is_moved_by_its_extent(tmp_path):
    header = segments({"Name": "bladder"}) | {"Segmentation_Extent": "10 11 20 21 30 31"}
    header |= {
        "space dimension": 4,
        "space directions": np.diag([-1, -1, 2.5, 1]),
        "space origin": [250, 250, 0, 0],
    }
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.full((2, 2, 2, 1), 255, np.uint8), header)
    labels = read_labels(tmp_path / "a.seg.nrrd")
    assert (labels.counts, labels.grid.origin.tolist()) == ({1: 8}, [240, 230, 75])


def test_itksnap_label_files(tmp_path):
    write_labels(tmp_path / "a.txt", replace(LABELS, names={1: 'big "lobe"\n2', 7: "vein"}))
    lines = (tmp_path / "a.txt").read_text().splitlines()
    assert lines[1] == "# ITK-SnAP Label Description File"
    assert lines[-1].split() == ["7", "0", "90", "255", "1", "1", "1", '"vein"']
    for name in ("a.nii.gz", "b.nii.gz"):
        sitk.WriteImage(LABELS.to_sitk(), tmp_path / name)
    for labels in (
        read_labels(tmp_path / "a.nii.gz"),
        read_labels(tmp_path / "b.nii.gz", label_file=tmp_path / "a.txt"),
    ):
        assert (labels.names, labels.colours) == ({1: "big 'lobe' 2", 7: "vein"}, COLOURS)
    (tmp_path / "b.txt").write_text("Notes on this case")
    assert read_labels(tmp_path / "b.nii.gz").names == {}


def test_a_mask_picture_is_white_and_keeps_its_value(tmp_path):
    write_labels(tmp_path / "a.png", mask := np.eye(4, 5, dtype=bool))
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png"), mask * 255)
    assert read_labels(tmp_path / "a.png").counts == {1: 4}


@pytest.mark.parametrize(
    ("name", "cause"), [("a.png", "one slice"), ("a.jpg", "End the name"), ("a", "End the name")]
)
def test_outputs_that_would_lose_labels_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        check_labels_path(name, LABELS.grid)


def test_a_scan_is_not_taken_for_labels(tmp_path):
    np.save(tmp_path / "ct.npy", np.full((5, 5, 5), -1000))
    with pytest.raises(InputError, match=r"ct\.npy.*Is this a scan"):
        read_labels(tmp_path / "ct.npy")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".seg.nrrd", ".mha", ".mhd", ".tif", ".npy", ".png"])
@pytest.mark.parametrize("short_by", [1, 3000])
def test_a_full_disk_leaves_the_earlier_output(tmp_path, suffix, short_by):
    path, noise = tmp_path / f"a{suffix}", np.random.default_rng(0).integers(0, 200, (100, 100))
    write_labels(path, noise)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, before.values())) - short_by, limits[1]))
    try:
        with pytest.raises(InputError, match="free space"):
            write_labels(path, noise)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_kill_while_writing_leaves_the_earlier_output(tmp_path):
    write_labels(path := tmp_path / "a.nii", LABELS)
    script = f"""
import resource, signal, numpy, volseg.io.labels, volseg.io.nifti
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
volseg.io.labels.write_labels({str(path)!r}, numpy.ones((50, 50, 50)))
"""
    assert subprocess.call([sys.executable, "-c", script]) == -signal.SIGXFSZ
    np.testing.assert_array_equal(read_labels(path).array, LABELS.array)


def test_real_slicer_files(shared):
    medical = shared / "data/medical"
    truth = read_labels(medical / "labelled/ct_chest_coarse_slicer/truth.nrrd")
    for path in (medical / "formats/slicer").glob("*.seg.nrrd"):
        labels, (voxels, header) = read_labels(path), nrrd.read(str(path))
        assert labels.names[1] == header["Segment0_Name"]
        assert np.count_nonzero(labels.array) == np.count_nonzero(
            voxels.any(axis=0) if voxels.shape[0] == 2 else voxels
        )
    layered = read_labels(medical / "formats/slicer/SegmentationOverlapping.seg.nrrd", truth.grid).array
    np.testing.assert_array_equal(layered[layered != 8], truth.array[layered != 8])


def test_a_segment_inside_one_of_a_later_layer_is_not_hidden(tmp_path):
    layers = np.zeros((2, 5, 4, 3), np.uint8)
    layers[0, 2], layers[1, 1:] = 1, 1
    header = segments(
        {"Name": "tumour", "Layer": 0, "LabelValue": 1}, {"Name": "liver", "Layer": 1, "LabelValue": 1}
    )
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers, header | {"kinds": ["list", *["domain"] * 3]})
    assert read_labels(tmp_path / "a.seg.nrrd").array[0, 0].tolist() == [0, 2, 1, 2, 2]
