"""The voxel size and the calibration of values that a TIFF file states, in ImageJ's or OME's manner."""

import itertools
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from volseg.blocks.lazy import Mapped
from volseg.io.first_release import as_first_release
from volseg.io.inputs import unsupported
from volseg.io.stored import require_room, rescale
from volseg.io.units import millimetres

_METRIC_RESOLUTIONS = {3: "cm", 4: "mm", 5: "um"}
_FINEST_PRINT_MM = 0.02  # Just under 1,200 dots an inch.

# By ImageJ's number for each function.
_STRAIGHT, _UNCALIBRATED = 0, 20
_CURVES: dict[int, Callable[..., np.ndarray]] = {
    **dict.fromkeys((1, 2, 3, 16, 17, 18, 19), lambda x, *factors: np.polyval(factors[::-1], x)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.log(b * np.maximum(x, 0.5)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    13: lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c,
    21: lambda x: np.log10(255 / np.maximum(255 - x, 0.5)),  # Optical density.
}


def _length(size: Any, unit: str) -> float | None:
    # ImageJ escapes letters that are not ASCII.
    scale = millimetres(re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(unit)))
    return abs(float(size)) * scale or None if size and scale else None


def voxel_size(tiff: Any, metadata: Mapping[str, Any]) -> list[float | None]:
    """Millimetres along z, y and x; `None` where the file states none."""
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        return [
            _length(stated.get(f"PhysicalSize{axis}"), stated.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "ZYX"
        ]
    page = tiff.pages.first
    width, height = (count and 1 / count for count in page.get_resolution())
    if unit := metadata.get("unit"):
        return [
            _length(metadata.get("spacing", 1), metadata.get("zunit", unit)),
            _length(height, metadata.get("yunit", unit)),
            _length(width, unit),
        ]
    # The same tags mostly hold a printing resolution.
    sizes = [_length(size, _METRIC_RESOLUTIONS.get(page.resolutionunit, "")) for size in (height, width)]
    return [None, *(size if size and size < _FINEST_PRINT_MM else None for size in sizes)]


def calibrated(array: np.ndarray, metadata: Mapping[str, Any], path: Path) -> np.ndarray:
    """The values that ImageJ shows. It stores a signed CT as unsigned values and a straight line."""
    function = metadata.get("cf", _UNCALIBRATED)
    if function == _UNCALIBRATED or as_first_release.get() or array.dtype not in (np.uint8, np.uint16):
        return array
    if not isinstance(array, np.ndarray):
        table = calibrated(
            np.arange(2 ** (8 * array.dtype.itemsize), dtype=array.dtype)[None, None], metadata, path
        )
        return Mapped(array, partial(np.take, table))
    keys = itertools.takewhile(metadata.__contains__, map("c{}".format, itertools.count()))
    factors = [float(metadata[key]) for key in keys]
    if function == _STRAIGHT:
        return rescale(array, factors[1], factors[0], path)
    if function not in _CURVES:
        raise unsupported(path, f"ImageJ's calibration {function}", "In ImageJ, convert it to 32-bit.")
    require_room(path, array.shape, 4)
    with np.errstate(all="ignore"):
        return _CURVES[function](np.arange(2.0 ** (8 * array.itemsize)), *factors).astype(np.float32)[array]
