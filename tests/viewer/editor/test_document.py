import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from volseg import Grid, InputError, Seeds
from volseg.viewer.editor.document import Document
from volseg.viewer.editor.journal import Journal
from volseg.viewer.editor.strokes import brush_mask

GRID = Grid.regular((6, 20, 24))


@pytest.fixture
def open_document(tmp_path):
    journals = []

    def opened(grid=GRID):
        if journals:
            journals[-1].close()
        journals.append(Journal(tmp_path / "strokes", "image"))
        return Document(grid, journals[-1])

    yield opened
    journals[-1].close()


def dab(document, value=1, point=(8, 8), radius=2):
    document.paint(0, 2, np.array([point], float), radius, value)


@pytest.mark.parametrize("axis", range(3))
def test_the_brush_is_round_in_millimetres(open_document, oblique, axis):
    grid = oblique[0].grid
    document = open_document(grid)
    ends = np.array([(6.3, 7.1), (15.2, 13.4)])
    document.paint(axis, 9, ends, 4.0, 1)
    start, end = document.planes.grid.to_world(np.insert(ends, axis, 9, axis=1))
    offsets = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - start
    share = np.clip(offsets @ (end - start) / np.sum((end - start) ** 2), 0, 1)
    near = np.linalg.norm(offsets - share[..., None] * (end - start), axis=-1) <= 4
    normal = document.planes.grid.world_from_index[:3, axis]
    assert np.array_equal(document.array == 1, near & (np.abs(offsets @ normal) < 1e-6))


def test_a_fine_brush_leaves_no_gaps_and_may_leave_the_picture():
    mask = brush_mask(np.array([(-30, 3.4), (50, 5.5)]), 0.01, np.array([5.0, 1.0]), (10, 10))
    assert mask.any(axis=1).all() and mask.sum() <= 12
    assert not brush_mask(np.array([(-30.0, -30.0)]), 2, np.ones(2), (10, 10)).any()


def test_random_edits_undo_redo_and_survive_reopening(open_document):
    random, document = np.random.default_rng(1), open_document()
    states = [(document.array.copy(), document.labels)]
    for step in range(30):
        if step % 7 == 3:
            document.add_label()
        elif step % 11 == 10:
            document.remove_label(min(document.labels))
        else:
            value = random.choice([0, *document.labels])
            document.paint(step % 3, random.integers(6), random.uniform(0, 12, (3, 2)), 2, int(value))
        if document.journal.position == len(states):
            states.append((document.array.copy(), document.labels))
    assert len(states) > 20
    for move, expected in (("undo", states[-2::-1]), ("redo", states[1:])):
        for count, (array, labels) in enumerate(expected):
            document = open_document() if count % 5 == 0 else document
            getattr(document, move)()
            assert np.array_equal(document.array, array) and document.labels == labels


def test_a_new_stroke_ends_redo_and_an_empty_one_is_no_step(open_document):
    document = open_document()
    dab(document)
    dab(document, point=(15, 15))
    document.undo()
    dab(document)
    assert (document.journal.position, document.journal.length) == (1, 2)
    dab(document, 255)
    document.redo()
    assert document.seeds().counts == {255: 13}


def test_undo_tells_which_slice_it_changed(open_document, oblique):
    document = open_document(oblique[0].grid)
    document.paint(2, 7, np.array([(9.0, 9.0)]), 4, 1)
    document.add_label()
    assert open_document(oblique[0].grid).drawn_slices == {(2, 7)}
    document = open_document(oblique[0].grid)
    assert [document.undo(), document.undo(), document.drawn_slices, document.redo()] == [
        None,
        (2, 7),
        set(),
        (2, 7),
    ]


def test_a_closed_contour_marks_its_inside_and_a_ring_that_spares_other_strokes(open_document):
    document = open_document()
    dab(document, document.add_label(), (10, 3), 0.5)
    document.fill_contour(0, 2, np.array([(5, 5), (5, 15), (14, 15), (14, 5)]), 1)
    plane = document.planes.slice_of(document.array, 0, 2)
    assert plane[10, :8].tolist() == [0, 0, 255, 2, 0, 0, 1, 1]
    assert (plane == 1).sum() == 8 * 9


@pytest.mark.parametrize(
    ("value", "name", "message"),
    [
        (1, " Background", "Another label"),
        (255, "air", "keeps its name"),
        (1, "\n", "1 to 100"),
        (9, "x", "no label"),
    ],
)
def test_names_cannot_confuse_the_background(open_document, value, name, message):
    with pytest.raises(InputError, match=message):
        open_document().change_label(value, name, (1, 2, 3))


def test_loaded_seeds_keep_their_values_and_background(open_document):
    document, array = open_document(), np.zeros(GRID.shape, np.uint16)
    array[1, 2, 3], array[2, 5, 5], array[3, 9, 9] = 1, 2, 300
    document.load(Seeds(array, GRID, {300: "liver", 2: "background"}, background=1))
    seeds = document.seeds()
    assert np.array_equal(seeds.array, array)
    assert seeds.names == {1: "background", 2: "label 2", 300: "liver"}
    assert seeds.choose_background()[0] == 1


def test_a_journal_in_use_newer_or_damaged_is_refused_and_left_alone(open_document, tmp_path):
    document, path = open_document(), tmp_path / "strokes"
    dab(document)
    with pytest.raises(InputError, match="Another editor"):
        Journal(path, "image")
    document.journal.close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")
    for content, message in ((path.read_bytes(), "version 3"), (b"notes" * 100, "not a database")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            Journal(path, "image")
        assert path.read_bytes() == content


def test_the_state_loads_no_gui():
    script = "import sys, volseg.viewer.editor.session; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True)
    assert not {"trame", "pyvista", "vtkmodules", "aiohttp"} & set(loaded.stdout.split())
