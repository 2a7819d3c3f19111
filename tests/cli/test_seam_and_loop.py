import cv2
import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_two_crops_join_into_the_whole_picture(volseg_cli):
    scene = np.random.default_rng(0).integers(0, 256, (30, 70, 3), np.uint8)
    Image.fromarray(scene[:, :45]).save("left.png")
    Image.fromarray(scene[:, 25:]).save("right.png")
    line = "seam left.png right.png --offset 25,0 -o both.png --sources from.png --json"
    assert volseg_cli(*line.split()).report["size"] == [70, 30, 1]
    assert np.array_equal(Image.open("both.png"), scene)
    assert np.array(Image.open("from.png"))[0, [0, -1]].tolist() == [1, 2]
    assert "is an input" in volseg_cli("seam", "left.png", "right.png", "-o", "right.png").stderr


@pytest.mark.parametrize("name", ["loop.gif", "loop.MP4", "löp.avi", "loop.tif"])
def test_a_video_becomes_a_loop_of_one_period(volseg_cli, name):
    time, _, x = np.indices((24, 32, 48))
    frames = np.zeros((24, 32, 48, 3), np.uint8)
    frames[..., 2] = 127 + 100 * np.sin(2 * np.pi * time / 15 + x / 9)
    video = cv2.VideoWriter("in.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (48, 32))
    for frame in frames:
        video.write(frame)
    video.release()
    assert volseg_cli("loop", "in.avi", "-o", name, "--json").report["frames"] == 15
    written = cv2.imread(name) if name.endswith("tif") else cv2.VideoCapture(name).read()[1]
    assert np.abs(written - frames[0].astype(int)).mean() < 5


def test_what_is_no_video_or_cannot_become_one_is_refused(volseg_cli, tmp_path):
    (tmp_path / "in.mp4").write_text("not a video")
    np.save("floats.npy", np.zeros((8, 9, 9)))
    assert "not a video" in volseg_cli("loop", "in.mp4", "-o", "out.gif").stderr
    assert "8-bit" in volseg_cli("loop", "floats.npy", "-o", "out.gif").stderr
    assert not (tmp_path / "out.gif").exists()
