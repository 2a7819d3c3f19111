"""The image in 8-bit shades between an object and its surroundings, and quick filters for those."""

from dataclasses import dataclass

import numpy as np

from volseg.parallel import map_ranges
from volseg.segment.lattice import Cells
from volseg.segment.memo import round_log

SURROUNDINGS, OBJECT = 50, 150  # The shades of the two.
NEXT = np.ones(3, int)  # The radii that reach a voxel's neighbours.
_MOST_VARIANCE = 0.6  # Of one pass of a filter three voxels wide.


@dataclass(frozen=True)
class Shading:
    """Shades rise along the line from the surroundings' colour to the object's, and fall off that line.

    `origin` is the object's colour, and `rates` the share of the contrast in a unit of each channel.
    """

    origin: tuple[float, ...]
    rates: tuple[float, ...]
    heading: tuple[float, ...]

    @classmethod
    def between(cls, colour: np.ndarray, surroundings: np.ndarray, cells: Cells) -> "Shading | None":
        """From the two colours (channel,). `None` if they are the same."""
        anchors, units = (measure(cells.image, (1, 2, 3), float) for measure in (np.mean, np.std))
        units[units == 0] = 1
        own, step = (colour - anchors) / units, (colour - surroundings) / units
        if not (length := float(np.linalg.norm(step))):
            return None
        # Rounded, so that one more stroke seldom changes the shades.
        contrast = round_log(length, cells.options)
        origin = anchors + units * np.round(16 * own / contrast) * contrast / 16
        return cls(tuple(origin), tuple(1 / units / contrast), tuple(np.round(step / length, 2)))

    def __call__(self, colours: np.ndarray) -> np.ndarray:
        """The shades, neither rounded nor clipped, of `colours` (..., channel)."""
        origin, rates, heading = np.array([self.origin, self.rates, self.heading], np.float32)
        steps = (colours - origin) * (rates * (OBJECT - SURROUNDINGS))
        if len(heading) == 1:
            return OBJECT + steps[..., 0] * heading
        along = steps @ heading
        return OBJECT + along - np.linalg.norm(steps - along[..., None] * heading, axis=-1)

    def of_image(self, image: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Uint8 shades of `image` (z, y, x, channel), blurred by `variances` in voxels for each axis."""
        shades = np.empty(image.shape[:3], np.uint8)

        def fill(start: int, stop: int) -> None:
            for z in range(start, stop):
                shades[z] = np.clip(self(image[z]) + 0.5, 0, 255)

        map_ranges(fill, len(shades))
        for axis, variance in enumerate(variances):
            rows, passes = np.moveaxis(shades, axis, 0), int(np.ceil(variance / _MOST_VARIANCE))
            for _ in range(passes):
                side = np.uint16(round(128 * variance / passes))
                rows[1:-1] = (side * rows[:-2] + side * rows[2:] + (256 - 2 * side) * rows[1:-1] + 128) >> 8
        return shades


def extreme(values: np.ndarray, radii: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """The `np.minimum` or `np.maximum` within `radii` voxels. On bytes, many times faster than SciPy."""
    for axis, radius in enumerate(radii):
        reached = 0
        while reached < radius:
            step = min(reached + 1, radius - reached)
            before, values = np.moveaxis(values, axis, 0), values.copy()
            after = np.moveaxis(values, axis, 0)
            pick(before[step:], before[:-step], out=after[step:])
            pick(after[:-step], before[step:], out=after[:-step])
            reached += step
    return values


def bulk(shades: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """What is left of `shades` without whatever is too thin to hold a box of `radii`: their opening."""
    return extreme(extreme(shades, radii, np.minimum), radii, np.maximum)
