"""Calibrated cameras, with OpenCV's axes (x right, y down, z forward), pixel centres at integers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from volseg.errors import InputError

_ROTATION_TOLERANCE = 0.02  # Files round their matrices, some to three decimals.
_OPENGL_FLIP = np.diag([1.0, -1.0, -1.0, 1.0])


def rigid(rotation: ArrayLike, translation: ArrayLike) -> np.ndarray:
    """The 4x4 matrix that rotates, then translates."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(rotation, (3, 3))
    matrix[:3, 3] = np.ravel(translation)
    return matrix


def rotation_of(quaternion: Sequence[float]) -> np.ndarray:
    """The 3x3 rotation of a unit quaternion x, y, z, w."""
    length = math.hypot(*quaternion)
    if not abs(length - 1) <= _ROTATION_TOLERANCE:
        raise InputError("Its rotation is not a unit quaternion. Check the order of its numbers.")
    # Spelt out, since importing SciPy's would take longer than reading the pictures.
    crossing = np.cross(np.eye(3), np.divide(quaternion[:3], length))
    return np.eye(3) + 2 * crossing @ (quaternion[3] / length * np.eye(3) + crossing)


def pinhole(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    """The 3x3 intrinsic matrix without skew."""
    return np.array([[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]])


def flip_opengl(camera_from_world: np.ndarray) -> np.ndarray:
    """Exchange OpenGL's camera axes (y up, z backward) and OpenCV's."""
    return _OPENGL_FLIP @ camera_from_world


def nearest_to_lines(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The point with the least squared distance to lines, given as (n, 3) origins and unit directions."""
    across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    middle = origins.mean(axis=0)
    pull = np.einsum("nij,nj->i", across, origins - middle)
    return middle + np.linalg.lstsq(across.sum(axis=0), pull, rcond=1e-9)[0]


def fit_similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 4x4 rotation, scaling and shift that takes (n, 3) points nearest to others (Umeyama 1991)."""
    start, end = source.mean(axis=0), target.mean(axis=0)
    left, spread, right = np.linalg.svd((target - end).T @ (source - start))
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
    linear = (left * signs) @ right * (spread @ signs) / max(np.square(source - start).sum(), 1e-300)
    return rigid(linear, end - linear @ start)


@dataclass(frozen=True, eq=False)
class Camera:
    """A calibrated camera: x right, y down, z forward, and the first pixel's centre at (0, 0).

    Parameters
    ----------
    intrinsics : array_like, shape (3, 3)
        By rows: fx, skew, cx; 0, fy, cy; 0, 0, 1. In pixels.
    camera_from_world : array_like, shape (4, 4) or (3, 4)
        A rotation and a translation. For a left-handed world, it also mirrors.
    width, height : int
        The picture's size in pixels.
    distortion : sequence of float, optional
        OpenCV's k1, k2, p1, p2, k3, k4, k5, k6. Missing coefficients are zero.
    fisheye : bool, optional
        The lens is equidistant, and `distortion` is OpenCV's k1 to k4 for such a lens.
    """

    intrinsics: np.ndarray
    camera_from_world: np.ndarray
    width: int
    height: int
    distortion: Sequence[float] | np.ndarray = ()
    fisheye: bool = False

    def __post_init__(self) -> None:
        intrinsics, pose = np.array(self.intrinsics, float), np.array(self.camera_from_world, float)
        lens = np.array(self.distortion, float).ravel()
        if intrinsics.shape != (3, 3) or pose.shape not in ((3, 4), (4, 4)):
            raise InputError("A camera needs a 3x3 intrinsic matrix and a 4x4 pose.")
        if not all((np.abs(part) < 1e15).all() for part in (intrinsics, pose, lens)):
            raise InputError("The camera holds a number that is not finite, or absurdly large.")
        if np.tril(intrinsics, -1).any() or (np.diag(intrinsics) < 1e-9).any():
            raise InputError(
                "The intrinsics must be fx, skew, cx / 0, fy, cy / 0, 0, 1 by rows, with fx and fy above 0."
            )
        if np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() > _ROTATION_TOLERANCE:
            raise InputError("The pose is not a rotation and a translation. Check the order of its numbers.")
        if lens[4 if self.fisheye else 8 :].any():
            raise InputError(
                "The lens model has terms that volseg does not know. Undistort the pictures first."
            )
        if min(self.width, self.height) < 2:
            raise InputError(f"A camera cannot be {self.width}x{self.height} pixels.")
        object.__setattr__(self, "intrinsics", intrinsics / intrinsics[2, 2])
        object.__setattr__(self, "camera_from_world", rigid(pose[:3, :3], pose[:3, 3]))
        object.__setattr__(self, "distortion", tuple(np.trim_zeros(lens, "b").tolist()))

    @classmethod
    def from_projection(cls, projection: ArrayLike, width: int, height: int) -> "Camera":
        """The camera of a projection matrix, in a right-handed world.

        Parameters
        ----------
        projection : array_like, shape (3, 4)
            From world points to pixels x, y. Of any scale and either sign.
        width, height : int
            The picture's size in pixels.

        Returns
        -------
        Camera
            Without distortion.
        """
        return cls(*split_projection(projection), width, height)

    @classmethod
    def looking_at(
        cls, target: ArrayLike, centre: ArrayLike, intrinsics: np.ndarray, width: int, height: int
    ) -> "Camera":
        """A camera aimed at a point, with world z pointing up in its picture.

        Parameters
        ----------
        target, centre : array_like, shape (3,)
            The world point that it looks at, and where it stands.
        intrinsics : ndarray, shape (3, 3)
            As for `Camera`.
        width, height : int
            The picture's size in pixels.

        Returns
        -------
        Camera
            Without distortion.
        """
        forward = np.subtract(target, centre)
        right = np.cross(forward, (0.0, 1e-9, 1.0))
        rotation = np.array([right, np.cross(forward, right), forward])
        rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)
        return cls(intrinsics, rigid(rotation, -rotation @ np.asarray(centre)), width, height)

    @property
    def rotation(self) -> np.ndarray:
        """Its rows are the camera's right, down and forward directions in the world."""
        return self.camera_from_world[:3, :3]

    @cached_property
    def centre(self) -> np.ndarray:
        """Where the camera stands: world x, y, z."""
        return -np.linalg.solve(self.rotation, self.camera_from_world[:3, 3])

    @property
    def projection(self) -> np.ndarray:
        """The 3x4 matrix, without distortion. Its third row gives depth in world units."""
        return self.intrinsics @ self.camera_from_world[:3]

    @property
    def focal_length(self) -> float:
        """In pixels: the geometric mean of fx and fy."""
        return float(np.sqrt(self.intrinsics[0, 0] * self.intrinsics[1, 1]))

    @property
    def is_pinhole(self) -> bool:
        """Whether the lens has no distortion."""
        return not (len(self.distortion) or self.fisheye)

    def depth(self, points: ArrayLike) -> np.ndarray:
        """How far points lie in front of the camera, along its axis.

        Parameters
        ----------
        points : array_like, shape (..., 3)
            World x, y, z.

        Returns
        -------
        ndarray, shape (...)
            In world units; negative behind the camera.
        """
        return np.asarray(points, float) @ self.rotation[2] + self.camera_from_world[2, 3]

    def project(self, points: ArrayLike) -> np.ndarray:
        """Where points appear in the picture, through the lens's distortion.

        Parameters
        ----------
        points : array_like, shape (..., 3)
            World x, y, z.

        Returns
        -------
        ndarray, shape (..., 2)
            Pixels x, y: column, then row. NaN behind the camera and where the lens folds.
        """
        local = np.asarray(points, float) @ self.rotation.T + self.camera_from_world[:3, 3]
        plane = local[..., :2] / np.where(local[..., 2:] > 0, local[..., 2:], np.nan)
        if not self.is_pinhole:
            plane = self._distort(plane)
        return plane @ self.intrinsics[:2, :2].T + self.intrinsics[:2, 2]

    def in_frame(self, points: ArrayLike) -> np.ndarray:
        """Which points fall in the picture.

        Parameters
        ----------
        points : array_like, shape (..., 3)
            World x, y, z.

        Returns
        -------
        ndarray of bool, shape (...)
            False also behind the camera.
        """
        pixels = self.project(points) + 0.5
        return ((pixels >= 0) & (pixels < (self.width, self.height))).all(axis=-1)

    def rays(self, pixels: ArrayLike) -> np.ndarray:
        """The directions from the camera's centre through pixels.

        Parameters
        ----------
        pixels : array_like, shape (..., 2)
            x, y in the undistorted picture.

        Returns
        -------
        ndarray, shape (..., 3)
            World x, y, z, each one unit of depth long.
        """
        inverse = np.linalg.inv(self.projection[:, :3])
        return np.asarray(pixels, float) @ inverse[:, :2].T + inverse[:, 2]

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of the same picture resampled to another size.

        Parameters
        ----------
        width, height : int
            The new size in pixels.

        Returns
        -------
        Camera
            With the same pose and distortion.
        """
        across, down = width / self.width, height / self.height
        scaling = pinhole(across, down, (across - 1) / 2, (down - 1) / 2)
        return replace(self, intrinsics=scaling @ self.intrinsics, width=width, height=height)

    def moved(self, new_from_world: np.ndarray) -> "Camera":
        """The same camera in another frame.

        Parameters
        ----------
        new_from_world : ndarray, shape (4, 4)
            A rotation, an even scaling and a shift.

        Returns
        -------
        Camera
            It sees a moved point where it saw the point.
        """
        linear, shift = new_from_world[:3, :3], new_from_world[:3, 3]
        rotation = self.rotation @ linear.T / np.linalg.norm(linear[0])
        return replace(self, camera_from_world=rigid(rotation, -rotation @ (linear @ self.centre + shift)))

    def _distort(self, plane: np.ndarray) -> np.ndarray:
        radius = np.maximum(np.linalg.norm(plane, axis=-1, keepdims=True), 1e-12)
        samples = np.tan(np.linspace(0.0, 1.55, 512))
        folds = np.flatnonzero(np.diff(self._bent_radius(samples)) <= 0)
        if folds.size:
            radius = np.where(radius < samples[folds[0]], radius, np.nan)
        bent = plane * (self._bent_radius(radius) / radius)
        if self.fisheye:
            return bent
        tangential = np.array([*self.distortion, 0, 0, 0, 0])[[3, 2]]
        return bent + 2 * plane * (plane @ tangential)[..., None] + radius**2 * tangential

    def _bent_radius(self, radius: np.ndarray) -> np.ndarray:
        terms = [*self.distortion, *[0.0] * 8]
        if self.fisheye:
            angle = np.arctan(radius)
            return angle * np.polyval([*terms[3::-1], 1], angle**2)
        k1, k2, _, _, k3, k4, k5, k6 = terms[:8]
        return radius * np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([k6, k5, k4, 1], radius**2)


def split_projection(projection: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The intrinsics and right-handed `camera_from_world` of a 3x4 matrix."""
    matrix = np.array(projection, float)
    if (
        matrix.shape != (3, 4)
        or not (np.abs(matrix) < 1e30).all()
        or np.linalg.matrix_rank(matrix[:, :3]) < 3
    ):
        raise InputError("The projection must be a finite 3x4 matrix of a perspective camera.")
    matrix *= np.linalg.slogdet(matrix[:, :3]).sign
    # RQ by way of QR, since importing scipy.linalg would take longer than reading the pictures.
    orthogonal, triangular = np.linalg.qr(matrix[::-1, :3].T)
    intrinsics, rotation = triangular.T[::-1, ::-1], orthogonal.T[::-1]
    signs = np.sign(np.diag(intrinsics))
    intrinsics = intrinsics * signs
    pose = rigid(signs[:, None] * rotation, np.linalg.solve(intrinsics, matrix[:, 3]))
    return intrinsics / intrinsics[2, 2], pose
