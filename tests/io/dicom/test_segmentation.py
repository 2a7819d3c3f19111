import highdicom
import numpy as np
import pytest

from tests.io.made_files import dicom_slice, dicom_stack, enhanced, one_handed, pixel_positions, save_dicom
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.labels import check_labels_path, read_labels, write_labels
from volseg.io.volumes import read_volume
from volseg.volume import LabelMap

NAMES, COLOURS = {1: "Leber größe 肝", 7: "a\\b"}, {1: (200, 30, 40), 7: (10, 90, 250)}


def labelled(grid):
    return LabelMap(one_handed(grid.shape), grid, NAMES, COLOURS)


def planes_of(path, slices):
    uids = [each.SOPInstanceUID for each in slices]
    return highdicom.seg.segread(path).get_pixels_by_source_instance(
        uids, combine_segments=True, assert_missing_frames_are_empty=True
    )


def test_highdicom_finds_each_label_on_its_source_slice(tmp_path):
    save_dicom(tmp_path / "ct", slices := dicom_stack(np.arange(6) * 2))
    labels = labelled(read_volume(tmp_path / "ct").grid)
    write_labels(tmp_path / "seg.dcm", labels)
    numbered = np.where(labels.array == 7, 2, labels.array)
    np.testing.assert_array_equal(planes_of(tmp_path / "seg.dcm", slices), numbered)
    back = read_labels(tmp_path / "seg.dcm", labels.grid)
    np.testing.assert_array_equal(back.array, numbered)
    assert back.names == {1: NAMES[1], 2: "a/b"}
    np.testing.assert_allclose(list(back.colours.values()), list(COLOURS.values()), atol=1)
    assert highdicom.seg.segread(tmp_path / "seg.dcm").PatientName == slices[0].PatientName


def test_labels_of_a_resampled_scan_return_to_the_tilted_slices(tmp_path):
    def inside(points):
        return 4 - np.linalg.norm(points - (4, 7, 6), axis=-1)

    save_dicom(tmp_path / "ct", slices := [dicom_slice((0, z / 3, z)) for z in (0, 2, 4, 6, 10, 12)])
    grid = read_volume(tmp_path / "ct").grid
    ball = inside(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))) > 0
    write_labels(
        tmp_path / "seg.dcm", LabelMap(ball, Grid(grid.shape, grid.world_from_index)), source=tmp_path / "ct"
    )
    for each, plane in zip(slices, planes_of(tmp_path / "seg.dcm", slices), strict=True):
        depth = inside(pixel_positions(each.ImagePositionPatient, each.ImageOrientationPatient, plane.shape))
        assert plane[depth > 0.5].all() and not plane[depth < -0.5].any()


def test_the_segmented_phase_is_the_one_referred_to(tmp_path):
    early, late = (dicom_stack(range(6), AcquisitionNumber=number) for number in (1, 2))
    save_dicom(tmp_path / "ct", early + late)
    write_labels(
        tmp_path / "seg.dcm",
        labelled(read_volume(tmp_path / "ct", series="2.2").grid),
        source=tmp_path / "ct",
    )
    referred = {uids[2] for uids in highdicom.seg.segread(tmp_path / "seg.dcm").get_source_image_uids()}
    assert referred == {each.SOPInstanceUID for each in late}


@pytest.mark.parametrize("echoes", [[1], [1, 2]])
def test_a_multiframe_source(tmp_path, echoes):
    frames = [dicom_slice((0, 0, z), EchoTime=echo) for echo in echoes for z in (4, 0, 10, 2, 8, 6)]
    (source,) = save_dicom(tmp_path, [enhanced(frames)])
    labels = labelled(read_volume(source, series="2.2" if len(echoes) > 1 else None).grid)
    write_labels(tmp_path / "seg.dcm", labels)
    np.testing.assert_array_equal(read_labels(tmp_path / "seg.dcm", labels.grid).array > 0, labels.array > 0)


def test_a_segmentation_without_a_dicom_source_is_refused_before_the_work(tmp_path):
    with pytest.raises(InputError, match="needs the DICOM series"):
        check_labels_path(tmp_path / "seg.dcm", source="ct.nii.gz")
    save_dicom(tmp_path / "ct", dicom_stack(range(6), FrameOfReferenceUID=None))
    with pytest.raises(InputError, match="no FrameOfReferenceUID"):
        check_labels_path(tmp_path / "seg.dcm", read_volume(tmp_path / "ct").grid)
