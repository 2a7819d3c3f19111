"""Calibrated photographs of one object."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np

from volseg.camera import Camera
from volseg.errors import InputError

_LATTICE_STEP = (
    4  # Lenses bend smoothly: between every fourth pixel, interpolation errs by under 0.01 pixels.
)


@dataclass(frozen=True, eq=False)
class View:
    """`image` is RGB uint8 (height, width, 3) and `mask` is true on the object. Either may be missing."""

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
        """The view as a pinhole camera with the same intrinsics would have taken it."""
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

        def straighten(picture: np.ndarray) -> np.ndarray:
            return cv2.remap(picture, lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

        image = None if self.image is None else straighten(self.image)
        mask = None if self.mask is None else straighten(self.mask * np.uint8(255)) > 127
        return View(self.name, camera, image, mask)

    def reduced(self, longest_side: int) -> "View":
        """The view shrunk, if need be, so that neither side is longer than `longest_side` pixels."""
        scale = longest_side / max(self.camera.width, self.camera.height)
        if scale >= 1:
            return self
        size = max(2, round(self.camera.width * scale)), max(2, round(self.camera.height * scale))
        import cv2

        def shrink(picture: np.ndarray) -> np.ndarray:
            return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)

        image = None if self.image is None else shrink(self.image)
        mask = None if self.mask is None else shrink(self.mask * np.uint8(255)) > 127
        return View(self.name, self.camera.resized(*size), image, mask)


class Views(Sequence[View]):
    """A set of views. `source` names its camera format, and `skipped` the listed frames that had no picture.

    `full_sizes` holds the width and height on disk of each view that was shrunk as it was read.
    """

    def __init__(
        self,
        views: Iterable[View],
        source: str = "",
        skipped: Sequence[str] = (),
        full_sizes: Mapping[str, tuple[int, int]] | None = None,
    ) -> None:
        self._views = tuple(views)
        self.source = source
        self.skipped = tuple(skipped)
        self.full_sizes = dict(full_sizes or {})

    @classmethod
    def of(cls, views: Iterable[View]) -> "Views":
        if isinstance(views, Views):
            return views
        listed = list(views)
        if not all(isinstance(view, View) for view in listed):
            raise InputError("Give views as read_views returns them, or a list of View.")
        return cls(listed)

    def replaced(self, views: Iterable[View]) -> "Views":
        """Other views from the same source."""
        return Views(views, self.source, self.skipped, self.full_sizes)

    def __len__(self) -> int:
        return len(self._views)

    @overload
    def __getitem__(self, index: int) -> View: ...
    @overload
    def __getitem__(self, index: slice) -> "Views": ...
    def __getitem__(self, index: int | slice) -> "View | Views":
        if isinstance(index, slice):
            return self.replaced(self._views[index])
        return self._views[index]

    def __repr__(self) -> str:
        return f"<{len(self)} views{f' from {self.source}' if self.source else ''}>"


def object_is_false(masks: Sequence[np.ndarray]) -> bool:
    """Whether masks mark the backdrop: what a set shows more of along its pictures' edges than elsewhere."""
    edges = sum(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() for mask in masks)
    return bool(edges > sum(mask[::4, ::4].mean() for mask in masks) + 1e-9)
