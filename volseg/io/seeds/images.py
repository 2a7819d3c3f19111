"""Seeds painted in a label image, on the scan's grid or another."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from volseg.blocks.survey import sparse
from volseg.grid import Grid
from volseg.io.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES, read_stored
from volseg.io.inputs import has_suffix
from volseg.io.labels import labels_in, read_label_image
from volseg.io.stored import LEGEND_FIELD
from volseg.progress import note
from volseg.resample import locate, resample_labels
from volseg.seeds import Seeds
from volseg.volume import Volume, revised

_MAX_GREY_LABELS = 32
_NEARLY_ALL = 0.9


def _as_colour(pixels: np.ndarray) -> np.ndarray:
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels


def _holds_label_values(values: np.ndarray, colours: np.ndarray) -> bool:
    """Whether a picture's grey values or palette indices are labels, as against shades of paint or paper."""
    if colours.dtype != np.uint8 or colours.shape[2] == 2:
        return True
    if values.ndim == 3:
        if not (values[..., :3] == values[..., :1]).all() or not (values[..., 3:] == 255).all():
            return False
        values = values[..., 0]
    counts = np.bincount(values.ravel())
    unmarked_is_black = counts[0] > 0 and not colours[values == 0][0, :3].any()
    return bool(unmarked_is_black and np.count_nonzero(counts) <= _MAX_GREY_LABELS)


def _read_picture(path: Path, grid: Grid, image: Volume | None) -> Seeds:
    stored = read_stored(path, indexed=True)
    own = locate(stored.grid, grid, path)
    colours = _as_colour(read_stored(path).array[0])
    lossy = has_suffix(path, ".jpg", ".jpeg")
    if LEGEND_FIELD in stored.fields or (not lossy and _holds_label_values(stored.array[0], colours)):
        return replace(labels_in(stored, path), grid=own)
    from volseg.io.seeds.scribbles import read_scribbles

    comparable = image and image.array.dtype == np.uint8 and image.array.shape[3:] in ((), (3,), (4,))
    photograph = _as_colour(image.array[0])[..., :3] if image and comparable else None
    return read_scribbles(colours, photograph, own, path)


def read_seed_image(path: Path, grid: Grid, image: Volume | None) -> Seeds:
    if grid.is_picture and has_suffix(path, *PICTURE_SUFFIXES, *TIFF_SUFFIXES):
        return resample_labels(_read_picture(path, grid, image), grid, name=path)
    seeds = read_label_image(path, grid)
    if seeds.is_lazy:
        seeds = revised(seeds, array=sparse(seeds.voxels))
    elif np.count_nonzero(seeds.array) > _NEARLY_ALL * seeds.array.size:
        note(
            f"Nearly every voxel of {path} is a seed. Only 0 means unmarked: check that no other value does."
        )
    return resample_labels(seeds, grid, name=path)
