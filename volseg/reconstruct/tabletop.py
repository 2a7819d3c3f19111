"""A picture of the support, pieced together from the views that see past the object.

It tells each view what would show if the object were not there: the grain, the print and the shadows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from volseg.camera import Camera
from volseg.compiled import kernel
from volseg.parallel import map_ranges, map_threads
from volseg.reconstruct.pictures import grown, local_mean
from volseg.reconstruct.support import Support
from volseg.reconstruct.survey import Sight


class TabletopOptions(NamedTuple):
    side: int = 560  # Texels.
    reach: float = 2.25  # The object's lengths from its middle to the picture's edge.
    outlier: float = 8.0  # Tones from the mean at which a view's weight has fallen to a quarter.
    witnesses: float = 1.5  # The weight of views at which a texel is half trusted.
    guessed: float = 0.45  # The trust in a texel that takes its tones from its neighbours.
    guess_reach: int = 2  # Texels from those that were seen, as far as which that is trusted.
    sheen: float = 0.12  # Of a closeup's side: the window in which exposure and sheen are constant.
    unlike: float = 24.0  # The difference of brightness that is more likely another thing than sheen.
    match: float = 1.35  # Deviations from its tones, on average, within which a view shows the support.
    akin: float = 4.0  # Deviations of each tone, within which it may.
    noise: tuple[float, float, float] = (2.0, 1.5, 1.5)  # The least standard deviation of each tone.


@dataclass(frozen=True, eq=False)
class Tabletop:
    """`texels` (y, x, 4) holds tones and their trust. `world_from_texel` (4, 3) is homogeneous."""

    texels: np.ndarray
    world_from_texel: np.ndarray
    options: TabletopOptions

    @classmethod
    def of(
        cls,
        sights: Sequence[Sight],
        hidden: Sequence[np.ndarray],
        support: Support,
        bounds: np.ndarray,
        options: TabletopOptions = TabletopOptions(),
    ) -> "Tabletop":
        """`hidden` masks where each sight may show the object, which lies within `bounds`."""
        reach, middle = options.reach * np.ptp(bounds, axis=0).max(), bounds.mean(axis=0)
        axes = np.linalg.svd(support.up[None])[2][1:]
        corner = middle - support.height(middle) * support.up - reach * axes.sum(axis=0)
        world_from_texel = np.vstack([np.column_stack([*axes * 2 * reach / options.side, corner]), (0, 0, 1)])

        def from_above(at: int) -> np.ndarray:
            matrix, size = sights[at].view.camera.projection @ world_from_texel, (options.side,) * 2
            picture = cv2.merge([sights[at].tones, ~hidden[at] * np.uint8(255)])
            return cv2.warpPerspective(picture, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

        above = np.flatnonzero(support.height(np.array([sight.view.camera.centre for sight in sights])) > 0)
        layers = np.array(map_threads(from_above, above.tolist()))
        texels = np.zeros(layers.shape[1:], np.float32)
        gains = np.ones((len(layers), 3), np.float32)
        map_ranges(_blend, options.side, layers, gains, options.outlier, texels)
        for gain, layer in zip(gains, layers[:, ::4, ::4], strict=True):
            if (seen := layer[..., 3] == 255).any():
                gain[:] = np.median((texels[::4, ::4][seen][:, :3] + 1) / (layer[seen][:, :3] + 1.0), axis=0)
        map_ranges(_blend, options.side, layers, gains, options.outlier, texels)
        trust = texels[..., 3] / (texels[..., 3] + options.witnesses)
        # Right by the object's foot no view is clear of it, but the support goes on as it is round about.
        unseen = trust < options.guessed
        texels[unseen, :3] = local_mean(texels[..., :3], trust * ~unseen, options.side / 32)[unseen]
        texels[..., 3] = np.pad(
            np.maximum(trust, options.guessed * grown(~unseen, options.guess_reach))[1:-1, 1:-1], 1
        )
        return cls(texels, world_from_texel, options)

    def behind(self, camera: Camera, tones: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """(y, x, 7): the tones that a view should show of the support, their deviations, and the trust.

        The view's own `tones`, where it is known to look past the object (`outside`), correct and grade them.
        """
        matrix = camera.projection @ self.world_from_texel
        expected = cv2.warpPerspective(
            self.texels, matrix, (camera.width, camera.height), borderMode=cv2.BORDER_REPLICATE
        )
        mean, trust = expected[..., :3], expected[..., 3]
        rows, columns = np.ogrid[: camera.height, : camera.width]
        nearness = np.linalg.pinv(matrix)[2]
        trust *= nearness[0] * columns + nearness[1] * rows + nearness[2] > 0
        window = self.options.sheen * max(outside.shape)
        weights = outside * trust
        errors = tones - mean
        likeness = 1 / (1 + (errors[..., 0] / self.options.unlike) ** 2) ** 2
        bias = local_mean(errors, weights * likeness, window)
        spread = local_mean(np.abs(errors - bias), weights, window / 2)
        return cv2.merge([mean + bias, np.maximum(spread, np.array(self.options.noise, np.float32)), trust])

    def matches(self, tones: np.ndarray, behind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixels whose neighbourhoods have the tones of `behind`, where those are known closely.

        Also returns those that could be the support in shadow, even beneath the object where it is guessed.
        """
        gaps = (tones - behind[..., :3]) / behind[..., 3:6]
        known = (behind[..., 6] > self.options.guessed) & (behind[..., 3] < self.options.outlier)
        alike = cv2.blur(cv2.transform(np.abs(gaps), np.full((1, 3), 1 / 3)), (5, 5)) < self.options.match
        reach = self.options.akin
        return known & alike, cv2.inRange(gaps, (-np.inf, -reach, -reach), (reach,) * 3) > 0


@kernel(fastmath=True)
def _blend(
    start: int, stop: int, layers: np.ndarray, gains: np.ndarray, outlier: float, texels: np.ndarray
) -> None:
    """Each texel's mean over the layers that see it, reweighted to shed those that see something else."""
    seen = np.empty((3, len(layers)), np.float32)
    for row in range(start, stop):
        for column in range(layers.shape[2]):
            count = 0
            for layer in range(len(layers)):
                if layers[layer, row, column, 3] == 255:
                    for tone in range(3):
                        seen[tone, count] = layers[layer, row, column, tone] * gains[layer, tone]
                    count += 1
            a = b = c = total = np.float32(0)
            for sharpness in (0.0, 0.1, 0.4, 1.0):
                rate = np.float32(sharpness / outlier**2)
                sum_a = sum_b = sum_c = np.float32(0)
                total = np.float32(1e-12)
                for at in range(count):
                    gap = (seen[0, at] - a) ** 2 + (seen[1, at] - b) ** 2 + (seen[2, at] - c) ** 2
                    weight = np.float32(1) / (np.float32(1) + rate * gap) ** 2
                    sum_a, sum_b = sum_a + weight * seen[0, at], sum_b + weight * seen[1, at]
                    sum_c, total = sum_c + weight * seen[2, at], total + weight
                a, b, c = sum_a / total, sum_b / total, sum_c / total
            texels[row, column, 0], texels[row, column, 1], texels[row, column, 2] = a, b, c
            texels[row, column, 3] = total
