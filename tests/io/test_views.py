import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import volseg as vs
from tests.io.cameras import camera_files as files
from volseg.io.views import write_masks, write_views
from volseg.progress import Observer, observed_by


def blob(index):
    mask = np.zeros((files.HEIGHT, files.WIDTH), bool)
    mask[8:16, 8 : 10 + index] = True
    return mask


def write_blobs(folder, pattern, paint=lambda mask: mask * np.uint8(255), first=0):
    (folder / pattern).parent.mkdir(exist_ok=True)
    for index in range(files.COUNT):
        Image.fromarray(paint(blob(index))).save(folder / pattern.format(index + first), quality=90)


def assert_has_blobs(views):
    assert len(views) == files.COUNT
    for view in views:
        np.testing.assert_array_equal(view.mask, blob(view.image[0, 0, 0] // 10))


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        ("masks/image_{}.png", 0),
        ("masks/image_{}.png.png", 0),
        ("image_{}.mask.png", 0),
        ("image_{}_mask.PNG", 0),
        ("Masks/IMAGE_{}.JPG", 0),
        ("silhouettes/{:04}.pgm", 0),
        ("mask_{}.png", 1),
    ],
)
def test_masks_are_found_under_their_usual_names(pattern, first, tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, pattern, first=first)
    assert_has_blobs(vs.read_views(tmp_path))


@pytest.mark.parametrize(
    "paint",
    [
        lambda mask: mask,
        lambda mask: mask.astype(np.uint8),
        lambda mask: ~mask * np.uint8(255),
        lambda mask: mask * np.uint16(65535),
        lambda mask: mask[..., None] * np.uint8([128, 0, 0]),
        lambda mask: np.where(mask[..., None], np.uint8([0, 0, 0, 255]), np.uint8([9, 9, 9, 0])),
        lambda mask: np.dstack([mask] * 3 + [np.indices(mask.shape)[0] > 1]) * np.uint8(255),
    ],
    ids=["1-bit", "0 and 1", "black object", "16-bit", "red", "alpha", "erased"],
)
def test_masks_of_any_kind_mark_the_object(paint, tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, "masks/image_{}.png", paint)
    assert_has_blobs(vs.read_views(tmp_path))


def test_a_photographs_alpha_is_its_silhouette_unless_it_is_opaque(tmp_path):
    files.middlebury(tmp_path)
    Image.fromarray(np.dstack([blob(3) * np.uint8(255)] * 4)).save(tmp_path / "image_0.png")
    Image.new("RGBA", (32, 24), "red").save(tmp_path / "image_1.png")
    views = vs.read_views(tmp_path)
    np.testing.assert_array_equal(views[0].mask, blob(3))
    assert views[1].mask is None
    assert vs.read_views(tmp_path, masks=False)[0].mask is None


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_pictures_are_scaled(channels, suffix, tmp_path):
    files.middlebury(tmp_path)
    (tmp_path / "image_0.png").unlink()
    cv2.imwrite(str(tmp_path / f"image_0.{suffix}"), np.full((24, 32, channels), 200 * 257, np.uint16))
    assert (vs.read_views(tmp_path)[0].image == 200).all()


@pytest.mark.parametrize("write", [files.middlebury, files.colmap_text])
@pytest.mark.parametrize("stored_fits", [True, False])
@pytest.mark.parametrize("mask_fits", [True, False])
def test_exif_rotation_is_applied_only_where_the_camera_needs_it(write, stored_fits, mask_fits, tmp_path):
    write(tmp_path)
    exif = Image.Exif()
    exif[0x0112] = 6  # To show the picture, turn it clockwise.
    picture = blob(3) * np.uint8(255)
    other_way = np.rot90(picture, -1 if stored_fits else 1)
    Image.fromarray(picture if stored_fits else other_way).save(
        next(tmp_path.rglob("image_0.png")), exif=exif
    )
    (tmp_path / "masks").mkdir()
    Image.fromarray(picture if mask_fits else other_way).save(tmp_path / "masks" / "image_0.png")
    view = vs.read_views(tmp_path)[0]
    np.testing.assert_array_equal(view.image[..., 0], picture)
    np.testing.assert_array_equal(view.mask, blob(3))


def test_missing_frames_are_skipped_and_counted(tmp_path):
    files.opencv_xml(tmp_path)
    (tmp_path / "image_2.png").unlink()
    with observed_by(Observer()) as observer:
        views = vs.read_views(tmp_path)
    assert [view.image[0, 0, 0] // 10 for view in views] == [0, 1, *range(3, 12)]
    np.testing.assert_allclose(views[2].camera.projection, files.PROJECTIONS[3], atol=1e-9)
    assert "Skipped 1 of the 12" in observer.notes[0]


def test_unnamed_cameras_are_not_guessed_at_when_a_picture_is_missing(tmp_path):
    files.llff(tmp_path)
    (tmp_path / "images_2" / "IMG_4033.PNG").unlink()
    with pytest.raises(vs.InputError, match=r"12 cameras without names.*11 pictures"):
        vs.read_views(tmp_path)


@pytest.mark.parametrize(("pattern", "count"), [("{}.png", 10), ("{:03}.png", 13)])
def test_llff_rows_are_not_guessed_at_from_numbers(pattern, count, tmp_path):
    files.llff(tmp_path)
    (tmp_path / "images").mkdir()
    for index in range(count):
        Image.new("RGB", (32, 24)).save(tmp_path / "images" / pattern.format(index))
    with pytest.raises(vs.InputError, match=f"12 cameras without names.*{count} pictures"):
        vs.read_views(tmp_path)


def test_a_rigs_pictures_of_one_name_are_told_apart_by_folder(tmp_path):
    path = files.colmap_text(tmp_path)
    text = path.read_text().replace("image_", "left/image_")
    path.write_text(text.replace("left/image_1.", "right/image_0.").replace("left/image_2.", "top/image_0."))
    for side, shift in (("left", 0), ("right", -1)):
        files.write_pictures(tmp_path / "images" / side, first=shift)
    for stray in (tmp_path / "images").glob("*.png"):
        stray.unlink()
    views = vs.read_views(tmp_path)
    assert {view.name: view.image[0, 0, 0] for view in views}["right/image_0.png"] == 10
    assert views.skipped == ("top/image_0.png",)


def test_pictures_elsewhere_are_asked_for_and_then_used(tmp_path):
    files.colmap_text(tmp_path / "set")
    shutil.move(tmp_path / "set" / "images", tmp_path / "elsewhere")
    with pytest.raises(vs.InputError, match=r"image_0\.png.*--images"):
        vs.read_views(tmp_path / "set")
    assert len(vs.read_views(tmp_path / "set", images=tmp_path / "elsewhere")) == files.COUNT


def test_a_mask_of_another_size_is_refused(tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, "masks/image_{}.png")
    Image.new("L", (16, 12)).save(tmp_path / "masks" / "image_4.png")
    with pytest.raises(vs.InputError, match=r"masks.image_4\.png is 16x12.*32x24"):
        vs.read_views(tmp_path)


def test_misnamed_masks_are_not_ignored(tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, "masks/outline.png")
    with pytest.raises(vs.InputError, match=r"image_0\.png\.png, image_0\.mask\.png"):
        vs.read_views(tmp_path)


def test_a_written_set_reads_back(tmp_path):
    files.nerf(tmp_path / "first")
    write_blobs(tmp_path / "first", "masks/r_{}.png")
    write_views(tmp_path / "second", first := vs.read_views(tmp_path / "first"))
    assert_has_blobs(second := vs.read_views(tmp_path / "second"))
    np.testing.assert_array_equal(first[5].camera.projection, second[5].camera.projection)


def test_masks_of_shrunk_views_are_saved_at_full_size(tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, "masks/image_{}.png")
    write_masks(tmp_path / "saved", vs.read_views(tmp_path, longest_side=16))
    assert (vs.read_views(tmp_path, masks=tmp_path / "saved")[2].mask != blob(2)).sum() <= 4


def tagged_set(folder, orientation, suffix="jpg", width=files.WIDTH):
    """Photographs of the blobs, stored as the cameras saw them."""
    files.colmap_text(folder, f"PINHOLE {width} 24 40 40 16 12")
    exif = Image.Exif()
    exif[0x0112] = orientation
    for index in range(files.COUNT):
        (folder / "images" / f"image_{index}.png").unlink()
        picture = Image.fromarray(blob(index)[:, :width] * np.uint8(200)).convert("RGB")
        picture.save(folder / "images" / f"image_{index}.{suffix}", exif=exif)


def as_shown(path):
    with Image.open(path) as picture:
        return np.array(ImageOps.exif_transpose(picture).convert("L")) > 100


def number(view):
    return int(view.name.partition(".")[0].removeprefix("image_"))


@pytest.mark.parametrize(("suffix", "width"), [("jpg", 32), ("jpg", 24), ("tif", 32)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_go_round_in_every_exif_orientation(orientation, suffix, width, tmp_path):
    tagged_set(tmp_path, orientation, suffix, width)
    write_blobs(tmp_path, "masks/image_{}.png", lambda mask: mask[:, :width])
    write_masks(tmp_path / "saved", first := vs.read_views(tmp_path))
    for view, again in zip(first, vs.read_views(tmp_path, masks=tmp_path / "saved"), strict=True):
        saved = as_shown(tmp_path / "saved" / f"image_{number(view)}.png")
        np.testing.assert_array_equal(saved, as_shown(tmp_path / "images" / view.name))
        for mask in (view.image[..., 0] > 100, view.mask, again.mask):
            np.testing.assert_array_equal(mask, blob(number(view))[:, :width])


def test_an_upright_mask_may_lie_among_stored_ones(tmp_path):
    tagged_set(tmp_path, 3)
    write_blobs(tmp_path, "masks/image_{}.png")
    Image.fromarray(as_shown(tmp_path / "images" / "image_2.jpg")).save(tmp_path / "masks" / "image_2.png")
    assert all((view.mask == blob(number(view))).all() for view in vs.read_views(tmp_path))


@pytest.mark.parametrize("colour", [None, "black"])
@pytest.mark.parametrize(
    "name", ["mended/image_4.png", "mended/image_4_mask.png", "mended/0005.png", "masks/0005.png"]
)
def test_one_mended_mask_joins_the_sets_own(name, colour, tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, "masks/{:04}.png", lambda mask: ~mask, first=1)
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    Image.fromarray(blob(15)).save(path)
    views = vs.read_views(tmp_path, masks=path.parent, mask_object=colour)
    np.testing.assert_array_equal(
        [view.mask for view in views], [blob(15 if at == 4 else at) for at in range(12)]
    )


def test_a_mended_mask_is_never_replaced_or_shadowed(tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, "masks/image_{}.png")
    (mended := tmp_path / "mended").mkdir()
    Image.fromarray(blob(15)).save(path := mended / "image_4_mask.png")
    before = path.read_bytes()
    with pytest.raises(vs.InputError, match=r"image_4_mask\.png exists"):
        write_masks(mended, vs.read_views(tmp_path))
    write_masks(mended, vs.read_views(tmp_path, masks=mended, longest_side=16))
    assert (path.read_bytes(), len(list(mended.iterdir()))) == (before, files.COUNT)
    shutil.copy(tmp_path / "masks" / "image_4.png", mended)
    with pytest.raises(vs.InputError, match=r"Both .*image_4_mask\.png"):
        vs.read_views(tmp_path, masks=mended)


def test_saved_masks_return_to_views_that_have_no_photograph(tmp_path):
    files.idr(tmp_path)
    write_blobs(tmp_path, "mask/{:03}.png")
    for picture in sorted((tmp_path / "image").iterdir())[2:]:
        picture.unlink()
    write_masks(tmp_path / "saved", vs.read_views(tmp_path))
    shutil.rmtree(tmp_path / "mask")
    views = vs.read_views(tmp_path, masks=tmp_path / "saved")
    np.testing.assert_array_equal([view.mask for view in views], [blob(at) for at in range(12)])


@pytest.mark.parametrize(
    ("name", "paint", "is_used"),
    [
        ("cut/{}.png", np.asarray, True),
        ("cut/{}.png", np.invert, False),
        ("masks/mask.png", np.asarray, False),
    ],
    ids=["silhouettes", "patches to ignore", "one for all"],
)
def test_a_mask_path_is_used_only_as_a_silhouette(name, paint, is_used, tmp_path):
    path = files.nerf(tmp_path)
    write_blobs(tmp_path, name, paint)
    document = json.loads(path.read_text())
    for index, frame in enumerate(document["frames"]):
        frame["mask_path"] = name.format(index).replace("/", "\\")
    path.write_text(json.dumps(document))
    assert [view.mask is not None for view in vs.read_views(tmp_path)] == [is_used] * files.COUNT


def test_no_masks_passes_over_faulty_ones(tmp_path):
    files.middlebury(tmp_path)
    write_blobs(tmp_path, "masks/outline.png")
    assert [view.mask for view in vs.read_views(tmp_path, masks=False)] == [None] * files.COUNT
