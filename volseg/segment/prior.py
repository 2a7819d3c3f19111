"""What a sketch says of each voxel: whether it is decided, and if not, how like the object it looks."""

import numpy as np
from scipy import ndimage

from volseg.compiled import kernel
from volseg.grid import Box
from volseg.parallel import map_ranges
from volseg.segment.sketch import Sketch

_BAND_MARGIN = 1.2  # Interpolation leaves up to this many more voxels undecided than the cells suggest.
_RULED_OUT = -100.0
_PRIOR, _PREFERENCE, _BETWEEN_OBJECTS, _OFFSET, _SLOPES = range(5)


@kernel(inline="always")
def _between(position: float, size: int) -> tuple[np.uint64, np.uint64, np.float32]:
    low = int(position)
    return np.uint64(low), np.uint64(min(low + 1, size - 1)), np.float32(position - low)


@kernel(fastmath=True)
def _interpolate_row(fields: np.ndarray, z: float, y: float, row: np.ndarray) -> None:
    """Fill `row` from `fields` (z, y, rest) at a fractional z and y."""
    z0, z1, along_z = _between(z, fields.shape[0])
    y0, y1, along_y = _between(y, fields.shape[1])
    a, b, c, d = fields[z0, y0], fields[z0, y1], fields[z1, y0], fields[z1, y1]
    for x in range(row.size):
        near, far = a[x] + along_y * (b[x] - a[x]), c[x] + along_y * (d[x] - c[x])
        row[x] = near + along_z * (far - near)


@kernel(fastmath=True)
def _mark(
    start: int,
    stop: int,
    prior: np.ndarray,
    positions: tuple[np.ndarray, ...],
    corner: np.ndarray,
    decided: float,
    value: int,
    free: int,
    labels: np.ndarray,
) -> None:
    row, along = np.empty(prior.shape[2], np.float32), positions[2]
    for z in range(start, stop):
        for y in range(len(positions[1])):
            _interpolate_row(prior, positions[0][z], positions[1][y], row)
            first, last = 0, row.size - 1
            while first <= last and row[first] <= -decided:
                first += 1
            while first <= last and row[last] <= -decided:
                last -= 1
            if first > last:
                continue
            out = labels[corner[0] + z, corner[1] + y, corner[2] :]
            for x in range(np.uint64(np.searchsorted(along, first - 1)), np.uint64(len(along))):
                if along[x] > last + 1:
                    break
                x0, x1, share = _between(along[x], row.size)
                here = row[x0] + share * (row[x1] - row[x0])
                if here > -decided:
                    out[x] = value if here >= decided and out[x] == 0 else free


@kernel(fastmath=True)
def _score(
    start: int,
    stop: int,
    voxels: np.ndarray,
    image: np.ndarray,
    fields: np.ndarray,
    positions: tuple[np.ndarray, ...],
    corner: np.ndarray,
    appearance_weight: float,
    terms: np.ndarray,
) -> None:
    _, height, width, channels = image.shape
    scores, preferences, between = terms[0], terms[1], terms[2]
    rows = fields.reshape(fields.shape[0], fields.shape[1], -1)
    row = np.empty(fields.shape[2:], np.float32)
    row_start, row_in_box, z, y = -width, False, 0, 0
    for i in range(start, stop):
        if voxels[i] >= row_start + width:
            z, y = divmod(voxels[i] // width, height)
            row_start = (z * height + y) * width
            row_in_box = 0 <= z - corner[0] < len(positions[0]) and 0 <= y - corner[1] < len(positions[1])
            if row_in_box:
                _interpolate_row(rows, positions[0][z - corner[0]], positions[1][y - corner[1]], row.ravel())
        x = voxels[i] - row_start
        scores[i], preferences[i], between[i] = _RULED_OUT, -1, 0
        if not (row_in_box and 0 <= x - corner[2] < len(positions[2])):
            continue
        x0, x1, share = _between(positions[2][x - corner[2]], len(row))
        rest = np.float32(1) - share
        prior = rest * row[x0, _PRIOR] + share * row[x1, _PRIOR]
        if prior < -0.999:
            continue
        appearance = rest * row[x0, _OFFSET] + share * row[x1, _OFFSET]
        for channel in range(channels):
            slope = rest * row[x0, _SLOPES + channel] + share * row[x1, _SLOPES + channel]
            appearance += slope * image[z, y, x, channel]
        scores[i] = prior + appearance_weight * min(1.0, max(-1.0, appearance))
        preferences[i] = rest * row[x0, _PREFERENCE] + share * row[x1, _PREFERENCE]
        between[i] = rest * row[x0, _BETWEEN_OBJECTS] + share * row[x1, _BETWEEN_OBJECTS]


def _local_appearance(sketch: Sketch) -> list[np.ndarray]:
    """Offset and slopes of a function that is about 1 at the nearby mean inside the sketch, and -1 outside.

    It fades where the two means differ by less than the object's own variation.
    """
    options = sketch.cells.options
    inside, share, nearby = sketch.inside.astype(np.float32), sketch.share_nearby, sketch.cells.nearby
    inside_share, outside_share = share + np.float32(1e-5), 1 - share + np.float32(1e-5)
    offset, separation, slopes = np.zeros_like(share), np.zeros_like(share), []
    for channel in sketch.cells.image:
        middle, unit = channel[sketch.inside].mean(), channel.std() or np.float32(1)
        values = (channel - middle) / unit
        mean_in = nearby(inside * values) / inside_share
        mean_out = nearby((1 - inside) * values) / outside_share
        variance = nearby(inside * (values - mean_in) ** 2) / inside_share + np.float32(1e-4)
        slope = (mean_in - mean_out) / variance
        separation += slope * (mean_in - mean_out)
        offset -= slope * (middle / unit + mean_out + options.outline_level * (mean_in - mean_out))
        slopes.append(slope / unit)
    scale = 2 / (separation + options.faint_separation)
    return [field * scale for field in (offset, *slopes)]


def _shape_prior(sketch: Sketch) -> np.ndarray:
    """From -1 to 1, how deep each cell is in the sketch: half its own side, and half its neighbours'."""
    blurred = sides = np.where(sketch.inside, np.float32(1), np.float32(-1))
    for axis, share in enumerate(sketch.cells.round_widths**2 / 4):
        blurred = ndimage.correlate1d(blurred, [share, 1 - 2 * share, share], axis, mode="nearest")
    # Blurring alone would wear away what is one cell thin.
    prior = (sides + blurred) / 2
    # A gap that two objects' sketches leave between them is left undecided, not given to the background.
    gap = (sketch.between_objects > 0.5) & (sketch.preference > -1)
    if gap.any():
        gap &= sketch.share_nearby > sketch.cells.options.gap_share
    return np.where(gap, np.maximum(prior, sketch.cells.options.gap_prior), prior)


class SketchPrior:
    """One object's sketch, read at the voxels of `box`."""

    def __init__(self, sketch: Sketch, box: Box) -> None:
        lattice = sketch.cells.lattice
        self._place = lattice.positions(), lattice.corner - [part.start for part in box]
        self._prior, self._options = _shape_prior(sketch), sketch.cells.options
        fields = self._prior, np.clip(sketch.preference, -1, 1), sketch.between_objects
        self._fields = np.stack([*fields, *_local_appearance(sketch)], axis=-1)

    @property
    def undecided_voxels(self) -> int:
        """About how many voxels `mark` leaves free."""
        voxels = np.prod([len(along) for along in self._place[0]])
        return int(_BAND_MARGIN * voxels * np.mean(np.abs(self._prior) < self._options.decided))

    def mark(self, labels: np.ndarray, value: int, free: int) -> None:
        """Mark voxels deep in the sketch as `value`; those near its outline, or deep in two, as `free`."""
        slices, decided = len(self._place[0][0]), self._options.decided
        map_ranges(_mark, slices, self._prior, *self._place, decided, value, free, labels)

    def score(self, voxels: np.ndarray, image: np.ndarray, terms: np.ndarray) -> None:
        """Fill `terms` (3, voxel) with each flat voxel's score, preference and `between_objects`."""
        weight = self._options.local_appearance
        map_ranges(_score, len(voxels), voxels, image, self._fields, *self._place, weight, terms)
