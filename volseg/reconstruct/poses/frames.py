"""Chooses a video's sharp, well-spread frames."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from volseg.reconstruct.poses.features import sharpness


@dataclass(frozen=True)
class FrameOptions:
    per_second: float = 2.0
    least: int = 48
    most: int = 120
    choice: float = 0.6  # The share of each stretch, about its middle, from which its frame is taken.
    sharpness_side: int = 640  # Pixels.
    motion_side: int = 160  # Pixels.
    still: float = 0.02  # Motion below so many of those pixels is the sensor's noise.


def choose_frames(
    frames: Iterable[np.ndarray], rate: float, options: FrameOptions = FrameOptions()
) -> list[int]:
    """The sharpest one's position in each stretch of equal motion. `frames` are BGR, `rate` a second."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    sharp, steps, before = [], [], None
    for frame in frames:
        grey = _shrunk(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), options.sharpness_side)
        small = _shrunk(grey, options.motion_side)
        sharp.append(sharpness(grey))
        # The mean, not the median: on a turntable most of the picture stays still.
        step = 0.0 if before is None else np.linalg.norm(flow.calc(before, small, None), axis=2).mean()
        steps.append(step if step > options.still else 0.0)
        before = small
    if not any(steps):
        return [0][: len(steps)]
    # A jerk of the hand moves the picture far and the camera hardly at all.
    moves = np.minimum(steps, 2 * np.median([step for step in steps if step]))
    count = np.clip(round(options.per_second * np.count_nonzero(moves) / rate), options.least, options.most)
    stretches, within = np.divmod(np.cumsum(moves) / moves.sum() * (count - 1e-6), 1)
    scores = np.where(np.abs(within - 0.5) <= options.choice / 2, sharp, 0)
    return [int(np.argmax(np.where(stretches == each, scores, -1))) for each in np.unique(stretches)]


def _shrunk(grey: np.ndarray, side: int) -> np.ndarray:
    size = [max(32, round(length * side / max(grey.shape))) for length in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
