import numpy as np
import pytest
from PIL import Image
from scipy.stats import entropy

from tests.methods.scenes import ball, contrast, cut_cost, labellings, painted
from volseg.energy.boundary import Boundary
from volseg.energy.minimise import alternate
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.methods import grabcut
from volseg.methods._grabcut.barrier import barrier_distance
from volseg.metrics import dice
from volseg.seeds import Seeds

DISC = ball((60, 80), 16)
PHOTO = painted(DISC, [(60, 120, 70), (150, 110, 60)], 20)
BOX = (16, 8, 64, 52)


@pytest.mark.parametrize("appearance", ["mixture", "histogram"])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_object_in_a_box_is_found(appearance, channels):
    result = grabcut(PHOTO[..., :channels], BOX, appearance=appearance)
    assert dice(result.labels.array[0], DISC) > 0.97
    assert (np.diff(result.energies) <= 0).all()


def test_corners_and_slices_name_the_same_box():
    truth = ball((24, 30, 36), 7, (10, 15, 22))
    scan = painted(truth, [0, 5], 1)
    labels = grabcut(scan, (12, 5, 1, 32, 25, 19)).labels.array
    assert dice(labels, truth) > 0.97
    assert np.array_equal(grabcut(scan, np.s_[1:20, 5:26, 12:33]).labels.array, labels)


def test_a_large_picture_is_outlined_at_full_size():
    truth = ball((400, 400), 120)
    assert np.array_equal(grabcut(painted(truth, [50, 200], 5), (40, 40, 360, 360)).labels.array[0], truth)


def test_an_object_may_run_off_the_picture_and_a_box_may_fill_it():
    assert dice(grabcut(PHOTO[:35], (16, 8, 64, 99)).labels.array[0], DISC[:35]) > 0.97
    assert dice(grabcut(PHOTO, (0, 0, 80, 60)).labels.array[0], DISC) > 0.97


def test_histograms_report_the_entropy_of_the_regions():
    image = np.random.default_rng(0).integers(0, 6, DISC.shape) + 4 * DISC
    result = grabcut(image, (3, 3, 76, 56), appearance="histogram")
    sides = [np.bincount(image[result.labels.array[0] == side]) for side in (0, 1)]
    assert result.energy_parts["entropy"] == pytest.approx(sum(side.sum() * entropy(side) for side in sides))


def test_strokes_and_masks_are_obeyed():
    marks = np.zeros(DISC.shape, np.uint8)
    marks[30, 38:42], marks[2, 2:6] = 1, 5
    grid = Grid.regular((1, *DISC.shape))
    labels = grabcut(PHOTO, BOX, Seeds(marks[None], grid, {1: "background", 5: "pear"})).labels
    assert set(labels.array[0][marks == 5]) == {5}
    assert not labels.array[0][marks == 1].any()
    assert labels.names == {5: "pear"}
    only_background = Seeds(marks[None] == 1, grid, background=1)
    assert not grabcut(PHOTO, BOX, only_background).labels.array[0][marks == 1].any()
    left = np.indices(DISC.shape)[1] < 45
    assert not grabcut(PHOTO, BOX, within=left).labels.array[0][~left].any()


@pytest.mark.parametrize(
    ("box", "message"),
    [((1, 2, 3), "two corners"), ((50, 40, 20, 20), "not its size"), ((90, 0, 99, 9), "outside the image")],
)
def test_bad_boxes_are_refused(box, message):
    with pytest.raises(InputError, match=message):
        grabcut(PHOTO, box)


def test_an_empty_box_is_refused():
    with pytest.raises(InputError, match="Nothing in the box"):
        grabcut(np.zeros((20, 20)), (5, 5, 15, 15))


def test_the_barrier_is_the_range_along_the_best_path():
    heights = np.array([[0, 9, 1, 1], [1, 9, 9, 2], [1, 3, 2, 1]], np.float32)[None]
    barriers = barrier_distance(heights[..., None], heights == 0)
    assert barriers[0].tolist() == [[0, 9, 3, 3], [1, 9, 9, 3], [1, 3, 3, 3]]


def test_a_round_with_fixed_voxels_and_a_prior_is_the_least_of_all_labellings():
    random = np.random.default_rng(0)
    image, costs, prior = random.random((3, 4)), random.random((2, 12)), random.random((3, 4)) / 4
    fixed = np.zeros((1, 3, 4), np.uint8)
    fixed[0, 0, 0], fixed[0, 2, 3] = 1, 2
    every = labellings((3, 4))
    every = every[(every[:, 0, 0] == 0) & (every[:, 2, 3] == 1)]
    energies = np.where(every, costs[1].reshape(3, 4) + prior, costs[0].reshape(3, 4)).sum(axis=(1, 2))
    energies += 0.3 * np.pi / 4 * cut_cost(every, *contrast(image))
    boundary = Boundary.of(Grid.regular((1, 3, 4)), 0.3, 4, image[None, ..., None])
    index = np.arange(12, dtype=np.int32).reshape(1, 3, 4)
    descent = alternate(boundary, index, costs, lambda _: costs, "grid", fixed=fixed, prior=prior[None])
    assert np.array_equal(descent.labels[0], every[energies.argmin()])
    assert descent.energies == pytest.approx([energies.min()], rel=1e-4)


def test_a_real_photograph(shared):
    folder = shared / "data/photos/llama"
    image, truth = (np.array(Image.open(folder / name)) for name in ("image.jpg", "truth.png"))
    result = grabcut(image, [int(word) for word in (folder / "box.txt").read_text().split()])
    assert dice(result.labels.array[0], truth) > 0.94
    assert (np.diff(result.energies) <= 0).all()


def test_in_a_scan_the_organ_in_the_middle_is_chosen_over_brighter_bone():
    organ, bone = ball((30, 30, 30), 8), ball((30, 30, 30), 4, (7, 7, 7))
    labels = grabcut(painted(organ + 2 * bone, [0, 60, 900], 12), (4, 4, 4, 25, 25, 25)).labels.array
    assert dice(labels * ~bone, organ) > 0.95


def test_the_box_tells_which_unnamed_strokes_are_the_background():
    marks = np.zeros(DISC.shape, np.uint8)
    marks[2, 2:9] = 1
    with pytest.raises(InputError, match="--background"):
        grabcut(PHOTO, BOX, marks)
    marks[30, 38:42] = 2
    assert dice(grabcut(PHOTO, BOX, marks).labels.array[0] == 2, DISC) > 0.97
