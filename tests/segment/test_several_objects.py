"""The final cut's costs where several objects compete."""

from types import SimpleNamespace

import numpy as np
import pytest

import volseg as vs
from tests.segment.scenes import ball, noise, ring
from volseg.cut import PottsCut
from volseg.energy.neighbours import neighbour_offsets
from volseg.segment.band import Band
from volseg.segment.options import SegmentOptions

FREE, OFFSETS = 9, neighbour_offsets(6)


def band_of(labels, first, second, area=0.1):
    """`first` and `second` are the score, preference and `between_objects` of the objects 3 and 5."""

    def prior(values):
        return SimpleNamespace(score=lambda voxels, image, terms: np.copyto(terms, np.c_[list(values)]))

    image, priors = np.zeros((*labels.shape, 1), np.float32), {3: prior(first), 5: prior(second)}
    return Band(image, labels, FREE, priors, OFFSETS, np.full(3, area), SegmentOptions())


@pytest.mark.parametrize(
    ("first", "second", "costs"),
    [
        pytest.param((0.5, 0, 0), (0.25, 0, 0), [0.5, 0, 0.25], id="the higher score is cheaper"),
        pytest.param((1, 0.25, 0), (1, 0.75, 0), [1, 0.5, 0], id="the surer sketch wins an overlap"),
        pytest.param((-0.5, 0, 0), (-0.75, 0, 0), [0, 0.5, 0.75], id="outside both is background"),
        pytest.param((-0.5, 0, 0.5), (-0.75, 0, 1), [1, 0, 0.25], id="unless it is between them"),
    ],
)
def test_the_costs_of_the_background_and_two_objects(first, second, costs):
    band = band_of(np.full((1, 1, 1), FREE, np.uint8), first, second)
    assert band.regions[0] / band.unit == pytest.approx(costs, abs=0.002)


def test_an_edge_to_a_decided_voxel_is_paid_by_every_other_label():
    labels = np.zeros((3, 3, 3), np.uint8)
    labels[:, :, 0], labels[:, :, 1:], labels[0, 1, 1], labels[1, 1, 1] = 3, 5, 0, FREE
    band = band_of(labels, (0, 0, 0), (0, 0, 0))
    # One neighbour is background, one is 3, and four are 5. A flat edge costs its area and the floor.
    assert band.costs[0] / band.unit == pytest.approx(0.11 * np.array([5, 5, 2]))
    parts = band.minimise(labels, [3, 5], PottsCut(labels.shape, OFFSETS), band.voxels)
    assert (labels[1, 1, 1], parts) == (5, pytest.approx({"region": 0, "boundary": 0.22}))


def test_unmarked_tissue_between_two_objects_is_not_background():
    grid, centre = vs.Grid.regular((60, 60, 60)), (30, 30, 30)
    shells = [ball(grid, centre, radius) for radius in (6, 12, 24)]
    image = np.select(shells, [200, 150, 100], -100) + noise(grid.shape, 4)
    marks = np.select([ring(grid, centre, radius) for radius in (2, 18, 27)], [1, 2, 3])
    assert vs.segment_volume(image, marks).labels.array[ball(grid, centre, 20)].all()


@pytest.mark.parametrize("without", [{"gap_cost": 0}, {"gap_prior": -1}, {"gap_gain": 0}])
def test_each_part_of_the_gap_rule_narrows_the_gap_between_touching_objects(without):
    image, marks = noise((120, 160), 3), np.zeros((120, 160), np.uint8)
    image[21:100, 21:140] += np.repeat([100, 130, 160], [58, 2, 59])
    marks[45:75, 50], marks[45:75, 110] = 1, 2
    marks[[5, 114], 2:158] = marks[5:114, [2, 157]] = 3
    usual, changed = (
        np.sum(vs.Segmenter(image, options=options).update(marks).labels.array[0, 41:80, 51:110] == 0)
        for options in (SegmentOptions(), SegmentOptions(**without))
    )
    assert usual < 0.8 * changed
