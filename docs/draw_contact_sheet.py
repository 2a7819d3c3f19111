"""Draws docs/images/contact-sheet.png: a synthetic pot, one of whose masks lacks a handle."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import volseg as vs
from volseg.reconstruct.report import disagreeing, draw_contact_sheet, measure_fits
from volseg.reconstruct.synthetic import make_scene

if __name__ == "__main__":
    views = list(make_scene(views=16).views)
    views[7] = replace(views[7], mask=views[7].mask & (np.arange(400) > 122))
    hull = vs.visual_hull(views)
    fits = measure_fits(hull.mesh, hull.views)
    sheet = draw_contact_sheet(fits[3:9], disagreeing(fits, hull.outvoted))
    picture = Image.fromarray(sheet).quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(Path(__file__).parent / "images" / "contact-sheet.png", optimize=True)
