import numpy as np
import pytest
import trimesh

from volseg.camera import Camera, pinhole
from volseg.mesh import Mesh
from volseg.reconstruct.lighting import LightingOptions, fit_lights
from volseg.reconstruct.photos import Photos
from volseg.reconstruct.polish import clear_depths
from volseg.reconstruct.tangents import surface_of
from volseg.surface.rings import rings_of


class Ball:
    """A ball, ray-traced exactly, in a world of 64 voxels a side where a pixel is half a voxel wide."""

    radius, middle, side = 24.0, np.full(3, 31.5), 128

    def __init__(self):
        heights, turns = np.linspace(0.9, -0.9, 24), np.arange(24) * 2.4
        level = np.sqrt(1 - heights**2)
        centres = self.middle + 200 * np.column_stack([level * np.cos(turns), level * np.sin(turns), heights])
        lens = pinhole(400, 400, 63.5, 63.5)
        self.cameras = [Camera.looking_at(self.middle, each, lens, self.side, self.side) for each in centres]
        self.unit = trimesh.creation.icosphere(5)
        self.rings = rings_of(np.int32(self.unit.faces), len(self.unit.vertices)).sorted()

    def trace(self, camera):
        """Each pixel's depth, the normal there, and how far inside the outline its ray passes."""
        rays = camera.rays(np.dstack(np.mgrid[: self.side, : self.side][::-1]))
        start, squares = camera.centre - self.middle, (rays**2).sum(axis=2)
        closest = -(rays @ start) / squares
        miss = np.linalg.norm(start + rays * closest[..., None], axis=2)
        depth = closest - np.sqrt((self.radius**2 - miss**2).clip(0) / squares)
        return depth, (start + rays * depth[..., None]) / self.radius, self.radius - miss

    def photos(self, paint):
        """Pictures in which the ball has the grey levels `paint(camera, normals)`."""
        traced = [(camera, *self.trace(camera)) for camera in self.cameras]
        grey = [paint(camera, normals) * (inside > 0) for camera, _, normals, inside in traced]
        cover = [np.rint(255 * (0.5 + 2 * inside).clip(0, 1)) for *_, inside in traced]
        return Photos(np.float32(grey), np.uint8(cover), self.cameras, 0.5)

    def mottled(self, _, normals):
        waves = np.random.default_rng(0).normal(0, 12, (3, 30))
        return 120 + 8 * np.sin(normals @ waves + np.arange(30)).sum(axis=-1)

    def surface(self, error=0.0):
        """A mesh whose radius is too great by `error`."""
        return surface_of(self.rings, self.middle + np.array(self.unit.vertices) * (self.radius + error))

    def lights(self, photos, surface):
        depths = clear_depths(Mesh(surface.points, self.unit.faces), photos, 2)
        return fit_lights(photos, depths, surface, LightingOptions())


@pytest.fixture(scope="session")
def exact_ball():
    return Ball()
