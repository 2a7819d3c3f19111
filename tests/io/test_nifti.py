import gzip
import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.io.made_files import notes, oblique_grid, one_handed, ramp
from volseg.errors import InputError, TooLargeError
from volseg.grid import Grid
from volseg.io.labels import read_labels, write_labels
from volseg.io.seeds import read_seeds
from volseg.io.volumes import read_volume, write_volume
from volseg.volume import LabelMap, Volume

HALF_TURN = np.diag([-1, -1, 1, 1])
AFFINE = HALF_TURN @ oblique_grid().world_from_index[:, [2, 1, 0, 3]]
MIRRORED = np.diag([-1, 1, 1, 1]) @ AFFINE
VOXELS = np.arange(12 * 9 * 6, dtype=np.int16).reshape(12, 9, 6)


def nibabel_grid(path):
    image = nibabel.load(path)
    return Grid((*image.shape, 1)[2::-1], HALF_TURN @ image.affine[:, [2, 1, 0, 3]])


def itk_grid(path):
    return Grid.from_sitk(sitk.ReadImage(path))


def save(path, sform=(AFFINE, 1), qform=(AFFINE, 1), voxels=VOXELS, kind=nibabel.Nifti1Image, unit="mm"):
    image = kind(voxels, None)
    image.header.set_qform(*qform)
    image.header.set_sform(*sform)
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("sform", [(AFFINE, 0), (AFFINE, 1), (MIRRORED, 1), (MIRRORED, 2), (MIRRORED, 4)])
@pytest.mark.parametrize("qform", [(AFFINE, 0), (AFFINE, 1), (np.diag([2, -3, 4, 1]), 1)])
def test_input_is_placed_as_nibabel_does_and_output_overlays_it_in_both_readers(tmp_path, sform, qform):
    scan, output = save(tmp_path / "scan.nii.gz", sform, qform), tmp_path / "labels.nii.gz"
    with notes() as said:
        volume = read_volume(scan)
    assert volume.grid.matches(nibabel_grid(scan))
    np.testing.assert_array_equal(volume.array, VOXELS.T)
    conflict = bool(sform[1] and qform[1]) and not np.array_equal(sform[0], qform[0])
    assert any("sform is used" in text for text in said) == conflict
    write_labels(output, LabelMap(one_handed(), volume.grid, {1: "liver"}))
    assert nibabel_grid(output).matches(nibabel_grid(scan))
    assert itk_grid(output).matches(itk_grid(scan))
    np.testing.assert_array_equal(nibabel.load(output).get_fdata().T, one_handed())


@pytest.mark.parametrize("forms", [((MIRRORED, 2), (AFFINE, 1)), ((AFFINE, 0), (AFFINE, 0))])
@pytest.mark.parametrize("cropped", [False, True])
def test_seeds_drawn_in_a_program_that_reads_the_header_otherwise_are_not_mirrored(tmp_path, forms, cropped):
    scan = save(tmp_path / "scan.nii", *forms)
    drawn = sitk.GetImageFromArray(one_handed())
    drawn.CopyInformation(sitk.ReadImage(scan))
    sitk.WriteImage(drawn[1:, 2:, :5] if cropped else drawn, tmp_path / "seeds.nrrd")
    np.testing.assert_array_equal(
        read_seeds(tmp_path / "seeds.nrrd", read_volume(scan).grid).array, one_handed()
    )


@given(st.lists(st.sampled_from([0, 90, 180, 179.9, 33, -120]), min_size=3, max_size=3), st.booleans())
def test_both_written_forms_hold_the_grid(tmp_path_factory, angles, mirrored):
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * (1, -1 if mirrored else 1, 1)
    grid, path = (
        Grid.regular((6, 9, 12), (3, 2, 1), (5, 6, 7), axes),
        tmp_path_factory.getbasetemp() / "a.nii",
    )
    write_volume(path, Volume(VOXELS.T, grid))
    assert nibabel_grid(path).matches(grid) and itk_grid(path).matches(grid)
    header = nibabel.load(path).header
    np.testing.assert_allclose(header.get_qform(), header.get_sform(), atol=5e-3)


@pytest.mark.parametrize("name", ["a.nii", "b.NII.GZ", "c.img", "d.hdr.gz"])
@pytest.mark.parametrize(("version", "order"), [(1, ">"), (2, "<"), (2, ">")])
def test_versions_byte_orders_pairs_and_scaling(tmp_path, name, version, order):
    kind = getattr(nibabel, f"Nifti{version}{'Image' if 'nii' in name.lower() else 'Pair'}")
    image = kind(VOXELS * 0.37 - 50, AFFINE, kind.header_class(endianness=order), dtype=np.int16)
    image.to_filename(tmp_path / name)
    volume = read_volume(tmp_path / name)
    assert volume.grid.matches(oblique_grid())
    np.testing.assert_allclose(volume.array.T, kind.from_filename(tmp_path / name).get_fdata(), atol=1e-4)


def test_metres_become_millimetres(tmp_path):
    scan = save(tmp_path / "scan.nii", unit="meter")
    assert read_volume(scan).grid.spacing == pytest.approx([2500, 900, 700])


def sheared(amount):
    affine = AFFINE.copy()
    affine[:3, 2] += amount * 2.5 / 0.9 * affine[:3, 1]
    return affine


def test_slight_skew_is_kept_with_a_note(tmp_path):
    scan = save(tmp_path / "scan.nii", (sheared(2e-3), 1), (AFFINE, 0))
    with notes() as said:
        volume = read_volume(scan)
    np.testing.assert_allclose(volume.grid.world_from_index, nibabel_grid(scan).world_from_index)
    assert "skewed" in said[0]


def test_real_shear_is_resampled_to_true_positions(tmp_path):
    stored = Grid((6, 9, 12), HALF_TURN @ sheared(0.35)[:, [2, 1, 0, 3]])
    values = ramp(stored.to_world(np.moveaxis(np.indices(stored.shape), 0, -1)))
    with notes() as said:
        volume = read_volume(save(tmp_path / "scan.nii", (sheared(0.35), 1), (AFFINE, 0), values.T))
    np.testing.assert_allclose(volume.grid.direction.T @ volume.grid.direction, np.eye(3), atol=1e-9)
    positions = volume.grid.to_world(np.moveaxis(np.indices(volume.grid.shape), 0, -1))
    covered = (np.abs(stored.to_index(positions) - (2.5, 4, 5.5)) < (2.51, 4.01, 5.51)).all(axis=-1)
    assert covered.sum() > 0.85 * stored.size
    np.testing.assert_allclose(volume.array[covered], ramp(positions)[covered], atol=0.2)
    assert "sheared" in said[0]


def test_sheared_labels_stay_exact(tmp_path):
    scan = save(tmp_path / "labels.nii", (sheared(0.35), 1), (AFFINE, 0), one_handed().T)
    write_labels(tmp_path / "copy.nrrd", read_labels(scan))
    write_labels(tmp_path / "copy.nii", read_labels(tmp_path / "copy.nrrd"))
    assert nibabel_grid(tmp_path / "copy.nii").matches(nibabel_grid(scan))
    assert nibabel.load(tmp_path / "copy.nii").header["qform_code"] == 0


def test_no_text_of_the_input_header_reaches_an_output(tmp_path):
    image = nibabel.Nifti1Image(VOXELS, AFFINE)
    image.header["descrip"] = image.header["aux_file"] = image.header["db_name"] = b"Jane Doe"
    image.to_filename(tmp_path / "scan.nii")
    write_volume(tmp_path / "copy.nii", read_volume(tmp_path / "scan.nii"))
    assert b"Jane" not in (tmp_path / "copy.nii").read_bytes()


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
def test_a_truncated_file_is_refused_wherever_it_ends(tmp_path, name):
    whole = save(tmp_path / name).read_bytes()
    for length in [*range(1, len(whole), 37), len(whole) - 1]:
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            read_volume(tmp_path / name)


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    packed = bytearray(gzip.compress(save(tmp_path / "scan.nii").read_bytes(), 0))
    packed[700] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        read_volume(tmp_path / "scan.nii.gz")


def test_an_absurd_size_is_refused(tmp_path):
    content = bytearray(save(tmp_path / "scan.nii").read_bytes())
    struct.pack_into("<3h", content, 42, 30000, 30000, 30000)
    (tmp_path / "scan.nii.gz").write_bytes(gzip.compress(content))
    with pytest.raises((InputError, TooLargeError), match="30000 x 30000 x 30000"):
        read_volume(tmp_path / "scan.nii.gz")


def test_real_files_agree_with_nibabel(shared):
    medical = shared / "data/medical"
    for path in [*medical.glob("formats/nifti/*"), *medical.glob("labelled/mr_[hp]*/image.nii.gz")]:
        expected = nibabel.load(path).get_fdata()
        volume = read_volume(path, frame=7 if expected.ndim == 4 else None)
        assert volume.grid.matches(nibabel_grid(path))
        np.testing.assert_allclose(
            volume.array.T, expected[..., 7] if expected.ndim == 4 else expected, rtol=1e-6
        )
