import nibabel
import numpy as np
import pytest

from tests.io.made_files import oblique_grid, one_handed, ramp
from volseg.errors import InputError
from volseg.grid import Grid, Source
from volseg.io.labels import write_labels
from volseg.io.volumes import read_volume, write_volume
from volseg.preview import draw_preview
from volseg.resample import resample_labels, resample_volume
from volseg.seeds import Seeds
from volseg.volume import LabelMap, Volume

BOX = np.s_[1:5, 2:, ::-1]
PLACED, UNPLACED = (
    oblique_grid().with_source(Source()),
    Grid.regular((6, 9, 12)).with_source(Source(placed=False)),
)


def test_a_crop_keeps_its_source_and_is_written_in_its_own_place(tmp_path):
    write_volume(tmp_path / "a.nii", Volume(one_handed(), PLACED))
    part = read_volume(tmp_path / "a.nii").crop(BOX)
    assert part.source.path == tmp_path / "a.nii"
    write_labels(tmp_path / "b.nii", LabelMap.of(part))
    whole, cropped = (nibabel.load(tmp_path / name).affine for name in ("a.nii", "b.nii"))
    np.testing.assert_allclose(cropped @ (0, 0, 0, 1), whole @ (11, 2, 1, 1), atol=1e-4)


@pytest.mark.parametrize(("own", "grid"), [(UNPLACED, PLACED), (PLACED, UNPLACED), (PLACED, PLACED)])
def test_a_file_without_a_position_is_matched_voxel_for_voxel(own, grid):
    seeds = Seeds(one_handed(), own, {1: "liver"}, background=7)
    moved = resample_labels(seeds, grid)
    assert (moved.grid, moved.names, moved.background) == (grid, {1: "liver"}, 7)
    np.testing.assert_array_equal(moved, one_handed())
    np.testing.assert_array_equal(
        resample_labels(LabelMap(one_handed(), own), grid.crop(BOX)), one_handed()[BOX]
    )


@pytest.mark.parametrize(("own", "grid"), [(UNPLACED, PLACED), (PLACED, UNPLACED)])
def test_another_size_without_a_position_is_refused(own, grid):
    smaller = own.crop(BOX).with_source(own.source)
    with pytest.raises(InputError, match="holds no position"):
        resample_labels(LabelMap(one_handed()[BOX], smaller), grid)


def test_another_frame_of_reference_is_refused():
    first, second = (PLACED.with_source(Source(frame_of_reference=uid)) for uid in ("1.2", "1.3"))
    for resample, kind in ((resample_labels, LabelMap), (resample_volume, Volume)):
        with pytest.raises(InputError, match="frame of reference"):
            resample(kind(one_handed(), first), second)


def test_a_ramp_is_resampled_exactly():
    def ramp_on(grid):
        return Volume(ramp(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))), grid)

    around = Grid.regular((20, 20, 20), 1.5, PLACED.to_world((3, 4, 6)) - 15)
    np.testing.assert_allclose(resample_volume(ramp_on(around), PLACED), ramp_on(PLACED), atol=0.01)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, (1, 40, 30, 4)),
        ({"like": np.zeros((40, 30, 4))}, (40, 30, 4)),
        ({"like": np.zeros((40, 30)), "spacing": (1, 2, 2)}, (1, 40, 30, 4)),
        ({"spacing": (1, 2, 3)}, (40, 30, 4)),
        ({"channel_axis": 0}, (1, 30, 4, 40)),
    ],
)
def test_what_tells_a_narrow_volume_from_a_colour_picture(options, shape):
    assert np.asarray(Volume.of(np.zeros((40, 30, 4)), **options)).shape == shape


def test_a_preview_marks_sides_and_sizes_only_if_the_file_states_them(monkeypatch):
    def texts(source):
        written = []
        monkeypatch.setattr("volseg.preview._write", lambda image, place, text, *_: written.append(text))
        draw_preview(Volume(one_handed(), PLACED.with_source(source)), one_handed())
        return set(written)

    assert texts(Source()) >= {*"APRLSI", "axial"}
    assert not texts(Source(placed=False)) & {*"APRLSI", "axial"}
    assert not any(text.endswith(("mm", "ml")) for text in texts(Source(placed=False, measured=False)))
