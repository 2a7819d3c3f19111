"""Tells what a file or folder holds, so that a command can take any of them."""

from typing import Literal

import numpy as np

from volseg.io.atomic import PathLike
from volseg.io.formats import IMAGE_SUFFIXES, PICTURE_SUFFIXES, read_stored
from volseg.io.inputs import has_suffix, input_path

Kind = Literal["volume", "labels", "seeds", "mesh", "views"]

_MESH_SUFFIXES = (".stl", ".ply", ".obj", ".vtp", ".vtk", ".glb")


def kind_of(path: PathLike) -> Kind:
    source = input_path(path, folder_too=True)
    if source.is_dir():
        return "views" if any(has_suffix(file, *PICTURE_SUFFIXES) for file in source.rglob("*")) else "volume"
    if has_suffix(source, *_MESH_SUFFIXES):
        return "mesh"
    if has_suffix(source, ".json", ".fcsv", ".csv"):
        return "seeds"
    if not has_suffix(source, *IMAGE_SUFFIXES):
        return "volume"
    array = read_stored(source).array
    if array.dtype.kind != "u" or np.mean(array[..., 1:] != array[..., :-1]) > 0.1:
        return "volume"
    return "seeds" if "seed" in source.name.lower() else "labels"
