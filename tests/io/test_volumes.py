import gc

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from tests.io.made_files import notes, oblique_grid, ramp
from volseg.errors import InputError, VolsegError
from volseg.grid import Grid
from volseg.io.pictures import read_picture
from volseg.io.volumes import read_volume, value_count, write_volume
from volseg.volume import Volume

PLACED = [".nii.gz", ".nii", ".nrrd", ".mha", ".mhd"]
VOXELS = np.random.default_rng(0).integers(0, 4000, (6, 9, 12)).astype(np.uint16)


@pytest.mark.parametrize("suffix", PLACED)
@pytest.mark.parametrize("channels", [(), (3,)])
def test_simpleitk_and_volseg_read_each_other(tmp_path, suffix, channels):
    grid = oblique_grid(mirrored=True)
    array = np.random.default_rng(0).normal(size=grid.shape + channels).astype(np.float32)
    array[1, 2, 3] = np.nan
    ours, theirs = tmp_path / "größe 肝" / f"a b{suffix}", tmp_path / f"theirs{suffix}"
    write_volume(ours, Volume(array, grid))
    image = sitk.ReadImage(ours)
    assert Grid.from_sitk(image).matches(grid)
    np.testing.assert_array_equal(np.nan_to_num(sitk.GetArrayFromImage(image)), np.nan_to_num(array))
    sitk.WriteImage(grid.to_sitk(array), theirs)
    for path in (ours, theirs):
        volume = read_volume(str(path))
        gc.collect()  # The array must keep SimpleITK's buffer alive.
        assert volume.grid.matches(grid) and value_count(path) == array.size
        np.testing.assert_array_equal(volume.array, array)


@pytest.mark.parametrize("suffix", [*PLACED, ".tif", ".npy", ".png"])
@pytest.mark.parametrize("pixels", [VOXELS[0], VOXELS[:3].T.astype(np.uint8)])
def test_pictures_stay_two_dimensional_in_any_letter_case(tmp_path, suffix, pixels):
    write_volume(path := tmp_path / f"A{suffix.upper()}", pixels)
    np.testing.assert_array_equal(read_volume(path).array, pixels[None])
    if suffix in PLACED and pixels.ndim == 2:
        assert sitk.ReadImage(path.rename(tmp_path / f"A{suffix}")).GetSize() == (12, 9)


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8", "f2", "f8", "?"])
def test_each_type_reaches_other_readers(tmp_path, dtype):
    array = VOXELS.astype(dtype)
    for suffix in (".nrrd", ".nii", ".npy"):
        write_volume(tmp_path / f"a{suffix}", array)
    np.testing.assert_array_equal(nrrd.read(str(tmp_path / "a.nrrd"))[0].T, array)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "a.nii").get_fdata().T, array)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), array)


def test_an_nrrd_in_ras_is_turned_to_lps(tmp_path):
    header = {"space": "RAS", "space directions": np.diag([1, 2, 3]), "space origin": [10, 20, 30]}
    nrrd.write(str(tmp_path / "a.nhdr"), VOXELS.T, header)
    assert read_volume(tmp_path / "a.nhdr").grid.to_world((1, 1, 1)).tolist() == [-11, -22, 33]


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "sequence.nrrd", "a.mha", "a.tif", "a.npy"])
def test_a_4d_file_needs_a_frame(tmp_path, name):
    frames, path = np.array([VOXELS + time for time in range(5)]), tmp_path / name
    if name == "a.tif":
        tifffile.imwrite(path, frames, imagej=True, metadata={"axes": "TZYX"})
    elif name == "a.npy":
        np.save(path, frames)
    elif name == "sequence.nrrd":
        header = {
            "kinds": ["list", *["domain"] * 3],
            "space": "LPS",
            "space directions": [[np.nan] * 3, *np.eye(3)],
        }
        nrrd.write(str(path), frames.transpose(0, 3, 2, 1), header)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(frames, isVector=False), path)
    with pytest.raises(InputError, match="--frame, from 0 to 4"):
        read_volume(path)
    with pytest.raises(InputError, match="no frame 5"):
        read_volume(path, frame=5)
    np.testing.assert_array_equal(read_volume(path, frame=3).array, frames[3])


@pytest.mark.parametrize("how", ["npy", "nrrd", "tiff", "lzw", "pages", "folder"])
def test_stacks_take_a_spacing(tmp_path, how):
    path = tmp_path / {"npy": "a.npy", "nrrd": "a.nrrd", "folder": ""}.get(how, "a.tif")
    if how == "npy":
        np.save(path, np.asfortranarray(VOXELS.astype(">u2")))
    elif how == "nrrd":
        nrrd.write(str(path), VOXELS.T)
    elif how == "lzw":
        first, *rest = map(Image.fromarray, VOXELS)
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")
    elif how == "tiff":
        tifffile.imwrite(path, VOXELS)
    else:
        for number, plane in enumerate(VOXELS, start=7):
            tifffile.imwrite(path / f"rec{number}.tif" if how == "folder" else path, plane, append=True)
    (tmp_path / "labels.nii.gz").write_text("an earlier result")
    with notes() as said:
        read_volume(path)
    assert "--spacing" in said[0]
    volume = read_volume(path, spacing=(3, 2, 1))
    np.testing.assert_array_equal(volume.array, VOXELS)
    assert volume.grid.to_world((1, 1, 1)).tolist() == [1, 2, 3]


@pytest.mark.parametrize("depth", [3, 4])
def test_a_short_stack_is_not_mistaken_for_colour(tmp_path, depth):
    write_volume(
        tmp_path / "a.tif", Volume(VOXELS[:depth].astype(np.int32), Grid.regular((depth, 9, 12), (3, 2, 1)))
    )
    volume = read_volume(tmp_path / "a.tif")
    np.testing.assert_array_equal(volume.array, VOXELS[:depth])
    assert volume.grid.spacing.tolist() == [3, 2, 1]


def test_a_missing_slice_picture_is_refused(tmp_path):
    for number in (1, 2, 4):
        Image.fromarray(VOXELS[number]).save(tmp_path / f"s{number}.png")
    with pytest.raises(InputError, match=r"breaks at .*s4\.png"):
        read_volume(tmp_path)


def test_imagej_calibration_and_channels(tmp_path):
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 5}
    stack = np.stack([VOXELS, VOXELS + 1], axis=1)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(2, 4), metadata=metadata)
    volume = read_volume(tmp_path / "a.tif")
    np.testing.assert_array_equal(volume.array[..., 1], VOXELS + 1)
    assert volume.grid.spacing == pytest.approx([0.005, 0.00025, 0.0005])


def test_exif_rotation_is_applied_unless_declined(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels := VOXELS[0].astype(np.uint8)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_volume(tmp_path / "a.png").array[0], np.rot90(pixels, -1))
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png", upright=False), pixels)


def test_channels_are_matched_by_position(tmp_path):
    first = oblique_grid()
    second = Grid.regular((20, 20, 20), 1.5, first.to_world((3, 4, 6)) - 15)
    for name, grid in (("t1.nii", first), ("t2.nrrd", second)):
        write_volume(
            tmp_path / name, Volume(ramp(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))), grid)
        )
    both = read_volume([tmp_path / "t1.nii", tmp_path / "t2.nrrd"]).array
    np.testing.assert_allclose(both[..., 1], both[..., 0], atol=0.01)


def test_options_that_would_be_ignored_are_refused(tmp_path):
    nibabel.Nifti1Image(VOXELS, np.eye(4)).to_filename(tmp_path / "a.nii")
    for option in ({"spacing": 2}, {"series": "1"}, {"frame": 1}):
        with pytest.raises(InputError, match=f"--{next(iter(option))}"):
            read_volume(tmp_path / "a.nii", **option)


@pytest.mark.parametrize(
    "suffix", [".nrrd", ".mha", "raw.nrrd", "raw.mha", ".tif", "raw.tif", ".npy", ".png"]
)
@pytest.mark.parametrize("share", [0, 0.05, 0.6, 0.9])
def test_truncated_files_are_refused(tmp_path, suffix, share):
    array, path = np.tile(VOXELS, (1, 5, 5)), tmp_path / f"a{suffix}"
    if suffix.startswith("raw"):
        sitk.WriteImage(sitk.GetImageFromArray(array), path)
    else:
        write_volume(path, VOXELS[0] if suffix == ".png" else array)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated|empty"):
        read_volume(path)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nrrd", "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 90000 90000 90000\nencoding: raw\n\n"),
        (
            "a.mha",
            "NDims = 3\nDimSize = 90000 90000 90000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n",
        ),
        ("a.pgm", "P5 90000 90000 255\n"),
    ],
)
def test_an_absurd_size_is_refused_before_any_is_read(tmp_path, name, header):
    (tmp_path / name).write_text(header + "data")
    with pytest.raises(VolsegError):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".mhd", ".tif"])
def test_damage_inside_compressed_voxels_is_noticed(tmp_path, suffix):
    write_volume(tmp_path / f"a{suffix}", np.random.default_rng(0).integers(0, 99, (10, 40, 40), np.int16))
    data = tmp_path / f"a{suffix}".replace(".mhd", ".zraw")
    content = data.read_bytes()
    data.write_bytes(content[:5000] + bytes(20) + content[5020:])
    with pytest.raises(InputError, match="damaged"):
        read_volume(tmp_path / f"a{suffix}")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[Trap()]]))
    with pytest.raises(InputError, match="NumPy array of numbers"):
        read_volume(tmp_path / "a.npy")
