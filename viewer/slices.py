"""A volume in a scene: three slices that can be moved, with the outlines of labels on them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from volseg.viewer.layer import Layer
from volseg.viewer.planes import PLANE_COLOURS, Planes, in_plane, outlines
from volseg.viewer.shapes import Lines, Picture, picture_corners
from volseg.viewer.surfaces import Surface
from volseg.viewer.windowing import Window, apply_window, channel_count, presets_for, shown_voxels
from volseg.volume import Colour, LabelMap, Volume

_LIFT = 0.15  # Outlines float this many of the finest voxel steps off each side, clear of the picture.


class Slices(Layer):
    """`labels` and `surfaces` are outlined, but for the (labels, value) pairs in `hidden`."""

    def __init__(
        self, plotter: Any, volume: Volume, name: str, labels: Sequence[LabelMap], centre: np.ndarray | None
    ) -> None:
        self.volume, self.planes, self._labels = volume, Planes(volume.grid), labels
        self.pictures = [Picture(plotter) for _ in self.planes.axes]
        self._lines = [Lines(plotter, width=2) for _ in self.planes.axes]
        actors = [picture.actor for picture in self.pictures] + [lines.actor for lines in self._lines]
        super().__init__(name, (200, 206, 216), actors)
        self.hidden: set[tuple[LabelMap, int]] = set()
        self.surfaces: list[Surface] = []
        self.indices = self._indices_through(centre)
        self.channel = 0
        self.presets = presets_for(volume)
        self.window = next(iter(self.presets.values()))
        self.redraw()

    def _indices_through(self, point: np.ndarray | None) -> list[int]:
        grid = self.planes.grid
        middle = np.array(grid.shape) // 2 if point is None else np.rint(grid.to_index(point))
        return np.clip(middle, 0, np.subtract(grid.shape, 1)).astype(int).tolist()

    @property
    def _preset(self) -> str | None:
        return next((name for name, window in self.presets.items() if window == self.window), None)

    @property
    def summary(self) -> str:
        channel = f"channel {self.channel + 1} · " if channel_count(self.volume) > 1 else ""
        level, width = self.window
        return f"{channel}{self._preset or 'Custom'} · level {level:.4g}, width {width:.4g}"

    def describe_slice(self, axis: int) -> str:
        return f"{self.planes.name(axis)} slice {self.indices[axis] + 1} of {self.planes.grid.shape[axis]}"

    def move(self, axis: int, index: float) -> None:
        self.indices[axis] = int(np.clip(round(index), 0, self.planes.grid.shape[axis] - 1))
        self._draw_picture(axis)
        self._draw_lines(axis)

    def set_window(self, window: Window) -> None:
        self.window = window
        for axis in self.planes.axes:
            self._draw_picture(axis)

    def next_preset(self) -> None:
        names = list(self.presets)
        following = (names.index(self._preset) + 1) % len(names) if self._preset else 0
        self.set_window(self.presets[names[following]])

    def next_channel(self) -> None:
        self.channel = (self.channel + 1) % channel_count(self.volume)
        self.presets = presets_for(self.volume, self.channel)
        self.set_window(next(iter(self.presets.values())))

    def redraw(self) -> None:
        for axis in self.planes.axes:
            self.move(axis, self.indices[axis])

    def _to_world(self, axis: int, points: np.ndarray, lift: float = 0) -> np.ndarray:
        return self.planes.grid.to_world(np.insert(points, axis, self.indices[axis] + lift, axis=1))

    def _corners(self, axis: int) -> np.ndarray:
        return self._to_world(axis, picture_corners(*np.take(self.planes.grid.shape, in_plane(axis))))

    def _draw_picture(self, axis: int) -> None:
        pixels = self.planes.slice_of(shown_voxels(self.volume, self.channel), axis, self.indices[axis])
        self.pictures[axis].show(apply_window(pixels, self.window), self._corners(axis))

    def _draw_lines(self, axis: int) -> None:
        spacing = self.planes.grid.spacing
        lift = _LIFT * spacing.min() / spacing[axis]
        lines: list[tuple[np.ndarray, Any]] = [(self._corners(axis)[[0, 1, 2, 3, 0]], PLANE_COLOURS[axis])]
        for loop, colour in chain(self._label_outlines(axis), self._surface_outlines(axis)):
            lines += [(self._to_world(axis, loop, side), colour) for side in (-lift, lift)]
        self._lines[axis].show(lines)

    def _surface_outlines(self, axis: int) -> Iterator[tuple[np.ndarray, Colour]]:
        grid = self.planes.grid
        for surface in self.surfaces:
            for line in surface.section(self._corners(axis)[0], grid.index_from_world[axis, :3]):
                yield grid.to_index(line)[:, in_plane(axis)], surface.colour

    def _label_outlines(self, axis: int) -> Iterator[tuple[np.ndarray, Colour]]:
        """Labels may lie on any grid, so each is sampled at the slice's voxels."""
        from scipy.ndimage import affine_transform

        index = self.indices[axis]
        plane = self.planes.grid.crop(
            tuple(slice(index, index + 1) if each == axis else slice(None) for each in range(3))
        )
        for labels in self._labels:
            matrix = labels.grid.index_from_world @ plane.world_from_index
            sampled = affine_transform(
                labels.array, matrix, output_shape=plane.shape, order=0, mode="grid-constant"
            )
            for value, loops in outlines(sampled.squeeze(axis)).items():
                if (labels, value) not in self.hidden:
                    yield from ((loop, labels.colour_of(value)) for loop in loops)
