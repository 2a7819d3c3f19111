"""Volumes that stay in their files."""

import asyncio
import io
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import volseg as vs
from tests.blocks.conftest import SMALL
from volseg.blocks.options import BlockOptions, block_options
from volseg.metrics import dice
from volseg.viewer.contents import load
from volseg.viewer.editor.api import Api
from volseg.viewer.editor.session import Session


@contextmanager
def small_blocks():
    token = block_options.set(SMALL)
    try:
        yield
    finally:
        block_options.reset(token)


@contextmanager
def opened_as_large(name, **options):
    with small_blocks(), closing(Session.open(Path(name), **options)) as session:
        yield session


@pytest.fixture(params=["ct.ome.zarr", "ct.tif"])
def name(request, oblique, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vs.write_volume(request.param, oblique[0])
    return request.param


def paint(session):
    document = session.document
    ball = document.planes.turn(session.volume.array > 100)
    index, row, column = np.rint(np.argwhere(ball).mean(axis=0)).astype(int).tolist()
    document.paint(0, index, np.array([[row - 1, column], [row + 1, column]]), 1, 1)
    bottom, right = np.subtract(ball.shape[1:], 1)
    document.paint(0, index, np.array([[0, 0], [0, right], [bottom, right], [bottom, 0], [0, 0]]), 1, 255)


def test_a_copy_is_edited_and_the_whole_is_saved(name, oblique):
    with opened_as_large(name) as session:
        assert session.volume.grid.size <= SMALL.reduced and session.whole.is_lazy
        paint(session)
        strokes = session.document.array.copy()
        assert not session.save().result().moved
        assert not session.save().result().moved, "its own Zarr is recognised"
    assert dice(vs.read_labels("ct_labels.ome.zarr").array, oblique[1].array) > 0.97
    assert vs.read_mesh("ct_surface.stl").volume == pytest.approx(7238, rel=0.05)
    again = vs.segment_volume(scan := vs.read_volume(name), vs.read_seeds("ct_seeds.ome.zarr", scan))
    assert dice(again.labels.array, oblique[1].array) > 0.97
    for options in ({}, {"seeds": Path("ct_seeds.ome.zarr"), "output": Path("other.tif")}):
        with opened_as_large(name, **options) as session:
            assert np.array_equal(session.document.array, strokes)


def test_a_journal_of_the_whole_volume_carries_on(name):
    with closing(Session.open(Path(name))) as session:
        paint(session)
        strokes = session.document.array
    with opened_as_large(name) as session:
        assert session.whole is None and np.array_equal(session.document.array, strokes)
        assert Path("ct_labels.nii.gz") in session.save().result().written


@pytest.mark.parametrize("axis", range(3))
def test_the_finer_picture_lies_on_the_coarse_one(name, axis):
    with opened_as_large(name) as session:
        ball = session.document.planes.turn(session.volume.array > 100)
        index = int(np.argwhere(ball)[:, axis].mean())
        found = asyncio.run(Api(session).detail(axis, index, 0, (100, 10), ((1, -5), (99, 99))))
    fine, (low, high) = np.asarray(Image.open(io.BytesIO(found["picture"]))), np.array(found["corners"])
    assert fine.size > 1.5 * ball.take(index, axis).size
    middle = low + (np.argwhere(fine > 128).mean(axis=0) + 0.5) / fine.shape * (high - low)
    assert middle == pytest.approx(np.argwhere(ball.take(index, axis)).mean(axis=0), abs=0.35)


def test_the_viewer_takes_reduced_copies(name, oblique):
    vs.write_labels("ball" + name[2:], oblique[1])
    with small_blocks():
        scan, ball = load([name, "ball" + name[2:]], {})
    assert scan.value.array.size <= SMALL.reduced
    bright = scan.value.grid.to_world(np.argwhere(scan.value.array > 100).mean(axis=0))
    assert ball.mesh.vertices.mean(axis=0) == pytest.approx(bright, abs=1)


def test_the_copy_by_which_stored_journals_know_a_volume_stays_the_same(tmp_path, monkeypatch):
    """If the reduction changes, the editor must still make the old copy for the journals that name it."""
    monkeypatch.chdir(tmp_path)
    vs.write_volume("ramp.tif", (np.arange(30 * 40 * 50) % 251).astype(np.uint8).reshape(30, 40, 50))
    with opened_as_large("ramp.tif") as session:
        assert session.document.journal.image.startswith("reduced 940dac58bd9bee88")
    assert BlockOptions().reduced == 2**25
