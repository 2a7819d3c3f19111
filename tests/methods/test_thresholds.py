import numpy as np
import pytest
from skimage.filters import threshold_otsu

from tests.methods.scenes import ball, four_regions, labellings, length, painted
from volseg.errors import InputError
from volseg.methods import clean_probabilities, subtract_background, threshold
from volseg.metrics import dice
from volseg.volume import Volume

DISC = ball((60, 70), 18)


@pytest.mark.parametrize(("level", "low", "high"), [(3, 3, 9), ((2, 5), 2, 5), ((None, 4), 0, 4)])
def test_a_plain_threshold_includes_its_limits(level, low, high):
    image = np.random.default_rng(0).integers(0, 9, (5, 6, 7))
    assert np.array_equal(
        threshold(image, level, smoothness=0).labels.array, (image >= low) & (image <= high)
    )


def test_otsu_agrees_with_scikit_image():
    image = painted(DISC, [80, 150], 20).astype(np.uint8)
    assert np.array_equal(threshold(image, smoothness=0).labels.array[0], image > threshold_otsu(image))


@pytest.mark.parametrize("seed", range(4))
def test_the_cut_is_the_least_of_all_labellings(seed):
    image, every = np.random.default_rng(seed).random((3, 4)), labellings((3, 4))
    result = threshold(image, 0.5, smoothness=0.4, connectivity=4)
    wrong = (np.abs(image - 0.5) * (every != (image >= 0.5))).sum(axis=(1, 2))
    assert result.energy == pytest.approx(
        (wrong / result.details["noise"] + 0.4 * length(every)).min(), rel=1e-3
    )


@pytest.mark.parametrize("truth", [DISC, ball((24, 24, 24), 9)])
def test_the_cut_removes_noise_at_any_scale_of_intensity(truth):
    image = painted(truth, [0, 1], 0.5)
    labels = threshold(image, 0.5).labels.array
    assert dice(labels.squeeze(), truth) > 0.94 > 0.8 > dice(image > 0.5, truth)
    assert dice(threshold(1000 * image - 300, 200).labels.array, labels) > 0.999


def test_nan_and_masked_voxels_are_never_labelled():
    image = np.array([[1, np.nan, 1, 1, 9]])
    assert threshold(image, (None, 5), smoothness=0.1, within=[[1, 1, 1, 0, 1]]).labels.array.tolist() == [
        [[1, 0, 1, 0, 0]]
    ]


def test_lungs_leave_out_the_air_around_the_body_and_in_the_bowel():
    ct = np.full((20, 40, 50), -1000)
    ct[:, 4:36, 4:46] = 40
    lungs = ball(ct.shape, 8, (19, 20, 15)) | ball(ct.shape, 7, (19, 20, 35))
    ct[lungs], ct[ball(ct.shape, 2, (4, 20, 25))] = -850, -1000
    assert np.array_equal(threshold(ct, "lung").labels.array, lungs)
    sagittal = Volume.of(ct).grid.world_from_index[:, [2, 1, 0, 3]]
    turned = Volume(ct.T, type(Volume.of(ct).grid)(ct.T.shape, sagittal))
    assert np.array_equal(threshold(turned, "lung").labels.array, lungs.T)


@pytest.mark.parametrize(
    ("level", "message"),
    [
        ("liver", "must be one of"),
        ("bone", "Hounsfield"),
        ((5, 2), "low and a higher"),
        (np.nan, "one number"),
    ],
)
def test_bad_levels_are_refused(level, message):
    with pytest.raises(InputError, match=message):
        threshold(DISC, level)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("noise", [0, 5])
def test_subtraction_finds_an_object_and_nothing_in_an_empty_scene(channels, noise):
    random = np.random.default_rng(0)
    scene = random.uniform(0, 255, (*DISC.shape, channels))
    empty, again = scene + random.normal(0, noise, (2, *scene.shape))
    shot = np.where(DISC[..., None], random.uniform(0, 255, scene.shape), again)
    shot[3, 3] += 200
    labels = subtract_background(shot, empty).labels.array[0]
    assert dice(labels, DISC) > 0.97
    assert not labels[3, 3]
    assert not subtract_background(again, empty).labels.array.any()


def test_a_reference_of_another_size_is_refused():
    with pytest.raises(InputError, match="different grids"):
        subtract_background(DISC, DISC[1:])


def test_probabilities_give_the_least_of_all_labellings():
    chances, every = np.random.default_rng(0).random((3, 4)), labellings((3, 4))
    energies = -np.log(np.where(every, chances, 1 - chances)).sum(axis=(1, 2)) + 0.5 * length(every)
    labels = clean_probabilities(chances, smoothness=0.5, connectivity=4).labels.array
    assert np.array_equal(labels[0], every[energies.argmin()])


def test_several_classes_are_cleaned_and_a_guide_helps():
    regions = four_regions()
    scores = np.exp(painted(regions, np.eye(4), 1))
    chances = scores / scores.sum(axis=-1, keepdims=True)
    plain, guided = (
        (clean_probabilities(chances, guide).labels.array == regions).mean() for guide in (None, regions)
    )
    assert (chances.argmax(axis=-1) == regions).mean() < 0.6 < 0.9 < plain < guided


def test_bytes_are_probabilities_and_logits_are_not():
    assert dice(clean_probabilities((100 + 100 * DISC).astype(np.uint8)).labels.array[0], DISC) > 0.98
    with pytest.raises(InputError, match="sigmoid"):
        clean_probabilities(4.0 * DISC - 2)


@pytest.mark.parametrize(
    ("values", "level"),
    [
        ((0, 1), 1),
        ((0, 1), 1e-6),
        ((0, 255), 255),
        ((3, 2), (1, 2)),
        ((0, 0.7), (0.7, 0.7)),
        ((1, 0), (None, 0)),
    ],
)
def test_a_mask_at_a_limit_comes_back_whole(values, level):
    mask = ball((20, 20, 20), 6)
    mask[range(20), range(20), 0] = True
    assert np.array_equal(threshold(np.take(values, mask.astype(int)), level).labels, mask)


@pytest.mark.parametrize("truth", [DISC, ball((20, 20, 20), 6)])
@pytest.mark.parametrize("level", [255, 254, (200, 255)])
def test_a_saturated_object_in_noise_is_kept(truth, level):
    image = np.where(truth, 255, painted(truth, [100, 100], 20))
    assert np.array_equal(threshold(image, level).labels.array.squeeze(), truth)


def test_a_change_of_exactly_the_level_counts():
    assert dice(subtract_background(DISC, np.zeros(DISC.shape), 1).labels.array[0], DISC) > 0.99


@pytest.mark.parametrize("radius", [0, 1, 2])
@pytest.mark.parametrize(("chance", "noise"), [(0.7, 0), (0.8, 0), (0.9, 0.4), (0.99, 1)])
@pytest.mark.parametrize("slope", [0, 1])
def test_a_confident_vessel_survives_and_a_speck_does_not(radius, chance, noise, slope):
    z, y, x = np.indices((30, 40, 20))
    vessel, odds = (y - slope * z - 5) ** 2 + (x - 8) ** 2 <= radius**2, np.log(chance / (1 - chance))
    speck = (z // 2 == 2) & (y // 2 == 15) & (x // 2 == 8)
    logits = painted(vessel, [-odds, odds], noise) + speck * (odds + 1)
    labels = clean_probabilities(1 / (1 + np.exp(-logits))).labels.array
    assert dice(labels, vessel) > 0.97
    assert not labels[speck].any()


def test_a_thin_class_survives_inside_another():
    regions = DISC.astype(int)
    regions[30, 25:45] = 2
    assert np.array_equal(
        clean_probabilities(0.1 + 0.7 * np.eye(3)[regions]).labels.array[0][20:40, 25:45],
        regions[20:40, 25:45],
    )


@pytest.mark.parametrize("classes", [2, 4, 7])
@pytest.mark.parametrize("truth", [DISC, ball((12, 14, 16), 5)])
def test_the_class_axis_is_the_one_that_adds_up_to_one(truth, classes):
    regions = truth * (classes - 1)
    last = 0.01 / classes + 0.99 * np.eye(classes)[regions]
    first = np.moveaxis(last, -1, 0)
    for given in (last, first, first[None], (255 * first).astype(np.uint8), Volume.of(first)):
        assert np.array_equal(clean_probabilities(given).labels.array.squeeze(), regions)


def test_an_unclear_class_axis_is_refused_until_it_is_named():
    sigmoids = np.stack([0.6 - 0.59 * DISC, 0.01 + 0.98 * DISC, 0.01 + 0 * DISC], axis=-1)
    with pytest.raises(InputError, match="class_axis"):
        clean_probabilities(sigmoids)
    assert np.array_equal(clean_probabilities(sigmoids, class_axis=-1).labels.array[0], DISC)
    assert np.array_equal(clean_probabilities(sigmoids.T, class_axis=0).labels.array[0], DISC.T)


def test_a_short_confident_neck_still_joins_two_bodies():
    truth = ball((20, 20, 39), 8, (10, 10, 9)) | ball((20, 20, 39), 8, (10, 10, 28))
    truth[10, 10, 9:28] = True
    assert np.array_equal(clean_probabilities(0.1 + 0.8 * truth).labels, truth)
