import numpy as np
import pytest

import volseg as vs
from tests.segment.scenes import ball, dice, noise, ring

GRID = vs.Grid.regular((48, 48, 48))
MIDDLE = (24, 24, 24)
BALL = ball(GRID, MIDDLE, 12)
IMAGE = vs.Volume(100 * BALL + noise(GRID.shape, 10), GRID)
NOISE = vs.Volume(noise(GRID.shape, 10), GRID)


def marked(*labels):
    """Seeds from (value, place) pairs."""
    array = np.zeros(GRID.shape, np.uint8)
    for value, place in labels:
        array[place] = value
    return array


def background_of(array, image=None, **options):
    return vs.Seeds(array, GRID, **options).choose_background(image)[0]


LINE, LOOP, CORNER = np.s_[24, 24, 18:30], ring(GRID, MIDDLE, 18), np.s_[24, 3, 2:9]
SIDE_BY_SIDE = marked((1, np.s_[24, 20:28, 18]), (2, np.s_[24, 20:28, 29]))


@pytest.mark.parametrize("value", [1, 2])
@pytest.mark.parametrize(
    "name",
    [
        *["bg", "BG", " Background ", "back ground", "Back-Ground_1", "bkg", "Bkgd", "bg seeds", "BgStrokes"],
        *["backdrop", "Outside", "other", "Others", "rest", "exterior", "not tumour", "NonTumour"],
        *["Hintergrund", "arrière-plan", "背景", "background fat"],
    ],
)
def test_the_usual_names_of_the_background(name, value):
    assert background_of(SIDE_BY_SIDE, names={value: name, 3 - value: "tumour"}) == value


@pytest.mark.parametrize(
    "names", [{2: "Tumour"}, {1: "Segment_1", 2: "left kidneys"}, {1: "sky", 2: "FG"}, {2: "not background"}]
)
def test_a_label_named_as_an_object_is_not_the_background(names):
    assert background_of(SIDE_BY_SIDE, names=names) == 1


def test_the_plainest_name_wins_and_a_choice_wins_over_all():
    array, names = marked((1, LINE), (2, LOOP), (3, CORNER)), {1: "background", 2: "other", 3: "bg"}
    assert background_of(array, names=names) == 1
    assert background_of(array, names=names, background="OTHER") == 2


@pytest.mark.parametrize(
    ("array", "names"),
    [
        (SIDE_BY_SIDE, {}),
        (SIDE_BY_SIDE, {1: "bg", 2: "backdrop"}),
        (SIDE_BY_SIDE, {1: "liver", 2: "other kidney"}),
        (SIDE_BY_SIDE, {1: "thymus", 2: "liver"}),
        (SIDE_BY_SIDE, {1: "tumour", 2: "non-enhancing tumour"}),
        (marked((1, LINE), (2, LOOP)), {1: "tumour", 2: "liver"}),
        (marked((1, LINE), (2, LOOP)), {2: "skull"}),
        (marked((1, LINE), (2, LOOP)), {1: "other"}),
        (marked((1, CORNER), (2, LINE)), {}),
        (marked((2, np.s_[24, 24, 10:38]), (2, np.s_[24, 10:38, 24]), (1, np.s_[28, 27, 27])), {}),
    ],
)
def test_an_unclear_background_is_refused(array, names):
    with pytest.raises(vs.InputError, match="--background"):
        background_of(array, NOISE, names=names)


@pytest.mark.parametrize("place", [LOOP, CORNER, LOOP & (np.arange(48) < 34)])
@pytest.mark.parametrize("value", [1, 2])
def test_places_show_the_background_whatever_its_value(place, value):
    result = vs.segment_volume(IMAGE, marked((value, place), (3 - value, LINE)))
    assert result.background == value
    assert dice(result.labels.array != 0, BALL) > 0.97


def test_the_highest_value_only_confirms_another_sign():
    assert background_of(marked((1, LINE), (2, CORNER))) == 2
    in_the_corner = vs.Volume(100 * ball(GRID, (5, 3, 24), 8) + NOISE.array, GRID)
    with pytest.raises(vs.InputError, match="--background"):
        background_of(marked((1, LINE), (2, CORNER)), in_the_corner)


def test_a_ring_is_not_taken_for_the_background_of_its_own_hole():
    hollow = vs.Volume(100 * (ball(GRID, MIDDLE, 21) & ~BALL) + NOISE.array, GRID)
    with pytest.raises(vs.InputError, match="--background"):
        background_of(marked((1, LOOP), (2, LINE)), hollow)


LEFT, RIGHT, CORE = ball(GRID, (12, 24, 24), 7), ball(GRID, (38, 38, 38), 6), ball(GRID, MIDDLE, 5)
MASKS = {
    "one label": marked((1, BALL)),
    "apart": marked((1, LEFT), (2, RIGHT)),
    "nested": marked((2, BALL), (1, CORE)),
    "boxes": marked((1, np.s_[15:30, 15:30, 15:30]), (2, np.s_[2:10, 2:10, 2:10])),
    "with a speck": marked((1, LEFT), (2, RIGHT), (3, np.s_[1, 1, 1])),
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_a_finished_mask_is_refused(mask):
    image = vs.Volume(60.0 * mask + NOISE.array, GRID)
    with pytest.raises(vs.InputError, match=r"whole objects.*--mend"):
        vs.Seeds(mask, GRID).require_strokes(image)
    with pytest.raises(vs.InputError, match="--mend"):
        vs.segment_volume(image, mask)


def test_a_mask_whose_labels_touch_is_known_without_the_image():
    with pytest.raises(vs.InputError, match="whole objects"):
        background_of(MASKS["nested"])


SOLID_SEEDS = {
    "round brush": marked((1, CORE), (2, ball(GRID, (7, 7, 24), 5))),
    "boxes": marked((1, np.s_[20:28, 20:28, 20:28]), (2, np.s_[:8])),
    "trimap": marked((1, ball(GRID, MIDDLE, 8)), (2, ~ball(GRID, MIDDLE, 16))),
    "shell": marked((1, CORE), (2, ball(GRID, MIDDLE, 21) & ~ball(GRID, MIDDLE, 16))),
    "filled slices": (2 - BALL) * np.isin(np.arange(48), [16, 23, 24, 25])[:, None, None],
    "whole object and a loop": marked((1, BALL), (2, LOOP)),
}


@pytest.mark.parametrize("array", SOLID_SEEDS.values(), ids=SOLID_SEEDS)
def test_solid_marks_remain_seeds(array):
    assert dice(vs.segment_volume(IMAGE, array).labels.array == 1, BALL) > 0.97


def test_seeds_that_state_their_background_are_never_a_mask():
    assert background_of(MASKS["nested"], IMAGE, names={2: "bg"}) == 2
    assert background_of(MASKS["nested"], IMAGE, background=2) == 2


def test_the_real_seed_files_keep_their_backgrounds(shared):
    paths = sorted((shared / "data/medical/seeds").glob("*_mr.nii.gz"))
    assert paths
    for seeds in (vs.Seeds.of(vs.read_labels(path)) for path in paths):
        assert seeds.choose_background()[0] == seeds.array.max()
