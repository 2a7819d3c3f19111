"""Units, voxel sizes and calibrations that a file states are honoured."""

import bz2
import gzip
import os
import sys
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from tests.io.made_files import notes, one_handed
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.inputs import itk_path
from volseg.io.labels import read_labels, write_labels
from volseg.io.seeds import read_seeds
from volseg.io.volumes import read_volume, value_count, write_volume
from volseg.volume import LabelMap

VOXELS = np.random.default_rng(0).integers(0, 4000, (6, 9, 12)).astype("<u2")
RAW = VOXELS.tobytes()
NRRD = "NRRD0005\ntype: ushort\ndimension: 3\nsizes: 12 9 6\nendian: little\n"
META = "NDims = 3\nDimSize = 12 9 6\nElementType = MET_USHORT\n"
AXES = "space directions: (2,0,0) (0, 3, 0) (0,0,4)\n"


def saved(path, header, data=RAW):
    path.write_bytes(header.encode() + data)
    return path


@pytest.mark.parametrize(
    ("lines", "corner"),
    [
        (f'space: LPS\n{AXES}space units: "µm" "um" "microns"\nspace origin: (8,0,0)', (0.01, 0.003, 0.004)),
        (f'space: right-anterior-superior\n{AXES}space units: "m" "cm" "mm"', (-2000, -30, 4)),
        (f"space: left-anterior-superior\n{AXES}", (2, -3, 4)),
        (f'space dimension: 3\n{AXES}space units: "nm" "nm" "nm"', (2e-6, 3e-6, 4e-6)),
        ('spacings: 2 3 4\nunits: "cm" "cm" "inches"', (20, 30, 101.6)),
        ("axis mins: 0 0 0\naxis maxs: 24 24 24\ncenters: cell node cell", (2, 3, 4)),
    ],
)
def test_nrrd_units(tmp_path, lines, corner):
    volume = read_volume(saved(tmp_path / "a.nrrd", f"{NRRD}{lines.strip()}\nencoding: raw\n\n"))
    assert volume.grid.to_world((1, 1, 1)) == pytest.approx(corner)
    assert volume.source.measured and volume.grid.is_oriented == lines.startswith("space:")


def test_seeds_from_a_program_that_ignores_units_land_on_their_voxels(tmp_path):
    scan = saved(
        tmp_path / "a.nrrd", f'{NRRD}space: LPS\n{AXES}space units: "um" "um" "um"\nencoding: raw\n\n'
    )
    sitk.WriteImage(Grid.regular(VOXELS.shape, (4, 3, 2)).to_sitk(one_handed())[1:], tmp_path / "seeds.nii")
    np.testing.assert_array_equal(read_seeds(tmp_path / "seeds.nii", read_volume(scan)), one_handed())


@pytest.mark.parametrize(
    ("name", "lines", "data"),
    [
        ("a.nrrd", "encoding: bzip2\n", bz2.compress(RAW)),
        ("a.nrrd", "encoding: gz\nline skip: 1\nbyte skip: 3\n", b"a line\n" + gzip.compress(b"abc" + RAW)),
        ("a.nrrd", "encoding: raw\nbyteskip: -1\n", b"other things" + RAW),
        ("a.nrrd", "encoding: hex\n", RAW.hex("\n", 35).encode()),
        ("a.nrrd", "encoding: ASCII\n", " ".join(map(str, VOXELS.flat)).encode()),
        ("a.nhdr", "encoding: raw\ndata file: s%02d.raw 0 5 1", b""),
        ("a.nhdr", "encoding: raw\ndata file: LIST" + "".join(f"\ns0{z}.raw" for z in range(6)), b""),
        ("a.mhd", "ElementDataFile = s%02d.raw 0 5 1", b""),
        ("a.mhd", "ElementDataFile = LIST 2D" + "".join(f"\ns0{z}.raw" for z in range(6)), b""),
        ("a.mha", "ElementByteOrderMSB = True\nElementDataFile = LOCAL", VOXELS.byteswap().tobytes()),
        ("a.mha", "HeaderSize = -1\nElementDataFile = LOCAL", b"other things" + RAW),
    ],
    ids=lambda value: value[:28] if isinstance(value, str) else "",
)
def test_each_way_to_store_voxels(tmp_path, name, lines, data):
    for z, plane in enumerate(VOXELS):
        plane.tofile(tmp_path / f"s0{z}.raw")
    path = saved(tmp_path / name, f"{META if '.m' in name else NRRD}{lines}\n", data)
    np.testing.assert_array_equal(read_volume(path), VOXELS)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".mhd"])
def test_compressed_files_larger_than_a_piece(tmp_path, suffix):
    array = np.random.default_rng(0).integers(0, 999, (30, 200, 200), np.int16)
    array[10:] = 0
    sitk.WriteImage(sitk.GetImageFromArray(array), tmp_path / f"a{suffix}", useCompression=True)
    np.testing.assert_array_equal(read_volume(tmp_path / f"a{suffix}"), array)


def test_an_nrrd_with_its_channels_last_or_a_slice_in_space(tmp_path):
    pair = np.stack([VOXELS, VOXELS + 1])
    nrrd.write(str(tmp_path / "a.nrrd"), pair.T, {"kinds": [*["domain"] * 3, "vector"]})
    np.testing.assert_array_equal(read_volume(tmp_path / "a.nrrd"), np.moveaxis(pair, 0, 3))
    header = {"space": "LPS", "space directions": [[2, 0, 0], [0, 0, 3]], "space origin": [1, 2, 3]}
    nrrd.write(str(tmp_path / "b.nrrd"), VOXELS[0].T, header)
    assert read_volume(tmp_path / "b.nrrd").grid.to_world((0, 1, 1)).tolist() == [3, 2, 6]


def test_metaimage_units_and_calibration(tmp_path):
    lines = """ElementSize = 2 3 4\nPosition = 8 0 0\nDistanceUnits = um
ElementToIntensityFunctionSlope = 0.5
ElementToIntensityFunctionOffset = -1000\nElementDataFile = LOCAL\n"""
    volume = read_volume(saved(tmp_path / "a.mha", META + lines))
    assert volume.grid.to_world((1, 1, 1)) == pytest.approx((0.01, 0.003, 0.004))
    np.testing.assert_array_equal(volume, VOXELS / 2 - 1000)


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        (
            {"imagej": True, "metadata": {"unit": "nm", "yunit": "mm", "zunit": "\\u00B5m", "spacing": 5}},
            (5e-3, 0.25, 5e-7),
        ),
        ({"imagej": True, "metadata": {"unit": "inch"}}, (25.4, 6.35, 12.7)),
        (
            {
                "ome": True,
                "metadata": {
                    "PhysicalSizeX": 2,
                    "PhysicalSizeY": 3,
                    "PhysicalSizeYUnit": "nm",
                    "PhysicalSizeZ": 4,
                },
            },
            (4e-3, 3e-6, 2e-3),
        ),
    ],
)
def test_tiff_voxel_sizes(tmp_path, options, spacing):
    options["metadata"]["axes"] = "ZYX"
    tifffile.imwrite(tmp_path / "a.tif", VOXELS, resolution=(2, 4), **options)
    with notes() as said:
        assert read_volume(tmp_path / "a.tif").grid.spacing == pytest.approx(spacing)
    assert not said


@pytest.mark.parametrize(
    ("dots", "unit", "step"), [(2000, "centimeter", 0.005), (300, "inch", 1), (118, "centimeter", 1)]
)
def test_a_tiff_resolution_counts_if_no_printer_has_it(tmp_path, dots, unit, step):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS, resolution=(dots, dots), resolutionunit=unit)
    volume = read_volume(tmp_path / "a.tif")
    assert volume.grid.spacing == pytest.approx([step] * 3) and not volume.source.measured


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ({"cf": 0, "c0": -32768, "c1": 1}, VOXELS - 2000.0),
        ({"cf": 1, "c0": 1, "c1": 2, "c2": 0.5}, 1 + 2 * (VOXELS + 30768.0) + (VOXELS + 30768.0) ** 2 / 2),
    ],
)
def test_imagej_calibrations(tmp_path, fields, values):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS + 30768, imagej=True, metadata={"axes": "ZYX", **fields})
    array = read_volume(tmp_path / "a.tif").array
    np.testing.assert_allclose(array, values, rtol=1e-6)
    assert array.dtype == (np.float32 if fields["cf"] else np.int16)


@pytest.mark.parametrize("how", ["plain", "origin", "matrix"])
def test_analyze_is_placed_and_scaled_as_in_nibabel_and_outputs_overlay_it(tmp_path, how):
    scan, output = tmp_path / "a.hdr", tmp_path / "labels.nii"
    affine = nibabel.affines.from_matvec(np.diag([2, 3, 4]), (-5, 6, 7))
    image = nibabel.Spm2AnalyzeImage(VOXELS.T / 7, affine if how == "matrix" else None, dtype=np.int16)
    image.header.set_zooms((2, 3, 4))
    image.header["origin"][:3] = (3, 2, 4) if how == "origin" else 0
    image.to_filename(scan)
    volume = read_volume(scan)
    np.testing.assert_allclose(volume, VOXELS / 7, atol=0.02)
    assert volume.grid.is_oriented == (how == "matrix")
    write_labels(output, LabelMap(one_handed(), volume.grid))
    np.testing.assert_allclose(nibabel.load(output).affine, nibabel.load(scan).affine)
    assert Grid.from_sitk(sitk.ReadImage(output)).matches(Grid.from_sitk(sitk.ReadImage(scan)))
    np.testing.assert_array_equal(read_labels(output, volume.grid), one_handed())


def test_analyze_units(tmp_path):
    image = nibabel.AnalyzeImage(VOXELS.T.astype(np.int16), np.diag([-2, 3, 4, 1]))
    image.header["vox_units"] = b"um"
    image.to_filename(tmp_path / "a.img")
    assert read_volume(tmp_path / "a.img").grid.spacing == pytest.approx([0.004, 0.003, 0.002])


@pytest.mark.parametrize("highest", [3, 12, 116])
def test_labels_that_a_scale_factor_has_moved_are_rounded(tmp_path, highest):
    labels = np.resize(np.arange(highest + 1).repeat(12), (20, 9, 12))
    nibabel.Nifti1Image(labels.T.astype(float), np.eye(4), dtype=np.uint8).to_filename(tmp_path / "a.nii")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.nii"), labels)


@pytest.mark.parametrize("scale", [0.04, 1, 900])
def test_probabilities_and_scans_are_not_rounded_to_labels(scale):
    with pytest.raises(InputError, match="whole numbers"):
        LabelMap.of(scale * np.random.default_rng(0).random((6, 9, 12)))


def test_a_micro_ct_folder_gives_its_logged_size_and_leaves_out_its_preview(tmp_path):
    for z, plane in enumerate(VOXELS):
        Image.fromarray(plane).save(tmp_path / f"rat_rec{40 + 2 * z:04}.png")
    Image.new("L", (40, 30)).save(tmp_path / "rat_rec_spr.bmp")
    (tmp_path / "rat_rec.log").write_text(
        "Camera Pixel Size (um)=9\n[Reconstruction]\nPixel Size (um)=17.5\n"
    )
    volume = read_volume(tmp_path)
    np.testing.assert_array_equal(volume, VOXELS)
    assert (
        volume.grid.spacing == pytest.approx([0.035, 0.0175, 0.0175]) and value_count(tmp_path) == VOXELS.size
    )


@pytest.mark.parametrize(
    "table",
    [
        "i,j,k,radius_mm\n20,16,4,3",
        "X (px);Y (px);Z (px);Diameter [µm]\n20;16;4;6000",
        "l_cm,p_cm,s_cm,radius\n1,0.8,2,0.3",
        "x (um),y (um),z (mm),radius (mm)\n10000,8000,20,3",
        "index,axis-0,axis-1,axis-2,radius_mm\n0,4.0,16.0,20.0,3",
    ],
)
def test_units_in_csv_headings(tmp_path, table):
    grid = Grid.regular((9, 40, 40), (5, 0.5, 0.5))
    positions = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    seeds = read_seeds(saved(tmp_path / "a.csv", table, b""), grid)
    np.testing.assert_array_equal(seeds, np.linalg.norm(positions - (10, 8, 20), axis=-1) <= 3)


@pytest.mark.parametrize("headings", ["x_mm,y_mm,z,radius", "i_mm,j_mm,k_mm,radius", "i,j,k,radius_ells"])
def test_unclear_units_in_csv_headings_are_refused(tmp_path, headings):
    with pytest.raises(InputError, match=r"mix voxels|no known unit"):
        read_seeds(saved(tmp_path / "a.csv", f"{headings}\n1,1,1,1", b""), Grid.regular((5, 5, 5)))


def test_what_is_only_unsupported_is_not_called_damaged(tmp_path):
    saved(tmp_path / "a.nrrd", f"{NRRD}encoding: zrl\n\n")
    nibabel.Nifti1Image(np.zeros((2,) * 6), np.eye(4)).to_filename(tmp_path / "a.nii")
    tifffile.imwrite(tmp_path / "a.tif", VOXELS, imagej=True, metadata={"cf": 12, "c0": 1})
    np.save(tmp_path / "a.npy", np.array([[None]]))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="which volseg does not read"):
            read_volume(path)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems have no such names.")
@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".mhd", ".nii.gz", ".tif"])
def test_names_that_are_not_utf_8(tmp_path, suffix):
    path = tmp_path / os.fsdecode(b"\xe9t\xe9/M\xfcller 5%" + suffix.encode())
    write_volume(path, VOXELS)
    np.testing.assert_array_equal(read_volume(path), VOXELS)
    with itk_path(path) as name:
        assert name.isascii() and Path(name).read_bytes() == path.read_bytes()


def test_a_write_protected_file_is_refused_and_a_replaced_one_keeps_its_mode(tmp_path):
    (path := tmp_path / "a.npy").write_text("earlier")
    path.chmod(0o440)
    with pytest.raises(InputError, match="write-protected"):
        write_volume(path, VOXELS)
    assert path.read_text() == "earlier"
    path.chmod(0o640)
    mode = path.stat().st_mode
    write_volume(path, VOXELS)
    assert path.stat().st_mode == mode and np.load(path).shape == VOXELS.shape


def test_a_narrow_volume_comes_back_from_npy(tmp_path):
    labels = LabelMap.of(one_handed()[..., :4])
    write_labels(tmp_path / "a.npy", labels)
    np.save(tmp_path / "b.npy", labels.array)
    assert (
        read_volume(tmp_path / "a.npy").array.shape
        == read_labels(tmp_path / "b.npy").array.shape
        == (6, 9, 4)
    )


def test_a_point_among_decimal_commas_may_mark_thousands(tmp_path):
    with pytest.raises(InputError, match="decimals or thousands"):
        read_seeds(saved(tmp_path / "a.csv", "i;j;k;radius_um\n1,5;1;1;1.500", b""), Grid.regular((5, 5, 5)))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".seg.nrrd", ".mha"])
def test_an_output_does_not_gain_a_position_that_its_input_lacked(tmp_path, suffix):
    np.save(tmp_path / "a.npy", VOXELS)
    grid = read_volume(tmp_path / "a.npy").grid
    write_labels(path := tmp_path / f"b{suffix}", LabelMap(one_handed(), grid, {1: "liver"}))
    labels = read_labels(path)
    assert (labels.source.placed, labels.source.measured, labels.names[1]) == (False, False, "liver")
    np.testing.assert_array_equal(read_labels(path, Grid.regular(grid.shape, 2, 99)), one_handed())


def test_labels_from_nibabel_fit_a_scan_in_microns(tmp_path):
    image = nibabel.Nifti1Image(VOXELS.T, np.diag([20, 20, 20, 1]))
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / "a.nii")
    nibabel.Nifti1Image(one_handed().T, image.affine).to_filename(tmp_path / "b.nii")
    np.testing.assert_array_equal(
        read_labels(tmp_path / "b.nii", read_volume(tmp_path / "a.nii").grid), one_handed()
    )
