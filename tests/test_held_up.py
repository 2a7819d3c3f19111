import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from volseg.camera import Camera, pinhole, rigid
from volseg.views import held_up


def held(elevations, rolls):
    turns = np.linspace(0, 2 * np.pi, len(rolls), endpoint=False)
    for turn, elevation, roll in zip(turns, np.radians(elevations), rolls, strict=True):
        centre = np.array([np.cos(turn), np.sin(turn), np.tan(elevation)])
        camera = Camera.looking_at((0, 0, 0), centre, pinhole(50, 50, 32, 24), 64, 48)
        rolled = rigid(Rotation.from_euler("z", roll, degrees=True).as_matrix(), (0, 0, 0))
        yield Camera(camera.intrinsics, rolled @ camera.camera_from_world, 64, 48)


@pytest.mark.parametrize("orientation, roll", [(1, 0), (3, 180), (6, -90), (8, 90)])
def test_up_follows_the_exif_turn(orientation, roll):
    random = np.random.default_rng(0)
    cameras = list(held(random.uniform(10, 70, 40), roll + random.normal(0, 2, 40)))
    assert held_up(cameras, [orientation] * 40)[2] > np.cos(np.radians(2))


def test_a_ring_of_cameras_on_their_sides_gives_its_axis():
    assert held_up(list(held([25] * 12, [90] * 12)), [1] * 12)[2] > 0.999
