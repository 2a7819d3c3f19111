"""Draws the pictures of seeds-guide.md and the README: `python docs/draw_seeds.py`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import volseg as vs
from volseg.io.pictures import write_picture
from volseg.preview import draw_preview

DOCS = Path(__file__).parent
VENTRICLES = 2

head = vs.read_volume(DOCS.parent / "data/ch2.nii.gz")
seeds = vs.read_seeds(DOCS.parent / "data/ch2_seeds.json", head.grid)


def draw(name: str, marks: np.ndarray) -> None:
    drawn = replace(seeds, array=marks)
    write_picture(DOCS / "images" / name, draw_preview(head, vs.segment_volume(head, drawn).labels, drawn))


draw("segmentation.png", seeds.array)

one_slice = np.zeros_like(seeds.array)
one_slice[88] = seeds.array[88]
draw("seeds-one-slice.jpg", one_slice)

slipped = seeds.array.copy()
slipped[88, 124:138, 78:80] = VENTRICLES
draw("seeds-slipped.jpg", slipped)
