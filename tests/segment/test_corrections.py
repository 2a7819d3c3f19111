import numpy as np
import pytest

import volseg as vs
from tests.segment.scenes import noisy_ball

IMAGE, SEEDS, TRUTH = noisy_ball(level=70)
FIRST, SECOND = np.s_[24, 20:30, 15:17], np.s_[20:28, 40, 27]
CORRECTED = SEEDS.corrected(FIRST, 2).corrected(SECOND, 1)


def labels_of(seeds, **options):
    return vs.segment_volume(IMAGE, seeds, **options).labels.array


def test_a_correction_moves_voxels_only_near_it_and_to_its_label():
    before, after = labels_of(SEEDS), labels_of(SEEDS.corrected(FIRST, 2))
    assert before[FIRST].any() and not after[FIRST].any()
    assert (after <= before).all() and np.array_equal(after[..., 27:], before[..., 27:])


def test_updates_equal_fresh_runs_whatever_came_before():
    segmenter, moved = vs.Segmenter(IMAGE), CORRECTED.corrected(np.s_[30, 25, 27], 1)
    moved.array[24, 25, 30:34] = 0
    for seeds in (CORRECTED, SEEDS.corrected(SECOND, 1), moved, SEEDS.corrected(FIRST, 2), CORRECTED, SEEDS):
        labels = segmenter.update(seeds).labels.array
        assert np.array_equal(labels, labels_of(seeds))
        labels[:] = 0


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "seg.nrrd", "mha", "tif", "json"])
def test_saved_seeds_reproduce_the_labels(ending, tmp_path):
    vs.write_seeds(path := tmp_path / f"seeds.{ending}", CORRECTED)
    labels = labels_of(vs.read_seeds(path, IMAGE.grid))
    assert np.array_equal(labels, labels_of(CORRECTED))
    assert not np.array_equal(labels, labels_of(vs.Seeds(CORRECTED.array, IMAGE.grid)))


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "seg.nrrd", "mha", "tif", "png"])
def test_a_header_holds_many_corrections(ending, tmp_path):
    grid = vs.Grid.regular((1, 400, 400))
    strokes = np.random.default_rng(0).integers(grid.shape, size=(100, 300, 3))
    vs.write_seeds(
        path := tmp_path / f"seeds.{ending}", vs.Seeds(np.ones(grid.shape), grid).with_corrections(strokes)
    )
    assert np.array_equal(vs.read_seeds(path, grid).corrections, strokes)


def test_corrections_follow_the_seeds_to_another_grid():
    assert np.array_equal(labels_of(CORRECTED.crop(np.s_[::-1, 2:, ::-1])), labels_of(CORRECTED))


def test_an_erased_correction_is_forgotten_and_a_new_label_is_an_ordinary_seed():
    erased = vs.Seeds(SEEDS.array, IMAGE.grid, corrections=CORRECTED.corrections)
    assert np.array_equal(labels_of(erased), labels_of(SEEDS))
    plain, corrections = SEEDS.corrected(FIRST, 3).corrected(SECOND, 3).split_corrections()
    assert (plain.array[FIRST] == 3).all() and [len(stroke) for _, stroke in corrections] == [8]


def test_a_correction_stays_within_the_mask():
    within = np.indices(TRUTH.shape)[1] <= 40
    assert not labels_of(CORRECTED, within=within)[~within].any()
