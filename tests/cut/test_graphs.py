import itertools

import maxflow
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

import volseg as vs
from volseg.cut.graph import Layout


def random_graph(seed, nodes, edges, hubs=0):
    """Loops and repeated edges among them. Each hub has an edge to every node."""
    rng = np.random.default_rng(seed)
    spokes = [(hub, node) for hub in range(hubs) for node in range(nodes)]
    ends = np.array([*rng.integers(nodes, size=(edges, 2)), *spokes], int).reshape(-1, 2)
    forward, reverse = rng.integers(0, 20, (2, len(ends)))
    return rng.integers(-60, 61, nodes), rng.permuted(ends, axis=1), forward, reverse


def cost_of(side, terminal, ends, forward, reverse):
    tails, heads = side[ends.T]
    paid = np.maximum(np.where(side, -terminal, terminal), 0).sum()
    return paid + forward[tails & ~heads].sum() + reverse[heads & ~tails].sum()


def pymaxflow_cut(terminal, ends, forward, reverse):
    """Solved in reverse, as PyMaxflow finds the smallest sink side."""
    graph, joins = maxflow.Graph[float](), ends[:, 0] != ends[:, 1]
    nodes = graph.add_grid_nodes(terminal.shape)
    graph.add_grid_tedges(nodes, np.maximum(-terminal, 0), np.maximum(terminal, 0))
    graph.add_edges(*ends[joins].T, reverse[joins], forward[joins])
    return graph.maxflow(), graph.get_grid_segments(nodes)


@pytest.mark.parametrize("seed", range(20))
def test_small_graphs_match_brute_force(seed):
    problem = random_graph(seed, 8, seed)
    sides = sorted(map(np.array, itertools.product([False, True], repeat=8)), key=sum)
    best = min(sides, key=lambda side: cost_of(side, *problem))
    cut = vs.min_cut_graph(*problem)
    assert (cut.flow, cut.source_side.tolist()) == (cost_of(best, *problem), best.tolist())


@pytest.mark.parametrize("solver", ["grid", "pymaxflow"])
@pytest.mark.parametrize(("nodes", "edges", "hubs"), [(3000, 7000, 0), (3000, 5000, 3), (40_000, 90_000, 1)])
def test_crowded_nodes_and_hubs_match_pymaxflow(nodes, edges, hubs, solver):
    problem = random_graph(0, nodes, edges, hubs)
    layout = Layout.of(problem[1], nodes)
    assert len(layout.detours) and len(layout.tied)
    flow, side = pymaxflow_cut(*problem)
    cut = vs.min_cut_graph(*problem, solver=solver)
    assert cut.flow == flow and np.array_equal(cut.source_side, side)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_slabs_of_a_graph_with_a_few_long_edges_match_pymaxflow(dtype):
    terminal, ends, forward, reverse = random_graph(0, 70_000, 200_000, 2)
    far = slice(0, None, 50)
    short = np.column_stack([ends[:, 0], (ends[:, 0] + 1 + ends[:, 1] % 99) % len(terminal)])
    short[far] = ends[far]
    problem = terminal, short, forward.astype(dtype), reverse.astype(dtype)
    flow, side = pymaxflow_cut(*problem)
    for threads in (2, 5):
        with vs.use_threads(threads):
            cut = vs.min_cut_graph(*problem)
        assert cut.flow == flow and np.array_equal(cut.source_side, side)


@pytest.mark.parametrize("huge", [1, 1e200])
def test_floats_of_any_range_and_fixed_nodes(huge):
    terminal, ends, forward, reverse = (part / 7 for part in random_graph(1, 500, 1000, 1))
    ends = np.rint(7 * ends).astype(int)
    forward[:20] *= huge
    cut = vs.min_cut_graph(np.r_[np.inf, terminal[1:]], ends, forward, reverse)
    assert cut.source_side[0]
    assert cut.flow == pytest.approx(pymaxflow_cut(np.r_[1e9, terminal[1:]], ends, forward, reverse)[0], 1e-9)


@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.csr_matrix, sparse.lil_array])
def test_a_sparse_matrix_means_what_it_does_to_scipy(kind):
    _, ends, weights, _ = random_graph(2, 200, 700)
    matrix = sparse.csr_array((weights, ends.T), shape=(200, 200))
    terminal = np.r_[10**6, np.zeros(198, int), -(10**6)]
    expected = maximum_flow(sparse.csr_array(matrix, dtype=np.int32), 0, 199).flow_value
    assert vs.min_cut_graph(terminal, kind(matrix)).flow == expected > 0


def test_one_weight_serves_all_edges_and_none_are_needed():
    assert vs.min_cut_graph([5, 0, -9], [(0, 1), (1, 2)], 2).flow == 2
    assert vs.min_cut_graph([5, -1], [], 1).source_side.tolist() == [True, False]
    assert vs.min_cut_graph([5, -1], sparse.csr_array((2, 2))).flow == 0
    assert vs.min_cut_graph([], [], 1).flow == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (([1, -1], [(0, 2)], 1), "there are 2"),
        (([1, -1], [(0, -1)], 1), "numbered from 0"),
        (([1, -1], [(0, 1, 1)], 1), r"shape \(E, 2\)"),
        (([1, -1], [(0, 1)]), "needs weights"),
        (([1, -1], [(0, 1)], [1, 2]), "each of 1 edges"),
        (([1, -1], [(0, 1)] * 40, -1), "0 or more"),
        (([1, -1], [(0, 1)] * 40, np.nan), "NaN"),
        (([1, -1], sparse.eye_array(3)), "each of 2 nodes"),
        (([1, -1], sparse.eye_array(2), 1), "its own weights"),
        (([[1, -1]], [(0, 1)], 1), "for each node"),
    ],
)
def test_bad_graphs_are_refused(arguments, complaint):
    with pytest.raises(vs.InputError, match=complaint):
        vs.min_cut_graph(*arguments)


def test_a_grid_of_four_axes_is_the_graph_of_its_edges():
    rng, shape = np.random.default_rng(3), (3, 4, 5, 6)
    offsets = [*np.eye(4, dtype=int), (1, -3, 0, 0), (0, 3, 0, 1)]
    terminal, (forward, reverse) = rng.integers(-40, 41, shape), rng.integers(0, 9, (2, 6, *shape))
    edges = [
        (np.ravel_multi_index(p, shape), np.ravel_multi_index(q, shape), forward[k][p], reverse[k][p])
        for k, offset in enumerate(offsets)
        for p in np.ndindex(shape)
        if (np.clip(q := np.add(p, offset), 0, np.subtract(shape, 1)) == q).all()
    ]
    flow, side = pymaxflow_cut(terminal.ravel(), np.array(edges)[:, :2], *np.array(edges).T[2:])
    cut = vs.min_cut(terminal, forward, offsets, reverse)
    assert cut.flow == flow and np.array_equal(cut.source_side, side.reshape(shape))
