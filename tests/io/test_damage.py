"""Whatever is done to a file, reading it gives a result or a message: never a traceback or a hang."""

import json
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.made_files import dicom_stack, enhanced, notes, one_handed, save_dicom
from volseg.errors import VolsegError
from volseg.grid import Grid
from volseg.io.labels import write_labels
from volseg.io.seeds import read_seeds, write_seeds
from volseg.io.volumes import read_volume
from volseg.seeds import Seeds

SEEDS = Seeds(one_handed(), Grid.regular((6, 9, 12)), {1: "liver"}, {1: (1, 2, 3)}, 7)
MARKUPS = [
    {
        "type": "Curve",
        "coordinateUnits": "mm",
        "controlPoints": [{"label": "a-1", "position": [1, 2, 3]}] * 2,
    },
    {"type": "ROI", "center": [5, 5, 3], "size": [2, 2, 2], "orientation": [1, 0, 0, 0, 1, 0, 0, 0, 1]},
]
LABEL = {
    "name": "a",
    "colour": "#ff0000",
    "radius": 1,
    "strokes": [[[1, 1, 1], [4, 2, 1]]],
    "boxes": [[[6, 6, 2], [7, 7, 3]]],
}
DOCUMENTS = [{"markups": MARKUPS}, {"version": 1, "coordinates": "LPS", "background": "a", "labels": [LABEL]}]
TEXTS = {
    "a.csv": 'i;j;k;label;radius\n1;2,0;3;"liver";1\n4;5;1;2;\n',
    "a.fcsv": "# CoordinateSystem = LPS\n# columns = id,x,y,z,label\n0,1,2,3,a-1\n",
    "a.mrk.json": json.dumps(DOCUMENTS[0]),
}
ROUNDS = 60


def damaged(content, random):
    changed = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at = random.integers(min(len(changed), 1500))
        kept_length = random.random() < 0.7
        changed[at : at + (1 if kept_length else random.integers(4))] = bytes(
            [random.choice(list(b'\0\1\x7f\xff09-e,"\n'))]
        )
    return changed


def survive(path, read):
    random, content = np.random.default_rng(0), path.read_bytes()
    read()
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, random))
        with notes(), suppress(VolsegError):
            read()


@pytest.mark.parametrize("name", [*TEXTS, "a.json", "a.label", "a.nii", "a.seg.nrrd", "a.tif", "a.npy"])
def test_damaged_seed_files(tmp_path, name):
    path = seeds = tmp_path / name
    if name in TEXTS:
        path.write_text(TEXTS[name])
    elif name == "a.label":
        write_labels(path, SEEDS)
        write_seeds(seeds := tmp_path / "a.npy", SEEDS)
    else:
        write_seeds(path, SEEDS)
    survive(path, lambda: read_seeds(seeds, SEEDS.grid))


@pytest.mark.parametrize("form", ["slices", "multiframe", "zip", "nifti"])
def test_damaged_scans(tmp_path, form):
    slices, scan = dicom_stack([0, 2, 4, 8], shape=(4, 4)), tmp_path / "scan"
    for number, each in enumerate(slices):
        each.SOPInstanceUID = f"1.2.{number}"
    path = save_dicom(scan, [enhanced(slices)] if form == "multiframe" else slices)[0]
    if form == "zip":
        path = scan = tmp_path / shutil.make_archive(scan, "zip", scan)
    elif form == "nifti":
        write_seeds(path := (scan := tmp_path / "a.nii"), SEEDS)
    survive(path, lambda: read_volume(scan))


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


def with_one_value_replaced(node, data):
    if not isinstance(node, dict | list) or data.draw(st.integers(0, 5)) == 5:
        return data.draw(anything)
    key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    changed = node.copy()
    changed[key] = with_one_value_replaced(node[key], data)
    return changed


@pytest.mark.parametrize("document", DOCUMENTS)
@given(data=st.data())
def test_json_of_the_wrong_shape(tmp_path_factory, document, data):
    path = tmp_path_factory.getbasetemp() / "shape.json"
    path.write_text(json.dumps(with_one_value_replaced(document, data)))
    with suppress(VolsegError):
        assert read_seeds(path, SEEDS.grid).array.shape == SEEDS.grid.shape
