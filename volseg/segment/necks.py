"""The parts of a sketch that another label's stroke takes, because they hang on by a neck."""

import numpy as np
from scipy import ndimage

from volseg.segment.flood import OWN, RIVAL, flood
from volseg.segment.lattice import Cells
from volseg.segment.shades import extreme

_REACH = 1.5  # Depths, within which an object's stroke makes a cell the object's.


def beyond_necks(inside: np.ndarray, own: np.ndarray, others: np.ndarray, cells: Cells) -> np.ndarray:
    """The cells `inside` that can be reached from `own` only by a neck, behind which lie some of `others`.

    A neck is narrower than the sketch is at that stroke. So a dab near the outline takes nothing.
    """
    around = np.minimum(2, np.array(inside.shape) - 1)
    buried = others & extreme(extreme(inside, around, np.maximum), around, np.minimum)
    if not buried.any():
        return buried
    region = inside | (extreme(buried, around, np.maximum) & others)
    depths = ndimage.distance_transform_edt(region, cells.spacing)
    levels = np.ceil(depths * (254 / depths.max())).astype(np.uint8)
    starts = inside & (ndimage.distance_transform_edt(~own, cells.spacing) <= _REACH * depths)
    claims = (cells.options.neck * levels * (buried & ~starts)).astype(np.uint8)
    return inside & (flood(levels, claims, starts * np.uint8(OWN)) == RIVAL)
