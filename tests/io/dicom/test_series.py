import shutil
import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from tests.io.made_files import (
    assert_in_place,
    dicom_slice,
    dicom_stack,
    enhanced,
    notes,
    oblique_grid,
    pixel_positions,
    ramp,
    sample,
    save_dicom,
    spect,
)
from volseg.errors import InputError, TooLargeError
from volseg.io.atomic import output_group
from volseg.io.volumes import read_volume, value_count, write_volume

SAGITTAL, CORONAL = (0, 1, 0, 0, 0, -1), (1, 0, 0, 0, 0, -1)
HEIGHTS = np.arange(8) * 2.0


def brighter(points):
    return ramp(points) + 500


@pytest.mark.parametrize("step", [2.5, -2.5])
@pytest.mark.parametrize("orientation", [SAGITTAL, CORONAL, oblique_grid().direction.T.ravel()[:6]])
def test_slices_land_where_their_headers_say_in_any_order(tmp_path, orientation, step):
    normal = np.cross(orientation[:3], orientation[3:])
    slices = [dicom_slice(5 + n * step * normal, orientation, InstanceNumber=n % 3) for n in range(5)]
    save_dicom(tmp_path, slices)
    with notes() as said:
        volume = read_volume(tmp_path)
    assert (volume.array.shape, volume.array.dtype, said) == ((5, 12, 16), np.int16, [])
    assert value_count(tmp_path) == volume.array.size
    assert_in_place(volume, slices)


@pytest.mark.parametrize("zipped", [False, True])
def test_nested_folders_with_stray_files_and_copies(tmp_path, zipped):
    study, slices = tmp_path / "étude 1", dicom_stack(HEIGHTS)
    paths = save_dicom(study / "a" / "b", slices[:4]) + save_dicom(study / "c", slices[4:])
    shutil.copy(paths[2], study / "copy.dcm")
    save_dicom(study, [dicom_slice((-4, -5, 2), InstanceNumber=99)], "exported again ")
    (study / "README.txt").write_text("Patient CD")
    (study / "._IM1").write_bytes(paths[0].read_bytes()[:300])
    report = dicom_slice((0, 0, 0), SOPClassUID=uid.RTStructureSetStorage)
    del report.PixelData
    save_dicom(study, [report], "RS")
    with notes() as said:
        volume = read_volume(shutil.make_archive(study, "zip", study) if zipped else study)
    assert volume.array.shape == (8, 12, 16)
    assert_in_place(volume, slices)
    assert "2 duplicate" in said[0]


@pytest.mark.parametrize("degrees", [-18.5, 3, 30])
def test_a_ball_scanned_with_a_tilted_gantry_stays_a_ball(tmp_path, degrees):
    def ball(points):
        return 1000 * np.clip(10.5 - np.linalg.norm(points - (12, 14, 20), axis=-1), 0, 1)

    tilted = (1, 0, 0, 0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees)))
    save_dicom(tmp_path, [dicom_slice((0, 0, z), tilted, (40, 48), ball) for z in range(-4, 42)])
    with notes() as said:
        volume = read_volume(tmp_path)
    points, weights = volume.grid.to_world(np.argwhere(volume.array)), volume.array[volume.array != 0]
    np.testing.assert_allclose(np.average(points, 0, weights), (12, 14, 20), atol=0.02)
    np.testing.assert_allclose(np.cov(points.T, aweights=weights), np.eye(3) * 10**2 / 5, atol=0.2)
    np.testing.assert_allclose(volume.grid.direction.T @ volume.grid.direction, np.eye(3), atol=1e-6)
    assert f"tilt of {abs(degrees):.1f} degrees" in said[0]


@pytest.mark.parametrize(
    "heights",
    [[0, 2, 4, 8, 10, 12], [0, 1.25, 2.5, 7.5, 12.5], [0, 4, 8, 9.08, 16.08], [*np.arange(13) / 4, 6, 9]],
)
@pytest.mark.parametrize("slope", [0, 0.33])
def test_uneven_slices_keep_their_positions(tmp_path, heights, slope):
    slices = [dicom_slice((-4, slope * z, z)) for z in heights]
    paths = save_dicom(tmp_path, slices)
    with notes() as said:
        assert_in_place(read_volume(tmp_path), slices, tolerance=1.5, margin=3)
    widest = np.diff(heights).argmax()
    assert f"between {paths[widest].name} and {paths[widest + 1].name}" in said[-1]
    assert f"to {np.diff(heights).max():.3g} mm" in said[-1]


def test_rounded_positions_are_not_resampled(tmp_path):
    slices = dicom_stack((np.arange(12) * 0.625).round(2))
    save_dicom(tmp_path, slices)
    with notes() as said:
        np.testing.assert_array_equal(read_volume(tmp_path).array, [each.pixel_array for each in slices])
    assert not said


def test_blocks_far_apart_are_not_joined_by_invented_slices(tmp_path):
    save_dicom(tmp_path, dicom_stack([*HEIGHTS, *HEIGHTS + 200]))
    with pytest.raises(InputError, match=r"from 200\.0 to 214\.0 mm"):
        read_volume(tmp_path)


def test_several_series_are_listed_and_chosen(tmp_path):
    first = dicom_stack([0, 3], SeriesNumber=1, SeriesDescription="Plain")
    second = dicom_stack(HEIGHTS, SeriesNumber=7, SeriesDescription="Venous", field=brighter)
    save_dicom(tmp_path, first + second)
    with pytest.raises(
        InputError, match=r"(?s)--series.*Plain.*7:  CT  Venous  16 x 12 x 8  of 0.5 x 0.8 x 2 mm"
    ):
        read_volume(tmp_path)
    for choice in (7, "7", "venous", "1.2.3.7"):
        assert_in_place(read_volume(tmp_path, series=choice), second)
    with pytest.raises(InputError, match="no series 5"):
        read_volume(tmp_path, series=5)


@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "EchoTime", "TriggerTime", "InstanceNumber"])
@pytest.mark.parametrize("heights", [HEIGHTS, HEIGHTS[2:6], HEIGHTS + 0.7])
def test_volumes_that_share_a_series_are_never_mixed(tmp_path, keyword, heights):
    first, second = dicom_stack(HEIGHTS, **{keyword: 1}), dicom_stack(heights, field=brighter, **{keyword: 2})
    if keyword == "InstanceNumber":
        for number, each in enumerate(first + second):
            each.InstanceNumber = number
    save_dicom(tmp_path, first + second)
    with pytest.raises(InputError, match=r"--series 2\.1"):
        read_volume(tmp_path)
    assert_in_place(read_volume(tmp_path, series="2.1"), first)
    assert_in_place(read_volume(tmp_path, series="2.2"), second)


def test_different_images_at_one_position_are_refused(tmp_path):
    save_dicom(tmp_path, [*dicom_stack(HEIGHTS), *dicom_stack([4], field=brighter)])
    with pytest.raises(InputError, match="different images at one position"):
        read_volume(tmp_path)


def test_an_acquisition_number_that_counts_along_the_scan_splits_nothing(tmp_path):
    slices = [dicom_slice((0, 0, z), AcquisitionNumber=z // 6) for z in (0, 2, 4, 6, 8, 12, 14)]
    save_dicom(tmp_path, slices)
    assert_in_place(read_volume(tmp_path), slices)


@pytest.mark.parametrize(
    "odd",
    [
        dicom_slice((0, 0, 90), CORONAL),
        dicom_slice((0, 0, 5), shape=(20, 20)),
        dicom_slice((0, 0, 5), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
        dicom_slice((-4, -5, 150)),
        dicom_slice((0, 0, 0), SeriesNumber=999, ImagePositionPatient=None),
    ],
)
def test_localizers_are_left_out_by_name(tmp_path, odd):
    save_dicom(tmp_path, slices := dicom_stack(HEIGHTS))
    save_dicom(tmp_path, [odd], "scout")
    with notes() as said:
        volume = read_volume(tmp_path)
    assert volume.array.shape == (8, 12, 16)
    assert_in_place(volume, slices)
    assert "scout0" in said[0]


def test_each_slice_has_its_own_rescale(tmp_path):
    slices = [
        dicom_slice((0, 0, n), RescaleSlope=slope, RescaleIntercept=-1024 * n)
        for n, slope in enumerate([1, 0.0045, 40])
    ]
    save_dicom(tmp_path, slices)
    assert_in_place(read_volume(tmp_path), slices)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.RLELossless,
        uid.JPEGLSLossless,
    ],
)
def test_transfer_syntaxes_give_the_same_values(tmp_path, syntax, dtype):
    stored = np.random.default_rng(0).integers(-2048, 2048, (2, 32, 32)) % (
        4096 if dtype == np.uint16 else 2**16
    )
    stored = stored.astype(dtype)
    for number, pixels in enumerate(stored):
        each = dicom_slice((0, 0, number), pixels=pixels, RescaleIntercept=-1024, BitsStored=12, HighBit=11)
        each.PhotometricInterpretation = "MONOCHROME1"
        if syntax.is_compressed:
            each.compress(syntax)
        each.file_meta.TransferSyntaxUID = syntax
        if not syntax.is_little_endian:
            each.PixelData = pixels.byteswap().tobytes()
        each.save_as(tmp_path / f"{number}.img", enforce_file_format=True)
    volume = read_volume(tmp_path)
    assert volume.array.dtype == np.int16
    np.testing.assert_array_equal(volume.array, stored.astype(int) - 1024)


def test_bits_above_those_stored_are_ignored(tmp_path):
    pixels = np.array([[0x7005, 0x0FFF]], np.int16)
    (path,) = save_dicom(tmp_path, [dicom_slice((0, 0, 0), pixels=pixels, BitsStored=12, HighBit=11)])
    assert read_volume(path).array.tolist() == [[[5, -1]]]


@pytest.mark.parametrize("compressed", [False, True])
def test_colour_slices_become_channels(tmp_path, compressed):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    for each in (slices := dicom_stack([0, 1])):
        each.set_pixel_data(pixels, "RGB", 8)
        if compressed:
            each.compress(uid.RLELossless)
    save_dicom(tmp_path, slices)
    np.testing.assert_array_equal(read_volume(tmp_path).array, [pixels, pixels])


def test_files_without_a_preamble(tmp_path):
    for number, each in enumerate(slices := dicom_stack(HEIGHTS)):
        bare = pydicom.Dataset(each)
        bare.save_as(tmp_path / str(number), implicit_vr=True)
    assert b"DICM" not in (tmp_path / "0").read_bytes()
    assert_in_place(read_volume(tmp_path), slices)


@pytest.mark.parametrize("compressed", [False, True])
def test_multiframe_files_get_the_same_checks_for_each_frame(tmp_path, compressed):
    wanted = [dicom_slice((0, 0, z), RescaleSlope=1 + z / 8, EchoTime=5) for z in (4, 0, 10, 2, 8)]
    other = [dicom_slice((0, 0, z), field=brighter, EchoTime=9) for z in (4, 0, 10, 2, 8)]
    dataset = enhanced([dicom_slice((0, 0, 3), SAGITTAL), *other, *wanted])
    if compressed:
        dataset.compress(uid.RLELossless)
    (path,) = save_dicom(tmp_path, [dataset])
    with pytest.raises(InputError, match="echo time 9"):
        read_volume(path)
    assert_in_place(read_volume(path, series="2.1"), wanted)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"ImagePositionPatient": None}, "no geometry"),
        ({"ImageOrientationPatient": [1, 0, 0, 0.3, 0.954, 0]}, "not perpendicular"),
        ({"PixelSpacing": [0.9, 0.5]}, "pixel spacing"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
        ({"ImagePositionPatient": [9000, 0, 6]}, "far to the side"),
        ({"BitsAllocated": 8}, "damaged"),
    ],
)
def test_a_slice_that_cannot_be_placed_is_refused_by_name(tmp_path, fault, cause):
    slices = dicom_stack(HEIGHTS)
    slices[3].update(fault)
    paths = save_dicom(tmp_path, slices)
    with pytest.raises(InputError, match=f"{paths[3].name} .*{cause}"):
        read_volume(tmp_path)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_slice_is_refused_by_name_wherever_it_ends(tmp_path, compressed):
    slices = dicom_stack(HEIGHTS[:3])
    if compressed:
        slices[2].compress(uid.RLELossless)
    last = save_dicom(tmp_path, slices)[2]
    whole = last.read_bytes()
    for length in [0, 50, *range(132, len(whole), 13)]:
        last.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{last.name} is truncated"):
            read_volume(tmp_path)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless])
def test_compressed_pixels_of_zeros_are_refused(tmp_path, syntax):
    (each := dicom_slice((0, 0, 0))).compress(syntax)
    each.PixelData = pydicom.encaps.encapsulate([bytes(200)])
    with pytest.raises(InputError, match="IM0 is truncated"):
        read_volume(*save_dicom(tmp_path, [each]))


def test_damage_in_another_series_does_not_matter(tmp_path):
    save_dicom(tmp_path, slices := dicom_stack(HEIGHTS))
    other = save_dicom(tmp_path, dicom_stack([0, 1, 2], SeriesNumber=5), "other")[0]
    other.write_bytes(other.read_bytes()[:-100])
    assert_in_place(read_volume(tmp_path, series=2), slices)


def test_images_without_geometry_are_stacked_only_on_request(tmp_path):
    slices = [dicom_slice((0, 0, n), ImagePositionPatient=None, InstanceNumber=n) for n in range(4)]
    save_dicom(tmp_path, slices)
    with pytest.raises(InputError, match="--spacing"):
        read_volume(tmp_path)
    np.testing.assert_array_equal(
        read_volume(tmp_path, spacing=2).array, [each.pixel_array for each in slices]
    )


def test_an_archive_that_expands_without_bound_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "study.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("IM1", bytes(1000))
        archive.filelist[0].file_size = 10**12
    with pytest.raises(TooLargeError, match="expands"):
        read_volume(tmp_path / "study.zip")


def test_a_folder_with_only_an_archive_says_to_unpack_it(tmp_path):
    (tmp_path / "study.tar.gz").write_bytes(b"packed")
    with pytest.raises(InputError, match=r"Unpack study\.tar\.gz"):
        read_volume(tmp_path)


def test_no_slice_is_written_over(tmp_path):
    path = save_dicom(tmp_path, dicom_stack(HEIGHTS))[0].rename(tmp_path / "slice.nii")
    with pytest.raises(InputError, match="is an input"), output_group():
        write_volume(path, read_volume(tmp_path))


@pytest.mark.parametrize(
    ("folder", "mean_error"),
    [("plain_ct", 0.01), ("jpeg2000_ct", 0.01), ("gantry_tilt", 1.5), ("tilt_uneven_spacing", 4)],
)
def test_real_slices_come_back_from_their_positions(shared, folder, mean_error):
    path = shared / "data/medical/formats" / f"dicom_{folder}"
    volume = read_volume(path)
    for each in map(pydicom.dcmread, path.iterdir()):
        where = pixel_positions(
            each.ImagePositionPatient,
            each.ImageOrientationPatient,
            (each.Rows, each.Columns),
            each.PixelSpacing,
        )
        expected = each.pixel_array * float(each.RescaleSlope) + float(each.RescaleIntercept)
        assert np.abs(sample(volume, where[::5, ::5]) - expected[::5, ::5]).mean() < mean_error


def test_real_series_and_multiframe_files(shared):
    folder = shared / "data/medical/formats"
    pet = map(pydicom.dcmread, (folder / "dicom_several_series").glob("*PET_0*"))
    assert_in_place(read_volume(folder / "dicom_several_series", series="PT"), pet)
    field_map = pydicom.dcmread(folder / "dicom_enhanced/IM_0027_fMAP.dcm")
    magnitude = read_volume(folder / "dicom_enhanced", series="801.2")
    np.testing.assert_allclose(magnitude.array, field_map.pixel_array[:32] * 1.27985347985, rtol=1e-6)
    plain, packed = (read_volume(path, spacing=1) for path in sorted(folder.glob("dicom_enhanced/emri*")))
    np.testing.assert_array_equal(plain.array, packed.array)


def test_real_jpeg_syntaxes_decode_once_the_mosaic_flag_is_gone(shared, tmp_path):
    for path in (shared / "data/medical/formats/dicom_single_syntaxes").iterdir():
        with pytest.raises(InputError, match="mosaic"):
            read_volume(path)
        dataset = pydicom.dcmread(path)
        dataset.ImageType = ["ORIGINAL", "PRIMARY"]
        dataset.save_as(tmp_path / path.name)
        expected = sitk.GetArrayFromImage(sitk.ReadImage(path))
        np.testing.assert_array_equal(read_volume(tmp_path / path.name).array, expected)


@pytest.mark.parametrize("step", [3, -3])
def test_a_gated_spect_is_placed_by_its_detector_and_signed_step(tmp_path, step):
    pixels = np.arange(6, dtype=np.uint16).repeat(20).reshape(6, 4, 5)
    save_dicom(tmp_path, [spect(pixels, step, SliceVector=[1, 2, 3] * 2, TimeSlotVector=[1] * 3 + [2] * 3)])
    with pytest.raises(InputError, match="time slot 2"):
        read_volume(tmp_path)
    points = [(10, 20, 30 + step * number) for number in range(3)]
    np.testing.assert_allclose(sample(read_volume(tmp_path, series="2.2"), points), [3, 4, 5], atol=1e-6)


def test_spect_projections_are_not_taken_for_slices(tmp_path):
    save_dicom(tmp_path, [spect(np.ones((6, 4, 5), np.uint16), 3, ImageType=["ORIGINAL", "PRIMARY", "TOMO"])])
    with pytest.raises(InputError, match="no geometry"):
        read_volume(tmp_path)


@pytest.mark.parametrize("offsets", [[0, -2, -4], [50, 48, 46]])
def test_a_dose_grid_is_scaled_and_yields_to_its_scan(tmp_path, offsets):
    pixels = np.arange(3, dtype=np.uint16).repeat(20).reshape(3, 4, 5)
    dose = dicom_slice((1, 2, 50), pixels=pixels, Modality="RTDOSE", SeriesNumber=9)
    dose.update({"GridFrameOffsetVector": offsets, "DoseGridScaling": 0.25})
    save_dicom(tmp_path, [dose, *(slices := dicom_stack(HEIGHTS))])
    assert_in_place(read_volume(tmp_path), slices)
    got = sample(read_volume(tmp_path, series="RTDOSE"), [(1, 2, 50), (1, 2, 48), (1, 2, 46)])
    np.testing.assert_allclose(got, [0, 0.25, 0.5], atol=1e-6)


@pytest.mark.parametrize("others", [[], ["FrameOfReferenceUID", "StudyInstanceUID"]])
def test_slices_with_uids_of_their_own_are_one_scan(tmp_path, others):
    first, second = dicom_stack(HEIGHTS), dicom_stack(HEIGHTS + 16, SeriesNumber=3, field=brighter)
    for each in first + second:
        each.update({keyword: uid.generate_uid() for keyword in ("SeriesInstanceUID", *others)})
    paths = save_dicom(tmp_path, first + second)
    volume = read_volume(tmp_path, series=2)
    assert volume.array.shape == (8, 12, 16)
    assert_in_place(volume, first)
    paths[0].write_bytes(paths[0].read_bytes().partition(b"\xe0\x7f\x10\0")[0])
    with pytest.raises(InputError, match=f"{paths[0].name} is truncated"):
        read_volume(tmp_path, series=2)
