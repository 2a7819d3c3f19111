"""Seed files: label images, JSON strokes, Slicer markups, point lists and colour scribbles."""

from dataclasses import replace
from typing import Any

from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.formats import check_image_path, read_stored
from volseg.io.inputs import has_suffix, input_path
from volseg.io.labels import labels_in, locate, write_label_image
from volseg.io.seeds.images import move_seeds
from volseg.io.seeds.shapes import paint
from volseg.io.text import read_json
from volseg.seeds import Seeds
from volseg.volume import Volume


def read_seeds(
    path: PathLike,
    grid: Grid | Volume,
    *,
    background: int | str | None = None,
    label_file: PathLike | None = None,
) -> Seeds:
    """Read seeds onto the image's `grid`, by physical position."""
    source = input_path(path)
    target = grid if isinstance(grid, Grid) else grid.grid
    if has_suffix(source, ".json"):
        from volseg.io.seeds import strokes

        seeds = paint(strokes.read(read_json(source), source, target), target)
    else:
        stored = read_stored(source, indexed=True)
        found = labels_in(stored, source, label_file)
        seeds = move_seeds(
            replace(found, grid=locate(found.grid, stored.placed, target, source)), target, source
        )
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
