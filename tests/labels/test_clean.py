import numpy as np
import pytest
from scipy import ndimage

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.labels.clean import clean_labels
from volseg.labels.printing import check_printing
from volseg.volume import LabelMap

SPACING = (2.0, 0.7, 0.9)


def on_grid(array, spacing=SPACING, **legend):
    return LabelMap(array.astype(np.uint8), Grid.regular(array.shape, spacing), **legend)


def blobs(seed, shape=(17, 31, 37), blur=1.2):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur) > 0.02


def radii(shape, spacing):
    return np.linalg.norm(
        (np.moveaxis(np.indices(shape), 0, 3) - np.array(shape) / 2 + 0.3) * spacing, axis=3
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(17, 31, 37), (1, 50, 60), (9, 20, 1)])
def test_pieces_and_holes_agree_with_scipy(seed, shape):
    mask = blobs(seed, shape, 0.7)
    parts, count = ndimage.label(mask)
    sizes, labels = np.bincount(parts.ravel())[1:], on_grid(mask)
    assert np.array_equal(clean_labels(labels, largest=True).array, parts == sizes.argmax() + 1)
    large = np.r_[False, sizes >= 4][parts]
    assert np.array_equal(clean_labels(labels, min_island=4 * np.prod(SPACING)).array, large)
    point = np.argwhere(parts == count)[0]
    assert np.array_equal(clean_labels(labels, keep_at=point).array, parts == count)
    assert np.array_equal(clean_labels(labels, remove_at=[point]).array, mask & (parts != count))
    filled = ndimage.binary_fill_holes(mask[0] if len(mask) == 1 else mask).reshape(shape)
    assert np.array_equal(clean_labels(labels, fill_holes=True).array, filled)
    (row,) = check_printing(labels)
    assert (row["pieces"], row["cavities"]) == (count, ndimage.label(filled & ~mask)[1])


@pytest.mark.parametrize("mm", [0.7, 2, 3.3, 100])
def test_margins_are_millimetres(mm):
    small, large = (ndimage.gaussian_filter(1.0 * blobs(1), 2) > level for level in (0.6, 0.2))
    near = ndimage.distance_transform_edt(~small, SPACING) <= mm + 1e-6
    assert np.array_equal(clean_labels(on_grid(small), grow=mm).array, near)
    deep = ndimage.distance_transform_edt(large, SPACING) > mm + 1e-6
    assert np.array_equal(clean_labels(on_grid(large), shrink=mm).array, deep)


def test_smoothing_is_a_gaussian():
    mask = blobs(2)
    level = ndimage.gaussian_filter(1.0 * mask, 1.5 / np.array(SPACING), mode="nearest")
    is_clear = np.abs(level - 0.5) > 0.01
    assert np.array_equal(clean_labels(on_grid(mask), smooth=3).array[is_clear], level[is_clear] > 0.5)


def test_smoothing_opens_no_gap_between_labels():
    array = np.random.default_rng(0).integers(1, 5, (4, 4, 4)).repeat(4, 0).repeat(4, 1).repeat(4, 2)
    smooth = clean_labels(array, smooth=3).array
    assert smooth.all() and (smooth != array).any()


def test_closing_bridges_narrow_gaps_only():
    array = np.ones((12, 12, 30), np.uint8)
    array[..., [0, 8, 9, 18, 19, 20, 21, 22, 23]] = 0
    assert np.flatnonzero(clean_labels(array, close=3).array[6, 6] == 0).tolist() == [0, *range(18, 24)]


@pytest.mark.parametrize(
    "step",
    [
        {"grow": 3},
        {"shrink": 1},
        {"close": 5},
        {"smooth": 3},
        {"fill_holes": True},
        {"largest": True},
        {"hollow": 1},
    ],
    ids=str,
)
def test_neighbours_are_left_alone(step):
    array = np.where(blobs(3, blur=0.8) & blobs(5), 2, radii((17, 31, 37), SPACING) < 10) * ~(
        blobs(6) & blobs(7, blur=0.5)
    )
    labels = on_grid(array, names={1: "Liver"})
    result = clean_labels(labels, only="liver", **step)
    assert np.array_equal(result.array == 2, array == 2) and np.array_equal(labels.array, array)
    assert (result.array != array).any() and result.names == {1: "Liver"}


def test_labels_grow_to_the_middle_and_not_through_each_other():
    def line(text, **step):
        return "".join(map(str, clean_labels(np.array([[*map(int, text)]]), **step).array.ravel()))

    assert line("010000200", grow=4) == "111122222"
    assert line("001200000", grow=3, only=1) == "111200000"


def test_a_hole_within_two_labels_joins_the_inner():
    distance = radii((20, 20, 20), 1)
    array = np.select([distance < 2, distance < 5, distance < 8], [0, 2, 1])
    assert (clean_labels(array, fill_holes=True).array[distance < 5] == 2).all()


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 0.8, 0.8)])
def test_a_hollow_ball_has_its_wall_and_drains_at_the_bottom(spacing):
    distance = radii(tuple(int(50 / step) for step in spacing), spacing)
    ball = on_grid(distance < 20, spacing)
    sealed, drained = (clean_labels(ball, hollow=2, drain=drain) for drain in (0, 4))
    assert sealed.array[(distance > 18.3) & (distance < 20)].all() and not sealed.array[distance < 15.5].any()
    rows = [check_printing(each, min_wall=1.8)[0] for each in (sealed, drained)]
    assert [(row["pieces"], row["cavities"]) for row in rows] == [(1, 1), (1, 0)]
    assert rows[0]["thin_share"] < 0.01
    hole = np.argwhere(sealed.array != drained.array) * spacing
    assert hole[:, 0].max() < 12 and np.ptp(hole[:, 1:], axis=0).max() <= 5
    top = clean_labels(ball, hollow=2, drain_at=np.array([48, 25, 25]) / spacing)
    assert (np.argwhere(sealed.array != top.array)[:, 0] * spacing[0]).min() > 35


def test_a_drain_avoids_a_neighbour_and_the_edge_gets_a_wall():
    array = np.ones((30, 20, 20), np.uint8)
    array[:8] = 2
    sealed, drained = (clean_labels(array, only=1, hollow=2, drain=drain) for drain in (0, 3))
    assert [check_printing(each)[0]["cavities"] for each in (sealed, drained)] == [1, 0]
    assert (drained.array[:8] == 2).all()


def test_the_share_of_thin_wall():
    array = np.zeros((40, 84, 84), np.uint8)
    array[2:5, 2:-2, 2:-2] = array[20:28, 2:-2, 2:-2] = 1
    shares = [check_printing(on_grid(array, 0.25), min_wall=mm)[0]["thin_share"] for mm in (0.5, 1, 2.5)]
    assert shares == pytest.approx([0, 0.44, 0.88], abs=0.04)


def test_a_wall_is_measured_on_the_mesh_and_not_in_coarse_voxels():
    distance = radii((20, 60, 60), (5, 1.5, 1.5))
    ball = on_grid((distance < 40) & (np.random.default_rng(0).random(distance.shape) > 0.002), (5, 1.5, 1.5))
    shares = [check_printing(ball, min_wall=mm)[0]["thin_share"] for mm in (1, 90)]
    assert shares[0] < 0.003 and shares[1] == 1


def test_set_operations():
    array, mask = np.array([[1, 1, 2, 2, 0, 0]]), np.array([[0, 1, 1, 0, 1, 0]])
    assert clean_labels(array, only=1, union=mask).array.ravel().tolist() == [1, 1, 2, 2, 1, 0]
    assert clean_labels(array, only=1, union=2).array.ravel().tolist() == [1, 1, 1, 1, 0, 0]
    assert clean_labels(array, subtract=mask).array.ravel().tolist() == [1, 0, 0, 2, 0, 0]
    assert clean_labels(array, only=2, intersect=mask).array.ravel().tolist() == [1, 1, 2, 0, 0, 0]
    assert clean_labels(array, merge=True, union=mask).array.ravel().tolist() == [1, 1, 1, 1, 1, 0]
    part = clean_labels(array, crop=np.s_[:, :, 1:], subtract=mask, keep_at=(0, 3))
    assert part.array.ravel().tolist() == [0, 0, 2, 0, 0] and part.grid.origin[0] == 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"grow": -1}, "positive"),
        ({"hollow": 0}, "positive"),
        ({"smooth": np.nan}, "positive"),
        ({"drain": 2}, "only with --hollow"),
        ({"keep_at": (0, 2)}, "No label"),
        ({"keep_at": (0, 9)}, "outside"),
        ({"only": "rib"}, "Choose from: 1"),
        ({"union": np.ones((1, 3))}, "one label"),
    ],
)
def test_refusals(step, message):
    with pytest.raises(InputError, match=message):
        clean_labels(np.array([[1, 2, 0]]), **step)
