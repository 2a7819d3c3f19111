"""Seed files: label images, JSON strokes, Slicer markups, point lists and colour scribbles."""

from pathlib import Path
from typing import Any

from volseg.errors import InputError
from volseg.grid import Grid
from volseg.io.atomic import PathLike
from volseg.io.formats import format_of, output_format
from volseg.io.inputs import has_suffix, input_path
from volseg.io.labels import write_in_format
from volseg.io.legend import read_label_file
from volseg.io.seeds.images import read_seed_image
from volseg.progress import note
from volseg.seeds import Seeds
from volseg.volume import Volume, revised

_WITHOUT_HEADER = (".npy",)


def read_seeds(
    path: PathLike,
    grid: Grid | Volume,
    *,
    background: int | str | None = None,
    label_file: PathLike | None = None,
) -> Seeds:
    """Read seeds onto an image's grid, by physical position.

    Parameters
    ----------
    path : str or path
        A label image, JSON strokes, Slicer markups or a folder of them, CSV points, or colour scribbles.
    grid : Grid or Volume
        The image's grid. Given the image itself, strokes painted over a copy of it are found by difference.
    background : int or str, optional
        The value or name of the background's label.
    label_file : str or path, optional
        An ITK-SNAP file of names and colours, to use in place of the file's own.

    Returns
    -------
    Seeds
        Its array is (z, y, x), and 0 where unmarked.
    """
    source = input_path(path, folder_too=True)
    image = None if isinstance(grid, Grid) else Volume.of(grid)
    target = grid if isinstance(grid, Grid) else Volume.of(image).grid
    if (row := format_of(source, "seeds", "voxels")).holds == "seeds":
        from volseg.io.seeds.shapes import paint

        seeds = paint(row.call("read", source, grid=target), target)
    elif source.is_dir() and row.takes("series"):
        raise InputError(f"{source} is a folder without .mrk.json or .fcsv files. Name a seed file.")
    else:
        seeds = read_seed_image(source, target, image)
    if label_file is not None:
        legend = read_label_file(label_file)
        seeds = revised(seeds, names=legend.names, colours=legend.colours)
    return seeds if background is None else revised(seeds, background=background)


def check_seeds_path(path: PathLike, grid: Grid | None = None) -> None:
    """Refuse, before the work, an output that `write_seeds` would refuse after it."""
    output_format(path, grid, "voxels", "seeds")


def write_seeds(path: PathLike, seeds: Any) -> None:
    """Write seeds, with their names, colours and chosen background. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        Its ending gives the format: any of `write_volume`, .seg.nrrd for Slicer, or .json.
    seeds : Seeds, LabelMap, SimpleITK.Image or array_like
        An array is (z, y, x) or (y, x), and 0 where unmarked.
    """
    marked = Seeds.of(seeds)
    check_seeds_path(path, marked.grid)
    if marked.corrections and has_suffix(Path(path), *_WITHOUT_HEADER):
        note(f"{path} cannot say which strokes are corrections, so it will give other labels. NIfTI can.")
    write_in_format(output_format(path, marked.grid, "voxels", "seeds", "labels"), path, marked)
