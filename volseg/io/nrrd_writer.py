"""Writes NRRD. SimpleITK misses a disk that fills at the file's end, and pynrrd takes ASCII names only."""

from pathlib import Path

import numpy as np

from volseg.io.atomic import atomic_output
from volseg.io.inputs import has_suffix
from volseg.io.packing import gzipped, write_planes
from volseg.io.stored import Stored, is_flat

_TYPES = {"float32": "float", "float64": "double"}


def _vector(values: np.ndarray) -> str:
    return f"({','.join(map(repr, values.tolist()))})"


def _header(stored: Stored, axes: int) -> str:
    array, matrix = stored.array, stored.grid.world_from_index[:axes]
    channel = array.ndim - 3
    entries = {
        "type": _TYPES.get(array.dtype.name, array.dtype.name),
        "dimension": channel + axes,
        **({"space": "left-posterior-superior"} if axes == 3 else {"space dimension": 2}),
        "sizes": " ".join(map(str, array.shape[3:] + array.shape[2::-1][:axes])),
        "space directions": " ".join(["none"] * channel + [_vector(step) for step in matrix.T[2::-1][:axes]]),
        "kinds": " ".join(["vector"] * channel + ["domain"] * axes),
        "endian": "little",
        "encoding": "gzip",
        "space origin": _vector(matrix[:, 3]),
    }
    lines = [f"{key}: {value}" for key, value in entries.items()]
    lines += [f"{key}:=" + text.replace("\\", "\\\\") for key, text in stored.fields.items()]
    return "\n".join(["NRRD0004", *lines, "", ""])


def write(path: Path, stored: Stored) -> None:
    flat = is_flat(stored.grid) and not has_suffix(path, ".seg.nrrd")  # Slicer's segmentations are always 3D.
    with atomic_output(path) as draft, draft.open("wb") as file:
        file.write(_header(stored, 2 if flat else 3).encode())
        with gzipped(file) as stream:
            write_planes(stream, stored.array)
