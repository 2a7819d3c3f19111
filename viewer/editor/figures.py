"""One label's measurements, in words for the page."""

from typing import Any

import numpy as np

from volseg.grid import bounding_box, widened
from volseg.labels.measure import measure_regions
from volseg.labels.pieces import Pieces
from volseg.viewer.windowing import is_colour, shown_voxels
from volseg.volume import LabelMap, Volume

_MARGIN_MM = 7.0  # SUVpeak's ball reaches outside the label.


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _intensities(row: dict[str, Any], refusal: object) -> dict[str, str]:
    if "suv_max" in row:
        return {f"SUV{name}": _number(row[f"suv_{name}"]) for name in ("mean", "max", "peak")}
    if "mean" not in row:
        return {}
    figures = {
        "Mean ± SD": f"{_number(row['mean'])} ± {_number(row['sd'])}",
        "Range": f"{_number(row['min'])} to {_number(row['max'])}",
    }
    return figures | ({"No SUV": refusal} if isinstance(refusal, str) else {})


def label_figures(array: np.ndarray, value: int, volume: Volume, channel: int, unit: str) -> dict[str, str]:
    """By name, as `volseg measure` gives them; none if the label has no voxels. Lengths are in `unit`."""
    mask, grid = array == value, volume.grid
    if (tight := bounding_box(mask)) is None:
        return {}
    box = widened(tight, _MARGIN_MM / grid.spacing, grid.shape)
    image = None if is_colour(volume) else Volume(shown_voxels(volume, channel), grid).crop(box)
    factor = volume.source.suv_factor
    (row,) = measure_regions(
        LabelMap(mask[box], grid.crop(box)), image, suv=False if isinstance(factor, str) else None
    )
    longest, axial, across = (
        _number(row[f"{name}_{'mm' if volume.source.measured else 'px'}"])
        for name in ("diameter", "axial_diameter", "axial_perpendicular")
    )
    figures = {
        "Pieces": f"{row['pieces']:,}",
        "Cavities": f"{len(Pieces.cavities(mask.view(np.uint8), 1, tight)):,}",
    }
    if grid.is_picture:
        figures["Diameters"] = f"{axial} \N{MULTIPLICATION SIGN} {across} {unit}"
    else:
        figures |= {
            "Diameter": f"{longest} {unit}",
            "Axial": f"{axial} \N{MULTIPLICATION SIGN} {across} {unit}",
        }
        figures["Sphericity"] = f"{row['sphericity']:.2f}"
    return figures | _intensities(row, factor)
