"""What the marks' places, and the image under them, say about the labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from volseg.volume import LARGEST_VALUE

# Directions along which one label's strokes may reach past another's: to each face, edge and corner.
_DIRECTIONS = np.array([step for step in np.ndindex(3, 3, 3) if step != (1, 1, 1)]) - 1
_SAMPLES = 50_000
_FACES = _DIRECTIONS[np.abs(_DIRECTIONS).sum(axis=1) == 1]


@dataclass(frozen=True)
class EvidenceOptions:
    """How plain each sign must be. They are shares, from 0 to 1, unless a unit is given."""

    surrounding: float = 0.9  # Of the directions, in which a surrounding label reaches farthest.
    partly_surrounding: float = 0.6
    border_depth: float = 0.25  # Of the image's side, within which strokes are near its border...
    border_lead: float = 0.6  # ...if they are also at most this share of any other label's way in.
    border_noise: float = 3.0  # In standard deviations of the border: an intensity this near is like it.
    border_contrast: float = 0.05  # So is one within this share of the most unlike label's difference.
    solid: float = 0.2  # Of a solid label's voxels, that begin a full block of 2 x 2 x 2.
    abutting: float = 0.1  # Of a finished label's outline, that touches other labels.
    on_edges: float = 0.53  # Of its outline, where the image changes more than beside it. Chance gives 0.5.
    on_edges_around: float = 0.62  # The same for a surrounding label, as background strokes skirt edges.
    significance: float = 5.0  # In standard errors, by which the share on edges must also beat chance.


class Evidence:
    """The signs in the marks of `array`, given as `indices` (n, 3) and `values` (n,).

    `image` is (z, y, x, channel), or `None`. A sign is the value of the label that it points to, or `None`.
    """

    def __init__(
        self, array: np.ndarray, indices: np.ndarray, values: np.ndarray, image: np.ndarray | None
    ) -> None:
        self._array, self._image, self._options = array, image, EvidenceOptions()
        self._shape = np.array(array.shape)
        order = np.argsort(values, kind="stable")
        present, starts = np.unique(values[order], return_index=True)
        self._present: list[int] = present.tolist()
        random = np.random.default_rng(0)
        self._points = [
            indices[own if len(own) <= _SAMPLES else random.choice(own, _SAMPLES)]
            for own in np.split(order, starts[1:])
        ]

    @cached_property
    def _outermost(self) -> tuple[int, float]:
        """The label that reaches farthest in most directions, and their share; 0 if it lies to one side."""
        reach = np.array([(points @ _DIRECTIONS.T).max(axis=0) for points in self._points])
        # Where labels reach equally far, as across a single marked slice, a direction says nothing.
        second, first = np.sort(reach, axis=0)[-2:]
        wins = np.bincount(reach.argmax(axis=0)[first > second], minlength=len(reach))
        best = int(wins.argmax())
        middle = np.delete([points.mean(axis=0) for points in self._points], best, axis=0).mean(axis=0)
        # Long strokes outreach a dab beside them in most directions too.
        encloses = (reach[best] + 0.5 >= _DIRECTIONS @ middle).all()
        return self._present[best], float(encloses * wins[best] / max(wins.sum(), 1))

    @property
    def surrounding(self) -> int | None:
        """The label whose strokes surround the others."""
        value, share = self._outermost
        return value if share > self._options.surrounding else None

    @property
    def outer(self) -> int | None:
        """The label whose strokes lie partly around the others, or else much the nearest to the border."""
        value, share = self._outermost
        if share > self._options.partly_surrounding:
            return value
        places = ((points + 0.5) / self._shape for points in self._points)
        depths = np.array([np.median(np.minimum(place, 1 - place).min(axis=1)) for place in places])
        least, next_least = np.sort(depths)[:2]
        near = least < min(self._options.border_depth, self._options.border_lead * next_least)
        return self._present[depths.argmin()] if near else None

    @property
    def like_border(self) -> int | None:
        """The only label under whose strokes the image looks as it does along its border."""
        if self._image is None:
            return None
        faces = [np.moveaxis(self._image, axis, 0)[[0, -1]] for axis in np.flatnonzero(self._shape > 1)]
        border = np.concatenate([face.reshape(-1, face.shape[-1]) for face in faces])
        border = _usable(border[:: len(border) // _SAMPLES + 1])
        border = border[~np.isnan(border).any(axis=1)]
        if not len(border):
            return None
        usual = np.median(border, axis=0)
        noise = np.median(np.linalg.norm(border - usual, axis=1)) / 0.6745
        under = [np.median(_usable(self._image[tuple(points.T)]), axis=0) for points in self._points]
        gaps = np.nan_to_num(np.linalg.norm(under - usual, axis=1))  # What has no data is like the border.
        like = gaps <= max(self._options.border_noise * noise, self._options.border_contrast * gaps.max())
        return self._present[like.argmax()] if like.sum() == 1 else None

    @property
    def is_finished_mask(self) -> bool:
        """Whether the labels are whole objects, with none among them that could be background strokes."""
        if len(self._present) > 1 and (value := self.surrounding) is not None:
            points = self._points[self._present.index(value)]
            fills_slices = (np.ptp(points, axis=0) + 1 == self._shape)[self._shape > 1].sum() >= 2
            return not fills_slices and self._is_whole_object(value, points, self._options.on_edges_around)
        whole = [
            self._is_whole_object(*label, self._options.on_edges)
            for label in zip(self._present, self._points, strict=True)
        ]
        return bool(np.mean(whole) > 0.5)

    def _is_whole_object(self, value: int, points: np.ndarray, on_edges: float) -> bool:
        """Solid, and ending at other labels or at the image's edges. A brush or a box ends anywhere."""
        block = [self._at(self._array, points + step) == value for step in np.ndindex(2, 2, 2)]
        if np.all(block, axis=0).mean() < self._options.solid:
            return False
        inner, face = np.nonzero(self._at(self._array, points[:, None] + _FACES) != value)
        outline, outward = points[inner], _FACES[face]
        if not len(outline):
            return True
        is_box = (self._array[tuple(map(slice, points.min(axis=0), points.max(axis=0) + 1))] == value).all()
        if not is_box and (self._at(self._array, outline + outward) != 0).mean() > self._options.abutting:
            return True
        if self._image is None:
            return False
        profile = _usable(np.stack([self._at(self._image, outline + k * outward) for k in (-4, -1, 2, 5)]))
        inside, across, outside = np.linalg.norm(np.diff(profile, axis=0), axis=2)
        by_chance = 0.5 + self._options.significance * 0.5 / np.sqrt(len(outline))
        return bool(np.mean([across > inside, across > outside]) > max(on_edges, by_chance))

    def _at(self, array: np.ndarray, points: np.ndarray) -> np.ndarray:
        return array[tuple(np.moveaxis(np.clip(points, 0, self._shape - 1), -1, 0))]


def _usable(intensities: np.ndarray) -> np.ndarray:
    """As floats, with NaN for no data."""
    values = intensities.astype(float)
    return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)
