import numpy as np
import pytest

from tests.cut.reference import every_labelling, potts_energy
from volseg.energy.blocks import block_means
from volseg.energy.boundary import Boundary
from volseg.energy.minimise import cut_once, energy_parts
from volseg.grid import Grid


@pytest.mark.parametrize("seed", range(4))
def test_several_objects_pay_their_own_costs_and_each_border_once(seed):
    costs = 2 * np.random.default_rng(seed).random((3, 1, 2, 4))
    boundary = Boundary.of(Grid.regular((1, 2, 4)), 0.3, 4)
    labels = cut_once(costs, boundary, "grid")
    parts = energy_parts(costs, boundary, labels)
    terms = costs[:, 0], np.full((2, 2, 4), 0.3 * np.pi / 4), [(0, 1), (1, 0)]
    assert parts["regions"] == pytest.approx(np.take_along_axis(costs, labels[None], 0).sum())
    assert sum(parts.values()) == pytest.approx(potts_energy(labels.ravel(), *terms))
    assert sum(parts.values()) == pytest.approx(potts_energy(every_labelling(8, 3), *terms).min())


def test_a_split_voxel_counts_by_its_part_in_each_block():
    edges = [np.array([0.0, 1]), np.array([0.0, 1]), np.array([0, 1.5, 3])]
    assert block_means(np.reshape([0, 3, 9], (1, 1, 3, 1)), edges).ravel() == pytest.approx([1, 7])
