"""Seed files: label images, JSON strokes, Slicer markups, point lists and colour scribbles."""

from dataclasses import replace
from typing import Any

from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.formats import check_image_path
from volseg.io.inputs import has_suffix, input_path
from volseg.io.labels import write_label_image
from volseg.io.legend import read_label_file
from volseg.io.seeds.images import read_seed_image
from volseg.seeds import Seeds
from volseg.volume import Volume

DRAWING_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv")


def read_seeds(
    path: PathLike,
    grid: Grid | Volume,
    *,
    background: int | str | None = None,
    label_file: PathLike | None = None,
) -> Seeds:
    """Read seeds onto the image's `grid`, by physical position.

    Given the image itself in place of its grid, strokes painted over a copy of it are found by difference.
    `background` is a label's value or name. `label_file` is an ITK-SNAP file of names and colours.
    """
    source = input_path(path, folder_too=True)
    image = None if isinstance(grid, Grid) else Volume.of(grid)
    target = grid if isinstance(grid, Grid) else Volume.of(image).grid
    if source.is_dir() or has_suffix(source, *DRAWING_SUFFIXES):
        from volseg.io.seeds.drawings import read_drawing
        from volseg.io.seeds.shapes import paint

        seeds = paint(read_drawing(source, target), target)
    else:
        seeds = read_seed_image(source, target, image)
    if label_file is not None:
        legend = read_label_file(label_file)
        seeds = replace(seeds, names=legend.names, colours=legend.colours)
    return seeds if background is None else replace(seeds, background=background)


def check_seeds_path(path: PathLike, grid: Grid | None = None) -> None:
    """Refuse, before the work, an output that `write_seeds` would refuse after it."""
    check_image_path(path, grid, ".seg.nrrd", ".json")


def write_seeds(path: PathLike, seeds: Any) -> None:
    """Write seeds, with their names, colours and chosen background, as a label image or as JSON."""
    marked = Seeds.of(seeds)
    check_seeds_path(path, marked.grid)
    if has_suffix(path, ".json"):
        from volseg.io.seeds import strokes

        strokes.write(path, marked)
    else:
        write_label_image(path, marked)
