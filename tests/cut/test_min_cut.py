import os
import signal
import threading

import numpy as np
import pytest

from benchmarks.cut_problems import scan_problem
from tests.cut.reference import (
    brute_force_cut,
    cut_cost,
    edges_of,
    forward_offsets,
    pymaxflow_flow,
    random_problem,
)
from volseg import memory
from volseg.cut import engines, forest, grid_engine, min_cut, preflow
from volseg.cut.dense import dense_network
from volseg.errors import InputError, TooLargeError
from volseg.parallel import use_threads
from volseg.progress import Cancelled, Observer, observed_by

SOLVERS = ["grid", "pymaxflow"]
PLANE = [(0, 1), (1, 0)]


@pytest.fixture
def thin_slabs(monkeypatch):
    """Makes small grids go through every merge, with the search often interrupted."""
    monkeypatch.setattr(engines, "_MIN_THREADED_ARCS", 0)
    monkeypatch.setattr(grid_engine, "_CHURN_PER_NODE", np.inf)
    monkeypatch.setattr(grid_engine, "_CHURN_TO_RACE", np.inf)
    monkeypatch.setattr(grid_engine, "_MIN_SLAB_NODES", 64)
    monkeypatch.setattr(grid_engine, "_MIN_SLAB_LAYERS", 0)
    monkeypatch.setattr(grid_engine, "_WORK_PER_CALL", 500)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("shape", "connectivity"),
    [
        ((3, 3), 4),
        ((2, 4), 8),
        ((1, 1), 4),
        ((2, 2, 2), 6),
        ((2, 2, 2), 18),
        ((2, 2, 2), 26),
        ((7, 1, 1), 26),
    ],
)
def test_tiny_grids_match_brute_force_and_take_the_smallest_source_side(shape, connectivity, solver):
    rng = np.random.default_rng(1)
    for _ in range(15):
        problem = random_problem(rng, shape, connectivity, largest=2)
        side, flow = brute_force_cut(*problem)
        cut = min_cut(*problem, solver=solver)
        assert cut.flow == flow
        assert np.array_equal(cut.source_side, side)


@pytest.mark.parametrize("connectivity", [4, 8, 6, 18, 26])
def test_random_grids_match_pymaxflow_on_any_number_of_threads(connectivity, thin_slabs):
    rng = np.random.default_rng(connectivity)
    for trial in range(25):
        sizes = [1, 7, 30, 45] if connectivity in (4, 8) else [1, 2, 9, 14]
        shape = tuple(rng.choice(sizes, 2 if connectivity in (4, 8) else 3))
        problem = random_problem(rng, shape, connectivity, rng.choice([1, 9, 2**15 - 1]))[: 3 + trial % 2]
        second = min_cut(*problem, solver="pymaxflow")
        assert second.flow == pymaxflow_flow(*problem) == cut_cost(second.source_side.ravel(), *problem)
        for threads in (1, 2, 7):
            with use_threads(threads):
                cut = min_cut(*problem)
            assert cut.flow == second.flow
            assert np.array_equal(cut.source_side, second.source_side)


@pytest.mark.parametrize(("shape", "connectivity"), [((40, 50), 4), ((1, 900), 4), ((9, 12, 10), 26)])
def test_push_relabel_takes_over_and_gives_the_same_cut(shape, connectivity, thin_slabs, monkeypatch):
    sides, push_round = set(), preflow.push_round
    monkeypatch.setattr(preflow, "push_round", lambda *given: sides.add(given[4]) or push_round(*given))
    monkeypatch.setattr(grid_engine, "_CHURN_PER_NODE", 0)
    monkeypatch.setattr(grid_engine, "_WORK_PER_CALL", 20)
    rng = np.random.default_rng(2)
    for threads in [1, 2, 4] * 6:
        problem = random_problem(rng, shape, connectivity, rng.choice([2, 2**15 - 1]))
        with use_threads(threads):
            cut, second = min_cut(*problem), min_cut(*problem, solver="pymaxflow")
        assert cut.flow == second.flow
        assert np.array_equal(cut.source_side, second.source_side)
    assert sides == {0, 1}


@pytest.mark.parametrize("winner", ["forest", "push-relabel", "either"])
def test_a_race_gives_the_same_cut_whoever_wins(winner, thin_slabs, monkeypatch):
    wins, race = set(), grid_engine._Solver._wins_race
    monkeypatch.setattr(
        grid_engine._Solver, "_wins_race", lambda *given: wins.add(won := race(*given)) or won
    )
    monkeypatch.setattr(grid_engine, "_CHURN_TO_RACE", 0)
    monkeypatch.setattr(grid_engine, "_WORK_PER_CALL", 20)
    if winner != "either":
        order = 1 if winner == "forest" else -1
        monkeypatch.setattr(grid_engine, "_run_together", lambda tasks: [list(t) for t in tasks[::order]])
    rng = np.random.default_rng(2)
    for _ in range(8):
        problem = random_problem(rng, (40, 50), 4, 99)
        with use_threads(2):
            cut, second = min_cut(*problem), min_cut(*problem, solver="pymaxflow")
        assert cut.flow == second.flow
        assert np.array_equal(cut.source_side, second.source_side)
    assert wins == {winner == "forest"} or (winner == "either" and wins)


def test_flow_is_conserved_and_within_capacity(thin_slabs):
    terminal, weights, offsets, reverse = random_problem(np.random.default_rng(3), (12, 9, 8), 26, 50)
    network = dense_network(offsets, weights, reverse, 100)
    network.excess[:] = terminal.ravel()
    grid_engine.source_side(network)
    k, tails, heads = edges_of(terminal.shape, offsets)
    forward, backward = (w.reshape(13, -1)[k, tails] for w in (weights, reverse))
    sent = forward - network.residual[tails, 2 * k]
    assert sent.any()
    assert np.array_equal(network.residual[heads, 2 * k + 1], backward + sent)
    outflow = np.bincount(tails, sent, terminal.size) - np.bincount(heads, sent, terminal.size)
    assert np.array_equal(terminal.ravel() - outflow, network.excess)
    assert (np.abs(outflow) <= np.abs(terminal.ravel())).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("largest", [2**15 - 1, 2**15, 2**31 - 1, 2**31, 2**55 - 1])
def test_weights_at_each_integer_limit_are_exact(largest, solver):
    rng = np.random.default_rng(4)
    for _ in range(8):
        weights = largest - rng.integers(0, 3, (2, 3, 3))
        terminal = rng.choice([-(2**63), 2**63 - 1, 0, largest, -largest, 1], (3, 3))
        side, flow = brute_force_cut(terminal, weights, PLANE)
        cut = min_cut(terminal, weights, PLANE, solver=solver)
        assert cut.flow == flow
        assert np.array_equal(cut.source_side, side)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_flow_may_pass_64_bits(solver):
    terminal = np.where(np.indices((40, 40)).sum(axis=0) % 2, 2**62, -(2**62))
    assert min_cut(terminal, [2**54 + 1] * 2, PLANE, solver=solver).flow == 2 * 40 * 39 * (2**54 + 1)


@pytest.mark.parametrize("huge", [2**63 - 1, 1e300])
def test_a_huge_weight_ties_two_voxels_together(huge):
    cut = min_cut([[9, 0, 0, -9]], np.array([[[huge, 3, huge, 0]], [[0] * 4]]), PLANE)
    assert (cut.flow, cut.source_side.tolist()) == (3, [[True, True, False, False]])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_floats_are_within_the_documented_bound(unit, solver):
    rng = np.random.default_rng(5)
    terminal, weights = unit * rng.normal(size=(20, 20)), unit * rng.random((2, 20, 20))
    cut = min_cut(terminal, weights, PLANE, solver=solver)
    bound = (terminal.size + weights.size) * weights.max() * 2.0**-48
    assert abs(cut.flow - pymaxflow_flow(terminal, weights, PLANE)) <= bound
    assert abs(cut.flow - cut_cost(cut.source_side.ravel(), terminal, weights, PLANE)) <= bound


def test_infinite_terminals_fix_a_side():
    cut = min_cut([[np.inf, -0.5, -np.inf]], [[[2.25, 3.5, 0]], [[0, 0, 0]]], PLANE)
    assert (cut.flow, cut.source_side.tolist()) == (2.25, [[True, False, False]])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ">i4", np.float16, np.float32])
def test_any_type_and_layout_gives_the_same_cut_and_is_left_unchanged(dtype):
    terminal, weights, offsets, _ = random_problem(np.random.default_rng(6), (9, 11), 4, largest=4)
    expected = min_cut(terminal, weights, offsets)
    given = np.asfortranarray(terminal.astype(np.int8)), np.asfortranarray(weights.astype(dtype))
    cut = min_cut(*given, [(0, *offset) for offset in offsets])
    assert cut.flow == expected.flow
    assert np.array_equal(cut.source_side, expected.source_side)
    assert np.array_equal(given[0], terminal) and np.array_equal(given[1], weights)


def test_long_offsets_on_a_line():
    problem = np.array([5, 0, 1, -2, 0, -6]), np.arange(12).reshape(2, 6) % 4, [(1,), (-3,)]
    assert min_cut(*problem).flow == brute_force_cut(*problem)[1]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("terminal", "weights", "offsets", "message"),
    [
        ([[1, np.nan]], [1, 1], PLANE, "NaN"),
        ([[1, -1]], [np.nan, 1], PLANE, "NaN"),
        ([[1, -1]], [np.inf, 1], PLANE, "infinity"),
        ([[1, -1]], [-1, 1], PLANE, "down to -1"),
        ([[1, -1]], [-0.5, 1], PLANE, "down to -0.5"),
        ([[2**60, -(2**60)]], [2**60, 1], PLANE, "below 2"),
        ([[1, -1]], np.ones((2, 2, 1)), PLANE, "one grid for each offset"),
        ([[1, -1]], [1, 1], [(0, 0.5), (0, 1)], "whole numbers"),
        ([[1, -1]], [1, 1], [(1, 0, 0), (0, 0, 1)], "more axes"),
        ([[1, -1]], [1] * 17, [(0, step + 1) for step in range(17)], "at most 16"),
        ([["a", "b"]], [1, 1], PLANE, "integers or floats"),
    ],
)
def test_bad_input_is_refused(terminal, weights, offsets, message, solver):
    with pytest.raises(InputError, match=message):
        min_cut(terminal, weights, offsets, solver=solver)


def test_an_unknown_solver_is_refused():
    with pytest.raises(InputError, match="grid or pymaxflow"):
        min_cut([[1]], [1, 1], PLANE, solver="fast")


@pytest.mark.parametrize(("solver", "free"), [("grid", 10**8), ("pymaxflow", 10**9)])
def test_memory_is_checked_first(solver, free, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: free)
    with pytest.raises(TooLargeError, match="8,000,000 voxels at 6 neighbours"):
        min_cut(np.broadcast_to(1, (200,) * 3), [1, 1, 1], forward_offsets(6), solver=solver)


@pytest.mark.parametrize("stop", [Cancelled, KeyboardInterrupt])
def test_a_solve_can_be_stopped(stop, monkeypatch):
    observer, grow, first = Observer(), forest.grow, threading.Lock()
    ended = []

    def interrupted(*arguments):
        ended.append(has_ended := grow(*arguments))
        if first.acquire(blocking=False):
            observer.cancelled = stop is Cancelled
            if stop is KeyboardInterrupt:
                os.kill(os.getpid(), signal.SIGINT)
        return has_ended

    terminal = np.tile(np.repeat([1, -1], 1000), (200, 1))
    monkeypatch.setattr(grid_engine, "_SECONDS_PER_ROUND", 0.01)
    monkeypatch.setattr(forest, "grow", interrupted)
    with observed_by(observer), use_threads(2), pytest.raises(stop):
        min_cut(terminal, [30_000, 0], PLANE)
    assert ended and not any(ended)


def test_a_real_scan_matches_pymaxflow(shared):
    problem = scan_problem("mr_glioma_brats_0006", 18, 0.3, 100, step=3)
    assert min_cut(*problem).flow == pymaxflow_flow(*problem)
