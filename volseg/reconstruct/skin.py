"""The colours that the views agree on, place by place, on a guessed solid.

Where the solid is too large, as across an opening, a view shows the room in their stead. Learnt as the
object's, the room's colours would keep the opening shut.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from volseg.mesh import Mesh
from volseg.reconstruct.pictures import grown
from volseg.reconstruct.survey import Sight

_WHITE = np.array([256, 132, 132], np.float32)  # As tones.


class SkinOptions(NamedTuple):
    cell: float = 0.04  # Of the object's length: the side of a place.
    witnesses: int = 3  # The fewest views that settle a place's tones.
    noise: tuple[float, float, float] = (6.0, 2.0, 2.0)  # The least deviation of each tone.
    foreign: float = 3.0  # Deviations from a place's tones, beyond which a pixel shows something else.
    samples: int = 4096  # Kept, of the tones that are not foreign.


@dataclass(frozen=True, eq=False)
class Skin:
    """The `means` and `deviations` (face, 3) of a mesh's tones, and a `palette` (n, 3) from all over it."""

    means: np.ndarray
    deviations: np.ndarray
    palette: np.ndarray
    options: SkinOptions

    @classmethod
    def of(
        cls,
        mesh: Mesh,
        sights: Sequence[Sight],
        shown: Sequence[np.ndarray],
        options: SkinOptions = SkinOptions(),
    ) -> "Skin":
        """`shown` has the face at each pixel of each sight, or -1."""
        cells = mesh.vertices[mesh.faces[:, 0]] // (options.cell * np.ptp(mesh.vertices, axis=0).max())
        places = np.unique(cells.astype(np.int64) @ [2**40, 2**20, 1], return_inverse=True)[1]
        samples = []
        for sight, faces in zip(sights, shown, strict=True):
            inner = ~grown(faces < 0, 2)
            own = places[faces[inner]]
            samples.append((own, sight.tones[inner], 1 / np.bincount(own)[own]))  # One say in each place.
        own, tones, weights = map(np.concatenate, zip(*samples, strict=True))
        count, trust = places.max() + 1, weights

        def mean(values: np.ndarray) -> np.ndarray:
            sums = np.column_stack([np.bincount(own, trust * tone, count) for tone in values.T])
            return (sums / (np.bincount(own, trust, count)[:, None] + 1e-30)).astype(np.float32)

        for _ in range(4):  # Towards the median.
            gaps = np.abs(tones - (means := mean(tones))[own])
            trust = weights / (1 + np.linalg.norm(gaps / options.noise, axis=1))
        deviations = 1.5 * mean(gaps) + np.array(options.noise, np.float32)
        deviations[np.bincount(own, weights, count).round() < options.witnesses] = np.nan
        usual = tones[~(gaps > options.foreign * deviations[own]).any(axis=1)]
        palette = np.random.default_rng(0).choice(usual, min(len(usual), options.samples))
        return cls(means[places], deviations[places], palette.astype(np.float32), options)

    def compare(self, tones: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By how many deviations each pixel differs from the face `shown` there, or NaN if that is not known.

        Also returns the foreign pixels: those amid others that differ much, and not as a highlight would.
        """
        on, gaps = shown >= 0, np.full((2, *shown.shape), np.nan, np.float32)
        if on.any():
            means, deviations = self.means[shown[on]], self.deviations[shown[on]]
            errors = cv2.blur(tones, (3, 3))[on] - means
            errors -= np.median(errors[::7], axis=0)  # The view's exposure.
            glare = (_WHITE - means) * (errors[:, :1] / (_WHITE[0] - means[:, :1])).clip(0)
            for gap, error in zip(gaps, (errors, errors - glare), strict=True):
                gap[on] = np.maximum.reduce(list((np.abs(error) / deviations).T))
        return gaps[0], ~grown(~(gaps[1] > self.options.foreign), 1)
