"""The real window, on a virtual display, under real keys and clicks."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import ImageGrab

import volseg as vs


def red(pixels):
    return (pixels[:, 310:, 0] > 100) & (pixels[:, 310:, 1] < 50)


def test_the_window_answers_keys_and_the_mouse(display, oblique, tmp_path):
    vs.write_volume(tmp_path / "ct.nii.gz", oblique[0])
    vs.write_labels(tmp_path / "labels.nii.gz", oblique[1])
    environment = {name: value for name, value in os.environ.items() if "VTK" not in name} | {
        "DISPLAY": display
    }

    def xdotool(words):
        subprocess.run(["xdotool", *words.split()], env=environment, check=True)

    def screen_when(condition):
        for _ in range(1200):
            assert window.poll() is None, window.stderr.read()
            if condition(
                pixels := np.asarray(ImageGrab.grab((0, 0, 700, 500), xdisplay=display)).astype(int)
            ):
                return pixels
            time.sleep(0.1)
        pytest.fail("the window did not change as expected")

    command = [f"{sys.prefix}/bin/volseg", "view", "ct.nii.gz", "labels.nii.gz", "--size", "700,500"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as window:
        try:
            start = screen_when(lambda pixels: red(pixels).sum() > 3000)
            assert (start[250:, :300].min(axis=2) > 140).sum() > 1000, "the key help is on screen"
            xdotool("mousemove 505 250 key h")
            hidden = screen_when(lambda pixels: 50 < red(pixels).sum() < 2000)
            xdotool("mousemove 505 275 mousedown 1 mousemove 505 200 mouseup 1")
            moved = screen_when(lambda pixels: np.abs(pixels - hidden)[:440].mean() > 1)
            assert np.array_equal(moved[440:, 620:], hidden[440:, 620:]), "a slice moved, not the camera"
            xdotool("mousemove 330 20 mousedown 1 mousemove 420 20 mouseup 1")
            screen_when(lambda pixels: not np.array_equal(pixels[440:, 620:], hidden[440:, 620:]))
            xdotool("key s mousemove 22 62 click 1 mousemove 505 250 key f")
            screen_when(lambda pixels: red(pixels).sum() > 50_000)
            xdotool("key q")
            assert window.wait(120) == 0
        finally:
            window.kill()
