from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest

from tests.io.made_files import (
    dicom_slice,
    dicom_stack,
    enhanced,
    notes,
    one_handed,
    pixel_positions,
    save_dicom,
    spect,
)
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


def scan(folder, heights, slope=0, **attributes):
    blank = dict.fromkeys(("PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), "")
    slices = [dicom_slice((0, slope * z, z), **{"SliceThickness": 2, **blank, **attributes}) for z in heights]
    save_dicom(folder, slices)
    return slices, read_volume(folder).grid


def foreign(path, slices, array, kind="BINARY", numbers=(1,), stated=True, **options):
    """A SEG as highdicom makes it."""
    code = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    parts = [highdicom.seg.SegmentDescription(n, f"part {n}", code, code, "MANUAL") for n in numbers]
    made = highdicom.seg.Segmentation(
        slices, array, kind, parts, "1.5", 9, "1.6", 1, "m", "m", "1", "1", **options
    )
    if not stated:
        made.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop("SpacingBetweenSlices", None)
    made.save_as(path)
    return path


def block(slices, depth=6, rows=np.s_[2:10]):
    array = np.zeros((depth, 12, 16), np.uint8)
    array[slices, rows, 3:12] = 1
    return array


@pytest.mark.parametrize("syntax", [pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.RLELossless])
def test_a_label_map_keeps_its_values(tmp_path, syntax):
    slices, grid = scan(tmp_path / "ct", range(0, 12, 2))
    array = np.where(one_handed(grid.shape) == 7, 300, one_handed(grid.shape).astype(np.uint16))
    path = foreign(tmp_path / "a.dcm", slices, array, "LABELMAP", (1, 300), transfer_syntax_uid=syntax)
    back = read_labels(path, grid)
    np.testing.assert_array_equal(back.array, array)
    assert back.names == {1: "part 1", 300: "part 300"}


def test_fractions_count_from_one_half(tmp_path):
    slices, grid = scan(tmp_path / "ct", range(0, 12, 2))
    shares = block([1]) * 0.45 + block([2]) * 0.55 + block([3])
    path = foreign(tmp_path / "a.dcm", slices, shares, "FRACTIONAL", max_fractional_value=100)
    np.testing.assert_array_equal(read_labels(path, grid).array, block([2, 3]))


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [([1, 2, 3], [2], 2), ([2], [1, 2, 3], 1), ([1, 2], [2, 3, 4], 2)],
)
def test_an_overlap_goes_to_the_inner_or_else_the_later_segment(tmp_path, first, second, winner):
    slices, grid = scan(tmp_path / "ct", range(0, 12, 2))
    path = foreign(tmp_path / "a.dcm", slices, np.stack([block(first), block(second)], -1), numbers=(1, 2))
    expected = block(first) + 2 * block(second)
    with notes() as said:
        np.testing.assert_array_equal(
            read_labels(path, grid).array, np.where(expected == 3, winner, expected)
        )
    assert f"part {3 - winner} 72" in said[0]


@pytest.mark.parametrize("marked", [[2, 6, 10], [2, 3, 11], [5], [2, 4, 6]])
@pytest.mark.parametrize("thickness", [0.5, 1, 0.3])
def test_sparse_slices_with_no_stated_step_stay_one_slice_thick(tmp_path, marked, thickness):
    slices, grid = scan(tmp_path / "ct", np.arange(12) / 2, SliceThickness=thickness)
    path = foreign(tmp_path / "a.dcm", slices, array := block(marked, 12), stated=False)
    np.testing.assert_array_equal(read_labels(path, grid).array, array)
    if thickness == 0.5:
        assert read_labels(path).grid.spacing[0] == pytest.approx(0.5)


@pytest.mark.parametrize("stated", [True, False])
def test_thick_slices_fill_the_thin_slices_of_another_series(tmp_path, stated):
    thick, _ = scan(tmp_path / "thick", [1, 4, 7, 10], SliceThickness=3)
    _, thin = scan(tmp_path / "thin", range(12), SeriesNumber=5)
    path = foreign(tmp_path / "a.dcm", thick, block([1, 2], 4), stated=stated)
    np.testing.assert_array_equal(read_labels(path, thin).array, block(np.s_[3:9], 12))


@pytest.mark.parametrize("stated", [-2, 1, 0, 1.95, 20])
def test_the_measured_step_is_written_and_a_wrong_one_is_seen_through(tmp_path, stated):
    _, grid = scan(tmp_path / "ct", range(0, 12, 2), SpacingBetweenSlices=stated)
    write_labels(path := tmp_path / "a.dcm", LabelMap(array := block([1, 2, 3]), grid))
    written = pydicom.dcmread(path)
    measures = written.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert measures.SpacingBetweenSlices == 2
    measures.SpacingBetweenSlices = stated  # As release 0.1.1 wrote it.
    written.save_as(path)
    np.testing.assert_array_equal(read_labels(path, grid).array, array)
    assert read_labels(path).grid.matches(grid.crop(np.s_[1:4, :, :]))


@pytest.mark.parametrize("heights", [range(0, 14, 2), [0, 2, 4, 8, 10, 12, 14], [0, 1, 2, 3, 6, 9, 12]])
@pytest.mark.parametrize("slope", [0, 0.33])
def test_tilted_and_uneven_slices_are_read_back(tmp_path, heights, slope):
    _, grid = scan(tmp_path / "ct", heights, slope)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    levels = points[..., 2]
    between = (levels > (heights[0] + heights[1]) / 2) & (levels < (heights[-2] + heights[-1]) / 2)
    array = between & (np.abs(points[..., :2] - (3, 6.5)) < 2).all(axis=-1)
    write_labels(path := tmp_path / "a.dcm", LabelMap(array, grid))
    np.testing.assert_array_equal(read_labels(path, grid).array, array)
    alone = read_labels(path)
    assert alone.counts[1] * alone.grid.voxel_volume == pytest.approx(array.sum() * grid.voxel_volume)


def test_another_frame_of_reference_is_refused_both_ways(tmp_path):
    slices, grid = scan(tmp_path / "a", range(0, 12, 2))
    _, other = scan(tmp_path / "b", range(0, 12, 2), FrameOfReferenceUID="1.9")
    with pytest.raises(InputError, match="frame of reference"):
        read_labels(foreign(tmp_path / "a.dcm", slices, block([2])), other)
    with pytest.raises(InputError, match="frame of reference"):
        write_labels(tmp_path / "b.dcm", LabelMap(block([2]), grid), source=tmp_path / "b")


@pytest.mark.parametrize("step", [3, -3])
def test_a_spect_source(tmp_path, step):
    save_dicom(tmp_path / "nm", [spect(np.ones((6, 9, 12), np.uint16), step)])
    write_labels(tmp_path / "a.dcm", labels := labelled(read_volume(tmp_path / "nm").grid))
    np.testing.assert_array_equal(read_labels(tmp_path / "a.dcm", labels.grid).array > 0, labels.array > 0)


def test_each_slice_is_referred_to_under_its_own_series(tmp_path):
    slices = [dicom_slice((0, 0, z), SeriesInstanceUID=f"1.7.{z}") for z in range(6)]
    save_dicom(tmp_path / "ct", slices)
    write_labels(tmp_path / "a.dcm", labelled(read_volume(tmp_path / "ct").grid))
    listed = pydicom.dcmread(tmp_path / "a.dcm").ReferencedSeriesSequence
    assert {
        each.SeriesInstanceUID: each.ReferencedInstanceSequence[0].ReferencedSOPInstanceUID for each in listed
    } == {each.SeriesInstanceUID: each.SOPInstanceUID for each in slices}


@pytest.mark.parametrize("name", ["liver_1frame.dcm", "liver_expb_1frame.dcm"])
def test_a_seg_from_dcmqi(name):
    path = Path(pydicom.__file__).parent / "data/test_files" / name
    labels = read_labels(path)
    np.testing.assert_array_equal(labels.array[0], pydicom.dcmread(path).pixel_array)
    assert labels.names == {1: "Liver"}
    with pytest.raises(InputError, match="is a DICOM SEG"):
        read_volume(path)


def test_a_label_map_takes_its_colours_from_its_palette(tmp_path):
    slices, grid = scan(tmp_path / "ct", range(0, 12, 2))
    palette = highdicom.PaletteColorLUTTransformation.from_colors(
        ["black", "#c81e28"], palette_color_lut_uid="1.8"
    )
    path = foreign(
        tmp_path / "a.dcm", slices, block([2]), "LABELMAP", palette_color_lut_transformation=palette
    )
    labels = read_labels(path, grid)
    np.testing.assert_array_equal(labels.array, block([2]))
    assert labels.colours == {1: (200, 30, 40)}
