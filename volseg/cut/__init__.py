"""Minimum cuts, and moves among several labels, on grids and on any graph."""

from volseg.cut.binary import Cut, min_cut, min_cut_graph
from volseg.cut.labellers import GraphLabeller, GridLabeller, minimise_potts
from volseg.cut.potts import HEAVIEST_EDGE, PottsCut

__all__ = [
    "HEAVIEST_EDGE",
    "Cut",
    "GraphLabeller",
    "GridLabeller",
    "PottsCut",
    "min_cut",
    "min_cut_graph",
    "minimise_potts",
]
