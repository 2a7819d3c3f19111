import os
from contextlib import contextmanager

import numpy as np
import pytest

import volseg as vs
from volseg.io.pictures import read_picture, write_picture
from volseg.io.videos import read_video, write_video

FRAMES = np.random.default_rng(0).integers(0, 255, (12, 48, 48, 3), np.uint8)


@contextmanager
def files_limited_to(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "ppm", "webp", "gif", "avi", "mp4"])
@pytest.mark.parametrize("share", [0.5, 0.99, 0.99999])
def test_a_cut_off_file_never_replaces_a_good_one(suffix, share, tmp_path):
    path = tmp_path / f"out.{suffix}"
    write, pixels = (write_video, FRAMES) if suffix in ("gif", "avi", "mp4") else (write_picture, FRAMES[0])
    write(path, pixels)
    good = path.read_bytes()
    with pytest.raises(vs.InputError, match="Cannot write"), files_limited_to(int(len(good) * share)):
        write(path, pixels)
    assert path.read_bytes() == good


@pytest.mark.parametrize("suffix", ["avi", "mp4"])
def test_a_cut_off_video_is_not_read_as_a_shorter_one(suffix, tmp_path):
    write_video(path := tmp_path / f"in.{suffix}", FRAMES)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(vs.InputError, match="cut off"):
        read_video(path)


@pytest.mark.parametrize(
    "name", ["K\udcfcche/\udce9.avi", "K\udcfcche/a.mp4", "写真/50%d.avi", "K\udcfcche/a.gif"]
)
def test_any_path_holds_a_video(name, tmp_path):
    try:
        (tmp_path / name).parent.mkdir()
    except (OSError, UnicodeError):
        pytest.skip("This file system takes only Unicode names.")
    write_video(tmp_path / name, FRAMES, 10)
    frames, rate = read_video(tmp_path / name)
    assert (frames.shape, rate) == (FRAMES.shape, 10)


def test_a_video_with_odd_sides_loses_no_pixels(tmp_path):
    write_video(tmp_path / "odd.mp4", FRAMES[:, :47, :45])
    assert read_video(tmp_path / "odd.mp4")[0].shape == (12, 48, 46, 3)


def test_what_is_only_unsupported_is_not_called_damaged(tmp_path):
    write_video(path := tmp_path / "in.avi", FRAMES)
    path.write_bytes(path.read_bytes().replace(b"MJPG", b"ZZZZ").replace(b"\xff\xd8\xff", b"abc"))
    with pytest.raises(vs.InputError, match="codec"):
        read_video(path)
    (path := tmp_path / "phone.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    with pytest.raises(vs.InputError, match="export it as PNG"):
        read_picture(path)
