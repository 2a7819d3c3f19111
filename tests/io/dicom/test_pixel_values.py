"""Pixel encodings and calibrations give the values that the file states."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import apply_color_lut, pack_bits

from tests.io.made_files import dicom_slice, enhanced, item, save_dicom
from volseg.errors import InputError
from volseg.io.volumes import read_volume

BUNDLED = Path(pydicom.__file__).parent / "data/test_files"
STORED = np.array([[-9, -2, -1, 0], [1, 2, 3, 30000]], np.int16)


def values_of(folder, *datasets):
    save_dicom(folder, datasets)
    return read_volume(folder).array


def mapping(first, last, unit="ms", **rule):
    (made,) = item(MeasurementUnitsCodeSequence=item(CodeValue=unit))
    made.add_new("RealWorldValueFirstValueMapped", "SS", first)
    made.add_new("RealWorldValueLastValueMapped", "SS", last)
    made.update({f"RealWorldValue{key}": value for key, value in rule.items()})
    return made


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    """MR_small_padded MR_small_bigendian MR_small_RLE SC_rgb_rle_16bit_2frame SC_rgb_rle_32bit
    SC_rgb_small_odd_big_endian SC_ybr_full_422_uncompressed ExplVR_BigEnd examples_palette rtdose rtdose_expb
    rtdose_rle rtdose_1frame""".split(),  # noqa: SIM905
)
def test_pydicoms_own_files_read_as_it_reads_them(name):
    dataset = pydicom.dcmread(path := BUNDLED / f"{name}.dcm", force=True)
    expected = dataset.pixel_array * float(dataset.get("DoseGridScaling", 1))
    if "palette" in name:
        expected = apply_color_lut(dataset.pixel_array, dataset)
    volume = read_volume(path, spacing=None if dataset.get("ImagePositionPatient") else 1)
    np.testing.assert_allclose(volume.array.reshape(expected.shape), expected, rtol=1e-6)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("bits", "kind", "entries"),
    [(16, "US", [5, 9, 70, 250]), (16, "OW", b"\5\0\x09\0\x46\0\xfa\0"), (8, "OW", b"\5\x09\x46\xfa")],
)
def test_a_modality_lookup_table(tmp_path, syntax, bits, kind, entries):
    (table,) = item()
    table.add_new("LUTDescriptor", "SS", [4, -2, bits])
    table.add_new("LUTData", kind, entries)
    looked_up = dicom_slice((0, 0, 0), pixels=STORED, ModalityLUTSequence=[table])
    looked_up.file_meta.TransferSyntaxUID = syntax
    got = values_of(tmp_path, looked_up, dicom_slice((0, 0, 1), pixels=STORED, RescaleSlope=2))
    assert got.tolist() == [[[5, 5, 9, 70], [250] * 4], (2.0 * STORED).tolist()]


@pytest.mark.parametrize(
    ("maps", "expected"),
    [
        ([mapping(-9, 30000, Slope=0.5, Intercept=3.0)], STORED / 2 + 3),
        ([mapping(-9, 9, Slope=2.0, Intercept=0.0), mapping(-9, 9, "s", Slope=9.0)], STORED * 2.0),
        ([mapping(-1, 1, LUTData=[0.5, 1.5, 4.0])], [[0.5, 0.5, 0.5, 1.5], [4, 4, 4, 4]]),
        ([mapping(-9, 0, Slope=1.0), mapping(1, 30000, Slope=3.0)], STORED * [[1.0], [3]]),
    ],
)
@pytest.mark.parametrize("multiframe", [False, True])
def test_real_world_value_maps(tmp_path, maps, expected, multiframe):
    dataset = holder = dicom_slice((0, 0, 0), pixels=STORED, Modality="MR", RescaleSlope=7)
    if multiframe:
        dataset = enhanced([dataset, dicom_slice((0, 0, 1), pixels=STORED)])
        dataset.Modality, holder = "MR", dataset.SharedFunctionalGroupsSequence[0]
    holder.RealWorldValueMappingSequence = maps
    np.testing.assert_array_equal(values_of(tmp_path, dataset)[0], expected)


def test_a_ct_keeps_its_hounsfield_units_beside_a_map(tmp_path):
    ct = dicom_slice((0, 0, 0), pixels=STORED, RescaleIntercept=-1024)
    ct.RealWorldValueMappingSequence = [mapping(0, 9, Slope=0.1)]
    np.testing.assert_array_equal(values_of(tmp_path, ct)[0], STORED - 1024)


@pytest.mark.parametrize("depth", [1, 8])
def test_frames_that_start_within_a_byte_or_a_swapped_word(tmp_path, depth):
    pixels = np.random.default_rng(0).integers(0, 2**depth, (4, 3, 5), np.uint8)
    dataset = enhanced([dicom_slice((0, 0, z), pixels=plane) for z, plane in enumerate(pixels)])
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = depth, depth, depth - 1
    packed = pack_bits(pixels) if depth == 1 else pixels.tobytes()
    dataset.add_new("PixelData", "OW", np.frombuffer(packed, "<u2").astype(">u2").tobytes())
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    np.testing.assert_array_equal(values_of(tmp_path, dataset), pixels)


@pytest.mark.parametrize("padding", [b"\7" * 20, bytes(4096)])
def test_padding_after_the_pixels(tmp_path, padding):
    pixels = (dataset := dicom_slice((0, 0, 0))).pixel_array
    dataset.PixelData += padding
    np.testing.assert_array_equal(values_of(tmp_path, dataset)[0], pixels)


def test_bits_stored_at_the_top_of_the_word(tmp_path):
    dataset = dicom_slice((0, 0, 0), pixels=np.array([[0x53, -16]], np.int16), BitsStored=12, HighBit=15)
    assert values_of(tmp_path, dataset).tolist() == [[[5, -1]]]


def test_floating_point_pixels_beside_a_stray_representation(tmp_path):
    dataset = dicom_slice((0, 0, 0), pixels=STORED, BitsAllocated=32)
    del dataset.PixelData
    dataset.FloatPixelData = (STORED / 4).astype("<f4").tobytes()
    np.testing.assert_array_equal(values_of(tmp_path, dataset)[0], STORED / 4)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("planar", [0, 1])
def test_compressed_colours(tmp_path, syntax, dtype, planar):
    pixels = (np.indices((32, 32, 3)).sum(axis=0) * (1, 2, 3) * (np.iinfo(dtype).max // 200)).astype(dtype)
    (dataset := dicom_slice((0, 0, 0))).set_pixel_data(pixels, "RGB", 8 * pixels.itemsize)
    dataset.compress(syntax)
    dataset.PlanarConfiguration = planar  # The stream itself tells the order.
    np.testing.assert_array_equal(values_of(tmp_path, dataset)[0], pixels)


def test_an_unsupported_encoding_is_not_called_damaged(tmp_path):
    packed, video = dicom_slice((0, 0, 0), BitsAllocated=12), dicom_slice((0, 0, 0))
    video.compress(uid.RLELossless)
    video.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    for dataset, cause in ((packed, "12-bit"), (video, "MPEG-4")):
        with pytest.raises(InputError, match=f"{cause}.*does not read"):
            values_of(tmp_path, dataset)
    with pytest.raises(InputError, match="the limit is 100,000"):
        values_of(tmp_path, dicom_slice((0, 0, 0), NumberOfFrames=200_000))


def test_compressed_slices_under_names_that_are_not_utf8(tmp_path, monkeypatch):
    try:
        (folder := tmp_path / os.fsdecode(b"M\xfcller")).mkdir()
    except (OSError, UnicodeError):
        pytest.skip("this file system takes UTF-8 names only")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    pixels = (dataset := dicom_slice((0, 0, 0))).pixel_array
    dataset.compress(uid.JPEGLSLossless)
    np.testing.assert_array_equal(values_of(folder / "ct", dataset)[0], pixels)


@pytest.mark.parametrize("shape", [(2, 4), (3, 5), (1, 300), (31, 17)])
def test_run_lengths_of_any_size(tmp_path, shape):
    pixels = np.random.default_rng(0).choice(STORED.ravel(), shape)
    (dataset := dicom_slice((0, 0, 0), pixels=pixels)).compress(uid.RLELossless)
    np.testing.assert_array_equal(values_of(tmp_path, dataset)[0], pixels)
