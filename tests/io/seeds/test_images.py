import itertools

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, ImageDraw
from scipy import ndimage

from tests.io.made_files import notes, oblique_grid, one_handed
from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.labels import read_labels
from volseg.io.seeds import read_seeds
from volseg.io.volumes import read_volume
from volseg.volume import Volume

GRID = oblique_grid()


def saved(tmp_path, image):
    sitk.WriteImage(image, tmp_path / "seeds.nii.gz")
    return tmp_path / "seeds.nii.gz"


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flips", [(False, False, False), (True, False, False), (False, True, True)])
def test_flipped_permuted_and_cropped_seeds_are_copied_exactly(tmp_path, order, flips):
    stored = sitk.Flip(sitk.PermuteAxes(GRID.to_sitk(one_handed())[1:, 2:8, :5], order), flips)
    with notes() as said:
        np.testing.assert_array_equal(read_seeds(saved(tmp_path, stored), GRID).array, one_handed())
    assert not said


def test_strokes_on_a_finer_grid_are_not_lost(tmp_path):
    fine = Grid.regular((40, 40, 40), 0.25, GRID.to_world((3, 4, 6)) - 5)
    array = np.zeros(fine.shape, np.uint8)
    array[20, 14, 15:25], array[20, 26, 20] = 1, 2
    seeds = read_seeds(saved(tmp_path, fine.to_sitk(array)), GRID)
    landed = np.rint(GRID.to_index(fine.to_world(np.argwhere(array)))).astype(int)
    np.testing.assert_array_equal(seeds.array[tuple(landed.T)], array[array != 0])
    assert np.count_nonzero(seeds.array) == len(np.unique(landed, axis=0))


def test_labels_on_another_grid_agree_with_simpleitk(tmp_path):
    coarse = Grid.regular((5, 5, 5), 2.03, GRID.to_world((3, 4, 6)) - 4.1)
    image = coarse.to_sitk(np.random.default_rng(0).integers(0, 5, coarse.shape, np.uint8))
    expected = sitk.Resample(image, GRID.to_sitk(one_handed()), interpolator=sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(
        read_labels(saved(tmp_path, image), GRID).array, sitk.GetArrayFromImage(expected)
    )


def test_seeds_past_a_cropped_scan_are_counted(tmp_path):
    path = saved(tmp_path, GRID.to_sitk(one_handed()))
    with notes() as said:
        read_seeds(path, GRID.crop(np.s_[:, :, :10]))
    assert said[0].startswith("1 of the 14 seeds")
    with pytest.raises(InputError, match=r"outside the image.*all of label 7"):
        read_seeds(path, GRID.crop(np.s_[:4, :, :]))


def test_an_equal_shape_does_not_place_seeds(tmp_path):
    turned = Grid(GRID.shape, np.diag([-1, -1, 1, 1]) @ GRID.world_from_index)
    with pytest.raises(InputError, match=r"14 of the 14 seeds.*LPS and RAS"):
        read_seeds(saved(tmp_path, turned.to_sitk(one_handed())), GRID)


def test_seeds_without_a_position_need_the_images_size(tmp_path):
    np.save(tmp_path / "seeds.npy", one_handed().T)
    with pytest.raises(InputError, match="is 6 x 9 x 12, and the image 12 x 9 x 6"):
        read_seeds(tmp_path / "seeds.npy", GRID)


def test_seeds_drawn_on_a_stack_elsewhere_follow_the_spacing_given_here(tmp_path):
    np.save(tmp_path / "stack.npy", one_handed())
    grid = read_volume(tmp_path / "stack.npy", spacing=(3, 2, 2)).grid
    seeds = read_seeds(saved(tmp_path, sitk.GetImageFromArray(one_handed())), grid)
    np.testing.assert_array_equal(seeds.array, one_handed())
    assert read_labels(tmp_path / "stack.npy", spacing=(3, 2, 2)).grid.matches(grid)


RED, BLUE = (237, 28, 36), (63, 72, 204)


def photograph():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(120, 160, 3)), (6, 6, 0))
    return (noise * 500 + (110, 140, 90)).clip(0, 255).astype(np.uint8)


def pen_layer(smooth):
    scale = 4 if smooth else 1
    layer = Image.new("RGBA", (160 * scale, 120 * scale))
    pen = ImageDraw.Draw(layer)
    pen.line(np.multiply([60, 50, 100, 70], scale).tolist(), RED, 5 * scale)
    pen.ellipse(np.multiply([10, 10, 150, 110], scale).tolist(), None, BLUE, 4 * scale)
    return layer.resize((160, 120), Image.Resampling.BOX)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize(
    ("under", "name", "given_photograph"),
    [
        ("clear", "s.png", False),
        ("black", "s.png", True),
        ("white", "s.gif", True),
        ("white", "s.jpg", False),
        ("photograph", "s.png", False),
        ("photograph", "s.png", True),
        ("photograph", "s.jpg", True),
    ],
)
def test_scribbles(tmp_path, under, name, given_photograph, smooth):
    photo, layer = Volume.of(photograph()), pen_layer(smooth)
    if under == "clear":
        layer.save(tmp_path / name)
    else:
        paper = (
            Image.fromarray(photograph()) if under == "photograph" else Image.new("RGB", layer.size, under)
        )
        paper.paste(layer, mask=layer)
        paper.save(tmp_path / name, quality=85)
    seeds = read_seeds(tmp_path / name, photo if given_photograph else photo.grid)
    assert (seeds.names, seeds.choose_background()[0]) == ({1: "red", 2: "blue"}, 2)
    ink = np.array(layer)
    for value, channel in ((1, 0), (2, 2)):
        drawn, found = (ink[..., 3] > 0) & (ink[..., :3].argmax(axis=2) == channel), seeds.array[0] == value
        assert not found[~ndimage.binary_dilation(drawn, np.ones((3, 3)))].any() and found[drawn].mean() > 0.5


def test_a_photograph_with_no_strokes_is_refused(tmp_path):
    Image.fromarray(photograph()).save(path := tmp_path / "photo.png")
    for target in (read_volume(path), read_volume(path).grid):
        with pytest.raises(InputError, match="no strokes"):
            read_seeds(path, target)


def test_real_photographs_give_their_scribbles_and_no_others(shared, tmp_path):
    for name in ("flower", "fullmoon", "banana1", "teddy"):
        photo = read_volume(shared / "data/photos" / name / "image.jpg")
        painted = photo.array[0].copy()
        painted[100:103, 50:200], painted[20:200, 30:33] = RED, BLUE
        Image.fromarray(painted).save(tmp_path / "s.bmp")
        for target in (photo, photo.grid):
            seeds = read_seeds(tmp_path / "s.bmp", target)
            assert seeds.counts == pytest.approx({1: 450, 2: 540}, rel=0.2), name
