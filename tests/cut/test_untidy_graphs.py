"""Offsets that repeat, oppose each other or are zero, and floats of a huge range."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from tests.cut.reference import brute_force_cut, edges_of, every_labelling, potts_energy, pymaxflow_flow
from volseg.cut import PottsCut, grid_engine, min_cut, minimise_potts

PLANE = [(0, 1), (1, 0)]
UNTIDY = [[(0, 1), (0, -1), (1, 0), (-1, 0)], [(0, 1), (0, 1), (0, 0), (1, 0)]]
exactly = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("solver", ["grid", "pymaxflow"])
@pytest.mark.parametrize("offsets", [*UNTIDY, [(0, 0)], list(product((-1, 0, 1), repeat=2)) * 3])
@pytest.mark.parametrize("directed", [False, True])
def test_untidy_offsets_match_brute_force(offsets, directed, solver):
    rng = np.random.default_rng(0)
    for unit in (1, 0.25, 1, 2**50):
        weights, reverse = rng.integers(0, 3, (2, len(offsets), 2, 4)) * unit
        terminal = rng.integers(-3, 4, (2, 4)) * unit * len(offsets)
        problem = terminal, weights, offsets, reverse if directed else None
        side, flow = brute_force_cut(*problem)
        cut = min_cut(*problem, solver=solver)
        assert cut.flow == flow
        assert np.array_equal(cut.source_side, side)


def test_all_26_neighbours_of_bytes_match_pymaxflow():
    rng, offsets = np.random.default_rng(1), [step for step in product((-1, 0, 1), repeat=3) if any(step)]
    terminal, weights = rng.integers(-9000, 9000, (6, 7, 8)), rng.integers(0, 256, (26, 6, 7, 8))
    assert min_cut(terminal, weights.astype("u1"), offsets).flow == pymaxflow_flow(terminal, weights, offsets)


@pytest.mark.parametrize("churn", [0, np.inf])
@pytest.mark.parametrize("offsets", UNTIDY)
@pytest.mark.parametrize("labels", [2, 3])
def test_both_searches_take_parallel_arcs(labels, offsets, churn, monkeypatch):
    monkeypatch.setattr(grid_engine, "_CHURN_PER_NODE", churn)
    monkeypatch.setattr(grid_engine, "_MOST_BYTES_TO_RACE", 0)
    monkeypatch.setattr(grid_engine, "_WORK_PER_CALL", 20)
    rng = np.random.default_rng(2)
    k, tails, _ = edges_of((20, 20), offsets)
    for _ in range(6):
        costs, weights = rng.integers(0, 40, (labels, 20, 20)), np.zeros((4, 400), int)
        weights[k, tails] = rng.integers(0, 8, len(k))
        expected = minimise_potts(costs, weights.reshape(4, 20, 20), offsets, solver="pymaxflow")
        found = PottsCut((20, 20), offsets).minimise(np.arange(400), costs.reshape(-1, 400).T, weights.T)
        assert np.array_equal(found, expected.ravel())


@pytest.mark.parametrize("huge", [1e9, 1e15, 1e30, np.finfo(float).max])
@pytest.mark.parametrize("place", [1, 5])
def test_a_huge_weight_leaves_the_others_their_digits(huge, place):
    row = np.array([0.9, 0.7, 0.3, 0.1, 0.5, 0])
    row[place] = huge
    cut = min_cut([np.inf, 0, 0, 0, 0, -np.inf], [row], [(1,)])
    assert (cut.flow, cut.source_side.sum()) == (0.1, 4)


@pytest.mark.parametrize("decades", [10, 40, 250])
def test_floats_of_any_range_match_exact_enumeration(decades):
    rng = np.random.default_rng(decades)
    for _ in range(12):
        terminal, weights, reverse = np.split(10 ** rng.uniform(-decades, decades, (5, 2, 3)), [1, 3])
        terminal = terminal[0] * rng.choice([-1, 0, 1], (2, 3))
        side, flow = brute_force_cut(exactly(terminal), exactly(weights), PLANE, exactly(reverse))
        cut = min_cut(terminal, weights, PLANE, reverse)
        assert cut.flow == pytest.approx(float(flow), rel=1e-9, abs=0)
        assert np.array_equal(cut.source_side, side)


def test_a_huge_edge_that_must_be_cut_does_not_blur_the_rest():
    rng = np.random.default_rng(3)
    terminal, weights = rng.normal(size=(30, 30)), rng.random((2, 30, 30))
    terminal[0, :2], weights[0, 0, 0] = (np.inf, -np.inf), 0
    expected = min_cut(terminal, weights, PLANE).source_side
    weights[0, 0, 0] = 1e40
    assert np.array_equal(min_cut(terminal, weights, PLANE).source_side, expected)


@pytest.mark.parametrize("huge", [1e16, 1e300])
def test_potts_energies_with_a_huge_weight_reach_their_minimum(huge):
    rng = np.random.default_rng(4)
    for _ in range(10):
        costs, weights = rng.random((2, 3, 3)), rng.random((4, 3, 3)) / 6
        weights[0, 1, 1] = huge
        energies = potts_energy(every_labelling(9), costs, weights, UNTIDY[0])
        labels = minimise_potts(costs, weights, UNTIDY[0])
        assert np.array_equal(labels.ravel(), every_labelling(9)[energies.argmin()])
