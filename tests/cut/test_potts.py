import numpy as np
import pytest

from tests.cut.reference import edges_of, every_labelling, forward_offsets, potts_energy, random_problem
from volseg import memory
from volseg.cut import GridLabeller, PottsCut, engines, grid_engine, min_cut, minimise_potts
from volseg.errors import InputError, TooLargeError
from volseg.parallel import use_threads

PLANE = [(0, 1), (1, 0)]


def listed(mask, weights, offsets):
    """The voxels in `mask` and their (n, K) weights, and the same weights as grids."""
    k, tails, heads = edges_of(mask.shape, offsets)
    kept = np.zeros((len(offsets), mask.size), np.uint16)
    kept[k, tails] = weights.reshape(kept.shape)[k, tails] * (mask.flat[tails] & mask.flat[heads])
    return np.flatnonzero(mask), kept.T[mask.ravel()], kept.reshape(weights.shape)


def expand_by_enumeration(labels, costs, *terms):
    """Alpha-expansion in which each move tries every set of voxels."""
    switches, settled, alpha = every_labelling(labels.size), 0, 0
    while settled < len(costs):
        moves = np.where(switches, alpha, labels)
        energies = potts_energy(moves, costs, *terms)
        labels, settled = moves[energies.argmin()], settled + 1 if energies.argmin() == 0 else 1
        alpha = (alpha + 1) % len(costs)
    return labels


@pytest.mark.parametrize("solver", ["grid", "pymaxflow"])
@pytest.mark.parametrize("label_cost", [0, 3])
def test_every_move_is_the_best_one(label_cost, solver):
    rng = np.random.default_rng(0)
    for _ in range(40):
        costs, weights = 2 * rng.random((5, 2, 4)) - 1, rng.random((2, 2, 4)) * rng.choice([0.2, 1])
        label_costs, initial = label_cost * rng.random(5) ** 2, rng.integers(0, 5, (2, 4))
        labels = minimise_potts(
            costs, weights, PLANE, label_costs=label_costs, initial=initial, solver=solver
        )
        expected = expand_by_enumeration(initial.ravel(), costs, weights, PLANE, label_costs)
        assert np.array_equal(labels.ravel(), expected)


@pytest.mark.parametrize("label_cost", [0, 12])
def test_two_labels_reach_the_true_minimum(label_cost):
    rng = np.random.default_rng(1)
    for _ in range(30):
        terms = rng.integers(-9, 9, (2, 3, 3)), rng.integers(0, 5, (2, 3, 3)), PLANE
        labels = minimise_potts(*terms, label_costs=label_cost)
        least = potts_energy(every_labelling(9), *terms, label_cost).min()
        assert potts_energy(labels.ravel(), *terms, label_cost) == least


def test_labels_that_only_pay_to_drop_together_are_dropped():
    costs = np.array([[[8, 8, 0]], [[0, 99, 99]], [[99, 0, 99]]])
    weights = np.array([[[9, 0, 0]], [[0, 0, 0]]])
    assert minimise_potts(costs, weights, PLANE).tolist() == [[1, 2, 0]]
    assert minimise_potts(costs, weights, PLANE, label_costs=4).tolist() == [[0, 0, 0]]


def test_an_infinite_cost_forbids_a_label():
    costs = np.zeros((3, 1, 3))
    costs[1:, 0, 0] = costs[:2, 0, 2] = np.inf
    labels = minimise_potts(costs, np.full((2, 1, 3), 1e6), PLANE, label_costs=1e9, initial=[[1, 1, 1]])
    assert (labels[0, 0], labels[0, 2]) == (0, 2)


@pytest.mark.parametrize("connectivity", [6, 26])
@pytest.mark.parametrize("label_count", [2, 4])
def test_warm_calls_equal_cold_ones_as_voxels_costs_and_weights_change(
    connectivity, label_count, monkeypatch
):
    monkeypatch.setattr(engines, "_MIN_THREADED_ARCS", 0)
    monkeypatch.setattr(grid_engine, "_MIN_SLAB_NODES", 64)
    monkeypatch.setattr(grid_engine, "_MIN_SLAB_LAYERS", 0)
    rng = np.random.default_rng(2)
    for shape in [(9, 10, 11), (1, 20, 15), (30, 4, 1), (3, 2, 150)]:
        largest = rng.choice([3, 2**14 - 1])
        _, weights, offsets, others = random_problem(rng, shape, connectivity, largest)
        costs = rng.integers(0, len(offsets) * largest, (label_count, *shape), np.int32)
        mask, warm = rng.random(shape) < rng.choice([0.5, 0.95]), PottsCut(shape, offsets)
        for threads in (1, 2, 5, 2):
            mask ^= rng.random(shape) < rng.choice([0, 0.1])
            weights = np.where(rng.random(weights.shape) < 0.1, others, weights)
            costs[rng.random(costs.shape) < 0.02] = rng.choice([0, 2**28])
            voxels, sparse_weights, dense_weights = listed(mask, weights, offsets)
            problem = voxels, costs[:, mask].T, sparse_weights
            with use_threads(threads):
                labels = warm.minimise(*problem)
            assert np.array_equal(labels, PottsCut(shape, offsets, "pymaxflow").minimise(*problem))
            assert np.array_equal(labels, minimise_potts(costs, dense_weights, offsets)[mask])
            if label_count == 2:
                assert np.array_equal(
                    labels, min_cut(costs[0] - costs[1], dense_weights, offsets).source_side[mask]
                )


def test_a_repeated_call_has_no_flow_left_to_send(monkeypatch):
    rng = np.random.default_rng(3)
    costs, cut = rng.integers(0, 40, (2, 30, 30)), GridLabeller(np.full((2, 30, 30), 9), PLANE)
    sent, solve = [], grid_engine.source_side

    def recording(network):
        supply, side = network.supply(), solve(network)
        sent.append(supply - network.supply())
        return side

    monkeypatch.setattr(grid_engine, "source_side", recording)
    assert np.array_equal(cut.minimise(costs), cut.minimise(costs))
    assert sent[0] > 0 and sent[1] == 0


def test_a_few_voxels_of_a_vast_grid_cost_little():
    cut = PottsCut((10**5,) * 3, forward_offsets(6))
    weights = [[0, 0, 7], [0, 0, 0], [0, 0, 0]]
    assert cut.minimise([5, 5 + 10**10, 10**15 - 1], [[9, 0], [0, 3], [0, 0]], weights).tolist() == [1, 1, 0]
    assert cut.minimise([], np.zeros((0, 2), int), np.zeros((0, 3), int)).shape == (0,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"voxels": [1, 0]}, "ascending"),
        ({"voxels": [0, 4]}, "into the grid"),
        ({"costs": [[0, 1, 2]]}, "shape"),
        ({"costs": [[0, -1, 2]] * 2}, "down to -1"),
        ({"weights": [[0.5, 0]] * 2}, "integers"),
        ({"initial": [0, 3]}, "from 0 to 2"),
    ],
)
def test_a_bad_list_is_refused(changes, message):
    problem = {"voxels": [0, 1], "costs": [[0, 1, 2]] * 2, "weights": [[1, 0], [0, 0]]}
    with pytest.raises(InputError, match=message):
        PottsCut((2, 2), PLANE).minimise(**problem | changes)


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_bad_costs_are_refused(bad):
    with pytest.raises(InputError, match="NaN or minus infinity"):
        minimise_potts([[[0, bad]], [[1, 1]]], np.ones((2, 1, 2)), PLANE)


def test_memory_is_checked_first(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**8)
    with pytest.raises(TooLargeError, match="9,000,000 voxels"):
        minimise_potts(np.broadcast_to(1, (3, 3000, 3000)), np.broadcast_to(1, (2, 3000, 3000)), PLANE)
