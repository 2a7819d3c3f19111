import io
import json
import os
import pickle
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import volseg as vs
from tests.io.cameras import camera_files as files
from volseg.io.cameras.formats import find_camera_files
from volseg.io.pictures import read_picture
from volseg.progress import Observer, observed_by

POINTS = np.random.default_rng(0).uniform(-1, 1, (20, 3))
each_format = pytest.mark.parametrize("write", files.WRITERS, ids=lambda write: write.__name__)


def assert_is_the_set(views, count=files.COUNT):
    assert len(views) == count
    for view in views:
        expected = np.column_stack([POINTS, np.ones(20)]) @ files.PROJECTIONS[view.image[0, 0, 0] // 10].T
        np.testing.assert_allclose(view.camera.project(POINTS), expected[:, :2] / expected[:, 2:], atol=1e-6)
        np.testing.assert_allclose(view.camera.depth(POINTS), expected[:, 2], atol=1e-6)


@each_format
def test_each_format_gives_each_picture_its_camera(write, tmp_path):
    folder = tmp_path / "Küche scan"
    write(folder)
    assert_is_the_set(vs.read_views(folder, intrinsics=files.K if write is files.tum else None))


@pytest.mark.parametrize("write", [write for write in files.WRITERS if "matlab" not in write.__name__])
def test_damaged_files_are_read_or_refused(write, tmp_path):
    path = write(tmp_path)
    clean, source = path.read_bytes(), find_camera_files(tmp_path)[0]
    junk = st.sampled_from(
        [b"", b"nan", b"1e999", b"-", b"0", b"\n", b"[", b"\xff" * 4, b"9" * 30, b"\0" * 8]
    )

    @settings(max_examples=25)
    @given(st.integers(0, len(clean)), st.integers(0, 40) | st.just(len(clean)), junk)
    def check(start, length, replacement):
        path.write_bytes(clean[:start] + replacement + clean[start + length :])
        with suppress(vs.VolsegError):
            frames = source.read(files.K if write is files.tum else None).frames
            assert all(np.isfinite(frame.camera.projection).all() for frame in frames)

    check()


def test_a_matlab_file_that_crashes_scipy_is_refused(tmp_path):
    path = files.matlab_cells(tmp_path)
    twelve_doubles = bytes([9, 0, 0, 0, 96, 0, 0, 0])
    path.write_bytes(path.read_bytes().replace(twelve_doubles, b"\xee" + twelve_doubles[1:]))
    with pytest.raises(vs.InputError, match=r"dino_Ps\.mat is truncated, damaged"):
        vs.read_views(tmp_path)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: "Cameras of 2 May 2024\nname;K;R;t\n" + text.replace(" ", ";") + ";;;\n",
        lambda text: text.partition("\n")[2].replace(" ", ", ").upper(),
    ],
)
def test_a_retyped_table_reads_the_same(retype, tmp_path):
    path = files.middlebury(tmp_path)
    path.write_text(retype(path.read_text()), "utf-8")
    assert_is_the_set(vs.read_views(tmp_path))


def test_decimal_commas_are_refused_by_line(tmp_path):
    path = files.middlebury(tmp_path)
    path.write_text(path.read_text().replace(".", ",").replace(",png", ".png"))
    with pytest.raises(vs.InputError, match=r"set_par\.txt, line 2.*not a comma"):
        vs.read_views(tmp_path)


def test_a_left_handed_world_stays_in_front_of_its_cameras(tmp_path):
    path = files.idr(tmp_path)
    np.savez(
        path, **{f"world_mat_{at}": matrix * (1, 1, -1, 1) for at, matrix in enumerate(files.PROJECTIONS)}
    )
    with observed_by(Observer()) as observer:
        camera = vs.read_views(tmp_path)[0].camera
    assert any("mirror image" in text for text in observer.notes)
    expected = files.PROJECTIONS[0] @ (0.1, 0.2, 0.3, 1)
    np.testing.assert_allclose(camera.project((0.1, 0.2, -0.3)), expected[:2] / expected[2])


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("SIMPLE_RADIAL", [40, 16, 12, -0.2]),
        ("RADIAL", [40, 16, 12, -0.2, 0.1]),
        ("OPENCV", [40, 42, 16, 12, -0.2, 0.1, 0.01, -0.02]),
        ("FULL_OPENCV", [40, 42, 16, 12, -0.2, 0.1, 0.01, -0.02, 0.03, 0.1, 0.2, 0.3]),
        ("OPENCV_FISHEYE", [40, 42, 16, 12, -0.2, 0.1, 0.05, -0.02]),
        ("FISHEYE", [40, 42, 16, 12]),
        ("RADIAL_FISHEYE", [40, 16, 12, -0.2, 0.1]),
    ],
)
def test_lenses_project_as_in_colmap(model, parameters, tmp_path):
    files.colmap_text(tmp_path, f"{model} 32 24 {files.line(parameters)}")
    lens = pytest.importorskip("pycolmap").Camera(model=model, width=32, height=24, params=parameters)
    expected = lens.img_from_cam(POINTS @ files.POSES[0, :3, :3].T + files.POSES[0, :3, 3]) - 0.5
    np.testing.assert_allclose(vs.read_views(tmp_path)[0].camera.project(POINTS), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda folder: files.colmap_text(folder, "FOV 32 24 40 40 16 12 0.5"),
            r"cameras\.txt.*lens model FOV",
        ),
        (lambda folder: files.colmap_text(folder, "WOBBLY 32 24 40"), r"cameras\.txt.*lens model WOBBLY"),
        (
            lambda folder: files.nerf(folder, camera_model="EQUIRECTANGULAR"),
            r"transforms_train.*EQUIRECTANGULAR",
        ),
        (lambda folder: files.nerf(folder, camera_angle_x=None), "no focal length"),
        (lambda folder: files.pmvs(folder).write_text("CONTOUR2\n1 2 3"), r"00000000\.txt.*CONTOUR2"),
        (lambda folder: files.nerf(folder, latlong=True), "lenses with latlong"),
        (lambda folder: files.nerf(folder, orthographic=True), "lenses with orthographic"),
        (lambda folder: files.nerf(folder, is_fisheye=True, p1=0.1), "p1 and p2 only"),
        (lambda folder: files.matlab_cells(folder).write_text("MATLAB 7.3 MAT-file"), r"version 7\.3"),
        (files.tum, r"poses\.txt.*--intrinsics"),
        (files.write_pictures, "Found no cameras"),
        (lambda folder: (folder / "set.tar.xz").write_text("packed"), "Unpack it"),
    ],
)
def test_refusals_name_the_file_and_the_cause(write, message, tmp_path):
    write(tmp_path)
    with pytest.raises(vs.InputError, match=message):
        vs.read_views(tmp_path)


def test_mvsnet_intrinsics_for_quarter_size_are_scaled(tmp_path):
    files.mvsnet(tmp_path, np.diag([0.25, 0.25, 1]) @ files.K)
    assert_is_the_set(vs.read_views(tmp_path))


def test_a_turntable_may_name_its_pictures(tmp_path):
    path = files.turntable(tmp_path)
    angles = {f"image_{index}.png": files.ANGLES[index] for index in (10, 2, 7)}
    path.write_text(json.dumps({**json.loads(path.read_text()), "angles": angles}))
    assert_is_the_set(vs.read_views(tmp_path), count=3)


@each_format
def test_a_folders_name_need_not_be_utf8(write, tmp_path):
    write(tmp_path / "set")
    try:
        folder = (tmp_path / "set").rename(tmp_path / os.fsdecode(b"K\xfcche"))
    except (OSError, UnicodeError):
        pytest.skip("This file system takes only Unicode names.")
    views = vs.read_views(folder, intrinsics=files.K if write is files.tum else None)
    assert_is_the_set(views)
    assert not views.is_mirrored


@pytest.mark.parametrize("name", ["pot  (1) ", "Krug à 2 ", "caf\udce9 "])
@pytest.mark.parametrize("write", [files.colmap_text, files.colmap_binary])
def test_colmap_names_are_taken_whole(write, name, tmp_path):
    path = write(tmp_path)
    try:
        for picture in list((tmp_path / "images").iterdir()):
            picture.rename(picture.with_name(picture.name.replace("image_", name)))
    except (OSError, UnicodeError):
        pytest.skip("This file system takes only Unicode names.")
    path.write_bytes(path.read_bytes().replace(b"image_", os.fsencode(name)))
    assert_is_the_set(views := vs.read_views(tmp_path))
    vs.write_views(tmp_path / "again", views)
    assert_is_the_set(vs.read_views(tmp_path / "again"))


def test_a_typed_colmap_model_needs_no_lines_of_features(tmp_path):
    path = files.colmap_text(tmp_path)
    path.write_text(path.read_text().replace("\n\n", "\n"))
    assert_is_the_set(vs.read_views(tmp_path))


@pytest.mark.parametrize("model", ["sparse/0/points3D.bin", "sparse_txt/points3D.txt"])
def test_a_real_colmap_model_reads_as_in_colmap(model, shared):
    path = shared / "data" / "multiview" / "colmap_crown" / model
    theirs = pytest.importorskip("pycolmap").Reconstruction(path.parent)
    poses = {
        frame.key: frame.camera.camera_from_world for frame in find_camera_files(path.parent)[0].read().frames
    }
    for image in theirs.images.values():
        np.testing.assert_allclose(poses[image.name][:3], image.cam_from_world().matrix(), atol=1e-12)


@pytest.mark.parametrize("fragment", ["0", "1"])
def test_the_largest_colmap_model_is_read(fragment, tmp_path):
    model = files.colmap_text(tmp_path).parent
    shutil.copytree(model, model.with_name("1"))
    path = model.with_name(fragment) / "images.txt"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:6]))
    assert_is_the_set(vs.read_views(tmp_path))
    assert len(vs.read_views(tmp_path, cameras=path.parent).without_camera) == 9


@pytest.mark.parametrize(
    ("write", "names"),
    [
        (files.llff, sorted(f"img{index + 1}.png" for index in range(12))),
        (files.llff, [f"{letter}.png" for letter in "ABCDEFabcdef"]),
        (files.llff, [f"DJI_2020_{163016 + index}_{index * 387 % 1000}.png" for index in range(12)]),
        (files.turntable, [f"DJI_2020_{163016 + index}_{index * 387 % 1000}.png" for index in range(12)]),
    ],
)
def test_cameras_without_names_follow_their_formats_order(write, names, tmp_path):
    write(tmp_path)
    for picture in list(tmp_path.rglob("*.[pP][nN][gG]")):
        picture.rename(picture.with_name(names[read_picture(picture)[0, 0, 0] // 10]))
    assert_is_the_set(vs.read_views(tmp_path))


@pytest.mark.parametrize("write", [files.mvsnet, files.pmvs, files.idr, files.llff])
@pytest.mark.parametrize("ending", ["_masked", "_depth"])
def test_derived_pictures_beside_the_photographs_are_passed_over(write, ending, tmp_path):
    write(tmp_path)
    for picture in list(tmp_path.rglob("*.[pP][nN][gG]")):
        Image.new("RGB", (32, 24)).save(picture.with_stem(picture.stem + ending))
    assert_is_the_set(views := vs.read_views(tmp_path))
    assert views.without_camera == ()


def test_nerf_lenses_may_be_spelt_in_other_ways(tmp_path):
    files.nerf(tmp_path / "list", distortion_params=[-0.2, 0.05, 0.03, 0, 0.01, 0.02])
    assert vs.read_views(tmp_path / "list")[0].camera.distortion == (-0.2, 0.05, 0.01, 0.02, 0.03)
    files.nerf(tmp_path / "degrees", camera_angle_x=None, x_fov=np.degrees(2 * np.arctan(16 / 40)))
    assert_is_the_set(vs.read_views(tmp_path / "degrees"))
    files.nerf(tmp_path / "scaled", np.diag([3.0, 3, 3, 1]), applied_scale=3)
    assert_is_the_set(vs.read_views(tmp_path / "scaled"))


def test_a_nerf_frames_own_lens_beats_the_sets(tmp_path):
    path = files.nerf(tmp_path, fl_x=99, fl_y=99)
    document = json.loads(path.read_text())
    document["frames"] = [
        frame | {"camera_angle_x": document["camera_angle_x"]} for frame in document["frames"]
    ]
    path.write_text(json.dumps(document))
    assert_is_the_set(vs.read_views(tmp_path))


def test_a_table_may_lose_lines_but_not_break_off(tmp_path):
    path = files.middlebury(tmp_path)
    path.write_text(text := "".join(path.read_text().splitlines(keepends=True)[:4]))
    with observed_by(Observer()) as observer:
        assert_is_the_set(vs.read_views(tmp_path), count=3)
    assert "announces 12 cameras, but holds 3" in observer.notes[0]
    assert "9 of the 12 photographs have no camera" in observer.notes[1]
    path.write_text(text[:-2])
    with pytest.raises(vs.InputError, match="breaks off after 3"):
        vs.read_views(tmp_path)


def test_photographs_in_an_unread_format_are_named_as_the_cause(tmp_path):
    files.colmap_text(tmp_path)
    for picture in list((tmp_path / "images").iterdir()):
        picture.rename(picture.with_suffix(".DNG"))
    with pytest.raises(vs.InputError, match=r"does not read \.DNG"):
        vs.read_views(tmp_path)


def npy_header(**header):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"fortran_order": False, **header})
    return stream.getvalue()


@pytest.mark.parametrize("write", [files.idr, files.llff])
@pytest.mark.parametrize("claim", ["pickle", "size"])
def test_arrays_are_never_unpickled_or_allocated_on_trust(write, claim, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    path = write(tmp_path)
    header = (
        npy_header(descr="|O", shape=(4, 4))
        if claim == "pickle"
        else npy_header(descr="<f8", shape=(10**11, 17))
    )
    path.write_bytes(payload := header + pickle.dumps(Trap()))
    if write is files.idr:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("world_mat_0.npy", payload)
    with pytest.raises(vs.InputError, match=path.name):
        vs.read_views(tmp_path)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("write", "content"),
    [
        (files.nerf, b"[" * 100_000),
        (files.opencv_yaml, b"%YAML:1.0\na: " + b"[" * 100_000),
        (files.opencv_yaml, b"%YAML:1.0\n" + b"a: " * 100_000),
        (files.opencv_xml, b'<?xml version="1.0"?>\n<opencv_storage>' + b"<a>" * 100_000),
        (files.middlebury, b"a.png 1\n" * 20_000),
        (files.colmap_binary, (2**60).to_bytes(8, "little")),
    ],
    ids=["json", "yaml brackets", "yaml keys", "xml", "rows", "colmap"],
)
def test_files_past_a_limit_are_refused(write, content, tmp_path):
    write(tmp_path).write_bytes(content)
    with pytest.raises(vs.TooLargeError):
        vs.read_views(tmp_path)


def test_a_colmap_image_cannot_claim_more_features_than_the_file_holds(tmp_path):
    path = files.colmap_binary(tmp_path)
    path.write_bytes(path.read_bytes()[:-8] + (10**9).to_bytes(8, "little"))
    with pytest.raises(vs.InputError, match=r"images\.bin is truncated"):
        vs.read_views(tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "count", "skipped"),
    [
        ("lego", {}, 16, 84),
        ("fox", {}, 3, 64),
        ("colmap_crown", {}, 23, 0),
        ("vacancy_bunny", {"intrinsics": (258.65, 258.25, 159.3, 127.65)}, 6, 0),
    ],
)
def test_real_sets_are_read(name, options, count, skipped, shared):
    views = vs.read_views(shared / "data" / "multiview" / name, **options)
    assert (len(views), len(views.skipped)) == (count, skipped)


def test_a_real_model_is_refused_with_pictures_that_it_was_not_made_from(shared):
    crown = shared / "data" / "multiview" / "colmap_crown"
    with pytest.raises(vs.InputError, match="calibrated for 3031x2006"):
        vs.read_views(crown / "sparse_txt", images=crown / "dense" / "0" / "images")
