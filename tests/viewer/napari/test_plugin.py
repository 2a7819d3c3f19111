"""Runs `in_window.py` on a virtual display. Qt gets a process of its own, apart from VTK and the browser."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path


def test_the_plugin_in_a_real_window(need, display, tmp_path):
    need("napari", find_spec("napari") is not None)
    settings = {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb", "NAPARI_CONFIG": ""}
    settings |= {"XDG_CONFIG_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-x", "--basetemp", tmp_path / "inner"]
    done = subprocess.run(
        [*command, Path(__file__).with_name("in_window.py")],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
