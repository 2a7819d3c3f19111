"""The files of an editing session: a result to mend, and what a save writes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.blocks.lazy import Sparse
from volseg.grid import Grid
from volseg.io.formats import PICTURE_SUFFIXES
from volseg.io.inputs import has_suffix
from volseg.io.labels import read_labels, write_labels
from volseg.io.meshes import write_mesh
from volseg.progress import note
from volseg.resample import nearest_voxels
from volseg.seeds import Seeds
from volseg.surface import extract_surface
from volseg.views import object_is_false
from volseg.volume import LabelMap, Volume, revised

_DARKEST_WHITE = 128


def _read_upright(path: Path, image: Path, grid: Grid) -> LabelMap:
    """A photograph's mask may lie as its pixels are stored, and not as it is shown."""
    if all(has_suffix(each, *PICTURE_SUFFIXES) for each in (path, image)):
        from volseg.io.cameras.masks import mask_orientation
        from volseg.io.pictures import turn

        labels = read_labels(path)
        if (orientation := mask_orientation(path, image)) != 1:
            turned = turn(labels.array[0], orientation)[None]
            return replace(labels, array=turned, grid=grid)
    return read_labels(path, grid)


def read_earlier_result(path: Path, image: Path, grid: Grid) -> LabelMap:
    """Labels on the `grid` of `image`. A silhouette may be soft at its edges, and may be black on white."""
    labels = _read_upright(path, image, grid)
    if not (grid.is_picture and has_suffix(path, *PICTURE_SUFFIXES, ".tif", ".tiff")) or labels.names:
        return labels
    if len(labels.counts) > 1 and max(labels.counts) < _DARKEST_WHITE:
        return labels
    mask = labels.array > labels.array.max() / 2
    if object_is_false([mask[0]]):
        note("The silhouette shows the object in black. It is saved with the object white.")
        mask = ~mask
    return LabelMap(mask, grid, {1: "object"})


def marks_on(seeds: Seeds, grid: Grid) -> Seeds:
    """Strokes from a large volume to its reduced copy, or back. Each voxel marks the one at its middle.

    The rest of a coarse voxel may belong to something else.
    """
    indices, values = seeds.marks
    middles = np.column_stack(nearest_voxels(grid.to_index(seeds.grid.to_world(indices))))
    marks = Sparse(grid.shape, middles.clip(0, np.subtract(grid.shape, 1)), values)
    return revised(seeds, array=marks if grid.is_large else marks[:], grid=grid).with_corrections_of(seeds)


def write_result(
    labels: LabelMap, seeds: Seeds, image: Path, output: Path, mesh: Path | None, whole: Volume | None
) -> None:
    """Write `labels` and their surface, with the names and colours that `seeds` have now.

    `whole` is the large volume, if they were made on a reduced copy.
    """
    names = {value: seeds.names[value] for value in labels.counts}
    labels = replace(labels, names=names, colours={value: seeds.colours[value] for value in names})
    if whole is not None:
        from volseg.segment.large import refine_labels

        labels = refine_labels(whole, labels, marks_on(seeds, whole.grid))
    write_labels(output, labels, source=image)
    if mesh is not None:
        write_mesh(mesh, extract_surface(labels))
