import numpy as np
import pytest

from tests.methods.scenes import ball, cut_cost, labellings
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.methods import join_images, loop_video
from volseg.volume import Volume


@pytest.mark.parametrize("seed", range(3))
def test_the_seam_is_the_cheapest_of_all(seed):
    first, second = np.random.default_rng(seed).random((2, 3, 7))
    mismatch, every = np.abs(first[:, 2:] - second[:, :5]), labellings((3, 5))
    every = every[~every[..., 0].any(axis=1) & every[..., -1].all(axis=1)]
    costs = cut_cost(every, mismatch[1:] + mismatch[:-1], mismatch[:, 1:] + mismatch[:, :-1])
    joined = join_images(first, second, (0, 2))
    assert joined.energy == pytest.approx(costs.min(), rel=1e-3)
    middle = np.where(every[costs.argmin()], second[:, :5], first[:, 2:])
    assert np.array_equal(joined.volume.array[0], np.hstack([first[:, :2], middle, second[:, 5:]]))


def test_the_seam_does_not_cut_through_something_that_moved():
    scene = np.random.default_rng(0).integers(0, 100, (40, 90, 3), np.uint8)
    passer_by = ball((40, 90), 8, (20, 56))
    joined = join_images(scene[:, 30:], np.where(passer_by[..., None], 255, scene)[:, :60], (0, -30))
    assert np.array_equal(joined.volume.array[0], scene)
    assert joined.volume.grid.origin.tolist() == [-30, 0, 0]


@pytest.mark.parametrize("shift", [0, 0.4])
def test_volumes_are_placed_by_their_positions(shift):
    grid = Grid.regular((20, 6, 7), (2, 1, 1), (5, 6, 7))
    upper = Grid.regular((12, 6, 7), (2, 1, 1), (5, 6, 7 + 2 * (8 + shift))).crop(np.s_[::-1, :, :])
    lower = grid.crop(np.s_[:12, :, :])
    ramps = [
        each.to_world(np.moveaxis(np.indices(each.shape), 0, -1)) @ (1, 2, 3) for each in (lower, upper, grid)
    ]
    joined = join_images(Volume(ramps[0], lower), Volume(ramps[1], upper)).volume
    assert joined.grid.matches(grid)
    assert joined.array == pytest.approx(ramps[2])


def test_seeds_paste_a_patch_into_a_picture():
    patch, seeds = ball((20, 20), 5) * 9.0, np.zeros((40, 40), np.uint8)
    seeds[20, 20] = 2
    assert join_images(np.zeros((40, 40)), patch, (10, 10), seeds=seeds).volume.array.sum() == patch.sum()


@pytest.mark.parametrize(
    ("offset", "message"),
    [((0, 9), "do not overlap"), ((0, 1e300), "do not overlap"), (None, "wholly within"), ((1,), "each of")],
)
def test_impossible_joins_are_refused(offset, message):
    with pytest.raises(InputError, match=message):
        join_images(np.eye(9), np.eye(9), offset)


def test_each_part_of_a_video_jumps_back_when_it_is_still():
    video = np.zeros((20, 6, 12))
    video[10:12, :, :6] = 9
    video[12:, :, 6:] = np.arange(1, 9)[:, None, None]
    loop = loop_video(video, overlap=10)
    assert loop.from_end[0].all()
    assert not loop.from_end[-1].any()
    assert np.array_equal(loop.frames, np.where(loop.from_end, video[10:], video[:10]))
    jumps = loop.from_end.sum(axis=0)
    assert jumps[:, 0].min() > 2 >= jumps[:, -1].max()


def test_the_loop_is_as_long_as_the_motion_takes_to_repeat():
    time, _, x = np.indices((30, 5, 3))
    video = np.sin(2 * np.pi * time / 19 + x)
    loop = loop_video(video)
    assert loop.frames == pytest.approx(video[:19], abs=1e-6)


@pytest.mark.parametrize(("frames", "overlap"), [(3, None), (10, 6), (10, 1)])
def test_too_short_a_video_is_refused(frames, overlap):
    with pytest.raises(InputError, match=r"frames or more|overlap"):
        loop_video(np.zeros((frames, 5, 5)), overlap=overlap)
