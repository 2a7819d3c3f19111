import itertools

import numpy as np
import pytest
from scipy import sparse

import volseg as vs

STEPS = np.abs(np.subtract.outer(range(4), range(4)))
METRICS = {"potts": None, "truncated": np.minimum(STEPS, 2), "floats": 0.1 * STEPS, "merged": STEPS * 0}


def small_grid(seed, shape=(2, 4)):
    """A grid's costs and weights, and its edges as a list."""
    rng = np.random.default_rng(seed)
    costs, weights = rng.integers(0, 30, (4, *shape)), rng.integers(0, 14, (2, *shape))
    index = np.arange(costs[0].size).reshape(shape)
    ends = np.r_[
        np.c_[index[:-1].ravel(), index[1:].ravel()], np.c_[index[:, :-1].ravel(), index[:, 1:].ravel()]
    ]
    return costs, weights, ends, np.r_[weights[0, :-1].ravel(), weights[1, :, :-1].ravel()]


def energies(labellings, costs, ends, weights, table, label_costs=0):
    """Of each row of `labellings`."""
    table = 1 - np.eye(len(costs)) if table is None else table
    own = costs.reshape(len(costs), -1)[labellings, range(labellings.shape[1])].sum(axis=1)
    used = (labellings[:, :, None] == range(len(costs))).any(axis=1)
    return (
        own
        + table[labellings[:, ends[:, 0]], labellings[:, ends[:, 1]]] @ weights
        + label_costs * used.sum(1)
    )


SUBSETS = np.array(list(itertools.product([False, True], repeat=8)))


@pytest.mark.parametrize("label_costs", [0, 9])
@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", range(6))
def test_no_expansion_gains_and_grids_agree_with_graphs(seed, name, label_costs):
    (costs, weights, ends, listed), table = small_grid(seed), METRICS[name]
    grid = vs.GridLabeller(weights, [(1, 0), (0, 1)], table=table)
    labels = grid.minimise(costs, label_costs=label_costs).ravel()
    graph = vs.GraphLabeller(8, ends, listed, table=table)
    assert np.array_equal(graph.minimise(costs.reshape(4, 8), label_costs=label_costs), labels)
    moves = np.concatenate([np.where(SUBSETS, alpha, labels) for alpha in range(4)])
    least = energies(moves, costs, ends, listed, table, label_costs).min()
    assert grid.energy(labels, costs, label_costs=label_costs) == pytest.approx(least)
    assert graph.energy(labels, costs.reshape(4, 8), label_costs=label_costs) == pytest.approx(least)


@pytest.mark.parametrize("seed", range(6))
def test_no_swap_gains_under_a_table_that_is_no_metric(seed):
    costs, weights, ends, listed = small_grid(seed)
    labels = vs.GridLabeller(weights, [(1, 0), (0, 1)], table=STEPS**2).minimise(costs).ravel()
    graph = vs.GraphLabeller(8, ends, listed, table=STEPS**2)
    assert np.array_equal(graph.minimise(costs.reshape(4, 8)), labels)
    pairs = itertools.combinations(range(4), 2)
    moves = np.concatenate(
        [np.where(np.isin(labels, pair), np.where(SUBSETS, *pair), labels) for pair in pairs]
    )
    assert graph.energy(labels, costs.reshape(4, 8)) == energies(moves, costs, ends, listed, STEPS**2).min()


@pytest.mark.parametrize("table", [None, np.array([[0, 2.5], [2.5, 0]])])
def test_two_labels_are_exact(table):
    costs, _, ends, listed = small_grid(7)
    labeller = vs.GraphLabeller(8, sparse.coo_array((listed, ends.T), shape=(8, 8)), table=table)
    costs = costs[:2].reshape(2, 8)
    least = energies(SUBSETS.astype(int), costs, ends, listed, table).min()
    assert labeller.energy(labeller.minimise(costs), costs) == pytest.approx(least)


@pytest.mark.parametrize("labels", [2, 4])
def test_a_warm_start_on_a_graph_with_hubs_equals_a_cold_one_by_pymaxflow(labels):
    rng = np.random.default_rng(0)
    ends = np.r_[rng.integers(600, size=(1500, 2)), np.c_[np.zeros(600, int), range(600)]]
    weights, table = rng.integers(0, 9, len(ends)), METRICS["truncated"] if labels == 4 else None
    warm = vs.GraphLabeller(600, ends, weights, table=table)
    for costs in rng.integers(0, 60, (3, labels, 600)):
        cold = vs.GraphLabeller(600, ends, weights, table=table, solver="pymaxflow").minimise(costs)
        assert np.array_equal(warm.minimise(costs), cold) and len(np.unique(cold)) == labels


@pytest.mark.parametrize(
    ("table", "options", "complaint"),
    [
        (np.triu(STEPS), {}, "symmetric"),
        (STEPS + 1, {}, "diagonal"),
        (-STEPS, {}, "0 or more"),
        (STEPS[:3, :3], {}, "for 3 labels"),
        (STEPS**2, {"label_costs": 1}, "triangle inequality"),
    ],
)
def test_bad_tables_are_refused(table, options, complaint):
    with pytest.raises(vs.InputError, match=complaint):
        vs.GraphLabeller(2, [(0, 1)], 1, table=table).minimise(np.ones((4, 2)), **options)


def test_costs_with_the_labels_last_and_lopsided_matrices_are_refused():
    with pytest.raises(vs.InputError, match="labels first"):
        vs.GraphLabeller(2, [(0, 1)], 1).minimise(np.ones((2, 3)))
    with pytest.raises(vs.InputError, match="two weights"):
        vs.GraphLabeller(2, sparse.csr_array([[0, 1], [2, 0]]))
