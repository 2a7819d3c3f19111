from dataclasses import replace

import cv2
import numpy as np
import pytest

from volseg import InputError
from volseg.camera import Camera, pinhole
from volseg.views import View

SKEWED = np.array([[200.0, 7, 60], [0, 180, 55], [0, 0, 1]])
CAMERA = Camera.looking_at((0, 0, 0), (3, -4, 2), SKEWED, 128, 96)
POINTS = np.random.default_rng(1).uniform(-1, 1, (30, 3))


@pytest.mark.parametrize("factor", [1, -1, 1e-6, -250])
def test_a_projection_of_any_sign_and_scale_gives_its_camera_back(factor):
    camera = Camera.from_projection(CAMERA.projection * factor, 128, 96)
    np.testing.assert_allclose(camera.intrinsics, SKEWED, atol=1e-9)
    np.testing.assert_allclose(camera.centre, (3, -4, 2))
    assert (camera.depth(POINTS) > 0).all()


def test_rays_lead_back_to_the_points():
    rays = CAMERA.rays(CAMERA.project(POINTS))
    np.testing.assert_allclose(CAMERA.centre + rays * CAMERA.depth(POINTS)[:, None], POINTS)


def test_points_behind_the_camera_or_past_the_lens_fold_are_not_in_frame():
    camera = Camera(pinhole(100, 100, 50, 50), np.eye(4), 100, 100, (-0.2,))
    assert camera.in_frame([(0.1, 0, 1), (0.1, 0, -1), (2.2, 0, 1)]).tolist() == [True, False, False]


def test_resizing_keeps_the_pictures_edges():
    np.testing.assert_allclose(
        CAMERA.resized(32, 24).project(POINTS) + 0.5, (CAMERA.project(POINTS) + 0.5) / 4
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intrinsics": SKEWED.T}, "by rows"),
        ({"camera_from_world": np.eye(4) * 2}, "not a rotation"),
        ({"distortion": [np.nan]}, "not finite"),
        ({"distortion": [0.1] * 12}, "lens model"),
    ],
)
def test_impossible_cameras_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        replace(CAMERA, **change)


def test_undistortion_moves_picture_and_mask_as_opencv_does():
    intrinsics, lens = pinhole(120, 110, 66, 45), np.array([-0.25, 0.05, 0.01, -0.005])
    noise = np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8)
    image = cv2.resize(noise, (127, 95), interpolation=cv2.INTER_CUBIC)
    view = View(
        "bent", Camera(intrinsics, np.eye(4), 127, 95, lens), image, image[..., 0] > 127
    ).undistorted()
    expected = cv2.undistort(image, intrinsics, lens)
    assert view.camera.is_pinhole
    assert np.abs(view.image.astype(int) - expected).max() <= 3
    assert np.mean(view.mask != (expected[..., 0] > 127)) < 0.02
