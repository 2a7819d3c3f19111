"""Window and level: which intensities show as black and as white."""

from typing import NamedTuple

import numpy as np

from volseg.volume import Volume


class Window(NamedTuple):
    level: float
    width: float


CT_PRESETS = {
    "Soft tissue": Window(40, 400),
    "Liver": Window(80, 200),
    "Lung": Window(-600, 1500),
    "Bone": Window(400, 1800),
    "Brain": Window(40, 80),
}

_SAMPLES_PER_AXIS = 64
_AIR_HU = -800


def is_colour(volume: Volume) -> bool:
    """Whether the channels are red, green and blue, not separate scans."""
    return volume.channels.shape[3] in (3, 4) and (volume.grid.is_picture or volume.array.dtype == np.uint8)


def channel_count(volume: Volume) -> int:
    """How many different pictures each slice has."""
    return 1 if is_colour(volume) else volume.channels.shape[3]


def shown_voxels(volume: Volume, channel: int = 0) -> np.ndarray:
    return volume.array[..., :3] if is_colour(volume) else volume.channels[..., channel]


def presets_for(volume: Volume, channel: int = 0) -> dict[str, Window]:
    """Named windows that suit the volume. The first is the one to start with."""
    voxels = shown_voxels(volume, channel)
    sample = voxels[tuple(slice(None, None, size // _SAMPLES_PER_AXIS + 1) for size in voxels.shape[:3])]
    finite = sample[np.isfinite(sample)].astype(float)
    lowest, low, high, highest = np.percentile(finite if finite.size else 0.0, [0, 0.5, 99.8, 100])
    if voxels.dtype == np.uint8 and (volume.grid.is_picture or is_colour(volume)):
        return {"Original": _between(0, 255), "Stretched": _between(low, high)}
    general = {"Automatic": _between(low, high), "Full range": _between(lowest, highest)}
    if low < _AIR_HU:
        return CT_PRESETS | general
    # A CT that is cropped to hold no air looks like any other scan, so the presets stay on offer.
    return general | {f"CT {name.lower()}": window for name, window in CT_PRESETS.items()}


def _between(low: float, high: float) -> Window:
    return Window(float(low + high) / 2, float(high - low) or 1.0)


def apply_window(pixels: np.ndarray, window: Window) -> np.ndarray:
    """`pixels` as uint8. Values that are not numbers show as black."""
    shades = pixels.astype(np.float32, order="C")
    shades -= window.level - window.width / 2
    shades *= 255 / window.width
    return np.rint(np.fmin(np.fmax(shades, 0, out=shades), 255, out=shades), out=shades).astype(np.uint8)
