import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra

from tests.methods.scenes import ball, painted
from volseg.errors import InputError
from volseg.methods import LiveWire, _live_wire, trace_outline
from volseg.metrics import dice


@pytest.mark.parametrize("at_once", [3, 1000])
def test_paths_are_as_short_as_scipy_finds(at_once, monkeypatch):
    monkeypatch.setattr(_live_wire, "_PIXELS_AT_ONCE", at_once)
    wire, shape = LiveWire(np.random.default_rng(0).random((9, 11, 3))), (9, 11)
    graph = np.zeros((*shape, *shape))
    for y, x, k in np.ndindex(*shape, 4):
        to_y, to_x = (y, x) + _live_wire._STEPS[k]
        if to_y < 9 and 0 <= to_x < 11:
            graph[y, x, to_y, to_x] = graph[to_y, to_x, y, x] = (
                wire._costs[y, x, k] + wire._costs[to_y, to_x, k]
            )
    shortest = dijkstra(graph.reshape(99, 99), indices=2 * 11 + 3).reshape(shape)
    anchored = wire.from_anchor((2, 3))
    for pixel in np.ndindex(shape):
        path = anchored.path_to(pixel)
        steps = graph[*path[:-1].T, *path[1:].T]
        assert (tuple(path[0]), tuple(path[-1])) == ((2, 3), pixel)
        assert steps.all()
        assert steps.sum() == shortest[pixel] == round(1000 * anchored.cost_to(pixel))


def test_a_path_is_straight_on_a_flat_picture_and_stops_at_its_edge():
    path = LiveWire(np.zeros((9, 9))).from_anchor((4, 1)).path_to((4, 30))
    assert path.tolist() == [[4, x] for x in range(1, 9)]


def test_four_clicks_outline_a_noisy_disc():
    disc = ball((81, 91), 30)
    points = [(11, 45), (40, 74), (69, 45), (40, 16)]
    assert dice(trace_outline(painted(disc, [0, 1], 0.2), points).labels.array[0], disc) > 0.97


@pytest.mark.parametrize(
    ("shape", "points", "message"),
    [
        ((9, 9), [(1, 1), (2, 2)], "three points"),
        ((9, 9), [(1, 1), (2, 2), (3, 40)], "outside the picture"),
        ((9, 9, 9), [(1, 1), (2, 2), (3, 4)], "one picture"),
    ],
)
def test_bad_outlines_are_refused(shape, points, message):
    with pytest.raises(InputError, match=message):
        trace_outline(np.zeros(shape), points)
