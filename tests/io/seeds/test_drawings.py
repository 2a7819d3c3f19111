import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tests.io.made_files import oblique_grid
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.formats import format_of
from volseg.io.seeds import read_seeds

GRID = oblique_grid((10, 20, 24))
INDICES = np.moveaxis(np.indices(GRID.shape), 0, -1)
POSITIONS = GRID.to_world(INDICES)
LIVER, OUTSIDE = (2, 5, 7), (8, 15, 20)
TO_RAS = np.array([-1, -1, 1])


def read(folder, name, content, grid=GRID):
    text = content if isinstance(content, str) else json.dumps(content, default=np.ndarray.tolist)
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return read_seeds(folder / name, grid)


def strokes(*labels, coordinates="voxel"):
    return {"version": 1, "coordinates": coordinates, "labels": labels}


def named_voxels(seeds):
    return {
        seeds.name_of(value): [tuple(index) for index in np.argwhere(seeds.array == value)]
        for value in seeds.counts
    }


BOTH = {"liver": [LIVER], "background": [OUTSIDE]}


@pytest.mark.parametrize(
    ("coordinates", "place"),
    [
        ("voxel", lambda index: index[::-1]),
        ("world", GRID.to_world),
        ("ras", lambda index: GRID.to_world(index) * TO_RAS),
    ],
)
def test_points_in_each_frame(tmp_path, coordinates, place):
    labels = [{"name": name, "points": [place(index)]} for name, (index,) in BOTH.items()]
    assert named_voxels(read(tmp_path, "a.json", strokes(*labels, coordinates=coordinates))) == BOTH


index_within = st.tuples(*(st.floats(0, size - 1) for size in GRID.shape))


@given(index_within, index_within, st.floats(0, 4))
def test_a_stroke_is_unbroken_and_marks_what_is_within_its_radius(tmp_path_factory, first, last, radius):
    ends = GRID.to_world([first, last])
    content = strokes({"value": 3, "radius": radius, "strokes": [ends]}, coordinates="LPS")
    marked = read(tmp_path_factory.getbasetemp(), "a.json", content).array == 3
    distances = np.linalg.norm(POSITIONS[..., None, :] - np.linspace(*ends, 100), axis=-1).min(axis=-1)
    assert marked[distances < radius - 1e-3].all()
    assert (distances[marked] < max(radius, np.linalg.norm(GRID.spacing) / 2) + 0.2).all()
    assert ndimage.label(marked, np.ones((3, 3, 3)))[1] == 1


def test_boxes_include_their_corners_and_later_marks_cover_earlier(tmp_path):
    content = strokes(
        {"name": "a", "boxes": [[[30, 4, 3], [20, 2, 3]]]}, {"name": "b", "value": 1, "points": [[21, 3, 3]]}
    )
    expected = np.zeros(GRID.shape, int)
    expected[3, 2:5, 20:], expected[3, 3, 21] = 2, 1
    np.testing.assert_array_equal(read(tmp_path, "a.json", content).array, expected)


def test_a_picture_takes_two_coordinates(tmp_path):
    seeds = read(
        tmp_path, "a.json", strokes({"name": "a", "radius": 1, "points": [[3, 1]]}), Grid.regular((1, 4, 6))
    )
    assert np.argwhere(seeds.array[0]).tolist() == [[0, 3], [1, 2], [1, 3], [1, 4], [2, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"version": 3}, "Upgrade volseg"),
        ({"version": 1, "labels": []}, "at coordinates: Field required"),
        (strokes({"name": "a", "piont": []}), r"labels\[0\].piont: this key is not known"),
        (strokes({"name": "a", "points": [[1, 2]]}), "Give x, y and z"),
        (strokes({"name": "a", "points": [[1, 2, float("nan")]]}), r"points\[0\]\[2\]"),
        (
            strokes({"name": "a", "radius": 50, "points": [[1, 2, 3], [1, 2, 10]]}),
            r"points\[1\] lies outside",
        ),
        (
            strokes({"name": "a", "points": [GRID.to_world(LIVER) * TO_RAS]}, coordinates="LPS"),
            "all fit as RAS",
        ),
        (strokes({"name": "a", "value": 1}, {"name": "b", "value": 1}), "a and b the value 1"),
        (strokes({"name": "a", "points": [[1, 1, 1]]}, {"name": "b", "points": [[1, 1, 1]]}), "covered"),
        ('{"version": 1, "version": 1}', "twice"),
    ],
)
def test_mistakes_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.json", content)


@pytest.mark.parametrize(
    ("frame", "unit", "factor"),
    [("LPS", "mm", 1), ("RAS", "mm", TO_RAS), ("LPS", ["um", "UCUM", "micrometer"], 1000)],
)
def test_slicer_point_lists(tmp_path, frame, unit, factor):
    points = [
        {"label": f"{name}-1", "position": GRID.to_world(index) * factor} for name, (index,) in BOTH.items()
    ]
    points.append({"label": "liver-2", "position": "", "positionStatus": "undefined"})
    markup = {"type": "Fiducial", "coordinateSystem": frame, "coordinateUnits": unit, "controlPoints": points}
    assert named_voxels(read(tmp_path, "a.mrk.json", {"markups": [markup]})) == BOTH


@pytest.mark.parametrize("inside_out", [False, True])
def test_a_slicer_roi_follows_its_own_axes(tmp_path, inside_out):
    roi = {"type": "ROI", "center": GRID.to_world((4, 9, 10)), "size": [5 * 0.7, 3 * 0.9, 7 * 2.5]}
    roi |= {"orientation": GRID.direction.ravel(), "insideOut": inside_out}
    expected = (np.abs(INDICES - (4, 9, 10)) <= (3, 1, 2)).all(axis=-1)
    np.testing.assert_array_equal(
        read(tmp_path, "a.mrk.json", {"markups": [roi]}).array, expected != inside_out
    )


def test_a_folder_of_markups_takes_its_labels_from_the_file_names(tmp_path):
    corners = [(1, 1, 1), (1, 1, 9), (1, 9, 9), (1, 9, 1)]
    for name, kind, indices in (("background", "Angle", corners), ("liver", "Fiducial", [LIVER])):
        points = [{"label": "F-1", "position": position} for position in GRID.to_world(indices)]
        read(tmp_path, f"{name}.mrk.json", {"markups": [{"type": kind, "controlPoints": points}]})
    assert {name: len(at) for name, at in named_voxels(read_seeds(tmp_path, GRID)).items()} == {
        "background": 25,
        "liver": 1,
    }


@pytest.mark.parametrize(("stated", "factor"), [("0", TO_RAS), ("RAS", TO_RAS), ("1", 1), ("LPS", 1)])
def test_fcsv(tmp_path, stated, factor):
    text = f"# Markups fiducial file version = 5.2\n# CoordinateSystem = {stated}\n"
    for name, (index,) in BOTH.items():
        x, y, z = GRID.to_world(index) * factor
        text += f'1,{x},{y},{z},0,0,0,1,1,1,0,{name}-3,"a, b",,2,0\n'
    assert named_voxels(read(tmp_path, "a.fcsv", text + "2,0,0,0,0,0,0,1,1,1,0,unplaced,,,0,0\n")) == BOTH


@pytest.mark.parametrize(
    ("header", "separator", "decimal", "factor"),
    [
        ("L,P,S", ",", ".", 1),
        ("r;a;s", ";", ",", TO_RAS),
        ("X (mm)\tY (mm)\tZ (mm)", "\t", ".", 1),
        ("x, y, z", ", ", ".", 1),
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, header, separator, decimal, factor):
    lines = ["\ufeffSeeds for case 12", "", f"{header}{separator}Label", separator * 3]
    for name, (index,) in BOTH.items():
        cells = [f"{value:.3f}".replace(".", decimal) for value in GRID.to_world(index) * factor]
        lines.append(separator.join([*cells, name]))
    assert named_voxels(read(tmp_path, "a.CSV", "\r\n".join(lines))) == BOTH


def test_csv_numbers_are_label_values_and_zero_is_the_background(tmp_path):
    seeds = read(tmp_path, "a.csv", "i,j,k,label\n7,5,2,1.0\n20,15,8,0\n")
    assert named_voxels(seeds) == {"label 1": [LIVER], "background": [OUTSIDE]}


@pytest.mark.parametrize(("second", "names"), [("liver", {5: "liver", 2: "air"}), ("another point", {})])
def test_csv_names_beside_values(tmp_path, second, names):
    seeds = read(tmp_path, "a.csv", f"name,i,j,k,label\nliver,1,1,1,5\n{second},2,1,1,5\nair,9,9,9,2\n")
    assert (seeds.counts, seeds.names) == ({2: 1, 5: 2}, names)


def test_csv_coordinates_that_fit_in_two_frames_are_refused(tmp_path):
    centred = Grid.regular((20, 20, 20), 1, -10)
    with pytest.raises(InputError, match="as LPS and as RAS"):
        read(tmp_path, "a.csv", "x,y,z,label\n-3,2,1,a\n", centred)


def test_real_markups_agree_across_their_formats(shared):
    folder = shared / "data/medical/formats/slicer"
    old, new = (
        format_of(path).call("read", path, grid=None).marks
        for path in (folder / "slicer3.fcsv", folder / "midsag.mrk.json")
    )
    assert (old[0].frame, new[0].frame, len(old), {mark.label for mark in old + new}) == (
        "RAS",
        "LPS",
        56,
        {"midsag"},
    )
    np.testing.assert_allclose(
        [mark.shape.points * TO_RAS for mark in old], [mark.shape.points for mark in new]
    )


def test_a_closed_curve_is_round_between_its_control_points(tmp_path):
    grid, angles = Grid.regular((1, 90, 90)), np.arange(6) * np.pi / 3
    points = [{"position": [45 + 40 * np.cos(angle), 45 + 40 * np.sin(angle), 0]} for angle in angles]
    (tmp_path / "a.mrk.json").write_text(
        json.dumps({"markups": [{"type": "ClosedCurve", "controlPoints": points}]})
    )
    indices, _ = read_seeds(tmp_path / "a.mrk.json", grid).marks
    assert len(indices) > 220 and np.abs(np.hypot(*(indices[:, 1:] - 45).T) - 40).max() < 1
