"""Large volumes from independent writers, and outputs in independent readers."""

import json
import pickle
import subprocess
import sys

import h5py
import ngff_zarr
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from PIL import Image

import volseg as vs
from volseg.blocks.lazy import Lazy

VOXELS = np.random.default_rng(0).integers(0, 60_000, (30, 37, 41)).astype(np.uint16)
STACK = {"axes": "ZYX"}
BOX = np.s_[3:21, 17:36, 5:40]


def write_ngff(path, array=VOXELS, version="0.5", dims="zyx", chunks=16):
    image = ngff_zarr.to_ngff_image(
        array,
        dims=list(dims),
        scale={"z": 4.0, "y": 3.0, "x": 2.0},
        translation={"z": 100.0, "y": 200.0, "x": 300.0},
        axes_units=dict.fromkeys("zyx", "micrometer"),
    )
    levels = ngff_zarr.to_multiscales(image, [2], ngff_zarr.Methods.DASK_BIN_SHRINK, chunks=chunks)
    ngff_zarr.to_ngff_zarr(path, levels, version=version)


def write_hdf5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("exchange/data", data=VOXELS.astype(">u2"), **options)
        file["exchange/theta"] = np.arange(5.0)
        file["preview"] = VOXELS[0]


def write_slices(folder, suffix):
    folder.mkdir()
    for number, plane in enumerate(VOXELS, 1):
        Image.fromarray(plane).save(folder / f"slice{number}{suffix}", compression="tiff_lzw")


def write_page_by_page(path):
    for plane in VOXELS:
        tifffile.imwrite(path, plane, append=True)


WRITERS = {
    "v4.ome.zarr": lambda path: write_ngff(path, version="0.4"),
    "v5.ome.zarr": write_ngff,
    "plain": lambda path: zarr.create_array(path, data=VOXELS, chunks=(1, 37, 41)),
    "whole.h5": write_hdf5,
    "packed.HDF5": lambda path: write_hdf5(path, chunks=(7, 9, 11), compression="gzip"),
    "imagej.tif": lambda path: tifffile.imwrite(path, VOXELS, imagej=True, byteorder=">", metadata=STACK),
    "tiled.ome.tif": lambda path: tifffile.imwrite(
        path, VOXELS, tile=(16, 16), compression="zlib", bigtiff=True, metadata=STACK
    ),
    "pages.tif": write_page_by_page,
    "scan_41x37x30_uint16_BE.raw": lambda path: VOXELS.astype(">u2").tofile(path),
    "scan-41X37X30.RAW": VOXELS.tofile,
    "scan.mhd": lambda path: sitk.WriteImage(sitk.GetImageFromArray(VOXELS), path),
    "scan.nrrd": lambda path: sitk.WriteImage(sitk.GetImageFromArray(VOXELS), path),
    "scan.npy": lambda path: np.save(path, VOXELS),
    "pngs": lambda path: write_slices(path, ".png"),
    "tiffs": lambda path: write_slices(path, ".tif"),
}


@pytest.fixture
def never_whole(monkeypatch):
    monkeypatch.setattr(Lazy, "__array__", lambda *_, **__: pytest.fail("the volume was read whole"))


@pytest.mark.parametrize("name", WRITERS)
def test_a_large_volume_is_read_in_parts(name, tmp_path, volseg_cli, never_whole):
    WRITERS[name](path := tmp_path / name)
    volume = vs.read_volume(path)
    assert volume.is_lazy and volume.voxels.dtype == np.uint16
    assert np.array_equal(pickle.loads(pickle.dumps(volume.voxels))[BOX], VOXELS[BOX])
    assert np.array_equal(volume.voxels[7, ::-3], VOXELS[7, ::-3])
    assert volseg_cli("info", path, "--json").report["size"] == [41, 37, 30]
    assert volseg_cli("convert", path, tmp_path / "part.nii", "--crop", "5,17,3,39,35,20").status == 0
    assert np.array_equal(vs.read_volume(tmp_path / "part.nii").array, VOXELS[BOX])


def test_the_array_of_a_large_volume_is_still_there_if_it_fits(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS)
    volume = vs.read_volume(tmp_path / "a.tif")
    assert np.array_equal(volume.array, VOXELS) and not volume.is_lazy
    with (tmp_path / "huge_4000x4000x4000.raw").open("wb") as file:
        file.truncate(4000**3)
    monkeypatch.setattr("volseg.memory.available_bytes", lambda: 10**9)
    with pytest.raises(vs.TooLargeError, match="--crop"):
        vs.read_volume(file.name).array.sum()


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_gives_its_axes_units_position_and_pyramid(version, tmp_path):
    series = np.stack([VOXELS, VOXELS // 2, VOXELS // 3, VOXELS // 4]).reshape(2, 2, *VOXELS.shape)
    write_ngff(tmp_path / "a.zarr", series, version, "tczyx")
    volume = vs.read_volume(tmp_path / "a.zarr", frame=1)
    assert np.allclose(volume.grid.spacing, [0.004, 0.003, 0.002]) and np.allclose(
        volume.grid.origin, [0.3, 0.2, 0.1]
    )
    assert np.array_equal(volume.voxels[2::9, ..., 1], VOXELS[2::9] // 4)
    small = vs.reduce_volume(volume, 10_000)
    level = ngff_zarr.from_ngff_zarr(tmp_path / "a.zarr").images[1]
    assert np.array_equal(small.array[..., 0], level.data[1, 0].compute())
    assert np.allclose(small.grid.origin * 1000, [level.translation[axis] for axis in "xyz"])


def test_a_copy_without_a_pyramid_holds_the_means_in_their_places(tmp_path):
    np.save(tmp_path / "a.npy", VOXELS)
    small = vs.reduce_volume(vs.read_volume(tmp_path / "a.npy"), 10_000)
    assert np.array_equal(
        small.array[:, :18, :20], np.rint(VOXELS[:, :36, :40].reshape(15, 2, 18, 2, 20, 2).mean((1, 3, 5)))
    )
    assert np.allclose(small.grid.to_world([1, 1, 1]), 2.5)


def test_labels_are_written_for_other_programs_and_come_back_whole(tmp_path, volseg_cli, never_whole):
    array = np.zeros(VOXELS.shape, np.uint16)
    array[2:20, 4:30, 20:] = 300
    grid = vs.Grid.regular(array.shape, (0.4, 0.3, 0.3), (5, 6, 7), np.diag([-1, -1, 1]))
    vs.write_labels(tmp_path / "a.ome.zarr", vs.LabelMap(array, grid, {300: "jaw <&>"}, {300: (1, 2, 3)}))
    theirs = ngff_zarr.from_ngff_zarr(tmp_path / "a.ome.zarr", validate=True).images
    assert np.array_equal(theirs[0].data.compute(), array) and theirs[0].scale == {
        "z": 0.4,
        "y": 0.3,
        "x": 0.3,
    }
    assert [level.data.shape for level in theirs[1:]] == [(15, 19, 21), (8, 10, 11)]
    assert set(np.unique(theirs[-1].data.compute())) == {0, 300}
    stated = zarr.open(tmp_path / "a.ome.zarr").attrs["ome"]["image-label"]
    assert stated["properties"] == [{"label-value": 300, "name": "jaw <&>"}]
    assert vs.read_labels(tmp_path / "a.ome.zarr").grid.matches(grid)

    assert volseg_cli("convert", tmp_path / "a.ome.zarr", tmp_path / "b.tif").status == 0
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert tiff.is_bigtiff and tiff.is_ome and np.array_equal(tiff.asarray(), array)
    (row,) = volseg_cli("info", tmp_path / "b.tif", "--json").report["labels"]
    assert (row["name"], row["colour"], row["voxels"]) == ("jaw <&>", "#010203", 18 * 26 * 21)
    assert row["volume_ml"] == pytest.approx(18 * 26 * 21 * 0.036e-3)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.ome.zarr", "b.tif"]


def test_another_programs_labels_keep_their_names(tmp_path):
    write_ngff(tmp_path / "a.zarr", (VOXELS > 30_000).astype(np.uint32), "0.4")
    zarr.open(tmp_path / "a.zarr").attrs["image-label"] = {"properties": [{"label-value": 1, "name": "cell"}]}
    (tmp_path / "a.zarr" / ".zmetadata").unlink(missing_ok=True)
    labels = vs.read_labels(tmp_path / "a.zarr")
    assert labels.names == {1: "cell"} and labels.counts == {1: (VOXELS > 30_000).sum()}


def test_a_zarr_replaces_only_one_of_volsegs_own_that_is_no_input(tmp_path, volseg_cli):
    write_ngff(scan := tmp_path / "scan.zarr")
    copy = tmp_path / "copy.zarr"
    for _ in range(2):
        assert volseg_cli("convert", scan, copy).status == 0
    assert ngff_zarr.from_ngff_zarr(copy).images[0].scale["z"] == pytest.approx(4)
    for source, output, reason in [
        (copy, copy, "is an input"),
        (copy / "0", copy, "holds or lies in"),
        (copy, copy / "0" / "inner.zarr", "holds or lies in"),
        (copy, scan, "did not write"),
    ]:
        assert reason in volseg_cli("convert", source, output).stderr
    (copy / "labels").mkdir()
    assert "did not write" in volseg_cli("convert", scan, copy).stderr
    assert np.array_equal(vs.read_volume(copy).array, VOXELS)


def test_one_of_several_datasets_is_named_like_a_file_in_a_folder(tmp_path, volseg_cli):
    write_hdf5(path := tmp_path / "a.h5")
    with h5py.File(path, "a") as file:
        file["mask"] = VOXELS.T > 5
        file["mask"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "xyz"]})
        file["mask"].attrs["element_size_um"] = [4.0, 3.0, 2.0]
    assert "exchange/data (41 x 37 x 30), mask" in volseg_cli("info", path).stderr
    assert "has no masks. It has: exchange/data" in volseg_cli("info", path / "masks").stderr
    assert np.array_equal(vs.read_volume(path / "exchange").array, VOXELS)
    mask = vs.read_labels(path / "mask")
    assert np.array_equal(mask.array, VOXELS > 5) and np.allclose(mask.grid.spacing, [0.004, 0.003, 0.002])


def test_a_zarr_is_found_in_its_container_and_a_damaged_chunk_is_refused(tmp_path, volseg_cli):
    root = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    root.create_group("OME")
    (tmp_path / "a.zarr" / "OME" / "METADATA.ome.xml").write_text("<OME/>")
    root.create_array("0", data=VOXELS, chunks=(8, 8, 8), shards=(32, 40, 48))
    outcome = volseg_cli("info", tmp_path / "a.zarr", "--json")
    assert outcome.report["size"] == [41, 37, 30]
    (tmp_path / "a.zarr" / "0" / "c" / "0" / "0" / "0").write_bytes(bytes(5000))
    assert "damaged or not Zarr" in volseg_cli("convert", tmp_path / "a.zarr", tmp_path / "a.tif").stderr


def test_a_virtual_dataset_needs_its_parts(tmp_path, volseg_cli):
    write_hdf5(tmp_path / "part.h5")
    layout = h5py.VirtualLayout(VOXELS.shape, "u2")
    layout[:] = h5py.VirtualSource("part.h5", "exchange/data", VOXELS.shape)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert np.array_equal(vs.read_volume(tmp_path / "all.h5").voxels[BOX], VOXELS[BOX])
    (tmp_path / "part.h5").unlink()
    assert "part.h5 does not exist" in volseg_cli("info", tmp_path / "all.h5").stderr


def test_untidy_files_are_refused_with_the_cause(tmp_path, volseg_cli, monkeypatch):
    for name, cause in [("scan.raw", "does not state its shape"), ("scan_41x37x31_u16.raw", "91,020 bytes")]:
        VOXELS.tofile(tmp_path / name)
        outcome = volseg_cli("info", tmp_path / name)
        assert outcome.status == 2 and cause in outcome.stderr
    write_slices(folder := tmp_path / "slices", ".png")
    (folder / "slice20.png").write_bytes((folder / "slice20.png").read_bytes()[:500])
    assert "slice20.png is truncated" in volseg_cli("convert", folder, tmp_path / "a.zarr").stderr
    (folder / "slice9.png").unlink()
    assert "breaks at" in volseg_cli("info", folder).stderr
    assert not list(tmp_path.glob("*zarr*"))
    write_hdf5(tmp_path / "a.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert 'pip install "volseg[large]"' in volseg_cli("info", tmp_path / "a.h5").stderr


def test_seeds_of_a_large_volume_are_sparse_and_equal_the_dense_ones(tmp_path, never_whole):
    np.save(tmp_path / "a.npy", VOXELS)
    grid = vs.read_volume(tmp_path / "a.npy").grid
    marks = [
        {"value": 1, "strokes": [[[5, 5, 5], [30, 30, 20]]]},
        {"value": 2, "boxes": [[[0, 0, 12], [40, 20, 13]]]},
    ]
    drawing = {"version": 1, "coordinates": "voxel", "radius": 2, "labels": marks}
    (tmp_path / "seeds.json").write_text(json.dumps(drawing))
    dense = vs.read_seeds(tmp_path / "seeds.json", vs.Grid.regular(grid.shape))
    vs.write_seeds(tmp_path / "seeds.tif", dense)
    vs.write_seeds(tmp_path / "flipped.nii", dense.crop(np.s_[::-1, :, ::-1]))
    for name in ("seeds.json", "seeds.tif", "flipped.nii"):
        seeds = vs.read_seeds(tmp_path / name, grid, background=2)
        assert seeds.is_lazy and seeds.counts == dense.counts
        assert all(map(np.array_equal, seeds.marks, dense.marks))


def test_ordinary_scans_load_none_of_the_large_libraries(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOXELS)
    script = (
        "import sys; from volseg.jobs.convert import convert_file; convert_file(*sys.argv[1:]); "
        "assert not {'dask', 'zarr', 'h5py'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.tif", tmp_path / "b.tif"], check=True)
