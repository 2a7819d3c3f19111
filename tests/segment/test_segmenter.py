import itertools
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import volseg as vs
from tests.segment.scenes import ball, dice, noise, noisy_ball, ring, three_objects
from volseg import memory
from volseg.progress import Cancelled, Observer, observed_by
from volseg.segment import scan
from volseg.segment.band import Band


def segment(*arguments, **options):
    return vs.segment_volume(*arguments, **options).labels.array


@pytest.mark.parametrize("connectivity", [6, 18, 26])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (4, 1, 1)])
def test_finds_a_noisy_shape_from_one_slice(connectivity, spacing):
    volume, seeds, truth = noisy_ball(spacing)
    assert dice(segment(volume, seeds, connectivity=connectivity) == 1, truth) > 0.98


def test_a_large_object_is_cut_at_full_resolution():
    grid = vs.Grid.regular((130, 140, 150))
    truth = ball(grid, (75, 70, 65), 50)
    marks = 2 * ring(grid, (75, 70, 65), 60).astype(np.uint8)
    marks[65, 70, 50:100] = 1
    labels = segment(100 * truth + noise(grid.shape, 10), marks)
    assert np.count_nonzero((labels == 1) != truth) < 0.002 * truth.sum()


def test_objects_keep_their_values_names_and_colours():
    volume, seeds, truth = three_objects()
    result = vs.segment_volume(volume, seeds)
    assert result.background == 7
    assert set(result.labels.counts) == {2, 5, 300}
    assert (result.labels.names, result.labels.colours) == ({5: "kidney"}, {5: (1, 2, 3)})
    assert min(dice(result.labels.array == value, truth == value) for value in (2, 5, 300)) > 0.97
    assert result.labels.grid is volume.grid


@pytest.mark.parametrize("random_seed", range(4))
def test_every_seed_keeps_its_label_however_it_contradicts_the_image(random_seed):
    volume, seeds, _ = three_objects()
    random, marks = np.random.default_rng(random_seed), seeds.array.copy()
    marks[tuple(random.integers(0, marks.shape, (60, 3)).T)] = random.choice([2, 5, 7, 300], 60)
    labels = segment(volume, replace(seeds, array=marks, background=7))
    assert np.array_equal(labels[marks > 0], np.where(marks == 7, 0, marks)[marks > 0])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_order_and_direction_of_stored_axes_do_not_matter(order):
    volume, seeds, _ = noisy_ball((2, 1, 1), level=45)
    flips = [bool(axis % 2) for axis in order]

    def restored(value):
        return sitk.Flip(sitk.PermuteAxes(value.to_sitk(), order), flips)

    expected = restored(vs.segment_volume(volume, seeds).labels)
    assert np.array_equal(segment(restored(volume), restored(seeds)), sitk.GetArrayFromImage(expected))
    assert np.array_equal(segment(restored(volume), seeds), sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1000, 5e4), (-3, 20), (1e12, 0)])
def test_a_linear_rescale_changes_nothing(gain, offset):
    volume, seeds, _ = noisy_ball(level=45)
    rescaled = replace(volume, array=gain * volume.array.astype(float) + offset)
    assert np.count_nonzero(segment(rescaled, seeds) != segment(volume, seeds)) <= 2


def test_scanner_padding_and_a_bias_field_do_little_harm():
    volume, seeds, truth = noisy_ball()
    image = (volume.array + 200) * np.linspace(0.8, 1.2, 56)
    image[~ball(volume.grid, (27, 25, 24), 24)] = -3024
    assert dice(segment(image, seeds.array) == 1, truth) > 0.97


@pytest.mark.parametrize(("level", "least_dice"), [(12, 0.95), (40, 0.9)])
def test_the_box_grows_along_a_tube_that_runs_far_past_the_seeds(level, least_dice):
    z, y, x = np.indices((400, 48, 48))
    tube = np.hypot(y - 24 - 8 * np.sin(z / 40), x - 24) < 4.5
    marks = np.zeros(tube.shape, np.uint8)
    marks[4:14, 26, 24] = 1
    marks[8, [14, 38], 12:37] = marks[8, 14:38, [12, 36]] = 2
    labels = segment(200 * tube + noise(tube.shape, level), marks)
    assert dice(labels == 1, tube) > least_dice
    assert labels[-1].any()


def test_a_faint_object_does_not_run_off_on_the_side_without_strokes():
    truth = ball(vs.Grid.regular((80, 80, 80)), (30, 40, 40), 12)
    marks = np.zeros(truth.shape, np.uint8)
    marks[40, 40, 22:39], marks[40, 25:56, 12] = 1, 2
    found = segment(5 * truth + noise(truth.shape, 10), marks) == 1
    assert found[truth].mean() > 0.7
    assert found.sum() < 4 * truth.sum()


def test_a_lookalike_without_seeds_is_left_out():
    volume, seeds, _ = noisy_ball()
    lookalike = ball(volume.grid, (10, 10, 40), 6)
    assert not segment(volume.array + 100 * lookalike, seeds.array)[lookalike].any()


def test_channels_together_find_what_neither_shows_alone():
    _, seeds, truth = noisy_ball()
    left = np.arange(56) < 27
    # Each channel shows the outline on one side only.
    channels = np.stack([100 * (truth | left), 0.01 * (truth | ~left)], axis=-1).astype(np.float32)
    channels += noise(channels.shape, 1) * [8, 0.0008]
    alone = [dice(segment(channels[..., k], seeds.array) == 1, truth) for k in range(2)]
    assert dice(segment(channels, seeds.array) == 1, truth) > max(0.97, *alone)


@pytest.mark.parametrize("connectivity", [None, 4, 8])
def test_a_colour_picture(connectivity):
    disc = np.hypot(*(np.indices((90, 120)) - np.array([45, 60])[:, None, None])) < 28
    picture = np.where(disc[..., None], (170, 90, 100), (90, 170, 100)) + noise((90, 120, 3), 10)
    marks = np.zeros(disc.shape, np.uint8)
    marks[45, 50:70], marks[5, 5:115] = 1, 2
    assert dice(segment(picture.astype(np.uint8), marks, connectivity=connectivity)[0] == 1, disc) > 0.99


def test_one_click_each_on_a_noise_free_image():
    _, _, truth = noisy_ball()
    marks = np.zeros(truth.shape, np.uint8)
    marks[24, 25, 27], marks[24, 2, 2] = 1, 2
    assert dice(segment(truth, marks) == 1, truth) > 0.99


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 1, 9), (5, 1, 7), (2, 2, 5), (6, 7, 8)])
def test_tiny_and_flat_images(shape):
    grid, marks = vs.Grid.regular(shape), np.zeros(shape, np.uint8)
    marks.flat[0], marks.flat[-1] = 1, 2
    labels = segment(vs.Volume(np.zeros(shape), grid), vs.Seeds(marks, grid, background=2))
    assert (labels.flat[0], labels.flat[-1]) == (1, 0)


def test_within_confines_the_result():
    volume, seeds, truth = noisy_ball()
    mask = np.zeros(truth.shape, bool)
    mask[:27] = True
    labels = segment(volume, seeds, within=mask)
    assert not labels[~mask].any()
    assert dice(labels == 1, truth & mask) > 0.98
    with pytest.raises(vs.InputError, match="seeds lie outside the `within` mask"):
        segment(volume, seeds, within=~mask)


def test_strokes_that_leave_within_are_clipped():
    volume, seeds, truth = noisy_ball()
    shell = truth & ~ball(volume.grid, (27, 25, 24), 5)
    assert dice(segment(volume, seeds, within=shell) == 1, shell) > 0.98
    assert not segment(volume, seeds, within=shell)[~shell].any()


def test_nan_voxels_are_background_unless_seeded():
    volume, seeds, truth = noisy_ball()
    image = volume.array.copy()
    image[33:], image[:3] = np.nan, np.inf
    assert dice(segment(image, seeds.array) == 1, truth & np.isfinite(image)) > 0.98
    image[24, 25, 27] = np.nan
    with pytest.raises(vs.InputError, match="NaN"):
        segment(image, seeds.array)


@pytest.mark.parametrize("scene", [lambda: noisy_ball(level=60), three_objects])
def test_engines_and_thread_counts_agree(scene):
    volume, seeds, _ = scene()
    expected = vs.segment_volume(volume, seeds)
    for threads, solver in ((1, "grid"), (5, "grid"), (2, "pymaxflow")):
        with vs.use_threads(threads):
            result = vs.segment_volume(volume, seeds, solver=solver)
        assert np.array_equal(result.labels.array, expected.labels.array)
        assert result.energy_parts == expected.energy_parts


@pytest.mark.parametrize("scene", [lambda: noisy_ball(level=60), three_objects])
def test_updates_equal_fresh_runs_as_strokes_come_and_go(scene):
    volume, seeds, _ = scene()
    segmenter, random, marks = vs.Segmenter(volume), np.random.default_rng(1), seeds.array.copy()
    background, values = seeds.choose_background()[0], list(seeds.counts)
    for turn in range(8):
        z, y, x = random.integers(0, marks.shape)
        if turn % 3 == 2:
            marks[:, :, x:] = seeds.array[:, :, x:]
        else:
            marks[z, y, x : x + 6] = random.choice(values)
        updated = segmenter.update(vs.Seeds(marks, volume.grid, background=background))
        fresh = vs.segment_volume(volume, vs.Seeds(marks, volume.grid, background=background))
        assert np.array_equal(updated.labels.array, fresh.labels.array)
        assert updated.energy == fresh.energy


def test_filled_seeds_give_the_same_labels_if_only_their_rims_are_listed(monkeypatch):
    volume, seeds, truth = three_objects()
    is_deep = ndimage.minimum_filter(truth, 5) == ndimage.maximum_filter(truth, 5)
    filled = replace(seeds, array=(np.where(truth, truth, 7) * is_deep).astype(np.uint16), background=7)
    filled.array[:8, :8, :8] = 5  # Against the image.
    listed = segment(volume, filled)
    monkeypatch.setattr(scan, "_MOST_LISTED", 0)
    assert len(scan.Scan(volume, None).marks(filled).values) < np.count_nonzero(filled.array) / 4
    labels = segment(volume, filled)
    assert np.array_equal(
        labels[filled.array > 0], np.where(filled.array == 7, 0, filled.array)[filled.array > 0]
    )
    assert np.count_nonzero(labels != listed) < 0.005 * np.count_nonzero(truth)


def test_seeds_painted_in_place_are_seen():
    volume, seeds, _ = noisy_ball()
    segmenter = vs.Segmenter(volume)
    assert segmenter.update(seeds).labels.array[30, 25, 27] == 1
    seeds.array[30, 25, 27] = 2
    assert segmenter.update(seeds).labels.array[30, 25, 27] == 0


def test_a_cancelled_update_leaves_the_segmenter_usable():
    class CancelsTheCut(Observer):
        def on_progress(self, stage, done, total):
            self.cancelled = stage == "cut"

    volume, seeds, _ = noisy_ball(level=60)
    segmenter = vs.Segmenter(volume)
    with pytest.raises(Cancelled), observed_by(CancelsTheCut()):
        segmenter.update(seeds)
    assert np.array_equal(segmenter.update(seeds).labels.array, segment(volume, seeds))


def test_the_suggestion_is_where_the_outline_is_invisible():
    volume, seeds, truth = noisy_ball()
    image = volume.array + 100 * (ball(volume.grid, (27, 25, 6), 12) & ~truth)
    first, *_ = vs.segment_volume(image, seeds.array).suggest_strokes()
    assert first.index[0] < 16
    assert first.position == first.index[::-1]


def test_a_job_too_large_as_a_whole_is_refused_before_the_cut(monkeypatch):
    grid = vs.Grid.regular((200, 200, 200))
    marks = 2 * ring(grid, (100, 100, 100), 95).astype(np.uint8)
    marks[100, 100, 50:150] = 1
    image = 100 * ball(grid, (100, 100, 100), 80) + noise(grid.shape, 10)
    monkeypatch.setattr(Band, "__init__", lambda *_: pytest.fail("The cut began."))
    # Enough for the sketch, the cropped image or the band alone.
    monkeypatch.setattr(memory, "available_bytes", lambda: 125_000_000)
    with pytest.raises(vs.TooLargeError, match=r"26 neighbours.*Crop"):
        segment(image, marks, connectivity=26)


def test_refusals_name_the_cause(monkeypatch):
    volume, seeds, _ = noisy_ball()
    elsewhere = vs.Grid.regular(volume.grid.shape, origin=1000)
    many = np.arange(volume.grid.size).reshape(volume.grid.shape) % 1000
    for arguments, options, message in [
        (0 * seeds.array, {}, "no seeds"),
        (seeds.array == 1, {}, "one label only"),
        (seeds.array[1:], {}, "do not fit"),
        (replace(seeds, grid=elsewhere), {}, "outside the image"),
        (many, {}, "the limit is 250"),
        (seeds, {"connectivity": 8}, "for pictures"),
        (seeds, {"solver": "fast"}, "pymaxflow"),
    ]:
        with pytest.raises(vs.VolsegError, match=message):
            segment(volume, arguments, **options)
    monkeypatch.setattr(memory, "_NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    with pytest.raises(vs.TooLargeError, match="Crop"):
        segment(volume, seeds)


def test_the_liver_of_a_real_ct(shared):
    case = shared / "data/medical/labelled/ct_abdomen_ircad17"
    ct = vs.read_volume(case / "image.nii.gz")
    labels = segment(ct, vs.read_seeds(shared / "data/medical/seeds/liver_ct.nii.gz", ct.grid))
    assert dice(labels == 1, vs.read_labels(case / "truth.nii.gz").array == 1) >= 0.93


@pytest.mark.parametrize("contrast", [100, -100])
@pytest.mark.parametrize(
    "padding",
    [np.nan, np.inf, -np.inf, np.finfo("f4").min, np.finfo("f4").max, np.finfo("f8").min, 1e20],
)
def test_no_data_padding_gives_the_labels_of_ordinary_padding(padding, contrast):
    grid, centre = vs.Grid.regular((48, 48, 48)), (24, 24, 24)
    truth, scanned = ball(grid, centre, 12), ball(grid, centre, 20)
    image, marks = contrast * truth + noise(grid.shape, 5), 2 * ring(grid, (27, 24, 24), 18)
    marks[24, 20:28, 24] = 1  # The loop lies partly on the padding.
    ordinary = segment(np.where(scanned, image, -1024), marks)
    assert np.array_equal(segment(np.where(scanned, image, padding), marks), ordinary)


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_a_narrow_array_with_seeds_of_its_shape_is_a_volume(depth):
    disc = np.hypot(*np.indices((40, 40, depth))[:2] - 20) < 10
    marks = np.zeros(disc.shape, np.uint8)
    marks[20, 16:24, 1], marks[[3, 36], 3:37, 1] = 1, 2
    image = 100 * disc + noise(disc.shape, 5)
    assert np.array_equal(segment(image, marks), disc)
    assert np.array_equal(vs.Segmenter(image).update(marks).labels.array, disc)
