import numpy as np
import pytest

from tests.methods.scenes import ball, contrast, cut_cost, labellings, painted
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.methods import boykov_jolly, boykov_jolly_energy
from volseg.seeds import Seeds

SEEDS = np.array([[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 2, 2]])
STROKES = Seeds(SEEDS[None], Grid.regular((1, 3, 4)), background=2)


def _published_costs(image, appearance):
    if appearance == "means":
        return [(image - 3) ** 2, (image - 1) ** 2]
    if appearance == "none":
        return [0, 0]
    levels = len(np.unique(image))
    matches = [(image[..., None] == image[value == SEEDS]).sum(axis=-1) for value in (2, 1)]
    return [-np.log((found + 1) / (marks + levels)) for found, marks in zip(matches, (2, 1), strict=True)]


@pytest.mark.parametrize("appearance", ["none", "means", "histogram"])
@pytest.mark.parametrize("seed", range(4))
def test_the_result_is_the_least_of_all_labellings(appearance, seed):
    image = np.random.default_rng(seed).integers(0, 5, SEEDS.shape).astype(float)
    options = {
        "appearance": appearance,
        "smoothness": 0.8,
        "means": [1, 3] if appearance == "means" else None,
    }
    every = labellings(SEEDS.shape)
    every = every[(every[:, SEEDS == 1] == 1).all(axis=1) & (every[:, SEEDS == 2] == 0).all(axis=1)]
    background, foreground = _published_costs(image, appearance)
    energies = (np.where(every, foreground, background) * (SEEDS == 0)).sum(axis=(1, 2))
    energies = energies + 0.8 * cut_cost(every, *contrast(image))
    result = boykov_jolly(image, STROKES, **options)
    assert result.energy == pytest.approx(energies.min(), rel=1e-5)
    assert boykov_jolly_energy(image, STROKES, result.labels, **options) == pytest.approx(result.energy)
    assert boykov_jolly_energy(image, STROKES, every[77], **options) == pytest.approx(energies[77], rel=1e-5)


def test_a_labelling_that_defies_a_seed_has_infinite_energy():
    assert boykov_jolly_energy(SEEDS * 1.0, STROKES, np.zeros_like(SEEDS)) == np.inf


@pytest.mark.parametrize("appearance", ["means", "histogram", "mixture"])
def test_two_objects_in_a_colour_volume_keep_their_values(appearance):
    regions = ball((16, 20, 36), 6, (8, 10, 9)) + 2 * ball((16, 20, 36), 6, (8, 10, 26))
    image = painted(regions, [(0, 0, 0), (9, 0, 0), (0, 9, 0)], 1)
    seeds = np.zeros(regions.shape, np.uint8)
    seeds[6:10, 8:12, 7:11], seeds[6:10, 8:12, 24:28], seeds[[0, -1]] = 7, 4, 1
    labels = boykov_jolly(image, seeds, appearance=appearance, smoothness=2, solver="pymaxflow").labels.array
    assert (labels == np.array([0, 7, 4])[regions]).mean() > 0.995


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"appearance": "texture"}, "must be one of"),
        ({"means": [1, 2, 3]}, "each of the seed labels"),
        ({"means": [1, 2], "appearance": "none"}, "do not apply"),
        ({"smoothness": -1}, "smoothness"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        boykov_jolly(SEEDS * 1.0, STROKES, **options)
