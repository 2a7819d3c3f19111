from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import volseg as vs
from benchmarks.tabletop import photograph, ring, shape, standing
from volseg.camera import rigid
from volseg.reconstruct.placement import place_mesh
from volseg.reconstruct.support import Support

TURN = Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix()
ASKEW = rigid(0.013 * TURN, (3, -1, 2))


def askew(views):
    return [replace(view, camera=view.camera.moved(ASKEW)) for view in views]


@pytest.fixture(scope="module")
def pot():
    return shape("pot").transformed(standing(shape("pot"), np.eye(4)))


@pytest.fixture(scope="module")
def views():
    return askew(photograph(shape("pot"), ring(12, 20, (240, 180))))


def tilt(placed, pot):
    """Degrees. The meshes have the same vertices."""
    high = pot.vertices[:, 2] > 5
    up = np.linalg.lstsq(np.insert(pot.vertices[high], 3, 1, axis=1), placed.vertices[high, 2])[0][:3]
    return np.degrees(np.arccos(min(1, up[2] / np.linalg.norm(up))))


def test_the_cone_under_a_hull_becomes_a_flat_base(pot, views):
    hull = vs.visual_hull(views, 64).mesh
    height = np.ptp(pot.vertices[:, 2])
    placed = place_mesh(hull, views, height=height)
    assert (placed.is_closed, placed.in_mm, placed.up) == (True, True, (0, 0, 1))
    assert np.ptp(placed.vertices[:, 2]) == pytest.approx(height)
    on_table = (np.abs(placed.vertices[placed.faces, 2]) < 1e-9).all(axis=1)
    assert -placed.face_vectors[on_table, 2].sum() > 0.6 * np.pi * 28**2


def test_a_table_gives_the_vertical_but_a_wall_does_not(pot, views):
    table, wall = (Support(TURN[:, axis], ASKEW[:3, 3]) for axis in (2, 0))
    placed = place_mesh(pot.transformed(ASKEW), views, support=table)
    assert tilt(placed, pot) < 1e-3
    assert not placed.in_mm
    hung = place_mesh(pot.transformed(ASKEW), views, support=wall)
    assert tilt(hung, pot) < 2
    assert hung.volume == pytest.approx(pot.volume * 0.013**3)


def test_the_marker_sheet_gives_the_size_and_the_vertical(pot):
    views = askew(photograph(shape("pot"), ring(8, 45, (640, 480)), sheet=True))
    placed = place_mesh(pot.transformed(ASKEW), views)
    assert placed.in_mm
    assert np.ptp(placed.vertices[:, 2]) == pytest.approx(np.ptp(pot.vertices[:, 2]), rel=0.005)
    assert tilt(placed, pot) < 0.2


@pytest.mark.parametrize("paper, box", [("a4", b"595.2"), ("Letter", b"612 792")])
def test_the_sheet_is_a_page_of_the_papers_size(paper, box, volseg_cli, tmp_path):
    assert volseg_cli("markers", "-o", tmp_path / "sheet.pdf", "--paper", paper).status == 0
    assert b"/MediaBox [ 0 0 " + box in (tmp_path / "sheet.pdf").read_bytes()
    assert "End the name in .pdf" in volseg_cli("markers", "-o", tmp_path / "sheet.png").stderr
