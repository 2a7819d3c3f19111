"""Calibrated photographs of one object."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import overload

import numpy as np

from volseg.camera import Camera
from volseg.errors import InputError

# Lenses bend smoothly: between every fourth pixel, interpolation errs by under 0.01 pixels.
_LATTICE_STEP = 4
# For each EXIF orientation, where the top of the picture is in its camera's frame.
_TOPS = np.repeat([[0, -1, 0], [0, 1, 0], [-1, 0, 0], [1, 0, 0]], 2, axis=0)
_RING_FLATNESS = 0.1
_LEVELLING_ROUNDS, _TOP_PULL, _USUAL_ROLL = 5, 0.01, 0.2


@dataclass(frozen=True, eq=False)
class View:
    """One photograph with its camera and silhouette.

    Parameters
    ----------
    name : str
        What reports and saved masks call the view; as a rule, its picture's file name.
    camera : Camera
        Its width and height are those of `image` and `mask`.
    image : ndarray of uint8, shape (height, width, 3) or (height, width), optional
        RGB, indexed y, x. A grey picture is stored as RGB.
    mask : ndarray, shape (height, width), optional
        True on the object. Numbers are stored as true where they pass half of the largest.
    """

    name: str
    camera: Camera
    image: np.ndarray | None = None
    mask: np.ndarray | None = None

    def __post_init__(self) -> None:
        shape = (self.camera.height, self.camera.width)
        if self.image is not None:
            image = np.asarray(self.image)
            image = np.dstack([image] * 3) if image.ndim == 2 else image
            if image.shape != (*shape, 3) or image.dtype != np.uint8:
                raise InputError(
                    f"The image of {self.name} is {image.dtype} {image.shape}, "
                    f"but its camera needs uint8 {(*shape, 3)}."
                )
            object.__setattr__(self, "image", np.ascontiguousarray(image))
        if self.mask is not None:
            mask = np.asarray(self.mask)
            if mask.shape != shape:
                raise InputError(
                    f"The mask of {self.name} has shape {mask.shape}, but its camera needs {shape}."
                )
            binary = mask if mask.dtype == bool else mask > mask.max() / 2
            object.__setattr__(self, "mask", np.ascontiguousarray(binary))

    def undistorted(self) -> "View":
        """The view as a pinhole camera with the same intrinsics would have taken it.

        Returns
        -------
        View
            Of the same size, with image and mask resampled. A pinhole view is returned as it is.
        """
        if self.camera.is_pinhole:
            return self
        import cv2

        camera = replace(self.camera, distortion=(), fisheye=False)
        columns, rows = (-(-size // _LATTICE_STEP) + 2 for size in (camera.width, camera.height))
        lattice = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows)))
        pixels = (lattice - 0.5) * _LATTICE_STEP - 0.5
        sources = np.nan_to_num(self.camera.project(camera.centre + camera.rays(pixels)), nan=-1e4)
        dense = cv2.resize(sources.astype(np.float32), None, fx=_LATTICE_STEP, fy=_LATTICE_STEP)
        lookup = dense[_LATTICE_STEP:, _LATTICE_STEP:][: camera.height, : camera.width]
        straighten = partial(
            cv2.remap, map1=lookup, map2=None, interpolation=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return self._resampled(camera, straighten)

    def reduced(self, longest_side: int) -> "View":
        """The view shrunk, if need be, with its camera.

        Parameters
        ----------
        longest_side : int
            The most pixels along either side.

        Returns
        -------
        View
            A view that is small enough is returned as it is.
        """
        scale = longest_side / max(self.camera.width, self.camera.height)
        if scale >= 1:
            return self
        size = max(2, round(self.camera.width * scale)), max(2, round(self.camera.height * scale))
        import cv2

        shrink = partial(cv2.resize, dsize=size, interpolation=cv2.INTER_AREA)
        return self._resampled(self.camera.resized(*size), shrink)

    def _resampled(self, camera: Camera, resample: Callable[[np.ndarray], np.ndarray]) -> "View":
        image = None if self.image is None else resample(self.image)
        mask = None if self.mask is None else resample(self.mask * np.uint8(255)) > 127
        return View(self.name, camera, image, mask)


@dataclass(frozen=True)
class Original:
    """How a view that was read relates to its files.

    Parameters
    ----------
    size : tuple of int
        The view's width and height before any shrinking.
    orientation : int
        The EXIF orientation that takes the view's pixels to the picture as viewers show it.
    mask : Path, optional
        The file that its mask came from.
    photograph : callable, optional
        Decodes the view's image at `size`: (height, width, 3) RGB, with its lens distortion.
    """

    size: tuple[int, int]
    orientation: int = 1
    mask: Path | None = None
    photograph: Callable[[], np.ndarray] | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False, repr=False)
class Views(Sequence[View]):
    """A sequence of views of one object, and what reading them found.

    Parameters
    ----------
    views : sequence of View
        In the camera file's order.
    source : str, optional
        The name of the camera format.
    skipped : tuple of str, optional
        The listed frames that have no picture.
    without_camera : tuple of str, optional
        The photographs that the camera file does not list.
    originals : mapping of str to Original, optional
        For each view's name, how it relates to its files.
    found_in : Path, optional
        The folder that holds the cameras, if `find_views` found them.
    unplaced : mapping of str to str, optional
        For each picture whose camera it could not find, the reason.
    """

    views: Sequence[View]
    source: str = ""
    skipped: tuple[str, ...] = ()
    without_camera: tuple[str, ...] = ()
    originals: Mapping[str, Original] = field(default_factory=dict)
    found_in: Path | None = None
    unplaced: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "views", tuple(self.views))
        if not all(isinstance(view, View) for view in self.views):
            raise InputError("Give views as read_views returns them, or a list of View.")

    @classmethod
    def of(cls, views: Iterable[View]) -> "Views":
        """`views` itself if it is a `Views`, or else a new one of its items."""
        return views if isinstance(views, Views) else cls(tuple(views))

    def replaced(self, views: Iterable[View]) -> "Views":
        """A set of other `views` from the same source."""
        return replace(self, views=tuple(views))

    @property
    def is_mirrored(self) -> bool:
        """Whether the cameras' world is left-handed, so that a mesh in it is the object's mirror image."""
        return any(np.linalg.det(view.camera.rotation) < 0 for view in self)

    @property
    def up(self) -> np.ndarray:
        """The vertical in the cameras' frame, of unit length, as far as the way they were held tells it."""
        turns = [self.originals[view.name].orientation if view.name in self.originals else 1 for view in self]
        return held_up([view.camera for view in self], turns)

    def __len__(self) -> int:
        return len(self.views)

    @overload
    def __getitem__(self, index: int) -> View: ...
    @overload
    def __getitem__(self, index: slice) -> "Views": ...
    def __getitem__(self, index: int | slice) -> "View | Views":
        if isinstance(index, slice):
            return self.replaced(self.views[index])
        return self.views[index]

    def __repr__(self) -> str:
        return f"<{len(self)} views{f' from {self.source}' if self.source else ''}>"


def held_up(cameras: Sequence[Camera], orientations: Sequence[int]) -> np.ndarray:
    """People tilt a camera freely but keep its horizon level. `orientations` are the pictures' EXIF turns."""
    rotations = np.array([camera.rotation for camera in cameras])
    tops = np.einsum("ni,nij->nj", _TOPS[np.subtract(orientations, 1)], rotations)
    horizons, top = np.cross(tops, rotations[:, 2]), tops.mean(axis=0)
    sight = rotations[:, 2].mean(axis=0)
    _, spread, axes = np.linalg.svd(rotations[:, 2] - sight, full_matrices=False)
    if len(spread) == 3 and spread[2] < _RING_FLATNESS * spread[1] and np.linalg.norm(sight) < 0.8:
        # A ring has its axis even if the cameras lie on their sides, and most rings look down.
        return axes[2] * np.copysign(1, axes[2] @ (top - 0.5 * sight))
    up, weights = top, np.ones(len(cameras))
    for _ in range(_LEVELLING_ROUNDS):
        # The pull towards the pictures' tops decides where all the horizons are parallel.
        scatter = (horizons.T * weights) @ horizons / weights.sum() - _TOP_PULL * np.outer(top, top)
        up = np.linalg.eigh(scatter)[1][:, 0]
        weights = 1 / (1 + (horizons @ up / _USUAL_ROLL) ** 2)
    return up if up @ top >= 0 else -up


def edge_share(mask: np.ndarray) -> float:
    """How much of a (y, x) mask's outermost pixels is true."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


def object_is_false(masks: Sequence[np.ndarray]) -> bool:
    """Whether masks mark the backdrop: what a set shows more of along its pictures' edges than elsewhere."""
    return bool(sum(map(edge_share, masks)) > sum(mask[::4, ::4].mean() for mask in masks) + 1e-9)
