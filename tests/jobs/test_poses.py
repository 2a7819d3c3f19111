import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import volseg as vs
from benchmarks.tabletop import clouds, photograph, ring, shape
from volseg.camera import fit_similarity, rigid
from volseg.io.photographs import save_frames
from volseg.io.videos import write_video
from volseg.jobs.poses import find_views
from volseg.reconstruct.poses.frames import FrameOptions, choose_frames

pycolmap = pytest.importorskip("pycolmap")
pillow_heif = pytest.importorskip("pillow_heif")


@pytest.fixture(scope="module")
def shots():
    return photograph(shape("pot"), ring(18, 35, (400, 300)))


def save(folder, views):
    folder.mkdir()
    for view in views:
        Image.fromarray(view.image).save(folder / view.name, quality=95)
    return folder


def centre_error(found, truth):
    """The worst, in millimetres, after a similarity fit."""
    true = {view.name.split(".")[0]: view.camera.centre for view in truth}
    ours = np.array([view.camera.centre for view in found])
    theirs = np.array([true[view.name.split(".")[0]] for view in found])
    matrix = fit_similarity(ours, theirs)
    return np.linalg.norm(ours @ matrix[:3, :3].T + matrix[:3, 3] - theirs, axis=1).max()


def test_an_untidy_folder_gets_its_cameras_which_are_kept_and_reused(shots, tmp_path, monkeypatch):
    folder = save(tmp_path / "my pot", shots)
    for number, orientation in ((2, 6), (3, 3), (4, 8)):
        exif = Image.Exif()
        exif.update({0x0112: orientation, 0x010F: "Secretphone"})
        stored = Image.fromarray(shots[number].image).rotate(180 * (orientation == 3))
        stored.save(folder / shots[number].name, exif=exif, quality=95)
    for number in (7, 8):
        Image.fromarray(np.rot90(shots[number].image)).save(folder / shots[number].name, quality=95)
    pillow_heif.from_pillow(Image.fromarray(shots[11].image)).save(folder / "IMG_11.HEIC", quality=80)
    (folder / "IMG_11.jpg").unlink()
    (folder / "cut off.jpg").write_bytes((folder / "IMG_0.jpg").read_bytes()[:3000])
    Image.fromarray(cv2.blur(shots[5].image, (45, 45))).save(folder / "shaken.jpg")
    Image.fromarray((128 + 40 * clouds((400, 300), 9, (3, 9))).clip(0, 255).astype(np.uint8)).save(
        folder / "cat.png"
    )
    before = {file: file.read_bytes() for file in folder.iterdir()}

    with vs.observed_by(vs.Observer()) as observer:
        views = find_views(folder, tmp_path / "out")
    assert len(views) == 18
    assert centre_error(views, shots) < 5
    assert views.unplaced.keys() == {"cut off.jpg", "shaken.jpg", "cat.png"}
    for cause in ("cut off.jpg: it is damaged", "shaken.jpg: it is blurred", "cat.png: it overlaps no"):
        assert cause in " ".join(observer.notes)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    assert not any(b"Secretphone" in file.read_bytes() for file in views.found_in.rglob("*.*"))
    model = pycolmap.Reconstruction(views.found_in / "sparse/0")
    model.update_point_3d_errors()
    assert model.num_reg_images() == 18
    assert 0 < model.compute_mean_reprojection_error() < 0.6

    monkeypatch.setattr("volseg.jobs.poses.estimate_poses", lambda _: 1 / 0)
    assert find_views(folder, tmp_path / "out").unplaced == views.unplaced
    (folder / "cat.png").unlink()
    with pytest.raises(ZeroDivisionError):
        find_views(folder, tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == [views.found_in]


def test_the_backdrop_of_a_turntable_is_not_matched(tmp_path):
    backdrop = 120 + 35 * clouds((400, 300), 1)
    shots = photograph(shape("pot"), ring(24, 25, (400, 300), seed=None), backdrop=backdrop)
    views = find_views(save(tmp_path / "pot", shots), tmp_path)
    assert len(views) == 24
    assert centre_error(views, shots) < 8
    assert views.up[2] > 0.999


def test_the_command_stands_the_object_up_at_its_height_and_adds_nothing_to_the_pictures(
    shots, tmp_path, volseg_cli
):
    folder = save(tmp_path / "pot", shots)
    vs.write_views(tmp_path / "true", shots)
    options = "--masks", tmp_path / "true/masks", "--hull-only", "--resolution", 48, "--json"
    before = set(folder.iterdir())
    report = volseg_cli("reconstruct", folder, "-o", folder / "pot.ply", "--height", 80, *options).report
    assert set(folder.iterdir()) - before == {folder / "pot.ply"}
    assert (report["found_cameras"], report["unit"]) == (None, "mm")
    low, high = np.reshape(report["bounds"], (2, 3))
    np.testing.assert_allclose([*(low + high)[:2], low[2], high[2]], [0, 0, 0, 80], atol=1e-6)


def turning_on_the_spot(shots):
    camera = shots[0].camera
    turns = Rotation.from_euler("y", np.linspace(-20, 20, 10)[:, None], degrees=True).as_matrix()
    poses = [rigid(turn, (0, 0, 0)) @ camera.camera_from_world for turn in turns]
    return photograph(shape("pot"), [replace(camera, camera_from_world=pose) for pose in poses])


def painted(shots, paint):
    return [
        replace(view, image=paint(at, view).clip(0, 255).astype(np.uint8))
        for at, view in enumerate(shots[:10])
    ]


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda shots: shots[:4], "too few pictures"),
        (lambda shots: painted(shots, lambda at, _: 128 + 40 * clouds((400, 300), at)), "do not overlap"),
        (lambda shots: painted(shots, lambda _, view: 60 + 100 * view.mask), "blank"),
        (lambda shots: painted(shots, lambda *_: shots[0].image), "nothing moved"),
        (turning_on_the_spot, "turned on the spot"),
    ],
)
def test_hopeless_pictures_get_the_cause_and_how_to_take_them_again(
    spoil, cause, shots, tmp_path, volseg_cli
):
    outcome = volseg_cli("reconstruct", save(tmp_path / "pot", spoil(shots)), "-o", tmp_path / "pot.glb")
    assert outcome.status == 2
    assert cause in outcome.stderr
    assert "Walk round" in outcome.stderr or "newspaper" in outcome.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["pot"]


def test_a_video_is_turned_by_its_tag_and_refused_if_cut_off(shots, tmp_path, volseg_cli):
    write_video(video := tmp_path / "pot.mp4", np.array([np.rot90(view.image) for view in shots]))
    data = bytearray(video.read_bytes())
    start = data.index(b"tkhd") + 44
    data[start : start + 20] = struct.pack(">5i", 0, 65536, 0, -65536, 0)
    video.write_bytes(data)
    first = save_frames(video, tmp_path / "frames")[0]
    assert np.abs(np.array(Image.open(first), float) - shots[int(first.stem[5:])].image).mean() < 8

    video.write_bytes(data[: len(data) // 2])
    outcome = volseg_cli("reconstruct", video, "-o", tmp_path / "pot.glb")
    assert (outcome.status, "is cut off" in outcome.stderr) == (2, True)

    write_video(video, np.array([shots[0].image] * 5))
    assert "too short" in volseg_cli("reconstruct", video, "-o", tmp_path / "pot.glb").stderr


def test_chosen_frames_are_sharp_and_follow_the_motion_not_the_time():
    wall = np.dstack([(128 + 40 * clouds((600, 120), 0)).clip(0, 255).astype(np.uint8)] * 3)
    places = np.concatenate([np.zeros(100, int), 3 * np.arange(100)])
    frames = [
        cv2.blur(wall[:, x : x + 160], (1, 1) if at % 3 == 0 else (3, 3)) for at, x in enumerate(places)
    ]
    chosen = np.array(choose_frames(frames[:1] * 100 + frames[100:], 30, FrameOptions(least=10)))
    assert len(chosen) == 10
    assert (chosen % 3 == 0).all()
    assert chosen.min() >= 100
    assert np.diff(chosen).max() <= 18
