import os
import shutil
import subprocess

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from volseg import Grid, LabelMap, Volume


@pytest.fixture(scope="session")
def need():
    """Skips for want of a program, except in CI, which installs them all."""

    def check(what, present=None):
        if not (shutil.which(what) if present is None else present):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")

    return check


@pytest.fixture
def display(need):
    need("Xvfb")
    need("xdotool")
    # By default the server resets after each screen grab, and drops a window that is just connecting.
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1100x700x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.fixture(scope="session")
def oblique():
    """A ball of radius 12 mm, left of and above the middle of a tilted, sagittal, anisotropic scan."""
    tilt = Rotation.from_euler("xz", [12, 25], degrees=True).as_matrix()
    direction = tilt @ np.array([[0, 0, -1], [0, -1, 0], [-1, 0, 0]]).T @ np.diag([1, 1, -1])
    grid = Grid.regular((24, 56, 64), (2.5, 1.0, 0.8), (10, -20, 30), direction)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    centre = points.mean(axis=(0, 1, 2)) + np.array([7, 0, 4])
    ball = np.linalg.norm(points - centre, axis=-1) < 12
    noise = np.random.default_rng(0).normal(0, 4, grid.shape)
    scan = Volume((40 + 120 * ball + noise).astype(np.int16), grid)
    return scan, LabelMap(ball, grid, {1: "ball"}, {1: (255, 0, 0)}), centre
