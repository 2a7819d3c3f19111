"""Minimum cuts and expansion moves on grids."""

from volseg.cut.binary import Cut, min_cut
from volseg.cut.potts import HEAVIEST_EDGE, DensePottsCut, PottsCut, minimise_potts

__all__ = [
    "HEAVIEST_EDGE",
    "Cut",
    "DensePottsCut",
    "PottsCut",
    "min_cut",
    "minimise_potts",
]
