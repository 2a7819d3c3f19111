from dataclasses import replace

import numpy as np
import pytest

import volseg as vs
from benchmarks.tabletop import TURNED_OVER, photograph, ring, shape, standing
from volseg.camera import rigid
from volseg.reconstruct.sides import match_surfaces


def test_a_pot_that_stood_on_its_head_gets_its_hollow_from_the_second_set(volseg_cli, tmp_path):
    pot, cameras = shape("pot"), ring(12, 15, (320, 240)) + ring(8, 55, (320, 240), seed=1)
    vs.write_views(tmp_path / "first", photograph(pot, cameras, TURNED_OVER))
    elsewhere = rigid(0.01 * np.eye(3)[[1, 2, 0]], (1, 2, 3))
    second = [replace(view, camera=view.camera.moved(elsewhere)) for view in photograph(pot, cameras, seed=1)]
    vs.write_views(tmp_path / "second", second)
    options = "--turned-over", tmp_path / "second", "--resolution", 96, "--json"
    report = volseg_cli("reconstruct", tmp_path / "first", "-o", tmp_path / "pot.ply", *options).report
    assert (report["views"], report["closed"], report["pieces"]) == (40, True, 1)
    truth = pot.transformed(standing(pot, TURNED_OVER))
    scores = vs.compare_meshes(vs.read_mesh(tmp_path / "pot.ply"), truth, tolerance=1.25)
    assert scores["accuracy"] < 0.8
    assert scores["completeness"] > 0.95


def test_sides_with_no_pattern_in_common_are_refused():
    ball = shape("ball")
    first, second = (
        replace(ball, colours=np.random.default_rng(seed).integers(0, 255, ball.vertices.shape, np.uint8))
        for seed in (0, 1)
    )
    with pytest.raises(vs.InputError, match="too little of the same pattern"):
        match_surfaces(first, second)
