"""The marker sheet, as a PDF to print."""

from typing import Literal

import numpy as np

from volseg.errors import InputError
from volseg.io.atomic import PathLike, atomic_output
from volseg.io.inputs import has_suffix
from volseg.reconstruct.markers import MARKER_MM, marker_cells, marker_centres

_PAPERS_MM = {"a4": (210.0, 297.0), "letter": (215.9, 279.4)}
_RULER_Y, _CAPTION_Y = -117, 117  # Millimetres from the middle.


def write_marker_sheet(path: PathLike, paper: Literal["a4", "letter"] = "a4") -> None:
    """Write the sheet that gives a reconstruction its true size, when the object is photographed on it.

    Parameters
    ----------
    path : path
        A .pdf file. Print it at 100%.
    paper : {"a4", "letter"}
        The markers are the same on both.
    """
    from matplotlib.figure import Figure

    if not has_suffix(path, ".pdf"):
        raise InputError(f"{path} is not named as a PDF. End the name in .pdf, which prints at a true size.")
    if paper not in _PAPERS_MM:
        raise InputError(f'The paper is "a4" or "letter", not {paper!r}.')
    width, height = _PAPERS_MM[paper]
    figure = Figure(figsize=(width / 25.4, height / 25.4))
    page = figure.add_axes((0, 0, 1, 1))
    for number, (x, y, _) in marker_centres().items():
        edges = np.linspace(-MARKER_MM / 2, MARKER_MM / 2, 7)
        page.pcolormesh(x + edges, y - edges, marker_cells(number), cmap="gray", snap=False)
    page.plot([-50, 50], [_RULER_Y] * 2, "k-|", linewidth=0.6, snap=False)
    page.text(0, _RULER_Y - 5, "This line must measure 100 mm.", ha="center", size=9)
    caption = "volseg marker sheet. Print at 100%, tape it down flat, and stand the object in the middle."
    page.text(0, _CAPTION_Y, caption, ha="center", size=9)
    page.set(xlim=(-width / 2, width / 2), ylim=(-height / 2, height / 2))
    page.set_axis_off()
    with atomic_output(path) as draft:
        figure.savefig(draft, format="pdf")
